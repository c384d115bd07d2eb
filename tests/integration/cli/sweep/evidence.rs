//! Each source of evidence frees what it covers, and no more.

use std::io::Write;

use scratch_reaper::domain::time::{DAY, HOUR, MINUTE};

use super::*;
use crate::support::tap::Stage;

#[tokio::test]
async fn a_census_frees_ended_queries_and_keeps_running_fresh_and_foreign_ones() {
    let site = Site::start().await;
    let second = site.world.impala.coordinator("coordinator-2").unwrap();
    let (ended, fresh) = (site.ended(&site.executor, HOUR), site.ended(&site.executor, MINUTE));
    let (running, elsewhere) = (site.running(DAY), site.spill(&site.executor, &second.start_query(), DAY));
    let foreign = format!("{ROOT}backup/dump.gz");
    site.world.s3.put_aged(&foreign, 1, DAY);
    site.sweep("ASK").await.exits(0);
    assert_eq!(site.world.s3.tap.count("Delete"), 0);
    site.sweep("ASK --delete").await.exits(0);
    assert_eq!(site.left([&ended, &fresh, &running, &elsewhere, &foreign]), [0, 2, 2, 2, 1]);
    site.sweep("ASK --delete --query-grace 30s").await.exits(0);
    assert_eq!(site.left([&fresh, &running]), [0, 2]);
}

#[tokio::test]
async fn a_query_that_only_the_second_census_lists_stays() {
    let site = Site::start().await;
    let query = site.world.impala.new_id();
    let prefix = site.spill(&site.executor, &query, HOUR);
    let mut scan = site.world.s3.tap.barrier(|call| call.is(Stage::Before, "ListObject"));
    let child = site.command(SCRATCH_DIRS, "ASK --delete").spawn().unwrap();
    scan.reached().await;
    site.coordinator.list_query(&query, "RUNNING");
    drop(scan);
    finish(child).await.exits(0);
    assert_eq!(site.left([&prefix]), [2]);
}

#[tokio::test]
async fn a_writer_that_is_no_member_waits_for_the_orphan_age() {
    let site = Site::start().await;
    let (old, young) = (site.ended(&site.outsider("a"), DAY), site.ended(&site.outsider("b"), HOUR));
    let done = site.sweep("ASK --delete --json").await.exits(0);
    assert_eq!([done.entry(&old, &["reason"]), done.entry(&young, &["reason"])], ["orphaned", "no-evidence"]);
    assert_eq!(site.left([&old, &young]), [0, 2]);
    site.sweep("ASK --delete --orphan-age 30m").await.exits(0);
    assert_eq!(site.left([&young]), [0]);
}

#[tokio::test]
async fn a_file_speaks_only_for_prefixes_last_written_an_hour_before_it_was_saved() {
    let site = Site::start().await;
    let (writer, query) = (site.outsider("a"), site.world.impala.new_id());
    let listed = site.spill(&writer, &query, DAY);
    let (before, close, after) = (
        site.ended(&writer, 3 * HOUR + MINUTE),
        site.ended(&writer, 3 * HOUR - MINUTE),
        site.ended(&writer, 90 * MINUTE),
    );
    let text = format!("\u{feff}{}\r\n", query.to_uppercase().replace(':', "_"));
    let path = site.file("ids", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), 2 * HOUR);
    site.sweep("--running ids --delete").await.exits(0);
    assert_eq!(site.left([&listed, &before, &close, &after]), [2, 0, 2, 2]);

    let mut redirected = site.command(SCRATCH_DIRS, "--running - --delete");
    run(redirected.stdin(std::fs::File::open(path).unwrap())).await.exits(0);
    assert_eq!(site.left([&listed, &close, &after]), [2, 2, 2]);

    let mut piped = site.command(SCRATCH_DIRS, "--running - --delete").stdin(Stdio::piped()).spawn().unwrap();
    piped.stdin.take().unwrap().write_all(query.as_bytes()).unwrap();
    finish(piped).await.exits(0);
    assert_eq!(site.left([&listed, &close, &after]), [2, 0, 0]);
}

#[tokio::test]
async fn a_file_that_is_dated_in_the_future_counts_as_saved_now() {
    let site = Site::start().await;
    let prefix = site.ended(&site.executor, 2 * HOUR);
    let path = site.file("ids", site.world.impala.new_id(), Duration::ZERO);
    std::fs::File::open(path).unwrap().set_modified(SystemTime::now() + DAY).unwrap();
    let evidence = site.sweep("--running ids --json").await.exits(0).entry(&prefix, &["evidence"]);
    let saved: jiff::Timestamp = evidence.rsplit(' ').next().unwrap().parse().unwrap();
    assert!(saved <= jiff::Timestamp::now(), "{evidence}");
}

#[tokio::test]
async fn a_dead_host_loses_its_scratch_and_marker_but_not_what_a_running_query_needs() {
    let site = Site::start().await;
    let dead = site.outsider("host1");
    let (old, namesake) = (site.ended(&dead, HOUR), site.ended(&site.outsider("host10"), HOUR));
    let (busy, running) = (site.world.impala.new_id(), site.spill(&dead, &site.coordinator.start_query(), HOUR));
    let fresh = site.spill(&dead, &busy, HOUR);
    site.spill(&site.executor, &busy, MINUTE);
    let emptied = format!("{ROOT}host2/");
    site.world.s3.put_aged(&emptied, 0, HOUR);
    let done = site.sweep("ASK --dead-host host1:27000 --dead-host host2/ --delete --json").await.exits(0);
    assert_eq!(site.left([&old, &namesake, &fresh, &running, &emptied]), [0, 2, 2, 2, 0]);
    assert_eq!(done.entry(&old, &["reason"]), "host-dead");
    assert_eq!(done.json()["host_markers"][0]["outcome"], "deleted");
}

#[tokio::test]
async fn a_dead_host_that_matches_nothing_is_warned_of_and_never_widened() {
    let site = Site::start().await;
    let named = site.ended(&site.outsider("Host1.example.com"), HOUR);
    for name in ["Host1", "host1.example.com"] {
        site.sweep(&format!("--dead-host {name} --delete")).await.exits(0).says("the nearest is Host1.example.com");
    }
    site.world.impala.set_host_directories(false);
    let nameless = site.ended(&site.outsider("old"), HOUR);
    site.sweep("--dead-host old --delete").await.exits(0).says("name no host");
    assert_eq!(site.left([&named, &nameless]), [2, 2]);
}

#[tokio::test]
async fn a_word_that_the_facts_contradict_is_refused_and_nothing_goes() {
    let site = Site::start().await;
    let (old, fresh) = (site.ended(&site.executor, HOUR), site.ended(&site.outsider("a"), MINUTE));
    site.sweep("ASK --dead-host executor-1 --delete").await.exits(1).says("executor-1 is not dead");
    site.sweep("--cluster-stopped --delete").await.exits(1).says("is not stopped");
    assert_eq!(site.left([&old, &fresh]), [2, 2]);
    site.world.s3.backdate(ROOT, HOUR);
    site.sweep("--cluster-stopped --delete").await.exits(0);
    assert_eq!(site.left([ROOT]), [0]);
}

#[tokio::test]
async fn versions_and_uploads_go_unless_versions_are_to_be_kept() {
    let site = Site::start().await;
    let s3 = &site.world.s3;
    s3.enable_versioning();
    let prefix = site.ended(&site.executor, HOUR);
    s3.start_upload(&format!("{prefix}upload"), jiff::Timestamp::now() - HOUR);
    let billed = s3.bytes(&prefix);
    site.sweep("ASK --keep-versions --delete").await.exits(0);
    assert_eq!((site.left([&prefix]), s3.bytes(&prefix)), ([2], billed));
    assert!(s3.keys(&prefix).iter().all(|key| !s3.has(key)));
    site.sweep("ASK --delete").await.exits(0);
    assert_eq!(site.left([&prefix]), [0]);
}
