//! The steps that need no store and no ledger, each alone. `job::tests` has them together.

use super::erase::next_batch;
use super::groups::{plan, split};
use super::list::share_out;
use crate::domain::row::Row;
use crate::domain::rules::decide;
use crate::domain::tests::{minute, scope};
use crate::report::{Outcome, PrefixReport};
use crate::store::{Entry, Kind};

/// Of these queries, all but `live` are due.
fn prefixes(queries: &[&str]) -> Vec<PrefixReport> {
    let rows =
        queries.iter().map(|query| Row::new(scope().prefix_of(&format!("root/h/e/{query}/")).unwrap(), minute(0)));
    let verdicts = decide(&Default::default(), &Default::default(), minute(0), rows).into_iter().zip(queries);
    let outcome = |query| if query == "live" { Outcome::Kept } else { Outcome::Unfinished };
    verdicts.map(|(verdict, &query)| PrefixReport::new(verdict, outcome(query))).collect()
}

fn entries(names: &[&str]) -> Vec<Entry> {
    let kind = Kind::Object { version: None };
    names
        .iter()
        .map(|name| Entry { key: format!("root/h/e/{name}"), kind: kind.clone(), bytes: 1, written: None })
        .collect()
}

#[test]
fn a_group_that_is_split_leaves_out_what_is_kept() {
    let mut prefixes = prefixes(&["a1", "a2", "live", "z"]);
    let whole = plan(&mut prefixes, 1000).remove(0).remove(0);
    assert_eq!((&*whole.beginning, whole.prefixes.len()), ("root/h/e/", 4));
    let parts = Vec::from_iter(split(whole).into_iter().flatten().map(|group| group.beginning));
    assert_eq!(parts, ["root/h/e/a", "root/h/e/z/"]);
}

#[test]
fn only_a_due_prefix_gets_entries_and_only_its_own_and_a_batch_is_filled_across_prefixes() {
    let mut prefixes = prefixes(&["a", "live", "z"]);
    let mut targets = share_out(&mut prefixes, entries(&["0", "a/1", "a1/1", "live/1", "z/1", "z/2"]), minute(0));
    assert_eq!(Vec::from_iter(targets.iter().map(|target| target.tally.size.objects)), [1, 1, 2]);
    let mut waiting = Vec::from_iter(targets.iter().map(|target| target.queue.len()));
    let mut targets = Vec::from_iter(&mut targets);
    let batch = next_batch(&mut targets, &mut waiting, 2).into_iter().flat_map(|(_, entries)| entries);
    assert_eq!((Vec::from_iter(batch), waiting), (entries(&["a/1", "z/1"]), vec![0, 0, 1]));
}
