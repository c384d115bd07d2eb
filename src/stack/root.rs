//! One root of a deployed site, as the table describes it.

use std::collections::{BTreeMap, BTreeSet};

use aws_config::SdkConfig;
use jiff::Timestamp;

use super::subject::no_such;
use crate::domain::facts::{Facts, Scan};
use crate::domain::holds::HoldIndex;
use crate::domain::id::QueryId;
use crate::domain::liveness::Census;
use crate::domain::rules::decide;
use crate::domain::verdict::Verdict;
use crate::job::clock::SystemClock;
use crate::job::condemned::Condemned;
use crate::job::journal::Journal;
use crate::job::orders::review_site;
use crate::ledger::dynamo::DynamoLedger;
use crate::ledger::{Ledger, LedgerError};
use crate::parallel::{self, AT_ONCE};
use crate::site::Site;
use crate::site::commands::Commands;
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
    pub queues: Queues,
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
    for of_site in parallel::all(AT_ONCE, sites.iter().map(|roots| snapshots_of_site(roots))).await {
        all.extend(of_site?);
    }
    Ok(all)
}

pub async fn snapshots_of_site(roots: &[StackRoot]) -> Result<Vec<Snapshot>, LedgerError> {
    let opened = Vec::from_iter(roots.iter().map(|root| (root.site.clone(), root.ledger.clone())));
    let scan = Scan::of_all(roots.iter().map(|root| root.journal.scan));
    let condemned = parallel::try_all(AT_ONCE, roots.iter().map(|root| root.ledger.load::<Condemned>()));
    let (reviewed, condemned) = futures::try_join!(review_site(&opened, scan, &SystemClock), condemned)?;
    let mut all = Vec::new();
    for ((root, (facts, rows)), condemned) in roots.iter().zip(reviewed).zip(condemned) {
        let now = facts.read_at;
        let verdicts = decide(&facts, &root.site.scope.root, &root.site.settings, now, rows.rows);
        all.push(Snapshot { now, facts, verdicts, unreadable: rows.unreadable, condemned: condemned.value });
    }
    Ok(all)
}

impl StackRoot {
    pub fn commands(&self) -> Commands {
        self.site.commands(&self.name)
    }

    pub fn bucket(&self) -> &str {
        self.site.scope.root.bucket().unwrap_or_default()
    }

    pub fn census<'a>(&'a self, snapshot: &'a Snapshot) -> Census<'a> {
        snapshot.facts.census(&self.site.scope.root, &self.site.settings, snapshot.now)
    }
}

impl Snapshot {
    pub fn host_of<'a>(&'a self, verdict: &'a Verdict) -> Option<&'a str> {
        self.facts.liveness.host_of(&verdict.row().prefix)
    }

    pub fn holds(&self) -> HoldIndex<'_> {
        HoldIndex::new(&self.facts.controls, self.now)
    }

    /// Whether it has scratch here, or is running.
    pub fn knows(&self, query: &QueryId, root: &StackRoot) -> bool {
        self.verdicts.iter().any(|verdict| verdict.row().prefix.query() == query)
            || root.census(self).last_lister(query).is_some()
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

    /// Why this word names nothing here, and which query or host may have been meant.
    pub fn no_such(&self, word: &str) -> String {
        let queries = self.verdicts.iter().map(|verdict| verdict.row().prefix.query().as_str());
        no_such(word, queries.chain(self.hosts()))
    }

    /// The writers that no view lists and that have suspended `orphaned`, by host if known, with their last such write.
    pub fn unlisted_writers(&self) -> BTreeMap<&str, Timestamp> {
        self.facts.liveness.unlisted_writers(&self.facts.controls).collect()
    }
}
