//! What formats 1 and 2 knew goes on counting. Both documents were saved at minute 20.

use serde_json::{Value, json};

use super::*;
use crate::domain::liveness::earlier::Watch;
use crate::domain::writer::WriterKey;

fn opened(document: Value) -> Story {
    let mut story = Story::polled();
    story.minute = 20;
    story.facts.liveness = serde_json::from_value::<Watch>(document).unwrap().into();
    story
}

fn list(running: &[&str], at: u32) -> Value {
    let taken = json!({"not_before": minute(at), "not_after": minute(at)});
    json!({"taken": taken, "list": {"running": running, "confirmed_ended": null}})
}

/// `c2` ran `q`. Views had left `e1` out for ten minutes, `e2` had not pushed for four, and `x` was never heard.
fn format_1() -> Value {
    let sign = |n: u32| json!({"at": minute(n), "watches": {"heard": n * 60_000, "viewed": n * 60_000}});
    let coordinator = |id: &str, running: &[&str]| json!({"member": member(id), "last_sign": sign(20), "latest": list(running, 20), "previous": list(running, 19)});
    let pushed = json!({"at": minute(16), "watches": {"heard": 16 * 60_000, "viewed": 0}});
    json!({
        "watches": sign(20)["watches"], "silence": 2 * MINUTE, "last_heard": minute(20), "last_write": minute(7),
        "coordinators": {"c1": coordinator("c1", &[]), "c2": coordinator("c2", &["q"])},
        "writers": {
            "daemon:e1": {"host": "e1", "known": true, "last_sign": sign(10), "viewed": true},
            "daemon:e2": {"host": "e2", "known": true, "last_sign": pushed, "pushed": 960_000},
            "daemon:x": {"host": "stranger", "known": false, "last_sign": sign(7), "last_write": minute(7)},
        },
        "strangers": {"daemon:x": minute(7)},
    })
}

/// Cluster 2 has `c1`, which ran `q`, and `e1`, which its views had left out for ten minutes. No view had tied the others.
fn format_2() -> Value {
    let coordinator = |id: &str, cluster: u32, running: &[&str]| {
        json!({"member": member(id), "cluster": cluster, "item": id, "last_sign": minute(20),
               "latest": list(running, 20), "previous": list(running, 19)})
    };
    json!({
        "subject": {"root": root("root"), "engine": "plain"}, "site": {"silence": 3 * MINUTE},
        "clusters": {
            "1": {"has_company": true},
            "2": {"has_company": true, "wrote_under": [root("root")]},
            "3": {"has_company": false},
        },
        "coordinators": {
            "c1": coordinator("c1", 2, &["q"]), "c2": coordinator("c2", 1, &[]), "c3": coordinator("c3", 3, &[]),
        },
        "writers": {
            "daemon:e1": {"host": "e1", "cluster": 2, "last_sign": minute(10), "unviewed": 10 * MINUTE, "unheard": MINUTE},
            "host:e2": {"host": "e2", "cluster": 1, "last_sign": minute(16), "unpushed": MINUTE, "unheard": 4 * MINUTE},
            "daemon:x": {"host": "stranger", "cluster": null, "last_sign": minute(7), "last_write": minute(7)},
        },
        "unlisted_writers": {"daemon:x": minute(7)},
        "last_write": minute(7), "last_heard": minute(20), "last_poll": minute(19), "failures": [nameless(GIVEN)],
        "last_read": minute(18), "beats": {"c2": {"value": "7", "changed": minute(17)}},
    })
}

/// Each process with its host, its cluster, and the minutes for which it has been left out.
fn processes(story: &Story) -> Vec<(&str, &str, Option<u64>, u64)> {
    let all = story.facts.liveness.processes.iter();
    all.map(|(name, one)| (&**name, &*one.member.host, one.cluster, one.left_out.as_secs() / 60)).collect()
}

#[test]
fn the_daemons_of_format_1_stay_known_with_their_stopwatches_and_are_in_no_cluster() {
    let story = opened(format_1());
    let expected = [("c1", "c1", None, 0), ("c2", "c2", None, 0), ("e1", "e1", None, 10), ("e2", "e2", None, 4)];
    assert_eq!((processes(&story), story.facts.liveness.silence()), (expected.into(), 2 * MINUTE));
}

#[test]
fn the_daemons_of_format_2_keep_only_the_clusters_that_views_had_tied() {
    let story = opened(format_2());
    let coordinators = [("c1", "c1", Some(2), 0), ("c2", "c2", None, 0), ("c3", "c3", None, 0)];
    assert_eq!(processes(&story), [&coordinators[..], &[("e1", "e1", Some(2), 10), ("e2", "e2", None, 4)]].concat());
    let liveness = &story.facts.liveness;
    assert_eq!(["e1", "e2"].map(|name| liveness.processes[name].member.id.as_deref()), [Some("e1"), None]);
    assert!(liveness.processes["c1"].wrote_under.contains(&root("root")));
    assert_eq!(Vec::from_iter(liveness.sources.keys().map(|name| &**name)), ["c2"]);
}

#[test]
fn what_the_last_round_of_format_2_found_is_kept() {
    let liveness = opened(format_2()).facts.liveness;
    let times = [liveness.last_heard(), liveness.last_poll(), liveness.last_read, liveness.last_write()];
    assert_eq!(times, [20, 19, 18, 7].map(|at| Some(minute(at))));
    assert_eq!((liveness.silence(), liveness.failures()), (3 * MINUTE, &[nameless(GIVEN)][..]));
    assert_eq!(liveness.beats()["c2"].changed, minute(17));
}

#[test]
fn an_old_list_keeps_its_queries_and_its_coordinator_owns_them() {
    for (document, owner) in [(format_1(), "c2"), (format_2(), "c1")] {
        let mut story = opened(document);
        let row = story.write_at("y/y/q", 0);
        assert_eq!(story.reason(&row), QueryRunning);
        story.then(&[answer(owner, &[], &[])]).frees(&row, 22, QueryEnded);
    }
}

#[test]
fn an_old_list_denies_nothing() {
    let mut story = opened(format_1());
    let row = story.write_at("e3/e3/r", 0);
    let view = ["c1", "c2", "e3"];
    story.then(&[answer("c1", &[], &view), answer("c2", &[], &view)]).frees(&row, 22, QueryEnded);
}

#[test]
fn an_old_filtered_list_makes_no_owner() {
    let mut document = format_2();
    for list in ["latest", "previous"] {
        document["coordinators"]["c1"][list]["list"]["confirmed_ended"] = json!([]);
    }
    let mut story = opened(document);
    let row = story.write_at("y/y/q", 0);
    assert_eq!(story.evidence(&row), Evidence::Unsure { coordinator: "c1:27000".into(), at: minute(20) });
    assert!(story.facts.liveness.owners.is_empty());
}

#[test]
fn a_dead_hosts_wait_goes_on_from_where_it_was() {
    let mut story = opened(format_2());
    let row = story.write_at("e1/e1/r", 0);
    // The first round only starts our clock.
    let evidence = story.then(&[answer("c1", &[], &["c1", "e3"])]).frees(&row, 26, HostDead);
    assert_eq!(evidence, Evidence::Ended { proof: Proof::WriterGone { last_sign: minute(10) }, last_running: None });
}

#[test]
fn an_unknown_writers_last_write_and_the_tripped_wire_are_kept() {
    for document in [format_1(), format_2()] {
        let mut story = opened(document);
        story.sweep();
        assert_eq!(story.facts.writes.of_writer(&WriterKey::daemon("x")), Some(minute(7)));
        let flagged = Vec::from_iter(story.facts.liveness.unlisted_writers(&story.facts.controls));
        assert_eq!(flagged, [("stranger", minute(7))]);
    }
}

#[test]
fn format_2_counts_only_for_the_root_and_the_engine_that_it_was_heard_for() {
    for (engine, path, known) in [("plain", "root", 5), ("plain", "other", 0), ("trino", "root", 0)] {
        let mut liveness = opened(format_2()).facts.liveness;
        liveness.bind(engine, [&root(path)]);
        assert_eq!(liveness.processes.len(), known);
    }
}
