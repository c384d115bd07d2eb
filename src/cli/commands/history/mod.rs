//! `history`: the audit trail, and the operator's orders.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use serde::Serialize;

use crate::cli::exit::Status;
use crate::cli::flags::reason as orders;
use crate::cli::flags::stack::StackArgs;
use crate::cli::flags::when::{self, When};
use crate::cli::output::show;
use crate::domain::audit::{Act, AuditRecord, Reason};
use crate::domain::error::Error;
use crate::domain::id::QueryId;
use crate::domain::input::unwrapped;
use crate::domain::prefix::Scope;
use crate::domain::text::Escaped;
use crate::domain::time::{At, DAY, after};
use crate::ledger::order::OrderRecord;
use crate::ledger::{Ledger, LedgerError};
use crate::site::name::SiteName;
pub use crate::stack::history::Outcome;
use crate::stack::root::StackRoot;
use crate::stack::subject::{Subject, host_among};
use crate::stack::{Stack, each};

mod text;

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

#[derive(Serialize)]
pub struct SiteRecord {
    site: SiteName,
    #[serde(flatten)]
    pub record: AuditRecord,
    pub outcome: Outcome,
}

#[derive(Default, Serialize)]
struct History {
    /// Newest first.
    records: Vec<SiteRecord>,
    /// Older records fit too.
    more: bool,
    /// Newest first.
    orders: Vec<OrderRecord>,
    more_orders: bool,
}

/// Shows `visit` the records, newest first. A record that cannot be read is warned of, and hides no other.
pub async fn read(
    stack: &StackRoot,
    [since, until]: [Option<Timestamp>; 2],
    mut visit: impl FnMut(AuditRecord) -> ControlFlow<()>,
) -> Result<Status, Error> {
    passing_over_unreadable(stack.ledger.history(since.unwrap_or(Timestamp::UNIX_EPOCH), end(until), &mut visit).await)
}

/// Says what had become of each record's delete by `until`. The `unshown` records only bear on that.
pub async fn with_outcomes(
    stack: &StackRoot,
    records: Vec<AuditRecord>,
    unshown: &[AuditRecord],
    until: Option<Timestamp>,
) -> Result<(Vec<SiteRecord>, Status), Error> {
    let (mut ended_sweeps, mut status) = (BTreeSet::new(), Status::Done);
    if let Some(oldest) = records.iter().filter(|record| record.act == Act::Delete).map(|record| record.at).min() {
        status = passing_over_unreadable(stack.ledger.ended_sweeps(oldest, end(until), &mut ended_sweeps).await)?;
    }
    let outcomes = crate::stack::history::outcomes(&Vec::from_iter(records.iter().chain(unshown)), &ended_sweeps);
    let of_site = |(record, outcome)| SiteRecord { site: stack.name.clone(), record, outcome };
    Ok((records.into_iter().zip(outcomes).map(of_site).collect(), status))
}

fn end(until: Option<Timestamp>) -> Timestamp {
    // The sweeper's clock may be ahead of this machine's.
    until.unwrap_or(after(Timestamp::now(), 365 * DAY))
}

fn passing_over_unreadable(read: Result<(), LedgerError>) -> Result<Status, Error> {
    match read {
        Ok(()) => Ok(Status::Done),
        Err(LedgerError::Unreadable(why)) => {
            tracing::warn!("{why}");
            Ok(Status::Incomplete)
        }
        Err(error) => Err(error.into()),
    }
}

pub fn is_host_named(host: Option<&str>, name: &str) -> bool {
    host.is_some_and(|host| matches!(host_among(name, &[host].into()), Ok(Some(_))))
}

fn query_named(text: &str, scope: &Scope) -> Result<QueryId, Error> {
    match Subject::read(text, scope, &Default::default())? {
        Subject::Query(query) => Ok(query),
        Subject::Prefix(prefix) => Ok(prefix.query().clone()),
        _ => Err(Error::Usage(format!("--query `{}` is no whole query id: copy it again", Escaped(text)))),
    }
}

/// `--query` and `--host`, as one site's layout reads them.
struct Filter {
    query: Option<QueryId>,
    host: Option<String>,
}

impl Filter {
    fn new(args: &Args, scope: &Scope) -> Result<Self, Error> {
        let query = args.query.as_deref().map(|text| query_named(text, scope)).transpose()?;
        let host = args.host.as_deref().map(|text| match Subject::read(text, scope, &Default::default()) {
            Ok(Subject::Host(name) | Subject::Unknown(name)) => name,
            _ => unwrapped(text).into(),
        });
        Ok(Self { query, host })
    }

    fn fits(&self, query: Option<&QueryId>, host: Option<&str>) -> bool {
        (self.query.is_none() || self.query.as_ref() == query)
            && self.host.as_deref().is_none_or(|name| is_host_named(host, name))
    }
}

pub async fn run(args: Args) -> Result<Status, Error> {
    let range = [args.since.map(|when| when.first), args.until.map(|when| when.last)];
    if let [Some(since), Some(until)] = range
        && since > until
    {
        return Err(Error::Usage(format!("--since {} is after --until {}: swap them", At(since), At(until))));
    }
    let stack = Stack::open(&args.stack).await?;
    let names = stack.chosen_ever(args.stack.site.as_ref());
    let mut sites = stack.roots_of_all(&names).await?;
    // A site's roots share its history.
    sites.dedup_by(|a, b| a.name == b.name);
    let (mut history, mut status, mut refusals) = (History::default(), Status::Done, Vec::new());
    for found in each(&sites, |site| of_one_site(site, &args, range)).await {
        match found {
            Ok((records, one)) => {
                history.records.extend(records);
                status = status.max(one);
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
    if args.reason.is_none() {
        let (all, one) = orders::read(&stack.ledger, &names).await;
        status = status.max(one);
        let filters: Vec<_> = sites.iter().filter_map(|site| Filter::new(&args, &site.site.scope).ok()).collect();
        let [since, until] = range;
        let fits = |order: &OrderRecord| {
            since.is_none_or(|since| since <= order.at)
                && until.is_none_or(|until| order.at <= until)
                && filters.iter().any(|filter| filter.fits(order.query.as_ref(), order.host.as_deref()))
        };
        let mut fitting = all.into_iter().filter(fits);
        history.orders = fitting.by_ref().take(if args.limit == 0 { usize::MAX } else { args.limit }).collect();
        history.more_orders = fitting.next().is_some();
    }
    show(&history, args.stack.json)?;
    Ok(status)
}

/// At most one more than the limit.
async fn of_one_site(
    site: &StackRoot,
    args: &Args,
    range: [Option<Timestamp>; 2],
) -> Result<(Vec<SiteRecord>, Status), Error> {
    let filter = Filter::new(args, &site.site.scope)?;
    let (mut records, mut of_other_reasons) = (Vec::new(), Vec::new());
    let collect = |record: AuditRecord| {
        if filter.fits(record.query.as_ref(), record.host.as_deref()) {
            if args.reason.is_none_or(|reason| record.reason == reason) {
                records.push(record);
            } else if record.act == Act::Unfinished {
                // A delete that a hold stops is unfinished for that reason.
                of_other_reasons.push(record);
            }
        }
        if args.limit != 0 && records.len() > args.limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let status = read(site, range, collect).await?;
    let [_, until] = range;
    let (records, of_ends) = with_outcomes(site, records, &of_other_reasons, until).await?;
    Ok((records, status.max(of_ends)))
}
