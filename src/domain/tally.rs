//! Adding up prefixes, objects and bytes: in all, by age and by the calendar.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::iter::Sum;
use std::ops::AddAssign;

use jiff::Timestamp;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize, Serializer};

use super::row::Size;
use super::text::{count, prefixes};
use super::time::{DAY, since};

/// Some prefixes, taken together. It serializes as `prefixes`, `objects` and `bytes`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub prefixes: u64,
    #[serde(flatten)]
    pub size: Size,
}

impl Tally {
    /// Counts one more prefix.
    pub fn add(&mut self, size: Size) {
        *self += Self { prefixes: 1, size };
    }

    /// `2 prefixes, 49 objects`.
    pub fn extent(&self) -> String {
        format!("{}, {}", prefixes(self.prefixes), count(self.size.objects, "object", "objects"))
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.prefixes = self.prefixes.saturating_add(other.prefixes);
        self.size += other.size;
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut total = Self::default();
        for tally in tallies {
            total += tally;
        }
        total
    }
}

/// What went on one day, as a journal stores it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Day {
    pub freed: Size,
    /// The bytes that went behind a delete marker. They are not freed, but count against the daily limit.
    #[serde(skip_serializing_if = "is_zero")]
    pub still_billed: u64,
    pub deleted_prefixes: u64,
    pub would_free: Size,
    pub would_delete_prefixes: u64,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl Day {
    pub fn deleted(&self) -> Tally {
        Tally { prefixes: self.deleted_prefixes, size: self.freed }
    }

    pub fn would_delete(&self) -> Tally {
        Tally { prefixes: self.would_delete_prefixes, size: self.would_free }
    }
}

impl AddAssign for Day {
    fn add_assign(&mut self, other: Self) {
        self.freed += other.freed;
        self.still_billed = self.still_billed.saturating_add(other.still_billed);
        self.would_free += other.would_free;
        self.deleted_prefixes = self.deleted_prefixes.saturating_add(other.deleted_prefixes);
        self.would_delete_prefixes = self.would_delete_prefixes.saturating_add(other.would_delete_prefixes);
    }
}

/// The earliest and the latest of some times.
#[derive(Debug, Clone, Copy, Default)]
pub struct Span(pub Option<(Timestamp, Timestamp)>);

impl Span {
    pub fn add(&mut self, time: Timestamp) {
        let (first, last) = self.0.unwrap_or((time, time));
        self.0 = Some((first.min(time), last.max(time)));
    }
}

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

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// How many lie from `earlier` to this one, both included.
    pub fn counted_from(self, earlier: Self) -> i32 {
        self.0 - earlier.0 + 1
    }

    pub fn start(self) -> Timestamp {
        format!("{}-01T00:00:00Z", self.in_figures()).parse().unwrap_or(Timestamp::UNIX_EPOCH)
    }

    /// `2026-01`, as it is also serialized.
    pub fn in_figures(self) -> String {
        format!("{}-{:02}", self.0.div_euclid(12), self.0.rem_euclid(12) + 1)
    }
}

impl Serialize for Month {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.in_figures())
    }
}

impl Display for Month {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMES: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
        write!(f, "{} {}", NAMES[self.0.rem_euclid(12) as usize], self.0.div_euclid(12))
    }
}

/// How bytes spread over ages and calendar months.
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
        for (sum, bytes) in self.ages.iter_mut().zip(other.ages) {
            *sum = sum.saturating_add(bytes);
        }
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
