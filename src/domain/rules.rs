//! The whole policy. A leak costs cents and a wrong delete kills a query, so a prefix goes only on evidence, and
//! what is unknown is kept with the name of the evidence that is missing.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::facts::{Facts, HostDirectory};
use super::id::QueryId;
use super::liveness::{Census, Silence, Silences, Writer};
use super::prefix::Prefix;
use super::row::Row;
use super::settings::Settings;
use super::time::after;
use super::verdict::{Evidence, Missing, Verdict};
use super::writer::WriterKey;

/// A verdict for each row, in order. Every row's last write must have been noted in `facts.liveness`.
pub fn decide(facts: &Facts, settings: &Settings, now: Timestamp, rows: impl IntoIterator<Item = Row>) -> Vec<Verdict> {
    let rules = Rules::new(facts, settings, now);
    rows.into_iter().map(|row| Verdict { evidence: rules.judge(&row), row }).collect()
}

/// The same rules for the markers of hosts that have nothing under them. Having no query, they skip the rules about one.
pub fn decide_hosts(facts: &Facts, settings: &Settings, now: Timestamp, hosts: &[HostDirectory]) -> Vec<Evidence> {
    let rules = Rules::new(facts, settings, now);
    let mut daemons: BTreeMap<&str, Vec<(WriterKey, &Writer)>> = BTreeMap::new();
    for (key, writer) in facts.liveness.writers() {
        daemons.entry(writer.host().unwrap_or_default()).or_default().push((key.clone(), writer));
    }
    let judge = |HostDirectory { key, host, last_write, recorded }: &HostDirectory| {
        let all = daemons.get(host.as_str()).map_or(&[][..], Vec::as_slice);
        let known = all.iter().filter(|(_, writer)| rules.census.may_write_here(writer)).cloned().collect();
        let last_write = all.iter().filter_map(|(_, writer)| writer.last_write()).fold(*last_write, Ord::max);
        let (query, host, is_recorded) = (None, Some(host.as_str()), *recorded);
        rules.apply(&Case { key, query, host, last_write, known, writers_last_write: last_write, is_recorded })
    };
    hosts.iter().map(judge).collect()
}

/// Whether a scan is all that stands between any of these rows and a delete, or a coordinator and its end.
pub fn awaits_scan<'r>(
    facts: &Facts,
    settings: &Settings,
    now: Timestamp,
    rows: impl IntoIterator<Item = &'r Row>,
) -> bool {
    let rules = Rules::new(facts, settings, now);
    let needs_scan = |row| rules.judge(row).missing() == Some(&Missing::FreshScan);
    facts.liveness.awaits_scan(facts.scan, &facts.controls, now, settings) || rows.into_iter().any(needs_scan)
}

struct Case<'a> {
    key: &'a str,
    query: Option<&'a QueryId>,
    host: Option<&'a str>,
    last_write: Timestamp,
    /// Empty if the writer is unknown.
    known: Vec<(WriterKey, &'a Writer)>,
    /// Anywhere under the root; the prefix's own if keys name no writer.
    writers_last_write: Timestamp,
    /// A dry run has recorded it.
    is_recorded: bool,
}

impl<'a> Case<'a> {
    fn of_row(facts: &'a Facts, Row { prefix, last_write, notes }: &'a Row) -> Self {
        let elsewhere = |prefix: &Prefix| facts.liveness.writers().get(&WriterKey::of(prefix)?)?.last_write();
        Self {
            key: prefix.key(),
            query: Some(prefix.query()),
            host: facts.liveness.host_of(prefix),
            last_write: *last_write,
            known: facts.liveness.known_writers(prefix).collect(),
            writers_last_write: elsewhere(prefix).map_or(*last_write, |write| write.max(*last_write)),
            is_recorded: notes.recorded.is_some(),
        }
    }
}

/// Why a deleting rule does not fit.
enum NotYet {
    /// It is not about this case.
    Inapplicable,
    Needs(Missing),
    /// It will fit at this time, if the silence goes on.
    Until(Timestamp),
}

type Finding = Result<Evidence, NotYet>;

struct Rules<'a> {
    facts: &'a Facts,
    settings: &'a Settings,
    now: Timestamp,
    census: Census<'a>,
    silences: Silences,
}

impl<'a> Rules<'a> {
    fn new(facts: &'a Facts, settings: &'a Settings, now: Timestamp) -> Self {
        let (census, silences) =
            (facts.liveness.census(&facts.controls, settings), facts.liveness.silences(facts.scan));
        Self { facts, settings, now, census, silences }
    }

    /// `not-scratch` comes before all others: one key that does not fit the layout keeps its whole prefix.
    fn judge(&self, row: &Row) -> Evidence {
        match row.notes.misfit.as_deref() {
            Some(key) => Evidence::Misfit(key.into()),
            None => self.apply(&Case::of_row(self.facts, row)),
        }
    }

    /// The first rule that fits decides.
    fn apply(&self, case: &Case) -> Evidence {
        if let Some(keep) = self.held(case).or_else(|| self.query_running(case)).or_else(|| self.recently_written(case))
        {
            return keep;
        }
        let mut obstacles = Vec::new();
        for rule in [Self::query_ended, Self::host_dead, Self::orphaned, Self::cluster_gone] {
            match rule(self, case) {
                Ok(delete) => return delete,
                Err(obstacle) => obstacles.push(obstacle),
            }
        }
        no_evidence(case, obstacles)
    }

    /// `held`: an operator holds it, or the reaper is paused.
    fn held(&self, case: &Case) -> Option<Evidence> {
        let controls = &self.facts.controls;
        let hold = controls
            .hold_on(case.query, case.host, self.now)
            .or_else(|| controls.hold_on_alias(&self.facts.aliases, case.key, self.now))
            .map(|hold| Evidence::Hold { at: hold.at, until: hold.until });
        controls.pause.as_ref().map(|pause| Evidence::Paused { at: pause.at }).or(hold)
    }

    /// `query-running`: a coordinator that is not dead last listed its query.
    fn query_running(&self, case: &Case) -> Option<Evidence> {
        self.census.listing(case.query?)
    }

    /// `recently-written`: it was written within the query grace, or is dated in the future.
    fn recently_written(&self, case: &Case) -> Option<Evidence> {
        let until = after(case.last_write, self.settings.timeouts.query_grace);
        (self.now < until).then_some(Evidence::Written { at: case.last_write, until })
    }

    /// `query-ended`: its writer is known, and its query is absent from two complete censuses of that writer's
    /// cluster, taken after its last write.
    fn query_ended(&self, case: &Case) -> Finding {
        let query = case.query.ok_or(NotYet::Inapplicable)?;
        let counted =
            !case.known.is_empty() && !self.settings.engine.lists_omit_queries || self.settings.store.lossless;
        let mut obstacle = NotYet::Inapplicable;
        for absence in self.census.absences(&case.known, Some(query), case.last_write) {
            obstacle = match absence {
                Ok(Evidence::Absent { .. }) if !counted && case.known.is_empty() => NotYet::Inapplicable,
                Ok(Evidence::Absent { .. }) if !counted => NotYet::Needs(Missing::WholeList),
                Ok(absent) => return Ok(absent),
                Err(missing) => NotYet::Needs(missing),
            };
        }
        Err(obstacle)
    }

    /// `host-dead`: its writer is known, and has given no sign of life for the host timeout.
    fn host_dead(&self, case: &Case) -> Finding {
        if let Some(death) = case.host.and_then(|host| self.census.death_of(host)) {
            return Ok(death);
        }
        let last_sign = case.known.iter().map(|(_, writer)| writer.last_sign()).max().ok_or(NotYet::Inapplicable)?;
        if !self.settings.engine.private_scratch {
            return Err(NotYet::Inapplicable);
        }
        let mut left = Duration::ZERO;
        for (key, writer) in &case.known {
            left = left.max(self.census.time_to_live(key, writer).ok_or(NotYet::Inapplicable)?);
        }
        if !left.is_zero() {
            return Err(NotYet::Until(after(self.now, left)));
        }
        self.census.anonymous().map_or(Ok(()), |missing| Err(NotYet::Needs(missing.clone())))?;
        self.quiet(case, last_sign.max(case.writers_last_write), self.settings.timeouts.host_timeout)?;
        Ok(Evidence::Silent { last_sign })
    }

    /// `orphaned`: as `query-ended`, but the writer is unknown and has written nothing for the orphan age.
    fn orphaned(&self, case: &Case) -> Finding {
        if !case.known.is_empty() {
            return Err(NotYet::Inapplicable);
        }
        let absences = self.census.absences(&[], case.query, case.last_write);
        absences
            .reduce(|first, next| first.or_else(|missing| next.or(Err(missing))))
            .transpose()
            .map_err(NotYet::Needs)?;
        self.no_other_cluster()?;
        self.quiet(case, case.writers_last_write, self.settings.timeouts.orphan_age)?;
        Ok(Evidence::Orphan { last_write: case.writers_last_write })
    }

    /// `cluster-gone`: its writer's cluster has been silent for the cluster timeout, and has not written in that time.
    /// An unknown writer may be of any cluster, so for it all of them must have been.
    fn cluster_gone(&self, case: &Case) -> Finding {
        if let Some(end) = self.census.end_of_all() {
            // The word is not taken against a coordinator that answers, and may be running the query.
            let doubt = case.query.and_then(|query| self.census.unconfirmed(query));
            return doubt.map_or(Ok(end), |missing| Err(NotYet::Needs(missing)));
        }
        let mut silences = case.known.iter().map(|(_, writer)| self.silences.of(writer));
        let last_heard = self.lasted(case, silences.next().unwrap_or(self.silences.site))?;
        silences.try_for_each(|silence| self.lasted(case, silence).map(drop))?;
        // Our clusters' silence says nothing about another that is known to share the path.
        if case.known.is_empty() {
            self.no_other_cluster()?;
        }
        Ok(Evidence::ClusterSilent { last_heard })
    }

    /// When a cluster was last heard, if its silence has lasted for the cluster timeout.
    fn lasted(&self, case: &Case, silence: Option<Silence>) -> Result<Timestamp, NotYet> {
        let (silence, timeout) = silence.zip(self.settings.timeouts.cluster_timeout).ok_or(NotYet::Inapplicable)?;
        if silence.listened < timeout {
            return Err(NotYet::Until(after(self.now, timeout - silence.listened)));
        }
        if let Some((name, _)) = self.facts.liveness.unreadable_heartbeats(&self.facts.controls).next() {
            return Err(NotYet::Needs(Missing::ReadableHeartbeat(name.into())));
        }
        self.quiet(case, silence.quiet_since, timeout).map(|()| silence.last_heard)
    }

    /// Whether a scan shows that nothing was written for `period` after `last`. Only a delete needs a fresh one.
    fn quiet(&self, case: &Case, last: Timestamp, period: Duration) -> Result<(), NotYet> {
        let is_settled = self.facts.is_dry_run && case.is_recorded;
        match self.facts.scan {
            _ if self.now < after(last, period) => Err(NotYet::Until(after(last, period))),
            Some(scan) if scan.covers(last, period) && (is_settled || scan.is_fresh(self.now)) => Ok(()),
            _ => Err(NotYet::Needs(Missing::FreshScan)),
        }
    }

    fn no_other_cluster(&self) -> Result<(), NotYet> {
        let mut unlisted = self.facts.liveness.unlisted_writers(&self.facts.controls);
        unlisted.next().map_or(Ok(()), |(name, _)| Err(NotYet::Needs(Missing::Resume(name.into()))))
    }
}

/// `no-evidence`: keep it, and say what is missing. A scan comes first, since the sweeper can supply that itself.
fn no_evidence(case: &Case, obstacles: Vec<NotYet>) -> Evidence {
    let (mut needs, mut times) = (Vec::new(), Vec::new());
    for obstacle in obstacles {
        match obstacle {
            NotYet::Needs(missing) => needs.push(missing),
            NotYet::Until(time) => times.push(time),
            NotYet::Inapplicable => {}
        }
    }
    let missing = match needs.into_iter().min_by_key(|missing| *missing != Missing::FreshScan) {
        Some(missing) => missing,
        None if case.known.is_empty() => Missing::OrphanAge,
        None => Missing::HostDeath,
    };
    Evidence::Lacking { missing, due: times.into_iter().min() }
}
