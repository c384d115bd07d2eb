//! The operator's word yields to any sign of life within the query grace.

use scratch_reaper::domain::time::{HOUR, MINUTE};

use super::*;

#[tokio::test]
async fn a_host_or_process_that_has_lately_written_is_not_dead() {
    let site = Site::start().await;
    let (old, fresh) = (site.ended(&site.executor, HOUR), site.ended(&site.executor, MINUTE));
    for name in [site.executor.host(), site.executor.id(), site.executor.id().replace(':', "_")] {
        site.sweep(&format!("--dead-host {name} --delete")).await.exits(1).says("is not dead").says("try again after");
    }
    assert_eq!(site.left([&old, &fresh]), [2, 2]);
}

#[tokio::test]
async fn a_cluster_whose_coordinator_answers_is_not_stopped() {
    let site = Site::start().await;
    let ended = site.ended(&site.executor, HOUR);
    site.sweep("ASK --cluster-stopped --delete").await.exits(1).says("is not stopped");
    assert_eq!(site.left([&ended]), [2]);
}

#[tokio::test]
async fn a_file_that_lacks_a_query_which_wrote_before_and_after_it_was_saved_is_refused() {
    let site = Site::start().await;
    let (query, ended) = (site.world.impala.new_id(), site.ended(&site.executor, 5 * HOUR));
    let before = site.spill(&site.executor, &query, 4 * HOUR);
    let after = site.spill(&site.outsider("a"), &query, HOUR);
    site.file("ids", site.world.impala.new_id(), 2 * HOUR);
    site.sweep("--running ids --delete").await.exits(1).says("is not whole").says(&query);
    assert_eq!(site.left([&ended, &before, &after]), [2, 2, 2]);
    site.file("ids", &query, 2 * HOUR);
    site.sweep("--running ids --delete").await.exits(0);
    assert_eq!(site.left([&ended, &before, &after]), [0, 2, 2]);
}

#[tokio::test]
async fn a_dead_trino_is_named_by_the_end_of_its_query_ids() {
    let site = Site::start().await;
    let key = |process| format!("spool/0a1b2c.20200101_000000_00001_{process}.external-exchange-1.0/0/0_0.data");
    let [dead, idle, busy] = ["dead1", "idle1", "busy1"].map(key);
    for (key, age) in [(&dead, HOUR), (&idle, HOUR), (&busy, MINUTE)] {
        site.world.s3.put_aged(key, 1, age);
    }
    let sweep = async |process| {
        site.sweep_of("s3://lake/spool", &format!("--engine trino --dead-host {process} --delete --json")).await
    };
    sweep("busy1").await.exits(1).says("busy1 is not dead");
    let done = sweep("dead1").await.exits(0);
    assert_eq!(done.json()["warnings"], serde_json::json!([]));
    assert_eq!(site.left([&dead, &idle, &busy]), [0, 1, 1]);
}
