//! The whole policy, as docs/safety.md states it. With proof, minutes. Without proof, never sooner than a one-day
//! lifecycle rule, and only on the right cluster's roll call. Anything else is kept, with the evidence that is missing.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::facts::{Facts, HostDirectory};
use super::guard::{guard, uses};
use super::holds::HoldIndex;
use super::id::QueryId;
use super::liveness::{Census, Process, Scratch};
use super::prefix::Root;
use super::row::Row;
use super::settings::{Settings, Timeouts};
use super::time::{HOUR, after};
use super::verdict::{Deniers, Evidence, Missing, Proof, Verdict};
use super::writer::WriterKey;

pub struct Rules<'a> {
    facts: &'a Facts,
    settings: &'a Settings,
    timeouts: Timeouts,
    now: Timestamp,
    census: Census<'a>,
    holds: HoldIndex<'a>,
    /// What no sign of life belies of the operator's claims.
    dead_hosts: BTreeSet<&'a str>,
    is_stopped: bool,
    unreadable_heartbeat: Option<&'a str>,
}

/// A prefix, or the directory marker of a host that has nothing under it.
struct Case<'a> {
    key: &'a str,
    query: Option<&'a QueryId>,
    daemon: Option<&'a str>,
    host: Option<&'a str>,
    /// The query's, or else the host's, anywhere in the site.
    last_write: Timestamp,
    /// Empty if the writer is unknown.
    writers: Vec<&'a Process>,
    /// `None` if keys name no writer.
    writers_last_write: Option<Timestamp>,
    /// A dry run has recorded it.
    is_recorded: bool,
}

/// A verdict for each row, in order.
pub fn decide(
    facts: &Facts,
    root: &Root,
    settings: &Settings,
    now: Timestamp,
    rows: impl IntoIterator<Item = Row>,
) -> Vec<Verdict> {
    let rules = Rules::new(facts, root, settings, now);
    let mut verdicts: Vec<Verdict> = rows.into_iter().map(|row| Verdict::new(rules.judge(&row), row)).collect();
    // They have been collected into the rows' own memory, which is twenty times as large.
    verdicts.shrink_to_fit();
    verdicts
}

impl<'a> Rules<'a> {
    pub fn new(facts: &'a Facts, root: &'a Root, settings: &'a Settings, now: Timestamp) -> Self {
        let census = facts.census(root, settings, now);
        let is_dead = |name: &&str| guard("a host that is heard or writes is not dead", census.sign_of(name).is_none());
        let dead_hosts = facts.claims.dead_hosts.iter().map(String::as_str).filter(is_dead).collect();
        let is_stopped = facts.claims.cluster_stopped
            && guard("a cluster that answers or writes is not stopped", census.sign_of_anyone().is_none());
        let unreadable_heartbeat = facts.liveness.unreadable_heartbeats(&facts.controls).next().map(|(name, _)| name);
        let holds = HoldIndex::new(&facts.controls, now);
        Self {
            facts,
            settings,
            timeouts: settings.timeouts,
            now,
            census,
            holds,
            dead_hosts,
            is_stopped,
            unreadable_heartbeat,
        }
    }

    /// `not-scratch` comes before all others: one key that does not fit the layout keeps its whole prefix.
    pub fn judge(&self, Row { prefix, last_write, notes }: &Row) -> Evidence {
        if let Some(key) = notes.unexpected_key.as_deref() {
            return Evidence::UnexpectedKey(key.into());
        }
        if let Some(keep) = notes.other_query.as_ref().and_then(|query| self.for_other_query(query)) {
            return keep;
        }
        let writes = &self.facts.writes;
        let own = |elsewhere: Option<Timestamp>| elsewhere.map_or(*last_write, |at| at.max(*last_write));
        self.judge_case(&Case {
            key: prefix.key(),
            query: Some(prefix.query()),
            daemon: prefix.daemon(),
            host: self.facts.liveness.host_of(prefix),
            last_write: own(writes.queries.get(prefix.query()).copied()),
            writers: self.census.writers_of(prefix),
            writers_last_write: WriterKey::of(prefix).map(|writer| own(writes.of_writer(&writer))),
            is_recorded: notes.recorded.is_some(),
        })
    }

    /// A custom layout may have taken the wrong directory for the query's, so another id in the keys can keep them too.
    fn for_other_query(&self, query: &QueryId) -> Option<Evidence> {
        if let Some(hold) = self.holds.on(Some(query), None) {
            return Some(Evidence::Hold { at: hold.at, until: hold.until });
        }
        self.facts.may_run(&self.census, query).then(|| Evidence::NamesRunning(query.clone()))
    }

    /// A marker has no query, so it skips the rules about one.
    pub fn judge_host(&self, HostDirectory { key, host, last_write, recorded }: &HostDirectory) -> Evidence {
        let written = self.facts.writes.of_writer(&WriterKey::host(host));
        let last_write = written.map_or(*last_write, |at| at.max(*last_write));
        self.judge_case(&Case {
            key,
            query: None,
            daemon: None,
            host: Some(host),
            last_write,
            writers: self.census.writers(None, Some(host)),
            writers_last_write: Some(last_write),
            is_recorded: *recorded,
        })
    }

    /// The rules are tried as if a scan had just found nothing new, so that the sweeper knows when one is worth making.
    fn judge_case(&self, case: &Case) -> Evidence {
        if let Some(held) = self.held(case) {
            return held;
        }
        let scratch = Scratch { query: case.query, last_write: case.last_write, scanned_at: Some(self.now) };
        let at_best = self.apply(case, scratch);
        if !at_best.reason().deletes() {
            return at_best;
        }
        // What a dry run has recorded needs no new scan until it is carried out.
        let scan = self.facts.scan.filter(|scan| scan.is_fresh(self.now) || self.facts.is_dry_run && case.is_recorded);
        let evidence = self.apply(case, Scratch { scanned_at: scan.map(|scan| scan.started), ..scratch });
        if evidence.reason().deletes() {
            evidence
        } else {
            Evidence::Lacking { missing: Missing::FreshScan, due: None }
        }
    }

    /// The first rule that fits decides.
    fn apply(&self, case: &Case, scratch: Scratch) -> Evidence {
        if let Some(name) = self.unreadable_heartbeat {
            let lacking = Evidence::Lacking { missing: Missing::ReadableHeartbeat(name.into()), due: None };
            return self.in_use(scratch).unwrap_or(lacking);
        }
        let deletes = |proof| {
            let last_running = case.query.and_then(|query| self.facts.liveness.last_running(query));
            Evidence::Ended { proof, last_running }
        };
        if let Some(proof) = self.cluster_gone(case, scratch) {
            return deletes(proof);
        }
        if let Some(keep) = self.in_use(scratch) {
            return keep;
        }
        let proof = self
            .ended_by_owner(scratch)
            .or_else(|| self.ended_by_roll_call(case, scratch))
            .or_else(|| self.host_dead(case, scratch))
            .or_else(|| self.operators_claims(case));
        match proof.map_or_else(|| self.orphaned(case, scratch), Ok) {
            Ok(proof) => deletes(proof),
            Err(missing) => self.no_evidence(case, scratch, missing),
        }
    }

    /// `held`: an operator holds it, or the reaper is paused.
    fn held(&self, case: &Case) -> Option<Evidence> {
        let hold = self.holds.on(case.query, case.host).or_else(|| self.holds.on_key(&self.facts.aliases, case.key));
        let hold = hold.map(|hold| Evidence::Hold { at: hold.at, until: hold.until });
        self.facts.controls.pause().map(|pause| Evidence::Paused { at: pause.at }).or(hold)
    }

    /// `cluster-gone`: the right cluster was once heard, and nothing has answered or written for the cluster timeout.
    fn cluster_gone(&self, case: &Case, scratch: Scratch) -> Option<Proof> {
        let (liveness, timeout) = (&self.facts.liveness, self.timeouts.cluster_timeout?.max(self.timeouts.query_grace));
        let newest = self.facts.writes.newest.max(self.facts.scan.and_then(|scan| scan.newest_write));
        let is_gone = liveness.anyone.silent >= timeout
            && guard("the right cluster was once heard", liveness.proven_roots.contains(self.census.root))
            && self.census.is_quiet(scratch, scratch.last_write, timeout)
            && guard("the whole site is quiet", newest.is_none_or(|at| self.census.is_quiet(scratch, at, timeout)))
            && (!case.writers.is_empty() || self.another_cluster().is_none());
        is_gone.then_some(Proof::ClusterSilent { last_heard: liveness.last_heard })
    }

    /// `query-running` and `recently-written`.
    fn in_use(&self, scratch: Scratch) -> Option<Evidence> {
        let listing = self.census.lister(scratch).filter(|_| uses("a list keeps"));
        if let Some(((process, list), query)) = listing.zip(scratch.query) {
            let (coordinator, at) = (self.census.name_of(process), list.received);
            let is_listed = list.queries.running.contains(query);
            return Some(if is_listed {
                Evidence::Listed { coordinator, at }
            } else {
                Evidence::Unsure { coordinator, at }
            });
        }
        let claims = &self.facts.claims;
        if let Some((coordinator, at)) = scratch.query.and_then(|query| claims.listed_by_stack.get(query)).cloned() {
            return Some(Evidence::Listed { coordinator, at });
        }
        if scratch.query.zip(claims.running.as_ref()).is_some_and(|(query, file)| file.queries.contains(query)) {
            return Some(Evidence::ListedInFile);
        }
        let until = after(scratch.last_write, self.timeouts.query_grace);
        let has_passed = guard("the grace has passed", self.now >= until);
        (!has_passed).then_some(Evidence::Written { at: scratch.last_write, until })
    }

    /// `query-ended`: the coordinator that listed the query denies it, or is gone.
    fn ended_by_owner(&self, scratch: Scratch) -> Option<Proof> {
        let owner = self.census.owner(scratch.query?)?;
        match self.census.denial(owner, scratch) {
            Ok(at) => Some(Proof::Denied { coordinator: self.census.name_of(owner), at }),
            Err(_) if self.census.is_gone(owner, scratch) => {
                Some(Proof::OwnerGone { coordinator: self.census.name_of(owner), last_sign: owner.named_at })
            }
            Err(_) => None,
        }
    }

    /// `query-ended`: the view that lists its writer shows that the right cluster is asked, and a roll call passes.
    /// On a local disk only empty directories go, so there the roll call is enough.
    fn ended_by_roll_call(&self, case: &Case, scratch: Scratch) -> Option<Proof> {
        let is_viewed = self.viewed_writers(case).any(|writer| self.census.is_in_late_view(writer, scratch));
        let may_ask = case.query.is_some() && (is_viewed || self.settings.store.lossless);
        let passes = may_ask && self.census.roll_call(scratch, Some(self.timeouts.host_timeout)).is_ok();
        passes.then(|| Proof::RollCall(self.deniers()))
    }

    /// The processes whose place in a view can speak for this scratch.
    fn viewed_writers(&self, case: &'a Case) -> impl Iterator<Item = &'a Process> {
        let lists_are_complete = guard("lists are complete", self.settings.engine.lists_every_query);
        // Another cluster on this path may have the same host names, so a process that has an id is known by that alone.
        let is_named_in_key = |writer: &&Process| {
            guard("a view names the writer itself", writer.member.id.is_none() || case.daemon.is_some())
        };
        case.writers.iter().copied().filter(is_named_in_key).filter(move |_| lists_are_complete)
    }

    fn deniers(&self) -> Deniers {
        let mut asked = self.census.living();
        let first = asked.next().map(|process| self.census.name_of(process));
        Deniers { first, others: asked.count() }
    }

    /// `host-dead`: only its writer reads it, and its writer is gone.
    fn host_dead(&self, case: &Case, scratch: Scratch) -> Option<Proof> {
        let last_sign = case.writers.iter().map(|writer| writer.named_at).max()?;
        let is_dead = guard("scratch is private", self.settings.engine.private_scratch)
            && case.writers.iter().all(|writer| self.census.is_gone(writer, scratch));
        is_dead.then_some(Proof::WriterGone { last_sign })
    }

    fn operators_claims(&self, case: &Case) -> Option<Proof> {
        if let Some(saved) = self.facts.claims.running.as_ref().map(|file| file.saved)
            && case.query.is_some()
            && guard("a file knows nothing of later writes", after(case.last_write, self.file_margin()) <= saved)
        {
            return Some(Proof::AbsentFromFile { saved });
        }
        if [case.host, case.daemon].into_iter().flatten().any(|name| self.dead_hosts.contains(name)) {
            return Some(Proof::DeclaredDead);
        }
        self.is_stopped.then_some(Proof::DeclaredStopped)
    }

    /// Ids may be copied long before their file is saved. Only a coordinator's list would show what has begun since.
    fn file_margin(&self) -> Duration {
        let has_lists = self.census.coordinators.iter().any(|process| !process.lists.is_empty());
        if has_lists { self.timeouts.query_grace } else { self.timeouts.query_grace.max(HOUR) }
    }

    /// `orphaned`: the query is quiet for the orphan age; so is its writer, unless we hear it; and a roll call passes.
    fn orphaned(&self, case: &Case, scratch: Scratch) -> Result<Proof, Missing> {
        let age = self.timeouts.orphan_age;
        let is_heard = case.writers.iter().any(|writer| writer.is_heard(self.now));
        if is_heard && case.query.is_none() {
            return Err(Missing::HostDeath);
        }
        // A query may be asked for by its id only once it would otherwise go, so that is named last.
        let unconfirmed = match self.census.roll_call(scratch, self.timeouts.cluster_timeout) {
            Ok(()) => None,
            Err(missing @ Missing::Confirmation(_)) => Some(missing),
            Err(missing) => return Err(missing),
        };
        if let Some(missing) = self.another_cluster() {
            return Err(missing);
        }
        if !guard("the query is quiet for a day", self.census.is_quiet(scratch, scratch.last_write, age)) {
            return Err(Missing::OrphanAge);
        }
        // A writer that we cannot hear may be another cluster's, and any write of its shows that it lives.
        let is_writer_quiet = case.writers_last_write.is_none_or(|at| self.census.is_quiet(scratch, at, age));
        if !guard("an unheard writer is quiet too", is_heard || is_writer_quiet) {
            return Err(Missing::QuietWriter);
        }
        if let Some(missing) = unconfirmed {
            return Err(missing);
        }
        if self.unsure_until(case).is_some_and(|until| self.now < until) {
            return Err(Missing::LastingDenial);
        }
        Ok(Proof::Orphan { last_write: scratch.last_write, deniers: self.deniers() })
    }

    /// An answer by id does not say who gave it. Behind a gateway, two denials may come from a server that never had
    /// the query, so they do not outweigh a recent answer that it may run.
    fn unsure_until(&self, case: &Case) -> Option<Timestamp> {
        let unsure_at = self.facts.liveness.unsure_at.get(case.query?)?;
        Some(after(*unsure_at, self.timeouts.host_timeout))
    }

    fn another_cluster(&self) -> Option<Missing> {
        let mut unlisted = self.facts.liveness.unlisted_writers(&self.facts.controls);
        unlisted.next().map(|(name, _)| Missing::Resume(name.into()))
    }

    /// `no-evidence`: says what the quickest rule lacks, and when silence alone would settle it. `for_orphan` is what
    /// the slowest rule lacks.
    fn no_evidence(&self, case: &Case, scratch: Scratch, for_orphan: Missing) -> Evidence {
        let (census, timeouts) = (&self.census, self.timeouts);
        let owner = case.query.and_then(|query| census.owner(query)).filter(|owner| owner.is_heard(self.now));
        let is_viewed = self.viewed_writers(case).any(|writer| writer.cluster.is_some() && writer.is_heard(self.now));
        let time_to_live = |writer: &&Process| {
            let may_be_dead = census.last_write_by(writer).is_none_or(|at| writer.may_have_died_after(at));
            let is_counting = may_be_dead && !writer.left_out.is_zero() && self.settings.engine.private_scratch;
            Some(census.wait_for(writer).saturating_sub(writer.left_out)).filter(|left| is_counting && !left.is_zero())
        };
        let until_dead = case.writers.iter().map(time_to_live).collect::<Option<Vec<_>>>().into_iter().flatten().max();
        let last_write = case.writers_last_write.map_or(case.last_write, |at| at.max(case.last_write));
        let dead_at = until_dead.map(|left| after(self.now, left).max(after(last_write, timeouts.host_timeout)));
        let silence = Some(self.facts.liveness.anyone.silent).filter(|silence| !silence.is_zero());
        let until_gone =
            timeouts.cluster_timeout.zip(silence).and_then(|(timeout, silence)| timeout.checked_sub(silence));
        let is_heard = case.writers.iter().any(|writer| writer.is_heard(self.now));
        let quiet_from = if is_heard { case.last_write } else { last_write };
        let is_ageing = matches!(for_orphan, Missing::OrphanAge | Missing::QuietWriter | Missing::LastingDenial);
        let orphaned_at =
            Some(after(quiet_from, timeouts.orphan_age)).max(self.unsure_until(case)).filter(|_| is_ageing);
        let due = [dead_at, orphaned_at, until_gone.map(|left| after(self.now, left))].into_iter().flatten().min();

        let missing = if let Some(Err(missing)) = owner.map(|owner| census.denial(owner, scratch)) {
            missing
        } else if case.query.is_some() && (is_viewed || self.settings.store.lossless) {
            census.roll_call(scratch, Some(timeouts.host_timeout)).err().unwrap_or(Missing::View)
        } else if case.query.is_some() && self.facts.claims.running.is_some() {
            Missing::NewerFile(self.file_margin())
        } else if dead_at.is_some() && (is_ageing || for_orphan == Missing::Proof) {
            Missing::HostDeath
        } else {
            for_orphan
        };
        Evidence::Lacking { missing, due: due.filter(|&due| due > self.now) }
    }
}
