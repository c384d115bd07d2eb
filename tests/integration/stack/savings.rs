//! `report`: the totals since the stack began.

use scratch_reaper::domain::controls::{Controls, Pause};
use scratch_reaper::domain::time::{DAY, HOUR, MINUTE, after, since};
use scratch_reaper::job::clock::Clock;
use scratch_reaper::job::journal::Journal;
use scratch_reaper::ledger::update;
use scratch_reaper::site::name::SiteName;
use serde_json::{Value, json};

use super::fixture::Site;
use crate::support::s3::rule;
use crate::support::tap::{Refusal, Stage};
use crate::support::{SCRATCH_DIRS, TABLE};

const FILE: u64 = 16 << 20;
const MINUTES_A_DAY: u32 = 24 * 60;

impl Site {
    async fn free(&self, files: usize) {
        self.minutes(1).await;
        self.leak(files);
        self.minutes(7).await;
    }

    /// As their time to live does.
    async fn expire_audit_records(&self) {
        let items = self.world.dynamo.items().await.unwrap();
        for item in items.iter().filter(|item| item["pk"]["S"] == "default#audit" && item.get("expires").is_some()) {
            self.world.dynamo.delete(item).await.unwrap();
        }
    }
}

/// Each row's site, reason and files.
fn rows(report: &Value) -> Vec<String> {
    let row = |row: &Value| {
        let [site, reason] = ["site", "reason"].map(|name| row[name].as_str().unwrap());
        format!("{site} {reason} {}", row["freed"]["bytes"].as_u64().unwrap() / FILE)
    };
    report["rows"].as_array().unwrap().iter().map(row).collect()
}

#[tokio::test]
async fn totals_outlive_the_audit_records_the_daily_totals_and_a_change_of_root() {
    let mut site = Site::deleting(200 * MINUTES_A_DAY).await;
    let today = site.clock.now() + 200 * DAY;
    site.free(2).await;
    site.clock.advance(100 * DAY);
    site.free(1).await;
    site.set("PATH", "other");
    for _ in 0..70 {
        site.clock.advance(DAY);
        site.round().await;
    }
    site.expire_audit_records().await;

    let report = site.json(&["report", "--price", "64"]).await;
    assert_eq!(rows(&report), ["default query-ended 2", "default query-ended 1"]);
    assert_eq!((&report["freed"]["prefixes"], &report["avoided_a_month"]), (&json!(2), &json!(3.0)));
    assert_eq!(report["avoided_so_far"].as_f64().unwrap().round(), 16.0);
    assert_eq!(since(today, report["since"].as_str().unwrap().parse().unwrap()).as_secs() / 86_400, 199);

    let text = site.run(&["report", "--price", "64", "--html", "report.html"]).await;
    text.says(0, &["Freed 48.0 MiB in 2 prefixes", "The stack has gained", "Total 48.0 MiB", "an estimate"]);
    assert!(std::fs::read_to_string(site.directory.path().join("report.html")).unwrap().contains("48.0 MiB"));
    let csv = site.run(&["report", "--csv"]).await.out;
    let start = format!("{},default,query-ended,{},2,1,", report["months"][0]["month"].as_str().unwrap(), 2 * FILE);
    assert!(csv.lines().nth(1).unwrap().starts_with(&start), "{csv}");
    let report = site.json(&["report"]).await;
    let sum = |column: usize| {
        csv.lines().skip(1).map(|line| line.split(',').nth(column).unwrap().parse::<f64>().unwrap()).sum::<f64>()
    };
    let totals =
        [&report["stack_cost"]["dollars_so_far"], &report["net"]["so_far"]].map(|total| total.as_f64().unwrap());
    assert!((sum(11) - totals[0]).abs() + (sum(12) - totals[1]).abs() < 0.001, "{csv}");
    site.run(&["report"]).await.says(0, &["Net so far -$", "has made a loss of"]);

    let month = report["rows"][1]["month"].as_str().unwrap();
    let later = site.json(&["report", "--since", month]).await;
    assert_eq!(
        (rows(&later), &later["since"]),
        (vec!["default query-ended 1".into()], &json!(format!("{month}-01T00:00:00Z")))
    );
    let months = report["months"].as_array().unwrap().iter().filter(|one| one["month"].as_str() >= Some(month));
    let cost: f64 = months.map(|one| one["cost"].as_f64().unwrap()).sum();
    assert!((later["stack_cost"]["dollars_so_far"].as_f64().unwrap() - cost).abs() < 0.001);
    site.run(&["report", "--since", "9000-01"]).await.says(2, &["in the future"]);
}

#[tokio::test]
async fn a_dry_run_saves_nothing_and_a_one_shot_sweep_counts_for_good() {
    let site = Site::deployed(20).await;
    site.free(2).await;
    site.run(&["sweep", SCRATCH_DIRS, "--cluster-stopped", "--table", TABLE]).await.says(0, &[]);
    site.run(&["report"]).await.says(0, &["Freed 0 B", "Would free 32.0 MiB"]);
    site.run(&["sweep", SCRATCH_DIRS, "--cluster-stopped", "--delete", "--table", TABLE]).await.says(0, &[]);
    site.expire_audit_records().await;
    let report = site.json(&["report"]).await;
    let figures = [&report["freed"]["bytes"], &report["one_shot"]["bytes"], &report["would_free"]["bytes"]];
    assert_eq!(figures, [&json!(2 * FILE); 3]);
    site.run(&["report"]).await.says(0, &["32.0 MiB of what was freed went in one-shot sweeps"]);
}

#[tokio::test]
async fn a_saving_counts_until_the_buckets_rule_would_have_made_it_and_unread_rules_are_named() {
    let site = Site::deleting(200 * MINUTES_A_DAY).await;
    site.free(2).await;
    // A dollar a day.
    let avoided =
        async || site.json(&["report", "--price", "973.33"]).await["avoided_so_far"].as_f64().unwrap().round();
    assert_eq!(avoided().await, 200.0);
    site.world.s3.set_lifecycle(&[rule("week", "scratch/", &["<Expiration><Days>7</Days></Expiration>"])]);
    assert!((7.0..=8.0).contains(&avoided().await));
    site.world.s3.tap.refuse(Stage::Before, "GetBucketLifecycle", usize::MAX, Refusal::new(403, "AccessDenied"));
    site.run(&["report"]).await.says(0, &["may be overstated", "allow s3:GetLifecycleConfiguration"]);
}

#[tokio::test]
async fn what_went_before_a_pause_stopped_its_delete_keeps_the_reason_of_that_delete() {
    let site = Site::deleting(20).await;
    site.minutes(1).await;
    let prefix = site.executor.prefix(&site.world.impala.new_id());
    (0..2500).for_each(|n| site.world.s3.put_aged(&format!("{prefix}{n}"), 1, HOUR));
    let mut deleting = site.world.s3.tap.barrier(|call| call.is(Stage::After, "DeleteObjects"));
    let pause = async {
        deleting.reached().await;
        let pause = Pause { at: site.clock.now(), contradiction: None, overrun: None };
        let order = async |controls: &mut Controls| {
            controls.orders.pauses = vec![pause.clone()];
            Ok(())
        };
        update(&site.world.ledger(), order).await.unwrap();
        drop(deleting);
    };
    tokio::join!(site.minutes(7), pause);
    assert!(!site.world.s3.keys(&prefix).is_empty());
    assert_eq!(rows(&site.json(&["report"]).await), ["default query-ended 0"]);
}

#[tokio::test]
async fn an_older_table_is_counted_once_before_and_after_its_upgrade() {
    let site = Site::deleting(20).await;
    for line in include_str!("../../fixtures/table-0.1.0.jsonl").lines() {
        site.world.dynamo.put(serde_json::from_str(line).unwrap()).await.unwrap();
    }
    let before = site.json(&["report"]).await;
    assert_eq!(rows(&before), ["default unknown 2"]);
    assert!(before["since"].as_str().unwrap().starts_with("2026-01-05"));
    site.run(&["resume"]).await.says(0, &[]);
    site.minutes(2).await;
    assert_eq!(site.json(&["report"]).await["months"][0]["freed"], before["freed"]);
    site.expire_audit_records().await;
    assert_eq!(rows(&site.json(&["report"]).await), ["default unknown 2"]);

    let fill = async |journal: &mut Journal| {
        journal
            .lifetime
            .earlier
            .extend((1..70).map(|n| (format!("2026-{:02}-{:02}", 2 + n / 28, 1 + n % 28), Default::default())));
        Ok(())
    };
    update(&site.world.ledger(), fill).await.unwrap();
    site.run(&["report"]).await.says(0, &["The totals count from 2026-01-05", "more may have gone"]);
}

#[tokio::test]
async fn a_site_keeps_the_totals_of_a_root_that_it_has_lost_also_once_it_is_removed() {
    let mut site = Site::deleting(8 * 60).await;
    site.set("SCRATCH_ROOTS", "lake/spool/");
    site.round().await;
    site.functions().dispatch().await.unwrap();
    let apply = async |roots: &str| {
        let entry = format!("[site.etl]\nengine = \"trino\"\nmode = \"delete\"\nroots = [{roots}]");
        std::fs::write(site.directory.path().join("sites.toml"), if roots.is_empty() { "[site]" } else { &entry })
            .unwrap();
        site.run(&["sites", "apply", "sites.toml", "--yes", "--reason", "new cluster"]).await.says(0, &[]);
    };
    let name: SiteName = "etl".parse().unwrap();
    let sweep = async || site.functions().sweep(&name, after(site.clock.now(), 2 * MINUTE)).await.unwrap();
    apply(r#""s3://lake/spool/a", "s3://lake/spool/b""#).await;
    sweep().await;
    let earn = async |journal: &mut Journal| {
        let freed = json!({"at": site.clock.now(), "reason": "orphaned", "is_dry_run": false, "prefixes": 1, "size": {"objects": 1, "bytes": FILE}});
        journal.lifetime.months.push(serde_json::from_value(freed).unwrap());
        Ok(())
    };
    update(&site.world.ledger().of_site(&name).of_further_root("s3://lake/spool/b/"), earn).await.unwrap();
    apply(r#""s3://lake/spool/c""#).await;
    sweep().await;
    apply("").await;

    assert_eq!(rows(&site.json(&["report"]).await), ["etl orphaned 1"]);
    site.run(&["report", "--site", "etl"]).await.says(0, &["etl (removed) 16.0 MiB"]);
    assert!(rows(&site.json(&["report", "--site", "default"]).await).is_empty());
    site.run(&["history", "--site", "etl"]).await.says(0, &["sites apply: remove", "sites apply: add", "new cluster"]);
    assert_eq!(site.json(&["history", "--site", "default"]).await["orders"], json!([]));
}

#[tokio::test]
async fn a_journal_that_cannot_be_read_is_named_and_the_report_is_incomplete() {
    let site = Site::deployed(0).await;
    site.run(&["report"]).await.says(0, &["has not swept yet"]);
    site.world.dynamo.put(json!({"pk": {"S": "default#journal"}, "sk": {"S": "head"}, "v": {"N": "9"}})).await.unwrap();
    site.run(&["report"]).await.says(3, &["default#journal", "upgrade"]);
}

async fn cost_of(site: &Site, part: &str) -> f64 {
    let report = site.json(&["report"]).await;
    let mut parts = report["stack_cost"]["parts"].as_array().unwrap().iter();
    let found = parts.find(|one| one["what"].as_str().unwrap().contains(part));
    found.map_or(0.0, |found| found["dollars_a_month"].as_f64().unwrap())
}

#[tokio::test]
async fn the_cost_follows_the_events_the_rows_and_the_metrics_and_not_the_number_of_hosts() {
    let mut site = Site::running(&[("EVENTS", "notification")]).await;
    let idle = [cost_of(&site, "Events=").await, cost_of(&site, "Tracking").await, cost_of(&site, "Metrics=").await];
    assert_eq!(idle, [0.0; 3]);

    let query = site.coordinator.start_query();
    for host in 0..200 {
        site.world.impala.executor_without_web_ui(&format!("host-{host}")).spill(&query, 5);
    }
    site.set("SCAN_INTERVAL", "1m");
    site.set("METRICS", "true");
    site.minutes(1).await;
    site.functions().dispatch().await.unwrap();
    // In an hour, 1,000 events at $0.48 a million and 400 rows at $0.625 a million.
    let events = cost_of(&site, "730,000 events").await;
    assert!((0.53..0.55).contains(&events), "{events}");
    assert!(cost_of(&site, "Tracking 200 prefixes").await > 0.1);
    assert!(cost_of(&site, "Metrics=").await > 9.0);
}
