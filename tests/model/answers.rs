//! What the daemons say in one round.

use crate::domain::guard::lifted;
use crate::shape::{DAEMONS, Daemons, Engine, Id, Queries, Route, SMALL_TALK, SOURCES, Shape, Time};
use crate::world::{Run, Stop, World, allow};

/// What we get from a daemon in one round.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Line {
    #[default]
    Up,
    Silent,
    Nameless,
    NoList,
    /// Its list lacks its running queries.
    Misses,
    /// Its push is read now, and lands in the next round in which it is up.
    Slow,
    /// Trino: it has no other query that we may see.
    Idle,
    /// Its name is on a namesake's list.
    Swapped,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    pub line: [Line; DAEMONS],
    /// A view lists the live daemons of its speaker's cluster that are on the same side.
    pub side: [u8; DAEMONS],
    /// Which of a source's live daemons answers. Trino's gateway chooses anew for its list, by-id page and info page.
    pub turn: [[u8; 3]; SOURCES],
}

#[derive(Clone, Copy, Default, Hash, PartialEq)]
pub struct Beat {
    pub speaker: Id,
    pub taken: Time,
    pub view: Daemons,
    pub has_list: bool,
    pub running: Queries,
    pub ended: Queries,
    /// Trino: the tracked queries that are not listed, by what asking for their ids gave.
    pub unsure: Queries,
    pub confirmed_ended: Queries,
    /// What only a poller that misreads Trino makes of it.
    pub signer: Option<Id>,
    pub claimed: Queries,
}

#[derive(Clone, Copy, Hash)]
pub enum Said {
    Nothing,
    Nameless,
    Named(Beat),
}

#[derive(Clone, Copy)]
pub struct Answer {
    /// The address or item at which it came, unless that is the daemon's own.
    pub source: Option<usize>,
    /// Who truly gave it.
    pub daemon: Option<Id>,
    pub said: Said,
}

pub type Answers = Vec<Answer>;

impl World {
    pub fn behind(&self, shape: &Shape, source: usize, turn: u8) -> Option<Id> {
        let live = || shape.ids().filter(|&id| self.is_alive(id) && shape.daemons[id].source == Some(source));
        live().nth(if turn == 0 { 0 } else { usize::from(turn) % live().count().max(1) })
    }

    pub fn ask(&mut self, shape: &Shape, weather: &Weather) -> Result<Answers, Stop> {
        let mut answers = Answers::with_capacity(DAEMONS);
        for source in (0..SOURCES).filter(|&source| shape.daemons.iter().any(|daemon| daemon.source == Some(source))) {
            let daemon = self.behind(shape, source, weather.turn[source][0]);
            let said = daemon.map_or(Ok(Said::Nothing), |id| self.answer(shape, weather, id))?;
            answers.push(Answer { source: Some(source), daemon, said });
        }
        for (id, daemon) in shape.daemons.iter().enumerate() {
            // The poller also asks, at its own URL, each coordinator that it remembers or that a view has just listed.
            let lists_it = |answer: &Answer| matches!(answer.said, Said::Named(beat) if beat.view & 1 << id != 0);
            let is_known = self.reaper.remembered & 1 << id != 0 || answers.iter().any(lists_it);
            let is_found = shape.engine != Engine::Trino && daemon.is_coordinator && is_known;
            let is_asked = if shape.route == Route::Polled { is_found } else { daemon.source.is_none() };
            if is_asked && self.is_alive(id) && answers.iter().all(|answer| answer.daemon != Some(id)) {
                answers.push(Answer { source: None, daemon: Some(id), said: self.answer(shape, weather, id)? });
            }
        }
        Ok(answers)
    }

    fn queries(&self, shape: &Shape, counts: impl Fn(&Run) -> bool) -> Queries {
        let runs = self.runs.iter().enumerate().filter(|(_, run)| counts(run));
        runs.map(|(query, run)| 1 << shape.query_bit(query, run.coordinator)).sum()
    }

    fn answer(&mut self, shape: &Shape, weather: &Weather, id: Id) -> Result<Said, Stop> {
        let line = weather.line[id];
        match (line, self.in_flight.iter().position(|beat| beat.speaker == id)) {
            (Line::Silent, _) | (Line::Slow, Some(_)) => return Ok(Said::Nothing),
            (Line::Nameless, _) => return Ok(Said::Nameless),
            (_, Some(index)) => return Ok(Said::Named(self.in_flight.remove(index))),
            (Line::Swapped, _) => allow(lifted("1: a list is its speaker's"))?,
            (Line::Slow, _) => allow(shape.route != Route::Polled)?,
            _ => {}
        }
        if line == Line::Misses && shape.engine != Engine::Loose {
            for run in self.runs.iter_mut().filter(|run| run.coordinator == id && run.is_running) {
                allow(!run.was_missed || lifted("1: a list misses a query at most once"))?;
                run.was_missed = true;
            }
        }
        let mut beat = Beat { speaker: id, taken: self.now, ..Beat::default() };
        beat.has_list = shape.daemons[id].is_coordinator && (line != Line::NoList || shape.engine == Engine::Trino);
        if beat.has_list && !matches!(line, Line::Misses | Line::Swapped) {
            beat.running = self.queries(shape, |run| run.coordinator == id && run.is_running && !run.hidden);
        }
        if beat.has_list && line != Line::Idle && shape.engine != Engine::Loose && shape.route != Route::Scripts {
            beat.ended = self.queries(shape, |run| run.coordinator == id && !run.is_running && !run.hidden);
        }
        if shape.engine == Engine::Trino {
            return Ok(Said::Named(self.trino(shape, weather, beat)));
        }
        let is_near = |peer: Id| {
            shape.daemons[peer].cluster == shape.daemons[id].cluster && weather.side[peer] == weather.side[id]
        };
        if shape.route != Route::Scripts {
            beat.view = shape.ids().filter(|&peer| is_near(peer) && self.is_alive(peer)).map(|peer| 1 << peer).sum();
        }
        if line == Line::Slow {
            self.in_flight.push(beat);
            return Ok(Said::Nothing);
        }
        Ok(Said::Named(beat))
    }

    fn trino(&self, shape: &Shape, weather: &Weather, mut beat: Beat) -> Beat {
        let source = shape.daemons[beat.speaker].source.expect("a Trino is polled at an address");
        if weather.line[beat.speaker] != Line::Idle {
            beat.ended |= 1 << shape.query_bit(SMALL_TALK, beat.speaker);
        }
        let rows = self.files.iter().filter(|files| self.has_row(shape, files));
        let absent = rows.fold(0, |all, files| all | 1 << shape.query_bit(files.query, files.writer)) & !beat.running;
        let by_id = self.behind(shape, source, weather.turn[source][1]);
        beat.unsure = absent & self.queries(shape, |run| run.is_running && Some(run.coordinator) == by_id);
        beat.confirmed_ended = absent & !beat.unsure;
        beat
    }

    /// The guards that lie outside the rules. With one of them lifted, a poller makes more of an answer than it may.
    pub fn misread(&self, shape: &Shape, weather: &Weather, answers: &mut Answers) {
        for Answer { source, said, .. } in answers {
            let Said::Named(beat) = said else { continue };
            if lifted("a push is dated before the push before it") {
                beat.taken = beat.taken.max(self.log.round_before);
            }
            let (Engine::Trino, &mut Some(source)) = (shape.engine, source) else { continue };
            if lifted("trino: /v1/info does not sign a list") && beat.running | beat.ended != 0 {
                beat.signer = self.behind(shape, source, weather.turn[source][2]);
            } else if lifted("trino: a 410 makes no owner") {
                beat.claimed = self.queries(shape, |run| run.coordinator == beat.speaker);
            } else if lifted("trino: a 403 makes no owner") {
                beat.claimed = beat.unsure;
            } else if lifted("trino: a 403 keeps") {
                let refused = beat.unsure & self.queries(shape, |run| run.hidden);
                (beat.unsure, beat.confirmed_ended) = (beat.unsure & !refused, beat.confirmed_ended | refused);
            }
        }
    }
}
