//! Refuses the operator's claims where a sign of life within the query grace belies them.

use std::collections::BTreeSet;

use jiff::Timestamp;
use url::Url;

use super::{Halt, Scans, Unlisted};
use crate::domain::heartbeat::Failure;
use crate::domain::id::QueryId;
use crate::domain::liveness::{Census, OperatorClaims};
use crate::domain::named_ids::cut_off;
use crate::domain::settings::Settings;
use crate::domain::text::Escaped;
use crate::domain::time::{At, after, since};
use crate::domain::writes::Writes;
use crate::job::orders::ObeyedStacks;
use crate::ledger::Ledger;

/// Against what this sweep has heard and seen.
pub fn check(claims: &OperatorClaims, census: &Census, failures: &[Failure]) -> Result<(), Halt> {
    let mut answers = failures.iter().filter(|failure| !failure.silent);
    for url in answers.clone().filter_map(|failure| Url::parse(&failure.target).ok()) {
        let is_declared_dead = |host: &&str| claims.dead_hosts.iter().any(|dead| dead.eq_ignore_ascii_case(host));
        if let Some(host) = url.host_str().filter(is_declared_dead) {
            let why = format!("{} is not dead: its web UI answers. Leave it out of --dead-host", Escaped(host));
            return Err(Halt::Refused(why));
        }
    }
    if let Some(failure) = answers.next().filter(|_| claims.cluster_stopped) {
        let sign = failure.message();
        return Err(Halt::Refused(format!(
            "the cluster is not stopped: something answers ({sign}). Leave out --cluster-stopped"
        )));
    }
    check_signs(claims, census, "")
}

/// `witness` begins the clause that says what was seen.
fn check_signs(claims: &OperatorClaims, census: &Census, witness: &str) -> Result<(), Halt> {
    let until = |sign| At(after(sign, census.query_grace()));
    if let Some((name, sign)) = claims.dead_hosts.iter().find_map(|name| Some((name, census.sign_of(name)?))) {
        return Err(Halt::Refused(format!(
            "{} is not dead: {witness}it answered, was listed or wrote at {}, within the query grace. Leave it out of \
             --dead-host or, if it has only just died, try again after {}",
            Escaped(name),
            At(sign),
            until(sign)
        )));
    }
    match census.sign_of_anyone().filter(|_| claims.cluster_stopped) {
        None => Ok(()),
        Some(sign) => Err(Halt::Refused(format!(
            "the cluster is not stopped: {witness}a daemon answered or wrote at {}, within the query grace. Leave out \
             --cluster-stopped or, if it has only just stopped, try again after {}",
            At(sign),
            until(sign)
        ))),
    }
}

/// The claims with each of the `tracked` queries whose id the file of running ones may have cut off, and a warning of that.
pub fn with_whole_ids(claims: &OperatorClaims, tracked: &BTreeSet<QueryId>) -> (OperatorClaims, Option<String>) {
    let mut fuller = claims.clone();
    let Some(file) = &mut fuller.running else { return (fuller, None) };
    let found = cut_off(&file.queries, tracked);
    let warning = found.first_key_value().map(|(whole, piece)| {
        format!(
            "`{piece}` in the file of running queries looks like a part of {whole}, so every query whose id begins or ends \
             with such a part is kept ({} in all): copy the whole ids",
            found.len()
        )
    });
    file.queries.extend(found.into_keys());
    (fuller, warning)
}

/// Against foreign keys, and against the queries that the file of running ones lacks.
pub fn check_writes(
    claims: &OperatorClaims,
    scans: &Scans,
    unlisted: &Unlisted,
    writes: &Writes,
    settings: &Settings,
    spoken: Timestamp,
) -> Result<(), Halt> {
    let (grace, newest) =
        (settings.timeouts.query_grace, scans.iter().flatten().filter_map(|found| found.newest_write));
    if let Some(write) = newest.max().filter(|&write| claims.cluster_stopped && since(spoken, write) < grace) {
        return Err(Halt::Refused(format!(
            "the cluster does not look stopped: something was written at {}, within the query grace. \
             Stop whatever writes there, or try again after {}",
            At(write),
            At(after(write, grace))
        )));
    }
    let Some(file) = &claims.running else { return Ok(()) };
    for (query, &earlier) in unlisted.iter().filter(|(query, _)| !file.queries.contains(query)) {
        if let Some(&later) = writes.queries.get(query).filter(|&&later| later > file.saved) {
            return Err(Halt::Refused(format!(
                "the file of running queries is not whole, or is another cluster's: it was saved at {} and lacks \
                 {query}, which wrote at {} and at {}. Copy the ids from every coordinator of this cluster",
                At(file.saved),
                At(earlier),
                At(later)
            )));
        }
    }
    Ok(())
}

/// Against what a stack on the same root knows. Returns the claims with that stack's lists, and adds its writes.
pub async fn beside_stack(
    claims: &OperatorClaims,
    stack: Option<&ObeyedStacks<impl Ledger>>,
    writes: &mut Writes,
    spoken: Timestamp,
    now: Timestamp,
) -> Result<OperatorClaims, Halt> {
    let mut fuller = claims.clone();
    let Some(stack) = stack.filter(|_| claims.is_given()) else { return Ok(fuller) };
    for (root, theirs, facts) in stack.facts(now).await? {
        let census = facts.census(&root, &theirs, spoken);
        check_signs(claims, &census, "the stack knows that ")?;
        fuller.listed_by_stack.extend(census.lately_listed());
        writes.merge(facts.writes);
    }
    Ok(fuller)
}
