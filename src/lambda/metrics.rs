//! CloudWatch's embedded metric format: a log line that becomes metrics, at no request of ours.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::alerts::Watch;
use crate::domain::finding::FindingKind;
use crate::domain::heartbeat::Round;
use crate::job::ingest::Ingested;
use crate::job::report::Report;

const NAMESPACE: &str = "ScratchReaper";
/// The two that the alarms watch. Any other is a metric only on request, since each is billed.
pub const SWEEPS: &str = "Sweeps";
const NEW_FINDINGS: &str = "NewFindings";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Metrics(pub Vec<(&'static str, u64)>);

impl Metrics {
    pub fn of_ingest(ingested: &Ingested) -> Self {
        Self(vec![
            ("PrefixesTouched", ingested.prefixes),
            ("EventsIgnored", ingested.ignored),
            ("UnreadableMessages", ingested.unreadable),
        ])
    }

    pub fn of_poll(round: &Round) -> Self {
        Self(vec![("Polls", 1), ("CoordinatorFailures", round.failures.len() as u64)])
    }

    /// A metric is billed for the hours in which it is sent, so there is no zero for the new findings.
    pub fn of_watch(Watch { new_findings, late_sites }: Watch, has_fleet: bool) -> Self {
        let late_sites = has_fleet.then_some(("LateSites", late_sites));
        Self(late_sites.into_iter().chain((new_findings > 0).then_some((NEW_FINDINGS, new_findings))).collect())
    }

    pub fn of_sweep(report: &Report) -> Self {
        let Report { totals, health, findings, .. } = report;
        let (real, dry) = if report.is_dry_run { (0, 1) } else { (1, 0) };
        Self(vec![
            (SWEEPS, 1),
            ("TrackedPrefixes", totals.tracked),
            ("DeletedPrefixes", real * totals.completed),
            ("FreedBytes", real * totals.freed.size.bytes),
            ("WouldFreeBytes", dry * totals.freed.size.bytes),
            (
                "FailedDeletes",
                findings.weight(FindingKind::FailingDeletes).max(findings.weight(FindingKind::SweepError)),
            ),
            ("Backlog", totals.backlog),
            ("CensusComplete", report.is_census_complete().into()),
            ("BlindWhileWriting", findings.weight(FindingKind::CensusIncomplete)),
            ("UnknownActiveWriters", findings.weight(FindingKind::UnknownWriter)),
            ("WrongClusters", findings.weight(FindingKind::WrongCluster)),
            ("OverduePrefixes", findings.weight(FindingKind::Overdue)),
            ("ContradictedVerdicts", health.new_contradictions as u64),
            ("PausedByContradiction", findings.weight(FindingKind::ContradictedVerdict)),
            ("PausedByLimit", findings.weight(FindingKind::DeleteLimit)),
            ("Paused", findings.is_paused().into()),
            ("SilentHosts", health.silent_hosts as u64),
            (
                "UnreadableItems",
                findings.weight(FindingKind::UnreadableRow) + findings.weight(FindingKind::UnreadableHeartbeat),
            ),
        ])
    }

    pub fn values(&self) -> Map<String, Value> {
        self.0.iter().map(|&(name, value)| (name.into(), value.into())).collect()
    }

    /// It has every value, and declares those that are to be metrics.
    pub fn line(&self, stack: &str, has_all_metrics: bool, now: Timestamp) -> Value {
        let unit = |name: &str| if name.ends_with("Bytes") { "Bytes" } else { "Count" };
        let declared = self.0.iter().filter(|(name, _)| has_all_metrics || [SWEEPS, NEW_FINDINGS].contains(name));
        let definitions: Vec<Value> = declared.map(|&(name, _)| json!({"Name": name, "Unit": unit(name)})).collect();
        let mut line = self.values();
        line.insert("Stack".into(), stack.into());
        if !definitions.is_empty() {
            let directive = json!({"Namespace": NAMESPACE, "Dimensions": [["Stack"]], "Metrics": definitions});
            line.insert("_aws".into(), json!({"Timestamp": now.as_millisecond(), "CloudWatchMetrics": [directive]}));
        }
        line.into()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use regex::Regex;

    use super::*;

    #[test]
    fn every_metric_that_the_template_names_is_emitted() {
        let all = [
            Metrics::of_ingest(&Ingested::default()),
            Metrics::of_poll(&Round::default()),
            Metrics::of_sweep(&Report::default()),
            Metrics::of_watch(Watch { new_findings: 1, late_sites: 0 }, true),
        ];
        let emitted: BTreeSet<&str> = all.iter().flat_map(|metrics| &metrics.0).map(|&(name, _)| name).collect();
        let template = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/template.yaml")).unwrap();
        let uses = Regex::new(&format!(r#"Namespace: {NAMESPACE}\s+MetricName: (\w+)|\["(?:{NAMESPACE}|\.)","(\w+)""#))
            .unwrap();
        let named: Vec<&str> = uses.captures_iter(&template).map(|found| found.extract::<1>().1[0]).collect();
        let mentions = Regex::new(&format!(r#"Namespace: {NAMESPACE}|"{NAMESPACE}"|\["\.","\w"#))
            .unwrap()
            .find_iter(&template)
            .count();
        assert!(
            named.len() > 10 && named.len() == mentions,
            "the template names a metric in a way that this test cannot read"
        );
        assert_eq!(named.iter().filter(|name| !emitted.contains(*name)).collect::<Vec<_>>(), Vec::<&&str>::new());
    }

    #[test]
    fn unasked_a_line_has_every_value_and_declares_only_what_an_alarm_watches() {
        let line = |metrics: Metrics| metrics.line("reaper", false, Timestamp::UNIX_EPOCH);
        let sweep = line(Metrics::of_sweep(&Report::default()));
        assert_eq!(sweep["_aws"]["CloudWatchMetrics"][0]["Metrics"], json!([{"Name": "Sweeps", "Unit": "Count"}]));
        assert_eq!(sweep["TrackedPrefixes"], 0);
        assert_eq!(line(Metrics::of_watch(Watch::default(), true)), json!({"LateSites": 0, "Stack": "reaper"}));
    }

    #[test]
    fn a_line_declares_each_of_its_values() {
        let line = Metrics(vec![("FreedBytes", 7)]).line("reaper", true, Timestamp::from_second(2).unwrap());
        let directive = json!({"Namespace": "ScratchReaper", "Dimensions": [["Stack"]], "Metrics": [{"Name": "FreedBytes", "Unit": "Bytes"}]});
        assert_eq!(
            line,
            json!({"FreedBytes": 7, "Stack": "reaper", "_aws": {"Timestamp": 2000, "CloudWatchMetrics": [directive]}})
        );
    }
}
