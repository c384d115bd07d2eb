//! Host names in the place of ids, and the directory markers of hosts.

use super::*;

#[test]
fn a_host_name_stands_for_a_daemon_that_has_no_id() {
    for name in ["e1/e1/q", "e1/_/q"] {
        let mut story = Story::polled();
        let row = story.write(name);
        story.then(&[without_ids(answer("c1", &[], &["c1", "e1"]))]).frees(&row, 5, QueryEnded);
    }
}

#[test]
fn a_host_name_counts_for_nothing_where_both_the_key_and_the_daemon_have_an_id() {
    let mut story = Story::polled();
    let row = story.write("e1/stranger/q");
    story.hear(10, &[spilling_to("root", answer("c1", &[], &["c1", "e1", "e2"]))]);
    assert_eq!(story.reason(&row), NoEvidence);
    story.then(&[answer("c1", &[], &["c1", "e2"])]).keeps(&row, 60);
}

#[test]
fn a_view_speaks_for_a_key_without_an_id_only_if_its_member_has_none_either() {
    let mut story = Story::polled();
    let row = story.write("e1/_/q");
    story.hear(10, &[spilling_to("root", answer("c1", &[], &["c1", "e1"]))]);
    assert_eq!(story.evidence(&row), lacks(Missing::OrphanAge, Some(A_DAY)));
}

#[test]
fn a_key_without_an_id_stays_until_every_process_on_its_host_is_gone() {
    let mut story = Story::polled();
    let row = story.write("e1/_/q");
    story.hear(1, &[answer("c1", &[], &["c1", "e1"])]);
    story.hear(29, &[answer("c1", &[], &["c1", "e1.2"])]);
    story.then(&[answer("c1", &[], &["c1", "e2"])]).frees(&row, 45, HostDead);
}

#[test]
fn a_namesake_in_a_cluster_that_spills_elsewhere_is_no_writer_and_no_proof() {
    let mut story = Story::polled();
    let row = story.write("e1/_/q");
    let theirs = |view| [without_ids(spilling_to("other", answer("c1", &[], view)))];
    story.hear(10, &theirs(&["c1", "e1", "e2"]));
    assert_eq!(story.missing(&row), Some(Missing::RightCluster("s3://lake/other/".into())));
    story.then(&theirs(&["c1", "e2"])).keeps(&row, 60);
}

#[test]
fn a_coordinator_stands_for_its_host_only_where_views_list_the_writers() {
    for (views_list_writers, reason) in [(true, HostDead), (false, NoEvidence)] {
        let mut story = Story::polled();
        story.settings.engine.views_list_writers = views_list_writers;
        let rows = ["c2/_/q", "e2/_/r"].map(|name| story.write(name));
        story.hear(1, &[answer("c1", &[], &["c1", "c2", "e1", "e2"])]);
        story.hear(15, &[answer("c1", &[], &["c1", "e1"])]);
        assert_eq!(rows.map(|row| story.reason(&row)), [reason, HostDead]);
    }
}

#[test]
fn an_id_that_a_coordinator_has_written_under_is_heard_with_it_and_on_its_host() {
    let mut story = Story::polled();
    story.hear(1, &[Heartbeat { aliases: vec!["abcde".into()], ..answer("c1", &[], &[]) }]);
    let alias = story.facts.liveness.process("abcde").unwrap();
    assert_eq!((alias.member().host.as_str(), alias.is_heard(minute(3))), ("c1", true));
}

#[test]
fn a_hosts_marker_stays_while_the_host_is_heard_and_goes_when_it_is_dead() {
    let mut story = Story::polled();
    story.hear(A_DAY, &[without_ids(spilling_to("root", answer("c1", &[], &["c1", "e1", "e2"])))]);
    assert_eq!(story.marker("e1"), lacks(Missing::HostDeath, None));
    story.hear(14, &[without_ids(answer("c1", &[], &["c1", "e2"]))]);
    story.write_at("e1/_/q", A_DAY);
    assert_eq!(story.marker("e1"), lacks(Missing::HostDeath, Some(A_DAY + 15)));
    story.go_on(1);
    assert_eq!(story.marker("e1").reason(), HostDead);
    story.facts.controls.orders.holds.push(hold_on_host("e1"));
    assert_eq!(story.marker("e1").reason(), Reason::Held);
}

#[test]
fn an_unknown_hosts_marker_goes_a_day_after_the_hosts_last_write() {
    let mut story = Story::polled();
    story.write_at("x/x/q", 10);
    story.hear(A_DAY + 9, &[spilling_to("root", answer("c1", &["q"], &["c1", "e1"]))]);
    assert_eq!(story.marker("x"), lacks(Missing::OrphanAge, Some(A_DAY + 10)));
    story.go_on(1);
    assert_eq!(story.marker("x").reason(), Orphaned);
}

#[test]
fn without_views_our_daemons_proof_does_not_make_a_namesake_that_spills_elsewhere_a_writer() {
    let (lake, disk) = (root("root"), Root::local("/spill").unwrap());
    for (ours, theirs, reason) in [(&lake, "other", NoEvidence), (&lake, "root", HostDead), (&disk, "other", HostDead)]
    {
        let mut story = Story::pushed();
        story.roots = vec![ours.clone()];
        let row = story.write("e1/_/q");
        let coordinator = spilling_to("root", answer("c1", &[], &[]));
        story.hear(1, &[coordinator.clone(), without_ids(spilling_to(theirs, beat("e1")))]);
        story.hear(15, &[coordinator]);
        assert_eq!(story.reason(&row), reason);
    }
}
