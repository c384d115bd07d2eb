//! A one-shot sweep under a stack's orders, a saved plan and a limit. The bench's ledger is the stack's table.

use super::*;
use crate::domain::liveness::OperatorClaims;
use crate::domain::prefix::Root;
use crate::engine::registry::Engine;
use crate::job::delete::Extent;
use crate::job::one_shot::{Halt, Operator, Ports, RunLimits, sweep};
use crate::job::orders::ObeyedStacks;
use crate::job::report::DeleteReport;

pub fn anything(_: &Root, _: &str, _: Extent) -> bool {
    true
}

fn hold_host(host: &'static str) -> impl Fn(&mut Controls) {
    move |controls| {
        controls.orders.holds.push(Hold { target: HoldTarget::Host(host.into()), at: minute(0), until: None })
    }
}

impl Bench {
    pub fn orders(&self) -> ObeyedStacks<MemoryLedger> {
        ObeyedStacks::of_site(self.ledger.clone(), self.site(&scope()))
    }

    /// Five minutes on, and on the operator's word that the cluster is stopped.
    pub fn once(&self, chosen: &dyn Fn(&Root, &str, Extent) -> bool) -> Result<DeleteReport, Halt> {
        self.clock.advance(5 * MINUTE);
        let orders = self.orders();
        self.shelf().calls.clear();
        let limits = &RunLimits::new(None);
        let ports = Ports {
            limits,
            stores: &[&*self.store],
            cluster: None,
            memory: &MemoryLedger::default(),
            clock: &*self.clock,
            stop: &self.stop,
            observer: &self.counter,
        };
        let operator = Operator {
            claims: &OperatorClaims { cluster_stopped: true, ..OperatorClaims::default() },
            chosen,
            stack: Some(&orders),
        };
        now(sweep(&self.site(&self.scope), ports, operator)).map(|mut report| report.roots.remove(0).deletes)
    }
}

#[test]
fn holds_keep_and_the_other_deletes_go_into_the_stacks_history() {
    // The first key names no host, and only the stack knows where its daemon ran.
    let bench = Bench::with(&["_/e/a/1", "h/x/b/1", "h/x/c/1"]);
    change(&bench.ledger, hold_host("e"));
    change(&bench.ledger, hold("b"));
    assert!(bench.once(&anything).unwrap().has_begun());
    assert_eq!((bench.keys(), bench.acts()), (vec!["_/e/a/1".into(), "h/x/b/1".into()], vec![(Act::Delete, 1)]));
}

#[test]
fn a_dry_run_shows_the_holds_and_adds_nothing_to_the_history() {
    let mut bench = Bench::with(&["h/e/a/1", "h/e/b/1"]);
    bench.options.mode = Mode::DryRun;
    change(&bench.ledger, hold("a"));
    let outcomes = Vec::from_iter(bench.once(&anything).unwrap().prefixes.into_iter().map(|prefix| prefix.outcome));
    assert_eq!(outcomes, [Outcome::Kept, Outcome::WouldDelete]);
    now(bench.ledger.history(Timestamp::MIN, Timestamp::MAX, &mut |record| panic!("{record:?}"))).unwrap();
}

#[test]
fn an_order_that_comes_during_the_sweep_stops_the_next_batch() {
    let orders: [fn(&mut Controls); 3] = [pause, |controls| hold("q")(controls), |controls| hold_host("e")(controls)];
    for order in orders {
        let bench = Bench::with(&files("_/e/q/", 20));
        bench.order_before(1, "delete", order);
        bench.once(&anything).unwrap();
        assert_eq!(bench.keys().len(), 16);
    }
}

#[test]
fn a_hold_on_a_host_that_comes_during_the_scan_keeps_what_only_the_stack_knows_to_be_that_hosts() {
    let bench = Bench::with(&files("_/e/q/", 20));
    bench.order_before(1, "list _/e/q/", hold_host("e"));
    bench.once(&anything).unwrap();
    assert_eq!(bench.keys().len(), 20);
}

#[test]
fn a_pause_keeps_everything_and_nothing_but_the_pause_and_the_holds_is_taken_over() {
    let bench = Bench::with(&["h/e/q/1", "x/"]);
    change(&bench.ledger, pause);
    assert!(!bench.once(&anything).unwrap().has_begun());
    assert_eq!(bench.keys().len(), 2);
    change(&bench.ledger, |controls: &mut Controls| {
        *controls =
            Controls { retired: [("c".into(), minute(9))].into(), resumed: Some(minute(9)), ..Controls::default() }
    });
    assert_eq!(now(bench.orders().controls()), Ok(Controls::default()));
}

#[test]
fn a_hold_binds_a_sweep_whose_layout_reads_wider_prefixes() {
    let mut bench = Bench::with(&["g/e/a/1", "h/e/b/1", "i/e/c/1"]);
    bench.scope.layout =
        Engine::named("impala").unwrap().with_keys(Some("(?<query>[gh])/"), Some(".*")).unwrap().layout;
    change(&bench.ledger, hold("a"));
    change(&bench.ledger, hold("c"));
    bench.once(&anything).unwrap();
    assert_eq!(bench.keys(), ["g/e/a/1", "i/e/c/1"]);
}

#[test]
fn a_stack_binds_the_roots_that_overlap_its_own() {
    let orders = Bench::with(&NONE).orders();
    let roots = [Root::s3("lake", "root/h"), Root::s3("lake", "root2"), Root::s3("pond", "root"), Root::local("/root")];
    let roots = roots.map(Result::unwrap);
    assert_eq!(roots.each_ref().map(|root| orders.bind(root)), [true, false, false, false]);
}

#[test]
fn a_prefix_that_outgrows_its_approval_after_the_scan_is_passed_over() {
    for count in [2, 20] {
        for (key, at) in [("h/e/q/00", minute(1)), ("h/e/q/zz", minute(0)), ("h/e/q/z.upload", minute(0))] {
            let bench = Bench::with(&files("h/e/q/", count));
            bench.write_before(2, "uploads", key, at);
            let approved =
                |_: &Root, _: &str, now: Extent| now.last_write == minute(0) && now.size.objects <= count as u64;
            assert!(bench.once(&approved).unwrap().prefixes[0].outcome == Outcome::NotChosen);
            assert_eq!((bench.calls("delete"), bench.acts()), (vec![], vec![]));
        }
    }
}

#[test]
fn a_large_prefix_that_outgrows_its_approval_during_the_delete_keeps_the_rest() {
    let bench = Bench::with(&files("h/e/q/", 20));
    bench.write_before(1, "delete", "h/e/q/z/", minute(0));
    let deletes = bench.once(&|_, _, now| now.size.objects <= 20).unwrap();
    assert_eq!(
        (deletes.prefixes[0].outcome == Outcome::NotChosen, deletes.stopped, bench.keys().len()),
        (true, false, 5)
    );
}

#[test]
fn what_is_not_chosen_is_not_listed_again_and_a_hosts_marker_is_no_exception() {
    let bench = Bench::with(&["h/e/q/1", "x/", "y/"]);
    let deletes = bench.once(&|_, key, _| key == "root/y/").unwrap();
    assert!(deletes.prefixes[0].outcome == Outcome::NotChosen && deletes.has_begun());
    assert_eq!((bench.keys().len(), bench.calls("list h/e/q/")), (2, vec![]));
}

#[test]
fn a_run_over_the_limit_is_refused_and_what_is_kept_does_not_count() {
    let mut bench = Bench::with(&["h/e/a/1", "h/e/b/1", "h/e/c/1", "h/e/d/1"]);
    change(&bench.ledger, hold("a"));
    bench.options.max_delete_bytes = Some(20);
    assert!(bench.once(&anything).unwrap_err().to_string().contains("30 bytes"));
    assert_eq!(bench.keys().len(), 4);
    bench.once(&|_, key, _| key != "root/h/e/b/").unwrap();
    assert_eq!(bench.keys(), ["h/e/a/1", "h/e/b/1"]);
}

#[test]
fn the_limit_holds_for_what_grows_after_the_scan() {
    let mut bench = Bench::with(&["h/e/a/1", "h/e/b/1"]);
    bench.options.max_delete_bytes = Some(20);
    bench.write_before(2, "uploads", "h/e/a/2", minute(0));
    assert!(bench.once(&anything).unwrap().problems().any(|(_, problem)| problem.contains("--max-delete-bytes")));
    assert_eq!(bench.keys(), ["h/e/b/1"]);
}
