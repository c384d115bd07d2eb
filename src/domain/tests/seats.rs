//! A newcomer in a coordinator's seat.

use super::*;
use crate::domain::rules::awaits_scan;
use crate::domain::time::SECOND;

pub(super) fn woken() -> Heartbeat {
    answer("c1.2", &[], &["c1.2", "e1.2"])
}

/// Query `q` runs on `e1`, and its coordinator answered at the given address at minute 1.
pub(super) fn running() -> (Story, Row) {
    let mut story = Story::polled();
    let row = story.write("e1/e1/q");
    story.poll_round(1, &through_given(&[answer("c1", &["q"], &["c1", "e1"])]));
    story.write_at("e1/e1/q", minute(0));
    (story, row)
}

#[test]
fn a_newcomer_that_no_view_ties_to_the_old_cluster_ends_it_after_the_host_timeout_and_a_scan() {
    let (mut story, row) = running();
    story.poll_round(15, &through_given(&[woken()]));
    assert_eq!((story.reason(&row), story.gaps()), (Reason::QueryRunning, Vec::from_iter(waits_for("c1"))));
    story.facts.scan = Some(Scan { started: minute(15), finished: minute(16), newest_write: None });
    story.poll_round(1, &through_given(&[woken()]));
    story.settle();
    assert!(awaits_scan(&story.facts, &story.settings, story.now(), []) && story.gaps().len() == 1);
    story.scan();
    assert_eq!((story.unscanned(&row).reason(), story.gaps()), (Reason::QueryEnded, vec![]));
    story.poll_round(1, &through_given(&[Heartbeat { queries: None, ..answer("c1.2", &[], &["c1.2", "c9"]) }]));
    assert_eq!(story.reason(&row), Reason::HostDead, "the old cluster's daemons are dead with it");
}

#[test]
fn a_stale_scan_or_an_unreadable_heartbeat_ends_no_cluster() {
    let (mut story, row) = running();
    story.poll_round(30, &through_given(&[woken()]));
    story.facts.scan = Some(Scan { started: minute(20), finished: minute(25), newest_write: None });
    story.settle();
    assert_eq!(story.unscanned(&row).reason(), Reason::QueryRunning);
    story.put("who", Content::Unreadable("version 2".into()));
    story.push(1, &[]);
    story.poll_round(30, &through_given(&[woken()]));
    assert_eq!(story.reason(&row), Reason::QueryRunning);
}

#[test]
fn any_sign_of_life_of_the_old_cluster_or_of_nobody_known_starts_that_wait_again() {
    let signs: [fn(&mut Story); 4] = [
        |story| drop(story.write("e1/e1/other")),
        |story| story.push(1, &[beat("e1")]),
        |story| story.poll_round(1, &round(&[], &[refusal("c1:27000")])),
        |story| story.poll_round(1, &round(&[], &[refusal("unheard-of")])),
    ];
    for sign in signs {
        let (mut story, row) = running();
        story.poll_round(14, &through_given(&[woken()]));
        sign(&mut story);
        story.poll_round(15, &through_given(&[woken()]));
        assert_eq!(story.reason(&row), Reason::QueryRunning);
        story.poll_round(1, &through_given(&[woken()]));
        assert_eq!(story.reason(&row), Reason::QueryEnded);
    }
}

#[test]
fn a_cluster_that_writes_after_its_end_has_not_ended() {
    let (mut story, row) = running();
    story.poll_round(16, &through_given(&[woken()]));
    story.scan();
    story.write_at("e1/e1/late", minute(17));
    assert_eq!(story.reason(&row), Reason::QueryEnded);
    story.poll_round(1, &through_given(&[woken()]));
    story.write("e1/e1/later");
    assert_eq!(story.missing(&row), Some(Missing::Coordinator));
}

#[test]
fn a_newcomer_that_spills_elsewhere_ends_nothing_however_long_it_stays() {
    let (mut story, row) = running();
    story.poll_round(14, &through_given(&[woken()]));
    story.poll_round(3000, &through_given(&[spilling_to("other", woken())]));
    assert_eq!(story.reason(&row), Reason::QueryRunning);
}

#[test]
fn a_daemon_of_another_name_behind_the_ingress_succeeds_a_proven_cluster_only_if_it_is_proven_too() {
    let other = answer("c2", &[], &["c2", "e2"]);
    for (newcomer, expected) in
        [(other.clone(), Reason::QueryRunning), (spilling_to("root", other.clone()), Reason::QueryEnded)]
    {
        let (mut story, row) = running();
        story.poll_round(30, &through_given(&[newcomer]));
        assert_eq!(story.reason(&row), expected);
    }
    let mut story = Story::polled();
    story.poll_round(1, &through_given(&[answer("c1", &[], &["c1", "e1"])]));
    story.poll_round(30, &through_given(&[other]));
    story.scan();
    assert_eq!(story.gaps(), []);
}

#[test]
fn a_namesake_at_another_address_or_an_executor_is_in_nobodys_seat() {
    let executor = Heartbeat { daemon: Member { coordinator: false, ..member("c1.2") }, ..woken() };
    for namesake in [round(&[woken()], &[]), through_given(&[executor])] {
        let (mut story, row) = running();
        story.poll_round(100, &namesake);
        assert_eq!(story.reason(&row), Reason::QueryRunning);
    }
}

#[test]
fn a_coordinators_own_url_and_its_item_are_seats_but_not_for_a_cluster_that_was_heard_beside_it() {
    let at_url = |heartbeat: Heartbeat| Heartbeat {
        daemon: Member { url: Some("own".into()), ..heartbeat.daemon },
        ..heartbeat
    };
    let hearings: [fn(&mut Story, u32, &[Heartbeat]); 2] = [Story::poll, Story::push];
    for (hear, heard_beside) in hearings.into_iter().flat_map(|hear| [(hear, false), (hear, true)]) {
        let mut story = Story::pushed();
        let row = story.write("e1/e1/q");
        if heard_beside {
            hear(&mut story, 1, &[at_url(woken())]);
        }
        hear(&mut story, 1, &[at_url(answer("c1", &["q"], &["c1", "e1"]))]);
        hear(&mut story, 30, &[at_url(woken())]);
        assert_eq!(story.reason(&row) == Reason::QueryRunning, heard_beside);
    }
}

pub(super) fn scripted(id: &str, running: &[&str]) -> Heartbeat {
    Heartbeat { daemon: Member { port: None, ..member(id) }, ..answer(id, running, &[]) }
}

#[test]
fn under_a_script_a_restarted_coordinator_ends_after_the_host_timeout_while_its_cluster_lives_on() {
    let mut story = Story::pushed();
    let row = story.write("e1/e1/q");
    story.push(2, &[scripted("c1", &["q"]), beat("e1")]);
    story.push(15, &[scripted("c1.2", &[]), beat("e1")]);
    assert_eq!(story.reason(&row), Reason::QueryRunning);
    story.push(1, &[scripted("c1.2", &[]), beat("e1")]);
    assert_eq!(story.reason(&row), Reason::QueryEnded);
}

#[test]
fn under_a_script_a_newcomer_that_names_another_root_than_the_old_one_did_ends_nothing() {
    for (old, new, ends) in [("root", "other", false), ("other", "other", true), ("other", "root", true)] {
        let mut story = Story::pushed();
        story.push(2, &[spilling_to(old, scripted("c1", &["q"])), beat("e1")]);
        let row = story.write("e1/e1/q");
        story.push(30, &[spilling_to(new, scripted("c1.2", &[])), beat("e1")]);
        assert_eq!(story.reason(&row) == Reason::QueryEnded, ends, "{old} then {new}");
    }
}

#[test]
fn without_views_the_same_host_and_port_is_a_seat_and_the_same_host_alone_is_none() {
    for (heartbeat, ends) in
        [(answer as fn(&str, &[&str], &[&str]) -> Heartbeat, true), (|id, running, _| scripted(id, running), false)]
    {
        let mut story = Story::polled();
        let row = story.write("e1/e1/q");
        story.poll(1, &[heartbeat("c1", &["q"], &[]), beat("e1")]);
        story.poll(30, &[heartbeat("c1.2", &[], &[])]);
        assert_eq!(story.reason(&row) == Reason::QueryEnded, ends);
    }
}

#[test]
fn a_successor_under_the_same_item_replaces_at_once_if_views_tie_the_two() {
    let viewing = |heartbeat: Heartbeat| Heartbeat { view: Some(vec![member("e1")].into()), ..heartbeat };
    let mut story = Story::pushed();
    let row = story.write("e1/e1/q");
    story.push(5, &[viewing(scripted("c1", &["q"]))]);
    story.push(1, &[viewing(scripted("c1.2", &[]))]);
    assert_eq!(story.reason(&row), Reason::QueryRunning, "that push may be from before the old one's last");
    story.push(1, &[viewing(scripted("c1.2", &[]))]);
    assert_eq!(story.reason(&row), Reason::QueryEnded);
}

#[test]
fn a_cluster_whose_agent_gives_way_to_a_script_becomes_the_viewless_one() {
    for coordinator in ["c1", "c1.2", "c2"] {
        let mut story = Story::pushed();
        story.push(2, &[answer("c1", &[], &["c1", "e1"]), beat("e1")]);
        let rows = [story.write("e1/e1/q"), story.write("e3/e3/q")];
        if coordinator == "c2" {
            story.facts.controls.retired.insert("c1".into(), story.now());
            story.settle();
        }
        let scripts = [scripted(coordinator, &[]), beat("e1"), beat("e3")];
        story.push(15, &scripts);
        assert!(rows.iter().any(|row| story.reason(row) == Reason::NoEvidence), "{coordinator}");
        story.push(17, &scripts);
        assert_eq!(rows.map(|row| story.reason(&row)), [Reason::QueryEnded; 2], "{coordinator}");
    }
}

#[test]
fn reading_staggered_pushes_again_within_a_sweep_voids_no_census_and_forgets_no_listed_query() {
    let mut story = Story::pushed();
    let rows = [story.write("e1/e1/q"), story.write("e1/e1/r")];
    let (quick, slow) = (|running| answer("c1", running, &[]), answer("c2", &[], &[]));
    story.push(10, &[quick(&[]), slow, beat("e1")]);
    let read = |story: &mut Story, seconds: u32, heartbeat: Heartbeat| {
        story.items[0] =
            Pushed { name: "c1".into(), beat: format!("+{seconds}"), content: Content::Heartbeat(heartbeat) };
        let at = after(story.now(), seconds * SECOND);
        story.facts.liveness.observe_pushes(&story.items, at, at, &story.settings);
    };
    for (seconds, running) in [(3, &["r"][..]), (30, &[]), (49, &[])] {
        read(&mut story, seconds, quick(running));
        assert_eq!(rows.clone().map(|row| story.reason(&row).deletes()), [true, false], "after {seconds} s");
    }
    read(&mut story, 50, quick(&[]));
    assert_eq!(story.missing(&rows[0]), waits_for("c2:27000"), "by now it has missed a push");
}

#[test]
fn an_ended_clusters_daemons_are_dead_only_while_another_is_heard() {
    let (mut story, row) = running();
    story.poll_round(16, &through_given(&[woken()]));
    story.scan();
    story.poll_round(1, &through_given(&[answer("c1.2", &[], &["c1.2", "c9"])]));
    story.fail(14, true);
    assert_eq!(story.reason(&row), Reason::HostDead);
    story.fail(1, true);
    assert_eq!(story.reason(&row), Reason::NoEvidence);
}

#[test]
fn the_wait_for_a_successor_begins_after_the_old_clusters_last_sign_and_no_earlier_write_renews_it() {
    let (mut story, row) = running();
    story.poll(1, &[answer("c1", &["q"], &["c1", "e2"])]);
    story.poll_round(1, &Round { heartbeats: vec![woken(), beat("e2")], ..through_given(&[woken()]) });
    story.poll_round(15, &through_given(&[woken()]));
    story.write_at("e1/e1/late", minute(3));
    assert_eq!(story.reason(&row), Reason::QueryRunning);
    story.poll_round(1, &through_given(&[woken()]));
    assert_eq!(story.reason(&row), Reason::QueryEnded);
}

#[test]
fn a_writer_that_is_recalled_after_its_cluster_was_forgotten_is_of_an_ended_one() {
    let (mut story, row) = running();
    story.poll_round(16, &through_given(&[woken()]));
    story.scan();
    let liveness = &mut story.facts.liveness;
    assert_eq!(liveness.missing_writers([&row.prefix].into_iter()), []);
    let archived = liveness.take_departed(minute(10), &[].into());
    assert_eq!((liveness.missing_writers([&row.prefix].into_iter()).len(), liveness.clusters().len()), (2, 1));
    liveness.recall(archived);
    assert_eq!(story.reason(&row), Reason::QueryEnded);
}

#[test]
fn one_round_side_by_side_is_enough_to_be_no_newcomer() {
    let at_url = |heartbeat: Heartbeat| Heartbeat {
        daemon: Member { url: Some("http://c1".into()), ..heartbeat.daemon },
        ..heartbeat
    };
    let mut story = Story::polled();
    let row = story.write("e1/e1/q");
    story.poll(1, &[at_url(answer("c1", &["q"], &["c1", "e1"])), at_url(woken())]);
    story.poll(60, &[at_url(woken())]);
    assert_eq!(story.reason(&row), Reason::QueryRunning);
}
