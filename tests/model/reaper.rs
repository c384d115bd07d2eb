//! Drives the product's rules as its jobs do. Nothing here decides anything.

use std::collections::BTreeSet;
use std::sync::Arc;

use scratch_reaper::engine::trino::{self, VisibleQueries};

use crate::answers::{Answer, Answers, Beat, Said};
use crate::domain::controls::Controls;
use crate::domain::facts::{Facts, HostDirectory, Scan};
use crate::domain::heartbeat::{Failure, Heartbeat, Member, QueryList, Round};
use crate::domain::id::QueryId;
use crate::domain::liveness::{Liveness, OperatorClaims, RunningFile};
use crate::domain::row::Row;
use crate::domain::rules::Rules;
use crate::domain::time::before;
use crate::domain::verdict::Evidence;
use crate::domain::writes::Writes;
use crate::shape::{
    DAEMONS, Daemons, Engine, MARKER, Naming, Queries, ROOTS, Route, SMALL_TALK, SOURCES, Shape, Time, bits,
};
use crate::world::{Claim, Files, Retiree, World};

const SOURCE_NAMES: [&str; SOURCES] = ["s0", "s1", "s2"];
const ITEM_NAMES: [&str; DAEMONS] = ["i0", "i1", "i2", "i3", "i4", "i5", "i6", "i7"];

/// What the table holds, but for the rows: those are in `Files`.
#[derive(Clone, Default)]
pub struct Reaper {
    pub liveness: Liveness,
    pub controls: Controls,
    pub scanned_at: Option<Time>,
    /// The coordinators that `remembered_urls` gives.
    pub remembered: Daemons,
}

impl Reaper {
    pub fn new(shape: &Shape, roots: [bool; ROOTS]) -> Self {
        let mut reaper = Self::default();
        reaper.bind(shape, roots);
        reaper
    }

    pub fn bind(&mut self, shape: &Shape, roots: [bool; ROOTS]) {
        self.liveness.bind(shape.engine.name(), (0..ROOTS).filter(|&root| roots[root]).map(|root| &shape.roots[root]));
        self.scanned_at = None;
        self.recall(shape);
    }

    fn recall(&mut self, shape: &Shape) {
        if shape.route == Route::Polled && shape.engine != Engine::Trino {
            let urls = self.liveness.remembered_urls(&shape.settings);
            self.remembered = urls.iter().map(|url| 1 << url.parse::<u8>().unwrap()).sum();
        }
    }

    pub fn retire(&mut self, shape: &Shape, retiree: Retiree, now: Time) {
        let (orders, name) = match retiree {
            Retiree::Process(id) => (&mut self.controls.retired, shape.members[id].name()),
            Retiree::Source(source) => (&mut self.controls.retired, SOURCE_NAMES[source].into()),
            Retiree::SourceByForce(source) => (&mut self.controls.retired_by_force, SOURCE_NAMES[source].into()),
        };
        orders.insert(name, shape.timestamp(now));
    }
}

fn heartbeat(shape: &Shape, answer: &Answer, beat: &Beat) -> Heartbeat {
    let ids =
        |queries: Queries| -> BTreeSet<QueryId> { bits(queries).map(|bit| shape.query_ids[bit].clone()).collect() };
    let (running, ended) = (ids(beat.running), ids(beat.ended));
    if let (Engine::Trino, Some(source)) = (shape.engine, answer.source) {
        let address = Member { host: format!("t{source}"), coordinator: true, ..Member::default() };
        let listed = VisibleQueries { running, ended };
        let mut heartbeat = trino::heartbeat(address, listed, ids(beat.unsure), ids(beat.confirmed_ended));
        let list = heartbeat.queries.as_mut().expect("Trino gives a list or no heartbeat");
        list.ended.remove(&shape.query_ids[shape.query_bit(SMALL_TALK, beat.speaker)]);
        list.ended.extend(ids(beat.claimed));
        if let Some(signer) = beat.signer {
            heartbeat.daemon.id.clone_from(&shape.members[signer].id);
        }
        return heartbeat;
    }
    Heartbeat {
        daemon: Member::clone(&shape.members[beat.speaker]),
        queries: beat.has_list.then(|| QueryList { running, ended, ..QueryList::default() }),
        view: (beat.view != 0).then(|| bits(beat.view).map(|id| shape.members[id].clone()).collect()),
        ..Heartbeat::default()
    }
}

fn poll(shape: &Shape, answers: &Answers) -> Round {
    let mut round = Round::default();
    for answer in answers {
        let given = answer.source.map(|source| SOURCE_NAMES[source].to_owned());
        round.given.extend(given.clone());
        match (&answer.said, answer.daemon) {
            (Said::Named(beat), _) => {
                round.heartbeats.push(heartbeat(shape, answer, beat));
                round.reached.extend(given);
            }
            (Said::Nameless, Some(id)) => round.failures.push(Failure {
                given: given.is_some(),
                target: given.unwrap_or_else(|| shape.members[id].address()),
                silent: false,
                subject: String::new(),
                fix: None,
            }),
            // A silent failure is only ever shown to people.
            _ => {}
        }
    }
    round
}

fn word(shape: &Shape, files: &Files, claim: Claim, now: Time) -> OperatorClaims {
    let (mut word, member) = (OperatorClaims::default(), &shape.members[files.writer]);
    let goes_by_id =
        shape.engine == Engine::Trino || matches!(claim, Claim::DeadProcess) && shape.naming == Naming::Ids;
    match claim {
        Claim::NotRunning(ago) => {
            word.running = Some(RunningFile { queries: BTreeSet::new(), saved: shape.timestamp(now - ago) });
        }
        Claim::DeadHost | Claim::DeadProcess => {
            word.dead_hosts.insert(if goes_by_id { member.name() } else { member.host.clone() });
        }
        Claim::ClusterStopped => word.cluster_stopped = true,
    }
    word
}

fn row(shape: &Shape, files: &Files) -> Row {
    Row::new(shape.prefixes[files.writer][files.query].clone(), shape.timestamp(files.row))
}

impl World {
    pub fn has_row(&self, shape: &Shape, files: &Files) -> bool {
        files.row > 0 && files.query != MARKER && !files.is_emptied && self.is_in_site(shape, files)
    }

    /// The reaper's half of a round, up to the verdicts.
    pub fn listen(&mut self, shape: &Shape, answers: &Answers) -> Writes {
        let now = shape.timestamp(self.now);
        let Reaper { liveness, controls, .. } = self.reaper_mut();
        if shape.route == Route::Polled {
            liveness.observe_poll(&poll(shape, answers), now, now, controls);
        } else {
            let read = |answer: &Answer| {
                let name = answer.source.map_or(ITEM_NAMES[answer.daemon?], |source| SOURCE_NAMES[source]);
                match &answer.said {
                    Said::Nothing => None,
                    Said::Nameless => Some((name, None)),
                    Said::Named(beat) => {
                        Some((name, Some((heartbeat(shape, answer, beat), shape.timestamp(beat.taken)))))
                    }
                }
            };
            let items: Vec<_> = answers.iter().filter_map(read).collect();
            liveness.take_pushes(&items, now, controls);
        }
        liveness.tick(now, controls, &shape.settings);
        self.note_rows(shape)
    }

    pub fn note_rows(&mut self, shape: &Shape) -> Writes {
        let mut rows: [Vec<Row>; ROOTS] = Default::default();
        for files in self.files.iter().filter(|files| self.has_row(shape, files)) {
            rows[shape.daemons[files.writer].root].push(row(shape, files));
        }
        let roots: Vec<_> =
            (0..ROOTS).filter(|&at| self.bound[at]).map(|at| (&shape.roots[at], &rows[at][..])).collect();
        let (now, reaper) = (shape.timestamp(self.now), self.reaper_mut());
        let scanned_at = reaper.scanned_at.map(|at| shape.timestamp(at));
        let writes = reaper.liveness.note_rows(&roots, scanned_at, now, &reaper.controls, &shape.settings);
        reaper.recall(shape);
        writes
    }

    /// Saves what only the row of `going` showed. That row must be gone.
    pub fn remember(&mut self, shape: &Shape, going: &Files) {
        let now = shape.timestamp(self.now);
        let staying = self.files.iter().filter(|files| self.has_row(shape, files));
        let staying: Vec<Row> = staying.map(|files| row(shape, files)).collect();
        let horizon = before(now, shape.settings.timeouts.orphan_age);
        let lost = Writes::of([&row(shape, going)], now).beyond(&Writes::of(&staying, now), horizon);
        self.reaper_mut().liveness.remember(lost);
    }

    /// Those of the `chosen` files that the rules would delete. A claim is about the first.
    pub fn condemned(
        &mut self,
        shape: &Shape,
        chosen: &[usize],
        writes: Writes,
        scanned_at: Option<Time>,
        claim: Option<Claim>,
    ) -> Vec<(usize, Evidence)> {
        let scan =
            scanned_at.map(|at| shape.timestamp(at)).map(|at| Scan { started: at, finished: at, newest_write: None });
        let (liveness, controls) = (std::mem::take(&mut self.reaper_mut().liveness), self.reaper.controls.clone());
        let mut facts = Facts { liveness, writes, controls, scan, ..Facts::default() };
        if let Some(claim) = claim {
            facts.claims = Arc::new(word(shape, &self.files[chosen[0]], claim, self.now));
        }
        let (mut condemned, mut rules) = (Vec::new(), [const { None }; ROOTS]);
        for &index in chosen {
            let files = &self.files[index];
            let root = shape.daemons[files.writer].root;
            let new = || Rules::new(&facts, &shape.roots[root], &shape.settings, shape.timestamp(self.now));
            let rules = rules[root].get_or_insert_with(new);
            let evidence = if files.query == MARKER {
                let (host, last_write) = (shape.members[files.writer].host.clone(), shape.timestamp(files.wrote));
                rules.judge_host(&HostDirectory { key: host.clone(), host, last_write, recorded: false })
            } else {
                rules.judge(&row(shape, files))
            };
            if evidence.reason().deletes() {
                condemned.push((index, evidence));
            }
        }
        drop(rules);
        self.reaper_mut().liveness = facts.liveness;
        condemned
    }
}
