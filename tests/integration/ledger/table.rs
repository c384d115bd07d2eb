//! DynamoDB's own hazards: pages, partial batches, lost answers, torn reads and items that others have written.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use scratch_reaper::domain::row::Row;
use scratch_reaper::ledger::LedgerError;
use serde_json::{Value, json};

use super::*;
use crate::support::tap::{Call, Refusal, Stage};

async fn items(world: &World) -> Vec<Value> {
    world.dynamo.items().await.unwrap()
}

/// Sets an attribute of the table's last item, and returns that item.
async fn tamper(world: &World, name: &str, value: Value) -> Value {
    let mut item = items(world).await.pop().unwrap();
    item[name] = value;
    world.dynamo.put(item.clone()).await.unwrap();
    item
}

fn puts_head(call: &Call, stage: Stage) -> bool {
    call.is(stage, "PutItem") && call.body["Item"]["sk"]["S"] == "head"
}

#[tokio::test]
async fn each_partition_gets_only_the_calls_that_its_policy_allows_and_every_read_is_consistent() {
    let world = world().await;
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let log = seen.clone();
    world.dynamo.tap.hook(move |call| {
        let consistent = call.body.to_string().contains(r#""ConsistentRead":true"#);
        let partition = call.keys.concat().trim_end_matches(char::is_numeric).to_owned();
        log.lock().unwrap().insert(format!("{partition} {}{}", call.operation, if consistent { "!" } else { "" }));
        async { None }
    });
    let ledger = world.ledger();
    ledger.save(&large_note(1), 0).await.unwrap();
    ledger.save(&note("a"), 1).await.unwrap();
    ledger.annotate(&Row::new(prefix("h"), at(0))).await.unwrap();
    ledger.rows(&scope()).await.unwrap();
    ledger.drop_row(prefix("h").key(), at(0)).await.unwrap();
    pushed_and_read(&ledger, &coordinator(ids(["a:1"]))).await;
    ledger.audit(&[record(at(0), "h")]).await.unwrap();
    history(&ledger, at(0), at(0)).await;
    let allowed = [
        "default#audit BatchWriteItem",
        "default#audit Query!",
        "default#heartbeats PutItem",
        "default#heartbeats Query!",
        "default#note DeleteItem",
        "default#note GetItem!",
        "default#note PutItem",
        "default#prefixes# DeleteItem",
        "default#prefixes# Query!",
        "default#prefixes# UpdateItem",
    ];
    assert_eq!(Vec::from_iter(seen.lock().unwrap().clone()), allowed);
}

#[tokio::test]
async fn a_row_is_tagged_and_never_expires_while_records_do() {
    let world = world().await;
    world.ledger().touch(&prefix("h"), at(0)).await.unwrap();
    world.ledger().audit(&[record(at(0), "h")]).await.unwrap();
    let [record, row] = items(&world).await.try_into().unwrap();
    assert_eq!(["sk", "query", "host", "daemon"].map(|tag| &row[tag]["S"]), ["root/h/a:1/", "a:1", "h", "d:1"]);
    let in_days = |days: i64| json!({"N": at(days * 86_400).as_second().to_string()});
    assert_eq!([&row, &record].map(|item| item["expires"].clone()), [Value::Null, in_days(90)]);
}

#[tokio::test]
async fn rows_are_spread_over_shards_and_read_past_the_first_page() {
    let world = world().await;
    let ledger = world.ledger();
    for n in 0..40 {
        ledger.touch(&prefix(&format!("h{n}")), at(0)).await.unwrap();
    }
    let mut shards = BTreeSet::new();
    for mut item in items(&world).await {
        shards.insert(item["pk"]["S"].to_string());
        item["padding"] = json!({"S": "x".repeat(150_000)});
        world.dynamo.put(item).await.unwrap();
    }
    assert_eq!((ledger.rows(&scope()).await.unwrap().rows.len(), shards.len()), (40, 4));
    assert!(world.dynamo.tap.count("Query") > 4);
}

#[tokio::test]
async fn a_malformed_or_newer_row_is_reported_beside_the_good_ones() {
    for (name, value, named) in [
        ("v", json!({"N": "2"}), "newer release"),
        ("written", json!({"S": "yesterday"}), "`written`"),
        ("written", json!({"N": "1e30"}), "`written`"),
        ("written", json!({"N": i64::MAX.to_string()}), "malformed"),
        ("notes", json!({"M": {"size": {"S": "big"}}}), "malformed"),
        ("sk", json!({"S": prefix("moved").key()}), "does not belong"),
    ] {
        let world = world().await;
        world.ledger().touch(&prefix("bad"), at(0)).await.unwrap();
        let item = tamper(&world, name, value).await;
        world.ledger().touch(&prefix("good"), at(0)).await.unwrap();
        let found = world.ledger().rows(&scope()).await.unwrap();
        let key = item["sk"]["S"].as_str().unwrap();
        assert!(found.unreadable.get(key).is_some_and(|why| why.contains(named)), "{named}: {found:?}");
        let keys: Vec<_> = found.rows.iter().map(|row| row.prefix.key()).collect();
        assert!(keys.contains(&prefix("good").key()) && !keys.contains(&key));
    }
}

#[tokio::test]
async fn a_row_in_a_newer_format_is_neither_changed_nor_dropped() {
    let world = world().await;
    let ledger = world.ledger();
    ledger.touch(&prefix("h"), at(5)).await.unwrap();
    let newer = tamper(&world, "v", json!({"N": "2"})).await;
    for time in [at(0), at(9)] {
        ledger.touch(&prefix("h"), time).await.unwrap();
        ledger.annotate(&Row::new(prefix("h"), time)).await.unwrap();
        ledger.drop_row(prefix("h").key(), time).await.unwrap();
    }
    assert_eq!(items(&world).await, [newer]);
}

#[tokio::test]
async fn a_malformed_or_newer_document_is_reported_and_left_as_it_is() {
    for (name, value, named) in [
        ("v", json!({"N": "2"}), "newer release"),
        ("revision", json!({"N": "-1"}), "`revision`"),
        ("chunks", json!({"N": "99999999999"}), "`chunks`"),
        ("chunks", json!({"N": "1"}), "chunks is missing"),
        ("data", json!({"B": "AAAA"}), "not zlib"),
    ] {
        let world = world().await;
        world.ledger().save(&note("a"), 0).await.unwrap();
        let item = tamper(&world, name, value).await;
        let error = world.ledger().load::<Note>().await.unwrap_err();
        assert!(matches!(&error, LedgerError::Unreadable(why) if why.subject.contains(named)), "{named}: {error:?}");
        assert_ne!(world.ledger().save(&note("b"), 0).await, Ok(true));
        assert_eq!(items(&world).await, [item]);
    }
}

#[tokio::test]
async fn a_document_that_turns_newer_during_a_save_is_not_overwritten() {
    let world = world().await;
    let ledger = world.ledger();
    ledger.save(&note("a"), 0).await.unwrap();
    let mut barrier = world.dynamo.tap.barrier(|call| puts_head(call, Stage::Before));
    let (saved, newer) = tokio::join!(async { ledger.save(&note("b"), 1).await }, async {
        barrier.reached().await;
        let newer = tamper(&world, "v", json!({"N": "2"})).await;
        drop(barrier);
        newer
    });
    assert!(matches!(saved, Err(LedgerError::Unreadable(_))), "{saved:?}");
    assert_eq!(items(&world).await, [newer]);
}

#[tokio::test]
async fn a_save_that_loses_its_race_harms_nothing_and_leaves_no_chunk() {
    let world = world().await;
    let ledger = world.ledger();
    let mut barrier = world.dynamo.tap.barrier(|call| puts_head(call, Stage::Before));
    let (lost, ()) = tokio::join!(async { ledger.save(&large_note(1), 0).await }, async {
        barrier.reached().await;
        assert_eq!(ledger.save(&large_note(2), 0).await, Ok(true));
        drop(barrier);
    });
    assert_eq!(lost, Ok(false));
    assert!(ledger.load::<Note>().await.unwrap().value == large_note(2));
    let expiries: Vec<_> = items(&world).await.iter().map(|item| item.get("expires").cloned()).collect();
    assert_eq!(expiries, [None, None, None]);
}

#[tokio::test]
async fn a_reader_whose_chunks_are_cleaned_away_starts_again() {
    let world = world().await;
    let ledger = world.ledger();
    ledger.save(&large_note(1), 0).await.unwrap();
    let mut barrier = world.dynamo.tap.barrier(|call| call.is(Stage::After, "GetItem"));
    let (read, ()) = tokio::join!(ledger.load::<Note>(), async {
        barrier.reached().await;
        ledger.save(&note("small"), 1).await.unwrap();
        drop(barrier);
    });
    assert_eq!((read.unwrap().value, items(&world).await.len()), (note("small"), 1));
}

#[tokio::test]
async fn a_save_whose_answer_was_lost_is_no_lost_race_even_if_another_followed_it() {
    static LOSE: AtomicBool = AtomicBool::new(true);
    let world = world().await;
    let ledger = world.ledger();
    let mut barrier = world.dynamo.tap.barrier(|call| puts_head(call, Stage::After));
    world.dynamo.tap.hook(async |call| {
        let first = puts_head(&call, Stage::After) && call.body["Item"]["revision"]["N"] == "1";
        (first && LOSE.swap(false, Ordering::SeqCst)).then(|| Refusal::new(500, "InternalServerError"))
    });
    let (saved, ()) = tokio::join!(async { ledger.save(&note("first"), 0).await }, async {
        barrier.reached().await;
        assert_eq!(ledger.save(&note("second"), 1).await, Ok(true));
        drop(barrier);
    });
    assert_eq!((saved, world.dynamo.tap.count("PutItem")), (Ok(true), 3));
}

#[tokio::test]
async fn a_save_that_fails_after_taking_effect_keeps_its_chunks() {
    let world = world().await;
    world
        .dynamo
        .tap
        .hook(async |call| puts_head(&call, Stage::After).then(|| Refusal::new(500, "InternalServerError")));
    assert!(matches!(world.ledger().save(&large_note(1), 0).await, Err(LedgerError::Unavailable(_))));
    assert!(world.ledger().load::<Note>().await.unwrap().value == large_note(1));
}

#[tokio::test]
async fn what_a_batch_leaves_unprocessed_is_sent_again() {
    let world = world().await;
    let records: Vec<_> = (0..20).rev().map(|second| record(at(second), "h")).collect();
    world.dynamo.limit_batches(7);
    world.ledger().audit(&records).await.unwrap();
    assert_eq!(history(&world.ledger(), at(0), at(20)).await, records);
    assert_eq!(world.dynamo.tap.count("BatchWriteItem"), 3);
}

#[tokio::test]
async fn a_batch_that_never_advances_is_an_error() {
    let world = world().await;
    world.dynamo.limit_batches(0);
    let error = world.ledger().audit(&[record(at(0), "h")]).await.unwrap_err();
    assert!(error.to_string().contains("throttled"), "{error}");
}

#[tokio::test]
async fn an_unreadable_audit_record_is_reported_and_hides_no_other() {
    let world = world().await;
    world.ledger().audit(&[record(at(0), "old"), record(at(1), "new")]).await.unwrap();
    tamper(&world, "record", json!({"S": "?"})).await;
    let mut shown = Vec::new();
    let mut show = |record| {
        shown.push(record);
        ControlFlow::Continue(())
    };
    assert!(matches!(world.ledger().history(at(0), at(1), &mut show).await, Err(LedgerError::Unreadable(_))));
    assert_eq!(shown, [record(at(0), "old")]);
}

#[tokio::test]
async fn a_refusal_names_the_table_and_the_missing_right() {
    let world = world().await;
    world.dynamo.tap.refuse(Stage::Before, "UpdateItem", 1, Refusal::new(400, "AccessDeniedException"));
    assert_eq!(
        world.ledger().touch(&prefix("h"), at(0)).await.unwrap_err().to_string(),
        "cannot write to table scratch-reaper: AccessDeniedException: allow dynamodb:UpdateItem"
    );
}
