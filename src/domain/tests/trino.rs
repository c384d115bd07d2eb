//! Coordinators that are each a cluster of their own.

use super::*;

fn trino(process: Option<&str>, running: &[&str]) -> Round {
    let daemon = Member { id: None, ..member("c1") };
    through_given(&[Heartbeat {
        daemon,
        aliases: Vec::from_iter(process.map(Into::into)),
        ..answer("c1", running, &[])
    }])
}

fn trino_story() -> Story {
    let mut story = Story::polled();
    (story.settings.engine.lone_coordinators, story.settings.engine.private_scratch) = (true, false);
    story
}

#[test]
fn a_trino_that_drains_keeps_its_spool_and_holds_its_successor_up_in_nothing() {
    for successor in [Some("new"), None] {
        let mut story = trino_story();
        let (old, new) = (story.write("_/old/q"), story.write("_/new/r"));
        story.poll_round(1, &trino(Some("old"), &["q"]));
        let unconfirmed = Round { failures: vec![refusal("c1:27000")], ..trino(successor, &[]) };
        story.poll_round(15, &unconfirmed);
        assert_eq!((story.reason(&old), story.reason(&new).deletes()), (Reason::QueryRunning, successor.is_some()));
        story.poll_round(1, &unconfirmed);
        assert_eq!(story.reason(&old), Reason::QueryEnded);
    }
}

#[test]
fn a_nameless_trino_gives_way_at_once_to_a_named_one_that_lists_all_it_did() {
    for (running, waits) in [(&["hidden"][..], false), (&[], true)] {
        let mut story = trino_story();
        story.poll_round(1, &trino(None, &["hidden"]));
        story.poll_round(1, &trino(Some("new"), running));
        assert_eq!(!story.gaps().is_empty(), waits);
    }
}

#[test]
fn a_trino_that_writes_after_it_was_given_up_keeps_its_spool_for_another_host_timeout() {
    let mut story = trino_story();
    let row = story.write("_/old/q");
    story.poll_round(1, &trino(Some("old"), &["q"]));
    story.poll_round(16, &trino(Some("new"), &[]));
    story.scan();
    story.poll_round(1, &trino(Some("new"), &[]));
    story.write("_/old/later");
    story.poll_round(14, &trino(Some("new"), &[]));
    assert_eq!(story.missing(&row), Some(Missing::Coordinator));
    story.poll_round(1, &trino(Some("new"), &[]));
    assert_eq!(story.reason(&row), Reason::QueryEnded);
}

#[test]
fn a_cluster_declared_stopped_keeps_a_query_whose_end_an_answering_trino_has_not_confirmed() {
    let mut story = trino_story();
    let (hidden, ended) = (story.write("_/old/q"), story.write("_/old/r"));
    story.say(|word| word.cluster_stopped = true);
    story.sleep(10 * MINUTE);
    let mut round = trino(Some("old"), &[]);
    round.heartbeats[0].queries.as_mut().unwrap().confirmed_ended = Some([ended.prefix.query().clone()].into());
    story.poll_round(1, &round);
    assert_eq!([story.reason(&hidden), story.reason(&ended)], [Reason::NoEvidence, Reason::ClusterGone]);
}

#[test]
fn a_trino_that_refuses_us_is_alive() {
    let mut story = trino_story();
    let row = story.write("_/old/q");
    story.poll_round(1, &trino(Some("old"), &["q"]));
    story.fail(1500, false);
    assert_eq!(story.reason(&row), Reason::QueryRunning);
}

#[test]
fn a_named_trino_is_waited_for_though_it_listed_nothing_and_a_nameless_one_ends() {
    for (process, ends) in [(Some("old"), false), (None, true)] {
        let mut story = trino_story();
        story.poll_round(1, &trino(process, &[]));
        story.poll_round(1, &trino(Some("new"), &[]));
        let stored = serde_json::to_value(&story.facts.liveness).unwrap();
        assert_eq!((story.gaps().is_empty(), !stored["clusters"]["2"]["ended"].is_null()), (ends, ends));
    }
}

#[test]
fn trinos_stay_apart_though_they_send_no_views_and_one_with_an_id_keeps_it_beside_its_aliases() {
    let mut story = trino_story();
    let aliased = Heartbeat { aliases: vec!["alias".into()], ..answer("c1", &[], &[]) };
    story.poll(30, &[aliased, answer("c2", &[], &[])]);
    assert_eq!(story.facts.liveness.clusters().len(), 2);
    for name in ["_/c1/q", "_/alias/q"] {
        let row = story.write(name);
        assert_eq!(story.facts.liveness.host_of(&row.prefix), Some("c1"));
    }
}

#[test]
fn a_write_that_the_scan_may_have_missed_undoes_the_end_that_rested_on_it() {
    let mut story = trino_story();
    story.poll_round(1, &trino(Some("old"), &["q"]));
    story.poll_round(18, &trino(Some("new"), &[]));
    story.facts.scan = Some(Scan { started: minute(17), finished: minute(19), newest_write: None });
    story.settle();
    assert_eq!(story.gaps(), []);
    let row = story.write_at("_/old/q", minute(18));
    story.poll_round(10, &trino(Some("new"), &[]));
    assert_eq!(story.reason(&row), Reason::NoEvidence);
}
