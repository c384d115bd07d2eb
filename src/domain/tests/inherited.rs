//! What format 1 knew of a cluster goes on counting.

use serde_json::json;

use super::*;
use crate::domain::liveness::format_1;

/// At minute 20, `c1` and `c2` were coordinators. `c2` ran `q`, and `e1` had been out of the views for ten minutes.
fn inherited() -> Story {
    let sign = |n: u32| json!({"at": minute(n), "watches": {"heard": n * 60_000, "viewed": n * 60_000}});
    let taken = |n| json!({"not_before": minute(n), "not_after": minute(n)});
    let coordinator = |id: &str, running: &[&str]| {
        let list = |n| json!({"taken": taken(n), "list": {"running": running, "confirmed_ended": null}});
        json!({"member": member(id), "last_sign": sign(20), "latest": list(20), "previous": list(19)})
    };
    let writer = |host: &str, n| json!({"host": host, "known": true, "last_sign": sign(n), "viewed": true});
    let watch = json!({
        "watches": sign(20)["watches"], "last_heard": minute(20), "views": [taken(20)], "last_listened": minute(20),
        "coordinators": {"c1": coordinator("c1", &[]), "c2": coordinator("c2", &["q"])},
        "writers": {"daemon:c1": writer("c1", 20), "daemon:c2": writer("c2", 20), "daemon:e1": writer("e1", 10)},
    });
    let mut story = Story { minute: 20, ..Story::polled() };
    story.facts.liveness = serde_json::from_value::<format_1::Watch>(watch).unwrap().into();
    story.facts.liveness.bind(&scope());
    story
}

#[test]
fn its_writers_stay_known_and_its_lists_go_on_keeping() {
    let mut story = inherited();
    let rows = ["e1/e1/q", "e1/e1/r"].map(|name| story.write_at(name, minute(0)));
    assert_eq!(rows.clone().map(|row| story.reason(&row)), [Reason::QueryRunning, Reason::QueryEnded]);
    story.poll(2, &[answer("c1", &[], &["c1", "c2"]), answer("c2", &[], &["c1", "c2"])]);
    assert_eq!(rows.map(|row| story.reason(&row)), [Reason::QueryEnded; 2]);
}

#[test]
fn a_dead_hosts_silence_goes_on_from_where_it_was() {
    let mut story = inherited();
    let row = story.write_at("e1/e1/r", minute(0));
    let listless = [Heartbeat { queries: None, ..answer("c1", &[], &["c1", "c2", "c3"]) }];
    story.poll(4, &listless);
    assert_eq!(story.evidence(&row).due(), Some(minute(25)));
    story.poll(1, &listless);
    assert_eq!(story.reason(&row), Reason::HostDead);
}

#[test]
fn a_coordinator_that_is_not_heard_again_may_be_anyones_until_views_have_left_it_out() {
    let mut story = inherited();
    let (old, new) = (story.write_at("e1/e1/r", minute(0)), story.write("e3/e3/r"));
    let ours = [answer("c1", &[], &["c1", "e3"])];
    story.poll_round(100, &round(&ours, &[refusal("c2:27000")]));
    story.poll(14, &ours);
    assert_eq!([story.missing(&old), story.missing(&new)], [waits_for("c2:27000"), waits_for("c2:27000")]);
    story.poll(1, &ours);
    assert_eq!([story.reason(&old), story.reason(&new)], [Reason::QueryEnded; 2]);
}

#[test]
fn it_counts_only_if_the_upgrade_has_changed_neither_the_root_nor_the_engine() {
    let (ours, other) = (scope().root, Root::s3("lake", "other").unwrap());
    for (before, kept) in
        [(None, 3), (Some((&ours, "plain")), 3), (Some((&other, "plain")), 0), (Some((&ours, "trino")), 0)]
    {
        let mut liveness = inherited().facts.liveness;
        assert!(liveness.is_inherited());
        liveness.inherit(before);
        liveness.inherit(Some((&other, "plain")));
        assert_eq!((liveness.writers().len(), liveness.is_inherited()), (kept, false));
    }
}
