//! The S3 store through the real SDK.

use std::sync::Arc;

use jiff::Timestamp;
use scratch_reaper::job::clock::SystemClock;
use scratch_reaper::job::listing::measure;
use scratch_reaper::store::s3::{S3Store, Versions};
use scratch_reaper::store::{Depth, Entry, Kind, Page, Severity, Store, StoreError};

use crate::support::tap::{Refusal, Stage};
use crate::support::{BUCKET, World};

mod batches;
mod endless;
mod listings;
pub mod local;
pub mod odd;
mod whole;

const AWKWARD: [&str; 8] = ["r/ padded ", "r/a b", "r/a%3Ab", "r/a+b", "r/c\x10", "r/l\r\n", "r/é<&>", "r/\u{ffff}"];

async fn bucket(keys: &[&str]) -> (World, S3Store) {
    let world = World::start(Arc::new(SystemClock)).await.unwrap();
    keys.iter().for_each(|key| world.s3.put(key, 1));
    let store = S3Store::new(&world.s3_client(), BUCKET, Versions::Delete);
    (world, store)
}

async fn list(store: &S3Store, depth: Depth) -> Page {
    let mut all = store.list("r/", depth, None).await.unwrap();
    while let Some(from) = all.next.take() {
        let page = store.list("r/", depth, Some(&from)).await.unwrap();
        all.entries.extend(page.entries);
        all.directories.extend(page.directories);
        all.next = page.next;
    }
    all
}

/// All of them, measured.
async fn uploads(store: &S3Store) -> Result<Vec<Entry>, StoreError> {
    let (mut all, mut from) = (Vec::new(), None);
    loop {
        let page = store.uploads("r/", from.as_ref()).await?;
        all.extend(measure(store, page.entries, |_| true).await?);
        let Some(next) = page.next else { return Ok(all) };
        from = Some(next);
    }
}

fn keys(entries: &[Entry]) -> Vec<&str> {
    entries.iter().map(|entry| entry.key.as_str()).collect()
}

/// The key and the error code of each entry that stayed.
async fn delete<'e>(store: &S3Store, entries: &'e [Entry]) -> Vec<(&'e str, String)> {
    let mut refusals = store.delete(&Vec::from_iter(entries)).await;
    refusals.sort_by_key(|(position, _)| *position);
    refusals.into_iter().map(|(position, error)| (entries[position].key.as_str(), error.code)).collect()
}

#[tokio::test]
async fn any_key_is_listed_as_it_is_even_at_the_edge_of_a_page_and_can_be_deleted() {
    for versioned in [false, true] {
        let (world, store) = bucket(&AWKWARD).await;
        if versioned {
            world.s3.enable_versioning();
        }
        world.s3.set_page_size(1);
        let entries = list(&store, Depth::All).await.entries;
        assert_eq!(keys(&entries), AWKWARD);
        assert_eq!((delete(&store, &entries).await, world.s3.keys("")), (vec![], vec![]));
        assert_eq!(world.s3.tap.count("DeleteObjects"), 1, "a control character must not cost the others their batch");
    }
}

#[tokio::test]
async fn children_are_files_and_directories_by_their_real_names() {
    let (world, store) = bucket(&["r/", "r/a b+/1", "r/a b+/2", "r/file", "r/é/x/1", "r2/other"]).await;
    world.s3.set_page_size(1);
    let page = list(&store, Depth::Children).await;
    assert_eq!(keys(&page.entries), ["r/", "r/file"]);
    assert_eq!(page.directories, ["r/a b+/", "r/é/"]);
}

#[tokio::test]
async fn every_version_and_marker_is_listed_and_a_refusal_is_put_down_to_its_own_version() {
    let (world, store) = bucket(&["r/k"]).await;
    world.s3.enable_versioning();
    world.s3.put("r/k", 20);
    world.s3.remove("r/k");
    let entries = list(&store, Depth::All).await.entries;
    assert_eq!(entries.iter().map(|entry| entry.bytes).collect::<Vec<_>>(), [20, 1, 0]);
    assert!(matches!(entries[2].kind, Kind::DeleteMarker { .. }));

    let mut answers = vec![None, Some("AccessDenied"), None];
    world.s3.refuse_keys(move |_| answers.pop().flatten());
    let [(position, error)] = store.delete(&Vec::from_iter(&entries)).await.try_into().unwrap();
    assert_eq!((position, world.s3.bytes("")), (1, 1));
    assert!(error.to_string().contains("s3:DeleteObjectVersion"), "{error}");
}

#[tokio::test]
async fn each_error_inside_an_answer_says_whether_trying_again_can_help() {
    let codes = ["AccessDenied", "InternalError", "NoSuchKey", "SlowDown"];
    let (world, store) = bucket(&["r/AccessDenied", "r/InternalError", "r/NoSuchKey", "r/SlowDown", "r/fine"]).await;
    world.s3.refuse_keys(move |key| codes.into_iter().find(|code| key.ends_with(code)));
    let entries = list(&store, Depth::All).await.entries;
    let refusals = store.delete(&Vec::from_iter(&entries)).await;
    let severities: Vec<_> = refusals.iter().map(|(position, error)| (*position, error.severity)).collect();
    assert_eq!(severities, [(0, Severity::Lasting), (1, Severity::Passing), (3, Severity::Throttled)]);
}

#[tokio::test]
async fn a_throttled_delete_is_sent_once_and_left_to_the_caller() {
    let (world, store) = bucket(&["r/a", "r/b\x10"]).await;
    world.s3.tap.refuse(Stage::Before, "Delete", usize::MAX, Refusal::new(503, "SlowDown"));
    let entries = list(&store, Depth::All).await.entries;
    assert_eq!(delete(&store, &entries).await, [("r/a", "SlowDown".into()), ("r/b\x10", "SlowDown".into())]);
    assert_eq!(world.s3.tap.count("Delete"), 2);
}

#[tokio::test]
async fn a_store_that_refuses_a_partly_denied_batch_whole_still_frees_the_other_directories() {
    let (world, store) = bucket(&["r/a/1", "r/a/2", "r/locked/1", "r/z/1"]).await;
    world.s3.tap.hook(async |call| {
        let denied = call.is(Stage::Before, "Delete") && call.keys.iter().any(|key| key.contains("locked"));
        denied.then(|| Refusal::new(403, "AccessDenied"))
    });
    let entries = list(&store, Depth::All).await.entries;
    assert_eq!(delete(&store, &entries).await, [("r/locked/1", "AccessDenied".into())]);
    assert_eq!(world.s3.keys(""), ["r/locked/1"]);
}

#[tokio::test]
async fn a_store_without_batches_has_its_keys_deleted_one_by_one() {
    let (world, store) = bucket(&["r/a", "r/b"]).await;
    world.s3.tap.refuse(Stage::Before, "DeleteObjects", usize::MAX, Refusal::new(501, "NotImplemented"));
    let entries = list(&store, Depth::All).await.entries;
    assert_eq!((delete(&store, &entries).await, world.s3.keys("")), (vec![], vec![]));
}

#[tokio::test]
async fn an_upload_is_as_new_as_its_newest_part_and_aborting_it_twice_is_no_error() {
    let (world, store) = bucket(&[]).await;
    let at = |second| Timestamp::from_second(second).unwrap();
    world.s3.set_page_size(1);
    let id = world.s3.start_upload("r/a b", at(10));
    [20, 40, 30].into_iter().for_each(|second| world.s3.add_part("r/a b", &id, 5, at(second)));
    for key in ["r/a b", "r/unwanted", "s/outside"] {
        world.s3.start_upload(key, at(15));
    }
    let mut uploads = uploads(&store).await.unwrap();
    uploads.retain(|upload| upload.key != "r/unwanted");
    let found: Vec<_> = uploads.iter().map(|upload| (upload.key.as_str(), upload.bytes, upload.written)).collect();
    assert_eq!(found, [("r/a b", 15, Some(at(40))), ("r/a b", 0, Some(at(15)))]);
    for _ in 0..2 {
        assert_eq!(delete(&store, &uploads).await, []);
    }
    assert_eq!(world.s3.keys(""), ["r/unwanted", "s/outside"]);
}

#[tokio::test]
async fn a_listing_that_fails_for_now_is_an_error_and_not_a_warning() {
    for operation in ["GetBucketVersioning", "ListObjectVersions", "ListMultipartUploads", "ListParts"] {
        let (world, store) = bucket(&["r/a"]).await;
        world.s3.enable_versioning();
        world.s3.start_upload("r/b", Timestamp::UNIX_EPOCH);
        world.s3.tap.refuse(Stage::Before, operation, usize::MAX, Refusal::new(500, "InternalError"));
        let error = store.list("r/", Depth::All, None).await.err().or(uploads(&store).await.err());
        assert_eq!(
            (error.map(|error| error.severity), store.warnings()),
            (Some(Severity::Passing), vec![]),
            "{operation}"
        );
    }
}

#[tokio::test]
async fn a_missing_bucket_an_expired_login_and_a_wrong_region_each_get_one_line_with_the_fix() {
    for (status, code, fix) in [
        (404, "NoSuchBucket", "check its name"),
        (400, "ExpiredToken", "log in again"),
        (301, "PermanentRedirect", "set AWS_REGION"),
        (403, "AccessDenied", "allow s3:ListBucket"),
    ] {
        let (world, store) = bucket(&[]).await;
        world.s3.tap.refuse(Stage::Before, "", usize::MAX, Refusal::new(status, code));
        let message = store.list("r/\n", Depth::All, None).await.unwrap_err().to_string();
        assert!(message.contains(code) && message.contains(fix) && !message.contains('\n'), "{message}");
    }
}
