//! What the stack's own functions have met, as its table tells.

use std::collections::BTreeSet;

use super::cluster::{OTHER_CLUSTER, OWN_PATH, layout};
use super::{Check, CheckName, Grade};
use crate::cli::output::quoted;
use crate::domain::controls::Pause;
use crate::domain::liveness::{Beat, RECENT};
use crate::domain::overdue::Overdue;
use crate::domain::settings::Timeouts;
use crate::domain::text::{count, prefixes, some_of};
use crate::domain::time::{Age, DAY, HOUR, MINUTE, ago, before, since};
use crate::domain::verdict::Missing;
use crate::job::phrases::{gap_with_cause, overdue_with_cause, resume_command, troubles};
use crate::site::{Mode, Site};
use crate::stack::root::{Snapshot, StackRoot};

pub const SWEEP: CheckName = CheckName("sweep");
pub const DELETES: CheckName = CheckName("deletes");
const TIMEOUTS: CheckName = CheckName("timeouts");
const POLL: CheckName = CheckName("poll");
pub const CENSUS: CheckName = CheckName("census");
pub const HEARTBEATS: CheckName = CheckName("heartbeats");
const OVERDUE: CheckName = CheckName("overdue");
const VERDICTS: CheckName = CheckName("verdicts");

pub fn inspect(stack: &StackRoot, snapshot: &Snapshot) -> Vec<Check> {
    let foreign = &stack.journal.foreign;
    let mut checks = vec![timeouts(&stack.site)];
    checks.extend(sweep(stack, snapshot));
    checks.push(deletes(stack, snapshot));
    checks.extend(poll(stack, snapshot));
    checks.extend(census(stack, snapshot));
    checks.extend(heartbeats(stack, snapshot));
    checks.extend(overdue(stack, snapshot));
    checks.extend([verdicts(stack, snapshot), other_cluster(stack, snapshot)]);
    // Once any scratch has been seen, the layout is known to fit.
    let has_fitted = snapshot.facts.liveness.last_write().is_some();
    let fit = layout(snapshot.verdicts.len() as u64, foreign.size.objects, foreign.examples.first());
    checks.extend(Some(fit).filter(|check| check.outcome == Grade::Ok || !has_fitted));
    checks
}

/// As the last sweep had them. `sam deploy` keeps the old value of a parameter that is no longer given.
fn timeouts(Site { settings, options, .. }: &Site) -> Check {
    let Timeouts { query_grace, host_timeout, orphan_age, cluster_timeout } = settings.timeouts;
    let cluster_timeout = cluster_timeout.map_or("never".into(), |timeout| Age(timeout).to_string());
    let [grace, host, orphan, scan] = [query_grace, host_timeout, orphan_age, options.scan_interval].map(Age);
    let found = format!(
        "QueryGrace {grace}, HostTimeout {host}, OrphanAge {orphan}, ClusterTimeout {cluster_timeout}, ScanInterval {scan}"
    );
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

fn sweep(StackRoot { name, journal, .. }: &StackRoot, snapshot: &Snapshot) -> Vec<Check> {
    let (now, fix) = (snapshot.now, "read the log of the stack's SweepFunction, and see that its schedule is enabled");
    let mut checks = vec![match journal.last_sweep {
        Some(last) if since(now, last) <= 5 * MINUTE => SWEEP.ok(format!("the last ended {}", ago(now, last))),
        Some(last) => SWEEP.fail(format!("the last ended {}, and one is due each minute", ago(now, last)), fix),
        None => SWEEP.fail("none has ended", fix),
    }];
    let met = |outcome, message: &String| SWEEP.recorded(outcome, &format!("the sweeper reports: {message}"));
    checks.extend(journal.problems.iter().map(|problem| met(Grade::Fail, problem)));
    checks.extend(journal.warnings.iter().map(|warning| met(Grade::Warn, warning)));
    checks.extend(snapshot.unreadable.iter().map(|(key, cause)| {
        let fix = "upgrade the stack and this command, or delete the item, which the next scan makes again";
        SWEEP.fail(format!("the row of {key} cannot be read: {cause}"), fix)
    }));
    if let Some(Pause { at, contradiction: None, overrun }) = snapshot.facts.controls.pause {
        let resume = resume_command(name, &snapshot.facts.controls);
        checks.push(match overrun {
            Some(overrun) => SWEEP.fail(
                format!("it paused itself {}: {overrun}", ago(now, at)),
                format!("see in `scratch-reaper history` that the deletes were right, then {resume}"),
            ),
            None => SWEEP.warn(format!("an operator paused it {}", ago(now, at)), format!("run {resume}")),
        });
    }
    checks
}

fn deletes(stack: &StackRoot, snapshot: &Snapshot) -> Check {
    let failed = snapshot.retries();
    let last = stack.journal.days.iter().rfind(|(_, day)| day.deleted_prefixes > 0);
    match (failed.first(), stack.site.options.mode, last) {
        (Some(first), ..) => {
            DELETES.recorded(Grade::Fail, &format!("{} could not go: {}", prefixes(failed.len() as u64), first.error))
        }
        (None, Mode::DryRun, _) => {
            DELETES.ok("none, since this is a dry run, in which the stack has no right to delete")
        }
        (None, Mode::Delete, Some((date, _))) => DELETES.ok(format!("none is failing, and the last was on {date}")),
        (None, Mode::Delete, None) => {
            DELETES.unknown("none has been due yet, so the sweeper's right is unproven; --canary tries it")
        }
    }
}

fn poll(stack: &StackRoot, Snapshot { now, facts, .. }: &Snapshot) -> Option<Check> {
    let fix = "read the log of the stack's PollFunction; in a VPC it needs a DynamoDB endpoint";
    stack.site.settings.polled.then(|| match facts.liveness.last_poll() {
        Some(last) if since(*now, last) <= RECENT => POLL.ok(format!("the last began {}", ago(*now, last))),
        Some(last) => POLL.fail(format!("the last began {}, and one is due each minute", ago(*now, last)), fix),
        None => POLL.fail("none has ended", fix),
    })
}

fn census(stack: &StackRoot, snapshot @ Snapshot { now, facts, .. }: &Snapshot) -> Vec<Check> {
    let (census, polled) = (stack.census(snapshot), stack.site.settings.polled);
    let mend = if polled { "let the poller reach it" } else { "see that `scratch-reaper heartbeat` reports for it" };
    let fail = |gap: &Missing| {
        let fix = match gap {
            Missing::Answer(name) => {
                format!("{mend} or, if it will not return, `scratch-reaper retire {}`", quoted(name))
            }
            Missing::Identity(_) => "mend its login or its route, or stop asking it".into(),
            Missing::RightCluster(_) => "point the stack at the cluster that spills here".into(),
            Missing::ReadableHeartbeat(name) => {
                format!("mend what pushes it, or stop that and `scratch-reaper retire {}`", quoted(name))
            }
            _ if polled => "check the stack's Coordinators, and that the poller reaches them".into(),
            _ => "run `scratch-reaper heartbeat` beside each coordinator, or set the stack's Coordinators".into(),
        };
        CENSUS.fail(gap_with_cause(gap, &facts.liveness, *now), fix)
    };
    let mut checks: Vec<Check> = census.gaps().iter().map(fail).collect();
    if checks.is_empty() {
        let names = some_of(census.living().map(|process| census.name_of(process)), 5);
        checks.push(CENSUS.ok(format!("each coordinator answers the stack for itself: {names}")));
        checks.extend(facts.liveness.failures().iter().map(|failure| CENSUS.failure(Grade::Warn, failure)));
    }
    checks.extend(snapshot.unconfirmed().map(|found| CENSUS.warn(found, "let the stack's user view all queries")));
    checks
}

fn heartbeats(stack: &StackRoot, Snapshot { now, facts, .. }: &Snapshot) -> Vec<Check> {
    let (liveness, settings) = (&facts.liveness, &stack.site.settings);
    let trouble = |(name, problem)| HEARTBEATS.recorded(Grade::Fail, &format!("`{name}` reports: {problem}"));
    let mut checks: Vec<Check> = troubles(liveness, *now).map(trouble).collect();
    let age = |beat: &Beat| since(*now, beat.changed);
    let beats = || liveness.beats().iter().filter(|(_, beat)| beat.problem.is_none());
    let fresh: Vec<_> = beats().map(|(_, beat)| age(beat)).filter(|&age| age <= RECENT).collect();
    // The item of a host that has left stays for two days, and is no news once that host counts as dead.
    let is_missed = |beat: &Beat| (RECENT..settings.timeouts.host_timeout).contains(&age(beat));
    let missed: Vec<_> = beats().filter(|(_, beat)| is_missed(beat)).collect();
    let fix = "see that `scratch-reaper heartbeat` runs there, and read its log";
    match (fresh.iter().max(), liveness.last_heard()) {
        (Some(&oldest), _) => {
            let agents = count(fresh.len() as u64, "daemon is reported", "daemons are reported");
            checks.push(HEARTBEATS.ok(format!("{agents}; the oldest heartbeat was read {} ago", Age(oldest))));
        }
        (None, _) if settings.polled => {}
        (None, Some(last)) => checks.push(HEARTBEATS.fail(format!("the last was read {}", ago(*now, last)), fix)),
        (None, None) => checks.push(HEARTBEATS.fail("none has come, and no coordinator is polled", fix)),
    }
    if !missed.is_empty() {
        let names = missed.iter().map(|(name, beat)| format!("{name} ({})", ago(*now, beat.changed)));
        checks.push(HEARTBEATS.warn(format!("these have stopped: {}", some_of(names, 5)), fix));
    }
    checks
}

fn overdue(stack: &StackRoot, snapshot: &Snapshot) -> Vec<Check> {
    let fail = |overdue: &Overdue| {
        let fix = format!("see what would free it with `scratch-reaper explain {}`", quoted(&overdue.example));
        OVERDUE.fail(overdue_with_cause(overdue, &snapshot.facts.liveness, snapshot.now), fix)
    };
    let checks: Vec<Check> = stack.overdue(snapshot).iter().map(fail).collect();
    if checks.is_empty() { vec![OVERDUE.ok("no scratch is kept past its time bound")] } else { checks }
}

fn verdicts(stack: &StackRoot, Snapshot { now, facts, condemned, .. }: &Snapshot) -> Check {
    let fix = |query| format!("find what was untrue with `scratch-reaper explain {query}`, and mend it");
    let answered = facts.controls.resumed.max(facts.controls.reviewed);
    match (&facts.controls.pause, condemned.contradictions.last()) {
        (Some(Pause { at, contradiction: Some(query), .. }), _) => VERDICTS.fail(
            format!("the reaper paused itself {}, since condemned query {query} was found running", ago(*now, *at)),
            format!("{}, then {}", fix(query), resume_command(&stack.name, &facts.controls)),
        ),
        (_, Some(last)) if since(*now, last.listed) < 7 * DAY && Some(last.listed) > answered => {
            let found = format!("condemned query {} was found running {}", last.query, ago(*now, last.listed));
            VERDICTS.warn(found, fix(&last.query))
        }
        (_, Some(last)) => VERDICTS.ok(format!("the last to be contradicted was {}", ago(*now, last.listed))),
        (_, None) => VERDICTS.ok("none has been contradicted"),
    }
}

fn other_cluster(stack: &StackRoot, snapshot: &Snapshot) -> Check {
    let (liveness, settings, unlisted) = (&snapshot.facts.liveness, &stack.site.settings, snapshot.unlisted_writers());
    if !unlisted.is_empty() {
        let found = format!("{} went on writing while no coordinator listed it", some_of(unlisted.keys(), 5));
        let resume = resume_command(&stack.name, &snapshot.facts.controls);
        return OTHER_CLUSTER.fail(found + ", so `orphaned` is suspended", format!("{OWN_PATH}; then {resume}"));
    }
    if !settings.engine.views_list_writers || !liveness.has_had_a_view() {
        return OTHER_CLUSTER.unknown("it takes a coordinator's list of the daemons that write to tell");
    }
    let lately =
        before(snapshot.now, settings.timeouts.host_timeout).max(snapshot.facts.controls.resumed.unwrap_or_default());
    let suspects: BTreeSet<&str> = liveness.suspects(lately).collect();
    match suspects.is_empty() {
        true => OTHER_CLUSTER.ok("no sign of one on this path"),
        false => OTHER_CLUSTER.warn(
            format!("scratch was lately written by {}, which no coordinator lists", some_of(suspects, 5)),
            format!("unless that has just crashed, {OWN_PATH}"),
        ),
    }
}
