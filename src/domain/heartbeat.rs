//! What daemons tell us, polled or pushed. No time in here comes from a daemon's clock.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::id::QueryId;
use super::prefix::{Root, leads_to};

/// The most queries in one coordinator's list. A longer list is no answer; it is never cut.
pub const MAX_QUERIES: usize = 10_000;
/// The most daemons in one view.
pub const MAX_MEMBERS: usize = 10_000;

/// A daemon, as it names itself or as a view lists it.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Member {
    /// New with each process, and spelled as `Layout::daemon_id` spells it.
    pub id: Option<String>,
    /// As the keys spell it.
    pub host: String,
    /// Any port that tells daemons on one host apart and stays the same across restarts.
    pub port: Option<u16>,
    pub coordinator: bool,
    /// Where a coordinator's web UI is, so that it can be asked when no view of a later round lists it.
    pub url: Option<String>,
    /// The S3 root that its `scratch_dirs` leads to, if that was read and has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spills_to: Option<Arc<Root>>,
}

impl Member {
    /// Its id or, lacking one, its address.
    pub fn name(&self) -> String {
        self.id.clone().unwrap_or_else(|| self.address())
    }

    /// `host` or `host:port`.
    pub fn address(&self) -> String {
        self.port.map_or_else(|| self.host.clone(), |port| format!("{}:{port}", self.host))
    }

    /// Whether its `scratch_dirs` leads to this root. `None` if that was not read, or has no S3 root.
    pub fn names_root(&self, root: &Root) -> Option<bool> {
        self.spills_to.as_ref().map(|named| leads_to(named, root))
    }

    /// All that is known once `newer` has been said of the same daemon. `None` if that is nothing new.
    pub fn updated_by(&self, newer: &Self) -> Option<Self> {
        fn adds<T: PartialEq>(new: &Option<T>, old: &Option<T>) -> bool {
            new.is_some() && new != old
        }
        let is_news = (&newer.id, &newer.host) != (&self.id, &self.host)
            || newer.coordinator && !self.coordinator
            || adds(&newer.port, &self.port)
            || adds(&newer.url, &self.url)
            || adds(&newer.spills_to, &self.spills_to);
        is_news.then(|| Self {
            id: newer.id.clone(),
            host: newer.host.clone(),
            port: newer.port.or(self.port),
            coordinator: newer.coordinator || self.coordinator,
            url: newer.url.as_ref().or(self.url.as_ref()).cloned(),
            spills_to: newer.spills_to.as_ref().or(self.spills_to.as_ref()).cloned(),
        })
    }
}

/// A cluster's members as one daemon sees them. Where every daemon has a view, they share them and their members.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct View(Arc<[Arc<Member>]>);

impl Deref for View {
    type Target = [Arc<Member>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<M: Into<Arc<Member>>> FromIterator<M> for View {
    fn from_iter<I: IntoIterator<Item = M>>(members: I) -> Self {
        Self(members.into_iter().map(Into::into).collect())
    }
}

impl From<Vec<Member>> for View {
    fn from(members: Vec<Member>) -> Self {
        members.into_iter().collect()
    }
}

impl<'v> IntoIterator for &'v View {
    type Item = &'v Member;
    type IntoIter = std::iter::Map<std::slice::Iter<'v, Arc<Member>>, fn(&Arc<Member>) -> &Member>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter().map(Arc::deref)
    }
}

/// What one coordinator says of queries.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct QueryList {
    /// Its own, as it lists them.
    pub running: BTreeSet<QueryId>,
    /// Those that may be running, but are not shown to be its own. They keep scratch, and make no owner.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unsure: BTreeSet<QueryId>,
    /// Its own that it lists as ended. They only make it their owner.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub ended: BTreeSet<QueryId>,
    /// Where the engine filters its list: the only queries that are confirmed to have ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmed_ended: Option<BTreeSet<QueryId>>,
}

impl QueryList {
    pub fn of_running(running: BTreeSet<QueryId>) -> Self {
        Self { running, ..Self::default() }
    }

    /// Those that may be running.
    pub fn listed(&self) -> impl Iterator<Item = &QueryId> {
        self.running.iter().chain(&self.unsure)
    }

    pub fn may_run(&self, query: &QueryId) -> bool {
        self.running.contains(query) || self.unsure.contains(query)
    }

    pub fn proves_absent(&self, query: &QueryId) -> bool {
        !self.may_run(query) && self.confirmed_ended.as_ref().is_none_or(|ended| ended.contains(query))
    }
}

/// "This daemon is alive."
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Heartbeat {
    pub daemon: Member,
    /// `None` is no answer, which differs from an empty list.
    pub queries: Option<QueryList>,
    /// The cluster's members as this daemon sees them.
    pub view: Option<View>,
    /// Daemon ids that this coordinator has written under, where it has no other way to name itself.
    pub aliases: Vec<String>,
    /// The addresses that its agent was given, and at which nothing answered.
    pub silent_addresses: Vec<String>,
}

/// Why an address gave no usable answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// The given URL, without secrets, or the discovered coordinator's `Member::address`.
    pub target: String,
    /// The operator named this address, and no daemon identified itself there. It may hide a coordinator.
    pub given: bool,
    /// A refused connection, a failed lookup, a timeout, 502, 503 or 504. Anything else is a sign of life.
    pub silent: bool,
    /// What failed, on what, and why. It holds no body, password or token.
    #[serde(rename = "message")]
    pub subject: String,
    /// Format 1 had it at the end of the subject.
    pub fix: Option<String>,
}

impl Failure {
    pub fn message(&self) -> String {
        super::diagnostic::line(&self.subject, &self.fix)
    }
}

/// What asking a cluster once gave: at most one heartbeat for each daemon.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Round {
    pub heartbeats: Vec<Heartbeat>,
    pub failures: Vec<Failure>,
    /// The addresses that the operator gave, and those of them at which a daemon named itself.
    pub given: BTreeSet<String>,
    pub reached: BTreeSet<String>,
}

impl Round {
    /// The addresses and URLs at which a daemon named itself.
    pub fn named_places(&self) -> impl Iterator<Item = String> {
        let speakers = self.heartbeats.iter().map(|heartbeat| &heartbeat.daemon);
        let own = speakers.flat_map(|daemon| daemon.url.clone().into_iter().chain([daemon.address()]));
        self.reached.iter().cloned().chain(own)
    }

    /// The failures that are signs of life of nobody in particular. A coordinator that has named itself in this
    /// round, and then failed to give a list, is not among them.
    pub fn nameless_answers(&self) -> impl Iterator<Item = &Failure> {
        let speakers: BTreeSet<String> = self.heartbeats.iter().map(|heartbeat| heartbeat.daemon.address()).collect();
        self.failures.iter().filter(move |one| !one.silent && (one.given || !speakers.contains(&one.target)))
    }
}

/// One item of the heartbeat partition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pushed {
    /// The item's sort key.
    pub name: String,
    /// A value that changes with each push. For an unreadable item, a digest of all of it.
    pub beat: String,
    pub content: Content,
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "nearly every item is a heartbeat")]
pub enum Content {
    Heartbeat(Heartbeat),
    /// The agent got an answer that is no heartbeat, such as a 401. It is a sign of life.
    Trouble(String),
    /// Malformed or in a newer format, and why. It might be anyone's, so it blocks every delete.
    Unreadable(String),
}

impl Content {
    /// The list, if it proves a query absent only by confirming its end.
    pub fn filtered_list(&self) -> Option<&QueryList> {
        let Self::Heartbeat(heartbeat) = self else { return None };
        heartbeat.queries.as_ref().filter(|list| list.confirmed_ended.is_some())
    }
}
