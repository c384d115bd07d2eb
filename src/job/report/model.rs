//! The report of one sweep, a stack's or a one-shot's.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::deletes::{DeleteReport, MarkerReport, PrefixReport};
use super::totals::Totals;
use crate::domain::finding::{FindingKind, Findings};
use crate::domain::prefix::Root;
use crate::domain::row::Size;
use crate::domain::scan::Foreign;
use crate::domain::text::{Escaped, some_of};
use crate::domain::writer::WriterKey;
use crate::store::{BucketInfo, StoreError};

const MOST_NAMED: usize = 10;

#[derive(Debug, Clone, Default)]
pub struct Report {
    /// When the verdicts were reached.
    pub at: Timestamp,
    pub is_dry_run: bool,
    /// In the order given.
    pub roots: Vec<RootReport>,
    pub totals: Totals,
    pub findings: Findings,
    pub warnings: Vec<String>,
    pub health: Health,
    /// Where a custom layout has no pattern of files: why all is kept, and the pattern that its keys suggest.
    pub files_advice: Option<String>,
    /// The host of each writer, for the keys that name none.
    hosts: BTreeMap<WriterKey, String>,
}

#[derive(Debug, Clone)]
pub struct RootReport {
    pub root: Root,
    /// Why it could not be scanned, which does not hold up the other roots.
    pub error: Option<StoreError>,
    pub foreign: Foreign,
    /// Asked only by a one-shot sweep.
    pub bucket: BucketInfo,
    pub deletes: DeleteReport,
}

impl RootReport {
    pub fn new(root: Root) -> Self {
        Self {
            root,
            error: None,
            foreign: Foreign::default(),
            bucket: BucketInfo::default(),
            deletes: DeleteReport::default(),
        }
    }
}

/// What a stack's sweep has seen besides its findings.
#[derive(Debug, Clone, Default)]
pub struct Health {
    pub silent_hosts: usize,
    pub new_contradictions: usize,
    pub scanned: bool,
}

/// A prefix, with what it takes to show it.
#[derive(Clone, Copy)]
pub struct ShownPrefix<'a> {
    pub root: &'a Root,
    pub prefix: &'a PrefixReport,
    pub host: Option<&'a str>,
}

impl Report {
    pub fn new(at: Timestamp, is_dry_run: bool, roots: Vec<RootReport>, hosts: BTreeMap<WriterKey, String>) -> Self {
        let mut totals = Totals::default();
        for root in &roots {
            totals.add(&root.deletes);
        }
        Self { at, is_dry_run, roots, totals, hosts, ..Self::default() }
    }

    /// The roots that could be scanned.
    pub fn scanned(&self) -> impl Iterator<Item = &RootReport> {
        self.roots.iter().filter(|root| root.error.is_none())
    }

    pub fn items(&self) -> impl Iterator<Item = ShownPrefix<'_>> {
        self.roots.iter().flat_map(move |RootReport { root, deletes, .. }| {
            deletes.prefixes.iter().map(move |prefix| {
                let name = &prefix.row().prefix;
                let host = name.host().or_else(|| Some(self.hosts.get(&WriterKey::of(name)?)?));
                ShownPrefix { root, prefix, host }
            })
        })
    }

    pub fn host_markers(&self) -> impl Iterator<Item = (&Root, &MarkerReport)> {
        self.roots.iter().flat_map(|swept| swept.deletes.hosts.iter().map(|marker| (&swept.root, marker)))
    }

    /// What makes the sweep incomplete: each step that failed, with one line for it.
    pub fn failed_steps(&self) -> impl Iterator<Item = (&str, &str)> {
        self.findings.all.iter().filter_map(|finding| Some((finding.step.as_deref()?, finding.cause.as_str())))
    }

    /// The lines of `failed_steps`.
    pub fn problems(&self) -> Vec<String> {
        self.failed_steps().map(|(_, line)| line.into()).collect()
    }

    pub fn is_census_complete(&self) -> bool {
        !self.findings.has(FindingKind::CensusIncomplete)
    }

    /// Names the prefixes of which only some keys went, if there are any.
    pub fn partly_deleted(&self) -> Option<String> {
        let partly: Vec<_> = self.items().filter(|item| item.prefix.is_partly_deleted()).collect();
        let named = some_of(partly.iter().map(|item| Escaped(item.prefix.key())), MOST_NAMED);
        (!partly.is_empty()).then(|| format!("partly deleted, so a query that still needs it will fail: {named}"))
    }

    /// The bytes that the plan is to delete, as the scan found them.
    pub fn due_bytes(&self) -> u64 {
        self.items().filter(|item| item.prefix.deletes()).map(|item| item.prefix.size()).sum::<Size>().bytes
    }

    /// Whether anything may be gone.
    pub fn has_deleted(&self) -> bool {
        !self.is_dry_run && self.roots.iter().any(|root| root.deletes.has_begun())
    }
}
