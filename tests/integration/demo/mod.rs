//! `scratch-reaper demo`.

use std::io::{self, Write};
use std::process::Command;

use scratch_reaper::demo::s3::{Bucket, Object};
use scratch_reaper::demo::stack::START;
use scratch_reaper::demo::{ROOT, play};

use crate::support::assert_in_order;

mod servers;

#[test]
fn the_demo_needs_no_environment_and_shows_each_verdict_with_the_bytes_freed() {
    let done = Command::new(env!("CARGO_BIN_EXE_scratch-reaper")).arg("demo").env_clear().output().unwrap();
    let shown = String::from_utf8(done.stdout).unwrap();
    assert!(done.status.success() && done.stderr.is_empty(), "{shown}{}", String::from_utf8_lossy(&done.stderr));
    let lines = [
        "keep nightly on executor-10 query-running 2.0 GiB",
        "keep report on executor-1 recently-written",
        "delete report on executor-1 query-ended 1.5 GiB freed",
        "keep join on executor-10 no-evidence 512.0 MiB waiting for coordinator-2",
        "delete join on executor-1 host-dead 4.0 GiB freed",
        "coordinator-2 answers again",
        "delete join on executor-10 query-ended 512.0 MiB freed",
        "Freed 6.0 GiB, with 3 audit records",
    ];
    assert_in_order(&shown, &lines);
    assert!(!shown.contains("2026-"), "a time is left long in:\n{shown}");
}

#[tokio::test]
async fn the_demo_fails_if_garbage_stays() {
    let bucket = Bucket::default();
    bucket.objects().insert("outside-the-root".into(), Object { bytes: 1, at: START });
    let error = play(bucket, &mut Vec::new()).await.unwrap_err().to_string();
    assert!(error.contains("is garbage, and is still there"), "{error}");
}

/// It removes notes.txt whenever the story goes on.
struct Thief(Bucket);

impl Write for Thief {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        self.0.objects().remove(&format!("{ROOT}executor-1/notes.txt"));
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn the_demo_fails_if_a_needed_file_goes() {
    let bucket = Bucket::default();
    let error = play(bucket.clone(), &mut Thief(bucket)).await.unwrap_err().to_string();
    assert!(error.contains("notes.txt was needed, and is gone"), "{error}");
}
