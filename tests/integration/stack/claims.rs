//! The operator's word in a one-shot sweep yields to what a stack on the same root knows.

use scratch_reaper::domain::time::DAY;

use super::fixture::Site;
use crate::support::{ROOT, SCRATCH_DIRS};

/// Nothing in the bucket shows that the query runs. Returns its key.
fn idle_query(site: &Site) -> String {
    let key = site.executor.spill(&site.coordinator.start_query(), 1).remove(0);
    site.world.s3.backdate(ROOT, DAY);
    site.world.s3.take_events();
    key
}

#[tokio::test]
async fn a_host_or_cluster_that_the_stack_has_heard_within_the_grace_is_not_dead() {
    for (minutes_ago, is_refused) in [(3, true), (8, false)] {
        let site = Site::deployed(minutes_ago).await;
        let key = idle_query(&site);
        site.minutes(1).await;
        let id = site.executor.id();
        for word in [&["--dead-host", "e1"][..], &["--dead-host", &id], &["--cluster-stopped"]] {
            let ran = site.run(&[&["sweep", SCRATCH_DIRS, "--delete"], word].concat()).await;
            if is_refused {
                ran.says(1, &["the stack knows that", "within the query grace", "try again after"]);
            } else {
                ran.says(0, &[]);
            }
            assert_eq!(site.world.s3.has(&key), is_refused, "{word:?}");
        }
    }
}

#[tokio::test]
async fn a_query_that_the_stack_hears_running_stays_though_the_file_lacks_it() {
    let site = Site::deployed(2).await;
    let ended = site.executor.prefix(&site.leak(1));
    let key = idle_query(&site);
    site.catch_up().await;
    std::fs::write(site.directory.path().join("ids"), site.world.impala.new_id()).unwrap();
    site.run(&["sweep", SCRATCH_DIRS, "--running", "ids", "--delete"]).await.says(0, &["query-running"]);
    assert!(site.world.s3.has(&key) && site.world.s3.keys(&ended).is_empty());
}
