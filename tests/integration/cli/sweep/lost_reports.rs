//! A report that does not reach its reader, and one that must not say more than happened.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

/// Its standard output is a pipe whose reader has gone.
async fn into_a_closed_pipe(site: &Site, flags: &str) -> Done {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    run(site.command(SCRATCH_DIRS, flags).stdout(writer)).await
}

#[tokio::test]
async fn a_reader_that_has_gone_is_a_failure_once_something_was_deleted() {
    for flags in ["ASK --delete", "ASK --delete --json", "ASK --delete --json --every 1s"] {
        let site = Site::start().await;
        let prefix = site.ended(&site.executor, HOUR);
        into_a_closed_pipe(&site, "ASK").await.exits(0);
        into_a_closed_pipe(&site, flags).await.exits(3).says("the report of it is lost");
        assert_eq!(site.left([&prefix]), [0]);
    }
}

#[tokio::test]
async fn every_ends_when_nobody_reads_its_json() {
    let site = Site::start().await;
    into_a_closed_pipe(&site, "ASK --json --every 1s").await.exits(1).says("standard output");
}

#[tokio::test]
async fn a_page_that_cannot_be_written_whole_leaves_the_old_one() {
    let site = Site::start().await;
    site.ended(&site.executor, HOUR);
    let page = site.file("plan.html", "<!doctype html>the approved plan", HOUR);
    let sweep = site.command(SCRATCH_DIRS, "ASK --html plan.html");
    // No file may grow past one block, as on a full disk.
    let mut limited = Command::new("/bin/sh");
    limited
        .args(["-c", r#"trap "" XFSZ; ulimit -f 1; exec "$@""#, "sh"])
        .arg(sweep.get_program())
        .args(sweep.get_args());
    limited.env_clear().envs(site.world.env()).current_dir(&site.home).stdout(Stdio::piped()).stderr(Stdio::piped());
    run(&mut limited).await.exits(3).says("cannot write --html");
    assert_eq!(std::fs::read_to_string(page).unwrap(), "<!doctype html>the approved plan");
    assert_eq!(std::fs::read_dir(&site.home).unwrap().count(), 1);
}

#[tokio::test]
async fn a_page_that_is_replaced_keeps_its_link_and_its_permissions() {
    let site = Site::start().await;
    let page = site.file("real.html", "old", HOUR);
    std::fs::set_permissions(&page, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&page, site.home.path().join("plan.html")).unwrap();
    site.sweep("ASK --html plan.html").await.exits(0);
    assert!(std::fs::read_to_string(&page).unwrap().contains("Sweep plan"));
    assert_eq!(page.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[tokio::test]
async fn a_prefix_whose_writer_returns_in_mid_delete_is_partly_deleted_and_named() {
    let site = Site::start().await;
    let prefix = site.executor.prefix(&site.world.impala.new_id());
    (0..4000).for_each(|n| site.world.s3.put_aged(&format!("{prefix}{n:04}"), 1, DAY));
    site.world.s3.set_page_size(50);
    let mut first = site.world.s3.tap.barrier(|call| call.is(Stage::After, "DeleteObjects"));
    let child = site.command(SCRATCH_DIRS, "ASK --delete --json").spawn().unwrap();
    first.reached().await;
    (0..4000).step_by(20).for_each(|n| site.world.s3.put(&format!("{prefix}{n:04}-late"), 1));
    drop(first);
    let done = finish(child).await.exits(3).says("partly deleted").says(&prefix);
    assert_eq!((done.entry(&prefix, &["outcome"]), &done.json()["complete"]), ("partly-deleted".into(), &false.into()));
}

#[tokio::test]
async fn a_plan_that_frees_nothing_with_other_flags_names_them() {
    let site = Site::start().await;
    site.ended(&site.executor, DAY);
    let orphan = site.ended(&site.outsider("gone"), 2 * HOUR);
    site.file("plan.json", site.sweep("ASK --orphan-age 1h --json").await.exits(0).out, Duration::ZERO);
    site.sweep("ASK --only plan.json --delete")
        .await
        .exits(0)
        .says("the plan was made with --orphan-age 1h (this sweep has 1d)");
    assert_eq!(site.left([&orphan]), [2]);
    assert_eq!(site.sweep("ASK --only plan.json --orphan-age 60m --delete").await.exits(0).err, "");
    assert_eq!(site.left([&orphan]), [0]);
}
