//! An answer that is not whole is no answer.

use std::sync::atomic::{AtomicBool, Ordering};

use super::odd::Odd;
use super::*;

fn cut_after(body: &str, end: &str) -> String {
    body.split_inclusive(end).next().unwrap().into()
}

/// Two objects, and two uploads of two parts.
async fn filled(versioned: bool) -> World {
    let (world, _) = bucket(&["r/a", "r/b"]).await;
    if versioned {
        world.s3.enable_versioning();
    }
    for key in ["r/c", "r/d"] {
        let id = world.s3.start_upload(key, Timestamp::UNIX_EPOCH);
        (0..2).for_each(|_| world.s3.add_part(key, &id, 1, Timestamp::UNIX_EPOCH));
    }
    world
}

#[tokio::test]
async fn a_listing_that_is_cut_off_damaged_empty_or_a_web_page_is_an_error() {
    type Spoil = fn(&str, &str) -> String;
    let spoilers: [(Spoil, &str); 4] = [
        (cut_after, "cut off"),
        (|body, end| body.replacen(end, &format!("{end}\0"), 1), "damaged"),
        (|_, _| String::new(), "empty"),
        (|_, _| "<!DOCTYPE html><html><p>Log in</html>".into(), "not one of S3's"),
    ];
    for (parameter, end) in
        [("list-type", "</Contents>"), ("versions", "</Version>"), ("uploads", "</Upload>"), ("uploadId", "</Part>")]
    {
        let world = filled(parameter == "versions").await;
        for (spoil, cause) in spoilers {
            let odd =
                Odd::editing(&world, move |asked, body| if asked.has(parameter) { spoil(&body, end) } else { body });
            let error = odd.store.list("r/", Depth::All, None).await.err();
            let error = error.or(uploads(&odd.store).await.err());
            assert!(
                error.as_ref().is_some_and(|error| error.to_string().contains(cause)),
                "{parameter}, {cause}: {error:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_listing_that_was_cut_off_once_is_asked_for_again() {
    let (world, cut) = (filled(false).await, AtomicBool::new(false));
    let odd = Odd::editing(&world, move |asked, body| {
        if asked.has("list-type") && !cut.swap(true, Ordering::SeqCst) { cut_after(&body, "</Contents>") } else { body }
    });
    assert_eq!(keys(&list(&odd.store, Depth::All).await.entries), ["r/a", "r/b"]);
}

#[tokio::test]
async fn a_bucket_whose_versioning_is_cut_off_does_not_pass_for_unversioned() {
    let world = filled(true).await;
    let odd = Odd::editing(&world, |asked, body| {
        if asked.has("versioning") { body.split("<Status>").next().unwrap().into() } else { body }
    });
    let _error_or_versions = odd.store.list("r/", Depth::All, None).await;
    assert_eq!(world.s3.tap.count("ListObjectsV2"), 0);
}

#[tokio::test]
async fn a_delete_whose_result_is_cut_off_counts_no_key_as_gone() {
    let (world, store) = bucket(&["r/a", "r/b"]).await;
    let entries = list(&store, Depth::All).await.entries;
    world.s3.refuse_keys(|_| Some("AccessDenied"));
    let odd = Odd::editing(&world, |_, body| cut_after(&body, "</Error>"));
    assert_eq!(delete(&odd.store, &entries).await.len(), 2);
}

#[tokio::test]
async fn notifications_that_are_cut_off_are_not_read_and_so_never_written_back() {
    let (world, _) = bucket(&[]).await;
    let odd = Odd::editing(&world, |_, _| "<NotificationConfiguration><EventBridgeConfiguration/>".into());
    let client =
        scratch_reaper::aws::s3_client(&world.sdk_config().into_builder().endpoint_url(odd.server.url()).build());
    assert!(client.get_bucket_notification_configuration().bucket(BUCKET).send().await.is_err());
}
