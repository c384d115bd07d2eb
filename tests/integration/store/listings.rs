//! Stores that cannot list everything, or list it in ways of their own.

use std::sync::atomic::{AtomicBool, Ordering};

use super::odd::{Answer, Odd, error};
use super::*;

const NO_VERSIONS: &str = "<ListVersionsResult><IsTruncated>false</IsTruncated></ListVersionsResult>";

fn refusals() -> [Answer; 5] {
    let objects = "<ListBucketResult><Contents><Key>r/a</Key></Contents></ListBucketResult>";
    [
        error(404, "NoSuchUpload"),
        error(400, "InvalidRequest"),
        (404, "no".into()),
        (501, String::new()),
        (200, objects.into()),
    ]
}

#[track_caller]
fn assert_warns(store: &S3Store, words: &str) {
    let warnings = store.warnings();
    assert!(matches!(&warnings[..], [only] if only.contains(words)), "{warnings:?}");
}

#[tokio::test]
async fn a_store_that_cannot_list_uploads_however_it_says_so_gets_a_warning() {
    let (world, _) = bucket(&["r/a"]).await;
    for answer in refusals() {
        let odd = Odd::answering(&world, move |asked| asked.has("uploads").then(|| answer.clone()));
        assert_eq!(uploads(&odd.store).await, Ok(vec![]));
        assert_warns(&odd.store, "unfinished uploads");
    }
}

#[tokio::test]
async fn a_store_that_cannot_list_versions_however_it_says_so_has_its_objects_listed() {
    let (world, _) = bucket(&["r/a", "r/b"]).await;
    world.s3.set_page_size(1);
    for answer in refusals().into_iter().chain([(200, String::new()), (200, NO_VERSIONS.into())]) {
        let odd = Odd::answering(&world, move |asked| {
            (asked.has("versions") || asked.has("versioning")).then(|| answer.clone())
        });
        assert_eq!(keys(&list(&odd.store, Depth::All).await.entries), ["r/a", "r/b"]);
        assert_warns(&odd.store, "old versions");
    }
}

#[tokio::test]
async fn an_expired_login_or_a_refused_later_page_is_no_store_that_cannot_list_uploads() {
    let (world, _) = bucket(&[]).await;
    world.s3.set_page_size(1);
    for key in ["r/a", "r/b"] {
        world.s3.start_upload(key, Timestamp::UNIX_EPOCH);
    }
    for (parameter, code) in [("uploads", "ExpiredToken"), ("key-marker", "InvalidArgument")] {
        let odd = Odd::answering(&world, move |asked| asked.has(parameter).then(|| error(400, code)));
        assert_eq!(uploads(&odd.store).await.unwrap_err().code, code);
    }
}

#[tokio::test]
async fn an_object_written_after_an_empty_list_of_versions_is_not_the_stores_fault() {
    let (world, _) = bucket(&[]).await;
    world.s3.enable_versioning();
    let (s3, written) = (world.s3.clone(), AtomicBool::new(false));
    let odd = Odd::editing(&world, move |asked, body| {
        if asked.has("versions") && !written.swap(true, Ordering::SeqCst) {
            s3.put("r/a", 1);
        }
        body
    });
    let [entry] = list(&odd.store, Depth::All).await.entries.try_into().unwrap();
    assert_eq!((matches!(entry.kind, Kind::Object { version: Some(_) }), odd.store.warnings()), (true, vec![]));

    // Now that it has shown a version, its empty lists cost no second request.
    assert_eq!(odd.store.list("empty/", Depth::All, None).await.unwrap().entries, []);
    assert_eq!(world.s3.tap.count("ListObjectsV2"), 1);
}

#[tokio::test]
async fn a_key_outside_the_prefix_is_an_error_in_every_kind_of_listing() {
    for (versioned, depth) in [(false, Depth::All), (true, Depth::All), (false, Depth::Children)] {
        let (world, _) = bucket(&["r/d/a"]).await;
        if versioned {
            world.s3.enable_versioning();
        }
        world.s3.start_upload("r/d/b", Timestamp::UNIX_EPOCH);
        let odd = Odd::editing(&world, |_, body| body.replace(">r/d/", ">d/"));
        let errors = [odd.store.list("r/", depth, None).await.err(), uploads(&odd.store).await.err()];
        assert!(
            errors.iter().all(|e| e.as_ref().is_some_and(|e| e.to_string().contains("not under it"))),
            "{errors:?}"
        );
    }
}

#[tokio::test]
async fn a_page_that_counts_keys_and_shows_none_is_not_empty() {
    let (world, _) = bucket(&["r/a"]).await;
    let odd = Odd::editing(&world, |_, body| body.replace("Contents>", "Object>"));
    assert_eq!(odd.store.list("r/", Depth::All, None).await.unwrap_err().code, "BrokenListing");
}

#[tokio::test]
async fn keys_that_are_encoded_without_saying_so_are_listed_by_their_real_names() {
    for versioned in [false, true] {
        let (world, _) = bucket(&["r/a b", "r/a%3A", "r/a+b"]).await;
        if versioned {
            world.s3.enable_versioning();
        }
        world.s3.start_upload("r/u v", Timestamp::UNIX_EPOCH);
        let odd = || Odd::editing(&world, |_, body| body.replace("<EncodingType>url</EncodingType>", ""));
        assert_eq!(keys(&list(&odd().store, Depth::All).await.entries), ["r/a b", "r/a%3A", "r/a+b"]);
        assert_eq!(keys(&uploads(&odd().store).await.unwrap()), ["r/u v"]);
    }
}

#[tokio::test]
async fn parts_that_may_not_be_listed_are_a_warning_and_parts_that_break_off_an_error() {
    let (world, store) = bucket(&[]).await;
    let id = world.s3.start_upload("r/a", Timestamp::UNIX_EPOCH);
    (0..2).for_each(|_| world.s3.add_part("r/a", &id, 1, Timestamp::UNIX_EPOCH));
    world.s3.set_page_size(1);
    let odd = Odd::editing(&world, |_, body| body.replace("NextPartNumberMarker>", "Other>"));
    assert_eq!(uploads(&odd.store).await.unwrap_err().code, "BrokenListing");

    world.s3.tap.refuse(Stage::Before, "ListParts", usize::MAX, Refusal::new(403, "AccessDenied"));
    assert_eq!(keys(&uploads(&store).await.unwrap()), ["r/a"]);
    assert_warns(&store, "kms:Decrypt");
}

#[tokio::test]
async fn an_error_shows_its_cause_and_says_try_again_only_if_that_can_help() {
    let (world, _) = bucket(&[]).await;
    let dated = |time| {
        let object = format!("<Contents><Key>r/a</Key><LastModified>{time}</LastModified></Contents>");
        (200, format!("<ListBucketResult>{object}</ListBucketResult>"))
    };
    let elsewhere = "<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-north-1</Region></Error>";
    for (answer, cause, is_passing) in [
        (dated("2026-01-05T09:00:00.000+0000"), "the time `2026-01-05T09:00:00.000+0000`", false),
        (dated("2026-01-05T09:00:00"), "the time `2026-01-05T09:00:00`", false),
        ((400, elsewhere.into()), "--region eu-north-1", false),
        (error(307, "TemporaryRedirect"), "another region", false),
        (error(403, "SecondLevelDomainForbidden"), "addressing_style", false),
        (error(400, "InvalidBucketName"), "InvalidBucketName", false),
        (error(501, "NotImplemented"), "does not support", false),
        (error(500, "InternalError"), "InternalError", true),
        ((502, "<html>".into()), "HTTP 502", true),
    ] {
        let odd = Odd::answering(&world, move |asked| asked.has("list-type").then(|| answer.clone()));
        let error = odd.store.list("r/", Depth::All, None).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(
            [error.to_string().contains("try again"), error.severity == Severity::Passing],
            [is_passing; 2],
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_listing_of_objects_or_versions_begins_after_any_key() {
    for versioned in [false, true] {
        let (world, store) = bucket(&AWKWARD).await;
        if versioned {
            world.s3.enable_versioning();
            world.s3.put("r/a+b", 1);
        }
        world.s3.set_page_size(2);
        let cursor = store.list("r/", Depth::All, None).await.unwrap().next.unwrap();
        assert!(store.lists_in_order());
        assert_eq!(store.first_key("r/", &cursor.after("r/a%4")).await.as_deref(), Some("r/a+b"));
        assert_eq!(store.first_key("r/", &cursor.after("r/\u{ffff}")).await, None);
        let page = store.list("r/", Depth::All, Some(&cursor.after("r/a+b"))).await.unwrap();
        assert_eq!(keys(&page.entries), ["r/c\x10", "r/l\r\n"]);
    }
}

#[tokio::test]
async fn one_page_out_of_order_shows_that_the_store_cannot_be_listed_in_ranges() {
    let (world, _) = bucket(&["r/a", "r/b"]).await;
    let odd = Odd::editing(&world, |_, body| body.replace("<Key>r/a<", "<Key>r/c<"));
    list(&odd.store, Depth::All).await;
    assert!(!odd.store.lists_in_order());
    assert!(!S3Store::new(&world.s3_client(), "lake--use1-az4--x-s3", Versions::Delete).lists_in_order());
}
