//! The survey for people: totals first, and the next commands last.

use std::io::{self, Write};

use super::advice::{self, CAVEAT, NEXT, NO_SCRATCH};
use super::priced::{HEADINGS, Priced, extent, old_share};
use crate::cli::output::{Render, labelled, table};
use crate::domain::text::{Bytes, Escaped, Number, count};
use crate::survey::{Amount, FoundRoot, SkipReason};

const MOST_ROOTS: usize = 50;
const MOST_OTHERS: usize = 12;
const MOST_TABLES: usize = 3;

impl Render for Priced<'_> {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (scratch, rest) = self.report.scratch_and_rest();
        self.totals(out)?;
        if !scratch.is_empty() {
            writeln!(out, "\nScratch")?;
            self.roots(out, scratch, MOST_ROOTS)?;
        }
        if !rest.is_empty() {
            writeln!(out, "\nNever deleted by scratch-reaper")?;
            self.roots(out, rest, MOST_OTHERS)?;
        }
        for kind in advice::by_kind(rest).into_keys() {
            let (why, instead) = advice::why_and_instead(kind);
            labelled(out, &format!("  {:<15}", format!("{}:", kind.as_str())), &format!("{why} {instead}"))?;
        }
        self.left_out(out)?;
        writeln!(out, "\n{}", self.effort())?;
        if scratch.is_empty() {
            return writeln!(out, "{NO_SCRATCH}");
        }
        labelled(out, "", CAVEAT)?;
        writeln!(out, "\n{NEXT}")?;
        let mut commands = scratch.iter().take(MOST_ROOTS).filter_map(|root| self.command(root));
        commands.try_for_each(|command| writeln!(out, "  {command}"))
    }
}

impl Priced<'_> {
    fn totals(&self, out: &mut dyn Write) -> io::Result<()> {
        let (scratch, rest) = self.report.scratch_and_rest();
        let (ours, others) = (Amount::of(scratch), Amount::of(rest));
        let mut lines = vec![("Scratch", ours.size.bytes, format!("in {}", extent(scratch, &ours)))];
        if ours.size.bytes > 0 {
            lines.push(("Older than a day", ours.spread.older_than_a_day(), format!("{} of it", old_share(&ours))));
        }
        if !rest.is_empty() {
            lines.push(("Never deleted", others.size.bytes, format!("in {}", extent(rest, &others))));
        }
        writeln!(out, "Survey of {}\n", Escaped(&self.report.surveyed.join(", ")))?;
        for (label, bytes, remark) in lines {
            writeln!(out, "  {label:<16} {:>10} {:>10} a month  {remark}", Bytes(bytes), self.price.a_month(bytes))?;
        }
        if !self.report.errors.is_empty() {
            let errors = count(self.report.errors.len() as u64, "error", "errors");
            writeln!(out, "  Incomplete, with {errors}: there may be more.")?;
        }
        Ok(())
    }

    fn roots(&self, out: &mut dyn Write, roots: &[FoundRoot], most: usize) -> io::Result<()> {
        let (shown, smaller) = roots.split_at(most.min(roots.len()));
        let headings = HEADINGS.map(str::to_uppercase);
        table(out, &headings.each_ref().map(String::as_str), shown.iter().map(|root| self.cells(root)))?;
        if smaller.is_empty() {
            return Ok(());
        }
        let (bytes, roots) =
            (Amount::of(smaller).size.bytes, count(smaller.len() as u64, "smaller root", "smaller roots"));
        writeln!(out, "  and {} in {roots}; --json and --html have everything", Bytes(bytes))
    }

    fn left_out(&self, out: &mut dyn Write) -> io::Result<()> {
        if !self.report.skipped.is_empty() {
            writeln!(out, "\nWhere it did not look")?;
        }
        for (&reason, skipped) in &self.report.skipped {
            let most = if reason == SkipReason::Table { MOST_TABLES } else { MOST_OTHERS };
            writeln!(out, "  {}", advice::left_out(reason, skipped))?;
            skipped.urls.iter().take(most).try_for_each(|url| writeln!(out, "    {}", Escaped(url)))?;
            if let more @ 1.. = skipped.directories.saturating_sub(most as u64) {
                writeln!(out, "    and {} more", Number(more))?;
            }
        }
        Ok(())
    }
}
