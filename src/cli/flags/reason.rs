//! Who gave an order and why: the flag that says so, and how it is shown.

use std::io::{self, Write};

use super::stack::StackArgs;
use crate::cli::exit::Status;
use crate::cli::output::{Render, labelled, show};
use crate::domain::audit::Attribution;
use crate::domain::error::Error;
use crate::domain::time::At;
use crate::ledger::order::OrderRecord;
use crate::stack::Stack;
use crate::stack::orders::log;

/// A sweep repeats its reason in each record.
const LONGEST_REASON: usize = 1000;

#[derive(Debug, Clone, clap::Args)]
pub struct ReasonArg {
    /// Why, for the record; it is kept with your AWS identity
    #[arg(long, value_name = "TEXT", value_parser = short_text)]
    reason: Option<String>,
}

/// What every order takes.
#[derive(clap::Args)]
pub struct OrderArgs {
    #[command(flatten)]
    pub why: ReasonArg,

    #[command(flatten)]
    pub stack: StackArgs,
}

fn short_text(text: &str) -> Result<String, String> {
    if text.chars().count() > LONGEST_REASON {
        return Err(format!("it has over {LONGEST_REASON} characters: shorten it, or name a ticket"));
    }
    Ok(text.trim().into())
}

impl OrderArgs {
    /// Shows what an order has done, and only then records it.
    pub async fn report(&self, stack: &Stack, result: &impl Render, order: OrderRecord) -> Result<Status, Error> {
        let shown = show(result, self.stack.json);
        log::write(&stack.aws, &stack.ledger, self.why.text(), vec![order]).await;
        shown.map(|()| Status::Done)
    }
}

impl ReasonArg {
    pub fn text(&self) -> Option<String> {
        self.reason.clone().filter(|reason| !reason.is_empty())
    }
}

pub fn describe(out: &mut dyn Write, order: &OrderRecord) -> io::Result<()> {
    let site = order.site.as_ref().filter(|site| !site.is_default()).map(|site| format!(" (site {site})"));
    let what = format!("{}: {}{}", order.order.command(), order.detail, site.unwrap_or_default());
    labelled(out, &format!("  {}  ", At(order.at)), &what)?;
    who_and_why(out, &order.by)
}

pub fn who_and_why(out: &mut dyn Write, by: &Attribution) -> io::Result<()> {
    labelled(out, "    by          ", by.author.as_deref().unwrap_or("someone whose AWS identity could not be had"))?;
    if let Some(reason) = &by.reason {
        labelled(out, "    reason      ", reason)?;
    }
    Ok(())
}
