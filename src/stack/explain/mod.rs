//! The verdicts on a query, host or key, now and in the audit trail.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use super::Stack;
use super::history::{SiteRecord, Trail};
use super::orders::log::{self, OrderLog};
use super::root::{Snapshot, StackRoot};
use super::search::{Reading, Search};
use super::subject::{Subject, is_host_named, looks_like_an_id};
use crate::domain::audit::{AuditRecord, Reason};
use crate::domain::error::Error;
use crate::domain::id::QueryId;
use crate::domain::row::Size;
use crate::domain::rules::decide;
use crate::domain::verdict::Verdict;
use crate::ledger::LedgerError;
use crate::ledger::dynamo::Sought;
use crate::ledger::order::{OrderKind, OrderRecord};
use crate::parallel::{self, AT_ONCE};
use crate::site::Mode;
use crate::site::commands::Commands;
use crate::site::name::SiteName;

mod outlook;

/// `history` has the rest.
const MOST_RECORDS: usize = 1000;

#[derive(Serialize)]
pub struct Explanation {
    pub site: SiteName,
    pub at: Timestamp,
    pub mode: Mode,
    pub kind: SubjectKind,
    pub name: String,
    /// What is known of the subject itself, in sentences.
    pub notes: Vec<String>,
    pub prefixes: Vec<Current>,
    /// Newest first.
    pub records: Vec<SiteRecord>,
    /// Older records fit too.
    pub more: bool,
    /// Those that name the subject or cover its scratch, and the pause that is in force. Newest first.
    pub orders: Vec<OrderRecord>,
    /// The same for further sites or roots that know the subject.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Explanation>,
    #[serde(skip)]
    pub bucket: String,
    #[serde(skip)]
    pub commands: Commands,
    /// If not, the site has been taken out, so it has a history and no verdicts.
    #[serde(skip)]
    pub is_served: bool,
    /// The stack knows nothing of the subject here.
    #[serde(skip)]
    pub is_blank: bool,
    #[serde(skip)]
    pub is_whole: bool,
}

/// A prefix that is still in the table.
#[derive(Serialize)]
pub struct Current {
    pub prefix: String,
    pub query: QueryId,
    pub host: Option<String>,
    pub action: &'static str,
    pub reason: Reason,
    pub rule: u8,
    pub evidence: String,
    /// When time alone changes the verdict.
    pub due: Option<Timestamp>,
    /// What happens next, in a sentence.
    pub outlook: String,
    pub last_write: Timestamp,
    /// As of the last listing, if there was one.
    pub size: Option<Size>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SubjectKind {
    Query,
    Host,
    Daemon,
    Prefix,
    Foreign,
}

enum Lookup {
    Found(Box<Explanation>),
    /// The word names nothing under this root.
    NotHere(Error),
}

/// In the site that is named, or in all.
pub async fn explain(stack: &Stack, site: Option<&SiteName>, word: &str) -> Result<Explanation, Error> {
    let Search { mut readings, is_whole } = Search::of(stack, &stack.chosen_ever(site), word).await?;
    let is_of_several_sites = readings.len() > 1 && site.is_none();
    // Reading every site's whole history is the last resort.
    if readings.iter().any(Reading::is_known) {
        readings.retain(Reading::is_known);
    }
    let readings = Vec::from_iter(readings.iter().filter_map(Reading::with_subject));
    let (mut found, mut refusals) = (Vec::<Explanation>::new(), Vec::new());
    let sites = readings.chunk_by(|(a, _), (b, _)| a.root.name == b.root.name);
    for lookup in parallel::try_all(AT_ONCE, sites.map(look_up_in_site)).await?.into_iter().flatten() {
        match lookup {
            Lookup::Found(explanation) => found.push(*explanation),
            Lookup::NotHere(refusal) => refusals.push(refusal),
        }
    }
    let is_whole = is_whole && found.iter().all(|explanation| explanation.is_whole);
    found.sort_by_key(|explanation| explanation.is_blank);
    let mut found = found.into_iter();
    let Some(mut first) = found.next() else { return Err(refusals.swap_remove(0)) };
    if first.is_blank && is_of_several_sites {
        first.notes = vec![if is_whole { "No site knows it." } else { "No site that could be read knows it." }.into()];
    }
    Ok(Explanation { others: found.filter(|other| !other.is_blank).collect(), is_whole, ..first })
}

/// What the table remembers of the subject in one site. The site's roots share it, and it is shown once.
struct Past {
    /// Newest first.
    records: Vec<SiteRecord>,
    orders: Vec<OrderRecord>,
    is_whole: bool,
}

async fn look_up_in_site(readings: &[(&Reading, &Subject)]) -> Result<Vec<Lookup>, LedgerError> {
    let Some((Reading { root, snapshot, .. }, _)) = readings.first() else { return Ok(Vec::new()) };
    let ((records, has_all_records), log) = futures::try_join!(records_of(readings), orders_of(root, snapshot))?;
    let mut past = Past { records, orders: log.records, is_whole: has_all_records && log.is_whole };
    Ok(readings.iter().map(|(reading, subject)| look_up(reading, subject, &mut past)).collect())
}

fn verdicts_on<'r>(Reading { snapshot, .. }: &'r Reading, subject: &Subject) -> Vec<&'r Verdict> {
    let is_covered = |verdict: &&Verdict| {
        let prefix = &verdict.row().prefix;
        subject.covers(prefix.key(), Some(prefix.query()), snapshot.host_of(verdict), prefix.daemon())
    };
    snapshot.verdicts.iter().filter(is_covered).collect()
}

/// It takes from the `past` what it shows.
fn look_up(reading: &Reading, subject: &Subject, past: &mut Past) -> Lookup {
    let (Reading { root, snapshot, .. }, verdicts) = (reading, verdicts_on(reading, subject));
    let mut records = Vec::from_iter(past.records.extract_if(.., |one| is_of(&one.record, subject)));
    let owners = Owners::of(&verdicts, snapshot);
    let orders = Vec::from_iter(past.orders.extract_if(.., |order| {
        names(order, subject)
            || owners.are_named_in(order)
            || !verdicts.is_empty() && is_pause_in_force(order, snapshot)
    }));

    let is_unknown = verdicts.is_empty() && records.is_empty() && orders.is_empty();
    let is_daemon = |name: &str| {
        verdicts.iter().any(|verdict| verdict.row().prefix.daemon() == Some(name))
            || records.iter().any(|one| one.record.daemon.as_deref() == Some(name))
    };
    let (kind, name) = match subject {
        Subject::Query(id) if is_daemon(id.as_str()) => (SubjectKind::Daemon, id.as_str()),
        Subject::Query(id) => (SubjectKind::Query, id.as_str()),
        Subject::Prefix(prefix) => (SubjectKind::Prefix, prefix.key()),
        Subject::Foreign(key) => (SubjectKind::Foreign, key.as_str()),
        Subject::Unknown(word) if is_unknown => {
            let why = snapshot.no_such(word);
            let fix = "give a whole id, a host as the keys spell it, or a key";
            return Lookup::NotHere(Error::Failed(format!("{why}: {fix}")));
        }
        Subject::Unknown(word) if is_daemon(word) => (SubjectKind::Daemon, word.as_str()),
        Subject::Host(name) | Subject::Unknown(name) => (SubjectKind::Host, name.as_str()),
    };
    let (notes, prefixes) = match kind {
        _ if !reading.is_served => (vec![outlook::of_former_site(verdicts.len() as u64, root)], Vec::new()),
        SubjectKind::Daemon => (Vec::new(), current(&verdicts, root, snapshot)),
        _ => (outlook::notes(subject, root, snapshot), current(&verdicts, root, snapshot)),
    };
    let more = records.len() > MOST_RECORDS;
    records.truncate(MOST_RECORDS);
    Lookup::Found(Box::new(Explanation {
        site: root.name.clone(),
        at: snapshot.now,
        mode: root.site.options.mode,
        kind,
        name: name.into(),
        notes,
        prefixes,
        records,
        more,
        orders,
        others: Vec::new(),
        bucket: root.bucket().into(),
        commands: root.commands(),
        is_served: reading.is_served,
        is_blank: is_unknown && kind != SubjectKind::Foreign && !reading.is_known(),
        is_whole: past.is_whole,
    }))
}

fn is_of(record: &AuditRecord, subject: &Subject) -> bool {
    // A host that left long ago is known only from its records.
    subject.covers(&record.prefix, record.query.as_ref(), record.host.as_deref(), record.daemon.as_deref())
        || matches!(subject, Subject::Unknown(word) if is_host_named(record.host.as_deref(), word))
}

/// `None` if it can have no record.
fn sought(subject: &Subject) -> Option<Sought> {
    let (id, host) = match subject {
        Subject::Foreign(_) => return None,
        Subject::Unknown(word) if looks_like_an_id(word) => return None,
        Subject::Query(query) => (Some(query.as_str()), None),
        Subject::Prefix(prefix) => (Some(prefix.query().as_str()), None),
        Subject::Host(name) => (None, Some(name)),
        Subject::Unknown(word) => (Some(word.as_str()), Some(word)),
    };
    Some(Sought { id: id.map(Into::into), host: host.cloned(), reason: None })
}

/// One more than is shown, if there are so many. It also says whether all could be read. A word means the same query or
/// host in each root of a site.
async fn records_of(readings: &[(&Reading, &Subject)]) -> Result<(Vec<SiteRecord>, bool), LedgerError> {
    let first = readings.iter().find_map(|(reading, subject)| Some((&reading.root, sought(subject)?)));
    let Some((root, sought)) = first else { return Ok((Vec::new(), true)) };
    let is_of_one_query = sought.host.is_none();
    let mut trail = Trail::new(root, [None, None], sought, None);
    if is_of_one_query {
        let verdicts = readings.iter().flat_map(|(reading, subject)| verdicts_on(reading, subject));
        trail = trail.of_one_query(verdicts.map(|verdict| verdict.row().last_write).min());
    }
    let fits = |record: &AuditRecord| readings.iter().any(|(_, subject)| is_of(record, subject));
    let records = trail.next(MOST_RECORDS + 1, fits).await?;
    Ok((records, trail.is_whole))
}

/// The orders to the site and to the whole stack, and those that began what its roots have inherited.
async fn orders_of(root: &StackRoot, snapshot: &Snapshot) -> Result<OrderLog, LedgerError> {
    let inherited = &snapshot.facts.controls.inherited;
    let holders = if inherited.is_empty() { [root.name.clone()].into() } else { root.ledger.holders().await? };
    let mut log = log::read(&root.ledger, &Vec::from_iter(holders)).await;
    let (holds, pauses) = (inherited.holds.iter().map(|hold| hold.at), inherited.pauses.iter().map(|pause| pause.at));
    let inherited_at = BTreeSet::from_iter(holds.chain(pauses));
    log.records
        .retain(|order| order.site.as_ref().is_none_or(|site| *site == root.name) || inherited_at.contains(&order.at));
    Ok(log)
}

fn names(order: &OrderRecord, subject: &Subject) -> bool {
    match subject {
        Subject::Query(id) => order.query.as_ref() == Some(id),
        Subject::Prefix(prefix) => order.query.as_ref() == Some(prefix.query()),
        Subject::Host(name) | Subject::Unknown(name) => is_host_named(order.host.as_deref(), name),
        Subject::Foreign(_) => false,
    }
}

/// The queries and the hosts of the subject's prefixes.
struct Owners<'a> {
    queries: BTreeSet<&'a QueryId>,
    /// In lower case.
    hosts: BTreeSet<String>,
}

impl<'a> Owners<'a> {
    fn of(verdicts: &[&'a Verdict], snapshot: &Snapshot) -> Self {
        let queries = verdicts.iter().map(|verdict| verdict.row().prefix.query()).collect();
        let hosts = verdicts.iter().filter_map(|verdict| snapshot.host_of(verdict)).map(str::to_ascii_lowercase);
        Self { queries, hosts: hosts.collect() }
    }

    fn are_named_in(&self, order: &OrderRecord) -> bool {
        order.query.as_ref().is_some_and(|query| self.queries.contains(query))
            || order.host.as_ref().is_some_and(|host| self.hosts.contains(&host.to_ascii_lowercase()))
    }
}

/// Whether it is a pause that has not ended. A site's own and the whole stack's each end by themselves.
fn is_pause_in_force(order: &OrderRecord, snapshot: &Snapshot) -> bool {
    let controls = &snapshot.facts.controls;
    let pauses: Vec<_> =
        if order.site.is_some() { controls.own_pauses().collect() } else { controls.stack_pause.iter().collect() };
    order.order == OrderKind::Pause && pauses.iter().any(|pause| order.at >= pause.at)
}

fn current(verdicts: &[&Verdict], root: &StackRoot, snapshot: &Snapshot) -> Vec<Current> {
    let mut facts = snapshot.facts.clone();
    facts.controls.stack_pause = None;
    facts.controls.orders.pauses.clear();
    facts.controls.orders.holds.clear();
    let rows = verdicts.iter().map(|verdict| verdict.row().clone());
    let unheld = decide(&facts, &root.site.scope.root, &root.site.settings, snapshot.now, rows);
    let holds = snapshot.holds();
    let describe = |(verdict, unheld): (&&Verdict, &Verdict)| {
        let (row, reason) = (verdict.row(), verdict.reason());
        Current {
            prefix: row.prefix.key().into(),
            query: row.prefix.query().clone(),
            host: snapshot.host_of(verdict).map(Into::into),
            action: reason.action(),
            reason,
            rule: reason.rule(),
            evidence: outlook::evidence(verdict, snapshot),
            due: verdict.evidence().due(),
            outlook: outlook::next(verdict, unheld.reason(), &holds, root, snapshot),
            last_write: row.last_write,
            size: row.notes.size,
        }
    };
    verdicts.iter().zip(&unheld).map(describe).collect()
}
