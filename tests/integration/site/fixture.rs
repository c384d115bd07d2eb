//! A stack with `ScratchRoots`, whose functions run on a manual clock that starts in the past.

use std::process::{Command, Stdio};
use std::sync::Arc;

use jiff::Timestamp;
use scratch_reaper::domain::time::{MINUTE, after, before, since};
use scratch_reaper::job::clock::{Clock, ManualClock};
use scratch_reaper::lambda::Functions;
use scratch_reaper::ledger::Ledger;
use scratch_reaper::site::fleet::Sites;
use serde_json::Value;
use tempfile::TempDir;

use crate::stack::fixture::{Ran, finish};
use crate::support::impala::{Daemon, Impala};
use crate::support::{ROOT, TABLE, Variables, World, event_bridge, sqs_batch, stay_within_one_day};

pub struct Fleet {
    pub world: World,
    pub clock: Arc<ManualClock>,
    pub functions: Functions,
    pub directory: TempDir,
    variables: Variables,
}

/// All have the same host names.
pub struct Warehouse {
    pub name: &'static str,
    pub impala: Impala,
    pub coordinator: Daemon,
    pub executor: Daemon,
}

impl Warehouse {
    /// Its table in a sites file.
    pub fn entry(&self, more: &str) -> String {
        let (name, url) = (self.name, self.coordinator.url());
        format!("[site.{name}]\nroots = [\"s3a://lake/dw/{name}\"]\ncoordinators = [\"{url}\"]\n{more}\n")
    }

    pub fn deleting(&self) -> String {
        self.entry("mode = \"delete\"")
    }
}

impl Fleet {
    /// In delete mode, with no site yet.
    pub async fn start() -> Self {
        stay_within_one_day().await;
        let clock = Arc::new(ManualClock::new(before(Timestamp::now(), 30 * MINUTE)));
        let world = World::start(clock.clone()).await.unwrap();
        world.s3.record_events();
        let mut variables = Variables::default();
        for (name, value) in [
            ("FUNCTION", "sweep"),
            ("TABLE", TABLE),
            ("SCRATCH_ROOTS", "lake/dw/*/impala-scratch/,lake/spool/"),
            ("MODE", "delete"),
            ("QUERY_GRACE", "30s"),
        ] {
            variables.set(name, value);
        }
        let functions = world.deploy(&variables).unwrap();
        functions.dispatch().await.unwrap();
        Self { world, clock, functions, directory: TempDir::new().unwrap(), variables }
    }

    /// With the sites `a` and `b`, which delete and have had a round.
    pub async fn of_two() -> (Self, Warehouse, Warehouse) {
        let fleet = Self::start().await;
        let (a, b) = (fleet.warehouse("a"), fleet.warehouse("b"));
        fleet.apply(&(a.deleting() + &b.deleting()), "").await.says(0, &["ADD a, which DELETES", "Applied 2 sites"]);
        fleet.minutes(1).await;
        (fleet, a, b)
    }

    pub async fn set(&mut self, name: &str, value: &str) {
        self.variables.set(name, value);
        self.functions = self.world.deploy(&self.variables).unwrap();
        self.functions.dispatch().await.unwrap();
    }

    pub fn warehouse(&self, name: &'static str) -> Warehouse {
        let impala = self.world.impala.another();
        let (coordinator, executor) = (impala.coordinator("c1").unwrap(), impala.executor("e1").unwrap());
        for daemon in [&coordinator, &executor] {
            daemon.set_scratch_dirs(&format!("s3a://lake/dw/{name}"));
        }
        Warehouse { name, impala, coordinator, executor }
    }

    /// Returns the key.
    pub fn spill(&self, warehouse: &Warehouse, query: &str) -> String {
        let root = format!("dw/{}/impala-scratch/", warehouse.name);
        let key = warehouse.executor.prefix(query).replace(ROOT, &root) + "impala-scratch-0";
        self.world.s3.put(&key, 1 << 20);
        key
    }

    pub fn leak(&self, warehouse: &Warehouse) -> String {
        self.spill(warehouse, &warehouse.impala.new_id())
    }

    pub fn has<const N: usize>(&self, keys: [&String; N]) -> [bool; N] {
        keys.map(|key| self.world.s3.has(key))
    }

    pub async fn sites(&self) -> Sites {
        self.world.ledger().load().await.unwrap().value
    }

    /// Events arrive, and each stored site is polled and swept.
    pub async fn round(&self) {
        let events = sqs_batch(self.world.s3.take_events().iter().map(event_bridge));
        assert!(self.functions.ingest(&events).await.1.failed.is_empty());
        for name in self.sites().await.entries.keys() {
            Box::pin(self.functions.poll(name)).await.unwrap();
            Box::pin(self.functions.sweep(name, after(self.clock.now(), MINUTE))).await.unwrap();
        }
    }

    pub async fn minutes(&self, minutes: u32) {
        for _ in 0..minutes {
            self.clock.advance(MINUTE);
            self.round().await;
        }
    }

    /// Long enough for an ended query's scratch to go.
    pub async fn reap(&self) {
        self.minutes(3).await;
    }

    /// Skips to the present, in which commands run.
    pub async fn catch_up(&self) {
        self.clock.advance(since(Timestamp::now(), self.clock.now()));
        self.round().await;
    }

    pub fn write(&self, text: &str) {
        self.save("sites.toml", text);
    }

    pub fn save(&self, name: &str, text: &str) {
        std::fs::write(self.directory.path().join(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.directory.path().join(name)).unwrap()
    }

    pub async fn apply(&self, text: &str, flags: &str) -> Ran {
        self.write(text);
        self.run(&format!("sites apply sites.toml --yes {flags}")).await
    }

    /// `words` are split at spaces.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_scratch-reaper"));
        command.args(words.split_whitespace()).env_clear().envs(self.world.env()).env("SCRATCH_REAPER_TABLE", TABLE);
        command.current_dir(&self.directory).stdin(Stdio::null());
        command
    }

    pub async fn run(&self, words: &str) -> Ran {
        finish(self.command(words)).await
    }

    pub async fn json(&self, words: &str) -> Value {
        self.run(&format!("{words} --json")).await.says(0, &[]).json()
    }

    /// Each site's name and state, in the order of `status`.
    pub async fn states(&self) -> Vec<String> {
        let row = |site: &Value| format!("{} {}", site["name"].as_str().unwrap(), site["state"].as_str().unwrap());
        self.json("status").await["sites"].as_array().unwrap().iter().map(row).collect()
    }
}
