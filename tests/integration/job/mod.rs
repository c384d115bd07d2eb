//! The Lambda's path, from events and heartbeats to deletes, through the real SDK on a manual clock.

use std::ops::{ControlFlow, Deref};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use scratch_reaper::domain::audit::{Act, AuditRecord, Reason};
use scratch_reaper::domain::controls::Controls;
use scratch_reaper::domain::row::Row;
use scratch_reaper::domain::time::{DAY, HOUR, MINUTE, SECOND};
use scratch_reaper::job::clock::Clock;
use scratch_reaper::job::report::{Outcome, PrefixReport, Report};
use scratch_reaper::ledger::{Ledger, update};
use scratch_reaper::site::name::SiteName;

use crate::support::impala::{Daemon, SPILL_FILE_BYTES};
use crate::support::tap::{Call, Refusal, Stage, Tap};
use crate::support::{ROOT, Stack, World};

mod clusters;
mod cost;
mod deleting;
mod faults;
mod logins;
mod old_tables;
mod pace;
mod pushed;
mod races;
mod rounds;
mod trino;

/// A stack in `delete` mode that polls a cluster of one coordinator and one executor.
pub struct Site {
    pub stack: Stack,
    pub coordinator: Daemon,
    pub executor: Daemon,
}

impl Deref for Site {
    type Target = World;

    fn deref(&self) -> &World {
        &self.stack.world
    }
}

impl Site {
    /// No function has run yet, so the first sweep will scan.
    pub async fn new() -> Self {
        let mut stack = Stack::start().await.unwrap();
        let coordinator = stack.world.impala.coordinator("coordinator-0").unwrap();
        let executor = stack.world.impala.executor("executor-0").unwrap();
        stack.set("COORDINATORS", &coordinator.url()).unwrap();
        stack.set("MODE", "delete").unwrap();
        Self { stack, coordinator, executor }
    }

    /// Its first scan is behind it, so for an hour it knows only what events tell it.
    async fn settled() -> Self {
        let site = Self::new().await;
        site.minutes(1).await;
        site
    }

    fn set(&mut self, name: &str, value: &str) {
        self.stack.set(name, value).unwrap();
    }

    /// So that a prefix of a few dozen keys is too large to hold.
    fn hold_little(&mut self) {
        self.stack.functions.config.site.as_mut().unwrap().options.hold_limit = 10;
        self.s3.set_page_size(5);
    }

    fn now(&self) -> Timestamp {
        self.stack.clock.now()
    }

    fn advance(&self, by: Duration) {
        self.stack.clock.advance(by);
    }

    /// Returns the prefix.
    fn spill(&self, writer: &Daemon, query: &str, files: usize, age: Duration) -> String {
        let prefix = writer.prefix(query);
        (0..files).for_each(|n| self.s3.put_aged(&format!("{prefix}impala-scratch-{n:05}"), SPILL_FILE_BYTES, age));
        prefix
    }

    /// What an ended query left on the executor an hour ago.
    pub fn garbage(&self, files: usize) -> String {
        self.spill(&self.executor, &self.impala.new_id(), files, HOUR)
    }

    /// What a running query wrote to the executor three days ago: 3 files.
    fn needed(&self, coordinator: &Daemon) -> String {
        self.spill(&self.executor, &coordinator.start_query(), 3, 3 * DAY)
    }

    fn left(&self, prefix: &str) -> usize {
        self.s3.keys(prefix).len()
    }

    fn lose_events(&self) {
        self.s3.take_events();
    }

    async fn poll(&self) {
        self.stack.functions.poll(&SiteName::default()).await.unwrap();
    }

    async fn sweep(&self) -> Report {
        self.stack.sweep().await.unwrap()
    }

    /// Delivers the events and takes two censuses, so that the next sweep finds the garbage due.
    pub async fn ripen(&self) {
        self.stack.deliver_events().await.unwrap();
        for _ in 0..2 {
            self.advance(MINUTE);
            self.poll().await;
        }
    }

    async fn reap(&self) -> Report {
        self.ripen().await;
        self.sweep().await
    }

    async fn minutes(&self, count: u32) -> Report {
        for _ in 1..count {
            self.stack.minute().await.unwrap();
        }
        self.stack.minute().await.unwrap()
    }

    /// A sweep that is held at the first call that is `wanted`, while `meanwhile` happens.
    async fn sweep_held(
        &self,
        tap: &Tap,
        wanted: impl Fn(&Call) -> bool + Send + Sync + 'static,
        meanwhile: impl AsyncFnOnce(),
    ) -> Report {
        let mut barrier = tap.barrier(wanted);
        let mut sweep = pin!(self.sweep());
        tokio::select! {
            report = &mut sweep => panic!("the sweep never came to the barrier: {report:?}"),
            () = barrier.reached() => meanwhile().await,
        }
        drop(barrier);
        sweep.await
    }

    pub async fn rows(&self) -> Vec<Row> {
        self.ledger().rows(&self.stack.functions.config.site.as_ref().unwrap().scope).await.unwrap().rows
    }

    /// Oldest first.
    async fn audit(&self) -> Vec<AuditRecord> {
        let mut records = Vec::new();
        let mut keep = |record| {
            records.insert(0, record);
            ControlFlow::Continue(())
        };
        self.ledger().history(Timestamp::MIN, Timestamp::MAX, &mut keep).await.unwrap();
        records
    }

    async fn order(&self, change: impl Fn(&mut Controls)) {
        let change = async |controls: &mut Controls| {
            change(controls);
            Ok(())
        };
        update(&self.ledger(), change).await.unwrap();
    }

    /// From now on: each `DeleteObjects`, with its time and its keys.
    fn watch_batches(&self) -> Arc<Mutex<Vec<Batch>>> {
        let (batches, clock) = (Arc::new(Mutex::new(Vec::new())), self.clock.clone());
        let seen = batches.clone();
        self.s3.tap.hook(move |call| {
            if call.is(Stage::Before, "DeleteObjects") {
                seen.lock().unwrap().push(Batch { at: clock.now(), keys: call.keys });
            }
            async { None }
        });
        batches
    }
}

#[derive(Debug, Clone)]
struct Batch {
    at: Timestamp,
    keys: Vec<String>,
}

fn swept<'r>(report: &'r Report, prefix: &str) -> &'r PrefixReport {
    let found = report.roots[0].deletes.prefixes.iter().find(|swept| swept.key() == prefix);
    found.unwrap_or_else(|| panic!("no verdict on {prefix} in {report:#?}"))
}

fn reason(report: &Report, prefix: &str) -> Reason {
    swept(report, prefix).verdict.reason()
}

fn evidence(report: &Report, prefix: &str) -> String {
    swept(report, prefix).verdict.evidence().to_string()
}

fn denied() -> Refusal {
    Refusal::new(403, "AccessDenied")
}

fn after_a_batch(call: &Call) -> bool {
    call.is(Stage::After, "DeleteObjects")
}
