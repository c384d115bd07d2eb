//! What a plan says besides its prefixes: its root, its evidence, its dollars and its page.

use scratch_reaper::domain::time::HOUR;
use serde_json::json;

use super::*;
use crate::support::assert_in_order;
use crate::support::tap::{Refusal, Stage};

#[tokio::test]
async fn with_no_root_the_coordinators_is_swept_and_written_out_in_the_closing_command() {
    let site = Site::start().await;
    site.coordinator.set_scratch_dirs("/buffer:1G, s3a://lake/scratch:1T");
    let (ended, running) = (site.ended(&site.executor, HOUR), site.running(HOUR));
    let plan = site.sweep_of("", "ASK").await.exits(0).out;
    assert_in_order(&plan, &[&format!("Dry run of s3://lake/{ROOT}"), " s3a://lake/scratch --delete"]);
    site.sweep_of("", "ASK --delete").await.exits(0);
    assert_eq!(site.left([&ended, &running]), [0, 2]);
}

#[tokio::test]
async fn with_no_root_and_nobody_to_name_one_nothing_is_listed() {
    let site = Site::start().await;
    site.coordinator.set_scratch_dirs("/buffer");
    site.sweep_of("", "ASK --delete").await.exits(1).says("scratch_dirs as an argument");
    for flags in ["--cluster-stopped", "ASK --engine trino", "ASK --layout (?<query>q)/"] {
        site.sweep_of("", &format!("{flags} --delete")).await.exits(2).says("name the scratch directory");
    }
    assert_eq!(site.world.s3.tap.count(""), 0);
}

#[tokio::test]
async fn a_saved_plan_records_its_version_evidence_settings_and_dollars_and_no_secret() {
    let site = Site::start().await;
    site.ended(&site.executor, HOUR);
    let query = site.coordinator.start_query();
    site.file("ids", &query, Duration::ZERO);
    let url = site.coordinator.url();
    let address = format!("{}/queries?token=hush", url.replace("://", "://me:hush@"));
    let flags = format!("--coordinator {address} --running ids --dead-host gone --orphan-age 1d1s --price 64");
    let done = site.sweep(&format!("{flags} --json --html plan.html")).await.exits(0);
    let (plan, page) = (done.json(), std::fs::read_to_string(site.home.path().join("plan.html")).unwrap());
    assert!(!done.out.contains("hush") && !page.contains("hush"));
    assert_eq!([&plan["version"], &plan["dollars_a_month"]], [&json!(env!("CARGO_PKG_VERSION")), &json!(2.0)]);
    let (evidence, settings) = (&plan["evidence"], &plan["settings"]);
    assert_eq!(
        json!([evidence["coordinators"], evidence["running"]["queries"], evidence["dead_hosts"]]),
        json!([[format!("{url}/queries")], [query], ["gone"]])
    );
    assert_eq!([&settings["engine"], &settings["query_grace"], &settings["orphan_age"]], ["impala", "5m", "86401s"]);
    assert_in_order(
        &page,
        &["Sweep plan", "32.0 MiB", "$2.00", "--price 64 --json --delete", "Size by reason", "would delete", "gone"],
    );
}

#[tokio::test]
async fn the_last_line_offers_only_the_change_control_that_was_not_given() {
    let site = Site::start().await;
    site.file("plan", site.sweep("ASK --json").await.exits(0).out, HOUR);
    for (flags, offers) in [("", [true, true]), ("--only plan", [false, true]), ("--audit a", [true, false])] {
        let out = site.sweep(&format!("ASK {flags}")).await.exits(0).out;
        assert_eq!(["--only", "--audit"].map(|flag| out.lines().last().unwrap().contains(flag)), offers, "{out}");
    }
    assert!(site.sweep("ASK --only plan --audit a").await.exits(0).out.ends_with("--delete\n"));
}

#[tokio::test]
async fn a_page_that_cannot_be_written_stops_the_sweep_before_it_deletes() {
    let site = Site::start().await;
    let prefix = site.ended(&site.executor, HOUR);
    for (flags, fix) in [("no/such.html", "check the path"), ("a --audit a", "its own"), ("a --every 1s", "--every")] {
        site.sweep(&format!("ASK --delete --html {flags}")).await.exits(2).says(fix);
    }
    assert_eq!(site.left([&prefix]), [2]);
    if cfg!(target_os = "linux") {
        assert!(site.sweep("ASK --delete --html /dev/full").await.exits(3).says("--html").out.contains("Freed"));
    }
}

#[tokio::test]
async fn the_page_of_a_result_shows_what_failed() {
    let site = Site::start().await;
    site.ended(&site.executor, HOUR);
    site.world.s3.tap.refuse(Stage::Before, "Delete", usize::MAX, Refusal::new(403, "AccessDenied"));
    site.sweep("ASK --delete --html=result.html").await.exits(3);
    let page = std::fs::read_to_string(site.home.path().join("result.html")).unwrap();
    assert_in_order(&page, &["Sweep result", "Freed", "0 B", "Failed", "32.0 MiB", "Incomplete", "AccessDenied"]);
    assert!(!page.contains("To carry this out"));
}

#[tokio::test]
async fn all_leftover_files_on_a_disk_are_in_a_total_and_have_no_price() {
    let site = Site::start().await;
    let spill = site.home.path().join("spill");
    ["a1-b2/empty", "c3-d4"].iter().for_each(|directory| std::fs::create_dir_all(spill.join(directory)).unwrap());
    (0..150)
        .for_each(|n| drop(site.file(&format!("spill/{}/{n}", if n < 10 { "a1-b2" } else { "c3-d4" }), "12", HOUR)));
    for directory in ["a1-b2/empty", "a1-b2", "c3-d4"] {
        std::fs::File::open(spill.join(directory)).unwrap().set_modified(SystemTime::now() - HOUR).unwrap();
    }
    let (root, flags) = (format!("file://{}", spill.display()), "--engine doris --cluster-stopped");
    let plan = site.sweep_of(&root, flags).await.exits(0).out;
    assert_in_order(&plan, &["Leftovers 300 B in 2 prefixes, 150 files"]);
    let done = site.sweep_of(&root, &format!("{flags} --delete --json")).await.exits(0).json();
    assert_eq!(
        json!([done["leftover_files"], done["leftover_bytes"], done["dollars_a_month"]]),
        json!([150, 300, null])
    );
}
