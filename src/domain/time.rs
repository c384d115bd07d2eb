//! Durations as people write them, and arithmetic on times that cannot overflow.

use std::fmt::{self, Display};
use std::time::Duration;

use jiff::Timestamp;

use super::BadInput;
use super::text::{Escaped, is_number};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

const UNITS: [(char, u64); 4] = [('d', 86_400), ('h', 3600), ('m', 60), ('s', 1)];
const LONGEST_DAYS: u64 = 3650;

/// The time from `then` to `now`; zero if `then` is in the future.
pub fn since(now: Timestamp, then: Timestamp) -> Duration {
    now.duration_since(then).try_into().unwrap_or(Duration::ZERO)
}

pub fn after(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}

pub fn before(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_sub(duration).unwrap_or(Timestamp::MIN)
}

/// Reads `90s`, `5m`, `6h`, `2d` or a sum such as `1h30m`.
pub fn parse_duration(text: &str) -> Result<Duration, BadInput> {
    let refuse = |why: &str| BadInput(format!("`{}` {why}: write it like 90s, 5m, 6h or 2d", Escaped(text)));
    let mut seconds: u64 = 0;
    for part in text.trim().split_inclusive(|c: char| c.is_ascii_alphabetic()) {
        let (digits, unit) = UNITS
            .iter()
            .find_map(|&(letter, unit)| Some((part.strip_suffix(letter)?.trim(), unit)))
            .filter(|(digits, _)| is_number(digits))
            .ok_or_else(|| refuse("is not a whole number with a unit"))?;
        seconds = seconds.saturating_add(digits.parse().unwrap_or(u64::MAX).saturating_mul(unit));
    }
    match seconds {
        0 => Err(refuse("is not a positive duration")),
        _ if seconds > LONGEST_DAYS * DAY.as_secs() => Err(refuse("is longer than ten years")),
        _ => Ok(Duration::from_secs(seconds)),
    }
}

/// Displays a duration in its two largest units, such as `1h 30m`.
pub struct Age(pub Duration);

impl Display for Age {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs();
        let largest = UNITS.iter().position(|&(_, unit)| seconds >= unit).unwrap_or(UNITS.len() - 1);
        let (letter, unit) = UNITS[largest];
        let mut shown = format!("{}{letter}", seconds / unit);
        if let Some(&(letter, next)) = UNITS.get(largest + 1).filter(|(_, next)| seconds % unit >= *next) {
            shown += &format!(" {}{letter}", seconds % unit / next);
        }
        f.pad(&shown)
    }
}

/// Displays a time in UTC, to the second.
pub struct At(pub Timestamp);

impl Display for At {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:.0}", self.0))
    }
}

/// `3m ago`, or `in 3m`.
pub fn ago(now: Timestamp, time: Timestamp) -> String {
    if time <= now { format!("{} ago", Age(since(now, time))) } else { format!("in {}", Age(since(time, now))) }
}

/// `2026-01-05T09:00:00Z (3m ago)`.
pub fn at_and_ago(now: Timestamp, time: Timestamp) -> String {
    format!("{} ({})", At(time), ago(now, time))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_have_a_unit_and_may_be_summed() {
        let read =
            ["90s", " 5m ", "6h", "2d", "1h30m", "1h 30m", "3650d"].map(|d| parse_duration(d).unwrap().as_secs());
        assert_eq!(read, [90, 300, 21_600, 172_800, 5400, 5400, 315_360_000]);
    }

    #[test]
    fn a_duration_that_is_bare_zero_negative_or_huge_is_refused() {
        for bad in
            ["", "5", "0s", "-5m", "+5m", "1.5h", "5ms", "5M", "m", "1h30", "3651d", "99999999999999999999999d", "5é"]
        {
            assert!(parse_duration(bad).unwrap_err().0.contains("90s, 5m"), "{bad}");
        }
    }

    #[test]
    fn ages_show_two_units() {
        let shown = [0, 59, 60, 61, 5400, 3601, 90_000].map(|s| Age(Duration::from_secs(s)).to_string());
        assert_eq!(shown, ["0s", "59s", "1m", "1m 1s", "1h 30m", "1h", "1d 1h"]);
    }

    #[test]
    fn arithmetic_saturates() {
        assert_eq!(after(Timestamp::MAX, DAY), Timestamp::MAX);
        assert_eq!(before(Timestamp::MIN, DAY), Timestamp::MIN);
        assert_eq!(since(Timestamp::MIN, Timestamp::MAX), Duration::ZERO);
    }
}
