//! What a round costs when much is tracked, and that the savings hide nothing.

use scratch_reaper::domain::finding::FindingKind;
use scratch_reaper::job::journal::Journal;
use scratch_reaper::lambda::Functions;
use scratch_reaper::ledger::edit;
use serde_json::json;

use super::*;
use crate::support::{event_bridge, sqs_batch};

/// A running query has 150 prefixes, and the sweeper has read them since its last scan.
async fn tracking_many() -> Site {
    let site = Site::new().await;
    let query = site.coordinator.start_query();
    for host in 0..150 {
        site.spill(&site.impala.executor_without_web_ui(&format!("host-{host}")), &query, 1, HOUR);
    }
    site.lose_events();
    site.minutes(4).await;
    site
}

impl Site {
    /// Another instance of any of the functions, with a memory of its own.
    fn instance(&self) -> Functions {
        Functions::new(self.stack.functions.config.clone(), self.sdk_config(), self.clock.clone())
    }

    async fn ingest_elsewhere(&self) {
        let events = sqs_batch(self.s3.take_events().iter().map(event_bridge));
        assert!(self.instance().ingest(&events).await.1.failed.is_empty());
    }

    async fn sweep_elsewhere(&self) {
        self.instance().sweep(&SiteName::default(), Timestamp::MAX).await.unwrap();
    }

    /// From now on, how often all the rows are read.
    fn count_whole_reads(&self) -> impl Fn() -> usize + use<> {
        let reads = Arc::new(Mutex::new(0));
        let counting = reads.clone();
        self.dynamo.tap.hook(move |call| {
            *counting.lock().unwrap() +=
                usize::from(call.is(Stage::Before, "Query") && call.keys == ["default#prefixes#0"]);
            async { None }
        });
        move || *reads.lock().unwrap()
    }

    fn refuse_the_log(&self) {
        self.dynamo.tap.hook(|call| {
            let is_entry = call.is(Stage::Before, "PutItem") && call.keys == ["default#changes"];
            std::future::ready(is_entry.then(denied))
        });
    }
}

#[tokio::test]
async fn a_quiet_minute_reads_no_row_and_takes_no_lease() {
    let site = tracking_many().await;
    let (whole_reads, written) = (site.count_whole_reads(), Arc::new(Mutex::new(Vec::new())));
    let writing = written.clone();
    site.dynamo.tap.hook(move |call| {
        assert!(!call.is(Stage::Before, "GetItem") || !call.keys[0].contains("#prefixes#"));
        if call.is(Stage::Before, "PutItem") {
            writing.lock().unwrap().extend(call.keys);
        }
        async { None }
    });
    assert_eq!((site.minutes(10).await.totals.tracked, whole_reads()), (150, 0));
    assert_eq!(*written.lock().unwrap(), ["default#watch", "default#journal"].repeat(10));
}

#[tokio::test]
async fn a_new_leak_beside_many_rows_goes_as_soon_as_ever_and_only_its_row_is_read() {
    let site = tracking_many().await;
    let (whole_reads, garbage) = (site.count_whole_reads(), site.garbage(2));
    site.ingest_elsewhere().await;
    site.minutes(2).await;
    assert_eq!((site.left(&garbage), site.minutes(1).await.totals.tracked, whole_reads()), (0, 150, 0));
}

#[tokio::test]
async fn what_another_sweeper_has_dropped_is_gone_from_the_copy() {
    let site = tracking_many().await;
    let emptied = site.executor.spill(&site.impala.new_id(), 1);
    site.ingest_elsewhere().await;
    assert_eq!(site.minutes(1).await.totals.tracked, 151);
    site.s3.remove(&emptied[0]);
    for _ in 0..3 {
        site.ripen().await;
    }
    site.sweep_elsewhere().await;
    site.s3.tap.reset_counts();
    assert_eq!((site.minutes(1).await.totals.tracked, site.s3.tap.count("")), (150, 0));
}

#[tokio::test]
async fn an_entry_that_is_slow_to_land_is_still_read() {
    let site = tracking_many().await;
    site.executor.spill(&site.coordinator.start_query(), 1);
    let mut entry =
        site.dynamo.tap.barrier(|call| call.is(Stage::Before, "PutItem") && call.keys == ["default#changes"]);
    let mut ingest = pin!(site.ingest_elsewhere());
    tokio::select! {
        () = &mut ingest => panic!("nothing was logged"),
        () = entry.reached() => site.advance(30 * SECOND),
    }
    assert_eq!(site.sweep().await.totals.tracked, 150);
    drop(entry);
    ingest.await;
    assert_eq!(site.minutes(1).await.totals.tracked, 151);
}

#[tokio::test]
async fn an_entry_that_names_no_keys_has_every_row_read_once() {
    let site = tracking_many().await;
    let (whole_reads, id) = (site.count_whole_reads(), format!("{:.3}#0", site.now()));
    site.dynamo.put(json!({"pk": {"S": "default#changes"}, "sk": {"S": id}, "v": {"N": "1"}})).await.unwrap();
    site.minutes(3).await;
    assert_eq!(whole_reads(), 1);
}

#[tokio::test]
async fn a_write_that_only_another_sweepers_scan_has_seen_is_never_missed() {
    let site = tracking_many().await;
    site.executor.spill(&site.coordinator.start_query(), 1);
    site.lose_events();
    site.refuse_the_log();
    edit(&site.ledger(), |journal: &mut Journal| journal.scan = None).await.unwrap();
    site.advance(SECOND);
    site.sweep_elsewhere().await;
    assert_eq!(site.minutes(1).await.totals.tracked, 151);
}

#[tokio::test]
async fn a_change_that_the_log_lacks_is_seen_within_the_hour() {
    let mut site = tracking_many().await;
    site.set("SCAN_INTERVAL", "1d");
    site.minutes(1).await;
    site.refuse_the_log();
    site.executor.spill(&site.coordinator.start_query(), 1);
    site.ingest_elsewhere().await;
    assert_eq!(site.minutes(1).await.totals.tracked, 150);
    site.advance(HOUR);
    assert_eq!(site.minutes(1).await.totals.tracked, 151);
}

/// A running query has 60 files, which take 30 listings or more.
async fn costly_to_scan() -> Site {
    let mut site = Site::new().await;
    site.set("SCAN_INTERVAL", "5m");
    site.s3.set_page_size(2);
    site.spill(&site.executor, &site.coordinator.start_query(), 60, HOUR);
    site
}

#[tokio::test]
async fn a_scan_waits_a_minute_for_each_request_that_the_last_one_made() {
    let site = costly_to_scan().await;
    site.minutes(1).await;
    let (requests, mut minutes) = (site.s3.tap.count("List"), 1);
    while !site.minutes(1).await.health.scanned {
        minutes += 1;
    }
    assert!(requests > 30 && minutes == requests, "{requests} requests, {minutes} minutes");
}

#[tokio::test]
async fn an_orphan_does_not_wait_for_a_stretched_scan() {
    let mut site = costly_to_scan().await;
    site.set("ORPHAN_AGE", "10m");
    let orphan = site.impala.outsider("long-gone").unwrap().spill(&site.impala.new_id(), 1);
    site.minutes(13).await;
    assert!(!site.s3.has(&orphan[0]));
}

#[tokio::test]
async fn orphans_that_fall_due_one_by_one_do_not_buy_a_scan_each() {
    let mut site = costly_to_scan().await;
    site.set("ORPHAN_AGE", "10m");
    let mut scans = 0;
    for host in 0..100 {
        site.impala.outsider(&format!("gone-{host}")).unwrap().spill(&site.impala.new_id(), 1);
        scans += usize::from(site.minutes(1).await.health.scanned);
    }
    // A day's budget is 1,440 listings, and each minute adds one. The deletes list too.
    let listings = site.s3.tap.count("List");
    assert!(scans < 50 && (1440..2000).contains(&listings), "{scans} scans, {listings} listings");
}

#[tokio::test]
async fn a_small_root_takes_two_listings_however_many_hosts_it_has() {
    let site = Site::new().await;
    let query = site.coordinator.start_query();
    for host in 0..80 {
        site.impala.executor_without_web_ui(&format!("host-{host}")).spill(&query, 1);
    }
    assert!(site.minutes(1).await.health.scanned);
    assert_eq!(site.s3.tap.count("List"), 2);
}

#[tokio::test]
async fn without_events_a_stretched_scan_still_shows_that_a_silent_cluster_writes() {
    for goes_on_writing in [true, false] {
        let site = costly_to_scan().await;
        let query = site.coordinator.start_query();
        let minute = async |writes: bool| {
            site.executor.spill(&query, writes.into());
            site.lose_events();
            site.minutes(1).await
        };
        minute(true).await;
        site.coordinator.stop_answering().await;
        while !minute(goes_on_writing).await.health.scanned {}
        for _ in 0..26 {
            let weight = minute(goes_on_writing).await.findings.weight(FindingKind::CensusIncomplete);
            assert_eq!(weight, u64::from(goes_on_writing));
        }
    }
}
