//! Works out what is wrong with a one-shot sweep.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::finding::{FOLLOW_MESSAGE, FindingKind, Findings, Grade};
use crate::domain::heartbeat::Failure;
use crate::domain::text::prefixes;
use crate::domain::time::{Age, since};
use crate::domain::verdict::{Evidence, Missing};
use crate::job::findings::LET_VIEW;
use crate::job::report::{Outcome, PrefixReport, Report, RootReport};
use crate::site::Site;

/// What makes a one-shot sweep incomplete. `gaps` and `failures` are those of all its censuses.
pub fn of_one_shot(report: &Report, gaps: &BTreeSet<Missing>, failures: &[Failure], wrong: &[String]) -> Findings {
    let mut steps = BTreeMap::<String, (FindingKind, String)>::new();
    if !gaps.is_empty() {
        let gaps = Vec::from_iter(gaps.iter().map(ToString::to_string)).join("; ");
        steps.insert("census".into(), (FindingKind::CensusIncomplete, format!("the census is incomplete: {gaps}")));
        for failure in failures {
            steps
                .entry(format!("census {}", failure.target))
                .or_insert((FindingKind::CensusIncomplete, failure.message()));
        }
    }
    steps.extend(
        unconfirmed(report, failures).map(|line| ("unconfirmed".into(), (FindingKind::UnconfirmedQuery, line))),
    );
    steps.extend(wrong.iter().map(|doubt| (format!("cluster {doubt}"), (FindingKind::WrongCluster, doubt.clone()))));
    for RootReport { root, error, deletes, .. } in &report.roots {
        steps.extend(error.iter().map(|error| (format!("root {root}"), (FindingKind::SweepError, error.to_string()))));
        steps.extend(
            deletes.problems().map(|(kind, line)| (format!("root {root} {kind}"), (FindingKind::SweepError, line))),
        );
        if let Some(query) = deletes.held_back.first() {
            let line = format!(
                "queries that are due stay in {root} ({} in all), such as {query}: a query's spool goes only whole, and a part of theirs is \
                 kept, is not in the plan, or could not be listed or deleted",
                deletes.held_back.len()
            );
            steps.insert(format!("root {root} whole"), (FindingKind::FailingDeletes, line));
        }
        if deletes.stopped {
            steps.insert(
                "stop".into(),
                (FindingKind::SweepError, "stopped before the end: run it again to finish".into()),
            );
        }
    }
    let is_left = |prefix: &PrefixReport| prefix.is_partly_deleted() || prefix.outcome == Outcome::Unfinished;
    if steps.is_empty() && report.items().any(|item| is_left(item.prefix)) {
        let line = "some scratch was written to or held while it was being deleted, so the rest of it stays: see what still uses it";
        steps.insert("changed".into(), (FindingKind::FailingDeletes, line.into()));
    }
    let mut findings = Findings::new(None, report.at);
    for (step, (kind, line)) in steps {
        findings.add(Grade::Fail, kind, line, FOLLOW_MESSAGE).step = Some(step);
    }
    findings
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
    let (count, first) = (queries.len(), first?);
    let causes = match failures.last() {
        Some(failure) => format!("; {}", failure.message()),
        None if matches!(first.evidence(), Evidence::Unsure { .. }) => format!("; {LET_VIEW}"),
        None => String::new(),
    };
    let (query, why) = (first.row().prefix.query(), first.evidence());
    Some(format!("queries stay whose end is not confirmed ({count} in all), such as {query}: {why}{causes}"))
}

/// Adds why the same sweep would free nothing however often it ran. No step has failed for that, so it is for whoever
/// runs it unattended to count these. `wrong` has a line for each empty root whose clusters spill elsewhere.
pub fn add_futility(report: &mut Report, site: &Site, wrong: &[String]) {
    for line in wrong {
        report.findings.add(Grade::Fail, FindingKind::WrongCluster, line, FOLLOW_MESSAGE);
    }
    let (at, age) = (report.at, site.settings.timeouts.orphan_age);
    let verdicts = report.items().map(|item| &item.prefix.verdict);
    let unproven = verdicts.filter(|verdict| verdict.evidence().missing() == Some(&Missing::Proof));
    let overdue = unproven.filter(|verdict| since(at, verdict.row().last_write) >= age).count() as u64;
    if overdue > 0 {
        let line = format!(
            "scratch that is older than {} stays ({}), since {}: let this machine reach the executors, or sweep while \
             a query spills",
            Age(age),
            prefixes(overdue),
            Missing::Proof
        );
        report.findings.add(Grade::Fail, FindingKind::Overdue, line, FOLLOW_MESSAGE);
    }
}

/// For a site that says that it sleeps, where nothing has answered and nothing was written lately.
pub fn excuse_sleep(report: &mut Report, site: &Site) {
    for finding in report.findings.all.iter_mut().filter(|finding| finding.kind == FindingKind::CensusIncomplete) {
        (finding.grade, finding.step) = (Grade::Ok, None);
    }
    let cause = "nothing answers and nothing is written, so the cluster is asleep";
    report.findings.add(Grade::Ok, FindingKind::Asleep, cause, "nothing");
    let kept = report.items().filter(|item| !item.prefix.deletes());
    let oldest = kept.map(|item| since(report.at, item.prefix.row().last_write)).max();
    if let Some(oldest) =
        oldest.filter(|&oldest| site.settings.timeouts.cluster_timeout.is_some_and(|most| oldest >= most))
    {
        let fix = "sweep at a time when it is awake, and check its coordinators' addresses";
        report.warnings.push(format!("{cause}, and keeps scratch that is {} old: {fix}", Age(oldest)));
    }
}
