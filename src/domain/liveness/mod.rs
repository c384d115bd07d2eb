//! What a site's daemons have been heard to say. docs/safety.md has the argument, and `domain::rules` the verdicts.
//!
//! It stores what was heard, and never a conclusion. Only a named process is evidence, and nothing guesses whose a
//! nameless answer is. The poller, the sweeper, the agent and the one-shot sweep all use it in this order:
//!
//! | file | job |
//! |---|---|
//! | `observe`, `pushes` | take in each answer, and then count the silence of one round |
//! | `rows` | learn from the scratch itself, and forget what no longer matters |
//! | `census` | who is gone, who denies a query, and whether a roll call passes |
//! | `claims` | what the operator says, and what belies it |
//! | `unknown_writers` | a tripwire for another cluster on the same root |
//!
//! `earlier` reads the formats that earlier releases stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::census::{Census, Scratch, Standing};
pub use self::claims::{OperatorClaims, RunningFile};
pub use self::pushes::Beat;
use self::unknown_writers::UnknownWriters;
use super::controls::Controls;
use super::heartbeat::{Failure, Member, QueryList};
use super::id::QueryId;
use super::prefix::Root;
use super::time::{after, since};
use super::writes::Writes;

mod census;
pub mod claims;
pub mod earlier;
mod observe;
mod pushes;
mod rows;
mod unknown_writers;

/// We listen once a minute. An answer is current for this long, and a longer gap between rounds is an outage of ours.
pub const RECENT: Duration = Duration::from_secs(180);

/// Shared by all the processes that views have tied together.
pub type ClusterId = u64;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Liveness {
    /// What all of this was heard for. An agent knows no root.
    pub(super) engine: Option<String>,
    pub(super) roots: BTreeSet<Arc<Root>>,
    /// Those for which the right cluster was once heard.
    pub(super) proven_roots: BTreeSet<Arc<Root>>,

    /// By `Member::name`.
    pub(super) processes: BTreeMap<Arc<str>, Process>,
    pub(super) sources: BTreeMap<Arc<str>, Source>,
    /// Every answer counts here too, from a source or not.
    pub(super) anyone: Source,
    /// By the address or the item where they came.
    pub(super) nameless: BTreeMap<Arc<str>, Nameless>,
    /// The clusters that gave a view since the last tick, and `None` if a process that is in no view spoke.
    pub(super) witnesses: BTreeSet<Option<ClusterId>>,
    pub(super) ticked_at: Option<Timestamp>,

    /// An entry may be dropped at any time. That only slows a delete.
    pub(super) owners: BTreeMap<QueryId, Owner>,
    /// When a list last was unsure of a query, if that was within the host timeout.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) unsure_at: BTreeMap<QueryId, Timestamp>,
    /// The newest queries that have scratch and no owner. The poller looks for these among the ended ones.
    pub(super) unowned: BTreeSet<QueryId>,
    /// Those of known processes, and those whose rows have been dropped.
    pub(super) past_writes: Writes,
    /// Each date of a write that is still to come, and when we first saw it.
    pub(super) future_dates: BTreeMap<Timestamp, Timestamp>,
    pub(super) unknown_writers: UnknownWriters,

    /// The last heartbeat from anyone.
    pub(super) last_heard: Option<Timestamp>,
    /// When the last poll began, and what went wrong in it.
    pub(super) last_poll: Option<Timestamp>,
    pub(super) failures: Vec<Failure>,
    /// When the last read of the pushed heartbeats began, and the items that it showed.
    pub(super) last_read: Option<Timestamp>,
    pub(super) beats: BTreeMap<String, Beat>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub(super) member: Arc<Member>,
    /// `None` until a view lists it.
    pub(super) cluster: Option<ClusterId>,
    /// When it last answered with its id, or a view listed it.
    pub(super) named_at: Timestamp,
    /// The newest view that lists it is no older than this.
    pub(super) viewed_at: Option<Timestamp>,
    /// A stopwatch: how long its peers have been heard without it.
    pub(super) left_out: Duration,
    /// When that reached the host timeout.
    pub(super) timed_out_at: Option<Timestamp>,
    /// Its last two, the older first.
    pub(super) lists: Vec<Arc<List>>,
    pub(super) wrote_under: BTreeSet<Arc<Root>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct List {
    /// It is no older than this. `None` if it may be of any age.
    pub(super) taken: Option<Timestamp>,
    pub(super) received: Timestamp,
    pub(super) queries: QueryList,
}

/// The coordinator that listed a query, as running or as ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub(super) process: Arc<str>,
    pub(super) last_running: Option<Timestamp>,
}

/// A place where a coordinator is expected, whether or not we know who it is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub(super) kind: SourceKind,
    pub(super) answered_at: Option<Timestamp>,
    /// A stopwatch: how long we have listened in vain.
    pub(super) silent: Duration,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SourceKind {
    #[default]
    PolledAddress,
    /// An address of an agent's, for as long as that agent reports it as silent.
    AgentsAddress,
    /// The heartbeat item of a coordinator that sends no view.
    Item,
}

/// Something is there, but does not say who it is: a 401, a TLS error, a login page, `trouble`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nameless {
    /// The first such answer since a daemon last named itself there.
    pub(super) since: Option<Timestamp>,
    pub(super) at: Timestamp,
}

impl Process {
    pub fn is_heard(&self, now: Timestamp) -> bool {
        since(now, self.named_at) < RECENT
    }

    /// A write that came well after it was last named shows that it outlived its place in the views.
    pub fn may_have_died_after(&self, write: Timestamp) -> bool {
        write <= after(self.named_at, RECENT)
    }

    /// The newer of its last two lists in which the query may be running.
    pub fn listing(&self, query: &QueryId) -> Option<&List> {
        self.lists.iter().rev().map(Arc::as_ref).find(|list| list.queries.may_run(query))
    }
}

impl Liveness {
    /// What was heard for one engine, or for other roots altogether, says nothing here. So it starts again.
    pub fn bind<'r>(&mut self, engine: &str, roots: impl IntoIterator<Item = &'r Root>) {
        let (engine, roots) = (Some(engine.to_owned()), BTreeSet::from_iter(roots.into_iter().cloned().map(Arc::new)));
        if self.engine.is_some() && (self.engine != engine || self.roots != roots && self.roots.is_disjoint(&roots)) {
            // The items stay, or those that the old cluster left in the table would pass for new heartbeats.
            *self = Self { beats: std::mem::take(&mut self.beats), last_read: self.last_read, ..Self::default() };
        }
        self.proven_roots.retain(|root| roots.contains(root));
        (self.engine, self.roots) = (engine, roots);
    }

    /// The operator says that the nameless answers at this place are no daemon's, as Knox's 500 for a dead one is not.
    pub(super) fn is_forced_out(&self, place: &str, controls: &Controls) -> bool {
        let first = self.nameless.get(place).and_then(|nameless| nameless.since);
        first.is_some_and(|first| controls.has_forced_out(place, first))
    }

    /// Each place where a nameless answer lately came, with the time of the last.
    pub(super) fn nameless_answers<'a>(
        &'a self,
        controls: &'a Controls,
    ) -> impl Iterator<Item = (&'a Arc<str>, Timestamp)> {
        let counted = self.nameless.iter().filter(|(place, _)| !self.is_forced_out(place, controls));
        counted.map(|(place, nameless)| (place, nameless.at))
    }
}
