//! Ctrl-C, SIGTERM and `--every`.

use std::io::{BufRead, BufReader};

use scratch_reaper::domain::time::HOUR;

use super::*;
use crate::support::impala::SPILL_FILE_BYTES;
use crate::support::send;
use crate::support::tap::{Call, Refusal, Stage};

/// Sends SIGINT, and waits until the command says that it has taken it.
async fn interrupt(child: &mut Child) {
    send("INT", child);
    let mut log = BufReader::with_capacity(1, child.stderr.take().unwrap());
    let read = move || {
        let mut line = String::new();
        log.read_line(&mut line).unwrap();
        assert!(line.contains("stopping"), "{line}");
        log.into_inner()
    };
    child.stderr = Some(tokio::task::spawn_blocking(read).await.unwrap());
}

#[tokio::test]
async fn ctrl_c_reports_what_went_and_a_second_run_finishes_the_job() {
    let site = Site::start().await;
    let query = site.world.impala.new_id();
    site.executor.spill(&query, 300);
    site.world.s3.backdate(ROOT, HOUR);
    let mut delete = site.world.s3.tap.barrier(|call| call.is(Stage::Before, "Delete"));
    let mut child = site.command(SCRATCH_DIRS, "ASK --delete --json --max-delete-rate 5").spawn().unwrap();
    delete.reached().await;
    interrupt(&mut child).await;
    drop(delete);
    let done = finish(child).await.exits(3).says("run it again");
    let [left] = site.left([ROOT]);
    assert!((1..300).contains(&left), "{left}");
    assert_eq!(done.json()["freed_bytes"], (300 - left as u64) * SPILL_FILE_BYTES);
    assert_eq!(done.entry(&site.executor.prefix(&query), &["outcome"]), "partly-deleted");
    site.sweep("ASK --delete").await.exits(0);
    assert_eq!(site.left([ROOT]), [0]);
}

#[tokio::test]
async fn a_signal_during_the_scan_exits_1_without_waiting_for_the_store() {
    let site = Site::start().await;
    site.ended(&site.executor, HOUR);
    let mut scan = site.world.s3.tap.barrier(|call| call.is(Stage::Before, "ListObject"));
    let child = site.command(SCRATCH_DIRS, "ASK --delete").spawn().unwrap();
    scan.reached().await;
    send("TERM", &child);
    finish(child).await.exits(1).says("nothing was deleted");
    assert_eq!(site.left([ROOT]), [2]);
}

#[tokio::test]
async fn a_second_ctrl_c_ends_at_once() {
    let site = Site::start().await;
    site.ended(&site.executor, HOUR);
    let mut delete = site.world.s3.tap.barrier(|call| call.is(Stage::Before, "Delete"));
    let mut child = site.command(SCRATCH_DIRS, "ASK --delete").spawn().unwrap();
    delete.reached().await;
    interrupt(&mut child).await;
    send("INT", &child);
    finish(child).await.exits(130);
}

#[tokio::test]
async fn every_survives_failing_rounds_logs_them_once_and_ends_cleanly() {
    let site = Site::start().await;
    let (ended, running) = (site.ended(&site.executor, HOUR), site.running(HOUR));
    let tap = &site.world.s3.tap;
    tap.refuse(Stage::Before, "ListMultipartUploads", 2, Refusal::new(400, "ExpiredToken"));
    let counts = tap.clone();
    // The round that deletes lists the uploads before it does, so this holds the one after it.
    let mut next_round =
        tap.barrier(move |call| counts.count("Delete") > 0 && call.is(Stage::Before, "ListMultipartUploads"));
    let child = site.command(SCRATCH_DIRS, "ASK --delete --every 1s").spawn().unwrap();
    next_round.reached().await;
    send("TERM", &child);
    let done = finish(child).await.exits(0).says("freed 32.0 MiB");
    assert_eq!((done.err.matches("log in again").count(), done.out.as_str()), (1, ""), "{}", done.err);
    assert_eq!(site.left([&ended, &running]), [0, 2]);
}

#[tokio::test]
async fn every_remembers_a_coordinator_that_a_new_sweep_would_not_know_of() {
    let site = Site::start().await;
    let second = site.world.impala.coordinator("coordinator-2").unwrap();
    let needed = site.spill(&site.executor, &second.start_query(), HOUR);
    // Each round polls before its scan and after it.
    let scan_of_round = |round: usize| {
        let asked = site.coordinator.tap.clone();
        let is_scan = move |call: &Call| asked.count("/queries") >= 2 * round - 1 && call.is(Stage::Before, "List");
        site.world.s3.tap.barrier(is_scan)
    };
    let mut scan = scan_of_round(2);
    let child = site.command(SCRATCH_DIRS, "ASK --delete --every 1s").spawn().unwrap();
    scan.reached().await;
    second.leave_views();
    second.stop_answering().await;
    let mut later_scan = scan_of_round(5);
    drop(scan);
    later_scan.reached().await;
    send("TERM", &child);
    finish(child).await.exits(0);
    drop(later_scan);
    assert_eq!(site.left([&needed]), [2]);
    site.sweep("ASK --delete").await.exits(0);
    assert_eq!(site.left([&needed]), [0]);
}
