//! How long each kind of leak lasts, as docs/safety.md gives it.

use super::*;

const ALL: [&str; 4] = ["c1", "c2", "e1", "e2"];

/// These daemons are up, and `c1` runs these queries. Only the coordinators speak.
fn with_views(up: &[&str], running: &[&str]) -> Vec<Heartbeat> {
    let coordinators = up.iter().filter(|id| id.starts_with('c'));
    coordinators.map(|&id| spilling_to("root", answer(id, if id == "c1" { running } else { &[] }, up))).collect()
}

/// The same, where a script beside each daemon pushes, and sends no view.
fn with_scripts(up: &[&str], running: &[&str]) -> Vec<Heartbeat> {
    let push = |&id: &&str| match id {
        "c1" => answer(id, running, &[]),
        _ if id.starts_with('c') => answer(id, &[], &[]),
        _ => beat(id),
    };
    up.iter().map(push).collect()
}

/// Query `q` last writes on `e1` at minute 10. From then on only `up` are up, and they run nothing.
#[track_caller]
fn leak(listed: &[&str], up: &[&str], views: (u32, Reason), scripts: (u32, Reason)) {
    let mut story = Story::polled();
    story.hear(10, &with_views(&ALL, listed));
    let row = story.write("e1/e1/q");
    story.then(&with_views(up, &[])).frees(&row, 10 + views.0, views.1);

    let mut story = Story::pushed();
    story.hear(10, &with_scripts(&ALL, listed));
    let row = story.write("e1/e1/q");
    // Without `scratch_dirs`, only a key shows that new processes spill here.
    story.write("e2/e2.2/later");
    story.then(&with_scripts(up, &[])).frees(&row, 10 + scripts.0, scripts.1);
}

#[test]
fn a_query_that_was_once_listed_leaks_for_five_minutes_whether_it_ends_or_its_executor_crashes() {
    leak(&["q"], &ALL, (5, QueryEnded), (5, QueryEnded));
    leak(&["q"], &["c1", "c2", "e2"], (5, QueryEnded), (5, QueryEnded));
}

#[test]
fn a_query_that_was_never_listed_leaks_for_six_minutes_at_most_with_views_and_for_a_day_without() {
    leak(&[], &ALL, (5, QueryEnded), (A_DAY, Orphaned));

    let mut agents = Story::pushed();
    agents.hear(10, &with_views(&ALL, &[]));
    let row = agents.write("e1/e1/q");
    agents.frees(&row, 16, QueryEnded);
}

#[test]
fn for_a_day_after_a_coordinator_is_lost_a_query_that_was_never_listed_leaks_for_fifteen_minutes() {
    let mut story = Story::polled();
    story.hear(10, &with_views(&ALL, &[]));
    story.hear(A_DAY - 20, &with_views(&["c1", "e1", "e2"], &[]));
    let row = story.write("e1/e1/q");
    story.frees(&row, story.minute + 15, QueryEnded);
    story.go_on(5);
    let row = story.write("e1/e1/r");
    story.frees(&row, story.minute + 5, QueryEnded);
}

#[test]
fn a_query_that_was_never_listed_leaks_for_fifteen_minutes_if_its_executor_crashes() {
    leak(&[], &["c1", "c2", "e2"], (15, HostDead), (15, HostDead));
}

#[test]
fn a_crashed_coordinators_query_leaks_for_fifteen_minutes_with_views_and_without_for_a_day_or_a_week() {
    leak(&["q"], &["c1.2", "c2", "e1", "e2"], (15, QueryEnded), (A_DAY, Orphaned));
    leak(&["q"], &["c2", "e1", "e2"], (15, QueryEnded), (A_WEEK, Orphaned));
}

#[test]
fn a_warehouse_that_wakes_as_new_processes_leaks_for_a_day() {
    leak(&["q"], &["c1.2", "c2.2", "e1.2", "e2.2"], (A_DAY, Orphaned), (A_DAY, HostDead));
}

#[test]
fn a_trino_that_restarts_or_forgets_a_query_that_we_never_saw_leaks_for_a_day() {
    for start in [Story::polled(), Story::pushed()] {
        for (listed, afterwards) in [(&["q"][..], "c1.2"), (&[], "c1")] {
            let mut story = start.clone();
            story.settings.engine = EngineTraits::NONE;
            story.hear(10, &[answer("c1", listed, &[])]);
            let row = story.write("_/_/q");
            story.then(&[answer(afterwards, &[], &[])]).frees(&row, 10 + A_DAY, Orphaned);
        }
    }
}

#[test]
fn when_everything_is_silent_scratch_leaks_for_a_week() {
    leak(&["q"], &[], (A_WEEK, ClusterGone), (A_WEEK, ClusterGone));
}
