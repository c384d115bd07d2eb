//! Each guard and each clause of the assumptions, when taken out, must lose live scratch. Otherwise it is needless, or
//! the checker is blind to what it is for.

use std::collections::BTreeSet;
use std::path::Path;

use self::Place::{Seed, World};
use crate::assumptions::CLAUSES;
use crate::domain::guard::without;
use crate::explore::explore;
use crate::shape::Shape;
use crate::small;
use crate::storm::storm;
use crate::timeline::{Failure, replay};
use crate::world::Stop;

/// These lie in the poller. `World::misread` says what it would do without them.
const OF_TRINOS_POLLER: [&str; 4] = [
    "trino: /v1/info does not sign a list",
    "trino: a 410 makes no owner",
    "trino: a 403 makes no owner",
    "trino: a 403 keeps",
];

#[derive(Clone, Copy, Debug)]
pub enum Place {
    /// The search begins here. The number only saves time: after a change to the generator it goes on to later seeds.
    Seed(u64),
    World(&'static str),
}

/// Where each loss is found quickly. A name that is not here is looked for from the first seed.
const PLACES: &[(&str, Place)] = &[
    ("a cluster that answers or writes is not stopped", Seed(0)),
    ("a coordinator is heard", Seed(30)),
    ("a file knows nothing of later writes", Seed(2)),
    ("a fresh scan", Seed(3)),
    ("a host that is heard or writes is not dead", Seed(0)),
    ("a later sign undoes a retirement", Seed(7)),
    ("a list keeps", Seed(1)),
    ("a nameless answer may be anyone's", Seed(11697)),
    ("a namesake is no writer", Seed(169)),
    ("a push is dated before the push before it", Seed(3719)),
    ("a pusher is missed only while all sources answer", Seed(407)),
    ("a sign of life outranks a retirement", Seed(7)),
    ("a view names the writer itself", Seed(219)),
    ("a view of one is no view", Seed(115)),
    ("an outage is no silence", Seed(71)),
    ("an unheard writer is quiet too", Seed(11)),
    ("every source answers", Seed(45)),
    ("it has not written since", Seed(1045)),
    ("its peers are asked too", Seed(434)),
    ("lists are complete", Seed(165)),
    ("lists follow the last write", Seed(152)),
    ("lists that omit make no owner", Seed(165)),
    ("no answer is nameless", Seed(44)),
    ("no view, no shared proof", Seed(583)),
    ("only its peers leave it out", Seed(13)),
    ("only views leave a coordinator out", Seed(610)),
    ("scratch is private", Seed(176)),
    ("the absent merge too", World("merging-clusters")),
    ("the cluster is proven", Seed(94)),
    ("the grace has passed", Seed(0)),
    ("the query is quiet for a day", Seed(10)),
    ("the query is quiet too", Seed(905)),
    ("the right cluster was once heard", Seed(58)),
    ("the view is late enough", Seed(7629)),
    ("the view is recent", Seed(601)),
    ("the whole site is quiet", Seed(3)),
    ("trino: /v1/info does not sign a list", Seed(521)),
    ("trino: a 403 keeps", Seed(1)),
    ("trino: a 403 makes no owner", Seed(475)),
    ("trino: a 410 makes no owner", Seed(423)),
    ("two lists", Seed(25)),
    ("1: a daemon with no id has its own host name", Seed(244)),
    ("1: a list is its speaker's", Seed(66)),
    ("1: a list misses a query at most once", Seed(7)),
    ("1: a query stays with its coordinator", Seed(115)),
    ("2: a live coordinator is not left out for long", Seed(992)),
    ("2: a live writer is not left out for long", Seed(905)),
    ("2: views show the coordinator", Seed(270)),
    ("3: a silent site writes weekly", Seed(267)),
    ("3: unheard work writes daily", Seed(2)),
    ("4: the operator is right", Seed(0)),
    ("4: whoever is retired is dead", Seed(7)),
];

const MOST_SEEDS: u64 = 50_000;

fn scan(path: &Path, names: &mut BTreeSet<&'static str>) {
    if path.is_dir() {
        return path.read_dir().unwrap().for_each(|entry| scan(&entry.unwrap().path(), names));
    }
    let source: &str = std::fs::read_to_string(path).unwrap().leak();
    for call in ["guard(", "uses("] {
        let arguments = source.split(call).skip(1).filter_map(|rest| rest.trim_start().strip_prefix('"'));
        names.extend(arguments.filter_map(|rest| rest.split('"').next()));
    }
}

/// The guards are read from the product's source, so that a new one cannot go unchecked.
pub fn guards() -> Vec<&'static str> {
    let mut names = BTreeSet::from(OF_TRINOS_POLLER);
    scan(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/domain"), &mut names);
    names.into_iter().collect()
}

pub fn guards_and_clauses() -> Vec<&'static str> {
    guards().into_iter().chain(CLAUSES).collect()
}

/// Pinned names that the source no longer has: a guard was taken out for good, or renamed.
pub fn vanished() -> Vec<&'static str> {
    let names = guards_and_clauses();
    PLACES.iter().map(|&(name, _)| name).filter(|name| !names.contains(name)).collect()
}

/// A way to lose live scratch without `name`, in a place where nothing is lost with it.
pub fn find_loss(name: &'static str) -> Option<(Place, Shape, Failure)> {
    match PLACES.iter().find(|pinned| pinned.0 == name).map_or(Seed(0), |pinned| pinned.1) {
        Seed(first) => (first..first + MOST_SEEDS).find_map(|seed| {
            let (shape, outcome) = without(name, || storm(seed));
            let failure = outcome.err().filter(|failure| failure.is_a_loss() && storm(seed).1.is_ok())?;
            Some((Seed(seed), shape, failure))
        }),
        World(world) => {
            let small = small::named(world);
            let failure = without(name, || explore(&small)).err().filter(Failure::is_a_loss)?;
            let is_to_blame = !matches!(replay(&small.shape, &failure.moves), Err(Stop::Lost(_)));
            is_to_blame.then_some((World(world), small.shape, failure))
        }
    }
}
