//! The history on a terminal.

use std::io::{self, Write};

use super::{History, Outcome, SiteRecord};
use crate::cli::flags::reason as orders;
use crate::cli::output::{Render, table};
use crate::domain::id::QueryId;
use crate::domain::text::{Bytes, Escaped, Number, count};
use crate::domain::time::At;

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
        let row = |SiteRecord { site, record, outcome }: &SiteRecord| {
            [
                At(record.at).to_string(),
                outcome.to_string(),
                record.reason.as_str().into(),
                Bytes(record.bytes).to_string(),
                Number(record.objects).to_string(),
                record.query.as_ref().map_or("(an empty host directory)".into(), QueryId::to_string),
                Escaped(record.host.as_deref().unwrap_or("-")).to_string(),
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
        writeln!(out, " For the evidence: scratch-reaper explain QUERY")?;
        if self.records.iter().any(|one| one.outcome == Outcome::Unconfirmed) {
            writeln!(
                out,
                "A delete is unconfirmed if its sweep had not ended, or was killed. Its keys may still be there."
            )?;
        }
        Ok(())
    }
}
