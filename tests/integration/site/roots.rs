//! A Trino site with several base directories.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use scratch_reaper::domain::time::DAY;
use serde_json::json;

use super::fixture::Fleet;
use crate::support::http::{Server, respond};
use crate::support::tap::{Refusal, Stage};

const RUNNING: &str = "20200101_000000_00001_abcde";
const ENDED: &str = "20200101_000000_00002_abcde";
const OF_ANOTHER_COORDINATOR: &str = "20200101_000000_00003_vwxyz";

fn trino() -> Server {
    counting_trino(Arc::default())
}

fn counting_trino(lists: Arc<AtomicUsize>) -> Server {
    let answer = |path: &str| match path {
        "/v1/info" => (200, json!({"coordinator": true, "starting": false, "nodeVersion": {"version": "434"}})),
        "/v1/query" => (200, json!([{"queryId": RUNNING, "state": "RUNNING"}])),
        _ => (410, json!({})),
    };
    let serve = move |request: crate::support::http::Request| {
        lists.fetch_add(usize::from(request.uri().path() == "/v1/query"), Ordering::SeqCst);
        let (status, body) = answer(request.uri().path());
        std::future::ready(respond(status, "application/json", body.to_string()))
    };
    Server::start(serve).unwrap()
}

fn key(root: &str, query: &str) -> String {
    format!("{root}0a1b2c.{query}.external-exchange-1.0/0/0_0.data")
}

async fn serving(trino: &Server, roots: &str) -> Fleet {
    let mut fleet = Fleet::start().await;
    fleet.set("SCRATCH_ROOTS", "lake/").await;
    let settings = "engine = \"trino\"\nmode = \"delete\"\norphan_age = \"2m\"\nhost_timeout = \"2m\"";
    let text = format!("[site.t]\nroots = {roots}\ncoordinators = \"{}\"\n{settings}", trino.url());
    fleet.apply(&text, "").await.says(0, &[]);
    fleet
}

const TWO: &str = r#"["s3://lake/one", "s3://lake/two"]"#;

#[tokio::test]
async fn each_root_of_a_site_is_freed_and_shown() {
    let trino = trino();
    let fleet = serving(&trino, TWO).await;
    let keys = [key("one/", RUNNING), key("two/", RUNNING), key("one/", ENDED), key("two/", ENDED)];
    keys.iter().for_each(|key| fleet.world.s3.put(key, 1));
    fleet.minutes(4).await;
    assert_eq!(fleet.has(keys.each_ref()), [true, true, false, false]);
    let site = &fleet.json("status").await["sites"][0];
    assert_eq!((&site["roots"], &site["prefixes"]), (&json!(["s3://lake/one/", "s3://lake/two/"]), &json!(2)));
}

#[tokio::test]
async fn a_site_with_several_roots_is_polled_once_and_has_one_watch_and_one_lease() {
    let lists = Arc::<AtomicUsize>::default();
    let trino = counting_trino(lists.clone());
    let fleet = serving(&trino, TWO).await;
    ["one/", "two/"].iter().for_each(|root| fleet.world.s3.put(&key(root, RUNNING), 1));
    lists.store(0, Ordering::SeqCst);
    fleet.minutes(3).await;
    assert_eq!(lists.load(Ordering::SeqCst), 3);
    let items = fleet.world.dynamo.items().await.unwrap();
    let partitions = items.iter().map(|item| item["pk"]["S"].as_str().unwrap());
    let shared: Vec<_> = partitions.filter(|name| name.ends_with("#watch") || name.ends_with("#lease")).collect();
    assert_eq!(shared, ["t#lease", "t#watch"]);
}

#[tokio::test]
async fn sixteen_roots_are_served_and_one_more_is_refused() {
    let trino = trino();
    let roots = |count| json!(Vec::from_iter((0..count).map(|n| format!("s3://lake/r{n}")))).to_string();
    let fleet = serving(&trino, &roots(16)).await;
    (0..16).for_each(|n| [RUNNING, ENDED].iter().for_each(|id| fleet.world.s3.put(&key(&format!("r{n}/"), id), 1)));
    fleet.minutes(4).await;
    for root in (0..16).map(|n| format!("r{n}/")) {
        assert_eq!(fleet.has([&key(&root, RUNNING), &key(&root, ENDED)]), [true, false], "{root}");
    }
    let text = format!("[site.t]\nroots = {}\ncoordinators = \"{}\"\nengine = \"trino\"", roots(17), trino.url());
    fleet.apply(&text, "").await.says(2, &["1 to 16 roots, not 17"]);
}

#[tokio::test]
async fn an_unknown_writer_that_writes_in_one_root_keeps_its_scratch_in_the_other() {
    let trino = trino();
    let fleet = serving(&trino, TWO).await;
    let old = key("one/", OF_ANOTHER_COORDINATOR);
    fleet.world.s3.put_aged(&old, 1, DAY);
    for _ in 0..6 {
        fleet.world.s3.put(&key("two/", OF_ANOTHER_COORDINATOR), 1);
        fleet.minutes(1).await;
    }
    assert_eq!(fleet.has([&old]), [true]);
}

#[tokio::test]
async fn an_orphan_waits_for_a_scan_of_every_root() {
    let trino = trino();
    let fleet = serving(&trino, TWO).await;
    let orphan = key("one/", OF_ANOTHER_COORDINATOR);
    fleet.world.s3.put_aged(&orphan, 1, DAY);
    fleet.world.s3.tap.hook(|call| {
        let is_refused = call.stage == Stage::Before && call.keys.iter().any(|key| key.starts_with("two"));
        std::future::ready(is_refused.then(|| Refusal::new(403, "AccessDenied")))
    });
    fleet.minutes(6).await;
    assert_eq!(fleet.has([&orphan]), [true]);
    fleet.world.s3.tap.clear_hooks();
    fleet.minutes(5).await;
    assert_eq!(fleet.has([&orphan]), [false]);
}

#[tokio::test]
async fn doctor_passes_trino_at_the_top_of_a_bucket_beside_a_table() {
    let trino = trino();
    let fleet = serving(&trino, "\"s3://lake\"").await;
    let keys = [key("", RUNNING), "sales/0.parquet".into(), key("", ENDED)];
    keys.iter().for_each(|key| fleet.world.s3.put(key, 1));
    fleet.minutes(4).await;
    fleet.catch_up().await;
    assert_eq!(fleet.has(keys.each_ref()), [true, true, false]);
    fleet.run("events enable --yes").await.says(0, &[]);
    fleet.run("doctor").await.says(0, &["0 failures"]);
}

/// A finished task of this query: 600 bytes, and its marker.
fn task(fleet: &Fleet, root: &str, query: &str) -> [String; 2] {
    let data = key(root, query);
    let marker = data.replace("0_0.data", "committed");
    fleet.world.s3.put(&data, 600);
    fleet.world.s3.put(&marker, 0);
    [data, marker]
}

#[tokio::test]
async fn a_marker_that_is_refused_in_one_root_keeps_the_querys_data_in_the_other_until_it_has_gone() {
    let trino = trino();
    let fleet = serving(&trino, TWO).await;
    let [one, two] = ["one/", "two/"].map(|root| task(&fleet, root, ENDED));
    fleet.world.s3.refuse_keys(|key| (key.starts_with("two/") && key.ends_with("committed")).then_some("AccessDenied"));
    fleet.minutes(8).await;
    assert_eq!(fleet.has([&one[0], &one[1], &two[0], &two[1]]), [true, false, true, true]);
    fleet.world.s3.refuse_keys(|_| None);
    fleet.minutes(10).await;
    assert_eq!(fleet.world.s3.keys(""), [""; 0]);
}

#[tokio::test]
async fn the_daily_limit_covers_all_roots_and_a_query_that_does_not_fit_keeps_even_its_markers() {
    let trino = trino();
    let fleet = serving(&trino, &format!("{TWO}\nmax_delete_bytes = \"1000\"")).await;
    let [one, two] = ["one/", "two/"].map(|root| task(&fleet, root, ENDED));
    fleet.minutes(6).await;
    assert_eq!(fleet.has([&one[0], &one[1], &two[0], &two[1]]), [true; 4]);
    fleet.catch_up().await;
    assert_eq!(fleet.json("status").await["sites"][0]["state"], "at-limit");
    fleet.run("resume --site t").await.says(0, &[]);
    fleet.minutes(6).await;
    assert_eq!(fleet.world.s3.keys(""), [""; 0]);
}

#[tokio::test]
async fn status_remembers_what_a_root_freed_after_it_is_taken_out() {
    let trino = trino();
    let fleet = serving(&trino, TWO).await;
    task(&fleet, "two/", ENDED);
    fleet.minutes(4).await;
    let text = format!("[site.t]\nroots = \"s3://lake/one\"\ncoordinators = \"{}\"\nengine = \"trino\"", trino.url());
    fleet.apply(&text, "").await.says(0, &[]);
    fleet.minutes(1).await;
    assert_eq!(fleet.json("status --site t").await["freed"]["last_7_days"]["bytes"], 600);
}

#[tokio::test]
async fn a_query_that_access_control_hides_is_named_with_the_right_that_is_missing() {
    let answer = |request: crate::support::http::Request| {
        let (status, body) = match request.uri().path() {
            "/v1/info" => (200, json!({"coordinator": true, "starting": false})),
            "/v1/query" => (200, json!([])),
            _ => (403, json!({})),
        };
        std::future::ready(respond(status, "application/json", body.to_string()))
    };
    let trino = Server::start(answer).unwrap();
    let fleet = serving(&trino, TWO).await;
    task(&fleet, "one/", ENDED);
    fleet.minutes(3).await;
    fleet.catch_up().await;
    fleet.run("status --site t").await.says(0, &["0 running queries", "the right to view queries"]);
    assert!(fleet.run("doctor --site t").await.out.contains("view all queries"));
    fleet.run(&format!("explain {ENDED}")).await.says(0, &["does not list the query"]);
}
