//! The totals of deletes that a stack's table keeps for good.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::audit::Reason;
use super::prefix::Root;
use super::row::Size;
use super::tally::Month;

/// What went for one reason, or would have.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Freed {
    /// When its average byte went, which is enough to tell how much storage was avoided since.
    pub at: Timestamp,
    /// How many days old that byte was, which tells when a lifecycle rule would have freed it.
    #[serde(default)]
    pub age: f32,
    /// `None` where only a daily total is left.
    pub reason: Option<Reason>,
    pub is_dry_run: bool,
    /// Those that went whole.
    pub prefixes: u64,
    pub size: Size,
}

impl Freed {
    /// Adds it to the entry of its month, reason and mode.
    pub fn add_to(self, all: &mut Vec<Self>) {
        let kind = |one: &Self| (Month::of(one.at), one.reason, one.is_dry_run);
        let Some(sum) = all.iter_mut().rfind(|sum| kind(sum) == kind(&self)) else { return all.push(self) };
        sum.size += self.size;
        sum.prefixes = sum.prefixes.saturating_add(self.prefixes);
        let share = self.size.bytes as f64 / sum.size.bytes.max(1) as f64;
        let shift = (self.at.as_second() - sum.at.as_second()) as f64 * share;
        sum.at = Timestamp::from_second(sum.at.as_second() + shift.round() as i64).unwrap_or(sum.at);
        sum.age += (self.age - sum.age) * share as f32;
    }
}

/// What a one-shot sweep freed under one root.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OneShotTotal {
    pub root: Root,
    pub freed: Vec<Freed>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_keeps_the_time_and_age_of_its_average_byte_and_nothing_of_another_month_or_mode() {
        let mut all = Vec::new();
        for (day, bytes, is_dry_run) in
            [("01-01", 3, false), ("01-09", 1, false), ("01-09", 5, true), ("02-01", 7, false)]
        {
            let (at, size) = (format!("2026-{day}T00:00:00Z").parse().unwrap(), Size { objects: 1, bytes });
            Freed { at, age: bytes as f32, reason: Some(Reason::HostDead), is_dry_run, prefixes: 1, size }
                .add_to(&mut all);
        }
        let show = |one: &Freed| format!("{} {} {}", one.at.strftime("%m-%d"), one.size.bytes, one.age);
        assert_eq!(Vec::from_iter(all.iter().map(show)), ["01-03 4 2.5", "01-09 5 5", "02-01 7 7"]);
    }
}
