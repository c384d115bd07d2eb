//! Asking the coordinators from this machine.

use std::collections::BTreeSet;

use super::bucket::RIGHTS;
use super::{Check, CheckName, Grade};
use crate::cli::flags::site::{advice, ask_once, note_sample};
use crate::domain::facts::Facts;
use crate::domain::hearing::ClusterSummary;
use crate::domain::heartbeat::Member;
use crate::domain::liveness::{Census, Standing};
use crate::domain::prefix::{Root, Scope};
use crate::domain::row::Row;
use crate::domain::settings::Settings;
use crate::domain::text::{count, prefixes, some_of};
use crate::domain::time::since;
use crate::engine::Cluster;
use crate::engine::registry::Engine;
use crate::stack::sample::Sample;
use crate::store::StoreError;

const COORDINATORS: CheckName = CheckName("coordinators");
pub const SCRATCH_DIRS: CheckName = CheckName("scratch-dirs");
pub const OTHER_CLUSTER: CheckName = CheckName("other-cluster");
pub const LAYOUT: CheckName = CheckName("layout");
pub const OWN_PATH: &str = "give each cluster a scratch path of its own";

/// `rows` are scratch under the root, which may prove the cluster. Also returns what was heard, if every coordinator was.
pub async fn ask(
    cluster: Option<&dyn Cluster>,
    engine: &Engine,
    scope: Option<&Scope>,
    rows: &[Row],
) -> (Vec<Check>, Option<Facts>) {
    let Some(cluster) = cluster else {
        return (vec![COORDINATORS.unknown("none was asked; add --coordinator URL")], None);
    };
    let (mut facts, settings) = ask_once(cluster, engine, scope).await;
    let (mut checks, mut gaps) = (Vec::new(), Vec::new());
    if let Some(Scope { root, .. }) = scope {
        note_sample(&mut facts, root, rows, &settings);
        let census = facts.census(root, &settings, facts.read_at);
        (checks, gaps) = (standings(&census, root), census.unanswered());
    }
    let mut failed: Vec<Check> =
        facts.liveness.failures().iter().map(|f| COORDINATORS.failure(Grade::Fail, f)).collect();
    if failed.is_empty() {
        let fix = "give the address of a coordinator's web UI";
        failed.extend(gaps.iter().map(|gap| COORDINATORS.fail(gap.to_string(), fix)));
    }
    if !failed.is_empty() {
        return (failed.into_iter().chain(checks).collect(), None);
    }
    let names = some_of(facts.liveness.coordinators().map(Member::address), 5);
    checks.insert(0, COORDINATORS.ok(format!("each answers this machine for itself: {names}")));
    (checks, Some(facts))
}

/// Whether each cluster that answers spills under the root.
pub fn standings(census: &Census, root: &Root) -> Vec<Check> {
    let check = |cluster: &ClusterSummary| match (&cluster.standing, cluster.doubt(root)) {
        (Standing::Contradicted(other), Some(doubt)) => {
            SCRATCH_DIRS.fail(doubt + ", so it frees only queries that it lists", advice(other))
        }
        (_, Some(doubt)) => SCRATCH_DIRS.warn(doubt, "check by hand that this is the cluster which spills there"),
        (_, None) => SCRATCH_DIRS.ok(format!("{} spills to {root}", cluster.name())),
    };
    let checks: Vec<Check> = census.clusters().iter().filter(|cluster| cluster.is_heard).map(check).collect();
    if checks.is_empty() { vec![SCRATCH_DIRS.unknown("no cluster has answered lately")] } else { checks }
}

pub fn writers(
    sample: Result<Sample, StoreError>,
    root: &Root,
    facts: Option<&Facts>,
    settings: &Settings,
) -> Vec<Check> {
    let Sample { rows, foreign, is_whole } = match sample {
        Ok(sample) => sample,
        Err(error) => return vec![RIGHTS.blame(error.diagnostic)],
    };
    let mut layout = layout(rows.len() as u64, foreign.len() as u64, foreign.first());
    if !is_whole {
        layout.found += ", at the start of the listing";
    }
    let Some(facts) = facts else {
        return vec![layout, OTHER_CLUSTER.unknown("it takes every coordinator's answer to tell")];
    };
    let (census, now) = (facts.census(root, settings, facts.read_at), facts.read_at);
    let is_suspect = |row: &&Row| {
        since(now, row.last_write) < settings.timeouts.host_timeout && census.writers_of(&row.prefix).is_empty()
    };
    let suspects: BTreeSet<&str> =
        rows.iter().filter(is_suspect).filter_map(|row| row.prefix.host().or(row.prefix.daemon())).collect();
    let others = match suspects.is_empty() {
        _ if !settings.engine.views_list_writers => {
            OTHER_CLUSTER.unknown("this engine does not list the daemons that write")
        }
        true => OTHER_CLUSTER.ok("all recent scratch is from this cluster's members"),
        false => OTHER_CLUSTER.warn(
            format!("scratch was lately written by {}, which no coordinator lists", some_of(suspects, 5)),
            format!("unless that has just crashed or restarted, {OWN_PATH}"),
        ),
    };
    vec![layout, others]
}

pub fn layout(found: u64, foreign: u64, example: Option<&String>) -> Check {
    let keys = count(foreign, "foreign key", "foreign keys");
    match example {
        Some(example) if found == 0 => LAYOUT.warn(
            format!("the root holds no scratch but {keys}, such as {example}"),
            "if that is scratch, check the path and the engine; foreign keys are never deleted",
        ),
        Some(example) => LAYOUT.ok(format!("{}; {keys} will never be deleted, such as {example}", prefixes(found))),
        None if found == 0 => {
            LAYOUT.unknown("nothing is in the root: it is clean, or is not the path that the engine writes to")
        }
        None => LAYOUT.ok(format!("{} and no foreign key", prefixes(found))),
    }
}
