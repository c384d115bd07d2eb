//! How often a root may be scanned. A scan is billed by the request, so the more it takes, the rarer it is.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::time::{DAY, MINUTE, after};

/// A regular scan waits this long for each listing that it costs, which comes to $0.22 a month. The scans that come
/// early have as much again, and may borrow a day ahead.
pub const WAIT_FOR_A_LISTING: Duration = MINUTE;
/// A scan of no more listings than these comes as often as the operator asks.
const FEW_LISTINGS: u32 = 10;
/// A scan makes the sweeper read every row again, and so many rows cost as much as a listing.
const ROWS_IN_A_LISTING: u64 = 400;
/// A tenth of a listing's page.
const OBJECTS_WORTH_A_LISTING: u64 = 100;

/// What a root's last whole scan took.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScanCost {
    pub requests: u64,
    pub rows: u64,
}

impl ScanCost {
    pub fn listings(&self) -> u32 {
        u32::try_from(self.requests.saturating_add(self.rows / ROWS_IN_A_LISTING)).unwrap_or(u32::MAX)
    }

    /// From one regular scan to the next. `asked` is `ScanInterval`.
    pub fn interval(&self, asked: Duration) -> Duration {
        if self.listings() <= FEW_LISTINGS {
            return asked;
        }
        asked.max(DAY.min(self.listings() * WAIT_FOR_A_LISTING))
    }
}

/// A site has one, since a rule that waits for a scan needs one of each root.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct EarlyScans {
    /// Those so far have used up the budget until then.
    spent_until: Timestamp,
}

impl EarlyScans {
    /// Whether a scan of so many listings may come now, for so many objects that wait for it. If so, it is paid for.
    pub fn buy(&mut self, listings: u32, waiting: u64, now: Timestamp) -> bool {
        // A large backlog takes a fresh scan every few minutes while it goes, and each is worth its cost.
        if waiting / OBJECTS_WORTH_A_LISTING >= u64::from(listings) {
            return true;
        }
        if self.spent_until > after(now, DAY) {
            return false;
        }
        self.spent_until = after(self.spent_until.max(now), DAY.min(listings * WAIT_FOR_A_LISTING));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::time::{HOUR, SECOND};

    fn cost(requests: u64, rows: u64) -> ScanCost {
        ScanCost { requests, rows }
    }

    #[test]
    fn the_interval_is_as_asked_for_a_small_root_and_grows_with_the_cost_up_to_a_day() {
        assert_eq!(cost(10, 399).interval(SECOND), SECOND);
        assert_eq!(cost(60, 0).interval(HOUR), HOUR);
        assert_eq!(cost(1000, 0).interval(5 * MINUTE), 1000 * MINUTE);
        assert_eq!(cost(10, 40_000).interval(5 * MINUTE), 110 * MINUTE);
        assert_eq!(cost(u64::MAX, u64::MAX).interval(HOUR), DAY);
        assert_eq!(cost(u64::MAX, 0).interval(2 * DAY), 2 * DAY);
    }

    #[test]
    fn early_scans_come_at_once_until_a_days_budget_is_spent_and_then_at_its_pace() {
        let mut scans = EarlyScans::default();
        let bought = (0..1300).filter(|&minute| scans.buy(600, 1, Timestamp::UNIX_EPOCH + minute * MINUTE));
        assert_eq!(Vec::from_iter(bought), [0, 1, 2, 360, 960]);
    }

    #[test]
    fn a_scan_for_a_tenth_of_what_it_lists_is_never_refused() {
        let (mut scans, now) = (EarlyScans::default(), Timestamp::UNIX_EPOCH);
        let bought = [1, 1, 999_999, 1_000_000].map(|waiting| scans.buy(10_000, waiting, now));
        assert_eq!(bought, [true, true, false, true]);
    }
}
