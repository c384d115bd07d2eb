//! The history says "deleted" only of what went.

use scratch_reaper::domain::time::HOUR;

use super::fixture::Site;
use crate::support::SCRATCH_DIRS;
use crate::support::tap::{Refusal, Stage};

const SWEEP: [&str; 4] = ["sweep", SCRATCH_DIRS, "--cluster-stopped", "--delete"];

async fn site_with_a_leak() -> (Site, String) {
    let site = Site::lapsed(&[]).await;
    let query = site.leak(2);
    site.world.s3.backdate(&site.executor.prefix(&query), HOUR);
    (site, query)
}

async fn outcomes(site: &Site) -> Vec<String> {
    let history = site.json(&["history"]).await;
    history["records"].as_array().unwrap().iter().map(|record| record["outcome"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn the_delete_of_a_sweep_that_is_killed_is_unconfirmed() {
    let (site, query) = site_with_a_leak().await;
    let mut delete = site.world.s3.tap.barrier(|call| call.is(Stage::Before, "Delete"));
    let mut sweep = site.command(&SWEEP).spawn().unwrap();
    delete.reached().await;
    sweep.kill().unwrap();
    sweep.wait().unwrap();

    assert_eq!(site.world.s3.keys(&site.executor.prefix(&query)).len(), 2);
    assert_eq!(outcomes(&site).await, ["unconfirmed"]);
    site.run(&["history"]).await.says(0, &["unconfirmed cluster-gone", "may still be there"]);
    site.run(&["explain", &query]).await.says(0, &["HISTORY: unconfirmed"]);
}

#[tokio::test]
async fn a_failed_delete_that_cannot_be_taken_back_is_unconfirmed() {
    let (site, _) = site_with_a_leak().await;
    site.world.s3.tap.refuse(Stage::Before, "Delete", usize::MAX, Refusal::new(403, "AccessDenied"));
    site.world.dynamo.tap.hook(async |call| {
        let is_correction = call.is(Stage::Before, "BatchWriteItem") && call.body.to_string().contains("unfinished");
        is_correction.then(|| Refusal::new(400, "AccessDeniedException"))
    });
    site.run(&SWEEP).await.says(3, &[]);
    assert_eq!(outcomes(&site).await, ["unconfirmed"]);
}

#[tokio::test]
async fn a_delete_is_confirmed_from_the_end_of_its_sweep_on() {
    let (site, query) = site_with_a_leak().await;
    site.run(&SWEEP).await.says(0, &[]);
    assert_eq!(outcomes(&site).await, ["deleted"]);
    let record = site.json(&["explain", &query]).await["records"][0].take();
    assert_eq!(record["outcome"], "deleted");

    let then = site.json(&["history", "--until", record["at"].as_str().unwrap()]).await;
    assert_eq!(then["records"][0]["outcome"], "unconfirmed");
}
