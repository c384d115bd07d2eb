//! `explain`. A query can have a prefix on each of thousands of hosts, so the text gives examples of each verdict.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::cli::exit::Status;
use crate::cli::flags::reason::{describe, who_and_why};
use crate::cli::flags::stack::StackArgs;
use crate::cli::output::{Render, labelled, show};
use crate::cli::progress::reading;
use crate::domain::audit::{Act, AuditRecord};
use crate::domain::error::Error;
use crate::domain::row::Size;
use crate::domain::text::{Bytes, Escaped, Number, count, prefixes, some_of};
use crate::domain::time::at_and_ago;
use crate::job::phrases::action;
use crate::stack::explain::{Current, Explanation, SubjectKind, explain};

const EXAMPLES: usize = 3;
const MOST_ORDERS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// A query id, a host, a prefix or a key, as the web UI, a log or the S3 console shows it
    subject: String,

    #[command(flatten)]
    stack: StackArgs,
}

pub async fn run(args: Args) -> Result<Status, Error> {
    let stack = args.stack.open().await?;
    let explanation = reading(explain(&stack, args.stack.site.as_ref(), &args.subject)).await?;
    show(&explanation, args.stack.json)?;
    Ok(Status::of(explanation.is_whole))
}

impl Render for Explanation {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        self.of_one_root(out)?;
        for other in self.others.iter().take(EXAMPLES) {
            writeln!(out)?;
            other.of_one_root(out)?;
        }
        match self.others.get(EXAMPLES..).unwrap_or_default() {
            [] => Ok(()),
            more => {
                writeln!(out, "\nAlso in {}: choose one with --site.", some_of(more.iter().map(|one| &one.site), 10))
            }
        }
    }
}

impl Explanation {
    fn of_one_root(&self, out: &mut dyn Write) -> io::Result<()> {
        let kind = match self.kind {
            SubjectKind::Query => "query",
            SubjectKind::Host => "host",
            SubjectKind::Daemon => "daemon",
            SubjectKind::Prefix => "prefix",
            SubjectKind::Foreign => "foreign key",
        };
        let site = if self.is_blank { String::new() } else { self.site.mention(" of site ") };
        writeln!(out, "{kind} {}{site}", Escaped(&self.name))?;
        self.notes.iter().try_for_each(|note| labelled(out, "  ", note))?;
        let has_nothing = self.prefixes.is_empty() && self.records.is_empty();
        if has_nothing && self.kind != SubjectKind::Foreign && (self.is_served || self.is_blank) {
            writeln!(
                out,
                "\nThe stack knows no scratch of it, and has deleted none in the 90 days that it remembers."
            )?;
            writeln!(out, "It may have spilled nothing, or the engine may have cleaned up by itself.")?;
        }
        for (reason, group) in grouped(&self.prefixes, |current| current.reason) {
            let action = action(reason, self.mode);
            writeln!(out, "\nNOW: {action}, {}: {}", reason.as_str(), prefixes(group.len() as u64))?;
            examples(out, &group, |out, current| self.current(out, current))?;
        }
        for ((outcome, reason), group) in grouped(&self.records, |one| (one.outcome, one.record.reason)) {
            let records = count(group.len() as u64, "record", "records");
            writeln!(out, "\nHISTORY: {outcome}, {}: {records}", reason.as_str())?;
            examples(out, &group, |out, one| self.record(out, &one.record))?;
        }
        if !self.orders.is_empty() {
            writeln!(out, "\nORDERS")?;
        }
        self.orders.iter().take(MOST_ORDERS).try_for_each(|order| describe(out, order))?;
        if self.more || self.orders.len() > MOST_ORDERS {
            writeln!(out, "\nThere are older records: see {}.", self.commands.quoted("history"))?;
        }
        Ok(())
    }

    fn current(&self, out: &mut dyn Write, current: &Current) -> io::Result<()> {
        writeln!(out, "  s3://{}/{}", self.bucket, Escaped(&current.prefix))?;
        labelled(out, "    because     ", &current.evidence)?;
        labelled(out, "    next        ", &current.outlook)?;
        labelled(out, "    last write  ", &at_and_ago(self.at, current.last_write))?;
        let size = current.size.map(|size| format!("{}, as last listed", amount(size)));
        labelled(out, "    size        ", size.as_deref().unwrap_or("unknown, since only events have shown it"))
    }

    fn record(&self, out: &mut dyn Write, record: &AuditRecord) -> io::Result<()> {
        let size = amount(Size { objects: record.objects, bytes: record.bytes });
        let bucket = record.root.split('/').nth(2).unwrap_or(&self.bucket);
        writeln!(out, "  s3://{}/{}", Escaped(bucket), Escaped(&record.prefix))?;
        labelled(out, "    when        ", &at_and_ago(self.at, record.at))?;
        labelled(out, "    because     ", &record.evidence)?;
        labelled(out, "    last write  ", &at_and_ago(self.at, record.last_write))?;
        labelled(out, if record.act == Act::Unfinished { "    left        " } else { "    size        " }, &size)?;
        record.by.iter().try_for_each(|by| who_and_why(out, by))
    }
}

fn grouped<T, K: Ord>(items: &[T], key: impl Fn(&T) -> K) -> BTreeMap<K, Vec<&T>> {
    let mut groups: BTreeMap<K, Vec<&T>> = BTreeMap::new();
    for item in items {
        groups.entry(key(item)).or_default().push(item);
    }
    groups
}

fn examples<T>(
    out: &mut dyn Write,
    group: &[&T],
    show: impl Fn(&mut dyn Write, &T) -> io::Result<()>,
) -> io::Result<()> {
    group.iter().take(EXAMPLES).try_for_each(|item| show(out, item))?;
    match group.len().saturating_sub(EXAMPLES) {
        0 => Ok(()),
        more => writeln!(out, "  and {} more, which --json lists", Number(more as u64)),
    }
}

fn amount(Size { objects, bytes }: Size) -> String {
    format!("{} in {}", Bytes(bytes), count(objects, "object", "objects"))
}
