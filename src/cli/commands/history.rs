//! `history`: the audit trail, and the operator's orders.

use std::io::{self, Write};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;

use crate::cli::exit::Status;
use crate::cli::flags::reason::{describe, who_and_why};
use crate::cli::flags::stack::StackArgs;
use crate::cli::flags::when::{self, When};
use crate::cli::output::{self, Reader, table};
use crate::cli::progress::reading;
use crate::domain::audit::{Attribution, AuditRecord, Reason};
use crate::domain::error::Error;
use crate::domain::id::QueryId;
use crate::domain::text::{Bytes, Escaped, Number, count};
use crate::domain::time::At;
use crate::ledger::order::OrderRecord;
use crate::site::commands::Commands;
use crate::stack::history::{History, RecordOutcome, SiteRecord, Wanted};

const JSON_START: &[u8] = br#"{"records":["#;

#[derive(clap::Args)]
pub struct Args {
    /// From this time on: 2h, yesterday, 2026-01-05 or 2026-01-05T09:00:00Z (UTC, unless it has an offset)
    #[arg(long, value_name = "TIME", value_parser = when::past)]
    since: Option<When>,

    /// Up to this time, or to the end of this day
    #[arg(long, value_name = "TIME", value_parser = when::past)]
    until: Option<When>,

    /// Only this host's scratch
    #[arg(long)]
    host: Option<String>,

    /// Only this query's scratch
    #[arg(long, value_name = "ID")]
    query: Option<String>,

    /// Only what went by this rule, and no orders
    #[arg(long, ignore_case = true, value_parser = deleting_reason())]
    reason: Option<Reason>,

    /// The most records to show, and the most orders; 0 is all
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,

    #[command(flatten)]
    stack: StackArgs,
}

fn deleting_reason() -> impl TypedValueParser<Value = Reason> {
    let names = Reason::ALL.into_iter().filter(|reason| reason.deletes()).map(Reason::as_str);
    PossibleValuesParser::new(names).try_map(|name| {
        Reason::ALL.into_iter().find(|reason| reason.as_str().eq_ignore_ascii_case(&name)).ok_or("it is no reason")
    })
}

pub async fn run(args: Args) -> Result<Status, Error> {
    let wanted = Wanted {
        since: args.since.map(|when| when.first),
        until: args.until.map(|when| when.last),
        query: args.query,
        host: args.host,
        reason: args.reason,
        limit: if args.limit == 0 { usize::MAX } else { args.limit },
    };
    if let (Some(since), Some(until)) = (wanted.since, wanted.until)
        && since > until
    {
        return Err(Error::Usage(format!("--since {} is after --until {}: swap them", At(since), At(until))));
    }
    let stack = args.stack.open().await?;
    let names = stack.chosen_ever(args.stack.site.as_ref());
    let roots = reading(stack.roots_of_all(&names)).await?;
    let (mut history, mut listing) =
        (History::new(&roots, &wanted)?, Listing { is_json: args.stack.json, ..Listing::default() });
    loop {
        let records = reading(history.next()).await?;
        if records.is_empty() {
            break;
        }
        if output::print_part(|out| listing.add(out, &records))? == Reader::Gone {
            return Ok(Status::of(history.is_whole()));
        }
    }
    let mut log = reading(history.orders(&stack, &names)).await;
    let more_orders = log.records.len() > wanted.limit;
    log.records.truncate(wanted.limit);
    output::print(|out| listing.end(out, &Rest { more: history.more, orders: log.records, more_orders }))?;
    Ok(Status::of(history.is_whole() && log.is_whole))
}

/// What follows the records.
struct Rest {
    more: bool,
    /// Newest first.
    orders: Vec<OrderRecord>,
    more_orders: bool,
}

/// Records that follow one another with the same author and reason, as those of a one-shot sweep do.
struct ByHand {
    by: Attribution,
    newest: Timestamp,
    oldest: Timestamp,
    records: u64,
}

/// Prints the records as they come, and keeps only what it says at the end.
#[derive(Default)]
struct Listing {
    is_json: bool,
    shown: u64,
    has_unconfirmed: bool,
    by_hand: Vec<ByHand>,
}

impl Listing {
    fn add(&mut self, out: &mut dyn Write, records: &[SiteRecord]) -> io::Result<()> {
        if !self.is_json {
            out.write_all(if self.shown > 0 { b"\n" } else { b"" })?;
            deletes(out, records)?;
        }
        for one in records {
            if self.is_json {
                out.write_all(if self.shown > 0 { b"," } else { JSON_START })?;
                output::json(out, one)?;
            }
            self.shown += 1;
            self.has_unconfirmed |= one.outcome == RecordOutcome::Unconfirmed;
            self.note_author(&one.record);
        }
        Ok(())
    }

    fn note_author(&mut self, AuditRecord { at, by, .. }: &AuditRecord) {
        let Some(by) = by else { return };
        match self.by_hand.last_mut().filter(|last| last.by == *by) {
            Some(last) => (last.oldest, last.records) = (*at, last.records + 1),
            None => self.by_hand.push(ByHand { by: by.clone(), newest: *at, oldest: *at, records: 1 }),
        }
    }

    fn end(&self, out: &mut dyn Write, Rest { more, orders, more_orders }: &Rest) -> io::Result<()> {
        if self.is_json {
            out.write_all(if self.shown > 0 { b"" } else { JSON_START })?;
            write!(out, r#"],"more":{more},"orders":"#)?;
            output::json(out, orders)?;
            return writeln!(out, r#","more_orders":{more_orders}}}"#);
        }
        self.summary(out, *more)?;
        if !self.by_hand.is_empty() {
            writeln!(out, "\nONE-SHOT SWEEPS")?;
        }
        for ByHand { by, newest, oldest, records } in &self.by_hand {
            writeln!(out, "  {}  {} above, from {}", At(*newest), count(*records, "record", "records"), At(*oldest))?;
            who_and_why(out, by)?;
        }
        if !orders.is_empty() {
            writeln!(out, "\nORDERS")?;
        }
        orders.iter().try_for_each(|order| describe(out, order))?;
        if *more_orders {
            writeln!(out, "\nThere are older orders; --limit 0 shows all.")?;
        }
        Ok(())
    }

    fn summary(&self, out: &mut dyn Write, has_more: bool) -> io::Result<()> {
        if self.shown == 0 {
            return writeln!(out, "No record fits. They are kept for 90 days.");
        }
        let shown = count(self.shown, "record", "records");
        let shown = if has_more { format!("The newest {shown}; --limit 0 shows all") } else { shown };
        writeln!(out, "\n{shown}. For the evidence: {}", Commands::default().line("explain QUERY"))?;
        if self.has_unconfirmed {
            writeln!(
                out,
                "A delete is unconfirmed if its sweep had not ended, or was killed. Its keys may still be there."
            )?;
        }
        Ok(())
    }
}

fn deletes(out: &mut dyn Write, records: &[SiteRecord]) -> io::Result<()> {
    let headings = ["TIME", "ACT", "REASON", ">SIZE", ">OBJECTS", "QUERY", "HOST", "SITE"];
    let columns = headings.len() - usize::from(records.iter().all(|one| one.site.is_default()));
    let row = |SiteRecord { site, record, outcome }: &SiteRecord| {
        [
            At(record.at).to_string(),
            outcome.to_string(),
            record.reason.as_str().into(),
            Bytes(record.bytes).to_string(),
            Number(record.objects).to_string(),
            record.query.as_ref().map_or("(an empty host directory)".into(), QueryId::to_string),
            Escaped(record.host.as_deref().unwrap_or("-")).to_string(),
            site.to_string(),
        ][..columns]
            .to_vec()
    };
    table(out, &headings[..columns], records.iter().map(row))
}
