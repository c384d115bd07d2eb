//! Trino's spool, whose `committed` markers vouch for the data beside them.

use serde_json::{Value, json};

use super::*;
use crate::support::http::{Request, Server, respond};

const ROOTS: &str = "s3://lake/one,s3://lake/two";
const STOPPED: &str = "--engine trino --cluster-stopped";

fn id(number: usize) -> String {
    format!("20260105_090000_{number:05}_8q6c4")
}

/// One task's directory, with so many files and its marker.
fn task(site: &Site, root: &str, query: usize, partition: usize, files: usize) -> String {
    let shard = (query * 7919 + partition * 4_999_999) % (1 << 24);
    let prefix = format!("{root}/{shard:06x}.{}.external-exchange-1.{partition}/", id(query));
    (0..files).for_each(|n| site.world.s3.put_aged(&format!("{prefix}0/{n}_0.data"), 5, HOUR));
    site.world.s3.put_aged(&format!("{prefix}0/committed"), 0, HOUR);
    prefix
}

#[track_caller]
fn assert_markers_went_first(batches: &[Vec<String>]) {
    let mut lost_data = std::collections::BTreeSet::new();
    for batch in batches {
        let query = |key: &String| key.split('.').nth(1).unwrap().to_owned();
        let (markers, data): (Vec<_>, Vec<_>) = batch.iter().partition(|key| key.ends_with("committed"));
        lost_data.extend(data.into_iter().map(query));
        assert_eq!(markers.into_iter().find(|key| lost_data.contains(&query(key))), None);
    }
}

#[tokio::test]
async fn all_of_a_querys_markers_in_every_root_go_before_any_of_its_data() {
    let site = Site::start().await;
    // More prefixes than one wave takes, and one that is too large to hold.
    for (query, partition) in (0..700).flat_map(|query| (0..3).map(move |partition| (query, partition))) {
        task(&site, ["one", "two"][partition % 2], query, partition, if query + partition == 0 { 3100 } else { 1 });
    }
    let marker_alone = task(&site, "two", 1, 9, 0);
    let plan = site.sweep_of(ROOTS, &format!("{STOPPED} --json")).await.exits(0).json();
    let batches = site.watch_batches();
    let done =
        site.sweep_of(ROOTS, &format!("{STOPPED} --max-delete-rate 0 --audit audit --delete --json")).await.exits(0);
    assert_markers_went_first(&batches.lock().unwrap());
    assert_eq!((site.left([""]), done.entry(&marker_alone, &["outcome"])), ([0], "deleted".into()));
    for total in ["freed_bytes", "freed_objects"] {
        assert_eq!(done.json()[total], plan[total]);
    }
    let audit = std::fs::read_to_string(site.home.path().join("audit")).unwrap();
    assert_eq!((audit.lines().count(), audit.matches(r#""act":"delete""#).count()), (2101, 2101));
}

#[tokio::test]
async fn a_marker_that_is_refused_keeps_all_the_data_of_its_query_and_no_others() {
    let site = Site::start().await;
    let prefixes = [task(&site, "one", 1, 0, 2), task(&site, "two", 1, 1, 2), task(&site, "one", 2, 0, 2)];
    let refused = format!("{}0/committed", prefixes[1]);
    site.world.s3.refuse_keys(move |key| (key == refused).then_some("AccessDenied"));
    let done = site.sweep_of(ROOTS, &format!("{STOPPED} --audit audit --delete --json")).await.exits(3).says(&id(1));
    assert_eq!(site.left(prefixes.each_ref().map(String::as_str)), [2, 3, 0]);
    assert_eq!(
        prefixes.each_ref().map(|prefix| done.entry(prefix, &["outcome"])),
        ["partly-deleted", "failed", "deleted"]
    );
    let audit = std::fs::read_to_string(site.home.path().join("audit")).unwrap();
    assert_eq!(audit.matches(r#""act":"unfinished""#).count(), 2);
}

#[tokio::test]
async fn a_query_of_which_a_plan_approves_only_a_part_stays_whole() {
    let site = Site::start().await;
    let prefixes = [task(&site, "one", 1, 0, 2), task(&site, "two", 1, 1, 2), task(&site, "one", 2, 0, 2)];
    let mut plan = site.sweep_of(ROOTS, &format!("{STOPPED} --json")).await.exits(0).json();
    plan["prefixes"].as_array_mut().unwrap().retain(|entry| entry["prefix"] != prefixes[1]);
    site.file("plan.json", plan.to_string(), Duration::ZERO);
    for delete in ["", "--delete"] {
        site.sweep_of(ROOTS, &format!("{STOPPED} --only plan.json {delete}")).await.exits(3).says("goes only whole");
    }
    assert_eq!(site.left(prefixes.each_ref().map(String::as_str)), [3, 3, 0]);
}

#[tokio::test]
async fn no_data_goes_while_a_root_that_may_hold_markers_cannot_be_listed() {
    let site = Site::start().await;
    let prefix = task(&site, "one", 1, 0, 2);
    site.sweep_of("s3://lake/one,s3://no-such-bucket/two", &format!("{STOPPED} --delete")).await.exits(3);
    assert_eq!(site.left([&prefix]), [3]);
}

#[tokio::test]
async fn a_marker_that_appears_after_the_others_have_gone_keeps_the_data_beside_it() {
    for files in [2, 3100] {
        let site = Site::start().await;
        let prefix = task(&site, "one", 1, 0, files);
        let mut markers = site.world.s3.tap.barrier(|call| call.is(Stage::After, "DeleteObjects"));
        let child = site.command(ROOTS, &format!("{STOPPED} --delete")).spawn().unwrap();
        markers.reached().await;
        site.world.s3.put_aged(&format!("{prefix}0-1/committed"), 0, DAY);
        drop(markers);
        finish(child).await.exits(3);
        assert_eq!(site.left([&prefix]), [files + 1]);
    }
}

/// Its list is empty, and it answers every question by id with this status.
/// It lists the first `ended` queries as finished.
fn trino(ended: usize, by_id: u16) -> Server {
    let list = Value::from_iter((0..ended).map(|query| json!({"queryId": id(query), "state": "FINISHED"})));
    let answer = move |request: Request| {
        let (status, body) = match request.uri().path() {
            "/v1/info" => (200, json!({"coordinator": true, "starting": false})),
            "/v1/query" => (200, list.clone()),
            _ => (by_id, json!({})),
        };
        std::future::ready(respond(status, "application/json", body.to_string()))
    };
    Server::start(answer).unwrap()
}

#[tokio::test]
async fn a_sweep_that_is_refused_the_state_of_a_query_is_not_complete_and_calls_it_no_running_one() {
    for (status, cause) in [(403, "the right to view queries"), (500, "500")] {
        let (site, trino) = (Site::start().await, trino(0, status));
        let prefix = task(&site, "one", 1, 0, 1);
        let done = site.sweep_of(ROOTS, &format!("--engine trino --coordinator {} --json", trino.url())).await;
        let done = done.exits(3).says(&id(1)).says(cause);
        assert_eq!((done.entry(&prefix, &["reason"]), &done.json()["complete"]), ("no-evidence".into(), &false.into()));
    }
}

#[tokio::test]
async fn a_sweep_that_leaves_queries_unasked_is_not_complete() {
    // A round takes in 10,000 ended queries, so it has room to ask for 10 of the other 20.
    let (site, trino) = (Site::start().await, trino(9990, 410));
    for query in 0..10_010 {
        site.world.s3.put_aged(&format!("one/{query:06x}.{}.external-exchange-1.0/0/0_0.data", id(query)), 1, 2 * DAY);
    }
    let flags = format!("--engine trino --coordinator {}", trino.url());
    site.sweep_of("s3://lake/one", &flags).await.exits(3).says("one round cannot ask for so many");
}

#[tokio::test]
async fn a_mistyped_root_is_named_with_the_one_that_holds_the_spool() {
    let site = Site::start().await;
    task(&site, "trino/exchange", 1, 0, 1);
    let done = site.sweep_of("s3://lake/trino/exchnage", STOPPED).await.exits(0);
    done.says("nothing is in s3://lake/trino/exchnage/").says("did you mean s3://lake/trino/exchange/?");
}

#[tokio::test]
async fn an_error_from_a_trino_that_wants_no_login_does_not_get_it_the_password() {
    let logins = Arc::<Mutex<usize>>::default();
    let seen = logins.clone();
    let answer = move |request: Request| {
        *seen.lock().unwrap() += usize::from(request.headers().contains_key("authorization"));
        let status = match request.uri().path() {
            "/v1/info" => 200,
            _ if request.headers().contains_key("x-trino-user") => 500,
            _ => 401,
        };
        std::future::ready(respond(
            status,
            "application/json",
            r#"{"coordinator": true, "starting": false}"#.to_owned(),
        ))
    };
    let (site, trino) = (Site::start().await, Server::start(answer).unwrap());
    let mut command = site.command(ROOTS, &format!("--engine trino --coordinator {}", trino.url()));
    run(command.env("SCRATCH_REAPER_USER", "reaper").env("SCRATCH_REAPER_PASSWORD", "secret"))
        .await
        .exits(3)
        .says("500");
    assert_eq!(*logins.lock().unwrap(), 0);
}
