//! A one-shot sweep refuses the operator's word where a sign of life belies it.

use super::one_shot::anything;
use super::*;
use crate::domain::heartbeat::Round;
use crate::domain::liveness::{OperatorClaims, RunningFile};
use crate::domain::tests::nameless;
use crate::engine::{Cluster, Question};
use crate::job::one_shot::{Halt, Operator, Ports, RunLimits, sweep};

/// A cluster that always says the same.
#[async_trait]
impl Cluster for Round {
    async fn ask(&self, _: &Question) -> Round {
        self.clone()
    }
}

/// What a one-shot sweep is given.
#[derive(Default)]
pub struct Command {
    pub claims: OperatorClaims,
    pub cluster: Option<Round>,
    pub beside_stack: bool,
    pub memory: MemoryLedger,
}

impl Bench {
    pub fn run(&self, command: &Command) -> Result<Report, Halt> {
        let orders = self.orders();
        let limits = &RunLimits::new(None);
        let ports = Ports {
            limits,
            stores: &[&*self.store],
            cluster: command.cluster.as_ref().map(|round| round as &dyn Cluster),
            memory: &command.memory,
            clock: &*self.clock,
            stop: &self.stop,
            observer: &self.counter,
        };
        let stack = command.beside_stack.then_some(&orders);
        now(sweep(&self.site(&self.scope), ports, Operator { claims: &command.claims, chosen: &anything, stack }))
    }

    #[track_caller]
    fn refuses(&self, command: &Command, key_prefix: &str) {
        let (keys, halt) = (self.keys(), self.run(command).err());
        assert!(matches!(&halt, Some(Halt::Refused(why)) if why.starts_with(key_prefix)), "{halt:?}");
        assert_eq!(self.keys(), keys);
    }
}

fn dead(host: &str) -> Command {
    Command {
        claims: OperatorClaims { dead_hosts: [host.into()].into(), ..OperatorClaims::default() },
        ..Command::default()
    }
}

fn stopped() -> Command {
    Command { claims: OperatorClaims { cluster_stopped: true, ..OperatorClaims::default() }, ..Command::default() }
}

#[test]
fn a_host_that_a_view_lists_or_whose_web_ui_answers_is_not_dead() {
    let bench = Bench::with(&["x/x/q/1"]);
    for cluster in [round(&[answer("c", &[], &["c", "x"])], &[]), round(&[], &[nameless("http://x:25000")])] {
        bench.refuses(&Command { cluster: Some(cluster), ..dead("x") }, "x is not dead");
    }
    bench.run(&Command { cluster: Some(round(&[answer("c", &[], &["c", "e"])], &[])), ..dead("x") }).unwrap();
    assert_eq!(bench.keys(), NONE);
}

#[test]
fn a_cluster_that_answers_with_a_name_or_without_is_not_stopped() {
    let bench = Bench::with(&["x/x/q/1"]);
    for cluster in [round(&[answer("c", &[], &[])], &[]), round(&[], &[nameless("http://c:25000")])] {
        bench.refuses(&Command { cluster: Some(cluster), ..stopped() }, "the cluster is not stopped");
    }
}

#[test]
fn a_write_belies_the_word_for_the_grace() {
    for (command, key, why, left) in [
        (dead("x"), "x/x/r/1", "x is not dead", 0),
        (stopped(), "y/y/r/1", "the cluster is not stopped", 0),
        (stopped(), "notes.txt", "the cluster does not look stopped", 1),
    ] {
        let bench = Bench::with(&["x/x/q/1"]);
        bench.shelf().put(key, minute(6));
        bench.refuses(&command, why);
        bench.clock.advance(MINUTE);
        bench.run(&command).unwrap();
        assert_eq!(bench.keys().len(), left);
    }
}

#[test]
fn a_scan_that_outlasts_the_grace_does_not_make_the_word_true() {
    for (command, why) in [(dead("x"), "x is not dead"), (stopped(), "the cluster is not stopped")] {
        let bench = Bench::with(&["x/x/q/1"]);
        bench.shelf().put("x/x/r/1", minute(9));
        let clock = bench.clock.clone();
        bench.before(1, "list", move |_| {
            clock.advance(HOUR);
            Ok(())
        });
        bench.refuses(&command, why);
    }
}

#[test]
fn what_the_stack_has_heard_belies_the_word_for_the_grace() {
    for (command, why) in [(dead("e"), "e is not dead"), (stopped(), "the cluster is not stopped")] {
        let (bench, command) = (Bench::with(&["e/e/q/1"]), Command { beside_stack: true, ..command });
        bench.clock.advance(4 * MINUTE);
        bench.refuses(&command, &format!("{why}: the stack knows that"));
        bench.clock.advance(MINUTE);
        bench.run(&command).unwrap();
        assert_eq!(bench.keys(), NONE);
    }
}

#[test]
fn a_query_that_the_stack_has_heard_listed_stays_although_its_host_is_dead() {
    let bench = Bench::with(&["x/x/live/1", "x/x/q/1"]);
    bench.run(&Command { beside_stack: true, ..dead("x") }).unwrap();
    assert_eq!(bench.keys(), ["x/x/live/1"]);
}

#[test]
fn a_file_that_lacks_a_query_which_wrote_before_and_after_it_was_saved_is_refused() {
    let bench = Bench::with(&["x/x/old/1", "x/x/q/1"]);
    bench.clock.advance(2 * HOUR);
    bench.shelf().put("y/y/q/2", minute(100));
    bench.shelf().put("y/y/new/1", minute(100));
    let listing = |query: &str| {
        let running = Some(RunningFile { queries: [QueryId::new(query)].into(), saved: minute(90) });
        Command { claims: OperatorClaims { running, ..OperatorClaims::default() }, ..Command::default() }
    };
    bench.refuses(&listing("other"), "the file of running queries is not whole");
    bench.run(&listing("q")).unwrap();
    assert_eq!(bench.keys(), ["x/x/q/1", "y/y/new/1", "y/y/q/2"]);
}
