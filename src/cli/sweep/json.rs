//! The plan as JSON. It is written as it is walked, so that a large one needs no second copy in memory.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::plan::{Item, Plan, action};
use crate::domain::audit::Reason;
use crate::domain::prefix::Root;
use crate::domain::row::Size;
use crate::job::reap::{Fate, HostOutcome};

#[derive(Serialize)]
struct Whole<'a, P, H> {
    dry_run: bool,
    complete: bool,
    at: Timestamp,
    freed_bytes: u64,
    freed_objects: u64,
    errors: Vec<&'a String>,
    warnings: &'a [String],
    roots: Vec<RootEntry<'a>>,
    prefixes: P,
    host_markers: H,
}

#[derive(Serialize)]
struct RootEntry<'a> {
    root: String,
    error: Option<&'a str>,
    foreign: Option<Foreign<'a>>,
}

#[derive(Serialize)]
struct Foreign<'a> {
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
    #[serde(flatten)]
    outcome: Outcome<'a>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    leftovers: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    misfit: Option<&'a str>,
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
    #[serde(flatten)]
    outcome: Outcome<'a>,
}

#[derive(Serialize)]
#[serde(tag = "outcome", content = "error", rename_all = "kebab-case")]
enum Outcome<'a> {
    Kept,
    NotInPlan,
    Stopped,
    AlreadyEmpty,
    OnlyFilesLeft,
    WouldDelete,
    Deleted,
    Failed(&'a str),
}

impl<'a> Outcome<'a> {
    fn new(fate: &'a Fate) -> Self {
        match fate {
            Fate::Kept => Self::Kept,
            Fate::Postponed => Self::Stopped,
            Fate::AlreadyEmpty => Self::AlreadyEmpty,
            Fate::OnlyFilesLeft => Self::OnlyFilesLeft,
            Fate::WouldDelete => Self::WouldDelete,
            Fate::Deleted => Self::Deleted,
            Fate::Failed(error) => Self::Failed(error),
        }
    }
}

/// A list whose entries are made one at a time.
struct Walk<F>(F);

impl<I: Iterator<Item: Serialize>, F: Fn() -> I> Serialize for Walk<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((self.0)())
    }
}

impl Serialize for Plan<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let roots = self.roots.iter().zip(&self.swept.roots).map(|(root, result)| RootEntry {
            root: root.url(),
            error: result.as_ref().err().map(|error| &*error.message),
            foreign: result
                .as_ref()
                .ok()
                .map(|swept| Foreign { size: swept.foreign.size, examples: &swept.foreign.examples }),
        });
        let whole = Whole {
            dry_run: !self.args.delete,
            complete: self.errors.is_empty(),
            at: self.swept.at,
            freed_bytes: self.freed().bytes,
            freed_objects: self.freed().objects,
            errors: self.errors.values().collect(),
            warnings: &self.warnings,
            roots: roots.collect(),
            prefixes: Walk(|| self.items().map(prefix_entry)),
            host_markers: Walk(|| self.host_markers().map(|(root, marker)| marker_entry(self, root, marker))),
        };
        whole.serialize(serializer)
    }
}

fn prefix_entry(item: Item<'_>) -> PrefixEntry<'_> {
    let verdict = &item.outcome.verdict;
    PrefixEntry {
        root: item.root.url(),
        prefix: item.key(),
        query: verdict.row().prefix.query().as_str(),
        host: item.host,
        action: action(item.deletes()),
        reason: item.reason(),
        evidence: verdict.evidence().to_string(),
        due: verdict.evidence().due(),
        last_write: item.last_write(),
        size: item.size(),
        freed_bytes: item.outcome.freed.bytes,
        outcome: if item.passed_over { Outcome::NotInPlan } else { Outcome::new(&item.outcome.fate) },
        leftovers: &item.outcome.leftovers,
        misfit: item.misfit(),
        outgrown: item.outgrown,
    }
}

fn marker_entry<'a>(plan: &Plan, root: &Root, marker: &'a HostOutcome) -> MarkerEntry<'a> {
    let HostOutcome { directory, evidence, fate, .. } = marker;
    let passed_over = plan.passes_over(root, marker);
    let is_occupied = *fate == Fate::Kept && evidence.reason().deletes();
    MarkerEntry {
        root: root.url(),
        prefix: &directory.key,
        host: &directory.host,
        action: action(*fate != Fate::Kept && !passed_over),
        reason: evidence.reason(),
        evidence: if is_occupied { "something is left under it".into() } else { evidence.to_string() },
        last_write: directory.last_write,
        outcome: if passed_over { Outcome::NotInPlan } else { Outcome::new(fate) },
    }
}
