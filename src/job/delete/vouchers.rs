//! The order of the work where some keys vouch for others, as Trino's `committed` does.
//!
//! Data that is missing beside its voucher gives wrong rows with no error, and a missing voucher fails the query. So a
//! query goes whole or not at all, and all its vouchers go, in every root, before any of its data. A delete that is
//! wrong then fails the query, wherever it is broken off.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::Pass;
use super::site::SiteWork;
use crate::domain::id::QueryId;
use crate::job::report::{Outcome, PrefixReport};
use crate::ledger::Ledger;

/// In prefixes. Each wave is twice the last, so a deadline breaks off no more work than was finished before it, and
/// a large root is listed only a few times.
const FIRST_WAVE: usize = 2000;
/// A wave that is broken off needs an `unfinished` record for each prefix, in the seconds that a function has left then.
const LAST_WAVE_BEFORE_A_DEADLINE: usize = 8000;

/// The places of a query's due prefixes: a root's index, and the prefix's in that root.
type QueryPlaces = Vec<(usize, usize)>;

pub async fn delete_whole_queries<L: Ledger>(site: &mut SiteWork<'_, L>) {
    let mut queries = whole_queries(site).into_iter().peekable();
    // Each wave lists its prefixes among those of other queries. A dry run breaks nothing off, and needs only one.
    let mut room = if site.roots[0].reaper.site.is_dry_run() { usize::MAX } else { FIRST_WAVE };
    while queries.peek().is_some() && !site.must_stop() {
        let (mut wave, mut prefixes) = (Vec::new(), 0);
        while let Some(query) = queries.next_if(|_| prefixes < room) {
            prefixes += query.len();
            wave.push(query);
        }
        delete_wave(site, wave).await;
        let has_deadline = site.roots[0].reaper.stop.deadline.is_some();
        room = room.saturating_mul(2).min(if has_deadline { LAST_WAVE_BEFORE_A_DEADLINE } else { usize::MAX });
    }
}

/// The queries of which every prefix may go, the oldest first. The others' are noted in the report.
fn whole_queries<L: Ledger>(site: &mut SiteWork<'_, L>) -> Vec<QueryPlaces> {
    let mut due: BTreeMap<QueryId, (Timestamp, QueryPlaces)> = BTreeMap::new();
    let mut staying = BTreeSet::new();
    for (root_index, root) in site.roots.iter().enumerate() {
        for (index, prefix) in root.prefixes.iter().enumerate() {
            let (query, written) = (prefix.row().prefix.query().clone(), prefix.row().last_write);
            match prefix.outcome {
                Outcome::Unfinished => due.entry(query).or_insert((written, Vec::new())).1.push((root_index, index)),
                Outcome::AlreadyRecorded => {}
                _ if prefix.progress.has_no_vouchers => {}
                _ => _ = staying.insert(query),
            }
        }
        let unjudged = root.unjudged.iter().flatten().filter_map(|key| root.reaper.scope.prefix_of(key));
        staying.extend(unjudged.map(|prefix| prefix.query().clone()));
    }
    let knows_all_roots = site.roots.iter().all(|root| root.unjudged.is_some());
    let mut whole = Vec::new();
    for (query, (written, places)) in due {
        if knows_all_roots && !staying.contains(&query) {
            whole.push((written, places));
        } else {
            hold_back(site, &places);
        }
    }
    whole.sort_unstable();
    whole.into_iter().map(|(_, places)| places).collect()
}

async fn delete_wave<L: Ledger>(site: &mut SiteWork<'_, L>, mut wave: Vec<QueryPlaces>) {
    if site.roots[0].reaper.site.is_dry_run() {
        return pass(site, Pass::Delete, &wave, |_| true).await;
    }
    // A query is lost with its first voucher, so one that the limit would stop must keep them all.
    if site.has_daily_limit() {
        pass(site, Pass::Measure, &wave, |prefix| prefix.row().notes.size.is_none()).await;
        // A prefix that is still due has something in it, once it has been measured.
        let is_measured =
            |prefix: &PrefixReport| prefix.outcome == Outcome::Unfinished && prefix.progress.size.objects > 0;
        wave = ready(site, wave, |prefix| prefix.progress.has_no_vouchers || is_measured(prefix));
        let bytes =
            |query| prefixes_of(site, query).map(|prefix| prefix.progress.size.bytes).fold(0, u64::saturating_add);
        let sizes: Vec<u64> = wave.iter().map(bytes).collect();
        let mut fits = site.afford(&sizes).await.into_iter();
        wave.retain(|_| fits.next() == Some(true));
    }
    pass(site, Pass::Vouchers, &wave, |prefix| !prefix.progress.has_no_vouchers).await;
    wave = ready(site, wave, |prefix| prefix.progress.has_no_vouchers);
    pass(site, Pass::Delete, &wave, |_| true).await;
}

/// The queries of which every prefix `is_ready`. Another is held back if a prefix of its has failed or is now kept, and
/// otherwise only waits for the next sweep.
fn ready<L>(
    site: &SiteWork<'_, L>,
    mut queries: Vec<QueryPlaces>,
    is_ready: impl Fn(&PrefixReport) -> bool,
) -> Vec<QueryPlaces> {
    for query in queries.extract_if(.., |query| !prefixes_of(site, query).all(&is_ready)) {
        if prefixes_of(site, &query).any(|prefix| !is_ready(prefix) && prefix.outcome != Outcome::Unfinished) {
            hold_back(site, &query);
        }
    }
    queries
}

fn prefixes_of<'s, L>(site: &'s SiteWork<'_, L>, query: &'s QueryPlaces) -> impl Iterator<Item = &'s PrefixReport> {
    query.iter().map(|&(root, index)| &site.roots[root].prefixes[index])
}

fn hold_back<L>(site: &SiteWork<'_, L>, query: &QueryPlaces) {
    for (&(root, _), prefix) in query.iter().zip(prefixes_of(site, query)) {
        if prefix.outcome == Outcome::Unfinished {
            site.roots[root].report.borrow_mut().held_back.insert(prefix.row().prefix.query().clone());
        }
    }
}

/// One pass over those prefixes of these queries that `takes_part`.
async fn pass<L: Ledger>(
    site: &mut SiteWork<'_, L>,
    pass: Pass,
    queries: &[QueryPlaces],
    takes_part: impl Fn(&PrefixReport) -> bool,
) {
    for prefix in site.roots.iter_mut().flat_map(|root| &mut root.prefixes) {
        prefix.progress.waits = true;
    }
    for &(root, index) in queries.iter().flatten() {
        let prefix = &mut site.roots[root].prefixes[index];
        prefix.progress.waits = !takes_part(prefix);
    }
    site.pass(pass).await;
}
