//! The directory markers of hosts.

use super::*;

/// Host `x` is unknown, and it is past the orphan age.
fn orphans(keys: &[&str]) -> Bench {
    let bench = Bench::with(keys);
    bench.clock.advance(DAY);
    bench.pass(2);
    bench
}

#[test]
fn an_empty_hosts_marker_goes_last_and_only_if_nothing_is_under_it() {
    let kept = ["e/", "w/", "w/w/live/1", "y/", "y/notes.txt"];
    let bench = orphans(&[&kept[..], &["x/", "x/x/q/1.upload", "z/"]].concat());
    let report = bench.sweep();
    assert_eq!(
        (bench.keys(), &bench.calls("delete")[1..]),
        (kept.map(String::from).into(), &["delete x/ z/".into()][..])
    );
    assert_eq!(
        Vec::from_iter(report.roots[0].deletes.hosts.iter().map(|host| host.outcome == Outcome::Deleted)),
        [false, false, true, true]
    );
    assert_eq!(bench.audit().iter().filter(|record| record.query.is_none()).count(), 2);
    bench.sweep();
    assert_eq!(bench.calls(""), NONE);
}

#[test]
fn a_hosts_marker_stays_for_whatever_comes_after_the_scan() {
    for (nth, call, key, at) in [
        (1, "list x/", "x/notes.txt", minute(0)),
        (1, "list x/", "x/empty/", minute(0)),
        (1, "list x/", "x/", minute(1)),
        (2, "uploads", "x/x/q/1.upload", minute(0)),
    ] {
        let bench = orphans(&["x/"]);
        bench.write_before(nth, call, key, at);
        assert_eq!(
            (bench.sweep().roots[0].deletes.hosts[0].outcome.clone(), bench.calls("delete")),
            (Outcome::Kept, vec![]),
            "{key}"
        );
    }
    let bench = orphans(&["x/"]);
    bench.order_before(1, "list x/", pause);
    assert_eq!((bench.sweep().roots[0].deletes.hosts[0].outcome.clone(), bench.keys().len()), (Outcome::Kept, 1));
    let bench = orphans(&["x/"]);
    bench.stop_before(1, "list x/");
    assert_eq!((bench.sweep().roots[0].deletes.hosts[0].outcome.clone(), bench.keys().len()), (Outcome::Unfinished, 1));
    let bench = orphans(&["x/"]);
    bench.shelf().refusals.insert("x/".into(), vec![error("AccessDenied", Severity::Lasting)]);
    assert_eq!(bench.sweep().problems(), ["AccessDenied: mend it"]);
}

#[test]
fn a_dry_run_records_a_hosts_marker_once() {
    let mut bench = orphans(&["x/", "x/x/q/1", "x/x/q/2", "x/x/q/3", "x/x/q/4", "x/x/q/5"]);
    bench.options.mode = Mode::DryRun;
    for _ in 0..3 {
        bench.sweep();
        bench.pass(40);
    }
    assert_eq!((bench.acts(), bench.keys().len()), (vec![(Act::WouldDelete, 5), (Act::WouldDelete, 1)], 6));
}

#[test]
fn a_dry_run_looks_past_the_first_page_under_a_hosts_marker() {
    let dry = || {
        let mut bench = orphans(&["x/", "x/x/q/1", "x/x/q/2", "x/x/q/3", "x/x/q/4", "x/x/q/5"]);
        bench.options.mode = Mode::DryRun;
        bench
    };
    let bench = dry();
    bench.write_before(1, "list x/x/q/", "x/zzz.txt", minute(0));
    assert_eq!(bench.sweep().roots[0].deletes.hosts[0].outcome, Outcome::Kept);
    let bench = dry();
    bench.stop_before(3, "list x/");
    assert_eq!(
        (bench.sweep().roots[0].deletes.hosts[0].outcome.clone(), bench.calls("list").pop()),
        (Outcome::Unfinished, Some("list x/".into()))
    );
}

#[test]
fn a_dry_run_looks_past_the_first_page_of_uploads_under_a_hosts_marker() {
    for (later_upload, outcome) in [("x/x/q/6.upload", Outcome::WouldDelete), ("x/x/z/1.upload", Outcome::Kept)] {
        let uploads = Vec::from_iter((1..6).map(|number| format!("x/x/q/{number}.upload")));
        let mut bench = orphans(&[vec!["x/"], uploads.iter().map(String::as_str).collect()].concat());
        bench.options.mode = Mode::DryRun;
        bench.write_before(1, "list x/", later_upload, minute(0));
        assert_eq!(bench.sweep().roots[0].deletes.hosts[0].outcome, outcome, "{later_upload}");
    }
}

#[test]
fn a_dead_hosts_marker_goes_with_the_next_hourly_scan() {
    let bench = Bench::with(&["gone/"]);
    bench.pass(40);
    hear(&bench.ledger, minute(50), &[], &["c", "gone"]);
    for _ in 50..120 {
        bench.pass(1);
        bench.sweep();
    }
    assert_eq!((bench.keys(), bench.audit()[0].reason), (vec![], crate::domain::audit::Reason::HostDead));
}

#[test]
fn a_hosts_marker_that_has_gained_contents_stays() {
    let bench = orphans(&["x/"]);
    bench.before(1, "list x/", |shelf| {
        shelf.entries.values_mut().for_each(|marker| marker.bytes = 1);
        Ok(())
    });
    assert_eq!((bench.sweep().roots[0].deletes.hosts[0].outcome.clone(), bench.keys().len()), (Outcome::Kept, 1));
}

#[test]
fn a_host_that_keeps_scratch_keeps_its_marker_at_no_request() {
    for mode in [Mode::Delete, Mode::DryRun] {
        let mut bench = orphans(&["w/w/q/1", "x/", "x/x/live/1", "y/y/q/1"]);
        bench.options.mode = mode;
        assert_eq!(bench.sweep().roots[0].deletes.hosts[0].outcome, Outcome::Kept);
        assert_eq!((bench.sweep().roots[0].deletes.hosts[0].outcome.clone(), bench.calls("")), (Outcome::Kept, vec![]));
    }
}

#[test]
fn scratch_that_a_dry_run_has_recorded_counts_as_gone_only_in_a_dry_run_that_still_condemns_it() {
    for (mode, is_held, outcome) in [
        (Mode::DryRun, false, Outcome::WouldDelete),
        (Mode::DryRun, true, Outcome::Kept),
        (Mode::Delete, false, Outcome::Kept),
    ] {
        let mut bench = orphans(&["x/", "x/x/q/1"]);
        let mut row = bench.rows().remove(0);
        row.notes.recorded = Some(minute(10));
        now(bench.ledger.annotate(&row)).unwrap();
        bench.shelf().refusals.insert("x/x/q/1".into(), vec![error("AccessDenied", Severity::Lasting)]);
        if is_held {
            change(&bench.ledger, hold("q"));
        }
        bench.options.mode = mode;
        let host = bench.sweep().roots.remove(0).deletes.hosts.remove(0);
        assert_eq!((host.listed, host.outcome), (outcome == Outcome::WouldDelete, outcome));
    }
}

#[test]
fn in_a_dry_run_too_a_hosts_marker_waits_for_scratch_that_failed_or_is_new() {
    let mut bench = orphans(&["x/", "x/x/q/1"]);
    bench.options.mode = Mode::DryRun;
    bench.before(1, "list x/x/q/", |_| Err(error("Timeout", Severity::Passing)));
    assert_eq!(bench.sweep().roots[0].deletes.hosts[0].outcome, Outcome::Kept);
    let mut bench = orphans(&["x/", "x/x/q/1"]);
    bench.options.mode = Mode::DryRun;
    bench.write_before(1, "list x/x/q/", "x/x/new/1", minute(0));
    assert_eq!(bench.sweep().roots[0].deletes.hosts[0].outcome, Outcome::Kept);
}

#[test]
fn markers_go_in_one_batch_in_which_each_has_its_own_outcome() {
    let bench = orphans(&["w/", "x/", "y/", "z/"]);
    bench.order_before(1, "list z/", |controls| {
        controls.orders.holds.push(Hold { target: HoldTarget::Host("x".into()), at: minute(0), until: None });
    });
    bench.shelf().refusals.insert("y/".into(), vec![error("AccessDenied", Severity::Lasting)]);
    let outcomes = Vec::from_iter(bench.sweep().roots.remove(0).deletes.hosts.into_iter().map(|host| host.outcome));
    let failed = Outcome::Failed("AccessDenied: mend it".into());
    assert_eq!(outcomes, [Outcome::Deleted, Outcome::Kept, failed, Outcome::Deleted]);
    assert_eq!(bench.calls("delete"), ["delete w/ y/ z/"]);
}

#[test]
fn a_hosts_marker_that_is_refused_is_recorded_as_unfinished() {
    let bench = orphans(&["x/"]);
    bench.shelf().refusals.insert("x/".into(), vec![error("AccessDenied", Severity::Lasting)]);
    bench.sweep();
    assert_eq!(bench.acts(), [(Act::Delete, 1), (Act::Unfinished, 1)]);
}
