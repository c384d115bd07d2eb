//! Which processes are one cluster, and whether it is the right one.

use super::*;

fn cluster_of(story: &Story, id: &str) -> Option<u64> {
    story.facts.liveness.processes[id].cluster
}

#[test]
fn views_that_share_no_member_are_different_clusters() {
    let mut story = Story::polled();
    let views = [["c1", "e1"], ["c2", "e2"], ["c3", "e3"]];
    story.hear(1, &views.map(|view| answer(view[0], &[], &view)));
    let clusters = ["c1", "e1", "c2", "e2", "c3", "e3"].map(|id| cluster_of(&story, id));
    assert_eq!(clusters, [0, 0, 1, 1, 2, 2].map(Some));
}

#[test]
fn a_new_speaker_joins_the_cluster_of_those_that_it_lists() {
    let mut story = Story::polled();
    story.hear(1, &[answer("c1", &[], &["c1", "e1"]), answer("c2", &[], &["c2", "e2"])]);
    story.hear(1, &[answer("c3", &[], &["c3", "e2"])]);
    assert_eq!(["c1", "c2", "c3"].map(|id| cluster_of(&story, id)), [0, 1, 1].map(Some));
}

#[test]
fn a_view_that_ties_two_clusters_makes_their_absent_members_peers_too() {
    let mut story = Story::polled();
    story.hear(1, &[answer("c1", &[], &["c1", "e1"]), answer("c2", &[], &["c2", "e2"])]);
    let row = story.write("e1/e1/q");
    story.hear(5, &[answer("c1", &[], &["c1", "e1", "e2"])]);
    assert_eq!(cluster_of(&story, "c2"), cluster_of(&story, "c1"));
    assert_eq!(story.missing(&row), waits_for("c2:27000"));
    story.frees(&row, 16, QueryEnded);
}

#[test]
fn daemons_that_send_one_and_the_same_view_are_all_tied_to_it() {
    let mut story = Story::polled();
    let first = answer("c1", &[], &["c1", "e1", "e2"]);
    story.hear(1, &[first.clone(), Heartbeat { daemon: member("c2"), ..first }]);
    assert_eq!(["c1", "c2", "e1", "e2"].map(|id| cluster_of(&story, id)), [Some(0); 4]);
}

#[test]
fn a_cluster_that_is_not_proven_to_spill_here_frees_only_the_queries_that_it_has_listed() {
    let mut story = Story::polled();
    let (listed, unlisted) = (story.write("x/x/q"), story.write("x/x/r"));
    story.hear(1, &[answer("c1", &["q"], &["c1", "e1"])]);
    story.then(&[answer("c1", &[], &["c1", "e1"])]).frees(&listed, 5, QueryEnded);
    story.keeps(&unlisted, A_DAY + 60);
    assert_eq!(story.evidence(&unlisted), lacks(Missing::Proof, None));

    let mut by_key = story.clone();
    by_key.write("e1/e1/s");
    assert_eq!(by_key.reason(&unlisted), Orphaned);
    story.hear(1, &[spilling_to("root", answer("c1", &[], &["c1", "e1"]))]);
    assert_eq!(story.reason(&unlisted), Orphaned);
}

#[test]
fn a_cluster_that_spills_elsewhere_frees_nothing_and_is_named() {
    let mut story = Story::polled();
    let row = story.write("x/x/q");
    story.hear(A_DAY, &[spilling_to("other", answer("c1", &[], &["c1", "e1"]))]);
    assert_eq!(story.evidence(&row), lacks(Missing::RightCluster("s3://lake/other/".into()), None));
}

#[test]
fn a_members_id_in_a_key_outranks_another_members_scratch_dirs() {
    for writer in ["a1", "e1"] {
        let mut story = Story::polled();
        let row = story.write(&format!("{writer}/{writer}/q"));
        story.then(&[spilling_to("other", answer("c1", &[], &["c1", writer]))]).frees(&row, 5, QueryEnded);
    }
}

#[test]
fn one_member_that_names_the_root_outranks_one_that_names_another() {
    let mut story = Story::polled();
    let row = story.write("e1/_/q");
    let view = ["c1", "c2", "e1"];
    let answers = [spilling_to("root", answer("c1", &[], &view)), spilling_to("other", answer("c2", &[], &view))];
    story.then(&answers.map(without_ids)).frees(&row, 5, QueryEnded);
}

#[test]
fn what_a_cluster_says_of_s3_is_no_contradiction_on_a_local_disk() {
    let mut story = Story::polled();
    story.roots = vec![Root::local("/spill").unwrap()];
    let row = story.write("e1/_/q");
    story.then(&[without_ids(spilling_to("other", answer("c1", &[], &["c1", "e1"])))]).frees(&row, 5, QueryEnded);
}

#[test]
fn a_roll_call_needs_a_coordinator_of_the_cluster_that_spills_here() {
    let mut story = Story::polled();
    let row = story.write("e1/e1/q");
    let executor = listless(answer("e1", &[], &["e1", "e2"]));
    story.hear(10, std::slice::from_ref(&executor));
    assert_eq!(story.missing(&row), Some(Missing::Coordinator));
    story.hear(10, &[executor, answer("c9", &[], &["c9", "e9"])]);
    assert_eq!(story.missing(&row), Some(Missing::Proof));
}

#[test]
fn the_member_that_proves_a_cluster_must_still_be_heard() {
    let mut story = Story::polled();
    story.settings.timeouts.orphan_age = HOUR;
    let row = story.write("x/x/q");
    story.write("e1/e1/r");
    story.hear(60, &[answer("c1", &[], &["c1", "e1", "e2"])]);
    story.hear(2, &[answer("c1", &[], &["c1", "e2"])]);
    assert_eq!(story.reason(&row), Orphaned);
    story.go_on(1);
    assert_eq!(story.missing(&row), Some(Missing::Proof));
}

#[test]
fn in_a_proven_cluster_a_member_that_names_another_root_may_still_be_the_writer() {
    let mut story = Story::polled();
    let row = story.write("c2/_/q");
    let view = ["c1", "c2"];
    let answers = [spilling_to("root", answer("c1", &[], &view)), spilling_to("other", answer("c2", &[], &view))];
    story.then(&answers.map(without_ids)).frees(&row, 5, QueryEnded);
}
