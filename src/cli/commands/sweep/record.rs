//! A sweep's report with what it rests on, so that a saved plan explains itself.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::command::without_secrets;
use super::only::Planned;
use super::prepared::Sweep;
use super::storage::RootAdvice;
use crate::domain::audit::Attribution;
use crate::domain::price::{Dollars, Price};
use crate::domain::time::{Age, parse_duration};
use crate::job::report::Report;

#[derive(Serialize)]
pub struct PlanRecord<'a> {
    version: &'static str,
    #[serde(flatten)]
    pub by: Attribution,
    pub evidence: EvidenceGiven<'a>,
    pub settings: SettingsGiven<'a>,
    /// Of what went from S3, or would have.
    pub dollars_a_month: Option<Dollars>,
    /// Only in a plan.
    pub advice: Vec<RootAdvice>,
    /// What the plan that `--only` names has approved.
    pub planned: Option<Planned>,
    #[serde(flatten)]
    pub report: &'a Report,
}

#[derive(Serialize)]
pub struct EvidenceGiven<'a> {
    /// Without logins and tokens.
    pub coordinators: Vec<String>,
    pub running: Option<RunningGiven>,
    pub dead_hosts: &'a BTreeSet<String>,
    pub cluster_stopped: bool,
}

#[derive(Serialize)]
pub struct RunningGiven {
    pub file: String,
    pub saved: Timestamp,
    pub queries: Vec<String>,
}

/// Each as its flag takes it.
#[derive(Serialize)]
pub struct SettingsGiven<'a> {
    pub engine: &'static str,
    layout: Option<&'a str>,
    pub files: Option<&'a str>,
    pub query_grace: String,
    orphan_age: String,
    max_delete_rate: u32,
    max_delete_bytes: Option<u64>,
    keep_versions: bool,
    pub only: Option<String>,
    table: Option<&'a str>,
    pub price: Price,
}

impl<'a> PlanRecord<'a> {
    pub fn new(report: &'a Report, sweep @ Sweep { run, site, claims, .. }: &'a Sweep) -> Self {
        let args = &run.args;
        let name = |path: &Path| path.to_string_lossy().into_owned();
        let running = args.running.as_deref().zip(claims.running.as_ref()).map(|(path, list)| RunningGiven {
            file: name(path),
            saved: list.saved,
            queries: list.queries.iter().map(|query| query.as_str().into()).collect(),
        });
        Self {
            version: env!("CARGO_PKG_VERSION"),
            by: sweep.by(),
            evidence: EvidenceGiven {
                coordinators: site.coordinators.iter().flatten().map(|address| without_secrets(address)).collect(),
                running,
                dead_hosts: &claims.dead_hosts,
                cluster_stopped: claims.cluster_stopped,
            },
            settings: SettingsGiven {
                engine: site.engine.name,
                layout: site.engine.layout_pattern.as_deref(),
                files: site.engine.files_pattern.as_deref(),
                query_grace: exactly(site.settings.timeouts.query_grace),
                orphan_age: exactly(site.settings.timeouts.orphan_age),
                max_delete_rate: site.options.max_delete_rate,
                max_delete_bytes: site.options.max_delete_bytes,
                keep_versions: site.keep_versions,
                only: args.only.as_deref().map(name),
                table: args.table.as_deref(),
                price: args.price,
            },
            dollars_a_month: sweep.storage.borrow().dollars_a_month(report, args.price),
            advice: sweep.storage.borrow().advice(report, site.engine.name, args.price),
            planned: sweep.only.map(|plan| plan.planned),
            report,
        }
    }
}

/// In seconds, where two units would leave some out.
fn exactly(duration: Duration) -> String {
    let shown = Age(duration).to_string();
    if parse_duration(&shown) == Ok(duration) { shown } else { format!("{}s", duration.as_secs()) }
}
