//! Scratch that is kept well past its time bound, and verdicts that must not fade.

use super::*;
use crate::domain::overdue::{Bounds, Overdue, Waits};
use crate::domain::row::Size;
use crate::domain::time::HOUR;

/// The minute at which the first of these rows is overdue, if one is within two days of such rounds.
fn overdue_at(story: &mut Story, rows: &[Row], each_minute: &Round) -> Option<(u32, Vec<Overdue>)> {
    let mut waits = Waits::default();
    (0..2880).find_map(|_| {
        story.poll_round(1, each_minute);
        story.scan();
        let verdicts = decide(&story.facts, &story.settings, story.now(), rows.to_vec());
        let bounds = Bounds { facts: &story.facts, settings: &story.settings, scan_interval: HOUR, now: story.now() };
        waits.note(&verdicts, &bounds);
        Some((story.minute, waits.overdue(&verdicts, &bounds))).filter(|(_, overdue)| !overdue.is_empty())
    })
}

fn blocked() -> Round {
    round(&[answer("c1", &["live"], &["c1", "c2", "e1"])], &[])
}

#[test]
fn a_known_writers_scratch_is_overdue_half_an_hour_after_its_bound_and_all_that_waits_with_it_is_counted() {
    let mut story = Story::polled();
    let mut rows: Vec<Row> = (0..50).map(|n| story.write(&format!("e1/e1/q{n}"))).collect();
    rows[49].notes.size = Some(Size { objects: 1, bytes: 7 });
    rows.extend([story.write("e1/e1/live"), story.write_at("e1/e1/young", minute(6))]);
    let (at, overdue) = overdue_at(&mut story, &rows, &blocked()).unwrap();
    let Overdue { missing, waited, prefixes, size, .. } = overdue[0].clone();
    assert_eq!((at, overdue.len(), Some(missing), waited), (104, 1, waits_for("c2:27000"), 99 * MINUTE));
    assert_eq!((prefixes, size.bytes), (50, 7));
}

#[test]
fn an_unknown_writers_scratch_has_the_orphan_age_as_well() {
    let mut story = Story::polled();
    let row = story.write("x/x/q");
    assert_eq!(overdue_at(&mut story, &[row], &blocked()).unwrap().0, 464);
}

#[test]
fn many_prefixes_that_wait_for_one_thing_do_not_hide_one_that_waits_for_another() {
    let mut story = Story::polled();
    let mut rows: Vec<Row> = (0..50).map(|n| story.write(&format!("x/x/q{n}"))).collect();
    story.poll(1, &[answer("c1", &[], &["c1", "e1"])]);
    rows.push(story.write_at("e1/e1/future", minute(9000)));
    let (at, overdue) = overdue_at(&mut story, &rows, &round(&[answer("c1", &[], &["c1", "e1"])], &[])).unwrap();
    assert_eq!((at, &overdue[0].missing, overdue[0].prefixes), (101, &Missing::PastDate, 1));
}

#[test]
fn a_running_query_is_never_overdue_but_a_list_that_has_gone_stale_is() {
    let mut story = Story::polled();
    let row = [story.write("e1/e1/live")];
    assert_eq!(overdue_at(&mut story, &row, &blocked()), None);
    let refusing = round(&[], &[refusal("c1:27000")]);
    assert_eq!(overdue_at(&mut story, &row, &refusing).unwrap().0, 2880 + 103);
}

#[test]
fn a_suspended_clusters_scratch_is_not_overdue_before_the_cluster_timeout() {
    for (cluster_timeout, expected) in [(None, None), (Some(24 * HOUR), Some(1539))] {
        let mut story = Story::polled();
        story.settings.timeouts.cluster_timeout = cluster_timeout;
        let rows = [story.write("e1/e1/live"), story.write("x/x/q")];
        story.poll_round(1, &blocked());
        // It holds the cluster timeout off.
        story.put("who", Content::Unreadable("version 2".into()));
        story.facts.liveness.observe_pushes(&story.items, minute(1), minute(1), &story.settings);
        assert_eq!(overdue_at(&mut story, &rows, &round(&[], &[failure(true)])).map(|(at, _)| at), expected);
    }
}

#[test]
fn what_a_dry_run_has_recorded_needs_no_fresh_scan_until_something_is_to_be_deleted() {
    let mut story = Story::polled();
    let mut row = story.write("x/x/q");
    story.poll(360, &[answer("c1", &[], &["c1"])]);
    story.scan();
    story.poll(30, &[answer("c1", &[], &["c1"])]);
    for (is_dry_run, recorded, expected) in [(true, true, true), (true, false, false), (false, true, false)] {
        (story.facts.is_dry_run, row.notes.recorded) = (is_dry_run, recorded.then_some(minute(360)));
        assert_eq!(story.unscanned(&row).reason() == Reason::Orphaned, expected);
    }
}

#[test]
fn only_four_prefixes_of_a_kind_and_forty_in_all_are_followed_and_none_that_is_being_written() {
    for (coordinators, expected) in [(0, 0), (2, 8), (11, 40)] {
        let mut story = Story::polled();
        let names: Vec<String> = (0..coordinators).map(|n| format!("c{n}")).collect();
        story.poll(1, &Vec::from_iter(names.iter().map(|name| answer(name, &[name], &[name]))));
        story.sleep(HOUR);
        let mut rows = vec![story.write("x/x/fresh")];
        for name in &names {
            rows.extend((0..5).map(|n| story.write(&format!("e{n}/e{n}/{name}"))));
        }
        let bounds = Bounds { facts: &story.facts, settings: &story.settings, scan_interval: HOUR, now: story.now() };
        let mut waits = Waits::default();
        waits.note(&decide(&story.facts, &story.settings, story.now(), rows), &bounds);
        assert_eq!(serde_json::to_value(waits).unwrap()["waited"].as_object().unwrap().len(), expected);
    }
}
