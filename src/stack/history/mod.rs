//! Reading the audit trail, and the operator's orders beside it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::ControlFlow;

use jiff::Timestamp;
use serde::Serialize;

pub use self::outcome::RecordOutcome;
use super::orders::log;
use super::root::StackRoot;
use super::subject::{Subject, is_host_named};
use super::{Stack, each};
use crate::domain::audit::{Act, AuditRecord, Reason};
use crate::domain::error::Error;
use crate::domain::id::QueryId;
use crate::domain::input::unwrapped;
use crate::domain::prefix::Scope;
use crate::domain::text::Escaped;
use crate::domain::time::{DAY, after};
use crate::ledger::order::OrderRecord;
use crate::ledger::{Ledger, LedgerError};
use crate::site::name::SiteName;

mod outcome;

#[derive(Serialize)]
pub struct SiteRecord {
    pub site: SiteName,
    #[serde(flatten)]
    pub record: AuditRecord,
    pub outcome: RecordOutcome,
}

/// One site's audit trail within a period. A record that cannot be read is warned of, and hides no other.
pub struct Trail<'a> {
    root: &'a StackRoot,
    since: Timestamp,
    until: Timestamp,
    pub is_whole: bool,
}

impl<'a> Trail<'a> {
    pub fn new(root: &'a StackRoot, since: Option<Timestamp>, until: Option<Timestamp>) -> Self {
        // The sweeper's clock may be ahead of this machine's.
        let until = until.unwrap_or(after(Timestamp::now(), 365 * DAY));
        Self { root, since: since.unwrap_or(Timestamp::UNIX_EPOCH), until, is_whole: true }
    }

    /// Shows `visit` the records, newest first.
    pub async fn visit(&mut self, mut visit: impl FnMut(AuditRecord) -> ControlFlow<()>) -> Result<(), LedgerError> {
        let read = self.root.ledger.history(self.since, self.until, &mut visit).await;
        self.pass_over_unreadable(read)
    }

    /// Says what had become of each record's delete by the period's end. The `unshown` records only bear on that.
    pub async fn with_outcomes(
        &mut self,
        records: Vec<AuditRecord>,
        unshown: &[AuditRecord],
    ) -> Result<Vec<SiteRecord>, LedgerError> {
        let mut ended_sweeps = BTreeSet::new();
        if let Some(oldest) = records.iter().filter(|record| record.act == Act::Delete).map(|record| record.at).min() {
            let read = self.root.ledger.ended_sweeps(oldest, self.until, &mut ended_sweeps).await;
            self.pass_over_unreadable(read)?;
        }
        let outcomes = outcome::outcomes(&Vec::from_iter(records.iter().chain(unshown)), &ended_sweeps);
        let of_site = |(record, outcome)| SiteRecord { site: self.root.name.clone(), record, outcome };
        Ok(records.into_iter().zip(outcomes).map(of_site).collect())
    }

    fn pass_over_unreadable(&mut self, read: Result<(), LedgerError>) -> Result<(), LedgerError> {
        let Err(LedgerError::Unreadable(why)) = read else { return read };
        tracing::warn!("{why}");
        self.is_whole = false;
        Ok(())
    }
}

/// Which records and orders are wanted. The query and the host are as the operator typed them.
pub struct Wanted {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub query: Option<String>,
    pub host: Option<String>,
    /// With a reason, no order is wanted.
    pub reason: Option<Reason>,
    pub limit: usize,
}

/// The wanted query and host, as one site's layout reads them.
struct Filter {
    query: Option<QueryId>,
    host: Option<String>,
}

impl Filter {
    fn new(wanted: &Wanted, scope: &Scope) -> Result<Self, Error> {
        let read = |text| Subject::read(text, scope, &BTreeSet::new());
        let query = wanted.query.as_deref().map(|text| match read(text) {
            Ok(Subject::Query(query)) => Ok(query),
            Ok(Subject::Prefix(prefix)) => Ok(prefix.query().clone()),
            _ => Err(Error::Usage(format!("--query `{}` is no whole query id: copy it again", Escaped(text)))),
        });
        let host = wanted.host.as_deref().map(|text| match read(text) {
            Ok(Subject::Host(name) | Subject::Unknown(name)) => name,
            _ => unwrapped(text).into(),
        });
        Ok(Self { query: query.transpose()?, host })
    }

    fn fits(&self, query: Option<&QueryId>, host: Option<&str>) -> bool {
        (self.query.is_none() || self.query.as_ref() == query)
            && self.host.as_deref().is_none_or(|name| is_host_named(host, name))
    }
}

#[derive(Default, Serialize)]
pub struct History {
    /// Newest first.
    pub records: Vec<SiteRecord>,
    /// Older records fit too.
    pub more: bool,
    /// Newest first.
    pub orders: Vec<OrderRecord>,
    pub more_orders: bool,
    #[serde(skip)]
    pub is_whole: bool,
}

pub async fn read(stack: &Stack, names: &[SiteName], wanted: &Wanted) -> Result<History, Error> {
    let mut roots = stack.roots_of_all(names).await?;
    // A site's roots share its history.
    roots.dedup_by(|a, b| a.name == b.name);
    let (mut sites, mut refusals) = (Vec::new(), Vec::new());
    for root in &roots {
        match Filter::new(wanted, &root.site.scope) {
            Ok(filter) => sites.push((root, filter)),
            // An id may be of another site's engine.
            Err(refusal) => refusals.push(refusal),
        }
    }
    if sites.is_empty() {
        return Err(refusals.swap_remove(0));
    }

    let mut history = History { is_whole: true, ..History::default() };
    for of_site in each(&sites, |(root, filter)| of_one_site(root, filter, wanted)).await {
        let of_site = of_site?;
        history.records.extend(of_site.records);
        history.is_whole &= of_site.is_whole;
    }
    history.records.sort_by_key(|one| Reverse(one.record.at));
    history.more = history.records.len() > wanted.limit;
    history.records.truncate(wanted.limit);

    if wanted.reason.is_none() {
        let log = log::read(&stack.ledger, names).await;
        history.is_whole &= log.is_whole;
        history.orders = log.records;
        history.orders.retain(|order| {
            wanted.since.is_none_or(|since| since <= order.at)
                && wanted.until.is_none_or(|until| order.at <= until)
                && sites.iter().any(|(_, filter)| filter.fits(order.query.as_ref(), order.host.as_deref()))
        });
        history.more_orders = history.orders.len() > wanted.limit;
        history.orders.truncate(wanted.limit);
    }
    Ok(history)
}

/// At most one record more than the limit, and no order.
async fn of_one_site(root: &StackRoot, filter: &Filter, wanted: &Wanted) -> Result<History, LedgerError> {
    let (mut records, mut of_other_reasons) = (Vec::new(), Vec::new());
    let collect = |record: AuditRecord| {
        if filter.fits(record.query.as_ref(), record.host.as_deref()) {
            if wanted.reason.is_none_or(|reason| record.reason == reason) {
                records.push(record);
            } else if record.act == Act::Unfinished {
                // A delete that a hold stops is unfinished for that reason.
                of_other_reasons.push(record);
            }
        }
        if records.len() > wanted.limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let mut trail = Trail::new(root, wanted.since, wanted.until);
    trail.visit(collect).await?;
    let records = trail.with_outcomes(records, &of_other_reasons).await?;
    Ok(History { records, is_whole: trail.is_whole, ..History::default() })
}
