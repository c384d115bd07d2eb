//! `doctor` catches each fault that it names.

use std::process::Command;
use std::sync::atomic::Ordering;

use scratch_reaper::domain::time::MINUTE;
use scratch_reaper::job::clock::Clock;

use super::fixture::{Ran, Site, finish};
use crate::support::tap::{Refusal, Stage};
use crate::support::{ROOT, SCRATCH_DIRS};

mod canary;

const DOCTOR: &[&str] = &["doctor", "--json"];

/// Asserts that this check has this outcome, with a fix, and with these words in what it found or in the fix.
#[track_caller]
pub fn assert_caught(ran: &Ran, name: &str, outcome: &str, words: &str) {
    let report = ran.json();
    let fits = |check: &serde_json::Value| {
        check["name"] == name
            && check["outcome"] == outcome
            && check["fix"].is_string()
            && check.to_string().contains(words)
    };
    assert!(report["checks"].as_array().unwrap().iter().any(fits), "no {outcome} of {name} with `{words}`: {report:#}");
    assert!(outcome != "fail" || ran.code == 3 && report["healthy"] == false);
}

/// Asserts that `status --json` has one finding of this kind, with these words in its cause or its fix.
pub async fn assert_found(site: &Site, kind: &str, words: &str) -> serde_json::Value {
    let findings = site.json(&["status"]).await["findings"].take();
    let of_kind = Vec::from_iter(findings.as_array().unwrap().iter().filter(|finding| finding["kind"] == kind));
    let [found] = of_kind[..] else { panic!("not one {kind}: {findings:#}") };
    assert_eq!(Vec::from_iter(found.as_object().unwrap().keys()), ["cause", "fix", "kind", "since", "site"]);
    assert!(found["site"] == "default" && found.to_string().contains(words), "{found:#}");
    found.clone()
}

fn before_deploying(site: &Site, arguments: &[&str]) -> Command {
    let mut command = site.command(&[&["doctor"], arguments].concat());
    command.env_remove("SCRATCH_REAPER_TABLE");
    command
}

async fn preflight(site: &Site) -> Ran {
    finish(before_deploying(site, &[SCRATCH_DIRS, "--coordinator", &site.coordinator.url(), "--json"])).await
}

#[tokio::test]
async fn a_healthy_stack_passes_and_the_doctor_only_reads() {
    let site = Site::deployed(2).await;
    site.minutes(1).await;
    site.leak(1);
    site.catch_up().await;
    assert_caught(&site.run(DOCTOR).await, "events-on", "fail", "events enable");
    site.run(&["doctor"]).await.says(3, &["FAIL events-on", "1 failure"]);
    site.run(&["events", "enable", "--yes"]).await.says(0, &[]);

    assert_eq!(site.json(&["status"]).await["findings"], serde_json::json!([]));

    let taps = [&site.world.s3.tap, &site.world.dynamo.tap];
    taps.iter().for_each(|tap| tap.reset_counts());
    let ran = site.run(&["doctor", "--coordinator", &site.coordinator.url()]).await;
    ran.says(0, &["0 failures, 0 warnings", "only a delete can prove", "ok events-arriving", "ok scratch-dirs"]);
    let reads = |operation: &String| ["Get", "List", "Query"].iter().any(|verb| operation.starts_with(verb));
    assert!(taps.iter().all(|tap| tap.counts().keys().all(reads)));
}

#[tokio::test]
async fn before_deploying_it_needs_only_a_coordinator() {
    let site = Site::deployed(0).await;
    site.leak(1);
    let ran = finish(before_deploying(&site, &["--coordinator", &site.coordinator.url()])).await;
    ran.says(0, &["0 failures, 0 warnings", "spills to s3://lake/scratch/impala-scratch/", "c1:27000"]);
    assert_eq!(site.world.dynamo.tap.count(""), 0);
    finish(before_deploying(&site, &[])).await.says(2, &["nothing to check"]);
}

#[tokio::test]
async fn credentials_region_bucket_and_rights_are_told_apart() {
    let site = Site::running(&[]).await;
    for (status, code, name, words) in [
        (400, "ExpiredToken", "credentials", "log in again"),
        (403, "InvalidAccessKeyId", "credentials", "AWS_PROFILE"),
        (301, "PermanentRedirect", "region", "in another region"),
        (404, "NoSuchBucket", "bucket", "check its name"),
        (403, "AccessDenied", "rights", "s3:ListBucket"),
    ] {
        site.world.s3.tap.clear_hooks();
        site.world.s3.tap.refuse(Stage::Before, "ListObjectsV2", usize::MAX, Refusal::new(status, code));
        assert_caught(&preflight(&site).await, name, "fail", words);
        assert_caught(&site.run(DOCTOR).await, name, "fail", words);
    }
    site.world.s3.tap.clear_hooks();
    site.world.s3.tap.refuse(Stage::Before, "ListMultipartUploads", 1, Refusal::new(403, "AccessDenied"));
    assert_caught(&preflight(&site).await, "rights", "warn", "s3:ListBucketMultipartUploads");

    for (variable, name) in [("AWS_ACCESS_KEY_ID", "credentials"), ("AWS_REGION", "region")] {
        let mut command = site.command(DOCTOR);
        command.env_remove(variable);
        assert_caught(&finish(command).await, name, "fail", "set AWS_");
    }
    assert_caught(&site.run(&["doctor", "--json", "--table", "other"]).await, "table", "fail", "does not exist");
}

#[tokio::test]
async fn kept_versions_object_lock_dead_letters_and_a_pause_are_caught() {
    let site = Site::running(&[("KEEP_VERSIONS", "true")]).await;
    site.world.s3.enable_object_lock();
    site.dead_letters.store(3, Ordering::SeqCst);
    site.run(&["pause"]).await.says(0, &[]);
    let ran = site.run(DOCTOR).await;
    assert_caught(&ran, "versioning", "warn", "frees nothing");
    assert_caught(&ran, "object-lock", "warn", "without Object Lock");
    assert_caught(&ran, "dead-letters", "fail", "3 events");
    assert_caught(&ran, "sweep", "warn", "resume");
}

#[tokio::test]
async fn a_sweep_and_a_poll_that_never_came_or_have_stopped_are_caught() {
    let site = Site::deployed(20).await;
    assert_caught(&site.run(DOCTOR).await, "sweep", "fail", "no sweep has written");
    site.minutes(1).await;
    let ran = site.run(DOCTOR).await;
    assert_caught(&ran, "sweep", "fail", "SweepFunction");
    assert_caught(&ran, "poll", "fail", "PollFunction");
    site.run(&["status"]).await.says(0, &["(LATE)"]);
    assert_found(&site, "no-poll", "PollFunction").await;
    assert_found(&site, "no-sweep", "SweepFunction").await;
}

#[tokio::test]
async fn events_that_do_not_arrive_are_caught_once_a_scan_finds_their_scratch() {
    let mut site = Site::deployed(9).await;
    site.set("SCAN_INTERVAL", "7m");
    site.minutes(1).await;
    site.clock.advance(MINUTE / 2);
    site.executor.spill(&site.coordinator.start_query(), 1);
    site.world.s3.take_events();
    site.catch_up().await;
    assert_caught(&site.run(DOCTOR).await, "events-arriving", "fail", "only a scan found");
    site.run(&["events", "enable", "--yes"]).await.says(0, &[]);
    site.run(&["doctor"]).await.says(0, &["? events-arriving"]);
}

#[tokio::test]
async fn deletes_that_the_sweeper_may_not_make_are_caught() {
    let site = Site::deleting(7).await;
    let query = site.leak(1);
    site.world.s3.refuse_keys(|_| Some("AccessDenied"));
    site.catch_up().await;
    assert_caught(&site.run(DOCTOR).await, "deletes", "fail", "s3:DeleteObject");
    site.run(&["status"]).await.says(0, &["PROBLEMS", "AccessDenied"]);
    assert_found(&site, "failing-deletes", "AccessDenied").await;
    site.run(&["explain", &query]).await.says(0, &["failed, and the next is at", "left unfinished"]);
}

#[tokio::test]
async fn a_coordinator_that_does_not_answer_for_itself_is_caught() {
    let site = Site::deployed(0).await;
    site.world.impala.coordinator("c2").unwrap().stop_answering().await;
    site.catch_up().await;
    assert_caught(&preflight(&site).await, "coordinators", "fail", "c2:27000");
    assert_caught(&site.run(DOCTOR).await, "census", "fail", "retire c2:27000");
}

#[tokio::test]
async fn heartbeats_that_never_came_have_stopped_or_carry_trouble_are_caught() {
    let mut site = Site::deployed(6).await;
    site.set("COORDINATORS", "");
    site.minutes(1).await;
    assert_caught(&site.run(DOCTOR).await, "heartbeats", "fail", "no heartbeat has come");
    assert_found(&site, "no-heartbeat", "no heartbeat has come").await;
    let beat = async |url: String| site.run(&["heartbeat", "--once", "--daemon", &url]).await;
    beat(site.executor.url()).await.says(0, &[]);
    site.catch_up().await;
    assert_caught(&site.run(DOCTOR).await, "heartbeats", "fail", "the last heartbeat was read");

    beat(site.coordinator.url()).await.says(0, &[]);
    site.catch_up().await;
    assert_caught(&site.run(DOCTOR).await, "heartbeats", "warn", "e1:27000");
    site.world.impala.require_login("user", "password");
    beat(site.coordinator.url()).await.says(1, &["401"]);
    site.catch_up().await;
    assert_caught(&site.run(DOCTOR).await, "heartbeats", "fail", "401");
    assert_found(&site, "agent-trouble", "401").await;
}

#[tokio::test]
async fn a_root_that_the_cluster_does_not_spill_to_is_caught() {
    let site = Site::running(&[("PATH", "elsewhere")]).await;
    assert_caught(&site.run(DOCTOR).await, "scratch-dirs", "fail", "ScratchPath=scratch");
    assert_found(&site, "wrong-cluster", "ScratchPath=scratch").await;
    assert_caught(&site.run(&["doctor", "--json", "s3a://lake/third"]).await, "scratch-dirs", "fail", "you named");
    let command =
        before_deploying(&site, &["s3a://lake/elsewhere", "--coordinator", &site.coordinator.url(), "--json"]);
    assert_caught(&finish(command).await, "scratch-dirs", "fail", "ScratchPath=scratch");
    site.world.s3.put(&format!("{ROOT}notes.txt"), 1);
    assert_caught(&preflight(&site).await, "layout", "warn", "notes.txt");
}

#[tokio::test]
async fn another_cluster_on_the_path_is_caught_until_an_operator_resumes() {
    let site = Site::deployed(7).await;
    let (outsider, query) = (site.world.impala.outsider("theirs").unwrap(), site.world.impala.new_id());
    outsider.spill(&query, 1);
    site.minutes(2).await;
    assert_caught(&preflight(&site).await, "other-cluster", "warn", "theirs");
    assert_caught(&site.run(DOCTOR).await, "other-cluster", "warn", "theirs");
    site.clock.advance(MINUTE / 2);
    outsider.spill(&query, 1);
    site.catch_up().await;
    assert_caught(&site.run(DOCTOR).await, "other-cluster", "fail", "theirs");
    assert_found(&site, "unknown-writer", "theirs").await;
    site.run(&["status"]).await.says(0, &["UNLISTED theirs"]);
    site.run(&["resume"]).await.says(0, &["`orphaned` applies again"]);
    site.run(&["doctor"]).await.says(3, &["ok other-cluster"]);
}

#[tokio::test]
async fn a_pause_for_a_contradicted_verdict_is_caught() {
    let site = Site::deleting(8).await;
    let query = site.leak(1);
    site.minutes(6).await;
    site.coordinator.list_query(&query, "RUNNING");
    site.catch_up().await;
    assert_caught(&site.run(DOCTOR).await, "verdicts", "fail", &query);
    assert_found(&site, "contradicted-verdict", &query).await;
    site.run(&["resume"]).await.says(0, &["had paused itself", &query]);
}

#[tokio::test]
async fn a_verdict_that_was_contradicted_in_a_dry_run_is_a_warning() {
    let site = Site::deployed(8).await;
    let query = site.leak(1);
    site.minutes(6).await;
    site.coordinator.list_query(&query, "RUNNING");
    site.catch_up().await;
    assert_caught(&site.run(DOCTOR).await, "verdicts", "warn", &query);
}

#[tokio::test]
async fn a_lost_event_is_a_warning_while_others_come() {
    let mut site = Site::deployed(9).await;
    site.set("SCAN_INTERVAL", "7m");
    site.minutes(1).await;
    site.clock.advance(MINUTE / 2);
    let query = site.coordinator.start_query();
    site.executor.spill(&query, 1);
    site.world.s3.take_events();
    site.minutes(1).await;
    site.coordinator.spill(&query, 1);
    site.catch_up().await;
    assert_caught(&site.run(DOCTOR).await, "events-arriving", "warn", "though others came");
}

#[tokio::test]
async fn a_missing_notification_is_caught() {
    let site = Site::running(&[("EVENTS", "notification")]).await;
    assert_caught(&site.run(DOCTOR).await, "events-on", "fail", "no notification");
}

#[tokio::test]
async fn listings_that_the_sweeper_may_not_make_are_caught() {
    for (listing, outcome, right) in
        [("ListMultipartUploads", "warn", "s3:ListBucketMultipartUploads"), ("ListObjectsV2", "fail", "s3:ListBucket")]
    {
        let site = Site::deployed(0).await;
        site.world.s3.tap.refuse(Stage::Before, listing, usize::MAX, Refusal::new(403, "AccessDenied"));
        site.catch_up().await;
        site.world.s3.tap.clear_hooks();
        assert_caught(&site.run(DOCTOR).await, "sweep", outcome, right);
    }
}

#[tokio::test]
async fn a_row_in_a_newer_format_is_caught() {
    let site = Site::deployed(0).await;
    let prefix = site.executor.prefix(&site.leak(1));
    site.catch_up().await;
    let mut row = site.world.dynamo.items().await.unwrap().into_iter().find(|item| item["sk"]["S"] == prefix).unwrap();
    row["v"]["N"] = "2".into();
    site.world.dynamo.put(row).await.unwrap();
    assert_caught(&site.run(DOCTOR).await, "sweep", "fail", &prefix);
    assert_found(&site, "unreadable-items", &prefix).await;
}

#[tokio::test]
async fn before_deploying_it_warns_that_no_region_is_set() {
    let site = Site::deployed(0).await;
    let mut command = before_deploying(&site, &[SCRATCH_DIRS, "--json"]);
    command.env_remove("AWS_REGION");
    assert_caught(&finish(command).await, "region", "warn", "AWS_REGION");
}

#[tokio::test]
async fn it_shows_the_timeouts_in_effect_and_a_path_that_ends_in_impalas_directory() {
    let site = Site::running(&[("PATH", "scratch/impala-scratch"), ("ORPHAN_AGE", "90m")]).await;
    assert_caught(&site.run(DOCTOR).await, "sweep", "warn", "ScratchPath ends in impala-scratch");
    site.run(&["doctor"]).await.says(3, &["QueryGrace 5m, HostTimeout 15m, OrphanAge 1h 30m"]);
}

#[tokio::test]
async fn a_stack_in_another_region_than_its_bucket_is_told_to_move() {
    let site = Site::deployed(0).await;
    site.world.s3.tap.refuse(Stage::Before, "", usize::MAX, Refusal::new(301, "PermanentRedirect"));
    site.catch_up().await;
    let ran = site.run(DOCTOR).await;
    for name in ["region", "sweep"] {
        assert_caught(&ran, name, "fail", "deploy it in the bucket's region");
    }
}

#[tokio::test]
async fn before_deploying_it_refuses_an_access_points_alias() {
    let site = Site::deployed(0).await;
    let ran = finish(before_deploying(&site, &["s3a://spill-0a1b-s3alias/scratch", "--json"])).await;
    assert_caught(&ran, "bucket", "fail", "alias of an access point");
}

#[tokio::test]
async fn the_defaults_of_an_earlier_release_are_named_with_the_line_to_deploy() {
    let both = Site::running(&[("ORPHAN_AGE", "6h"), ("CLUSTER_TIMEOUT", "24h")]).await.run(&["doctor"]).await;
    let line = r#"`sam deploy --parameter-overrides 'OrphanAge=""' 'ClusterTimeout=""'`"#;
    both.says(3, &["WARN timeouts", "OrphanAge and ClusterTimeout as in an earlier release", line]);
    let one = Site::running(&[("ORPHAN_AGE", "6h")]).await.run(&["doctor"]).await;
    one.says(3, &[r#"`sam deploy --parameter-overrides 'OrphanAge=""'`"#]);
    // The template passes an empty value for each timeout that is not chosen.
    let empty = ["QUERY_GRACE", "HOST_TIMEOUT", "ORPHAN_AGE", "CLUSTER_TIMEOUT"].map(|name| (name, ""));
    let none = Site::running(&empty).await.run(&["doctor"]).await;
    none.says(3, &["ok timeouts QueryGrace 5m, HostTimeout 15m, OrphanAge 1d, ClusterTimeout 7d"]);
}

#[tokio::test]
async fn a_refused_login_is_one_finding_that_dates_from_the_first_sweep_to_meet_it() {
    let site = Site::deployed(9).await;
    site.minutes(2).await;
    site.world.impala.require_login("reaper", "rotated");
    site.minutes(1).await;
    let began = site.clock.now();
    site.catch_up().await;
    let found = assert_found(&site, "census-incomplete", "401").await;
    assert_eq!(found["since"], serde_json::json!(began));
    assert_eq!(site.json(&["status"]).await["findings"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_pause_at_the_daily_limit_is_a_finding_and_an_operators_is_none() {
    let mut site = Site::deleting(7).await;
    site.set("MAX_DELETE_BYTES", "1MiB");
    site.leak(1);
    site.catch_up().await;
    assert_caught(&site.run(DOCTOR).await, "sweep", "fail", "paused itself");
    assert_found(&site, "delete-limit", "scratch-reaper resume").await;

    let paused = Site::running(&[]).await;
    paused.run(&["pause"]).await.says(0, &[]);
    assert_eq!(paused.json(&["status"]).await["findings"], serde_json::json!([]));
}

#[tokio::test]
async fn a_scan_interval_that_its_cost_has_stretched_is_shown() {
    let site = Site::deployed(0).await;
    site.world.s3.set_page_size(1);
    site.executor.spill(&site.coordinator.start_query(), 70);
    site.catch_up().await;
    site.run(&["doctor"]).await.says(3, &["ScanInterval 1h (stretched to "]);
}
