//! The cheapest safe way to deal with one root's leak.
//!
//! Each way is priced at its average month in the coming year: the storage that it leaves, and its own bill. The leak is
//! taken to go on as it has lately.

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::bill;
use super::lifecycle::{BACKSTOP_OLD_VERSION_DAYS, FORMS, Form, backstop_days};
use super::price::{Dollars, Price};
use super::stock::{RECENT_DAYS, Share, Stock, YEAR};
use super::time::{DAY, since};

/// Less than so many dollars a month are worth no more work.
pub const WORTH_WORK: f64 = 1.0;
/// One crash is not taken to recur more often than this.
const FEWEST_DAYS: f64 = 30.0;
/// Without proof scratch stays for a day, and then waits half a day on average for the daily sweep.
const DAYS_WITH_A_DAILY_SWEEP: f64 = 1.5;
const DAILY_SWEEPS: f64 = 30.0 * 10.0 * bill::LISTING;

/// From the least work to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    Nothing,
    LifecycleRule,
    SweepOnce,
    SweepOnASchedule,
    Stack,
}

impl Way {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Nothing => "nothing",
            Self::LifecycleRule => "lifecycle-rule",
            Self::SweepOnce => "sweep-once",
            Self::SweepOnASchedule => "sweep-on-a-schedule",
            Self::Stack => "stack",
        }
    }
}

impl Serialize for Way {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

pub struct Advice {
    pub best: Way,
    /// The safe ways, each with its dollars a month.
    pub costs: Vec<(Way, Dollars)>,
}

/// What a leak of one byte a day holds on an average day of its first year, if each byte stays so many days.
fn held(days: f64) -> f64 {
    let days = days.min(YEAR);
    days - days * days / (2.0 * YEAR)
}

/// One form's leak, in bytes of S3 Standard.
struct Leak<'a> {
    form: Form,
    share: &'a Share,
    /// Until the present rules free a byte.
    days: f64,
    a_day: f64,
    days_since_last: f64,
}

impl<'a> Leak<'a> {
    fn new(form: Form, share: &'a Share, now: Timestamp) -> Self {
        let age = |time| since(now, time).div_duration_f64(DAY).floor();
        let (first, last) = share.leaked_at.0.unwrap_or((now, now));
        let days = share.days().map_or(f64::INFINITY, |days| f64::from(days) + 1.0);
        // What rules have freed can no longer be seen.
        let days_seen = age(first).max(FEWEST_DAYS.min(days)).clamp(1.0, RECENT_DAYS.into());
        Self { form, share, days, a_day: share.recently_leaked / days_seen, days_since_last: age(last) }
    }

    /// What is stored on an average day.
    fn stored(&self, way: Way, engine: &str) -> f64 {
        let is_old_version = self.form == Form::OldVersion;
        let (backlog, days) = match way {
            Way::Nothing => (self.share.left_by_rules, self.days),
            Way::LifecycleRule => {
                let days =
                    f64::from(if is_old_version { BACKSTOP_OLD_VERSION_DAYS } else { backstop_days(engine) }) + 1.0;
                let left = self.share.leaked * (days - self.days_since_last).max(1.0) / YEAR;
                (left.min(self.share.left_by_rules), days)
            }
            Way::SweepOnce => (0.0, self.days),
            Way::SweepOnASchedule => (0.0, DAYS_WITH_A_DAILY_SWEEP),
            // A stack has proof within minutes, except when Trino restarts. StarRocks never gives any.
            Way::Stack if engine == "impala" || engine == "trino" && is_old_version => (0.0, 0.0),
            Way::Stack => (0.0, 1.0),
        };
        backlog + self.a_day * held(days.min(self.days))
    }
}

/// `allows_a_rule` if the root holds nothing but scratch, and is no place for tables.
pub fn advise(stock: &Stock, engine: &str, allows_a_rule: bool, price: Price, now: Timestamp) -> Advice {
    let leaks = Vec::from_iter(FORMS.into_iter().zip(&stock.shares).map(|(form, share)| Leak::new(form, share, now)));
    let dollars = |bytes: f64| price.a_month(bytes as u64).0;
    let mut costs = Vec::new();
    for (way, own_bill) in [
        (Way::Nothing, 0.0),
        (Way::LifecycleRule, 0.0),
        (Way::SweepOnce, 0.0),
        (Way::SweepOnASchedule, DAILY_SWEEPS),
        (Way::Stack, bill::SMALL_STACK),
    ] {
        if way != Way::LifecycleRule || allows_a_rule {
            costs.push((way, Dollars(own_bill + dollars(leaks.iter().map(|leak| leak.stored(way, engine)).sum()))));
        }
    }
    let at_stake = dollars(stock.shares.iter().map(|share| share.leaked).sum());
    let least = costs.iter().map(|(_, cost)| cost.0).fold(f64::INFINITY, f64::min);
    let best = costs.iter().find(|(_, cost)| at_stake < WORTH_WORK || cost.0 < least + WORTH_WORK);
    Advice { best: best.map_or(Way::Nothing, |&(way, _)| way), costs }
}
