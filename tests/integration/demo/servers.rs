//! The stand-in for S3 behaves as S3 is documented to, where other tests depend on it.

use std::sync::Arc;

use aws_sdk_s3::error::ProvideErrorMetadata;
use aws_sdk_s3::types::{Delete, EncodingType, EventBridgeConfiguration, NotificationConfiguration, ObjectIdentifier};
use scratch_reaper::job::clock::SystemClock;

use crate::support::tap::{Refusal, Stage};
use crate::support::{BUCKET, World};

async fn world(keys: &[&str]) -> World {
    let world = World::start(Arc::new(SystemClock)).await.unwrap();
    keys.iter().for_each(|key| world.s3.put(key, 1));
    world
}

/// The keys that stayed, or the code that failed the batch.
async fn delete(world: &World, keys: &[&str]) -> Result<Vec<String>, String> {
    let objects = keys.iter().map(|&key| ObjectIdentifier::builder().key(key).build().unwrap()).collect();
    let delete = Delete::builder().set_objects(Some(objects)).build().unwrap();
    let answer = world.s3_client().delete_objects().bucket(BUCKET).delete(delete).send().await;
    let answer = answer.map_err(|error| error.code().unwrap().to_owned())?;
    Ok(answer.errors().iter().map(|error| error.key().unwrap().into()).collect())
}

#[tokio::test]
async fn a_listing_pages_through_keys_and_directories_and_encodes_them() {
    let world = world(&["q", "r/", "r/a b+\x10", "r/d/1", "r/d/2", "r/é/1", "s"]).await;
    let request = world.s3_client().list_objects_v2().bucket(BUCKET).prefix("r/").delimiter("/").max_keys(1);
    let mut names = Vec::new();
    for page in request.encoding_type(EncodingType::Url).into_paginator().send().try_collect().await.unwrap() {
        names.extend(page.contents().iter().map(|object| object.key().unwrap().to_owned()));
        names.extend(page.common_prefixes().iter().map(|directory| directory.prefix().unwrap().to_owned()));
    }
    assert_eq!(names, ["r/", "r/a+b%2B%10", "r/d/", "r/%C3%A9/"]);
}

#[tokio::test]
async fn a_delete_in_a_versioned_bucket_frees_nothing_until_each_version_is_named() {
    let world = world(&["k"]).await;
    world.s3.enable_versioning();
    world.s3.put("k", 2);
    delete(&world, &["k"]).await.unwrap();
    assert_eq!((world.s3.has("k"), world.s3.bytes("")), (false, 3));

    let client = world.s3_client();
    let mut request = client.list_object_versions().bucket(BUCKET).max_keys(1);
    for left in [3, 1, 0] {
        let page = request.clone().send().await.unwrap();
        let id = page.versions().first().map_or_else(|| page.delete_markers()[0].version_id(), |v| v.version_id());
        client.delete_object().bucket(BUCKET).key("k").version_id(id.unwrap()).send().await.unwrap();
        assert_eq!((world.s3.bytes(""), page.is_truncated), (left, Some(left > 0)));
        request = request.set_key_marker(page.next_key_marker).set_version_id_marker(page.next_version_id_marker);
    }
    assert!(world.s3.keys("").is_empty());
}

#[tokio::test]
async fn a_batch_fails_whole_if_it_is_too_long_or_has_a_control_character_and_otherwise_key_by_key() {
    let world = world(&[" a\n", "b", "c\x10"]).await;
    assert_eq!(delete(&world, &["b"; 1001]).await, Err("MalformedXML".into()));
    assert_eq!(delete(&world, &["b", "c\x10"]).await, Err("MalformedXML".into()));
    world.s3.refuse_keys(|key| (key == "b").then_some("AccessDenied"));
    assert_eq!(delete(&world, &[" a\n", "b", "never there"]).await, Ok(vec!["b".into()]));
    assert_eq!(world.s3.keys(""), ["b", "c\x10"]);
}

#[tokio::test]
async fn a_refusal_after_a_call_hides_that_it_took_effect() {
    let world = world(&["k"]).await;
    for (stage, stays) in [(Stage::Before, true), (Stage::After, false)] {
        world.s3.tap.refuse(stage, "Delete", 1, Refusal::new(403, "AccessDenied"));
        assert_eq!((delete(&world, &["k"]).await, world.s3.has("k")), (Err("AccessDenied".into()), stays));
    }
    assert_eq!(world.s3.tap.count("DeleteObjects"), 2);
}

#[tokio::test]
async fn notifications_are_replaced_whole_and_only_the_one_bucket_exists() {
    let world = world(&[]).await;
    let client = world.s3_client();
    for bridge in [Some(EventBridgeConfiguration::builder().build()), None] {
        let all = NotificationConfiguration::builder().set_event_bridge_configuration(bridge.clone()).build();
        client
            .put_bucket_notification_configuration()
            .bucket(BUCKET)
            .notification_configuration(all)
            .send()
            .await
            .unwrap();
        let read = client.get_bucket_notification_configuration().bucket(BUCKET).send().await.unwrap();
        assert_eq!(read.event_bridge_configuration, bridge);
    }
    let missing = client.get_bucket_versioning().bucket("other").send().await.unwrap_err();
    assert_eq!(missing.code(), Some("NoSuchBucket"));
}

#[tokio::test]
async fn a_daemon_that_stops_answering_refuses_connections_and_restarts_on_its_port() {
    let world = world(&[]).await;
    let daemon = world.impala.coordinator("c1").unwrap();
    let (address, id) = (daemon.url().replace("http://", ""), daemon.id());
    daemon.stop_answering().await;
    let refused = tokio::net::TcpStream::connect(&address).await.unwrap_err();
    assert_eq!(refused.kind(), std::io::ErrorKind::ConnectionRefused);
    daemon.restart().await.unwrap();
    assert!(tokio::net::TcpStream::connect(&address).await.is_ok() && daemon.id() != id);
}
