//! The `scratch-reaper sweep` binary, against servers in this process.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use scratch_reaper::domain::time::{DAY, HOUR};
use scratch_reaper::job::clock::SystemClock;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::impala::Daemon;
use crate::support::tap::{Refusal, Stage};
use crate::support::{ROOT, SCRATCH_DIRS, World};

pub mod claims;
mod clusters;
mod control;
mod evidence;
mod faults;
mod input;
mod layouts;
mod lost_reports;
mod record;
mod report;
mod signals;
pub mod unexpected_keys;
mod versions;
mod vouchers;

/// A bucket, a coordinator, an executor, and a directory to run in.
struct Site {
    world: World,
    coordinator: Daemon,
    executor: Daemon,
    home: TempDir,
}

pub struct Done {
    status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Site {
    async fn start() -> Self {
        let world = World::start(Arc::new(SystemClock)).await.unwrap();
        let coordinator = world.impala.coordinator("coordinator-1").unwrap();
        let executor = world.impala.executor("executor-1").unwrap();
        Self { world, coordinator, executor, home: TempDir::new().unwrap() }
    }

    /// Two files of this age. Returns their prefix.
    fn spill(&self, writer: &Daemon, query: &str, age: Duration) -> String {
        writer.spill(query, 2);
        self.world.s3.backdate(&writer.prefix(query), age);
        writer.prefix(query)
    }

    /// The scratch of a query that no coordinator lists.
    fn ended(&self, writer: &Daemon, age: Duration) -> String {
        self.spill(writer, &self.world.impala.new_id(), age)
    }

    fn running(&self, age: Duration) -> String {
        self.spill(&self.executor, &self.coordinator.start_query(), age)
    }

    /// From now on, the keys of each `DeleteObjects`.
    fn watch_batches(&self) -> Arc<Mutex<Vec<Vec<String>>>> {
        let batches = Arc::<Mutex<Vec<Vec<String>>>>::default();
        let seen = batches.clone();
        self.world.s3.tap.hook(move |call| {
            if call.is(Stage::Before, "DeleteObjects") {
                seen.lock().unwrap().push(call.keys);
            }
            async { None }
        });
        batches
    }

    fn deny(&self, operation: &'static str) {
        self.world.s3.tap.refuse(Stage::Before, operation, usize::MAX, Refusal::new(403, "AccessDenied"));
    }

    fn outsider(&self, host: &str) -> Daemon {
        self.world.impala.outsider(host).unwrap()
    }

    /// How many keys are left under each.
    fn left<const N: usize>(&self, prefixes: [&str; N]) -> [usize; N] {
        prefixes.map(|prefix| self.world.s3.keys(prefix).len())
    }

    fn file(&self, name: &str, contents: impl AsRef<[u8]>, age: Duration) -> PathBuf {
        let path = self.home.path().join(name);
        std::fs::write(&path, contents).unwrap();
        std::fs::File::open(&path).unwrap().set_modified(SystemTime::now() - age).unwrap();
        path
    }

    /// In `flags`, which are split at spaces, `ASK` stands for `--coordinator` and its URL. Empty
    /// `scratch_dirs` are left out.
    fn command(&self, scratch_dirs: &str, flags: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_scratch-reaper"));
        command.env_clear().envs(self.world.env()).current_dir(self.home.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let flags = flags.replace("ASK", &format!("--coordinator {}", self.coordinator.url()));
        command.arg("sweep").args((!scratch_dirs.is_empty()).then_some(scratch_dirs)).args(flags.split_whitespace());
        command
    }

    async fn sweep(&self, flags: &str) -> Done {
        self.sweep_of(SCRATCH_DIRS, flags).await
    }

    async fn sweep_of(&self, scratch_dirs: &str, flags: &str) -> Done {
        run(&mut self.command(scratch_dirs, flags)).await
    }
}

pub async fn run(command: &mut Command) -> Done {
    finish(command.spawn().unwrap()).await
}

/// Waits on another thread, since the servers run on this one.
pub async fn finish(child: Child) -> Done {
    let output = tokio::task::spawn_blocking(|| child.wait_with_output()).await.unwrap().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!err.contains("panicked"), "{err}");
    Done { status: output.status.code(), out, err }
}

impl Done {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.out, self.err);
        self
    }

    /// On standard error.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.err.contains(text), "no `{text}` in: {}", self.err);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    /// These fields of a prefix's entry in the JSON, with spaces between them.
    fn entry(&self, prefix: &str, fields: &[&str]) -> String {
        let json = self.json();
        let entry = json["prefixes"].as_array().unwrap().iter().find(|entry| entry["prefix"] == prefix).unwrap();
        let shown = |field: &&str| entry[*field].as_str().map_or_else(|| entry[*field].to_string(), Into::into);
        fields.iter().map(shown).collect::<Vec<_>>().join(" ")
    }
}
