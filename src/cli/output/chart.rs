//! Charts of bytes: stacked bars, each with its size in figures beside it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::domain::tally::{AGES, Month, Spread};
use crate::domain::text::{Bytes, Escaped, Number};

const MOST_BARS: usize = 12;

/// The bytes of each of a chart's series. The page has colours for two.
pub type Parts = [u64; 2];

fn add(sum: &mut Parts, parts: Parts) {
    *sum = [sum[0].saturating_add(parts[0]), sum[1].saturating_add(parts[1])];
}

pub(super) struct Bar {
    pub label: String,
    parts: Parts,
    /// It adds up many, and would dwarf the others, so it has only its figures.
    is_rest: bool,
}

impl Bar {
    fn new(label: &str, parts: Parts) -> Self {
        Self { label: Escaped(label).to_string(), parts, is_rest: false }
    }

    fn bytes(&self) -> u64 {
        self.parts[0].saturating_add(self.parts[1])
    }
}

pub struct Chart {
    pub(super) title: &'static str,
    series: Vec<&'static str>,
    pub(super) bars: Vec<Bar>,
    /// The class that lays it out: `rows` or `columns`.
    pub(super) shape: &'static str,
    pub(super) is_wide: bool,
}

impl Chart {
    /// Upright bars, in the order given.
    fn columns(title: &'static str, series: &[&'static str], bars: Vec<Bar>) -> Self {
        Self { title, series: series.into(), bars, shape: "columns", is_wide: false }
    }

    /// A lying bar for each label, the largest first. The smallest are added up in the last.
    pub fn ranked(title: &'static str, series: &[&'static str], items: impl Iterator<Item = (String, Parts)>) -> Self {
        let mut sums: BTreeMap<String, Parts> = BTreeMap::new();
        for (label, parts) in items {
            add(sums.entry(label).or_default(), parts);
        }
        let mut bars: Vec<Bar> = sums.iter().map(|(label, parts)| Bar::new(label, *parts)).collect();
        bars.sort_by_key(|bar| Reverse(bar.bytes()));
        if bars.len() > MOST_BARS + 1 {
            let label = format!("{} others", Number((bars.len() - MOST_BARS) as u64));
            let mut others = Bar { is_rest: true, ..Bar::new(&label, [0; 2]) };
            for bar in bars.drain(MOST_BARS..) {
                add(&mut others.parts, bar.parts);
            }
            bars.push(others);
        }
        Self { shape: "rows", ..Self::columns(title, series, bars).wide() }
    }

    pub fn by_age(series: &[&'static str], spreads: [&Spread; 2]) -> Self {
        let bars = AGES.iter().enumerate().map(|(band, (label, _))| Bar::new(label, spreads.map(|it| it.ages[band])));
        Self::columns("Size by age", series, bars.collect())
    }

    /// The last `number` months, after a bar for all that went before. Six fit in half the page, and twelve in all of it.
    pub fn by_month(
        title: &'static str,
        series: &[&'static str],
        months: [&BTreeMap<Month, u64>; 2],
        now: Timestamp,
        number: i32,
    ) -> Self {
        let first = Month::of(now).less(number - 1);
        let earlier = months.map(|months| months.range(..first).map(|(_, bytes)| *bytes).fold(0, u64::saturating_add));
        let mut bars = Vec::from_iter((earlier != [0; 2]).then(|| Bar::new("earlier", earlier)));
        for month in (0..number).rev().map(|back| Month::of(now).less(back)) {
            bars.push(Bar::new(&month.to_string(), months.map(|months| months.get(&month).copied().unwrap_or(0))));
        }
        Self::columns(title, series, bars)
    }

    /// It takes the page's whole width, and not half.
    pub fn wide(self) -> Self {
        Self { is_wide: true, ..self }
    }

    pub(super) fn is_shown(&self) -> bool {
        self.bars.iter().any(|bar| bar.bytes() > 0)
    }

    /// The series that have any bytes, each with its position.
    pub(super) fn legend(&self) -> Vec<(usize, &str)> {
        let is_used = |index: usize| self.bars.iter().any(|bar| bar.parts.get(index) > Some(&0));
        self.series.iter().copied().enumerate().filter(|(index, _)| is_used(*index)).collect()
    }

    /// Each part that is drawn: its series' position, and its percentage of the largest bar.
    pub(super) fn pieces(&self, bar: &Bar) -> Vec<(usize, String)> {
        let largest = self.bars.iter().filter(|bar| !bar.is_rest).map(Bar::bytes).max().unwrap_or(0).max(1) as f64;
        let parts = bar.parts.into_iter().enumerate().filter(|&(_, bytes)| bytes > 0 && !bar.is_rest);
        parts.map(|(index, bytes)| (index, format!("{:.2}", bytes as f64 / largest * 100.0))).collect()
    }

    /// The size of each series in the legend, with its position and its name. They are never added up.
    pub(super) fn figures(&self, bar: &Bar) -> Vec<(usize, &str, Bytes)> {
        self.legend().into_iter().map(|(index, name)| (index, name, Bytes(bar.parts[index]))).collect()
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
        let chart = Chart::ranked("", &["a", "b"], (1..=15).map(|n| (n.to_string(), [n, 1])));
        assert_eq!([sizes(&chart)[0], sizes(&chart)[12]], [("15", 16), ("3 others", 9)]);
    }

    #[test]
    fn the_others_set_no_scale_and_no_figure_adds_one_series_to_another() {
        let chart = Chart::ranked("", &["a", "b"], (0..50).map(|n| (n.to_string(), [3, 1])));
        assert_eq!(chart.pieces(&chart.bars[0]), [(0, "75.00".into()), (1, "25.00".into())]);
        assert_eq!(chart.pieces(&chart.bars[12]), []);
        assert_eq!(Vec::from_iter(chart.figures(&chart.bars[12]).iter().map(|figure| figure.2.0)), [114, 38]);
    }

    #[test]
    fn months_run_without_a_gap_and_older_ones_are_added_up() {
        let now: Timestamp = "2026-02-10T00:00:00Z".parse().unwrap();
        let months = BTreeMap::from([0, 2, 3, 40].map(|back| (Month::of(now).less(back), 1)));
        let chart = Chart::by_month("", &["a"], [&months, &BTreeMap::new()], now, 3);
        assert_eq!(sizes(&chart), [("earlier", 2), ("Dec 2025", 1), ("Jan 2026", 0), ("Feb 2026", 1)]);
    }
}
