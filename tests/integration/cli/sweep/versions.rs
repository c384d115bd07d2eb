//! Versioned buckets: what is really freed, what must not come back, and what a lifecycle rule does meanwhile.

use super::*;

const BYTES: u64 = 100;

async fn versioned() -> (Site, String) {
    let site = Site::start().await;
    site.world.s3.enable_versioning();
    let prefix = site.executor.prefix(&site.world.impala.new_id());
    (site, prefix)
}

fn put(site: &Site, prefix: &str, files: usize) -> Vec<String> {
    let keys: Vec<_> = (0..files).map(|n| format!("{prefix}{n:04}")).collect();
    keys.iter().for_each(|key| site.world.s3.put_aged(key, BYTES, DAY));
    keys
}

fn totals(done: &Done) -> [Option<u64>; 2] {
    ["freed_bytes", "still_billed_bytes"].map(|field| done.json()[field].as_u64())
}

#[tokio::test]
async fn bytes_behind_a_delete_marker_are_not_freed() {
    let cases: [(&str, &[&str]); 3] =
        [("--keep-versions", &[]), ("", &["ListObjectVersions"]), ("", &["ListObjectVersions", "GetBucketVersioning"])];
    for (flag, denied) in cases {
        let (site, prefix) = versioned().await;
        put(&site, &prefix, 2);
        let (key, begun) = (format!("{prefix}big"), jiff::Timestamp::UNIX_EPOCH);
        site.world.s3.add_part(&key, &site.world.s3.start_upload(&key, begun), 7, begun);
        denied.iter().for_each(|operation| site.deny(operation));
        assert_eq!(totals(&site.sweep(&format!("ASK --json {flag}")).await.exits(0)), [Some(7), Some(2 * BYTES)]);
        let done = site.sweep(&format!("ASK --json --delete {flag}")).await.exits(0);
        assert_eq!((totals(&done), site.world.s3.bytes(&prefix)), ([Some(7), Some(2 * BYTES)], 2 * BYTES));
    }
}

#[tokio::test]
async fn in_a_bucket_without_versions_the_same_deletes_free_everything() {
    for flag in ["--keep-versions", ""] {
        let site = Site::start().await;
        put(&site, &site.executor.prefix(&site.world.impala.new_id()), 2);
        if flag.is_empty() {
            for operation in ["ListObjectVersions", "GetBucketVersioning"] {
                site.world.s3.tap.refuse(Stage::Before, operation, usize::MAX, Refusal::new(501, "NotImplemented"));
            }
        }
        let done = site.sweep(&format!("ASK --json --delete {flag}")).await.exits(0);
        assert_eq!(totals(&done), [Some(2 * BYTES), Some(0)]);
    }
}

#[tokio::test]
async fn a_version_that_is_refused_keeps_its_delete_marker_also_across_pages() {
    // The larger prefix is deleted page by page, and its pages end between a marker and its version.
    for files in [4, 1600] {
        let (site, prefix) = versioned().await;
        let keys = put(&site, &prefix, files);
        keys.iter().for_each(|key| site.world.s3.remove(key));
        site.world.s3.set_page_size(75);
        // As a lock does, it refuses the one version of each of these, and would let the marker go.
        let (spared, mut asked) = (keys[0].clone(), std::collections::BTreeSet::new());
        site.world.s3.refuse_keys(move |key| (key != spared && asked.insert(key.to_owned())).then_some("AccessDenied"));
        let done = site.sweep("ASK --delete --json --max-delete-rate 0").await.exits(3);
        assert_eq!(done.entry(&prefix, &["outcome"]), "partly-deleted");
        assert_eq!(keys.iter().filter(|key| site.world.s3.has(key)).count(), 0, "deleted files are current again");
        assert_eq!((site.left([&prefix]), site.world.s3.bytes(&prefix)), ([files - 1], (files as u64 - 1) * BYTES));
    }
}

#[tokio::test]
async fn the_plan_says_that_versions_go_for_good_and_that_the_bucket_is_locked() {
    let (site, prefix) = versioned().await;
    put(&site, &prefix, 1);
    let plan = site.sweep("ASK").await.exits(0).out;
    assert!(plan.contains("every version for good") && !plan.contains("Object Lock"), "{plan}");
    assert!(!site.sweep("ASK --keep-versions").await.exits(0).out.contains("for good"));
    site.world.s3.enable_object_lock();
    let root = &site.sweep("ASK --json").await.exits(0).says("has Object Lock").json()["roots"][0];
    assert_eq!([&root["removes_versions"], &root["object_lock"]], [true, true]);
    site.deny("GetObjectLock");
    assert!(site.sweep("ASK").await.exits(0).out.contains("locked could not be read"));
    assert!(site.sweep("ASK --json").await.exits(0).json()["roots"][0]["object_lock"].is_null());
}

#[tokio::test]
async fn a_lifecycle_rules_delete_markers_void_no_plan() {
    for files in [2, 3100] {
        let (site, prefix) = versioned().await;
        let keys = put(&site, &prefix, files);
        site.file("plan.json", site.sweep("ASK --json").await.exits(0).out, Duration::ZERO);
        keys.iter().for_each(|key| site.world.s3.remove(key));
        site.sweep("ASK --only plan.json --max-delete-rate 0 --delete").await.exits(0);
        assert_eq!(site.left([&prefix]), [0]);
    }
}

#[tokio::test]
async fn a_plan_that_keeps_versions_approves_no_sweep_that_removes_them() {
    let (site, prefix) = versioned().await;
    put(&site, &prefix, 2);
    site.file("plan.json", site.sweep("ASK --json --keep-versions").await.exits(0).out, Duration::ZERO);
    site.sweep("ASK --only plan.json --delete").await.exits(2).says("--keep-versions");
    assert_eq!(site.left([&prefix]), [2]);
}
