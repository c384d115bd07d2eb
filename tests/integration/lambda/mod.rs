//! The ingest function's promises, and the Lambda binary itself.

mod binary;
mod ingest;
