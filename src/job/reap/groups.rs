//! Chooses the listings that cover the due prefixes: few of them, each small enough to hold.
//!
//! S3 lists by any beginning of a key, so the rows are split like a trie until what lies under a common beginning
//! is expected to fit in a page.

use std::ops::Range;

use crate::domain::row::Row;

/// Guesses for a row that no listing has sized. The engine has usually emptied a due one; a kept one is in use.
const DUE_GUESS: u64 = 1;
const KEPT_GUESS: u64 = 200;
/// Listings that one worker has under way at once.
const MOST_GROUPS: usize = 8;

/// One listing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Group {
    pub prefix: String,
    /// The positions of the rows under it, due or not.
    pub rows: Range<usize>,
    pub weight: u64,
}

/// Groups that are listed together and share their delete batches.
pub type Unit = Vec<Group>;

/// `rows` are in key order, each with whether it is due. The oldest work comes first, so that none starves.
pub fn plan(rows: &[(&Row, bool)], size: usize) -> Vec<Unit> {
    let mut groups = cover(rows, 0..rows.len(), size as u64);
    groups.sort_by_cached_key(|group| {
        rows[group.rows.clone()].iter().filter(|(_, due)| *due).map(|(row, _)| row.last_write).min()
    });
    let mut units: Vec<Unit> = Vec::new();
    for group in groups {
        let fits = |unit: &&mut Unit| {
            unit.len() < MOST_GROUPS
                && unit.iter().chain([&group]).fold(0, |sum: u64, group| sum.saturating_add(group.weight))
                    <= size as u64
        };
        match units.last_mut().filter(fits) {
            Some(unit) => unit.push(group),
            None => units.push(vec![group]),
        }
    }
    units
}

/// Smaller groups for one that turned out too large. `rows` are its own, and `start` is the position of the first.
pub fn split(rows: &[(&Row, bool)], start: usize, beginning: &str) -> Vec<Unit> {
    let groups = branches(rows, 0..rows.len(), beginning).into_iter().flat_map(|branch| cover(rows, branch, u64::MAX));
    groups.map(|group| vec![Group { rows: start + group.rows.start..start + group.rows.end, ..group }]).collect()
}

fn cover(rows: &[(&Row, bool)], all: Range<usize>, size: u64) -> Vec<Group> {
    let key = |at: usize| rows[at].0.prefix.key();
    let (mut groups, mut open) = (Vec::new(), vec![all]);
    while let Some(range) = open.pop() {
        let mut due = range.clone().filter(|&at| rows[at].1);
        let Some(first) = due.next() else { continue };
        let Some(last) = due.next_back() else {
            groups.push(Group { prefix: key(first).into(), rows: first..first + 1, weight: weight(rows[first]) });
            continue;
        };
        let beginning = common_beginning(key(first), key(last));
        let outside = |at: &usize| !key(*at).starts_with(beginning);
        let under = (range.start..first).rfind(outside).map_or(range.start, |at| at + 1)
            ..(last..range.end).find(outside).unwrap_or(range.end);
        match rows[under.clone()].iter().map(|&row| weight(row)).fold(0, u64::saturating_add) {
            weight if weight <= size => groups.push(Group { prefix: beginning.into(), rows: under, weight }),
            _ => open.extend(branches(rows, under, beginning).into_iter().rev()),
        }
    }
    groups
}

fn weight((row, due): (&Row, bool)) -> u64 {
    // It may be a table of any size, and stays for good: no listing of its neighbours should pass through it.
    if row.notes.misfit.is_some() {
        return u64::MAX;
    }
    row.notes.size.map_or(if due { DUE_GUESS } else { KEPT_GUESS }, |size| size.objects.max(1))
}

/// Cuts a range of rows that share `beginning` wherever the next character changes.
fn branches(rows: &[(&Row, bool)], range: Range<usize>, beginning: &str) -> Vec<Range<usize>> {
    let next = |row: &Row| row.prefix.key().get(beginning.len()..).and_then(|rest| rest.chars().next());
    let mut start = range.start;
    let runs = rows[range].chunk_by(|a, b| next(a.0) == next(b.0));
    runs.map(|run| {
        start += run.len();
        start - run.len()..start
    })
    .collect()
}

pub fn common_beginning<'k>(a: &'k str, b: &str) -> &'k str {
    &a[..a.floor_char_boundary(a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count())]
}
