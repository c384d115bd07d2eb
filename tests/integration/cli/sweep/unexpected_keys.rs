//! Keys that are not scratch, in prefixes that the layout takes for a query's.

use jiff::Timestamp;
use scratch_reaper::domain::time::{DAY, before};

use super::*;
use crate::support::tap::Stage;

const QUERY: &str = "0b9f2c41-d07b-11ee-a3c9-5e0d7712b6f4";
const SERVICE: &str = "77aa2c41-d07b-41ee-a3c9-5e0d7712b6f4";
const LOOSE: &str = "--layout (?<query>[^/]+)/ --files .* --cluster-stopped --delete";

#[tokio::test]
async fn starrocks_tables_beside_its_spill_stay_and_the_plan_names_a_key() {
    let site = Site::start().await;
    let (spill, tables) = (format!("volume/{QUERY}/"), format!("volume/{SERVICE}/"));
    let table = format!("{tables}db1/2/3/data/0.dat");
    for key in [&format!("{spill}{QUERY}-sort-1-0"), &format!("{tables}{SERVICE}-sort-1-0"), &table] {
        site.world.s3.put_aged(key, 5, DAY);
    }
    let flags = "--engine starrocks --cluster-stopped";
    let text = site.sweep_of("s3://lake/volume", flags).await.exits(0).out;
    assert!(text.contains("not-scratch") && text.contains(&table), "{text}");
    let done = site.sweep_of("s3://lake/volume", &format!("{flags} --delete --json")).await.exits(0);
    assert_eq!(
        done.entry(&tables, &["action", "reason", "outcome", "misfit"]),
        format!("keep not-scratch kept {table}")
    );
    assert_eq!(site.left([&spill, &tables]), [0, 2]);
}

#[tokio::test]
async fn an_old_version_or_an_upload_on_any_page_keeps_its_prefix() {
    let site = Site::start().await;
    let s3 = &site.world.s3;
    s3.enable_versioning();
    s3.set_page_size(2);
    ["a", "b", "c"].iter().for_each(|query| (0..5).for_each(|n| s3.put_aged(&format!("w/{query}/{n}"), 5, DAY)));
    s3.put_aged("w/a/z.parquet", 5, DAY);
    s3.remove("w/a/z.parquet");
    s3.start_upload("w/b/z.orc", before(Timestamp::now(), DAY));
    let done = site.sweep_of("s3://lake/w", &format!("{LOOSE} --json")).await.exits(0);
    assert_eq!(["w/a/", "w/b/"].map(|prefix| done.entry(prefix, &["misfit"])), ["w/a/z.parquet", "w/b/z.orc"]);
    assert_eq!((s3.has("w/a/0"), s3.has("w/b/0"), site.left(["w/c/"])), (true, true, [0]));
}

#[tokio::test]
async fn a_key_that_comes_after_the_scan_keeps_its_prefix() {
    let site = Site::start().await;
    site.world.s3.put_aged("w/q/0", 5, DAY);
    let listings = std::sync::atomic::AtomicUsize::new(0);
    let mut deleters = site.world.s3.tap.barrier(move |call| {
        call.is(Stage::Before, "ListMultipartUploads")
            && listings.fetch_add(1, std::sync::atomic::Ordering::SeqCst) == 1
    });
    let child = site.command("s3://lake/w", &format!("{LOOSE} --json")).spawn().unwrap();
    deleters.reached().await;
    site.world.s3.put_aged("w/q/day=1/0", 5, 2 * DAY);
    drop(deleters);
    assert_eq!(finish(child).await.exits(0).entry("w/q/", &["reason", "misfit"]), "not-scratch w/q/day=1/0");
    assert_eq!(site.left(["w/q/"]), [2]);
}

#[tokio::test]
async fn a_pattern_that_singles_out_a_tables_files_takes_them_and_needs_a_layout() {
    let site = Site::start().await;
    ["w/a/", "w/a/0.parquet", "w/b/0.parquet", "w/b/notes"].iter().for_each(|key| site.world.s3.put_aged(key, 0, DAY));
    site.sweep("--cluster-stopped --files .* --delete").await.exits(2).says("--layout");
    site.sweep_of("s3://lake/w", &LOOSE.replace(".*", r"\d+\.parquet")).await.exits(0);
    assert_eq!(site.left(["w/a/", "w/b/"]), [0, 2]);
}

#[tokio::test]
async fn doris_on_s3_needs_a_layout() {
    let site = Site::start().await;
    site.world.s3.put_aged("spill/a1-b2/c3-d4/0", 5, DAY);
    for roots in ["s3://lake/spill", &format!("file://{},s3://lake/spill", site.home.path().display())] {
        site.sweep_of(roots, "--engine doris --cluster-stopped --delete").await.exits(2).says("--layout");
    }
    assert_eq!(site.left(["spill/"]), [1]);
}
