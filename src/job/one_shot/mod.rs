//! The one-shot sweep: the stack's steps, once, over a ledger in memory.
//!
//! It may have no earlier rounds to go by, so it polls both before and after its scan. All roots are decided before the
//! first delete, and the rules' clock stops then, since nobody goes on observing the cluster.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use self::checks::Censuses;
pub use self::checks::{Halt, limit as check_limit};
use super::delete::{Decided, Extent, Limit, NextTurn, Terms, delete};
use super::listing::{Recent, measure};
use super::observe::note_rows;
use super::orders::{Borrowed, ObeyedStacks, Orders};
use super::poll::Poller;
use super::scan::{Progress, Purpose, ScanRun, Scanned};
use super::{Observer, Reaper, Stop};
use crate::domain::confirming::staying_anyway;
use crate::domain::controls::{Aliases, Controls};
use crate::domain::facts::{Facts, Scan};
use crate::domain::id::QueryId;
use crate::domain::liveness::{Liveness, OperatorClaims};
use crate::domain::prefix::{Prefix, Root, Scope};
use crate::domain::row::Row;
use crate::domain::rules::decide;
use crate::domain::time::since;
use crate::domain::verdict::Verdict;
use crate::domain::writes::Writes;
use crate::engine::{Cluster, Question};
use crate::job::clock::{Clock, ManualClock};
use crate::job::report::{Report, RootReport};
use crate::ledger::memory::MemoryLedger;
use crate::ledger::{Ledger, update};
use crate::parallel::{self, AT_ONCE};
use crate::site::Site;
use crate::store::{BucketInfo, Depth, Store, StoreError};

mod checks;
pub mod claims;
mod findings;

/// What a sweep works with.
#[derive(Clone, Copy)]
pub struct Ports<'a> {
    /// One for each of the site's roots.
    pub stores: &'a [&'a dyn Store],
    pub cluster: Option<&'a dyn Cluster>,
    /// What earlier rounds of this process have heard.
    pub memory: &'a MemoryLedger,
    pub clock: &'a dyn Clock,
    pub stop: &'a Stop,
    pub observer: &'a dyn Observer,
    pub limits: &'a RunLimits,
}

/// What holds for all the sites of a run together.
pub struct RunLimits {
    bytes_left: Cell<u64>,
    next_turn: NextTurn,
}

impl RunLimits {
    pub fn new(most_bytes: Option<u64>) -> Self {
        Self { bytes_left: most_bytes.unwrap_or(u64::MAX).into(), next_turn: NextTurn::default() }
    }

    pub fn bytes_left(&self) -> u64 {
        self.bytes_left.get()
    }
}

/// What the operator says, has approved and has ordered.
pub struct Operator<'a, L> {
    pub claims: &'a OperatorClaims,
    /// Narrows what is deleted, by root, key and what is there.
    pub chosen: &'a dyn Fn(&Root, &str, Extent) -> bool,
    pub stack: Option<&'a ObeyedStacks<L>>,
}

type Scans = Vec<Result<Scanned, StoreError>>;
/// The queries that had written when the file of running queries was saved, and that it lacks.
type Unlisted = BTreeMap<QueryId, Timestamp>;

pub async fn sweep(site: &Site, ports: Ports<'_>, operator: Operator<'_, impl Ledger>) -> Result<Report, Halt> {
    let Ports { stores, memory: ledger, clock, stop, observer, .. } = ports;
    let reaper = |(scope, &store)| Reaper { site, scope, store, ledger, clock, stop, observer };
    let reapers: Vec<_> = site.scopes().zip(stores).map(reaper).collect();
    // A scan may take longer than the query grace, so the claims are held against every sign since just before them.
    let (settings, spoken) = (&site.settings, clock.now());

    let mut censuses = Censuses::default();
    take_census(site, ports, Question { asks_executors: true, ..Question::default() }, &mut censuses).await?;
    let known = Facts { liveness: ledger.load().await?.value, ..Facts::default() };
    claims::check(operator.claims, &known.census(&site.scope.root, settings, spoken), &censuses.failures)?;

    let (started, mut scans, mut unlisted) = (clock.now(), Scans::new(), Unlisted::new());
    let mut recents =
        Vec::from_iter(reapers.iter().map(|_| Recent::new(started, site.options.hold_limit, reapers.len())));
    let runs = reapers.iter().zip(&mut recents).map(|(reaper, recent)| scan(reaper, &known, recent));
    for (reaper, run) in reapers.iter().zip(parallel::all(AT_ONCE, runs).await) {
        match run {
            Ok(run) => scans.push(Ok(finish_scan(reaper, run, operator.claims, &mut unlisted)?)),
            // One root's trouble holds up no other.
            Err(error) => scans.push(Err(error)),
        }
    }
    drop(known);
    // The first census could not confirm queries that the scan had yet to find, nor ask a coordinator that came later.
    for _ in 0..2 {
        let question = question_about(&scans, site, ports, operator.claims).await?;
        if !take_census(site, ports, question, &mut censuses).await? {
            break;
        }
    }
    let mut facts = gather_facts(site, ports, &scans, started).await?;
    let at = facts.read_at;
    claims::check(operator.claims, &facts.census(&site.scope.root, settings, spoken), &censuses.failures)?;
    let (whole, cut_off_ids) = claims::with_whole_ids(operator.claims, &queries_in(&scans));
    claims::check_writes(&whole, &scans, &unlisted, &facts.writes, settings, spoken)?;
    facts.claims = claims::beside_stack(&whole, operator.stack, &mut facts.writes, spoken, clock.now()).await?.into();
    let doubts = checks::clusters(&facts, site, &scans)?;

    let mut terms = Vec::new();
    for (Scope { root, .. }, found) in site.scopes().zip(&scans) {
        let orders = Borrowed::new(operator.stack.filter(|_| found.is_ok()), root, rows_of(found));
        terms.push((orders, move |key: &str, extent| (operator.chosen)(root, key, extent)));
    }
    let is_quiet = facts.writes.newest.is_none_or(|newest| since(at, newest) >= settings.timeouts.query_grace);
    let is_asleep = site.options.sleeps && ports.cluster.is_some() && !censuses.has_answer && is_quiet;
    let rules_clock = &ManualClock::new(at);
    let (mut roots, mut decided, mut due) = (Vec::new(), Vec::new(), 0_u64);
    let read =
        reapers.iter().zip(&scans).zip(&terms).map(|((reaper, found), (orders, _))| read_terms(reaper, found, orders));
    let read = parallel::try_all(AT_ONCE, read).await?;
    for ((((reaper, found), recent), (orders, chosen)), read) in
        reapers.iter().zip(scans).zip(recents).zip(&terms).zip(read)
    {
        let (root, error) = (&reaper.scope.root, found.as_ref().err().cloned());
        let Scanned { rows, hosts, foreign, .. } = found.unwrap_or_default();
        let bucket;
        (facts.controls, facts.aliases, bucket) = read;
        let verdicts = decide(&facts, root, settings, at, rows);
        for row in verdicts.iter().filter(|verdict| verdict.deletes()).map(Verdict::row) {
            if chosen(row.prefix.key(), Extent::of(row)) {
                due = due.saturating_add(Extent::of(row).size.bytes);
            }
        }
        let terms = Terms { orders, chosen, rules_clock };
        let (orders, unjudged) = ((facts.controls.clone(), facts.aliases.clone()), error.is_none().then(Vec::new));
        decided.push(Decided { reaper, terms, orders, verdicts, unjudged, hosts, recent });
        roots.push(RootReport { error, foreign, bucket, ..RootReport::new(root.clone()) });
    }
    let too_much = checks::limit(site.options.max_delete_bytes, due, site.is_dry_run())?;

    let (left, writers_hosts) =
        (Cell::new(site.options.max_delete_bytes.unwrap_or(u64::MAX)), facts.liveness.hosts_of_writers());
    let (limit, next_turn) = (Limit::Run([&left, &ports.limits.bytes_left]), ports.limits.next_turn.clone());
    for (root, deletes) in roots.iter_mut().zip(delete(decided, facts, Some(limit), next_turn).await) {
        root.deletes = deletes;
    }

    let mut report = Report::new(at, site.is_dry_run(), roots, writers_hosts);
    report.findings = findings::of_one_shot(&report, &censuses.gaps, &censuses.failures, &doubts.contradicted);
    findings::add_futility(&mut report, site, &doubts.of_empty_roots);
    if is_asleep {
        findings::excuse_sleep(&mut report, site);
    }
    report.warnings.extend(report.partly_deleted().into_iter().chain(cut_off_ids).chain(too_much));
    report.warnings.extend(checks::locked_buckets(&report.roots));
    report.warnings.extend(stores.iter().flat_map(|store| store.warnings()).chain(doubts.unproven));
    Ok(report)
}

/// Any key, version or upload with parts.
pub async fn holds_anything(store: &dyn Store, root: &Root) -> Result<bool, StoreError> {
    if !measure(store, store.uploads(root.path(), None).await?.entries, |_| false).await?.is_empty() {
        return Ok(true);
    }
    let mut from = None;
    loop {
        let page = store.list(root.path(), Depth::All, from.as_ref()).await?;
        if !page.entries.is_empty() || page.next.is_none() {
            return Ok(!page.entries.is_empty());
        }
        from = page.next;
    }
}

fn rows_of(found: &Result<Scanned, StoreError>) -> &[Row] {
    found.as_ref().map_or(&[], |found| &found.rows)
}

/// The orders that bind in a root, and what its bucket does with versions.
async fn read_terms(
    reaper: &Reaper<'_, MemoryLedger>,
    found: &Result<Scanned, StoreError>,
    orders: &impl Orders,
) -> Result<(Controls, Arc<Aliases>, BucketInfo), Halt> {
    let controls = orders.controls().await?;
    let aliases = if controls.orders.holds.is_empty() { Arc::default() } else { orders.aliases().await? };
    let bucket = if rows_of(found).is_empty() { BucketInfo::default() } else { reaper.store.bucket_info().await };
    Ok((controls, aliases, bucket))
}

fn queries_in(scans: &Scans) -> BTreeSet<QueryId> {
    scans.iter().flat_map(rows_of).map(|row| row.prefix.query().clone()).collect()
}

async fn question_about(
    scans: &Scans,
    site: &Site,
    ports: Ports<'_>,
    claims: &OperatorClaims,
) -> Result<Question, Halt> {
    let mut question = Question { tracked: queries_in(scans), ..Question::default() };
    if ports.cluster.is_some_and(Cluster::filters_its_list) {
        let (liveness, now) = (ports.memory.load::<Liveness>().await?.value, ports.clock.now());
        question.staying = staying_anyway(scans.iter().flat_map(rows_of), &liveness, claims, &site.settings, now);
    }
    Ok(question)
}

/// Says whether another one may show more.
async fn take_census(site: &Site, ports: Ports<'_>, question: Question, censuses: &mut Censuses) -> Result<bool, Halt> {
    let Ports { cluster: Some(cluster), memory, clock, .. } = ports else { return Ok(false) };
    let roots: Vec<&Root> = site.scopes().map(|scope| &scope.root).collect();
    let poller = Poller { cluster, engine: site.engine.name, roots: &roots, settings: &site.settings, clock };
    let (round, liveness) = poller.ask(question, memory).await?;
    let facts = Facts { liveness, ..Facts::default() };
    let census = facts.census(&site.scope.root, &site.settings, clock.now());
    // Whether it is the right cluster is judged after the scan, whose keys may prove it.
    censuses.gaps.extend(census.unanswered());
    let has_list = round.heartbeats.iter().any(|heartbeat| heartbeat.queries.is_some());
    censuses.has_answer |= !round.heartbeats.is_empty() || round.failures.iter().any(|failure| !failure.silent);
    for failure in round.failures {
        if !censuses.failures.contains(&failure) {
            censuses.failures.push(failure);
        }
    }
    Ok(has_list && (census.lacks_a_second_list() || cluster.filters_its_list()))
}

async fn scan(reaper: &Reaper<'_, MemoryLedger>, known: &Facts, recent: &mut Recent) -> Result<ScanRun, StoreError> {
    let Reaper { site, scope, clock, stop, .. } = *reaper;
    // What may be due is measured now, since the limit on bytes is checked before the first delete.
    let census = known.census(&scope.root, &site.settings, clock.now());
    recent.pass_over(known.running(&census));
    let measures = &|prefix: Option<&Prefix>| prefix.is_none() || census.needs_date_of(prefix);
    reaper.scan(Progress::new(scope, clock.now()), stop, Purpose { measures, recent: Some(recent) }).await
}

/// The rows go straight to the rules: no later round would read them from the ledger.
fn finish_scan(
    reaper: &Reaper<'_, MemoryLedger>,
    run: ScanRun,
    claims: &OperatorClaims,
    unlisted: &mut Unlisted,
) -> Result<Scanned, Halt> {
    run.progress.finish(reaper.clock.now()).ok_or(Halt::Stopped)?;
    reaper.check_clock().map_err(Halt::Refused)?;
    if let Some(file) = &claims.running {
        let earlier =
            run.first_writes().filter(|&(prefix, at)| at < file.saved && !file.queries.contains(prefix.query()));
        unlisted.extend(earlier.map(|(prefix, at)| (prefix.query().clone(), at)));
    }
    Ok(run.into_scanned())
}

async fn gather_facts(site: &Site, ports: Ports<'_>, scans: &Scans, started: Timestamp) -> Result<Facts, Halt> {
    let now = ports.clock.now();
    let newest_write = scans.iter().flatten().filter_map(|found| found.newest_write).max();
    // A root that could not be listed may hide a writer's latest write.
    let scan = scans.iter().all(Result::is_ok).then_some(Scan { started, finished: now, newest_write });
    let rows: Vec<_> = site.scopes().zip(scans).map(|(scope, found)| (&scope.root, rows_of(found))).collect();
    let mut writes = Writes::default();
    let note = async |liveness: &mut Liveness| {
        liveness.bind(site.engine.name, rows.iter().map(|&(root, _)| root));
        writes = note_rows(liveness, site, &rows, scan, &Controls::default(), now);
        Ok(())
    };
    let liveness = update(ports.memory, note).await?;
    // No row outlasts this round, and the engine may remove the files before the next.
    let remember = async |liveness: &mut Liveness| {
        liveness.remember(writes.clone());
        Ok(())
    };
    update(ports.memory, remember).await?;
    Ok(Facts { liveness, writes, scan, read_at: now, ..Facts::default() })
}
