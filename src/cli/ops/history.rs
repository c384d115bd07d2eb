//! `history`: the audit trail.

use std::io::{self, Write};
use std::ops::ControlFlow;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use serde::Serialize;

use super::choice::StackArgs;
use super::deployed::Deployed;
use super::stack::{DeployedStack, each};
use super::subject::{Subject, host_among, unwrapped};
use super::when::{self, When};
use crate::cli::exit::{Error, Status};
use crate::cli::output::{Number, Render, count, show, table};
use crate::domain::audit::{Act, AuditRecord, Reason};
use crate::domain::id::QueryId;
use crate::domain::prefix::Scope;
use crate::domain::text::{Bytes, Text};
use crate::domain::time::{At, DAY, after};
use crate::ledger::{Ledger, LedgerError};
use crate::site::name::SiteName;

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

    /// Only what went for this reason
    #[arg(long, ignore_case = true, value_parser = deleting_reason())]
    reason: Option<Reason>,

    /// The most records to show; 0 is all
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

#[derive(Serialize)]
struct SiteRecord {
    site: SiteName,
    #[serde(flatten)]
    record: AuditRecord,
}

#[derive(Default, Serialize)]
struct History {
    /// Newest first.
    records: Vec<SiteRecord>,
    /// Older records fit too.
    more: bool,
}

/// Shows `visit` the records, newest first. A record that cannot be read is warned of, and hides no other.
pub async fn read(
    stack: &Deployed,
    [since, until]: [Option<Timestamp>; 2],
    mut visit: impl FnMut(AuditRecord) -> ControlFlow<()>,
) -> Result<Status, Error> {
    // The sweeper's clock may be ahead of this machine's.
    let until = until.unwrap_or(after(Timestamp::now(), 365 * DAY));
    match stack.ledger.history(since.unwrap_or(Timestamp::UNIX_EPOCH), until, &mut visit).await {
        Ok(()) => Ok(Status::Done),
        Err(LedgerError::Unreadable(why)) => {
            tracing::warn!("{why}");
            Ok(Status::Incomplete)
        }
        Err(error) => Err(error.into()),
    }
}

pub fn is_of_host(record: &AuditRecord, name: &str) -> bool {
    record.host.as_deref().is_some_and(|host| matches!(host_among(name, &[host].into()), Ok(Some(_))))
}

fn query_named(text: &str, scope: &Scope) -> Result<QueryId, Error> {
    match Subject::read(text, scope, &Default::default())? {
        Subject::Query(query) => Ok(query),
        Subject::Prefix(prefix) => Ok(prefix.query().clone()),
        _ => Err(Error::Usage(format!("--query `{}` is no whole query id: copy it again", Text(text)))),
    }
}

pub async fn run(args: Args) -> Result<Status, Error> {
    let range = [args.since.map(|when| when.first), args.until.map(|when| when.last)];
    if let [Some(since), Some(until)] = range
        && since > until
    {
        return Err(Error::Usage(format!("--since {} is after --until {}: swap them", At(since), At(until))));
    }
    let stack = DeployedStack::open(&args.stack).await?;
    let names = args.stack.site.clone().map_or_else(|| stack.names_ever(), |name| vec![name]);
    let mut sites = stack.roots_of_all(&names).await?;
    // A site's roots share its history.
    sites.dedup_by(|a, b| a.name == b.name);
    let (mut history, mut status, mut refusals) = (History::default(), Status::Done, Vec::new());
    for found in each(&sites, |site| of_one_site(site, &args, range)).await {
        match found {
            Ok((records, one)) => {
                history.records.extend(records);
                status = if one == Status::Done { status } else { one };
            }
            // An id may be of another site's engine.
            Err(refusal @ Error::Usage(_)) => refusals.push(refusal),
            Err(error) => return Err(error),
        }
    }
    if refusals.len() == sites.len() {
        return Err(refusals.swap_remove(0));
    }
    history.records.sort_by_key(|one| std::cmp::Reverse(one.record.at));
    history.more = args.limit != 0 && history.records.len() > args.limit;
    if history.more {
        history.records.truncate(args.limit);
    }
    show(&history, args.stack.json)?;
    Ok(status)
}

/// At most one more than the limit.
async fn of_one_site(
    site: &Deployed,
    args: &Args,
    range: [Option<Timestamp>; 2],
) -> Result<(Vec<SiteRecord>, Status), Error> {
    let query = args.query.as_deref().map(|text| query_named(text, &site.site.scope)).transpose()?;
    let host = args.host.as_deref().map(|text| match Subject::read(text, &site.site.scope, &Default::default()) {
        Ok(Subject::Host(name) | Subject::Unknown(name)) => name,
        _ => unwrapped(text).into(),
    });
    let mut records = Vec::new();
    let collect = |record: AuditRecord| {
        let fits = args.reason.is_none_or(|reason| record.reason == reason)
            && (query.is_none() || record.query == query)
            && host.as_deref().is_none_or(|name| is_of_host(&record, name));
        records.extend(fits.then(|| SiteRecord { site: site.name.clone(), record }));
        if args.limit != 0 && records.len() > args.limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let status = read(site, range, collect).await?;
    Ok((records, status))
}

pub fn act_in_words(act: Act) -> &'static str {
    match act {
        Act::Delete => "deleted",
        Act::WouldDelete => "would delete",
        Act::Unfinished => "left unfinished",
    }
}

impl Render for History {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.records.is_empty() {
            return writeln!(out, "No record fits. They are kept for 90 days.");
        }
        let headings = ["TIME", "ACT", "REASON", ">SIZE", ">OBJECTS", "QUERY", "HOST", "SITE"];
        let columns = headings.len() - usize::from(self.records.iter().all(|one| one.site.is_default()));
        let row = |SiteRecord { site, record }: &SiteRecord| {
            [
                At(record.at).to_string(),
                act_in_words(record.act).into(),
                record.reason.as_str().into(),
                Bytes(record.bytes).to_string(),
                Number(record.objects).to_string(),
                record.query.as_ref().map_or("(an empty host directory)".into(), QueryId::to_string),
                Text(record.host.as_deref().unwrap_or("-")).to_string(),
                site.to_string(),
            ][..columns]
                .to_vec()
        };
        table(out, &headings[..columns], self.records.iter().map(row))?;
        let shown = count(self.records.len() as u64, "record", "records");
        match self.more {
            true => write!(out, "\nThe newest {shown}; --limit 0 shows all.")?,
            false => write!(out, "\n{shown}.")?,
        }
        writeln!(out, " For the evidence: scratch-reaper explain QUERY")
    }
}
