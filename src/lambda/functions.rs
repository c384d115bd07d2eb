//! The three handlers. They wire the jobs to AWS and log what happened.

use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use jiff::Timestamp;
use tokio::sync::Mutex;
use tracing::{info, warn};

use super::config::Config;
use crate::aws::{Fault, dynamo_client, s3_client};
use crate::clock::Clock;
use crate::domain::BadInput;
use crate::domain::heartbeat::Round;
use crate::domain::text::Text;
use crate::domain::time::{MINUTE, since};
use crate::engine::Cluster;
use crate::job::ingest::{Ingested, ingest};
use crate::job::poll::poll;
use crate::job::{Reaper, Stop};
use crate::ledger::LedgerError;
use crate::ledger::dynamo::DynamoLedger;
use crate::report::Report;
use crate::site::Site;
use crate::store::s3::{S3Store, Versions};
use crate::web::Access;

/// How long a secret is used before it is read again, unless a login is refused first.
const SECRET_LIFE: Duration = Duration::from_secs(5 * MINUTE.as_secs());
/// The audit trail has every prefix; the log has the first few of each sweep.
const MOST_LOGGED: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum FunctionError {
    #[error(transparent)]
    Table(#[from] LedgerError),
    #[error("CoordinatorSecret: {0}")]
    Secret(#[from] BadInput),
}

pub struct Functions {
    pub config: Config,
    pub clock: Arc<dyn Clock>,
    aws: SdkConfig,
    ledger: DynamoLedger,
    s3: std::sync::OnceLock<aws_sdk_s3::Client>,
    connection: Mutex<Option<Connection>>,
}

/// It is kept between rounds, since it holds Kerberos tickets.
struct Connection {
    cluster: Box<dyn Cluster>,
    access: Access,
    /// Of the secret that it was made with, and when that was last found to be current.
    version: Option<String>,
    checked: Timestamp,
}

impl Functions {
    /// It makes no request.
    pub fn new(config: Config, aws: SdkConfig, clock: Arc<dyn Clock>) -> Self {
        let ledger = DynamoLedger::new(dynamo_client(&aws), &config.table);
        Self { config, clock, aws, ledger, s3: Default::default(), connection: Mutex::default() }
    }

    pub async fn ingest(&self, event: &SqsEvent) -> (SqsBatchResponse, Ingested) {
        let bodies: Vec<&str> =
            event.records.iter().map(|message| message.body.as_deref().unwrap_or_default()).collect();
        let ingested = ingest(&bodies, &self.ledger, &self.config.site.scope, self.clock.now()).await;
        let mut response = SqsBatchResponse::default();
        for (nth, (&position, cause)) in ingested.failed.iter().enumerate() {
            // An empty id fails the whole batch, which is right when a message has none.
            let id = event.records[position].message_id.clone().unwrap_or_default();
            if nth < MOST_LOGGED {
                warn!(message_id = %Text(&id), "{cause}");
            }
            response.add_failure(id);
        }
        (response, ingested)
    }

    /// `None` where heartbeats are pushed: the sweeper reads those itself.
    pub async fn poll(&self) -> Result<Option<Round>, FunctionError> {
        let Site { scope, settings, coordinators: Some(coordinators), .. } = &self.config.site else { return Ok(None) };
        let mut kept = self.connection.lock().await;
        let connection = self.connect(coordinators, kept.take()).await?;
        let round = poll(&*kept.insert(connection).cluster, &self.ledger, scope, settings, &*self.clock).await?;
        for failure in &round.failures {
            warn!(coordinator = %Text(&failure.target), silent = failure.silent, "{}", failure.message());
        }
        Ok(Some(round))
    }

    async fn connect(&self, coordinators: &[String], kept: Option<Connection>) -> Result<Connection, BadInput> {
        let Config { site, secret, allow_hosts, .. } = &self.config;
        let now = self.clock.now();
        let kept = match kept.filter(|kept| !kept.access.was_refused()) {
            Some(kept) if secret.is_none() || since(now, kept.checked) < SECRET_LIFE => return Ok(kept),
            kept => kept,
        };
        let (access, version) = match secret {
            None => (Access::default(), None),
            Some(id) => {
                let request = aws_sdk_secretsmanager::Client::new(&self.aws).get_secret_value().secret_id(id);
                let describe = |error| {
                    BadInput::of(Fault::of(&error).diagnose("read the secret", "secretsmanager:GetSecretValue"))
                };
                let value = request.send().await.map_err(describe)?;
                if let Some(kept) = kept.filter(|kept| kept.version.is_some() && kept.version == value.version_id) {
                    return Ok(Connection { checked: now, ..kept });
                }
                let json = value
                    .secret_string()
                    .ok_or_else(|| BadInput("the secret is binary: store it as a JSON string".into()))?;
                (Access::from_secret(json)?, value.version_id)
            }
        };
        let access = access.allow_hosts(allow_hosts)?;
        Ok(Connection { cluster: site.engine.connect(coordinators, &access)?, access, version, checked: now })
    }

    /// Starts no new work after `stop_by`. `None` if another sweeper is at work.
    pub async fn sweep(&self, stop_by: Timestamp) -> Result<Option<Report>, FunctionError> {
        let Config { site: site @ Site { scope, .. }, deployment, .. } = &self.config;
        let store = S3Store::new(
            self.s3.get_or_init(|| s3_client(&self.aws)),
            scope.root.bucket().unwrap_or_default(),
            Versions::of(site),
        );
        let (ledger, clock, stop) = (&self.ledger, &*self.clock, &Stop::at(stop_by));
        let report =
            Reaper { site, scope, store: &store, ledger, clock, stop, observer: &() }.sweep(deployment).await?;
        match &report {
            Some(report) => log_sweep(report),
            None => info!("another sweep is at work"),
        }
        Ok(report)
    }
}

fn log_sweep(report: &Report) {
    for swept in report.items().map(|item| item.prefix).filter(|swept| swept.outcome.is_freed()).take(MOST_LOGGED) {
        let (verdict, prefix) = (&swept.verdict, &swept.row().prefix);
        info!(
            %prefix,
            query = %prefix.query(),
            reason = verdict.reason().as_str(),
            evidence = %verdict.evidence(),
            objects = swept.freed.objects,
            bytes = swept.freed.bytes,
            "{}",
            if report.is_dry_run { "would delete" } else { "deleted" }
        );
    }
    for line in report.errors.values().chain(&report.warnings).chain(report.health.unreadable.iter().take(MOST_LOGGED))
    {
        warn!("{line}");
    }
    if let Some(gap) = report.health.census_gaps.first() {
        info!(gaps = report.health.census_gaps.len(), "the census is incomplete: {gap}");
    }
    for cluster in &report.health.wrong_clusters {
        warn!("{cluster}, so it frees nothing: see `scratch-reaper doctor`");
    }
    for overdue in &report.health.overdue {
        warn!(prefixes = overdue.prefixes, example = %Text(&overdue.example), "scratch is overdue: {}", overdue.missing);
    }
    if report.health.unlisted_writers > 0 {
        warn!(
            "a daemon that is no member keeps writing under the root, so `orphaned` is suspended: see `scratch-reaper status`"
        );
    }
    for overrun in report.roots.iter().filter_map(|root| root.deletes.overrun) {
        warn!("deleting is paused until `scratch-reaper resume`: {overrun}");
    }
    if report.health.new_contradictions > 0 {
        warn!(
            paused = report.health.paused,
            "a condemned query was later listed as running: see `scratch-reaper status`"
        );
    }
}
