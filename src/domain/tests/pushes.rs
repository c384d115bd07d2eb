//! Pushed heartbeats, which are dated by our own reads.

use super::*;
use crate::domain::liveness::Liveness;

fn agent(silent_addresses: &[&str]) -> [Heartbeat; 1] {
    let silent_addresses = silent_addresses.iter().map(ToString::to_string).collect();
    [Heartbeat { silent_addresses, ..answer("c1", &[], &["c1", "e1"]) }]
}

fn dates_of_lists(story: &Story) -> Vec<Option<Timestamp>> {
    story.facts.liveness.processes["c1"].lists.iter().map(|list| list.taken).collect()
}

#[test]
fn a_list_is_dated_by_our_last_read_that_did_not_show_the_push_before_it() {
    let mut story = Story::pushed();
    story.hear(2, &agent(&[]));
    assert_eq!(dates_of_lists(&story), [None, None]);
    story.go_on(1);
    assert_eq!(dates_of_lists(&story), [None, Some(minute(1))]);
    story.hear(10, &[]);
    story.hear(2, &agent(&[]));
    assert_eq!(dates_of_lists(&story), [Some(minute(2)), Some(minute(13))]);
}

#[test]
fn a_push_that_was_slow_to_land_denies_nothing_that_was_written_meanwhile() {
    let mut story = Story::pushed();
    story.hear(5, &[answer("c1", &["q"], &[])]);
    story.hear(2, &[]);
    let row = story.write("e1/e1/q");
    story.go_on(10);
    story.then(&[answer("c1", &[], &[])]).frees(&row, 20, QueryEnded);
}

#[test]
fn an_item_that_does_not_change_is_one_heartbeat() {
    let mut story = Story::pushed();
    story.hear(1, &agent(&[]));
    story.hear(9, &[]);
    let liveness = &story.facts.liveness;
    assert_eq!((liveness.last_heard(), liveness.silence()), (Some(minute(1)), 9 * MINUTE));
    assert_eq!((dates_of_lists(&story).len(), liveness.beats()["c1"].changed), (1, minute(1)));
}

#[test]
fn an_item_that_has_expired_is_forgotten_and_a_read_of_no_items_stores_nothing() {
    let mut story = Story::pushed();
    story.put("who", Content::Unreadable("version 2".into()));
    story.go_on(1);
    story.items.clear();
    story.go_on(1);
    assert!(story.facts.liveness.beats().is_empty());

    let mut liveness = Liveness::default();
    liveness.observe_pushes(&[], minute(1), minute(1), &story.facts.controls);
    assert_eq!(liveness, Liveness::default());
}

#[test]
fn an_agents_trouble_is_a_nameless_answer() {
    let mut story = Story::pushed();
    let row = story.write("e1/e1/q");
    story.hear(9, &agent(&[]));
    story.put("c2", Content::Trouble("401".into()));
    story.go_on(1);
    assert_eq!(story.missing(&row), Some(Missing::Identity("c2".into())));
    assert_eq!(story.facts.liveness.beats()["c2"].problem.as_deref(), Some("401"));
    story.frees(&row, 13, QueryEnded);
}

#[test]
fn only_the_item_of_a_coordinator_that_sends_no_view_is_a_source() {
    let mut story = Story::pushed();
    let sources = |story: &Story| Vec::from_iter(story.facts.liveness.sources.keys().map(ToString::to_string));
    story.hear(1, &[answer("c1", &[], &[]), answer("c2", &[], &["c2", "e2"]), beat("e1")]);
    assert_eq!(sources(&story), ["c1"]);
    story.settings.polled = true;
    story.hear(1, &[]);
    assert_eq!(sources(&story), ["c1", GIVEN]);
    story.settings.polled = false;
    story.hear(1, &agent(&[]));
    assert!(sources(&story).is_empty());
}

#[test]
fn an_address_that_an_agent_reports_as_silent_is_waited_for_until_the_host_timeout() {
    let mut story = Story::pushed();
    let row = story.write("e1/e1/q");
    story.hear(10, &agent(&["http://c2"]));
    assert_eq!(story.missing(&row), waits_for("http://c2"));
    story.frees(&row, 16, QueryEnded);
}

#[test]
fn a_silent_address_is_waited_for_only_while_its_agent_says_so() {
    let mut story = Story::pushed();
    let row = story.write("e1/e1/q");
    story.hear(8, &agent(&["http://c2"]));
    story.clone().then(&agent(&[])).frees(&row, 9, QueryEnded);
    story.then(&[answer("c3", &[], &["c3", "e1"])]).frees(&row, 11, QueryEnded);
}

#[test]
fn an_agents_report_lasts_for_three_minutes() {
    let mut story = Story::pushed();
    story.hear(1, &agent(&["http://c2"]));
    story.hear(2, &[]);
    assert!(story.facts.liveness.sources.contains_key("http://c2"));
    story.go_on(1);
    assert!(story.facts.liveness.sources.is_empty());
}
