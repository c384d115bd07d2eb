//! What became of each record's delete. The record precedes the delete, so it cannot say that itself.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::hash::BuildHasher;

use jiff::Timestamp;
use serde::Serialize;

use crate::domain::audit::{Act, AuditRecord};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RecordOutcome {
    Deleted,
    /// Its sweep has not recorded its end.
    Unconfirmed,
    /// A later record is of the same scratch: that it was left unfinished, or that it was taken up again.
    Tried,
    WouldDelete,
    LeftUnfinished,
}

impl fmt::Display for RecordOutcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Deleted => "deleted",
            Self::Unconfirmed => "unconfirmed",
            Self::Tried => "tried",
            Self::WouldDelete => "would delete",
            Self::LeftUnfinished => "left unfinished",
        })
    }
}

/// What the newer records of a trail have said. They come newest first, a page at a time.
#[derive(Default)]
pub struct Outcomes {
    pub ended_sweeps: BTreeSet<String>,
    /// By a hash of its root and prefix: the act and the last write in the next record of the same scratch.
    later: HashMap<u64, (Act, Timestamp)>,
}

impl Outcomes {
    /// One for each record, in their order.
    pub fn of(&mut self, records: &[AuditRecord]) -> Vec<RecordOutcome> {
        let mut newest_first: Vec<usize> = (0..records.len()).collect();
        newest_first.sort_by_key(|&index| Reverse((records[index].at, records[index].act)));
        let mut outcomes = vec![RecordOutcome::Unconfirmed; records.len()];
        for index in newest_first {
            let AuditRecord { act, root, prefix, last_write, sweep, .. } = &records[index];
            let next = self.later.insert(self.later.hasher().hash_one((root, prefix)), (*act, *last_write));
            let was_left = next.is_some_and(|(act, written)| act == Act::Unfinished || written <= *last_write);
            outcomes[index] = match act {
                Act::Delete if was_left => RecordOutcome::Tried,
                Act::Delete if sweep.as_ref().is_some_and(|sweep| !self.ended_sweeps.contains(sweep)) => {
                    RecordOutcome::Unconfirmed
                }
                Act::Delete => RecordOutcome::Deleted,
                Act::WouldDelete => RecordOutcome::WouldDelete,
                Act::Unfinished => RecordOutcome::LeftUnfinished,
            };
        }
        outcomes
    }
}

#[cfg(test)]
mod tests {
    use super::RecordOutcome::*;
    use super::*;
    use crate::domain::audit::Reason;
    use crate::domain::tests::minute;

    fn record(at: u32, act: Act, written: u32) -> AuditRecord {
        AuditRecord {
            at: minute(at),
            act,
            root: "s3://lake/root/".into(),
            prefix: "root/q/".into(),
            query: None,
            host: None,
            daemon: None,
            reason: Reason::QueryEnded,
            evidence: String::new(),
            last_write: minute(written),
            objects: 1,
            bytes: 1,
            by: None,
            sweep: None,
        }
    }

    #[test]
    fn a_delete_that_was_taken_up_again_was_only_tried_unless_the_prefix_was_written_anew() {
        let of = |records: [AuditRecord; 2]| Outcomes::default().of(&records);
        assert_eq!(of([record(20, Act::Delete, 0), record(10, Act::Delete, 0)]), [Deleted, Tried]);
        assert_eq!(of([record(30, Act::Delete, 20), record(10, Act::Delete, 0)]), [Deleted, Deleted]);
        assert_eq!(of([record(10, Act::Delete, 0), record(10, Act::Unfinished, 9)]), [Tried, LeftUnfinished]);
    }

    #[test]
    fn only_the_end_of_its_own_sweep_confirms_a_delete() {
        let delete = AuditRecord { sweep: Some("a".into()), ..record(10, Act::Delete, 0) };
        let once_ended = |sweep: &str| Outcomes { ended_sweeps: [sweep.into()].into(), ..Outcomes::default() };
        assert_eq!(once_ended("b").of(std::slice::from_ref(&delete)), [Unconfirmed]);
        assert_eq!(once_ended("a").of(&[delete]), [Deleted]);
    }
}
