//! Reading what people type, paste or save. Nothing here does I/O.

pub mod pasted;
pub mod running;
pub mod scratch_dirs;
