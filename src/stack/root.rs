//! One root of a deployed site, as the table describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use aws_config::SdkConfig;
use futures::future::try_join_all;
use jiff::Timestamp;
use tokio::sync::OnceCell;

use super::each;
use super::subject::Subject;
use crate::domain::BadInput;
use crate::domain::facts::{Facts, Scan};
use crate::domain::id::QueryId;
use crate::domain::liveness::{Census, RECENT};
use crate::domain::overdue::{Bounds, Overdue};
use crate::domain::prefix::Scope;
use crate::domain::row::{Retry, Row};
use crate::domain::rules::decide;
use crate::domain::time::{MINUTE, after, before};
use crate::domain::verdict::{Evidence, Verdict};
use crate::job::clock::SystemClock;
use crate::job::condemned::Condemned;
use crate::job::journal::Journal;
use crate::job::observe::review;
use crate::job::orders::review_site;
use crate::job::phrases::troubles;
use crate::ledger::dynamo::DynamoLedger;
use crate::ledger::{Ledger, LedgerError};
use crate::site::Site;
use crate::site::name::SiteName;
use crate::site::stored::Queues;

pub fn ledger_of(aws: &SdkConfig, table: &str) -> DynamoLedger {
    DynamoLedger::new(crate::aws::dynamo_client(aws), table)
}

pub struct StackRoot {
    pub aws: SdkConfig,
    pub name: SiteName,
    pub ledger: DynamoLedger,
    pub journal: Journal,
    pub site: Site,
    pub deployment: Queues,
    pub queues: Queues,
    /// All the roots of a site that has several. A write in any of them bears on the verdicts here.
    pub siblings: Arc<[Sibling]>,
}

pub struct Sibling {
    scope: Scope,
    ledger: DynamoLedger,
    scan: Option<Scan>,
    /// Read once for all the other roots.
    rows: OnceCell<Vec<Row>>,
}

impl Sibling {
    pub fn of(root: &StackRoot) -> Self {
        Self {
            scope: root.site.scope.clone(),
            ledger: root.ledger.clone(),
            scan: root.journal.scan,
            rows: OnceCell::new(),
        }
    }

    async fn rows(&self) -> Result<&[Row], LedgerError> {
        let read = async || self.ledger.rows(&self.scope).await.map(|rows| rows.rows);
        self.rows.get_or_try_init(read).await.map(Vec::as_slice)
    }
}

/// What the sweeper would decide now, by the sweeper's own function.
pub struct Snapshot {
    pub now: Timestamp,
    pub facts: Facts,
    /// In key order.
    pub verdicts: Vec<Verdict>,
    /// Rows that cannot be read, with the cause.
    pub unreadable: BTreeMap<String, String>,
    pub condemned: Condemned,
}

/// One for each root, in order. The roots must be all those of their sites, since a write in any bears on the others.
pub async fn snapshots(roots: &[StackRoot]) -> Result<Vec<Snapshot>, LedgerError> {
    let sites = Vec::from_iter(roots.chunk_by(|a, b| a.name == b.name));
    let mut all = Vec::new();
    for of_site in each(&sites, |roots| snapshots_of_site(roots)).await {
        all.extend(of_site?);
    }
    Ok(all)
}

async fn snapshots_of_site(roots: &[StackRoot]) -> Result<Vec<Snapshot>, LedgerError> {
    let opened = Vec::from_iter(roots.iter().map(|root| (root.site.clone(), root.ledger.clone())));
    let scan = Scan::of_all(roots.iter().map(|root| root.journal.scan));
    let condemned = try_join_all(roots.iter().map(|root| root.ledger.load::<Condemned>()));
    let (reviewed, condemned) = futures::try_join!(review_site(&opened, scan, &SystemClock), condemned)?;
    let mut all = Vec::new();
    for ((root, (facts, rows)), condemned) in roots.iter().zip(reviewed).zip(condemned) {
        let now = facts.read_at;
        let verdicts = decide(&facts, &root.site.scope.root, &root.site.settings, now, rows.rows);
        all.push(Snapshot { now, facts, verdicts, unreadable: rows.unreadable, condemned: condemned.value });
    }
    Ok(all)
}

/// What an operator's word means under one root.
pub struct Reading {
    pub root: StackRoot,
    pub snapshot: Snapshot,
    /// Or why it can name nothing here.
    pub subject: Result<Subject, BadInput>,
}

impl Reading {
    pub fn new(word: &str, root: StackRoot, snapshot: Snapshot) -> Self {
        Self { subject: Subject::read(word, &root.site.scope, &snapshot.hosts()), root, snapshot }
    }

    /// Whether it is a prefix, a query or a host that is known here now.
    pub fn is_known(&self) -> bool {
        let Self { root, snapshot, subject } = self;
        match subject {
            Ok(Subject::Query(query)) => snapshot.knows(query, root),
            Ok(Subject::Host(host)) => snapshot.hosts().contains(host.as_str()),
            Ok(Subject::Prefix(prefix)) => snapshot.verdicts.iter().any(|one| one.row().prefix.key() == prefix.key()),
            _ => false,
        }
    }
}

impl StackRoot {
    pub fn bucket(&self) -> &str {
        self.site.scope.root.bucket().unwrap_or_default()
    }

    pub async fn snapshot(&self) -> Result<Snapshot, LedgerError> {
        let (rows, condemned) =
            futures::try_join!(self.ledger.rows(&self.site.scope), self.ledger.load::<Condemned>())?;
        let now = Timestamp::now();
        let facts = self.facts(&rows.rows, now).await?;
        let verdicts = decide(&facts, &self.site.scope.root, &self.site.settings, now, rows.rows);
        Ok(Snapshot { now, facts, verdicts, unreadable: rows.unreadable, condemned: condemned.value })
    }

    async fn facts(&self, own: &[Row], now: Timestamp) -> Result<Facts, LedgerError> {
        let others = self.siblings.iter().filter(|other| other.scope.root != self.site.scope.root);
        let theirs = try_join_all(others.clone().map(Sibling::rows)).await?;
        let mut rows = vec![(&self.site.scope.root, own)];
        rows.extend(others.clone().map(|other| &other.scope.root).zip(theirs));
        let scan = Scan::of_all(others.map(|other| other.scan).chain([self.journal.scan]));
        review(&self.ledger, &self.site, &rows, scan, now).await
    }

    pub fn overdue(&self, snapshot: &Snapshot) -> Vec<Overdue> {
        let bounds = Bounds::new(self.census(snapshot), self.site.options.scan_interval);
        self.journal.waits.overdue(&snapshot.verdicts, &bounds)
    }

    /// Nothing answers, not even with an error, and nothing has been written since; so it is with a suspended cluster.
    pub fn is_asleep(&self, Snapshot { now, facts: Facts { liveness, .. }, .. }: &Snapshot) -> bool {
        let (heard, lately) = (liveness.last_heard(), before(*now, RECENT));
        let is_silent = match self.site.settings.polled {
            true => liveness.last_poll() > Some(lately).max(heard) && liveness.failures().iter().all(|one| one.silent),
            false => heard < Some(lately) && self.journal.last_sweep.is_some(),
        };
        let quiet_from = heard.map(|heard| after(heard, MINUTE)).max(Some(before(*now, 5 * MINUTE)));
        is_silent && troubles(liveness, *now).next().is_none() && liveness.last_write() <= quiet_from
    }

    pub fn census<'a>(&'a self, snapshot: &'a Snapshot) -> Census<'a> {
        snapshot.facts.census(&self.site.scope.root, &self.site.settings, snapshot.now)
    }
}

impl Snapshot {
    pub fn host_of<'a>(&'a self, verdict: &'a Verdict) -> Option<&'a str> {
        self.facts.liveness.host_of(&verdict.row().prefix)
    }

    /// Whether it has scratch here, or is running.
    pub fn knows(&self, query: &QueryId, root: &StackRoot) -> bool {
        self.verdicts.iter().any(|verdict| verdict.row().prefix.query() == query)
            || root.census(self).last_lister(query).is_some()
    }

    /// Why a query stays whose state its coordinator does not give, if there is one.
    pub fn unconfirmed(&self) -> Option<String> {
        let verdict = self.verdicts.iter().find(|verdict| matches!(verdict.evidence(), Evidence::Unsure { .. }))?;
        Some(format!("the scratch of {} stays: {}", verdict.row().prefix.query(), verdict.evidence()))
    }

    /// One for each prefix whose delete has failed.
    pub fn retries(&self) -> Vec<&Retry> {
        self.verdicts.iter().filter_map(|verdict| verdict.row().notes.retry.as_deref()).collect()
    }

    /// The prefixes that are not scratch, each with a key that does not fit the layout.
    pub fn unexpected_keys(&self) -> impl Iterator<Item = (&str, &str)> {
        let rows = self.verdicts.iter().map(Verdict::row);
        rows.filter_map(|row| Some((row.prefix.key(), row.notes.unexpected_key.as_deref()?)))
    }

    /// Every host that was lately heard, or has scratch.
    pub fn hosts(&self) -> BTreeSet<&str> {
        let heard = self.facts.liveness.known_hosts().into_iter();
        heard.chain(self.verdicts.iter().filter_map(|verdict| self.host_of(verdict))).collect()
    }

    /// The writers that no view lists and that have suspended `orphaned`, by host if known, with their last such write.
    pub fn unlisted_writers(&self) -> BTreeMap<&str, Timestamp> {
        self.facts.liveness.unlisted_writers(&self.facts.controls).collect()
    }
}
