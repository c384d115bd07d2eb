//! The slow rules: `orphaned` and `cluster-gone`.

use super::*;
use crate::domain::facts::Scan;

fn ours() -> [Heartbeat; 1] {
    [spilling_to("root", answer("c1", &[], &["c1", "e1"]))]
}

#[test]
fn an_unknown_writers_scratch_goes_after_a_day() {
    let mut story = Story::polled();
    let row = story.write("x/x/q");
    story.hear(10, &ours());
    assert_eq!(story.evidence(&row), lacks(Missing::OrphanAge, Some(A_DAY)));
    story.frees(&row, A_DAY, Orphaned);
}

#[test]
fn any_write_by_a_writer_that_we_cannot_hear_keeps_its_idle_scratch_for_a_day() {
    let mut story = Story::polled();
    let row = story.write("x/x/q");
    story.write_at("x/x/r", 30);
    story.hear(A_DAY, &ours());
    assert_eq!(story.evidence(&row), lacks(Missing::QuietWriter, Some(A_DAY + 30)));
    story.frees(&row, A_DAY + 30, Orphaned);
}

#[test]
fn the_other_writes_of_a_writer_that_we_hear_keep_nothing() {
    let mut story = Story::pushed();
    let row = story.write("e1/e1/q");
    story.hear(30, &[answer("c1", &[], &[]), beat("e1")]);
    story.write("e1/e1/r");
    assert_eq!(story.evidence(&row), lacks(Missing::OrphanAge, Some(A_DAY)));
    story.frees(&row, A_DAY, Orphaned);
}

#[test]
fn a_silent_source_holds_up_an_orphan_until_the_cluster_timeout() {
    let mut story = Story::polled();
    story.settings.timeouts.cluster_timeout = Some(30 * HOUR);
    story.other_addresses.push("http://down");
    let row = story.write("x/x/q");
    story.hear(A_DAY, &ours());
    assert_eq!(story.missing(&row), waits_for("http://down"));
    story.frees(&row, 1 + 30 * 60, Orphaned);
}

#[test]
fn what_a_dry_run_has_recorded_needs_no_fresh_scan_until_something_is_to_be_deleted() {
    let mut story = Story::polled();
    let mut row = story.write("x/x/q");
    story.hear(A_DAY, &ours());
    story.scan();
    story.go_on(30);
    for (is_dry_run, recorded, expected) in [(true, true, true), (true, false, false), (false, true, false)] {
        (story.facts.is_dry_run, row.notes.recorded) = (is_dry_run, recorded.then_some(minute(A_DAY)));
        assert_eq!(story.unscanned(&row).reason() == Orphaned, expected);
    }
}

/// The cluster lists `q` at minute 1, and is then silent. The cluster timeout is an hour.
fn fallen_silent() -> (Story, Row) {
    let mut story = Story::polled();
    story.settings.timeouts.cluster_timeout = Some(HOUR);
    let row = story.write("e1/e1/r");
    story.hear(1, &[answer("c1", &["q"], &["c1", "e1"])]);
    story.then(&[]);
    (story, row)
}

#[test]
fn a_silent_clusters_scratch_goes_at_the_cluster_timeout_even_if_its_query_was_listed() {
    let (mut story, row) = fallen_silent();
    let listed = story.write_at("e1/e1/q", 0);
    story.go_on(9);
    assert_eq!(story.evidence(&row), lacks(Missing::Answer(GIVEN.into()), Some(61)));
    story.keeps(&row, 60);
    assert_eq!(story.evidence(&row).due(), Some(minute(61)));
    story.frees(&listed, 61, ClusterGone);
}

#[test]
fn without_a_cluster_timeout_a_silent_clusters_scratch_stays() {
    let (mut story, row) = fallen_silent();
    story.settings.timeouts.cluster_timeout = None;
    story.go_on(A_WEEK + 60);
    assert_eq!(story.evidence(&row), lacks(Missing::Answer(GIVEN.into()), None));
}

#[test]
fn the_silence_of_a_cluster_that_was_never_heard_or_never_proven_frees_nothing() {
    for heard in [vec![], vec![answer("c9", &[], &["c9", "e9"])]] {
        let mut story = Story::polled();
        story.settings.timeouts.cluster_timeout = Some(HOUR);
        let row = story.write("e1/e1/q");
        story.hear(1, &heard);
        story.hear(60, &[]);
        assert_eq!(story.evidence(&row), lacks(Missing::Coordinator, None));
        story.keeps(&row, 180);
    }
}

#[test]
fn a_nameless_answer_restarts_the_clusters_silence() {
    let (mut story, row) = fallen_silent();
    story.go_on(28);
    story.failures.push(nameless(GIVEN));
    story.go_on(1);
    story.failures.clear();
    story.frees(&row, 90, ClusterGone);
}

#[test]
fn our_own_outage_is_not_the_clusters_silence() {
    let (mut story, row) = fallen_silent();
    story.sleep(A_WEEK);
    story.frees(&row, A_WEEK + 62, ClusterGone);
}

#[test]
fn a_write_by_anyone_puts_the_end_of_the_cluster_off() {
    let (mut story, row) = fallen_silent();
    story.go_on(29);
    story.write("x/x/other");
    story.frees(&row, 90, ClusterGone);
}

#[test]
fn a_write_of_a_key_that_is_no_scratch_puts_the_end_of_the_cluster_off() {
    let (mut story, row) = fallen_silent();
    story.go_on(88);
    for reason in [NoEvidence, ClusterGone] {
        story.facts.scan = Some(Scan { started: story.now(), finished: story.now(), newest_write: Some(minute(30)) });
        assert_eq!(story.unscanned(&row).reason(), reason);
        story.go_on(1);
    }
}

#[test]
fn a_date_in_the_future_keeps_its_own_prefix_and_counts_for_the_others_once() {
    let (mut story, row) = fallen_silent();
    story.go_on(9);
    let future = story.write_at("e1/e1/future", 9000);
    story.frees(&row, 70, ClusterGone);
    assert_eq!(story.reason(&future), Reason::RecentlyWritten);
}
