//! The commands that need no stack: `survey`, `sweep`, `init`, and `doctor` before deploying.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use scratch_reaper::domain::time::{DAY, HOUR, MINUTE, after, before};
use scratch_reaper::job::clock::SystemClock;
use tempfile::TempDir;

use super::{Session, reaper};
use crate::support::impala::{Daemon, Impala};
use crate::support::{ROOT, World};

/// Two clusters, each with scratch that goes and scratch that stays.
struct Lake {
    world: World,
    coordinator: Daemon,
    other_coordinator: Daemon,
    directory: TempDir,
}

impl Lake {
    async fn start() -> Self {
        let world = World::start(Arc::new(SystemClock)).await.unwrap();
        let coordinator = fill(&world, &world.impala, 1);
        let other_coordinator = fill(&world, &world.impala.another_at("etl"), 2);
        world.s3.put_aged(&format!("{ROOT}e1/notes.txt"), 300, 50 * HOUR);
        Self { world, coordinator, other_coordinator, directory: TempDir::new().unwrap() }
    }

    fn command(&self) -> Command {
        reaper(&self.world, self.directory.path())
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.directory.path().join(name);
        std::fs::write(&path, text).unwrap();
        // The kernel dates a file, and `faketime` does not move its clock.
        std::fs::File::open(path).unwrap().set_modified(SystemTime::now()).unwrap();
    }

    fn sweep(&self) -> String {
        format!("sweep s3a://lake/scratch --coordinator {}", self.coordinator.url())
    }
}

/// Returns the coordinator.
fn fill(world: &World, impala: &Impala, scale: usize) -> Daemon {
    let coordinator = impala.coordinator("c1").unwrap();
    let [first, second] = ["e1", "e2"].map(|host| impala.executor(host).unwrap());
    let [gone, lost] = ["gone", "lost"].map(|host| impala.outsider(host).unwrap());
    let spill = |writer: &Daemon, query: &str, files: usize, age: Duration| {
        writer.spill(query, files * scale);
        world.s3.backdate(&writer.prefix(query), age);
    };
    let (ended, running) = (impala.new_id(), coordinator.start_query());
    spill(&first, &ended, 40, 3 * DAY);
    spill(&second, &ended, 9, 3 * DAY);
    spill(&first, &running, 7, 2 * DAY);
    spill(&gone, &impala.new_id(), 70, 10 * DAY);
    spill(&lost, &impala.new_id(), 3, 4 * HOUR);
    // Dated ahead, so that its age stays 0s while the test runs.
    let recent = second.prefix(&impala.new_id()) + "impala-scratch-0";
    world.s3.put_at(&recent, 80 << 20, after(world.clock.now(), MINUTE));
    coordinator
}

#[tokio::test]
async fn survey() {
    let lake = Lake::start().await;
    let s3 = &lake.world.s3;
    for part in 0..3 {
        s3.put_aged(&format!("warehouse/sales/day={part}/0.parquet"), 1 << 30, 40 * DAY);
        s3.put_aged(
            &format!("spool/a1b2c{part}.20260105_090000_00001_s3s2k.external-exchange-0.0/0/0_0.data"),
            5 << 30,
            40 * DAY,
        );
    }
    let begun = before(lake.world.clock.now(), 9 * DAY);
    s3.add_part("warehouse/big", &s3.start_upload("warehouse/big", begun), 1 << 29, begun);
    let mut session = Session::new(|| lake.command());
    session.run("survey s3://lake --html survey.html --write-sites sites.toml").await;
    session.cat("sites.toml");
    session.run("survey s3://lake --json").await;
    session.run("survey s3://lake/etl s3://missing --deep --price 0.1").await;
    session.both("survey s3://lake/nothing").await;
    session.cat("survey.html");
    session.check("survey");
}

#[tokio::test]
async fn a_plan_and_its_result() {
    let lake = Lake::start().await;
    let (mut session, sweep) = (Session::new(|| lake.command()), lake.sweep());
    session.run(&format!("{sweep} --html plan.html")).await;
    lake.write("plan.json", &session.run(&format!("{sweep} --json")).await);
    session.run(&format!("{sweep} --delete --max-delete-bytes 1MiB")).await;
    session.run(&format!("{sweep} --delete --only plan.json --audit audit.jsonl --html result.html")).await;
    session.run(&format!("{sweep} --delete")).await;
    session.run(&format!("{sweep} --dead-host lost --delete --json")).await;
    session.cat("plan.html");
    session.cat("result.html");
    session.check("sweep");
}

#[tokio::test]
async fn each_kind_of_evidence() {
    let lake = Lake::start().await;
    let mut session = Session::new(|| lake.command());
    lake.write("ids.txt", &lake.coordinator.start_query());
    session.run("sweep s3a://lake/scratch").await;
    session.run("sweep s3a://lake/scratch --running ids.txt").await;
    session.run("sweep s3a://lake/scratch --dead-host lost").await;
    session.run("sweep s3a://lake/scratch --dead-host lsot").await;
    session.run("sweep s3a://lake/scratch --cluster-stopped").await;
    lake.world.s3.backdate("etl/", 3 * DAY + HOUR / 2);
    session.run("sweep s3a://lake/etl --cluster-stopped").await;
    session.run("sweep s3a://lake/nothing --cluster-stopped").await;
    session.run("sweep hdfs://nn/tmp --cluster-stopped").await;
    session.run(&format!("sweep --coordinator {}", lake.coordinator.url())).await;
    session.check("sweep-evidence");
}

#[tokio::test]
async fn an_incomplete_census_and_a_failed_delete() {
    let lake = Lake::start().await;
    let (mut session, sweep) = (Session::new(|| lake.command()), lake.sweep());
    lake.world.s3.refuse_keys(|key| key.contains("/gone/").then_some("AccessDenied"));
    session.both(&format!("{sweep} --delete")).await;
    lake.world.impala.coordinator("c2").unwrap().stop_answering().await;
    session.both(&sweep).await;
    session.check("sweep-incomplete");
}

#[tokio::test]
async fn several_sites_and_several_roots() {
    let lake = Lake::start().await;
    let mut session = Session::new(|| lake.command());
    let site = |name: &str, path: &str, coordinator: &Daemon| {
        format!("[site.{name}]\nroots = [\"s3a://lake/{path}\"]\ncoordinators = [\"{}\"]\n", coordinator.url())
    };
    let sites = site("bi", "scratch", &lake.coordinator) + &site("etl", "etl", &lake.other_coordinator);
    lake.write("sites.toml", &(sites + "mode = \"delete\"\n"));
    session.run("sweep --sites sites.toml").await;
    session.run("sweep --sites sites.toml --html sites.html").await;
    session.run("sweep --sites sites.toml --site etl --json").await;
    session.run("sweep --sites sites.toml --site elt").await;
    session.run("sweep --sites sites.toml --delete").await;
    for key in ["one/q1/h1/0.tmp", "one/q1/h2/0.tmp", "one/q2/h1/0.tmp", "one/q2/h1/keep.txt", "two/q3/h1/0.tmp"] {
        lake.world.s3.put_aged(key, (key.len() as u64) << 20, 3 * DAY);
    }
    let layout = r"--layout (?<query>q\d+)/(?<host>h\d+)/ --files \d+\.tmp";
    session.both(&format!("sweep s3://lake/one,s3://lake/two {layout} --cluster-stopped")).await;
    session
        .run(&format!("sweep s3://lake/one,s3://lake/two {layout} --cluster-stopped --delete --html roots.html"))
        .await;
    session.cat("roots.html");
    session.check("sweep-sites");
}

#[tokio::test]
async fn before_deploying() {
    let lake = Lake::start().await;
    let (mut session, url) = (Session::new(|| lake.command()), lake.coordinator.url());
    session.both(&format!("doctor --coordinator {url}")).await;
    session.run(&format!("doctor s3a://lake/etl --coordinator {url}")).await;
    session.run("doctor").await;
    session.run("status").await;
    session.run(&format!("init --coordinator {url}")).await;
    session.cat("samconfig.toml");
    session.run("init s3a://lake/etl").await;
    session.run("init s3a://lake/etl --force --events none --stack-name etl --json").await;
    session.check("before-deploying");
}
