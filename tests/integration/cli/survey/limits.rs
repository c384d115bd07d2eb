//! The budget, refusals, signals and wrong usage.

use jiff::Timestamp;

use super::*;
use crate::cli::sweep::finish;
use crate::support::send;

#[tokio::test]
async fn the_budget_is_never_passed_and_goes_to_narrow_paths_first() {
    let lake = Lake::start().await;
    lake.put(500, |n| format!("a/table{n}/f"));
    lake.impala("z/y/x/w/", 4);
    lake.world.s3.tap.refuse(Stage::Before, "ListObject", 2, Refusal::new(503, "SlowDown"));
    let report = lake.survey("s3://lake --json --max-requests 300").await.exits(3).says("--max-requests").json();
    assert_eq!((lake.requests(), &report["requests"], &report["complete"]), (300, &json!(300), &json!(false)));
    assert_eq!(roots(&report), ["impala /z/y/x/w/impala-scratch/ 4"]);
    assert!(skipped(&report, "budget").as_array().unwrap().contains(&json!("s3://lake/a/table99/")));

    for flags in ["--max-requests 1", "--max-requests 2 --deep"] {
        let out = lake.survey(&format!("s3://lake {flags}")).await.exits(3).out;
        assert!(lake.requests() <= 2 && out.contains("Incomplete") && out.contains("did not cover"), "{out}");
    }
}

#[tokio::test]
async fn countless_uploads_leave_the_directories_their_share_of_the_budget() {
    let lake = Lake::start().await;
    lake.impala("a/b/c/d/e/f/g/h/", 1);
    (0..100).for_each(|n| drop(lake.world.s3.start_upload(&format!("t/{n}"), Timestamp::now())));
    let report = lake.survey("s3://lake --json --max-requests 40").await.exits(3).json();
    assert_eq!(roots(&report), ["impala /a/b/c/d/e/f/g/h/impala-scratch/ 1", "uploads / 0"]);
    assert_eq!(lake.world.s3.tap.count("ListParts"), 10);
}

#[tokio::test]
async fn a_directory_that_may_not_be_listed_is_named_and_the_rest_is_surveyed() {
    let lake = Lake::start().await;
    ["open/", "secret/"].iter().for_each(|path| lake.impala(path, 1));
    lake.put(20, |n| format!("accounts/{n}/impala-scratch/{QUERY}/f"));
    // As a policy does that names whole directories.
    lake.deny(|prefix| prefix.starts_with("secret/") || !prefix.is_empty() && !prefix.ends_with('/'));
    lake.put(1, |_| "accounts/1x/f".into());
    let report = lake.survey("s3://lake --json").await.exits(3).says("s3://lake/secret/").says("s3:ListBucket").json();
    assert_eq!((skipped(&report, "denied"), &report["complete"]), (json!(["s3://lake/secret/"]), &json!(false)));
    assert_eq!(roots(&report).len(), 21);
}

#[tokio::test]
async fn the_right_to_list_objects_is_enough() {
    let lake = Lake::start().await;
    lake.impala("a/", 2);
    for operation in ["GetBucketVersioning", "ListObjectVersions", "ListMultipartUploads"] {
        lake.world.s3.tap.refuse(Stage::Before, operation, usize::MAX, Refusal::new(403, "AccessDenied"));
    }
    let done = lake.survey("s3://lake --json").await.exits(0).says("versions, if there are any, are not counted");
    assert_eq!(done.json()["complete"], false);
    assert_eq!(roots(&done.says("uploads, if there are any, are not counted").json()), ["impala /a/impala-scratch/ 2"]);
}

#[tokio::test]
async fn a_missing_bucket_is_status_1_alone_and_status_3_beside_another() {
    let lake = Lake::start().await;
    lake.impala("", 1);
    assert_eq!(lake.survey("s3://pond --json").await.exits(1).says("NoSuchBucket").out, "");
    let report = lake.survey("s3://pond s3://lake --json").await.exits(3).json();
    assert_eq!((roots(&report).len(), skipped(&report, "failed")), (1, json!(["s3://pond/"])));
    assert_eq!(report["errors"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_signal_ends_it_with_what_was_found() {
    let lake = Lake::start().await;
    lake.impala("a/b/", 1);
    let mut barrier = lake.world.s3.tap.barrier(|call| call.keys == ["a/"]);
    let mut child = lake.command(REAPER).args(["survey", "s3://lake", "--json"]).spawn().unwrap();
    barrier.reached().await;
    send("INT", &child);
    let mut err = std::io::BufReader::new(child.stderr.take().unwrap());
    let heard = tokio::task::spawn_blocking(move || std::io::BufRead::read_line(&mut err, &mut String::new()));
    heard.await.unwrap().unwrap();
    drop(barrier);
    assert!(
        skipped(&finish(child).await.exits(3).json(), "stopped").as_array().unwrap().contains(&json!("s3://lake/a/b/"))
    );
}

#[tokio::test]
async fn wrong_usage_exits_2_names_the_fix_sends_no_request_and_harms_no_file() {
    let lake = Lake::start().await;
    std::fs::write(lake.home.path().join("mine"), "edited").unwrap();
    for (words, fix) in [
        ("", "s3://BUCKET"),
        ("lake", "write s3://bucket"),
        ("s3://lake --price free", "such as 0.023"),
        ("s3://lake --max-requests 0", "--max-requests"),
        ("s3://lake --write-sites mine", "name another file"),
        ("s3://lake --write-sites no/such", "check the path"),
        ("s3://lake --write-lifecycle mine", "name another file"),
        ("s3://lake s3://pond --write-lifecycle a", "one bucket"),
        ("s3://lake/*/spill", "has a wildcard: write s3://lake/,"),
        ("s3://lake --html mine", "ends in .html"),
        ("s3://lake --html no/such.html", "check the path"),
        ("s3://lake --html .", "check the path"),
        ("s3://lake --html a --write-sites a", "a file each"),
    ] {
        assert_eq!((lake.survey(words).await.exits(2).says(fix).out.as_str(), lake.requests()), ("", 0));
    }
    assert_eq!((lake.read("mine").as_str(), std::fs::read_dir(lake.home.path()).unwrap().count()), ("edited", 1));
}

#[tokio::test]
async fn a_sites_file_that_appears_during_the_survey_is_not_replaced() {
    let lake = Lake::start().await;
    let mut barrier = lake.world.s3.tap.barrier(|_| true);
    let meanwhile = async {
        barrier.reached().await;
        std::fs::write(lake.home.path().join("sites.toml"), "edited").unwrap();
        drop(barrier);
    };
    let (done, ()) = tokio::join!(lake.survey("s3://lake --write-sites sites.toml"), meanwhile);
    assert!(done.exits(3).says("it exists").out.contains("Survey of"));
    assert_eq!(lake.read("sites.toml"), "edited");
}
