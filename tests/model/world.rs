//! What is truly so, and the moves that change it.

use std::rc::Rc;

use crate::answers::{Answers, Beat, Weather};
use crate::domain::guard::lifted;
use crate::domain::writes::Writes;
use crate::log::Log;
use crate::reaper::Reaper;
use crate::shape::{DAEMONS, Engine, FOREIGN, Id, MARKER, OTHER, Query, ROOTS, RUNS, Shape, Time};

#[derive(Clone, Copy, Debug)]
pub enum Move {
    Wait,
    /// The reaper listens, ticks and decides. Waits with no round between them are an outage.
    Round(Weather),
    Scan,
    /// A scan that later rounds also rely on, for as long as it is fresh.
    ScanAhead,
    /// A reaper with no memory takes over. With two rounds and no wait, that is the one-shot sweep.
    NewReaper,
    DropOwners,
    /// The operator changes which roots the site has.
    Bind([bool; ROOTS]),
    Say(Claim),
    /// It is the last thing that happens in its unit of time.
    Retire(Retiree),
    Start {
        coordinator: Id,
        hidden: bool,
    },
    Write {
        query: Query,
        writer: Id,
        event: bool,
    },
    /// The engine removes files that it has read, and a scan finds them gone.
    Empty {
        query: Query,
        writer: Id,
    },
    End(Query),
    HandOver(Query, Id),
    Crash(Id),
    Boot(Id),
}

/// What the operator tells a one-shot sweep about each prefix that is needed.
#[derive(Clone, Copy, Debug)]
pub enum Claim {
    /// `--running` lacks its query, and was saved so long ago.
    NotRunning(Time),
    DeadHost,
    DeadProcess,
    ClusterStopped,
}

#[derive(Clone, Copy, Debug)]
pub enum Retiree {
    Process(Id),
    Source(usize),
    SourceByForce(usize),
}

#[derive(Clone, Copy, Hash, PartialEq)]
pub enum Life {
    Unborn,
    Alive,
    Dead,
}

#[derive(Clone, Copy)]
pub struct Run {
    pub coordinator: Id,
    pub is_running: bool,
    /// Trino's access control hides it from our list.
    pub hidden: bool,
    pub was_missed: bool,
    pub first_wrote: Time,
    pub listed_at: Time,
}

#[derive(Clone, Copy)]
pub struct Files {
    pub query: Query,
    pub writer: Id,
    pub wrote: Time,
    /// The last write that an event or a listing has shown.
    pub row: Time,
    /// Nothing is left of them but that the reaper once saw them.
    pub is_emptied: bool,
}

#[derive(Clone)]
pub struct World {
    pub now: Time,
    pub life: [Life; DAEMONS],
    pub wrote_at: [Time; DAEMONS],
    pub runs: Vec<Run>,
    pub files: Vec<Files>,
    pub in_flight: Vec<Beat>,
    /// The roots that the site has.
    pub bound: [bool; ROOTS],
    pub log: Log,
    pub reaper: Rc<Reaper>,
}

#[derive(Debug)]
pub enum Stop {
    /// The move is impossible, or breaks an assumption.
    Forbidden,
    Lost(String),
    Stuck(String),
}

pub fn allow(is_allowed: bool) -> Result<(), Stop> {
    is_allowed.then_some(()).ok_or(Stop::Forbidden)
}

impl World {
    pub fn new(shape: &Shape) -> Self {
        let mut life = [Life::Dead; DAEMONS];
        for (id, daemon) in shape.daemons.iter().enumerate() {
            life[id] = if daemon.starts_later { Life::Unborn } else { Life::Alive };
        }
        let bound = std::array::from_fn(|root| shape.daemons.iter().any(|daemon| daemon.root == root));
        let (wrote_at, runs, files, in_flight, log) = Default::default();
        Self { now: 1000, life, wrote_at, runs, files, in_flight, bound, log, reaper: Reaper::new(shape, bound).into() }
    }

    pub fn is_alive(&self, id: Id) -> bool {
        self.life[id] == Life::Alive
    }

    fn is_running(&self, query: Query) -> bool {
        self.runs.get(query).is_some_and(|run| run.is_running)
    }

    pub fn is_in_site(&self, shape: &Shape, files: &Files) -> bool {
        self.bound[shape.daemons[files.writer].root]
    }

    /// A marker holds no data, so it is only kept for a host that we hear.
    pub fn is_needed(&self, shape: &Shape, files: &Files) -> bool {
        let is_in_use = match files.query {
            MARKER => self.is_alive(files.writer) && self.now - self.log.named_at[files.writer] < shape.times.recent,
            query => self.is_running(query) && (self.is_alive(files.writer) || !shape.has_private_scratch()),
        };
        is_in_use && !files.is_emptied && self.is_in_site(shape, files)
    }

    pub fn reaper_mut(&mut self) -> &mut Reaper {
        Rc::make_mut(&mut self.reaper)
    }

    pub fn play(&mut self, shape: &Shape, next: Move) -> Result<(), Stop> {
        let daemons = &shape.daemons;
        match next {
            Move::Wait => self.now += 1,
            Move::Round(weather) => {
                let answers = self.speak(shape, &weather)?;
                let writes = self.listen(shape, &answers);
                self.lose_nothing(shape, writes)?;
            }
            Move::Scan => self.scan(shape),
            Move::ScanAhead => {
                self.scan(shape);
                self.reaper_mut().scanned_at = Some(self.now);
            }
            Move::NewReaper => {
                self.reaper = Reaper::new(shape, self.bound).into();
                self.start_afresh(shape);
            }
            Move::DropOwners => self.reaper_mut().liveness.drop_owners(),
            Move::Bind(roots) => self.bind(shape, roots)?,
            Move::Say(claim) => self.say(shape, claim)?,
            Move::Retire(retiree) => {
                let now = self.now;
                self.log.retire(retiree, now)?;
                self.reaper_mut().retire(shape, retiree, now);
                self.now += 1;
            }
            Move::Start { coordinator, hidden } => {
                let daemon = daemons[coordinator];
                allow(self.is_alive(coordinator) && daemon.is_coordinator && daemon.cluster != FOREIGN)?;
                allow(self.runs.len() < RUNS && (!hidden || shape.engine == Engine::Trino))?;
                let run =
                    Run { coordinator, is_running: true, hidden, was_missed: false, first_wrote: 0, listed_at: 0 };
                self.runs.push(run);
            }
            Move::Write { query, writer, event } => self.write(shape, query, writer, event)?,
            Move::Empty { query, writer } => self.empty(shape, query, writer)?,
            Move::End(query) => self.runs.get_mut(query).ok_or(Stop::Forbidden)?.is_running = false,
            Move::HandOver(query, to) => {
                allow(lifted("1: a query stays with its coordinator") && shape.engine != Engine::Trino)?;
                allow(self.is_running(query) && self.is_alive(to) && daemons[to].is_coordinator)?;
                allow(daemons[to].cluster == daemons[self.runs[query].coordinator].cluster)?;
                self.runs[query].coordinator = to;
            }
            Move::Crash(id) => {
                allow(self.is_alive(id))?;
                self.life[id] = Life::Dead;
                self.runs.iter_mut().filter(|run| run.coordinator == id).for_each(|run| run.is_running = false);
            }
            Move::Boot(id) => {
                allow(self.life[id] == Life::Unborn)?;
                self.life[id] = Life::Alive;
            }
        }
        Ok(())
    }

    fn write(&mut self, shape: &Shape, query: Query, writer: Id, event: bool) -> Result<(), Stop> {
        let daemon = shape.daemons[writer];
        allow(self.is_alive(writer) && daemon.cluster != FOREIGN)?;
        allow(query != MARKER || shape.engine == Engine::Impala && !daemon.is_coordinator)?;
        if query < OTHER {
            let run = self.runs.get_mut(query).ok_or(Stop::Forbidden)?;
            allow(daemon.cluster == shape.daemons[run.coordinator].cluster)?;
            allow(shape.engine != Engine::Trino || writer == run.coordinator)?;
            run.first_wrote = if run.first_wrote == 0 { self.now } else { run.first_wrote };
        }
        let mut files = Files { query, writer, wrote: self.now, row: 0, is_emptied: false };
        match self.files.binary_search_by_key(&(query, writer), |files| (files.query, files.writer)) {
            Ok(index) => {
                files.row = if self.files[index].is_emptied { 0 } else { self.files[index].row };
                self.files[index] = Files { row: if event { self.now } else { files.row }, ..files };
            }
            Err(index) => self.files.insert(index, Files { row: if event { self.now } else { 0 }, ..files }),
        }
        self.wrote_at[writer] = self.now;
        Ok(())
    }

    fn empty(&mut self, shape: &Shape, query: Query, writer: Id) -> Result<(), Stop> {
        let index = self.files.iter().position(|files| (files.query, files.writer) == (query, writer));
        let index = index.ok_or(Stop::Forbidden)?;
        let files = self.files[index];
        // A write that no event showed would leave no trace, and is as good as none.
        allow(query != MARKER && !files.is_emptied && files.row == files.wrote && self.is_in_site(shape, &files))?;
        self.scan(shape);
        self.files[index].is_emptied = true;
        self.remember(shape, &files);
        Ok(())
    }

    fn bind(&mut self, shape: &Shape, roots: [bool; ROOTS]) -> Result<(), Stop> {
        allow(roots != self.bound && roots.contains(&true))?;
        let is_another_site = (0..ROOTS).all(|root| !(roots[root] && self.bound[root]));
        self.bound = roots;
        self.reaper_mut().bind(shape, roots);
        self.log.proved = std::array::from_fn(|root| self.log.proved[root] && roots[root]);
        self.files.retain(|files| !files.is_emptied);
        if is_another_site {
            self.reaper_mut().controls = Default::default();
            self.start_afresh(shape);
        }
        Ok(())
    }

    fn start_afresh(&mut self, shape: &Shape) {
        self.log = Log::default();
        self.runs.iter_mut().for_each(|run| run.listed_at = 0);
        self.files.retain(|files| !files.is_emptied);
        self.scan(shape);
    }

    pub fn scan(&mut self, shape: &Shape) {
        let bound = self.bound;
        let in_site = self.files.iter_mut().filter(|files| bound[shape.daemons[files.writer].root]);
        in_site.for_each(|files| files.row = files.wrote);
    }

    /// The world's half of a round. The reaper has not yet heard these answers.
    pub fn speak(&mut self, shape: &Shape, weather: &Weather) -> Result<Answers, Stop> {
        let mut answers = self.ask(shape, weather)?;
        self.record(shape, &answers);
        allow(self.keeps_the_assumptions(shape))?;
        self.misread(shape, weather, &mut answers);
        Ok(answers)
    }

    /// The sweep may or may not scan. Neither may lose anything. `writes` is what `listen` returned.
    pub fn lose_nothing(&mut self, shape: &Shape, writes: Writes) -> Result<(), Stop> {
        let needed: Vec<usize> = (0..self.files.len()).filter(|&at| self.is_needed(shape, &self.files[at])).collect();
        if needed.is_empty() {
            return Ok(());
        }
        if self.files.iter().all(|files| files.row == files.wrote) {
            return self.keeps(shape, &needed, writes, Some(self.now), None);
        }
        let last_scan = self.reaper.scanned_at;
        let tracked: Vec<usize> = needed.iter().copied().filter(|&at| self.has_row(shape, &self.files[at])).collect();
        for (index, _) in self.condemned(shape, &tracked, writes, last_scan, None) {
            // The deleter lists a prefix that is due, and decides again.
            let mut listed = self.clone();
            listed.files[index].row = listed.files[index].wrote;
            let writes = listed.note_rows(shape);
            listed.keeps(shape, &[index], writes, last_scan, None)?;
        }
        let mut scanned = self.clone();
        scanned.scan(shape);
        let writes = scanned.note_rows(shape);
        scanned.keeps(shape, &needed, writes, Some(self.now), None)
    }

    fn keeps(
        &mut self,
        shape: &Shape,
        needed: &[usize],
        writes: Writes,
        scanned_at: Option<Time>,
        claim: Option<Claim>,
    ) -> Result<(), Stop> {
        let Some((index, evidence)) = self.condemned(shape, needed, writes, scanned_at, claim).pop() else {
            return Ok(());
        };
        let Files { query, writer, .. } = self.files[index];
        Err(Stop::Lost(format!("what daemon {writer} wrote for query {query} is lost: {evidence}")))
    }

    fn say(&mut self, shape: &Shape, claim: Claim) -> Result<(), Stop> {
        self.scan(shape);
        if !self.keeps_the_assumptions(shape) {
            return Ok(());
        }
        for (index, files) in self.files.iter().enumerate().filter(|(_, files)| files.query != MARKER) {
            if self.is_needed(shape, files) && self.may_claim(shape, files, claim) {
                let mut told = self.clone();
                let writes = told.note_rows(shape);
                told.keeps(shape, &[index], writes, Some(self.now), Some(claim))?;
            }
        }
        Ok(())
    }
}
