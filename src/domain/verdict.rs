//! What the rules say of a prefix, and why, in words.

use std::fmt::{self, Display};
use std::sync::Arc;

use jiff::Timestamp;

use super::audit::Reason;
use super::row::Row;
use super::text::Text;
use super::time::At;

/// Only the rules make one, and the deleter takes nothing else.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    pub(super) row: Row,
    pub(super) evidence: Evidence,
}

impl Verdict {
    pub fn row(&self) -> &Row {
        &self.row
    }

    pub fn evidence(&self) -> &Evidence {
        &self.evidence
    }

    pub fn reason(&self) -> Reason {
        self.evidence.reason()
    }

    pub fn deletes(&self) -> bool {
        self.reason().deletes()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Evidence {
    /// This key is in it, and does not fit the layout.
    Misfit(Arc<str>),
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
    ListedInFile,
    Written {
        at: Timestamp,
        until: Timestamp,
    },
    Absent {
        censuses: [Timestamp; 2],
    },
    AbsentFromFile {
        saved: Timestamp,
    },
    Silent {
        last_sign: Timestamp,
    },
    DeclaredDead,
    Orphan {
        last_write: Timestamp,
    },
    ClusterSilent {
        last_heard: Timestamp,
    },
    DeclaredStopped,
    /// `due` is when silence alone would settle it, if it goes on.
    Lacking {
        missing: Missing,
        due: Option<Timestamp>,
    },
}

/// The evidence that a kept prefix waits for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Missing {
    Coordinator,
    /// Only a cluster that spills to this other root has been heard.
    RightCluster(Arc<str>),
    Answer(Arc<str>),
    /// Something answers at this address, or under this heartbeat's name, without saying who it is.
    Identity(Arc<str>),
    SecondCensus,
    Confirmation(Arc<str>),
    ReadableHeartbeat(Arc<str>),
    OrphanAge,
    /// `orphaned` is suspended because of this writer.
    Resume(Arc<str>),
    FreshScan,
    NewerFile,
    WholeList,
    HostDeath,
    /// Something in it is dated in the future.
    PastDate,
}

impl Evidence {
    pub fn reason(&self) -> Reason {
        match self {
            Self::Misfit(_) => Reason::NotScratch,
            Self::Paused { .. } | Self::Hold { .. } => Reason::Held,
            Self::Listed { .. } | Self::ListedInFile => Reason::QueryRunning,
            Self::Written { .. } => Reason::RecentlyWritten,
            Self::Absent { .. } | Self::AbsentFromFile { .. } => Reason::QueryEnded,
            Self::Silent { .. } | Self::DeclaredDead => Reason::HostDead,
            Self::Orphan { .. } => Reason::Orphaned,
            Self::ClusterSilent { .. } | Self::DeclaredStopped => Reason::ClusterGone,
            Self::Lacking { .. } => Reason::NoEvidence,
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
            Self::Misfit(ref key) => write!(f, "it holds a key that does not look like scratch: {}", Text(key)),
            Self::Paused { at } => write!(f, "the reaper has been paused since {}", At(at)),
            Self::Hold { at, .. } => write!(f, "an operator put a hold on it at {}", At(at)),
            Self::Listed { ref coordinator, at } => write!(f, "{} listed its query at {}", Text(coordinator), At(at)),
            Self::ListedInFile => write!(f, "the file of running queries lists its query"),
            Self::Written { at, until } => {
                write!(f, "it was written at {}, and the query grace ends at {}", At(at), At(until))
            }
            Self::Absent { censuses: [first, second] } => {
                write!(f, "its query was absent from the complete censuses of {} and {}", At(first), At(second))
            }
            Self::AbsentFromFile { saved } => {
                write!(f, "its query is absent from the file of running queries, saved at {}", At(saved))
            }
            Self::Silent { last_sign } => {
                write!(f, "its writer has given no sign of life since {}, while the others were heard", At(last_sign))
            }
            Self::DeclaredDead => write!(f, "the operator says that its host is dead"),
            Self::Orphan { last_write } => {
                write!(
                    f,
                    "no coordinator claims it, and its unknown writer has written nothing since {}",
                    At(last_write)
                )
            }
            Self::ClusterSilent { last_heard } => {
                write!(
                    f,
                    "the cluster has been silent since {}, and nobody has written for the cluster timeout",
                    At(last_heard)
                )
            }
            Self::DeclaredStopped => write!(f, "the operator says that the cluster is stopped"),
            Self::Lacking { ref missing, .. } => missing.fmt(f),
        }
    }
}

impl Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Coordinator => write!(f, "no coordinator of its cluster has been heard, so there is no census"),
            Self::RightCluster(root) => {
                write!(f, "the cluster that answers spills to {}, so its lists free nothing here", Text(root))
            }
            Self::Identity(name) => {
                write!(f, "{} answers without saying which daemon it is, and may be a coordinator", Text(name))
            }
            Self::Answer(name) => write!(f, "waiting for {} to answer with its queries", Text(name)),
            Self::SecondCensus => write!(f, "waiting for a second census without its query"),
            Self::Confirmation(name) => write!(f, "{} has not confirmed twice that the query has ended", Text(name)),
            Self::ReadableHeartbeat(name) => {
                write!(f, "the heartbeat `{}` cannot be read and may be anyone's: mend it, or `retire` it", Text(name))
            }
            Self::OrphanAge => {
                write!(f, "its writer is unknown and may belong to another cluster, so it waits for the orphan age")
            }
            Self::Resume(writer) => {
                write!(f, "{} keeps writing but is no member: another cluster seems to share this path", Text(writer))
            }
            Self::FreshScan => write!(f, "waiting for a fresh scan to show that nothing was written unnoticed"),
            Self::NewerFile => {
                write!(f, "the file of running queries was not saved a query grace after its last write")
            }
            Self::WholeList => {
                write!(f, "this engine leaves some running queries out of its list, so absence proves nothing")
            }
            Self::HostDeath => write!(f, "its host is not dead"),
            Self::PastDate => write!(f, "something in it is dated in the future: check the store's clock"),
        }
    }
}
