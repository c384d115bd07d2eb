//! A trail of many pages is read in ranges, and only as far as need be.

use jiff::Timestamp;
use scratch_reaper::domain::audit::{Act, AuditRecord, Reason};
use scratch_reaper::domain::id::QueryId;
use scratch_reaper::domain::time::{DAY, HOUR, SECOND, before};
use scratch_reaper::ledger::Ledger;
use serde_json::Value;

use super::fixture::Fleet;
use crate::support::tap::{Refusal, Stage};

fn query(number: u32) -> String {
    format!("{:016x}:{:016x}", 0xab00_0000 + number, 0xcd)
}

fn record(number: u32, at: Timestamp) -> AuditRecord {
    AuditRecord {
        at,
        act: Act::Delete,
        root: "s3://lake/dw/a/impala-scratch/".into(),
        prefix: format!("dw/a/impala-scratch/{number}/"),
        query: Some(QueryId::new(&query(number))),
        host: Some(format!("Executor-{}.dw.example", number % 50)),
        daemon: None,
        reason: if number.is_multiple_of(100) { Reason::HostDead } else { Reason::QueryEnded },
        evidence: String::new(),
        last_write: before(at, HOUR),
        objects: number.into(),
        bytes: 1,
        by: None,
        sweep: None,
    }
}

/// Site `a` has 600 records in pages of 10: one every four hours, and 200 that all have the same time.
async fn with_a_long_trail() -> Fleet {
    let (fleet, now) = (Fleet::of_two().await.0, Timestamp::now());
    let age = |number: u32| if number < 400 { 4 * HOUR * (number + 1) } else { 20 * DAY + SECOND };
    let records = Vec::from_iter((0..600).map(|number| record(number, before(now, age(number)))));
    fleet.world.ledger().of_site(&"a".parse().unwrap()).audit(&records).await.unwrap();
    fleet.world.dynamo.set_page_size(10);
    fleet
}

/// They must be newest first.
fn numbers(shown: &Value) -> Vec<u64> {
    let records = shown["records"].as_array().unwrap();
    assert!(records.iter().rev().map(|one| one["at"].as_str().unwrap().parse::<Timestamp>().unwrap()).is_sorted());
    let mut numbers = Vec::from_iter(records.iter().map(|one| one["objects"].as_u64().unwrap()));
    numbers.sort_unstable();
    numbers
}

#[tokio::test]
async fn each_record_comes_once_and_in_order_even_while_the_table_throttles() {
    let fleet = with_a_long_trail().await;
    let (network, all) = (fleet.world.network(), Vec::from_iter(0..600));
    let (shown, traffic) = network.during(SECOND / 20, fleet.json("history --limit 0 --site a")).await;
    assert_eq!((numbers(&shown), &shown["more"]), (all.clone(), &false.into()));
    assert!(traffic.requests < 3 * 60, "{traffic:?}");

    // Only a range that begins in the middle of the trail has no key to go on from.
    let refused = std::sync::atomic::AtomicUsize::new(0);
    fleet.world.dynamo.tap.hook(move |call| {
        let end = call.body["ExpressionAttributeValues"][":last"]["S"].as_str().unwrap_or("x");
        let is_a_further_range = call.is(Stage::Before, "Query") && end < &Timestamp::now().to_string()[..];
        let is_refused = is_a_further_range && refused.fetch_add(1, std::sync::atomic::Ordering::SeqCst) == 0;
        std::future::ready(is_refused.then(|| Refusal::new(400, "LimitExceededForThisTest")))
    });
    assert_eq!(numbers(&fleet.json("history --limit 0 --site a").await), all);
}

#[tokio::test]
async fn the_history_of_a_query_ends_a_week_before_its_oldest_write_unless_a_period_is_given() {
    let fleet = with_a_long_trail().await;
    let stray = AuditRecord { objects: 1000, ..record(1, before(Timestamp::now(), 60 * DAY)) };
    fleet.world.ledger().of_site(&"a".parse().unwrap()).audit(&[stray]).await.unwrap();
    fleet.world.dynamo.tap.reset_counts();
    assert_eq!(numbers(&fleet.json(&format!("history --site a --query {}", query(1))).await), [1]);
    assert!(fleet.world.dynamo.tap.count("Query") < 30, "{:?}", fleet.world.dynamo.tap.counts());
    assert_eq!(numbers(&fleet.json(&format!("history --since 90d --query {}", query(1))).await), [1, 1000]);
    assert_eq!(numbers(&fleet.json(&format!("history --query {}", query(399).to_uppercase())).await), [399]);
}

#[tokio::test]
async fn a_search_finds_a_host_in_any_spelling_and_a_reason() {
    let (fleet, of_host) = (with_a_long_trail().await, Vec::from_iter((7..600).step_by(50)));
    for words in ["history --host executor-7", "history --host EXECUTOR-7.DW.example:22000", "explain executor-7"] {
        assert_eq!(numbers(&fleet.json(words).await), of_host, "{words}");
    }
    assert_eq!(numbers(&fleet.json("history --reason host-dead").await), [0, 100, 200, 300, 400, 500]);
}

#[tokio::test]
async fn the_records_of_several_sites_are_merged_and_printed_as_they_come() {
    let (fleet, now) = (Fleet::of_two().await.0, Timestamp::now());
    for (site, first) in [("a", 0), ("b", 1)] {
        let records =
            Vec::from_iter((first..9000).step_by(2).map(|number| record(number, before(now, SECOND * number))));
        fleet.world.ledger().of_site(&site.parse().unwrap()).audit(&records).await.unwrap();
    }
    let newest = fleet.json("history --limit 75").await;
    assert_eq!((numbers(&newest), &newest["more"]), (Vec::from_iter(0..75), &true.into()));
    assert_eq!(numbers(&fleet.json("history --limit 0").await), Vec::from_iter(0..9000));

    // The oldest records are not read until the newest have been printed.
    fleet.world.dynamo.set_page_size(500);
    fleet.world.dynamo.tap.hook(move |call| {
        let from = call.body["ExclusiveStartKey"]["sk"]["S"].as_str().unwrap_or("x");
        let is_near_the_end = from < &before(now, 7900 * SECOND).to_string()[..];
        std::future::ready(is_near_the_end.then(|| Refusal::new(400, "AccessDeniedException")))
    });
    fleet.run("history --limit 0").await.says(1, &[&query(0), &query(3000), "dynamodb:Query"]);
}
