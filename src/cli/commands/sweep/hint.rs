//! Guesses at what the operator meant, when a root or a host matches nothing. They are only ever shown.

use std::collections::BTreeSet;

use crate::domain::input::scratch_dirs::ScratchDir;
use crate::domain::liveness::OperatorClaims;
use crate::domain::prefix::{Root, Scope};
use crate::domain::scan::Foreign;
use crate::domain::text::Escaped;
use crate::engine::Cluster;
use crate::job::report::{Report, RootReport};
use crate::parallel::{self, AT_ONCE};
use crate::site::Site;
use crate::store::{Depth, Store};
use crate::survey::{RootKind, nearest_root};

pub fn unmatched_hosts(report: &Report, claims: &OperatorClaims) -> Vec<String> {
    let markers = report.host_markers().map(|(_, marker)| marker.directory.host.as_str());
    let hosts: BTreeSet<&str> = report.items().filter_map(|item| item.host).chain(markers).collect();
    let has_nameless = report.items().any(|item| item.host.is_none());
    let warn = |dead: &String| {
        let advice = match nearest(dead, &hosts) {
            Some(near) => format!("; names must match exactly, and the nearest is {}", Escaped(near)),
            None if has_nameless => {
                "; there are keys that name no host, which need their daemon's id, --coordinator or --running".into()
            }
            None => String::new(),
        };
        format!("--dead-host {} matches no prefix{advice}", Escaped(dead))
    };
    let daemons: BTreeSet<&str> = report.items().filter_map(|item| item.prefix.row().prefix.daemon()).collect();
    let is_unmatched = |dead: &&String| !hosts.contains(dead.as_str()) && !daemons.contains(dead.as_str());
    claims.dead_hosts.iter().filter(is_unmatched).map(warn).collect()
}

/// The same name in another case or domain, or else the one that is fewest edits away.
fn nearest<'h>(name: &str, hosts: &BTreeSet<&'h str>) -> Option<&'h str> {
    let short = |host: &str| host.split('.').next().unwrap_or(host).to_ascii_lowercase();
    let distance = |host: &&str| (short(host) != short(name), strsim::osa_distance(host, name));
    hosts.iter().copied().min_by_key(distance).filter(|host| distance(host) < (true, name.len().div_ceil(2)))
}

/// A line for each root that holds nothing of the engine's, if that looks like a mistake.
pub async fn wrong_roots(
    report: &Report,
    site: &Site,
    stores: &[&dyn Store],
    cluster: Option<&dyn Cluster>,
) -> Vec<String> {
    let cluster = cluster.filter(|_| report.is_census_complete());
    let roots = site.scopes().zip(stores).zip(&report.roots);
    let hints = roots.map(|((scope, &store), swept)| wrong_root(site, scope, store, swept, cluster));
    parallel::all(AT_ONCE, hints).await.into_iter().flatten().collect()
}

async fn wrong_root(
    site: &Site,
    scope: &Scope,
    store: &dyn Store,
    swept: &RootReport,
    cluster: Option<&dyn Cluster>,
) -> Option<String> {
    if swept.error.is_some() || !swept.deletes.prefixes.is_empty() || !swept.deletes.hosts.is_empty() {
        return None;
    }
    let (root, deeper) = (&scope.root, deeper(scope, &swept.foreign));
    if root.is_top() {
        let advice = "either there is nothing to free, or it lies in a directory, which is then the root to give";
        return Some(format!("no scratch is at the top of {root}: {advice}"));
    }
    if site.engine.subdirectory.is_none() {
        if swept.foreign.size.objects > 0 {
            let advice = deeper.map_or("check the path, --engine and --layout".into(), |path| suggest(root, &path));
            return Some(format!("nothing in {root} fits the layout: {advice}"));
        }
        root.bucket()?;
        return Some(format!("nothing is in {root}: {}", advice_for_empty(site, scope, store).await));
    }
    let setting = configured(cluster).await;
    let likely = match (setting.as_ref().map(ScratchDir::root), deeper) {
        (Some(configured), _) if configured == root => Some(root.path().into()),
        (_, Some(path)) => Some(path),
        _ if exists(store, root).await => Some(root.path().into()),
        _ => nearest_root(store, root, RootKind::Impala).await,
    };
    let mut advice = match likely {
        Some(path) if path == root.path() => "there is nothing to free".into(),
        Some(path) => suggest(root, &path),
        None => "either there is nothing to free, or this is not the path in scratch_dirs".to_owned(),
    };
    if let Some(setting) = setting.filter(|setting| setting.root() != root) {
        advice += &format!("; the coordinator's own scratch_dirs leads to {}", setting.root());
    }
    Some(format!("no Impala directory is in {root}: {advice}"))
}

/// A directory on S3 exists only while it holds something, so a mistyped root looks like a clean one.
async fn advice_for_empty(site: &Site, scope: &Scope, store: &dyn Store) -> String {
    // A survey knows no custom layout, which may match any directory.
    let likely = match [RootKind::Trino, RootKind::StarRocks].into_iter().find(|kind| kind.as_str() == site.engine.name)
    {
        Some(kind) if site.engine.layout_pattern.is_none() => nearest_root(store, &scope.root, kind).await,
        _ => None,
    };
    let advice = "either there is nothing to free, or this is not the path to which the engine writes";
    match likely.filter(|path| site.scopes().all(|other| other.root.path() != path)) {
        Some(path) => format!("{advice}; {}", suggest(&scope.root, &path)),
        None => advice.into(),
    }
}

/// Whether anything is in it, if only its own marker.
async fn exists(store: &dyn Store, root: &Root) -> bool {
    let page = store.list(root.path(), Depth::Children, None).await;
    page.is_ok_and(|page| !page.entries.is_empty() || !page.directories.is_empty())
}

fn suggest(root: &Root, path: &str) -> String {
    let url = root.bucket().map_or_else(|| format!("file://{path}"), |bucket| format!("s3://{bucket}/{path}"));
    format!("did you mean {}? Check first that it is this cluster's", Escaped(&url))
}

async fn configured(cluster: Option<&dyn Cluster>) -> Option<ScratchDir> {
    ScratchDir::parse(&cluster?.scratch_dirs().await.ok()??).ok()
}

/// The first directory below the root in which a foreign key would fit the layout.
fn deeper(scope: &Scope, foreign: &Foreign) -> Option<String> {
    foreign.examples.iter().find_map(|key| {
        let mut splits = key.match_indices('/').map(|(slash, _)| key.split_at(slash + 1));
        let fits =
            |(path, below): &(&str, &str)| path.len() > scope.root.path().len() && scope.layout.find(below).is_some();
        splits.find(fits).map(|(path, _)| path.into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_host_is_the_same_name_in_another_case_or_domain() {
        let hosts = BTreeSet::from(["host1.example.com", "host10", "Worker-2"]);
        let found = ["host1", "worker-2.example.com", "host100", "other"].map(|name| nearest(name, &hosts));
        assert_eq!(found, [Some("host1.example.com"), Some("Worker-2"), Some("host10"), None]);
    }
}
