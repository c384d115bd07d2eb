//! `retire`, with and without `--force`.

use super::*;

/// `c1` last lists `q` at minute 10, and is retired at minute 11. No view will ever leave it out.
fn retired() -> (Story, Row) {
    let mut story = Story::polled();
    let row = story.write("e1/e1/q");
    story.hear(10, &[answer("c1", &["q"], &[])]);
    story.hear(1, &[]);
    story.facts.controls.retired.insert("c1".into(), minute(11));
    (story, row)
}

#[test]
fn a_retired_coordinator_is_gone_once_it_has_been_quiet_for_the_grace() {
    let (mut story, row) = retired();
    story.frees(&row, 15, QueryEnded);
    story.facts.scan = None;
    assert_eq!(story.unscanned(&row), lacks(Missing::FreshScan, None));
}

#[test]
fn a_later_answer_or_write_undoes_a_retirement() {
    let (mut story, row) = retired();
    let mut writing = story.clone();
    story.hear(1, &[beat("c1")]);
    story.then(&[]).keeps(&row, 60);
    writing.write_at("c1/c1/r", 12);
    writing.keeps(&row, 60);
}

#[test]
fn a_write_by_its_query_or_its_own_last_write_puts_a_retirement_off() {
    for (name, at) in [("e2/e2/q", 13), ("c1/c1/r", 11)] {
        let (mut story, row) = retired();
        story.write_at(name, at);
        story.frees(&row, at + 5, QueryEnded);
    }
}

#[test]
fn a_nameless_answer_puts_a_retirement_off() {
    let (mut story, row) = retired();
    story.failures.push(nameless(GIVEN));
    story.keeps(&row, 30);
    story.failures.clear();
    story.frees(&row, 35, QueryEnded);
}

#[test]
fn a_retired_source_is_not_waited_for_unless_it_answers_again() {
    let mut story = Story::pushed();
    let row = story.write("e1/e1/q");
    let ours = answer("c1", &[], &["c1", "e1"]);
    story.hear(1, &[ours.clone(), answer("c2", &[], &[])]);
    story.hear(9, &[ours]);
    story.facts.controls.retired.insert("c2".into(), minute(0));
    assert_eq!(story.missing(&row), waits_for("c2"));
    story.facts.controls.retired.insert("c2".into(), minute(1));
    assert_eq!(story.reason(&row), QueryEnded);
}

/// A gateway answers at a given address for a daemon that is dead, and is retired by force at minute 10.
fn forced() -> (Story, Row) {
    let mut story = Story::polled();
    let row = story.write("e1/e1/q");
    story.other_addresses.push("http://knox");
    story.failures.push(nameless("http://knox"));
    story.hear(10, &[answer("c1", &[], &["c1", "e1"])]);
    story.facts.controls.retired.insert("http://knox".into(), minute(10));
    assert_eq!(story.missing(&row), Some(Missing::Identity("http://knox".into())), "it takes force");
    story.facts.controls.retired_by_force = std::mem::take(&mut story.facts.controls.retired);
    (story, row)
}

#[test]
fn force_ignores_the_nameless_answers_at_one_place_and_no_other() {
    let (mut story, row) = forced();
    story.go_on(5);
    assert_eq!(story.reason(&row), QueryEnded);
    story.failures.push(nameless("http://other"));
    story.go_on(1);
    assert_eq!(story.missing(&row), Some(Missing::Identity("http://other".into())));
}

#[test]
fn answers_that_are_forced_out_do_not_break_a_clusters_silence() {
    let (mut story, _) = forced();
    story.hear(20, &[]);
    assert_eq!(story.facts.liveness.silence(), 20 * MINUTE);
}

#[test]
fn force_ends_when_a_daemon_names_itself_at_that_place() {
    let (mut story, row) = forced();
    let mut back = answer("c1", &[], &["c1", "e1"]);
    back.daemon.url = Some("http://knox".into());
    let failures = std::mem::take(&mut story.failures);
    story.hear(1, &[back]);
    story.failures = failures;
    story.hear(1, &[answer("c1", &[], &["c1", "e1"])]);
    assert_eq!(story.missing(&row), Some(Missing::Identity("http://knox".into())));
}
