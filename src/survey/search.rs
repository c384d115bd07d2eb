//! Searches for roots with a few listings, where a survey would measure them.

use std::collections::BTreeSet;
use std::iter::from_fn;

use super::agenda::Agenda;
use super::crawl::Crawl;
use super::kind::RootKind;
use super::location::Location;
use super::visit::Visit;
use crate::domain::prefix::{Root, common_key_prefix};
use crate::parallel::{self, AT_ONCE};
use crate::store::{Store, StoreError};

/// The search for one root: so many rounds of so many listings, one page each.
const ROUNDS: usize = 6;
const LISTINGS: usize = 4;
/// In each round of the search for all.
const LISTINGS_FOR_ALL: usize = 16;

/// The path of a root of this kind that a few listings find, from this root's parent outwards. A listing that is
/// refused is passed over.
pub async fn nearest_root(store: &dyn Store, root: &Root, kind: RootKind) -> Option<String> {
    let (bucket, path) = (root.bucket()?, root.path());
    let parents = path.match_indices('/').rev().skip(1).map(|(slash, _)| &path[..=slash]).chain([""]);
    let parents: Vec<_> = parents.map(|path| Location { bucket: bucket.into(), path: path.into() }).collect();
    let (crawl, mut agenda) = (Crawl::searching(&parents, store), Agenda::new(path, false));
    agenda.add(crawl.tops());
    for _ in 0..ROUNDS {
        let visits = from_fn(|| agenda.take()).take(LISTINGS).collect();
        round(&crawl, visits, &mut agenda).await;
        let inventory = crawl.inventory.borrow();
        if let Some(found) = inventory.paths(kind).max_by_key(|found| common_key_prefix(found, path).len()) {
            return Some(found.into());
        }
    }
    None
}

/// What `scratch_roots` has found.
#[derive(Default)]
pub struct FoundRoots {
    /// By kind and path.
    pub roots: BTreeSet<(RootKind, String)>,
    /// Why some directory could not be listed.
    pub error: Option<StoreError>,
}

/// The roots of scratch in a location. It enters no directory that `is_known`, nor one that it has found to be a root,
/// and asks `may_list` before each listing.
pub async fn scratch_roots(
    store: &dyn Store,
    location: &Location,
    is_known: impl Fn(&str) -> bool,
    mut may_list: impl FnMut() -> bool,
) -> FoundRoots {
    let (crawl, mut agenda) = (Crawl::searching(std::slice::from_ref(location), store), Agenda::new("", false));
    agenda.add(crawl.tops());
    let mut found = FoundRoots::default();
    loop {
        let is_new = |visit: &Visit| {
            let path = visit.path();
            !is_known(&path) && !found.roots.iter().any(|(_, root)| !root.is_empty() && path.starts_with(root))
        };
        let visits: Vec<_> =
            from_fn(|| agenda.take()).filter(is_new).take(LISTINGS_FOR_ALL).take_while(|_| may_list()).collect();
        if visits.is_empty() {
            return found;
        }
        found.error = round(&crawl, visits, &mut agenda).await.or(found.error);
        let inventory = crawl.inventory.borrow();
        for kind in [RootKind::Impala, RootKind::Trino, RootKind::StarRocks] {
            found.roots.extend(inventory.paths(kind).filter(|path| !is_known(path)).map(|path| (kind, path.into())));
        }
    }
}

/// In rounds, what is found does not depend on which answer comes first. Returns one of the failures.
async fn round(crawl: &Crawl<'_>, visits: Vec<Visit>, agenda: &mut Agenda<'_>) -> Option<StoreError> {
    let mut failure = None;
    for (visit, page) in parallel::all(AT_ONCE, visits.into_iter().map(|visit| crawl.list(visit))).await {
        match page {
            Ok(listed) => match visit.instead(&listed.page, false) {
                Some(parts) => agenda.add(parts),
                None => agenda.add(crawl.read(visit, listed)),
            },
            Err(error) => failure = Some(error),
        }
    }
    failure
}
