//! What the rules say of a prefix, and why, in words.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::audit::Reason;
use super::id::QueryId;
use super::row::Row;
use super::text::Escaped;
use super::time::{Age, At};

/// Only the rules make one, and the deleter takes nothing else. It is boxed, so that moving all of a root's from one list
/// to the next does not hold them twice.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict(Box<(Row, Evidence)>);

impl Verdict {
    pub(super) fn new(evidence: Evidence, row: Row) -> Self {
        Self(Box::new((row, evidence)))
    }

    pub fn row(&self) -> &Row {
        &self.0.0
    }

    pub fn evidence(&self) -> &Evidence {
        &self.0.1
    }

    pub fn reason(&self) -> Reason {
        self.evidence().reason()
    }

    pub fn deletes(&self) -> bool {
        self.reason().deletes()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Evidence {
    /// This key is in it, and does not fit the layout.
    UnexpectedKey(Arc<str>),
    Paused {
        at: Timestamp,
    },
    Hold {
        at: Timestamp,
        until: Option<Timestamp>,
    },
    Listed {
        coordinator: Arc<str>,
        at: Timestamp,
    },
    /// It was asked for the query by its id, and did not say that it has ended.
    Unsure {
        coordinator: Arc<str>,
        at: Timestamp,
    },
    ListedInFile,
    /// The layout gives it to another query, but the id of this running one is in its keys.
    NamesRunning(QueryId),
    Written {
        at: Timestamp,
        until: Timestamp,
    },
    /// The only evidence that deletes.
    Ended {
        proof: Proof,
        last_running: Option<Timestamp>,
    },
    /// `due` is when silence alone would settle it, if it goes on.
    Lacking {
        missing: Missing,
        due: Option<Timestamp>,
    },
}

/// Why nothing needs some scratch any more.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Proof {
    Denied { coordinator: Arc<str>, at: Timestamp },
    OwnerGone { coordinator: Arc<str>, last_sign: Timestamp },
    RollCall(Deniers),
    AbsentFromFile { saved: Timestamp },
    WriterGone { last_sign: Timestamp },
    DeclaredDead,
    Orphan { last_write: Timestamp, deniers: Deniers },
    ClusterSilent { last_heard: Option<Timestamp> },
    DeclaredStopped,
}

/// The coordinators that answered a roll call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Deniers {
    pub first: Option<Arc<str>>,
    pub others: usize,
}

/// The evidence that a kept prefix waits for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Missing {
    Coordinator,
    /// Only a cluster that spills to this other root has been heard.
    RightCluster(Arc<str>),
    /// No daemon that we hear is known to spill here.
    Proof,
    Answer(Arc<str>),
    /// Something answers at this address, or under this heartbeat's name, without saying who it is.
    Identity(Arc<str>),
    View,
    Confirmation(Arc<str>),
    ReadableHeartbeat(Arc<str>),
    OrphanAge,
    QuietWriter,
    /// Its query may have been running a short while ago, and what has denied it since may be another server.
    LastingDenial,
    /// `orphaned` is suspended because of this writer.
    Resume(Arc<str>),
    FreshScan,
    /// One that was saved so long after the last write.
    NewerFile(Duration),
    HostDeath,
    /// Something in it is dated in the future.
    PastDate,
}

impl Missing {
    /// The address, coordinator or item that it is about.
    pub fn place(&self) -> Option<&Arc<str>> {
        match self {
            Self::Answer(place) | Self::Identity(place) | Self::ReadableHeartbeat(place) => Some(place),
            _ => None,
        }
    }
}

impl Proof {
    fn reason(&self) -> Reason {
        match self {
            Self::Denied { .. } | Self::OwnerGone { .. } | Self::RollCall(_) | Self::AbsentFromFile { .. } => {
                Reason::QueryEnded
            }
            Self::WriterGone { .. } | Self::DeclaredDead => Reason::HostDead,
            Self::Orphan { .. } => Reason::Orphaned,
            Self::ClusterSilent { .. } | Self::DeclaredStopped => Reason::ClusterGone,
        }
    }
}

impl Evidence {
    pub fn reason(&self) -> Reason {
        match self {
            Self::UnexpectedKey(_) => Reason::NotScratch,
            Self::Paused { .. } | Self::Hold { .. } => Reason::Held,
            Self::Listed { .. } | Self::ListedInFile | Self::NamesRunning(_) => Reason::QueryRunning,
            Self::Written { .. } => Reason::RecentlyWritten,
            Self::Ended { proof, .. } => proof.reason(),
            Self::Unsure { .. } | Self::Lacking { .. } => Reason::NoEvidence,
        }
    }

    /// When time alone changes this verdict, if it does.
    pub fn due(&self) -> Option<Timestamp> {
        match *self {
            Self::Written { until, .. } => Some(until),
            Self::Hold { until: due, .. } | Self::Lacking { due, .. } => due,
            _ => None,
        }
    }

    pub fn missing(&self) -> Option<&Missing> {
        match self {
            Self::Lacking { missing, .. } => Some(missing),
            _ => None,
        }
    }
}

impl Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::UnexpectedKey(ref key) => {
                write!(f, "it holds a key that does not look like scratch: {}", Escaped(key))
            }
            Self::Paused { at } => write!(f, "the reaper has been paused since {}", At(at)),
            Self::Hold { at, .. } => write!(f, "an operator put a hold on it at {}", At(at)),
            Self::Listed { ref coordinator, at } => {
                write!(f, "{} listed its query at {}", Escaped(coordinator), At(at))
            }
            Self::Unsure { ref coordinator, at } => write!(
                f,
                "{} was asked for its query by id at {}, and did not say that it has ended; a 403 means that our user \
                 lacks the right to view queries",
                Escaped(coordinator),
                At(at)
            ),
            Self::ListedInFile => write!(f, "the file of running queries lists its query"),
            Self::NamesRunning(ref query) => write!(
                f,
                "a key in it names the running query {query}: check that the layout's `query` group is at that id's place"
            ),
            Self::Written { at, until } => {
                write!(f, "its query last wrote at {}, and the query grace ends at {}", At(at), At(until))
            }
            Self::Ended { ref proof, last_running: Some(at) } => {
                write!(f, "its query was last seen running at {}; {proof}", At(at))
            }
            Self::Ended { proof: ref proof @ (Proof::Denied { .. } | Proof::RollCall(_)), last_running: None } => {
                write!(f, "its query was never seen running; {proof}")
            }
            Self::Ended { ref proof, last_running: None } => proof.fmt(f),
            Self::Lacking { ref missing, .. } => missing.fmt(f),
        }
    }
}

impl Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Denied { ref coordinator, at } => {
                write!(f, "its coordinator {} denied it twice, the second time at {}", Escaped(coordinator), At(at))
            }
            Self::OwnerGone { ref coordinator, last_sign } => {
                write!(
                    f,
                    "its coordinator {} is gone, and was last heard of at {}",
                    Escaped(coordinator),
                    At(last_sign)
                )
            }
            Self::RollCall(ref deniers) => deniers.fmt(f),
            Self::AbsentFromFile { saved } => {
                write!(f, "its query is absent from the file of running queries, saved at {}", At(saved))
            }
            Self::WriterGone { last_sign } => {
                write!(f, "its writer has given no sign of life since {}, while the others were heard", At(last_sign))
            }
            Self::DeclaredDead => write!(f, "the operator says that its host is dead"),
            Self::Orphan { last_write, ref deniers } => {
                write!(f, "nothing was written for it since {}, and {deniers}", At(last_write))
            }
            Self::ClusterSilent { last_heard } => {
                write!(f, "nothing has answered or written for the cluster timeout")?;
                last_heard.map_or(Ok(()), |at| write!(f, ", and the last heartbeat came at {}", At(at)))
            }
            Self::DeclaredStopped => write!(f, "the operator says that the cluster is stopped"),
        }
    }
}

impl Display for Deniers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.first.as_deref().map(Escaped), self.others) {
            (None, _) => write!(f, "every coordinator is gone"),
            (Some(first), 0) => write!(f, "the only coordinator, {first}, denied it twice"),
            (Some(first), others) => write!(f, "all coordinators denied it twice: {first} and {others} more"),
        }
    }
}

impl Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Coordinator => write!(f, "no coordinator has been heard lately, so there is no census"),
            Self::Proof => write!(
                f,
                "no daemon that answers is known to spill here: none has written under the root, or names it in its \
                 scratch_dirs"
            ),
            Self::RightCluster(root) => {
                write!(f, "the cluster that answers spills to {}, so its lists free nothing here", Escaped(root))
            }
            Self::Identity(name) => {
                write!(f, "{} answers without saying which daemon it is, and may be a coordinator", Escaped(name))
            }
            Self::Answer(name) => write!(f, "waiting for {} to answer with its queries", Escaped(name)),
            Self::View => write!(f, "waiting for a view of the cluster from the end of the query grace"),
            Self::Confirmation(name) => write!(f, "{} has not confirmed twice that the query has ended", Escaped(name)),
            Self::ReadableHeartbeat(name) => {
                write!(
                    f,
                    "the heartbeat `{}` cannot be read and may be anyone's: mend it, or `retire` it",
                    Escaped(name)
                )
            }
            Self::OrphanAge => {
                write!(f, "nothing proves that its query has ended, so it waits for the orphan age")
            }
            Self::QuietWriter => write!(
                f,
                "its writer is not heard and may belong to another cluster, so it waits until that writer has been \
                 quiet for the orphan age"
            ),
            Self::LastingDenial => write!(
                f,
                "its query may have run lately, and a gateway may have led the later questions to another server, so \
                 it waits for the host timeout"
            ),
            Self::Resume(writer) => {
                write!(
                    f,
                    "{} keeps writing but is no member: another cluster seems to share this path",
                    Escaped(writer)
                )
            }
            Self::FreshScan => write!(f, "waiting for a fresh scan to show that nothing was written unnoticed"),
            Self::NewerFile(margin) => {
                write!(f, "the file of running queries was not saved at least {} after its last write", Age(*margin))
            }
            Self::HostDeath => write!(f, "its host does not count as dead yet"),
            Self::PastDate => write!(f, "something in it is dated in the future: check the store's clock"),
        }
    }
}
