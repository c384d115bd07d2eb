//! Reading the audit trail of several sites, and the operator's orders beside it.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

use jiff::Timestamp;

pub use self::outcome::RecordOutcome;
pub use self::trail::{SiteRecord, Trail};
use super::Stack;
use super::orders::log::{self, OrderLog};
use super::root::StackRoot;
use super::subject::{Subject, is_host_named};
use crate::domain::audit::{Act, AuditRecord, Reason};
use crate::domain::error::Error;
use crate::domain::id::QueryId;
use crate::domain::input::unwrapped;
use crate::domain::prefix::Scope;
use crate::domain::text::Escaped;
use crate::ledger::LedgerError;
use crate::ledger::dynamo::Sought;
use crate::parallel::{self, AT_ONCE};
use crate::site::name::SiteName;

mod outcome;
mod trail;

/// About so many records are held at a time, for all sites together, however many are shown.
const MOST_HELD: usize = 4000;
/// Shorter pages would only take more requests.
const FEWEST_IN_A_PAGE: usize = 20;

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

/// One site's records, as far as they have been read.
struct SiteHistory<'a> {
    filter: Filter,
    trail: Trail<'a>,
    /// Newest first.
    unshown: VecDeque<SiteRecord>,
    has_ended: bool,
}

impl<'a> SiteHistory<'a> {
    fn new(root: &'a StackRoot, filter: Filter, wanted: &Wanted, share: usize) -> Self {
        let id = filter.query.as_ref().map(|query| query.as_str().to_owned());
        let host = filter.host.clone().filter(|_| id.is_none());
        // A search must pass over many records, and keeps few.
        let is_search = id.is_some() || host.is_some() || wanted.reason.is_some();
        let sought = Sought { id, host, reason: wanted.reason };
        let mut trail = Trail::new(root, [wanted.since, wanted.until], sought, (!is_search).then_some(share));
        if filter.query.is_some() && wanted.since.is_none() {
            trail = trail.of_one_query(None);
        }
        Self { filter, trail, unshown: VecDeque::new(), has_ended: false }
    }

    /// Reads on until it has a further record to show, or there is none.
    async fn read_on(&mut self, share: usize, reason: Option<Reason>) -> Result<(), LedgerError> {
        let has_reason = |record: &AuditRecord| reason.is_none_or(|reason| record.reason == reason);
        // A delete that a hold stops is unfinished for that reason, which bears on the outcome of one that is shown.
        let fits = |record: &AuditRecord| {
            self.filter.fits(record.query.as_ref(), record.host.as_deref())
                && (has_reason(record) || record.act == Act::Unfinished)
        };
        let known = self.unshown.len();
        while self.unshown.len() == known && !self.has_ended {
            let records = self.trail.next(share, fits).await?;
            self.has_ended = records.len() < share;
            self.unshown.extend(records.into_iter().filter(|one| has_reason(&one.record)));
        }
        Ok(())
    }
}

/// The wanted records of several sites, newest first.
pub struct History<'a> {
    wanted: &'a Wanted,
    sites: Vec<SiteHistory<'a>>,
    /// How many records each site reads ahead.
    share: usize,
    /// How many more may be shown.
    left: usize,
    /// Older records fit too. It is known once all have been given.
    pub more: bool,
}

impl<'a> History<'a> {
    /// `roots` are those of the sites, each of which has one history.
    pub fn new(roots: &'a [StackRoot], wanted: &'a Wanted) -> Result<Self, Error> {
        let firsts = Vec::from_iter(roots.chunk_by(|a, b| a.name == b.name).flat_map(|of_site| of_site.first()));
        let share = (wanted.limit.saturating_add(1).min(MOST_HELD) / firsts.len().max(1)).max(FEWEST_IN_A_PAGE);
        let (mut sites, mut refusals) = (Vec::new(), Vec::new());
        for root in firsts {
            match Filter::new(wanted, &root.site.scope) {
                Ok(filter) => sites.push(SiteHistory::new(root, filter, wanted, share)),
                // An id may be of another site's engine.
                Err(refusal) => refusals.push(refusal),
            }
        }
        if sites.is_empty() {
            return Err(refusals.swap_remove(0));
        }
        Ok(Self { wanted, sites, share, left: wanted.limit, more: false })
    }

    /// The next records, a few thousand at a time. There are none at the end.
    pub async fn next(&mut self) -> Result<Vec<SiteRecord>, LedgerError> {
        let mut records = Vec::new();
        while records.len() < MOST_HELD / 2 && !self.more {
            let mut newest = self.newest().await?;
            if newest.is_empty() {
                break;
            }
            self.more = newest.len() > self.left;
            newest.truncate(self.left);
            self.left -= newest.len();
            records.append(&mut newest);
        }
        Ok(records)
    }

    /// Those than which no site can have a newer one unread.
    async fn newest(&mut self) -> Result<Vec<SiteRecord>, LedgerError> {
        let is_short = |site: &&mut SiteHistory| site.unshown.len() < self.share.div_ceil(2);
        let reads = self.sites.iter_mut().filter(is_short).map(|site| site.read_on(self.share, self.wanted.reason));
        parallel::try_all(AT_ONCE, reads).await?;
        let unfinished = self.sites.iter().filter(|site| !site.has_ended);
        let horizon = unfinished.filter_map(|site| site.unshown.back()).map(|one| one.record.at).max();
        let mut records = Vec::new();
        for SiteHistory { unshown, .. } in &mut self.sites {
            records.extend(unshown.drain(..unshown.partition_point(|one| Some(one.record.at) >= horizon)));
        }
        records.sort_by_key(|one| Reverse(one.record.at));
        Ok(records)
    }

    /// As far as it has been read.
    pub fn is_whole(&self) -> bool {
        self.sites.iter().all(|site| site.trail.is_whole)
    }

    /// All that fit, whatever the limit.
    pub async fn orders(&self, stack: &Stack, names: &[SiteName]) -> OrderLog {
        let Wanted { since, until, reason: None, .. } = *self.wanted else {
            return OrderLog { records: Vec::new(), is_whole: true };
        };
        let mut log = log::read(&stack.ledger, names).await;
        log.records.retain(|order| {
            since.is_none_or(|since| since <= order.at)
                && until.is_none_or(|until| order.at <= until)
                && self.sites.iter().any(|site| site.filter.fits(order.query.as_ref(), order.host.as_deref()))
        });
        log
    }
}
