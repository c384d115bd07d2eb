//! Scratch inside `ScratchRoots` that belongs to no site.

use scratch_reaper::domain::time::{DAY, MINUTE};
use serde_json::Value;

use super::fixture::Fleet;
use crate::support::tap::{Refusal, Stage};

const SPOOL: &str = "0a1b2c.20200101_000000_00001_abcde.external-exchange-1.0/0/0_0.data";

async fn unclaimed(fleet: &Fleet) -> Vec<String> {
    let findings = fleet.json("status").await["findings"].take();
    let own = findings.as_array().unwrap().iter().filter(|finding| finding["kind"] == "unclaimed-scratch");
    let root = |finding: &Value| {
        assert_eq!(finding["site"], Value::Null);
        finding["cause"].as_str().unwrap().split(' ').next().unwrap().to_owned()
    };
    own.map(root).collect()
}

#[tokio::test]
async fn an_event_shows_it_and_the_entry_that_is_printed_claims_it() {
    let (fleet, a, b) = Fleet::of_two().await;
    let ninth = fleet.warehouse("ninth");
    let (key, writes) = (fleet.leak(&ninth), fleet.world.dynamo.tap.count("UpdateItem"));
    for other in ["dw/tables/t/0.parquet", "dw/c/impala-scratch/notes.txt", &key.replace("dw/ninth", "elsewhere")] {
        fleet.world.s3.put(other, 1);
    }
    fleet.minutes(1).await;
    fleet.leak(&ninth);
    fleet.catch_up().await;
    assert_eq!(fleet.world.dynamo.tap.count("UpdateItem"), writes + 1);
    assert_eq!(unclaimed(&fleet).await, ["s3://lake/dw/ninth/impala-scratch/"]);
    fleet.run("doctor").await.says(3, &["FAIL unclaimed", "[site.ninth]"]);
    assert!(!fleet.run("status --site a").await.out.contains("UNCLAIMED"));

    let status = fleet.run("status").await.out;
    let entry = &status[status.find("[site.ninth]").unwrap()..];
    fleet.apply(&(a.deleting() + &b.deleting() + entry), "").await.says(0, &["ADD ninth, a dry run"]);
    assert_eq!((unclaimed(&fleet).await, fleet.world.s3.has(&key)), (vec![], true));
}

#[tokio::test]
async fn a_daily_search_finds_what_sends_no_event_and_forgets_what_has_gone() {
    let (mut fleet, a, _) = Fleet::of_two().await;
    fleet.set("SCRATCH_ROOTS", "lake/dw/,lake/spool/").await;
    let old = [fleet.leak(&fleet.warehouse("old")), format!("spool/deep/er/{SPOOL}")];
    fleet.world.s3.put(&old[1], 1);
    fleet.spill(&a, &a.coordinator.start_query());
    fleet.world.s3.take_events();
    let watch = async || Box::pin(fleet.functions.watch(None)).await;
    watch().await;
    assert_eq!(unclaimed(&fleet).await, ["s3://lake/dw/old/impala-scratch/", "s3://lake/spool/deep/er/"]);

    let listings = fleet.world.s3.tap.count("List");
    let mut opened = Vec::new();
    for minute in 1..=27 {
        fleet.clock.advance(MINUTE);
        fleet.functions.dispatch().await.unwrap();
        opened.extend((watch().await.new_findings == 1).then_some(minute));
    }
    assert_eq!((opened, fleet.world.s3.tap.count("List")), (vec![26], listings));

    fleet.world.s3.remove(&old[0]);
    fleet.clock.advance(DAY);
    fleet.world.s3.tap.refuse(Stage::Before, "List", usize::MAX, Refusal::new(403, "AccessDenied"));
    watch().await;
    assert_eq!(unclaimed(&fleet).await.len(), 2, "a listing that fails says nothing");
    fleet.world.s3.tap.clear_hooks();
    fleet.clock.advance(DAY);
    watch().await;
    assert_eq!(unclaimed(&fleet).await, ["s3://lake/spool/deep/er/"]);
}

#[tokio::test]
async fn what_a_removed_site_has_left_is_found_under_a_wildcard_too() {
    let (fleet, a, b) = Fleet::of_two().await;
    fleet.leak(&b);
    fleet.apply(&a.deleting(), "").await.says(0, &["REMOVE b"]);
    Box::pin(fleet.functions.watch(None)).await;
    assert_eq!(unclaimed(&fleet).await, ["s3://lake/dw/b/impala-scratch/"]);
}
