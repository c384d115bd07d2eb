//! Which of a file's sites get the login of `sweep --sites`.

use std::io::Write;
use std::process::{Command, Stdio};

use super::fixture::{Fleet, Warehouse};
use crate::stack::fixture::{Ran, finish};

const ETL_IS_REFUSED: &str = "add --allow-host 127.0.0.1";
const BI_IS_REFUSED: &str = "add --allow-host localhost";

async fn sweep(fleet: &Fleet, flags: &str) -> Ran {
    let mut command = Command::new(env!("CARGO_BIN_EXE_scratch-reaper"));
    command.args(["sweep", "--sites", "sites.toml"]).args(flags.split_whitespace());
    command.env_clear().envs(fleet.world.env()).env("SCRATCH_REAPER_USER", "me").env("SCRATCH_REAPER_PASSWORD", "pw");
    command.current_dir(&fleet.directory).stdin(Stdio::null());
    finish(command).await
}

/// The sites `etl` at 127.0.0.1 and `bi` at localhost, and a leak of each. Both would let the login in, so a leak goes
/// just if its site was sent the login.
async fn two_locked_sites() -> (Fleet, [Warehouse; 2], [String; 2]) {
    let fleet = Fleet::start().await;
    let [etl, bi] = ["etl", "bi"].map(|name| fleet.warehouse(name));
    etl.impala.require_login("me", "pw");
    bi.impala.require_login("me", "pw");
    fleet.write(&(etl.deleting() + &bi.deleting().replace("127.0.0.1", "localhost") + "allow_hosts = [\"localhost\"]"));
    let leaks = [fleet.leak(&etl), fleet.leak(&bi)];
    (fleet, [etl, bi], leaks)
}

#[tokio::test]
async fn among_several_sites_the_login_goes_only_to_the_hosts_of_the_flag() {
    let (fleet, _running, leaks) = two_locked_sites().await;
    sweep(&fleet, "--delete").await.says(3, &[ETL_IS_REFUSED, BI_IS_REFUSED]);
    sweep(&fleet, "--delete --site bi --allow-host 127.0.0.1").await.says(3, &[BI_IS_REFUSED]);
    assert_eq!(fleet.has(leaks.each_ref()), [true, true]);
    sweep(&fleet, "--delete --allow-host 127.0.0.1").await.says(3, &[BI_IS_REFUSED]);
    assert_eq!(fleet.has(leaks.each_ref()), [false, true]);
    sweep(&fleet, "--delete --allow-host 127.0.0.1,localhost").await.says(0, &[]);
    assert_eq!(fleet.has(leaks.each_ref()), [false, false]);
}

#[tokio::test]
async fn a_site_that_is_swept_alone_gets_the_login() {
    let (fleet, _running, leaks) = two_locked_sites().await;
    sweep(&fleet, "--delete --site etl").await.says(0, &[]);
    assert_eq!(fleet.has(leaks.each_ref()), [false, true]);

    let only = fleet.warehouse("only");
    only.impala.require_login("me", "pw");
    fleet.write(&only.deleting());
    sweep(&fleet, "--allow-host other.invalid").await.says(0, &[]);
}

#[tokio::test]
async fn a_bare_host_that_gets_no_login_stays_plain_and_the_printed_command_sends_it_none() {
    let fleet = Fleet::start().await;
    let [a, b] = ["a", "b"].map(|name| fleet.warehouse(name));
    fleet.write(&(a.deleting() + &b.deleting()).replace("http://", ""));
    fleet.leak(&a);
    sweep(&fleet, "").await.says(0, &["sweep --sites sites.toml --delete"]);
    sweep(&fleet, "--allow-host other.invalid").await.says(0, &["--allow-host other.invalid --site a --delete"]);
    sweep(&fleet, "--allow-host 127.0.0.1").await.says(3, &["https://127.0.0.1"]);
}

#[tokio::test]
async fn with_a_logins_file_each_site_gets_its_own_at_its_own_hosts_and_none_from_the_variables() {
    let (fleet, [_etl, bi], leaks) = two_locked_sites().await;
    bi.impala.require_login("bi", "other");
    let logins = |etl_hosts: &str| {
        let etl = format!(r#"{{"user": "me", "password": "pw", "hosts": "{etl_hosts}"}}"#);
        let bi = r#"{"user": "bi", "password": "other", "hosts": ["localhost", "127.0.0.1"]}"#;
        fleet.save(
            "logins.json",
            &format!("\u{feff}{{\"sites\": {{\"etl\": {etl}, \"bi\": {bi}, \"old\": {{}}}}}}\r\n"),
        );
    };
    logins("moved.invalid");
    let words = ["add 127.0.0.1 to `hosts` there", "SCRATCH_REAPER_PASSWORD is not used", "their names: old"];
    sweep(&fleet, "--logins logins.json --delete --allow-host 127.0.0.1").await.says(3, &words);
    assert_eq!(fleet.has(leaks.each_ref()), [true, false]);
    logins("127.0.0.1");
    sweep(&fleet, "--logins logins.json").await.says(0, &["--logins logins.json --site etl --delete"]);
    sweep(&fleet, "--logins logins.json --delete").await.says(0, &[]);
    assert_eq!(fleet.has(leaks.each_ref()), [false, false]);
}

#[tokio::test]
async fn a_logins_file_may_be_a_pipe_and_a_bad_one_stops_every_site() {
    let (fleet, [etl, _bi], _) = two_locked_sites().await;
    fleet.save("logins.json", r#"{"sites": {"etl": {"password": "hunter2"}}}"#);
    let refused = sweep(&fleet, "--logins logins.json --delete").await;
    assert!(!refused.says(2, &["set `user` in the --logins file"]).err.contains("hunter2"));
    assert_eq!(etl.coordinator.tap.count("") + fleet.world.s3.tap.count("List"), 0);

    let (pipe, mut feed) = std::io::pipe().unwrap();
    write!(feed, r#"{{"user": "me", "password": "pw", "hosts": "localhost,127.0.0.1"}}"#).unwrap();
    drop(feed);
    let mut command = fleet.command("sweep --sites sites.toml --logins /dev/stdin --delete");
    command.stdin(pipe);
    finish(command).await.says(0, &["2 sites: freed 2.0 MiB"]);
}

#[tokio::test]
async fn a_stack_without_a_secret_is_told_of_the_secret_and_of_no_variable() {
    let (fleet, a, _) = Fleet::of_two().await;
    a.impala.require_login("me", "pw");
    fleet.catch_up().await;
    let shown = fleet.run("doctor --site a").await;
    assert!(!shown.says(3, &["its ARN as CoordinatorSecret"]).out.contains("SCRATCH_REAPER_"));
}
