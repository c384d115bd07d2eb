//! A look at a cluster and at the start of its root, before there is a stack to poll the one and scan the other.

use std::collections::{BTreeMap, VecDeque};

use aws_config::SdkConfig;
use jiff::Timestamp;

use crate::aws::s3_client;
use crate::domain::facts::Facts;
use crate::domain::prefix::{Place, Root, Scope};
use crate::domain::row::Row;
use crate::domain::settings::Settings;
use crate::engine::registry::Engine;
use crate::engine::{Cluster, Question};
use crate::job::clock::SystemClock;
use crate::job::poll::Poller;
use crate::ledger::memory::MemoryLedger;
use crate::site::Description;
use crate::store::s3::{S3Store, Versions};
use crate::store::{Depth, Store, StoreError};

/// A check is no scan: it ends after so many pages, however much there is.
const MOST_PAGES: usize = 20;

/// The start of the root's listing.
pub struct Sample {
    pub rows: Vec<Row>,
    pub foreign: Vec<String>,
    pub is_whole: bool,
}

pub async fn sample(aws: &SdkConfig, scope: &Scope) -> Result<Sample, StoreError> {
    let store = S3Store::new(&s3_client(aws), scope.root.bucket().unwrap_or_default(), Versions::Keep);
    let (mut rows, mut foreign) = (BTreeMap::<String, Row>::new(), Vec::new());
    // At the top of a bucket, only the directories that fit the layout are entered.
    let is_top = scope.root.is_top();
    let depth = if is_top { Depth::Children } else { Depth::All };
    let mut pending = VecDeque::from([(scope.root.path().to_owned(), depth, None)]);
    for _ in 0..MOST_PAGES {
        let Some((path, depth, cursor)) = pending.pop_front() else { break };
        let page = store.list(&path, depth, cursor.as_ref()).await?;
        for entry in page.entries {
            let written = entry.written.unwrap_or_else(Timestamp::now);
            match scope.locate(&entry.key) {
                Place::Prefix(prefix) => {
                    let row = rows.entry(prefix.key().into()).or_insert(Row::new(prefix, written));
                    row.last_write = row.last_write.max(written);
                    if row.notes.unexpected_key.is_none() && !scope.fits(&row.prefix, &entry.key) {
                        row.notes.keep_for(entry.key.into());
                    }
                }
                Place::Foreign if !is_top => foreign.push(entry.key),
                _ => {}
            }
        }
        let scratch = page.directories.into_iter().filter(|directory| scope.prefix_of(directory).is_some());
        pending.extend(scratch.map(|directory| (directory, Depth::All, None)));
        pending.extend(page.next.map(|next| (path, depth, Some(next))));
    }
    Ok(Sample { rows: rows.into_values().collect(), foreign, is_whole: pending.is_empty() })
}

/// Those of a stack with the template's defaults that polls this engine, before its root is known too.
pub fn polled_settings(engine: &Engine, scope: Option<&Scope>) -> Settings {
    let settings = scope.map(|scope| Description::default().site(engine, scope.root.clone(), &[]).settings);
    Settings { polled: true, ..settings.unwrap_or_default() }
}

/// One round, as the stack's first poll would take it.
pub async fn ask_once(cluster: &dyn Cluster, engine: &Engine, scope: Option<&Scope>) -> (Facts, Settings) {
    let (roots, settings) = (Vec::from_iter(scope.map(|scope| &scope.root)), polled_settings(engine, scope));
    let poller = Poller { cluster, engine: engine.name, roots: &roots, settings: &settings, clock: &SystemClock };
    // A ledger in memory does not fail.
    let (_, liveness) = poller.ask(Question::default(), &MemoryLedger::default()).await.unwrap_or_default();
    (Facts { liveness, read_at: Timestamp::now(), ..Facts::default() }, settings)
}

/// Adds scratch under the root, which may prove the cluster.
pub fn note_sample(facts: &mut Facts, root: &Root, rows: &[Row], settings: &Settings) {
    facts.writes = facts.liveness.note_rows(&[(root, rows)], None, facts.read_at, &facts.controls, settings);
}
