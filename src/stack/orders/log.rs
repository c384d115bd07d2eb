//! Who gave an order and why: recording that, and reading it back.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use aws_config::SdkConfig;

use crate::aws::caller;
use crate::domain::audit::Attribution;
use crate::domain::controls::Controls;
use crate::ledger::dynamo::DynamoLedger;
use crate::ledger::order::OrderRecord;
use crate::parallel::{self, AT_ONCE};
use crate::site::fleet::Sites;
use crate::site::name::SiteName;

const PATIENCE: Duration = Duration::from_secs(5);

pub struct OrderLog {
    /// Newest first.
    pub records: Vec<OrderRecord>,
    /// If not, a warning has said why.
    pub is_whole: bool,
}

/// For orders that are in force and have been shown, so that nothing here can delay, undo or hide one.
pub async fn write(aws: &SdkConfig, ledger: &DynamoLedger, reason: Option<String>, orders: Vec<OrderRecord>) {
    let by = Attribution { author: caller::arn(aws).await, reason };
    let write = async |order: &OrderRecord| {
        let order = OrderRecord { by: by.clone(), ..order.clone() };
        match tokio::time::timeout(PATIENCE, ledger.record_order(&order)).await {
            Ok(written) => written.map_err(|error| error.to_string()),
            Err(_) => Err("the table did not answer in time".into()),
        }
    };
    if let Some(why) = parallel::all(AT_ONCE, orders.iter().map(write)).await.into_iter().find_map(Result::err) {
        tracing::warn!("the order is in force, but `history` may not show it: {why}");
    }
}

/// The orders to these sites and to the whole stack.
pub async fn read(ledger: &DynamoLedger, names: &[SiteName]) -> OrderLog {
    let holders = Vec::from_iter(names.iter().cloned().chain([SiteName::default()]).collect::<BTreeSet<_>>());
    let of_sites =
        parallel::all(AT_ONCE, holders.iter().map(async |name| ledger.of_site(name).orders_on::<Controls>().await));
    let (of_sites, applied) = futures::join!(of_sites, ledger.orders_on::<Sites>());
    let all = of_sites.into_iter().chain([applied]).flat_map(|found| found.unwrap_or_else(|error| vec![Err(error)]));
    let (mut records, mut first_error) = (Vec::new(), None);
    for found in all {
        match found {
            Ok(order) if order.site.as_ref().is_none_or(|site| names.contains(site)) => records.push(order),
            Ok(_) => {}
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    if let Some(error) = &first_error {
        tracing::warn!("some orders are left out: {error}");
    }
    records.sort_by_key(|order| Reverse(order.at));
    OrderLog { records, is_whole: first_error.is_none() }
}
