//! Which listings a sweep makes, and what it learns from them in passing.

use super::*;
use crate::job::journal::Journal;

#[test]
fn prefixes_that_the_engine_has_emptied_share_one_listing_and_leave_no_record() {
    for mode in [Mode::Delete, Mode::DryRun] {
        let mut bench = Bench::with(&NONE);
        bench.options.mode = mode;
        (0..12).for_each(|n| bench.track(&format!("h/e/é{n}/")));
        assert_eq!(bench.outcomes(), vec![Outcome::AlreadyEmpty; 12]);
        assert_eq!((bench.calls("list"), bench.rows(), bench.acts()), (vec!["list h/e/é".into()], vec![], vec![]));
    }
}

#[test]
fn listings_go_round_what_is_kept_and_large_and_batches_are_filled_across_them() {
    let bench =
        Bench::with(&[files("h/e/live/", 12), ["h/e/a1/1", "h/e/a2/1", "h/e/z/1"].map(String::from).into()].concat());
    bench.sweep();
    assert_eq!(bench.calls(""), ["uploads", "list h/e/a", "list h/e/z/", "delete h/e/a1/1 h/e/a2/1 h/e/z/1"]);
}

#[test]
fn a_unit_takes_no_more_than_its_size_or_eight_listings() {
    let bench = Bench::with(&[files("h/e/a/", 6), files("h/e/b/", 6), files("h/e/c/", 1)].concat());
    bench.sweep();
    assert_eq!(bench.batches(), [12, 1]);
    let keys: Vec<String> = ('a'..='i').map(|name| format!("h/e/{name}/1")).chain(files("h/e/live/", 12)).collect();
    let bench = Bench::with(&keys);
    bench.sweep();
    assert_eq!(bench.batches(), [8, 1]);
}

#[test]
fn the_oldest_work_comes_first() {
    let mut bench = Bench::with(&[files("h/e/a/", 12), files("h/e/z/", 12)].concat());
    now(bench.ledger.touch(&bench.rows()[0].prefix, minute(1))).unwrap();
    bench.options.max_delete_rate = 100;
    bench.stop_before(1, "delete");
    assert_eq!((bench.outcomes(), bench.calls("list h/e/a")), (vec![Outcome::Unfinished, Outcome::Deleted], vec![]));
}

#[test]
fn a_group_that_turns_out_too_large_is_split_until_all_of_it_is_done() {
    let bench = Bench::with(&["a/e/live/1"]);
    for key in [files("h/e/qa/", 3), files("h/e/qb/", 30), files("h/e/r/", 3)].concat() {
        bench.shelf().put(&key, minute(0));
        bench.track(&key);
    }
    assert_eq!(bench.outcomes()[1..], vec![Outcome::Deleted; 3]);
    assert_eq!(bench.keys(), ["a/e/live/1"]);
    assert!(bench.calls("delete").iter().all(|call| call.split(' ').count() <= 13), "no more was held than the limit");
}

#[test]
fn groups_that_are_too_large_together_are_listed_again_alone() {
    let bench = Bench::with(&files("h/e/live/", 12));
    for key in [files("h/e/a/", 12), files("h/e/z/", 4)].concat() {
        bench.shelf().put(&key, minute(0));
        bench.track(&key);
    }
    assert_eq!(bench.outcomes(), [Outcome::Deleted, Outcome::Kept, Outcome::Deleted]);
    assert_eq!((bench.calls("list h/e/z").len(), bench.calls("delete").len()), (2, 2));
}

#[test]
fn a_listing_learns_in_passing_about_kept_prefixes_and_touches_nothing_untracked() {
    let bench = Bench::with(&["h/e/a/1", "h/e/held/1", "h/e/live/1", "h/e/m/1", "h/e/z/1"]);
    ["held", "m"].into_iter().for_each(|query| change(&bench.ledger, hold(query)));
    bench.shelf().entries.remove("h/e/held/1");
    for (key, at) in [("h/e/live/2", minute(9)), ("h/e/m/2", minute(0)), ("h/e/a1/1", minute(0)), ("h/e/0", minute(0))]
    {
        bench.shelf().put(key, at);
    }
    bench.sweep();
    assert_eq!(bench.keys(), ["h/e/0", "h/e/a1/1", "h/e/live/1", "h/e/live/2", "h/e/m/1", "h/e/m/2"]);
    let rows = Vec::from_iter(bench.rows().iter().map(|row| (row.last_write, row.notes.size.unwrap().objects)));
    assert_eq!(rows, [(minute(9), 2), (minute(0), 1)]);
}

#[test]
fn a_listing_says_nothing_of_the_rows_on_either_side_of_it() {
    let bench = Bench::with(&["a/e/live/1", "h/e/q1/1", "h/e/q2/1", "z/e/live/1"]);
    bench.sweep();
    assert_eq!((bench.calls("list"), bench.rows().len()), (vec!["list h/e/q".into()], 2));
}

#[test]
fn a_row_that_has_not_changed_is_not_written() {
    let bench = Bench::with(&["h/e/q/1.fixed"]);
    let ledger = bench.ledger.clone();
    bench.before(1, "list", move |_| {
        now(ledger.drop_row("root/h/e/q/", minute(0))).unwrap();
        Ok(())
    });
    assert_eq!((bench.outcomes(), bench.rows()), (vec![Outcome::OnlyFilesLeft], vec![]));
}

#[test]
fn a_failed_listing_fails_only_what_was_due_in_it() {
    let bench = Bench::with(&["h/e/a/1", "h/e/live/1", "h/e/z/1"]);
    bench.before(1, "list", |_| Err(error("Timeout", Severity::Passing)));
    let failed = Outcome::Failed("Timeout: mend it".into());
    assert_eq!(bench.outcomes(), [failed.clone(), Outcome::Kept, failed]);
    assert_eq!(Vec::from_iter(bench.rows().iter().map(|row| row.notes.retry.is_some())), [true, false, true]);
}

#[test]
fn a_listing_that_is_stopped_half_way_justifies_nothing() {
    let bench = Bench::with(&files("h/e/q/", 9));
    bench.stop_before(1, "list");
    assert_eq!((bench.outcomes(), bench.calls("list").len(), bench.rows().len()), (vec![Outcome::Unfinished], 1, 1));
    let bench = Bench::with(&NONE);
    bench.track("h/e/q/");
    bench.stop_before(1, "list");
    assert_eq!((bench.outcomes(), bench.rows().len()), (vec![Outcome::AlreadyEmpty], 1), "the next run drops it");
}

#[test]
fn uploads_are_listed_again_when_their_listing_is_ten_seconds_old() {
    for (delay, listings) in [(9, 1), (10, 2)] {
        let mut bench = Bench::with(&[files("h/e/a/", 12), files("h/e/z/", 12)].concat());
        bench.options.max_delete_rate = 100;
        let clock = bench.clock.clone();
        bench.before(1, "delete", move |_| {
            clock.advance(delay * SECOND);
            Ok(())
        });
        bench.sweep();
        assert_eq!(bench.calls("uploads").len(), listings);
    }
}

#[test]
fn the_scan_counts_each_key_once_however_many_directories_there_are() {
    let keys: Vec<String> =
        (0..200).map(|n| format!("h{n}/e/live/1")).chain(["h1", "h10.txt", "h/"].map(String::from)).collect();
    let bench = Bench::with(&keys);
    assert!(bench.calls("list").iter().filter(|call| !call.ends_with('+')).count() <= 65);
    assert!(bench.rows().len() == 200 && bench.rows().iter().all(|row| row.notes.size.unwrap().objects == 1));
    let journal = now(bench.ledger.load::<Journal>()).unwrap().value;
    assert_eq!((journal.foreign.size.objects, journal.host_directories.len()), (2, 1));
}

#[test]
fn the_scan_drops_empty_rows_but_not_one_so_young_that_an_event_could_hide_behind_it() {
    let bench = Bench::with(&["h/e/live/1", "i/e/live/1"]);
    bench.shelf().entries.clear();
    bench.pass(50);
    now(bench.ledger.touch(&bench.rows()[1].prefix, bench.clock.now())).unwrap();
    assert!(bench.sweep().health.scanned);
    assert_eq!(Vec::from_iter(bench.rows().iter().map(|row| row.prefix.key())), ["root/i/e/live/"]);
}

#[test]
fn a_scan_that_is_too_long_for_one_run_goes_on_in_the_next() {
    let mut bench = Bench::with(&NONE);
    (0..40).for_each(|n| bench.shelf().put(&format!("h/e{n:02}/live/1"), minute(0)));
    bench.pass(50);
    let clock = bench.clock.clone();
    *bench.store.hook.lock().unwrap() = Some(Box::new(move |_, _| {
        clock.advance(10 * SECOND);
        Ok(())
    }));
    let mut adopted = Vec::new();
    for _ in 0..5 {
        bench.stop = Stop::at(bench.clock.now() + 2 * MINUTE);
        bench.sweep();
        adopted.push((bench.rows().len(), bench.calls("list").len()));
    }
    assert_eq!(adopted, [(12, 3), (28, 4), (40, 3), (40, 0), (40, 0)]);
}

#[test]
fn a_prefix_whose_scan_spans_several_runs_has_its_whole_size() {
    let mut bench = Bench::with(&NONE);
    let keys = [files("h/e/live/", 30), vec!["h/e/live/big.upload".into()], files("h/f/live/", 2)].concat();
    keys.iter().for_each(|key| bench.shelf().put(key, minute(0)));
    bench.pass(50);
    let clock = bench.clock.clone();
    *bench.store.hook.lock().unwrap() = Some(Box::new(move |_, _| {
        clock.advance(10 * SECOND);
        Ok(())
    }));
    let mut scans = 0;
    for _ in 0..8 {
        bench.stop = Stop::at(bench.clock.now() + MINUTE);
        scans += usize::from(bench.sweep().health.scanned);
    }
    assert!((3..8).contains(&scans), "{scans}");
    assert_eq!(Vec::from_iter(bench.rows().iter().map(|row| row.notes.size.unwrap().objects)), [31, 2]);
}
