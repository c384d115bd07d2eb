//! In a fleet, what the commands say is true, and each command that they print works as it is printed.

use std::collections::BTreeSet;

use regex::Regex;

use super::fixture::Fleet;
use crate::stack::fixture::{Ran, finish};
use crate::support::TABLE;

/// With no variable to name the stack.
async fn typed(fleet: &Fleet, words: &str) -> Ran {
    let mut command = fleet.command(words);
    command.env_remove("SCRATCH_REAPER_TABLE");
    finish(command).await
}

fn printed(ran: &Ran) -> Vec<String> {
    let (said, commands) = (format!("{}{}", ran.out, ran.err), Regex::new("(?:`|: )scratch-reaper ([^`\n]+)").unwrap());
    commands.captures_iter(&said).map(|found| found[1].to_owned()).collect()
}

#[tokio::test]
async fn every_printed_command_names_its_stack_and_its_site_and_does_what_it_was_printed_for() {
    let (mut fleet, a, b) = Fleet::of_two().await;
    // `default` is one site among others here, so it needs its name too.
    let own = fleet.warehouse("own");
    for (name, value) in [("BUCKET", "lake"), ("PATH", "dw/own"), ("COORDINATORS", &own.coordinator.url())] {
        fleet.set(name, value).await;
    }
    Box::pin(fleet.functions.sweep(&Default::default(), jiff::Timestamp::MAX)).await.unwrap();
    let query = a.coordinator.start_query();
    fleet.spill(&a, &query);
    b.coordinator.stop_answering().await;
    fleet.minutes(4).await;
    fleet.catch_up().await;

    let (explain, hold) = (format!("explain {query}"), format!("hold {query}"));
    let mut commands = BTreeSet::new();
    for words in
        [&hold, &explain, "pause --site a", "pause --site default", "status", "doctor", "status --site default"]
    {
        commands.extend(printed(&typed(&fleet, &format!("{words} --table {TABLE}")).await));
    }
    commands.retain(|words| !words.contains("NAME") && !words.contains("URL") && !words.starts_with("events"));
    let verbs = BTreeSet::from_iter(commands.iter().filter_map(|words| words.split(' ').next()));
    assert!(verbs.is_superset(&["doctor", "release", "resume", "retire"].into()), "{commands:?}");
    for words in commands.iter().filter(|words| *words != "survey") {
        let ran = typed(&fleet, words).await;
        assert_eq!(ran.code, if words.starts_with("doctor") { 3 } else { 0 }, "{words}");
    }
    let status = fleet.json("status").await;
    assert!(status["sites"].as_array().unwrap().iter().all(|site| site["paused"] == false), "{status}");
    fleet.run("hold --list").await.says(0, &["Nothing is held"]);
    assert_eq!(fleet.json("history").await["orders"].to_string().matches("\"retire\"").count(), 1);
}

#[tokio::test]
async fn explain_calls_a_key_outside_the_stack_only_if_no_site_has_it() {
    let (fleet, ..) = Fleet::of_two().await;
    for root in ["s3://lake/dw/b/impala-scratch/", "s3a://lake/dw/b"] {
        fleet.run(&format!("explain {root}")).await.says(2, &["whole root of site b", "status --site b"]);
    }
    fleet.run("explain s3://lake/dw/b/impala-scratch/x --site a").await.says(2, &["it may be another site's"]);
    fleet.run("explain s3://lake/tables/x").await.says(2, &["never touches it"]);
}

#[tokio::test]
async fn explain_gives_no_verdict_of_a_site_that_was_taken_out() {
    let (fleet, a, b) = Fleet::of_two().await;
    let query = b.coordinator.start_query();
    fleet.spill(&b, &query);
    fleet.minutes(1).await;
    fleet.apply(&a.deleting(), "").await.says(0, &[]);
    let shown = fleet.run(&format!("explain {query}")).await;
    assert!(!shown.says(0, &["no longer serves site b", "left 1 prefix"]).out.contains("running"));
    assert_eq!(fleet.json(&format!("explain {query}")).await["prefixes"], serde_json::json!([]));
}

#[tokio::test]
async fn a_site_that_cannot_be_read_stops_neither_explain_nor_hold_for_another() {
    let (fleet, _, b) = Fleet::of_two().await;
    let query = b.coordinator.start_query();
    fleet.spill(&b, &query);
    fleet.catch_up().await;
    let newer = serde_json::json!({"pk": {"S": "a#watch"}, "sk": {"S": "head"}, "v": {"N": "99"}});
    fleet.world.dynamo.put(newer).await.unwrap();
    fleet.run(&format!("explain {query}")).await.says(3, &["query-running", "site a is left out"]);
    fleet.run(&format!("hold {query}")).await.says(0, &["of site b"]);
    fleet.run("explain s3://lake/dw/a/impala-scratch/x").await.says(1, &["cannot read item `head` of `a#watch`"]);
    fleet.run("explain s3://lake/dw/c/impala-scratch/x").await.says(2, &["it may be another site's"]);
}
