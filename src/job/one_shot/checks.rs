//! What stops a one-shot sweep before it deletes, and what it warns of.

use std::collections::BTreeSet;

use super::Scans;
use crate::domain::error::Error;
use crate::domain::facts::Facts;
use crate::domain::heartbeat::Failure;
use crate::domain::text::Bytes;
use crate::domain::verdict::Missing;
use crate::job::report::RootReport;
use crate::ledger::LedgerError;
use crate::site::Site;

const FIX: &str = ": give the coordinators of the cluster that spills here, or sweep that other path";

/// Why nothing was deleted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Halt {
    #[error("stopped before the scan was over; nothing was deleted")]
    Stopped,
    /// The facts contradict the operator's claims, or the operator's orders forbid the run.
    #[error("{0}")]
    Refused(String),
    #[error("{0}; nothing was deleted")]
    Table(#[from] LedgerError),
}

impl From<Halt> for Error {
    fn from(halt: Halt) -> Self {
        Self::Failed(halt.to_string())
    }
}

/// What kept any census from being complete, and what went wrong in asking.
#[derive(Default)]
pub struct Censuses {
    pub gaps: BTreeSet<Missing>,
    pub failures: Vec<Failure>,
    /// Something has answered, if only with an error.
    pub has_answer: bool,
}

/// A line for each cluster that is not proven to spill under a root that has scratch.
#[derive(Default)]
pub struct Doubts {
    pub contradicted: Vec<String>,
    pub unproven: Vec<String>,
    /// The same for a root that is empty, where every cluster that was heard spills elsewhere.
    pub of_empty_roots: Vec<String>,
}

/// A cluster that spills elsewhere shows that the operator has mixed two clusters up. So the sweep goes on only for
/// the sake of another cluster that was heard, and not on the operator's claims.
pub fn clusters(facts: &Facts, site: &Site, scans: &Scans) -> Result<Doubts, Halt> {
    let (mut doubts, mut has_other) = (Doubts::default(), false);
    for (scope, found) in site.scopes().zip(scans) {
        let Ok(found) = found else { continue };
        let mut clusters = facts.census(&scope.root, &site.settings, facts.read_at).clusters();
        clusters.retain(|cluster| cluster.is_heard);
        if found.rows.is_empty() && found.hosts.is_empty() {
            let first = clusters.first().filter(|_| clusters.iter().all(|cluster| cluster.is_contradicted()));
            doubts.of_empty_roots.extend(first.and_then(|cluster| cluster.doubt(&scope.root)).map(|doubt| doubt + FIX));
            continue;
        }
        for cluster in clusters {
            let doubt = cluster.doubt(&scope.root).filter(|_| scope.root.bucket().is_some());
            if cluster.is_contradicted() {
                doubts.contradicted.extend(doubt.map(|doubt| doubt + FIX));
            } else {
                doubts.unproven.extend(doubt.map(|doubt| doubt + ": check that it is the right one"));
                has_other = true;
            }
        }
    }
    match doubts.contradicted.first() {
        Some(doubt) if facts.claims.is_given() || !has_other => {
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
