//! A sweep takes only the word of the cluster that spills here, and whatever answers is alive.

use scratch_reaper::domain::time::{DAY, HOUR};

use super::*;
use crate::support::tap::{Refusal, Stage};

const OTHER: &str = "s3://lake/other/impala-scratch/";

fn wrong_cluster(site: &Site) -> Daemon {
    let coordinator = site.world.impala.another().coordinator("coordinator-9").unwrap();
    coordinator.set_scratch_dirs("s3a://lake/other");
    coordinator
}

#[tokio::test]
async fn a_cluster_that_spills_elsewhere_frees_nothing_with_any_word_of_the_operators() {
    let site = Site::start().await;
    let (wrong, needed) = (wrong_cluster(&site), site.running(DAY));
    site.file("ids", site.world.impala.new_id(), Duration::ZERO);
    for word in ["", "--running ids", "--dead-host executor-1"] {
        let done = site.sweep(&format!("--coordinator {} {word} --delete", wrong.url())).await;
        done.exits(1).says(OTHER).says("s3://lake/scratch/impala-scratch/");
    }
    let stopped = site.sweep(&format!("--coordinator {} --cluster-stopped --delete", wrong.url())).await;
    stopped.exits(1).says("is not stopped");
    assert_eq!(site.left([&needed]), [2]);
}

#[tokio::test]
async fn beside_the_right_cluster_it_is_an_error_that_holds_nothing_up() {
    let site = Site::start().await;
    let (wrong, needed, ended) = (wrong_cluster(&site), site.running(DAY), site.ended(&site.executor, HOUR));
    let both = format!("ASK --coordinator {} --delete", wrong.url());
    site.sweep(&format!("{both} --dead-host executor-9")).await.exits(1);
    site.sweep(&both).await.exits(3).says(OTHER);
    assert_eq!(site.left([&needed, &ended]), [2, 0]);
}

#[tokio::test]
async fn a_root_with_no_scratch_is_a_success_whoever_is_asked() {
    let site = Site::start().await;
    let wrong = wrong_cluster(&site);
    site.sweep(&format!("--coordinator {}", wrong.url())).await.exits(0).says(OTHER);
}

#[tokio::test]
async fn an_unproven_cluster_frees_only_what_it_has_listed_and_an_executors_setting_proves_it() {
    for (dirs, warnings, orphans_keys) in [("/tmp", 1, 2), (SCRATCH_DIRS, 0, 0)] {
        let site = Site::start().await;
        site.coordinator.set_scratch_dirs("/tmp");
        site.executor.set_scratch_dirs(dirs);
        let (crashed, query) = (site.outsider("crashed"), site.coordinator.start_query());
        let (orphan, listed) = (site.ended(&crashed, DAY), site.spill(&crashed, &query, DAY));
        site.coordinator.end_query(&query);
        let done = site.sweep("ASK --delete --json").await.exits(0);
        assert_eq!(done.json()["warnings"].as_array().unwrap().len(), warnings);
        assert_eq!(site.left([&orphan, &listed]), [orphans_keys, 0]);
    }
}

#[tokio::test]
async fn what_refuses_our_login_is_neither_stopped_nor_dead() {
    let site = Site::start().await;
    let needed = site.running(DAY);
    site.world.impala.require_login("reaper", "secret");
    site.sweep("ASK --cluster-stopped --delete").await.exits(1).says("is not stopped").says("401");
    site.sweep("ASK --dead-host 127.0.0.1 --delete").await.exits(1).says("its web UI answers");
    assert_eq!(site.left([&needed]), [2]);
}

#[tokio::test]
async fn an_executors_view_shows_a_coordinator_that_the_given_one_has_lost_and_one_that_fails_is_passed_over() {
    let site = Site::start().await;
    let hidden = site.world.impala.coordinator("coordinator-2").unwrap();
    let failing = site.world.impala.executor("executor-2").unwrap();
    failing.tap.refuse(Stage::Before, "", usize::MAX, Refusal::new(401, "no"));
    site.coordinator.lose_sight_of(&hidden);
    let (needed, ended) = (site.spill(&site.executor, &hidden.start_query(), HOUR), site.ended(&site.executor, HOUR));
    let done = site.sweep("ASK --delete --json").await.exits(0);
    assert_eq!((site.left([&needed, &ended]), &*done.entry(&needed, &["reason"])), ([2, 0], "query-running"));
    assert_eq!([&site.executor, &failing].map(|executor| executor.tap.count("/backends")), [1, 1]);
}
