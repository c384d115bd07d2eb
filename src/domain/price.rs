//! What storage costs.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::Serialize;

use crate::domain::BadInput;
use crate::domain::text::Number;

/// S3 bills in binary gigabytes.
const GB: f64 = (1 << 30) as f64;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum StorageClass {
    /// Also Intelligent-Tiering, whose tier no listing shows, and whatever another store calls its classes.
    #[default]
    Standard,
    InfrequentAccess,
    OneZone,
    GlacierInstant,
    Glacier,
    DeepArchive,
    Express,
}

impl StorageClass {
    /// By its name in a listing.
    pub fn named(name: &str) -> Self {
        match name {
            "STANDARD_IA" => Self::InfrequentAccess,
            "ONEZONE_IA" => Self::OneZone,
            "GLACIER_IR" => Self::GlacierInstant,
            "GLACIER" => Self::Glacier,
            "DEEP_ARCHIVE" => Self::DeepArchive,
            "EXPRESS_ONEZONE" => Self::Express,
            _ => Self::Standard,
        }
    }

    /// In us-east-1.
    fn list_price(self) -> f64 {
        match self {
            Self::Standard => 0.023,
            Self::InfrequentAccess => 0.0125,
            Self::OneZone => 0.01,
            Self::GlacierInstant => 0.004,
            Self::Glacier => 0.0036,
            Self::DeepArchive => 0.00099,
            Self::Express => 0.11,
        }
    }

    /// The bytes in S3 Standard that cost as much as these do.
    pub fn standard_bytes(self, bytes: u64) -> u64 {
        if self == Self::Standard {
            return bytes;
        }
        (bytes as f64 * self.list_price() / Self::Standard.list_price()).round() as u64
    }
}

/// Dollars for each GB and month in S3 Standard. It displays as it is typed, without the sign.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Price(f64);

impl Price {
    /// What it costs to keep these bytes for a month.
    pub fn a_month(self, bytes: u64) -> Dollars {
        Dollars(bytes as f64 / GB * self.0)
    }
}

impl Default for Price {
    fn default() -> Self {
        Self(StorageClass::Standard.list_price())
    }
}

impl FromStr for Price {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let number = text.trim().trim_start_matches('$').parse::<f64>().ok();
        // `-0` is in the range, and would be shown with its sign.
        let price = number.filter(|price| (0.0..=1000.0).contains(price)).map(|price| Self(price.abs()));
        price.ok_or_else(|| BadInput("write dollars for each GB and month, such as 0.023".into()))
    }
}

impl Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// It displays to the cent, as `$1,234.50`, `-$3.00` or `<$0.01`, and serializes unrounded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Dollars(pub f64);

impl Dollars {
    pub fn to_the_cent(self) -> Self {
        Self((self.0 * 100.0).round() / 100.0)
    }

    /// Each in whole cents, such that they add up to their rounded sum.
    pub fn adding_up(amounts: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut sum = 0.0;
        let step = |amount: Self| {
            let before = Self(sum).to_the_cent();
            sum += amount.0;
            Self(sum).to_the_cent().less(before)
        };
        amounts.map(step).collect()
    }

    pub fn less(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cents = (self.0.abs() * 100.0).round() as u64;
        if cents == 0 && self.0 > 0.0 {
            return f.pad("<$0.01");
        }
        let sign = if self.0 < 0.0 { "-" } else { "" };
        f.pad(&format!("{sign}${}.{:02}", Number(cents / 100), cents % 100))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_priced_by_the_binary_gigabyte_and_shown_to_the_cent() {
        let price: Price = " $0.5".parse().unwrap();
        let shown = [0, 1, 3 << 30, 1 << 40, 1 << 41, 1 << 51].map(|bytes| price.a_month(bytes).to_string());
        assert_eq!(shown, ["$0.00", "<$0.01", "$1.50", "$512.00", "$1,024.00", "$1,048,576.00"]);
    }

    #[test]
    fn amounts_that_are_shown_add_up_to_the_cent() {
        let shown = Dollars::adding_up([0.334, 0.334, 0.0, 0.334].map(Dollars).into_iter());
        assert_eq!(Vec::from_iter(shown.iter().map(Dollars::to_string)), ["$0.33", "$0.34", "$0.00", "$0.33"]);
    }

    #[test]
    fn a_loss_has_its_sign() {
        assert_eq!([-1234.5, -0.0].map(|dollars| Dollars(dollars).to_string()), ["-$1,234.50", "$0.00"]);
    }

    #[test]
    fn a_price_is_a_small_number_that_is_not_negative() {
        for bad in ["", "free", "-1", "NaN", "inf", "1001", "0,023"] {
            assert!(bad.parse::<Price>().unwrap_err().0.contains("0.023"), "{bad}");
        }
    }
}
