//! Requests and waits grow in line with the job. Nothing here is timed: a barrier shows what goes side by side.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use scratch_reaper::domain::time::{DAY, HOUR, MINUTE, after};
use scratch_reaper::job::clock::Clock;

use super::fixture::Fleet;
use crate::stack::fixture::{Ran, finish};
use crate::support::network::Network;
use crate::support::tap::{Call, Stage, Tap};
use crate::support::trino::{BY_ID, ForgetfulTrino, RUNNING, forgotten, spool};

/// Holds a request for each of these key prefixes until all have come. One after the other, the work would never end.
async fn meets<T>(tap: &Tap, operation: &'static str, prefixes: &[String], work: impl Future<Output = T>) -> T {
    let barrier = |prefix: &String| {
        let prefix = prefix.clone();
        tap.barrier(move |call| call.is(Stage::Before, operation) && call.keys[0].starts_with(&prefix))
    };
    let mut barriers: Vec<_> = prefixes.iter().map(barrier).collect();
    let meeting = async move {
        for barrier in &mut barriers {
            tokio::time::timeout(MINUTE, barrier.reached()).await.expect("they go one after the other");
        }
    };
    tokio::join!(Box::pin(work), meeting).0
}

/// Its site `t` has these roots, each with a key of the running query.
async fn serving_roots(count: usize) -> (Fleet, ForgetfulTrino, Vec<String>) {
    let (fleet, trino) = (Fleet::start().await, ForgetfulTrino::start().unwrap());
    let roots = Vec::from_iter((0..count).map(|number| format!("spool/{number:02}")));
    let urls = Vec::from_iter(roots.iter().map(|root| format!("s3://lake/{root}")));
    let file =
        format!("[site.t]\nengine = 'trino'\nroots = {urls:?}\ncoordinators = '{}'\nmode = 'delete'", trino.url());
    fleet.apply(&file, "").await.says(0, &[]);
    for root in &roots {
        fleet.world.s3.put(&spool(root, RUNNING, 0), 1);
    }
    (fleet, trino, roots)
}

#[tokio::test]
async fn a_quiet_sweep_of_sixteen_roots_takes_at_most_a_hundred_requests() {
    let (fleet, _trino, _) = serving_roots(16).await;
    fleet.minutes(2).await;
    let (site, network) = ("t".parse().unwrap(), fleet.world.network());
    let sweep = Box::pin(fleet.functions.sweep(&site, after(fleet.clock.now(), MINUTE)));
    let (reports, traffic) = network.during(Duration::ZERO, sweep).await;
    assert_eq!(reports.unwrap().iter().map(|report| report.items().count()).sum::<usize>(), 16);
    assert!(traffic.requests <= 100, "{traffic:?}");
}

#[tokio::test]
async fn a_sites_roots_are_scanned_checked_and_freed_side_by_side() {
    let (fleet, _trino, roots) = serving_roots(4).await;
    let (tap, old) = (&fleet.world.s3.tap, Vec::from_iter(roots.iter().map(|root| spool(root, &forgotten(1), 1))));
    old.iter().for_each(|key| fleet.world.s3.put_aged(key, 1, 9 * DAY));
    meets(tap, "ListObjects", &roots, fleet.run("sweep --sites sites.toml")).await.says(0, &["orphaned"]);
    meets(tap, "ListObjects", &roots, fleet.minutes(1)).await;
    meets(tap, "ListObjectVersions", &roots, fleet.run("doctor")).await;
    meets(tap, "DeleteObjects", &roots, fleet.minutes(3)).await;
    assert_eq!(fleet.world.s3.keys("").len(), roots.len());
    assert!(old.iter().all(|key| !fleet.world.s3.has(key)));
}

#[tokio::test]
async fn doctor_asks_a_bucket_for_its_settings_once_however_many_roots_it_has() {
    let (fleet, _trino, _) = serving_roots(8).await;
    fleet.catch_up().await;
    fleet.world.s3.tap.reset_counts();
    assert!(fleet.run("doctor").await.out.contains("versioning"));
    let counts =
        ["GetObjectLock", "GetBucketLifecycle", "GetBucketNotification"].map(|name| fleet.world.s3.tap.count(name));
    assert_eq!(counts, [1, 1, 1]);
}

#[tokio::test]
async fn the_journals_that_a_throttled_batch_leaves_out_are_read_singly() {
    let (fleet, _trino, _) = serving_roots(3).await;
    fleet.minutes(2).await;
    fleet.world.dynamo.limit_batches(1);
    fleet.world.s3.tap.reset_counts();
    fleet.minutes(1).await;
    assert_eq!(fleet.world.s3.tap.count(""), 0, "a root whose journal seemed to be missing was scanned");
}

#[tokio::test]
async fn small_sites_are_swept_side_by_side() {
    let fleet = Fleet::start().await;
    let sites = ["a", "b", "c"].map(|name| fleet.warehouse(name));
    fleet.write(&sites.iter().map(|site| site.deleting()).collect::<String>());
    let (keys, roots) =
        (sites.each_ref().map(|site| fleet.leak(site)), sites.each_ref().map(|site| format!("dw/{}/", site.name)));
    let sweep = fleet.run("sweep --sites sites.toml --delete");
    meets(&fleet.world.s3.tap, "DeleteObjects", &roots, sweep).await.says(0, &["3 sites: freed"]);
    assert_eq!(fleet.has(keys.each_ref()), [false; 3]);
}

/// Two sites with so many keys each. Returns each request that lists uploads or deletes, with its site and its time.
async fn two_sites_delete(fleet: &Fleet, keys: usize, flags: &str) -> Vec<(char, String, Instant)> {
    let sites = ["a", "b"].map(|name| fleet.warehouse(name));
    fleet.write(&(sites[0].deleting() + &sites[1].deleting()));
    for site in &sites {
        (0..keys).for_each(|_| drop(fleet.leak(site)));
    }
    let calls = Arc::new(Mutex::new(Vec::new()));
    let log = calls.clone();
    fleet.world.s3.tap.hook(move |call: Call| {
        if call.is(Stage::Before, "ListMultipartUploads") || call.is(Stage::Before, "DeleteObjects") {
            log.lock().unwrap().push((call.keys[0].chars().nth(3).unwrap(), call.operation, Instant::now()));
        }
        std::future::ready(None)
    });
    fleet.run(&format!("sweep --sites sites.toml --delete {flags}")).await.says(0, &[]);
    assert_eq!(fleet.world.s3.keys("").len(), 0);
    calls.lock().unwrap().clone()
}

#[tokio::test]
async fn a_site_with_more_than_a_page_of_keys_is_scanned_only_when_it_can_delete_at_once() {
    let fleet = Fleet::start().await;
    fleet.world.s3.set_page_size(4);
    let calls = two_sites_delete(&fleet, 10, "").await;
    assert_eq!(calls.chunk_by(|one, next| one.0 == next.0).count(), 2, "{calls:?}");
}

/// Load can only make it slower.
#[tokio::test]
async fn sites_that_delete_side_by_side_share_the_rate() {
    let (fleet, started) = (Fleet::start().await, Instant::now());
    let calls = two_sites_delete(&fleet, 3, "--max-delete-rate 2").await;
    let (_, _, last) = calls.iter().rfind(|(_, operation, _)| operation == "DeleteObjects").unwrap();
    assert!(*last - started >= Duration::from_millis(2500), "{calls:?}");
}

#[tokio::test]
async fn sites_side_by_side_are_not_held_to_the_shells_limit_on_open_files() {
    let fleet = Fleet::start().await;
    let sites = ["a", "b", "c", "d", "e", "f", "g", "h"].map(|name| fleet.warehouse(name));
    fleet.write(&sites.iter().map(|site| site.entry("")).collect::<String>());
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"ulimit -Sn 16; exec "$0" sweep --sites sites.toml"#, env!("CARGO_BIN_EXE_scratch-reaper")]);
    command.env_clear().envs(fleet.world.env()).current_dir(&fleet.directory);
    finish(command).await.says(0, &["8 sites"]);
}

#[tokio::test]
async fn a_run_signs_in_once_for_all_its_sites_and_their_stack() {
    let (fleet, a, b) = Fleet::of_two().await;
    let _keys = [&a, &b].map(|site| fleet.leak(site));
    let script = r#"echo >> sign-ins; echo '{"Version": 1, "AccessKeyId": "test", "SecretAccessKey": "test"}'"#;
    fleet.save("sign-in.sh", script);
    fleet.save("config", "[profile p]\ncredential_process = /bin/sh sign-in.sh\n");
    let mut command = fleet.command("sweep --sites sites.toml --delete --profile p");
    command.env("AWS_CONFIG_FILE", fleet.directory.path().join("config")).env("PATH", "/usr/bin:/bin");
    finish(command).await.says(0, &["2 sites: freed 2.0 MiB"]);
    assert_eq!(fleet.read("sign-ins"), "\n");
}

#[tokio::test]
async fn a_key_is_held_and_explained_without_a_look_at_other_sites() {
    let (fleet, _, b) = Fleet::of_two().await;
    let key = fleet.spill(&b, &b.coordinator.start_query());
    fleet.catch_up().await;
    let of_a = Arc::new(Mutex::new(Vec::new()));
    let log = of_a.clone();
    fleet.world.dynamo.tap.hook(move |call| {
        log.lock().unwrap().extend(call.keys.into_iter().filter(|partition| partition.starts_with("a#")));
        std::future::ready(None)
    });
    fleet.run(&format!("hold s3://lake/{key}")).await.says(0, &["of site b", "covers 1 prefix"]);
    fleet.run(&format!("explain {key}")).await.says(0, &["held"]);
    assert_eq!(*of_a.lock().unwrap(), [""; 0]);
}

async fn sweep_spool(fleet: &Fleet, trino: &ForgetfulTrino, flags: &str) -> Ran {
    fleet.run(&format!("sweep s3://lake/spool --engine trino --coordinator {} {flags}", trino.url())).await
}

#[tokio::test]
async fn trino_is_asked_only_for_the_queries_that_would_otherwise_go() {
    let (fleet, trino) = (Fleet::start().await, ForgetfulTrino::start().unwrap());
    for number in 0..50 {
        let age = if number < 3 { 9 * DAY } else { 3 * HOUR };
        fleet.world.s3.put_aged(&spool("spool", &forgotten(number), number), 1, age);
    }
    sweep_spool(&fleet, &trino, "--delete").await.says(0, &["orphaned"]);
    assert_eq!((trino.tap.count(BY_ID), fleet.world.s3.keys("").len()), (2 * 3, 47));

    // By the operator's word all would go, so each answer counts.
    trino.tap.reset_counts();
    fleet.save("running", RUNNING);
    sweep_spool(&fleet, &trino, "--running running").await.says(0, &["query-ended"]);
    assert_eq!(trino.tap.count(BY_ID), 2 * 47);
}

#[tokio::test]
async fn sites_that_have_the_same_trino_do_not_ask_it_harder_than_one_would() {
    let (fleet, trino, network) = (Fleet::start().await, ForgetfulTrino::start().unwrap(), Network::default());
    trino.tap.put_behind(&network);
    let mut file = format!("[defaults]\nengine = 'trino'\ncoordinators = '{}'\n", trino.url());
    for site in 0..4 {
        file += &format!("[site.s{site}]\nroots = 's3://lake/spool/{site}'\n");
        (0..20).for_each(|n| fleet.world.s3.put_aged(&spool(&format!("spool/{site}"), &forgotten(n), n), 1, 9 * DAY));
    }
    fleet.write(&file);
    let (ran, traffic) = network.during(Duration::from_millis(50), fleet.run("sweep --sites sites.toml")).await;
    ran.says(0, &["would free 80 B"]);
    // Each of the other three may be reading its list meanwhile.
    assert!(traffic.most_at_once <= 8 + 3, "{traffic:?}");
}

#[tokio::test]
async fn a_root_with_many_pages_of_directories_is_not_listed_name_by_name() {
    let (fleet, trino) = (Fleet::start().await, ForgetfulTrino::start().unwrap());
    fleet.world.s3.set_page_size(20);
    (0..4000).for_each(|partition| fleet.world.s3.put(&spool("spool", RUNNING, partition), 1));
    let prefixes = Arc::new(Mutex::new(BTreeSet::new()));
    let log = prefixes.clone();
    fleet.world.s3.tap.hook(move |call| {
        if call.is(Stage::Before, "ListObjects") {
            log.lock().unwrap().extend(call.keys);
        }
        std::future::ready(None)
    });
    let plan = sweep_spool(&fleet, &trino, "--json").await.says(0, &[]).json();
    assert_eq!(plan["prefixes"].as_array().unwrap().len(), 4000);
    // After the names, the directories that begin alike would have been listed together.
    assert_eq!(*prefixes.lock().unwrap(), BTreeSet::from(["spool/".to_owned()]));
}
