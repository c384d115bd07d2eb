use super::*;
use crate::domain::finding::FindingKind;

#[test]
fn an_ended_prefix_goes_whole_after_its_audit_record_and_nothing_else_does() {
    let kept = ["", "h/e/live/1", "h/notes.txt"];
    let bench = Bench::with(&[&kept[..], &["h/e/q/1", "h/e/q/2.upload", "h/e/q/3.marker"]].concat());
    let report = bench.sweep();
    let size = Size { objects: 3, bytes: 30 };
    assert_eq!(
        (bench.keys(), report.totals.freed.size, report.roots[0].deletes.stopped),
        (kept.map(String::from).into(), size, false)
    );
    assert_eq!([*bench.counter.planned.lock().unwrap(), *bench.counter.freed.lock().unwrap()], [size; 2]);
    assert_eq!((bench.acts(), bench.rows().len()), (vec![(Act::Delete, 3)], 1));
    assert!(bench.audit()[0].evidence.contains("the only coordinator, c:27000, denied it twice"));
    assert_eq!(
        bench.calls(""),
        ["uploads", "measure h/e/q/2.upload", "list h/e/q/", "delete h/e/q/2.upload h/e/q/1", "delete h/e/q/3.marker"]
    );
    bench.sweep();
    assert_eq!(bench.calls(""), NONE, "nothing is due");
}

#[test]
fn without_an_audit_record_nothing_goes() {
    for mode in [Mode::Delete, Mode::DryRun] {
        let mut bench = Bench::with(&["h/e/q/1"]);
        (bench.counter.refuses_audit, bench.options.mode) = (true, mode);
        assert_eq!((bench.outcomes(), bench.keys().len()), (vec![Outcome::Failed("disk full".into())], 1));
        assert_eq!(*bench.counter.freed.lock().unwrap(), Size::default());
    }
}

#[test]
fn a_dry_run_records_each_prefix_once_and_the_real_run_takes_it_up() {
    let mut bench = Bench::with(&["h/e/q/", "h/e/q/1"]);
    bench.options.mode = Mode::DryRun;
    let report = bench.sweep();
    assert_eq!((report.totals.freed.size.objects, report.totals.completed), (2, 1));
    assert_eq!(report.roots[0].deletes.prefixes[0].outcome, Outcome::WouldDelete);
    assert_eq!((bench.outcomes(), bench.calls("")), (vec![Outcome::AlreadyRecorded], vec![]));
    assert_eq!(
        (bench.acts(), bench.keys().len(), bench.counter.freed.lock().unwrap().objects),
        (vec![(Act::WouldDelete, 2)], 2, 2)
    );
    assert_eq!(bench.rows()[0].notes.size, Some(Size { objects: 2, bytes: 10 }));
    bench.options.mode = Mode::Delete;
    assert_eq!((bench.outcomes(), bench.keys()), (vec![Outcome::Deleted], vec![]));
}

#[test]
fn a_newer_write_in_the_listing_keeps_the_whole_prefix_and_is_remembered() {
    for key in ["h/e/q/2", "h/e/q/2.upload"] {
        let bench = Bench::with(&["h/e/q/1"]);
        bench.shelf().put(key, minute(9));
        assert_eq!((bench.outcomes(), bench.keys().len(), bench.acts()), (vec![Outcome::Kept], 2, vec![]));
        assert_eq!(bench.rows()[0].last_write, minute(9));
    }
}

#[test]
fn a_newer_write_that_the_evidence_still_covers_changes_nothing() {
    let bench = Bench::with(&["h/e/q/1"]);
    bench.shelf().put("h/e/q/2", minute(3));
    assert_eq!((bench.outcomes(), bench.keys(), bench.rows()), (vec![Outcome::Deleted], vec![], vec![]));
}

#[test]
fn an_entry_without_a_date_counts_as_just_written() {
    let bench = Bench::with(&["h/e/q/1.upload"]);
    bench.shelf().entries.values_mut().for_each(|entry| entry.written = None);
    assert_eq!(bench.outcomes(), [Outcome::Kept]);
}

#[test]
fn a_write_seen_in_one_prefix_saves_the_others_of_its_writer_also_after_the_facts_are_read_again() {
    for delay in [Duration::ZERO, MINUTE] {
        let bench = Bench::with(&["x/x/q/1", "x/x/r/1"]);
        bench.clock.advance(DAY);
        bench.pass(2);
        let clock = bench.clock.clone();
        bench.before(1, "list x/", move |shelf| {
            shelf.put("x/x/r/2", clock.now());
            clock.advance(delay);
            Ok(())
        });
        assert_eq!(bench.outcomes(), [Outcome::Kept, Outcome::Kept]);
    }
}

#[test]
fn a_long_run_learns_that_a_query_is_running_after_all() {
    for (delay, outcome) in [(29, Outcome::Deleted), (30, Outcome::Kept)] {
        let bench = Bench::with(&["h/e/q/1"]);
        let (clock, ledger) = (bench.clock.clone(), bench.ledger.clone());
        bench.before(1, "list", move |_| {
            clock.advance(delay * SECOND);
            hear(&ledger, clock.now(), &["q"], &["c", "e"]);
            Ok(())
        });
        assert_eq!(bench.outcomes(), [outcome]);
    }
}

#[test]
fn markers_go_deepest_first_after_a_second_look() {
    let bench = Bench::with(&["h/e/q/", "h/e/q/a/", "h/e/q/a/1", "h/e/r/", "h/e/s/1"]);
    assert_eq!(bench.outcomes(), vec![Outcome::Deleted; 3]);
    let expected = [
        "list h/e/",
        "list h/e/+",
        "delete h/e/q/a/1 h/e/s/1",
        "list h/e/q/",
        "delete h/e/q/a/",
        "delete h/e/q/ h/e/r/",
    ];
    assert_eq!(bench.calls("")[1..], expected);
    assert_eq!(bench.rows(), []);
}

#[test]
fn a_straggler_keeps_itself_the_markers_above_it_and_its_row() {
    let bench =
        Bench::with(&["h/e/q/", "h/e/q/a/", "h/e/q/a/1", "h/e/r/", "h/e/r/1", "h/e/r/a/", "h/e/r/b/", "h/e/r/c/"]);
    bench.write_before(1, "delete", "h/e/q/a/late", minute(10));
    bench.sweep();
    assert_eq!(bench.keys(), ["h/e/q/", "h/e/q/a/", "h/e/q/a/late"]);
    let rows = bench.rows();
    assert_eq!(
        (rows.len(), rows[0].last_write, rows[0].notes.size),
        (1, minute(10), Some(Size { objects: 3, bytes: 10 }))
    );
}

#[test]
fn whatever_else_turns_up_under_a_marker_keeps_it() {
    for (key, at) in [("h/e/q/a/old", minute(0)), ("h/e/q/a/new.marker", minute(10))] {
        let bench = Bench::with(&["h/e/q/", "h/e/q/1", "h/e/q/a/", "h/e/q/b/"]);
        bench.write_before(1, "delete", key, at);
        assert_eq!(bench.outcomes(), [Outcome::Deleted]);
        assert_eq!((bench.keys(), bench.rows().len()), (["h/e/q/", "h/e/q/a/", key].map(String::from).into(), 1));
    }
}

#[test]
fn markers_stay_if_the_second_look_fails_or_is_stopped() {
    let keys =
        [&["h/e/q/x".to_owned()][..], &files("h/e/q/", 5).iter().map(|name| format!("{name}/")).collect::<Vec<_>>()]
            .concat();
    let bench = Bench::with(&keys);
    bench.before(3, "list", |_| Err(error("Timeout", Severity::Passing)));
    assert_eq!((bench.outcomes(), bench.keys().len()), (vec![Outcome::Failed("Timeout: mend it".into())], 5));
    let bench = Bench::with(&keys);
    bench.stop_before(3, "list");
    assert_eq!((bench.outcomes(), bench.keys().len(), bench.calls("list").len()), (vec![Outcome::Unfinished], 5, 3));
}

#[test]
fn files_on_a_local_disk_stay_with_the_directories_above_them() {
    let bench = Bench::with(&["h/e/q/", "h/e/q/a/", "h/e/q/a/1.fixed", "h/e/q/ab/", "h/e/r/", "h/e/r/1.fixed"]);
    let prefixes = bench.sweep().roots.remove(0).deletes.prefixes;
    assert_eq!([&prefixes[0].outcome, &prefixes[1].outcome], [&Outcome::Deleted, &Outcome::OnlyFilesLeft]);
    assert_eq!(bench.acts(), [(Act::Delete, 1)]);
    assert_eq!(
        (&prefixes[0].leftovers, bench.calls("delete")),
        (&vec!["root/h/e/q/a/1.fixed".into()], vec!["delete h/e/q/ab/".into()])
    );
}

#[test]
fn a_hundred_leftover_files_are_named() {
    let mut bench = Bench::with(&Vec::from_iter(files("h/e/q/", 101).into_iter().map(|name| name + ".fixed")));
    bench.options.hold_limit = 1000;
    assert_eq!(bench.sweep().roots[0].deletes.prefixes[0].leftovers.len(), 100);
}

#[test]
fn a_directory_that_a_writer_filled_first_is_no_failure() {
    let bench = Bench::with(&["h/e/q/", "h/e/q/a/"]);
    bench.shelf().refusals.insert("h/e/q/a/".into(), vec![error("NotEmpty", Severity::Lasting)]);
    assert_eq!((bench.sweep().problems(), bench.keys().len()), (vec![], 2));
}

#[test]
fn a_refused_key_fails_its_prefix_alone_which_backs_off_until_it_is_gone() {
    let bench = Bench::with(&["h/e/q/", "h/e/q/1", "h/e/q/2", "h/e/q/3", "h/e/r/1"]);
    bench.shelf().refusals.insert("h/e/q/1".into(), vec![error("AccessDenied", Severity::Lasting); 9]);
    bench.shelf().refusals.insert("h/e/q/3".into(), vec![error("AccessDenied", Severity::Lasting)]);
    assert_eq!(bench.sweep().problems(), ["AccessDenied: mend it (and 1 more like it)"]);
    assert_eq!(bench.keys(), ["h/e/q/", "h/e/q/1", "h/e/q/3"]);
    assert_eq!(bench.acts(), [(Act::Delete, 4), (Act::Delete, 1), (Act::Unfinished, 3)]);
    assert_eq!(bench.audit()[2].evidence, "AccessDenied: mend it");
    assert_eq!(bench.outcomes(), [Outcome::BackingOff]);
    let mut tries = Vec::new();
    for passed in 1..=250 {
        bench.pass(1);
        let report = bench.sweep();
        assert!(report.problems().iter().all(|problem| problem == "AccessDenied: mend it"));
        tries.extend((!bench.calls("delete").is_empty()).then_some(passed));
    }
    assert_eq!((tries, bench.keys(), bench.rows()), (vec![1, 3, 7, 15, 31, 63, 123, 183, 243], vec![], vec![]));
}

#[test]
fn what_can_pass_is_tried_eight_times_with_growing_pauses() {
    for (refusals, outcome, millis) in [
        (2, Outcome::Deleted, 150),
        (7, Outcome::Deleted, 6350),
        (8, Outcome::Failed("InternalError: mend it".into()), 6350),
    ] {
        let bench = Bench::with(&["h/e/q/1", "h/e/q/2"]);
        bench.shelf().refusals.insert("h/e/q/1".into(), vec![error("InternalError", Severity::Passing); refusals]);
        assert_eq!((bench.outcomes(), bench.elapsed().as_millis()), (vec![outcome], millis));
        assert_eq!(bench.calls("delete")[1], "delete h/e/q/1");
    }
}

#[test]
fn only_slow_down_lowers_the_rate() {
    let batches = [Severity::Passing, Severity::Throttled].map(|severity| {
        let mut bench = Bench::with(&files("h/e/q/", 300));
        bench.options = Options { max_delete_rate: 200, hold_limit: 1000, ..bench.options };
        bench.before(1, "delete", move |_| Err(error("No", severity)));
        assert_eq!(bench.outcomes(), [Outcome::Deleted]);
        bench.batches()[1]
    });
    assert_eq!(batches, [100, 50]);
}

#[test]
fn a_hold_or_a_pause_stops_a_sweep_at_its_next_batch() {
    let keys = [files("h/e/q/", 3), files("h/e/r/", 1)].concat();
    let mut bench = Bench::with(&keys);
    bench.options.max_delete_rate = 2;
    bench.order_before(1, "delete", hold("q"));
    assert_eq!((bench.outcomes(), bench.keys()), (vec![Outcome::Kept, Outcome::Deleted], keys[1..3].into()));
    assert_eq!((bench.acts().last(), bench.elapsed()), (Some(&(Act::Unfinished, 2)), SECOND));

    let mut bench = Bench::with(&keys);
    bench.options.max_delete_rate = 2;
    bench.order_before(1, "delete", pause);
    assert_eq!((bench.sweep().roots[0].deletes.stopped, bench.keys()), (true, keys[1..].into()));

    let bench = Bench::with(&keys);
    bench.order_before(1, "list", hold("q"));
    assert_eq!((bench.outcomes(), bench.acts()), (vec![Outcome::Kept, Outcome::Deleted], vec![(Act::Delete, 1)]));
}

#[test]
fn a_hold_also_stops_a_prefix_that_has_failed_in_part() {
    let mut bench = Bench::with(&files("h/e/q/", 3));
    bench.options.max_delete_rate = 2;
    bench.shelf().refusals.insert("h/e/q/00".into(), vec![error("AccessDenied", Severity::Lasting)]);
    bench.order_before(1, "delete", hold("q"));
    assert_eq!((bench.outcomes(), bench.keys().len()), (vec![Outcome::Failed("AccessDenied: mend it".into())], 3));
}

#[test]
fn a_stopped_sweep_says_what_it_left_and_the_next_finishes() {
    let mut bench = Bench::with(&files("h/e/q/", 3));
    bench.options.max_delete_rate = 2;
    bench.stop_before(1, "delete");
    let report = bench.sweep();
    assert_eq!((report.roots[0].deletes.stopped, report.totals.backlog, bench.elapsed()), (true, 1, Duration::ZERO));
    assert!(bench.audit()[1].evidence.contains("had to stop"));
    bench.stop = Stop::default();
    assert_eq!((bench.outcomes(), bench.keys()), (vec![Outcome::Deleted], vec![]));
}

#[test]
fn a_sweep_that_must_stop_condemns_nothing_more_and_waits_for_no_turn() {
    let bench = Bench::with(&["h/e/q/1"]);
    bench.stop_before(1, "list");
    assert_eq!((bench.outcomes(), bench.acts()), (vec![Outcome::Unfinished], vec![]));

    let mut bench = Bench::with(&files("h/e/q/", 2));
    (bench.options.max_delete_rate, bench.stop) = (1, Stop::at(minute(10) + SECOND / 2));
    assert_eq!((bench.outcomes(), bench.elapsed()), (vec![Outcome::Unfinished], SECOND / 2));

    let bench = Bench::with(&["h/e/q/1"]);
    bench.stop_before(1, "delete");
    assert_eq!((bench.outcomes(), bench.rows()), (vec![Outcome::Deleted], vec![]), "what is finished is settled");
}

#[test]
fn a_query_is_remembered_before_its_scratch_goes_and_its_return_stops_the_run() {
    let mut bench = Bench::with(&[files("h/e/q/", 4), files("h/e/r/", 4)].concat());
    bench.options.max_delete_rate = 1;
    let (clock, ledger) = (bench.clock.clone(), bench.ledger.clone());
    bench.before(1, "delete", move |_| {
        clock.advance(MINUTE);
        hear(&ledger, clock.now(), &["q"], &["c", "e"]);
        Ok(())
    });
    assert_eq!((bench.sweep().health.new_contradictions, bench.keys().len()), (1, 7));
    let report = bench.sweep();
    assert_eq!((report.health.new_contradictions, report.findings.has(FindingKind::ContradictedVerdict)), (0, true));
}

#[test]
fn nothing_goes_while_our_clock_is_over_a_minute_ahead_of_the_stores() {
    let bench = Bench::with(&["h/e/q/1"]);
    *bench.store.clock_lead.lock().unwrap() = MINUTE + SECOND;
    let report = bench.sweep();
    assert!(report.problems().len() == 1 && report.problems()[0].contains("ahead of the store's"), "{report:?}");
    assert_eq!(bench.keys(), ["h/e/q/1"]);
    *bench.store.clock_lead.lock().unwrap() = MINUTE;
    bench.sweep();
    assert_eq!(bench.keys(), NONE);
}

#[test]
fn a_row_that_is_dated_in_the_future_does_not_outlive_its_object() {
    let mut bench = Bench::with(&NONE);
    bench.options.scan_interval = MINUTE;
    now(bench.ledger.touch(&scope().prefix_of("root/h/e/q/1").unwrap(), minute(9000))).unwrap();
    bench.sweep();
    assert_eq!(bench.rows(), []);
}

#[test]
fn the_plan_is_to_delete_what_the_rules_free_and_the_operator_has_chosen() {
    let mut prefixes = Bench::with(&["h/e/live/1", "h/e/q/1"]).sweep().roots.remove(0).deletes.prefixes;
    assert_eq!(Vec::from_iter(prefixes.iter().map(|prefix| prefix.deletes())), [false, true]);
    prefixes[1].outcome = Outcome::NotChosen;
    assert!(!prefixes[1].deletes());
}
