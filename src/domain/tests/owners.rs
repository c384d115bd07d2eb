//! `query-ended` on the word of the coordinator that listed the query.

use super::*;

/// `c1` lists `q` until minute 10. Nothing else could free its scratch within the day, since its writer is unknown.
fn listed() -> (Story, Row) {
    let mut story = Story::polled();
    let row = story.write("x/x/q");
    story.hear(10, &[answer("c1", &["q"], &["c1", "c2", "e1"])]);
    (story, row)
}

/// An answer by `c1` that lists nothing as running.
fn saying(more: impl FnOnce(&mut QueryList)) -> [Heartbeat; 1] {
    let mut heartbeat = answer("c1", &[], &["c1", "c2", "e1"]);
    more(heartbeat.queries.as_mut().unwrap());
    [heartbeat]
}

fn only_q() -> std::collections::BTreeSet<QueryId> {
    [QueryId::new("q")].into()
}

#[test]
fn a_query_ends_with_the_second_list_that_lacks_it_whoever_else_is_mute() {
    let (mut story, row) = listed();
    story.failures.push(nameless("c2:27000"));
    let evidence = story.then(&saying(|_| {})).frees(&row, 12, QueryEnded);
    let proof = Proof::Denied { coordinator: "c1:27000".into(), at: minute(12) };
    assert_eq!(evidence, Evidence::Ended { proof, last_running: Some(minute(10)) });
}

#[test]
fn a_query_that_every_other_list_misses_stays() {
    let (mut story, row) = listed();
    for running in [&[][..], &["q"], &[], &["q"]] {
        story.hear(1, &[answer("c1", running, &[])]);
        assert_eq!(story.reason(&row), QueryRunning);
    }
}

#[test]
fn both_lists_must_be_taken_after_the_last_write() {
    let (mut story, _) = listed();
    let row = story.write_at("x/x/q", 11);
    story.hear(2, &saying(|_| {}));
    story.hear(10, &saying(|_| {}).map(listless));
    assert_eq!(story.missing(&row), waits_for("c1:27000"));
    story.then(&saying(|_| {})).frees(&row, 23, QueryEnded);
}

#[test]
fn another_coordinators_lists_say_nothing_while_the_owner_is_a_member() {
    let (mut story, row) = listed();
    story.hear(60, &[answer("c2", &[], &["c1", "c2", "e1"])]);
    assert_eq!(story.evidence(&row), Evidence::Listed { coordinator: "c1:27000".into(), at: minute(10) });
}

#[test]
fn a_query_ends_when_its_owner_is_gone() {
    let (mut story, row) = listed();
    let evidence = story.then(&[answer("c2", &[], &["c2", "e1"])]).frees(&row, 25, QueryEnded);
    let proof = Proof::OwnerGone { coordinator: "c1:27000".into(), last_sign: minute(10) };
    assert_eq!(evidence, Evidence::Ended { proof, last_running: Some(minute(10)) });
}

#[test]
fn a_coordinator_that_lists_a_query_as_ended_owns_it() {
    let mut story = Story::polled();
    let row = story.write("x/x/q");
    story.hear(10, &saying(|_| {}));
    story.then(&saying(|list| list.ended = only_q())).frees(&row, 11, QueryEnded);
    let stored = &story.facts.liveness.processes["c1"].lists;
    assert!(stored.iter().all(|list| list.queries == QueryList::default()), "the ended ones are not stored");
}

#[test]
fn a_list_of_ended_queries_does_not_change_when_one_was_last_seen_running() {
    let (mut story, _) = listed();
    story.hear(1, &saying(|list| list.ended = only_q()));
    assert_eq!(story.facts.liveness.last_running(&QueryId::new("q")), Some(minute(10)));
}

#[test]
fn an_answer_by_id_keeps_a_query_and_makes_no_owner() {
    let mut story = Story::polled();
    let row = story.write("x/x/q");
    story.hear(10, &saying(|list| list.unsure = only_q()));
    assert_eq!(story.evidence(&row), Evidence::Unsure { coordinator: "c1:27000".into(), at: minute(10) });
    story.hear(10, &saying(|_| {}));
    assert_eq!(story.reason(&row), NoEvidence);
}

#[test]
fn a_query_that_was_lately_in_doubt_is_no_orphan_until_the_host_timeout_is_over() {
    let mut story = Story::polled();
    let row = story.write("x/x/q");
    let denying = spilling_to("root", answer("c1", &[], &["c1", "e1"]));
    let mut doubting = denying.clone();
    doubting.queries.as_mut().unwrap().unsure = only_q();
    story.hear(A_DAY + 5, &[doubting]);
    story.hear(3, &[denying]);
    assert_eq!(story.evidence(&row), lacks(Missing::LastingDenial, Some(A_DAY + 20)));
    story.keeps(&row, A_DAY + 19);
    let mut before_the_next_poll = story.clone();
    before_the_next_poll.sleep(1);
    assert_eq!(before_the_next_poll.reason(&row), Orphaned);
    story.frees(&row, A_DAY + 20, Orphaned);
    assert!(story.facts.liveness.unsure_at.is_empty(), "it is stored no longer than it matters");
}

#[test]
fn a_filtered_list_denies_only_what_it_has_twice_confirmed_to_have_ended() {
    let (mut story, row) = listed();
    story.hear(10, &saying(|list| list.confirmed_ended = Some(Default::default())));
    assert_eq!(story.missing(&row), Some(Missing::Confirmation("c1:27000".into())));
    story.then(&saying(|list| list.confirmed_ended = Some(only_q()))).frees(&row, 22, QueryEnded);
}

#[test]
fn where_lists_omit_queries_nobody_owns_one() {
    let (mut story, row) = listed();
    story.settings.engine = EngineTraits { lists_omit_queries: true, ..EngineTraits::NONE };
    story.then(&[answer("c1", &[], &[]), answer("c2", &[], &[])]).frees(&row, A_DAY, Orphaned);
}
