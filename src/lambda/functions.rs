//! The three handlers. They wire the jobs to AWS and log what happened.

use std::sync::{Arc, OnceLock};

use aws_config::SdkConfig;
use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use jiff::Timestamp;
use tokio::sync::Mutex;
use tracing::{info, warn};

use super::config::Config;
use super::connections::Connections;
use crate::aws::{dynamo_client, s3_client};
use crate::domain::BadInput;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::finding::{Finding, FindingKind};
use crate::domain::heartbeat::Round;
use crate::domain::text::Escaped;
use crate::job::clock::Clock;
use crate::job::ingest::{Ingested, Written, ingest};
use crate::job::poll::poll;
use crate::job::report::Report;
use crate::job::sweep::sweep;
use crate::job::{Reaper, Stop};
use crate::ledger::dynamo::DynamoLedger;
use crate::ledger::{Ledger, LedgerError};
use crate::site::Site;
use crate::site::fleet::{Fleet, Sites};
use crate::site::name::SiteName;
use crate::site::parameters::{BadSetting, Parameters};
use crate::store::s3::{S3Store, Versions};

/// The audit trail has every prefix; the log has the first few of each sweep.
const MOST_LOGGED: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum FunctionError {
    #[error(transparent)]
    Table(#[from] LedgerError),
    #[error("CoordinatorSecret: {0}")]
    Secret(#[from] BadInput),
    #[error(transparent)]
    Site(#[from] BadSetting),
    #[error(transparent)]
    Queue(#[from] Diagnostic),
}

pub struct Functions {
    pub config: Config,
    pub clock: Arc<dyn Clock>,
    pub(super) aws: SdkConfig,
    pub(super) ledger: DynamoLedger,
    s3: OnceLock<aws_sdk_s3::Client>,
    connections: Mutex<Connections>,
    written: Written,
}

impl Functions {
    /// It makes no request.
    pub fn new(config: Config, aws: SdkConfig, clock: Arc<dyn Clock>) -> Self {
        let ledger = DynamoLedger::new(dynamo_client(&aws), &config.table);
        let connections = Mutex::new(Connections::new(config.parameters.clone(), aws.clone()));
        Self { config, clock, aws, ledger, s3: OnceLock::new(), connections, written: Written::default() }
    }

    /// The sites as they are now.
    pub(super) async fn fleet(&self) -> Result<Fleet, FunctionError> {
        let sites = if self.config.has_fleet() { self.ledger.load().await?.value } else { Sites::default() };
        Ok(Fleet::new(self.config.parameters.clone(), sites)?)
    }

    pub async fn ingest(&self, event: &SqsEvent) -> (SqsBatchResponse, Ingested) {
        let bodies: Vec<&str> =
            event.records.iter().map(|message| message.body.as_deref().unwrap_or_default()).collect();
        let ingested = match self.every_root().await {
            Ok(roots) => {
                let roots: Vec<_> = roots.iter().map(|(site, ledger)| (&site.scope, ledger)).collect();
                let ingested = ingest(&bodies, &roots, &self.written, self.clock.now()).await;
                for (index, canary) in &ingested.canaries {
                    // Its message does not fail, or it would end among the dead letters.
                    if let Err(error) = roots[*index].1.note_canary(canary, self.clock.now()).await {
                        warn!("a canary's event came, and is not recorded: {error}");
                    }
                }
                ingested
            }
            Err(error) => Ingested {
                failed: (0..bodies.len()).map(|nth| (nth, error.to_string())).collect(),
                ..Ingested::default()
            },
        };
        let mut response = SqsBatchResponse::default();
        for (nth, (&position, cause)) in ingested.failed.iter().enumerate() {
            // An empty id fails the whole batch, which is right when a message has none.
            let id = event.records[position].message_id.clone().unwrap_or_default();
            if nth < MOST_LOGGED {
                warn!(message_id = %Escaped(&id), "{cause}");
            }
            response.add_failure(id);
        }
        (response, ingested)
    }

    /// A site that cannot be opened is left out. Its sweep says why, and its first scan finds what it missed.
    pub(super) async fn every_root(&self) -> Result<Vec<(Site, DynamoLedger)>, FunctionError> {
        if !self.config.has_fleet() {
            return Ok(self.config.site.iter().map(|site| (site.clone(), self.ledger.clone())).collect());
        }
        let fleet = self.fleet().await?;
        let sites = fleet.names().filter_map(|name| Some(self.ledger.of_roots(name, &fleet.open(name)?.ok()?)));
        Ok(sites.flatten().collect())
    }

    /// Of the site `default`. `None` where heartbeats are pushed: the sweeper reads those itself.
    pub async fn poll(&self) -> Result<Option<Round>, FunctionError> {
        let Some(site) = &self.config.site else { return Ok(None) };
        self.poll_roots(&SiteName::default(), site, None).await
    }

    /// Of a stored site. `None` too if the site has been removed meanwhile.
    pub async fn poll_site(&self, name: &SiteName) -> Result<Option<Round>, FunctionError> {
        let Some((site, own)) = stored_site(&self.fleet().await?, name)? else { return Ok(None) };
        self.poll_roots(name, &site, Some(&own)).await
    }

    async fn poll_roots(
        &self,
        name: &SiteName,
        site: &Site,
        own: Option<&Parameters>,
    ) -> Result<Option<Round>, FunctionError> {
        if site.coordinators.is_none() {
            return Ok(None);
        }
        let cluster = self.connections.lock().await.open(name, site, own, self.clock.now()).await?;
        let roots = self.ledger.of_roots(name, site);
        let roots: Vec<_> = roots.iter().map(|(site, ledger)| (&site.scope, ledger)).collect();
        let round = poll(&*cluster, &roots, &site.settings, &*self.clock).await?;
        for failure in &round.failures {
            warn!(coordinator = %Escaped(&failure.target), silent = failure.silent, "{}", failure.message());
        }
        Ok(Some(round))
    }

    /// Of the site `default`. It starts no new work after `stop_by`. `None` if another sweeper is at work.
    pub async fn sweep(&self, stop_by: Timestamp) -> Result<Option<Report>, FunctionError> {
        let Some(site) = &self.config.site_to_sweep(&self.ledger).await? else { return Ok(None) };
        let name = &SiteName::default();
        Ok(self.sweep_roots(name, self.ledger.of_roots(name, site), stop_by).await?.pop())
    }

    /// Of a stored site: a report for each root, or none if another sweeper is at work.
    pub async fn sweep_site(&self, name: &SiteName, stop_by: Timestamp) -> Result<Vec<Report>, FunctionError> {
        let fleet = self.fleet().await?;
        let Some((site, _)) = stored_site(&fleet, name)? else { return Ok(Vec::new()) };
        let mut roots = self.ledger.of_roots(name, &site);
        if let Some((_, first)) = roots.first_mut() {
            *first = first.clone().knowing(&fleet.sites);
        }
        self.sweep_roots(name, roots, stop_by).await
    }

    pub(super) fn store(&self, site: &Site) -> S3Store {
        let client = self.s3.get_or_init(|| s3_client(&self.aws));
        S3Store::new(client, site.scope.root.bucket().unwrap_or_default(), Versions::of(site))
    }

    async fn sweep_roots(
        &self,
        name: &SiteName,
        roots: Vec<(Site, DynamoLedger)>,
        stop_by: Timestamp,
    ) -> Result<Vec<Report>, FunctionError> {
        let (clock, stop) = (&*self.clock, &Stop::at(stop_by));
        let stores: Vec<S3Store> = roots.iter().map(|(site, _)| self.store(site)).collect();
        let mut reapers = Vec::new();
        for ((site, ledger), store) in roots.iter().zip(&stores) {
            reapers.push(Reaper { site, scope: &site.scope, store, ledger, clock, stop, observer: &() });
        }
        let reports = sweep(name, &reapers, &self.config.queues).await?;
        if reports.is_empty() {
            info!("another sweep is at work");
        }
        for report in &reports {
            log_sweep(report);
        }
        Ok(reports)
    }
}

fn stored_site(fleet: &Fleet, name: &SiteName) -> Result<Option<(Site, Parameters)>, BadSetting> {
    let entry = fleet.entry(name).filter(|_| !fleet.is_first(name));
    Ok(fleet.open(name).transpose()?.zip(entry.map(|entry| entry.parameters.clone())))
}

fn log_sweep(report: &Report) {
    for swept in report.items().map(|item| item.prefix).filter(|swept| swept.outcome.is_freed()).take(MOST_LOGGED) {
        let (verdict, prefix) = (&swept.verdict, &swept.row().prefix);
        info!(
            %prefix,
            query = %prefix.query(),
            reason = verdict.reason().as_str(),
            evidence = %verdict.evidence(),
            objects = swept.deleted.objects,
            bytes = swept.deleted.bytes,
            "{}",
            if report.is_dry_run { "would delete" } else { "deleted" }
        );
    }
    for line in report.warnings.iter().chain(&report.partly_deleted()) {
        warn!("{line}");
    }
    for alike in report.findings.all.chunk_by(|one, other| one.kind == other.kind) {
        for finding in alike.iter().take(MOST_LOGGED) {
            log_finding(finding);
        }
    }
    if let Some(gap) = report.findings.of(FindingKind::CensusIncomplete).next().filter(|gap| gap.weight == 0) {
        info!(kind = gap.kind.name(), since = %gap.since, "{}", gap.cause);
    }
    if report.health.new_contradictions > 0 {
        let paused = report.findings.is_paused();
        warn!(paused, "a condemned query was later listed as running: see `scratch-reaper status`");
    }
}

/// Logs it if it counts towards an alarm.
pub(super) fn log_finding(Finding { site, kind, since, cause, fix, weight, .. }: &Finding) {
    if *weight > 0 {
        warn!(site, kind = kind.name(), %since, count = weight, fix, "{cause}");
    }
}
