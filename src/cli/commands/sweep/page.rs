//! The old entry point of `plan`.

use super::args::Args;
use super::command::change_control;
use super::record::PlanRecord;
use crate::cli::output::document::{Document, Medium};

pub fn document(record: &PlanRecord, args: &Args, command: &str) -> Document {
    super::plan::document(record, command, change_control(args), Medium::Page)
}
