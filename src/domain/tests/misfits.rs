//! What is not scratch, and lists that prove nothing.

use super::*;
use crate::domain::liveness::RunningFile;

#[test]
fn a_key_fits_only_its_own_prefix_and_only_if_the_layout_says_so() {
    let prefix = scope().prefix_of("root/h/d/q/").unwrap();
    let keys = ["root/h/d/q/", "root/h/d/q/f", "root/h/d/q/table", "root/h/d/q2/f"];
    assert_eq!(keys.map(|key| scope().fits(&prefix, key)), [true, true, false, false]);
}

#[test]
fn a_misfit_keeps_its_prefix_whatever_the_cluster_and_the_operator_say() {
    let mut story = Story::polled();
    let mut row = story.write("e1/e1/q");
    story.poll(6, &[answer("c1", &[], &["c1", "e1"])]);
    story.say(|word| word.cluster_stopped = true);
    story.say(|word| word.dead_hosts.extend(["e1".into()]));
    assert_eq!(story.reason(&row), Reason::QueryEnded);
    row.notes.keep_for("root/e1/e1/q/table\n".into());
    let evidence = story.evidence(&row);
    assert_eq!((evidence.reason(), evidence.due()), (Reason::NotScratch, None));
    assert!(evidence.to_string().ends_with(r"root/e1/e1/q/table\n"), "{evidence}");
}

#[test]
fn a_list_that_omits_queries_ends_none_where_a_delete_can_lose_data() {
    let mut story = Story::polled();
    story.settings.engine.lists_omit_queries = true;
    let (known, unknown) = (story.write("e1/e1/q"), story.write("x/x/q"));
    story.poll(6, &[answer("c1", &[], &["c1", "e1"])]);
    assert_eq!([story.missing(&known), story.missing(&unknown)], [Some(Missing::WholeList), Some(Missing::OrphanAge)]);

    story.settings.store.lossless = true;
    assert_eq!(story.reason(&known), Reason::QueryEnded);
    story.settings.store.lossless = false;
    let saved = story.now();
    story.say(|word| word.running = Some(RunningFile { queries: Default::default(), saved }));
    assert_eq!(story.evidence(&known), Evidence::AbsentFromFile { saved: story.now() });
}
