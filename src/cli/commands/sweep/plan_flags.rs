//! The flags with which a saved plan was made, beside those of the sweep that carries it out.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::args::Args;
use crate::cli::output::quoted;
use crate::domain::time::{Age, parse_duration};

/// Those that decide what is due. A plan that was cut down may lack any of them.
pub struct PlanFlags {
    pub settings: Option<Settings>,
    pub evidence: Option<Evidence>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    engine: Option<String>,
    layout: Option<String>,
    files: Option<String>,
    query_grace: Option<String>,
    orphan_age: Option<String>,
    keep_versions: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Evidence {
    coordinators: Vec<IgnoredAny>,
    running: Option<IgnoredAny>,
    dead_hosts: BTreeSet<String>,
    cluster_stopped: bool,
}

impl PlanFlags {
    /// Whether the sweep would remove for good what the plan only hides.
    pub fn spares_more_than(&self, args: &Args) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.keep_versions) && !args.keep_versions
    }

    /// The plan's flags that the sweep lacks, or has with another value.
    pub fn missing_from(&self, args: &Args, dead_hosts: &BTreeSet<String>) -> Vec<String> {
        let mut flags = Vec::new();
        if let Some(Settings { engine, layout, files, query_grace, orphan_age, .. }) = &self.settings {
            let own_engine = Some(args.engine.to_ascii_lowercase());
            for (flag, planned, own) in
                [("--engine", engine, &own_engine), ("--layout", layout, &args.layout), ("--files", files, &args.files)]
            {
                if let Some(value) = planned.as_ref().filter(|_| planned != own) {
                    flags.push(format!("{flag} {}", quoted(value)));
                }
            }
            for (flag, planned, own) in
                [("--query-grace", query_grace, args.query_grace), ("--orphan-age", orphan_age, args.orphan_age)]
            {
                if let Some(value) = planned.as_ref().filter(|value| parse_duration(value) != Ok(own)) {
                    flags.push(format!("{flag} {} (this sweep has {})", quoted(value), Age(own)));
                }
            }
        }
        if let Some(evidence) = &self.evidence {
            let sources = [
                ("--coordinator", !evidence.coordinators.is_empty() && args.coordinator.is_empty()),
                ("--running", evidence.running.is_some() && args.running.is_none()),
                ("--cluster-stopped", evidence.cluster_stopped && !args.cluster_stopped),
            ];
            flags.extend(sources.iter().filter(|(_, is_missing)| *is_missing).map(|(flag, _)| (*flag).into()));
            flags
                .extend(evidence.dead_hosts.difference(dead_hosts).map(|host| format!("--dead-host {}", quoted(host))));
        }
        flags
    }
}
