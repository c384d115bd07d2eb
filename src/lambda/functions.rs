//! The three handlers. They wire the jobs to AWS and log what happened.

use std::sync::{Arc, OnceLock};

use aws_config::SdkConfig;
use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use jiff::Timestamp;
use tokio::sync::Mutex;
use tracing::{info, warn};

use super::config::Config;
use super::connections::Connections;
use super::noted::Noted;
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
use crate::parallel::{self, AT_ONCE};
use crate::site::Site;
use crate::site::commands::command;
use crate::site::fleet::{Fleet, Sites};
use crate::site::name::SiteName;
use crate::site::parameters::BadSetting;
use crate::store::s3::{Requests, S3Store, Versions};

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

/// Where a site is described.
enum Origin {
    /// The stack's own, which need no read of the table.
    Parameters,
    SitesFile(Sites),
}

pub struct Functions {
    pub config: Config,
    pub clock: Arc<dyn Clock>,
    pub(super) aws: SdkConfig,
    pub(super) ledger: DynamoLedger,
    s3: OnceLock<aws_sdk_s3::Client>,
    connections: Mutex<Connections>,
    written: Written,
    pub(super) noted: Noted,
}

impl Functions {
    /// It makes no request.
    pub fn new(config: Config, aws: SdkConfig, clock: Arc<dyn Clock>) -> Self {
        let ledger = DynamoLedger::new(dynamo_client(&aws), &config.table);
        let connections = Mutex::new(Connections::new(config.parameters.clone(), aws.clone()));
        Self {
            config,
            clock,
            aws,
            ledger,
            s3: OnceLock::new(),
            connections,
            written: Written::default(),
            noted: Noted::default(),
        }
    }

    /// The sites as they are now.
    pub(super) async fn fleet(&self) -> Result<Fleet, FunctionError> {
        let sites = if self.config.has_fleet() { self.ledger.load().await?.value } else { Sites::default() };
        Ok(Fleet::new(self.config.parameters.clone(), sites)?)
    }

    pub async fn ingest(&self, event: &SqsEvent) -> (SqsBatchResponse, Ingested) {
        let bodies: Vec<&str> =
            event.records.iter().map(|message| message.body.as_deref().unwrap_or_default()).collect();
        let ingested = match self.fleet().await {
            Ok(fleet) => {
                let roots = self.every_root(&fleet);
                let roots: Vec<_> = roots.iter().map(|(site, ledger)| (&site.scope, ledger)).collect();
                let ingested = ingest(&bodies, &roots, &self.written, self.clock.now()).await;
                let log = async |(&index, &events): (&usize, &u64)| {
                    roots[index].1.log_changes(events, self.clock.now()).await
                };
                parallel::all(AT_ONCE, ingested.events.iter().map(log)).await;
                for (index, canary) in &ingested.canaries {
                    // Its message does not fail, or it would end among the dead letters.
                    if let Err(error) = roots[*index].1.note_canary(canary, self.clock.now()).await {
                        warn!("a canary's event came, and is not recorded: {error}");
                    }
                }
                self.note_unclaimed(&fleet, &ingested.outside).await;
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
    pub(super) fn every_root(&self, fleet: &Fleet) -> Vec<(Site, DynamoLedger)> {
        if !self.config.has_fleet() {
            return self.config.site.iter().map(|site| (site.clone(), self.ledger.clone())).collect();
        }
        let sites = fleet.names().filter_map(|name| Some(self.ledger.of_roots(name, &fleet.open(name)?.ok()?)));
        sites.flatten().collect()
    }

    /// `None` if the stack has no such site, as when it has been removed meanwhile.
    async fn open(&self, name: &SiteName) -> Result<Option<(Site, Origin)>, FunctionError> {
        if let Some(site) = self.config.site.as_ref().filter(|_| name.is_default()) {
            return Ok(Some((site.clone(), Origin::Parameters)));
        }
        let fleet = self.fleet().await?;
        let site = fleet.open(name).transpose()?;
        Ok(site.map(|site| (site, Origin::SitesFile(fleet.sites))))
    }

    /// `None` for a site that is gone, or whose heartbeats are pushed: the sweeper reads those itself.
    pub async fn poll(&self, name: &SiteName) -> Result<Option<Round>, FunctionError> {
        let Some((site, origin)) = &self.open(name).await? else { return Ok(None) };
        if site.coordinators.is_none() {
            return Ok(None);
        }
        let own = match origin {
            Origin::Parameters => None,
            Origin::SitesFile(sites) => sites.entries.get(name).map(|entry| &entry.parameters),
        };
        let cluster = self.connections.lock().await.open(name, site, own, self.clock.now()).await?;
        let roots = self.ledger.of_roots(name, site);
        let roots: Vec<_> = roots.iter().map(|(site, ledger)| (&site.scope, ledger)).collect();
        let round = poll(&*cluster, &roots, &site.settings, &*self.clock).await?;
        for failure in &round.failures {
            warn!(coordinator = %Escaped(&failure.target), silent = failure.silent, "{}", failure.message());
        }
        Ok(Some(round))
    }

    pub(super) fn s3(&self) -> &aws_sdk_s3::Client {
        self.s3.get_or_init(|| s3_client(&self.aws))
    }

    pub(super) fn store(&self, site: &Site) -> S3Store {
        S3Store::new(self.s3(), site.scope.root.bucket().unwrap_or_default(), Versions::of(site))
    }

    /// A report for each root, or none if the site is gone or another sweeper is at work. No new work starts after `stop_by`.
    pub async fn sweep(&self, name: &SiteName, stop_by: Timestamp) -> Result<Vec<Report>, FunctionError> {
        let Some((mut site, origin)) = self.open(name).await? else { return Ok(Vec::new()) };
        if let Origin::Parameters = origin {
            self.config.keep_dry_until_confirmed(&mut site, &self.ledger).await?;
        }
        let mut roots = self.ledger.of_roots(name, &site);
        if let (Origin::SitesFile(sites), Some((_, first))) = (&origin, roots.first_mut()) {
            *first = first.clone().knowing(sites);
        }
        let (clock, stop) = (&*self.clock, &Stop::at(stop_by));
        let requests = Requests::default();
        let stores: Vec<S3Store> = roots.iter().map(|(site, _)| self.store(site).sharing(&requests)).collect();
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
        warn!(paused, "a condemned query was later listed as running: see {}", command("status"));
    }
}

/// Logs it if it counts towards an alert.
pub(super) fn log_finding(Finding { site, kind, since, cause, fix, weight, .. }: &Finding) {
    if *weight > 0 {
        warn!(site, kind = kind.name(), %since, count = weight, fix, "{cause}");
    }
}
