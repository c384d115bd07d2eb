//! Every prefix on a sweep's page: those that go by host or query, and those that are kept by reason.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::cli::commands::sweep::record::PlanRecord;
use crate::cli::output::document::{Group, MOST_ROWS, Section, Table, TableRow, Tone};
use crate::domain::tally::Tally;
use crate::domain::text::{Bytes, Escaped, Number, some_of};
use crate::domain::time::{Age, since};
use crate::job::report::{Outcome, PrefixReport, Report, ShownPrefix};

/// Whose scratch a reader asks about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Host,
    /// Where keys name no writer, or, as in Trino, only the coordinator.
    Query,
}

impl Owner {
    pub fn of(record: &PlanRecord) -> Self {
        let has_writer = record.report.items().any(|item| writer(item).is_some());
        if has_writer && record.settings.engine != "trino" { Self::Host } else { Self::Query }
    }

    pub fn heading(self) -> &'static str {
        if self == Self::Host { "Host" } else { "Query" }
    }

    pub fn name<'a>(self, item: ShownPrefix<'a>) -> &'a str {
        match self {
            Self::Host => writer(item).unwrap_or("(unknown)"),
            Self::Query => item.prefix.row().prefix.query().as_str(),
        }
    }
}

/// Its host, or else the id of its daemon.
fn writer(item: ShownPrefix<'_>) -> Option<&str> {
    item.host.or(item.prefix.row().prefix.daemon())
}

/// `items` has the largest first.
pub fn sections<'a>(report: &Report, owner: Owner, items: &[ShownPrefix<'a>]) -> [Section; 2] {
    let (mut going, mut kept) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for &item in items {
        match &item.prefix.outcome {
            _ if item.prefix.deletes() || item.prefix.is_partly_deleted() => going.entry(owner.name(item)),
            outcome @ Outcome::NotChosen => kept.entry(outcome.as_str()),
            _ => kept.entry(item.prefix.verdict.reason().as_str()),
        }
        .or_default()
        .push(item);
    }
    let what = if report.is_dry_run { "What would go" } else { "What was due" };
    let heading = format!("{what}, by {}", owner.heading().to_lowercase());
    [(heading, going), ("What is kept, by reason".into(), kept)]
        .map(|(heading, named)| Section { groups: groups(report, named), ..Section::new(heading) })
}

/// Those with a failure first, and then the largest. They share the rows that a page can hold.
fn groups(report: &Report, named: BTreeMap<&str, Vec<ShownPrefix>>) -> Vec<Group> {
    let (all_rows, mut groups) = (named.values().map(Vec::len).sum::<usize>(), Vec::new());
    for (name, items) in named {
        let (mut tally, mut outcomes) = (Tally::default(), BTreeMap::<_, u64>::new());
        for ShownPrefix { prefix, .. } in &items {
            tally.add(prefix.size());
            if tone(prefix) == Tone::Bad {
                *outcomes.entry(outcome(prefix)).or_default() += 1;
            }
        }
        let reasons = BTreeSet::from_iter(items.iter().map(|item| item.prefix.verdict.reason().as_str()));
        let mut remark = format!("in {}", tally.extent());
        remark.extend((!reasons.contains(name)).then(|| format!("; {}", some_of(reasons, usize::MAX))));
        remark.extend(outcomes.iter().map(|(outcome, &number)| format!("; {} {outcome}", Number(number))));
        let tone = if outcomes.is_empty() { tone(items[0].prefix) } else { Tone::Bad };
        let headings = ["Outcome", "Reason", ">Size", ">Objects", ">Age", "Prefix"];
        let most = (items.len() * MOST_ROWS).div_ceil(all_rows);
        let table =
            Table::of_largest(&headings, &items, most, |item| item.prefix.size().bytes, |item| row(report, item));
        groups.push(Group { label: Escaped(name).to_string(), size: Bytes(tally.size.bytes), remark, tone, table });
    }
    groups.sort_by_key(|group| (group.tone != Tone::Bad, Reverse(group.size.0)));
    groups
}

fn outcome(prefix: &PrefixReport) -> String {
    prefix.outcome_name().replace('-', " ")
}

fn tone(prefix: &PrefixReport) -> Tone {
    match &prefix.outcome {
        _ if prefix.is_partly_deleted() => Tone::Bad,
        Outcome::WouldDelete | Outcome::Deleted => Tone::Main,
        Outcome::Kept | Outcome::NotChosen | Outcome::AlreadyEmpty | Outcome::OnlyFilesLeft => Tone::Plain,
        Outcome::BackingOff | Outcome::AlreadyRecorded | Outcome::Unfinished | Outcome::Failed(_) => Tone::Bad,
    }
}

fn row(report: &Report, ShownPrefix { root, prefix, .. }: &ShownPrefix) -> TableRow {
    let unexpected_key = prefix.row().notes.unexpected_key.as_deref().map(|key| format!("not scratch: {key}"));
    let below = prefix.key().strip_prefix(root.path()).unwrap_or(prefix.key());
    let place = if report.roots.len() == 1 { below.into() } else { root.url() + below };
    let (size, age) = (prefix.size(), Age(since(report.at, prefix.row().last_write)));
    let reason = prefix.verdict.reason().as_str();
    let row = TableRow::new(&[&outcome(prefix), &reason, &Bytes(size.bytes), &Number(size.objects), &age, &place]);
    row.tone(tone(prefix)).remark(prefix.outcome.error().map(Into::into).or(unexpected_key))
}
