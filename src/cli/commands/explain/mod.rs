//! `explain`: the verdicts on a query, host or key, now and in the audit trail.

use std::ops::ControlFlow;

use jiff::Timestamp;
use serde::Serialize;

use super::history::{self, SiteRecord};
use crate::cli::exit::Status;
use crate::cli::flags::stack::StackArgs;
use crate::cli::output::show;
use crate::domain::audit::{AuditRecord, Reason};
use crate::domain::error::Error;
use crate::domain::id::QueryId;
use crate::domain::row::Size;
use crate::domain::rules::decide;
use crate::domain::time::{DAY, before};
use crate::domain::verdict::Verdict;
use crate::ledger::order::OrderRecord;
use crate::site::Mode;
use crate::site::name::SiteName;
use crate::stack::root::{Snapshot, StackRoot};
use crate::stack::subject::{Subject, looks_like_an_id, no_such};
use crate::stack::{Stack, each};

mod orders;
mod outlook;
mod page;

/// `history` has the rest.
const MOST_RECORDS: usize = 1000;
/// No record of a query is looked for further than this many days before the oldest write that is known of it.
const LONGEST_QUERY: u32 = 7;

#[derive(clap::Args)]
pub struct Args {
    /// A query id, a host, a prefix or a key, as the web UI, a log or the S3 console shows it
    subject: String,

    #[command(flatten)]
    stack: StackArgs,
}

#[derive(Serialize)]
struct Explanation {
    site: SiteName,
    at: Timestamp,
    mode: Mode,
    /// `query`, `host`, `daemon`, `prefix` or `foreign`.
    kind: &'static str,
    name: String,
    /// What is known of the subject itself, in sentences.
    notes: Vec<String>,
    prefixes: Vec<Current>,
    /// Newest first.
    records: Vec<SiteRecord>,
    /// Older records fit too.
    more: bool,
    /// Those that name the subject or cover its scratch, and the pause that is in force. Newest first.
    orders: Vec<OrderRecord>,
    /// The same for further sites or roots that know the subject.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    others: Vec<Explanation>,
    #[serde(skip)]
    bucket: String,
    /// The stack knows nothing of the subject here.
    #[serde(skip)]
    is_blank: bool,
}

/// A prefix that is still in the table.
#[derive(Serialize)]
struct Current {
    prefix: String,
    query: QueryId,
    host: Option<String>,
    action: &'static str,
    reason: Reason,
    rule: u8,
    evidence: String,
    /// When time alone changes the verdict.
    due: Option<Timestamp>,
    /// What happens next, in a sentence.
    outlook: String,
    last_write: Timestamp,
    /// As of the last listing, if there was one.
    size: Option<Size>,
}

impl Subject {
    /// An Impala daemon's id looks like a query's, so an id is tried as both.
    fn covers(&self, key: &str, query: Option<&QueryId>, host: Option<&str>, daemon: Option<&str>) -> bool {
        match self {
            Self::Query(id) => query == Some(id) || daemon == Some(id.as_str()),
            Self::Host(name) => host.is_some_and(|host| host.eq_ignore_ascii_case(name)),
            Self::Prefix(prefix) => key == prefix.key(),
            Self::Foreign(_) => false,
            Self::Unknown(word) => daemon == Some(word),
        }
    }
}

pub async fn run(args: Args) -> Result<Status, Error> {
    let stack = Stack::open(&args.stack).await?;
    let names = stack.chosen_ever(args.stack.site.as_ref());
    let roots = stack.roots_of_all(&names).await?;
    let snapshots = each(&roots, StackRoot::snapshot).await.into_iter().collect::<Result<Vec<_>, _>>()?;
    let all: Vec<_> = roots.iter().zip(&snapshots).collect();
    // Reading every site's whole history is the last resort.
    let mut likely: Vec<_> =
        all.iter().copied().filter(|(root, snapshot)| is_here(&args.subject, root, snapshot)).collect();
    if likely.is_empty() {
        likely = all;
    }
    let (mut found, mut status, mut refusals) = (Vec::<Explanation>::new(), Status::Done, Vec::new());
    for explained in each(&likely, |(root, snapshot)| explain(&args.subject, root, snapshot)).await {
        match explained {
            Ok(Ok((mut explanation, one))) => {
                // A site's roots share its history.
                let same_site = || found.iter().filter(|other| other.site == explanation.site);
                explanation.records.retain(|_| same_site().next().is_none());
                explanation.orders.retain(|order| same_site().all(|other| !other.orders.contains(order)));
                found.push(explanation);
                status = status.max(one);
            }
            Ok(Err(refusal)) => refusals.push(refusal),
            Err(error) => return Err(error),
        }
    }
    found.sort_by_key(|explanation| explanation.is_blank);
    let mut found = found.into_iter();
    let Some(mut first) = found.next() else { return Err(refusals.swap_remove(0)) };
    if first.is_blank && roots.len() > 1 && args.stack.site.is_none() {
        first.notes = vec!["No site knows it.".into()];
    }
    first.others = found.filter(|other| !other.is_blank).collect();
    show(&first, args.stack.json)?;
    Ok(status)
}

/// Whether the word is a key under this root, or a query or host that is known here now.
fn is_here(word: &str, root: &StackRoot, snapshot: &Snapshot) -> bool {
    let has = |key: &str| snapshot.verdicts.iter().any(|verdict| verdict.row().prefix.key() == key);
    match Subject::read(word, &root.site.scope, &snapshot.hosts()) {
        Ok(Subject::Query(query)) => snapshot.knows(&query, root),
        Ok(Subject::Host(host)) => snapshot.hosts().contains(host.as_str()),
        Ok(Subject::Prefix(prefix)) => has(prefix.key()),
        _ => false,
    }
}

/// The inner error says that the word names nothing under this root.
async fn explain(
    word: &str,
    stack: &StackRoot,
    snapshot: &Snapshot,
) -> Result<Result<(Explanation, Status), Error>, Error> {
    let subject = match Subject::read(word, &stack.site.scope, &snapshot.hosts()) {
        Ok(subject) => subject,
        Err(refusal) => return Ok(Err(refusal.into())),
    };
    let is_covered = |verdict: &&Verdict| {
        let prefix = &verdict.row().prefix;
        subject.covers(prefix.key(), Some(prefix.query()), snapshot.host_of(verdict), prefix.daemon())
    };
    let verdicts: Vec<&Verdict> = snapshot.verdicts.iter().filter(is_covered).collect();
    let (mut records, status) = match &subject {
        Subject::Foreign(_) => (Vec::new(), Status::Done),
        Subject::Unknown(word) if looks_like_an_id(word) => (Vec::new(), Status::Done),
        _ => records_of(&subject, stack, verdicts.iter().map(|verdict| verdict.row().last_write).min()).await?,
    };
    let inherited = &snapshot.facts.controls.inherited;
    let holders = if inherited.is_empty() { [stack.name.clone()].into() } else { stack.ledger.holders().await? };
    let (mut given, of_orders) = crate::cli::flags::reason::read(&stack.ledger, &Vec::from_iter(holders)).await;
    given.retain(|order| order.site.as_ref().is_none_or(|site| *site == stack.name) || orders::began(order, inherited));
    let status = status.max(of_orders);
    let is_about = |order: &OrderRecord| orders::is_about(order, &subject, &verdicts, snapshot);
    let is_unknown = verdicts.is_empty() && records.is_empty() && !given.iter().any(is_about);
    given.retain(|order| is_about(order) || !verdicts.is_empty() && orders::is_pause_in_force(order, snapshot));
    let daemons = verdicts.iter().map(|v| v.row().prefix.daemon()).chain(records.iter().map(|r| r.daemon.as_deref()));
    let is_daemon = |name: &str| daemons.into_iter().any(|daemon| daemon == Some(name));
    let (kind, name) = match &subject {
        Subject::Query(id) => (if is_daemon(id.as_str()) { "daemon" } else { "query" }, id.as_str()),
        Subject::Host(host) => ("host", host.as_str()),
        Subject::Prefix(prefix) => ("prefix", prefix.key()),
        Subject::Foreign(key) => ("foreign", key.as_str()),
        Subject::Unknown(word) if is_unknown => {
            let queries = snapshot.verdicts.iter().map(|verdict| verdict.row().prefix.query().as_str());
            let why = no_such(word, queries.chain(snapshot.hosts()));
            return Ok(Err(Error::Failed(format!("{why}: give a whole id, a host as the keys spell it, or a key"))));
        }
        Subject::Unknown(word) => (if is_daemon(word) { "daemon" } else { "host" }, word.as_str()),
    };
    let more = records.len() > MOST_RECORDS;
    records.truncate(MOST_RECORDS);
    let (records, of_ends) = history::with_outcomes(stack, records, &[], None).await?;
    let status = status.max(of_ends);
    let explanation = Explanation {
        site: stack.name.clone(),
        others: Vec::new(),
        is_blank: is_unknown && kind != "foreign" && !is_here(word, stack, snapshot),
        at: snapshot.now,
        mode: stack.site.options.mode,
        kind,
        name: name.into(),
        notes: if kind == "daemon" { Vec::new() } else { outlook::notes(&subject, stack, snapshot) },
        prefixes: current(&verdicts, stack, snapshot),
        records,
        more,
        orders: given,
        bucket: stack.bucket().into(),
    };
    Ok(Ok((explanation, status)))
}

async fn records_of(
    subject: &Subject,
    stack: &StackRoot,
    mut oldest_write: Option<Timestamp>,
) -> Result<(Vec<AuditRecord>, Status), Error> {
    let is_of_one_query = matches!(subject, Subject::Query(_) | Subject::Prefix(_));
    let mut records = Vec::new();
    let collect = |record: AuditRecord| {
        let too_old = oldest_write.is_some_and(|write| record.at < before(write, LONGEST_QUERY * DAY));
        if records.len() > MOST_RECORDS || is_of_one_query && too_old {
            return ControlFlow::Break(());
        }
        // A host that left long ago is known only from its records.
        if subject.covers(&record.prefix, record.query.as_ref(), record.host.as_deref(), record.daemon.as_deref())
            || matches!(subject, Subject::Unknown(word) if history::is_host_named(record.host.as_deref(), word))
        {
            oldest_write = Some(oldest_write.map_or(record.last_write, |write| write.min(record.last_write)));
            records.push(record);
        }
        ControlFlow::Continue(())
    };
    let status = history::read(stack, [None, None], collect).await?;
    Ok((records, status))
}

fn current(verdicts: &[&Verdict], stack: &StackRoot, snapshot: &Snapshot) -> Vec<Current> {
    let mut facts = snapshot.facts.clone();
    (facts.controls.pause, facts.controls.holds) = (None, Vec::new());
    let rows = verdicts.iter().map(|verdict| verdict.row().clone());
    let unheld = decide(&facts, &stack.site.scope.root, &stack.site.settings, snapshot.now, rows);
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
            outlook: outlook::next(verdict, unheld.reason(), stack, snapshot),
            last_write: row.last_write,
            size: row.notes.size,
        }
    };
    verdicts.iter().zip(&unheld).map(describe).collect()
}
