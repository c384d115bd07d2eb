//! `--only`, `--audit` and `--max-delete-bytes`.

use jiff::Timestamp;
use scratch_reaper::domain::time::{HOUR, MINUTE, before};
use serde_json::json;

use super::*;
use crate::support::tap::Stage;

fn audit_lines(site: &Site) -> Vec<String> {
    let text = std::fs::read_to_string(site.home.path().join("audit")).unwrap_or_default();
    text.lines().map(Into::into).collect()
}

#[tokio::test]
async fn a_saved_plan_deletes_only_its_own_prefixes_and_only_those_still_eligible() {
    let site = Site::start().await;
    let (approved, rewritten) = (site.ended(&site.executor, HOUR), site.ended(&site.executor, HOUR));
    let kept_then = site.ended(&site.executor, MINUTE);
    let [approved_marker, later_marker] = ["gone-1", "gone-2"].map(|host| format!("{ROOT}{host}/"));
    site.world.s3.put_aged(&approved_marker, 0, 25 * HOUR);
    let plan = site.sweep("ASK --json").await.exits(0).out;
    // As PowerShell's `>` saves it.
    site.file("plan", format!("\u{feff}{plan}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), HOUR);

    site.world.s3.backdate(&kept_then, HOUR);
    site.world.s3.put(&format!("{rewritten}new"), 1);
    site.world.s3.put_aged(&later_marker, 0, 25 * HOUR);
    let later = site.ended(&site.executor, HOUR);
    let done = site.sweep("ASK --only plan --delete --json").await.exits(0).says("no longer eligible").says(&rewritten);
    assert_eq!(site.left([&approved, &rewritten, &kept_then, &later]), [0, 3, 2, 2]);
    assert_eq!(site.left([&approved_marker, &later_marker]), [0, 1]);
    assert_eq!(done.entry(&later, &["action", "outcome"]), "keep not-in-plan");
}

#[tokio::test]
async fn a_plan_for_another_bucket_or_path_is_refused() {
    let site = Site::start().await;
    let prefix = site.ended(&site.executor, HOUR);
    let plan = site.sweep("ASK --json").await.exits(0).out;
    for other in [plan.replace("s3://lake/", "s3://pond/"), plan.replace(ROOT, "other/impala-scratch/")] {
        site.file("plan", other, HOUR);
        site.sweep("ASK --only plan --delete").await.exits(2).says("it is a plan for");
    }
    assert_eq!(site.left([&prefix]), [2]);
}

#[tokio::test]
async fn an_audit_line_is_appended_before_the_delete_and_never_in_a_dry_run() {
    let site = Site::start().await;
    let prefix = site.ended(&site.executor, HOUR);
    site.running(HOUR);
    site.file("audit", "{\"torn", HOUR);
    site.sweep("ASK --audit audit").await.exits(0);
    assert_eq!(audit_lines(&site), ["{\"torn"]);

    let mut delete = site.world.s3.tap.barrier(|call| call.is(Stage::Before, "Delete"));
    let child = site.command(SCRATCH_DIRS, "ASK --audit audit --delete").spawn().unwrap();
    delete.reached().await;
    let lines = audit_lines(&site);
    drop(delete);
    finish(child).await.exits(0);
    assert_eq!((lines.len(), &lines), (2, &audit_lines(&site)));
    let record: Value = serde_json::from_str(&lines[1]).unwrap();
    assert_eq!([&record["act"], &record["prefix"], &record["reason"]], ["delete", &prefix, "query-ended"]);
}

#[tokio::test]
async fn nothing_is_deleted_if_the_audit_file_cannot_be_opened_or_written() {
    let site = Site::start().await;
    let prefix = site.ended(&site.executor, HOUR);
    site.sweep("ASK --audit no/such/file --delete").await.exits(1).says("--audit");
    if cfg!(target_os = "linux") {
        site.sweep("ASK --audit /dev/full --delete").await.exits(3).says("--audit");
    }
    assert_eq!(site.left([&prefix]), [2]);
}

#[tokio::test]
async fn a_prefix_that_is_newer_or_larger_than_its_plan_is_kept_and_named_whatever_fields_the_plan_has() {
    for dropped in [&[][..], &["root", "freed_bytes"], &["last_write"], &["last_write", "at"]] {
        let site = Site::start().await;
        let [same, newer, larger, uploading] = [(); 4].map(|()| site.ended(&site.executor, 2 * HOUR));
        let mut plan = site.sweep("ASK --json").await.exits(0).json();
        plan.as_object_mut().unwrap().retain(|name, _| !dropped.contains(&name.as_str()));
        for entry in plan["prefixes"].as_array_mut().unwrap() {
            entry.as_object_mut().unwrap().retain(|name, _| !dropped.contains(&name.as_str()));
        }
        site.file("plan", plan.to_string(), Duration::ZERO);

        let s3 = &site.world.s3;
        s3.put_aged(&format!("{newer}more"), 0, HOUR);
        s3.put_aged(&s3.keys(&larger)[0], 1 << 30, 3 * HOUR);
        s3.start_upload(&format!("{uploading}more"), before(Timestamp::now(), 3 * HOUR));
        let done = site.sweep("ASK --only plan --delete --json").await.exits(0);
        let done = done.says("newer or larger").says(&newer).says(&larger).says(&uploading);
        assert_eq!([&same, &newer, &larger, &uploading].map(|prefix| s3.keys(prefix).len().min(2)), [0, 2, 2, 2]);
        assert_eq!(done.entry(&newer, &["action", "outcome", "outgrown"]), "keep not-in-plan true");
    }
}

#[tokio::test]
async fn a_plan_approves_no_write_after_its_dates_and_nothing_without_a_date_or_a_size() {
    let site = Site::start().await;
    let prefix = site.ended(&site.executor, HOUR);
    let ago = |age| before(Timestamp::now(), age);
    let entry = json!({"prefix": prefix, "action": "delete"});
    for (plan, why) in [
        (json!({"prefixes": [entry]}), "nothing says what was approved"),
        (json!({"prefixes": [entry], "at": ago(58 * MINUTE)}), "newer or larger"),
        (json!({"prefixes": [{"prefix": prefix, "action": "delete", "last_write": ago(2 * HOUR)}]}), "newer or larger"),
    ] {
        site.file("plan", plan.to_string(), Duration::ZERO);
        site.sweep("ASK --only plan --delete").await.exits(0).says(why).says(&prefix);
        assert_eq!(site.left([&prefix]), [2]);
    }
    site.file("plan", json!({"prefixes": [entry], "at": ago(50 * MINUTE)}).to_string(), Duration::ZERO);
    site.sweep("ASK --only plan --delete").await.exits(0);
    assert_eq!(site.left([&prefix]), [0]);
}

#[tokio::test]
async fn a_run_over_the_limit_in_all_its_roots_is_refused_before_its_first_delete() {
    let site = Site::start().await;
    ["a/q/0", "b/q/0"].iter().for_each(|key| site.world.s3.put_aged(key, 1024, HOUR));
    let sweep = async |flags| {
        site.sweep_of("s3://lake/a,s3://lake/b", &format!("--layout (?<query>q)/ --files .* --cluster-stopped {flags}"))
            .await
    };
    assert!(sweep("--max-delete-bytes 2kB").await.exits(0).says("--max-delete-bytes").out.contains("2.0 KiB"));
    sweep("--max-delete-bytes 2kB --delete").await.exits(1).says("2048 bytes");
    sweep("--max-delete-bytes 0 --delete").await.exits(2).says("positive size");
    assert_eq!(site.left(["a/", "b/"]), [1, 1]);
    sweep("--max-delete-bytes 2KiB --delete").await.exits(0);
    assert_eq!(site.left(["a/", "b/"]), [0, 0]);
}
