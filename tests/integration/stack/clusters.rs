//! What the commands say of a cluster that is the wrong one, unproven or stuck.

use scratch_reaper::domain::time::{DAY, MINUTE};
use scratch_reaper::engine::Reach;
use scratch_reaper::job::agent::Agent;
use serde_json::json;

use super::fixture::Site;

fn spill_to(site: &Site, dirs: &str) {
    for daemon in [&site.coordinator, &site.executor] {
        daemon.set_scratch_dirs(dirs);
    }
}

#[tokio::test]
async fn status_and_doctor_name_both_paths_of_a_wrong_cluster_and_warn_of_an_unproven_one() {
    for (dirs, standing, status, mark) in
        [("s3a://lake/other", "contradicted", 3, "FAIL"), ("/tmp", "unproven", 0, "WARN")]
    {
        let site = Site::deployed(0).await;
        spill_to(&site, dirs);
        site.catch_up().await;
        assert_eq!(site.json(&["status"]).await["clusters"][0]["standing"], standing);
        let words =
            if status == 3 { "spills to s3://lake/other/impala-scratch/, not to" } else { "nothing shows that" };
        site.run(&["status"]).await.says(0, &[words]);
        site.run(&["events", "enable", "--yes"]).await;
        site.run(&["doctor"]).await.says(status, &[&format!("{mark} scratch-dirs"), words]);
    }
}

#[tokio::test]
async fn the_agent_sends_where_the_executors_spill_and_a_script_may() {
    let mut site = Site::deployed(0).await;
    site.set("COORDINATORS", "");
    site.coordinator.set_scratch_dirs("/tmp");
    site.executor.set_scratch_dirs("s3a://lake/other");
    site.run(&["heartbeat", "--once", "--coordinator", &site.coordinator.url()]).await.says(0, &[]);
    let script = json!({"pk": {"S": "default#heartbeats"}, "sk": {"S": "c9"}, "v": {"N": "1"}, "beat": {"N": "1"},
                        "host": {"S": "c9"}, "queries": {"L": []}, "scratch_dirs": {"S": "/b:1G, s3a://lake/scratch/:1T"}});
    site.world.dynamo.put(script).await.unwrap();
    site.catch_up().await;
    let clusters = &site.json(&["status"]).await["clusters"];
    assert_eq!([&clusters[0]["standing"], &clusters[1]["standing"]], ["proven", "contradicted"]);
}

#[tokio::test]
async fn init_refuses_a_cluster_that_spills_elsewhere_unless_its_own_keys_are_here() {
    let site = Site::deployed(0).await;
    spill_to(&site, "s3a://lake/other");
    let init = ["init", "s3a://lake/scratch", "--coordinator", &site.coordinator.url()];
    site.run(&init).await.says(1, &["s3://lake/other/impala-scratch/", "s3://lake/scratch/impala-scratch/"]);
    assert!(!site.directory.path().join("samconfig.toml").exists());
    site.leak(1);
    site.run(&init).await.says(0, &["Wrote"]);
}

#[tokio::test]
async fn scratch_that_waits_well_past_its_bound_is_overdue_unless_its_cluster_is_suspended() {
    for is_suspended in [false, true] {
        let site = Site::deleting(120).await;
        site.minutes(1).await;
        site.leak(1);
        match is_suspended {
            true => site.coordinator.stop_answering().await,
            false => site.world.impala.require_login("reaper", "rotated"),
        }
        site.minutes(6).await;
        site.clock.advance(110 * MINUTE);
        site.catch_up().await;
        assert_eq!(site.json(&["status"]).await["overdue"][0]["prefixes"] == 1, !is_suspended);
        if !is_suspended {
            site.run(&["status"]).await.says(0, &["OVERDUE 1 prefix", "answered 401"]);
            super::doctor::assert_found(&site, "overdue", "scratch-reaper explain").await;
            site.run(&["doctor"]).await.says(3, &["FAIL overdue", "scratch-reaper explain"]);
        }
    }
}

#[tokio::test]
async fn a_dry_runs_verdict_does_not_fade() {
    let site = Site::deployed(20).await;
    let prefix = site.world.impala.outsider("crashed").unwrap().prefix(&site.world.impala.new_id());
    site.world.s3.put_aged(&format!("{prefix}file"), 1, DAY);
    site.catch_up().await;
    assert_eq!(site.json(&["status"]).await["by_reason"]["orphaned"]["prefixes"], 1);
}

#[tokio::test]
async fn after_a_restart_under_a_script_retire_takes_the_name_that_explain_shows_or_the_hosts() {
    for by_host in [false, true] {
        let mut site = Site::deleting(8).await;
        site.set("COORDINATORS", "");
        let (old, new, query) = (site.world.impala.new_id(), site.world.impala.new_id(), site.leak(1));
        for beat in 0..8 {
            let (id, queries) = if beat < 2 { (&old, json!([{"S": query}])) } else { (&new, json!([])) };
            let item = json!({"pk": {"S": "default#heartbeats"}, "sk": {"S": "c1"}, "v": {"N": "1"}, "host": {"S": "c1"},
                              "beat": {"N": beat.to_string()}, "daemon": {"S": id}, "queries": {"L": queries}});
            site.world.dynamo.put(item).await.unwrap();
            site.minutes(1).await;
        }
        site.run(&["explain", &query]).await.says(0, &[", query-running:", &format!("{old} listed")]);
        site.run(&["retire", if by_host { "c1" } else { &old }]).await.says(0, &["It last listed 1 query"]);
        site.run(&["retire", &new]).await.says(1, &["still being heard"]);
        site.minutes(1).await;
        assert_eq!(site.world.s3.keys(""), [""; 0]);
    }
}

#[tokio::test]
async fn what_still_answers_is_retired_only_by_force() {
    let site = Site::deleting(3).await;
    let unlisted = site.world.impala.coordinator("c2").unwrap();
    site.minutes(1).await;
    unlisted.leave_views();
    site.catch_up().await;
    site.run(&["retire", "c2"]).await.says(1, &["something still answers", "--force"]);
    site.run(&["retire", "c2", "--force"]).await.says(0, &["The census is complete without it"]);
    site.round().await;
    site.round().await;
    assert_eq!(site.json(&["status"]).await["census"]["complete"], true);
}

#[tokio::test]
async fn the_agent_remembers_a_coordinator_that_no_view_lists_and_that_has_missed_a_round() {
    let mut site = Site::deleting(0).await;
    site.set("COORDINATORS", "");
    site.set("HOST_TIMEOUT", "4m");
    let unlisted = site.world.impala.coordinator("c2").unwrap();
    let needed = site.executor.spill(&unlisted.start_query(), 1);
    let cluster = scratch_reaper::engine::impala::connect(&[site.coordinator.url()], &Default::default()).unwrap();
    let mut agent = Agent::new(Reach::Cluster, "pod", 4 * MINUTE);
    for minute in 0..16 {
        match minute {
            1 => unlisted.leave_views(),
            2 => unlisted.stop_answering().await,
            3 => unlisted.answer_again().await.unwrap(),
            _ => {}
        }
        agent.round(&*cluster, &site.world.ledger(), &*site.clock).await;
        site.minutes(1).await;
    }
    assert!(site.world.s3.has(&needed[0]));
}

#[tokio::test]
async fn one_agent_gives_two_clusters_with_the_same_host_names_an_item_each() {
    let site = Site::deployed(0).await;
    let twin = site.world.impala.another().coordinator("c1").unwrap();
    let urls = format!("{},{}", site.coordinator.url(), twin.url());
    site.run(&["heartbeat", "--once", "--coordinator", &urls]).await.says(0, &[]);
    assert_eq!(site.world.dynamo.items().await.unwrap().len(), 2);
}
