//! A world, an adversary and a search, to check the product's real rules.
//!
//! Safety: no prefix is deleted while a query needs it. Progress: after a calm, garbage goes within its bound.
//! `cargo test` runs a few seconds of it. The rest takes an optimized build:
//!
//! | command | what it checks |
//! |---|---|
//! | `make model` | every guard, the cheapest small worlds, and random runs, some of which change with the commit |
//! | `make model-all` | every guard, every state of every small world, and more random runs |
//! | `make model ARGS='world NAME'` | the small worlds with that in their name |
//! | `make model ARGS='seeds FIRST COUNT'` | those random runs |
//! | `make model ARGS='without NAME'` | the guards and clauses with that in their name; for one, it prints what is lost |
//!
//! It has no deleter, table, holds, tripwires, local disks or future dates, and it looks at a whole root in one moment.

use std::ops::Range;
use std::sync::Mutex;

use crate::domain::guard::without;

mod answers;
mod assumptions;
mod domain;
mod explore;
mod fingerprint;
mod guards;
mod log;
mod progress;
mod pushes;
mod reaper;
mod shape;
mod small;
mod storm;
mod timeline;
mod world;

/// Only the whole run has these.
const COSTLY_WORLDS: [&str; 6] = ["blackouts", "two-addresses", "lost-events", "scripts", "gateway", "operator"];
const SHORT_RUNS: u64 = 25_000;
const ALL_RUNS: u64 = 300_000;
const RUNS_IN_A_JOB: u64 = 500;

enum Job {
    World(&'static str),
    Seeds(Range<u64>),
    Pushes,
    Without { name: &'static str, shows_timeline: bool },
}

#[derive(Default)]
struct Totals {
    worlds: usize,
    states: usize,
    runs: u64,
    lifted: usize,
    failures: Vec<String>,
}

impl Job {
    fn run(self, totals: &Mutex<Totals>) -> Result<(), String> {
        match self {
            Self::World(name) => {
                let small = small::named(name);
                let states = explore::explore(&small)
                    .map_err(|failure| format!("make model ARGS='world {name}'\n{}", failure.timeline(&small.shape)))?;
                println!("{name}: sound in all {states} states");
                let mut totals = totals.lock().unwrap();
                (totals.worlds, totals.states) = (totals.worlds + 1, totals.states + states);
            }
            Self::Seeds(seeds) => {
                for seed in seeds {
                    let (shape, outcome) = storm::storm(seed);
                    outcome
                        .map_err(|failure| format!("make model ARGS='seeds {seed} 1'\n{}", failure.timeline(&shape)))?;
                    totals.lock().unwrap().runs += 1;
                }
            }
            Self::Pushes => {
                let dated = pushes::search(10).map_err(|steps| format!("a list is dated too late after {steps:?}"))?;
                println!("pushes: none of {dated} dates is too late");
            }
            Self::Without { name, shows_timeline } => {
                let (place, shape, failure) =
                    guards::find_loss(name).ok_or(format!("without {name:?} nothing is lost"))?;
                println!("without {name:?}, live scratch is lost in {place:?}");
                if shows_timeline {
                    println!("{}", without(name, || failure.timeline(&shape)));
                }
                totals.lock().unwrap().lifted += 1;
            }
        }
        Ok(())
    }
}

fn worlds(is_chosen: impl Fn(&str) -> bool) -> Vec<Job> {
    small::worlds().iter().map(|small| small.name).filter(|name| is_chosen(name)).map(Job::World).collect()
}

fn seeds(first: u64, count: u64) -> Vec<Job> {
    println!("random runs: make model ARGS='seeds {first} {count}'");
    let (starts, end) = ((first..first + count).step_by(RUNS_IN_A_JOB as usize), first + count);
    starts.map(|start| Job::Seeds(start..end.min(start + RUNS_IN_A_JOB))).collect()
}

fn lifts(part: &str) -> Vec<Job> {
    let names: Vec<_> = guards::guards_and_clauses().into_iter().filter(|name| name.contains(part)).collect();
    names.iter().map(|name| Job::Without { name, shows_timeline: names.len() == 1 }).collect()
}

/// On every core, until all are done or one has failed.
fn run(jobs: Vec<Job>) {
    assert!(!jobs.is_empty(), "nothing has that name");
    let (jobs, totals) = (Mutex::new(jobs.into_iter()), Mutex::new(Totals::default()));
    let next = || jobs.lock().unwrap().next().filter(|_| totals.lock().unwrap().failures.is_empty());
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(job) = next() {
                    if let Err(failure) = job.run(&totals) {
                        totals.lock().unwrap().failures.push(failure);
                    }
                }
            });
        }
    });
    let Totals { worlds, states, runs, lifted, failures } = totals.into_inner().unwrap();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    println!("sound in {states} states of {worlds} small worlds, and in {runs} random runs");
    if lifted > 0 {
        println!("each of {lifted} guards and clauses loses live scratch when it is taken out");
    }
}

#[test]
#[ignore = "it takes minutes in an optimized build: make model"]
fn the_rules_pass_the_search_that_make_asks_for() {
    let order = std::env::var("MODEL").unwrap_or_default();
    let (command, rest) = order.trim().split_once(' ').unwrap_or((order.trim(), ""));
    let parts = match command {
        "world" => vec![worlds(|name| name.contains(rest))],
        "without" => vec![lifts(rest)],
        "seeds" => {
            let (first, count) = rest.split_once(' ').expect("give the first seed and a count");
            vec![seeds(first.parse().unwrap(), count.parse().unwrap())]
        }
        "all" => vec![lifts(""), vec![Job::Pushes], worlds(|_| true), seeds(0, ALL_RUNS)],
        "" => {
            let commit = std::env::var("MODEL_COMMIT").unwrap_or_default();
            let of_commit = commit.get(..8).and_then(|digits| u64::from_str_radix(digits, 16).ok()).unwrap_or(0);
            let cheap = worlds(|name| !COSTLY_WORLDS.contains(&name));
            vec![
                lifts(""),
                vec![Job::Pushes],
                cheap,
                seeds(0, SHORT_RUNS),
                seeds(ALL_RUNS + of_commit * SHORT_RUNS, SHORT_RUNS),
            ]
        }
        _ => panic!("`{command}` is none of all, world, seeds and without"),
    };
    run(parts.into_iter().flatten().collect());
}

#[test]
fn without_any_guard_or_any_clause_of_the_assumptions_live_scratch_is_lost() {
    assert_eq!(guards::vanished(), [""; 0], "these are no longer in the source");
    run(lifts(""));
}

#[test]
fn random_storms_lose_nothing_and_their_garbage_goes() {
    run(seeds(0, 100));
}

#[test]
fn a_pushed_list_is_never_dated_later_than_it_was_read() {
    assert!(pushes::search(8).unwrap() > 0, "no list had a date");
}

#[test]
fn a_push_that_is_dated_by_the_read_before_it_is_dated_too_late() {
    assert!(without("a push is dated before the push before it", || pushes::search(8)).is_err());
}
