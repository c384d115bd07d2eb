//! The plan, as text and as JSON.

use scratch_reaper::domain::time::{DAY, HOUR, MINUTE};

use super::*;
use crate::support::assert_in_order;
use crate::support::impala::SPILL_FILE_BYTES;

#[tokio::test]
async fn json_is_one_object_in_which_the_plan_and_the_deletion_agree() {
    let site = Site::start().await;
    let query = site.world.impala.new_id();
    let (ended, running) = (site.spill(&site.executor, &query, HOUR), site.running(HOUR));
    site.world.impala.set_host_directories(false);
    let (member, outsider) = (site.running(HOUR), site.ended(&site.outsider("a"), HOUR));
    for (flags, outcome) in [("ASK --json", "would-delete"), ("ASK --json --delete", "deleted")] {
        let done = site.sweep(flags).await.exits(0);
        assert_eq!(done.json()["dry_run"], outcome == "would-delete");
        assert_eq!(done.json()["freed_bytes"], 2 * SPILL_FILE_BYTES);
        assert_eq!(
            done.entry(&ended, &["query", "host", "action", "reason", "objects", "outcome"]),
            format!("{query} executor-1 delete query-ended 2 {outcome}")
        );
        assert_eq!(done.entry(&running, &["action", "reason", "freed_bytes"]), "keep query-running 0");
        assert_eq!([done.entry(&member, &["host"]), done.entry(&outsider, &["host"])], ["executor-1", "null"]);
        assert!(done.entry(&outsider, &["due"]).parse::<jiff::Timestamp>().unwrap() > jiff::Timestamp::now());
        assert_eq!(done.err, "");
    }
}

#[tokio::test]
async fn the_plan_has_totals_first_then_shares_the_largest_what_is_missing_and_foreign_files() {
    let site = Site::start().await;
    site.ended(&site.executor, DAY + HOUR + MINUTE);
    site.running(HOUR);
    site.ended(&site.outsider("outsider"), HOUR);
    site.ended(&site.executor, MINUTE);
    site.world.s3.put_aged(&format!("{ROOT}notes\x1b[2J\n.txt"), 3, DAY);
    let plan = site.sweep("ASK").await.exits(0).out;
    let parts = [
        "Would free 32.0 MiB in 1 prefix, 2 objects",
        "Would keep 96.0 MiB in 3 prefixes",
        "Would save <$0.01 a month, at $0.023 a GB-month",
        "executor-1 delete query-ended 1 32.0 MiB 1d 1h 25% ████",
        "Largest prefixes",
        ", due in ",
        "waits for the orphan age",
        r"notes\u{1b}[2J\n.txt",
        "--delete For change control",
        "--only plan.json --audit audit.jsonl",
    ];
    assert_eq!(assert_in_order(&plan, &parts), "");
}

#[tokio::test]
async fn thousands_of_prefixes_on_hundreds_of_hosts_still_fit_on_a_screen() {
    let site = Site::start().await;
    for number in 0..2000 {
        let prefix = site.executor.prefix(&site.world.impala.new_id());
        site.world.s3.put_aged(&format!("{}f", prefix.replace("executor-1", &format!("h{}", number % 200))), 1, DAY);
        site.world.s3.put_aged(&format!("{ROOT}foreign/{number}"), 1, DAY);
    }
    let done = site.sweep("--cluster-stopped").await.exits(0);
    assert!(done.out.contains("2,000 prefixes") && done.out.lines().count() < 50, "{}", done.out);
    assert_eq!(done.err, "", "a pipe gets no progress bar");
}

#[tokio::test]
async fn a_shell_can_run_the_closing_command_and_it_does_what_the_plan_said() {
    let site = Site::start().await;
    let query = site.world.impala.new_id();
    let (listed, ended) = (site.spill(&site.executor, &query, 4 * HOUR), site.ended(&site.executor, 4 * HOUR));
    let within_grace = site.ended(&site.executor, 2 * HOUR);
    site.file("it's $a", query, Duration::ZERO);
    let mut dry = site.command("/a b:1G, s3a://lake/scratch", "--query-grace 3h --running");
    let plan = run(dry.arg("it's $a")).await.exits(0).out;

    let directory = std::path::Path::new(env!("CARGO_BIN_EXE_scratch-reaper")).parent().unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().envs(site.world.env()).env("PATH", directory).current_dir(site.home.path());
    run(shell.args(["-c", plan.lines().nth_back(1).unwrap()]).stdout(Stdio::piped())).await.exits(0);
    assert_eq!(site.left([&listed, &ended, &within_grace]), [2, 0, 2]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_lost_report_is_status_1_only_if_nothing_was_deleted() {
    let site = Site::start().await;
    let lose_report = async |flags: &str| {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        run(site.command(SCRATCH_DIRS, flags).stdout(full)).await.says("standard output")
    };
    for flags in ["ASK", "ASK --json", "ASK --json --every 1s"] {
        let prefix = site.ended(&site.executor, HOUR);
        lose_report(flags).await.exits(1);
        lose_report(&format!("{flags} --delete")).await.exits(3).says("scratch was deleted");
        assert_eq!(site.left([&prefix]), [0]);
        lose_report(&format!("{flags} --delete")).await.exits(1);
    }
    site.world.s3.put_aged(&format!("{ROOT}gone/"), 0, 25 * HOUR);
    lose_report("ASK --delete").await.exits(3);
}

#[tokio::test]
async fn dry_run_is_the_default_cannot_be_combined_with_delete_and_is_left_out_of_the_command() {
    let site = Site::start().await;
    let prefix = site.ended(&site.executor, HOUR);
    for flag in ["--dry-run", "--dryrun"] {
        let out = site.sweep(&format!("{flag} --cluster-stopped")).await.exits(0).out;
        assert!(out.contains(&format!("sweep {SCRATCH_DIRS} --cluster-stopped --delete\n")), "{out}");
        site.sweep(&format!("{flag} --cluster-stopped --delete")).await.exits(2).says("--dry-run");
    }
    assert_eq!(site.left([&prefix]), [2]);
}

#[tokio::test]
async fn the_hint_for_a_mistyped_root_takes_few_listings_and_finds_the_nearest_of_many() {
    let site = Site::start().await;
    let (s3, prefix) = (&site.world.s3, site.executor.prefix(&site.world.impala.new_id()));
    for number in 0..100 {
        s3.put_aged(&format!("{}f", prefix.replace(ROOT, &format!("dw/etl-{number}/impala-scratch/"))), 1, DAY);
        s3.put_aged(&format!("tables/t{number}/part/f"), 1, DAY);
    }
    let hint = async |dirs| site.sweep_of(dirs, "--cluster-stopped").await.exits(0);
    hint("s3a://lake/dw/etl-77x").await.says("did you mean s3://lake/dw/etl-77/impala-scratch/?");
    s3.tap.reset_counts();
    hint("s3a://lake/tables/t").await.says("this is not the path");
    assert!(s3.tap.count("ListObject") <= 26, "{}", s3.tap.count("ListObject"));

    s3.put_aged("dw/etl-77x/impala-scratch/", 0, DAY);
    assert!(hint("s3a://lake/dw/etl-77x").await.err.trim_end().ends_with("there is nothing to free"));
}

#[tokio::test]
async fn trinos_prefixes_are_grouped_by_query_and_each_reason_to_delete_has_a_sentence() {
    let site = Site::start().await;
    for n in 0..30 {
        let key = format!("spool/{n:06x}.20260105_090000_0000{}_s3s2k.external-exchange-0.{n}/0/0_0.data", n % 3 / 2);
        site.world.s3.put_aged(&key, 1024, DAY);
    }
    let plan = run(&mut site.command("s3://lake/spool", "--engine trino --cluster-stopped --html plan.html"))
        .await
        .exits(0)
        .out;
    let parts = [
        "cluster-gone: the whole cluster is gone",
        "By query",
        "20260105_090000_00000_s3s2k delete cluster-gone 20 20.0 KiB",
    ];
    assert_in_order(&plan, &parts);
    let page = std::fs::read_to_string(site.home.path().join("plan.html")).unwrap();
    assert_in_order(
        &page,
        &[
            "the whole cluster is gone",
            "What would go, by query",
            "00000_s3s2k",
            "in 20 prefixes",
            "00001_s3s2k",
            "in 10 prefixes",
        ],
    );
}

#[tokio::test]
async fn a_result_shows_what_was_planned_or_says_that_it_had_no_plan() {
    let site = Site::start().await;
    let leak = || site.world.s3.put_aged(&format!("{}f", site.executor.prefix(&site.world.impala.new_id())), 1024, DAY);
    leak();
    leak();
    site.file("plan", site.sweep("--cluster-stopped --json").await.exits(0).out, HOUR);
    site.world.s3.remove(&site.world.s3.keys(ROOT)[0]);
    leak();
    let result = site.sweep("--cluster-stopped --only plan --delete").await.exits(0).out;
    assert_in_order(&result, &["Freed 1.0 KiB", "Planned 2.0 KiB in 2 prefixes", "1 of its 2 prefixes went"]);
    assert_in_order(
        &site.sweep("--cluster-stopped --delete").await.exits(0).out,
        &["Freed 1.0 KiB", "held to no plan"],
    );
}
