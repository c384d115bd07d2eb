//! What has truly reached the reaper, so that the assumptions can speak of it without reading the `Liveness`.

use crate::answers::{Answer, Answers, Beat, Said};
use crate::shape::{DAEMONS, Engine, Id, ROOTS, Route, SOURCES, Shape, Time, bits};
use crate::world::{Retiree, Stop, World, allow};

#[derive(Clone, Copy, Default)]
pub struct Place {
    /// For how long we have listened in vain. `None` unless the reaper has been told that it is a source.
    pub silent: Option<Time>,
    pub answered_at: Time,
    pub nameless_at: Time,
    /// No daemon has named itself here since the last nameless answer.
    pub is_nameless: bool,
    /// The operator's word that no coordinator is here, and that its nameless answers are no daemon's.
    pub is_retired: bool,
    pub is_forced_out: bool,
}

#[derive(Clone, Default)]
pub struct Log {
    pub round_at: Time,
    pub round_before: Time,
    pub answered_at: Time,
    pub silence: Time,
    /// A daemon that spills under this root has been named.
    pub heard_ours: [bool; ROOTS],
    /// So has one that shows it, while the site had this root.
    pub proved: [bool; ROOTS],
    /// The sources, and then all the daemons' own addresses as one.
    pub places: [Place; SOURCES + 1],
    pub spoke_at: [Time; DAEMONS],
    pub named_at: [Time; DAEMONS],
    pub viewed_at: [Time; DAEMONS],
    pub retired_at: [Time; DAEMONS],
    pub missing: [Time; DAEMONS],
    pub together_at: [[Time; DAEMONS]; DAEMONS],
}

impl Log {
    pub fn nameless_at(&self) -> Time {
        self.places.iter().filter(|place| !place.is_forced_out).map(|place| place.nameless_at).max().unwrap_or(0)
    }

    pub fn retire(&mut self, retiree: Retiree, now: Time) -> Result<(), Stop> {
        match retiree {
            Retiree::Process(id) => {
                allow(self.named_at[id] > 0)?;
                self.retired_at[id] = now;
            }
            Retiree::Source(source) => {
                allow(self.places[source].silent.is_some())?;
                self.places[source].is_retired = true;
            }
            Retiree::SourceByForce(source) => {
                allow(self.places[source].is_nameless)?;
                (self.places[source].is_retired, self.places[source].is_forced_out) = (true, true);
            }
        }
        Ok(())
    }

    /// Notes an answer at its place, and says whether it is a sign of life.
    fn note_place(&mut self, shape: &Shape, answer: &Answer, now: Time) -> bool {
        let place = &mut self.places[answer.source.unwrap_or(SOURCES)];
        let is_named = matches!(answer.said, Said::Named(_));
        if answer.source.is_some() && (shape.route == Route::Polled || shape.route == Route::Scripts && is_named) {
            place.silent.get_or_insert(0);
        }
        match answer.said {
            Said::Nothing => return false,
            Said::Nameless => (place.nameless_at, place.is_nameless) = (now, true),
            Said::Named(_) => (place.is_nameless, place.is_forced_out) = (false, false),
        }
        if !place.is_forced_out {
            (place.answered_at, place.silent, place.is_retired) = (now, place.silent.and(Some(0)), false);
        }
        !place.is_forced_out
    }
}

impl World {
    pub fn record(&mut self, shape: &Shape, answers: &Answers) {
        let (times, now) = (&shape.times, self.now);
        let last = std::mem::replace(&mut self.log.round_at, now);
        self.log.round_before = last;
        // A query that lists may omit is safe only in a round that shows it.
        self.runs
            .iter_mut()
            .filter(|run| run.hidden || shape.engine == Engine::Loose)
            .for_each(|run| run.listed_at = 0);
        let (mut viewing_clusters, mut has_viewless) = (0_u16, false);
        for answer in answers {
            let (true, Some(id)) = (self.log.note_place(shape, answer, now), answer.daemon) else { continue };
            (self.log.answered_at, self.log.silence, self.log.spoke_at[id]) = (now, 0, now);
            let Said::Named(beat) = &answer.said else {
                self.log.missing = [0; DAEMONS];
                continue;
            };
            self.record_beat(shape, id, beat);
            if beat.view.count_ones() > 1 {
                viewing_clusters |= 1 << shape.daemons[id].cluster;
            } else {
                has_viewless = true;
            }
        }

        let (log, listened) = (&mut self.log, if now - last <= times.recent { now - last } else { 0 });
        log.silence += if log.answered_at <= last { listened } else { 0 };
        let nameless_at = log.nameless_at();
        let mut all_answer = now - nameless_at >= times.recent;
        for place in &mut log.places {
            let Some(silent) = &mut place.silent else { continue };
            *silent += if place.answered_at <= last { listened } else { 0 };
            let has_lapsed = *silent >= times.cluster_timeout;
            all_answer &= now - place.answered_at < times.recent || has_lapsed || place.is_retired;
            if has_lapsed && shape.route == Route::Scripts {
                place.silent = None;
            }
        }
        for (id, daemon) in shape.daemons.iter().enumerate() {
            let others_push = shape.route != Route::Polled && !daemon.is_coordinator && has_viewless && all_answer;
            if log.named_at[id].max(nameless_at) <= last && (viewing_clusters & 1 << daemon.cluster != 0 || others_push)
            {
                log.missing[id] += listened;
            }
        }
    }

    fn record_beat(&mut self, shape: &Shape, id: Id, beat: &Beat) {
        let (log, now) = (&mut self.log, self.now);
        let is_signed = shape.engine != Engine::Trino || beat.running | beat.ended != 0;
        for member in bits(beat.view | 1 << id) {
            if is_signed {
                (log.named_at[member], log.missing[member]) = (now, 0);
            }
            for root in (0..ROOTS).filter(|&root| shape.may_spill_under(member, root)) {
                let shows_it = shape.engine != Engine::Impala || !shape.daemons[member].is_coordinator;
                log.heard_ours[root] = true;
                log.proved[root] |= is_signed && shows_it && self.bound[root];
            }
            if beat.view.count_ones() > 1 {
                log.viewed_at[member] = beat.taken.max(log.viewed_at[member]);
                bits(beat.view).for_each(|peer| log.together_at[member][peer] = now);
            }
        }
        for bit in bits(beat.running | beat.unsure) {
            let run = &mut self.runs[bit / DAEMONS];
            if run.coordinator == id && is_signed || run.hidden {
                run.listed_at = now;
            }
        }
    }
}
