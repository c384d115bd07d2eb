//! One round of `scratch-reaper heartbeat`: ask, then push what answered.
//!
//! It may read nothing from the ledger. Where a coordinator filters its list, the sweeper leaves the queries that have
//! scratch in the agent's own item, and the next push brings them back. So it confirms just what the poller would.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::domain::controls::Controls;
use crate::domain::heartbeat::{Content, Failure, Member, Pushed, Round};
use crate::domain::id::QueryId;
use crate::domain::liveness::{Liveness, RECENT};
use crate::domain::settings::{Settings, Timeouts};
use crate::domain::time::since;
use crate::engine::{Cluster, Question, Reach};
use crate::job::clock::Clock;
use crate::ledger::Ledger;
use crate::parallel::{self, AT_ONCE};

/// In characters, so that any name fits in a sort key.
const LONGEST_NAME: usize = 250;

/// What a round did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reported {
    /// The daemons whose heartbeats were stored, by address.
    pub daemons: BTreeSet<String>,
    /// What went wrong in asking or in pushing, each with its fix.
    pub problems: BTreeSet<String>,
    /// It has learned of scratch whose query it has yet to ask for.
    pub has_new_question: bool,
}

/// What the agent remembers from one round to the next.
#[derive(Debug)]
pub struct Agent {
    /// The one daemon beside it, or every coordinator in the poller's place.
    reach: Reach,
    /// It keeps apart the troubles of agents that were all given `localhost`.
    machine: String,
    settings: Settings,
    /// It remembers coordinators as the poller does.
    liveness: Liveness,
    /// The name under which the daemon beside it last reported.
    name: Option<String>,
    /// The queries that coordinators list as ended, each with when it first was.
    ended: BTreeMap<QueryId, Timestamp>,
    /// The queries that have scratch, as the sweeper last said.
    tracked: BTreeSet<QueryId>,
}

impl Agent {
    /// `host_timeout` is the stack's, which cannot be read from here.
    pub fn new(reach: Reach, machine: &str, host_timeout: Duration) -> Self {
        let settings = Settings {
            timeouts: Timeouts { host_timeout, ..Timeouts::default() },
            polled: true,
            ..Settings::default()
        };
        Self {
            reach,
            machine: machine.into(),
            settings,
            liveness: Liveness::default(),
            name: None,
            ended: BTreeMap::new(),
            tracked: BTreeSet::new(),
        }
    }

    /// The sweeper dates a list by its own reads of the table. So a list is read only after the last round's pushes
    /// have returned, which `&mut` ensures, and one whose push fails is dropped, never sent later.
    pub async fn round(&mut self, cluster: &dyn Cluster, ledger: &impl Ledger, clock: &dyn Clock) -> Reported {
        let remembered = self.liveness.remembered_urls(&self.settings);
        let tracked = self.tracked.clone();
        let question = Question { remembered, tracked, reach: self.reach, at: clock.now(), ..Question::default() };
        let mut round = cluster.ask(&question).await;
        let (now, controls) = (clock.now(), Controls::default());
        self.keep_lately_ended(&mut round, now);
        self.liveness.observe_poll(&round, question.at, now, &controls);
        self.liveness.tick(now, &controls, &self.settings);
        // It has no rows, and what it forgets it merely stops asking.
        self.liveness.note_rows(&[], Some(now), now, &controls, &self.settings);

        let mut reported = Reported::default();
        reported.problems.extend(round.failures.iter().map(|failure| failure.message()));
        let push = async |(name, content): (String, Content)| {
            let pushed = Pushed { name, beat: format!("{:032x}", fastrand::u128(..)), content };
            let stored = ledger.push(&pushed, clock.now()).await;
            (pushed, stored)
        };
        let running = round.heartbeats.iter().flat_map(|heartbeat| &heartbeat.queries).flat_map(|list| &list.running);
        let running: BTreeSet<QueryId> = running.cloned().collect();
        let records = self.records(round);
        for (pushed, stored) in parallel::all(AT_ONCE, records.into_iter().map(push)).await {
            match stored {
                Err(error) => reported.problems.extend([error.to_string()]),
                Ok(tracked) if matches!(pushed.content, Content::Heartbeat(_)) => {
                    reported.daemons.insert(pushed.name);
                    if let Some(tracked) = tracked {
                        self.tracked = tracked;
                    }
                }
                Ok(_) => {}
            }
        }
        reported.has_new_question = self.tracked.difference(&question.tracked).any(|query| !running.contains(query));
        reported
    }

    /// Writes are billed by the kilobyte, so an ended query is reported only until its row has had time to appear,
    /// or while it is known to have one.
    fn keep_lately_ended(&mut self, round: &mut Round, now: Timestamp) {
        let before = std::mem::take(&mut self.ended);
        for list in round.heartbeats.iter_mut().filter_map(|heartbeat| heartbeat.queries.as_mut()) {
            list.ended.retain(|query| {
                let first = before.get(query).copied().unwrap_or(now);
                self.ended.insert(query.clone(), first);
                since(now, first) < RECENT || self.tracked.contains(query)
            });
        }
    }

    fn records(&mut self, round: Round) -> BTreeMap<String, Content> {
        let trouble = |failure: &Failure| (self.trouble_name(failure), Content::Trouble(failure.message()));
        let mut records: BTreeMap<String, Content> = round.nameless_answers().map(trouble).collect();
        // The sweeper does not know of the given addresses, and one that is silent may hide a coordinator.
        let silent = round.given.difference(&round.reached).map(|address| address.chars().take(LONGEST_NAME).collect());
        let silent_addresses: Vec<String> = silent.collect();
        for mut heartbeat in round.heartbeats {
            // Every executor's view would make the cost grow with the square of the hosts.
            heartbeat.view.take_if(|_| !heartbeat.daemon.coordinator && self.reach == Reach::Given);
            heartbeat.silent_addresses.clone_from(&silent_addresses);
            let name = self.name.insert(item_name(&heartbeat.daemon, &self.liveness)).clone();
            records.insert(name, Content::Heartbeat(heartbeat));
        }
        records
    }

    /// Where the trouble is a known daemon's, its next heartbeat replaces it.
    fn trouble_name(&self, failure: &Failure) -> String {
        let name = match (self.reach, &self.name) {
            (Reach::Given, Some(name)) => name.clone(),
            (Reach::Cluster, _) if !failure.given => failure.target.clone(),
            _ => format!("{} asking {}", self.machine, failure.target),
        };
        name.chars().take(LONGEST_NAME).collect()
    }
}

/// Its address, unless a coordinator of another cluster has that too.
fn item_name(daemon: &Member, liveness: &Liveness) -> String {
    match daemon.url.as_ref().filter(|_| liveness.has_namesake(daemon)) {
        Some(url) => format!("{} at {url}", daemon.address()).chars().take(LONGEST_NAME).collect(),
        None => daemon.address(),
    }
}
