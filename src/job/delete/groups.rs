//! Chooses the listings that cover the due prefixes: few of them, each small enough to hold.
//!
//! S3 lists by any key prefix, so the rows are split like a trie until what lies under a common key prefix
//! is expected to fit in a page.

use super::target::is_due;
use crate::domain::prefix::common_key_prefix;
use crate::job::report::{Outcome, PrefixReport};

/// Guesses for a row that no listing has sized. The engine has usually emptied a due one; a kept one is in use.
const DUE_GUESS: u64 = 1;
const KEPT_GUESS: u64 = 200;
/// Listings that one unit has under way at once.
const MOST_GROUPS: usize = 8;

/// A group may join any of the last so many units, which fills their batches and keeps the order nearly as it is.
const OPEN_UNITS: usize = 16;

/// One listing.
pub struct PrefixGroup<'p> {
    pub key_prefix: String,
    /// All that are under it, due or not.
    pub prefixes: &'p mut [PrefixReport],
    pub weight: u64,
}

/// Groups that are listed together and share their delete batches.
pub type Unit<'p> = Vec<PrefixGroup<'p>>;

/// `prefixes` are in key order. The oldest work comes first, so that none starves.
pub fn plan(prefixes: &mut [PrefixReport], size: usize) -> Vec<Unit<'_>> {
    let mut groups = cover(prefixes, size as u64);
    groups.sort_by_cached_key(|group| {
        group.prefixes.iter().filter(|prefix| is_due(prefix)).map(|prefix| prefix.row().last_write).min()
    });
    let mut units: Vec<Unit> = Vec::new();
    for group in groups {
        let fits = |unit: &&mut Unit| {
            unit.len() < MOST_GROUPS
                && unit.iter().fold(group.weight, |sum, group| sum.saturating_add(group.weight)) <= size as u64
        };
        match units.iter_mut().rev().take(OPEN_UNITS).rfind(fits) {
            Some(unit) => unit.push(group),
            None => units.push(vec![group]),
        }
    }
    units
}

/// Smaller groups for one that turned out too large.
pub fn split(PrefixGroup { key_prefix, prefixes, .. }: PrefixGroup<'_>) -> Vec<Unit<'_>> {
    branches(prefixes, key_prefix.len()).flat_map(|branch| cover(branch, u64::MAX)).map(|group| vec![group]).collect()
}

fn cover(all: &mut [PrefixReport], size: u64) -> Vec<PrefixGroup<'_>> {
    let (mut groups, mut open) = (Vec::new(), vec![all]);
    while let Some(prefixes) = open.pop() {
        let mut due = prefixes.iter().filter(|prefix| is_due(prefix)).map(PrefixReport::key);
        let Some(first) = due.next() else { continue };
        let key_prefix = common_key_prefix(first, due.next_back().unwrap_or(first)).to_owned();
        let start = prefixes.partition_point(|prefix| prefix.key() < key_prefix.as_str());
        let length = prefixes[start..].partition_point(|prefix| prefix.key().starts_with(&key_prefix));
        let prefixes = &mut prefixes[start..][..length];
        match prefixes.iter().map(weight).fold(0, u64::saturating_add) {
            weight if weight <= size || length == 1 => groups.push(PrefixGroup { key_prefix, prefixes, weight }),
            _ => open.extend(branches(prefixes, key_prefix.len()).rev()),
        }
    }
    groups
}

fn weight(prefix: &PrefixReport) -> u64 {
    let notes = &prefix.row().notes;
    // It may be a table of any size, and stays for good: no listing of its neighbours should pass through it.
    if notes.unexpected_key.is_some() {
        return u64::MAX;
    }
    match (&prefix.outcome, notes.size) {
        (Outcome::Deleted | Outcome::AlreadyEmpty, _) => 0,
        (_, Some(size)) => size.objects.max(1),
        (Outcome::Unfinished, None) => DUE_GUESS,
        (_, None) => KEPT_GUESS,
    }
}

/// Cuts prefixes that share their first `shared` bytes wherever the next character changes.
fn branches(prefixes: &mut [PrefixReport], shared: usize) -> impl DoubleEndedIterator<Item = &mut [PrefixReport]> {
    let next = move |prefix: &PrefixReport| prefix.key().get(shared..).and_then(|rest| rest.chars().next());
    prefixes.chunk_by_mut(move |a, b| next(a) == next(b))
}
