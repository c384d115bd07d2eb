//! The ingest function's promises, and the Lambda binary itself.

mod alerts;
mod binary;
mod ingest;
