//! A sweep's plan or result as a document: totals first, and about a screen however many prefixes there are.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use jiff::Timestamp;
use serde_json::Value;

use self::groups::Owner;
use super::only::Planned;
use super::record::{EvidenceGiven, PlanRecord};
use crate::cli::output::bar;
use crate::cli::output::document::{Document, Figure, KeyList, LastColumn, Medium, Section, Table, TableRow, Tone};
use crate::domain::audit::Reason;
use crate::domain::row::Size;
use crate::domain::stock::Coverage;
use crate::domain::tally::{Span, Tally};
use crate::domain::text::{Bytes, Number, count, prefixes, some_of};
use crate::domain::time::{Age, At, since};
use crate::domain::verdict::Evidence;
use crate::job::report::{Outcome, PrefixReport, Report, RootReport, ShownPrefix, Totals, action};

mod charts;
mod groups;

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
    let (report, owner) = (record.report, Owner::of(record));
    let (title, opening, lead, verbs) = if report.is_dry_run {
        ("Sweep plan", "Dry run of ", PLAN, ["Would free", "Would keep", "Would save"])
    } else {
        ("Sweep result", "Sweep of ", RESULT, ["Freed", "Kept", "Saves"])
    };
    let badge = match report.is_dry_run {
        true => ("Dry run: nothing was deleted", Tone::Plain),
        false if report.totals.freed.size.objects + report.totals.freed_markers == 0 => {
            ("Carried out: nothing went", Tone::Bad)
        }
        false => ("Carried out: deleted", Tone::Bad),
    };
    let mut document = Document {
        title,
        badge: Some(badge),
        opening,
        subject: report.scanned().map(|swept| swept.root.url()).collect::<Vec<_>>().join(", "),
        at: report.at,
        figures: figures(record, verbs),
        lead: lead.into(),
        errors: report.problems(),
        warnings: report.warnings.clone(),
        remarks: remarks(report),
        notes: notes(record),
        next: Vec::from_iter(next(report, command, offer)),
        ..Document::default()
    };
    let mut items: Vec<ShownPrefix> = report.items().collect();
    items.sort_by_key(|item| largest_first(item.prefix.size()));
    if medium == Medium::Terminal {
        let reasons = BTreeSet::from_iter(report.items().map(|item| item.prefix.verdict.reason()));
        let sentence = |reason: Reason| Some(format!("{}: {}.", reason.as_str(), reason.why_it_goes()?));
        document.sections = vec![
            Section { paragraphs: reasons.into_iter().filter_map(sentence).collect(), ..shares(report, None) },
            shares(report, Some(owner)),
            largest(report, &items),
            kept(record, medium),
        ];
    } else {
        document.charts = charts::all(report, owner, if report.is_dry_run { &verbs[..2] } else { &["Freed", "Left"] });
        document.sections = vec![going(report), kept(record, medium)];
        document.sections.extend(groups::sections(report, owner, &items));
        document.sections.push(grounds(record));
    }
    document.sections.push(unexpected_keys(record, &items, medium));
    document.sections.extend(strays(report, medium));
    document
}

fn figures(record: &PlanRecord, [free, keep, save]: [&'static str; 3]) -> Vec<Figure> {
    let Totals { freed, kept, failed, not_reached, leftovers, freed_markers, .. } = record.report.totals;
    let figure = |label, tally: Tally| Figure::new(label, Bytes(tally.size.bytes), format!("in {}", tally.extent()));
    let mut figures = vec![figure(free, freed).tone(Tone::Main)];
    if let Some(Planned { prefixes: number, bytes }) = record.planned {
        let size = bytes.map_or("?".into(), |bytes| Bytes(bytes).to_string());
        figures.push(Figure::new("Planned", size, format!("in {}", prefixes(number))));
    }
    figures.push(figure(keep, kept));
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
    if let Some(dollars) = record.dollars_a_month.filter(|dollars| dollars.0 > 0.0) {
        let has_rules = record.advice.iter().any(|root| root.lifecycle == Coverage::Covered);
        let until = match record.report.is_dry_run {
            true if has_rules => ", but only until a rule would free it",
            true => "",
            false => ", unless a rule would have freed it",
        };
        figures.push(Figure::new(save, dollars, format!("a month, at ${} a GB-month{until}", record.settings.price)));
    }
    figures
}

/// Which plan it is held to, and what the bucket's rules do.
fn notes(record: &PlanRecord) -> Vec<String> {
    let Report { is_dry_run, totals, roots, .. } = record.report;
    let mut notes = Vec::new();
    if let Some((file, planned)) = record.settings.only.as_ref().zip(record.planned) {
        let (is, went) = if *is_dry_run { ("is", "would go") } else { ("was", "went") };
        let (whole, all) = (Number(totals.completed), prefixes(planned.prefixes));
        notes.push(format!("This sweep {is} held to the plan in {file}: {whole} of its {all} {went}, and no other."));
    } else if !is_dry_run {
        notes.push("This sweep was held to no plan: it had no --only.".into());
    }
    let advice = record.advice.iter().take(MOST_ROWS);
    notes.extend(advice.map(|advice| if roots.len() == 1 { advice.summary.clone() } else { advice.with_root() }));
    notes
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

fn next(report: &Report, command: &str, offer: Option<&str>) -> Option<Section> {
    let heading = match &report.files_advice {
        Some(advice) => return Some(Section::new(format!("Nothing was deleted, and {advice}"))),
        None if !report.is_dry_run => return None,
        None if report.totals.freed.size.objects + report.totals.freed_markers == 0 => {
            "Nothing can be deleted now. Once something can:"
        }
        None => "Nothing was deleted. To carry this out:",
    };
    let commands = command.lines().map(|line| line.trim_start().into()).collect();
    Some(Section { commands, afterword: offer.map(Into::into), ..Section::new(heading) })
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

/// The share of each reason, or of each owner and reason, with what goes first.
fn shares(report: &Report, owner: Option<Owner>) -> Section {
    let mut groups = grouped(report.items(), |item @ ShownPrefix { prefix, .. }| {
        let name = owner.map_or("", |owner| owner.name(item));
        ((name, prefix.deletes(), prefix.verdict.reason()), Some(prefix.row().last_write))
    });
    let (first_column, most) = if owner.is_some() { (0, MOST_ROWS.min(groups.len())) } else { (1, groups.len()) };
    groups[..most].sort_by_key(|((_, deletes, _), _)| !deletes);
    let all: Size = groups.iter().map(|(_, (tally, _))| tally.size).sum();
    let headings = [owner.map_or("Reason", Owner::heading), "Action", "Reason", ">Prefixes", ">Size", "Age", "Share"];
    let row = |&((name, deletes, reason), (Tally { prefixes, size }, Span(written))): &((&str, bool, Reason), _)| {
        // Empty directories have no bytes to share out.
        let (part, whole) = if all.bytes > 0 { (size.bytes, all.bytes) } else { (size.objects, all.objects) };
        let share = part as f64 / whole.max(1) as f64;
        let share = format!("{:>3.0}% {}", share * 100.0, bar(share, BAR));
        let ages = written.map(|(first, last)| range(Age(since(report.at, last)), Age(since(report.at, first))));
        let (reason, ages) = (reason.as_str(), ages.unwrap_or_default());
        let cells: &[&dyn Display] =
            &[&name, &action(deletes), &reason, &Number(prefixes), &Bytes(size.bytes), &ages, &share];
        TableRow::new(&cells[first_column..])
    };
    let table = Table::of_largest(&headings[first_column..], &groups, most, |(_, (tally, _))| tally.size.bytes, row);
    Section::new(format!("By {}", headings[0].to_lowercase())).table(table)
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

/// For what goes: each reason in a sentence.
fn going(report: &Report) -> Section {
    let groups =
        grouped(report.items().filter(|item| item.prefix.deletes()), |item| (item.prefix.verdict.reason(), None));
    let rows = groups.iter().map(|(reason, (tally, _))| {
        let why = reason.why_it_goes().unwrap_or_default();
        TableRow::new(&[&prefixes(tally.prefixes), &Bytes(tally.size.bytes), &reason.as_str(), &why]).tone(Tone::Main)
    });
    let table = Table::new(&["Due", ">Size", "Reason", "Why"], rows).ending_in(LastColumn::Sentence);
    Section::new(if report.is_dry_run { "Why it would go" } else { "Why it was due" }).table(table)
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

fn grounds(record: &PlanRecord) -> Section {
    let EvidenceGiven { coordinators, running, dead_hosts, cluster_stopped } = &record.evidence;
    let mut rows: Vec<(&str, String)> = coordinators.iter().map(|address| ("Coordinator", address.clone())).collect();
    rows.extend(running.iter().map(|list| {
        ("Running queries", format!("{} in {}, saved {}", Number(list.queries.len() as u64), list.file, At(list.saved)))
    }));
    rows.extend((!dead_hosts.is_empty()).then(|| ("Dead hosts", some_of(*dead_hosts, usize::MAX))));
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
