//! Sites are added, changed, renamed and removed.

use scratch_reaper::domain::time::{HOUR, MINUTE};
use scratch_reaper::site::name::SiteName;

use super::fixture::{Fleet, Warehouse};
use crate::support::{event_bridge, sqs_batch};

/// Deploys `default` on this warehouse, and says whether a leak there outlasts three rounds.
async fn default_keeps_a_leak(fleet: &mut Fleet, warehouse: &Warehouse, mode: &str) -> bool {
    fleet.set("PATH", &format!("dw/{}", warehouse.name)).await;
    fleet.set("COORDINATORS", &warehouse.coordinator.url()).await;
    fleet.set("BUCKET", "lake").await;
    fleet.set("MODE", mode).await;
    let leak = fleet.leak(warehouse);
    for _ in 0..3 {
        fleet.clock.advance(MINUTE);
        fleet.functions.ingest(&sqs_batch(fleet.world.s3.take_events().iter().map(event_bridge))).await;
        Box::pin(fleet.functions.poll(&SiteName::default())).await.unwrap();
        Box::pin(fleet.functions.sweep(&SiteName::default(), jiff::Timestamp::MAX)).await.unwrap();
    }
    fleet.has([&leak]) == [true]
}

#[tokio::test]
async fn default_with_another_root_deletes_only_after_a_sweep_in_dry_run_mode() {
    let mut fleet = Fleet::start().await;
    let (a, b) = (fleet.warehouse("a"), fleet.warehouse("b"));
    assert!(!default_keeps_a_leak(&mut fleet, &a, "delete").await);
    for _ in 0..2 {
        assert!(default_keeps_a_leak(&mut fleet, &b, "delete").await);
    }
    let status = fleet.run("status").await;
    assert!(status.out.contains("Mode=dry-run"), "{}", status.out);
    assert!(default_keeps_a_leak(&mut fleet, &b, "dry-run").await);
    assert!(!default_keeps_a_leak(&mut fleet, &b, "delete").await);
}

#[tokio::test]
async fn default_with_another_layout_or_other_files_is_a_dry_run() {
    let mut fleet = Fleet::start().await;
    for (name, value) in [("PATH", "spool"), ("BUCKET", "lake"), ("LAYOUT", "(?<query>[a-z]+)/"), ("FILES", "[0-9]")] {
        fleet.set(name, value).await;
    }
    let mut sweep_with = async |name, value| {
        fleet.set(name, value).await;
        Box::pin(fleet.functions.sweep(&SiteName::default(), jiff::Timestamp::MAX)).await.unwrap().remove(0).is_dry_run
    };
    for (name, value) in [("LAYOUT", "(?<query>[a-z0-9]+)/"), ("FILES", "[0-9]+")] {
        sweep_with("MODE", "dry-run").await;
        assert!(!sweep_with("MODE", "delete").await);
        assert!(sweep_with(name, value).await, "{name}");
    }
}

#[tokio::test]
async fn default_that_takes_over_the_root_of_a_site_is_a_dry_run() {
    let (mut fleet, a, _) = Fleet::of_two().await;
    fleet.apply("[site]", "").await.says(0, &[]);
    assert!(default_keeps_a_leak(&mut fleet, &a, "delete").await);
}

#[tokio::test]
async fn a_new_site_is_a_dry_run_until_it_says_otherwise_and_its_history_outlives_it() {
    let fleet = Fleet::start().await;
    let a = fleet.warehouse("a");
    fleet.write(&a.entry(""));
    assert_ne!(fleet.run("sites apply sites.toml").await.code, 0);
    assert!(fleet.sites().await.entries.is_empty());
    fleet.apply(&a.entry(""), "").await.says(0, &["ADD a, a dry run"]);
    assert_eq!((fleet.run("sites show").await.out, a.coordinator.tap.count("")), (a.entry(""), 0));
    let leak = fleet.leak(&a);
    fleet.reap().await;
    assert_eq!(fleet.has([&leak]), [true]);

    fleet.apply(&a.deleting(), "").await.says(0, &["CHANGE a, which DELETES"]);
    fleet.reap().await;
    assert_eq!(fleet.has([&leak]), [false]);

    fleet.apply("[site]", "").await.says(0, &["REMOVE a"]);
    assert!(fleet.functions.sweep(&"a".parse().unwrap(), jiff::Timestamp::MAX).await.unwrap().is_empty());
    for words in ["history", "history --site a"] {
        fleet.run(words).await.says(0, &["query-ended"]);
    }
}

#[tokio::test]
async fn a_site_with_another_root_deletes_only_once_it_is_confirmed_by_name() {
    let (fleet, _, _) = Fleet::of_two().await;
    let c = fleet.warehouse("c");
    let moved = c.deleting().replace("site.c", "site.a");
    for _ in 0..2 {
        fleet.apply(&moved, "").await.says(0, &["--confirm NAME"]);
    }
    let leak = fleet.leak(&c);
    fleet.reap().await;
    assert_eq!(fleet.has([&leak]), [true]);
    fleet.apply(&moved, "--confirm typo").await.says(2, &["no site of this file"]);
    fleet.apply(&moved, "--confirm a").await.says(0, &["CHANGE a, which DELETES"]);
    fleet.reap().await;
    assert_eq!(fleet.has([&leak]), [false]);
}

#[tokio::test]
async fn a_renamed_site_is_a_dry_run_also_when_it_gets_its_old_name_back() {
    let fleet = Fleet::start().await;
    let a = fleet.warehouse("a").deleting();
    fleet.apply(&a, "").await.says(0, &["ADD a, which DELETES"]);
    fleet.apply(&a.replace("site.a", "site.etl"), "").await.says(0, &["ADD etl, a dry run", "was another site's"]);
    fleet.apply(&a.replace("site.a", "site.etl"), "--confirm etl").await.says(0, &["etl, which DELETES"]);
    fleet.apply(&a, "").await.says(0, &["ADD a, a dry run"]);
}

#[tokio::test]
async fn a_site_that_takes_over_the_root_of_default_is_a_dry_run() {
    let mut fleet = Fleet::start().await;
    let a = fleet.warehouse("a").deleting();
    fleet.set("PATH", "dw/a").await;
    fleet.set("BUCKET", "lake").await;
    fleet.functions.sweep(&SiteName::default(), jiff::Timestamp::now()).await.unwrap();
    fleet.apply(&a, "").await.says(2, &["of site default"]);
    fleet.set("BUCKET", "").await;
    fleet.apply(&a, "").await.says(0, &["ADD a, a dry run"]);
}

#[tokio::test]
async fn the_stacks_mode_and_roots_bind_the_sites_that_it_already_has() {
    let (mut fleet, a, _) = Fleet::of_two().await;
    let leak = fleet.leak(&a);
    fleet.set("MODE", "dry-run").await;
    fleet.reap().await;
    assert_eq!(fleet.has([&leak]), [true]);
    fleet.set("SCRATCH_ROOTS", "lake/dw/b/").await;
    let refusal = fleet.functions.sweep(&"a".parse().unwrap(), jiff::Timestamp::MAX).await.err().unwrap();
    assert!(refusal.to_string().contains("outside the stack's ScratchRoots"));
    assert_eq!(fleet.states().await[0], "a broken");
}

#[tokio::test]
async fn a_site_whose_sweeps_have_stopped_is_late() {
    let (fleet, _, _) = Fleet::of_two().await;
    assert_eq!(fleet.functions.watch(None).await.late_sites, 0);
    fleet.clock.advance(HOUR);
    fleet.functions.sweep(&"a".parse().unwrap(), jiff::Timestamp::now() + HOUR).await.unwrap();
    assert_eq!(fleet.functions.watch(None).await.late_sites, 1);
}
