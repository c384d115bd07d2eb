//! How bytes spread over ages and calendar months.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use jiff::Timestamp;
use jiff::tz::Offset;

use crate::domain::time::{DAY, since};

/// Each band of age, with the number of days at which it ends.
pub const AGES: [(&str, u32); 5] =
    [("under a day", 1), ("1 to 7 days", 7), ("7 to 30 days", 30), ("1 to 12 months", 365), ("over a year", u32::MAX)];

/// A calendar month in UTC. It displays as `Jan 2026`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Month(i32);

impl Month {
    pub fn of(time: Timestamp) -> Self {
        let date = Offset::UTC.to_datetime(time);
        Self(i32::from(date.year()) * 12 + i32::from(date.month()) - 1)
    }

    pub fn less(self, months: i32) -> Self {
        Self(self.0 - months)
    }

    /// `2026-01`, as it is also serialized.
    pub fn in_figures(self) -> String {
        format!("{}-{:02}", self.0.div_euclid(12), self.0.rem_euclid(12) + 1)
    }
}

impl serde::Serialize for Month {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.in_figures())
    }
}

impl Display for Month {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMES: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
        write!(f, "{} {}", NAMES[self.0.rem_euclid(12) as usize], self.0.div_euclid(12))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Spread {
    /// One for each of [`AGES`].
    pub ages: [u64; AGES.len()],
    pub months: BTreeMap<Month, u64>,
}

impl Spread {
    pub fn add(&mut self, bytes: u64, written: Timestamp, now: Timestamp) {
        let age = since(now, written);
        if let Some((sum, _)) = self.ages.iter_mut().zip(AGES).find(|(_, (_, days))| age < DAY * *days) {
            *sum = sum.saturating_add(bytes);
        }
        let sum = self.months.entry(Month::of(written.min(now))).or_default();
        *sum = sum.saturating_add(bytes);
    }

    pub fn merge(&mut self, other: &Self) {
        self.ages.iter_mut().zip(other.ages).for_each(|(sum, bytes)| *sum = sum.saturating_add(bytes));
        for (month, bytes) in &other.months {
            let sum = self.months.entry(*month).or_default();
            *sum = sum.saturating_add(*bytes);
        }
    }

    pub fn older_than_a_day(&self) -> u64 {
        self.ages.iter().skip(1).fold(0, |sum, bytes| sum.saturating_add(*bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_write_falls_in_one_band_and_one_month_and_a_future_one_counts_as_now() {
        let (now, mut spread) = ("2026-01-31T12:00:00Z".parse::<Timestamp>().unwrap(), Spread::default());
        for (bytes, written) in [(1, now + DAY), (2, now - DAY), (4, now - DAY * 31), (8, now - DAY * 365)] {
            spread.add(bytes, written, now);
        }
        assert_eq!((spread.ages, spread.older_than_a_day()), ([1, 2, 0, 4, 8], 14));
        let months: Vec<_> = spread.months.iter().map(|(month, bytes)| format!("{month}: {bytes}")).collect();
        assert_eq!(months, ["Jan 2025: 8", "Dec 2025: 4", "Jan 2026: 3"]);
    }
}
