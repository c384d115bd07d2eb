//! A limit on the bytes that are deleted in a UTC day.

use std::fmt::{self, Display};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::BadInput;
use super::text::{Bytes, Escaped};

/// The bytes that were condemned since a day's first delete, or since the `resume` that ended a pause at the limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spent {
    pub since: Timestamp,
    pub bytes: u64,
    /// The size of the prefix that `resume` let through. If that is over the limit, it would otherwise never go.
    pub granted: u64,
}

/// Something that was due, and can only go whole, did not fit in what was left of the limit: a prefix, or a Trino query.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Overrun {
    pub limit: u64,
    pub spent: u64,
    /// Its size.
    pub wanted: u64,
}

/// As the journal names it: `2026-01-31`.
pub fn day_of(time: Timestamp) -> String {
    time.strftime("%F").to_string()
}

impl Spent {
    pub fn has_room(&self, bytes: u64, limit: u64) -> bool {
        bytes <= limit.max(self.granted).saturating_sub(self.bytes)
    }

    /// Counts these bytes if they fit, and says whether they did.
    pub fn take(&mut self, bytes: u64, limit: u64) -> bool {
        let fits = self.has_room(bytes, limit);
        if fits {
            self.bytes += bytes;
        }
        fits
    }
}

impl Display for Overrun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [limit, spent, wanted] = [self.limit, self.spent, self.wanted].map(Bytes);
        write!(f, "MaxDeleteBytes allows {limit} a day, {spent} had gone, and {wanted} more was due")
    }
}

/// A positive number of bytes, with or without a unit. `GB` is a power of 1,000; `GiB` and `G` are powers of 1,024.
pub fn parse_size(text: &str) -> Result<u64, BadInput> {
    let read = || {
        let word = text.trim().to_ascii_lowercase();
        let (number, unit) = word.split_at(word.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(word.len()));
        let scale = match unit.trim_start() {
            "" | "b" => 1,
            unit => {
                let (letter, rest) = unit.split_at_checked(1)?;
                let base: u128 = match rest {
                    "b" => 1000,
                    "" | "ib" => 1024,
                    _ => return None,
                };
                base.pow("kmgtp".find(letter)? as u32 + 1)
            }
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = [whole, fraction].concat().parse().ok()?;
        let bytes = digits.checked_mul(scale)? / 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
        u64::try_from(bytes).ok().filter(|&bytes| bytes > 0)
    };
    read().ok_or_else(|| {
        BadInput(format!(
            "`{}` is no positive size: write it like 500GiB or 2TB, or leave it out for no limit",
            Escaped(text)
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_positive_and_its_unit_is_decimal_only_where_it_says_so() {
        let sizes = ["7", " 7 B", "2kB", "2K", "1.5 GiB", "1TB", "1p"].map(|text| parse_size(text).unwrap());
        assert_eq!(sizes, [7, 7, 2000, 2048, 3 << 29, 1_000_000_000_000, 1 << 50]);
        for text in ["", "0", "0.4", "-1", "GB", ".", "1.2.3G", "1e9", "1,000", "1Gi", "1é", "5 GB x", "99999PiB"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
