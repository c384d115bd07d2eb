//! Input as people have it, and wrong usage.

use scratch_reaper::domain::time::{DAY, HOUR};

use super::*;
use crate::support::tap::{Refusal, Stage};

#[tokio::test]
async fn wrong_usage_exits_2_names_the_fix_and_sends_no_request() {
    let site = Site::start().await;
    site.file("empty", "\r\n", HOUR);
    site.file("cut", format!("{}\n\n0123456789abcdef:0123", site.world.impala.new_id()), HOUR);
    for (flags, fix) in [
        ("", "--coordinator URL"),
        ("ASK --query-grace 300", "90s, 5m"),
        ("ASK --orphan-age 0s", "positive"),
        ("ASK --max-delete-rate fast", "--max-delete-rate"),
        ("ASK --engine hive", "starrocks"),
        ("ASK --layout (?<query>.+)", "layout"),
        ("--coordinator ftp://c1", "http"),
        ("--running empty", "--cluster-stopped"),
        ("--running cut", "line 3"),
        ("--running missing", "check the path"),
        ("--dead-host host*", "one host's name"),
        ("--cluster-stopped --every 5m", "--every"),
        ("--dead-host a --every 5m", "--every"),
        ("--running cut --every 5m", "--every"),
        ("ASK --only cut", "no plan"),
        ("ASK --only cut --audit ./cut", "a file of its own"),
    ] {
        assert_eq!(site.sweep(&format!("{flags} --delete --json")).await.exits(2).says(fix).out, "");
    }
    for (dirs, flags, fix) in [
        ("/buffer,file:///buffer", "", "never swept"),
        ("hdfs://nn/tmp,s3a://lake/scratch", "", "first remote entry"),
        ("s3://lake", "--engine trino --layout (?<query>[0-9]+)/", "top of bucket"),
        ("s3://lake/", "--engine doris", "top of bucket"),
        ("s3://lake/a,s3://lake/a/b", "--engine trino", "one in the other"),
    ] {
        site.sweep_of(dirs, &format!("{flags} --cluster-stopped --delete")).await.exits(2).says(fix);
    }
    assert_eq!(site.world.s3.tap.count(""), 0);
}

#[tokio::test]
async fn scratch_dirs_and_a_coordinator_are_taken_as_pasted() {
    let site = Site::start().await;
    let url = site.coordinator.url();
    for (dirs, address) in [
        ("--scratch_dirs=\"/buffer:150G, s3a://lake/scratch/:1TB:1\"", url.replace("http://", "")),
        ("-scratch_dirs=s3://lake/scratch,s3://lake/other", format!("{url}/queries?json")),
        ("—scratch_dirs=“/buffer;s3a://lake/scratch” —remote_tmp_file_size=32M", url.clone()),
        ("s3a://lake/scratch/impala-scratch/", format!("{url}/")),
    ] {
        let prefix = site.ended(&site.executor, HOUR);
        site.sweep_of(dirs, &format!("--coordinator {address} --delete")).await.exits(0);
        assert_eq!(site.left([&prefix]), [0], "{dirs}");
    }
}

#[tokio::test]
async fn a_path_that_ends_in_impala_scratch_is_not_the_root_if_even_an_upload_lies_one_level_down() {
    let site = Site::start().await;
    let outer = site.ended(&site.executor, DAY);
    let inner = outer.replace(ROOT, &format!("{ROOT}impala-scratch/"));
    site.world.s3.start_upload(&format!("{inner}file"), jiff::Timestamp::now() - DAY);
    let (dirs, flags) = ("s3a://lake/scratch/impala-scratch", "--cluster-stopped --delete");

    site.world.s3.tap.refuse(Stage::Before, "ListMultipartUploads", 1, Refusal::new(400, "ExpiredToken"));
    site.sweep_of(dirs, flags).await.exits(1);
    assert_eq!(site.left([&outer, &inner]), [2, 1]);
    site.sweep_of(dirs, flags).await.exits(0);
    assert_eq!(site.left([&outer, &inner]), [2, 0]);
}

#[tokio::test]
async fn a_root_with_no_impala_directory_says_so_and_only_suggests_the_likely_one() {
    let site = Site::start().await;
    site.sweep("--cluster-stopped --delete").await.exits(0).says("no Impala directory");
    let prefix = site.ended(&site.executor, DAY);
    for dirs in ["s3a://lake", "s3a://lake/scrach", "s3a://lake/scratch/impala-scratch/executor-1"] {
        let done = site.sweep_of(dirs, "--cluster-stopped --delete").await.exits(0);
        done.says("no Impala directory").says("did you mean s3://lake/scratch/impala-scratch/?");
    }
    site.world.s3.tap.hook(async |call| {
        let is_outside =
            call.is(Stage::Before, "ListObject") && call.keys.iter().all(|key| !key.starts_with("scrach/i"));
        is_outside.then(|| Refusal::new(403, "AccessDenied"))
    });
    let done = site.sweep_of("s3a://lake/scrach", "--cluster-stopped --delete").await.exits(0);
    assert_eq!(done.says("no Impala directory").err.lines().count(), 1);
    assert_eq!(site.left([&prefix]), [2]);
}

#[tokio::test]
async fn a_layouts_roots_are_taken_as_given_and_each_is_swept_once() {
    let site = Site::start().await;
    let keys = ["a/h1/q1/f", "b/h1/q2/f", "a/h10/q3/f", "a/old/h1/q4/f", "c/h1/q5/f"];
    keys.iter().for_each(|key| site.world.s3.put_aged(key, 5, HOUR));
    let flags = r"--layout (?<host>h\d+)/(?<query>q\d+)/ --files .* --dead-host h1 --json";
    assert_eq!(site.sweep_of("s3://lake/a,s3://lake/b,s3a://lake/a/", flags).await.exits(0).json()["freed_bytes"], 10);
    site.sweep_of("s3://lake/a,s3://lake/b", &format!("{flags} --delete")).await.exits(0);
    assert_eq!(site.left(keys), [0, 0, 1, 1, 1]);
    site.sweep_of("s3://lake/a/old/h1", flags).await.exits(0).says("fits the layout");
}

#[tokio::test]
async fn local_roots_need_no_aws_settings_and_a_failing_one_holds_up_no_other() {
    let site = Site::start().await;
    let spill = site.home.path().join("spill");
    std::fs::create_dir_all(spill.join("a1-b2/empty")).unwrap();
    std::fs::create_dir_all(spill.join("c3-d4")).unwrap();
    std::os::unix::fs::symlink(&spill, site.home.path().join("alias")).unwrap();
    site.file("spill/c3-d4/left", "", HOUR);
    for directory in ["a1-b2/empty", "a1-b2", "c3-d4"] {
        std::fs::File::open(spill.join(directory)).unwrap().set_modified(SystemTime::now() - HOUR).unwrap();
    }
    let [missing, real, alias] =
        ["missing", "spill", "alias"].map(|name| format!("file://{}/{name}", site.home.path().display()));
    let flags = "--engine Doris --cluster-stopped --delete";
    site.sweep_of(&missing, flags).await.exits(1).says("missing");
    let done =
        run(site.command(&format!("{missing},{real},{alias}"), flags).env_clear()).await.exits(3).says("missing");
    assert!(done.out.contains("spill/c3-d4/left") && !done.out.contains("alias"), "{}", done.out);
    assert_eq!([spill.join("a1-b2").exists(), spill.join("c3-d4/left").exists()], [false, true]);
}

#[tokio::test]
async fn a_local_root_does_not_lend_its_short_wait_to_a_root_on_s3() {
    let site = Site::start().await;
    let key = format!("scratch/{}/file", site.world.impala.new_id());
    site.world.s3.put_aged(&key, 1, HOUR);
    let local = format!("file://{}", site.home.path().display());
    for roots in [format!("{local},s3://lake/scratch"), format!("s3://lake/scratch,{local}")] {
        site.sweep_of(&roots, "ASK --layout (?<query>[0-9a-f:]+)/ --files .* --delete").await.exits(0);
    }
    assert_eq!(site.left([&key]), [1]);
}

#[test]
fn help_has_examples_and_completions_know_the_flags() {
    let shown = |words: [&str; 2]| {
        let done = Command::new(env!("CARGO_BIN_EXE_scratch-reaper")).args(words).output().unwrap();
        assert!(done.status.success());
        String::from_utf8(done.stdout).unwrap()
    };
    assert!(shown(["sweep", "--help"]).contains("Examples:"));
    for shell in ["bash", "zsh", "fish"] {
        assert!(shown(["completions", shell]).contains("dead-host"), "{shell}");
    }
}

#[tokio::test]
async fn a_second_remote_entry_is_left_alone_with_a_warning() {
    let site = Site::start().await;
    let prefix = site.ended(&site.executor, HOUR);
    let done = site.sweep_of("s3a://lake/other,s3a://lake/scratch", "--cluster-stopped --delete").await;
    done.exits(0).says("ignored (`s3a://lake/scratch`)");
    assert_eq!(site.left([&prefix]), [2]);
}

#[tokio::test]
async fn at_the_top_of_a_bucket_other_data_is_neither_listed_nor_reported_nor_a_sign_of_life() {
    let trino: fn(u32) -> String = |n| format!("{n:06x}.20260105_090000_00001_s3s2k.external-exchange-0.0/0/0_0.data");
    let starrocks: fn(u32) -> String =
        |n| format!("{0}/{0}-sort-1-0", format!("{n:06x}00-d07b-11ee-a3c9-5e0d7712b6f4"));
    for (engine, key, page_size) in [("trino", trino, 1000), ("trino", trino, 7), ("starrocks", starrocks, 1000)] {
        let site = Site::start().await;
        let s3 = &site.world.s3;
        s3.set_page_size(page_size);
        let scratch: Vec<String> = (0..200).map(|n| n * 83_000).chain([0xda0000, 0xdaffff]).map(key).collect();
        scratch.iter().for_each(|key| s3.put_aged(key, 1, DAY));
        s3.start_upload(&format!("{}1", scratch[0]), jiff::Timestamp::now() - DAY);
        let others = ["data/t/0", "0/0", "warehouse/t/0"];
        others.iter().chain(&["0.txt"]).for_each(|key| s3.put(key, 1));
        s3.start_upload("data/t/1", jiff::Timestamp::now());
        s3.tap.hook(async |call| {
            let is_others = call.is(Stage::Before, "ListParts") && call.keys == ["data/t/1"];
            is_others.then(|| Refusal::new(400, "ExpiredToken"))
        });

        let flags = format!("--engine {engine} --cluster-stopped --json");
        let listings = async || {
            s3.tap.reset_counts();
            site.sweep_of("s3://lake", &flags).await.exits(0);
            s3.tap.count("ListObject")
        };
        let beside_little = listings().await;
        (0..1100).for_each(|n| others.iter().for_each(|key| s3.put(&format!("{key}{n}"), 1)));
        assert_eq!(listings().await, beside_little, "{engine}");
        assert!(page_size < 1000 || beside_little < 150, "{beside_little} listings for 202 prefixes");

        let done = site.sweep_of("s3://lake", &format!("{flags} --delete")).await.exits(0);
        assert_eq!(done.json()["freed_objects"], 203);
        assert_eq!(done.json()["roots"][0]["foreign"]["objects"], 0);
        assert_eq!((done.err.as_str(), site.left(others)), ("", [1101; 3]));
        site.sweep_of("s3://lake", &flags).await.exits(0).says("no scratch is at the top");
    }
}
