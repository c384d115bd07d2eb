//! Settings as text, from a stack's parameters or from a sites file, and the one reading of them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::allowed_roots::AllowedRoots;
use super::{Choices, Mode, Options, Site, check_bucket};
use crate::domain::BadInput;
use crate::domain::allowance::parse_size;
use crate::domain::prefix::Root;
use crate::domain::settings::Timeouts;
use crate::domain::text::Escaped;
use crate::domain::time::parse_duration;
use crate::engine::registry::Engine;
use crate::web::Access;

/// What says which keys are scratch. They belong together, so they are inherited only together.
pub const OF_KEYS: [&str; 4] = ["engine", "layout", "files", "private_scratch"];
/// What a site takes from its stack unless it says otherwise.
pub const TUNING: [&str; 9] = [
    "query_grace",
    "host_timeout",
    "orphan_age",
    "cluster_timeout",
    "scan_interval",
    "max_delete_rate",
    "max_delete_bytes",
    "keep_versions",
    "sleeps",
];
/// What a site never takes from its stack.
pub const OWN: [&str; 3] = ["coordinators", "mode", "allow_hosts"];
pub const OF_A_STACK: [&str; 5] = ["scratch_bucket", "scratch_path", "scratch_roots", "coordinator_secret", "events"];

/// By the template's names, in snake case. An empty value is no value.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameters(BTreeMap<String, String>);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("bad setting {key}: {cause}")]
pub struct BadSetting {
    pub key: &'static str,
    pub cause: BadInput,
}

/// `query_grace` as the template spells it: `QueryGrace`.
pub fn in_template(key: &str) -> String {
    key.split('_').flat_map(|word| word.split_at_checked(1)).map(|(first, rest)| first.to_uppercase() + rest).collect()
}

pub fn one_of<T: Copy>(choices: &[(&str, T)]) -> impl Fn(&str) -> Result<T, BadInput> {
    move |value| {
        let names = || choices.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(", ");
        let chosen = choices.iter().find(|&&(name, _)| name == value);
        chosen
            .map(|&(_, choice)| choice)
            .ok_or_else(|| BadInput(format!("`{}` is not one of {}", Escaped(value), names())))
    }
}

impl Parameters {
    /// `look_up` gets each key that a stack has.
    pub fn of_stack(look_up: impl Fn(&str) -> Option<String>) -> Self {
        let mut all = Self::default();
        for key in [&OF_KEYS[..], &TUNING, &OWN, &OF_A_STACK].concat() {
            all.set(key, &look_up(key).unwrap_or_default());
        }
        all
    }

    pub fn set(&mut self, key: &str, value: &str) {
        match value.trim() {
            "" => drop(self.0.remove(key)),
            value => drop(self.0.insert(key.into(), value.into())),
        }
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn only(&self, keys: &[&str]) -> Self {
        Self(self.0.clone().into_iter().filter(|(key, _)| keys.contains(&key.as_str())).collect())
    }

    /// These, and the `outer` ones where these say nothing. Another engine's layout is left out, and another layout's files.
    pub fn over(&self, outer: &Self) -> Self {
        let outer_engine = outer.text("engine").unwrap_or("impala");
        let left_out: &[&str] = match self.text("engine").is_some_and(|own| !own.eq_ignore_ascii_case(outer_engine)) {
            true => &OF_KEYS,
            false if self.text("layout").is_some() => &["files", "private_scratch"],
            false => &[],
        };
        let inherited = outer.0.clone().into_iter().filter(|(key, _)| !left_out.contains(&key.as_str()));
        Self(inherited.chain(self.0.clone()).collect())
    }

    pub fn read<T>(
        &self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, BadInput>,
    ) -> Result<Option<T>, BadSetting> {
        self.text(key).map(parse).transpose().map_err(|cause| BadSetting { key, cause })
    }

    pub fn engine(&self) -> Result<Engine, BadSetting> {
        let named = Engine::named(self.text("engine").unwrap_or("impala"));
        let engine = named.map_err(|cause| BadSetting { key: "engine", cause })?;
        let layout = self.text("layout");
        engine.with_keys(layout, self.text("files")).map_err(|cause| {
            let is_layouts = layout.is_some_and(|layout| engine.with_layout(layout).is_err());
            BadSetting { key: if is_layouts { "layout" } else { "files" }, cause }
        })
    }

    pub fn bound(&self) -> Result<AllowedRoots, BadSetting> {
        Ok(self.read("scratch_roots", AllowedRoots::parse)?.unwrap_or_default())
    }

    /// All but the roots.
    pub fn choices(&self, engine: &Engine) -> Result<Choices, BadSetting> {
        let coordinators = self.read("coordinators", |list| {
            let addresses: Vec<String> =
                list.split(',').map(str::trim).filter(|url| !url.is_empty()).map(Into::into).collect();
            engine.connect(&addresses, &Access::default()).map(|_| addresses)
        })?;
        self.read("allow_hosts", |list| Access::default().allow_hosts(&[list]))?;
        let flag = |key| self.read(key, one_of(&[("true", true), ("false", false)]));
        let duration = |key, default| Ok(self.read(key, parse_duration)?.unwrap_or(default));
        let never_or_duration =
            |value: &str| (!value.eq_ignore_ascii_case("never")).then(|| parse_duration(value)).transpose();
        let rate = |value: &str| {
            let why = |_| BadInput(format!("`{}` is no whole number of keys a second; 0 is unlimited", Escaped(value)));
            value.parse().map_err(why)
        };
        let modes = [("dry-run", Mode::DryRun), ("delete", Mode::Delete)];
        let Choices { timeouts, options, .. } = Choices::default();
        Ok(Choices {
            other_roots: Vec::new(),
            coordinators,
            timeouts: Timeouts {
                query_grace: duration("query_grace", timeouts.query_grace)?,
                host_timeout: duration("host_timeout", timeouts.host_timeout)?,
                orphan_age: duration("orphan_age", timeouts.orphan_age)?,
                cluster_timeout: self.read("cluster_timeout", never_or_duration)?.unwrap_or(timeouts.cluster_timeout),
            },
            private_scratch: flag("private_scratch")?,
            options: Options {
                mode: self.read("mode", one_of(&modes))?.unwrap_or(options.mode),
                max_delete_rate: self.read("max_delete_rate", rate)?.unwrap_or(options.max_delete_rate),
                max_delete_bytes: self.read("max_delete_bytes", parse_size)?,
                scan_interval: duration("scan_interval", options.scan_interval)?,
                sleeps: flag("sleeps")?.unwrap_or(false),
                ..options
            },
            keep_versions: flag("keep_versions")?.unwrap_or(false),
        })
    }

    /// The site `default`, if a stack's parameters describe one. Every setting is checked in either case.
    pub fn default_site(&self) -> Result<Option<Site>, BadSetting> {
        let (engine, bound) = (self.engine()?, self.bound()?);
        let mut choices = self.choices(&engine)?;
        let Some(bucket) = self.text("scratch_bucket") else {
            let cause = BadInput("it is not set: set it, or ScratchRoots".into());
            return if bound.is_empty() { Err(BadSetting { key: "scratch_bucket", cause }) } else { Ok(None) };
        };
        self.read("scratch_bucket", |name| Root::s3(name, "any").and_then(|_| check_bucket(name)))?;
        let path = [self.text("scratch_path"), engine.subdirectory].map(Option::unwrap_or_default).join("/");
        let root = Root::s3(bucket, &path).map_err(|cause| BadSetting { key: "scratch_path", cause })?;
        let key = if root.is_top() { "scratch_path" } else { "layout" };
        engine.check_root(&root).map_err(|cause| BadSetting { key, cause: BadInput::of(cause) })?;
        choices.options.bucket_rate = if bound.is_empty() { 0 } else { choices.options.max_delete_rate };
        Ok(Some(Site::new(&engine, root, choices)))
    }
}
