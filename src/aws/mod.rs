//! What the AWS clients share.

#[cfg(feature = "cli")]
pub mod caller;
mod fault;
#[cfg(feature = "cli")]
pub mod functions;
#[cfg(feature = "cli")]
pub mod rules;
mod settings;
#[cfg(feature = "cli")]
pub mod stacks;
pub mod whole;

pub use fault::Fault;
pub use settings::{Flags, config, config_or, dynamo_client, s3_client};
