//! What stops a one-shot sweep before it deletes, and what makes it incomplete.

use std::collections::{BTreeMap, BTreeSet};

use super::Scans;
use crate::domain::facts::Facts;
use crate::domain::heartbeat::Failure;
use crate::domain::text::Bytes;
use crate::domain::verdict::{Evidence, Missing};
use crate::job::report::{Outcome, PrefixReport, Report, RootReport};
use crate::ledger::LedgerError;
use crate::site::Site;

const FIX: &str = ": give the coordinators of the cluster that spills here, or sweep that other path";

/// Why nothing was deleted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Halt {
    #[error("stopped before the scan was over; nothing was deleted")]
    Stopped,
    /// The facts contradict the operator's word, or the operator's orders forbid the run.
    #[error("{0}")]
    Refused(String),
    #[error("{0}; nothing was deleted")]
    Table(#[from] LedgerError),
}

/// What kept any census from being complete, and what went wrong in asking.
#[derive(Default)]
pub struct Censuses {
    pub gaps: BTreeSet<Missing>,
    pub failures: Vec<Failure>,
}

/// A line for each cluster that is not proven to spill under a root that has scratch.
#[derive(Default)]
pub struct Doubts {
    pub contradicted: Vec<String>,
    pub unproven: Vec<String>,
}

/// A cluster that spills elsewhere shows that the operator has mixed two clusters up. So the sweep goes on only for
/// the sake of another cluster that was heard, and not on the operator's word.
pub fn clusters(facts: &Facts, site: &Site, scans: &Scans) -> Result<Doubts, Halt> {
    let (mut doubts, mut has_other) = (Doubts::default(), false);
    for (scope, found) in site.scopes().zip(scans) {
        if !found.as_ref().is_ok_and(|found| !found.rows.is_empty() || !found.hosts.is_empty()) {
            continue;
        }
        let clusters = facts.census(&scope.root, &site.settings, facts.read_at).clusters();
        for cluster in clusters.into_iter().filter(|cluster| cluster.is_heard) {
            let doubt = cluster.doubt(&scope.root).filter(|_| scope.root.bucket().is_some());
            match cluster.is_contradicted() {
                true => doubts.contradicted.extend(doubt.map(|doubt| doubt + FIX)),
                false => doubts.unproven.extend(doubt.map(|doubt| doubt + ": check that it is the right one")),
            }
            has_other |= !cluster.is_contradicted();
        }
    }
    match doubts.contradicted.first() {
        Some(doubt) if facts.word.is_given() || !has_other => {
            Err(Halt::Refused(format!("{doubt}; nothing was deleted")))
        }
        _ => Ok(doubts),
    }
}

/// Refuses a run in which more bytes are due than the operator allows. A dry run gets the same words as a warning.
pub fn limit(most: Option<u64>, due: u64, is_dry_run: bool) -> Result<Option<String>, Halt> {
    let Some(most) = most.filter(|&most| due > most) else { return Ok(None) };
    let message = format!(
        "{} ({due} bytes) is due, and --max-delete-bytes allows {}, so --delete deletes nothing: \
         read the plan, then raise the limit or narrow the sweep with --only",
        Bytes(due),
        Bytes(most)
    );
    if is_dry_run { Ok(Some(message)) } else { Err(Halt::Refused(message)) }
}

/// A warning for each bucket that has Object Lock.
pub fn locked_buckets(roots: &[RootReport]) -> Vec<String> {
    let locked =
        roots.iter().filter(|root| root.bucket.has_object_lock == Some(true)).filter_map(|root| root.root.bucket());
    let warn = |bucket| {
        format!(
            "bucket {bucket} has Object Lock: a version that is under retention or a legal hold cannot be deleted, and stays \
             with its delete marker, so less may be freed than is due"
        )
    };
    BTreeSet::from_iter(locked).into_iter().map(warn).collect()
}

/// The queries that stay since a coordinator was not asked for them, or would not say.
fn unconfirmed(report: &Report, failures: &[Failure]) -> Option<String> {
    let (mut queries, mut first) = (BTreeSet::new(), None);
    for verdict in report.items().map(|item| &item.prefix.verdict) {
        let evidence = verdict.evidence();
        if matches!(evidence, Evidence::Unsure { .. }) || matches!(evidence.missing(), Some(Missing::Confirmation(_))) {
            queries.insert(verdict.row().prefix.query());
            first.get_or_insert(verdict);
        }
    }
    let causes: String = failures.last().iter().map(|failure| format!("; {}", failure.message())).collect();
    let (count, first) = (queries.len(), first?);
    let (query, why) = (first.row().prefix.query(), first.evidence());
    Some(format!("queries stay whose end is not confirmed ({count} in all), such as {query}: {why}{causes}"))
}

/// By kind.
pub fn errors(censuses: &Censuses, doubts: &Doubts, report: &Report) -> BTreeMap<String, String> {
    let mut errors = BTreeMap::new();
    if !censuses.gaps.is_empty() {
        let gaps: Vec<String> = censuses.gaps.iter().map(ToString::to_string).collect();
        errors.insert("census".into(), format!("the census is incomplete: {}", gaps.join("; ")));
        for failure in &censuses.failures {
            errors.entry(format!("census {}", failure.target)).or_insert_with(|| failure.message());
        }
    }
    errors.extend(unconfirmed(report, &censuses.failures).map(|line| ("unconfirmed".into(), line)));
    errors.extend(doubts.contradicted.iter().map(|doubt| (format!("cluster {doubt}"), doubt.clone())));
    for RootReport { root, error, deletes, .. } in &report.roots {
        errors.extend(error.iter().map(|error| (format!("root {root}"), error.to_string())));
        errors.extend(deletes.problems().map(|(kind, line)| (format!("root {root} {kind}"), line)));
        if let Some(query) = deletes.held_back.first() {
            let line = format!(
                "queries that are due stay in {root} ({} in all), such as {query}: a query's spool goes only whole, and a part of theirs is \
                 kept, is not in the plan, or could not be listed or deleted",
                deletes.held_back.len()
            );
            errors.insert(format!("root {root} whole"), line);
        }
        if deletes.stopped {
            errors.insert("stop".into(), "stopped before the end: run it again to finish".into());
        }
    }
    let is_left = |prefix: &PrefixReport| prefix.is_partly_deleted() || prefix.outcome == Outcome::Unfinished;
    if errors.is_empty() && report.items().any(|item| is_left(item.prefix)) {
        let line = "some scratch was written to or held while it was being deleted, so the rest of it stays: see what still uses it";
        errors.insert("changed".into(), line.into());
    }
    errors
}
