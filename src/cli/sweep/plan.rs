//! What a sweep found and did, as one value.

use std::collections::BTreeMap;
use std::io::{self, Write};

use jiff::Timestamp;

use super::Args;
use super::only::SavedPlan;
use crate::cli::exit::Error;
use crate::cli::output::Report;
use crate::domain::audit::Reason;
use crate::domain::prefix::Root;
use crate::domain::row::Size;
use crate::job::once::{Swept, SweptRoot};
use crate::job::reap::{Extent, Fate, HostOutcome, Outcome};

pub struct Plan<'a> {
    pub args: &'a Args,
    only: Option<&'a SavedPlan>,
    pub roots: Vec<Root>,
    pub swept: Swept,
    pub warnings: Vec<String>,
    /// How many of them came before the scan.
    pub warned: usize,
    /// What makes the sweep incomplete, by kind.
    pub errors: BTreeMap<String, String>,
    /// The lines that tell how to carry a dry run out.
    pub command: String,
}

/// A prefix, with what it takes to show it.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub root: &'a Root,
    pub outcome: &'a Outcome,
    pub host: Option<&'a str>,
    /// The rules would delete it, but `--only` leaves it out.
    pub passed_over: bool,
    /// It is passed over although the saved plan has it, since it may hold more than was approved.
    pub outgrown: bool,
}

impl<'a> Plan<'a> {
    /// Fails if no root could be scanned.
    pub fn new(args: &'a Args, only: Option<&'a SavedPlan>, roots: Vec<Root>, swept: Swept) -> Result<Self, Error> {
        let unscanned: Vec<&str> = swept.roots.iter().filter_map(|root| Some(&*root.as_ref().err()?.message)).collect();
        if unscanned.len() == roots.len() {
            return Err(Error::Failed(unscanned.join("; ")));
        }
        let mut errors = BTreeMap::new();
        if !swept.census_gaps.is_empty() {
            let gaps: Vec<String> = swept.census_gaps.iter().map(ToString::to_string).collect();
            errors.insert("census".into(), format!("the census is incomplete: {}", gaps.join("; ")));
            for failure in &swept.census_failures {
                errors.entry(format!("census {}", failure.target)).or_insert_with(|| failure.message.clone());
            }
        }
        errors.extend(swept.doubts.contradicted.iter().map(|doubt| (format!("cluster {doubt}"), doubt.clone())));
        for (root, result) in roots.iter().zip(&swept.roots) {
            match result {
                Err(error) => errors.extend([(format!("root {root}"), error.message.clone())]),
                Ok(SweptRoot { harvest, .. }) => {
                    errors.extend(
                        harvest.failures.keys().map(|kind| format!("root {root} {kind}")).zip(harvest.problems()),
                    );
                    if harvest.stopped {
                        errors.insert("stop".into(), "stopped before the end: run it again to finish".into());
                    }
                }
            }
        }
        Ok(Self { args, only, roots, swept, warnings: Vec::new(), warned: 0, errors, command: String::new() })
    }

    /// The roots that could be scanned.
    pub fn scanned(&self) -> impl Iterator<Item = (&Root, &SweptRoot)> {
        self.roots.iter().zip(&self.swept.roots).filter_map(|(root, result)| Some((root, result.as_ref().ok()?)))
    }

    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        self.scanned().flat_map(move |(root, swept)| {
            swept.harvest.prefixes.iter().map(move |outcome| {
                let prefix = &outcome.verdict.row().prefix;
                let passed_over = outcome.verdict.deletes() && outcome.passed_over;
                let outgrown = passed_over && self.only.is_some_and(|only| only.has(root, prefix.key()));
                Item { root, outcome, host: self.swept.facts.liveness.host_of(prefix), passed_over, outgrown }
            })
        })
    }

    pub fn host_markers(&self) -> impl Iterator<Item = (&Root, &HostOutcome)> {
        self.scanned().flat_map(|(root, swept)| swept.harvest.hosts.iter().map(move |marker| (root, marker)))
    }

    /// The rules would delete this marker, but `--only` leaves it out.
    pub fn passes_over(&self, root: &Root, HostOutcome { directory, fate, .. }: &HostOutcome) -> bool {
        let is_approved = |only: &SavedPlan| only.approves(root, &directory.key, Extent::of_marker(directory));
        *fate == Fate::Postponed && !self.only.is_none_or(is_approved)
    }

    /// Whether anything may be gone.
    pub fn has_deleted(&self) -> bool {
        self.args.delete && self.scanned().any(|(_, swept)| swept.harvest.has_begun())
    }

    /// What went, or would have, the markers of empty hosts aside.
    pub fn freed(&self) -> Size {
        self.scanned().map(|(_, swept)| swept.harvest.freed()).sum()
    }

    /// The markers of empty hosts that went, or would have.
    pub fn freed_markers(&self) -> u64 {
        self.host_markers().filter(|(_, marker)| matches!(marker.fate, Fate::Deleted | Fate::WouldDelete)).count()
            as u64
    }
}

impl Report for Plan<'_> {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        super::text::write(self, out)
    }
}

impl<'a> Item<'a> {
    pub fn key(&self) -> &'a str {
        self.outcome.verdict.row().prefix.key()
    }

    pub fn reason(&self) -> Reason {
        self.outcome.verdict.reason()
    }

    pub fn deletes(&self) -> bool {
        self.outcome.verdict.deletes() && !self.passed_over
    }

    /// The key that keeps it by not fitting the layout.
    pub fn misfit(&self) -> Option<&'a str> {
        self.outcome.verdict.row().notes.misfit.as_deref()
    }

    /// As the scan found it.
    pub fn size(&self) -> Size {
        self.outcome.verdict.row().notes.size.unwrap_or_default()
    }

    pub fn last_write(&self) -> Timestamp {
        self.outcome.verdict.row().last_write
    }
}

pub fn action(deletes: bool) -> &'static str {
    if deletes { "delete" } else { "keep" }
}
