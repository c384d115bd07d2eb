//! A plan or a result as a page.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::Value;

use super::args::Args;
use super::command::change_control;
use super::groups::{kept_by_cause, remarks, weight};
use super::record::{EvidenceGiven, PlanRecord};
use crate::cli::output::html::{Bar, Chart, Document, Figure, Grid, Section, Tone};
use crate::domain::text::{Bytes, Number, count};
use crate::domain::time::{Age, At, since};
use crate::job::report::{Outcome, Report, ShownPrefix, Spread, Total, Totals};

/// `command` carries a dry run out.
pub fn document(record: &PlanRecord, args: &Args, command: &str) -> Document {
    let report = record.report;
    let roots: Vec<String> = report.scanned().map(|swept| swept.root.url()).collect();
    let mut page = Document::new(if args.delete { "Sweep result" } else { "Sweep plan" }, roots.join(", "), report.at);
    let series = if args.delete { ["Freed", "Kept"] } else { ["Would free", "Would keep"] };
    page.lead = match args.delete {
        true => "Scratch went only on evidence that its query had ended or its writer was gone. The rest was kept.",
        false => {
            "This is a dry run, and nothing was deleted. Each prefix is judged again when the plan is carried out."
        }
    }
    .into();
    page.figures = figures(record, args, series);
    page.errors = report.problems();
    page.warnings.clone_from(&report.warnings);
    page.warnings.extend(remarks(report));
    page.warnings.extend(report.files_advice.clone().filter(|advice| !report.warnings.contains(advice)));
    page.charts = charts(report, &series);

    if !args.delete && report.files_advice.is_none() {
        let mut section = Section::new("To carry this out");
        section = command.lines().fold(section, |section, line| section.command(line.trim_start()));
        page.sections.push(change_control(args).into_iter().fold(section, Section::text));
    }
    let mut kept = Grid::new(&[">Prefixes", ">Size", ">First due", "Why"]);
    for (why, group) in kept_by_cause(report, args) {
        let due = group.times.map_or("-".into(), |(first, _)| format!("in {}", Age(since(first, report.at))));
        kept.row(
            vec![Number(group.prefixes).to_string(), Bytes(group.size.bytes).to_string(), due, why],
            Tone::Plain,
            None,
        );
    }
    page.sections.extend([
        Section::new("Why the rest is kept").grid(kept.in_prose()),
        Section::new("Evidence and settings").grid(grounds(record)),
        Section::new("Prefixes, the largest first").grid(prefixes(report)),
        strays(report),
    ]);
    page
}

fn figures(record: &PlanRecord, args: &Args, [free, keep]: [&str; 2]) -> Vec<Figure> {
    let Totals { freed, kept, failed, not_reached, leftovers, freed_markers, .. } = record.report.totals;
    let figure = |label: &str, Total { prefixes, size }| {
        let (prefixes, objects) = (count(prefixes, "prefix", "prefixes"), count(size.objects, "object", "objects"));
        Figure::new(label, Bytes(size.bytes), format!("in {prefixes}, {objects}"))
    };
    let mut figures = vec![figure(free, freed).tone(Tone::Main)];
    figures.extend(record.dollars_a_month.map(|dollars| {
        let label = if args.delete { "Saves a month" } else { "Would save a month" };
        Figure::new(label, dollars, format!("at ${} a GB-month", args.price))
    }));
    figures.push(figure(keep, kept));
    let rare = [
        ("Failed", failed, Tone::Bad),
        ("Not reached", not_reached, Tone::Bad),
        ("Leftover files", leftovers, Tone::Plain),
    ];
    figures.extend(
        rare.iter()
            .filter(|(_, total, _)| total.prefixes > 0)
            .map(|&(label, total, tone)| figure(label, total).tone(tone)),
    );
    figures.extend((freed_markers > 0).then(|| Figure::new(free, Number(freed_markers), "empty host directories")));
    figures
}

/// What goes of a prefix, and what stays.
fn parts(item: &ShownPrefix) -> [u64; 2] {
    let is_gone = item.prefix.outcome == Outcome::AlreadyEmpty;
    [item.prefix.freed().bytes, if is_gone { 0 } else { item.prefix.size().less(item.prefix.freed()).bytes }]
}

fn charts(report: &Report, series: &[&str; 2]) -> Vec<Chart> {
    let by = |title: &str, label: &dyn Fn(&ShownPrefix) -> String| {
        let mut sums: BTreeMap<String, [u64; 2]> = BTreeMap::new();
        for item in report.items() {
            let sum = sums.entry(label(&item)).or_default();
            sum.iter_mut().zip(parts(&item)).for_each(|(sum, bytes)| *sum = sum.saturating_add(bytes));
        }
        Chart::ranked(title, series, sums.into_iter().map(|(label, parts)| Bar::new(label, parts)))
    };
    let mut spreads = [Spread::default(), Spread::default()];
    for item in report.items() {
        let written = item.prefix.row().last_write;
        spreads.iter_mut().zip(parts(&item)).for_each(|(spread, bytes)| spread.add(bytes, written, report.at));
    }
    let (by_reason, by_root) = (
        by("Size by reason", &|item| item.prefix.verdict.reason().as_str().into()),
        by("Size by root", &|item| item.root.url()),
    );
    let mut charts = vec![by_reason.wide()];
    charts.extend((report.roots.len() > 1).then(|| by_root.wide()));
    charts.push(Chart::by_age("Size by age", series, &spreads.each_ref()));
    charts.push(Chart::by_month(
        "Size by month last written",
        series,
        &spreads.each_ref().map(|spread| &spread.months),
        report.at,
        6,
    ));
    if report.items().any(|item| item.host.is_some()) {
        charts.push(by("Size by host", &|item| item.host.unwrap_or("(unknown)").into()).wide());
    }
    charts
}

fn grounds(record: &PlanRecord) -> Grid {
    let EvidenceGiven { coordinators, running, dead_hosts, cluster_stopped } = &record.evidence;
    let mut rows: Vec<(&str, String)> = coordinators.iter().map(|address| ("Coordinator", address.clone())).collect();
    rows.extend(running.iter().map(|list| {
        ("Running queries", format!("{} in {}, saved {}", Number(list.queries.len() as u64), list.file, At(list.saved)))
    }));
    rows.extend(dead_hosts.iter().map(|host| ("Dead host", host.clone())));
    rows.extend(cluster_stopped.then(|| ("Cluster", "stopped, by the operator's word".into())));
    let settings = serde_json::to_value(&record.settings).unwrap_or_default();
    let flags = settings.as_object().into_iter().flatten().filter_map(|(name, value)| {
        let flag = format!("--{}", name.replace('_', "-"));
        match value {
            Value::Null | Value::Bool(false) => None,
            Value::Bool(true) => Some(flag),
            Value::String(text) => Some(format!("{flag} {text}")),
            number => Some(format!("{flag} {number}")),
        }
    });
    rows.push(("Settings", flags.collect::<Vec<_>>().join(" ")));
    rows.extend(record.by.author.clone().map(|author| ("Author", author)));
    rows.extend(record.by.reason.clone().map(|reason| ("Reason", reason)));
    let mut grid = Grid::new(&["What", "As given"]);
    rows.into_iter().for_each(|(what, given)| grid.row(vec![what.into(), given], Tone::Plain, None));
    grid
}

fn prefixes(report: &Report) -> Grid {
    let mut items: Vec<ShownPrefix> = report.items().collect();
    items.sort_by_key(|item| Reverse(weight(item.prefix.size())));
    let mut grid = Grid::new(&["Outcome", "Reason", ">Size", ">Objects", ">Age", "Prefix"]);
    for ShownPrefix { root, prefix, .. } in items {
        let unexpected_key = prefix.row().notes.unexpected_key.as_deref().map(|key| format!("not scratch: {key}"));
        let remark = prefix.outcome.error().map(Into::into).or(unexpected_key);
        let tone = match &prefix.outcome {
            _ if prefix.is_partly_deleted() => Tone::Bad,
            Outcome::WouldDelete | Outcome::Deleted => Tone::Main,
            Outcome::Kept | Outcome::NotChosen | Outcome::AlreadyEmpty | Outcome::OnlyFilesLeft => Tone::Plain,
            Outcome::BackingOff | Outcome::AlreadyRecorded | Outcome::Unfinished | Outcome::Failed(_) => Tone::Bad,
        };
        let below = prefix.key().strip_prefix(root.path()).unwrap_or(prefix.key());
        let cells = vec![
            prefix.outcome_name().replace('-', " "),
            prefix.verdict.reason().as_str().into(),
            Bytes(prefix.size().bytes).to_string(),
            Number(prefix.size().objects).to_string(),
            Age(since(report.at, prefix.row().last_write)).to_string(),
            if report.roots.len() == 1 { below.into() } else { root.url() + below },
        ];
        grid.row(cells, tone, remark);
    }
    grid
}

fn strays(report: &Report) -> Section {
    let mut section = Section::new("Never deleted");
    for swept in report.scanned().filter(|swept| swept.foreign.size.objects > 0) {
        let (size, url) = (swept.foreign.size, swept.root.url());
        let summary =
            format!("{}, {}, in {url}", count(size.objects, "foreign file", "foreign files"), Bytes(size.bytes));
        section = section.list(summary, swept.foreign.examples.iter().cloned());
    }
    let size = report.totals.leftovers.size;
    if size.objects > 0 {
        let summary = format!("{}, {}", count(size.objects, "leftover file", "leftover files"), Bytes(size.bytes));
        section = section.list(summary, report.items().flat_map(|item| &item.prefix.leftovers).take(1000).cloned());
    }
    section
}
