//! `hold`, `release`, `pause`, `resume` and `retire`, judged by what the sweeper then does.

use scratch_reaper::domain::controls::Controls;
use scratch_reaper::ledger::Ledger;
use serde_json::json;

use crate::stack::fixture::Site;
use crate::support::TABLE;

fn is_kept(site: &Site, query: &str) -> bool {
    !site.world.s3.keys(&site.executor.prefix(query)).is_empty()
}

async fn controls(site: &Site) -> Controls {
    site.world.ledger().load::<Controls>().await.unwrap().value
}

#[tokio::test]
async fn a_held_query_or_host_stays_until_it_is_released() {
    let site = Site::deleting(8).await;
    let (held, other) = (site.leak(1), site.leak(1));
    site.minutes(1).await;
    site.run(&["hold", &format!(" {}\n", held.replace(':', "_"))]).await.says(0, &["covers 1 prefix"]);
    site.run(&["hold", "E1", "--for", "2h"]).await.says(0, &["Holding host e1 until 2", "covers 2 prefixes"]);
    site.catch_up().await;
    assert!(is_kept(&site, &held) && is_kept(&site, &other));
    site.run(&["explain", &held]).await.says(0, &[", held:", "would then be: delete, query-ended"]);
    site.run(&["status"]).await.says(0, &[&format!("query {held}, host e1 (ends in 1h")]);

    site.run(&["release", "e10"]).await.says(1, &["no hold on `e10`", "host e1"]);
    site.run(&["release", "e1"]).await.says(0, &["Released host e1"]);
    site.minutes(1).await;
    assert!(is_kept(&site, &held) && !is_kept(&site, &other));
    site.run(&["release", &format!("s3://lake/{}", site.executor.prefix(&held))]).await.says(0, &[&held]);
    site.minutes(1).await;
    assert!(!is_kept(&site, &held));
}

#[tokio::test]
async fn a_hold_that_would_cover_nothing_by_mistake_is_refused() {
    let site = Site::deleting(0).await;
    let query = site.leak(1);
    site.catch_up().await;
    site.run(&["hold", &query[..30]]).await.says(2, &["cut off", &query, "nothing is held"]);
    site.run(&["hold", "--host", &query[..16]]).await.says(2, &["no host name"]);
    site.run(&["hold", &site.executor.id()]).await.says(2, &["daemon's id", "e1"]);
    site.run(&["hold", "e7"]).await.says(2, &["--host"]);
    site.run(&["hold", &query, "--until", "2020-01-01"]).await.says(2, &["has passed"]);
    assert_eq!(controls(&site).await.orders.holds, []);
    site.run(&["hold", "--host", "e7"]).await.says(0, &["None of its scratch is known"]);
}

#[tokio::test]
async fn a_second_hold_replaces_the_first_and_expired_ones_are_dropped() {
    let site = Site::running(&[]).await;
    site.run(&["hold", "e1", "--for", "1h"]).await.says(0, &[]);
    site.run(&["hold", "c1"]).await.says(0, &[]);
    let mut stored = site.world.ledger().load::<Controls>().await.unwrap();
    stored.value.orders.holds[1].until = Some(stored.value.orders.holds[1].at);
    assert!(site.world.ledger().save(&stored.value, stored.revision).await.unwrap());
    site.run(&["hold", "e1"]).await.says(0, &["replaces a hold until"]);
    assert_eq!(controls(&site).await.orders.holds.iter().map(|hold| hold.until).collect::<Vec<_>>(), [None]);
}

#[tokio::test]
async fn nothing_goes_between_pause_and_resume_even_before_the_first_sweep() {
    let site = Site::deleting(7).await;
    let query = site.leak(1);
    site.run(&["pause"]).await.says(0, &["Paused"]);
    assert_eq!(site.json(&["pause"]).await["changed"], false);
    site.catch_up().await;
    assert!(is_kept(&site, &query));
    site.run(&["status"]).await.says(0, &["PAUSED", "by an operator"]);
    site.run(&["resume"]).await.says(0, &["Resumed"]);
    site.minutes(1).await;
    assert!(!is_kept(&site, &query));
    site.run(&["resume"]).await.says(0, &["was not paused"]);
}

#[tokio::test]
async fn retiring_a_coordinator_also_retires_its_given_address_and_frees_what_waited() {
    let mut site = Site::deleting(8).await;
    let second = site.world.impala.coordinator("c2").unwrap();
    site.set("COORDINATORS", &format!("{},{}", site.coordinator.url(), second.url()));
    site.minutes(1).await;
    second.crash().await;
    let query = site.leak(1);
    site.catch_up().await;
    assert!(is_kept(&site, &query));

    site.run(&["retire", "c3"]).await.says(1, &["you can retire", "c2:27000", &second.url()]);
    site.run(&["retire", "c1"]).await.says(1, &["still being heard"]);
    site.run(&["retire", &site.coordinator.url()]).await.says(1, &["still being heard"]);
    assert!(controls(&site).await.retired.is_empty());
    site.run(&["retire", "C2", "--reason", "scrapped"]).await.says(0, &["Retired c2:27000", "complete without it"]);
    site.run(&["history", "--host", "c2"]).await.says(0, &["retire: c2:27000", "reason scrapped"]);
    site.minutes(1).await;
    assert!(!is_kept(&site, &query));
}

#[tokio::test]
async fn a_coordinator_that_others_still_list_cannot_be_retired() {
    let site = Site::deleting(5).await;
    let second = site.world.impala.coordinator("c2").unwrap();
    second.stop_answering().await;
    site.catch_up().await;
    site.run(&["retire", &second.id()]).await.says(1, &["listed by another daemon"]);
}

#[tokio::test]
async fn an_unreadable_heartbeat_can_be_retired_once_it_has_stopped_changing() {
    let site = Site::deleting(4).await;
    let item = json!({"pk": {"S": "default#heartbeats"}, "sk": {"S": "old script"}, "v": {"N": "99"}});
    site.world.dynamo.put(item).await.unwrap();
    site.minutes(1).await;
    site.run(&["retire", "old script"]).await.says(1, &["still being heard"]);
    site.catch_up().await;
    site.run(&["doctor"]).await.says(3, &["retire 'old script'"]);
    let retired = site.json(&["retire", "old script", "--table", TABLE]).await;
    assert_eq!((&retired["retired"], &retired["census_gaps"]), (&json!(["old script"]), &json!([])));
}

#[tokio::test]
async fn a_coordinator_that_pushes_cannot_be_retired_although_the_poller_misses_it() {
    let site = Site::deleting(0).await;
    site.run(&["heartbeat", "--once", "--daemon", &site.coordinator.url()]).await.says(0, &[]);
    site.coordinator.stop_answering().await;
    site.catch_up().await;
    site.minutes(1).await;
    site.run(&["retire", "c1"]).await.says(1, &["still being heard"]);
}
