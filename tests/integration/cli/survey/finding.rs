//! What is found, and how much of it.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::*;

#[tokio::test]
async fn each_kind_is_found_once_with_only_its_own_keys_whatever_the_size_of_a_page() {
    let lake = Lake::start().await;
    lake.impala("a/b/c/d/e/f/g/h/i/j/", 40);
    lake.put(2, |n| format!("impala-scratch/{QUERY}/{n}"));
    lake.put(3, |n| format!("impala-scratch/notes/{n}"));
    lake.put(50, spool);
    lake.put(60, |n| format!("volume/{0}/{0}-sort-4-{n}", uuid(n % 20)));
    lake.put(30, |n| format!("volume/{}/db10/11/{n}/data/0.dat", uuid(99)));
    lake.put(1, |_| format!("data/{}/", uuid(1)));
    lake.put(24, |n| format!("spark/app-20260105090000-000{}/0/{n}/shuffle_0_{n}_0.data", n % 2));
    lake.put(9, |n| format!("logs/application_17_0001/container_{n}/stderr"));
    lake.put(5, |n| format!("data/t/_temporary/0/{n}/part-0.parquet"));
    let expected = [
        "impala /a/b/c/d/e/f/g/h/i/j/impala-scratch/ 40",
        "impala /impala-scratch/ 2",
        "spark-shuffle /spark/ 24",
        "starrocks /volume/ 60",
        "trino / 50",
        "write-staging /data/t/_temporary/ 5",
    ];
    for page_size in [1000, 7, 1] {
        lake.world.s3.set_page_size(page_size);
        for flags in ["", "--deep", "s3://lake/a/b s3://lake/volume s3a://lake/ s3://lake/impala-scratch/notes"] {
            assert_eq!(roots(&lake.json(flags).await), expected, "{page_size} {flags}");
        }
    }
}

#[tokio::test]
async fn old_versions_and_uploads_count_and_a_delete_marker_has_no_age() {
    let lake = Lake::start().await;
    let (s3, key, now) = (&lake.world.s3, format!("impala-scratch/{QUERY}/f"), Timestamp::now());
    s3.enable_versioning();
    s3.put_at(&key, 1 << 30, "2020-01-05T09:00:00Z".parse().unwrap());
    s3.put_at(&key, 1 << 30, "2020-03-05T09:00:00Z".parse().unwrap());
    s3.remove(&key);
    for (key, bytes) in [(format!("x/{}", spool(1)), 7), ("t/day=1/part-0".into(), 5), ("t/day=2/part-0".into(), 6)] {
        s3.add_part(&key, &s3.start_upload(&key, now), bytes, now);
    }
    s3.set_page_size(2);
    let report = lake.json("--price 0.5").await;
    assert_eq!(roots(&report), ["impala /impala-scratch/ 2147483648", "trino /x/ 7", "uploads / 11"]);
    let fields =
        |index: usize, names: &[&str]| Value::from_iter(names.iter().map(|name| report["roots"][index][name].clone()));
    assert_eq!(
        fields(0, &["objects", "oldest", "newest", "dollars_a_month", "bytes_older_than_a_day", "can_free"]),
        json!([3, "2020-01-05T09:00:00Z", "2020-03-05T09:00:00Z", 1.0, 2_u64 << 30, true])
    );
    assert_eq!(fields(2, &["can_free", "command", "bytes_older_than_a_day"]), json!([false, null, 0]));
    assert!(report["roots"][2]["instead"].as_str().unwrap().contains("AbortIncompleteMultipartUpload"));
}

#[tokio::test]
async fn no_tables_parts_are_walked_until_the_survey_is_deep() {
    let lake = Lake::start().await;
    lake.put(1200, |n| format!("w/hive/day={}/part-{n}.parquet", n % 30));
    lake.put(1200, |n| format!("w/dated/2026-01-{:02}/part-{n}.parquet", n % 30));
    lake.put(1200, |n| format!("w/acid/delta_{0:07}_{0:07}/bucket_{n:05}", n % 30));
    lake.put(1200, |n| format!("w/delta/x{}/part-{n}.parquet", n % 30));
    lake.put(1200, |n| format!("w/iceberg/data/x{}/y/{n}.parquet", n % 30));
    lake.put(1200, |n| format!("w/{}/db10/{}/data/{n}.dat", uuid(1), n % 30));
    lake.put(2, |n| format!("w/{}/0.json", ["delta/_delta_log", "iceberg/metadata"][n]));
    lake.put(1, |_| "w/hive/day=7/.hive-staging_hive_1/f".into());
    let listed = lake.listed();
    let report = lake.survey("s3://lake --json").await.exits(0).says("6 directories were judged by a sample").json();
    // One for each directory above the partitions, and a sample of each table.
    assert_eq!(listed.lock().unwrap().len(), 11 + 6, "{listed:?}");
    let tables = [&format!("{}/db10", uuid(1)), "acid", "dated", "delta", "hive", "iceberg/data"];
    let tables = BTreeSet::from(tables.map(|table| format!("s3://lake/w/{table}/")));
    assert_eq!(
        (skipped(&report, "table"), roots(&report), &report["complete"]),
        (json!(tables), vec![], &json!(false))
    );
    assert!(lake.survey("s3://lake").await.out.contains("but it did not look everywhere"));

    let report = lake.json("--deep").await;
    assert_eq!(roots(&report), ["write-staging /w/hive/day=7/.hive-staging_hive_1/ 1"]);
    assert_eq!([&report["skipped"], &report["complete"]], [&json!([]), &json!(true)]);
}

#[tokio::test]
async fn a_tables_files_are_not_paged_through_and_what_sorts_after_them_is_still_found() {
    let lake = Lake::start().await;
    lake.world.s3.set_page_size(100);
    lake.put(3000, |n| format!("w/t/{n:06}_0"));
    lake.put(1, |_| "w/t/_temporary/f".into());
    lake.impala("w/t/", 1);
    // Its first page ends between two staging directories.
    lake.put(99, |n| format!("w/u/{n:06}_0"));
    lake.put(2, |n| format!("w/u/{}/f", ["_impala_insert_staging", "_temporary"][n]));
    let report = lake.json("").await;
    let staging =
        ["t/_temporary", "u/_impala_insert_staging", "u/_temporary"].map(|path| format!("write-staging /w/{path}/ 1"));
    assert_eq!(roots(&report), [&["impala /w/t/impala-scratch/ 1".to_owned()], &staging[..]].concat());
    assert!(lake.requests() <= 15, "{}", lake.requests());
}

#[tokio::test]
async fn other_files_are_paged_through_for_a_while_and_then_jumped_over_and_named() {
    let lake = Lake::start().await;
    lake.put(1500, |n| format!("few/{n}.log"));
    lake.put(6500, |n| format!("many/{n}.log"));
    ["few/spill/", "many/spill/"].iter().for_each(|path| lake.impala(path, 1));
    let report = lake.json("").await;
    assert_eq!(roots(&report), ["impala /few/spill/impala-scratch/ 1", "impala /many/spill/impala-scratch/ 1"]);
    assert_eq!(skipped(&report, "files"), json!(["s3://lake/many/"]));
}

#[tokio::test]
async fn thousands_of_queries_beside_a_table_take_few_requests_and_none_pages_through_the_table() {
    let lake = Lake::start().await;
    lake.put(2500, spool);
    lake.put(1500, |n| format!("volume/{0}/{0}-sort-4-0", uuid(n)));
    lake.put(2000, |n| format!("data/day={}/part-{n}.parquet", n % 3));
    let listed = lake.listed();
    assert_eq!(roots(&lake.json("").await), ["starrocks /volume/ 1500", "trino / 2500"]);
    assert!(lake.requests() <= 100, "{}", lake.requests());
    assert!(!listed.lock().unwrap().iter().any(|prefix| ["d", "da"].contains(&prefix.as_str())));
}

#[tokio::test]
async fn directories_are_listed_at_the_same_time() {
    let lake = Lake::start().await;
    ["one/", "two/"].iter().for_each(|path| lake.impala(path, 1));
    let hold = |prefix: &'static str| {
        lake.world.s3.tap.barrier(move |call| call.is(Stage::Before, "ListObject") && call.keys == [prefix])
    };
    let mut barriers = [hold("one/"), hold("two/")];
    let both = async move {
        for barrier in &mut barriers {
            barrier.reached().await;
        }
    };
    let (report, ()) = tokio::join!(lake.json(""), both);
    // One after the other, the first would time out and be sent again.
    assert_eq!((roots(&report).len(), lake.world.s3.tap.count("ListObject")), (2, 5));
}

/// One prefix of 200 pages. Returns how many listings have begun after a key that the survey chose.
async fn survey_a_long_prefix(edit: fn(String) -> String) -> usize {
    let lake = Lake::start().await;
    lake.world.s3.set_page_size(10);
    lake.put(2000, |n| format!("impala-scratch/host-0/{QUERY}/{:05}", n * 37));
    let ranges = Arc::new(Mutex::new(0));
    let counter = ranges.clone();
    let store = crate::store::odd::Odd::editing(&lake.world, move |asked, body| {
        let is_a_range = asked.has("start-after") && !asked.has("max-keys");
        *counter.lock().unwrap() += usize::from(is_a_range);
        if is_a_range { edit(body) } else { body }
    });
    let mut survey = lake.command(REAPER);
    let report = run(survey.args(["survey", "s3://lake", "--json"]).env("AWS_ENDPOINT_URL", store.server.url())).await;
    assert_eq!(roots(&report.exits(0).json()), ["impala /impala-scratch/ 2000"]);
    *ranges.lock().unwrap()
}

#[tokio::test]
async fn a_long_prefix_is_listed_in_ranges_and_each_key_counts_once() {
    assert!(survey_a_long_prefix(|body| body).await >= 8);
}

#[tokio::test]
async fn a_store_that_lists_a_range_out_of_order_is_surveyed_again_in_one_piece() {
    let with_an_early_key = |body: String| body.replace("dd/", "dd/!").replace("dd%2F", "dd%2F!");
    assert!(survey_a_long_prefix(with_an_early_key).await > 0);
}
