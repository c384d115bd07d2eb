//! `status`, `explain` and `history`.

use scratch_reaper::domain::heartbeat::{Heartbeat, Member, Round};
use scratch_reaper::domain::liveness::Liveness;
use scratch_reaper::domain::time::{At, HOUR, MINUTE, after};
use scratch_reaper::job::clock::Clock;
use scratch_reaper::ledger::update;
use serde_json::json;

use super::fixture::Site;
use crate::support::ROOT;
use crate::support::impala::SPILL_FILE_BYTES;
use crate::support::tap::{Refusal, Stage};

#[tokio::test]
async fn a_dry_run_can_be_judged_and_then_shows_what_it_deletes() {
    let mut site = Site::deployed(9).await;
    let (ended, running) = (site.leak(192), site.coordinator.start_query());
    let crashed = site.world.impala.executor("e2").unwrap();
    site.executor.spill(&running, 320);
    crashed.spill(&running, 96);
    site.world.s3.put(&format!("{ROOT}README"), 100);
    site.minutes(1).await;
    crashed.crash().await;
    site.minutes(6).await;
    let fresh = site.leak(1);
    site.catch_up().await;

    let status = site.json(&["status"]).await;
    assert_eq!((&status["mode"], &status["census"]["complete"]), (&json!("dry-run"), &json!(true)));
    assert_eq!(status["by_reason"]["query-running"]["bytes"], 416 * SPILL_FILE_BYTES);
    assert_eq!(
        status["by_reason"]["recently-written"],
        json!({"prefixes": 1, "objects": 0, "bytes": 0, "unmeasured": 1})
    );
    assert_eq!(status["would_free"]["last_7_days"]["bytes"], 192 * SPILL_FILE_BYTES);
    assert_eq!(status["freed"]["last_7_days"]["bytes"], 0);
    let screen = ["would delete: query-ended 1 3.0 GiB", "recently-written 1 unknown", "1 silent: e2", "1 foreign key"];
    site.run(&["status"]).await.says(0, &screen).says(0, &["$0.023 a GB-month", "none contradicted"]);

    site.run(&["explain", &ended]).await.says(
        0,
        &[", query-ended:", "never seen running; the only coordinator, c1:27000, denied it twice", "would delete"],
    );
    site.run(&["explain", &running]).await.says(0, &[", query-running: 2 prefixes", "c1:27000 listed"]);
    site.run(&["explain", &fresh]).await.says(0, &["judged again at", "only events have shown it"]);
    site.run(&["explain", "E2:27000"]).await.says(0, &["host e2", "It is silent"]);
    site.run(&["explain", &crashed.id()]).await.says(0, &["daemon", "query-running"]);
    site.run(&["explain", &format!("s3a://lake/{ROOT}README")]).await.says(0, &["never deleted"]);
    site.run(&["explain", &site.world.impala.new_id()]).await.says(0, &["knows no scratch of it"]);
    site.run(&["explain", &ended[..30]]).await.says(1, &["cut off", &ended]);

    let key = site.world.s3.keys(&site.executor.prefix(&ended)).remove(0);
    site.set("MODE", "delete");
    site.catch_up().await;
    assert!(!site.world.s3.has(&key));
    let gone = site.json(&["explain", &format!("s3://lake/{key}")]).await;
    assert_eq!((&gone["prefixes"], &gone["records"][0]["act"]), (&json!([]), &json!("delete")));
    site.run(&["explain", &ended]).await.says(0, &["HISTORY: deleted, query-ended"]);
    site.run(&["history"]).await.says(0, &["deleted query-ended 3.0 GiB 192", "would delete", "2 records"]);
    let priced = site.json(&["status", "--price", "$2"]).await;
    assert_eq!(priced["freed"]["last_7_days"]["dollars_a_month"], 6.0);
}

#[tokio::test]
async fn history_is_filtered_by_time_host_query_and_reason() {
    let site = Site::deleting(12).await;
    let first = site.leak(1);
    let outsider = site.world.impala.outsider("e10").unwrap();
    site.world.s3.put_aged(&(outsider.prefix(&site.world.impala.new_id()) + "file"), 5, 25 * HOUR);
    site.minutes(6).await;
    let (between, second) = (format!("{:.0}", site.clock.now()), site.leak(1));
    site.catch_up().await;

    let hosts = async |filter: &[&str]| {
        let history = site.json(&[&["history"], filter].concat()).await;
        let records = history["records"].as_array().unwrap().iter();
        records.map(|record| record["host"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(hosts(&[]).await, ["e1", "e1", "e10"]);
    assert_eq!(hosts(&["--host", "E1.example.com"]).await, ["e1", "e1"]);
    assert_eq!(hosts(&["--reason", "orphaned"]).await, ["e10"]);
    assert_eq!(hosts(&["--query", &first.to_uppercase().replace(':', "_")]).await, ["e1"]);
    assert_eq!(hosts(&["--until", &between]).await, ["e1", "e10"]);
    assert_eq!(hosts(&["--since", "2d", "--until", "1d"]).await, [""; 0]);
    let newest = site.json(&["history", "--limit", "1", "--since", "1h"]).await;
    assert_eq!((&newest["records"][0]["query"], &newest["more"]), (&json!(second), &json!(true)));
    assert_eq!(site.json(&["history", "--limit", "3"]).await["more"], false);

    site.run(&["history", "--query", &first[..20]]).await.says(2, &["no whole query id"]);
    site.run(&["history", "--since", "1h", "--until", "2h"]).await.says(2, &["swap them"]);
    site.run(&["history", "--reason", "held"]).await.says(2, &["query-ended"]);
}

#[tokio::test]
async fn a_mute_coordinator_and_a_contradicted_verdict_are_named() {
    let site = Site::deployed(14).await;
    let condemned = site.leak(1);
    site.minutes(6).await;
    site.coordinator.list_query(&condemned, "RUNNING");
    site.minutes(1).await;
    site.coordinator.tap.refuse(Stage::Before, "/queries", usize::MAX, Refusal::new(401, "no"));
    let waiting = site.leak(1);
    site.catch_up().await;

    site.run(&["status"]).await.says(0, &["INCOMPLETE: waiting for c1:27000", "401", "1 CONTRADICTED", &condemned]);
    site.run(&["explain", &condemned]).await.says(0, &["CONTRADICTED", "HISTORY: would delete"]);
    site.run(&["explain", &waiting]).await.says(0, &[", no-evidence:", "401", "or is retired"]);
}

#[tokio::test]
async fn status_fits_one_screen_with_five_thousand_hosts_and_obeys_no_key() {
    let site = Site::deployed(0).await;
    let name = site.executor.prefix(&site.world.impala.new_id());
    for number in 0..40 {
        site.world.s3.put(&(name.replace("/e1/", &format!("/\u{202e}{number}{}/", "x".repeat(200))) + "f"), number);
    }
    site.catch_up().await;
    let member = |host: String| Member { id: Some(host.clone()), host, ..Member::default() };
    let daemon = Member { id: Some(site.coordinator.id()), ..member("c1".into()) };
    let executors = (0..5000).map(|number| member(format!("executor-{number}.impala.example.com")));
    let views = [executors.collect(), vec![daemon.clone()], vec![daemon.clone()]];
    let crowd = async |liveness: &mut Liveness| {
        for (view, round) in views.clone().into_iter().zip(0..) {
            let heartbeat = Heartbeat { daemon: daemon.clone(), view: Some(view.into()), ..Heartbeat::default() };
            let at = after(site.clock.now(), round * 3 * MINUTE);
            liveness.observe_poll(
                &Round { heartbeats: vec![heartbeat], ..Round::default() },
                at,
                at,
                &Default::default(),
            );
        }
        Ok(())
    };
    update(&site.world.ledger(), crowd).await.unwrap();

    let status = site.run(&["status"]).await;
    status.says(0, &["5,001 silent", "35 other hosts"]);
    assert!(status.out.lines().count() <= 30 && status.out.lines().all(|line| line.chars().count() <= 120));
    assert!(!status.out.contains('\u{202e}'));
}

#[tokio::test]
async fn a_table_that_is_new_missing_or_misnamed_is_explained() {
    let site = Site::deployed(0).await;
    site.run(&["status"]).await.says(1, &["no sweep has written", "try again"]);
    site.run(&["history", "--table", "other"]).await.says(1, &["does not exist"]);
    site.run(&["explain", "e1", "--table", ""]).await.says(2, &["TableName"]);
}

#[tokio::test]
async fn explain_says_when_a_deleted_query_last_ran_and_who_denied_it_and_what_a_kept_one_lacks() {
    let site = Site::deleting(8).await;
    let (ended, stranger) = (site.coordinator.start_query(), site.world.impala.new_id());
    site.executor.spill(&ended, 1);
    site.world.impala.outsider("theirs").unwrap().spill(&stranger, 1);
    site.minutes(2).await;
    let last_running = At(site.clock.now());
    site.coordinator.end_query(&ended);
    site.catch_up().await;

    let why = format!("its query was last seen running at {last_running}; its coordinator c1:27000 denied it twice");
    site.run(&["explain", &ended]).await.says(0, &["HISTORY: deleted, query-ended", &why]);
    let evidence = &site.json(&["explain", &ended]).await["records"][0]["evidence"];
    assert!(evidence.as_str().unwrap().starts_with(&why), "{evidence}");
    site.run(&["explain", &stranger]).await.says(0, &[", no-evidence:", "it waits for the orphan age"]);
}
