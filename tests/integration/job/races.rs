//! A late write against the sweeper's listing, delete and row removal, forced at each point with a barrier.

use super::*;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Event {
    AtOnce,
    AfterTheSweep,
    Lost,
}

/// The sweeper's calls for one due prefix, in their order.
const STEPS: [&str; 4] = ["ListObject", "BatchWriteItem", "DeleteObjects", "DeleteItem"];

/// The late file must outlive the sweep and its grace. It must then go, and take the row with it.
async fn race(event: Event) {
    for (step, stage) in STEPS.into_iter().flat_map(|step| [(step, Stage::Before), (step, Stage::After)]) {
        let point = format!("{stage:?} {step}");
        let site = Site::settled().await;
        let prefix = site.garbage(3);
        let late = format!("{prefix}late");
        site.ripen().await;
        let write = async || {
            site.s3.put(&late, 1);
            match event {
                Event::AtOnce => site.stack.deliver_events().await.unwrap(),
                Event::AfterTheSweep => {}
                Event::Lost => site.lose_events(),
            }
        };
        let tap = if step.ends_with("Item") { &site.dynamo.tap } else { &site.s3.tap };
        site.sweep_held(tap, move |call| call.is(stage, step), write).await;
        let was_listed = (step, stage) == (STEPS[0], Stage::Before);
        assert_eq!((site.s3.has(&late), site.left(&prefix)), (true, if was_listed { 4 } else { 1 }), "{point}");

        site.stack.deliver_events().await.unwrap();
        let is_tracked = was_listed || event != Event::Lost;
        assert_eq!(site.rows().await.len(), usize::from(is_tracked), "{point}");
        site.reap().await;
        assert!(site.s3.has(&late), "{point}");

        site.advance(if is_tracked { 2 * MINUTE } else { HOUR });
        site.minutes(1).await;
        assert_eq!((site.left(&prefix), site.rows().await), (0, vec![]), "{point}");
    }
}

#[tokio::test]
async fn a_late_write_survives_at_every_point_and_its_event_keeps_the_row() {
    race(Event::AtOnce).await;
}

#[tokio::test]
async fn a_late_write_survives_at_every_point_and_its_late_event_brings_the_row_back() {
    race(Event::AfterTheSweep).await;
}

#[tokio::test]
async fn a_late_write_survives_at_every_point_and_a_scan_finds_it_if_its_event_is_lost() {
    race(Event::Lost).await;
}

#[tokio::test]
async fn a_query_that_starts_during_the_sweep_stays() {
    let site = Site::settled().await;
    let garbage = [site.garbage(3), site.garbage(3)];
    site.ripen().await;
    let start = async || drop(site.executor.spill(&site.coordinator.start_query(), 5));
    site.sweep_held(&site.s3.tap, |call| call.is(Stage::Before, "ListObject"), start).await;
    assert_eq!((garbage.map(|prefix| site.left(&prefix)), site.left("")), ([0, 0], 5));
}

#[tokio::test]
async fn a_key_that_is_written_again_before_its_delete_keeps_its_new_version() {
    let site = Site::settled().await;
    site.s3.enable_versioning();
    let key = site.s3.keys(&site.garbage(3)).remove(0);
    site.ripen().await;
    site.sweep_held(&site.s3.tap, |call| call.is(Stage::Before, "Delete"), async || site.s3.put(&key, 7)).await;
    assert_eq!((site.s3.has(&key), site.s3.bytes("")), (true, 7));
}

#[tokio::test]
async fn a_write_in_the_second_of_a_scan_does_not_lose_its_row() {
    let site = Site::new().await;
    let query = site.coordinator.start_query();
    site.executor.spill(&query, 1);
    site.executor.clean_up(&query);
    site.stack.deliver_events().await.unwrap();
    let write = async || {
        site.executor.spill(&query, 1);
        site.stack.deliver_events().await.unwrap();
    };
    site.sweep_held(&site.s3.tap, |call| call.is(Stage::After, "ListObject"), write).await;
    assert_eq!(site.rows().await.len(), 1);
}

#[tokio::test]
async fn an_upload_that_completes_between_two_listings_is_not_missed_by_both() {
    let site = Site::settled().await;
    let prefix = site.garbage(3);
    let key = format!("{prefix}upload");
    site.ripen().await;
    let upload = site.s3.start_upload(&key, site.now());
    let complete = async || {
        let abort = site.s3_client().abort_multipart_upload().bucket(crate::support::BUCKET).key(&key);
        abort.upload_id(&upload).send().await.unwrap();
        site.s3.put(&key, 1);
    };
    site.sweep_held(&site.s3.tap, |call| call.is(Stage::After, "List"), complete).await;
    assert_eq!(site.left(&prefix), 4);
}

#[tokio::test]
async fn a_dead_host_that_writes_just_before_the_listing_keeps_all_its_prefixes() {
    let mut site = Site::new().await;
    site.set("HOST_TIMEOUT", "3m");
    site.impala.coordinator("mute").unwrap().stop_answering().await;
    let [first, second] = [site.garbage(3), site.garbage(3)];
    site.minutes(1).await;
    site.executor.crash().await;
    site.minutes(2).await;
    site.advance(MINUTE);
    site.poll().await;
    // The scan has one listing of the root, and one of the host's directory.
    let is_past_the_scan = |call: &Call| call.is(Stage::Before, "ListObject") && call.keys[0].contains('_');
    site.sweep_held(&site.s3.tap, is_past_the_scan, async || site.s3.put(&format!("{first}late"), 1)).await;
    assert_eq!((site.left(&first), site.left(&second)), (4, 3));
}
