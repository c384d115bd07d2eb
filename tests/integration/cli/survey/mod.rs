//! The `scratch-reaper survey` binary, against the bucket in this process.

use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use scratch_reaper::domain::time::DAY;
use scratch_reaper::job::clock::SystemClock;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cli::sweep::{Done, run};
use crate::support::World;
use crate::support::tap::{Refusal, Stage};

mod advice;
mod finding;
mod hidden;
mod limits;
mod output;

const REAPER: &str = env!("CARGO_BIN_EXE_scratch-reaper");
const QUERY: &str = "00000000000000aa_00000000000000bb_00000000000000cc_00000000000000dd";

/// A bucket, and a directory to run in.
struct Lake {
    world: World,
    home: TempDir,
}

impl Lake {
    async fn start() -> Self {
        Self { world: World::start(Arc::new(SystemClock)).await.unwrap(), home: TempDir::new().unwrap() }
    }

    /// So many keys of one byte, two days old.
    fn put(&self, number: usize, key: impl Fn(usize) -> String) {
        (0..number).for_each(|n| self.world.s3.put_aged(&key(n), 1, 2 * DAY));
    }

    /// `path` is the directory in `scratch_dirs`, with its slash.
    fn impala(&self, path: &str, files: usize) {
        self.put(files, |n| format!("{path}impala-scratch/host-{}/{QUERY}/{n}", n % 3));
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.world.env()).current_dir(self.home.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `words` are split at spaces.
    async fn survey(&self, words: &str) -> Done {
        self.world.s3.tap.reset_counts();
        let done = run(self.command(REAPER).arg("survey").args(words.split_whitespace())).await;
        assert_eq!(self.requests(), self.world.s3.tap.count("List") + self.world.s3.tap.count("Get"));
        done
    }

    /// Of the whole bucket.
    async fn json(&self, flags: &str) -> Value {
        self.survey(&format!("s3://lake --json {flags}")).await.exits(0).json()
    }

    fn requests(&self) -> usize {
        self.world.s3.tap.count("")
    }

    /// The prefixes that are listed from now on.
    fn listed(&self) -> Arc<Mutex<Vec<String>>> {
        let listed = Arc::<Mutex<Vec<String>>>::default();
        let noted = listed.clone();
        self.world.s3.tap.hook(move |call| {
            if call.is(Stage::Before, "ListObject") {
                noted.lock().unwrap().extend(call.keys);
            }
            std::future::ready(None)
        });
        listed
    }

    fn deny(&self, is_denied: fn(&str) -> bool) {
        self.world.s3.tap.hook(move |call| {
            let is_denied = call.is(Stage::Before, "ListObject") && is_denied(&call.keys[0]);
            std::future::ready(is_denied.then(|| Refusal::new(403, "AccessDenied")))
        });
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.home.path().join(name)).unwrap()
    }
}

/// Each root as `kind path bytes`, sorted.
fn roots(report: &Value) -> Vec<String> {
    let line = |root: &Value| {
        let path = root["url"].as_str().unwrap().strip_prefix("s3://lake").unwrap();
        format!("{} {path} {}", root["kind"].as_str().unwrap(), root["bytes"])
    };
    let mut lines: Vec<_> = report["roots"].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

fn skipped(report: &Value, reason: &str) -> Value {
    let found = report["skipped"].as_array().unwrap().iter().find(|skipped| skipped["reason"] == reason);
    found.map_or(Value::Null, |skipped| skipped["urls"].clone())
}

fn hash(n: usize) -> String {
    format!("{:08x}", (n as u32 + 1).wrapping_mul(2_654_435_761))
}

fn spool(n: usize) -> String {
    format!("{}.20260105_090000_00001_s3s2k.external-exchange-{n}.0/0/0_0.data", &hash(n)[..6])
}

fn uuid(n: usize) -> String {
    format!("{}-d07b-11ee-a3c9-5e0d7712b6f4", hash(n))
}
