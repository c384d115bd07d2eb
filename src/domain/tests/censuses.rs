//! `query-ended`, and which coordinators must answer.

use super::*;
use crate::domain::heartbeat::MAX_QUERIES;
use crate::domain::time::{HOUR, SECOND};

const PAIR: [&str; 3] = ["c1", "c2", "e1"];

/// A write by `e1` that is past its grace, and no answer yet.
fn written(mut story: Story) -> (Story, Row) {
    let row = story.write("e1/e1/q");
    story.sleep(10 * MINUTE);
    (story, row)
}

#[test]
fn it_takes_two_censuses_without_the_query() {
    let (mut story, row) = written(Story::polled());
    story.poll(1, &[answer("c1", &[], &["c1", "e1"])]);
    assert_eq!(story.missing(&row), waits_for("c1:27000"));
    story.poll(1, &[answer("c1", &["q"], &["c1", "e1"])]);
    story.poll(1, &[answer("c1", &[], &["c1", "e1"])]);
    assert_eq!(story.missing(&row), Some(Missing::SecondCensus));
    story.poll(1, &[answer("c1", &[], &["c1", "e1"])]);
    assert_eq!(story.evidence(&row), Evidence::Absent { censuses: [minute(13), minute(14)] });
}

#[test]
fn a_census_that_is_not_after_the_last_write_proves_nothing() {
    let mut story = Story::polled();
    story.settings.timeouts.query_grace = MINUTE;
    story.poll(2, &[answer("c1", &[], &["c1", "e1"])]);
    let (at_first, before_first) = (story.write_at("e1/e1/q", minute(1)), story.write_at("e1/e1/r", minute(0)));
    story.sleep(HOUR);
    assert_eq!([story.reason(&at_first), story.reason(&before_first)], [Reason::NoEvidence, Reason::QueryEnded]);
}

#[test]
fn the_second_census_must_be_from_the_last_minute_of_the_grace_or_later() {
    for (polls, expected) in [(3, Reason::NoEvidence), (4, Reason::QueryEnded)] {
        let mut story = Story::polled();
        let row = story.write("e1/e1/q");
        story.poll(polls, &[answer("c1", &[], &["c1", "e1"])]);
        story.sleep(HOUR);
        assert_eq!(story.reason(&row), expected);
    }
}

#[test]
fn a_census_may_span_rounds_but_the_second_follows_the_first() {
    let (mut story, row) = written(Story::polled());
    story.poll(1, &[answer("c1", &[], &PAIR)]);
    story.poll(1, &[answer("c1", &[], &PAIR), answer("c2", &[], &PAIR)]);
    story.poll(1, &[answer("c2", &[], &PAIR)]);
    assert_eq!(story.missing(&row), waits_for("c1:27000"));
    story.poll(1, &[answer("c1", &[], &PAIR)]);
    assert_eq!(story.evidence(&row), Evidence::Absent { censuses: [minute(12), minute(14)] });
}

#[test]
fn one_answer_taken_in_twice_is_one_census() {
    let (mut story, row) = written(Story::polled());
    let first = round(&[answer("c1", &[], &["c1", "e1"])], &[]);
    for ended in [10, 11] {
        story.facts.liveness.observe_poll(&first, minute(10), minute(ended), &story.settings);
    }
    assert_eq!(story.reason(&row), Reason::NoEvidence);
    let round = round(&[answer("c1", &["q"], &["c1", "e1"])], &[]);
    story.facts.liveness.observe_poll(&round, minute(10), minute(11), &story.settings);
    assert_eq!(story.reason(&row), Reason::QueryRunning, "the last one to arrive stands");
}

#[test]
fn a_poll_that_was_overtaken_changes_nothing() {
    let (mut story, _) = written(Story::polled());
    story.poll(1, &[answer("c1", &["q"], &["c1", "e1"])]);
    let before = story.facts.liveness.clone();
    let late = round(&[answer("c1", &[], &["c1"])], &[failure(true)]);
    story.facts.liveness.observe_poll(&late, minute(10), minute(12), &story.settings);
    assert_eq!(story.facts.liveness, before);
}

#[test]
fn a_pushed_list_does_not_replace_a_newer_polled_one() {
    let (mut story, row) = written(Story::polled());
    story.push(1, &[]);
    story.poll(1, &[answer("c1", &["q"], &["c1", "e1"])]);
    story.push(1, &[answer("c1", &[], &["c1", "e1"])]);
    assert_eq!(story.reason(&row), Reason::QueryRunning);
}

#[test]
fn a_coordinator_that_a_view_lists_must_answer_for_as_long_as_it_is_listed() {
    let (mut story, row) = written(Story::polled());
    story.poll(600, &[answer("c1", &[], &PAIR)]);
    assert_eq!((story.missing(&row), story.gaps()), (waits_for("c2:27000"), Vec::from_iter(waits_for("c2:27000"))));
    story.poll(14, &[answer("c1", &[], &["c1", "e1"])]);
    assert_eq!(story.reason(&row), Reason::NoEvidence);
    story.poll(1, &[answer("c1", &[], &["c1", "e1"])]);
    assert_eq!((story.reason(&row), story.gaps()), (Reason::QueryEnded, vec![]));
}

#[test]
fn a_coordinator_that_turns_up_voids_the_censuses_taken_without_it() {
    let (mut story, row) = written(Story::polled());
    story.poll(2, &[answer("c1", &[], &["c1", "e1"])]);
    story.poll(1, &[answer("c1", &[], &PAIR), answer("c2", &[], &PAIR)]);
    assert_eq!((story.missing(&row), story.gaps()), (waits_for("c2:27000"), vec![]));
}

#[test]
fn a_coordinator_that_goes_on_writing_is_not_dead() {
    let (mut story, row) = written(Story::polled());
    story.poll(1, &[answer("c1", &[], &PAIR)]);
    let own = story.write("c2/c2/r");
    for _ in 0..3 {
        story.poll(10, &[answer("c1", &[], &["c1", "e1"])]);
        story.write("c2/c2/r");
    }
    assert_eq!(story.missing(&row), waits_for("c2:27000"));
    for _ in 0..2 {
        story.poll(10, &[answer("c1", &[], &["c1", "e1"])]);
        story.write_at("c2/c2/r", own.last_write);
        story.write_at("c2/c2/r", minute(41));
    }
    assert_eq!(story.reason(&row), Reason::QueryEnded, "an old write, seen again, is no sign of life");
}

#[test]
fn a_missing_or_oversized_list_is_no_answer() {
    let names: Vec<String> = (0..=MAX_QUERIES).map(|n| format!("q{n}")).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let listless = Heartbeat { queries: None, ..answer("c1", &[], &["c1", "e1"]) };
    let cases = [
        (listless, Reason::NoEvidence),
        (answer("c1", &names, &["c1", "e1"]), Reason::NoEvidence),
        (answer("c1", &names[1..], &["c1", "e1"]), Reason::QueryEnded),
    ];
    for (heartbeat, expected) in cases {
        let (mut story, row) = written(Story::polled());
        story.poll(2, &[heartbeat]);
        assert_eq!(story.reason(&row), expected);
    }
}

#[test]
fn an_executors_empty_list_is_no_census() {
    let (mut story, row) = written(Story::polled());
    story.poll(2, &[answer("e1", &[], &["e1"])]);
    assert_eq!((story.missing(&row), story.gaps()), (Some(Missing::Coordinator), vec![Missing::Coordinator]));
}

#[test]
fn a_filtered_list_proves_absence_only_of_what_was_confirmed() {
    let (mut story, row) = written(Story::polled());
    let hidden = story.write_at("_/e1/hidden", minute(0));
    let queries = Some(QueryList { running: [].into(), confirmed_ended: Some([QueryId::new("q")].into()) });
    story.poll(2, &[Heartbeat { queries, aliases: vec!["e1".into()], ..beat("c1") }]);
    assert_eq!(story.reason(&row), Reason::QueryEnded);
    assert_eq!(story.missing(&hidden), Some(Missing::Confirmation("c1:27000".into())));
}

#[test]
fn a_new_process_at_the_same_host_and_port_replaces_the_old_at_once_if_views_tie_them() {
    let at =
        |port, id: Option<&str>, host: &str| Member { port, id: id.map(Into::into), host: host.into(), ..member("c1") };
    let cases = [
        (at(Some(1), Some("old"), "h"), at(Some(1), Some("new"), "h"), Reason::QueryEnded),
        (at(Some(1), Some("old"), "h"), at(Some(2), Some("new"), "h"), Reason::QueryRunning),
        (at(Some(1), Some("old"), "h"), at(Some(1), Some("new"), "other"), Reason::QueryRunning),
        (at(None, Some("old"), "h"), at(None, Some("new"), "h"), Reason::QueryRunning),
        (at(Some(1), None, "h"), at(Some(1), Some("new"), "h"), Reason::QueryRunning),
        (at(Some(1), Some("old"), "h"), at(Some(1), None, "h"), Reason::QueryRunning),
    ];
    for (old, new, expected) in cases {
        let (mut story, row) = written(Story::polled());
        story.poll(1, &[Heartbeat { daemon: old.clone(), ..answer("c1", &["q"], &["e1"]) }]);
        story.poll(2, &[Heartbeat { daemon: new.clone(), ..answer("c1", &[], &["e1"]) }]);
        assert_eq!(story.reason(&row), expected, "{old:?} then {new:?}");
    }
}

#[test]
fn a_replaced_coordinator_that_a_view_still_lists_must_still_answer() {
    let (mut story, row) = written(Story::polled());
    story.poll(1, &[answer("c1", &[], &["c1", "e1"])]);
    story.poll(3, &[answer("c1.2", &[], &["c1", "c1.2", "e1"])]);
    assert_eq!(story.reason(&row), Reason::NoEvidence);
    story.poll(1, &[answer("c1.2", &[], &["c1.2", "e1"])]);
    assert_eq!(story.reason(&row), Reason::QueryEnded);
}

#[test]
fn without_views_only_an_operator_retires_a_coordinator() {
    for name in ["c2.7", "c2", "c2:27000"] {
        let (mut story, row) = written(Story::pushed());
        story.push(2, &[answer("c1", &[], &[]), answer("c2.7", &["q"], &[]), beat("e1")]);
        story.push(2000, &[answer("c1", &[], &[]), beat("e1")]);
        assert_eq!((story.reason(&row), story.gaps().len()), (Reason::QueryRunning, 1));
        story.facts.controls.retired.insert(name.into(), minute(12));
        assert_eq!(story.reason(&row), Reason::QueryEnded);
        story.push(1, &[answer("c2.7", &["q"], &[])]);
        assert_eq!(story.reason(&row), Reason::QueryRunning, "a later sign of life undoes it");
    }
}

#[test]
fn a_given_address_that_never_answers_counts_as_a_coordinator() {
    let round = round(&[answer("c1", &[], &["c1", "e1"])], &[failure(true)]);
    let (mut story, row) = written(Story::polled());
    story.poll_round(15, &round);
    assert_eq!((story.missing(&row), story.gaps().len()), (waits_for("http://given"), 1));
    story.facts.controls.retired.insert("http://given".into(), story.now());
    assert_eq!(story.reason(&row), Reason::QueryEnded);
    story.facts.controls.retired.clear();
    story.settings.polled = false;
    assert_eq!(story.reason(&row), Reason::QueryEnded, "it is no longer given");
    story.settings.polled = true;
    story.poll_round(1, &round);
    assert_eq!(story.reason(&row), Reason::QueryEnded, "the views have left it out for the host timeout");
}

#[test]
fn a_pushed_list_dates_from_our_last_read_of_the_old_value() {
    let beats = [answer("c1", &[], &["c1", "e1"])];
    let (mut story, row) = written(Story::pushed());
    story.push(2, &beats);
    assert_eq!(story.reason(&row), Reason::NoEvidence, "what was there at the first read may be of any age");
    story.push(5, &[]);
    assert_eq!(story.reason(&row), Reason::NoEvidence, "an unchanged value is no new answer");
    story.push(1, &beats);
    assert_eq!(story.evidence(&row), Evidence::Absent { censuses: [minute(12), minute(18)] });
}

#[test]
fn an_unreadable_heartbeat_blocks_until_it_is_mended_or_retired() {
    let (mut story, row) = written(Story::pushed());
    story.put("who", Content::Unreadable("version 2".into()));
    story.push(100, &[answer("c1", &[], &["c1", "e1"])]);
    assert_eq!(story.missing(&row), Some(Missing::ReadableHeartbeat("who".into())));
    story.facts.controls.retired.insert("who".into(), story.now());
    assert_eq!(story.reason(&row), Reason::QueryEnded);
    story.facts.controls.retired.clear();
    story.put("who", Content::Heartbeat(beat("e1")));
    story.push(1, &[]);
    assert_eq!(story.reason(&row), Reason::QueryEnded);
}

#[test]
fn a_census_is_current_only_with_an_answer_from_the_last_round() {
    let mut story = Story::polled();
    story.poll(1, &[answer("c1", &[], &["c1"])]);
    story.sleep(3 * MINUTE);
    assert_eq!(story.gaps(), []);
    let census = story.facts.liveness.census(&story.facts.controls, &story.settings);
    assert_eq!(census.gaps(after(story.now(), SECOND)).len(), 1);
    story.poll(1, &[answer("c1", &[], &["c1"])]);
    story.poll(1, &[beat("c1")]);
    assert_eq!(story.gaps().len(), 1);
}

#[test]
fn a_coordinators_url_outlives_a_heartbeat_that_has_none() {
    let mut story = Story::polled();
    story.poll(1, &[Heartbeat { daemon: Member { url: Some("http://c1".into()), ..member("c1") }, ..beat("c1") }]);
    story.push(1, &[beat("c1")]);
    assert_eq!(story.facts.liveness.remembered_urls(), ["http://c1"]);
}

#[test]
fn the_census_tells_of_a_coordinators_last_two_lists() {
    let (mut story, query) = (Story::polled(), QueryId::new("q"));
    let lists = |story: &Story| {
        let census = story.facts.liveness.census(&story.facts.controls, &story.settings);
        let running = census.living().next().unwrap().1.running_queries();
        let earlier = [0, 1, 2].map(|since| census.earlier_lister(&query, minute(since)).is_some());
        (running, census.lacks_a_second_list(), earlier)
    };
    story.poll(1, &[answer("c1", &["q", "r"], &["c1"])]);
    assert_eq!(lists(&story), (Some(2), true, [false; 3]));
    story.poll(1, &[answer("c1", &[], &["c1"])]);
    assert_eq!(lists(&story), (Some(0), false, [true, false, false]));
}

#[test]
fn where_only_a_silent_address_is_known_that_is_the_one_gap() {
    let mut story = Story::polled();
    story.fail(1, true);
    assert_eq!(story.gaps(), Vec::from_iter(waits_for("http://given")));
}
