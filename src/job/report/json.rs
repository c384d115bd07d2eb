//! The report as JSON. It is written as it is walked, so that a large one needs no second copy in memory.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::deletes::{MarkerReport, Outcome};
use super::model::{Report, RootReport, ShownPrefix};
use crate::domain::audit::Reason;
use crate::domain::prefix::Root;
use crate::domain::row::Size;

#[derive(Serialize)]
struct Whole<'a, P, H> {
    dry_run: bool,
    complete: bool,
    at: Timestamp,
    freed_bytes: u64,
    freed_objects: u64,
    still_billed_bytes: u64,
    leftover_bytes: u64,
    leftover_files: u64,
    errors: Vec<String>,
    warnings: &'a [String],
    roots: Vec<RootEntry<'a>>,
    prefixes: P,
    host_markers: H,
}

#[derive(Serialize)]
struct RootEntry<'a> {
    root: String,
    error: Option<String>,
    foreign: Option<ForeignEntry<'a>>,
    removes_versions: bool,
    object_lock: Option<bool>,
}

#[derive(Serialize)]
struct ForeignEntry<'a> {
    #[serde(flatten)]
    size: Size,
    examples: &'a BTreeSet<String>,
}

#[derive(Serialize)]
struct PrefixEntry<'a> {
    root: String,
    prefix: &'a str,
    query: &'a str,
    host: Option<&'a str>,
    action: &'static str,
    reason: Reason,
    evidence: String,
    due: Option<Timestamp>,
    last_write: Timestamp,
    #[serde(flatten)]
    size: Size,
    freed_bytes: u64,
    outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    leftovers: &'a [String],
    #[serde(rename = "misfit", skip_serializing_if = "Option::is_none")]
    unexpected_key: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    outgrown: bool,
}

#[derive(Serialize)]
struct MarkerEntry<'a> {
    root: String,
    prefix: &'a str,
    host: &'a str,
    action: &'static str,
    reason: Reason,
    evidence: String,
    last_write: Timestamp,
    outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
}

/// A list whose entries are made one at a time.
struct Walk<F>(F);

impl<I: Iterator<Item: Serialize>, F: Fn() -> I> Serialize for Walk<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((self.0)())
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let roots = self.roots.iter().map(|RootReport { root, error, foreign, bucket, .. }| RootEntry {
            root: root.url(),
            error: error.as_ref().map(ToString::to_string),
            foreign: error.is_none().then_some(ForeignEntry { size: foreign.size, examples: &foreign.examples }),
            removes_versions: bucket.removes_versions,
            object_lock: bucket.has_object_lock,
        });
        let errors = self.problems();
        let whole = Whole {
            dry_run: self.is_dry_run,
            complete: errors.is_empty(),
            at: self.at,
            freed_bytes: self.totals.freed.size.bytes,
            freed_objects: self.totals.freed.size.objects,
            still_billed_bytes: self.totals.still_billed,
            leftover_bytes: self.totals.leftovers.size.bytes,
            leftover_files: self.totals.leftovers.size.objects,
            errors,
            warnings: &self.warnings,
            roots: roots.collect(),
            prefixes: Walk(|| self.items().map(prefix_entry)),
            host_markers: Walk(|| self.host_markers().map(marker_entry)),
        };
        whole.serialize(serializer)
    }
}

pub fn action(deletes: bool) -> &'static str {
    if deletes { "delete" } else { "keep" }
}

fn prefix_entry(ShownPrefix { root, prefix, host }: ShownPrefix<'_>) -> PrefixEntry<'_> {
    let (row, evidence) = (prefix.row(), prefix.verdict.evidence());
    PrefixEntry {
        root: root.url(),
        prefix: prefix.key(),
        query: row.prefix.query().as_str(),
        host,
        action: action(prefix.deletes()),
        reason: evidence.reason(),
        evidence: evidence.to_string(),
        due: evidence.due(),
        last_write: row.last_write,
        size: prefix.size(),
        freed_bytes: prefix.freed().bytes,
        outcome: prefix.outcome_name(),
        error: prefix.outcome.error(),
        leftovers: &prefix.leftovers,
        unexpected_key: row.notes.unexpected_key.as_deref(),
        outgrown: prefix.outgrown,
    }
}

fn marker_entry<'a>((root, marker): (&Root, &'a MarkerReport)) -> MarkerEntry<'a> {
    let MarkerReport { directory, evidence, outcome, .. } = marker;
    let is_occupied = *outcome == Outcome::Kept && evidence.reason().deletes();
    MarkerEntry {
        root: root.url(),
        prefix: &directory.key,
        host: &directory.host,
        action: action(!matches!(outcome, Outcome::Kept | Outcome::NotChosen)),
        reason: evidence.reason(),
        evidence: if is_occupied { "something is left under it".into() } else { evidence.to_string() },
        last_write: directory.last_write,
        outcome: outcome.as_str(),
        error: outcome.error(),
    }
}
