//! The operator's claims.

use super::*;
use crate::domain::liveness::{OperatorClaims, RunningFile};

fn file(running: &str, saved: u32) -> Option<RunningFile> {
    Some(RunningFile { queries: [QueryId::new(running)].into(), saved: minute(saved) })
}

#[test]
fn a_file_of_running_queries_speaks_only_for_what_was_last_written_an_hour_before_it_was_saved() {
    let mut story = Story::pushed();
    let [listed, old, late] = [("x/x/q", 0), ("x/x/r", 30), ("x/x/s", 31)].map(|(name, at)| story.write_at(name, at));
    story.say(|claims| claims.running = file("q", 90));
    story.sleep(A_DAY);
    assert_eq!(story.evidence(&listed), Evidence::ListedInFile);
    let proof = Proof::AbsentFromFile { saved: minute(90) };
    assert_eq!(story.evidence(&old), Evidence::Ended { proof, last_running: None });
    assert_eq!(story.missing(&late), Some(Missing::NewerFile(HOUR)));
    assert_eq!(story.marker("y"), lacks(Missing::Coordinator, None), "it says nothing of hosts");
}

#[test]
fn beside_a_coordinators_list_the_file_needs_only_the_grace() {
    let mut story = Story::polled();
    let [old, late] = [("x/x/r", 25), ("x/x/s", 26)].map(|(name, at)| story.write_at(name, at));
    story.say(|claims| claims.running = file("q", 30));
    story.hear(40, &[beat("c1")]);
    assert_eq!(story.missing(&old), Some(Missing::NewerFile(HOUR)));
    story.hear(1, &[answer("c1", &[], &[])]);
    assert_eq!((story.reason(&old), story.missing(&late)), (QueryEnded, Some(Missing::NewerFile(5 * MINUTE))));
}

#[test]
fn the_word_that_a_host_or_a_process_is_dead_covers_that_one_alone() {
    for (dead, expected) in [("host1", [true, false, false]), ("a", [true, false, true])] {
        let mut story = Story::pushed();
        let rows = ["host1/a/q", "host10/b/q", "_/a/r"].map(|name| story.write(name));
        story.say(|claims| claims.dead_hosts.extend([dead.into()]));
        story.sleep(5);
        assert_eq!(rows.map(|row| story.reason(&row) == HostDead), expected);
    }
}

#[test]
fn a_host_or_a_process_that_was_heard_or_wrote_within_the_grace_is_not_dead() {
    for dead in ["e1", "e1.2"] {
        let mut story = Story::pushed();
        let row = story.write("e1/e1.2/q");
        story.say(|claims| claims.dead_hosts.extend([dead.into()]));
        let mut writing = story.clone();
        story.hear(10, &[beat("e1.2")]);
        story.then(&[beat("e2")]).frees(&row, 15, HostDead);
        writing.go_on(4);
        writing.write("e1/e1.2/r");
        writing.frees(&row, 9, HostDead);
    }
}

#[test]
fn the_word_that_the_cluster_is_stopped_covers_every_writer_after_the_grace() {
    let mut story = Story::pushed();
    let row = story.write("_/_/q");
    story.say(|claims| claims.cluster_stopped = true);
    let evidence = story.frees(&row, 5, ClusterGone);
    assert_eq!(evidence, Evidence::Ended { proof: Proof::DeclaredStopped, last_running: None });
}

#[test]
fn a_cluster_that_answered_or_wrote_within_the_grace_is_not_stopped() {
    let signs: [fn(&mut Story); 3] = [
        |story| story.put("e9", Content::Heartbeat(beat("e9"))),
        |story| story.put("agent", Content::Trouble("401".into())),
        |story| _ = story.write_at("x/x/r", 4),
    ];
    for sign in signs {
        let mut story = Story::pushed();
        let row = story.write("_/_/q");
        story.say(|claims| claims.cluster_stopped = true);
        story.go_on(3);
        sign(&mut story);
        story.go_on(1);
        story.frees(&row, 9, ClusterGone);
    }
}

#[test]
fn what_a_stack_has_heard_listed_within_the_grace_outranks_the_word() {
    let mut stack = Story::polled();
    stack.hear(1, &[answer("c1", &["q"], &[])]);
    stack.hear(1, &[answer("c1", &["r"], &[])]);
    let listed_at = |now| stack.facts.census(&stack.roots[0], &stack.settings, minute(now)).lately_listed();
    assert_eq!([listed_at(6).len(), listed_at(7).len()], [2, 0]);

    let mut story = Story::pushed();
    let row = story.write("x/x/q");
    story.say(|claims| {
        *claims = OperatorClaims { cluster_stopped: true, listed_by_stack: listed_at(6), ..OperatorClaims::default() }
    });
    story.sleep(6);
    assert_eq!(story.evidence(&row), Evidence::Listed { coordinator: "c1:27000".into(), at: minute(1) });
}

#[test]
fn any_one_claim_is_a_word() {
    let all = [
        OperatorClaims::default(),
        OperatorClaims { running: file("q", 0), ..OperatorClaims::default() },
        OperatorClaims { dead_hosts: ["e1".into()].into(), ..OperatorClaims::default() },
        OperatorClaims { cluster_stopped: true, ..OperatorClaims::default() },
    ];
    assert_eq!(all.map(|claims| claims.is_given()), [false, true, true, true]);
}
