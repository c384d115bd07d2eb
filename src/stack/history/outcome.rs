//! What became of each record's delete. The record precedes the delete, so it cannot say that itself.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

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

/// One for each record, in their order.
pub fn outcomes(records: &[&AuditRecord], ended_sweeps: &BTreeSet<String>) -> Vec<RecordOutcome> {
    let mut newest_first: Vec<usize> = (0..records.len()).collect();
    newest_first.sort_by_key(|&index| Reverse((records[index].at, records[index].act)));
    let (mut outcomes, mut later) = (vec![RecordOutcome::Unconfirmed; records.len()], BTreeMap::new());
    for index in newest_first {
        let AuditRecord { act, root, prefix, last_write, sweep, .. } = records[index];
        let was_left = later
            .insert((root, prefix), records[index])
            .is_some_and(|next: &AuditRecord| next.act == Act::Unfinished || next.last_write <= *last_write);
        outcomes[index] = match act {
            Act::Delete if was_left => RecordOutcome::Tried,
            Act::Delete if sweep.as_ref().is_some_and(|sweep| !ended_sweeps.contains(sweep)) => {
                RecordOutcome::Unconfirmed
            }
            Act::Delete => RecordOutcome::Deleted,
            Act::WouldDelete => RecordOutcome::WouldDelete,
            Act::Unfinished => RecordOutcome::LeftUnfinished,
        };
    }
    outcomes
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
        let of = |records: [AuditRecord; 2]| outcomes(&records.each_ref(), &BTreeSet::new());
        assert_eq!(of([record(20, Act::Delete, 0), record(10, Act::Delete, 0)]), [Deleted, Tried]);
        assert_eq!(of([record(30, Act::Delete, 20), record(10, Act::Delete, 0)]), [Deleted, Deleted]);
        assert_eq!(of([record(10, Act::Delete, 0), record(10, Act::Unfinished, 9)]), [Tried, LeftUnfinished]);
    }

    #[test]
    fn only_the_end_of_its_own_sweep_confirms_a_delete() {
        let delete = AuditRecord { sweep: Some("a".into()), ..record(10, Act::Delete, 0) };
        assert_eq!(outcomes(&[&delete], &["b".into()].into()), [Unconfirmed]);
        assert_eq!(outcomes(&[&delete], &["a".into()].into()), [Deleted]);
    }
}
