//! What holds from one round to the next: the scan, the lease, second thoughts and what is remembered.

use scratch_reaper::domain::finding::FindingKind;
use scratch_reaper::domain::liveness::Liveness;
use scratch_reaper::job::condemned::Condemned;
use scratch_reaper::job::journal::Journal;

use super::*;

#[tokio::test]
async fn the_first_scan_adopts_what_predates_the_stack_and_the_hourly_one_what_events_missed() {
    let site = Site::new().await;
    let old = site.garbage(3);
    site.lose_events();
    assert!(site.reap().await.health.scanned);
    let missed = site.garbage(3);
    site.lose_events();
    site.advance(58 * MINUTE);
    assert!(!site.minutes(1).await.health.scanned);
    assert_eq!((site.left(&old), site.left(&missed)), (0, 3));
    assert!(site.minutes(1).await.health.scanned);
    assert_eq!(site.left(&missed), 0);
}

#[tokio::test]
async fn a_scan_that_fails_drops_no_row_holds_no_delete_up_and_is_tried_again() {
    let site = Site::new().await;
    let (garbage, _) = (site.garbage(3), site.needed(&site.coordinator));
    site.s3.tap.refuse(Stage::Before, "ListObject", 1, denied());
    assert_eq!(site.reap().await.problems().len(), 1);
    assert_eq!((site.left(&garbage), site.rows().await.len()), (0, 1));
    assert!(site.minutes(1).await.health.scanned);
}

#[tokio::test]
async fn after_a_change_of_path_the_old_root_is_left_alone_and_its_rows_go() {
    let mut site = Site::settled().await;
    let (old_root, prefix) = (site.stack.functions.config.site.as_ref().unwrap().scope.clone(), site.garbage(3));
    site.ripen().await;
    site.set("PATH", "elsewhere");
    assert!(site.sweep().await.health.scanned);
    assert_eq!((site.left(&prefix), site.ledger().rows(&old_root).await.unwrap().rows), (3, vec![]));
}

#[tokio::test]
async fn a_second_sweeper_leaves_the_work_to_the_one_with_the_lease() {
    let site = Site::settled().await;
    site.garbage(3);
    site.ripen().await;
    let second = async || {
        assert!(site.stack.functions.sweep(&SiteName::default(), site.now() + MINUTE).await.unwrap().is_empty())
    };
    site.sweep_held(&site.s3.tap, |call| call.is(Stage::Before, "ListObject"), second).await;
    assert_eq!((site.left(""), site.audit().await.len()), (0, 1));
}

#[tokio::test]
async fn a_killed_sweeper_loses_its_lease_and_the_next_one_finishes_its_work() {
    let mut site = Site::settled().await;
    site.set("MAX_DELETE_RATE", "10");
    let prefix = site.garbage(20);
    site.ripen().await;
    let mut barrier = site.s3.tap.barrier(after_a_batch);
    tokio::select! {
        _ = site.sweep() => panic!("it deleted nothing"),
        () = barrier.reached() => assert_eq!(site.left(&prefix), 15),
    }
    site.advance(MINUTE);
    site.minutes(1).await;
    assert_eq!((site.left(&prefix), site.rows().await), (0, vec![]));
}

#[tokio::test]
async fn a_sweeper_that_wakes_up_after_its_lease_ran_out_does_no_harm() {
    let site = Site::settled().await;
    let (prefix, needed) = (site.garbage(3), site.needed(&site.coordinator));
    site.ripen().await;
    let overtake = async || {
        site.advance(2 * MINUTE);
        site.minutes(1).await;
        assert_eq!(site.left(&prefix), 0);
        site.s3.put(&format!("{prefix}late"), 1);
        site.stack.deliver_events().await.unwrap();
    };
    site.sweep_held(&site.s3.tap, |call| call.is(Stage::Before, "Delete"), overtake).await;
    assert_eq!((site.left(&prefix), site.left(&needed), site.rows().await.len()), (1, 3, 2));
}

#[tokio::test]
async fn a_sweep_that_fails_gives_its_lease_back() {
    let site = Site::settled().await;
    site.dynamo.tap.refuse(Stage::Before, "Query", 1, Refusal::new(400, "AccessDeniedException"));
    assert!(site.stack.sweep().await.is_err());
    assert!(site.stack.sweep().await.is_ok());
}

#[tokio::test]
async fn a_condemned_query_that_turns_up_running_is_counted_once_and_pauses_only_a_reaper_that_deletes() {
    for (mode, pauses) in [("delete", true), ("dry-run", false)] {
        let mut site = Site::new().await;
        site.set("MODE", mode);
        let query = site.impala.new_id();
        site.spill(&site.executor, &query, 3, HOUR);
        site.reap().await;
        site.coordinator.list_query(&query, "RUNNING");
        let garbage = site.garbage(3);
        let report = site.minutes(1).await;
        assert_eq!(
            (report.health.new_contradictions, report.findings.has(FindingKind::ContradictedVerdict)),
            (1, pauses)
        );
        assert_eq!((reason(&report, &garbage) == Reason::Held, site.left(&garbage)), (pauses, 3));

        site.order(|controls| controls.orders.pauses.clear()).await;
        let report = site.minutes(1).await;
        assert_eq!((report.health.new_contradictions, report.findings.is_paused()), (0, false));
        assert_eq!(site.ledger().load::<Condemned>().await.unwrap().value.contradicted, 1);
    }
}

#[tokio::test]
async fn second_thoughts_outlive_a_sweeper_that_is_killed_after_deleting() {
    let site = Site::settled().await;
    let query = site.impala.new_id();
    site.spill(&site.executor, &query, 3, HOUR);
    site.ripen().await;
    let mut barrier = site.s3.tap.barrier(after_a_batch);
    tokio::select! {
        _ = site.sweep() => panic!("it deleted nothing"),
        () = barrier.reached() => site.coordinator.list_query(&query, "RUNNING"),
    }
    site.advance(MINUTE);
    assert!(site.minutes(1).await.findings.has(FindingKind::ContradictedVerdict));
}

#[tokio::test]
async fn a_writer_that_left_hours_ago_is_still_known_when_its_scratch_turns_up_and_is_forgotten_after_a_day() {
    let site = Site::new().await;
    // A view that lists only its speaker leaves nobody out.
    site.impala.executor("executor-1").unwrap();
    site.minutes(1).await;
    site.executor.crash().await;
    site.minutes(16).await;
    site.advance(2 * HOUR);
    let prefix = site.spill(&site.executor, &site.impala.new_id(), 3, 3 * HOUR);
    assert_eq!((reason(&site.minutes(1).await, &prefix), site.left(&prefix)), (Reason::HostDead, 0));
    site.advance(DAY);
    site.minutes(1).await;
    assert_eq!(
        site.ledger().load::<Liveness>().await.unwrap().value.known_hosts(),
        ["coordinator-0", "executor-1"].into()
    );
}

#[tokio::test]
async fn a_poll_of_many_hosts_is_one_write() {
    let site = Site::new().await;
    (1..50).for_each(|n| drop(site.impala.executor(&format!("executor-{n}")).unwrap()));
    site.poll().await;
    assert_eq!(site.dynamo.tap.count("") - site.dynamo.tap.count("GetItem"), 1);
    assert_eq!(site.ledger().load::<Liveness>().await.unwrap().value.known_hosts().len(), 51);
}

#[tokio::test]
async fn what_was_freed_is_added_up_by_day() {
    let site = Site::new().await;
    for files in [2, 3] {
        site.garbage(files);
        site.reap().await;
    }
    let day = site.ledger().load::<Journal>().await.unwrap().value.days["2026-01-05"];
    assert_eq!((day.deleted_prefixes, day.freed.bytes), (2, 5 * SPILL_FILE_BYTES));
}

#[tokio::test]
async fn a_dry_run_stores_nothing_of_thousands_of_dead_writers_that_were_never_heard() {
    let mut site = Site::new().await;
    site.set("MODE", "dry-run");
    for number in 0..2000 {
        let directory = format!("{}_{}", site.impala.new_id(), site.impala.new_id()).replace(':', "_");
        site.s3.put_aged(&format!("{ROOT}dead-{number}/{directory}/impala-scratch-0"), 1, 2 * DAY);
    }
    site.lose_events();
    let report = site.reap().await;
    assert_eq!(report.items().filter(|item| item.prefix.verdict.reason() == Reason::Orphaned).count(), 2000);
    let stored = serde_json::to_string(&site.ledger().load::<Liveness>().await.unwrap().value).unwrap();
    assert!(stored.len() < 4096 && !stored.contains("dead-"), "{stored}");
}

#[tokio::test]
async fn a_coordinator_that_lists_a_query_as_completed_frees_it_while_another_is_mute() {
    let site = Site::new().await;
    let mute = site.impala.coordinator("coordinator-1").unwrap();
    site.minutes(1).await;
    mute.stop_answering().await;
    // It begins and ends between two polls.
    let query = site.coordinator.start_query();
    let (owned, unowned) = (site.spill(&site.executor, &query, 3, Duration::ZERO), site.garbage(3));
    site.coordinator.end_query(&query);
    let report = site.minutes(5).await;
    assert_eq!((site.left(&owned), site.left(&unowned)), (0, 3));
    let why = evidence(&report, &owned);
    assert!(why.contains("never seen running; its coordinator coordinator-0:27000 denied it twice"), "{why}");
    assert_eq!(evidence(&report, &unowned), "waiting for coordinator-1:27000 to answer with its queries");
}

#[tokio::test]
async fn a_sweeper_that_finds_work_after_another_has_done_it_leaves_it() {
    let site = Site::settled().await;
    let garbage = site.garbage(3);
    site.ripen().await;
    let mut last_read =
        site.dynamo.tap.barrier(|call| call.is(Stage::After, "GetItem") && call.keys == ["default#condemned"]);
    let name = SiteName::default();
    let mut slow = pin!(site.stack.functions.sweep(&name, Timestamp::MAX));
    tokio::select! {
        _ = &mut slow => panic!("it never came to the barrier"),
        () = last_read.reached() => drop(site.sweep().await),
    }
    drop(last_read);
    site.s3.tap.reset_counts();
    assert_eq!((slow.await.unwrap().len(), site.s3.tap.count(""), site.left(&garbage)), (0, 0, 0));
}
