//! Holds, pauses and suspensions belong to the root, whatever its site is called.

use scratch_reaper::domain::controls::{Controls, Hold, HoldTarget};
use scratch_reaper::domain::id::QueryId;
use scratch_reaper::domain::time::{DAY, MINUTE, after};
use scratch_reaper::job::clock::Clock;
use scratch_reaper::ledger::update;
use scratch_reaper::site::name::SiteName;
use serde_json::json;

use crate::site::fixture::{Fleet, Warehouse};
use crate::support::impala::Daemon;
use crate::support::tap::Stage;
use crate::support::{ROOT, event_bridge, sqs_batch};

impl Warehouse {
    fn named(&self, name: &str) -> String {
        self.deleting().replace(&format!("site.{}", self.name), &format!("site.{name}"))
    }
}

impl Fleet {
    /// Each site of the file deletes at once.
    async fn confirmed(&self, sites: &[(&str, &Warehouse)]) {
        let text: String = sites.iter().map(|(name, warehouse)| warehouse.named(name)).collect();
        let flags: String = sites.iter().map(|(name, _)| format!(" --confirm {name}")).collect();
        self.apply(&format!("[site]\n{text}"), &flags).await.says(0, &[]);
    }

    /// The key and the query of a leak that is held.
    async fn held(&self, warehouse: &Warehouse, site: &str) -> (String, String) {
        let query = warehouse.impala.new_id();
        self.run(&format!("hold {query} --site {site}")).await.says(0, &[]);
        (self.spill(warehouse, &query), query)
    }

    async fn make_default(&mut self, warehouse: &Warehouse) {
        self.set("PATH", &format!("dw/{}", warehouse.name)).await;
        self.set("COORDINATORS", &warehouse.coordinator.url()).await;
        self.set("BUCKET", "lake").await;
        // A sweep in a dry run confirms the new root.
        self.set("MODE", "dry-run").await;
        Box::pin(self.functions.sweep(&SiteName::default(), jiff::Timestamp::MAX)).await.unwrap();
        self.set("MODE", "delete").await;
    }

    async fn reap_default(&self) {
        for _ in 0..3 {
            self.clock.advance(MINUTE);
            let events = self.world.s3.take_events();
            let events = sqs_batch(events.iter().map(event_bridge));
            self.functions.ingest(&events).await;
            Box::pin(self.functions.poll(&SiteName::default())).await.unwrap();
            Box::pin(self.functions.sweep(&SiteName::default(), after(self.clock.now(), MINUTE))).await.unwrap();
        }
    }

    /// In `a`'s root, so long ago that it is an orphan.
    fn orphan(&self, writer: &Daemon, query: &str) -> String {
        let key = writer.prefix(query).replace(ROOT, "dw/a/impala-scratch/") + "impala-scratch-0";
        self.world.s3.put_aged(&key, 1, 2 * DAY);
        key
    }
}

#[tokio::test]
async fn a_hold_outlasts_renaming_and_removal_and_is_shown_and_ended_under_the_new_name() {
    let (fleet, a, _) = Fleet::of_two().await;
    let (held, query) = fleet.held(&a, "a").await;
    fleet.minutes(1).await;
    for sites in [&[("etl", &a)][..], &[], &[("prod", &a)]] {
        fleet.confirmed(sites).await;
        let leak = fleet.leak(&a);
        fleet.reap().await;
        assert_eq!(fleet.has([&held, &leak]), [true, sites.is_empty()]);
    }
    fleet.run("hold --list").await.says(0, &[&format!("prod query {query} released s3://lake/dw/a/")]);
    fleet.run("status --site prod").await.says(0, &[&format!("Holds query {query}")]);
    fleet.run(&format!("explain {query} --site prod")).await.says(0, &[", held:", "hold: query", "(site a)"]);
    fleet.run(&format!("release {query} --site a")).await.says(2, &["among prod"]);
    fleet.run(&format!("release {query}")).await.says(0, &["of site prod"]);
    fleet.confirmed(&[("a", &a)]).await;
    fleet.reap().await;
    assert_eq!((fleet.has([&held]), fleet.json("hold --list").await), ([false], json!({"holds": []})));
}

#[tokio::test]
async fn a_pause_stays_on_its_root_when_sites_swap_roots_and_later_orders_do_not_follow_it() {
    let (fleet, a, b) = Fleet::of_two().await;
    fleet.run("pause --site a").await.says(0, &[]);
    fleet.confirmed(&[("a", &b), ("b", &a)]).await;
    let leaks = [&a, &b].map(|one| fleet.leak(one));
    fleet.run("resume --site a").await.says(0, &["Resumed"]);
    fleet.reap().await;
    assert_eq!(fleet.has(leaks.each_ref()), [true, false]);
    fleet.run("status --site b").await.says(0, &["PAUSED", "`scratch-reaper resume --site b`"]);
    fleet.run("pause --site a").await.says(0, &[]);
    fleet.run("resume --site b").await.says(0, &["Resumed"]);
    fleet.reap().await;
    assert_eq!(fleet.has([&leaks[0]]), [false]);
}

#[tokio::test]
async fn a_hold_follows_its_root_to_default_and_from_it() {
    let (mut fleet, a, b) = Fleet::of_two().await;
    let (first, _) = fleet.held(&a, "a").await;
    fleet.make_default(&a).await;
    fleet.set("SCRATCH_ROOTS", "").await;
    let leak = fleet.leak(&a);
    fleet.reap_default().await;
    assert_eq!(fleet.has([&first, &leak]), [true, false]);

    let (second, query) = fleet.held(&a, "default").await;
    fleet.set("SCRATCH_ROOTS", "lake/dw/").await;
    fleet.make_default(&b).await;
    fleet.reap_default().await;
    fleet.confirmed(&[("etl", &a)]).await;
    let leak = fleet.leak(&a);
    fleet.reap().await;
    assert_eq!(fleet.has([&first, &second, &leak]), [true, true, false]);
    fleet.run(&format!("release {query} --site etl")).await.says(0, &[]);
    fleet.reap().await;
    assert_eq!(fleet.has([&first, &second]), [true, false]);
}

#[tokio::test]
async fn the_parts_of_a_split_site_are_each_resumed_alone_and_a_merged_one_obeys_both() {
    let mut fleet = Fleet::start().await;
    fleet.set("SCRATCH_ROOTS", "lake/").await;
    let trino = |name: &str, roots: &[&str]| {
        let roots = json!(Vec::from_iter(roots.iter().map(|root| format!("s3://lake/{root}"))));
        format!("[site.{name}]\nengine = 'trino'\nroots = {roots}\n")
    };
    let split = trino("c", &["spool/c"]) + &trino("d", &["spool/d"]);
    for whole in [&["spool"][..], &["spool/c", "spool/d"]] {
        fleet.apply(&trino("t", whole), "").await.says(0, &[]);
        fleet.run("pause --site t").await.says(0, &[]);
        fleet.apply(&split, "").await.says(0, &[]);
        assert_eq!(fleet.json("resume").await["still_paused"], json!(["c", "d"]));
        fleet.run("resume --site c").await.says(0, &["Resumed"]);
        assert_eq!(fleet.json("resume").await["still_paused"], json!(["d"]));

        fleet.run("pause --site c").await.says(0, &[]);
        fleet.apply(&trino("t", whole), "").await.says(0, &[]);
        fleet.run("resume --site t").await.says(0, &["One pause has ended", "It stays paused"]);
        assert!(!fleet.json("status").await["paused"].is_null());
        fleet.run("resume --site t").await.says(0, &["Resumed"]);
        assert!(fleet.json("status").await["paused"].is_null());
    }
}

#[tokio::test]
async fn a_hold_covers_its_query_under_a_wider_root_whose_layout_spells_ids_otherwise() {
    let (mut fleet, a, _) = Fleet::of_two().await;
    let ((held, _), leak) = (fleet.held(&a, "a").await, fleet.leak(&a));
    fleet.set("SCRATCH_ROOTS", "lake/").await;
    fleet.confirmed(&[]).await;
    let layout = "--layout [a-z]/impala-scratch/[^/]+/(?<query>[0-9a-f_]+)/ --files impala-scratch-[0-9]+";
    fleet.run(&format!("sweep s3://lake/dw {layout} --cluster-stopped --delete")).await.says(0, &["holds in table"]);
    assert_eq!(fleet.has([&held, &leak]), [true, false]);
}

#[tokio::test]
async fn orders_on_a_root_that_no_site_has_bind_a_one_shot_sweep_and_can_be_ended() {
    let (fleet, a, b) = Fleet::of_two().await;
    let ((held, query), leak) = (fleet.held(&a, "a").await, fleet.leak(&a));
    fleet.run("pause --site a").await.says(0, &[]);
    fleet.confirmed(&[("b", &b)]).await;
    fleet.write(&a.named("mine"));
    let sweep = "sweep --sites sites.toml --delete";
    fleet.run(sweep).await.says(0, &["is paused"]);
    fleet.run("resume").await.says(0, &["These stay paused", ": a."]);
    fleet.run("resume --site a").await.says(0, &["Resumed"]);
    fleet.run(sweep).await.says(0, &["holds in table"]);
    assert_eq!(fleet.has([&held, &leak]), [true, false]);
    fleet.run(&format!("release {query}")).await.says(0, &[]);
    fleet.run(sweep).await.says(0, &[]);
    assert_eq!(fleet.has([&held]), [false]);
}

#[tokio::test]
async fn a_pause_for_a_contradicted_verdict_outlasts_renaming() {
    let (fleet, a, _) = Fleet::of_two().await;
    let query = a.impala.new_id();
    fleet.spill(&a, &query);
    fleet.reap().await;
    a.coordinator.list_query(&query, "RUNNING");
    fleet.minutes(1).await;
    fleet.confirmed(&[("etl", &a)]).await;
    let leak = fleet.leak(&a);
    fleet.reap().await;
    assert_eq!((fleet.has([&leak]), fleet.states().await), ([true], vec!["etl contradicted".to_owned()]));
    fleet.run("resume").await.says(0, &["had paused itself", &query]);
    fleet.reap().await;
    assert_eq!(fleet.has([&leak]), [false]);
}

#[tokio::test]
async fn the_suspension_for_another_cluster_outlasts_a_move_and_binds_a_one_shot_sweep() {
    let (fleet, a, b) = Fleet::of_two().await;
    let (busy, idle) = (a.impala.outsider("busy").unwrap(), a.impala.outsider("idle").unwrap());
    let query = a.impala.new_id();
    for _ in 0..4 {
        fleet.clock.advance(MINUTE / 2);
        fleet.world.s3.put(&(busy.prefix(&query).replace(ROOT, "dw/a/impala-scratch/") + "impala-scratch-0"), 1);
        fleet.minutes(1).await;
    }
    fleet.confirmed(&[("a", &b), ("etl", &a)]).await;
    let orphan = fleet.orphan(&idle, &a.impala.new_id());
    fleet.reap().await;
    fleet.run("sweep --sites sites.toml --site etl --delete").await.says(0, &["busy keeps writing"]);
    assert_eq!(fleet.has([&orphan]), [true]);
    fleet.run("resume --site etl").await.says(0, &["`orphaned` applies again"]);
    fleet.minutes(5).await;
    assert_eq!(fleet.has([&orphan]), [false]);
}

#[tokio::test]
async fn a_hold_on_a_dead_host_still_covers_keys_that_name_only_its_daemon_after_renaming() {
    let (fleet, a, _) = Fleet::of_two().await;
    let hostless = |key: String| key.replace("dw/a/impala-scratch/e1/", "dw/a/impala-scratch/");
    let held =
        hostless(a.executor.prefix(&a.impala.new_id()).replace(ROOT, "dw/a/impala-scratch/")) + "impala-scratch-0";
    fleet.world.s3.put_aged(&held, 1, 2 * DAY);
    let orphan = fleet.orphan(&a.impala.outsider("long-gone").unwrap(), &a.impala.new_id());
    fleet.run("hold e1 --site a").await.says(0, &[]);
    a.executor.crash().await;
    fleet.confirmed(&[("etl", &a)]).await;
    fleet.minutes(5).await;
    assert_eq!(fleet.has([&held, &orphan]), [true, false]);
}

#[tokio::test]
async fn a_pause_under_the_new_name_stops_a_sweep_that_began_under_the_old() {
    let (fleet, a, _) = Fleet::of_two().await;
    let leak = fleet.leak(&a);
    let mut recorded = fleet.world.dynamo.tap.barrier(|call| call.is(Stage::Before, "BatchWriteItem"));
    let rename = async {
        recorded.reached().await;
        fleet.confirmed(&[("etl", &a)]).await;
        fleet.run("pause --site etl").await.says(0, &[]);
        drop(recorded);
    };
    tokio::join!(fleet.reap(), rename);
    assert_eq!(fleet.has([&leak]), [true]);
}

#[tokio::test]
async fn orders_that_earlier_releases_stored_bind_the_site_that_takes_their_root() {
    for table in
        [include_str!("../../../fixtures/table-0.1.0.jsonl"), include_str!("../../../fixtures/table-0.2.0.jsonl")]
    {
        let mut fleet = Fleet::start().await;
        for line in table.lines() {
            fleet.world.dynamo.put(serde_json::from_str(line).unwrap()).await.unwrap();
        }
        fleet.set("SCRATCH_ROOTS", "lake/").await;
        let b = fleet.warehouse("b");
        fleet.apply(&(b.deleting() + "[site.etl]\nroots = ['s3a://lake/scratch']"), "").await.says(0, &[]);
        for _ in 0..2 {
            fleet.run("status --site etl").await.says(0, &["PAUSED", "Holds host executor-9"]);
            assert!(fleet.json("status --site b").await["paused"].is_null());
            fleet.minutes(1).await;
        }
    }
}

#[tokio::test]
async fn a_hold_that_names_no_roots_binds_all_that_its_site_has_had() {
    let fleet = Fleet::start().await;
    let (a, b) = (fleet.warehouse("a"), fleet.warehouse("b"));
    let query = a.impala.new_id();
    fleet.confirmed(&[("a", &a)]).await;
    let hold = async |controls: &mut Controls| {
        controls.orders.holds =
            vec![Hold { target: HoldTarget::Query(QueryId::new(&query)), at: fleet.clock.now(), until: None }];
        Ok(())
    };
    update(&fleet.world.ledger().of_site(&"a".parse().unwrap()), hold).await.unwrap();
    fleet.confirmed(&[("a", &b), ("etl", &a)]).await;
    let keys = [fleet.spill(&a, &query), fleet.leak(&a)];
    fleet.reap().await;
    assert_eq!(fleet.has(keys.each_ref()), [true, false]);
}

#[tokio::test]
async fn an_idle_site_reads_the_sites_once_a_sweep_and_no_other_stored_sites_controls() {
    let (fleet, _, _) = Fleet::of_two().await;
    let read = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let noted = read.clone();
    fleet.world.dynamo.tap.hook(move |call| {
        let is_of_orders = |key: &String| key.ends_with("#controls") || key.ends_with("#sites");
        noted
            .lock()
            .unwrap()
            .extend(call.keys.into_iter().filter(|key| call.stage == Stage::Before && is_of_orders(key)));
        std::future::ready(None)
    });
    fleet.functions.sweep(&"a".parse().unwrap(), after(fleet.clock.now(), MINUTE)).await.unwrap();
    read.lock().unwrap().sort();
    assert_eq!(*read.lock().unwrap(), ["a#controls", "default#controls", "default#sites"]);
}

#[tokio::test]
async fn a_site_whose_orders_cannot_be_read_does_not_fail_the_stacks_resume() {
    let (fleet, _, _) = Fleet::of_two().await;
    fleet.run("pause").await.says(0, &[]);
    let newer = json!({"pk": {"S": "a#controls"}, "sk": {"S": "head"}, "v": {"N": "99"}});
    fleet.world.dynamo.put(newer).await.unwrap();
    fleet.run("resume").await.says(0, &["Resumed", "site a deletes nothing"]);
    fleet.run("resume --site a").await.says(1, &["format 99"]);
}

#[tokio::test]
async fn sites_apply_and_doctor_name_an_entry_that_is_a_whole_bucket() {
    let (mut fleet, a, _) = Fleet::of_two().await;
    let words = "may delete anything in it";
    assert!(!fleet.apply(&a.deleting(), "").await.out.contains("whole bucket"));
    fleet.set("SCRATCH_ROOTS", "lake/").await;
    fleet.apply(&a.deleting(), "").await.says(0, &["`lake/`", words]);
    fleet.run("doctor").await.says(3, &["WARN scratch-roots", words]);
}
