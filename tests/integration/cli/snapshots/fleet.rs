//! The commands on a stack with several sites.

use super::{Session, reaper};
use crate::site::fixture::Fleet;
use crate::support::TABLE;

fn session(fleet: &Fleet) -> Session<'_> {
    Session::new(|| {
        let mut command = reaper(&fleet.world, fleet.directory.path());
        command.env("SCRATCH_REAPER_TABLE", TABLE);
        command
    })
}

#[tokio::test]
async fn sites() {
    let fleet = Fleet::start().await;
    let ([a, b, c], mut session) = (["a", "b", "c"].map(|name| fleet.warehouse(name)), session(&fleet));
    session.run("sites show").await;
    session.run("status").await;
    fleet.write(&(a.deleting() + &b.entry("")));
    session.run("sites apply sites.toml").await;
    session.both("sites apply sites.toml --yes").await;
    session.both("sites show").await;
    session.run("status").await;
    fleet.write(&(a.deleting().replace("dw/a", "dw/z") + &c.entry("sleeps = true")));
    session.run("sites apply sites.toml --yes").await;
    session.run("sites apply sites.toml --yes --confirm a --reason moved --json").await;
    fleet.write(&a.entry("").replace("dw/a", "elsewhere"));
    session.run("sites apply sites.toml --yes").await;
    fleet.write(&a.entry("mood = \"delete\""));
    session.run("sites apply sites.toml --yes").await;
    session.run("history --site a").await;
    session.check("sites");
}

/// `a` deletes, `b` is a dry run, `c` is silent, and `d` is a Trino with two roots, which never answers.
/// Returns a query that runs on `b`.
async fn four_sites() -> (Fleet, String) {
    let fleet = Fleet::start().await;
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|name| fleet.warehouse(name));
    let two_roots = d.deleting().replace("dw/d\"", "spool/1\", \"s3a://lake/spool/2\"") + "engine = \"trino\"\n";
    fleet.apply(&(a.deleting() + &b.entry("") + &c.deleting() + &two_roots), "").await.says(0, &[]);
    let running = b.coordinator.start_query();
    fleet.spill(&b, &running);
    for warehouse in [&a, &b, &c] {
        fleet.leak(warehouse);
    }
    for root in [1, 2] {
        let key = format!("spool/{root}/a1b2c3.20260105_090000_00001_s3s2k.external-exchange-0.0/0/0_0.data");
        fleet.world.s3.put(&key, root << 30);
    }
    fleet.round().await;
    c.coordinator.stop_answering().await;
    fleet.catch_up().await;
    (fleet, running)
}

#[tokio::test]
async fn one_view_of_all_sites() {
    let (fleet, running) = four_sites().await;
    let mut session = session(&fleet);
    session.both("status").await;
    session.both("status --site d").await;
    session.run("events enable --yes").await;
    session.both("doctor").await;
    session.run("doctor --site a").await;
    session.run(&format!("explain {running}")).await;
    session.run("explain e1").await;
    session.run("history --site a").await;
    session.run("report").await;
    session.run("report --csv").await;
    session.check("fleet");
}

#[tokio::test]
async fn orders_among_several_sites() {
    let (fleet, running) = four_sites().await;
    let mut session = session(&fleet);
    session.both(&format!("hold {running}")).await;
    session.run("hold e1").await;
    session.run("hold 20260105_090000_00001_s3s2k").await;
    session.run("hold e1 --site b").await;
    session.both("hold --list").await;
    session.run("pause --site a").await;
    session.run("pause").await;
    session.run("status").await;
    session.run("resume --site a").await;
    session.both("resume").await;
    session.run("retire c1").await;
    session.run("retire c1 --site c").await;
    session.run(&format!("release {running}")).await;
    session.run("release e1 --site b").await;
    session.run("pause --site x").await;
    session.run("history --site c").await;
    session.check("fleet-orders");
}
