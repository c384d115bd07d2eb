//! What goes wrong is named, and sets the exit status.

use scratch_reaper::domain::time::{DAY, HOUR};

use super::*;
use crate::support::impala::SPILL_FILE_BYTES;
use crate::support::tap::{Refusal, Stage};

mod settings;

#[tokio::test]
async fn a_coordinator_that_does_not_answer_is_named_and_the_census_frees_nothing() {
    let site = Site::start().await;
    site.world.impala.coordinator("coordinator-2").unwrap().stop_answering().await;
    let (ended, dead) = (site.ended(&site.executor, DAY), site.ended(&site.outsider("dead"), DAY));
    let done = site.sweep("ASK --dead-host dead --delete --json").await.exits(3).says("coordinator-2");
    assert_eq!(done.json()["complete"], false);
    assert!(done.entry(&ended, &["evidence"]).contains("coordinator-2"));
    assert_eq!(site.left([&ended, &dead]), [2, 0]);
}

#[tokio::test]
async fn a_refused_key_exits_3_and_counts_as_not_freed_while_the_rest_goes() {
    let site = Site::start().await;
    let (stuck, other) = (site.ended(&site.executor, HOUR), site.ended(&site.executor, HOUR));
    let key = site.world.s3.keys(&stuck).remove(0);
    site.world.s3.refuse_keys(move |asked| (asked == key).then_some("AccessDenied"));
    let done = site.sweep("ASK --delete --json").await.exits(3).says("AccessDenied");
    assert_eq!((site.left([&stuck, &other]), done.err.lines().count()), ([1, 0], 2));
    assert_eq!(done.json()["freed_bytes"], 3 * SPILL_FILE_BYTES);
    assert_eq!([done.entry(&stuck, &["outcome"]), done.entry(&other, &["outcome"])], ["partly-deleted", "deleted"]);
    assert!(done.entry(&stuck, &["error"]).contains("AccessDenied"));
}

#[tokio::test]
async fn an_expired_login_a_wrong_region_and_a_missing_bucket_each_get_one_line_and_exit_1() {
    let site = Site::start().await;
    for (status, code, cause) in [
        (400, "ExpiredToken", "log in again"),
        (301, "PermanentRedirect", "AWS_REGION"),
        (404, "NoSuchBucket", "does not exist"),
    ] {
        site.world.s3.tap.clear_hooks();
        site.world.s3.tap.refuse(Stage::Before, "", usize::MAX, Refusal::new(status, code));
        let done = site.sweep("ASK --delete").await.exits(1).says(cause);
        assert_eq!((done.out.as_str(), done.err.lines().count()), ("", 1), "{}", done.err);
    }
}

#[tokio::test]
async fn uploads_that_may_not_be_listed_are_a_warning_and_the_rest_goes() {
    let site = Site::start().await;
    let prefix = site.ended(&site.executor, HOUR);
    site.world.s3.tap.refuse(Stage::Before, "ListMultipartUploads", usize::MAX, Refusal::new(403, "AccessDenied"));
    site.sweep("ASK --delete").await.exits(0).says("s3:ListBucketMultipartUploads");
    assert_eq!(site.left([&prefix]), [0]);
}

#[tokio::test]
async fn a_login_is_sent_and_never_shown_whatever_rust_log_says() {
    let site = Site::start().await;
    site.world.impala.require_login("me", "hunter2");
    site.ended(&site.executor, HOUR);
    site.sweep("ASK").await.exits(3).says("SCRATCH_REAPER_PASSWORD");
    let login = [("SCRATCH_REAPER_USER", "me"), ("SCRATCH_REAPER_PASSWORD", "hunter2")];
    let in_url = format!("--coordinator={}", site.coordinator.url().replace("://", "://me:hunter2@"));
    for (flags, variables) in [("ASK", &login[..]), (&in_url, &[])] {
        let mut command = site.command(SCRATCH_DIRS, flags);
        let done = run(command.envs(variables.iter().copied()).env("RUST_LOG", "trace,aws_smithy_runtime=trace")).await;
        let done = done.exits(0);
        let shown = format!("{}{}", done.out, done.err);
        // The password, the Basic login that holds it, and what only the SDK would log.
        assert!(["hunter2", "bWU6aHVudGVyMg", "amz"].iter().all(|secret| !shown.contains(secret)), "{shown}");
    }
}

#[tokio::test]
async fn a_closed_pipe_neither_panics_nor_changes_the_status() {
    let site = Site::start().await;
    site.ended(&site.executor, HOUR);
    for (flags, status) in [("ASK", 0), ("ASK --json", 0), ("ASK --dead-host nobody", 0), ("", 2)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        run(site.command(SCRATCH_DIRS, flags).stdout(writer.try_clone().unwrap()).stderr(writer)).await.exits(status);
    }
}
