//! The functions' settings, from the environment that the template gives them.

use std::sync::OnceLock;

use crate::domain::BadInput;
use crate::domain::controls::Roots;
use crate::job::journal::Journal;
use crate::ledger::{Ledger, LedgerError};
use crate::site::Site;
use crate::site::fleet::{Fleet, Sites, how_to_confirm};
use crate::site::name::SiteName;
use crate::site::parameters::{BadSetting, Parameters, in_template, one_of};
use crate::site::stored::Queues;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Function {
    Ingest,
    Poll,
    Sweep,
}

#[derive(Debug, Clone)]
pub struct Config {
    pub function: Function,
    pub table: String,
    pub parameters: Parameters,
    /// The site `default`.
    pub site: Option<Site>,
    pub queues: Queues,
    /// The URLs of the queues that take the stored sites' polls and sweeps.
    pub work_queues: Vec<String>,
    /// The ARNs of the SNS topics that get the alerts.
    pub topics: Vec<String>,
    /// Every number of the log becomes a metric, and not only those that the alarms watch.
    pub has_all_metrics: bool,
    /// Set once `site` needs no confirmation. It holds for this process, whose environment cannot change.
    confirmed: OnceLock<()>,
}

/// The end of a parameter's variable.
fn variable_of(key: &str) -> String {
    match key {
        "scratch_bucket" => "BUCKET".into(),
        "scratch_path" => "PATH".into(),
        "coordinator_secret" => "SECRET".into(),
        _ => key.to_uppercase(),
    }
}

fn refuse(name: &str, variable: &str, cause: &BadInput) -> BadInput {
    BadInput(format!("bad setting {name} (SCRATCH_REAPER_{variable}): {cause}"))
}

impl Config {
    /// `variable` looks an environment variable up. Every function checks every setting.
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Self, BadInput> {
        let text = |name: &str| {
            let value = variable(&format!("SCRATCH_REAPER_{name}"))?;
            Some(value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let functions = [("ingest", Function::Ingest), ("poll", Function::Poll), ("sweep", Function::Sweep)];
        let function = one_of(&functions)(&text("FUNCTION").unwrap_or_default())
            .map_err(|cause| refuse("of the function's job", "FUNCTION", &cause))?;
        let table = text("TABLE").ok_or_else(|| refuse("TableName", "TABLE", &BadInput("it is not set".into())))?;

        let parameters = Parameters::of_stack(|key| text(&variable_of(key)));
        let named = |BadSetting { key, cause }| refuse(&in_template(key), &variable_of(key), &cause);
        let routes = ["eventbridge", "notification", "none"].map(|route| (route, route));
        let queues = Queues {
            name: text("STACK").unwrap_or_else(|| table.clone()),
            events: parameters.read("events", one_of(&routes)).map_err(named)?.unwrap_or(routes[0].0).into(),
            queue_arn: text("QUEUE_ARN"),
            queue_url: text("QUEUE_URL"),
            dead_letter_url: text("DEAD_LETTER_URL"),
        };
        let work_queues = ["POLL_QUEUE_URL", "SWEEP_QUEUE_URL"].into_iter().filter_map(text).collect();
        let topics = ["ALARM_TOPIC", "EMAIL_TOPIC"].into_iter().filter_map(text).collect();
        let has_all_metrics =
            one_of(&[("false", false), ("true", true)])(text("METRICS").as_deref().unwrap_or("false"))
                .map_err(|cause| refuse("Metrics", "METRICS", &cause))?;
        let fleet = Fleet::new(parameters.clone(), Sites::default()).map_err(named)?;
        let site = fleet.open(&SiteName::default()).transpose().map_err(named)?;
        Ok(Self {
            function,
            table,
            parameters,
            site,
            queues,
            work_queues,
            topics,
            has_all_metrics,
            confirmed: OnceLock::new(),
        })
    }

    /// Makes the site `default` a dry run if other keys count as scratch than in its last sweep, or if it begins on a root
    /// that another site has had. `sites apply` does the same for the other sites. A sweep with `Mode=dry-run` ends that.
    pub async fn keep_dry_until_confirmed(&self, site: &mut Site, ledger: &impl Ledger) -> Result<(), LedgerError> {
        if site.is_dry_run() || self.confirmed.get().is_some() {
            return Ok(());
        }
        let is_confirmed = match ledger.load::<Journal>().await?.value.site {
            Some(last) => last.confirms(site),
            None => {
                let roots = Roots::from([site.scope.root.clone()]);
                ledger.load::<Sites>().await?.value.ever_on(&roots).next().is_none()
            }
        };
        if is_confirmed {
            self.confirmed.get_or_init(|| ());
        } else {
            let fix = how_to_confirm(&SiteName::default(), site);
            tracing::warn!("a dry run for now, because the root, Engine, Layout or Files has changed: {fix}");
            site.await_confirmation();
        }
        Ok(())
    }

    /// Whether it may have sites besides `default`.
    pub fn has_fleet(&self) -> bool {
        self.parameters.text("scratch_roots").is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::settings::Settings;
    use crate::site::Mode;

    fn read(changes: &[(&str, &str)]) -> Result<Config, BadInput> {
        let base = [("FUNCTION", "sweep"), ("TABLE", "t"), ("BUCKET", "lake")];
        Config::read(|name| {
            let name = name.strip_prefix("SCRATCH_REAPER_")?;
            changes.iter().chain(&base).find(|(known, _)| *known == name).map(|(_, value)| value.to_string())
        })
    }

    #[test]
    fn with_only_a_bucket_it_is_a_dry_run_of_impala_at_the_defaults() {
        let site = read(&[("MODE", ""), ("PATH", "")]).unwrap().site.unwrap();
        assert_eq!(site.scope.root.url(), "s3://lake/impala-scratch/");
        assert_eq!((site.settings, site.options.mode), (Settings::default(), Mode::DryRun));
    }

    #[test]
    fn settings_are_read_as_the_template_passes_them() {
        let changes = [
            ("PATH", "/a/b/"),
            ("CLUSTER_TIMEOUT", "never"),
            ("COORDINATORS", "c1, http://c2:25000/"),
            ("QUERY_GRACE", "1s"),
        ];
        let site = read(&changes).unwrap().site.unwrap();
        assert_eq!(site.scope.root.path(), "a/b/impala-scratch/");
        assert_eq!((site.settings.timeouts.cluster_timeout, site.settings.timeouts.query_grace.as_secs()), (None, 1));
        assert!(site.settings.polled && site.coordinators.unwrap().len() == 2);
    }

    #[test]
    fn doris_needs_a_layout_whose_files_may_be_named() {
        let doris = [("ENGINE", "doris"), ("PATH", "spill"), ("LAYOUT", "(?<query>[^/]+)/"), ("FILES", "[0-9]+")];
        assert!(read(&doris[..2]).unwrap_err().0.starts_with("bad setting Layout"));
        let site = read(&doris).unwrap().site.unwrap();
        assert_eq!(["7", "x"].map(|rest| site.scope.layout.fits("q/", rest)), [true, false]);
        assert_eq!(
            (site.engine.files_pattern.as_deref(), site.settings.engine.lists_omit_queries),
            (Some("[0-9]+"), true)
        );
    }

    #[test]
    fn a_bad_setting_is_named() {
        let cases = [
            ("FUNCTION", "reap", "SCRATCH_REAPER_FUNCTION"),
            ("TABLE", "", "TableName"),
            ("BUCKET", "s3://lake", "ScratchBucket"),
            ("PATH", "a/../b", "ScratchPath"),
            ("BUCKET", "spill-hrzrlukc5m36ft7okagglf3gmwluquse1b-s3alias", "access point"),
            ("ENGINE", "hive", "Engine"),
            ("LAYOUT", "(?<query>.*)", "Layout"),
            ("LAYOUT", "(?<query>[^/]+)/", "ScratchPath"),
            ("FILES", "[0-9]+", "Files"),
            ("COORDINATORS", "ftp://c1", "Coordinators"),
            ("MODE", "Delete!", "Mode"),
            ("QUERY_GRACE", "5", "QueryGrace"),
            ("HOST_TIMEOUT", "0m", "HostTimeout"),
            ("ORPHAN_AGE", "never", "OrphanAge"),
            ("CLUSTER_TIMEOUT", "off", "ClusterTimeout"),
            ("SCAN_INTERVAL", "-1h", "ScanInterval"),
            ("MAX_DELETE_RATE", "-1", "MaxDeleteRate"),
            ("MAX_DELETE_BYTES", "0", "MaxDeleteBytes"),
            ("KEEP_VERSIONS", "yes", "KeepVersions"),
            ("PRIVATE_SCRATCH", "1", "PrivateScratch"),
            ("BUCKET", "", "or ScratchRoots"),
            ("SCRATCH_ROOTS", "lake", "ScratchRoots"),
            ("EVENTS", "sns", "Events"),
            ("METRICS", "yes", "Metrics"),
        ];
        for (variable, value, named) in cases {
            let message = read(&[(variable, value)]).unwrap_err().0;
            assert!(message.contains(named), "{variable}={value}: {message}");
        }
    }
}
