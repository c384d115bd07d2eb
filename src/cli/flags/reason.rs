//! Who gave an order and why: recording that, reading it back, and showing it.

use std::io::{self, Write};

use aws_config::SdkConfig;

use crate::cli::exit::Status;
use crate::cli::output::labelled;
use crate::domain::audit::Attribution;
use crate::domain::time::At;
use crate::ledger::dynamo::DynamoLedger;
use crate::ledger::order::OrderRecord;
use crate::site::name::SiteName;
use crate::stack::orders::log;

/// A sweep repeats its reason in each record.
const LONGEST_REASON: usize = 1000;

#[derive(Debug, Clone, clap::Args)]
pub struct ReasonArg {
    /// Why, for the record; it is kept with your AWS identity
    #[arg(long, value_name = "TEXT", value_parser = short_text)]
    reason: Option<String>,
}

fn short_text(text: &str) -> Result<String, String> {
    match text.chars().count() <= LONGEST_REASON {
        true => Ok(text.trim().into()),
        false => Err(format!("it has over {LONGEST_REASON} characters: shorten it, or name a ticket")),
    }
}

impl ReasonArg {
    pub fn text(&self) -> Option<String> {
        self.reason.clone().filter(|reason| !reason.is_empty())
    }

    pub fn by(&self, author: Option<String>) -> Attribution {
        Attribution { author, reason: self.text() }
    }

    pub async fn record(&self, aws: &SdkConfig, ledger: &DynamoLedger, orders: Vec<OrderRecord>) {
        log::write(aws, ledger, self.text(), orders).await;
    }
}

pub async fn read(ledger: &DynamoLedger, names: &[SiteName]) -> (Vec<OrderRecord>, Status) {
    let log = log::read(ledger, names).await;
    (log.records, if log.is_whole { Status::Done } else { Status::Incomplete })
}

pub fn describe(out: &mut dyn Write, order: &OrderRecord) -> io::Result<()> {
    let site = order.site.as_ref().filter(|site| !site.is_default()).map(|site| format!(" (site {site})"));
    let what = format!("{}: {}{}", order.order.command(), order.detail, site.unwrap_or_default());
    labelled(out, &format!("  {}  ", At(order.at)), &what)?;
    who_and_why(out, &order.by)
}

pub fn who_and_why(out: &mut dyn Write, by: &Attribution) -> io::Result<()> {
    labelled(out, "    by          ", by.author.as_deref().unwrap_or("someone whose AWS identity could not be had"))?;
    by.reason.iter().try_for_each(|reason| labelled(out, "    reason      ", reason))
}
