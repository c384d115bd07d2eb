//! The commands on a stack with one site.

use std::sync::atomic::Ordering;

use scratch_reaper::domain::time::{DAY, HOUR, MINUTE};

use super::Session;
use crate::stack::fixture::Site;
use crate::support::ROOT;
use crate::support::impala::Daemon;

/// A stack whose last two rounds, just now, deleted one prefix each: the records of one instant have no order.
struct Busy {
    site: Site,
    second_coordinator: Daemon,
    running: String,
    ended: String,
}

impl Busy {
    async fn start(mode: &str) -> Self {
        let mut site = Site::deployed(20).await;
        site.set("MODE", mode);
        let impala = &site.world.impala;
        let (second_coordinator, second_executor) = (impala.coordinator("c2").unwrap(), impala.executor("e2").unwrap());
        let (running, ended) = (second_coordinator.start_query(), site.coordinator.start_query());
        site.executor.spill(&running, 7);
        site.executor.spill(&ended, 40);
        let ended_later = site.coordinator.start_query();
        second_executor.spill(&ended_later, 9);
        site.world.s3.put_aged(&format!("{ROOT}e1/notes.txt"), 300, 2 * DAY);
        let (gone, unknown) = (impala.outsider("gone").unwrap(), impala.new_id());
        gone.spill(&unknown, 3);
        site.world.s3.backdate(&gone.prefix(&unknown), 4 * HOUR);
        site.minutes(1).await;
        site.coordinator.end_query(&ended);
        site.clock.advance(10 * MINUTE);
        site.round().await;
        site.coordinator.end_query(&ended_later);
        site.skip_to_now();
        site.round().await;
        site.skip_to_now();
        site.leak(5);
        site.round().await;
        Self { site, second_coordinator, running, ended }
    }

    fn session(&self) -> Session<'_> {
        Session::new(|| self.site.command(&[]))
    }
}

#[tokio::test]
async fn a_healthy_stack() {
    let busy = Busy::start("delete").await;
    let mut session = busy.session();
    busy.site.run(&["events", "enable", "--yes"]).await.says(0, &[]);
    session.both("status").await;
    session.both("doctor").await;
    session.both("history").await;
    session.run("history --host e2 --reason query-ended --since 2h").await;
    session.run("history --reason orphaned").await;
    session.check("stack");
}

#[tokio::test]
async fn explain() {
    let busy = Busy::start("delete").await;
    let mut session = busy.session();
    session.both(&format!("explain {}", busy.running)).await;
    session.both(&format!("explain {}", busy.ended)).await;
    session.both("explain gone").await;
    session.run("explain e1").await;
    session.run(&format!("explain s3://lake/{ROOT}e1/notes.txt")).await;
    session.both("explain 0000000000000001:0000000000000002").await;
    session.run("explain nobody").await;
    session.check("explain");
}

#[tokio::test]
async fn report() {
    let busy = Busy::start("delete").await;
    let mut session = busy.session();
    session.run("report --html report.html").await;
    session.run("report --json").await;
    session.run("report --csv").await;
    session.cat("report.html");
    session.check("report");
}

#[tokio::test]
async fn a_dry_run() {
    let busy = Busy::start("dry-run").await;
    let mut session = busy.session();
    session.both("status").await;
    session.run("history").await;
    session.run("report").await;
    session.run(&format!("explain {}", busy.ended)).await;
    session.check("stack-dry-run");
}

#[tokio::test]
async fn holds_and_a_pause() {
    let busy = Busy::start("dry-run").await;
    let (mut session, ended) = (busy.session(), &busy.ended);
    session.run("hold --list").await;
    session.run(&format!("hold {ended} --reason INC-1")).await;
    busy.site.world.s3.backdate(ROOT, 2 * DAY);
    session.run(&format!("sweep s3a://lake/scratch --coordinator {}", busy.site.coordinator.url())).await;
    session.run("hold gone --for 7d --json").await;
    session.run("hold e9").await;
    session.run("hold e9 --host --for 2h").await;
    session.both("hold --list").await;
    session.both("pause --reason upgrade").await;
    session.both("status").await;
    session.run(&format!("explain {ended}")).await;
    session.run("doctor").await;
    session.both("resume").await;
    session.run(&format!("release {ended}")).await;
    session.both("release e1").await;
    session.run("release gone --json").await;
    session.both("history").await;
    session.check("orders");
}

#[tokio::test]
async fn an_unhealthy_stack() {
    let busy = Busy::start("delete").await;
    let (mut session, site) = (busy.session(), &busy.site);
    site.dead_letters.store(3, Ordering::SeqCst);
    site.world.s3.enable_object_lock();
    let stranger = site.world.impala.outsider("stranger").unwrap();
    stranger.spill(&site.world.impala.new_id(), 2);
    session.run("retire c2").await;
    busy.second_coordinator.crash().await;
    site.skip_to_now();
    site.round().await;
    session.both("status").await;
    session.both("doctor").await;
    session.run("retire c9").await;
    session.check("stack-unhealthy");
}

#[tokio::test]
async fn a_silent_coordinator_and_deletes_that_fail() {
    let site = Site::deleting(20).await;
    let silent = ["c2", "c3"].map(|host| site.world.impala.coordinator(host).unwrap());
    site.executor.spill(&silent[0].start_query(), 4);
    let stuck = site.coordinator.start_query();
    site.executor.spill(&stuck, 2);
    site.world.s3.refuse_keys(|_| Some("AccessDenied"));
    site.minutes(1).await;
    site.coordinator.end_query(&stuck);
    site.clock.advance(10 * MINUTE);
    site.round().await;
    for coordinator in &silent {
        coordinator.crash().await;
    }
    site.skip_to_now();
    site.round().await;
    let mut session = Session::new(|| site.command(&[]));
    session.both("status").await;
    session.both("doctor").await;
    session.run(&format!("explain {stuck}")).await;
    session.run("retire c9").await;
    session.run("retire c2").await;
    session.run("retire c3 --json").await;
    session.check("stack-silent");
}

#[tokio::test]
async fn a_stack_that_has_not_run_or_has_stopped() {
    let site = Site::deployed(200).await;
    let mut session = Session::new(|| site.command(&[]));
    for words in ["status", "doctor", "report", "history", "pause"] {
        session.run(words).await;
    }
    site.round().await;
    session.run("status").await;
    session.run("doctor").await;
    session.run("status --table other").await;
    session.run("status --site other").await;
    session.check("stack-stopped");
}

#[tokio::test]
async fn events_and_heartbeats() {
    for route in ["eventbridge", "notification"] {
        let site = Site::running(&[("EVENTS", route)]).await;
        let mut session = Session::new(|| site.command(&[]));
        session.both("events enable --print").await;
        session.run("events enable").await;
        session.both("events enable --yes").await;
        session.both("events disable --yes").await;
        session.check(&format!("events-{route}"));
    }
    let site = Site::running(&[]).await;
    let mut session = Session::new(|| site.command(&[]));
    session.run(&format!("heartbeat --once --daemon {}", site.coordinator.url())).await;
    session.run(&format!("heartbeat --once --daemon {}", site.executor.url())).await;
    session.run("heartbeat --every 5m").await;
    session.check("heartbeat");
}
