//! What daemons tell us, polled or pushed. No time in here comes from a daemon's clock.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::id::QueryId;
use super::prefix::Root;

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

/// One coordinator's own queries.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueryList {
    pub running: BTreeSet<QueryId>,
    /// Where the engine filters its list: the only queries that are confirmed to have ended.
    pub confirmed_ended: Option<BTreeSet<QueryId>>,
}

impl QueryList {
    pub fn proves_absent(&self, query: &QueryId) -> bool {
        !self.running.contains(query) && self.confirmed_ended.as_ref().is_none_or(|ended| ended.contains(query))
    }
}

/// "This daemon is alive."
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heartbeat {
    pub daemon: Member,
    /// `None` is no answer, which differs from an empty list.
    pub queries: Option<QueryList>,
    /// The cluster's members as this daemon sees them.
    pub view: Option<View>,
    /// Daemon ids that this coordinator has written under, where it has no other way to name itself.
    pub aliases: Vec<String>,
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
    /// Who was reached through which given address: a `Member::name`, and that URL.
    pub reached: BTreeSet<(String, String)>,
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
pub enum Content {
    Heartbeat(Heartbeat),
    /// The agent got an answer that is no heartbeat, such as a 401. It is a sign of life.
    Trouble(String),
    /// Malformed or in a newer format, and why. It might be anyone's, so it blocks every delete.
    Unreadable(String),
}
