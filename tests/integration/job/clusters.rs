//! The stack deletes only on the word of the cluster that wrote the scratch, and on data that is whole.

use scratch_reaper::domain::finding::FindingKind;
use serde_json::json;

use super::*;

async fn hasty_site() -> Site {
    let mut site = Site::new().await;
    site.set("HOST_TIMEOUT", "3m");
    site
}

#[tokio::test]
async fn a_second_cluster_that_refuses_our_login_keeps_its_scratch_and_in_time_holds_the_first_up_no_longer() {
    let mut site = hasty_site().await;
    let other = site.impala.another();
    // Managed clusters all have the same host names.
    let (coordinator, executor) = (other.coordinator("coordinator-0").unwrap(), other.executor("executor-0").unwrap());
    site.set("COORDINATORS", &format!("{},{}", site.coordinator.url(), coordinator.url()));
    site.minutes(2).await;
    other.require_login("reaper", "rotated");
    let (theirs, ours) = (site.spill(&executor, &coordinator.start_query(), 3, Duration::ZERO), site.garbage(3));
    site.minutes(12).await;
    coordinator.stop_answering().await;
    let report = site.minutes(12).await;
    assert_eq!(
        (site.left(&theirs), site.left(&ours), (report.findings.weight(FindingKind::CensusIncomplete) > 0)),
        (3, 0, false)
    );
}

#[tokio::test]
async fn a_coordinator_that_answers_is_alive_though_no_view_lists_it() {
    let site = hasty_site().await;
    let unlisted = site.impala.coordinator("coordinator-1").unwrap();
    site.minutes(1).await;
    unlisted.leave_views();
    let needed = site.spill(&site.executor, &unlisted.start_query(), 3, Duration::ZERO);
    let gaps = site.minutes(12).await.findings.causes(FindingKind::CensusIncomplete);
    assert!(gaps.iter().any(|gap| gap.to_string().contains("coordinator-1:27000")), "{gaps:?}");
    assert_eq!(site.left(&needed), 3);
    unlisted.stop_answering().await;
    site.minutes(4).await;
    assert_eq!(site.left(&needed), 0);
}

#[tokio::test]
async fn a_cluster_that_spills_elsewhere_is_reported_and_frees_nothing_until_one_of_its_keys_proves_it() {
    let site = Site::new().await;
    for daemon in [&site.coordinator, &site.executor] {
        daemon.set_scratch_dirs("/buffer,s3a://lake/other");
    }
    let orphan = site.spill(&site.impala.outsider("theirs").unwrap(), &site.impala.new_id(), 3, DAY);
    let report = site.minutes(4).await;
    assert!(
        site.left(&orphan) == 3
            && report.findings.causes(FindingKind::WrongCluster)[0].contains("s3://lake/other/impala-scratch/")
    );
    site.needed(&site.coordinator);
    assert_eq!((site.minutes(2).await.findings.causes(FindingKind::WrongCluster).len(), site.left(&orphan)), (0, 0));
}

#[tokio::test]
async fn executors_are_asked_where_the_cluster_spills_only_if_no_coordinator_names_the_root() {
    for (dirs, asked) in [("s3a://lake/scratch", 0), ("/tmp", 1), ("s3a://lake/other", 1)] {
        let site = Site::new().await;
        site.coordinator.set_scratch_dirs(dirs);
        assert_eq!(
            (site.minutes(3).await.findings.causes(FindingKind::WrongCluster).len(), site.executor.tap.count("")),
            (0, asked),
            "{dirs}"
        );
    }
}

#[tokio::test]
async fn a_balancers_miss_does_not_hide_where_a_cluster_spills() {
    let site = Site::new().await;
    site.executor.stop_answering().await;
    site.coordinator.set_scratch_dirs("s3a://lake/other");
    site.coordinator.tap.refuse(Stage::Before, "/varz", 2, Refusal::new(503, "no healthy upstream"));
    assert_eq!(site.minutes(1).await.findings.causes(FindingKind::WrongCluster).len(), 1);
}

#[tokio::test]
async fn after_a_change_of_path_the_old_clusters_last_pushes_are_no_evidence() {
    let mut site = Site::new().await;
    site.set("COORDINATORS", "");
    site.set("CLUSTER_TIMEOUT", "3m");
    for beat in 0..3 {
        let item = json!({"pk": {"S": "default#heartbeats"}, "sk": {"S": "c"}, "v": {"N": "1"}, "beat": {"N": beat.to_string()},
                          "host": {"S": "c"}, "queries": {"L": []}});
        site.dynamo.put(item).await.unwrap();
        site.minutes(1).await;
    }
    let theirs = site.executor.prefix(&site.impala.new_id()).replacen("scratch/", "other/", 1) + "file";
    site.s3.put_aged(&theirs, 1, DAY);
    site.set("PATH", "other");
    site.minutes(8).await;
    assert_eq!(site.left(&theirs), 1);
}

#[tokio::test]
async fn a_row_that_cannot_be_read_does_not_hide_that_its_writer_is_active() {
    let site = Site::new().await;
    let writer = site.impala.outsider("theirs").unwrap();
    let idle = site.spill(&writer, &site.impala.new_id(), 3, DAY);
    let busy = site.spill(&writer, &site.impala.new_id(), 1, Duration::ZERO);
    site.stack.deliver_events().await.unwrap();
    let mut items = site.dynamo.items().await.unwrap().into_iter();
    let mut row = items.find(|item| item["sk"]["S"] == *busy).unwrap();
    row["written"] = json!({"S": "soon"});
    site.dynamo.put(row).await.unwrap();
    assert_eq!((site.minutes(4).await.findings.causes(FindingKind::UnreadableRow).len(), site.left(&idle)), (1, 3));
}

#[tokio::test]
async fn a_date_in_the_future_does_not_outlive_its_object() {
    for others in [0, 2] {
        let mut site = Site::new().await;
        site.set("SCAN_INTERVAL", "2m");
        let prefix = site.garbage(others);
        site.s3.put_at(&format!("{prefix}wild"), 1, site.now() + 400 * DAY);
        site.lose_events();
        assert_eq!(reason(&site.minutes(3).await, &prefix), Reason::RecentlyWritten);
        site.s3.remove(&format!("{prefix}wild"));
        site.minutes(3).await;
        assert_eq!((site.left(&prefix), site.rows().await), (0, vec![]));
    }
}
