//! Scratch that is kept well past its time bound.

use super::*;
use crate::domain::overdue::{Bounds, Overdue, Waits};
use crate::domain::row::Size;
use crate::domain::rules::decide;

/// Adds one sweep to `waits`, and returns what is overdue.
fn note(story: &mut Story, waits: &mut Waits) -> Vec<Overdue> {
    story.scan();
    let Story { facts, roots, settings, rows, .. } = &*story;
    let verdicts = decide(facts, &roots[0], settings, story.now(), rows.clone());
    let bounds = Bounds::new(facts.census(&roots[0], settings, story.now()), HOUR);
    waits.note(&verdicts, &bounds);
    waits.overdue(&verdicts, &bounds)
}

/// The minute at which something is first overdue, if that is within five hours.
fn overdue_at(story: &mut Story) -> Option<(u32, Vec<Overdue>)> {
    let mut waits = Waits::default();
    (0..300).find_map(|_| {
        story.go_on(1);
        Some((story.minute, note(story, &mut waits))).filter(|(_, overdue)| !overdue.is_empty())
    })
}

/// `c2` is a member and never answers. The orphan age is two hours.
fn blocked() -> Story {
    let mut story = Story::polled();
    story.settings.timeouts.orphan_age = 2 * HOUR;
    story.then(&[answer("c1", &["live"], &["c1", "c2", "e1"])]);
    story
}

#[test]
fn a_heard_writers_scratch_is_overdue_half_an_hour_after_its_bound_and_all_that_waits_with_it_is_counted() {
    let mut story = blocked();
    (0..6).for_each(|n| _ = story.write(&format!("e1/e1/q{n}")));
    story.rows[5].notes.size = Some(Size { objects: 1, bytes: 7 });
    story.write("e1/e1/live");
    story.write_at("e1/e1/young", 6);
    let (at, overdue) = overdue_at(&mut story).unwrap();
    let Overdue { missing, waited, prefixes, size, .. } = overdue[0].clone();
    assert_eq!((at, overdue.len(), Some(missing), waited), (104, 1, waits_for("c2:27000"), 99 * MINUTE));
    assert_eq!((prefixes, size.bytes), (6, 7));
}

#[test]
fn an_unknown_writers_scratch_has_the_orphan_age_as_well() {
    let mut story = blocked();
    story.write("x/x/q");
    assert_eq!(overdue_at(&mut story).unwrap().0, 104 + 120);
}

#[test]
fn scratch_that_only_waits_for_the_orphan_age_is_not_overdue() {
    let mut story = Story::pushed();
    story.write("e1/e1/q");
    assert_eq!(overdue_at(story.then(&[answer("c1", &[], &[]), beat("e1")])), None);
}

#[test]
fn many_prefixes_that_wait_for_one_thing_do_not_hide_one_that_waits_for_another() {
    let mut story = Story::polled();
    (0..41).for_each(|n| _ = story.write(&format!("x/x/q{n}")));
    story.write_at("e1/e1/future", 9000);
    let (at, overdue) = overdue_at(story.then(&[answer("c1", &[], &["c1", "e1"])])).unwrap();
    assert_eq!((at, &overdue[0].missing, overdue[0].prefixes), (100, &Missing::PastDate, 1));
}

#[test]
fn a_running_query_is_never_overdue_but_a_list_that_has_gone_stale_is() {
    let mut story = blocked();
    story.write("e1/e1/live");
    assert_eq!(overdue_at(&mut story), None);
    let mute = [listless(answer("c1", &[], &["c1", "c2", "e1"]))];
    assert_eq!(overdue_at(story.then(&mute)).unwrap().0, 300 + 103);
}

#[test]
fn a_suspended_clusters_scratch_is_not_overdue_before_the_cluster_timeout() {
    for (cluster_timeout, expected) in [(None, None), (Some(HOUR), Some(279))] {
        let mut story = blocked();
        story.settings.timeouts.cluster_timeout = cluster_timeout;
        // The cluster is not proven, so its silence frees nothing.
        story.write("x/x/live");
        story.go_on(1);
        assert_eq!(overdue_at(story.then(&[])).map(|(at, _)| at), expected);
    }
}

#[test]
fn only_four_prefixes_of_a_kind_and_forty_in_all_are_followed_and_none_that_is_being_written() {
    for (coordinators, expected) in [(0, 0), (2, 8), (11, 40)] {
        let mut story = Story::polled();
        let names = Vec::from_iter((0..coordinators).map(|n| format!("c{n}")));
        story.hear(1, &Vec::from_iter(names.iter().map(|name| answer(name, &[name], &[]))));
        story.sleep(60);
        story.write("x/x/fresh");
        for name in &names {
            (0..5).for_each(|n| _ = story.write(&format!("e{n}/e{n}/{name}")));
        }
        let mut waits = Waits::default();
        note(&mut story, &mut waits);
        assert_eq!(serde_json::to_value(waits).unwrap()["waited"].as_object().unwrap().len(), expected);
    }
}

#[test]
fn a_known_writers_scratch_is_soon_overdue_while_our_login_is_refused() {
    let mut story = blocked();
    story.write("e1/e1/q");
    story.go_on(1);
    story.failures.push(nameless(GIVEN));
    let (at, overdue) = overdue_at(story.then(&[])).unwrap();
    assert_eq!((at, &overdue[0].missing), (104, &Missing::Identity(GIVEN.into())));
}
