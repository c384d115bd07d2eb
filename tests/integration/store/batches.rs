//! A batch that is refused whole is tried another way.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use aws_sdk_s3::config::StalledStreamProtectionConfig;
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use scratch_reaper::aws::s3_client;
use scratch_reaper::demo::stack::sdk_config;

use super::odd::{Answer, Asked, Odd, error};
use super::*;
use crate::support::http::{Server, respond};

async fn filled(count: usize) -> (World, Vec<Entry>) {
    let (world, store) = bucket(&[]).await;
    (0..count).for_each(|n| world.s3.put(&format!("r/{n}"), 1));
    let entries = list(&store, Depth::All).await.entries;
    (world, entries)
}

fn size(asked: &Asked) -> usize {
    asked.body.matches("<Object>").count()
}

/// As the deleter does it. Returns how many attempts that took.
async fn clear(store: &S3Store, entries: &[Entry]) -> usize {
    let mut left = Vec::from_iter(entries);
    for attempt in 1..=8 {
        let refusals = store.delete(&left).await;
        assert!(refusals.iter().all(|(_, error)| error.severity == Severity::Passing), "{:?}", refusals[0]);
        left = refusals.iter().map(|(position, _)| left[*position]).collect();
        if left.is_empty() {
            return attempt;
        }
    }
    panic!("{} keys stay", left.len());
}

#[tokio::test]
async fn a_store_that_refuses_the_checksum_header_is_sent_it_once() {
    for (status, code) in [(400, "InvalidArgument"), (403, "SignatureDoesNotMatch"), (501, "NotImplemented")] {
        let ((world, entries), refused) = (filled(20).await, Arc::new(AtomicUsize::new(0)));
        let count = refused.clone();
        let odd = Odd::answering(&world, move |asked| {
            let is_refused = asked.headers.keys().any(|name| name.as_str().contains("checksum"))
                || !asked.headers.contains_key("content-md5");
            count.fetch_add(is_refused.into(), Ordering::SeqCst);
            is_refused.then(|| error(status, code))
        });
        assert_eq!([clear(&odd.store, &entries[..10]).await, clear(&odd.store, &entries[10..]).await], [1, 1]);
        assert_eq!((world.s3.keys(""), world.s3.tap.count("Delete"), refused.load(Ordering::SeqCst)), (vec![], 2, 1));
    }
}

#[tokio::test]
async fn a_batch_that_is_too_large_is_made_smaller_and_a_timeout_goes_back_to_the_deleter_first() {
    let page = |status| (status, "<html>no</html>".to_owned());
    for (answer, attempts) in [(page(413), 1), (error(400, "MalformedXML"), 1), (page(504), 2), (page(502), 3)] {
        let (world, entries) = filled(400).await;
        let odd = Odd::answering(&world, move |asked| (size(asked) > 100).then(|| answer.clone()));
        assert_eq!(clear(&odd.store, &entries).await, attempts);
        assert_eq!((world.s3.keys(""), world.s3.tap.count("Delete")), (vec![], 4));
    }
}

#[tokio::test]
async fn a_store_that_takes_no_batch_however_it_says_so_is_cleared_key_by_key() {
    let answers: [Answer; 5] = [
        error(400, "InvalidArgument"),
        error(403, "AccessDenied"),
        error(500, "InternalError"),
        (404, String::new()),
        (200, String::new()),
    ];
    for answer in answers {
        let (world, entries) = filled(70).await;
        let odd = Odd::answering(&world, move |asked| asked.has("delete").then(|| answer.clone()));
        clear(&odd.store, &entries).await;
        assert_eq!(world.s3.keys(""), [""; 0]);
    }
}

#[tokio::test]
async fn passing_failures_do_not_shrink_batches_of_a_size_that_has_worked() {
    let (world, entries) = filled(40).await;
    let store = S3Store::new(&world.s3_client(), BUCKET, Versions::Delete);
    for (half, failures) in entries.chunks(20).zip([1, 3]) {
        world.s3.tap.refuse(Stage::Before, "Delete", failures, Refusal::new(500, "InternalError"));
        world.s3.tap.reset_counts();
        assert_eq!((clear(&store, half).await, world.s3.tap.count("Delete")), (failures + 1, failures + 1));
    }
}

#[tokio::test]
async fn an_expired_login_or_a_denied_directory_is_not_tried_key_by_key() {
    for (status, code, requests) in [(400, "ExpiredToken", 1), (404, "NoSuchBucket", 1), (403, "AccessDenied", 2)] {
        let (world, entries) = filled(20).await;
        world.s3.tap.refuse(Stage::Before, "Delete", usize::MAX, Refusal::new(status, code));
        let store = S3Store::new(&world.s3_client(), BUCKET, Versions::Delete);
        assert_eq!((delete(&store, &entries).await.len(), world.s3.tap.count("Delete")), (20, requests), "{code}");
    }
}

#[tokio::test]
async fn a_batch_whose_answer_follows_long_after_its_status_is_sent_once() {
    let requests = Arc::new(AtomicUsize::new(0));
    let counting = requests.clone();
    let server = Server::start(move |_| {
        counting.fetch_add(1, Ordering::SeqCst);
        let late = futures::stream::once(async {
            tokio::time::sleep(Duration::from_secs(12)).await;
            Ok::<_, std::io::Error>(Frame::data(Bytes::from("<DeleteResult></DeleteResult>")))
        });
        std::future::ready(respond(200, "application/xml", s3s::Body::http_body(StreamBody::new(late))))
    });
    let server = server.unwrap();
    // As the SDK has it by default.
    let protection = StalledStreamProtectionConfig::enabled().grace_period(Duration::from_secs(5)).build();
    let config = sdk_config(&server.url()).to_builder().stalled_stream_protection(protection).build();
    let store = S3Store::new(&s3_client(&config), BUCKET, Versions::Delete);
    let entry = |key: &str| Entry::new(key.into(), Kind::Object { version: None }, 1, None);
    assert_eq!((store.delete(&[&entry("r/a"), &entry("r/b")]).await, requests.load(Ordering::SeqCst)), (vec![], 1));
}

#[tokio::test]
async fn a_delete_does_not_wait_behind_listings() {
    let (world, store) = bucket(&["r/a"]).await;
    let entries = list(&store, Depth::All).await.entries;
    let (arrived, mut arrivals) = tokio::sync::mpsc::unbounded_channel();
    world.s3.tap.hook(move |call| {
        let hangs = call.is(Stage::Before, "ListObjects") && arrived.send(()).is_ok();
        async move { if hangs { std::future::pending().await } else { None } }
    });
    let listings = futures::future::join_all((0..40).map(|_| store.list("r/", Depth::All, None)));
    let deleting = async {
        for _ in 0..32 {
            arrivals.recv().await;
        }
        tokio::time::timeout(std::time::Duration::from_secs(60), delete(&store, &entries)).await
    };
    tokio::select! {
        _ = listings => panic!("the listings were to hang"),
        refused = deleting => assert_eq!((refused.unwrap(), world.s3.keys("")), (vec![], vec![])),
    }
}
