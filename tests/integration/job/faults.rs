//! What goes wrong in real clusters and buckets, and what must stay all the same.

use super::*;
use scratch_reaper::domain::finding::FindingKind;

#[tokio::test]
async fn an_ended_query_goes_and_a_running_one_stays_in_both_key_layouts() {
    let site = Site::settled().await;
    let [old, new] = [false, true].map(|host_directories| {
        site.impala.set_host_directories(host_directories);
        (site.garbage(3), site.needed(&site.coordinator))
    });
    let report = site.reap().await;
    for (garbage, needed) in [old, new] {
        assert_eq!((site.left(&garbage), reason(&report, &garbage)), (0, Reason::QueryEnded));
        assert_eq!((site.left(&needed), reason(&report, &needed)), (3, Reason::QueryRunning));
    }
}

#[tokio::test]
async fn one_census_is_not_enough() {
    let site = Site::new().await;
    let garbage = site.garbage(3);
    assert_eq!(reason(&site.minutes(1).await, &garbage), Reason::NoEvidence);
    assert_eq!((reason(&site.sweep().await, &garbage), site.left(&garbage)), (Reason::NoEvidence, 3));
    assert_eq!((reason(&site.minutes(1).await, &garbage), site.left(&garbage)), (Reason::QueryEnded, 0));
}

#[tokio::test]
async fn a_coordinator_that_was_not_given_is_discovered_and_asked() {
    let site = Site::new().await;
    let (needed, garbage) = (site.needed(&site.impala.coordinator("coordinator-1").unwrap()), site.garbage(3));
    let report = site.reap().await;
    assert_eq!((site.left(&needed), site.left(&garbage)), (3, 0));
    assert!(evidence(&report, &needed).contains("coordinator-1"));
}

#[tokio::test]
async fn a_discovered_coordinator_is_still_asked_when_the_given_one_is_down() {
    let site = Site::new().await;
    let second = site.impala.coordinator("coordinator-1").unwrap();
    site.minutes(1).await;
    site.coordinator.crash().await;
    let needed = site.needed(&second);
    assert_eq!(reason(&site.minutes(1).await, &needed), Reason::QueryRunning);
}

#[tokio::test]
async fn an_unreachable_coordinator_blocks_for_as_long_as_a_view_lists_it_and_is_named() {
    let mut site = Site::new().await;
    site.set("HOST_TIMEOUT", "3m");
    let second = site.impala.coordinator("coordinator-1").unwrap();
    second.stop_answering().await;
    let (needed, garbage) = (site.needed(&second), site.garbage(3));
    let report = site.minutes(6).await;
    assert_eq!((site.left(&needed), site.left(&garbage)), (3, 3));
    assert!(
        evidence(&report, &needed).contains("coordinator-1")
            && !report.findings.causes(FindingKind::CensusIncomplete).is_empty()
    );

    second.answer_again().await.unwrap();
    site.reap().await;
    assert_eq!((site.left(&needed), site.left(&garbage)), (3, 0));
}

#[tokio::test]
async fn a_login_page_an_error_or_half_a_page_is_not_an_empty_list_of_queries() {
    let pages =
        [(200, "<html><form>Sign in</form></html>"), (200, "{}"), (200, r#"{"in_flight_queries": ["#), (500, "")];
    for (status, body) in pages {
        let site = Site::new().await;
        site.coordinator.tap.refuse(Stage::Before, "/queries", usize::MAX, Refusal::new(status, body));
        let needed = site.needed(&site.coordinator);
        let report = site.reap().await;
        assert_eq!((site.left(&needed), reason(&report, &needed)), (3, Reason::NoEvidence), "{body}");
    }
}

#[tokio::test]
async fn a_coordinator_that_wants_a_login_proves_nothing_and_raises_the_alarm_while_scratch_is_written() {
    let site = Site::new().await;
    site.impala.require_login("reaper", "secret");
    let needed = site.needed(&site.coordinator);
    assert_eq!(site.reap().await.findings.weight(FindingKind::CensusIncomplete), 0);
    site.executor.spill(&site.coordinator.start_query(), 1);
    assert_eq!(site.minutes(1).await.findings.weight(FindingKind::CensusIncomplete), 1);
    assert_eq!(site.left(&needed), 3);
}

#[tokio::test]
async fn a_finished_query_that_is_still_open_stays_and_a_failed_one_goes() {
    let site = Site::new().await;
    let [open, failed] = ["FINISHED", "EXCEPTION"].map(|state| {
        let query = site.impala.new_id();
        site.coordinator.list_query(&query, state);
        site.spill(&site.executor, &query, 3, HOUR)
    });
    site.reap().await;
    assert_eq!((site.left(&open), site.left(&failed)), (3, 0));
    let table = format!("{:?}", site.dynamo.items().await.unwrap());
    assert!(!table.contains("salaries"), "SQL text was stored");
}

#[tokio::test]
async fn an_unknown_writer_waits_for_the_orphan_age_counted_from_its_last_write_anywhere() {
    let site = Site::settled().await;
    site.advance(20 * MINUTE);
    let [crashed, other] = ["crashed", "executor-0"].map(|host| site.impala.outsider(host).unwrap());
    let orphan = site.spill(&crashed, &site.impala.new_id(), 3, DAY);
    let old = site.spill(&other, &site.impala.new_id(), 3, DAY);
    site.stack.deliver_events().await.unwrap();
    let young = site.spill(&other, &site.impala.new_id(), 3, 10 * MINUTE);
    site.lose_events();
    let report = site.reap().await;
    assert_eq!((site.left(&orphan), reason(&report, &orphan)), (0, Reason::Orphaned));
    assert_eq!((site.left(&old), site.left(&young)), (3, 3));
}

#[tokio::test]
async fn another_cluster_on_the_path_suspends_orphaned_until_an_operator_resumes() {
    let site = Site::new().await;
    let (outsider, query) = (site.impala.outsider("executor-0").unwrap(), site.impala.new_id());
    for _ in 0..3 {
        site.advance(SECOND);
        outsider.spill(&query, 1);
        site.minutes(1).await;
    }
    site.advance(DAY);
    let report = site.reap().await;
    assert_eq!((report.findings.weight(FindingKind::UnknownWriter), site.left(ROOT)), (1, 3));

    site.order(|controls| controls.resumed = Some(site.now())).await;
    let report = site.minutes(1).await;
    assert_eq!((report.findings.weight(FindingKind::UnknownWriter), site.left(ROOT)), (0, 0));
}

#[tokio::test]
async fn a_dead_host_goes_without_a_census_and_does_not_take_its_namesakes() {
    let mut site = Site::new().await;
    site.set("HOST_TIMEOUT", "3m");
    site.impala.coordinator("mute").unwrap().stop_answering().await;
    let hosts = ["host1", "host10", "host1.example.com"].map(|host| site.impala.executor(host).unwrap());
    let [dead, longer, qualified] = hosts.each_ref().map(|host| site.spill(host, &site.impala.new_id(), 3, HOUR));
    site.minutes(1).await;
    hosts[0].crash().await;
    assert_eq!(reason(&site.minutes(2).await, &dead), Reason::NoEvidence);
    assert_eq!(reason(&site.minutes(1).await, &dead), Reason::HostDead);
    assert_eq!([&dead, &longer, &qualified].map(|prefix| site.left(prefix)), [0, 3, 3]);
}

#[tokio::test]
async fn a_restart_frees_the_old_process_and_not_the_new_one_on_the_same_host() {
    let mut site = Site::new().await;
    site.set("HOST_TIMEOUT", "3m");
    site.impala.coordinator("mute").unwrap().stop_answering().await;
    let before = site.garbage(3);
    site.minutes(1).await;
    site.executor.restart().await.unwrap();
    let after = site.garbage(3);
    site.minutes(4).await;
    assert_eq!((site.left(&before), site.left(&after)), (0, 3));
}

#[tokio::test]
async fn a_restarted_coordinator_takes_its_queries_with_it_after_the_host_timeout() {
    let site = Site::new().await;
    let prefix = site.needed(&site.coordinator);
    assert_eq!(reason(&site.reap().await, &prefix), Reason::QueryRunning);
    site.coordinator.restart().await.unwrap();
    assert_eq!(reason(&site.minutes(14).await, &prefix), Reason::QueryRunning);
    assert_eq!((reason(&site.minutes(1).await, &prefix), site.left(&prefix)), (Reason::QueryEnded, 0));
}

#[tokio::test]
async fn an_outage_of_the_reaper_kills_nobody() {
    let site = Site::new().await;
    site.impala.coordinator("mute").unwrap().stop_answering().await;
    let prefix = site.garbage(3);
    site.minutes(1).await;
    site.executor.crash().await;
    site.advance(2 * DAY);
    assert_eq!((reason(&site.minutes(2).await, &prefix), site.left(&prefix)), (Reason::NoEvidence, 3));
}

#[tokio::test]
async fn a_stopped_cluster_loses_its_scratch_and_nothing_else_but_one_that_refuses_us_keeps_it() {
    let others = ["scratch-2/impala-scratch/h/x", "scratch/notes.txt", "warehouse/t/0.parq"];
    for (status, left) in [(503, 0), (401, 3)] {
        let mut site = Site::new().await;
        site.set("CLUSTER_TIMEOUT", "4m");
        let prefix = site.needed(&site.coordinator);
        others.iter().for_each(|key| site.s3.put_aged(key, 1, DAY));
        site.minutes(1).await;
        site.coordinator.tap.refuse(Stage::Before, "/", usize::MAX, Refusal::new(status, ""));
        site.minutes(3).await;
        assert_eq!(site.left(&prefix), 3);
        site.minutes(2).await;
        assert_eq!((site.left(&prefix), site.left("")), (left, left + others.len()), "{status}");
        assert!(site.audit().await.iter().all(|record| record.reason == Reason::ClusterGone));
    }
}

#[tokio::test]
async fn a_cluster_that_was_never_heard_gives_no_evidence() {
    let mut site = Site::new().await;
    for timeout in ["CLUSTER_TIMEOUT", "HOST_TIMEOUT", "ORPHAN_AGE"] {
        site.set(timeout, "1m");
    }
    site.coordinator.stop_answering().await;
    let prefix = site.spill(&site.executor, &site.impala.new_id(), 3, 30 * DAY);
    assert_eq!((reason(&site.minutes(5).await, &prefix), site.left(&prefix)), (Reason::NoEvidence, 3));
}

#[tokio::test]
async fn a_file_dated_in_the_future_keeps_its_prefix() {
    let site = Site::settled().await;
    let prefix = site.garbage(3);
    site.stack.deliver_events().await.unwrap();
    site.s3.put_at(&format!("{prefix}early"), 1, site.now() + DAY);
    site.lose_events();
    assert_eq!((reason(&site.reap().await, &prefix), site.left(&prefix)), (Reason::RecentlyWritten, 4));
}

#[tokio::test]
async fn keys_are_opaque_bytes() {
    for versioned in [false, true] {
        let site = Site::new().await;
        if versioned {
            site.s3.enable_versioning();
        }
        site.s3.set_page_size(2);
        let prefix = site.garbage(0);
        let longest = "x".repeat(1024 - prefix.len());
        for name in
            ["a b", "a+b", "a%3Ab", "é<&>", " padded ", "control\x10", "line\r\n", "a//b", "../up", "?x#y", &longest]
        {
            site.s3.put_aged(&format!("{prefix}{name}"), 1, HOUR);
        }
        let report = site.reap().await;
        assert_eq!((site.s3.keys(""), report.problems()), (vec![], vec![]));
    }
}

#[tokio::test]
async fn a_malformed_row_is_reported_and_its_prefix_alone_is_kept() {
    let site = Site::new().await;
    let (kept, garbage) = (site.garbage(3), site.garbage(3));
    site.stack.deliver_events().await.unwrap();
    let mut row = site.dynamo.items().await.unwrap().into_iter().find(|item| item["sk"]["S"] == kept).unwrap();
    row["v"]["N"] = "2".into();
    site.dynamo.put(row.clone()).await.unwrap();
    let report = site.reap().await;
    assert_eq!((site.left(&kept), site.left(&garbage)), (3, 0));
    assert!(
        matches!(&report.findings.causes(FindingKind::UnreadableRow)[..], [line] if line.contains(&kept) && line.contains("newer"))
    );
    assert!(site.dynamo.items().await.unwrap().contains(&row));
}

#[tokio::test]
async fn orders_that_cannot_be_read_stop_the_sweep() {
    let site = Site::new().await;
    let garbage = site.garbage(3);
    site.ripen().await;
    let newer = serde_json::json!({"pk": {"S": "default#controls"}, "sk": {"S": "head"}, "v": {"N": "2"}});
    site.dynamo.put(newer).await.unwrap();
    assert!(site.stack.sweep().await.unwrap_err().to_string().contains("default#controls"));
    assert_eq!(site.left(&garbage), 3);
}
