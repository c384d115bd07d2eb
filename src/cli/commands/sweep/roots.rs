//! From the argument to roots, each with its store.

use aws_config::SdkConfig;
use aws_sdk_s3::Client;

use crate::aws;
use crate::domain::BadInput;
use crate::domain::input::scratch_dirs::{self, ScratchDir};
use crate::domain::prefix::{Root, overlap};
use crate::engine::registry::Engine;
use crate::job::listing::measure;
use crate::site::Site;
use crate::store::local::LocalStore;
use crate::store::s3::{S3Store, Versions};
use crate::store::{Depth, Store, StoreError};

/// A root, with the root that takes its place if it holds nothing.
pub type Given = (Root, Option<Root>);

pub fn read(argument: &str, engine: &Engine) -> Result<Vec<Given>, BadInput> {
    let given: Vec<_> = if engine.subdirectory.is_some() {
        let dir = ScratchDir::parse(argument)?;
        dir.warning().iter().for_each(|warning| tracing::warn!("{warning}"));
        vec![(dir.root().clone(), dir.itself())]
    } else {
        without_aliases(scratch_dirs::roots(argument)?)?.into_iter().map(|root| (root, None)).collect()
    };
    given.iter().try_for_each(|(root, _)| engine.check_root(root).map_err(BadInput::of))?;
    Ok(given)
}

/// Local roots need no AWS settings, so none are looked for.
pub async fn aws(given: &[Given]) -> Option<SdkConfig> {
    given.iter().find_map(|(root, _)| root.bucket())?;
    Some(aws::config().await)
}

pub async fn choose(given: &[Given], client: Option<&Client>) -> Result<Vec<Root>, StoreError> {
    let mut roots = Vec::new();
    for (root, otherwise) in given {
        roots.push(match otherwise {
            Some(itself) if !holds_anything(&*store(root, client, Versions::Delete), root).await? => itself.clone(),
            _ => root.clone(),
        });
    }
    Ok(roots)
}

pub fn stores(site: &Site, client: Option<&Client>) -> Vec<Box<dyn Store>> {
    site.scopes().map(|scope| store(&scope.root, client, Versions::of(site))).collect()
}

fn store(root: &Root, client: Option<&Client>, versions: Versions) -> Box<dyn Store> {
    match client.zip(root.bucket()) {
        Some((client, bucket)) => Box::new(S3Store::new(client, bucket, versions)),
        None => Box::new(LocalStore::new(root)),
    }
}

async fn holds_anything(store: &dyn Store, root: &Root) -> Result<bool, StoreError> {
    if !measure(store, store.uploads(root.path(), None).await?.entries, |_| false).await?.is_empty() {
        return Ok(true);
    }
    let mut from = None;
    loop {
        let page = store.list(root.path(), Depth::All, from.as_ref()).await?;
        if !page.entries.is_empty() || page.next.is_none() {
            return Ok(!page.entries.is_empty());
        }
        from = page.next;
    }
}

/// Links can make two local roots the same, or put one in the other.
fn without_aliases(roots: Vec<Root>) -> Result<Vec<Root>, BadInput> {
    let resolve = |root: &Root| Root::local(std::fs::canonicalize(root.path()).ok()?.to_str()?).ok();
    let mut distinct: Vec<(Root, Root)> = Vec::new();
    for root in roots {
        let real = Some(&root).filter(|root| root.bucket().is_none()).and_then(resolve).unwrap_or_else(|| root.clone());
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
