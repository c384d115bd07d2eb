//! Events in every form that users wire up.

use jiff::Timestamp;
use scratch_reaper::domain::time::{DAY, HOUR, MINUTE};
use scratch_reaper::job::clock::Clock;
use serde_json::{Value, json};

use crate::job::Site;
use crate::support::events::{notification, record, through_sns};
use crate::support::s3::Created;
use crate::support::tap::{Refusal, Stage};
use crate::support::{BUCKET, ROOT, event_bridge, sqs_batch};

fn bridged(key: &str, at: Timestamp) -> String {
    event_bridge(&Created { key: key.into(), bytes: 1, at })
}

fn notified(encoded_key: &str, at: Timestamp) -> String {
    notification([record("ObjectCreated:Put", BUCKET, encoded_key, at)])
}

/// The ids of the messages that must come again.
async fn ingest(site: &Site, bodies: impl IntoIterator<Item = String>) -> Vec<String> {
    let (response, _) = site.stack.functions.ingest(&sqs_batch(bodies)).await;
    response.batch_item_failures.into_iter().map(|failure| failure.item_identifier).collect()
}

async fn rows(site: &Site) -> Vec<(String, Timestamp)> {
    site.rows().await.iter().map(|row| (row.prefix.key().into(), row.last_write)).collect()
}

#[tokio::test]
async fn every_form_of_event_makes_the_same_row() {
    let mut site = Site::new().await;
    site.stack.set("PATH", "a b+é").unwrap();
    let at = site.stack.clock.now() - HOUR;
    let below = site.executor.prefix(&site.impala.new_id()).replace(ROOT, "impala-scratch/");
    let (prefix, encoded) = (format!("a b+é/{below}"), format!("a+b%2B%C3%A9/{below}f"));
    let from_minio = json!({
        "EventName": "s3:ObjectCreated:Put",
        "Records": [record("s3:ObjectCreated:CompleteMultipartUpload", BUCKET, &encoded.replace('/', "%2F"), at)],
    });
    let (encoded, bridged, notified) =
        (bridged(&encoded, at), bridged(&format!("{prefix}f"), at), notified(&encoded, at));
    for body in [through_sns(&bridged), through_sns(&notified), bridged, notified, from_minio.to_string(), encoded] {
        // A new instance, since a warm one remembers what it has written.
        site.stack.set("MODE", "").unwrap();
        assert_eq!(
            (ingest(&site, [body.clone()]).await, rows(&site).await),
            (vec![], vec![(prefix.clone(), at)]),
            "{body}"
        );
        for item in site.dynamo.items().await.unwrap() {
            site.dynamo.delete(&item).await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_batch_is_one_entry_in_the_log_and_one_write_for_each_prefix_tagged_with_query_host_and_daemon() {
    let site = Site::new().await;
    let query = site.coordinator.start_query();
    site.executor.spill(&query, 20);
    site.impala.set_host_directories(false);
    site.coordinator.spill(&query, 20);
    site.stack.deliver_events().await.unwrap();
    assert_eq!(site.dynamo.tap.counts(), [("UpdateItem".into(), 2), ("PutItem".into(), 1)].into());
    let tags = |item: &Value| json!(["query", "host", "daemon"].map(|tag| &item[tag]["S"]));
    let tags: Vec<_> = site.dynamo.items().await.unwrap().iter().map(tags).collect();
    assert!(tags.contains(&json!([query, "executor-0", site.executor.id()])), "{tags:?}");
    assert!(tags.contains(&json!([query, null, site.coordinator.id()])), "{tags:?}");
}

#[tokio::test]
async fn duplicates_and_disorder_change_nothing() {
    let site = Site::new().await;
    let (prefix, now) = (site.garbage(0), site.stack.clock.now());
    let event = |minutes: &u32| bridged(&format!("{prefix}{minutes}"), now - *minutes * MINUTE);
    for batch in [&[3, 1, 2][..], &[1, 1], &[9], &[2, 3]] {
        assert_eq!(
            (ingest(&site, batch.iter().map(event)).await, rows(&site).await),
            (vec![], vec![(prefix.clone(), now - MINUTE)])
        );
    }
}

#[tokio::test]
async fn the_test_event_other_kinds_and_keys_outside_the_root_or_the_layout_write_nothing() {
    let site = Site::new().await;
    let (key, now) = (site.garbage(0) + "f", site.stack.clock.now());
    let test = json!({"Service": "Amazon S3", "Event": "s3:TestEvent", "Bucket": BUCKET}).to_string();
    let bodies = [
        through_sns(&test),
        test,
        notification([
            record("ObjectRemoved:Delete", BUCKET, &key, now),
            record("ObjectCreated:Put", "other", &key, now),
        ]),
        bridged(&key, now).replace("Object Created", "Object Deleted"),
        bridged(&format!("other/{key}"), now),
        bridged(&key.replace("impala-scratch/", "impala-scratch2/"), now),
        bridged(key.trim_end_matches("/f"), now),
        bridged(ROOT, now),
        bridged(&format!("{ROOT}executor-0/"), now),
        bridged(&format!("{ROOT}executor-0/notes/1.txt"), now),
    ];
    let sent = bodies.len() as u64;
    let (_, ingested) = site.stack.functions.ingest(&sqs_batch(bodies)).await;
    assert_eq!((ingested.failed.len(), ingested.ignored, site.dynamo.tap.count("")), (0, sent, 0));
}

#[tokio::test]
async fn cloudtrails_record_of_a_put_is_counted_as_unreadable_and_kept() {
    let site = Site::new().await;
    let detail = json!({"eventName": "PutObject", "requestParameters": {"bucketName": BUCKET, "key": site.garbage(0)}});
    let body = json!({"detail-type": "AWS API Call via CloudTrail", "source": "aws.s3", "detail": detail}).to_string();
    let (_, ingested) = site.stack.functions.ingest(&sqs_batch([through_sns(&body), body])).await;
    assert_eq!((ingested.unreadable, ingested.failed.len()), (2, 2));
    assert!(ingested.failed[&0].contains("CloudTrail"));
}

#[tokio::test]
async fn an_unreadable_message_fails_alone() {
    let site = Site::new().await;
    let good = bridged(&(site.garbage(0) + "f"), site.stack.clock.now());
    let nested = "[".repeat(100_000);
    for bad in [
        "",
        "hello",
        "{}",
        "[]",
        "null",
        r#"{"Records": [{}]}"#,
        &good[..good.len() - 1],
        &through_sns("hello"),
        &nested,
    ] {
        assert_eq!(ingest(&site, [good.clone(), bad.into(), good.clone()]).await, ["1"], "{bad:.40}");
    }
    assert_eq!(rows(&site).await.len(), 1);
}

#[tokio::test]
async fn a_row_that_cannot_be_written_fails_all_its_messages_and_no_others() {
    let site = Site::new().await;
    let (refused, written, now) = (site.garbage(0), site.garbage(0), site.stack.clock.now());
    let bodies = [&refused, &written, &refused].map(|prefix| bridged(&format!("{prefix}f"), now));
    site.dynamo.tap.hook(move |call| {
        let is_refused = call.stage == Stage::Before && call.body["Key"]["sk"]["S"] == refused;
        std::future::ready(is_refused.then(|| Refusal::new(400, "ProvisionedThroughputExceededException")))
    });
    assert_eq!(ingest(&site, bodies).await, ["0", "2"]);
    assert_eq!(rows(&site).await, [(written, now)]);
}

#[tokio::test]
async fn an_event_with_no_usable_time_counts_as_written_now() {
    let site = Site::new().await;
    let now = site.stack.clock.now();
    let garbled = bridged(&(site.garbage(0) + "f"), now).replace(&now.to_string(), "yesterday");
    ingest(&site, [garbled, bridged(&(site.garbage(0) + "f"), now + 3650 * DAY)]).await;
    assert_eq!(rows(&site).await.into_iter().map(|(_, at)| at).collect::<Vec<_>>(), [now, now]);
}

#[tokio::test]
async fn a_warm_function_does_not_write_again_what_it_has_stored() {
    let site = Site::new().await;
    let (key, now) = (site.garbage(0) + "f", site.stack.clock.now());
    let writes = async |at| {
        site.dynamo.tap.reset_counts();
        let failed = ingest(&site, [bridged(&key, at)]).await;
        (site.dynamo.tap.count("UpdateItem"), failed.len())
    };
    site.dynamo.tap.refuse(Stage::Before, "UpdateItem", 1, Refusal::new(400, "AccessDeniedException"));
    let ago = |seconds: u32| now - std::time::Duration::from_secs(seconds.into());
    assert_eq!([writes(ago(5)).await, writes(ago(5)).await], [(1, 1), (1, 0)]);
    assert_eq!([writes(ago(5)).await, writes(ago(6)).await, writes(ago(4)).await], [(0, 0), (0, 0), (1, 0)]);
}
