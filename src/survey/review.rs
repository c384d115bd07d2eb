//! What is checked once the roots are known: what else a lifecycle rule would expire, and whether a path was mistyped.

use std::collections::{BTreeMap, BTreeSet};

use super::kind::RootKind;
use super::location::Location;
use super::report::{FoundRoot, UNSEEN};
use crate::domain::lifecycle::{NARROW_THE_RULE, Rule, lengthen_the_rule};
use crate::domain::text::{Escaped, some_of};
use crate::job::neighbours::Neighbours;
use crate::parallel::{self, AT_ONCE};
use crate::store::{Depth, Page, Store, StoreError};

const MOST_SUGGESTED: usize = 5;

/// Trino's roots are directories that people have named, and that may hold anything. Each that does gets a doubt.
pub async fn look_into_trinos<'s>(roots: &mut [FoundRoot], store_of: impl Fn(&Location) -> Option<&'s dyn Store>) {
    let trinos = roots.iter_mut().filter(|root| root.kind == RootKind::Trino && !root.place.path.is_empty());
    let look = async |root: &mut FoundRoot| {
        let Some(store) = store_of(&root.place) else {
            root.doubt = Some(UNSEEN.into());
            return;
        };
        root.doubt = match other_key(store, &root.place.path).await {
            Ok(Some(key)) => Some(format!("it also holds {key}")),
            Ok(None) => store.only_hides().then(|| "its old versions could not be listed".into()),
            Err(error) => Some(format!("{UNSEEN} ({error})")),
        };
    };
    parallel::all(AT_ONCE, trinos.map(look)).await;
}

/// A key or a directory under `path` that is not this root's spool.
async fn other_key(store: &dyn Store, path: &str) -> Result<Option<String>, StoreError> {
    let other = |page: &Page| {
        page.keys().find(|key| *key != path && RootKind::of(key) != Some((RootKind::Trino, path))).cloned()
    };
    let mut page = store.list(path, Depth::Children, None).await?;
    while let (None, Some(next)) = (other(&page), &page.next) {
        page = store.list(path, Depth::Children, Some(next)).await?;
    }
    if let Some(key) = other(&page) {
        return Ok(Some(key));
    }
    page = store.uploads(path, None).await?;
    while let (None, Some(next)) = (other(&page), &page.next) {
        page = store.uploads(path, Some(next)).await?;
    }
    Ok(other(&page))
}

/// For each rule that expires scratch: one if it may be shorter than a query, and one if it expires a table too.
/// `seen_table` is a table that the walk has met under a rule.
pub async fn rule_warnings<'s>(
    roots: &[FoundRoot],
    surveyed: &[&Location],
    store_of: impl Fn(&Location) -> Option<&'s dyn Store>,
    seen_table: impl Fn(&Location, &Rule) -> Option<String>,
) -> Vec<String> {
    let (mut warnings, mut with_risk, mut to_search) = (Vec::new(), BTreeSet::new(), BTreeMap::new());
    for root @ FoundRoot { place, .. } in roots.iter().filter(|root| root.kind.is_scratch()) {
        let engine = root.kind.as_str();
        for rule in root.stock.expiring_rules() {
            if let Some(risk) = rule.risk(engine, &place.url())
                && with_risk.insert((&place.bucket, &rule.name, engine))
            {
                warnings.push(format!("{risk}: {}", lengthen_the_rule(engine)));
            }
            to_search.entry((&place.bucket, &rule.name)).or_insert((place, rule));
        }
    }
    let search = async |(place, rule): (&Location, &Rule)| {
        let is_walked = |walked: &&Location| walked.bucket == place.bucket && rule.key_prefix.starts_with(&walked.path);
        let mut table = seen_table(place, rule);
        if let Some(store) = store_of(place).filter(|_| table.is_none() && !surveyed.iter().any(is_walked)) {
            // What lies outside the survey need not be open to it.
            table = Neighbours::default().table_beside(store, &rule.key_prefix, &place.path).await.ok().flatten();
        }
        Some(format!("{}: {NARROW_THE_RULE}", rule.table_warning(&place.url(), &place.url_of(&table?))))
    };
    warnings.extend(parallel::all(AT_ONCE, to_search.into_values().map(search)).await.into_iter().flatten());
    warnings
}

/// Of a directory that holds nothing at all. It is an error if its name is the beginning of others.
pub async fn about_empty(store: &dyn Store, location: &Location) -> Result<String, String> {
    let empty = format!("nothing at all is under {}", Escaped(&location.url()));
    let page = store.list(location.path.trim_end_matches('/'), Depth::Children, None).await.unwrap_or_default();
    let others = page.directories.iter().filter(|path| **path != location.path);
    match some_of(others.map(|path| Escaped(&location.url_of(path)).to_string()), MOST_SUGGESTED) {
        others if others.is_empty() => Ok(format!("{empty}: check the path, or survey the whole bucket")),
        others => Err(format!("{empty}, and a survey takes whole names: did you mean {others}?")),
    }
}
