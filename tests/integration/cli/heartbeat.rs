//! The agent, as a command and round by round.

use std::collections::BTreeMap;
use std::process::{Child, Stdio};
use std::time::Duration;

use scratch_reaper::domain::heartbeat::{Content, Heartbeat, Pushed};
use scratch_reaper::domain::id::QueryId;
use scratch_reaper::domain::time::MINUTE;
use scratch_reaper::engine::Reach;
use scratch_reaper::engine::impala::{ImpalaLayout, connect};
use scratch_reaper::job::agent::{Agent, Reported};
use scratch_reaper::ledger::Ledger;
use scratch_reaper::web::Access;

use crate::stack::fixture::Site;
use crate::support::send;
use crate::support::tap::{Refusal, Stage};

async fn items(site: &Site) -> BTreeMap<String, Pushed> {
    let all = site.world.ledger().heartbeats(&ImpalaLayout).await.unwrap();
    all.into_iter().map(|item| (item.name.clone(), item)).collect()
}

async fn heartbeat(site: &Site, name: &str) -> Heartbeat {
    match items(site).await.remove(name).map(|item| item.content) {
        Some(Content::Heartbeat(heartbeat)) => heartbeat,
        other => panic!("{name}: {other:?}"),
    }
}

async fn round(agent: &mut Agent, site: &Site, urls: &[String]) -> Reported {
    agent.round(&*connect(urls, &Access::default()).unwrap(), &site.world.ledger(), &*site.clock).await
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(2 * MINUTE, waiting).await.unwrap();
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

#[tokio::test]
async fn beside_a_daemon_it_reports_that_daemon_alone_with_one_put_and_no_read() {
    let site = Site::deployed(0).await;
    let (query, other) = (site.coordinator.start_query(), site.world.impala.coordinator("c2").unwrap());
    for daemon in [&site.coordinator, &site.executor] {
        site.run(&["heartbeat", "--once", "--daemon", &daemon.url()]).await.says(0, &["reported"]);
    }
    assert_eq!((site.world.dynamo.tap.counts(), other.tap.count("")), ([("PutItem".into(), 2)].into(), 0));
    let (coordinator, executor) = (heartbeat(&site, "c1:27000").await, heartbeat(&site, "e1:27000").await);
    assert_eq!(
        (coordinator.queries.unwrap().running, coordinator.view.unwrap().len()),
        ([QueryId::new(&query)].into(), 3)
    );
    assert_eq!((executor.daemon.id, executor.queries, executor.view), (Some(site.executor.id()), None, None));
}

#[tokio::test]
async fn in_the_pollers_place_its_heartbeats_free_an_ended_query_and_keep_a_running_one() {
    let mut site = Site::deleting(0).await;
    site.set("COORDINATORS", "");
    let running = site.world.impala.coordinator("c2").unwrap().start_query();
    let (kept, ended) = (site.executor.spill(&running, 1), site.leak(1));
    let mut agent = Agent::new(Reach::Cluster, "pod", 15 * MINUTE);
    for _ in 0..8 {
        assert_eq!(round(&mut agent, &site, &[site.coordinator.url()]).await.daemons.len(), 2);
        site.minutes(1).await;
    }
    assert!(site.world.s3.has(&kept[0]) && site.world.s3.keys(&site.executor.prefix(&ended)).is_empty());
}

#[tokio::test]
async fn a_given_address_that_is_silent_is_reported_and_holds_the_roll_call_up_for_the_host_timeout() {
    let mut site = Site::deleting(9).await;
    site.set("COORDINATORS", "");
    let hidden = site.world.impala.outsider("c2").unwrap();
    hidden.stop_answering().await;
    let urls = [site.coordinator.url(), hidden.url()];
    let once = ["heartbeat", "--once", "--coordinator", &urls[0], "--coordinator", &urls[1]];
    site.run(&once).await.says(3, &["refused the connection", "reported c1:27000"]);
    let pushed = heartbeat(&site, "c1:27000").await;
    assert_eq!((pushed.queries.is_some(), pushed.silent_addresses), (true, vec![hidden.url()]));

    let (mut agent, query) = (Agent::new(Reach::Cluster, "pod", 15 * MINUTE), site.leak(1));
    for minute in 1..=17 {
        round(&mut agent, &site, &urls).await;
        site.minutes(1).await;
        if minute == 9 {
            site.run(&["explain", &query]).await.says(0, &[&format!("waiting for {} to answer", hidden.url())]);
        }
        assert_eq!(site.world.s3.keys("").len(), usize::from(minute <= 15), "after {minute} minutes");
    }
}

#[tokio::test]
async fn a_query_that_it_reports_as_completed_has_an_owner_and_is_reported_for_three_minutes() {
    let mut site = Site::deleting(0).await;
    site.set("COORDINATORS", "");
    site.world.impala.coordinator("c2").unwrap().stop_answering().await;
    let (query, unowned) = (site.coordinator.start_query(), site.executor.prefix(&site.leak(1)));
    site.executor.spill(&query, 1);
    site.coordinator.end_query(&query);
    let mut agent = Agent::new(Reach::Cluster, "pod", 15 * MINUTE);
    for minute in 0..8 {
        round(&mut agent, &site, &[site.coordinator.url()]).await;
        let completed = heartbeat(&site, "c1:27000").await.queries.unwrap().ended;
        assert_eq!(completed.contains(&QueryId::new(&query)), minute < 3, "after {minute} minutes");
        site.minutes(1).await;
    }
    assert_eq!([site.executor.prefix(&query), unowned].map(|prefix| site.world.s3.keys(&prefix).len()), [0, 1]);
}

#[tokio::test]
async fn silence_pushes_nothing_and_a_refusal_pushes_trouble_under_the_last_name() {
    let site = Site::deployed(0).await;
    let (mut agent, url) = (Agent::new(Reach::Given, "pod", 15 * MINUTE), [site.executor.url()]);
    round(&mut agent, &site, &url).await;
    let first = items(&site).await;
    site.executor.stop_answering().await;
    assert_eq!(round(&mut agent, &site, &url).await.problems.len(), 1);
    assert_eq!(items(&site).await, first);

    site.executor.answer_again().await.unwrap();
    site.world.impala.require_login("user", "password");
    round(&mut agent, &site, &url).await;
    round(&mut Agent::new(Reach::Given, "new-pod", 15 * MINUTE), &site, &url).await;
    let later = items(&site).await;
    assert_eq!(Vec::from_iter(later.keys()), ["e1:27000", &format!("new-pod asking {}", url[0])]);
    assert!(later.values().all(|item| matches!(&item.content, Content::Trouble(why) if why.contains("401"))));
    assert_ne!(later["e1:27000"].beat, first["e1:27000"].beat);
}

#[tokio::test]
async fn it_goes_on_through_a_discovered_coordinator_when_the_given_one_is_down() {
    let site = Site::deployed(0).await;
    site.world.impala.coordinator("c2").unwrap();
    let (mut agent, url) = (Agent::new(Reach::Cluster, "pod", 15 * MINUTE), [site.coordinator.url()]);
    round(&mut agent, &site, &url).await;
    site.coordinator.crash().await;
    assert_eq!(round(&mut agent, &site, &url).await.daemons, ["c2:27000".to_owned()].into());
}

#[tokio::test]
async fn it_survives_outages_of_the_table_and_the_daemon_and_stops_on_sigterm() {
    let site = Site::deployed(0).await;
    let table = &site.world.dynamo.tap;
    table.refuse(Stage::Before, "PutItem", usize::MAX, Refusal::new(400, "AccessDeniedException"));
    let mut command = site.command(&["heartbeat", "--every", "1s", "--daemon", &site.coordinator.url()]);
    let mut agent = Running(command.stderr(Stdio::null()).spawn().unwrap());
    eventually(async || table.count("PutItem") >= 2).await;
    let asked = site.coordinator.tap.count("/backends");
    site.coordinator.tap.refuse(Stage::Before, "/backends", 4, Refusal::new(503, "down"));
    eventually(async || site.coordinator.tap.count("/backends") >= asked + 4).await;

    let query = QueryId::new(&site.coordinator.start_query());
    table.clear_hooks();
    let lists_it = |item: &Pushed| matches!(&item.content, Content::Heartbeat(Heartbeat { queries: Some(list), .. }) if list.running.contains(&query));
    eventually(async || items(&site).await.values().any(lists_it)).await;
    send("TERM", &agent.0);
    eventually(async || agent.0.try_wait().unwrap().is_some()).await;
    assert_eq!(agent.0.wait().unwrap().code(), Some(0));
}

#[tokio::test]
async fn what_it_cannot_do_safely_is_refused_before_anything_is_asked() {
    let site = Site::deployed(0).await;
    let start = ["heartbeat", "--once", "--daemon", &site.coordinator.url()];
    site.run(&[&start[..], &["--every", "5m"]].concat()).await.says(2, &["at most 1m"]);
    site.run(&[&start[..], &["--coordinator", start[3]]].concat()).await.says(2, &["cannot be used with"]);
    assert_eq!(site.coordinator.tap.count("") + site.world.dynamo.tap.count(""), 0);
}
