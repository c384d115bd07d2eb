//! Settings as text, from a stack's parameters or from a sites file, and the one reading of them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::allowed_roots::AllowedRoots;
use super::{Description, Mode, check_bucket};
use crate::domain::BadInput;
use crate::domain::allowance::parse_size;
use crate::domain::prefix::Root;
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
        if let Some(&(_, choice)) = choices.iter().find(|&&(name, _)| name == value) {
            return Ok(choice);
        }
        let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
        Err(BadInput(format!("`{}` is not one of {}", Escaped(value), names.join(", "))))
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

    /// Of all their values.
    pub fn bytes(&self) -> usize {
        self.0.values().map(String::len).sum()
    }

    pub fn only(&self, keys: &[&str]) -> Self {
        Self(self.0.clone().into_iter().filter(|(key, _)| keys.contains(&key.as_str())).collect())
    }

    /// These, and the `outer` ones where these say nothing. Another engine's layout is left out, and another layout's files.
    pub fn over(&self, outer: &Self) -> Self {
        let left_out: &[&str] = if self.text("engine").is_some() && self.engine_name() != outer.engine_name() {
            &OF_KEYS
        } else if self.text("layout").is_some() {
            &["files", "private_scratch"]
        } else {
            &[]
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

    pub fn engine_name(&self) -> String {
        self.text("engine").unwrap_or("impala").to_ascii_lowercase()
    }

    pub fn says_delete(&self) -> bool {
        self.text("mode") == Some("delete")
    }

    pub fn engine(&self) -> Result<Engine, BadSetting> {
        let engine = self.read("engine", Engine::named)?.unwrap_or_default();
        let layout = self.text("layout");
        engine.with_keys(layout, self.text("files")).map_err(|cause| {
            let is_layouts = layout.is_some_and(|layout| engine.with_layout(layout).is_err());
            BadSetting { key: if is_layouts { "layout" } else { "files" }, cause }
        })
    }

    pub fn allowed_roots(&self) -> Result<AllowedRoots, BadSetting> {
        Ok(self.read("scratch_roots", AllowedRoots::parse)?.unwrap_or_default())
    }

    pub fn coordinators(&self) -> Option<Vec<String>> {
        let addresses = self.text("coordinators")?.split(',').map(str::trim);
        Some(addresses.filter(|address| !address.is_empty()).map(Into::into).collect())
    }

    pub fn description(&self, engine: &Engine) -> Result<Description, BadSetting> {
        let coordinators = self.coordinators();
        if let Some(addresses) = &coordinators {
            engine.connect(addresses, &Access::default()).map_err(|cause| BadSetting { key: "coordinators", cause })?;
        }
        self.read("allow_hosts", |list| Access::default().allow_hosts(&[list]))?;
        let flag = one_of(&[("true", true), ("false", false)]);
        Ok(Description {
            coordinators,
            query_grace: self.read("query_grace", parse_duration)?,
            host_timeout: self.read("host_timeout", parse_duration)?,
            orphan_age: self.read("orphan_age", parse_duration)?,
            cluster_timeout: self.read("cluster_timeout", duration_or_never)?,
            private_scratch: self.read("private_scratch", &flag)?,
            mode: self.read("mode", one_of(&[("dry-run", Mode::DryRun), ("delete", Mode::Delete)]))?,
            max_delete_rate: self.read("max_delete_rate", rate)?,
            max_delete_bytes: self.read("max_delete_bytes", parse_size)?,
            scan_interval: self.read("scan_interval", parse_duration)?,
            sleeps: self.read("sleeps", &flag)?,
            keep_versions: self.read("keep_versions", &flag)?,
        })
    }

    /// The one that a stack's `ScratchBucket` and `ScratchPath` name, if it has them.
    pub fn root(&self, engine: &Engine) -> Result<Option<Root>, BadSetting> {
        let Some(bucket) = self.text("scratch_bucket") else { return Ok(None) };
        self.read("scratch_bucket", |name| Root::s3(name, "any").and_then(|_| check_bucket(name)))?;
        let path = [self.text("scratch_path"), engine.subdirectory].map(Option::unwrap_or_default).join("/");
        let root = Root::s3(bucket, &path).map_err(|cause| BadSetting { key: "scratch_path", cause })?;
        let key = if root.is_top() { "scratch_path" } else { "layout" };
        engine.check_root(&root).map_err(|cause| BadSetting { key, cause: BadInput::of(cause) })?;
        Ok(Some(root))
    }
}

fn duration_or_never(text: &str) -> Result<Option<Duration>, BadInput> {
    if text.eq_ignore_ascii_case("never") { Ok(None) } else { parse_duration(text).map(Some) }
}

fn rate(text: &str) -> Result<u32, BadInput> {
    let refuse = |_| BadInput(format!("`{}` is no whole number of keys a second; 0 is unlimited", Escaped(text)));
    text.parse().map_err(refuse)
}
