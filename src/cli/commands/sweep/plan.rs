//! A sweep's plan or result as a document: totals first, and about a screen however many prefixes there are.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Display;

use jiff::Timestamp;
use serde_json::Value;

use super::record::{EvidenceGiven, PlanRecord};
use crate::cli::output::bar;
use crate::cli::output::chart::{Chart, Parts};
use crate::cli::output::document::{Document, Figure, KeyList, LastColumn, Medium, Section, Table, TableRow, Tone};
use crate::domain::audit::Reason;
use crate::domain::row::Size;
use crate::domain::tally::{Span, Spread, Tally};
use crate::domain::text::{Bytes, Number, count, prefixes};
use crate::domain::time::{Age, At, since};
use crate::domain::verdict::Evidence;
use crate::job::report::{Outcome, PrefixReport, Report, RootReport, ShownPrefix, Totals, action};

/// The most that the terminal shows.
const MOST_ROWS: usize = 12;
const MOST_EXAMPLES: usize = 5;
const BAR: usize = 16;
/// Beside the other columns, a longer one would not fit in 120 cells.
const WIDEST_PREFIX: usize = 88;

const PLAN: &str =
    "This is a dry run, and nothing was deleted. Each prefix is judged again when the plan is carried out.";
const RESULT: &str =
    "Scratch went only on evidence that its query had ended or its writer was gone. The rest was kept.";

/// `command` carries a dry run out, and `offer` follows it.
pub fn document(record: &PlanRecord, command: &str, offer: Option<&str>, medium: Medium) -> Document {
    let report = record.report;
    let (title, opening, lead, verbs) = if report.is_dry_run {
        ("Sweep plan", "Dry run of ", PLAN, ["Would free", "Would keep", "Would save"])
    } else {
        ("Sweep result", "Sweep of ", RESULT, ["Freed", "Kept", "Saves"])
    };
    let mut document = Document {
        title,
        opening,
        subject: report.scanned().map(|swept| swept.root.url()).collect::<Vec<_>>().join(", "),
        at: report.at,
        figures: figures(record, verbs),
        lead,
        errors: report.problems(),
        warnings: report.warnings.clone(),
        remarks: remarks(report),
        next: next(report, command, offer),
        ..Document::default()
    };
    let mut items: Vec<ShownPrefix> = report.items().collect();
    items.sort_by_key(|item| largest_first(item.prefix.size()));
    if medium == Medium::Terminal {
        document.sections = vec![
            shares(report, By::Reason),
            shares(report, By::HostAndReason),
            largest(report, &items),
            kept(record, medium),
        ];
    } else {
        document.warnings.extend(report.files_advice.clone().filter(|advice| !report.warnings.contains(advice)));
        document.charts = charts(report, &verbs[..2]);
        document.sections = vec![kept(record, medium), grounds(record), every_prefix(report, &items)];
    }
    document.sections.push(unexpected_keys(record, &items, medium));
    document.sections.extend(strays(report, medium));
    document
}

fn figures(record: &PlanRecord, [free, keep, save]: [&'static str; 3]) -> Vec<Figure> {
    let Totals { freed, kept, failed, not_reached, leftovers, freed_markers, .. } = record.report.totals;
    let figure = |label, tally: Tally| Figure::new(label, Bytes(tally.size.bytes), format!("in {}", tally.extent()));
    let mut figures = vec![figure(free, freed).tone(Tone::Main), figure(keep, kept)];
    for (label, tally) in [("Failed", failed), ("Not reached", not_reached)] {
        if tally.prefixes > 0 {
            figures.push(figure(label, tally).tone(Tone::Bad));
        }
    }
    if freed_markers > 0 {
        let markers = count(freed_markers, "empty host directory", "empty host directories");
        figures.push(Figure::new(free, Bytes(0), format!("in {markers}")));
    }
    if leftovers.prefixes > 0 {
        let remark = format!("in {}, {}", prefixes(leftovers.prefixes), count(leftovers.size.objects, "file", "files"));
        figures.push(Figure::new("Leftovers", Bytes(leftovers.size.bytes), remark));
    }
    if let Some(dollars) = record.dollars_a_month.filter(|_| record.report.freed_on_s3() > Some(0)) {
        figures.push(Figure::new(save, dollars, format!("a month, at ${} a GB-month", record.settings.price)));
    }
    figures
}

/// What the totals alone would hide.
fn remarks(report: &Report) -> Vec<String> {
    let mut remarks = Vec::new();
    let partly = report.items().filter(|item| item.prefix.is_partly_deleted()).count() as u64;
    if partly > 0 {
        remarks.push(format!("{} only partly deleted.", count(partly, "prefix is", "prefixes are")));
    }
    if report.totals.still_billed > 0 {
        let bytes = Bytes(report.totals.still_billed);
        remarks.push(format!(
            "A further {bytes} does not count as freed: a versioned bucket goes on billing its versions."
        ));
    }
    let has_deletes = |root: &&RootReport| root.deletes.prefixes.iter().any(PrefixReport::deletes);
    if report.roots.iter().filter(has_deletes).any(|root| root.bucket.removes_versions) {
        remarks
            .push("The bucket is versioned: a delete removes every version for good, so none can be restored.".into());
    }
    if report.roots.iter().any(|root| root.bucket.has_object_lock == Some(true)) {
        remarks.push("The bucket has Object Lock: versions that are locked stay.".into());
    }
    if report.roots.iter().any(|root| root.bucket.removes_versions && root.bucket.has_object_lock.is_none()) {
        remarks.push("Whether it is locked could not be read: allow s3:GetBucketObjectLockConfiguration.".into());
    }
    remarks
}

fn next(report: &Report, command: &str, offer: Option<&str>) -> Section {
    let heading = match &report.files_advice {
        Some(advice) => return Section::new(format!("Nothing was deleted, and {advice}")),
        None if !report.is_dry_run => return Section::default(),
        None if report.totals.freed.size.objects + report.totals.freed_markers == 0 => {
            "Nothing can be deleted now. Once something can:"
        }
        None => "Nothing was deleted. To carry this out:",
    };
    let commands = command.lines().map(|line| line.trim_start().into()).collect();
    Section { commands, paragraphs: Vec::from_iter(offer.map(Into::into)), ..Section::new(heading) }
}

fn largest_first(size: Size) -> Reverse<(u64, u64)> {
    Reverse((size.bytes, size.objects))
}

/// The prefixes added up by a key, each sum with the span of their times. The largest comes first.
fn grouped<'a, K: Ord>(
    items: impl Iterator<Item = ShownPrefix<'a>>,
    key_and_time: impl Fn(ShownPrefix<'a>) -> (K, Option<Timestamp>),
) -> Vec<(K, (Tally, Span))> {
    let mut groups: BTreeMap<K, (Tally, Span)> = BTreeMap::new();
    for item in items {
        let (key, time) = key_and_time(item);
        let (tally, span) = groups.entry(key).or_default();
        tally.add(item.prefix.size());
        if let Some(time) = time {
            span.add(time);
        }
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, (tally, _))| largest_first(tally.size));
    groups
}

fn range(least: Age, most: Age) -> String {
    let (least, most) = (least.to_string(), most.to_string());
    if least == most { least } else { format!("{least} to {most}") }
}

/// A key below its root, if there is only one.
fn below_root<'k>(report: &Report, key: &'k str) -> &'k str {
    match report.roots.as_slice() {
        [only] => key.strip_prefix(only.root.path()).unwrap_or(key),
        _ => key,
    }
}

#[derive(PartialEq)]
enum By {
    Reason,
    HostAndReason,
}

/// Each group's share of all that there is, with what goes first.
fn shares(report: &Report, by: By) -> Section {
    let is_by_host = by == By::HostAndReason;
    if is_by_host && report.items().all(|item| item.host.is_none()) {
        return Section::default();
    }
    let mut groups = grouped(report.items(), |ShownPrefix { prefix, host, .. }| {
        ((host.filter(|_| is_by_host), prefix.deletes(), prefix.verdict.reason()), Some(prefix.row().last_write))
    });
    let (first_column, most) = if is_by_host { (0, MOST_ROWS.min(groups.len())) } else { (1, groups.len()) };
    groups[..most].sort_by_key(|((_, deletes, _), _)| !deletes);
    let all: Size = groups.iter().map(|(_, (tally, _))| tally.size).sum();
    let headings = ["Host", "Action", "Reason", ">Prefixes", ">Size", "Age", "Share"];
    let row =
        |&((host, deletes, reason), (Tally { prefixes, size }, Span(written))): &((Option<&str>, bool, Reason), _)| {
            // Empty directories have no bytes to share out.
            let (part, whole) = if all.bytes > 0 { (size.bytes, all.bytes) } else { (size.objects, all.objects) };
            let share = part as f64 / whole.max(1) as f64;
            let share = format!("{:>3.0}% {}", share * 100.0, bar(share, BAR));
            let ages = written.map(|(first, last)| range(Age(since(report.at, last)), Age(since(report.at, first))));
            let (host, reason, ages) = (host.unwrap_or("(unknown)"), reason.as_str(), ages.unwrap_or_default());
            let cells: &[&dyn Display] =
                &[&host, &action(deletes), &reason, &Number(prefixes), &Bytes(size.bytes), &ages, &share];
            TableRow::new(&cells[first_column..])
        };
    let table = Table::of_largest(&headings[first_column..], &groups, most, |(_, (tally, _))| tally.size.bytes, row);
    Section::new(if is_by_host { "By host" } else { "By reason" }).table(table)
}

/// A few prefixes, in columns that fit the screen.
fn largest(report: &Report, items: &[ShownPrefix]) -> Section {
    let items = items.iter().take(MOST_EXAMPLES);
    let is_wide =
        |item: &ShownPrefix| item.host.is_some() && below_root(report, item.prefix.key()).len() > WIDEST_PREFIX;
    let is_too_wide = items.clone().any(is_wide);
    let rows = items.map(|ShownPrefix { prefix, host, .. }| {
        let place = match host.filter(|_| is_too_wide) {
            Some(host) => format!("{} on {host}", prefix.row().prefix.query()),
            None => below_root(report, prefix.key()).into(),
        };
        let age = Age(since(report.at, prefix.row().last_write));
        TableRow::new(&[&action(prefix.deletes()), &Bytes(prefix.size().bytes), &age, &place])
    });
    let headings = ["Action", ">Size", ">Age", if is_too_wide { "Query" } else { "Prefix" }];
    Section::new("Largest prefixes").table(Table::new(&headings, rows))
}

fn every_prefix(report: &Report, items: &[ShownPrefix]) -> Section {
    let row = |ShownPrefix { root, prefix, .. }: &ShownPrefix| {
        let unexpected_key = prefix.row().notes.unexpected_key.as_deref().map(|key| format!("not scratch: {key}"));
        let tone = match &prefix.outcome {
            _ if prefix.is_partly_deleted() => Tone::Bad,
            Outcome::WouldDelete | Outcome::Deleted => Tone::Main,
            Outcome::Kept | Outcome::NotChosen | Outcome::AlreadyEmpty | Outcome::OnlyFilesLeft => Tone::Plain,
            Outcome::BackingOff | Outcome::AlreadyRecorded | Outcome::Unfinished | Outcome::Failed(_) => Tone::Bad,
        };
        let below = prefix.key().strip_prefix(root.path()).unwrap_or(prefix.key());
        let place = if report.roots.len() == 1 { below.into() } else { root.url() + below };
        let (outcome, reason) = (prefix.outcome_name().replace('-', " "), prefix.verdict.reason().as_str());
        let (size, age) = (prefix.size(), Age(since(report.at, prefix.row().last_write)));
        let row = TableRow::new(&[&outcome, &reason, &Bytes(size.bytes), &Number(size.objects), &age, &place]);
        row.tone(tone).remark(prefix.outcome.error().map(Into::into).or(unexpected_key))
    };
    let headings = ["Outcome", "Reason", ">Size", ">Objects", ">Age", "Prefix"];
    let table = Table::of_largest(&headings, items, Medium::Page.rows(0), |item| item.prefix.size().bytes, row);
    Section::new("Prefixes, the largest first").table(table)
}

/// For what is kept: what is missing, or when it falls due.
fn kept(record: &PlanRecord, medium: Medium) -> Section {
    let report = record.report;
    let groups = grouped(report.items().filter(|item| !item.prefix.deletes()), |item| {
        let evidence = item.prefix.verdict.evidence();
        let why: String = match evidence {
            _ if item.prefix.outgrown => "it may hold more than the plan that --only names has approved".into(),
            _ if item.prefix.outcome == Outcome::NotChosen => "it is not in the plan that --only names".into(),
            Evidence::UnexpectedKey(_) if report.files_advice.is_some() => {
                "no --files says which keys are scratch".into()
            }
            Evidence::UnexpectedKey(_) => "it holds a key that does not look like scratch".into(),
            Evidence::Listed { .. } => "a coordinator lists its query as running".into(),
            Evidence::Written { .. } => {
                format!("it was written within the query grace of {}", record.settings.query_grace)
            }
            other => other.to_string(),
        };
        (why, evidence.due())
    });
    let row = |(why, (tally, Span(due))): &(String, (Tally, Span))| {
        let wait = |due| Age(since(due, report.at));
        let due = due.map(|(first, last)| format!("due in {}", range(wait(first), wait(last))));
        TableRow::new(&[&prefixes(tally.prefixes), &Bytes(tally.size.bytes), &due.unwrap_or_default(), why])
    };
    let (headings, most) = (["Kept", ">Size", "Due", "Why"], medium.rows(MOST_ROWS));
    let table = Table::of_largest(&headings, &groups, most, |(_, (tally, _))| tally.size.bytes, row);
    Section::new("Why the rest is kept").table(table.ending_in(LastColumn::Sentence))
}

/// One key of each prefix that is not scratch.
fn unexpected_keys(record: &PlanRecord, items: &[ShownPrefix], medium: Medium) -> Section {
    let heading = match record.report.files_advice {
        Some(_) => "One key of each prefix",
        None => "Keys that do not look like scratch, each of which keeps its whole prefix",
    };
    let keys = items.iter().filter_map(|item| item.prefix.row().notes.unexpected_key.as_deref());
    let section = Section::new(heading).list(KeyList::new("", keys, medium.keys(MOST_ROWS), None));
    if section.lists.is_empty() || record.settings.files.is_none() {
        return section;
    }
    section.paragraph("If they are scratch, name them in --files. Trino's `committed` needs --engine trino.")
}

/// What is never deleted: foreign keys, and the files in a local prefix.
fn strays(report: &Report, medium: Medium) -> [Section; 2] {
    let section = |heading: String, keys: &mut dyn Iterator<Item = &String>| {
        let keys = keys.map(|key| below_root(report, key));
        Section::new(heading).list(KeyList::new("", keys, medium.keys(MOST_EXAMPLES), None))
    };
    let foreign: Size = report.scanned().map(|swept| swept.foreign.size).sum();
    let foreign = format!("{}, {}", count(foreign.objects, "object", "objects"), Bytes(foreign.bytes));
    let holders = prefixes(report.items().filter(|item| !item.prefix.leftovers.is_empty()).count() as u64);
    let mut examples = report.scanned().flat_map(|swept| &swept.foreign.examples);
    let mut leftovers = report.items().flat_map(|item| &item.prefix.leftovers);
    [
        section(format!("Foreign files, which are never deleted: {foreign}"), &mut examples),
        section(format!("Leftover files, which are never deleted, in {holders}"), &mut leftovers),
    ]
}

/// What goes of a prefix, and what stays.
fn parts(prefix: &PrefixReport) -> Parts {
    let is_gone = prefix.outcome == Outcome::AlreadyEmpty;
    [prefix.freed().bytes, if is_gone { 0 } else { prefix.size().less(prefix.freed()).bytes }]
}

fn charts(report: &Report, series: &[&'static str]) -> Vec<Chart> {
    let by = |title, label: fn(ShownPrefix) -> String| {
        Chart::ranked(title, series, report.items().map(|item| (label(item), parts(item.prefix))))
    };
    let (mut freed, mut kept) = (Spread::default(), Spread::default());
    for ShownPrefix { prefix, .. } in report.items() {
        let [goes, stays] = parts(prefix);
        freed.add(goes, prefix.row().last_write, report.at);
        kept.add(stays, prefix.row().last_write, report.at);
    }
    let mut charts = vec![by("Size by reason", |item| item.prefix.verdict.reason().as_str().into())];
    if report.roots.len() > 1 {
        charts.push(by("Size by root", |item| item.root.url()));
    }
    charts.push(Chart::by_age(series, [&freed, &kept]));
    charts.push(Chart::by_month("Size by month last written", series, [&freed.months, &kept.months], report.at, 6));
    if report.items().any(|item| item.host.is_some()) {
        charts.push(by("Size by host", |item| item.host.unwrap_or("(unknown)").into()));
    }
    charts
}

fn grounds(record: &PlanRecord) -> Section {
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
    let rows = rows.iter().map(|(what, given)| TableRow::new(&[what, given]));
    Section::new("Evidence and settings").table(Table::new(&["What", "As given"], rows))
}
