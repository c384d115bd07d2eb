//! `report`: what a stack has saved beyond lifecycle rules, less what it costs.

use std::path::PathBuf;

use jiff::Timestamp;

use self::document::document;
use crate::cli::exit::Status;
use crate::cli::flags::stack::StackArgs;
use crate::cli::flags::when;
use crate::cli::output::page::PageFile;
use crate::cli::output::{conclude, json_line, print};
use crate::cli::progress::reading;
use crate::domain::BadInput;
use crate::domain::error::Error;
use crate::domain::price::Price;
use crate::domain::tally::Month;
use crate::stack::savings::{Savings, Wanted};

mod csv;
mod document;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    stack: StackArgs,

    /// Count from the start of this month, such as 2026-01; a date or a time ago stands for its month
    #[arg(long, value_name = "MONTH", value_parser = first_month)]
    since: Option<Month>,

    /// Print a row for each month, site and reason, for a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,

    /// Also write the report as a page that needs no other file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// What storage costs, in dollars for each GB and month
    #[arg(long, value_name = "DOLLARS", default_value_t)]
    price: Price,
}

fn first_month(text: &str) -> Result<Month, BadInput> {
    let time = when::past(text).or_else(|error| when::past(&format!("{}-01", text.trim())).map_err(|_| error))?.first;
    if time > Timestamp::now() {
        return Err(BadInput("that is in the future: write a month such as 2026-01".into()));
    }
    Ok(Month::of(time))
}

pub async fn run(args: Args) -> Result<Status, Error> {
    let page_file = args.html.as_deref().map(PageFile::check).transpose()?;
    let stack = args.stack.open().await?;
    let wanted = Wanted { site: args.stack.site, first_month: args.since, price: args.price };
    let savings = reading(Savings::read(&stack, wanted, Timestamp::now())).await?;
    let document = document(&savings);
    let mut errors = savings.errors.clone();
    if let Some(Err(error)) = page_file.map(|file| file.write(&document)) {
        errors.push(error.to_string());
    }
    if args.csv {
        print(|out| csv::write(&savings, out))?;
    } else if args.stack.json {
        print(|out| json_line(out, &savings))?;
    } else {
        print(|out| document.text(out))?;
    }
    Ok(conclude(&errors))
}
