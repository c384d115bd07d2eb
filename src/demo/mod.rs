//! `scratch-reaper demo`: the real functions and the real SDK, with S3, DynamoDB and an Impala cluster on loopback.
//!
//! The servers do only what the story needs. The tests extend them, in tests/support.

use std::sync::{Mutex, MutexGuard, PoisonError};

pub mod dynamo;
pub mod http;
pub mod impala;
pub mod s3;
pub mod stack;
mod story;

pub use story::{play, run};

pub const BUCKET: &str = "lake";
pub const SCRATCH_PATH: &str = "scratch";
/// What the key of every spill file starts with.
pub const ROOT: &str = "scratch/impala-scratch/";
pub const TABLE: &str = "scratch-reaper";
pub const REGION: &str = "us-east-1";

#[derive(Debug, thiserror::Error)]
pub enum DemoError {
    #[error("cannot run the demo: {0}: it needs to listen on 127.0.0.1, and somewhere to print")]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Setting(#[from] crate::domain::BadInput),
    #[error(transparent)]
    Function(#[from] crate::lambda::FunctionError),
    #[error("the demo went wrong: {0}: please report this as a bug")]
    Wrong(String),
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
