//! The tripwire for a second cluster on the same root.

use super::*;
use crate::domain::writer::WriterKey;

fn watching() -> Story {
    let mut story = Story::polled();
    story.settings.timeouts.orphan_age = HOUR;
    story.hear(1, &[spilling_to("root", answer("c1", &[], &["c1", "e1"]))]);
    story
}

fn rounds(story: &mut Story, count: u32) {
    for _ in 0..count {
        story.go_on(1);
        story.sweep();
    }
}

/// `x` writes at minutes 1 and 3, and a view follows each write.
fn tripped(mut story: Story) -> Story {
    for _ in 0..2 {
        story.write("host/x/busy");
        rounds(&mut story, 2);
    }
    story
}

fn flagged(story: &Story) -> Vec<(&str, Timestamp)> {
    story.facts.liveness.unlisted_writers(&story.facts.controls).collect()
}

#[test]
fn a_writer_that_writes_on_while_views_leave_it_out_suspends_orphaned_until_resume() {
    let mut story = tripped(watching());
    let (idle, ours) = (story.write_at("y/y/q", 0), story.write_at("e1/e1/r", 0));
    assert_eq!(flagged(&story), [("host", minute(3))]);
    story.go_on(120);
    assert_eq!(story.evidence(&idle), lacks(Missing::Resume("host".into()), None));
    assert_eq!(story.reason(&ours), QueryEnded);
    story.facts.controls.resumed = Some(minute(3));
    assert_eq!(story.reason(&idle), Orphaned);
}

#[test]
fn after_the_wire_has_tripped_the_clusters_silence_frees_only_its_own_scratch() {
    let mut story = tripped(watching());
    story.settings.timeouts.cluster_timeout = Some(HOUR / 2);
    let (idle, ours) = (story.write_at("y/y/q", 0), story.write_at("e1/e1/r", 0));
    story.hear(30, &[]);
    assert_eq!([story.reason(&idle), story.reason(&ours)], [NoEvidence, ClusterGone]);
}

#[test]
fn it_takes_a_write_a_later_view_a_later_write_and_a_later_view() {
    let mut story = watching();
    let suspects =
        |story: &Story, since| story.facts.liveness.suspects(minute(since)).map(String::from).collect::<Vec<_>>();
    story.write("_/x/q");
    story.sweep();
    assert!(suspects(&story, 0).is_empty());
    rounds(&mut story, 1);
    assert_eq!((suspects(&story, 0), suspects(&story, 1)), (vec!["daemon:x".into()], vec![]));
    story.write("_/x/q");
    rounds(&mut story, 10);
    assert_eq!(flagged(&story), [], "that write is no later than the view");
    story.write("_/x/q");
    story.sweep();
    assert_eq!(flagged(&story), []);
    story.rows.clear();
    rounds(&mut story, 1);
    assert_eq!(flagged(&story), [("daemon:x", minute(12))]);
}

#[test]
fn a_writer_that_keeps_writing_cannot_outrun_the_views() {
    let mut story = watching();
    for _ in 0..5 {
        story.go_on(1);
        story.write("host/x/busy");
        story.sweep();
    }
    assert_eq!(flagged(&story).len(), 1);
}

#[test]
fn a_writer_that_a_view_lists_after_all_is_cleared() {
    let mut story = tripped(watching());
    story.hear(1, &[answer("c1", &[], &["c1", "x"])]);
    story.sweep();
    assert_eq!((flagged(&story), story.facts.liveness.suspects(minute(0)).count()), (vec![], 0));
}

#[test]
fn nobody_is_suspected_where_views_do_not_list_the_writers() {
    let mut story = watching();
    story.settings.engine.views_list_writers = false;
    assert_eq!(flagged(&tripped(story)), []);
}

#[test]
fn a_write_that_is_as_old_as_the_orphan_age_or_in_the_future_makes_no_suspect() {
    let mut story = watching();
    story.write_at("old/x/q", 1);
    story.write_at("future/y/q", 999);
    story.go_on(58);
    rounds(&mut story, 1);
    assert_eq!(Vec::from_iter(story.facts.liveness.suspects(minute(0))), ["old"]);
    rounds(&mut story, 1);
    assert_eq!(story.facts.liveness.unknown_writers, Default::default());
}

#[test]
fn only_the_fifty_that_wrote_last_are_followed() {
    let mut story = watching();
    for n in 1..=55 {
        story.write_at(&format!("h{n}/x{n}/q"), n);
        story.facts.liveness.unknown_writers.flag(WriterKey::daemon(&format!("y{n}")), None, minute(n));
    }
    story.go_on(55);
    story.sweep();
    let oldest = flagged(&story).into_iter().map(|(_, wrote)| wrote).min();
    assert_eq!((flagged(&story).len(), oldest), (50, Some(minute(6))));
    assert_eq!([0, 5].map(|since| story.facts.liveness.suspects(minute(since)).count()), [50, 50]);
}
