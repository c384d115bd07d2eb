//! What stops a one-shot sweep before it deletes, and what makes it incomplete.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use url::Url;

use crate::domain::heartbeat::Failure;
use crate::domain::liveness::{Liveness, Word};
use crate::domain::prefix::Scope;
use crate::domain::settings::Settings;
use crate::domain::text::{Bytes, Text};
use crate::domain::time::{At, after, since};
use crate::domain::verdict::Missing;
use crate::job::scan::Scanned;
use crate::ledger::LedgerError;
use crate::report::RootReport;
use crate::site::Site;
use crate::store::StoreError;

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

pub fn word_against_cluster(
    word: &Word,
    liveness: &Liveness,
    Censuses { gaps, failures }: &Censuses,
) -> Result<(), Halt> {
    let is_declared_dead = |host: &&str| word.dead_hosts.iter().any(|dead| dead.eq_ignore_ascii_case(host));
    let not_dead =
        |host: &str, why| Halt::Refused(format!("{} is not dead: {why}. Leave it out of --dead-host", Text(host)));
    if let Some(host) = liveness.known_hosts().find(is_declared_dead) {
        return Err(not_dead(host, "the cluster lists it"));
    }
    let answers = || failures.iter().filter(|failure| !failure.silent);
    for url in answers().filter_map(|failure| Url::parse(&failure.target).ok()) {
        url.host_str().filter(is_declared_dead).map_or(Ok(()), |host| Err(not_dead(host, "its web UI answers")))?;
    }
    // With a complete census, whatever runs is kept as running. Without one, the word would be all there is.
    let Some(gap) = gaps.first().filter(|_| word.cluster_stopped) else { return Ok(()) };
    let sign = match answers().next() {
        Some(failure) => format!("something answers ({})", failure.message()),
        None if liveness.last_heard().is_some() => {
            format!("a daemon answers, and the census is incomplete ({gap})")
        }
        None => return Ok(()),
    };
    Err(Halt::Refused(format!("the cluster is not stopped: {sign}. Leave out --cluster-stopped")))
}

/// A cluster that spills elsewhere frees nothing. It also shows that the operator has mixed two clusters up, so the
/// sweep goes on only for the sake of another cluster that was heard, and not on the operator's word.
pub fn clusters<'a>(
    word: &Word,
    liveness: &Liveness,
    scans: impl Iterator<Item = (&'a Scope, &'a Result<Scanned, StoreError>)>,
) -> Result<Doubts, Halt> {
    let (mut doubts, mut has_other) = (Doubts::default(), false);
    for (scope, found) in scans {
        if !found.as_ref().is_ok_and(|found| !found.rows.is_empty() || !found.hosts.is_empty()) {
            continue;
        }
        for cluster in liveness.for_root(&scope.root).clusters() {
            let doubt = cluster.doubt(&scope.root).filter(|_| scope.root.bucket().is_some());
            match cluster.standing.is_contradicted() {
                true => doubts.contradicted.extend(doubt.map(|doubt| doubt + FIX)),
                false => doubts.unproven.extend(doubt.map(|doubt| doubt + ": check that it is the right one")),
            }
            has_other |= !cluster.standing.is_contradicted();
        }
    }
    let has_word = word.running.is_some() || !word.dead_hosts.is_empty() || word.cluster_stopped;
    match doubts.contradicted.first() {
        Some(doubt) if has_word || !has_other => Err(Halt::Refused(format!("{doubt}; nothing was deleted"))),
        _ => Ok(doubts),
    }
}

pub fn word_against_writes(
    word: &Word,
    newest: Option<Timestamp>,
    settings: &Settings,
    now: Timestamp,
) -> Result<(), Halt> {
    let grace = settings.timeouts.query_grace;
    match newest {
        Some(write) if word.cluster_stopped && since(now, write) < grace => Err(Halt::Refused(format!(
            "the cluster does not look stopped: something was written at {}, within the query grace. \
                 Stop whatever writes there, or try again after {}",
            At(write),
            At(after(write, grace))
        ))),
        _ => Ok(()),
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
