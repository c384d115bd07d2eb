//! The functions' settings, from the environment that the template gives them.

use std::time::Duration;

use crate::domain::BadInput;
use crate::domain::allowance::parse_size;
use crate::domain::prefix::Root;
use crate::domain::settings::Timeouts;
use crate::domain::text::Text;
use crate::domain::time::parse_duration;
use crate::engine::registry::Engine;
use crate::job::stored_site::Deployment;
use crate::site::{Choices, Mode, Options, Site, check_bucket};
use crate::web::Access;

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
    pub site: Site,
    pub deployment: Deployment,
    pub secret: Option<String>,
    pub allow_hosts: Vec<String>,
}

/// A template parameter, and the end of its variable's name.
#[derive(Clone, Copy)]
struct Setting(&'static str, &'static str);

struct Reader<F>(F);

impl<F: Fn(&str) -> Option<String>> Reader<F> {
    /// An empty value is no value.
    fn text(&self, variable: &str) -> Option<String> {
        self.0(&format!("SCRATCH_REAPER_{variable}"))
            .map(|value| value.trim().to_owned())
            .filter(|value| !value.is_empty())
    }

    fn optional<T>(
        &self,
        setting: Setting,
        parse: impl FnOnce(&str) -> Result<T, BadInput>,
    ) -> Result<Option<T>, BadInput> {
        self.text(setting.1).map(|value| parse(&value)).transpose().map_err(|cause| setting.refuse(&cause.0))
    }

    fn required<T>(&self, setting: Setting, parse: impl FnOnce(&str) -> Result<T, BadInput>) -> Result<T, BadInput> {
        self.optional(setting, parse)?.ok_or_else(|| setting.refuse("it is not set"))
    }

    fn duration(&self, setting: Setting, default: Duration) -> Result<Duration, BadInput> {
        Ok(self.optional(setting, parse_duration)?.unwrap_or(default))
    }
}

impl Setting {
    fn refuse(self, cause: &str) -> BadInput {
        BadInput(format!("bad setting {} (SCRATCH_REAPER_{}): {cause}", self.0, self.1))
    }
}

fn one_of<T: Copy>(choices: &[(&str, T)]) -> impl Fn(&str) -> Result<T, BadInput> {
    move |value| {
        let names = || choices.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(", ");
        let chosen = choices.iter().find(|&&(name, _)| name == value);
        chosen
            .map(|&(_, choice)| choice)
            .ok_or_else(|| BadInput(format!("`{}` is not one of {}", Text(value), names())))
    }
}

const BOOLEANS: &[(&str, bool)] = &[("true", true), ("false", false)];

impl Config {
    /// `variable` looks an environment variable up. Every function checks every setting.
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Self, BadInput> {
        let env = Reader(variable);
        let functions = [("ingest", Function::Ingest), ("poll", Function::Poll), ("sweep", Function::Sweep)];
        let function = env.required(Setting("of the function's job", "FUNCTION"), one_of(&functions))?;
        let table = env.required(Setting("TableName", "TABLE"), |name| Ok(name.to_owned()))?;

        let engine =
            env.optional(Setting("Engine", "ENGINE"), Engine::named)?.map_or_else(|| Engine::named("impala"), Ok)?;
        let engine = env.optional(Setting("Layout", "LAYOUT"), |regex| engine.with_layout(regex))?.unwrap_or(engine);
        let layout = env.text("LAYOUT");
        let with_files = |files: &str| engine.with_keys(layout.as_deref(), Some(files));
        let engine = env.optional(Setting("Files", "FILES"), with_files)?.unwrap_or(engine);
        let bucket = env.required(Setting("ScratchBucket", "BUCKET"), |name| {
            Root::s3(name, "any").and_then(|_| check_bucket(name)).map(|()| name.to_owned())
        })?;
        let path = format!("{}/{}", env.text("PATH").unwrap_or_default(), engine.subdirectory.unwrap_or_default());
        let root = Root::s3(&bucket, &path).map_err(|cause| Setting("ScratchPath", "PATH").refuse(&cause.0))?;
        engine.check_root(&root).map_err(|cause| Setting("Layout", "LAYOUT").refuse(&cause.to_string()))?;

        let coordinators = env.optional(Setting("Coordinators", "COORDINATORS"), |list| {
            let addresses: Vec<String> =
                list.split(',').map(str::trim).filter(|url| !url.is_empty()).map(Into::into).collect();
            engine.connect(&addresses, &Access::default()).map(|_| addresses)
        })?;
        let allow_hosts = env.optional(Setting("AllowHosts", "ALLOW_HOSTS"), |list| {
            Access::default().allow_hosts(&[list]).map(|_| list.to_owned())
        })?;

        let defaults = Timeouts::default();
        let never_or_duration =
            |value: &str| (!value.eq_ignore_ascii_case("never")).then(|| parse_duration(value)).transpose();
        let timeouts = Timeouts {
            query_grace: env.duration(Setting("QueryGrace", "QUERY_GRACE"), defaults.query_grace)?,
            host_timeout: env.duration(Setting("HostTimeout", "HOST_TIMEOUT"), defaults.host_timeout)?,
            orphan_age: env.duration(Setting("OrphanAge", "ORPHAN_AGE"), defaults.orphan_age)?,
            cluster_timeout: env
                .optional(Setting("ClusterTimeout", "CLUSTER_TIMEOUT"), never_or_duration)?
                .unwrap_or(defaults.cluster_timeout),
        };
        let private_scratch = env.optional(Setting("PrivateScratch", "PRIVATE_SCRATCH"), one_of(BOOLEANS))?;

        let defaults = Options::default();
        let rate = |value: &str| {
            value
                .parse()
                .map_err(|_| BadInput(format!("`{}` is no whole number of keys a second; 0 is unlimited", Text(value))))
        };
        let options = Options {
            mode: env
                .optional(Setting("Mode", "MODE"), one_of(&[("dry-run", Mode::DryRun), ("delete", Mode::Delete)]))?
                .unwrap_or(defaults.mode),
            max_delete_rate: env
                .optional(Setting("MaxDeleteRate", "MAX_DELETE_RATE"), rate)?
                .unwrap_or(defaults.max_delete_rate),
            max_delete_bytes: env.optional(Setting("MaxDeleteBytes", "MAX_DELETE_BYTES"), parse_size)?,
            scan_interval: env.duration(Setting("ScanInterval", "SCAN_INTERVAL"), defaults.scan_interval)?,
            ..defaults
        };

        let routes = ["eventbridge", "notification", "none"].map(|route| (route, route));
        let keep_versions = env.optional(Setting("KeepVersions", "KEEP_VERSIONS"), one_of(BOOLEANS))?.unwrap_or(false);
        let deployment = Deployment {
            name: env.text("STACK").unwrap_or_else(|| table.clone()),
            events: env.optional(Setting("Events", "EVENTS"), one_of(&routes))?.unwrap_or(routes[0].0).into(),
            queue_arn: env.text("QUEUE_ARN"),
            queue_url: env.text("QUEUE_URL"),
            dead_letter_url: env.text("DEAD_LETTER_URL"),
        };
        let choices =
            Choices { other_roots: Vec::new(), coordinators, timeouts, private_scratch, options, keep_versions };
        Ok(Self {
            function,
            table,
            site: Site::new(&engine, root, choices),
            deployment,
            secret: env.text("SECRET"),
            allow_hosts: allow_hosts.into_iter().collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::settings::Settings;

    fn read(changes: &[(&str, &str)]) -> Result<Config, BadInput> {
        let base = [("FUNCTION", "sweep"), ("TABLE", "t"), ("BUCKET", "lake")];
        Config::read(|name| {
            let name = name.strip_prefix("SCRATCH_REAPER_")?;
            changes.iter().chain(&base).find(|(known, _)| *known == name).map(|(_, value)| value.to_string())
        })
    }

    #[test]
    fn with_only_a_bucket_it_is_a_dry_run_of_impala_at_the_defaults() {
        let config = read(&[("MODE", ""), ("PATH", "")]).unwrap();
        assert_eq!(config.site.scope.root.url(), "s3://lake/impala-scratch/");
        assert_eq!((config.site.settings, config.site.options.mode), (Settings::default(), Mode::DryRun));
    }

    #[test]
    fn settings_are_read_as_the_template_passes_them() {
        let changes = [
            ("PATH", "/a/b/"),
            ("CLUSTER_TIMEOUT", "never"),
            ("COORDINATORS", "c1, http://c2:25000/"),
            ("QUERY_GRACE", "1s"),
        ];
        let config = read(&changes).unwrap();
        assert_eq!(config.site.scope.root.path(), "a/b/impala-scratch/");
        assert_eq!(
            (config.site.settings.timeouts.cluster_timeout, config.site.settings.timeouts.query_grace.as_secs()),
            (None, 1)
        );
        assert!(config.site.settings.polled && config.site.coordinators.unwrap().len() == 2);
    }

    #[test]
    fn doris_needs_a_layout_whose_files_may_be_named() {
        let doris = [("ENGINE", "doris"), ("PATH", "spill"), ("LAYOUT", "(?<query>[^/]+)/"), ("FILES", "[0-9]+")];
        assert!(read(&doris[..2]).unwrap_err().0.starts_with("bad setting Layout"));
        let config = read(&doris).unwrap();
        assert_eq!(["7", "x"].map(|rest| config.site.scope.layout.fits("q/", rest)), [true, false]);
        assert_eq!(
            (config.site.engine.files_pattern.as_deref(), config.site.settings.engine.lists_omit_queries),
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
            ("LAYOUT", "(?<query>[^/]+)/", "top of bucket"),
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
            ("EVENTS", "sns", "Events"),
        ];
        for (variable, value, named) in cases {
            let message = read(&[(variable, value)]).unwrap_err().0;
            assert!(message.contains(named), "{variable}={value}: {message}");
        }
    }
}
