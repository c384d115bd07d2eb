//! `resume` ends one thing at a time, and nothing when it fails.

use scratch_reaper::domain::controls::Controls;
use scratch_reaper::domain::time::MINUTE;
use scratch_reaper::ledger::update;
use serde_json::json;

use crate::stack::fixture::{Site, finish};
use crate::support::tap::{Refusal, Stage};

#[tokio::test]
async fn ending_a_pause_leaves_the_suspension_for_another_cluster() {
    let site = Site::deleting(7).await;
    let (outsider, query) = (site.world.impala.outsider("theirs").unwrap(), site.world.impala.new_id());
    for _ in 0..3 {
        site.clock.advance(MINUTE / 2);
        outsider.spill(&query, 1);
        site.minutes(1).await;
    }
    site.catch_up().await;
    site.run(&["pause"]).await.says(0, &[]);
    site.run(&["resume"]).await.says(0, &["Resumed", "`orphaned` stays suspended", "theirs"]);
    site.run(&["status"]).await.says(0, &["UNLISTED theirs"]);
    assert_eq!(site.json(&["resume"]).await["ended"], "suspension");
    assert_eq!(site.json(&["status"]).await["unknown_writers"], json!({}));
}

#[tokio::test]
async fn a_pause_and_a_resume_leave_the_pause_that_the_reaper_began() {
    for flags in [&[][..], &["--site", "default"]] {
        let site = Site::deleting(8).await;
        let query = site.leak(1);
        site.minutes(6).await;
        site.coordinator.list_query(&query, "RUNNING");
        site.catch_up().await;
        site.run(&[&["pause"], flags].concat()).await.says(0, &["Paused."]);
        site.run(&[&["resume"], flags].concat()).await.says(0, &["It stays paused", &query]);
        assert_eq!(site.json(&["status"]).await["paused"]["contradiction"], *query);
        site.run(&[&["resume"], flags].concat()).await.says(0, &["Resumed. The reaper had paused itself"]);
        assert!(site.json(&["status"]).await["paused"].is_null());
    }
}

#[tokio::test]
async fn a_resume_fails_only_if_it_has_changed_nothing_whichever_call_is_refused() {
    let site = Site::running(&[]).await;
    for (stage, call, status) in
        [(Stage::Before, "PutItem", 1), (Stage::After, "PutItem", 0), (Stage::Before, "GetItem", 1)]
    {
        site.run(&["pause"]).await.says(0, &[]);
        site.world.dynamo.tap.refuse(stage, call, usize::MAX, Refusal::new(400, "AccessDeniedException"));
        site.run(&["resume"]).await.says(status, &[]);
        site.world.dynamo.tap.clear_hooks();
        assert_eq!(site.json(&["status"]).await["paused"].is_null(), status == 0);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_resume_whose_report_is_lost_says_that_it_has_resumed() {
    let site = Site::running(&[]).await;
    site.run(&["pause"]).await.says(0, &[]);
    let mut command = site.command(&["resume"]);
    command.stdout(std::fs::File::create("/dev/full").unwrap());
    finish(command).await.says(3, &["has resumed all the same"]);
}

#[tokio::test]
async fn a_pause_that_an_earlier_release_stored_binds_until_it_is_resumed() {
    for table in
        [include_str!("../../../fixtures/table-0.1.0.jsonl"), include_str!("../../../fixtures/table-0.2.0.jsonl")]
    {
        let site = Site::deleting(9).await;
        let controls = table.lines().find(|line| line.contains("default#controls")).unwrap();
        site.world.dynamo.put(serde_json::from_str(controls).unwrap()).await.unwrap();
        binds_until_resumed(&site, "pause").await;
    }
}

#[tokio::test]
async fn the_stacks_pause_is_stored_once_and_one_resume_ends_it_even_where_it_was_stored_twice() {
    for is_twice in [false, true] {
        let site = Site::deleting(9).await;
        site.run(&["pause"]).await.says(0, &[]);
        let copy = async |controls: &mut Controls| {
            assert_eq!(controls.orders.pauses, []);
            controls.orders.pauses.extend(controls.stack_pause.clone().filter(|_| is_twice));
            Ok(())
        };
        update(&site.world.ledger(), copy).await.unwrap();
        binds_until_resumed(&site, "stack-pause").await;
    }
}

async fn binds_until_resumed(site: &Site, ended: &str) {
    site.leak(1);
    let keys = site.world.s3.keys("");
    site.minutes(7).await;
    assert_eq!(site.world.s3.keys(""), keys);
    assert_eq!(site.json(&["resume"]).await["ended"], ended);
    site.minutes(2).await;
    assert!(site.world.s3.keys("").len() < keys.len());
}
