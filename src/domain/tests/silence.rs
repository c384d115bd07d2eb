//! `host-dead` and `cluster-gone`: what silence proves, and when it does not count.

use super::*;
use crate::domain::facts::HostDirectory;
use crate::domain::rules::{awaits_scan, decide_hosts};
use crate::domain::time::{DAY, HOUR, SECOND};

/// `c2` never answers, so that no census is complete and `query-ended` stays out of the way.
fn viewing(executors: &[&str]) -> [Heartbeat; 1] {
    [answer("c1", &[], &[&["c1", "c2"], executors].concat())]
}

fn beats(ids: &[&str]) -> Vec<Heartbeat> {
    ids.iter().map(|id| beat(id)).collect()
}

/// `e1` wrote, was last in a view at minute 1, and has since been left out for so many minutes.
fn left_out_for(minutes: u32) -> (Story, Row) {
    let mut story = Story::polled();
    let row = story.write("e1/e1/q");
    story.poll(1, &viewing(&["e1"]));
    story.poll(minutes, &viewing(&[]));
    (story, row)
}

#[test]
fn a_host_is_dead_when_views_have_left_it_out_for_the_host_timeout() {
    let (mut story, row) = left_out_for(14);
    assert_eq!((story.reason(&row), story.evidence(&row).due()), (Reason::NoEvidence, Some(minute(16))));
    assert_eq!(story.facts.liveness.silent_hosts(&story.settings), [("e1", minute(1))].into());
    story.poll(1, &viewing(&[]));
    assert_eq!(story.evidence(&row), Evidence::Silent { last_sign: minute(1) });
}

#[test]
fn a_host_that_is_heard_has_no_due_time_and_is_not_silent() {
    let (mut story, row) = left_out_for(14);
    story.poll(1, &viewing(&["e1"]));
    assert_eq!(story.evidence(&row).due(), None);
    let (mut story, _) = left_out_for(2);
    assert!(story.facts.liveness.silent_hosts(&story.settings).is_empty());
    story.poll(9, &viewing(&["e1.2"]));
    assert!(story.facts.liveness.silent_hosts(&story.settings).is_empty(), "its successor is heard");
}

#[test]
fn a_host_is_dead_when_it_alone_has_stopped_pushing() {
    let mut story = Story::pushed();
    let (dead, namesake) = (story.write("e1/e1/q"), story.write("e10/e10/q"));
    story.push(1, &beats(&["e1", "e10"]));
    story.push(14, &beats(&["e10"]));
    assert_eq!(story.reason(&dead), Reason::NoEvidence);
    story.push(1, &beats(&["e10"]));
    assert_eq!([story.reason(&dead), story.reason(&namesake)], [Reason::HostDead, Reason::NoEvidence]);
}

#[test]
fn an_outage_of_ours_kills_nobody() {
    let (mut story, row) = left_out_for(13);
    story.sleep(DAY);
    story.fail(100, true);
    story.poll(2, &viewing(&[]));
    assert_eq!(story.reason(&row), Reason::NoEvidence);
    story.poll(1, &viewing(&[]));
    assert_eq!(story.reason(&row), Reason::HostDead);
}

#[test]
fn a_gap_of_three_minutes_is_still_listening_and_one_of_four_is_not() {
    for (skipped, expected) in [(2, Reason::HostDead), (3, Reason::NoEvidence)] {
        let (mut story, row) = left_out_for(12);
        story.sleep(skipped * MINUTE);
        story.poll(1, &viewing(&[]));
        assert_eq!(story.reason(&row), expected);
    }
}

#[test]
fn however_short_the_timeout_it_takes_three_rounds() {
    let (mut story, row) = left_out_for(0);
    (story.settings.timeouts.host_timeout, story.settings.timeouts.query_grace) = (SECOND, SECOND);
    story.poll(2, &viewing(&[]));
    assert_eq!(story.reason(&row), Reason::NoEvidence);
    story.poll(1, &viewing(&[]));
    assert_eq!(story.reason(&row), Reason::HostDead);
}

#[test]
fn a_write_is_a_sign_of_life_and_seeing_it_again_is_not() {
    let (mut story, row) = left_out_for(10);
    let other = story.write("e1/e1/other");
    story.poll(14, &viewing(&[]));
    story.write_at("e1/e1/other", other.last_write);
    assert_eq!(story.reason(&row), Reason::NoEvidence);
    story.poll(1, &viewing(&[]));
    assert_eq!(story.reason(&row), Reason::HostDead);
}

#[test]
fn silence_after_a_write_counts_only_while_we_hear_the_others() {
    let (mut story, row) = left_out_for(10);
    story.write("e1/e1/other");
    story.sleep(HOUR);
    story.poll(15, &viewing(&[]));
    assert_eq!(story.reason(&row), Reason::NoEvidence);
    story.poll(1, &viewing(&[]));
    assert_eq!(story.reason(&row), Reason::HostDead);
}

#[test]
fn silence_counts_only_after_a_fresh_scan_that_began_when_it_was_over() {
    let (mut story, row) = left_out_for(14);
    story.scan();
    story.poll(1, &viewing(&[]));
    assert!(awaits_scan(&story.facts, &story.settings, story.now(), [&row]));
    story.scan();
    story.poll(5, &viewing(&[]));
    assert_eq!(story.unscanned(&row).reason(), Reason::HostDead);
    story.poll(1, &viewing(&[]));
    assert_eq!(story.unscanned(&row).missing(), Some(&Missing::FreshScan));
}

#[test]
fn a_writers_death_frees_nothing_where_scratch_is_shared() {
    let (mut story, row) = left_out_for(100);
    story.settings.engine.private_scratch = false;
    assert_eq!(story.reason(&row), Reason::NoEvidence);
}

#[test]
fn a_host_known_only_from_views_does_not_die_while_there_are_none() {
    for view in [None, Some(Vec::new().into())] {
        let (mut story, row) = left_out_for(1);
        story.push(100, &[Heartbeat { view, ..beat("e2") }]);
        assert_eq!(story.reason(&row), Reason::NoEvidence);
    }
}

#[test]
fn a_view_that_does_not_list_writers_kills_none() {
    let mut story = Story::polled();
    story.settings.engine.views_list_writers = false;
    let row = story.write("e1/e1/q");
    story.poll(1, &viewing(&["e1"]));
    story.poll(100, &viewing(&[]));
    assert_eq!(story.reason(&row), Reason::NoEvidence);
}

#[test]
fn a_daemon_that_outlived_its_agent_is_judged_by_views_alone() {
    for (listed_after, expected) in [(3, Reason::HostDead), (4, Reason::NoEvidence)] {
        let mut story = Story::pushed();
        let row = story.write("e1/e1/q");
        story.push(1, &[beats(&["e1"]), viewing(&["e1"]).into()].concat());
        story.push(listed_after, &viewing(&["e1", "e2"]));
        story.push(100, &beats(&["e2"]));
        assert_eq!(story.reason(&row), expected);
    }
}

#[test]
fn a_silent_coordinator_keeps_its_own_scratch_where_there_are_no_views() {
    let mut story = Story::pushed();
    let row = story.write("c1/c1/q");
    story.push(1, &[answer("c1", &[], &[]), beat("e1")]);
    story.push(100, &beats(&["e1"]));
    assert_eq!(story.reason(&row), Reason::NoEvidence);
}

#[test]
fn a_daemon_that_refuses_its_agent_is_not_silent_and_an_unreadable_heartbeat_may_be_anyones() {
    let mut story = Story::pushed();
    let row = story.write("e1/e1/q");
    story.push(1, &beats(&["e1", "e2"]));
    for _ in 0..100 {
        story.put("e1", Content::Trouble("401".into()));
        story.push(1, &beats(&["e2"]));
    }
    assert_eq!(story.reason(&row), Reason::NoEvidence);
    story.put("someone", Content::Unreadable("version 2".into()));
    story.push(100, &beats(&["e2"]));
    assert_eq!(story.reason(&row), Reason::NoEvidence);
    story.items.retain(|item| item.name != "someone");
    story.push(1, &beats(&["e2"]));
    assert_eq!(story.reason(&row), Reason::HostDead);
}

const TEN: [&str; 10] = ["e0", "e1", "e2", "e3", "e4", "e5", "e6", "e7", "e8", "e9"];

/// `e0` wrote, and of these `hosts` the first `stopping` stop pushing.
fn crowd(hosts: usize, stopping: usize) -> (Story, Row) {
    let mut story = Story::pushed();
    let row = story.write("e0/e0/q");
    story.push(30, &beats(&TEN[..hosts]));
    story.push(15, &beats(&TEN[stopping..hosts]));
    (story, row)
}

#[test]
fn most_hosts_falling_silent_together_get_the_orphan_age() {
    let reasons = [(3, 2), (4, 3), (6, 3), (10, 5), (10, 6)].map(|(hosts, stopping)| {
        let (mut story, row) = crowd(hosts, stopping);
        story.reason(&row) == Reason::HostDead
    });
    assert_eq!(reasons, [true, false, true, true, false]);
    let (mut story, row) = crowd(4, 3);
    story.push(344, &beats(&TEN[1..4]));
    assert_eq!(story.reason(&row), Reason::NoEvidence, "the last to come back is no lone crash");
    story.push(1, &beats(&TEN[1..4]));
    assert_eq!(story.reason(&row), Reason::HostDead);
}

#[test]
fn a_host_that_came_back_from_a_crowd_can_crash_alone() {
    let (mut story, row) = crowd(4, 3);
    story.push(1, &beats(&TEN[..4]));
    story.push(15, &beats(&TEN[1..4]));
    assert_eq!(story.reason(&row), Reason::HostDead);
}

#[test]
fn together_means_within_one_host_timeout() {
    // The others stop so many minutes before or after `e0`.
    for (apart, is_crowd) in [(-16, false), (-15, true), (10, true), (16, false)] {
        let mut story = Story::pushed();
        let row = story.write("e0/e0/q");
        for now in 0..80_i32 {
            let pushes = |id: &&str| *id == "e3" || now < if *id == "e0" { 40 } else { 40 + apart };
            story.push(1, &beats(&TEN[..4].iter().copied().filter(pushes).collect::<Vec<_>>()));
            assert!(!is_crowd || story.reason(&row) != Reason::HostDead, "{apart} minutes apart, at {now}");
        }
        assert_eq!(story.reason(&row) != Reason::HostDead, is_crowd, "{apart} minutes apart");
    }
}

#[test]
fn one_host_that_restarts_again_and_again_is_no_crowd() {
    let mut story = Story::pushed();
    let row = story.write("e0/e0/q");
    for id in ["e0", "e0.2", "e0.3", "e0.4"] {
        story.push(1, &beats(&[id, "e1"]));
    }
    story.push(15, &beats(&["e1"]));
    assert_eq!(story.reason(&row), Reason::HostDead);
}

#[test]
fn hosts_that_leave_the_views_have_simply_left() {
    let mut story = Story::pushed();
    let row = story.write("e0/e0/q");
    story.push(5, &[beats(&TEN), viewing(&TEN).into()].concat());
    story.push(15, &viewing(&[]));
    assert_eq!(story.reason(&row), Reason::HostDead);
}

#[test]
fn host_names_count_only_where_keys_or_heartbeats_carry_no_id() {
    let nameless = Heartbeat { daemon: Member { id: None, ..member("e1") }, ..beat("e1") };
    let cases = [
        ("e1/other/q", beat("e1"), true, Reason::NoEvidence),
        ("e1/other/q", nameless, true, Reason::HostDead),
        ("e1/_/q", beat("e1"), false, Reason::HostDead),
    ];
    for (name, heartbeat, keys_name_daemon, expected) in cases {
        let mut story = Story::pushed();
        story.settings.engine.keys_name_daemon = keys_name_daemon;
        let row = story.write(name);
        story.push(1, &[heartbeat, beat("e2")]);
        story.push(15, &beats(&["e2"]));
        assert_eq!(story.reason(&row), expected, "{name}");
    }
}

/// The cluster died whole at minute 1, in the middle of query `q`.
fn killed() -> (Story, Row) {
    let mut story = Story::polled();
    let row = story.write("e1/e1/q");
    story.poll(1, &[answer("c1", &["q"], &["c1", "e1"])]);
    (story, row)
}

#[test]
fn a_cluster_that_dies_whole_waits_for_the_cluster_timeout() {
    let (mut story, row) = killed();
    let unlisted = story.write("e1/e1/r");
    story.fail(1439, true);
    assert_eq!((story.reason(&row), story.evidence(&unlisted).due()), (Reason::QueryRunning, Some(minute(1441))));
    assert!(!awaits_scan(&story.facts, &story.settings, story.now(), [&row, &unlisted]));
    story.fail(1, true);
    assert!(awaits_scan(&story.facts, &story.settings, story.now(), [&row]));
    assert_eq!(story.evidence(&row), Evidence::ClusterSilent { last_heard: minute(1) });
    assert_eq!(story.facts.liveness.clusters(), []);

    let (mut story, row) = killed();
    story.settings.timeouts.cluster_timeout = None;
    story.fail(3000, true);
    assert_eq!(story.reason(&row), Reason::QueryRunning);
}

#[test]
fn a_cluster_that_pushes_is_gone_when_we_have_read_nothing_new_for_as_long() {
    let mut story = Story::pushed();
    let row = story.write("e1/e1/q");
    story.push(1, &[answer("c1", &["q"], &["c1", "e1"])]);
    story.push(1440, &[]);
    assert_eq!(story.reason(&row), Reason::ClusterGone);
}

#[test]
fn the_clusters_silence_counts_only_while_we_listen() {
    let (mut story, row) = killed();
    story.fail(1000, true);
    story.sleep(DAY);
    story.push(2000, &[]);
    assert_eq!(story.reason(&row), Reason::QueryRunning, "the sweeper's reads do not stand in for the poller");
    story.fail(441, true);
    assert_eq!(story.reason(&row), Reason::ClusterGone);
}

#[test]
fn any_answer_holds_the_cluster_timeout_off() {
    let answers: [fn(&mut Story); 3] = [
        |story| story.fail(1, false),
        |story| story.put("agent", Content::Trouble("unknown CA".into())),
        |story| story.put("agent", Content::Unreadable("version 2".into())),
    ];
    for answer in answers {
        let (mut story, row) = killed();
        story.fail(1000, true);
        answer(&mut story);
        story.push(1, &[]);
        story.fail(1400, true);
        assert_eq!(story.reason(&row), Reason::QueryRunning);
    }
}

#[test]
fn an_unreadable_heartbeat_holds_cluster_gone_off_even_when_it_no_longer_changes() {
    let (mut story, row) = killed();
    story.put("agent", Content::Unreadable("version 2".into()));
    story.push(1, &[]);
    story.fail(2000, true);
    assert!(!story.reason(&row).deletes());
}

#[test]
fn a_write_by_anyone_holds_the_cluster_timeout_off() {
    let (mut story, row) = killed();
    story.fail(1500, true);
    story.facts.scan = Some(Scan { started: story.now(), finished: story.now(), newest_write: Some(minute(62)) });
    story.settle();
    assert_eq!(story.unscanned(&row).reason(), Reason::QueryRunning, "a foreign key");
    story.write_at("x/x/other", minute(62));
    assert_eq!(story.reason(&row), Reason::QueryRunning, "a prefix that is gone by now");
    story.fail(1, true);
    assert_eq!(story.reason(&row), Reason::ClusterGone);
}

#[test]
fn a_hosts_marker_goes_when_all_its_daemons_are_dead_or_it_is_unknown_and_old() {
    let mut story = Story::polled();
    story.poll(1, &[answer("c1", &[], &["c1", "e1", "e2", "e3"])]);
    story.poll(20, &[answer("c1", &[], &["c1", "e2", "e3.2"])]);
    story.write("busy/x/q");
    let marker =
        |host: &str| HostDirectory { key: String::new(), host: host.into(), last_write: minute(0), recorded: false };
    let reasons = |story: &mut Story| {
        story.scan();
        let hosts = ["e1", "e2", "e3", "unknown", "busy"].map(marker);
        Vec::from_iter(
            decide_hosts(&story.facts, &story.settings, story.now(), &hosts).iter().map(|e| e.reason().rule()),
        )
    };
    assert_eq!(reasons(&mut story), [5, 8, 8, 8, 3]);
    story.sleep(6 * HOUR - 10 * MINUTE);
    story.poll(2, &[answer("c1", &[], &["c1", "e2", "e3.2"])]);
    assert_eq!(reasons(&mut story), [5, 8, 8, 6, 8]);
    let kept = decide_hosts(&story.facts, &story.settings, story.now(), &["e2", "busy"].map(marker));
    assert_eq!([kept[0].missing(), kept[1].missing()], [Some(&Missing::HostDeath), Some(&Missing::OrphanAge)]);
}
