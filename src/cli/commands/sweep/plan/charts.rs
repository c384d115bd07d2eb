//! The charts of a sweep's page.

use super::groups::Owner;
use crate::cli::output::chart::{Chart, Parts};
use crate::domain::tally::Spread;
use crate::job::report::{Outcome, PrefixReport, Report, ShownPrefix};

/// What goes of a prefix, and what stays.
fn parts(prefix: &PrefixReport) -> Parts {
    let is_gone = prefix.outcome == Outcome::AlreadyEmpty;
    [prefix.freed().bytes, if is_gone { 0 } else { prefix.size().less(prefix.freed()).bytes }]
}

pub fn all(report: &Report, owner: Owner, series: &[&'static str]) -> Vec<Chart> {
    let by = |title, label: &dyn Fn(ShownPrefix) -> String| {
        Chart::ranked(title, series, report.items().map(|item| (label(item), parts(item.prefix))))
    };
    let (mut freed, mut kept) = (Spread::default(), Spread::default());
    for ShownPrefix { prefix, .. } in report.items() {
        let [goes, stays] = parts(prefix);
        freed.add(goes, prefix.row().last_write, report.at);
        kept.add(stays, prefix.row().last_write, report.at);
    }
    let mut charts = vec![by("Size by reason", &|item| item.prefix.verdict.reason().as_str().into())];
    if report.roots.len() > 1 {
        charts.push(by("Size by root", &|item| item.root.url()));
    }
    charts.push(Chart::by_age(series, [&freed, &kept]));
    charts.push(Chart::by_month("Size by month last written", series, [&freed.months, &kept.months], report.at, 6));
    charts
        .push(by(if owner == Owner::Host { "Size by host" } else { "Size by query" }, &|item| owner.name(item).into()));
    charts
}
