//! The small worlds. Each has one query, and a few faults that may come in any order and last for any time.

use crate::answers::Line::{self, *};
use crate::answers::Weather;
use crate::shape::{Daemon, Daemons, Engine, FOREIGN, Id, MARKER, Naming, OTHER, Route, Shape, coordinator, executor};
use crate::world::Move::{self, *};
use crate::world::{Claim, Retiree};

pub struct Small {
    pub name: &'static str,
    pub shape: Shape,
    /// Of the query.
    pub coordinator: Id,
    pub moves: Vec<Move>,
    /// The coordinator and the writers.
    pub workers: Daemons,
    pub has_operator: bool,
    pub retires: bool,
}

type Kind = (Engine, Route, Naming);

const POLLED: Kind = (Engine::Impala, Route::Polled, Naming::Ids);
const FLAKY: &[Line] = &[Up, Silent];

/// `moves` are open to the adversary beside starting the query, waiting, and a round in any of the `weathers`.
fn small(
    name: &'static str,
    kind: Kind,
    daemons: &[Daemon],
    coordinator: Id,
    moves: &[Move],
    weathers: Vec<Weather>,
) -> Small {
    let mut all = vec![Wait, Start { coordinator, hidden: false }, Start { coordinator, hidden: true }];
    all.extend(moves.iter().copied().chain(weathers.into_iter().map(Round)));
    let writer = |next: &Move| if let Write { writer, .. } = next { 1 << writer } else { 0 };
    Small {
        name,
        shape: Shape::new(kind.0, kind.1, kind.2, [1, 2, 3, 4, 5], daemons),
        coordinator,
        moves: all,
        workers: moves.iter().fold(1 << coordinator, |workers, next| workers | writer(next)),
        has_operator: moves.iter().any(|next| matches!(next, Say(_))),
        retires: moves.iter().any(|next| matches!(next, Retire(_))),
    }
}

/// Every mix of these lines, of two sides for the daemons in `split`, and of two turns for the first source's pages.
fn weathers(lines: &[&[Line]], split: &[Id], pages: usize) -> Vec<Weather> {
    let mut all = vec![Weather::default()];
    let mut vary = |ways: usize, set: &dyn Fn(&mut Weather, usize)| {
        for old in std::mem::take(&mut all) {
            for way in 0..ways {
                let mut weather = old;
                set(&mut weather, way);
                all.push(weather);
            }
        }
    };
    lines.iter().enumerate().for_each(|(id, lines)| vary(lines.len(), &|weather, way| weather.line[id] = lines[way]));
    split.iter().for_each(|&id| vary(2, &|weather, way| weather.side[id] = way as u8));
    (0..pages).for_each(|page| vary(2, &|weather, way| weather.turn[0][page] = way as u8));
    all
}

fn write(writer: Id) -> Move {
    Write { query: 0, writer, event: true }
}

pub fn worlds() -> Vec<Small> {
    let mut worlds = faults_of_hearing();
    worlds.extend(operators_and_names());
    worlds.push(merging_clusters());
    worlds
}

pub fn named(name: &str) -> Small {
    worlds().into_iter().find(|small| small.name == name).expect("there is a world of that name")
}

/// Two halves of a cluster come up apart, and join while the coordinator of one is cut off.
fn merging_clusters() -> Small {
    let daemons = [coordinator(0, None), executor(0), coordinator(0, None), executor(0)];
    let weather = |second: Line, sides: [u8; 4]| {
        let mut weather = Weather::default();
        weather.line[..4].copy_from_slice(&[Up, Silent, second, Silent]);
        weather.side[..4].copy_from_slice(&sides);
        weather
    };
    let weathers = vec![weather(Up, [0, 0, 1, 1]), weather(Silent, [0, 0, 1, 0])];
    small("merging-clusters", (Engine::Impala, Route::Pushed, Naming::Ids), &daemons, 2, &[write(3)], weathers)
}

fn faults_of_hearing() -> Vec<Small> {
    use {Engine::*, Naming::Ids, Route::*};
    let lost = |query, writer| Write { query, writer, event: false };
    let (a, b, e) = (coordinator(0, Some(0)), coordinator(0, None), executor(0));
    let (b_given, foreign) = (coordinator(0, Some(1)), coordinator(FOREIGN, Some(0)));
    vec![
        small(
            "partial-views",
            POLLED,
            &[a, b, e],
            1,
            &[write(2), NewReaper],
            weathers(&[&[Up], &[Up, Silent, Nameless, Misses]], &[1, 2], 0),
        ),
        small("blackouts", POLLED, &[a, b, e], 1, &[write(2), NewReaper], weathers(&[FLAKY, FLAKY], &[1, 2], 0)),
        small(
            "two-addresses",
            POLLED,
            &[a, b_given, e],
            1,
            &[write(2), NewReaper],
            weathers(&[&[Up], &[Up, Silent, Nameless, NoList]], &[1, 2], 0),
        ),
        small(
            "namesake",
            POLLED,
            &[a, e, foreign, executor(FOREIGN)],
            0,
            &[write(1), NewReaper],
            weathers(&[&[Up, Silent, Misses], &[Up], FLAKY], &[], 1),
        ),
        small(
            "restart",
            POLLED,
            &[a, Daemon { starts_later: true, ..a }, b, e],
            2,
            &[write(3), Crash(0), Boot(1)],
            weathers(&[&[Up], &[Up], FLAKY], &[2], 0),
        ),
        small(
            "second-cluster",
            POLLED,
            &[a, e, coordinator(1, Some(1)), executor(1)],
            2,
            &[write(3), NewReaper],
            weathers(&[FLAKY, &[Up], &[Up, Silent, Nameless]], &[], 0),
        ),
        small(
            "lost-events",
            POLLED,
            &[a, b, e],
            1,
            &[lost(0, 2), lost(OTHER, 2), Scan],
            weathers(&[&[Up], FLAKY], &[2], 0),
        ),
        small(
            "late-pushes",
            (Impala, Pushed, Ids),
            &[a, b, e],
            1,
            &[write(2)],
            weathers(&[&[Up], &[Up, Silent, Slow, Misses], &[Silent]], &[1], 0),
        ),
        small(
            "scripts",
            (Impala, Scripts, Ids),
            &[a, b_given, e],
            1,
            &[write(2)],
            weathers(&[FLAKY, &[Up, Silent, NoList], FLAKY], &[], 0),
        ),
        small(
            "loose-lists",
            (Loose, Pushed, Ids),
            &[a, e],
            0,
            &[write(1), Crash(1), NewReaper],
            weathers(&[&[Up, Silent, Misses], FLAKY], &[1], 0),
        ),
        small(
            "gateway",
            (Trino, Polled, Ids),
            &[a, coordinator(1, Some(0))],
            0,
            &[write(0), NewReaper, DropOwners],
            weathers(&[&[Up, Silent, Idle], &[Up, Idle]], &[], 2),
        ),
    ]
}

fn operators_and_names() -> Vec<Small> {
    use {Engine::Impala, Naming::*, Route::*};
    let (a, e, b_given) = (coordinator(0, Some(0)), executor(0), coordinator(0, Some(1)));
    let claims =
        [Claim::NotRunning(0), Claim::NotRunning(3), Claim::DeadHost, Claim::DeadProcess, Claim::ClusterStopped];
    let others_write = |event| Write { query: OTHER, writer: 1, event };
    let operator = [&claims.map(Say)[..], &[write(1), others_write(false), NewReaper]].concat();
    let retire = [write(1), Retire(Retiree::Process(0)), Retire(Retiree::Process(1))];
    let force = [write(2), Retire(Retiree::Source(1)), Retire(Retiree::SourceByForce(1))];
    let second = [a, e, coordinator(1, Some(1)), executor(1)];
    let in_second_root = |daemon| Daemon { root: 1, ..daemon };
    let apart = [a, e, in_second_root(coordinator(1, Some(0))), in_second_root(executor(1))];
    let rebind = [write(3), Bind([true, false]), Bind([false, true]), Bind([true, true])];
    let namesakes = [a, e, coordinator(FOREIGN, Some(1)), executor(FOREIGN)];
    let marker = [Write { query: MARKER, writer: 1, event: false }, Crash(1), NewReaper];
    let emptied = [write(1), others_write(true), Empty { query: OTHER, writer: 1 }];
    vec![
        small("operator", POLLED, &[a, e], 0, &operator, weathers(&[&[Up, Silent, Nameless, NoList]], &[], 0)),
        small("retire", POLLED, &[a, e], 0, &retire, weathers(&[&[Up, Silent, Nameless, NoList]], &[1], 0)),
        small(
            "retire-by-force",
            POLLED,
            &[a, b_given, e],
            1,
            &force,
            weathers(&[&[Up], &[Up, Silent, Nameless]], &[], 0),
        ),
        small(
            "two-roots",
            POLLED,
            &[a, e, in_second_root(e)],
            0,
            &[write(1), write(2)],
            weathers(&[&[Up, Silent, NoList]], &[2], 0),
        ),
        small("changed-root", POLLED, &apart, 2, &rebind, weathers(&[FLAKY], &[], 1)),
        small("host-markers", POLLED, &[a, e, e], 0, &marker, weathers(&[FLAKY], &[1], 0)),
        small(
            "keys-without-ids",
            (Impala, Polled, KeysWithoutIds),
            &second,
            2,
            &[write(3)],
            weathers(&[&[Up], &[Up], FLAKY], &[1], 0),
        ),
        small(
            "hosts-as-ids",
            (Impala, Polled, HeartbeatsWithoutIds),
            &namesakes,
            0,
            &[write(1)],
            weathers(&[FLAKY], &[3], 0),
        ),
        small("emptied-rows", POLLED, &[a, e], 0, &emptied, weathers(&[&[Up, Silent, NoList]], &[], 0)),
    ]
}
