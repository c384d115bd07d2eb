//! Who gave an order and why: recording that, reading it back, and showing it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::Duration;

use aws_config::SdkConfig;

use crate::aws::caller;
use crate::cli::exit::Status;
use crate::cli::output::labelled;
use crate::domain::audit::Attribution;
use crate::domain::controls::Controls;
use crate::domain::time::At;
use crate::ledger::dynamo::DynamoLedger;
use crate::ledger::order::OrderRecord;
use crate::site::fleet::Sites;
use crate::site::name::SiteName;
use crate::stack::each;

/// A sweep repeats its reason in each record.
const LONGEST_REASON: usize = 1000;
const PATIENCE: Duration = Duration::from_secs(5);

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
    pub fn by(&self, author: Option<String>) -> Attribution {
        Attribution { author, reason: self.reason.clone().filter(|reason| !reason.is_empty()) }
    }

    /// For orders that are in force and have been shown, so that nothing here can delay, undo or hide one.
    pub async fn record(&self, aws: &SdkConfig, ledger: &DynamoLedger, mut orders: Vec<OrderRecord>) {
        let by = self.by(caller::arn(aws).await);
        orders.iter_mut().for_each(|order| order.by = by.clone());
        let write = async |order| match tokio::time::timeout(PATIENCE, ledger.record_order(order)).await {
            Ok(written) => written.map_err(|error| error.to_string()),
            Err(_) => Err("the table did not answer in time".into()),
        };
        if let Some(why) = each(&orders, write).await.into_iter().find_map(Result::err) {
            tracing::warn!("the order is in force, but `history` may not show it: {why}");
        }
    }
}

/// The orders to these sites and to the whole stack, newest first. What cannot be read is warned of.
pub async fn read(ledger: &DynamoLedger, names: &[SiteName]) -> (Vec<OrderRecord>, Status) {
    let holders = Vec::from_iter(names.iter().cloned().chain([SiteName::default()]).collect::<BTreeSet<_>>());
    let of_sites = each(&holders, async |name| ledger.of_site(name).orders_on::<Controls>().await);
    let (of_sites, applied) = futures::join!(of_sites, ledger.orders_on::<Sites>());
    let all = of_sites.into_iter().chain([applied]).flat_map(|found| found.unwrap_or_else(|error| vec![Err(error)]));
    let (mut orders, mut first_error) = (Vec::new(), None);
    for found in all {
        match found {
            Ok(order) if order.site.as_ref().is_none_or(|site| names.contains(site)) => orders.push(order),
            Ok(_) => {}
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    first_error.iter().for_each(|error| tracing::warn!("some orders are left out: {error}"));
    orders.sort_by_key(|order| Reverse(order.at));
    (orders, if first_error.is_some() { Status::Incomplete } else { Status::Done })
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
