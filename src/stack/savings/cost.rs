//! An estimate of the stack's own bill, from the prices and the workload of docs/cost.md.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::past::SitePast;
use crate::domain::price::Dollars;
use crate::domain::text::count;
use crate::domain::time::since;

/// All in dollars a month.
const CLOUDWATCH: f64 = 11.0;
const IDLE_QUEUE: f64 = 0.26;
const A_ROOT: f64 = 0.87;

fn a_host(events: &str) -> f64 {
    match events {
        "none" => 0.005,
        "notification" => 0.028,
        _ => 0.122,
    }
}

/// AWS bills 730 hours as a month.
pub fn in_months(duration: Duration) -> f64 {
    duration.as_secs_f64() / (730.0 * 3600.0)
}

#[derive(Serialize)]
pub struct CostEstimate {
    pub dollars_a_month: Dollars,
    pub dollars_so_far: Dollars,
    pub parts: Vec<CostPart>,
    pub assumptions: &'static str,
}

#[derive(Serialize)]
pub struct CostPart {
    pub what: String,
    pub dollars_a_month: Dollars,
}

const ASSUMPTIONS: &str = "The stack's cost is an estimate, not a bill. It assumes the prices of us-east-1 with no free \
    tier, that each host spills 64 files an hour, and that each site always had the roots and hosts that it last had. \
    Logs, the table's storage and VPC endpoints are left out.";

impl CostEstimate {
    pub fn new(pasts: &[SitePast], now: Timestamp) -> Self {
        let served = || pasts.iter().filter(|past| !past.is_removed);
        let roots: u64 = served().map(|past| past.swept_roots).sum();
        let hosts: u64 = served().map(|past| past.hosts).sum();
        let events = served().map(|past| past.events.as_str()).find(|route| !route.is_empty()).unwrap_or("eventbridge");
        let queue = if events == "none" { 0.0 } else { IDLE_QUEUE };
        let (each_root, each_host) = (count(roots, "root", "roots"), count(hosts, "host", "hosts"));
        let parts = [
            ("CloudWatch's metrics, alarms and dashboard".into(), CLOUDWATCH),
            ("Polling the queue of events".into(), queue),
            (format!("A poll and a sweep each minute: {each_root} at ${A_ROOT}"), roots as f64 * A_ROOT),
            (
                format!("Tracking what is spilled, with Events={events}: {each_host} at ${}", a_host(events)),
                hosts as f64 * a_host(events),
            ),
        ];
        let age = pasts.iter().filter_map(|past| past.since).min().map(|began| since(now, began)).unwrap_or_default();
        let a_month = |past: &SitePast| past.swept_roots as f64 * A_ROOT + past.hosts as f64 * a_host(&past.events);
        let of_sites = pasts.iter().map(|past| a_month(past) * in_months(past.served));
        Self {
            dollars_a_month: Dollars(parts.iter().map(|(_, dollars)| dollars).sum()),
            dollars_so_far: Dollars((CLOUDWATCH + queue) * in_months(age) + of_sites.sum::<f64>()),
            parts: parts.map(|(what, dollars)| CostPart { what, dollars_a_month: Dollars(dollars) }).into(),
            assumptions: ASSUMPTIONS,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::time::HOUR;

    #[test]
    fn a_removed_site_has_cost_something_and_costs_nothing_now() {
        let site = |is_removed, hours: u32| SitePast {
            is_removed,
            since: Some(Timestamp::UNIX_EPOCH),
            swept_roots: 1,
            hosts: 100,
            events: "none".into(),
            served: hours * HOUR,
            ..SitePast::default()
        };
        let cost = CostEstimate::new(&[site(false, 1460), site(true, 730)], Timestamp::UNIX_EPOCH + 1460 * HOUR);
        assert_eq!(
            [cost.dollars_a_month, cost.dollars_so_far].map(|dollars| dollars.to_string()),
            ["$12.37", "$26.11"]
        );
    }
}
