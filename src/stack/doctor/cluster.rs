//! Asking the coordinators from this machine, and what a root's keys show.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::check::{Check, CheckName, OTHER_CLUSTER, SCRATCH_DIRS};
use crate::domain::facts::Facts;
use crate::domain::finding::{Findings, Grade};
use crate::domain::heartbeat::{Member, Round};
use crate::domain::liveness::{Census, Standing};
use crate::domain::prefix::{Root, Scope};
use crate::domain::row::Row;
use crate::domain::scan::Foreign;
use crate::domain::settings::Settings;
use crate::domain::text::{count, prefixes, some_of};
use crate::domain::time::since;
use crate::engine::registry::Engine;
use crate::engine::{Cluster, Question};
use crate::job::findings::{LET_VIEW, OWN_PATH, check_clusters};
use crate::job::scan::Scanned;
use crate::job::scan::sample::Sample;
use crate::stack::sample::{ask_once, note_sample};

const COORDINATORS: CheckName = CheckName("coordinators");
/// Of the queries that have scratch, so many of the newest are asked for.
const MOST_CONFIRMED: usize = 100;
const VIEW: CheckName = CheckName("view-queries");
const LAYOUT: CheckName = CheckName("layout");
pub const FILES: CheckName = CheckName("files");

/// `rows` are scratch under the root, which may prove the cluster. Also returns what was heard, if every coordinator was.
pub async fn ask(
    cluster: Option<&dyn Cluster>,
    engine: &Engine,
    scope: Option<&Scope>,
    rows: &[Row],
) -> (Vec<Check>, Option<(Facts, Settings)>) {
    let Some(cluster) = cluster else {
        return (vec![COORDINATORS.unknown("none was asked; add --coordinator URL")], None);
    };
    let mut newest = Vec::from_iter(rows);
    newest.sort_by_key(|row| Reverse(row.last_write));
    let mut question = Question::default();
    for row in newest {
        if question.tracked.len() < MOST_CONFIRMED {
            question.tracked.insert(row.prefix.query().clone());
        }
    }
    let (round, mut facts, settings) = ask_once(cluster, engine, scope, question).await;
    let (mut checks, mut gaps) = (Vec::new(), Vec::new());
    if let Some(Scope { root, .. }) = scope {
        note_sample(&mut facts, root, rows, &settings);
        let census = facts.census(root, &settings, facts.read_at);
        let mut findings = Findings::new(None, facts.read_at);
        check_clusters(&mut findings, &census, root);
        (checks, gaps) = (proven_clusters(&census, root), census.unanswered());
        checks.extend(findings.all.iter().filter_map(|finding| Check::of(finding, facts.read_at)));
    }
    checks.extend(right_to_view(&round, engine));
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
    (checks, Some((facts, settings)))
}

/// Trino leaves out of its list, without a word, the queries that the user may not view. One that has scratch shows that.
fn right_to_view(round: &Round, engine: &Engine) -> Option<Check> {
    let listers = round.heartbeats.iter().filter(|_| engine.name == "trino");
    let lists = Vec::from_iter(listers.filter_map(|heartbeat| Some((&heartbeat.daemon, heartbeat.queries.as_ref()?))));
    let hidden = lists.iter().flat_map(|(_, list)| list.unsure.iter().filter(|_| round.failures.is_empty()));
    let fix =
        format!(r#"{LET_VIEW}; in a file of rules, put `{{"user": "USER", "allow": ["view"]}}` first under `queries`"#);
    Some(match some_of(hidden, 3) {
        _ if lists.is_empty() => return None,
        hidden if !hidden.is_empty() => {
            let found = format!("Trino knows {hidden} and does not list that for this user, so its scratch stays");
            VIEW.fail(found, format!("{fix}; behind a gateway, give each coordinator's own address"))
        }
        _ if lists.iter().any(|(daemon, _)| daemon.id.is_some()) => {
            VIEW.ok("this user sees queries, and none that has scratch is hidden from it")
        }
        _ => VIEW.unknown(format!("no query is shown to this user; if any has run lately, {fix}")),
    })
}

/// Each cluster that answers, and is proven to spill under the root. The others are findings.
pub fn proven_clusters(census: &Census, root: &Root) -> Vec<Check> {
    let mut heard = census.clusters();
    heard.retain(|cluster| cluster.is_heard);
    if heard.is_empty() {
        return vec![SCRATCH_DIRS.unknown("no cluster has answered lately")];
    }
    let proven = heard.iter().filter(|cluster| cluster.standing == Standing::Proven);
    proven.map(|cluster| SCRATCH_DIRS.ok(format!("{} spills to {root}", cluster.name()))).collect()
}

/// `heard` is as `ask` returns it.
pub fn inspect_sample(sample: &Sample, root: &Root, heard: Option<(Facts, Settings)>) -> Vec<Check> {
    let Sample { found: Scanned { rows, foreign, .. }, is_whole } = sample;
    let mut layout = layout(rows.len() as u64, foreign);
    if !is_whole {
        layout.found += ", at the start of the listing";
    }
    let others = match heard {
        Some((facts, settings)) => other_writers(rows, root, &facts, &settings),
        None => OTHER_CLUSTER.unknown("it takes every coordinator's answer to tell"),
    };
    unexpected_keys(rows).into_iter().chain([layout, others]).collect()
}

fn other_writers(rows: &[Row], root: &Root, facts: &Facts, settings: &Settings) -> Check {
    if !settings.engine.views_list_writers {
        return OTHER_CLUSTER.unknown("this engine does not list the daemons that write");
    }
    let (census, now) = (facts.census(root, settings, facts.read_at), facts.read_at);
    let is_suspect = |row: &&Row| {
        since(now, row.last_write) < settings.timeouts.host_timeout && census.writers_of(&row.prefix).is_empty()
    };
    let writers = rows.iter().filter(is_suspect).filter_map(|row| row.prefix.host().or(row.prefix.daemon()));
    suspects(writers.collect()).unwrap_or(OTHER_CLUSTER.ok("all recent scratch is from this cluster's members"))
}

/// A warning, if there are any writers that may be another cluster's.
pub fn suspects(writers: BTreeSet<&str>) -> Option<Check> {
    let found = format!("scratch was lately written by {}, which no coordinator lists", some_of(&writers, 5));
    (!writers.is_empty())
        .then(|| OTHER_CLUSTER.warn(found, format!("unless that has just crashed or restarted, {OWN_PATH}")))
}

/// Nothing, if every key fits.
pub fn unexpected_keys<'r>(rows: impl IntoIterator<Item = &'r Row>) -> Option<Check> {
    let keys: Vec<&str> = rows.into_iter().filter_map(|row| row.notes.unexpected_key.as_deref()).collect();
    (!keys.is_empty()).then(|| {
        FILES.warn(
            format!("keys that do not look like scratch keep {}: {}", prefixes(keys.len() as u64), some_of(&keys, 3)),
            "give scratch a path of its own; or, if they are scratch of a custom layout, describe them with --files \
             (the stack's Files)",
        )
    })
}

pub fn layout(found: u64, foreign: &Foreign) -> Check {
    let keys = count(foreign.size.objects, "foreign key", "foreign keys");
    match foreign.examples.first() {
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
