//! The steps of a delete, where they depend on the SDK, the store or the table. `src/job/tests` has the rest.

use scratch_reaper::domain::row::Size;

use super::*;

#[tokio::test]
async fn nothing_goes_while_the_table_cannot_be_read() {
    for operation in ["Query", "GetItem"] {
        let site = Site::settled().await;
        let prefix = site.garbage(3);
        site.ripen().await;
        site.dynamo.tap.refuse(Stage::Before, operation, usize::MAX, Refusal::new(500, "InternalServerError"));
        assert!(site.stack.sweep().await.unwrap_err().to_string().contains("cannot read table"));
        assert_eq!(site.left(&prefix), 3);
    }
}

#[tokio::test]
async fn nothing_goes_if_the_orders_cannot_be_read_again_after_the_listing() {
    let site = Site::settled().await;
    let prefix = site.garbage(3);
    site.ripen().await;
    let fail = async || site.dynamo.tap.refuse(Stage::Before, "GetItem", 1, Refusal::new(400, "AccessDeniedException"));
    let report = site.sweep_held(&site.s3.tap, |call| call.is(Stage::After, "ListObject"), fail).await;
    assert_eq!((site.left(&prefix), report.problems().len()), (3, 1));
}

#[tokio::test]
async fn a_listing_that_fails_deletes_nothing_and_keeps_the_row() {
    let site = Site::settled().await;
    let prefix = site.garbage(3);
    site.s3.tap.refuse(Stage::Before, "ListObject", usize::MAX, denied());
    let report = site.reap().await;
    assert_eq!((site.left(&prefix), site.rows().await.len()), (3, 1));
    assert!(report.problems()[0].contains("allow s3:ListBucket"), "{:?}", report.problems());
}

#[tokio::test]
async fn the_audit_record_is_in_the_table_before_the_first_key_goes() {
    let site = Site::settled().await;
    let query = site.impala.new_id();
    let prefix = site.spill(&site.executor, &query, 3, HOUR);
    site.ripen().await;
    let check = async || {
        let [record] = site.audit().await.try_into().unwrap();
        assert_eq!((record.act, record.reason, &record.prefix), (Act::Delete, Reason::QueryEnded, &prefix));
        assert_eq!((record.query.unwrap().as_str(), record.host.as_deref()), (&*query, Some("executor-0")));
        assert_eq!((record.objects, record.bytes), (3, 3 * SPILL_FILE_BYTES));
    };
    site.sweep_held(&site.s3.tap, |call| call.is(Stage::Before, "Delete"), check).await;
}

#[tokio::test]
async fn without_its_audit_record_nothing_goes() {
    let site = Site::settled().await;
    let prefix = site.garbage(3);
    site.dynamo.tap.refuse(Stage::Before, "BatchWriteItem", 1, Refusal::new(400, "AccessDeniedException"));
    assert!(site.reap().await.problems()[0].contains("dynamodb:BatchWriteItem"));
    assert_eq!(site.left(&prefix), 3);
    site.minutes(1).await;
    assert_eq!(site.left(&prefix), 0);
}

#[tokio::test]
async fn a_prefix_whose_query_cannot_be_remembered_stays_with_the_tables_message() {
    let site = Site::settled().await;
    let prefix = site.garbage(3);
    site.dynamo.tap.hook(|call| {
        let remembers = call.is(Stage::Before, "PutItem") && call.body["Item"]["pk"]["S"] == "default#condemned";
        std::future::ready(remembers.then(|| Refusal::new(400, "AccessDeniedException")))
    });
    let outcome = site.reap().await.roots.remove(0).deletes.prefixes.remove(0).outcome;
    assert!(matches!(&outcome, Outcome::Failed(why) if why.contains("dynamodb:PutItem")), "{outcome:?}");
    assert_eq!(site.left(&prefix), 3);
}

#[tokio::test]
async fn foreign_files_and_the_root_stay_even_between_two_deleted_prefixes() {
    let site = Site::new().await;
    let [first, _] = [site.garbage(3), site.garbage(3)];
    let beside = format!("{}.bak", first.trim_end_matches('/'));
    let mut foreign =
        ["", "README", "backup/2025/dump.gz", "executor-0/core.1234"].map(|name| [ROOT, name].concat()).to_vec();
    foreign.extend([format!("{beside}/file"), beside]);
    foreign.iter().for_each(|key| site.s3.put_aged(key, 1, 30 * DAY));
    site.reap().await;
    foreign.sort();
    assert_eq!(site.s3.keys(""), foreign);
}

/// Two versions of each of two keys, and a prefix whose files the engine has deleted itself.
async fn versioned_site() -> Site {
    let site = Site::new().await;
    site.s3.enable_versioning();
    site.s3.set_page_size(3);
    let query = site.impala.new_id();
    site.spill(&site.executor, &query, 2, 2 * HOUR);
    site.spill(&site.executor, &query, 2, HOUR);
    site.s3.keys(&site.garbage(2)).iter().for_each(|key| site.s3.remove(key));
    site
}

#[tokio::test]
async fn a_versioned_bucket_is_really_freed_even_with_versioning_suspended() {
    for suspended in [false, true] {
        let site = versioned_site().await;
        if suspended {
            site.s3.suspend_versioning();
        }
        let needed = site.needed(&site.coordinator);
        let report = site.reap().await;
        assert_eq!(site.s3.keys(""), site.s3.keys(&needed));
        assert_eq!(
            (site.left(&needed), report.totals.freed.size),
            (3, Size { objects: 8, bytes: 6 * SPILL_FILE_BYTES })
        );
    }
}

#[tokio::test]
async fn with_keep_versions_every_version_can_still_be_restored() {
    let mut site = versioned_site().await;
    site.set("KEEP_VERSIONS", "true");
    site.reap().await;
    assert!(site.s3.keys("").iter().all(|key| !site.s3.has(key)));
    assert_eq!((site.s3.bytes(""), site.rows().await), (6 * SPILL_FILE_BYTES, vec![]));
}

#[tokio::test]
async fn unfinished_uploads_are_aborted_unless_their_query_runs_or_a_part_is_fresh() {
    let site = Site::new().await;
    let prefixes = [site.garbage(0), site.needed(&site.coordinator), site.garbage(3), format!("{ROOT}foreign/")];
    for (prefix, part_age) in prefixes.iter().zip([HOUR, HOUR, SECOND, HOUR]) {
        let key = format!("{prefix}impala-scratch-upload");
        site.s3.add_part(&key, &site.s3.start_upload(&key, site.now() - DAY), 5, site.now() - part_age);
    }
    let report = site.reap().await;
    assert_eq!((prefixes.map(|prefix| site.left(&prefix)), report.totals.freed.size.bytes), ([0, 4, 4, 1], 5));
}

#[tokio::test]
async fn if_versions_or_uploads_may_not_be_listed_it_warns_and_frees_the_rest() {
    let site = Site::new().await;
    for operation in ["GetBucketVersioning", "ListObjectVersions", "ListMultipartUploads"] {
        site.s3.tap.refuse(Stage::Before, operation, usize::MAX, denied());
    }
    let prefix = site.garbage(3);
    let report = site.reap().await;
    assert_eq!((site.left(&prefix), report.warnings.len(), report.problems()), (0, 2, vec![]));
}

fn mark(site: &Site, keys: &[&String]) {
    keys.iter().for_each(|key| site.s3.put_aged(key, 0, DAY));
}

#[tokio::test]
async fn a_directory_marker_goes_after_everything_under_it() {
    let site = Site::new().await;
    let (prefix, batches) = (site.garbage(1), site.watch_batches());
    let (middle, deepest) = (format!("{prefix}a/"), format!("{prefix}a/b/"));
    mark(&site, &[&prefix, &middle, &deepest]);
    site.reap().await;
    let order: Vec<_> = batches.lock().unwrap().iter().map(|batch| batch.keys.clone()).collect();
    assert_eq!(order, [[format!("{prefix}impala-scratch-00000")], [deepest], [middle], [prefix]]);
}

#[tokio::test]
async fn an_empty_hosts_marker_goes_only_once_that_host_is_dead_or_long_unknown() {
    let mut site = Site::new().await;
    site.set("HOST_TIMEOUT", "3m");
    let doomed = site.impala.executor("doomed").unwrap();
    let [live, dead, orphan, occupied, young] =
        ["executor-0", "doomed", "crashed", "occupied", "young"].map(|host| format!("{ROOT}{host}/"));
    let core = format!("{occupied}core");
    mark(&site, &[&ROOT.into(), &live, &orphan, &occupied, &core]);
    [&dead, &young].iter().for_each(|marker| site.s3.put_aged(marker, 0, HOUR));
    site.spill(&site.impala.outsider("crashed").unwrap(), &site.impala.new_id(), 2, DAY);
    site.reap().await;
    assert_eq!(site.s3.keys(""), [ROOT, &dead, &live, &occupied, &core, &young]);

    doomed.crash().await;
    site.minutes(4).await;
    site.set("SCAN_INTERVAL", "5m");
    assert!(site.minutes(1).await.health.scanned);
    assert_eq!(site.s3.keys(""), [ROOT, &live, &occupied, &core, &young]);
    let records = site.audit().await;
    assert!(records.iter().any(|record| record.prefix == dead && record.reason == Reason::HostDead));
}

#[tokio::test]
async fn a_hosts_marker_with_more_versions_than_a_page_or_a_batch_goes() {
    let site = Site::new().await;
    site.s3.enable_versioning();
    mark(&site, &[&format!("{ROOT}crashed/"); 1001]);
    site.reap().await;
    assert_eq!(site.left(ROOT), 0);
}

#[tokio::test]
async fn refused_keys_are_one_line_the_rest_goes_and_their_prefixes_back_off_until_they_are_gone() {
    let site = Site::settled().await;
    let prefixes = [3, 3, 1, 1, 1].map(|files| site.garbage(files));
    site.s3.refuse_keys(|key| key.ends_with("00002").then_some("AccessDenied"));
    let report = site.reap().await;
    assert_eq!(prefixes.each_ref().map(|prefix| site.left(prefix)), [1, 1, 0, 0, 0]);
    assert!(matches!(&report.problems()[..], [line] if line.contains("AccessDenied") && line.contains("1 more")));
    assert_eq!(report.totals.freed.size.objects, 7);
    let unfinished = site.audit().await.into_iter().filter(|record| record.act == Act::Unfinished);
    assert_eq!(unfinished.map(|record| record.objects).collect::<Vec<_>>(), [1, 1]);

    let mut tried = Vec::new();
    for _ in 0..4 {
        site.s3.tap.reset_counts();
        site.minutes(1).await;
        tried.push(site.s3.tap.count("") > 0);
    }
    assert_eq!(tried, [true, false, true, false]);
    site.s3.refuse_keys(|_| None);
    site.advance(3 * MINUTE);
    site.minutes(1).await;
    assert_eq!((site.left(""), site.rows().await), (0, vec![]));
}

#[tokio::test]
async fn errors_that_pass_are_retried_within_the_sweep() {
    let site = Site::settled().await;
    let prefix = site.garbage(3);
    let mut codes = vec!["SlowDown", "InternalError"];
    site.s3.refuse_keys(move |_| codes.pop());
    site.s3.tap.refuse(Stage::Before, "ListObject", 1, Refusal::new(503, "SlowDown"));
    site.s3.tap.refuse(Stage::Before, "DeleteObjects", 1, Refusal::new(503, "SlowDown"));
    site.s3.tap.refuse(Stage::After, "DeleteObjects", 1, Refusal::new(500, "InternalError"));
    let report = site.reap().await;
    assert_eq!((site.left(&prefix), report.totals.freed.size.objects, report.problems()), (0, 3, vec![]));
}

#[tokio::test]
async fn a_dry_run_records_each_prefix_once_and_predicts_the_real_one() {
    let mut site = Site::new().await;
    site.set("MODE", "dry-run");
    let (garbage, needed) = (site.garbage(1200), site.needed(&site.coordinator));
    site.lose_events();
    let dry = site.reap().await;
    site.s3.tap.reset_counts();
    let later = site.minutes(2).await;
    assert_eq!((site.s3.tap.count(""), site.left(&garbage), later.totals.backlog), (0, 1200, 0));
    site.advance(HOUR);
    site.minutes(1).await;
    assert_eq!((site.s3.tap.count("Delete"), site.audit().await.len()), (0, 1));

    site.set("MODE", "delete");
    let real = site.minutes(1).await;
    assert_eq!((site.left(&garbage), site.left(&needed)), (0, 3));
    assert_eq!([dry, real].map(|report| report.totals.freed.size.bytes), [1200 * SPILL_FILE_BYTES; 2]);
    let acts: Vec<_> =
        site.audit().await.into_iter().map(|record| (record.act, record.prefix, record.objects)).collect();
    assert_eq!(acts, [(Act::WouldDelete, garbage.clone(), 1200), (Act::Delete, garbage, 1200)]);
}

#[tokio::test]
async fn a_sweep_with_nothing_due_makes_no_s3_request_and_a_query_that_never_spills_has_no_row() {
    let site = Site::settled().await;
    site.needed(&site.coordinator);
    site.executor.spill(&site.impala.new_id(), 1);
    site.coordinator.start_query();
    site.s3.tap.reset_counts();
    site.minutes(3).await;
    assert_eq!((site.s3.tap.counts(), site.rows().await.len()), (Default::default(), 2));
}
