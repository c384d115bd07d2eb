//! `report`: what a stack has freed since it began, what that saves, and what the stack costs.

use std::path::PathBuf;

use jiff::Timestamp;

use crate::cli::exit::Status;
use crate::cli::flags::stack::StackArgs;
use crate::cli::output::html::PageFile;
use crate::cli::output::{print, show};
use crate::domain::error::Error;
use crate::domain::price::Price;
use crate::stack::savings::Savings;
use crate::stack::{Stack, each};

mod csv;
mod page;
mod text;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    stack: StackArgs,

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

pub async fn run(args: Args) -> Result<Status, Error> {
    let page_file = args.html.as_deref().map(PageFile::check).transpose()?;
    let stack = Stack::open(&args.stack).await?;
    let names = stack.chosen_ever(args.stack.site.as_ref());
    let mut pasts = each(&names, |name| crate::stack::savings::past::read(&stack, name))
        .await
        .into_iter()
        .collect::<Result<Vec<_>, _>>()?;
    // A stack of stored sites may never have had a `default`.
    pasts.retain(|past| !(past.is_removed && past.since.is_none() && past.errors.is_empty()));
    let savings = Savings::new(&stack.table, args.stack.site, &pasts, args.price, Timestamp::now());

    let saved = page_file.map_or(Ok(()), |file| file.write(&page::document(&savings)));
    match args.csv {
        true => print(|out| csv::write(&savings, out))?,
        false => show(&savings, args.stack.json)?,
    }
    let errors = savings.errors.iter().cloned().chain(saved.err().map(|error| error.to_string()));
    Ok(errors.fold(Status::Done, |_, error| {
        tracing::error!("{error}");
        Status::Incomplete
    }))
}
