//! `history`: the audit trail, and the operator's orders.

use std::io::{self, Write};

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::cli::exit::Status;
use crate::cli::flags::reason::{describe, who_and_why};
use crate::cli::flags::stack::StackArgs;
use crate::cli::flags::when::{self, When};
use crate::cli::output::{Render, show, table};
use crate::domain::audit::Reason;
use crate::domain::error::Error;
use crate::domain::id::QueryId;
use crate::domain::text::{Bytes, Escaped, Number, count};
use crate::domain::time::At;
use crate::site::commands::Commands;
use crate::stack::history::{self, History, RecordOutcome, SiteRecord, Wanted};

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
    let history = history::read(&stack, &stack.chosen_ever(args.stack.site.as_ref()), &wanted).await?;
    show(&history, args.stack.json)?;
    Ok(Status::of(history.is_whole))
}

impl Render for History {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        self.deletes(out)?;
        self.one_shot_sweeps(out)?;
        if !self.orders.is_empty() {
            writeln!(out, "\nORDERS")?;
        }
        self.orders.iter().try_for_each(|order| describe(out, order))?;
        if self.more_orders {
            writeln!(out, "\nThere are older orders; --limit 0 shows all.")?;
        }
        Ok(())
    }
}

impl History {
    /// A sweep has many records, so those that follow one another with the same author and reason are shown as one.
    fn one_shot_sweeps(&self, out: &mut dyn Write) -> io::Result<()> {
        let by_hand: Vec<_> =
            self.records.iter().filter_map(|one| Some((one.record.at, one.record.by.as_ref()?))).collect();
        if !by_hand.is_empty() {
            writeln!(out, "\nONE-SHOT SWEEPS")?;
        }
        for run in by_hand.chunk_by(|a, b| a.1 == b.1) {
            let (Some((last, by)), Some((first, _))) = (run.first(), run.last()) else { continue };
            let records = count(run.len() as u64, "record", "records");
            writeln!(out, "  {}  {records} above, from {}", At(*last), At(*first))?;
            who_and_why(out, by)?;
        }
        Ok(())
    }

    fn deletes(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.records.is_empty() {
            return writeln!(out, "No record fits. They are kept for 90 days.");
        }
        let headings = ["TIME", "ACT", "REASON", ">SIZE", ">OBJECTS", "QUERY", "HOST", "SITE"];
        let columns = headings.len() - usize::from(self.records.iter().all(|one| one.site.is_default()));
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
        table(out, &headings[..columns], self.records.iter().map(row))?;
        let shown = count(self.records.len() as u64, "record", "records");
        let shown = if self.more { format!("The newest {shown}; --limit 0 shows all") } else { shown };
        writeln!(out, "\n{shown}. For the evidence: {}", Commands::default().line("explain QUERY"))?;
        if self.records.iter().any(|one| one.outcome == RecordOutcome::Unconfirmed) {
            writeln!(
                out,
                "A delete is unconfirmed if its sweep had not ended, or was killed. Its keys may still be there."
            )?;
        }
        Ok(())
    }
}
