//! What the liveness stores, and for how long.

use super::*;

/// Everyone in `view` is last listed at minute 1. Then only `c1` and `e9` are.
fn after_leaving(view: &[&str]) -> Story {
    let mut story = Story::polled();
    story.hear(1, &[answer("c1", &[], &[view, &["c1", "e9"]].concat())]);
    story.then(&[answer("c1", &[], &["c1", "e9"])]);
    story
}

fn known(story: &mut Story) -> Vec<String> {
    story.sweep();
    story.facts.liveness.processes.keys().map(ToString::to_string).collect()
}

#[test]
fn a_process_is_forgotten_after_the_orphan_age_unless_it_is_a_gone_executor_with_scratch() {
    let mut story = after_leaving(&["c2", "e1", "e2"]);
    story.write("c2/c2/q");
    story.write("e1/e1/q");
    story.go_on(A_DAY - 1);
    assert_eq!(known(&mut story), ["c1", "c2", "e1", "e2", "e9"]);
    story.go_on(1);
    assert_eq!(known(&mut story), ["c1", "e1", "e9"]);
    story.rows.clear();
    assert_eq!(known(&mut story), ["c1", "e9"]);
}

#[test]
fn an_executor_that_nobody_saw_go_is_forgotten_unless_its_host_is_held() {
    let mut story = after_leaving(&["e1", "e2", "e3"]);
    let held = story.write("_/e1/q");
    story.write("_/e2/q");
    story.facts.controls.orders.holds = vec![hold_on_host("e1"), hold_on_host("e3")];
    story.sleep(A_DAY);
    assert_eq!(known(&mut story), ["e1", "e3"]);
    let found_by_a_later_scan = story.write_at("_/e3/q", 0);
    assert_eq!([story.reason(&held), story.reason(&found_by_a_later_scan)], [Reason::Held; 2]);
}

#[test]
fn a_nameless_answer_is_forgotten_after_the_orphan_age() {
    let mut story = Story::polled();
    story.failures.push(nameless(GIVEN));
    story.go_on(1);
    for (minutes, remembered) in [(A_DAY - 1, 1), (1, 0)] {
        story.sleep(minutes);
        story.sweep();
        assert_eq!(story.facts.liveness.nameless.len(), remembered);
    }
}

#[test]
fn a_silent_item_is_forgotten_at_the_cluster_timeout_and_a_given_address_is_not() {
    let mut story = Story::polled();
    story.settings.timeouts.cluster_timeout = Some(HOUR);
    story.put("c1", Content::Heartbeat(answer("c1", &[], &[])));
    for (minutes, sources) in [(60, &["c1", GIVEN][..]), (1, &[GIVEN])] {
        story.go_on(minutes);
        story.sweep();
        assert_eq!(Vec::from_iter(story.facts.liveness.sources.keys().map(|name| &**name)), sources);
    }
}

#[test]
fn an_owner_is_kept_while_its_query_has_a_row_or_a_scan_may_yet_find_one() {
    let mut story = Story::polled();
    let owned = |story: &Story| Vec::from_iter(story.facts.liveness.owners.keys().map(ToString::to_string));
    story.write("e1/e1/q");
    let mut first = answer("c1", &["q", "r"], &[]);
    first.queries.as_mut().unwrap().ended.insert(QueryId::new("s"));
    story.hear(1, &[first]);
    story.sweep();
    assert_eq!(owned(&story), ["q", "r"]);
    story.scan();
    story.hear(1, &[answer("c1", &[], &[])]);
    story.sweep();
    assert_eq!(owned(&story), ["q", "r"]);
    story.scan();
    assert_eq!(owned(&story), ["q"]);
}

#[test]
fn of_the_owners_of_queries_without_a_row_only_the_newest_two_hundred_are_kept() {
    let mut story = Story::polled();
    let names = Vec::from_iter((0..300).map(|n| format!("q{n}")));
    story.hear(1, &[answer("c1", &Vec::from_iter(names.iter().map(String::as_str)), &[])]);
    story.hear(1, &[answer("c1", &["z"], &[])]);
    story.sweep();
    let liveness = &story.facts.liveness;
    assert_eq!((liveness.owners.len(), liveness.last_running(&QueryId::new("z"))), (200, Some(minute(2))));
}

#[test]
fn an_owner_is_sought_only_for_the_newest_two_hundred_queries_of_the_last_day_that_have_none() {
    let mut story = Story::polled();
    (0..=200).for_each(|n| _ = story.write_at(&format!("e1/e1/q{n}"), n));
    story.write_at("e1/e1/owned", 300);
    story.sleep(300);
    story.hear(1, &[answer("c1", &["owned"], &[])]);
    let sought = |story: &mut Story| {
        story.sweep();
        ["q0", "q1", "q200", "owned"].map(|query| story.facts.liveness.unowned_queries().contains(&QueryId::new(query)))
    };
    assert_eq!(sought(&mut story), [false, true, true, false]);
    story.minute = A_DAY + 1;
    assert_eq!(sought(&mut story), [false, false, true, false]);
}

#[test]
fn ten_thousand_old_rows_of_unknown_writers_add_nothing_to_what_is_stored() {
    let stored = [1, 10_000].map(|count| {
        let mut story = Story::polled();
        let row = |n| Row::new(scope().prefix_of(&format!("root/x{n}/x{n}/{n}/")).unwrap(), minute(0));
        story.rows = (0..count).map(row).collect();
        story.sleep(A_DAY);
        story.hear(2, &[answer("c1", &[], &["c1", "e1"])]);
        story.scan();
        serde_json::to_string(&story.facts.liveness).unwrap()
    });
    assert_eq!(stored[0], stored[1]);
}

#[test]
fn all_that_is_known_is_read_back_as_it_was_stored() {
    let mut story = after_leaving(&["e1"]);
    for (name, at) in [("e1/e1/q", 0), ("x/x/r", 0), ("x/x/s", 99)] {
        story.write_at(name, at);
    }
    story.failures.push(nameless(GIVEN));
    story.put("c2", Content::Heartbeat(spilling_to("root", answer("c2", &["q"], &[]))));
    story.go_on(2);
    story.scan();
    let json = serde_json::to_string(&story.facts.liveness).unwrap();
    assert_eq!(story.facts.liveness, serde_json::from_str(&json).unwrap());
}
