//! The whole policy. A leak costs cents and a wrong delete kills a query, so a prefix goes only on evidence, and
//! what is unknown is kept with the name of the evidence that is missing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::census::Census;
use super::facts::{Facts, HostDirectory};
use super::id::QueryId;
use super::prefix::Prefix;
use super::row::Row;
use super::settings::Settings;
use super::time::{after, since};
use super::verdict::{Evidence, Missing, Verdict};
use super::writer::{Writer, WriterKey};

/// How long after its end a scan still counts as fresh.
const FRESH_SCAN: Duration = Duration::from_secs(300);

/// A verdict for each row, in order. Every row's last write must have been noted in the watch.
pub fn decide(facts: &Facts, settings: &Settings, now: Timestamp, rows: impl IntoIterator<Item = Row>) -> Vec<Verdict> {
    let rules = Rules::new(facts, settings, now);
    rows.into_iter().map(|row| Verdict { evidence: rules.judge(&row), row }).collect()
}

/// The same rules for the markers of hosts that have nothing under them. Having no query, they skip rules 2 and 4.
pub fn decide_hosts(facts: &Facts, settings: &Settings, now: Timestamp, hosts: &[HostDirectory]) -> Vec<Evidence> {
    let rules = Rules::new(facts, settings, now);
    let mut daemons: BTreeMap<&str, Vec<(WriterKey, &Writer)>> = BTreeMap::new();
    for (key, writer) in &facts.watch.writers {
        daemons.entry(writer.host.as_deref().unwrap_or_default()).or_default().push((key.clone(), writer));
    }
    let judge = |HostDirectory { key, host, last_write, .. }: &HostDirectory| {
        let all = daemons.get(host.as_str()).map_or(&[][..], Vec::as_slice);
        let known = all.iter().filter(|(_, writer)| writer.known).cloned().collect();
        let last_write = all.iter().filter_map(|(_, writer)| writer.last_write).fold(*last_write, Ord::max);
        rules.apply(&Case { key, query: None, host: Some(host), last_write, known, writers_last_write: last_write })
    };
    hosts.iter().map(judge).collect()
}

/// Whether the conditions of rule 7 hold, which also means that every coordinator is dead.
pub fn cluster_is_gone(facts: &Facts, settings: &Settings, now: Timestamp) -> bool {
    Rules::new(facts, settings, now).cluster_silence().is_ok()
}

/// Whether a scan is all that stands between any of these rows and a delete.
pub fn awaits_scan<'r>(
    facts: &Facts,
    settings: &Settings,
    now: Timestamp,
    rows: impl IntoIterator<Item = &'r Row>,
) -> bool {
    let rules = Rules::new(facts, settings, now);
    let coordinators_await = matches!(rules.cluster_silence(), Err(NotYet::Needs(Missing::FreshScan)));
    rows.into_iter().any(|row| match rules.judge(row) {
        Evidence::Listed { .. } => coordinators_await,
        evidence => evidence.missing() == Some(&Missing::FreshScan),
    })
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
}

impl<'a> Case<'a> {
    fn of_row(facts: &'a Facts, Row { prefix, last_write, .. }: &'a Row) -> Self {
        let elsewhere = |prefix: &Prefix| facts.watch.writers.get(&WriterKey::of(prefix)?)?.last_write;
        Self {
            key: prefix.key(),
            query: Some(prefix.query()),
            host: facts.watch.host_of(prefix),
            last_write: *last_write,
            known: facts.watch.known_writers(prefix).collect(),
            writers_last_write: elsewhere(prefix).map_or(*last_write, |write| write.max(*last_write)),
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
    coordinators: BTreeSet<WriterKey>,
}

impl<'a> Rules<'a> {
    fn new(facts: &'a Facts, settings: &'a Settings, now: Timestamp) -> Self {
        let census = Census::new(&facts.watch, &facts.controls, settings);
        let coordinators = census.living().iter().map(|(_, living)| living.member.writer_key(settings)).collect();
        Self { facts, settings, now, census, coordinators }
    }

    /// Rule 0 comes before all others: one key that does not fit the layout keeps its whole prefix.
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

    /// Rule 1: an operator holds it, or the reaper is paused.
    fn held(&self, case: &Case) -> Option<Evidence> {
        let controls = &self.facts.controls;
        let hold = controls
            .hold_on(case.query, case.host, self.now)
            .or_else(|| controls.hold_on_alias(&self.facts.aliases, case.key, self.now))
            .map(|hold| Evidence::Hold { at: hold.at, until: hold.until });
        controls.pause.as_ref().map(|pause| Evidence::Paused { at: pause.at }).or(hold)
    }

    /// Rule 2: a coordinator that is not dead last listed its query.
    fn query_running(&self, case: &Case) -> Option<Evidence> {
        let query = case.query?;
        match self.census.lister(query) {
            Some((coordinator, at)) if self.cluster_silence().is_err() => Some(Evidence::Listed { coordinator, at }),
            _ => self.facts.testimony.running.as_ref()?.queries.contains(query).then_some(Evidence::ListedInFile),
        }
    }

    /// Rule 3: it was written within the query grace, or is dated in the future.
    fn recently_written(&self, case: &Case) -> Option<Evidence> {
        let until = after(case.last_write, self.settings.query_grace);
        (self.now < until).then_some(Evidence::Written { at: case.last_write, until })
    }

    /// Rule 4: its writer is known, and its query is absent from two complete censuses taken after its last write.
    fn query_ended(&self, case: &Case) -> Finding {
        let query = case.query.ok_or(NotYet::Inapplicable)?;
        let counted = !case.known.is_empty() && !self.settings.lists_omit_queries || self.settings.lossless;
        match self.census.absence(Some(query), case.last_write) {
            Ok(censuses) if counted => Ok(Evidence::Absent { censuses }),
            _ if self.facts.testimony.running.is_some() => self.absent_from_file(case),
            Ok(_) if !case.known.is_empty() => Err(NotYet::Needs(Missing::WholeList)),
            Ok(_) => Err(NotYet::Inapplicable),
            Err(missing) => Err(NotYet::Needs(missing)),
        }
    }

    /// A query that began after the operator copied the ids is not among them.
    fn absent_from_file(&self, case: &Case) -> Finding {
        let saved = self.facts.testimony.running.as_ref().ok_or(NotYet::Inapplicable)?.saved;
        match saved >= after(case.last_write, self.settings.query_grace) {
            true => Ok(Evidence::AbsentFromFile { saved }),
            false => Err(NotYet::Needs(Missing::NewerFile)),
        }
    }

    /// Rule 5: its writer is known, and has given no sign of life for the host timeout.
    fn host_dead(&self, case: &Case) -> Finding {
        if case.host.is_some_and(|host| self.facts.testimony.dead_hosts.contains(host)) {
            return Ok(Evidence::DeclaredDead);
        }
        let last_sign = case.known.iter().map(|(_, writer)| writer.last_sign.at).max().ok_or(NotYet::Inapplicable)?;
        // Silence alone never kills a coordinator, so it does not free what one wrote either.
        if !self.settings.private_scratch || case.known.iter().any(|(key, _)| self.coordinators.contains(key)) {
            return Err(NotYet::Inapplicable);
        }
        let watch = &self.facts.watch;
        let mut left = Duration::ZERO;
        for (_, writer) in &case.known {
            let heard_lately = watch.silence_of(writer).is_zero();
            left = left
                .max(watch.time_to_live(writer, self.settings).filter(|_| !heard_lately).ok_or(NotYet::Inapplicable)?);
        }
        if !left.is_zero() {
            return Err(NotYet::Until(after(self.now, left)));
        }
        self.no_heartbeat_is_unreadable()?;
        self.quiet(last_sign.max(case.writers_last_write), self.settings.host_timeout)?;
        Ok(Evidence::Silent { last_sign })
    }

    /// Rule 6: as 4, but the writer is unknown and has written nothing under the root for the orphan age.
    fn orphaned(&self, case: &Case) -> Finding {
        if !case.known.is_empty() {
            return Err(NotYet::Inapplicable);
        }
        if let Err(missing) = self.census.absence(case.query, case.last_write) {
            self.absent_from_file(case).map_err(|_| NotYet::Needs(missing))?;
        }
        self.no_other_cluster()?;
        self.quiet(case.writers_last_write, self.settings.orphan_age)?;
        Ok(Evidence::Orphan { last_write: case.writers_last_write })
    }

    /// Rule 7: the cluster has been silent for the cluster timeout, and nobody has written in that time.
    fn cluster_gone(&self, case: &Case) -> Finding {
        if self.facts.testimony.cluster_stopped {
            return Ok(Evidence::DeclaredStopped);
        }
        let silence = self.cluster_silence()?;
        // Our cluster's silence says nothing about another that is known to share the path.
        if case.known.is_empty() {
            self.no_other_cluster()?;
        }
        Ok(silence)
    }

    fn cluster_silence(&self) -> Finding {
        let watch = &self.facts.watch;
        let (Some(timeout), Some(last_heard)) = (self.settings.cluster_timeout, watch.last_heard) else {
            return Err(NotYet::Inapplicable);
        };
        match timeout.saturating_sub(watch.silence) {
            left if left == timeout => return Err(NotYet::Inapplicable),
            Duration::ZERO => self.no_heartbeat_is_unreadable()?,
            left => return Err(NotYet::Until(after(self.now, left))),
        }
        let writes = [watch.last_write, self.facts.scan.and_then(|scan| scan.newest_write)];
        self.quiet(writes.into_iter().flatten().fold(last_heard, Ord::max), timeout)?;
        Ok(Evidence::ClusterSilent { last_heard })
    }

    /// Events get lost, so only a scan that began after `period` had passed shows that nothing was written in it.
    fn quiet(&self, last: Timestamp, period: Duration) -> Result<(), NotYet> {
        let end = after(last, period);
        match self.facts.scan {
            _ if self.now < end => Err(NotYet::Until(end)),
            Some(scan) if scan.started >= end && since(self.now, scan.finished) <= FRESH_SCAN => Ok(()),
            _ => Err(NotYet::Needs(Missing::FreshScan)),
        }
    }

    fn no_heartbeat_is_unreadable(&self) -> Result<(), NotYet> {
        self.census.unreadable().map_or(Ok(()), |missing| Err(NotYet::Needs(missing.clone())))
    }

    fn no_other_cluster(&self) -> Result<(), NotYet> {
        let watch = &self.facts.watch;
        let Some((key, _)) = watch.open_strangers(&self.facts.controls).next() else { return Ok(()) };
        let host = watch.writers.get(key).and_then(|writer| writer.host.as_deref());
        Err(NotYet::Needs(Missing::Resume(host.unwrap_or(key.as_str()).into())))
    }
}

/// Rule 8: keep it, and say what is missing. A scan comes first, since the sweeper can supply that itself.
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
