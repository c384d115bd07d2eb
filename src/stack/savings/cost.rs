//! An estimate of the stack's own bill.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::load::Load;
use super::past::SitePast;
use crate::domain::bill::{self, ALARM, DASHBOARD, HOURS, IDLE_QUEUE, METRIC, MINUTES, SWEEP};
use crate::domain::price::Dollars;
use crate::domain::text::{Number, count, prefixes};
use crate::domain::time::{after, since};

/// Those that are sent every hour with `Metrics=true`. Without it, only `Sweeps` is.
const ALL_METRICS: u64 = 24;

pub fn in_months(duration: Duration) -> f64 {
    duration.as_secs_f64() / (HOURS * 3600.0)
}

/// What the stack has once, however many sites it serves.
#[derive(Clone, Copy, Default)]
pub struct Shared {
    pub has_fleet: bool,
    pub has_all_metrics: bool,
}

impl Shared {
    fn parts(self, route: &str) -> Vec<(String, f64)> {
        let alarms = bill::alarms(route);
        let mut parts = vec![(format!("CloudWatch: {alarms} alarms and a metric"), alarms as f64 * ALARM + METRIC)];
        if self.has_all_metrics {
            let dollars = (ALL_METRICS - 1) as f64 * METRIC + DASHBOARD;
            parts.push(("Metrics=true: the other metrics and the dashboard".into(), dollars));
        }
        let queues = u64::from(route != "none") + 2 * u64::from(self.has_fleet);
        if queues > 0 {
            parts.push((format!("Waiting on {}", count(queues, "queue", "queues")), queues as f64 * IDLE_QUEUE));
        }
        if self.has_fleet {
            parts.push(("Handing the sites to their queues each minute".into(), MINUTES * SWEEP));
        }
        parts
    }
}

#[derive(Serialize)]
pub struct CostEstimate {
    pub dollars_a_month: Dollars,
    pub dollars_so_far: Dollars,
    pub parts: Vec<CostPart>,
    pub assumptions: &'static str,
    /// Dollars a month, each from when to when.
    #[serde(skip)]
    rates: Vec<(f64, Timestamp, Timestamp)>,
}

#[derive(Serialize)]
pub struct CostPart {
    pub what: String,
    pub dollars_a_month: Dollars,
}

const ASSUMPTIONS: &str = "The stack's cost is an estimate, not a bill. It takes the prices of us-east-1 with no free \
    tier, and assumes that each site has always been as busy as on its last day. It leaves out VPC endpoints, and what \
    EventBridge bills for the rest of the bucket.";

impl CostEstimate {
    /// `from` is where `dollars_so_far` begins.
    pub fn new(pasts: &[SitePast], shared: Shared, from: Timestamp, now: Timestamp) -> Self {
        let served = || pasts.iter().filter(|past| !past.is_removed);
        let route = served().map(|past| past.events.as_str()).find(|route| !route.is_empty()).unwrap_or("eventbridge");
        let mut parts = shared.parts(route);
        let began = pasts.iter().filter_map(|past| past.since).min().unwrap_or(now);
        let mut rates = vec![(parts.iter().map(|(_, dollars)| dollars).sum(), began, now)];
        let of_site =
            |past: &SitePast| past.since.map(|first| (past.load.dollars(), first, after(first, past.served).min(now)));
        rates.extend(pasts.iter().filter_map(of_site));

        let mut load = Load::default();
        for past in served() {
            load += past.load;
        }
        let [listings, events] = [load.listings, load.events].map(|number| Number(number.round() as u64));
        parts.extend([
            (format!("A round each minute for {}", count(load.sites, "site", "sites")), load.for_rounds),
            (format!("Tracking {}", prefixes(load.rows)), load.for_rows),
            (format!("{listings} listings of the bucket"), load.for_listings),
            (format!("Events={route}: {events} events, and the rows that change"), load.for_events),
        ]);
        let mut estimate = Self {
            dollars_a_month: Dollars(parts.iter().map(|(_, dollars)| dollars).sum()),
            dollars_so_far: Dollars::default(),
            parts: parts
                .into_iter()
                .map(|(what, dollars)| CostPart { what, dollars_a_month: Dollars(dollars) })
                .collect(),
            assumptions: ASSUMPTIONS,
            rates,
        };
        estimate.dollars_so_far = estimate.between(from, now);
        estimate
    }

    pub fn between(&self, from: Timestamp, to: Timestamp) -> Dollars {
        Dollars(
            self.rates.iter().map(|&(rate, first, last)| rate * in_months(since(last.min(to), first.max(from)))).sum(),
        )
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
            load: Load { for_rounds: 1.0, ..Load::default() },
            events: "none".into(),
            served: hours * HOUR,
            ..SitePast::default()
        };
        let cost = CostEstimate::new(
            &[site(false, 1460), site(true, 730)],
            Shared::default(),
            Timestamp::UNIX_EPOCH,
            Timestamp::UNIX_EPOCH + 1460 * HOUR,
        );
        assert_eq!([cost.dollars_a_month, cost.dollars_so_far].map(|dollars| dollars.to_string()), ["$1.50", "$4.00"]);
    }
}
