//! The cluster and its scratch directory, as `init` and `doctor` are told of them.

use jiff::Timestamp;

use crate::cli::flags::access::AccessArgs;
use crate::domain::BadInput;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::facts::Facts;
use crate::domain::input::scratch_dirs::{ScratchDir, roots};
use crate::domain::prefix::{Root, Scope};
use crate::domain::row::Row;
use crate::domain::settings::Settings;
use crate::domain::text::Escaped;
use crate::engine::registry::Engine;
use crate::engine::{Cluster, Question};
use crate::job::clock::SystemClock;
use crate::job::poll::Poller;
use crate::ledger::memory::MemoryLedger;
use crate::site::{Choices, Site};

#[derive(clap::Args)]
pub struct SiteArgs {
    /// Impala's scratch_dirs, such as s3a://bucket/path, or another engine's root [default: the coordinator's]
    pub scratch_dirs: Option<String>,

    /// A coordinator's web UI: a host, host:port or any page's URL; may be repeated
    #[arg(long, value_name = "URL")]
    pub coordinator: Vec<String>,

    /// The engine that writes the scratch [default: impala]
    #[arg(long, value_parser = Engine::named)]
    engine: Option<Engine>,

    /// A regular expression for the keys below the root, in place of the engine's own layout
    #[arg(long, value_name = "REGEX")]
    pub layout: Option<String>,

    /// With --layout: a regular expression for the whole of each key below a query's directory
    #[arg(long, value_name = "REGEX")]
    pub files: Option<String>,

    #[command(flatten)]
    pub access: AccessArgs,
}

impl SiteArgs {
    pub fn engine(&self) -> Result<Engine, BadInput> {
        let engine = self.engine.clone().map_or_else(|| Engine::named("impala"), Ok)?;
        engine.with_keys(self.layout.as_deref(), self.files.as_deref())
    }

    pub fn cluster(&self, engine: &Engine) -> Result<Option<Box<dyn Cluster>>, BadInput> {
        let connect = || engine.connect(&self.coordinator, &self.access.access()?);
        (!self.coordinator.is_empty()).then(connect).transpose()
    }

    /// A path that ends in Impala's own directory is taken for the root itself.
    pub fn given_root(&self, engine: &Engine) -> Result<Option<Root>, BadInput> {
        let Some(text) = &self.scratch_dirs else { return Ok(None) };
        if engine.subdirectory.is_some() {
            let dir = ScratchDir::parse(text)?;
            dir.warning().iter().for_each(|warning| tracing::warn!("{warning}"));
            return Ok(Some(dir.itself().unwrap_or(dir.root().clone())));
        }
        match &roots(text)?[..] {
            [root] if root.bucket().is_some() => {
                engine.check_root(root).map(|()| Some(root.clone())).map_err(BadInput::of)
            }
            _ => Err(BadInput(
                "a stack's parameters describe one root on S3: put several in a sites file, and use `scratch-reaper sweep` on local disks"
                    .into(),
            )),
        }
    }
}

/// The cluster to ask for the root, when none is given.
pub fn root_source<'c>(cluster: Option<&'c dyn Cluster>, engine: &Engine) -> Result<&'c dyn Cluster, BadInput> {
    let unnamed =
        || BadInput("name the scratch directory, such as s3a://bucket/path, or an Impala --coordinator".into());
    cluster.filter(|_| engine.subdirectory.is_some()).ok_or_else(unnamed)
}

/// The root that a coordinator's own settings name.
pub async fn root_of(cluster: &dyn Cluster) -> Result<Root, Diagnostic> {
    let unusable = |why: String| Diagnostic::new(why, "give the executors' scratch_dirs as an argument");
    let dirs = cluster.scratch_dirs().await;
    let dirs = dirs.map_err(|failure| unusable(format!("cannot read scratch_dirs ({})", failure.message())))?;
    let dir = ScratchDir::parse(&dirs.unwrap_or_default());
    Ok(dir.map_err(|why| unusable(format!("the coordinator's scratch_dirs will not do ({why})")))?.root().clone())
}

/// Those of a stack with the template's defaults that polls this engine, before its root is known too.
pub fn polled_settings(engine: &Engine, scope: Option<&Scope>) -> Settings {
    let choices = Choices { coordinators: Some(Vec::new()), ..Choices::default() };
    let site = scope.map(|scope| Site::new(engine, scope.root.clone(), choices));
    site.map_or(Settings { polled: true, ..Settings::default() }, |site| site.settings)
}

/// One round, as the stack's first poll would take it.
pub async fn ask_once(cluster: &dyn Cluster, engine: &Engine, scope: Option<&Scope>) -> (Facts, Settings) {
    let (roots, settings) = (Vec::from_iter(scope.map(|scope| &scope.root)), polled_settings(engine, scope));
    let poller = Poller { cluster, engine: engine.name, roots: &roots, settings: &settings, clock: &SystemClock };
    // A ledger in memory does not fail.
    let (_, liveness) = poller.ask(Question::default(), &MemoryLedger::default()).await.unwrap_or_default();
    (Facts { liveness, read_at: Timestamp::now(), ..Facts::default() }, settings)
}

/// Adds scratch under the root, which may prove the cluster.
pub fn note_sample(facts: &mut Facts, root: &Root, rows: &[Row], settings: &Settings) {
    facts.writes = facts.liveness.note_rows(&[(root, rows)], None, facts.read_at, &facts.controls, settings);
}

/// What to do about a cluster that spills to this other root.
pub fn advice(other: &Root) -> String {
    let dir = ScratchDir::of(other);
    format!(
        "use ScratchBucket={} and ScratchPath={}, or this root's own coordinators",
        dir.bucket(),
        Escaped(dir.path())
    )
}
