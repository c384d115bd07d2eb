//! Custom layouts, and the ordinary mistakes in them.

use super::*;

const RUNNING: &str = "9f2c41d07be84a11-a3c95e0d7712b6f4";
const ENDED: &str = "c41d07be84a11f2-8c5e";
const BACKEND: &str = "77aa2c41d07b41ee-a3c95e0d77120001";
const BY_PROCESS: &str = "--layout (?<daemon>[0-9a-f-]+)/(?<query>[0-9a-f]+-[0-9a-f]+)/";
const FILES: &str = r"--files [\w-]+/\d*";

fn spill(site: &Site, backend: &str, query: &str, files: usize) -> String {
    let prefix = format!("spill/{backend}/{query}/");
    (0..files).for_each(|n| site.world.s3.put_aged(&format!("{prefix}sort-3-0-12/{n}"), 5, 2 * DAY));
    prefix
}

#[tokio::test]
async fn without_files_nothing_goes_and_the_pattern_that_the_plan_suggests_frees_the_scratch() {
    let site = Site::start().await;
    let prefix = spill(&site, BACKEND, ENDED, 12);
    let flags = format!("{BY_PROCESS} --cluster-stopped");
    site.sweep_of("s3://lake/spill", &format!("{flags} --delete")).await.exits(2).says("--files");
    let plan = site.sweep_of("s3://lake/spill", &format!("{flags} --json")).await.exits(0).says("--files");
    assert_eq!((plan.entry(&prefix, &["action"]), site.left([&prefix])), ("keep".into(), [12]));

    let text = site.sweep_of("s3://lake/spill", &flags).await.exits(0).out;
    let pattern = text.rsplit("--files ").next().unwrap().trim().trim_matches('\'');
    assert_eq!(pattern, "sort-[0-9]+-[0-9]+-[0-9]+/[0-9]+");
    site.sweep_of("s3://lake/spill", &format!("{flags} --files {pattern} --delete")).await.exits(0);
    assert_eq!(site.left([&prefix]), [0]);
}

#[tokio::test]
async fn the_plan_suggests_no_pattern_for_a_table_of_text_files() {
    let site = Site::start().await;
    site.world.s3.put_aged("warehouse/orders/2026-01-05.csv", 5, DAY);
    let text = site.sweep_of("s3://lake/warehouse", "--layout (?<query>[^/]+)/ --cluster-stopped").await.exits(0).out;
    assert!(text.contains("2026-01-05.csv looks like a table's") && !text.contains("--delete"), "{text}");
}

#[tokio::test]
async fn a_prefix_whose_keys_name_a_running_query_stays_wherever_the_layout_puts_the_query() {
    // The larger is too large to hold, and its scan could stand for its check.
    for (files, listed) in [(2, &RUNNING[..28]), (31_000, RUNNING)] {
        let site = Site::start().await;
        let (needed, ended) = (spill(&site, BACKEND, RUNNING, 1), spill(&site, "ab-cd", ENDED, 2));
        let beside = spill(&site, BACKEND, "1-1", files);
        site.file("running", listed, Duration::ZERO);
        let flags =
            "--layout (?<query>[0-9a-f]+-[0-9a-f]+)/ --files .* --running running --max-delete-rate 0 --delete --json";
        let done = site.sweep_of("s3://lake/spill", flags).await.exits(0);
        let entry = done.entry(&format!("spill/{BACKEND}/"), &["reason", "evidence"]);
        assert!(entry.starts_with(&format!("query-running a key in it names the running query {listed}")), "{entry}");
        assert_eq!(site.left([&needed, &beside, &ended]), [1, files, 0]);
    }
}

#[tokio::test]
async fn a_root_that_lies_inside_a_running_querys_directory_loses_nothing() {
    let site = Site::start().await;
    let needed = spill(&site, BACKEND, RUNNING, 2);
    site.file("running", RUNNING, Duration::ZERO);
    let flags = r"--layout (?<query>[^/]+)/ --files \d+ --running running --delete";
    site.sweep_of(&format!("s3://lake/{needed}"), flags).await.exits(0);
    assert_eq!(site.left([&needed]), [2]);
}

#[tokio::test]
async fn an_id_that_is_cut_off_at_either_end_keeps_its_query_and_no_other() {
    for piece in [&RUNNING[..28], &RUNNING[3..]] {
        let site = Site::start().await;
        let (needed, ended) = (spill(&site, BACKEND, RUNNING, 2), spill(&site, BACKEND, ENDED, 2));
        site.file("running", piece, Duration::ZERO);
        let done = site.sweep_of("s3://lake/spill", &format!("{BY_PROCESS} {FILES} --running running --delete")).await;
        done.exits(0).says(&format!("`{piece}` in the file of running queries looks like a part of {RUNNING}"));
        assert_eq!(site.left([&needed, &ended]), [2, 0]);
    }
}
