//! What the AWS clients share.

mod fault;
mod settings;

pub use fault::Fault;
pub use settings::{Flags, config, s3_client};
