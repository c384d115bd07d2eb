//! The one-shot sweep: the stack's steps, once, over a ledger in memory.
//!
//! It has no earlier rounds to go by, so it polls both before and after its scan. All roots are decided before the
//! first delete, and the rules' clock stops then, since nobody goes on observing the cluster.

use std::cell::Cell;

use jiff::Timestamp;

use self::checks::Censuses;
pub use self::checks::Halt;
use super::delete::{Decided, Extent, Limit, Terms};
use super::listing::Recent;
use super::orders::{Borrowed, Orders, Overseer};
use super::poll::ask;
use super::scan::{Progress, Purpose, Scanned};
use super::{Observer, Reaper, Stop};
use crate::clock::{Clock, ManualClock};
use crate::domain::facts::{Facts, Scan};
use crate::domain::liveness::{Liveness, Word};
use crate::domain::prefix::{Prefix, Root};
use crate::domain::rules::decide;
use crate::domain::verdict::Verdict;
use crate::engine::{Cluster, Question};
use crate::ledger::memory::MemoryLedger;
use crate::ledger::{Ledger, update};
use crate::report::{Report, RootReport};
use crate::site::Site;
use crate::store::{Store, StoreError};

mod checks;

/// What a sweep works with.
#[derive(Clone, Copy)]
pub struct Ports<'a> {
    /// One for each of the site's roots.
    pub stores: &'a [&'a dyn Store],
    pub cluster: Option<&'a dyn Cluster>,
    pub clock: &'a dyn Clock,
    pub stop: &'a Stop,
    pub observer: &'a dyn Observer,
}

/// What the operator says, has approved and has ordered.
pub struct Operator<'a> {
    pub word: &'a Word,
    /// Narrows what is deleted, by root, key and what is there.
    pub chosen: &'a dyn Fn(&Root, &str, Extent) -> bool,
    pub stack: Option<&'a dyn Overseer>,
}

type Scans = Vec<Result<Scanned, StoreError>>;

pub async fn sweep(site: &Site, ports: Ports<'_>, operator: Operator<'_>) -> Result<Report, Halt> {
    let (Ports { stores, clock, stop, observer, .. }, ledger) = (ports, &MemoryLedger::default());
    let reaper = |(scope, &store)| Reaper { site, scope, store, ledger, clock, stop, observer };
    let reapers: Vec<_> = site.scopes().zip(stores).map(reaper).collect();
    let (word, settings) = (operator.word, &site.settings);

    let mut liveness = Liveness::new(&site.scope);
    liveness.observe_word(word.clone());
    ledger.save(&liveness, 0).await?;
    let mut censuses = Censuses::default();
    take_census(site, ports, ledger, &Scans::new(), &mut censuses).await?;
    checks::word_against_cluster(word, &ledger.load().await?.value, &censuses)?;

    let (started, mut scans, mut recents) = (clock.now(), Scans::new(), Vec::new());
    for reaper in &reapers {
        let mut recent = Recent::new(clock.now(), site.options.hold_limit, reapers.len());
        scans.push(scan(reaper, started, &mut recent).await?);
        recents.push(recent);
    }
    // The first census could not confirm queries that the scan had yet to find, nor ask a coordinator that came later.
    if take_census(site, ports, ledger, &scans, &mut censuses).await? && censuses.gaps.is_empty() {
        take_census(site, ports, ledger, &scans, &mut censuses).await?;
    }
    let (at, mut liveness) = (clock.now(), ledger.load::<Liveness>().await?.value);
    checks::word_against_cluster(word, &liveness, &censuses)?;
    let newest_write = scans.iter().flatten().filter_map(|found| found.newest_write).max();
    checks::word_against_writes(word, newest_write, settings, at)?;
    // Again, for the writers that only a later census has made known.
    for (scope, found) in site.scopes().zip(&scans) {
        let writes = found.iter().flat_map(|found| &found.rows).map(|row| (&row.prefix, row.last_write));
        liveness.note_writes(&scope.root, writes, at, settings);
    }
    let doubts = checks::clusters(word, &liveness, site.scopes().zip(&scans))?;
    // A root that could not be listed may hide a writer's latest write.
    let scan = scans.iter().all(Result::is_ok).then_some(Scan { started, finished: at, newest_write });

    let (mut roots, mut work, mut due) = (Vec::new(), Vec::new(), 0_u64);
    for ((reaper, found), recent) in reapers.iter().zip(scans).zip(recents) {
        let (root, error) = (&reaper.scope.root, found.as_ref().err().cloned());
        let Scanned { rows, hosts, foreign, .. } = found.unwrap_or_default();
        let orders = Borrowed::new(operator.stack.filter(|_| error.is_none()), root, &rows);
        let controls = orders.controls().await?;
        let aliases = if controls.holds.is_empty() { Default::default() } else { orders.aliases(clock.now()).await? };
        let facts = Facts { liveness: liveness.for_root(root), controls, aliases, scan, ..Facts::default() };
        let verdicts = decide(&facts, settings, at, rows);
        let rows = verdicts.iter().filter(|verdict| verdict.deletes()).map(Verdict::row);
        let chosen = rows.filter(|row| (operator.chosen)(root, row.prefix.key(), Extent::of(row)));
        due = chosen.fold(due, |sum, row| sum.saturating_add(Extent::of(row).size.bytes));
        work.push(error.is_none().then_some((Decided { facts, verdicts, hosts, recent }, orders)));
        roots.push(RootReport { root: root.clone(), error, foreign, deletes: Default::default() });
    }
    let too_much = checks::limit(site, due)?;

    let (left, rules_clock) = (site.options.max_delete_bytes.map(Cell::new), &ManualClock::new(at));
    // One after the other, since roots may share a bucket and so its request rate.
    for ((reaper, work), swept) in reapers.iter().zip(work).zip(&mut roots) {
        let Some((decided, orders)) = work else { continue };
        let chosen = &|key: &str, extent| (operator.chosen)(&reaper.scope.root, key, extent);
        let terms = Terms { orders: &orders, chosen, rules_clock };
        swept.deletes = reaper.delete(decided, terms, left.as_ref().map(Limit::Run)).await;
    }

    let mut report = Report::new(at, site.is_dry_run(), roots, liveness.hosts_of_writers());
    report.errors = checks::errors(&censuses, &doubts, &report.roots);
    report.health.census_gaps = censuses.gaps.into_iter().collect();
    report.warnings.extend(too_much);
    report.warnings.extend(stores.iter().flat_map(|store| store.warnings()).chain(doubts.unproven));
    Ok(report)
}

/// Says whether another one may show more.
async fn take_census(
    site: &Site,
    Ports { stores, cluster, clock, .. }: Ports<'_>,
    ledger: &MemoryLedger,
    scans: &Scans,
    censuses: &mut Censuses,
) -> Result<bool, Halt> {
    let Some(cluster) = cluster else { return Ok(false) };
    let rows = scans.iter().flatten().flat_map(|root| &root.rows).filter(|_| cluster.filters_its_list());
    let tracked = rows.map(|row| row.prefix.query().clone()).collect();
    let question =
        Question { tracked, root: (stores.len() == 1).then(|| site.scope.root.clone()), ..Question::default() };
    let (round, liveness) = ask(cluster, question, ledger, &site.scope, &site.settings, clock).await?;
    let census = liveness.census(&Default::default(), &site.settings);
    // Whether it is the right cluster is judged after the scan, whose keys may prove it.
    censuses.gaps.extend(census.unanswered(clock.now()));
    for failure in round.failures {
        if !censuses.failures.contains(&failure) {
            censuses.failures.push(failure);
        }
    }
    Ok(census.lacks_a_second_list() || cluster.filters_its_list())
}

/// The rows go straight to the rules: no later round would read them from the ledger.
async fn scan(
    reaper: &Reaper<'_, MemoryLedger>,
    started: Timestamp,
    recent: &mut Recent,
) -> Result<Result<Scanned, StoreError>, Halt> {
    let Reaper { site, scope, ledger, clock, stop, .. } = *reaper;
    let scanned = {
        // What may be due is measured now, since the limit on bytes is checked before the first delete.
        let known = ledger.load::<Liveness>().await?.value;
        let census = known.census(&Default::default(), &site.settings);
        let measures = &|prefix: Option<&Prefix>| {
            prefix.is_none_or(|prefix| census.listing(prefix.query()).is_none())
                || known.may_prove_silence(prefix, started, &site.settings)
        };
        reaper.scan(Progress::new(scope, clock.now()), stop, Purpose { measures, recent: Some(recent) }).await
    };
    let findings = match scanned {
        Ok(findings) => findings,
        Err(error) => return Ok(Err(error)),
    };
    let now = clock.now();
    findings.progress.finish(now).ok_or(Halt::Stopped)?;
    reaper.check_clock().map_err(Halt::Refused)?;
    let note = async |liveness: &mut Liveness| {
        liveness.note_writes(&scope.root, findings.first_writes(), now, &site.settings);
        findings.last_writes().for_each(|(prefix, written)| liveness.note_write(&scope.root, prefix, written, now));
        Ok(())
    };
    update(ledger, note).await?;
    Ok(Ok(findings.into_scanned()))
}
