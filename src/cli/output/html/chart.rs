//! Charts of bytes: stacked bars, each with its size in figures beside it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::domain::price::Price;
use crate::domain::tally::{AGES, Month, Spread};
use crate::domain::text::{Bytes, Escaped, Number};

const MOST_BARS: usize = 12;

pub struct Bar {
    pub(super) label: String,
    /// The bytes of each of the chart's series.
    parts: Vec<u64>,
}

impl Bar {
    pub fn new(label: impl AsRef<str>, parts: impl Into<Vec<u64>>) -> Self {
        Self { label: Escaped(label.as_ref()).to_string(), parts: parts.into() }
    }

    fn bytes(&self) -> u64 {
        self.parts.iter().fold(0, |sum, part| sum.saturating_add(*part))
    }

    pub(super) fn size(&self) -> Bytes {
        Bytes(self.bytes())
    }

    fn sum(label: String, bars: &[Self]) -> Self {
        let mut parts = vec![0_u64; bars.first().map_or(0, |bar| bar.parts.len())];
        for bar in bars {
            parts.iter_mut().zip(&bar.parts).for_each(|(sum, part)| *sum = sum.saturating_add(*part));
        }
        Self { label, parts }
    }
}

/// The template has colours for four series.
pub struct Chart {
    pub(super) title: String,
    series: Vec<String>,
    pub(super) bars: Vec<Bar>,
    /// The class that lays it out: `rows` or `columns`.
    pub(super) shape: &'static str,
    pub(super) is_wide: bool,
    price: Option<Price>,
}

impl Chart {
    /// Upright bars, in the order given.
    pub fn columns(title: &str, series: &[&str], bars: Vec<Bar>) -> Self {
        let series = series.iter().map(|name| Escaped(name).to_string()).collect();
        Self { title: title.into(), series, bars, shape: "columns", is_wide: false, price: None }
    }

    /// Lying bars, the largest first. The smallest are added up in the last.
    pub fn ranked(title: &str, series: &[&str], bars: impl Iterator<Item = Bar>) -> Self {
        let mut bars: Vec<Bar> = bars.collect();
        bars.sort_by_key(|bar| Reverse(bar.bytes()));
        if bars.len() > MOST_BARS + 1 {
            let rest = bars.split_off(MOST_BARS);
            bars.push(Bar::sum(format!("{} others", Number(rest.len() as u64)), &rest));
        }
        Self { shape: "rows", ..Self::columns(title, series, bars) }
    }

    /// One spread for each series.
    pub fn by_age(title: &str, series: &[&str], spreads: &[&Spread]) -> Self {
        let parts = |band: usize| spreads.iter().map(|spread| spread.ages[band]).collect::<Vec<_>>();
        Self::columns(
            title,
            series,
            AGES.iter().enumerate().map(|(band, (label, _))| Bar::new(label, parts(band))).collect(),
        )
    }

    /// The last `number` months, after a bar for all that went before. Six fit in half the page, and twelve in all of it.
    pub fn by_month(
        title: &str,
        series: &[&str],
        months: &[&BTreeMap<Month, u64>],
        now: Timestamp,
        number: i32,
    ) -> Self {
        let parts = |is_in: &dyn Fn(Month) -> bool| -> Vec<u64> {
            let sum = |of: &&BTreeMap<Month, u64>| {
                of.iter().filter(|(month, _)| is_in(**month)).fold(0_u64, |sum, (_, bytes)| sum.saturating_add(*bytes))
            };
            months.iter().map(sum).collect()
        };
        let earlier = Bar::new("earlier", parts(&|month| month <= Month::of(now).less(number)));
        let recent = (0..number).rev().map(|back| Month::of(now).less(back));
        let recent = recent.map(|month| Bar::new(month.to_string(), parts(&|other| other == month)));
        Self::columns(title, series, Some(earlier).filter(|bar| bar.bytes() > 0).into_iter().chain(recent).collect())
    }

    /// It takes the page's whole width, and not half.
    pub fn wide(self) -> Self {
        Self { is_wide: true, ..self }
    }

    /// Each bar also shows its dollars a month.
    pub fn priced(self, price: Price) -> Self {
        Self { price: Some(price), ..self }
    }

    pub(super) fn is_shown(&self) -> bool {
        self.bars.iter().any(|bar| bar.bytes() > 0)
    }

    /// The series that have any bytes, each with its position.
    pub(super) fn legend(&self) -> Vec<(usize, &str)> {
        let is_used = |index: usize| self.bars.iter().any(|bar| bar.parts.get(index).is_some_and(|&bytes| bytes > 0));
        self.series.iter().map(String::as_str).enumerate().filter(|(index, _)| is_used(*index)).collect()
    }

    /// Each part that has bytes: its series' position, its percentage of the largest bar, and its size in words.
    pub(super) fn pieces(&self, bar: &Bar) -> Vec<(usize, String, String)> {
        let largest = self.bars.iter().map(Bar::bytes).max().unwrap_or(0).max(1) as f64;
        let parts = bar.parts.iter().zip(&self.series).enumerate().filter(|(_, (bytes, _))| **bytes > 0);
        let piece = |(index, (&bytes, name)): (usize, (&u64, &String))| {
            (index, format!("{:.2}", bytes as f64 / largest * 100.0), format!("{name}: {}", Bytes(bytes)))
        };
        parts.map(piece).collect()
    }

    pub(super) fn dollars(&self, bar: &Bar) -> String {
        self.price.map(|price| price.a_month(bar.bytes()).to_string()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(chart: &Chart) -> Vec<(&str, u64)> {
        chart.bars.iter().map(|bar| (bar.label.as_str(), bar.bytes())).collect()
    }

    #[test]
    fn the_smallest_bars_are_added_up() {
        let chart = Chart::ranked("", &["a", "b"], (1..=15).map(|n| Bar::new(n.to_string(), [n, 1])));
        assert_eq!([sizes(&chart)[0], sizes(&chart)[12]], [("15", 16), ("3 others", 9)]);
    }

    #[test]
    fn months_run_without_a_gap_and_older_ones_are_added_up() {
        let now: Timestamp = "2026-02-10T00:00:00Z".parse().unwrap();
        let months = BTreeMap::from([0, 2, 3, 40].map(|back| (Month::of(now).less(back), 1)));
        let chart = Chart::by_month("", &["a"], &[&months], now, 3);
        assert_eq!(sizes(&chart), [("earlier", 2), ("Dec 2025", 1), ("Jan 2026", 0), ("Feb 2026", 1)]);
    }
}
