//! Which of a file's sites get the login of `sweep --sites`.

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
