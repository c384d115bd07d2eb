//! The cluster and its scratch directory, as `init` and `doctor` are told of them.

use crate::cli::flags::access::AccessArgs;
use crate::domain::BadInput;
use crate::domain::prefix::Root;
use crate::engine::Cluster;
use crate::engine::registry::Engine;
use crate::site::roots;

#[derive(clap::Args)]
pub struct SiteArgs {
    /// Impala's scratch_dirs, such as s3a://bucket/path, or another engine's root [default: the coordinator's]
    #[arg(value_name = "PATH")]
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
        self.engine.clone().unwrap_or_default().with_keys(self.layout.as_deref(), self.files.as_deref())
    }

    pub fn cluster(&self, engine: &Engine) -> Result<Option<Box<dyn Cluster>>, BadInput> {
        self.access.connect(engine, &self.coordinator)
    }

    pub fn given_root(&self, engine: &Engine) -> Result<Option<Root>, BadInput> {
        let Some(text) = &self.scratch_dirs else { return Ok(None) };
        match &roots::read(text, engine)?.roots[..] {
            [root] if root.bucket().is_some() => Ok(Some(root.clone())),
            _ => Err(BadInput(
                "this checks one root on S3 at a time: name one, and use `scratch-reaper sweep` on local disks".into(),
            )),
        }
    }
}
