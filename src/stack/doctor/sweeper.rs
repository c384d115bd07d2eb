//! What the stack's own functions have met: a root's findings, and what there is to say where it has none.

use std::time::Duration;

use aws_config::SdkConfig;
use serde_json::json;

use super::check::{
    CENSUS, Check, CheckName, DELETES, HEARTBEATS, OTHER_CLUSTER, OVERDUE, POLL, SITES, SWEEP, VERDICTS,
};
use super::cluster::{FILES, layout, proven_clusters, suspects, unexpected_keys};
use crate::aws::functions::{FunctionFailure, Invoked, invoke};
use crate::domain::finding::{FindingKind, Grade};
use crate::domain::liveness::{Beat, Census, RECENT};
use crate::domain::settings::Timeouts;
use crate::domain::text::{count, some_of};
use crate::domain::time::{Age, DAY, HOUR, ago, before, since};
use crate::job::findings::{how_to_review, run_agent};
use crate::site::{Mode, Site};
use crate::stack::overview::judge;
use crate::stack::root::{Snapshot, StackRoot};

const TIMEOUTS: CheckName = CheckName("timeouts");
const START: CheckName = CheckName("start");

pub fn inspect(root: &StackRoot, snapshot: &Snapshot) -> Vec<Check> {
    let (Snapshot { now, facts, .. }, StackRoot { site, journal, .. }) = (snapshot, root);
    let (findings, bounds) = judge(root, snapshot, None);
    let mut found = Vec::from_iter(findings.all.iter().filter_map(|finding| Check::of(finding, *now)));
    let last_sweep = journal.last_sweep.map(|last| SWEEP.ok(format!("the last ended {}", ago(*now, last))));
    let last_poll = facts.liveness.last_poll().filter(|_| site.settings.polled);
    let unless_failed = [
        (SITES, Vec::new()),
        (SWEEP, Vec::from_iter(last_sweep)),
        (DELETES, vec![deletes(root)]),
        (POLL, Vec::from_iter(last_poll.map(|last| POLL.ok(format!("the last began {}", ago(*now, last)))))),
        (CENSUS, census(&bounds.census, snapshot)),
        (HEARTBEATS, Vec::from_iter(fresh_heartbeats(snapshot))),
        (OVERDUE, vec![OVERDUE.ok("no scratch is kept past its time bound")]),
        (VERDICTS, vec![verdicts(root, snapshot)]),
        (OTHER_CLUSTER, vec![other_cluster(site, snapshot)]),
    ];
    let mut checks = vec![timeouts(site, journal.scan_interval(site))];
    for (name, passed) in unless_failed {
        if !name.has_failed(&found) {
            checks.extend(passed);
        }
        checks.extend(found.extract_if(.., |check| check.name == name));
        if name == HEARTBEATS {
            checks.extend(stopped_heartbeats(root, snapshot));
        }
    }
    checks.extend(keys(root, snapshot));
    checks.extend(proven_clusters(&bounds.census, &site.scope.root));
    checks.extend(found);
    if findings.of(FindingKind::Asleep).any(|asleep| asleep.grade == Grade::Ok) {
        checks.retain(|check| check.name != CENSUS && check.name != HEARTBEATS);
    }
    checks
}

/// As the last sweep had them. `sam deploy` keeps the old value of a parameter that is no longer given.
fn timeouts(Site { settings, options, .. }: &Site, scan_interval: Duration) -> Check {
    let Timeouts { query_grace, host_timeout, orphan_age, cluster_timeout } = settings.timeouts;
    let cluster_timeout = cluster_timeout.map_or("never".into(), |timeout| Age(timeout).to_string());
    let [grace, host, orphan, scan] = [query_grace, host_timeout, orphan_age, options.scan_interval].map(Age);
    let mut found = format!(
        "QueryGrace {grace}, HostTimeout {host}, OrphanAge {orphan}, ClusterTimeout {cluster_timeout}, ScanInterval {scan}"
    );
    if scan_interval > options.scan_interval {
        found += &format!(" (stretched to {} by the scan's cost)", Age(scan_interval));
    }
    let earlier =
        [("OrphanAge", orphan_age == 6 * HOUR), ("ClusterTimeout", settings.timeouts.cluster_timeout == Some(DAY))];
    let earlier: Vec<&str> = earlier.into_iter().filter_map(|(name, is_set)| is_set.then_some(name)).collect();
    if earlier.is_empty() {
        return TIMEOUTS.ok(found);
    }
    let overrides: Vec<String> = earlier.iter().map(|name| format!(r#"'{name}=""'"#)).collect();
    TIMEOUTS.warn(
        format!("{found}; {} as in an earlier release, where today's default keeps scratch for longer", earlier.join(" and ")),
        format!(
            "run `sam deploy --parameter-overrides {}`, and take any such value out of samconfig.toml and the sites file",
            overrides.join(" ")
        ),
    )
}

fn deletes(root: &StackRoot) -> Check {
    if root.site.options.mode == Mode::DryRun {
        return DELETES.ok("none, since this is a dry run, in which the stack has no right to delete");
    }
    match root.journal.days.iter().rfind(|(_, day)| day.deleted_prefixes > 0) {
        Some((date, _)) => DELETES.ok(format!("none is failing, and the last was on {date}")),
        None => DELETES.unknown("none has been due yet, so the sweeper's right is unproven; --canary tries it"),
    }
}

fn census(census: &Census, snapshot: &Snapshot) -> Vec<Check> {
    let names = some_of(census.living().map(|process| census.name_of(process)), 5);
    let mut checks = vec![CENSUS.ok(format!("each coordinator answers the stack for itself: {names}"))];
    checks.extend(snapshot.facts.liveness.failures().iter().map(|failure| CENSUS.failure(Grade::Warn, failure)));
    checks
}

fn fresh_heartbeats(Snapshot { now, facts, .. }: &Snapshot) -> Option<Check> {
    let beats = facts.liveness.beats().values().filter(|beat| beat.problem.is_none());
    let ages = Vec::from_iter(beats.map(|beat| since(*now, beat.changed)).filter(|&age| age <= RECENT));
    let agents = count(ages.len() as u64, "daemon is reported", "daemons are reported");
    Some(HEARTBEATS.ok(format!("{agents}; the oldest heartbeat was read {} ago", Age(*ages.iter().max()?))))
}

/// The item of a host that has left stays for two days, and is no news once that host counts as dead.
fn stopped_heartbeats(
    StackRoot { name, site, .. }: &StackRoot,
    Snapshot { now, facts, .. }: &Snapshot,
) -> Option<Check> {
    let missed = RECENT..site.settings.timeouts.host_timeout;
    let is_missed = |beat: &Beat| beat.problem.is_none() && missed.contains(&since(*now, beat.changed));
    let beats = facts.liveness.beats().iter().filter(|(_, beat)| is_missed(beat));
    let names = some_of(beats.map(|(name, beat)| format!("{name} ({})", ago(*now, beat.changed))), 5);
    (!names.is_empty())
        .then(|| HEARTBEATS.warn(format!("these have stopped: {names}"), run_agent(name, site) + ", and read its log"))
}

fn verdicts(root: &StackRoot, Snapshot { now, facts, condemned, .. }: &Snapshot) -> Check {
    let Some(last) = condemned.contradictions.last() else { return VERDICTS.ok("none has been contradicted") };
    let (when, answered) = (ago(*now, last.listed), facts.controls.resumed.max(facts.controls.reviewed));
    if since(*now, last.listed) < 7 * DAY && Some(last.listed) > answered {
        return VERDICTS.warn(
            format!("condemned query {} was found running {when}", last.query),
            how_to_review(&root.commands(), &last.query),
        );
    }
    VERDICTS.ok(format!("the last to be contradicted was {when}"))
}

fn other_cluster(Site { settings, .. }: &Site, Snapshot { now, facts, .. }: &Snapshot) -> Check {
    if !settings.engine.views_list_writers || !facts.liveness.has_had_a_view() {
        return OTHER_CLUSTER.unknown("it takes a coordinator's list of the daemons that write to tell");
    }
    let lately = before(*now, settings.timeouts.host_timeout).max(facts.controls.resumed.unwrap_or_default());
    suspects(facts.liveness.suspects(lately).collect()).unwrap_or(OTHER_CLUSTER.ok("no sign of one on this path"))
}

/// Whether the root holds what the layout says it does.
fn keys(StackRoot { site, journal, .. }: &StackRoot, Snapshot { facts, verdicts, .. }: &Snapshot) -> Vec<Check> {
    let fit = layout(verdicts.len() as u64, &journal.foreign);
    // Once any scratch has been seen, the layout is known to fit.
    let fit = Some(fit).filter(|check| check.outcome == Grade::Ok || facts.liveness.last_write().is_none());
    let files = match site.engine.check_root(&site.scope.root) {
        Ok(()) => unexpected_keys(verdicts.iter().map(|verdict| verdict.row())),
        Err(refusal) => Some(FILES.error(Grade::Fail, refusal)),
    };
    fit.into_iter().chain(files).collect()
}

/// Starts a function, and gives it no work, so that Lambda says why it does not run.
pub async fn start(aws: &SdkConfig, stack: &str, function: &str) -> Check {
    let name = format!("{stack}-{function}");
    match invoke(aws, &name, &json!({"check": true})).await {
        Ok(Invoked::Answered(_)) => START.ok(format!("{name} starts")),
        Ok(Invoked::Failed(failure)) => failed(START, &name, failure),
        Err(error) => START.unknown(error.to_string()),
    }
}

pub fn failed(check: CheckName, name: &str, FunctionFailure { error_type, error_message }: FunctionFailure) -> Check {
    let fix = match error_type.as_str() {
        "Runtime.InvalidEntrypoint" => {
            "its code is missing, or is for another processor; deploy a release's template, or run `sam build` and \
             then `sam deploy`, both with the same Architecture"
                .into()
        }
        "BadSetting" => "correct that parameter, and deploy again".into(),
        _ => format!("read the log group /aws/lambda/{name}"),
    };
    check.fail(format!("{name} fails: {error_type}: {error_message}"), fix)
}
