//! The plan for people: totals first, and about a screen however many prefixes there are.

use std::cmp::Reverse;
use std::io::{self, Write};

use jiff::Timestamp;

use super::args::Args;
use super::command::change_control;
use super::groups::{Group, grouped, kept_by_cause, remarks, weight};
use crate::cli::output::{bar, table};
use crate::domain::audit::Reason;
use crate::domain::row::Size;
use crate::domain::text::{Bytes, Escaped, Number, count};
use crate::domain::time::{Age, since};
use crate::job::report::{Report, ShownPrefix, Totals, action};

const MOST_ROWS: usize = 12;
const MOST_EXAMPLES: usize = 5;
const BAR: usize = 16;
/// Beside the other columns, a longer one would not fit in 120 cells.
const WIDEST_PREFIX: usize = 88;

/// `command` carries a dry run out.
pub fn write(report: &Report, args: &Args, command: &str, out: &mut dyn Write) -> io::Result<()> {
    totals(report, args, out)?;
    if report.items().next().is_some() {
        shares(report, out)?;
        largest(report, out)?;
        kept(report, args, out)?;
    }
    unexpected_keys(report, args, out)?;
    strays(report, out)?;
    if let Some(advice) = &report.files_advice {
        return writeln!(out, "\nNothing was deleted, and {advice}");
    }
    match (args.delete, report.totals.freed.size.objects + report.totals.freed_markers) {
        (true, _) => return Ok(()),
        (false, 0) => writeln!(out, "\nNothing can be deleted now. Once something can:\n{command}")?,
        (false, _) => writeln!(out, "\nNothing was deleted. To carry this out:\n{command}")?,
    }
    change_control(args).map_or(Ok(()), |offer| writeln!(out, "{offer}"))
}

fn totals(report: &Report, args: &Args, out: &mut dyn Write) -> io::Result<()> {
    let Totals { freed, kept, failed, not_reached: stopped, leftovers, .. } = report.totals;
    let verbs = if args.delete { ["Freed", "Kept"] } else { ["Would free", "Would keep"] };
    let lines =
        [(verbs[0], freed, true), (verbs[1], kept, true), ("Failed", failed, false), ("Not reached", stopped, false)];
    let roots: Vec<String> = report.scanned().map(|swept| swept.root.to_string()).collect();
    writeln!(out, "{} of {}\n", if args.delete { "Sweep" } else { "Dry run" }, roots.join(", "))?;
    for (verb, group, _) in lines.iter().filter(|(_, group, always)| *always || group.prefixes > 0) {
        let objects = count(group.size.objects, "object", "objects");
        writeln!(
            out,
            "  {verb:<11} {:>10}  in {}, {objects}",
            Bytes(group.size.bytes),
            count(group.prefixes, "prefix", "prefixes")
        )?;
    }
    if report.totals.freed_markers > 0 {
        let markers = count(report.totals.freed_markers, "empty host directory", "empty host directories");
        writeln!(out, "  {:<11} {:>10}  in {markers}", verbs[0], Bytes(0))?;
    }
    if leftovers.prefixes > 0 {
        let (prefixes, files) =
            (count(leftovers.prefixes, "prefix", "prefixes"), count(leftovers.size.objects, "file", "files"));
        writeln!(out, "  {:<11} {:>10}  in {prefixes}, {files}", "Leftovers", Bytes(leftovers.size.bytes))?;
    }
    if let Some(bytes) = report.freed_on_s3().filter(|&bytes| bytes > 0) {
        let (verb, price) = (if args.delete { "Saves" } else { "Would save" }, args.price);
        writeln!(out, "  {verb:<11} {:>10}  a month, at ${price} a GB-month", price.a_month(bytes))?;
    }
    if !report.problems().is_empty() {
        writeln!(out, "  Incomplete, with {}.", count(report.problems().len() as u64, "error", "errors"))?;
    }
    remarks(report).iter().try_for_each(|remark| writeln!(out, "  {remark}"))
}

/// The tables by reason, and by host and reason.
fn shares(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let all: Size = report.items().map(|item| item.prefix.size()).sum();
    let cells = |deletes: bool, reason: &str, group: &Group| {
        // Empty directories have no bytes to share out.
        let (part, whole) =
            if all.bytes > 0 { (group.size.bytes, all.bytes) } else { (group.size.objects, all.objects) };
        let share = part as f64 / whole.max(1) as f64;
        vec![
            action(deletes).into(),
            reason.into(),
            Number(group.prefixes).to_string(),
            Bytes(group.size.bytes).to_string(),
            group.times.map(|(first, last)| range(age(report, last), age(report, first))).unwrap_or_default(),
            format!("{:>3.0}% {}", share * 100.0, bar(share, BAR)),
        ]
    };
    let headings = ["HOST", "ACTION", "REASON", ">PREFIXES", ">SIZE", "AGE", "SHARE"];

    writeln!(out, "\nBy reason")?;
    let mut reasons = grouped(report.items(), |item| {
        ((item.prefix.deletes(), item.prefix.verdict.reason()), Some(item.prefix.row().last_write))
    });
    reasons.sort_by_key(|((deletes, _), _)| !deletes);
    table(
        out,
        &headings[1..],
        reasons.iter().map(|((deletes, reason), group)| cells(*deletes, reason.as_str(), group)),
    )?;

    if report.items().all(|item| item.host.is_none()) {
        return Ok(());
    }
    writeln!(out, "\nBy host")?;
    let mut hosts = grouped(report.items(), |item| {
        ((item.host, item.prefix.deletes(), item.prefix.verdict.reason()), Some(item.prefix.row().last_write))
    });
    let rest = hosts.split_off(MOST_ROWS.min(hosts.len()));
    hosts.sort_by_key(|((_, deletes, _), _)| !deletes);
    let row = |((host, deletes, reason), group): &((Option<&str>, bool, Reason), Group)| {
        [vec![Escaped(host.unwrap_or("(unknown)")).to_string()], cells(*deletes, reason.as_str(), group)].concat()
    };
    table(out, &headings, hosts.iter().map(row))?;
    if !rest.is_empty() {
        let bytes = Bytes(rest.iter().map(|(_, group)| group.size).sum::<Size>().bytes);
        writeln!(
            out,
            "  and {bytes} in {}; --json has everything",
            count(rest.len() as u64, "smaller row", "smaller rows")
        )?;
    }
    Ok(())
}

fn largest(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut items: Vec<ShownPrefix> = report.items().collect();
    items.sort_by_key(|item| Reverse(weight(item.prefix.size())));
    items.truncate(MOST_EXAMPLES);
    let is_too_wide =
        items.iter().any(|item| item.host.is_some() && name(report, item.prefix.key()).len() > WIDEST_PREFIX);
    let row = |item: &ShownPrefix| {
        let place = match item.host.filter(|_| is_too_wide) {
            Some(host) => format!("{} on {}", item.prefix.verdict.row().prefix.query(), Escaped(host)),
            None => name(report, item.prefix.key()),
        };
        vec![
            action(item.prefix.deletes()).into(),
            Bytes(item.prefix.size().bytes).to_string(),
            age(report, item.prefix.row().last_write),
            place,
        ]
    };
    writeln!(out, "\nLargest prefixes")?;
    table(out, &["ACTION", ">SIZE", ">AGE", if is_too_wide { "QUERY" } else { "PREFIX" }], items.iter().map(row))
}

/// For what is kept: what is missing, or when it falls due.
fn kept(report: &Report, args: &Args, out: &mut dyn Write) -> io::Result<()> {
    let groups = kept_by_cause(report, args);
    if !groups.is_empty() {
        writeln!(out, "\nWhy the rest is kept")?;
    }
    for (why, group) in groups.iter().take(MOST_ROWS) {
        let wait = |due| Age(since(due, report.at)).to_string();
        let due = group.times.map(|(first, last)| format!(", due in {}", range(wait(first), wait(last))));
        writeln!(out, "  {}, {}{}\n    {why}", group.prefixes(), Bytes(group.size.bytes), due.unwrap_or_default())?;
    }
    if groups.len() > MOST_ROWS {
        writeln!(out, "  and more; --json has everything")?;
    }
    Ok(())
}

/// One key of each prefix that is not scratch, the largest prefix first.
fn unexpected_keys(report: &Report, args: &Args, out: &mut dyn Write) -> io::Result<()> {
    let mut keys: Vec<_> = report
        .items()
        .filter_map(|item| {
            Some((Reverse(weight(item.prefix.size())), item.prefix.row().notes.unexpected_key.as_deref()?))
        })
        .collect();
    if keys.is_empty() {
        return Ok(());
    }
    keys.sort_unstable();
    match report.files_advice {
        Some(_) => writeln!(out, "\nOne key of each prefix")?,
        None => writeln!(out, "\nKeys that do not look like scratch, each of which keeps its whole prefix")?,
    }
    keys.iter().take(MOST_ROWS).try_for_each(|(_, key)| writeln!(out, "  {}", Escaped(key)))?;
    if keys.len() > MOST_ROWS {
        writeln!(out, "  and more; --json has everything")?;
    }
    if args.files.is_some() {
        writeln!(out, "  If they are scratch, name them in --files. Trino's `committed` needs --engine trino.")?;
    }
    Ok(())
}

/// What is never deleted: foreign keys, and the files in a local prefix.
fn strays(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let foreign: Size = report.scanned().map(|swept| swept.foreign.size).sum();
    if foreign.objects > 0 {
        let objects = count(foreign.objects, "object", "objects");
        writeln!(out, "\nForeign files, which are never deleted: {objects}, {}", Bytes(foreign.bytes))?;
        examples(report, out, report.scanned().flat_map(|swept| &swept.foreign.examples))?;
    }
    let holders = report.items().filter(|item| !item.prefix.leftovers.is_empty()).count() as u64;
    if holders > 0 {
        writeln!(out, "\nLeftover files, which are never deleted, in {}", count(holders, "prefix", "prefixes"))?;
        examples(report, out, report.items().flat_map(|item| &item.prefix.leftovers))?;
    }
    Ok(())
}

fn examples<'k>(report: &Report, out: &mut dyn Write, mut keys: impl Iterator<Item = &'k String>) -> io::Result<()> {
    keys.by_ref().take(MOST_EXAMPLES).try_for_each(|key| writeln!(out, "  {}", name(report, key)))?;
    keys.next().map_or(Ok(()), |_| writeln!(out, "  and more"))
}

/// A key below its root, if there is only one.
fn name(report: &Report, key: &str) -> String {
    match report.roots.as_slice() {
        [only] => Escaped(key.strip_prefix(only.root.path()).unwrap_or(key)).to_string(),
        _ => Escaped(key).to_string(),
    }
}

fn age(report: &Report, written: Timestamp) -> String {
    Age(since(report.at, written)).to_string()
}

fn range(least: String, most: String) -> String {
    if least == most { least } else { format!("{least} to {most}") }
}
