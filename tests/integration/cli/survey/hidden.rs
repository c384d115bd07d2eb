//! Scratch below names that tables use too, and paths as people type them.

use super::*;

impl Lake {
    /// More keys than a sample holds.
    fn table(&self, path: &str) {
        self.put(1100, |n| format!("{path}day={}/part-{n}.parquet", n % 10));
    }
}

#[tokio::test]
async fn scratch_is_found_whatever_is_above_or_beside_it() {
    let lake = Lake::start().await;
    let places = [
        "a/env=prod/dw/",
        "b/2026/01/etl/",
        "c/2026-01-20/",
        "d/team=z/tier=2/",
        "e/clusters/etl/",
        "f/data/w19/",
        "g/work/",
        "h/cluster=39/",
        "i/20260119/",
    ];
    places.iter().for_each(|path| lake.impala(path, 1));
    lake.table("a/env=dev/");
    lake.put(1100, |n| format!("b/2026/01/app/{n}.log"));
    lake.put(2000, |n| format!("c/2026-01-{:02}/logs/{n}.log", 1 + n % 20));
    lake.table("d/team=a/");
    lake.put(1100, |n| format!("e/_delta_log/{n:020}.json"));
    lake.put(20, |n| format!("f/{}/0", if n == 0 { "metadata".into() } else { format!("data/w{n}") }));
    lake.put(1500, |n| format!("g/part-{n:05}.parquet"));
    lake.put(1560, |n| format!("h/cluster={}/impala-scratch/{QUERY}/{n}", n % 39));
    lake.put(19, |n| format!("i/202601{n:02}/notes.txt"));
    let found = roots(&lake.json("").await);
    for place in places {
        assert!(found.contains(&format!("impala /{place}impala-scratch/ 1")), "{place}: {found:?}");
    }
    assert_eq!(found, roots(&lake.json("--deep").await));
}

#[tokio::test]
async fn scratch_behind_access_logs_is_found_in_few_requests() {
    let lake = Lake::start().await;
    lake.put(30_000, |n| format!("2026-01-{:02}-09-00-00-{n:016X}", n / 1000));
    lake.impala("work/", 1);
    lake.put(20, spool);
    let report = lake.json("").await;
    assert_eq!(roots(&report), ["impala /work/impala-scratch/ 1", "trino / 20"]);
    assert!(lake.requests() < 45 && report["complete"] == false, "{}", lake.requests());
}

#[tokio::test]
async fn a_survey_is_complete_only_if_it_has_seen_every_key() {
    let lake = Lake::start().await;
    lake.put(900, |n| format!("t/day={}/part-{n}.parquet", n % 100));
    lake.impala("t/day=99/", 1);
    let report = lake.json("").await;
    assert_eq!((roots(&report).len(), &report["complete"], &report["warnings"]), (1, &json!(true), &json!([])));

    lake.table("t/");
    let report = lake.survey("s3://lake --json").await.exits(0).says("--deep lists every key").json();
    assert_eq!((roots(&report).len(), &report["complete"]), (0, &json!(false)));
}

#[tokio::test]
async fn a_tight_budget_goes_to_directories_before_samples_and_says_so() {
    let lake = Lake::start().await;
    lake.put(1000, |n| format!("w/t{}/day={}/f", n / 5, n % 5));
    // It is listed last, and each level takes a request that nothing could foresee.
    lake.impala(&format!("w/{}", "z/".repeat(20)), 1);
    let report = lake.survey("s3://lake --json --max-requests 300").await.exits(3).says("--max-requests").json();
    assert_eq!((roots(&report).len(), skipped(&report, "table")), (1, Value::Null));
}

#[tokio::test]
async fn a_star_and_a_pasted_setting_are_understood_and_half_a_name_is_refused() {
    let lake = Lake::start().await;
    lake.impala("clusters/etl/", 1);
    for typed in ["s3://lake/clusters/*", "--scratch_dirs=/buffer:150G,s3a://lake/clusters/etl:1TB"] {
        assert_eq!(roots(&lake.survey(&format!("{typed} --json")).await.exits(0).json()).len(), 1, "{typed}");
    }
    let done = lake.survey("s3://lake/clus --json").await.exits(3).says("did you mean s3://lake/clusters/?");
    assert_eq!(done.json()["complete"], false);
    lake.survey("s3://lake/Clusters").await.exits(0).says("nothing at all is under s3://lake/Clusters/");
}

#[tokio::test]
async fn a_requester_pays_bucket_is_surveyed_and_swept_whole() {
    let lake = Lake::start().await;
    let (s3, key) = (&lake.world.s3, format!("a/impala-scratch/{QUERY}/f"));
    s3.enable_versioning();
    lake.put(2, |_| key.clone());
    let written = jiff::Timestamp::now() - 2 * DAY;
    s3.add_part(&key, &s3.start_upload(&key, written), 5, written);
    s3.make_the_requester_pay();
    let report = lake.json("").await;
    assert_eq!(roots(&report), ["impala /a/impala-scratch/ 7"]);
    assert_eq!([&report["warnings"], &report["roots"][0]["lifecycle"]], [&json!([]), &json!("none")]);
    lake.shell("scratch-reaper sweep s3a://lake/a --cluster-stopped --delete").await;
    assert_eq!(s3.keys(""), [""; 0]);
}

#[tokio::test]
async fn among_many_tables_a_directory_of_clusters_is_still_read_to_its_end() {
    let lake = Lake::start().await;
    lake.put(500, |n| format!("w/t{}/day={}/f", n / 5, n % 5));
    (0..150).for_each(|n| lake.impala(&format!("w/z/y/x/cluster={n}/"), 1));
    let report = lake.json("").await;
    assert_eq!((roots(&report).len(), &report["complete"]), (150, &json!(true)));
}
