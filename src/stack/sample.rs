//! A look at a cluster, its bucket and the start of its root, before there is a stack to poll and scan them.

use std::time::Duration;

use aws_config::{Region, SdkConfig};
use jiff::Timestamp;

use super::notifications::Notifications;
use crate::aws::{Fault, s3_client};
use crate::domain::facts::Facts;
use crate::domain::heartbeat::Round;
use crate::domain::prefix::{Root, Scope};
use crate::domain::row::Row;
use crate::domain::settings::Settings;
use crate::engine::registry::Engine;
use crate::engine::{Cluster, Question};
use crate::job::clock::SystemClock;
use crate::job::poll::Poller;
use crate::job::scan::{self, sample::Sample};
use crate::ledger::memory::MemoryLedger;
use crate::site::Description;
use crate::store::StoreError;
use crate::store::s3::{S3Store, Versions};

/// For `init`. The cluster and the bucket may well be out of this machine's reach, and the stack checks them again.
const PATIENCE: Duration = Duration::from_secs(8);

/// The start of the root's listing.
pub async fn sample(aws: &SdkConfig, engine: &Engine, root: &Root) -> Result<Sample, StoreError> {
    let store = S3Store::new(&s3_client(aws), root.bucket().unwrap_or_default(), Versions::Keep);
    let site = Description::default().site(engine, root.clone(), &[]);
    Box::pin(scan::sample::sample(&site, &store, &SystemClock)).await
}

/// Those of a stack with the template's defaults that polls this engine, before its root is known too.
pub fn polled_settings(engine: &Engine, scope: Option<&Scope>) -> Settings {
    let settings = scope.map(|scope| Description::default().site(engine, scope.root.clone(), &[]).settings);
    Settings { polled: true, ..settings.unwrap_or_default() }
}

/// One round, as the stack's first poll would take it.
pub async fn ask_once(
    cluster: &dyn Cluster,
    engine: &Engine,
    scope: Option<&Scope>,
    question: Question,
) -> (Round, Facts, Settings) {
    let (roots, settings) = (Vec::from_iter(scope.map(|scope| &scope.root)), polled_settings(engine, scope));
    let poller = Poller { cluster, engine: engine.name, roots: &roots, settings: &settings, clock: &SystemClock };
    // A ledger in memory does not fail.
    let (round, liveness) = poller.ask(question, &MemoryLedger::default()).await.unwrap_or_default();
    (round, Facts { liveness, read_at: Timestamp::now(), ..Facts::default() }, settings)
}

/// Adds scratch under the root, which may prove the cluster.
pub fn note_sample(facts: &mut Facts, root: &Root, rows: &[Row], settings: &Settings) {
    facts.writes = facts.liveness.note_rows(&[(root, rows)], None, facts.read_at, &facts.controls, settings);
}

/// What shows that the cluster spills to another root. A member's own keys under this one outweigh its settings.
pub async fn other_cluster(cluster: &dyn Cluster, engine: &Engine, root: &Root) -> Option<String> {
    let scope = Scope { root: root.clone(), layout: engine.layout.clone() };
    let asked = ask_once(cluster, engine, Some(&scope), Question::default());
    let (_, mut facts, settings) = tokio::time::timeout(PATIENCE, asked).await.ok()?;
    let doubt = |facts: &Facts| {
        facts.census(root, &settings, facts.read_at).clusters().iter().find(|one| one.is_contradicted())?.doubt(root)
    };
    doubt(&facts)?;
    if let Ok(Sample { found, .. }) = sample(&crate::aws::config().await, engine, root).await {
        note_sample(&mut facts, root, &found.rows, &settings);
    }
    doubt(&facts)
}

/// What a bucket says of itself.
#[derive(Default)]
pub struct BucketSetup {
    /// Why its events cannot take the cheaper route, a notification.
    pub obstacle: Option<String>,
    /// The bucket's, if it has answered there.
    pub region: Option<String>,
    /// It is not the region of this machine's settings.
    pub is_elsewhere: bool,
}

impl BucketSetup {
    /// `init` also works without AWS, so nothing here fails. The stack's keys begin with the `key_prefixes`.
    pub async fn read(bucket: &str, key_prefixes: &[&str]) -> Self {
        let unknown = |why: &str| {
            format!("it is unknown whether the bucket allows Events=notification, which costs less ({why})")
        };
        let read = tokio::time::timeout(PATIENCE, async {
            let aws = crate::aws::config().await;
            let elsewhere = other_region(&aws, bucket).await;
            let there = aws.to_builder().region(elsewhere.clone().or(aws.region().cloned())).build();
            let notifications = Notifications::read(&s3_client(&there), bucket).await;
            let region = there.region().filter(|_| notifications.is_ok() || elsewhere.is_some());
            let obstacle = match notifications {
                Ok(notifications) => {
                    let other =
                        notifications.entries().find(|entry| key_prefixes.iter().any(|path| entry.overlaps(path)));
                    other.map(|other| format!("the notification `{}` overlaps the root", other.id))
                }
                Err(error) => Some(unknown(&error.to_string())),
            };
            Self { obstacle, region: region.map(ToString::to_string), is_elsewhere: elsewhere.is_some() }
        });
        let late = |_| Self { obstacle: Some(unknown("the bucket did not answer in time")), ..Self::default() };
        read.await.unwrap_or_else(late)
    }
}

/// Even a refusal names it.
async fn other_region(aws: &SdkConfig, bucket: &str) -> Option<Region> {
    let named = match s3_client(aws).head_bucket().bucket(bucket).send().await {
        Ok(answer) => answer.bucket_region,
        Err(error) => Fault::of(&error).region,
    };
    let is_name = |name: &String| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    named.filter(is_name).map(Region::new).filter(|named| Some(named) != aws.region())
}
