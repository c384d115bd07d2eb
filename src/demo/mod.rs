//! S3, DynamoDB and an Impala cluster on loopback, for `scratch-reaper demo` and the tests.

pub mod dynamo;
mod error;
pub mod http;
pub mod impala;
mod names;
pub mod s3;
pub mod secret;
mod stack;
mod story;
pub mod tap;
mod world;

pub use error::DemoError;
pub use names::{BUCKET, ROOT, SCRATCH_DIRS, SCRATCH_PATH, TABLE};
pub use stack::{Stack, event_bridge, sqs_batch};
pub use story::{play, run};
pub use world::World;
