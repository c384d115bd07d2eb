//! `orphaned`, and signs of another cluster on the path.

use super::*;
use crate::domain::time::HOUR;
use crate::domain::writer::WriterKey;

fn ours() -> [Heartbeat; 1] {
    [answer("c1", &[], &["c1", "e1"])]
}

fn unlisted_writers(story: &Story) -> usize {
    story.facts.liveness.unlisted_writers(&story.facts.controls).count()
}

#[test]
fn an_unknown_writer_waits_for_the_orphan_age_even_on_a_host_that_we_know() {
    let mut story = Story::polled();
    let row = story.write("e1/theirs/q");
    story.poll(359, &ours());
    assert_eq!(story.evidence(&row), Evidence::Lacking { missing: Missing::OrphanAge, due: Some(minute(360)) });
    story.poll(1, &ours());
    assert_eq!(story.unscanned(&row).missing(), Some(&Missing::FreshScan));
    assert_eq!(story.evidence(&row), Evidence::Orphan { last_write: minute(0) });
}

#[test]
fn a_write_anywhere_under_the_root_starts_the_orphan_age_again() {
    let mut story = Story::polled();
    let (named, nameless) = (story.write("x/x/q"), story.write("_/_/q"));
    story.sleep(HOUR);
    for name in ["x/x/later", "_/_/later"] {
        story.write(name);
    }
    story.poll(359, &ours());
    assert_eq!([story.reason(&named), story.reason(&nameless)], [Reason::NoEvidence, Reason::Orphaned]);
    story.poll(1, &ours());
    assert_eq!(story.reason(&named), Reason::Orphaned);
}

#[test]
fn an_orphan_needs_two_complete_censuses_too() {
    let mut story = Story::polled();
    let row = story.write("x/x/q");
    story.poll(1000, &[answer("c1", &[], &["c1", "c2"])]);
    assert_eq!(story.missing(&row), waits_for("c2:27000"));
}

#[test]
fn where_only_empty_directories_go_the_grace_is_enough_for_any_writer() {
    let mut story = Story::polled();
    story.settings.store.lossless = true;
    let row = story.write("_/_/q");
    story.poll(5, &ours());
    assert_eq!(story.reason(&row), Reason::QueryEnded);
}

/// `x` writes, is left out of a view, writes again, and is left out again.
fn shared() -> (Story, Row) {
    let mut story = Story::polled();
    let orphan = story.write("crashed/crashed/q");
    story.write("x/x/q");
    story.poll(2, &ours());
    story.write("x/x/q");
    assert_eq!(unlisted_writers(&story), 0);
    story.poll(1, &ours());
    (story, orphan)
}

#[test]
fn an_unlisted_writer_that_goes_on_writing_suspends_orphaned_until_an_operator_resumes() {
    let (mut story, orphan) = shared();
    let own = story.write("e1/e1/q");
    story.poll(2000, &ours());
    assert_eq!((unlisted_writers(&story), story.missing(&orphan)), (1, Some(Missing::Resume("x".into()))));
    assert_eq!(story.reason(&own), Reason::QueryEnded);
    story.facts.controls.resumed = Some(minute(2));
    assert_eq!(story.reason(&orphan), Reason::Orphaned);
    story.write("x/x/q");
    story.poll(1, &ours());
    assert_eq!(story.reason(&orphan), Reason::NoEvidence, "it is still there");
}

#[test]
fn our_clusters_end_frees_nothing_of_a_cluster_that_shares_its_path() {
    let (mut story, orphan) = shared();
    let own = story.write("e1/e1/q");
    story.fail(2000, true);
    assert_eq!([story.reason(&own), story.reason(&orphan)], [Reason::ClusterGone, Reason::NoEvidence]);
}

#[test]
fn an_unlisted_writer_that_turns_out_to_be_ours_is_none() {
    let (mut story, _) = shared();
    story.poll(1, &[answer("c1", &[], &["c1", "x"])]);
    assert_eq!(unlisted_writers(&story), 0);
}

#[test]
fn old_writes_seen_again_and_dates_in_the_future_prove_no_unlisted_writer() {
    let mut story = Story::polled();
    story.write("x/x/q");
    for _ in 0..5 {
        story.poll(1, &ours());
        story.write_at("x/x/q", minute(0));
        story.write_at("x/x/r", minute(1));
        story.write_at("x/x/s", minute(100));
    }
    story.poll(200, &ours());
    assert_eq!(unlisted_writers(&story), 0);
}

#[test]
fn nobody_is_an_unlisted_writer_without_views_of_the_writers_or_on_a_host_that_vouches_for_it() {
    let nameless = Heartbeat { daemon: Member { id: None, ..member("x") }, ..beat("x") };
    let cases = [
        (vec![answer("c1", &[], &[])], true, 0),
        (ours().into(), false, 0),
        ([&ours()[..], &[nameless]].concat(), true, 0),
        (ours().into(), true, 1),
    ];
    for (heartbeats, views_list_writers, expected) in cases {
        let mut story = Story::polled();
        story.settings.engine.views_list_writers = views_list_writers;
        for _ in 0..5 {
            story.write("x/theirs/q");
            story.poll(2, &heartbeats);
        }
        assert_eq!(unlisted_writers(&story), expected);
    }
}

#[test]
fn an_unknown_host_does_not_vouch_for_itself() {
    let mut story = Story::polled();
    for _ in 0..2 {
        story.write("x/_/q");
        story.poll(2, &ours());
    }
    assert_eq!(unlisted_writers(&story), 1);
}

#[test]
fn only_the_latest_hundred_unlisted_writers_are_kept() {
    let (mut story, _) = shared();
    for _ in 0..2 {
        (0..100).for_each(|n| drop(story.write(&format!("h/s{n}/q"))));
        story.poll(2, &ours());
    }
    assert_eq!(unlisted_writers(&story), 100);
    assert!(story.facts.liveness.unlisted_writers(&story.facts.controls).all(|(host, _)| host != "x"));
}

#[test]
fn writers_leave_the_watch_when_they_have_long_been_quiet_and_have_no_scratch() {
    let mut story = Story::polled();
    story.poll(1, &[answer("c1", &[], &["c1", "e1", "e2"])]);
    story.poll(1, &[answer("c1", &[], &["c1"])]);
    let departed = story.facts.liveness.take_departed(minute(2), &[WriterKey::daemon("e2")].into());
    assert_eq!(Vec::from_iter(departed.into_iter().map(|(key, _)| key)), [WriterKey::daemon("e1")]);
}
