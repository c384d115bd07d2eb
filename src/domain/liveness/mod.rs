//! Who is alive, and in which cluster: the one reducer behind the poller, pushed heartbeats, the agent and the
//! one-shot sweep.
//!
//! Observations, writes and scans go in, and questions are answered. The fields are private, so no other code can
//! declare anything dead.
//!
//! | file | job |
//! |---|---|
//! | `observation` | what a poll or a read of the pushed heartbeats amounts to |
//! | `word` | what the operator says |
//! | `observe` | counts silence, and takes signs of life and lists |
//! | `clusters` | ties daemons into clusters, and says whether each spills here |
//! | `seats` | newcomers in a coordinator's seat, and answers from nobody in particular |
//! | `writes` | writes as signs of life, and as signs of another cluster |
//! | `endings` | what has ended for good, once a scan agrees |
//! | `census`, `questions` | what all that proves |

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::census::Census;
use self::clocks::Clocks;
pub use self::clocks::LONGEST_GAP;
use self::cluster_id::ClusterId;
use self::clusters::KnownCluster;
pub use self::clusters::Standing;
pub use self::daemons::{Coordinator, Writer};
pub use self::endings::{Silence, Silences};
pub use self::observation::{Beat, Span};
pub use self::questions::{Awaited, ClusterSummary};
use self::seats::Unidentified;
pub use self::word::{RunningFile, Word};
use super::heartbeat::Failure;
use super::prefix::{Root, Scope};
use super::writer::WriterKey;

mod census;
mod clocks;
mod cluster_id;
mod clusters;
mod daemons;
mod endings;
pub mod format_1;
mod observation;
mod observe;
mod questions;
mod seats;
mod word;
mod writes;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Liveness {
    /// What all of this was heard for. An agent has none.
    subject: Option<Binding>,
    /// It came from format 1, which did not record its subject.
    is_inherited: bool,
    /// How often the evidence has started again. Archived writers of an earlier epoch are not recalled.
    epoch: u32,

    /// For all clusters together, contradicted ones aside.
    site: Clocks,
    /// The last heartbeat from anyone.
    last_heard: Option<Timestamp>,
    last_listened: Option<Timestamp>,
    /// When the last two rounds of views were taken, oldest first.
    views: Vec<Span>,

    clusters: BTreeMap<ClusterId, KnownCluster>,
    /// Where clusters went that views tied to another, since archived writers still name them.
    merged: BTreeMap<ClusterId, ClusterId>,
    clusters_founded: u64,
    /// By id or, lacking one, by address. Dead ones are removed.
    coordinators: BTreeMap<String, Coordinator>,
    /// Those that are active or have scratch. The rest are archived.
    writers: BTreeMap<WriterKey, Writer>,
    /// Addresses and heartbeat names at which no daemon has identified itself.
    unidentified: BTreeMap<String, Unidentified>,

    /// The newest write to any prefix.
    last_write: Option<Timestamp>,
    /// The newest write whose key names no writer, or whose unknown writer has been archived.
    unclaimed_write: Option<Timestamp>,
    /// Unknown writers that went on writing while the views left them out, with the last such write.
    unlisted_writers: BTreeMap<WriterKey, Timestamp>,

    last_poll: Option<Timestamp>,
    /// What went wrong in the last poll.
    failures: Vec<Failure>,
    /// When the last read of the pushed heartbeats began.
    last_read: Option<Timestamp>,
    /// What that read showed, by item name.
    beats: BTreeMap<String, Beat>,
    #[serde(skip)]
    word: Arc<Word>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Binding {
    root: Root,
    engine: String,
}

impl Liveness {
    pub fn new(scope: &Scope) -> Self {
        let mut liveness = Self::default();
        liveness.bind(scope);
        liveness
    }

    /// What was heard for one root or engine says nothing about another, so a change of either starts again.
    pub fn bind(&mut self, scope: &Scope) {
        let subject = Binding { root: scope.root.clone(), engine: scope.layout.engine().into() };
        if self.subject.replace(subject.clone()).is_some_and(|old| old != subject) {
            self.start_again();
        }
    }

    /// Whether [`Self::inherit`] has yet to be told what format 1 heard this for.
    pub fn is_inherited(&self) -> bool {
        self.is_inherited
    }

    /// The upgrade may have changed the root or the engine too. `before` is what the last sweep had, if there was one.
    pub fn inherit(&mut self, before: Option<(&Root, &str)>) {
        let now = self.subject.as_ref().map(|subject| (&subject.root, subject.engine.as_str()));
        if std::mem::take(&mut self.is_inherited) && before.is_some() && before != now {
            self.start_again();
        }
    }

    /// Takes in what the operator says, in place of what they said before.
    pub fn observe_word(&mut self, word: Word) {
        self.word = Arc::new(word);
    }

    /// The same evidence, as it bears on another of the roots whose writes it has noted.
    pub fn for_root(&self, root: &Root) -> Self {
        let mut same = self.clone();
        same.subject.iter_mut().for_each(|subject| subject.root = root.clone());
        same
    }

    fn start_again(&mut self) {
        let old = std::mem::take(self);
        // Otherwise the items that the old cluster left in the table would pass for new heartbeats.
        self.beats = old.beats.into_iter().map(|(name, beat)| (name, beat.without_writer())).collect();
        (self.subject, self.epoch, self.last_read) = (old.subject, old.epoch.wrapping_add(1), old.last_read);
    }

    fn root(&self) -> Option<&Root> {
        self.subject.as_ref().map(|subject| &subject.root)
    }
}
