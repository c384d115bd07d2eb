//! What things are called in the demo's world.

pub const BUCKET: &str = "lake";
pub const SCRATCH_PATH: &str = "scratch";
pub const SCRATCH_DIRS: &str = "s3a://lake/scratch";
/// What the key of every spill file starts with.
pub const ROOT: &str = "scratch/impala-scratch/";
pub const TABLE: &str = "scratch-reaper";
pub(super) const REGION: &str = "us-east-1";
