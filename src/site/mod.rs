//! A site: one cluster and its roots.
//!
//! Flags, a sites file and a stack's parameters each give a [`Description`]. Those are layered, and become a [`Site`].

use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::commands::Commands;
use self::name::SiteName;
use crate::domain::BadInput;
use crate::domain::prefix::{Root, Scope, is_directory_bucket};
use crate::domain::settings::{EngineTraits, Settings, StoreTraits, Timeouts};
use crate::domain::text::Escaped;
use crate::domain::time::HOUR;
use crate::engine::registry::Engine;

pub mod allowed_roots;
pub mod commands;
pub mod draft;
#[cfg(feature = "cli")]
pub mod file;
pub mod fleet;
pub mod input;
pub mod name;
pub mod narrowest;
pub mod owners;
pub mod parameters;
pub mod roots;
pub mod stored;
pub mod unclaimed;

#[derive(Debug, Clone)]
pub struct Site {
    pub engine: Engine,
    /// The first root.
    pub scope: Scope,
    other_scopes: Vec<Scope>,
    /// `None` where nothing is polled. The journal does not keep their addresses.
    pub coordinators: Option<Vec<String>>,
    pub settings: Settings,
    pub options: Options,
    pub keep_versions: bool,
}

/// What one source says of a site, besides its engine and its roots. A setting that was not given is `None`.
#[derive(Debug, Clone, Default)]
pub struct Description {
    pub coordinators: Option<Vec<String>>,
    pub mode: Option<Mode>,
    /// In place of the engine's own answer.
    pub private_scratch: Option<bool>,
    pub query_grace: Option<Duration>,
    pub host_timeout: Option<Duration>,
    pub orphan_age: Option<Duration>,
    /// `Some(None)` is never.
    pub cluster_timeout: Option<Option<Duration>>,
    pub scan_interval: Option<Duration>,
    pub max_delete_rate: Option<u32>,
    pub max_delete_bytes: Option<u64>,
    pub keep_versions: Option<bool>,
    pub sleeps: Option<bool>,
}

impl Description {
    /// These settings, and the `outer` ones where these say nothing.
    pub fn or(self, outer: Self) -> Self {
        Self {
            coordinators: self.coordinators.or(outer.coordinators),
            mode: self.mode.or(outer.mode),
            private_scratch: self.private_scratch.or(outer.private_scratch),
            query_grace: self.query_grace.or(outer.query_grace),
            host_timeout: self.host_timeout.or(outer.host_timeout),
            orphan_age: self.orphan_age.or(outer.orphan_age),
            cluster_timeout: self.cluster_timeout.or(outer.cluster_timeout),
            scan_interval: self.scan_interval.or(outer.scan_interval),
            max_delete_rate: self.max_delete_rate.or(outer.max_delete_rate),
            max_delete_bytes: self.max_delete_bytes.or(outer.max_delete_bytes),
            keep_versions: self.keep_versions.or(outer.keep_versions),
            sleeps: self.sleeps.or(outer.sleeps),
        }
    }

    /// With the defaults for all that was not given.
    pub fn site(self, engine: &Engine, root: Root, other_roots: &[Root]) -> Site {
        let (timeouts, options) = (Timeouts::default(), Options::default());
        let settings = Settings {
            timeouts: Timeouts {
                query_grace: self.query_grace.unwrap_or(timeouts.query_grace),
                host_timeout: self.host_timeout.unwrap_or(timeouts.host_timeout),
                orphan_age: self.orphan_age.unwrap_or(timeouts.orphan_age),
                cluster_timeout: self.cluster_timeout.unwrap_or(timeouts.cluster_timeout),
            },
            engine: EngineTraits {
                private_scratch: self.private_scratch.unwrap_or(engine.traits.private_scratch),
                ..engine.traits
            },
            // One set of settings judges all roots, so one root on which a delete can lose data decides for all.
            store: StoreTraits { lossless: other_roots.iter().chain([&root]).all(|root| root.bucket().is_none()) },
            polled: self.coordinators.is_some(),
        };
        let options = Options {
            mode: self.mode.unwrap_or(options.mode),
            max_delete_rate: self.max_delete_rate.unwrap_or(options.max_delete_rate),
            max_delete_bytes: self.max_delete_bytes,
            scan_interval: self.scan_interval.unwrap_or(options.scan_interval),
            sleeps: self.sleeps.unwrap_or(options.sleeps),
            ..options
        };
        let scope = |root| Scope { root, layout: engine.layout.clone() };
        Site {
            engine: engine.clone(),
            scope: scope(root),
            other_scopes: other_roots.iter().cloned().map(scope).collect(),
            coordinators: self.coordinators,
            settings,
            options,
            keep_versions: self.keep_versions.unwrap_or(false),
        }
    }
}

impl Site {
    /// Each root with its layout, in the order given.
    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        std::iter::once(&self.scope).chain(&self.other_scopes)
    }

    /// The same site, once for each root. A stack keeps the rows and the journal of each root apart.
    pub fn by_root(&self) -> impl Iterator<Item = Self> {
        self.scopes().map(|scope| Self { scope: scope.clone(), other_scopes: Vec::new(), ..self.clone() })
    }

    pub fn is_dry_run(&self) -> bool {
        self.options.mode == Mode::DryRun
    }

    /// A stack with no `ScratchRoots` has only `default`, and never speaks of sites.
    pub fn commands(&self, name: &SiteName) -> Commands {
        if self.options.is_in_fleet { Commands::of_site(name) } else { Commands::default() }
    }

    /// Makes a site that would delete a dry run, since what it takes for scratch has changed.
    pub fn await_confirmation(&mut self) {
        self.options.is_unconfirmed = true;
        self.options.mode = Mode::DryRun;
    }

    /// A warning, if the path that was given ends in the directory that the engine adds to it.
    pub fn doubled_directory(&self) -> Option<String> {
        let (name, root) = (self.engine.subdirectory?, &self.scope.root);
        let path = format!("/{}", root.path());
        let meant = path.strip_suffix(&format!("/{name}/{name}/"))?.trim_start_matches('/');
        Some(format!(
            "ScratchPath ends in {name}, which {} adds by itself, so the root is {root}: unless scratch_dirs ends in \
             {name} too, set ScratchPath=\"{}\"",
            self.engine.name,
            Escaped(meant)
        ))
    }
}

/// Refuses a name that the one-shot sweep can list, but a stack cannot serve.
pub fn check_bucket(name: &str) -> Result<(), BadInput> {
    let ends_in = |suffixes: &[&str]| suffixes.iter().any(|suffix| name.ends_with(suffix));
    let why = if is_directory_bucket(name) {
        "a directory bucket sends no events, so the stack does not take one: use `scratch-reaper sweep`"
    } else if ends_in(&["-s3alias", "--xa-s3", "--ol-s3", "--op-s3", "--table-s3", ".mrap"]) {
        "this is the alias of an access point, which works neither in an IAM policy nor for events: name its bucket"
    } else {
        return Ok(());
    };
    Err(BadInput(why.into()))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    DryRun,
    Delete,
}

/// How a sweep works, as opposed to what it decides.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options {
    pub mode: Mode,
    /// It is a dry run only until the operator confirms a change of what it takes for scratch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unconfirmed: bool,
    /// Its stack may have other sites.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_in_fleet: bool,
    /// Keys a second; 0 is unlimited.
    pub max_delete_rate: u32,
    /// Keys a second for all sites in the root's bucket together; 0 where they share no limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bucket_rate: u32,
    /// The cluster is suspended at times, so its silence is no fault.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sleeps: bool,
    /// For all the site's roots: in a stack's UTC day, or in one run of a one-shot sweep.
    #[serde(default)]
    pub max_delete_bytes: Option<u64>,
    pub scan_interval: Duration,
    /// The most entries that one worker holds. A larger prefix is listed twice instead.
    pub hold_limit: usize,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Default for Options {
    fn default() -> Self {
        Self {
            mode: Mode::DryRun,
            is_unconfirmed: false,
            is_in_fleet: false,
            max_delete_rate: 2000,
            bucket_rate: 0,
            sleeps: false,
            max_delete_bytes: None,
            scan_interval: HOUR,
            hold_limit: 3000,
        }
    }
}
