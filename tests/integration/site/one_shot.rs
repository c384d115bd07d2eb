//! `sweep --sites`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use scratch_reaper::domain::time::DAY;
use tokio::sync::mpsc::unbounded_channel;

use super::fixture::Fleet;
use crate::stack::fixture::finish;
use crate::support::send;
use crate::support::tap::{Call, Stage};

const SWEEP: &str = "sweep --sites sites.toml";

#[tokio::test]
async fn only_sites_that_say_so_delete_and_a_silent_one_holds_up_no_other() {
    let fleet = Fleet::start().await;
    let [a, b, c] = ["a", "b", "c"].map(|name| fleet.warehouse(name));
    fleet.write(&(a.deleting() + &b.entry("") + &c.deleting()));
    let keys = [fleet.leak(&a), fleet.leak(&b), fleet.leak(&c), fleet.spill(&c, &c.coordinator.start_query())];
    fleet.run(&format!("{SWEEP} --cluster-stopped")).await.says(2, &["add one --site"]);
    fleet.run(SWEEP).await.says(0, &["3 sites: would free 3.0 MiB"]);
    assert_eq!(fleet.has(keys.each_ref()), [true; 4]);
    a.coordinator.stop_answering().await;
    fleet.run(&format!("{SWEEP} --delete")).await.says(3, &["site b is a dry run in spite of --delete"]);
    assert_eq!(fleet.has(keys.each_ref()), [true, true, false, true]);
}

#[tokio::test]
async fn a_saved_plan_and_the_stacks_pause_bind_every_site() {
    let (fleet, a, b) = Fleet::of_two().await;
    let planned = [&a, &b].map(|one| fleet.leak(one));
    std::fs::write(fleet.directory.path().join("plan.json"), fleet.json(SWEEP).await.to_string()).unwrap();
    let later = fleet.leak(&b);
    fleet.run("pause").await.says(0, &[]);
    fleet.run(&format!("{SWEEP} --delete")).await.says(0, &["is paused"]);
    assert_eq!(fleet.has(planned.each_ref()), [true, true]);
    fleet.run("resume").await.says(0, &[]);
    fleet.run(&format!("{SWEEP} --delete --only plan.json")).await.says(0, &[]);
    assert_eq!(fleet.has([&planned[0], &planned[1], &later]), [false, false, true]);
    fleet.run("history --site b").await.says(0, &["query-ended"]);
}

#[tokio::test]
async fn a_plan_from_a_pipe_is_read_once_for_all_sites() {
    let (fleet, a, b) = Fleet::of_two().await;
    let planned = [&a, &b].map(|one| fleet.leak(one));
    let (pipe, mut feed) = std::io::pipe().unwrap();
    write!(feed, "{}", fleet.json(SWEEP).await).unwrap();
    drop(feed);
    let mut command = Command::new(env!("CARGO_BIN_EXE_scratch-reaper"));
    command.args(SWEEP.split(' ')).args(["--delete", "--only", "-"]).env_clear().envs(fleet.world.env());
    command.current_dir(&fleet.directory).stdin(pipe);
    finish(command).await.says(0, &["2 sites: freed 2.0 MiB"]);
    assert_eq!(fleet.has(planned.each_ref()), [false, false]);
}

#[tokio::test]
async fn a_flag_outweighs_the_file_even_at_its_default_value() {
    let fleet = Fleet::start().await;
    let a = fleet.warehouse("a");
    fleet.write(&a.entry("query_grace = \"1h\"\norphan_age = \"2d\""));
    let plan = fleet.json(&format!("{SWEEP} --query-grace 5m")).await;
    let settings = &plan["sites"][0]["settings"];
    assert_eq!([&settings["query_grace"], &settings["orphan_age"]], ["5m", "2d"]);
}

#[tokio::test]
async fn a_limit_on_the_run_covers_all_its_sites_and_each_sites_own_holds_too() {
    let fleet = Fleet::start().await;
    let [a, b, c] = ["a", "b", "c"].map(|name| fleet.warehouse(name));
    fleet.write(&(a.deleting() + &b.deleting() + &c.entry("mode = \"delete\"\nmax_delete_bytes = \"1kB\"")));
    let keys = [&a, &b, &c].map(|one| fleet.leak(one));
    fleet.run(&format!("{SWEEP} --max-delete-bytes 2MiB")).await.says(0, &["3.0 MiB (3145728 bytes) is due"]);
    fleet.run(&format!("{SWEEP} --max-delete-bytes 2MiB --delete")).await.says(1, &["3.0 MiB (3145728 bytes) is due"]);
    assert_eq!(fleet.has(keys.each_ref()), [true; 3]);
    fleet.run(&format!("{SWEEP} --max-delete-bytes 3MiB --delete")).await.says(3, &["site c"]);
    assert_eq!(fleet.has(keys.each_ref()), [false, false, true]);
}

#[tokio::test]
async fn what_falls_due_after_the_limit_was_checked_gets_only_what_other_sites_have_left() {
    let fleet = Fleet::start().await;
    let [a, b] = ["a", "b"].map(|name| fleet.warehouse(name));
    fleet.write(&(a.deleting() + &b.deleting()));
    fleet.leak(&a);
    let mut first = fleet.world.s3.tap.barrier(|call| call.is(Stage::After, "DeleteObjects"));
    // The first scan of `b` is the one that checks the limit.
    let scans = AtomicUsize::new(0);
    let is_scan_of_b =
        |call: &Call| call.is(Stage::Before, "ListMultipartUploads") && call.keys[0].starts_with("dw/b/");
    let second_scan = fleet.world.s3.tap.barrier(move |call| is_scan_of_b(call) && scans.fetch_add(1, SeqCst) == 1);
    let grow = async {
        first.reached().await;
        let late = fleet.leak(&b);
        drop((first, second_scan));
        late
    };
    let command = format!("{SWEEP} --max-delete-bytes 1MiB --delete");
    let (ran, late) = tokio::join!(fleet.run(&command), grow);
    ran.says(3, &["site b"]);
    assert_eq!(fleet.has([&late]), [true]);
}

#[tokio::test]
async fn a_page_that_cannot_be_written_loses_no_report() {
    let (fleet, a, _) = Fleet::of_two().await;
    fleet.leak(&a);
    fleet.run(&format!("{SWEEP} --site a --html /dev/full")).await.says(3, &["1 site: would free 1.0 MiB"]);
}

#[tokio::test]
async fn the_history_calls_nothing_deleted_that_a_full_audit_disk_has_kept() {
    let (fleet, a, _) = Fleet::of_two().await;
    let key = fleet.leak(&a);
    fleet.run(&format!("{SWEEP} --delete --audit /dev/full")).await.says(3, &["--audit"]);
    let history = fleet.run("history").await.says(0, &["left unfinished"]).out.clone();
    assert!(fleet.has([&key]) == [true] && history.contains("tried") && !history.contains("deleted"), "{history}");
}

#[tokio::test]
async fn a_delete_that_a_pause_has_stopped_is_no_delete_in_the_history_of_its_reason() {
    let (fleet, a, _) = Fleet::of_two().await;
    let key = fleet.leak(&a);
    fleet.world.s3.put(&format!("{key}1"), 1);
    let mut first = fleet.world.s3.tap.barrier(|call| call.is(Stage::After, "DeleteObjects"));
    let pause = async {
        first.reached().await;
        fleet.run("pause").await.says(0, &[]);
        drop(first);
    };
    let command = format!("{SWEEP} --site a --max-delete-rate 2 --delete");
    tokio::join!(fleet.run(&command), pause).0.says(3, &["partly deleted"]);
    let history = fleet.run("history --reason query-ended").await.says(0, &["tried"]).out.clone();
    assert!(!history.contains("deleted"), "{history}");
}

#[tokio::test]
async fn a_site_that_sleeps_is_no_failure_while_nothing_answers_and_nothing_is_written() {
    let fleet = Fleet::start().await;
    let [a, b] = ["a", "b"].map(|name| fleet.warehouse(name));
    let (kept, sleeps) = (fleet.leak(&b), "mode = \"delete\"\nsleeps = true");
    fleet.write(&(a.deleting() + &b.entry(sleeps)));
    b.impala.require_login("me", "pw");
    fleet.run(SWEEP).await.says(3, &["b INCOMPLETE dry-run"]);

    b.coordinator.stop_answering().await;
    fleet.run(&format!("{SWEEP} --delete")).await.says(0, &["a ok delete", "b asleep delete 0 B - 1.0 MiB"]);
    assert_eq!(fleet.json(SWEEP).await["sites"][1]["asleep"], true);
    fleet.run(&format!("{SWEEP} --query-grace 1h")).await.says(3, &["b INCOMPLETE"]);
    fleet.world.s3.backdate("dw/", 8 * DAY);
    fleet.run(&format!("{SWEEP} --delete")).await.says(0, &["site b: nothing answers", "check its coordinators"]);
    fleet.write(&(a.deleting() + &b.deleting()));
    fleet.run(SWEEP).await.says(3, &["b INCOMPLETE"]);
    assert!(fleet.world.s3.has(&kept));
}

#[tokio::test]
async fn a_site_that_could_never_free_anything_fails_the_run() {
    let fleet = Fleet::start().await;
    let a = fleet.warehouse("a");
    fleet.write(&a.deleting().replace("dw/a", "dw/typo"));
    fleet.run(SWEEP).await.says(3, &["spills to s3://lake/dw/a/impala-scratch/, not to"]);

    fleet.write(&a.deleting());
    fleet.leak(&a);
    a.executor.crash().await;
    a.coordinator.set_scratch_dirs("/local");
    fleet.run(SWEEP).await.says(0, &["a ok"]);
    fleet.world.s3.backdate("dw/", 2 * DAY);
    fleet.run(SWEEP).await.says(3, &["older than 1d stays (1 prefix)"]);
}

#[tokio::test]
async fn every_sweeps_each_site_in_each_round_and_one_that_fails_holds_up_no_other() {
    let fleet = Fleet::start().await;
    let [a, b] = ["a", "b"].map(|name| fleet.warehouse(name));
    fleet.write(&(a.deleting() + &b.deleting() + "[site.c]\nroots = \"s3a://lake/dw/c\""));
    let first = fleet.leak(&a);
    let mut command = fleet.command(&format!("{SWEEP} --delete --every 1s --json"));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (lines, (tell, mut rounds)) = (BufReader::new(child.stdout.take().unwrap()).lines(), unbounded_channel());
    let freed = |line: String| serde_json::from_str::<serde_json::Value>(&line).unwrap()["freed_bytes"].as_u64();
    std::thread::spawn(move || lines.for_each(|line| _ = tell.send(freed(line.unwrap()))));
    assert_eq!(rounds.recv().await.unwrap(), Some(1 << 20));
    let later = fleet.leak(&b);
    while rounds.recv().await.unwrap() != Some(1 << 20) {}
    send("TERM", &child);
    let done = tokio::task::spawn_blocking(|| child.wait_with_output()).await.unwrap().unwrap();
    let log = String::from_utf8(done.stderr).unwrap();
    assert_eq!((done.status.code(), fleet.has([&first, &later])), (Some(0), [false, false]), "{log}");
    assert!(log.contains("site a: freed 1.0 MiB") && log.contains("site b: freed 1.0 MiB"), "{log}");
    assert_eq!(log.matches("site c: nothing is deleted without evidence").count(), 1, "{log}");
}

#[tokio::test]
async fn a_plan_that_was_cut_down_to_its_list_is_refused_as_that() {
    let (fleet, _a, _b) = Fleet::of_two().await;
    fleet.save("plan.json", &fleet.json(SWEEP).await["sites"].to_string());
    fleet.run(&format!("{SWEEP} --only plan.json")).await.says(2, &["only a list", "keep the object around it"]);
}
