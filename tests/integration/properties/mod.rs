//! Properties of every parser, on generated input. The seed is fixed, so a failure repeats and needs no file.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

mod arguments;
mod events;
mod keys;
mod pages;

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// One query, as an engine's UI and its keys spell it.
#[derive(Debug, Clone)]
struct Sample {
    engine: &'static str,
    query: String,
    /// Below the root.
    prefix: String,
    host: Option<String>,
    daemon: Option<String>,
}

fn halves() -> impl Strategy<Value = (u64, u64)> {
    // Short halves show what padding does.
    let half = || (any::<u64>(), 0..64_u32).prop_map(|(bits, shift)| bits >> shift);
    (half(), half())
}

fn impala_id((high, low): (u64, u64)) -> String {
    format!("{high:016x}:{low:016x}")
}

fn sample_of(engine: &'static str) -> impl Strategy<Value = Sample> {
    let parts = (halves(), halves(), proptest::option::of("[a-z][a-zA-Z0-9.é -]{0,12}[0-9]"), "[a-z0-9]{5}");
    parts.prop_map(move |((high, low), backend, host, coordinator)| {
        let plain = |query: String| Sample { engine, prefix: format!("{query}/"), query, host: None, daemon: None };
        match engine {
            "impala" => {
                let (query, daemon) = (impala_id((high, low)), impala_id(backend));
                let directory = format!("{daemon}_{query}/").replace(':', "_");
                let prefix = host.iter().map(|host| format!("{host}/")).chain([directory]).collect();
                Sample { engine, query, prefix, host, daemon: Some(daemon) }
            }
            "doris" => plain(format!("{high:x}-{low:x}")),
            "starrocks" => {
                let hex = format!("{high:016x}{low:016x}");
                plain([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
            }
            _ => {
                let query = format!("20260131_{:06}_{:05}_{coordinator}", high % 240_000, low % 100_000);
                let prefix = format!("{:06x}.{query}.external-exchange-{}.{}/", backend.0 >> 40, high % 30, low % 50);
                Sample { prefix, daemon: Some(coordinator), ..plain(query) }
            }
        }
    })
}

fn engine() -> impl Strategy<Value = &'static str> {
    proptest::sample::select(scratch_reaper::engine::registry::Engine::names())
}

fn sample() -> impl Strategy<Value = Sample> {
    engine().prop_flat_map(sample_of)
}

/// Some queries of one engine.
fn samples() -> impl Strategy<Value = Vec<Sample>> {
    engine().prop_flat_map(|engine| proptest::collection::vec(sample_of(engine), 1..6))
}
