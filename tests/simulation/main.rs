//! The real jobs against a model cluster that knows the truth. One seed chooses the settings, the workload, the faults
//! and the order of every call. docs/dev/testing.md says what is checked and how to replay a seed.

mod assumptions;
mod bounds;
mod bucket;
mod checks;
mod cluster;
mod engines;
mod faults;
mod fleet;
mod forecast;
mod heard;
mod hearing;
mod one_shot;
mod pages;
mod plan;
mod ports;
mod run;
mod scenes;
mod timelines;
mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::panic::catch_unwind;
use std::time::Instant;

use checks::Property;
use faults::Fault;
use plan::{HOUR, MINUTE, Plan, SECOND, Sabotage};
use run::{run, run_together};
use scratch_reaper::domain::audit::Reason;
use world::World;

const FIXED_SEEDS: Range<u64> = 0..300;
/// Each timeline is told with the timings of these.
const TIMINGS: Range<u64> = 0..8;
const FIXED_FLEETS: Range<u64> = 0..8;
const REPLAY: &str = "cargo test --profile checks --no-default-features --test simulation -- --ignored --nocapture";

/// Besides every fault and every rule.
const MUST_HAPPEN: [&str; 32] = [
    assumptions::VIEW_IS_COMPLETED,
    assumptions::LEFT_OUT_WORK_WRITES,
    assumptions::UNHEARD_WORK_WRITES,
    "a query is retried",
    "a query writes after its end",
    "an executor crashes",
    "a coordinator crashes",
    "a daemon restarts on its host",
    "a hundred hosts are scaled in",
    "a coordinator is added",
    "a coordinator is replaced",
    "a coordinator is retired",
    "the cluster is suspended",
    "the cluster is killed",
    "a second cluster is noticed",
    "a wrong cluster is noticed",
    "the path is changed",
    "a Trino drains while its name moves on",
    "a table lies beside the scratch",
    "the reaper is down for a day",
    "a foreign key is written",
    "a file under a host goes",
    "a file under no host goes",
    "an upload goes",
    "an old version goes",
    "a delete marker goes",
    "a directory marker goes",
    "a host's marker goes",
    "a listing has another page",
    "a prefix backs off",
    "a save loses a race",
    "a dry run predicts deletes",
];

fn check(plan: Plan) -> Result<World, String> {
    check_together(plan.seed, vec![plan]).map(|mut sites| sites.remove(0))
}

/// Runs the sites of a seed, and explains a failure by running them again with a trace.
fn check_together(seed: u64, plans: Vec<Plan>) -> Result<Vec<World>, String> {
    let kind = match &plans[..] {
        [Plan { timeline: Some(index), .. }] => &format!("TIMELINE='{}' ", timelines::ALL[*index].name),
        [plan] if plan.healthy => "HEALTHY=1 ",
        [_] => "",
        _ => "FLEET=1 ",
    };
    let replay = format!("{kind}SEEDS={seed} {REPLAY}");
    let sites = catch_unwind(|| run_together(plans.clone(), false))
        .map_err(|_| format!("seed {seed} panicked; replay it with\n  {replay}"))?;
    let failed = sites.iter().enumerate().find_map(|(index, site)| Some((index, site.violation.as_ref()?)));
    let Some((index, violation)) = failed else { return Ok(sites) };
    let trace = run_together(plans, true).remove(index).trace.unwrap();
    let story: Vec<&str> = trace.iter().filter(|line| !line.is_call).map(|line| &*line.text).collect();
    Err(format!(
        "seed {seed} violates {:?} in site {index}: {}\n{:?}\n{}\nsee every call of seed {seed} with\n  {replay}",
        violation.property,
        violation.what,
        sites[index].plan,
        story[story.len().saturating_sub(200)..].join("\n"),
    ))
}

/// In how many seeds each thing happened.
#[derive(Default)]
struct Coverage(BTreeMap<&'static str, u64>);

impl Coverage {
    fn add(&mut self, sites: &[World]) {
        let happened: BTreeSet<_> = sites.iter().flat_map(|site| site.coverage.keys()).collect();
        happened.into_iter().for_each(|what| *self.0.entry(what).or_default() += 1);
    }
}

#[test]
fn the_fixed_seeds_keep_every_property_and_reach_every_fault_and_rule() {
    let mut coverage = Coverage::default();
    for seed in FIXED_SEEDS {
        coverage.add(&[check(Plan::new(seed)).unwrap_or_else(|failure| panic!("{failure}"))]);
    }
    let wanted = Fault::ALL.map(Fault::text).into_iter().chain(Reason::ALL.map(Reason::as_str)).chain(MUST_HAPPEN);
    let missed: Vec<_> = wanted.chain(one_shot::MUST_HAPPEN).filter(|what| !coverage.0.contains_key(what)).collect();
    assert!(missed.is_empty(), "no fixed seed reaches {missed:?}");
}

#[test]
fn every_timeline_keeps_every_property() {
    let plans = (0..timelines::ALL.len()).flat_map(|index| TIMINGS.map(move |seed| Plan::timeline(index, seed)));
    let failures: Vec<String> = plans.filter_map(|plan| check(plan).err()).collect();
    let summaries = failures
        .iter()
        .map(|failure| format!("{}\n{}", failure.lines().next().unwrap(), failure.lines().last().unwrap()));
    assert!(failures.is_empty(), "{}\nThe first:\n{}", Vec::from_iter(summaries).join("\n"), failures[0]);
}

#[test]
fn a_seed_replays_identically_and_differs_from_the_next() {
    let trace = |seed| Vec::from_iter(run(Plan::new(seed), true).trace.unwrap().into_iter().map(|line| line.text));
    let mut last = Vec::new();
    for seed in 3..11 {
        let first = trace(seed);
        assert!(first.len() > 100 && first == trace(seed) && first != last, "seed {seed}");
        last = first;
    }
    let (traced, plain) = (run(Plan::new(3), true), run(Plan::new(3), false));
    assert_eq!((traced.now, traced.coverage), (plain.now, plain.coverage), "tracing changes the run");
}

#[test]
fn every_check_fails_when_its_property_is_broken_on_purpose() {
    for (sabotage, property) in [
        (Sabotage::AssumeNothing, Property::LiveDataStays),
        (Sabotage::EmptyLists, Property::LiveDataStays),
        (Sabotage::EmptyLists, Property::NoVerdictIsContradicted),
        (Sabotage::HideHolds, Property::HeldDataStays),
        (Sabotage::DeleteForeignKeys, Property::ForeignKeysStay),
        (Sabotage::IgnoreDeletes, Property::GarbageGoes),
        (Sabotage::LoseCorrections, Property::HistoryIsTrue),
        (Sabotage::KeepRows, Property::StaleRowsGo),
        (Sabotage::LoseAudit, Property::DeletesAreAudited),
        (Sabotage::HideUploadsFromDryRun, Property::DryRunPredicts),
    ] {
        let mut failures =
            (4..600).filter_map(|seed| check(Plan { sabotage: Some(sabotage), ..Plan::new(seed) }).err());
        let failure = failures.find(|failure| failure.contains(&format!("violates {property:?}")));
        let failure = failure.unwrap_or_else(|| panic!("{sabotage:?} goes unnoticed"));
        let has_trace = failure.lines().count() > 10 && failure.contains(" VIOLATION of ");
        assert!(has_trace && failure.contains("SEEDS="), "no trace or no command in {failure}");
    }
}

#[test]
fn latency_at_the_defaults_is_within_eight_minutes() {
    let delay = |seed| check(Plan::healthy(seed)).unwrap_or_else(|failure| panic!("{failure}")).worst_delay;
    let worst = (0..30).map(delay).max().unwrap();
    println!("worst delay: {} s", (worst + SECOND - 1) / SECOND);
    assert!((5 * MINUTE..=8 * MINUTE).contains(&worst));
}

#[test]
fn the_sites_of_one_stack_keep_every_property_beside_one_another() {
    let mut coverage = Coverage::default();
    for seed in FIXED_FLEETS {
        coverage.add(&check_together(seed, fleet::plans(seed)).unwrap_or_else(|failure| panic!("{failure}")));
    }
    let missed: Vec<_> = fleet::MUST_HAPPEN.into_iter().filter(|what| !coverage.0.contains_key(what)).collect();
    assert!(missed.is_empty(), "no fixed seed of several sites reaches {missed:?}");
}

#[test]
fn the_checks_of_several_sites_fail_when_what_they_share_is_broken_on_purpose() {
    // Each with a seed that is likely to show it at once.
    for (sabotage, property, first) in [
        (Sabotage::OneLedger, Property::GarbageGoes, 0),
        (Sabotage::CrossEvents, Property::SitesStayApart, 0),
        (Sabotage::IgnoreTurns, Property::SitesShareTheRate, 6),
        (Sabotage::HogTurns, Property::NoSiteHoldsUpAnother, 2),
        (Sabotage::HideStackPause, Property::HeldDataStays, 1),
    ] {
        let is_noticed = |seed| {
            let plans = fleet::plans(seed).into_iter().map(|plan| Plan { sabotage: Some(sabotage), ..plan });
            let mut violations = run_together(plans.collect(), false).into_iter().filter_map(|site| site.violation);
            violations.any(|violation| violation.property == property)
        };
        assert!((first..100).any(is_noticed), "{sabotage:?} goes unnoticed");
    }
}

/// `SEEDS=17` prints every call of one seed, and `SEEDS=0..20000`, the default, is the long run. With `FLEET=1` each
/// seed has several sites, and with `TIMELINE` it tells the timeline of that name.
#[test]
#[ignore = "the long run"]
fn the_chosen_seeds_keep_every_property() {
    let index_of = |name: &str| timelines::ALL.iter().position(|one| one.name == name).expect("a timeline's name");
    let plans = |seed| match ["FLEET", "HEALTHY", "TIMELINE"].map(|name| std::env::var(name).ok()) {
        [Some(_), ..] => fleet::plans(seed),
        [_, Some(_), _] => vec![Plan::healthy(seed)],
        [.., Some(name)] => vec![Plan::timeline(index_of(&name), seed)],
        _ => vec![Plan::new(seed)],
    };
    let chosen = std::env::var("SEEDS").unwrap_or("0..20000".into());
    let number = |text: &str| text.parse::<u64>().expect("SEEDS is a number, or a range such as 0..1000");
    let Some((first, end)) = chosen.split_once("..") else {
        let sites = run_together(plans(number(&chosen)), true);
        for site in &sites {
            println!("{:#?}", site.plan);
            site.trace.iter().flatten().for_each(|line| println!("{}", line.text));
        }
        return assert_eq!(sites.into_iter().find_map(|site| site.violation), None);
    };
    let (started, mut coverage, mut failures, mut time) = (Instant::now(), Coverage::default(), Vec::new(), 0);
    for (done, seed) in (1..).zip(number(first)..number(end)) {
        match check_together(seed, plans(seed)) {
            Ok(sites) => {
                coverage.add(&sites);
                time += sites[0].now;
            }
            Err(failure) => {
                println!("{}", failure.lines().next().unwrap());
                failures.push(failure);
            }
        }
        if done % 5000 == 0 {
            println!("{done} seeds, {} failed, {} s", failures.len(), started.elapsed().as_secs());
        }
    }
    println!("{} simulated hours. Seeds in which it happened:", time / HOUR);
    coverage.0.iter().for_each(|(what, seeds)| println!("{seeds:>8}  {what}"));
    assert!(failures.is_empty(), "{} seeds failed. The first:\n{}", failures.len(), failures[0]);
}
