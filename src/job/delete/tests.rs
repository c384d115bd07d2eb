//! The steps, each alone. `job::tests` has them together.

use std::cell::Cell;
use std::ops::ControlFlow;

use jiff::Timestamp;

use super::erase::next_batch;
use super::facts::SiteFacts;
use super::groups::{plan, split};
use super::list::{PrefixListing, share_out};
use super::site::SiteWork;
use super::target::Target;
use super::{Decided, Pass, Run, Terms};
use crate::domain::audit::Act;
use crate::domain::controls::{Controls, Pause};
use crate::domain::row::{Notes, Row, Size};
use crate::domain::rules::decide;
use crate::domain::tests::{minute, scope};
use crate::job::report::{Outcome, PrefixReport};
use crate::job::tests::with_reaper;
use crate::ledger::Ledger;
use crate::ledger::memory::MemoryLedger;
use crate::site::Mode;
use crate::store::{Entry, Kind};

/// Of these queries, all but `live` are due.
fn prefixes(queries: &[&str]) -> Vec<PrefixReport> {
    let rows =
        queries.iter().map(|query| Row::new(scope().prefix_of(&format!("root/h/e/{query}/")).unwrap(), minute(0)));
    let verdicts =
        decide(&Default::default(), &scope().root, &Default::default(), minute(0), rows).into_iter().zip(queries);
    let outcome = |query| if query == "live" { Outcome::Kept } else { Outcome::Unfinished };
    verdicts.map(|(verdict, &query)| PrefixReport::new(verdict, outcome(query))).collect()
}

fn entries(names: &[&str]) -> Vec<Entry> {
    let kind = Kind::Object { version: None };
    names.iter().map(|name| Entry::new(format!("root/h/e/{name}"), kind.clone(), 1, None)).collect()
}

#[test]
fn a_group_that_is_split_leaves_out_what_is_kept() {
    let mut prefixes = prefixes(&["a1", "a2", "live", "z"]);
    let whole = plan(&mut prefixes, 1000).remove(0).remove(0);
    assert_eq!((&*whole.key_prefix, whole.prefixes.len()), ("root/h/e/", 4));
    let parts = Vec::from_iter(split(whole).into_iter().flatten().map(|group| group.key_prefix));
    assert_eq!(parts, ["root/h/e/a", "root/h/e/z/"]);
}

#[test]
fn only_a_due_prefix_gets_entries_and_only_its_own_and_a_batch_is_filled_across_prefixes() {
    let mut prefixes = prefixes(&["a", "live", "z"]);
    let targets = share_out(&mut prefixes, entries(&["0", "a/1", "a1/1", "live/1", "z/1", "z/2"]), minute(0));
    assert_eq!(Vec::from_iter(targets.iter().map(|target| target.contents.size.objects)), [1, 1, 2]);
    let mut queues = Vec::from_iter(targets.into_iter().map(|target| target.queue));
    let batch = next_batch(&mut queues, 2).unwrap().into_iter().flat_map(|(_, entries)| entries);
    assert_eq!(Vec::from_iter(batch), entries(&["a/1", "z/1"]));
    assert_eq!(Vec::from_iter(queues.into_iter().flatten()), entries(&["z/2"]));
}

fn with_run(keys: &[&str], mode: Mode, test: impl AsyncFnOnce(&Run<MemoryLedger>)) {
    with_reaper(keys, mode, async |reaper| {
        let terms = Terms { orders: reaper.ledger, chosen: &|_, _| true, rules_clock: reaper.clock };
        let (orders, verdicts, unjudged, hosts, recent) = Default::default();
        let root = Decided { reaper, terms, orders, verdicts, unjudged, hosts, recent };
        let mut site = SiteWork::new(vec![root], Default::default(), None, Default::default()).unwrap();
        site.for_the_site(Pass::Delete, async |run| test(run).await).await;
    });
}

#[test]
fn a_listing_has_a_groups_uploads_and_every_page_unless_the_unit_holds_too_much() {
    let keys = ["h/e/a/1", "h/e/a/2", "h/e/a/3", "h/e/a/4", "h/e/a/5", "h/e/a/6.upload", "h/e/b/1", "h/e/b/2.upload"];
    with_run(&keys, Mode::Delete, async |run| {
        let mut prefixes = prefixes(&["a"]);
        let group = plan(&mut prefixes, 1000).remove(0).remove(0);
        let listing = run.list(&group, &Cell::new(0), true).await;
        assert!(matches!(listing, Ok(PrefixListing::Whole(entries)) if entries.len() == 6));
        assert!(matches!(run.list(&group, &Cell::new(9), true).await, Ok(PrefixListing::Abandoned)));
    });
}

#[test]
fn the_audit_records_a_target_and_lets_it_go_unless_the_run_is_dry() {
    for (mode, act, may_go) in [(Mode::Delete, Act::Delete, true), (Mode::DryRun, Act::WouldDelete, false)] {
        with_run(&[], mode, async |run| {
            let (mut prefixes, mut records) = (prefixes(&["a"]), Vec::new());
            let mut target = Target { size: Size { objects: 2, bytes: 7 }, ..Target::new(&mut prefixes[0]) };
            assert_eq!((run.condemn(&mut [&mut target]).await, target.is_condemned), (may_go, true));
            let mut visit = |record: crate::domain::audit::AuditRecord| {
                records.push((record.act, record.prefix, record.bytes));
                ControlFlow::Continue(())
            };
            run.reaper.ledger.history(Timestamp::MIN, Timestamp::MAX, &mut visit).await.unwrap();
            assert_eq!(records, [(act, "root/h/e/a/".into(), 7)]);
        });
    }
}

#[test]
fn settling_drops_the_row_of_an_empty_prefix_and_sets_a_retry_for_one_that_failed() {
    with_run(&["h/e/a/1", "h/e/b/1"], Mode::Delete, async |run| {
        let outcomes = [Outcome::AlreadyEmpty, Outcome::Failed("denied".into())];
        for (mut prefix, outcome) in prefixes(&["a", "b"]).into_iter().zip(outcomes) {
            prefix.outcome = outcome;
            let empty = Notes { size: Some(Size::default()), ..Notes::default() };
            run.settle(&mut Target::new(&mut prefix), empty, minute(10)).await;
        }
        let rows = run.reaper.ledger.rows(&scope()).await.unwrap().rows;
        let left = rows.iter().map(|row| (row.prefix.key(), row.notes.retry.as_ref().map(|retry| retry.retry_at)));
        assert_eq!(Vec::from_iter(left), [("root/h/e/b/", Some(minute(11)))]);
    });
}

fn paused() -> Controls {
    let mut controls = Controls::default();
    controls.add_pause(&Pause { at: minute(0), contradiction: None, overrun: None });
    controls
}

#[test]
fn each_root_has_its_own_orders_and_all_have_the_same_writes() {
    let orders = [paused(), Controls::default()].map(|controls| (controls, Default::default()));
    let mut site = SiteFacts::new(Default::default(), orders.into_iter());
    site.of_root(0).writes.note(&scope().prefix_of("root/h/e/q/").unwrap(), minute(5));
    let seen = [1, 0, 0, 1].map(|root| {
        let facts = site.of_root(root);
        (facts.controls.pause().is_some(), facts.writes.newest)
    });
    assert_eq!(seen, [false, true, true, false].map(|is_paused| (is_paused, Some(minute(5)))));
}

#[test]
fn a_pause_also_binds_the_batch_before_which_the_heartbeats_are_read_again() {
    with_run(&[], Mode::Delete, async |run| {
        assert!(run.reaper.ledger.save(&paused(), 0).await.unwrap());
        assert!(!run.must_stop());
        run.refresh().await.unwrap();
        assert_eq!(run.facts().read_at, run.now());
        assert!(run.must_stop());
    });
}
