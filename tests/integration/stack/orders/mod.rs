//! The operator's orders, as they bind a one-shot sweep; and the stack's daily limit.

use scratch_reaper::domain::time::HOUR;

use super::fixture::{Ran, Site};
use crate::support::tap::{Refusal, Stage};
use crate::support::{ROOT, SCRATCH_DIRS, TABLE};

mod controls;
mod of_sites;
mod resume;
mod retire;

impl Site {
    /// The prefix and the query of a leak that is an hour old.
    pub fn old_leak(&self) -> (String, String) {
        let query = self.leak(2);
        self.world.s3.backdate(&self.executor.prefix(&query), HOUR);
        (self.executor.prefix(&query), query)
    }

    pub async fn sweep(&self, flags: &[&str]) -> Ran {
        self.run(&[&["sweep", SCRATCH_DIRS, "--cluster-stopped"], flags].concat()).await
    }

    pub fn has(&self, prefix: &str) -> bool {
        !self.world.s3.keys(prefix).is_empty()
    }
}

#[tokio::test]
async fn a_hold_and_the_pause_bind_a_sweep_whose_deletes_are_in_the_history() {
    let site = Site::lapsed(&[]).await;
    let ((held, query), (free, other)) = (site.old_leak(), site.old_leak());
    site.run(&["hold", &query]).await.says(0, &[]);
    site.sweep(&[]).await.says(0, &["keep held", "holds in table"]);
    site.run(&["pause"]).await.says(0, &[]);
    site.sweep(&["--delete"]).await.says(0, &["is paused", &format!("`scratch-reaper status --table {TABLE}`")]);
    assert!(site.has(&free));

    site.run(&["resume"]).await.says(0, &[]);
    site.sweep(&["--delete", "--table", TABLE]).await.says(0, &[]);
    assert_eq!([site.has(&held), site.has(&free)], [true, false]);
    let records = site.json(&["history"]).await["records"].take();
    assert_eq!((records.as_array().unwrap().len(), &records[0]["query"]), (1, &other.into()));
}

#[tokio::test]
async fn a_hold_on_a_host_covers_keys_that_name_only_its_daemon() {
    let site = Site::lapsed(&[]).await;
    let hostless = site.executor.prefix(&site.world.impala.new_id()).replace("/e1/", "/");
    site.world.s3.put_aged(&format!("{hostless}file"), 5, HOUR);
    site.run(&["hold", "e1"]).await.says(0, &[]);
    site.sweep(&["--delete"]).await.says(0, &["held"]);
    assert!(site.has(&hostless));
}

#[tokio::test]
async fn a_pause_binds_any_root_on_s3_and_no_disk_before_the_stacks_first_sweep() {
    let site = Site::deployed(0).await;
    site.old_leak();
    site.run(&["pause"]).await.says(0, &[]);
    site.sweep(&["--delete"]).await.says(0, &["is paused"]);
    assert!(site.has(ROOT));
    site.run(&["sweep", "s3://lake/other", "--cluster-stopped", "--table", TABLE]).await.says(0, &[]);
    let disk = &format!("file://{}", site.directory.path().display());
    site.run(&["sweep", disk, "--engine", "starrocks", "--cluster-stopped", "--table", TABLE])
        .await
        .says(2, &["serves other roots"]);
}

#[tokio::test]
async fn a_table_that_cannot_be_written_or_is_of_another_root_stops_the_flag_and_not_the_variable() {
    for (path, refused, status, words) in [
        ("scratch", "BatchWriteItem", 3, "dynamodb:BatchWriteItem"),
        ("other", "Scan", 2, "serves s3://lake/other/impala-scratch/"),
    ] {
        let site = Site::lapsed(&[("PATH", path)]).await;
        site.old_leak();
        site.world.dynamo.tap.refuse(Stage::Before, refused, usize::MAX, Refusal::new(400, "AccessDeniedException"));
        site.sweep(&["--delete", "--table", TABLE]).await.says(status, &[words]);
        assert!(site.has(ROOT));
        site.sweep(&["--delete"]).await.says(0, &["warning:", words]);
        assert!(!site.has(ROOT));
    }
}

#[tokio::test]
async fn nothing_more_goes_once_the_orders_can_no_longer_be_read_unless_no_stack_is_given() {
    for (flags, status) in [(&["--delete"][..], 3), (&["--delete", "--no-stack"], 0)] {
        let site = Site::lapsed(&[]).await;
        let ((held, query), (free, _)) = (site.old_leak(), site.old_leak());
        site.run(&["hold", &query]).await.says(0, &[]);
        let mut recorded = site.world.dynamo.tap.barrier(|call| call.is(Stage::Before, "BatchWriteItem"));
        let cut_off = async {
            recorded.reached().await;
            let denied = Refusal::new(400, "AccessDeniedException");
            site.world.dynamo.tap.refuse(Stage::Before, "GetItem", usize::MAX, denied);
            drop(recorded);
        };
        tokio::join!(site.sweep(flags), cut_off).0.says(status, &["dynamodb:GetItem"]);
        assert_eq!([site.has(&held), site.has(&free)], [true, status == 3]);
    }
}

#[tokio::test]
async fn a_stack_at_its_daily_limit_pauses_and_says_why_until_it_is_resumed() {
    let mut site = Site::deleting(8).await;
    site.set("MAX_DELETE_BYTES", "20MiB");
    let (prefix, _) = site.old_leak();
    site.catch_up().await;
    assert!(site.has(&prefix));
    let why = "MaxDeleteBytes allows 20.0 MiB a day, 0 B had gone, and 32.0 MiB more was due";
    site.run(&["status"]).await.says(0, &["at most 20.0 MiB a day", "PAUSED", why]);
    site.run(&["doctor"]).await.says(3, &["FAIL sweep", why]);
    site.run(&["resume"]).await.says(0, &[why, "32.0 MiB more may go today"]);
    site.catch_up().await;
    assert!(!site.has(&prefix) && site.json(&["status"]).await["paused"].is_null());
}
