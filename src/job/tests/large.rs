//! Prefixes of more entries than the bench's limit of 12, in pages of 4.

use super::*;

#[test]
fn a_large_prefix_is_listed_once_to_check_and_again_to_delete_a_page_behind() {
    let bench = Bench::with(&[files("h/e/q/", 13), vec!["h/e/q/".into(), "h/e/q/x.upload".into()]].concat());
    bench.shelf().is_strict = true;
    assert_eq!(bench.outcomes(), [Outcome::Deleted]);
    let pages_before_a_delete = bench
        .calls("")
        .iter()
        .take_while(|call| !call.starts_with("delete"))
        .filter(|call| call.starts_with("list"))
        .count();
    assert_eq!(pages_before_a_delete, 4 + 1, "the whole check, and the first page again");
    assert_eq!(bench.pages(), 4 + 4 + 1, "the marker gets a second look");
    assert_eq!(bench.batches(), [1, 3, 4, 4, 2, 1], "the upload, each page's files, and the marker");
    assert_eq!((bench.keys(), bench.rows(), bench.acts()), (vec![], vec![], vec![(Act::Delete, 15)]));
}

#[test]
fn a_prefix_of_just_the_limit_is_held() {
    let bench = Bench::with(&files("h/e/q/", 12));
    assert_eq!((bench.outcomes(), bench.pages(), bench.batches()), (vec![Outcome::Deleted], 3, vec![12]));
}

#[test]
fn a_newer_write_anywhere_in_the_check_keeps_all_of_it() {
    for (key, listings) in [("h/e/q/00", 1), ("h/e/q/zz", 4), ("h/e/q/z.upload", 0)] {
        let bench = Bench::with(&files("h/e/q/", 13));
        bench.shelf().put(key, minute(9));
        assert_eq!(
            (bench.outcomes(), bench.acts(), bench.calls("list").len()),
            (vec![Outcome::Kept], vec![], listings)
        );
        assert_eq!((bench.rows()[0].last_write, bench.rows()[0].notes.check.is_none()), (minute(9), true));
    }
}

#[test]
fn the_delete_stops_at_any_newer_write() {
    for at in [minute(1), minute(10)] {
        let bench = Bench::with(&files("h/e/q/", 20));
        bench.write_before(1, "delete", "h/e/q/13x", at);
        assert_ne!(bench.outcomes(), [Outcome::Deleted]);
        assert_eq!((bench.keys().len(), bench.acts()), (13, vec![(Act::Delete, 20), (Act::Unfinished, 12)]));
        assert_eq!(bench.rows()[0].last_write, at);
    }
}

#[test]
fn a_check_and_a_delete_go_on_where_the_last_run_stopped() {
    let mut bench = Bench::with(&files("h/e/q/", 20));
    let mut runs = Vec::new();
    for (nth, call) in [(2, "list"), (3, "list"), (1, "delete"), (99, "list")] {
        bench.stop = Stop::default();
        bench.stop_before(nth, call);
        bench.sweep();
        runs.push((bench.pages(), bench.keys().len()));
    }
    assert_eq!(runs, [(2, 20), (3, 20), (3, 16), (4, 0)], "the five pages of the check are listed once in all");
    assert_eq!(
        (bench.keys(), bench.acts()),
        (vec![], vec![(Act::Delete, 20), (Act::Unfinished, 16), (Act::Delete, 16)])
    );
}

#[test]
fn a_check_whose_place_an_earlier_release_has_stored_starts_again() {
    let bench = Bench::with(&files("h/e/q/", 20));
    let mut row = bench.rows().remove(0);
    let check = serde_json::json!({
        "last_write": row.last_write,
        "size": {"objects": 8, "bytes": 80},
        "next": {"token": "h/e/q/07", "version": null},
        "key_test": bench.scope.layout.key_test(),
    });
    row.notes.check = serde_json::from_value(check).unwrap();
    now(bench.ledger.annotate(&row)).unwrap();
    assert_eq!(
        (bench.outcomes(), bench.pages(), bench.acts()),
        (vec![Outcome::Deleted], 5 + 5, vec![(Act::Delete, 20)])
    );
}

#[test]
fn a_whole_listing_replaces_a_check_that_was_broken_off() {
    let mut bench = Bench::with(&["h/e/q/"]);
    files("h/e/q/", 20).iter().for_each(|key| bench.shelf().put(key, minute(0)));
    bench.options.mode = Mode::DryRun;
    bench.stop_before(6, "list");
    bench.sweep();
    assert!(bench.rows()[0].notes.check.is_some());
    bench.shelf().entries.retain(|key, _| key.ends_with('0'));
    bench.stop = Stop::default();
    assert_eq!((bench.outcomes(), bench.rows()[0].notes.check.is_none()), (vec![Outcome::WouldDelete], true));
}

#[test]
fn a_later_event_voids_a_check() {
    let mut bench = Bench::with(&files("h/e/q/", 13));
    bench.stop_before(3, "list");
    bench.sweep();
    now(bench.ledger.touch(&bench.rows()[0].prefix, minute(1))).unwrap();
    bench.shelf().put("h/e/q/00", minute(9));
    bench.stop = Stop::default();
    assert_eq!((bench.outcomes(), bench.acts()), (vec![Outcome::Kept], vec![]));
}

#[test]
fn a_large_prefix_may_be_empty_by_now_or_fail_or_be_held_or_be_a_dry_run() {
    let bench = Bench::with(&files("h/e/q/", 13));
    bench.shelf().entries.clear();
    assert_eq!((bench.outcomes(), bench.rows()), (vec![Outcome::AlreadyEmpty], vec![]));

    let bench = Bench::with(&files("h/e/q/", 13));
    bench.before(6, "list", |_| Err(error("Timeout", Severity::Passing)));
    assert_eq!(
        (bench.outcomes(), bench.rows()[0].notes.retry.is_some()),
        (vec![Outcome::Failed("Timeout: mend it".into())], true)
    );

    let bench = Bench::with(&files("h/e/q/", 13));
    bench.order_before(4, "list", hold("q"));
    assert_eq!((bench.outcomes(), bench.acts()), (vec![Outcome::Kept], vec![]));

    let mut bench = Bench::with(&files("h/e/q/", 13));
    bench.options.mode = Mode::DryRun;
    assert_eq!((bench.outcomes(), bench.pages(), bench.batches()), (vec![Outcome::WouldDelete], 4, vec![]));
}

#[test]
fn a_straggler_under_a_large_prefixs_marker_keeps_the_row() {
    let bench = Bench::with(&[files("h/e/q/", 13), vec!["h/e/q/".into()]].concat());
    bench.write_before(4, "delete", "h/e/q/0", minute(10));
    bench.sweep();
    assert_eq!(
        (bench.keys(), bench.rows()[0].notes.size),
        (vec!["h/e/q/".into(), "h/e/q/0".into()], Some(Size { objects: 2, bytes: 10 }))
    );
}

#[test]
fn in_ranges_a_large_prefix_goes_whole_also_over_several_runs_and_a_newer_write_in_any_keeps_it() {
    let keys = Vec::from_iter((0..300).map(|n| format!("h/e/q/{n:03}")));
    let in_ranges = || {
        let bench = Bench::with(&keys);
        bench.shelf().takes_ranges = true;
        bench.shelf().is_strict = true;
        bench
    };
    let mut bench = in_ranges();
    bench.stop_before(30, "list");
    bench.sweep();
    let check = bench.rows().remove(0).notes.check.unwrap();
    assert!(check.next.unwrap()["parts"].as_array().unwrap().len() > 4);
    bench.stop = Stop::default();
    assert_eq!(
        (bench.outcomes(), bench.keys(), bench.acts()),
        (vec![Outcome::Deleted], vec![], vec![(Act::Delete, 300)])
    );

    for key in keys.iter().step_by(7) {
        let bench = in_ranges();
        bench.shelf().put(key, minute(9));
        assert_eq!((bench.outcomes(), bench.keys().len()), (vec![Outcome::Kept], 300), "{key}");
    }
}

#[test]
fn the_check_and_the_delete_begin_in_the_ranges_that_the_pass_before_has_found() {
    let requests = |mode, sweep: fn(&Bench)| {
        let mut bench = Bench::with(&Vec::from_iter((0..300).map(|n| format!("h/e/q/{n:03}"))));
        (bench.shelf().takes_ranges, bench.options.mode) = (true, mode);
        sweep(&bench);
        assert_eq!(bench.keys().is_empty(), mode == Mode::Delete);
        bench.calls("list h/e/q/").len()
    };
    let unscanned = |bench: &Bench| drop(bench.sweep());
    let check = requests(Mode::DryRun, unscanned);
    let delete = requests(Mode::Delete, unscanned) - check;
    let check_after_a_scan = requests(Mode::DryRun, |bench| drop(bench.once(&super::one_shot::anything)));
    assert!(delete + 10 < check && check_after_a_scan + 10 < check, "{check}, {delete}, {check_after_a_scan}");
}

#[test]
fn a_store_that_turns_out_to_keep_no_order_has_its_scan_its_check_or_its_delete_begun_again() {
    for nth in [30, 200, 330] {
        let bench = Bench::with(&NONE);
        (0..300).for_each(|n| bench.shelf().put(&format!("h/e/q/{n:03}"), minute(0)));
        bench.pass(50);
        bench.shelf().takes_ranges = true;
        bench.before(nth, "list", |shelf| {
            shelf.takes_ranges = false;
            Ok(())
        });
        assert_eq!((bench.outcomes(), bench.acts()), (vec![Outcome::Deleted], vec![(Act::Delete, 300)]), "{nth}");
        assert!(!bench.shelf().takes_ranges && bench.keys().is_empty(), "{nth}");
    }
}
