//! One round of `scratch-reaper heartbeat`: ask, then push what answered. It reads nothing from the ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, stream};

use super::CONCURRENCY;
use super::poll::question;
use crate::clock::Clock;
use crate::domain::controls::Controls;
use crate::domain::facts::Scan;
use crate::domain::heartbeat::{Content, Failure, Heartbeat, Member, Pushed, Round};
use crate::domain::liveness::Liveness;
use crate::domain::settings::{Settings, Timeouts};
use crate::domain::text::Text;
use crate::domain::time::before;
use crate::engine::Cluster;
use crate::ledger::Ledger;

/// In characters, so that any name fits in a sort key.
const LONGEST_NAME: usize = 250;

/// Whom the agent reports for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Post {
    /// The one daemon at the given address.
    BesideDaemon,
    /// Every coordinator, in the poller's place.
    WholeCluster,
}

/// What a round did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reported {
    /// The daemons whose heartbeats were stored, by address.
    pub daemons: BTreeSet<String>,
    /// What went wrong in asking or in pushing, each with its fix.
    pub problems: BTreeSet<String>,
}

/// What the agent remembers from one round to the next.
#[derive(Debug)]
pub struct Agent {
    post: Post,
    /// It keeps apart the troubles of agents that were all given `localhost`.
    machine: String,
    settings: Settings,
    /// It remembers coordinators as the poller does.
    liveness: Liveness,
    /// The name under which the daemon beside it last reported.
    name: Option<String>,
}

impl Agent {
    /// `host_timeout` is the stack's, which cannot be read from here.
    pub fn new(post: Post, machine: &str, host_timeout: Duration) -> Self {
        let settings = Settings {
            timeouts: Timeouts { host_timeout, ..Timeouts::default() },
            polled: true,
            ..Settings::default()
        };
        Self { post, machine: machine.into(), settings, liveness: Liveness::default(), name: None }
    }

    /// The sweeper dates a list by its own reads of the table. So a list is read only after the last round's pushes
    /// have returned, which `&mut` ensures, and one whose push fails is dropped, never sent later.
    pub async fn round(&mut self, cluster: &dyn Cluster, ledger: &impl Ledger, clock: &dyn Clock) -> Reported {
        let question = question(&self.liveness, None, BTreeSet::new(), clock);
        let round = match self.post {
            Post::BesideDaemon => cluster.ask_given(&question).await,
            Post::WholeCluster => cluster.ask(&question).await,
        };
        let now = clock.now();
        self.liveness.observe_poll(&round, question.at, now, &self.settings);
        // It sees no writes, and what it forgets it merely stops asking.
        let nothing_written = Scan { started: now, finished: now, newest_write: None };
        self.liveness.settle(Some(nothing_written), &Controls::default(), now, &self.settings);
        self.liveness.take_departed(before(now, 2 * self.settings.timeouts.host_timeout), &BTreeSet::new());

        let mut reported = Reported::default();
        reported.problems.extend(round.failures.iter().map(|failure| failure.message()));
        let push = async |(name, content): (String, Content)| {
            let pushed = Pushed { name, beat: format!("{:032x}", fastrand::u128(..)), content };
            let stored = ledger.push(&pushed, clock.now()).await;
            (pushed, stored)
        };
        let records = self.records(round, &mut reported.problems);
        let mut pushes = stream::iter(records).map(push).buffer_unordered(CONCURRENCY);
        while let Some((pushed, stored)) = pushes.next().await {
            match (stored, pushed.content) {
                (Err(error), _) => reported.problems.insert(error.to_string()),
                (Ok(()), Content::Heartbeat(_)) => reported.daemons.insert(pushed.name),
                (Ok(()), _) => false,
            };
        }
        reported
    }

    fn records(&mut self, round: Round, problems: &mut BTreeSet<String>) -> BTreeMap<String, Content> {
        let Round { heartbeats, failures, .. } = round;
        let mut records = BTreeMap::new();
        for failure in failures.iter().filter(|failure| !failure.silent) {
            let trouble = |name| (name, Content::Trouble(failure.message()));
            records.extend(self.names_for(failure).into_iter().map(trouble));
        }
        let census = self.liveness.census(&Controls::default(), &self.settings);
        for Heartbeat { daemon, mut queries, view, aliases } in heartbeats {
            // The sweeper does not know of the given addresses, so it must get no list until they are accounted for.
            let places: Vec<&str> = census.hiding_places(&daemon).collect();
            for failure in failures.iter().filter(|failure| failure.given && places.contains(&&*failure.target)) {
                let why = format!(
                    "no queries are reported while {} may hide a coordinator: mend it, or take it off the command line",
                    Text(&failure.target)
                );
                records.insert(self.own_name(failure), Content::Trouble(format!("{why} ({})", failure.message())));
                problems.insert(why);
                queries = None;
            }
            // Every executor's view would make the cost grow with the square of the hosts.
            let view = view.filter(|_| daemon.coordinator || self.post == Post::WholeCluster);
            let name = self.name.insert(item_name(&daemon, &self.liveness)).clone();
            records.insert(name, Content::Heartbeat(Heartbeat { daemon, queries, view, aliases }));
        }
        records
    }

    /// Trouble under a daemon's own name tells the sweeper that the daemon is not silent.
    fn names_for(&self, failure: &Failure) -> Vec<String> {
        let used = match self.post {
            Post::BesideDaemon => Vec::from_iter(self.name.clone()),
            Post::WholeCluster => {
                let seated = self.liveness.coordinators_at(&failure.target);
                seated.into_iter().map(|daemon| item_name(daemon, &self.liveness)).collect()
            }
        };
        if used.is_empty() { vec![self.own_name(failure)] } else { used }
    }

    fn own_name(&self, failure: &Failure) -> String {
        format!("{} asking {}", self.machine, failure.target).chars().take(LONGEST_NAME).collect()
    }
}

/// Its address, unless a coordinator of another cluster has that too.
fn item_name(daemon: &Member, liveness: &Liveness) -> String {
    match daemon.url.as_ref().filter(|_| liveness.has_namesake(daemon)) {
        Some(url) => format!("{} at {url}", daemon.address()).chars().take(LONGEST_NAME).collect(),
        None => daemon.address(),
    }
}
