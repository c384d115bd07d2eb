//! `retire`, by each name that a coordinator has.

use crate::stack::fixture::Site;
use crate::support::impala::Daemon;
use crate::support::tap::{Refusal, Stage};

const NAMES: [fn(&Daemon) -> String; 3] = [Daemon::id, |_| "c2:27000".into(), Daemon::url];

/// With a second coordinator that the stack was given, and the key that its running query has written.
async fn site_of_two() -> (Site, Daemon, String) {
    let mut site = Site::deleting(4).await;
    let second = site.world.impala.coordinator("c2").unwrap();
    site.set("COORDINATORS", &format!("{},{}", site.coordinator.url(), second.url()));
    let key = site.executor.spill(&second.start_query(), 1).remove(0);
    site.minutes(2).await;
    (site, second, key)
}

#[tokio::test]
async fn a_crashed_coordinator_is_retired_by_id_address_or_url_and_its_scratch_goes_after_the_grace() {
    for name in NAMES {
        let (site, second, key) = site_of_two().await;
        let unlisted = site.executor.prefix(&site.leak(1));
        site.run(&["retire", &name(&second)]).await.says(1, &["still being heard"]);
        second.crash().await;
        site.catch_up().await;
        let said = ["Retired c2:27000", "It last listed 1 query", "The census is complete without it"];
        site.run(&["retire", &name(&second)]).await.says(0, &said);
        site.minutes(2).await;
        assert!(site.world.s3.has(&key));
        site.minutes(2).await;
        assert!(!site.world.s3.has(&key) && site.world.s3.keys(&unlisted).is_empty());
    }
}

#[tokio::test]
async fn a_retired_coordinator_that_answers_again_keeps_its_query() {
    let (site, second, key) = site_of_two().await;
    second.leave_views();
    second.stop_answering().await;
    site.catch_up().await;
    site.run(&["retire", "c2"]).await.says(0, &["A new sign of life undoes that"]);
    second.answer_again().await.unwrap();
    site.minutes(8).await;
    assert!(site.world.s3.has(&key));
}

#[tokio::test]
async fn a_gateways_error_in_a_coordinators_place_is_retired_only_by_force_and_by_any_name() {
    for name in NAMES {
        let (site, second, key) = site_of_two().await;
        let unlisted = site.executor.prefix(&site.leak(1));
        second.leave_views();
        second.tap.refuse(Stage::Before, "", usize::MAX, Refusal::new(500, "no upstream"));
        site.catch_up().await;
        site.run(&["retire", &name(&second)]).await.says(1, &["something still answers", "--force"]);
        site.run(&["retire", &name(&second), "--force"]).await.says(0, &["The census is complete without it"]);
        site.minutes(2).await;
        assert!(site.world.s3.has(&key));
        site.minutes(4).await;
        assert!(!site.world.s3.has(&key) && site.world.s3.keys(&unlisted).is_empty());
    }
}
