//! Works out what is wrong with a stack's site. Nothing else judges that.
//!
//! A command reads a root's findings with `of_root`. The sweeper takes its two halves, before and after its deletes.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::journal::Journal;
use super::phrases::{gap_with_cause, resume_command};
use super::report::Report;
use crate::domain::allowance::Overrun;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::facts::Facts;
use crate::domain::finding::{FOLLOW_MESSAGE, Finding, FindingKind, Findings, Grade};
use crate::domain::id::QueryId;
use crate::domain::input::scratch_dirs::ScratchDir;
use crate::domain::liveness::{Census, RECENT, Standing};
use crate::domain::overdue::{Bounds, Overdue};
use crate::domain::prefix::Root;
use crate::domain::text::{Bytes, Escaped, double_quoted, prefixes, quoted, some_of};
use crate::domain::time::{Age, MINUTE, after, ago, before, since};
use crate::domain::verdict::{Evidence, Missing, Verdict};
use crate::site::Site;
use crate::site::commands::Commands;
use crate::site::fleet::how_to_confirm;
use crate::site::name::SiteName;

/// For what is due each minute.
pub const LATE: Duration = Duration::from_secs(5 * MINUTE.as_secs());
const LATE_ENOUGH_TO_WAKE: Duration = Duration::from_secs(15 * MINUTE.as_secs());
pub const LET_VIEW: &str = "let the reaper's user view all queries, in Trino's access control";
pub const OWN_PATH: &str = "give each cluster a scratch path of its own";

/// One root of a stack, as its table has it.
pub struct RootState<'a> {
    pub name: &'a SiteName,
    pub site: &'a Site,
    pub root: &'a Root,
    pub journal: &'a Journal,
    pub facts: &'a Facts,
    pub bounds: &'a Bounds<'a>,
    pub verdicts: &'a [Verdict],
    /// Rows that cannot be read, with the cause.
    pub unreadable: &'a BTreeMap<String, String>,
}

/// `added` is when `sites apply` added the site.
pub fn of_root(state: &RootState, added: Option<Timestamp>) -> Findings {
    let RootState { name, journal, verdicts, bounds, .. } = *state;
    let mut findings = of_schedule(name, journal.last_sweep, added, bounds.now);
    for problem in &journal.problems {
        findings.add(Grade::Fail, FindingKind::SweepError, problem, FOLLOW_MESSAGE).weighs(1);
    }
    for warning in &journal.warnings {
        findings.add(Grade::Warn, FindingKind::SweepWarning, warning, FOLLOW_MESSAGE);
    }
    let retries = Vec::from_iter(verdicts.iter().filter_map(|verdict| verdict.row().notes.retry.as_deref()));
    if let Some(first) = retries.first() {
        add_failing_deletes(&mut findings, retries.len() as u64, &first.error);
    }
    findings.all.extend(before_deletes(state).all);
    findings.backdate(&journal.findings);
    findings
}

/// Whether the site's sweeps have stopped, which they cannot say themselves.
pub fn of_schedule(name: &SiteName, last: Option<Timestamp>, added: Option<Timestamp>, now: Timestamp) -> Findings {
    let mut findings = Findings::new(Some(name.as_str()), now);
    let cause = match last {
        Some(last) if since(now, last) <= LATE => return findings,
        Some(last) => format!("the last sweep ended {}, and one is due each minute", ago(now, last)),
        None => "no sweep has ended".into(),
    };
    let fix = "read the log of the stack's SweepFunction, and see that its schedule is enabled";
    let wakes = last.max(added).is_some_and(|time| since(now, time) >= LATE_ENOUGH_TO_WAKE);
    findings.add(Grade::Fail, unswept(name), cause, fix).since(last.or(added).unwrap_or(now)).weighs(wakes.into());
    findings
}

/// Of a site whose journal cannot be read, or that the stack cannot serve.
pub fn of_unopened(name: &SiteName, error: &Diagnostic, now: Timestamp) -> Findings {
    let mut findings = Findings::new(Some(name.as_str()), now);
    findings.add(Grade::Fail, unswept(name), &error.subject, &error.fix).weighs(1);
    findings
}

fn unswept(name: &SiteName) -> FindingKind {
    if name.is_default() { FindingKind::NoSweep } else { FindingKind::LateSite }
}

/// All that does not turn on how a sweep goes.
pub fn before_deletes(state: &RootState) -> Findings {
    let mut findings = Findings::new(Some(state.name.as_str()), state.bounds.now);
    state.check_rows(&mut findings);
    state.check_orders(&mut findings);
    state.check_census(&mut findings);
    state.check_sources(&mut findings);
    check_clusters(&mut findings, &state.bounds.census, state.root);
    state.check_sleep(&mut findings);
    findings
}

/// Adds what a stack's sweep has met. `errors` has a line for each step that failed.
pub fn after_deletes(findings: &mut Findings, commands: &Commands, report: &Report, errors: BTreeMap<String, String>) {
    for (step, line) in errors {
        findings.add(Grade::Fail, FindingKind::SweepError, line, FOLLOW_MESSAGE).weighs(1).step = Some(step);
    }
    if report.totals.failing > 0 {
        let mut all = report.items().map(|item| item.prefix);
        let first = all.find_map(|prefix| prefix.outcome.error().or(Some(&prefix.row().notes.retry.as_ref()?.error)));
        add_failing_deletes(findings, report.totals.failing, first.unwrap_or_default());
    }
    let overrun = report.roots.iter().find_map(|root| root.deletes.overrun);
    if let Some(overrun) = overrun.filter(|_| !findings.has(FindingKind::DeleteLimit)) {
        add_overrun(findings, overrun, commands, &commands.quoted("resume"));
    }
}

fn add_failing_deletes(findings: &mut Findings, number: u64, first_error: &str) {
    let cause = format!("{} could not be deleted: {first_error}", prefixes(number));
    findings.add(Grade::Fail, FindingKind::FailingDeletes, cause, FOLLOW_MESSAGE).weighs(number);
}

fn add_overrun<'f>(findings: &'f mut Findings, overrun: Overrun, commands: &Commands, resume: &str) -> &'f mut Finding {
    let fix = format!("see in {} that the deletes were right, then {resume}", commands.quoted("history"));
    findings.add(Grade::Fail, FindingKind::DeleteLimit, overrun.to_string(), fix).weighs(1)
}

pub fn run_agent(name: &SiteName, site: &Site) -> String {
    let agent = site.commands(name).quoted(&format!("heartbeat --engine {} --coordinator URL", site.engine.name));
    format!("see that {agent} runs where it reaches the cluster")
}

/// What to do about a condemned query that was found running.
pub fn how_to_review(commands: &Commands, query: &QueryId) -> String {
    format!(
        "find what was untrue with {}, and mend it",
        commands.quoted(&format!("explain {}", quoted(query.as_str())))
    )
}

/// Whether each cluster that answers spills under the root.
pub fn check_clusters(findings: &mut Findings, census: &Census, root: &Root) {
    let is_of_sites_file = findings.site().is_some_and(|site| site != SiteName::default().as_str());
    for cluster in census.clusters().iter().filter(|cluster| cluster.is_heard) {
        let Some(doubt) = cluster.doubt(root) else { continue };
        if let Standing::Contradicted(other) = &cluster.standing {
            let dir = ScratchDir::of(other);
            let (bucket, path) = (dir.bucket(), Escaped(dir.path()));
            let setting = if is_of_sites_file {
                format!("roots = [{}]", double_quoted(&dir.url()))
            } else {
                format!("ScratchBucket={bucket} and ScratchPath={path}")
            };
            let fix = format!("use {setting}, or this root's own coordinators");
            findings
                .add(Grade::Fail, FindingKind::WrongCluster, doubt + ", so it frees only queries that it lists", fix)
                .weighs(1);
        } else {
            let fix = "check by hand that this is the cluster which spills there";
            findings.add(Grade::Warn, FindingKind::UnprovenCluster, doubt, fix);
        }
    }
}

impl RootState<'_> {
    fn commands(&self) -> Commands {
        self.site.commands(self.name)
    }

    fn check_rows(&self, findings: &mut Findings) {
        for (key, cause) in self.unreadable {
            let fix = "upgrade the stack and this command, or delete the item, which the next scan makes again";
            let cause = format!("the row of {} cannot be read: {cause}", Escaped(key));
            findings.add(Grade::Fail, FindingKind::UnreadableRow, cause, fix).weighs(1);
        }
        let now = self.bounds.now;
        for overdue in self.journal.waits.overdue(self.verdicts, self.bounds) {
            let Overdue { missing, waited, prefixes: number, size, example } = overdue;
            let (amount, cause) = (Bytes(size.bytes), gap_with_cause(&missing, &self.facts.liveness, now));
            let cause = format!(
                "{} ({amount}) kept for {} now, well past the time bound: {cause}",
                prefixes(number),
                Age(waited)
            );
            let fix = format!(
                "see what would free it with {}",
                self.commands().quoted(&format!("explain {}", quoted(&example)))
            );
            findings.add(Grade::Fail, FindingKind::Overdue, cause, fix).weighs(number);
        }
        if let Some(verdict) =
            self.verdicts.iter().find(|verdict| matches!(verdict.evidence(), Evidence::Unsure { .. }))
        {
            let cause = format!("the scratch of {} stays: {}", verdict.row().prefix.query(), verdict.evidence());
            findings.add(Grade::Warn, FindingKind::UnconfirmedQuery, cause, LET_VIEW);
        }
    }

    /// What holds deletes back until an operator acts.
    fn check_orders(&self, findings: &mut Findings) {
        let Facts { liveness, controls, .. } = self.facts;
        let commands = &self.commands();
        let resume = resume_command(commands, controls);
        if let Some(pause) = controls.pause() {
            if let Some(query) = &pause.contradiction {
                let cause = format!("condemned query {query} was found running");
                let fix = format!("{}, then {resume}", how_to_review(commands, query));
                findings.add(Grade::Fail, FindingKind::ContradictedVerdict, cause, fix).since(pause.at).weighs(1);
            }
            if let Some(overrun) = pause.overrun {
                add_overrun(findings, overrun, commands, &resume).since(pause.at);
            }
            if !findings.is_paused() {
                findings
                    .add(Grade::Warn, FindingKind::Paused, "by an operator", format!("run {resume}"))
                    .since(pause.at);
            }
        }
        let writers = BTreeMap::from_iter(liveness.unlisted_writers(controls));
        if let Some(&first_write) = writers.values().min() {
            let names = some_of(writers.keys().map(|name| Escaped(name)), 5);
            let cause = format!("{names} went on writing while no coordinator listed it, so `orphaned` is suspended");
            let finding =
                findings.add(Grade::Fail, FindingKind::UnknownWriter, cause, format!("{OWN_PATH}; then {resume}"));
            finding.since(first_write).weighs(liveness.unlisted_writers(controls).count() as u64);
        }
        if self.site.options.is_unconfirmed {
            let cause = "its roots, engine, layout or files have changed, so it is a dry run";
            findings.add(Grade::Warn, FindingKind::UnconfirmedSite, cause, how_to_confirm(self.name, self.site));
        }
    }

    fn check_census(&self, findings: &mut Findings) {
        // While nothing is written, the cluster may merely be suspended.
        let (is_written_to, now) = (self.is_written_to(), self.bounds.now);
        for (index, gap) in self.bounds.gaps.iter().enumerate() {
            let cause = gap_with_cause(gap, &self.facts.liveness, now);
            let finding = findings.add(Grade::Fail, FindingKind::CensusIncomplete, cause, self.how_to_close(gap));
            finding.weighs((is_written_to && index == 0).into());
        }
        for (name, beat) in self.facts.liveness.unreadable_heartbeats(&self.facts.controls) {
            let cause = format!("heartbeat {}: {}", Escaped(name), beat.problem.as_deref().unwrap_or_default());
            let fix = self.how_to_close(&Missing::ReadableHeartbeat(name.into()));
            findings.add(Grade::Fail, FindingKind::UnreadableHeartbeat, cause, fix).weighs(1);
        }
    }

    /// Without events only scans show writes, and they may be hours apart. So the last scan counts too, if it has found
    /// writes that were fresh, and that came after the census had become incomplete.
    fn is_written_to(&self) -> bool {
        let newest = self.facts.writes.newest;
        let is_fresh_at = |time| newest > Some(before(time, self.site.settings.timeouts.query_grace.max(LATE)));
        let census = self.journal.findings.iter().find(|last| last.kind == FindingKind::CensusIncomplete.name());
        let was_written_unheard = census.is_some_and(|census| newest > Some(census.since));
        is_fresh_at(self.bounds.now)
            || was_written_unheard && self.journal.scan.is_some_and(|scan| is_fresh_at(scan.started))
    }

    fn how_to_close(&self, gap: &Missing) -> String {
        let polled = self.site.settings.polled;
        let mend = if polled { "let the poller reach it" } else { "see that the heartbeat agent reports for it" };
        let retire = |name| self.commands().quoted(&format!("retire {}", quoted(name)));
        // A site of a sites file takes its coordinators from there.
        let coordinators =
            if self.name.is_default() { "the stack's Coordinators" } else { "the site's `coordinators`" };
        match gap {
            Missing::Answer(name) => format!("{mend} or, if it will not return, {}", retire(name)),
            Missing::Identity(_) => "mend its login or its route, or stop asking it".into(),
            Missing::RightCluster(_) => format!("set {coordinators} to the cluster that spills here"),
            Missing::ReadableHeartbeat(name) => {
                format!("mend what pushes it, or stop that and {}", retire(name))
            }
            _ if polled => format!("check {coordinators}, and that the poller reaches them"),
            _ => format!("{}, or set {coordinators}", run_agent(self.name, self.site)),
        }
    }

    /// Whether the poller and the agents are at work.
    fn check_sources(&self, findings: &mut Findings) {
        let (liveness, now) = (&self.facts.liveness, self.bounds.now);
        let mut has_heartbeat = false;
        for (name, beat) in liveness.beats().iter().filter(|(_, beat)| since(now, beat.changed) <= RECENT) {
            has_heartbeat |= beat.problem.is_none();
            if let Some(problem) = beat.problem.as_ref().filter(|_| !beat.unreadable) {
                let cause = format!("the agent `{}` reports: {problem}", Escaped(name));
                findings.add(Grade::Fail, FindingKind::AgentTrouble, cause, FOLLOW_MESSAGE);
            }
        }
        if self.site.settings.polled {
            let cause = match liveness.last_poll() {
                Some(last) if since(now, last) <= RECENT => return,
                Some(last) => format!("the last poll began {}, and one is due each minute", ago(now, last)),
                None => "no poll has ended".into(),
            };
            let fix = "read the log of the stack's PollFunction; in a VPC it needs a DynamoDB endpoint";
            findings.add(Grade::Fail, FindingKind::NoPoll, cause, fix).since(liveness.last_poll().unwrap_or(now));
        } else if !has_heartbeat {
            let cause = match liveness.last_heard() {
                Some(last) => format!("the last heartbeat was read {}", ago(now, last)),
                None => "no heartbeat has come, and no coordinator is polled".into(),
            };
            findings
                .add(
                    Grade::Fail,
                    FindingKind::NoHeartbeat,
                    cause,
                    run_agent(self.name, self.site) + ", and read its log",
                )
                .since(liveness.last_heard().unwrap_or(now));
        }
    }

    /// Nothing answers, not even with an error, and nothing has been written since; so it is with a suspended cluster.
    fn check_sleep(&self, findings: &mut Findings) {
        let (liveness, now) = (&self.facts.liveness, self.bounds.now);
        let (heard, lately) = (liveness.last_heard(), before(now, RECENT));
        let is_silent = if self.site.settings.polled {
            liveness.last_poll() > Some(lately).max(heard) && liveness.failures().iter().all(|failure| failure.silent)
        } else {
            heard < Some(lately) && self.journal.last_sweep.is_some()
        };
        let quiet_from = heard.map(|heard| after(heard, MINUTE)).max(Some(before(now, LATE)));
        if !is_silent || findings.has(FindingKind::AgentTrouble) || liveness.last_write() > quiet_from {
            return;
        }
        let cause = "nothing answers and nothing is written, so the cluster is asleep, or gone";
        let fix = "if it is suspended at times, give it `sleeps = true`, or the stack Sleeps=true";
        findings.add(Grade::Fail, FindingKind::Asleep, cause, fix).since(heard.unwrap_or(now));
        for finding in findings.all.iter_mut().filter(|_| self.site.options.sleeps) {
            if matches!(finding.kind, FindingKind::Asleep | FindingKind::CensusIncomplete | FindingKind::NoHeartbeat) {
                finding.grade = Grade::Ok;
            }
        }
    }
}
