//! Several roots, and a change of root or engine.

use super::*;
use crate::domain::liveness::Liveness;

fn two_roots() -> Story {
    let mut story = Story::polled();
    story.roots.push(root("second"));
    story
}

#[test]
fn a_write_under_one_root_keeps_the_querys_scratch_under_another() {
    let mut story = two_roots();
    let row = story.write("e1/e1/q");
    story.write_under(root("second"), "e2/e2/q", 4);
    story.then(&[answer("c1", &[], &["c1", "e1"])]).frees(&row, 9, QueryEnded);
}

#[test]
fn a_cluster_is_proven_for_each_root_apart() {
    let mut story = two_roots();
    (story.settings.timeouts.orphan_age, story.settings.timeouts.cluster_timeout) = (HOUR, Some(2 * HOUR));
    story.write("e1/e1/q");
    let rows = ["root", "second"].map(|path| story.write_under(root(path), "x/x/r", 0));
    story.hear(60, &[answer("c1", &[], &["c1", "e1"])]);
    assert_eq!((story.reason(&rows[0]), story.missing(&rows[1])), (Orphaned, Some(Missing::Proof)));
    story.hear(120, &[]);
    assert_eq!(rows.map(|row| story.reason(&row)), [ClusterGone, NoEvidence]);
}

#[test]
fn what_was_heard_for_other_roots_passes_no_roll_call() {
    let mut story = Story::polled();
    story.hear(2, &[spilling_to("second", answer("c1", &[], &[]))]);
    let second = root("second");
    assert!(!story.facts.census(&second, &story.settings, story.now()).hears_right_cluster);
    story.facts.liveness.bind("plain", [&story.roots[0], &second]);
    assert!(story.facts.census(&second, &story.settings, story.now()).hears_right_cluster);
}

#[test]
fn the_liveness_starts_again_for_another_engine_or_for_other_roots_altogether() {
    let mut story = two_roots();
    story.write("e1/e1/q");
    story.hear(1, &[answer("c1", &[], &["c1", "e1"])]);
    story.sweep();
    for (engine, roots, processes, proven) in [
        ("plain", &["root", "second"][..], 2, 1),
        ("plain", &["root", "third"], 2, 1),
        ("plain", &["second"], 2, 0),
        ("plain", &["third"], 0, 0),
        ("trino", &["root", "second"], 0, 0),
    ] {
        let mut liveness = story.facts.liveness.clone();
        liveness.bind(engine, &Vec::from_iter(roots.iter().map(|path| root(path))));
        assert_eq!((liveness.processes.len(), liveness.proven_roots.len()), (processes, proven), "{engine} {roots:?}");
    }
}

#[test]
fn an_agent_that_knows_no_root_keeps_what_it_has_heard() {
    let mut liveness = Liveness::default();
    liveness.observe_poll(&round(&[beat("c1")], &[]), minute(0), minute(0), &Default::default());
    liveness.bind("plain", []);
    liveness.bind("plain", []);
    assert!(liveness.process("c1").is_some());
}

#[test]
fn the_items_that_the_old_cluster_left_in_the_table_are_no_heartbeats_for_a_new_root() {
    let mut story = Story::pushed();
    story.hear(5, &[answer("c1", &[], &[])]);
    story.roots = vec![root("second")];
    story.hear(0, &[]);
    assert_eq!(story.facts.liveness.last_read, Some(minute(5)));
    story.go_on(1);
    assert_eq!((story.facts.liveness.process("c1"), story.facts.liveness.last_heard()), (None, None));
}
