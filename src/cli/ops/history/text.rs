//! The history on a terminal.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use super::{History, SiteRecord};
use crate::cli::ops::orders;
use crate::cli::output::{Number, Render, count, table};
use crate::domain::audit::{Act, AuditRecord};
use crate::domain::id::QueryId;
use crate::domain::text::{Bytes, Text};
use crate::domain::time::At;

/// What each of these records says happened. A delete's record precedes the delete, so it says "deleted" only if no
/// later record is of the same scratch: one that it was left unfinished, or that it was taken up again.
pub fn acts_in_words<'r>(records: impl IntoIterator<Item = &'r AuditRecord>) -> Vec<&'static str> {
    let records: Vec<&AuditRecord> = records.into_iter().collect();
    let mut newest_first: Vec<usize> = (0..records.len()).collect();
    newest_first.sort_by_key(|&index| Reverse((records[index].at, records[index].act)));
    let (mut words, mut later) = (vec![""; records.len()], BTreeMap::new());
    for index in newest_first {
        let AuditRecord { act, root, prefix, last_write, .. } = records[index];
        let was_left = later
            .insert((root, prefix), records[index])
            .is_some_and(|next: &AuditRecord| next.act == Act::Unfinished || next.last_write <= *last_write);
        words[index] = match act {
            Act::Delete if was_left => "tried",
            Act::Delete => "deleted",
            Act::WouldDelete => "would delete",
            Act::Unfinished => "left unfinished",
        };
    }
    words
}

impl Render for History {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        self.deletes(out)?;
        self.one_shot_sweeps(out)?;
        if !self.orders.is_empty() {
            writeln!(out, "\nORDERS")?;
        }
        self.orders.iter().try_for_each(|order| orders::describe(out, order))?;
        if self.more_orders {
            writeln!(out, "\nThere are older orders; --limit 0 shows all.")?;
        }
        Ok(())
    }
}

impl History {
    /// A sweep has many records, so those that follow one another with the same author and reason are shown as one.
    fn one_shot_sweeps(&self, out: &mut dyn Write) -> io::Result<()> {
        let by_hand: Vec<_> =
            self.records.iter().filter_map(|one| Some((one.record.at, one.record.by.as_ref()?))).collect();
        if !by_hand.is_empty() {
            writeln!(out, "\nONE-SHOT SWEEPS")?;
        }
        for run in by_hand.chunk_by(|a, b| a.1 == b.1) {
            let (Some((last, by)), Some((first, _))) = (run.first(), run.last()) else { continue };
            let records = count(run.len() as u64, "record", "records");
            writeln!(out, "  {}  {records} above, from {}", At(*last), At(*first))?;
            orders::who_and_why(out, by)?;
        }
        Ok(())
    }

    fn deletes(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.records.is_empty() {
            return writeln!(out, "No record fits. They are kept for 90 days.");
        }
        let headings = ["TIME", "ACT", "REASON", ">SIZE", ">OBJECTS", "QUERY", "HOST", "SITE"];
        let columns = headings.len() - usize::from(self.records.iter().all(|one| one.site.is_default()));
        let row = |SiteRecord { site, record, act }: &SiteRecord| {
            [
                At(record.at).to_string(),
                (*act).into(),
                record.reason.as_str().into(),
                Bytes(record.bytes).to_string(),
                Number(record.objects).to_string(),
                record.query.as_ref().map_or("(an empty host directory)".into(), QueryId::to_string),
                Text(record.host.as_deref().unwrap_or("-")).to_string(),
                site.to_string(),
            ][..columns]
                .to_vec()
        };
        table(out, &headings[..columns], self.records.iter().map(row))?;
        let shown = count(self.records.len() as u64, "record", "records");
        match self.more {
            true => write!(out, "\nThe newest {shown}; --limit 0 shows all.")?,
            false => write!(out, "\n{shown}.")?,
        }
        writeln!(out, " For the evidence: scratch-reaper explain QUERY")
    }
}

#[cfg(test)]
mod tests {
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
        }
    }

    #[test]
    fn a_delete_that_was_taken_up_again_was_only_tried_unless_the_prefix_was_written_anew() {
        let killed = [record(20, Act::Delete, 0), record(10, Act::Delete, 0)];
        assert_eq!(acts_in_words(&killed), ["deleted", "tried"]);
        let rewritten = [record(30, Act::Delete, 20), record(10, Act::Delete, 0)];
        assert_eq!(acts_in_words(&rewritten), ["deleted", "deleted"]);
        let stopped = [record(10, Act::Delete, 0), record(10, Act::Unfinished, 9)];
        assert_eq!(acts_in_words(&stopped), ["tried", "left unfinished"]);
    }
}
