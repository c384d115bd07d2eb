//! Sites that look alike cannot harm each other.

use scratch_reaper::domain::time::{SECOND, since};
use scratch_reaper::job::clock::Clock;
use scratch_reaper::ledger::Ledger;
use serde_json::json;

use super::fixture::Fleet;
use crate::support::s3::Created;
use crate::support::{event_bridge, sqs_batch};

#[tokio::test]
async fn a_silent_site_keeps_its_scratch_and_holds_up_no_other() {
    let (fleet, a, b) = Fleet::of_two().await;
    a.coordinator.stop_answering().await;
    let (unheard, leak) = (fleet.spill(&a, &a.coordinator.start_query()), fleet.leak(&b));
    let running = fleet.spill(&b, &b.coordinator.start_query());
    fleet.reap().await;
    assert_eq!(fleet.has([&unheard, &running, &leak]), [true, true, false]);
}

#[tokio::test]
async fn sites_whose_coordinators_are_swapped_free_nothing() {
    let fleet = Fleet::start().await;
    let (a, b) = (fleet.warehouse("a"), fleet.warehouse("b"));
    let (of_a, of_b) = (a.coordinator.url(), b.coordinator.url());
    fleet.apply(&(a.deleting().replace(&of_a, &of_b) + &b.deleting().replace(&of_b, &of_a)), "").await.says(0, &[]);
    let running = [&a, &b].map(|one| fleet.spill(one, &one.coordinator.start_query()));
    fleet.reap().await;
    fleet.catch_up().await;
    assert_eq!(fleet.has(running.each_ref()), [true, true]);
    assert_eq!(fleet.states().await, ["a wrong", "b wrong"]);
}

#[tokio::test]
async fn a_contradiction_pauses_only_its_site_and_outlasts_the_stacks_resume() {
    let (fleet, a, b) = Fleet::of_two().await;
    let query = a.impala.new_id();
    fleet.spill(&a, &query);
    fleet.reap().await;
    a.coordinator.list_query(&query, "RUNNING");
    let leaks = [&a, &b].map(|one| fleet.leak(one));
    fleet.minutes(1).await;
    fleet.run("resume").await.says(0, &["These stay paused", ": a."]);
    fleet.reap().await;
    assert_eq!(fleet.has(leaks.each_ref()), [true, false]);
    fleet.run("resume --site a").await.says(0, &["Resumed"]);
    fleet.reap().await;
    assert_eq!(fleet.has([&leaks[0]]), [false]);
}

#[tokio::test]
async fn the_stacks_pause_binds_a_later_site_and_a_sites_own_pause_outlasts_it() {
    let (fleet, a, b) = Fleet::of_two().await;
    fleet.run("pause --site typo").await.says(2, &["among a, b"]);
    fleet.run("pause").await.says(0, &[]);
    fleet.run("pause --site a").await.says(0, &[]);
    let c = fleet.warehouse("c");
    fleet.apply(&(a.deleting() + &b.deleting() + &c.deleting()), "").await.says(0, &[]);
    let leaks = [&a, &b, &c].map(|one| fleet.leak(one));
    fleet.run("resume --site c").await.says(1, &["the whole stack is paused"]);
    fleet.reap().await;
    assert_eq!(fleet.has(leaks.each_ref()), [true; 3]);
    fleet.run("resume").await.says(0, &[]);
    fleet.minutes(2).await;
    assert_eq!(fleet.has(leaks.each_ref()), [true, false, false]);
}

#[tokio::test]
async fn a_hold_on_a_host_of_several_sites_is_never_guessed_at_and_binds_only_its_own() {
    let (fleet, a, b) = Fleet::of_two().await;
    fleet.run("hold e1").await.says(2, &["each of a", "--site"]);
    fleet.run("hold e1 --site a").await.says(0, &[]);
    let leaks = [&a, &b].map(|one| fleet.leak(one));
    fleet.reap().await;
    assert_eq!(fleet.has(leaks.each_ref()), [true, false]);
    fleet.run("release e1").await.says(0, &[]);
    fleet.minutes(2).await;
    assert_eq!(fleet.has([&leaks[0]]), [false]);
}

#[tokio::test]
async fn an_event_reaches_only_the_site_of_its_bucket_and_root() {
    let mut fleet = Fleet::start().await;
    fleet.set("SCRATCH_ROOTS", "lake/dw/,pond/dw/").await;
    let a = fleet.warehouse("a");
    fleet
        .apply(&(a.entry("") + &a.entry("").replace("lake", "pond").replace("site.a", "site.p")), "")
        .await
        .says(0, &[]);
    let event = event_bridge(&Created { key: fleet.leak(&a), bytes: 1, at: fleet.clock.now() });
    fleet.functions.ingest(&sqs_batch(["pond", "other"].map(|bucket| event.replace("lake", bucket)))).await;
    let items = fleet.world.dynamo.items().await.unwrap();
    let owners = items.iter().filter_map(|item| Some(item["pk"]["S"].as_str()?.split_once("#prefixes")?.0));
    assert_eq!(Vec::from_iter(owners), ["p"]);
}

#[tokio::test]
async fn the_stored_login_goes_only_where_the_secret_or_the_template_allows() {
    let login = json!({"user": "me", "password": "pw"});
    let with_hosts = |hosts: &str| json!({"user": "me", "password": "pw", "hosts": hosts});
    for (secret, template, is_sent) in [
        (login.clone(), "", false),
        (login, "127.0.0.1", true),
        (with_hosts("127.0.0.1"), "", true),
        (json!({"sites": {"a": with_hosts("127.0.0.1")}}), "", true),
        (json!({"sites": {"a": with_hosts("dw.invalid")}}), "127.0.0.1", false),
        (json!({"sites": {"b": with_hosts("127.0.0.1")}}), "127.0.0.1", false),
    ] {
        let mut fleet = Fleet::start().await;
        fleet.world.secret.put(&secret.to_string());
        fleet.set("SECRET", "login").await;
        fleet.set("ALLOW_HOSTS", template).await;
        let a = fleet.warehouse("a");
        a.impala.require_login("me", "pw");
        fleet.apply(&a.entry("allow_hosts = [\"127.0.0.1\"]"), "").await.says(0, &[]);
        let round = fleet.functions.poll(&"a".parse().unwrap()).await.unwrap().unwrap();
        assert_eq!(!round.heartbeats.is_empty(), is_sent, "{secret} {template}");
    }
}

#[tokio::test]
async fn a_site_waits_for_the_turn_that_another_has_booked_in_its_bucket_only() {
    for (bucket, waits) in [("lake", true), ("pond", false)] {
        let (fleet, a, _) = Fleet::of_two().await;
        let (leak, start) = (fleet.leak(&a), fleet.clock.now());
        let other = fleet.world.ledger().of_site(&"b".parse().unwrap());
        other.book_turn(bucket, 270 * SECOND, start).await.unwrap();
        while fleet.has([&leak]) == [true] && since(fleet.clock.now(), start) < 600 * SECOND {
            fleet.minutes(1).await;
        }
        assert_eq!((fleet.has([&leak]), since(fleet.clock.now(), start) >= 270 * SECOND), ([false], waits));
    }
}
