//! A site's roots, from what the operator writes or from what a coordinator says.

use crate::domain::BadInput;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::input::scratch_dirs::{self, ScratchDir};
use crate::domain::prefix::{Root, overlap};
use crate::engine::Cluster;
use crate::engine::registry::Engine;

#[derive(Clone)]
pub struct GivenRoots {
    pub roots: Vec<Root>,
    /// If the path ends in the directory that Impala adds to it: the root of an Impala that was really given that path.
    /// Only `sweep` looks there, and takes it if it holds anything.
    pub doubled: Option<Root>,
}

/// Impala's `scratch_dirs`; for another engine or a layout, a list of roots.
pub fn read(text: &str, engine: &Engine) -> Result<GivenRoots, BadInput> {
    if engine.subdirectory.is_none() {
        let roots = scratch_dirs::roots(text)?;
        roots.iter().try_for_each(|root| engine.check_root(root)).map_err(BadInput::of)?;
        return Ok(GivenRoots { roots, doubled: None });
    }
    let dir = ScratchDir::parse(text)?;
    if let Some(warning) = dir.warning() {
        tracing::warn!("{warning}");
    }
    Ok(match dir.itself() {
        Some(itself) => GivenRoots { roots: vec![itself], doubled: Some(dir.root().clone()) },
        None => GivenRoots { roots: vec![dir.root().clone()], doubled: None },
    })
}

/// Links can make two local roots the same, or put one in the other.
pub fn without_aliases(roots: Vec<Root>) -> Result<Vec<Root>, BadInput> {
    let resolve = |root: &Root| Root::local(std::fs::canonicalize(root.path()).ok()?.to_str()?).ok();
    let mut distinct: Vec<(Root, Root)> = Vec::new();
    for root in roots {
        let real = if root.bucket().is_none() { resolve(&root) } else { None };
        let real = real.unwrap_or_else(|| root.clone());
        match distinct.iter().find(|(_, other)| overlap(other, &real)) {
            None => distinct.push((root, real)),
            Some((_, other)) if *other == real => {}
            Some((other, _)) => {
                return Err(BadInput(format!("a link puts one of {root} and {other} in the other: name only one")));
            }
        }
    }
    Ok(distinct.into_iter().map(|(root, _)| root).collect())
}

/// The cluster to ask for the root, when none is given.
pub fn source<'c>(cluster: Option<&'c dyn Cluster>, engine: &Engine) -> Result<&'c dyn Cluster, BadInput> {
    match cluster {
        Some(cluster) if engine.subdirectory.is_some() => Ok(cluster),
        _ if engine.name == "trino" => Err(BadInput(
            "name the scratch directory: Trino's exchange.base-directories, such as s3://bucket/path".into(),
        )),
        _ if engine.subdirectory.is_none() => {
            Err(BadInput("name the scratch directory, such as s3://bucket/path".into()))
        }
        _ => Err(BadInput("name the scratch directory, such as s3a://bucket/path, or an Impala --coordinator".into())),
    }
}

/// The root that a coordinator's own settings name.
pub async fn named_by(cluster: &dyn Cluster) -> Result<Root, Diagnostic> {
    let unusable = |why: String| Diagnostic::new(why, "give the executors' scratch_dirs as an argument");
    let dirs = cluster.scratch_dirs().await;
    let dirs = dirs.map_err(|failure| unusable(format!("cannot read scratch_dirs ({})", failure.message())))?;
    let dir = ScratchDir::parse(&dirs.unwrap_or_default());
    Ok(dir.map_err(|why| unusable(format!("the coordinator's scratch_dirs will not do ({why})")))?.root().clone())
}
