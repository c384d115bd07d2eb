//! What the integration tests and the benchmark share: the demo's servers, extended with all that its story lacks.

#![allow(dead_code, unused_imports, reason = "each of the two uses only a part")]

use std::process::{Child, Command};
use std::time::Duration;

use jiff::Timestamp;
pub use scratch_reaper::demo::stack::{Variables, sqs_batch};
pub use scratch_reaper::demo::{BUCKET, ROOT, SCRATCH_PATH, TABLE, http};
use scratch_reaper::domain::time::{DAY, MINUTE};

pub use self::events::event_bridge;
pub use self::stack::Stack;
pub use self::world::World;

pub mod dynamo;
pub mod events;
pub mod impala;
pub mod meter;
pub mod network;
pub mod s3;
pub mod secret;
mod stack;
pub mod tap;
pub mod topics;
pub mod trino;
mod world;

pub const SCRATCH_DIRS: &str = "s3a://lake/scratch";

/// Waits for midnight in UTC if it is near, so that what a test does from now on all happens on one date.
pub async fn stay_within_one_day() {
    let today = Duration::from_secs(Timestamp::now().as_second().unsigned_abs() % DAY.as_secs());
    if DAY - today <= MINUTE {
        tokio::time::sleep(DAY - today).await;
    }
}

/// With one space for each run of white space, so that no test depends on padding or on where a line breaks.
pub fn squeezed(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Asserts that the squeezed text has these parts in this order, and returns what follows the last.
#[track_caller]
pub fn assert_in_order(text: &str, parts: &[&str]) -> String {
    let mut rest = squeezed(text);
    for part in parts {
        let Some(at) = rest.find(part) else { panic!("no `{part}` in its place in:\n{text}") };
        rest.drain(..at + part.len());
    }
    rest
}

pub fn send(signal: &str, child: &Child) {
    let kill = format!("kill -s {signal} {}", child.id());
    assert!(Command::new("/bin/sh").args(["-c", &kill]).status().unwrap().success());
}
