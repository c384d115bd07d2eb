//! `query-ended` for a query that nobody has listed.

use super::*;

const VIEW: [&str; 3] = ["c1", "c2", "e1"];

fn both() -> [Heartbeat; 2] {
    [answer("c1", &[], &VIEW), answer("c2", &[], &VIEW)]
}

fn written() -> (Story, Row) {
    let mut story = Story::polled();
    let row = story.write("e1/e1/q");
    (story, row)
}

#[test]
fn every_coordinator_in_the_view_must_deny_the_query_twice() {
    let (mut story, row) = written();
    story.hear(30, &both()[..1]);
    assert_eq!(story.evidence(&row), lacks(Missing::Answer("c2:27000".into()), None));
    story.then(&both()).frees(&row, 32, QueryEnded);
}

#[test]
fn a_coordinator_that_has_dropped_out_of_the_view_is_waited_for_until_it_is_gone() {
    let (mut story, row) = written();
    story.hear(1, &both());
    story.then(&[answer("c1", &[], &["c1", "e1"])]).frees(&row, 16, QueryEnded);
}

#[test]
fn a_coordinator_of_a_cluster_that_we_no_longer_hear_is_not_waited_for() {
    let mut story = Story::polled();
    story.hear(1, &[answer("c8", &[], &["c8", "e8"]), answer("c9", &[], &[])]);
    let row = story.write("e1/e1/q");
    story.then(&[both().to_vec(), vec![beat("e9")]].concat()).frees(&row, 6, QueryEnded);
}

#[test]
fn a_coordinator_that_is_in_no_view_is_waited_for_while_it_is_heard() {
    let (mut story, row) = written();
    story.hear(10, &[both().to_vec(), vec![beat("c9")]].concat());
    story.then(&both()).frees(&row, 13, QueryEnded);
}

#[test]
fn a_nameless_answer_holds_up_the_roll_call_for_three_minutes() {
    let (mut story, row) = written();
    story.failures.push(nameless("http://balancer"));
    story.hear(30, &both());
    assert_eq!(story.missing(&row), Some(Missing::Identity("http://balancer".into())));
    story.failures.clear();
    story.frees(&row, 33, QueryEnded);
}

#[test]
fn neither_silence_nor_a_failure_of_a_coordinator_that_has_named_itself_is_a_nameless_answer() {
    let (mut story, row) = written();
    story.failures = vec![nameless("c2:27000"), Failure { silent: true, ..nameless("c3:27000") }];
    story.then(&both()).frees(&row, 5, QueryEnded);
    assert_eq!(story.facts.liveness.failures(), story.failures);
}

#[test]
fn a_given_address_that_is_silent_is_waited_for_until_the_host_timeout() {
    let (mut story, row) = written();
    story.other_addresses.push("http://down");
    story.hear(10, &both());
    assert_eq!(story.missing(&row), waits_for("http://down"));
    story.frees(&row, 16, QueryEnded);
}

#[test]
fn an_address_stops_being_a_source_when_it_is_no_longer_given() {
    let (mut story, row) = written();
    story.other_addresses.push("http://down");
    story.hear(10, &both());
    let mut pushed = story.clone();
    story.other_addresses.clear();
    story.frees(&row, 11, QueryEnded);
    pushed.settings.polled = false;
    pushed.go_on(4);
    assert_eq!(pushed.reason(&row), QueryEnded);
}

#[test]
fn the_writer_must_be_in_a_view_from_the_last_minute_of_the_grace() {
    for (last_viewed, reason) in [(3, NoEvidence), (4, QueryEnded)] {
        let (mut story, row) = written();
        story.hear(last_viewed, &[answer("c1", &[], &["c1", "e1"])]);
        story.hear(5 - last_viewed, &[answer("c1", &[], &[]), beat("e1")]);
        assert_eq!(story.reason(&row), reason);
    }
}

#[test]
fn the_view_must_be_less_than_three_minutes_old() {
    let (mut story, row) = written();
    story.hear(10, &[answer("c1", &[], &["c1", "e1"])]);
    story.hear(2, &[answer("c1", &[], &[]), beat("e1")]);
    assert_eq!(story.reason(&row), QueryEnded);
    story.go_on(1);
    assert_eq!(story.evidence(&row), lacks(Missing::View, Some(A_DAY)));
}

#[test]
fn a_view_that_lists_only_its_speaker_is_none() {
    let mut story = Story::polled();
    let row = story.write("c1/c1/q");
    story.hear(30, &[answer("c1", &[], &["c1"])]);
    assert_eq!(story.evidence(&row), lacks(Missing::OrphanAge, Some(A_DAY)));
}

#[test]
fn a_roll_call_ends_no_query_where_a_coordinator_may_not_list_them_all() {
    let (mut story, row) = written();
    story.settings.engine.lists_every_query = false;
    story.hear(30, &both());
    assert_eq!(story.evidence(&row), lacks(Missing::OrphanAge, Some(A_DAY)));
}

#[test]
fn on_a_local_disk_a_roll_call_and_the_grace_are_enough() {
    let mut story = Story::polled();
    story.settings.store.lossless = true;
    story.settings.engine.lists_every_query = false;
    let row = story.write("_/_/q");
    story.then(&[answer("c1", &[], &[])]).frees(&row, 5, QueryEnded);
}

#[test]
fn a_poll_that_is_saved_late_does_not_replace_the_failures_of_a_later_one() {
    let (mut story, _) = written();
    story.hear(2, &both());
    let late = round(&[], &[nameless(GIVEN)]);
    story.facts.liveness.observe_poll(&late, minute(1), minute(2), &story.facts.controls);
    assert_eq!((story.facts.liveness.last_poll(), story.facts.liveness.failures()), (Some(minute(2)), &[][..]));
}

#[test]
fn however_short_the_grace_the_view_must_not_precede_the_last_write() {
    let mut story = Story::polled();
    story.settings.timeouts.query_grace = MINUTE / 6;
    story.hear(1, &[answer("c1", &[], &["c1", "e1"])]);
    let mut row = story.write("e1/e1/q");
    story.hear(2, &[answer("c1", &[], &[])]);
    assert_eq!(story.reason(&row), QueryEnded);
    row.last_write += MINUTE / 60;
    assert_eq!(story.missing(&row), Some(Missing::View));
}
