//! What stops a one-shot sweep before it deletes, and what makes it incomplete.

use std::collections::{BTreeMap, BTreeSet};

use super::Scans;
use crate::domain::facts::Facts;
use crate::domain::heartbeat::Failure;
use crate::domain::text::Bytes;
use crate::domain::verdict::Missing;
use crate::ledger::LedgerError;
use crate::report::RootReport;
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
pub fn limit(site: &Site, due: u64) -> Result<Option<String>, Halt> {
    let Some(most) = site.options.max_delete_bytes.filter(|&most| due > most) else { return Ok(None) };
    let message = format!(
        "{} ({due} bytes) is due, and --max-delete-bytes allows {}, so --delete deletes nothing: \
         read the plan, then raise the limit or narrow the sweep with --only",
        Bytes(due),
        Bytes(most)
    );
    if site.is_dry_run() { Ok(Some(message)) } else { Err(Halt::Refused(message)) }
}

/// By kind.
pub fn errors(censuses: &Censuses, doubts: &Doubts, roots: &[RootReport]) -> BTreeMap<String, String> {
    let mut errors = BTreeMap::new();
    if !censuses.gaps.is_empty() {
        let gaps: Vec<String> = censuses.gaps.iter().map(ToString::to_string).collect();
        errors.insert("census".into(), format!("the census is incomplete: {}", gaps.join("; ")));
        for failure in &censuses.failures {
            errors.entry(format!("census {}", failure.target)).or_insert_with(|| failure.message());
        }
    }
    errors.extend(doubts.contradicted.iter().map(|doubt| (format!("cluster {doubt}"), doubt.clone())));
    for RootReport { root, error, deletes, .. } in roots {
        errors.extend(error.iter().map(|error| (format!("root {root}"), error.to_string())));
        errors.extend(deletes.problems().map(|(kind, line)| (format!("root {root} {kind}"), line)));
        if deletes.stopped {
            errors.insert("stop".into(), "stopped before the end: run it again to finish".into());
        }
    }
    errors
}
