//! The report on a terminal.

use std::io::{self, Write};

use crate::cli::output::{Render, labelled, table};
use crate::domain::text::{Bytes, Escaped, Number, count, prefixes};
use crate::stack::savings::{Savings, SiteSums, Sums, Volume};

impl Savings {
    /// Those of [`Self::cells`], after the first.
    pub fn headings(&self, first: &'static str) -> Vec<&'static str> {
        let always = [first, ">Freed", ">Prefixes", ">Avoided so far", ">Each month"];
        always.into_iter().chain(self.has_dry_runs().then_some(">Would free")).collect()
    }

    pub fn cells(&self, first: String, sums: &Sums) -> Vec<String> {
        let Sums { freed, avoided_so_far, avoided_a_month, would_free } = sums;
        let [size, dry] = [freed, would_free].map(|volume| Bytes(volume.bytes).to_string());
        let always =
            [first, size, Number(freed.prefixes).to_string(), avoided_so_far.to_string(), avoided_a_month.to_string()];
        always.into_iter().chain(self.has_dry_runs().then_some(dry)).collect()
    }

    /// The name of each table's first column, with its rows.
    pub fn tables(&self) -> [(&'static str, Vec<Vec<String>>); 3] {
        [
            ("Month", self.months.iter().map(|one| self.cells(one.month.to_string(), &one.sums)).collect()),
            ("Site", self.sites.iter().map(|one| self.cells(one.label(), &one.sums)).collect()),
            ("Reason", self.reasons.iter().map(|one| self.cells(one.reason.into(), &one.sums)).collect()),
        ]
    }
}

impl SiteSums {
    pub fn label(&self) -> String {
        format!("{}{}", self.name, if self.removed { " (removed)" } else { "" })
    }
}

impl Volume {
    pub fn extent(&self) -> String {
        format!("in {}, {}", prefixes(self.prefixes), count(self.objects, "object", "objects"))
    }
}

impl Render for Savings {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (Sums { freed, avoided_so_far, avoided_a_month, would_free }, cost) = (self.total, &self.stack_cost);
        writeln!(out, "{}\n", Escaped(&self.subject()))?;
        writeln!(out, "Freed       {} {}", Bytes(freed.bytes), freed.extent())?;
        writeln!(out, "Avoided     {avoided_so_far} of storage so far, and {avoided_a_month} each month from now")?;
        writeln!(out, "Stack cost  about {} so far, and {} each month", cost.dollars_so_far, cost.dollars_a_month)?;
        if self.has_dry_runs() {
            writeln!(
                out,
                "Would free  {} {}: dry runs, which save nothing",
                Bytes(would_free.bytes),
                would_free.extent()
            )?;
        }
        for (first, rows) in self.tables().into_iter().filter(|_| !self.rows.is_empty()) {
            let headings: Vec<String> = self.headings(first).into_iter().map(str::to_uppercase).collect();
            writeln!(out)?;
            table(out, &headings.iter().map(String::as_str).collect::<Vec<_>>(), rows)?;
        }
        writeln!(out)?;
        let parts =
            cost.parts.iter().map(|part| vec![Escaped(&part.what).to_string(), part.dollars_a_month.to_string()]);
        table(out, &["STACK COST, ESTIMATED", ">EACH MONTH"], parts)?;
        writeln!(out)?;
        self.notes.iter().map(String::as_str).chain([cost.assumptions]).try_for_each(|note| labelled(out, "", note))
    }
}
