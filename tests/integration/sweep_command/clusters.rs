//! A sweep takes only the word of the cluster that spills here, and whatever answers is alive.

use scratch_reaper::domain::time::{DAY, HOUR};

use super::*;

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
    for word in ["", "--running ids", "--dead-host executor-1", "--cluster-stopped"] {
        let done = site.sweep(&format!("--coordinator {} {word} --delete", wrong.url())).await;
        done.exits(1).says(OTHER).says("s3://lake/scratch/impala-scratch/");
    }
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
async fn an_unproven_cluster_frees_orphans_with_a_warning_and_an_executors_setting_proves_it() {
    for (dirs, warnings) in [("/tmp", 1), (SCRATCH_DIRS, 0)] {
        let site = Site::start().await;
        site.coordinator.set_scratch_dirs("/tmp");
        site.executor.set_scratch_dirs(dirs);
        let orphan = site.ended(&site.outsider("crashed"), DAY);
        let done = site.sweep("ASK --delete --json").await.exits(0);
        assert_eq!((done.json()["warnings"].as_array().unwrap().len(), site.left([&orphan])), (warnings, [0]));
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
