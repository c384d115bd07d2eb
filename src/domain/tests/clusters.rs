//! Whose word counts: which daemons are one cluster, and whether that cluster spills here.

use super::*;
use crate::domain::liveness::Standing;
use crate::domain::rules::awaits_scan;
use crate::domain::time::HOUR;
use crate::domain::writer::WriterKey;

fn first() -> Heartbeat {
    answer("c1", &[], &["c1", "e1"])
}

fn second(running: &[&str]) -> Heartbeat {
    answer("c2", running, &["c2", "e2"])
}

fn standings(story: &Story) -> Vec<Standing> {
    story.facts.liveness.clusters().into_iter().map(|cluster| cluster.standing).collect()
}

fn contradicted() -> Standing {
    Standing::Contradicted(Root::s3("lake", "other").unwrap())
}

/// Two clusters that have been heard side by side until minute 20.
fn two() -> Story {
    let mut story = Story::polled();
    story.poll(20, &[first(), second(&[])]);
    story
}

#[test]
fn one_clusters_views_and_lists_say_nothing_about_another() {
    let mut story = two();
    let (ours, theirs) = (story.write("e1/e1/q"), story.write("e2/e2/r"));
    story.poll(600, &[first()]);
    assert_eq!((story.reason(&ours), story.missing(&theirs)), (Reason::QueryEnded, waits_for("c2:27000")));
    assert!(story.facts.liveness.silent_hosts(&story.settings).is_empty());
}

#[test]
fn an_orphan_may_be_of_any_cluster_so_all_must_answer() {
    let mut story = two();
    let orphan = story.write("x/x/q");
    story.poll(400, &[first()]);
    assert_eq!(story.missing(&orphan), waits_for("c2:27000"));
    story.poll(2, &[first(), second(&[])]);
    assert_eq!(story.reason(&orphan), Reason::Orphaned);
}

#[test]
fn a_cluster_that_is_silent_beside_another_is_gone_after_the_cluster_timeout_whatever_the_other_writes() {
    let mut story = two();
    let row = story.write("e2/e2/r");
    story.poll(1, &[first(), second(&["r"])]);
    story.poll(1439, &[first()]);
    story.write("e1/e1/q");
    assert_eq!(story.reason(&row), Reason::QueryRunning);
    story.poll(1, &[first()]);
    assert!(awaits_scan(&story.facts, &story.settings, story.now(), []));
    story.facts.scan = Some(Scan { started: story.now(), finished: story.now(), newest_write: Some(minute(1460)) });
    story.settle();
    assert!(story.unscanned(&row).reason().deletes() && story.gaps().is_empty());
    assert!(!awaits_scan(&story.facts, &story.settings, story.now(), []));
}

#[test]
fn pushes_between_the_polls_do_not_slow_another_clusters_silence() {
    let mut story = two();
    let row = story.write("e2/e2/r");
    story.poll(1, &[first(), second(&["r"])]);
    for _ in 0..720 {
        story.push(1, &[beat("e1")]);
        story.poll(1, &[first()]);
    }
    assert!(story.reason(&row).deletes());
}

#[test]
fn a_write_that_may_be_its_own_holds_a_silent_clusters_end_off() {
    for name in ["e2/e2/later", "x/x/later", "_/_/later"] {
        let mut story = two();
        let row = story.write("e2/e2/r");
        story.poll(1, &[first(), second(&["r"])]);
        story.poll(100, &[first()]);
        story.write(name);
        story.poll(200, &[first()]);
        story.facts.liveness.take_departed(story.now(), &[WriterKey::daemon("e2")].into());
        story.poll(1239, &[first()]);
        assert_eq!(story.reason(&row), Reason::QueryRunning, "{name}");
        story.poll(1, &[first()]);
        assert!(story.reason(&row).deletes(), "{name}");
    }
}

#[test]
fn a_second_cluster_must_answer_until_views_have_kept_the_two_apart_for_the_host_timeout() {
    let mut story = Story::polled();
    let row = story.write("e1/e1/q");
    let listless = Heartbeat { queries: None, ..second(&[]) };
    story.poll(15, &[first(), listless.clone()]);
    assert_eq!(story.missing(&row), waits_for("c2:27000"));
    story.poll(1, &[first(), listless]);
    assert_eq!(story.reason(&row), Reason::QueryEnded);
}

#[test]
fn a_daemon_that_lists_nobody_else_may_be_of_any_cluster_while_it_answers() {
    for view in [&["c2"][..], &[]] {
        let mut story = Story::polled();
        let row = story.write("e1/e1/q");
        story.poll(100, &[first(), Heartbeat { queries: None, ..answer("c2", &[], view) }]);
        story.poll(14, &[first()]);
        assert_eq!(story.missing(&row), waits_for("c2:27000"));
        story.poll(1, &[first()]);
        assert_eq!(story.reason(&row), Reason::QueryEnded);
    }
}

#[test]
fn a_view_that_has_daemons_of_both_makes_two_clusters_one() {
    let mut story = two();
    story.settings.engine.private_scratch = false;
    let row = story.write("e2/e2/r");
    let archived = story.facts.liveness.take_departed(minute(21), &[WriterKey::daemon("c2")].into());
    story.poll(1, &[answer("c1", &[], &["c1", "c2"])]);
    story.facts.liveness.take_departed(minute(0), &[].into());
    story.facts.liveness.recall(archived);
    story.poll(15, &[first()]);
    assert_eq!((story.reason(&row), standings(&story)), (Reason::QueryEnded, vec![Standing::Proven]));
    story.poll(2, &[answer("c1", &[], &["c1", "c3"])]);
    assert_eq!(story.missing(&row), waits_for("c3:27000"), "its cluster lives on");
}

#[test]
fn a_rolling_restart_stays_one_cluster() {
    let mut story = Story::polled();
    let row = story.write("e1/e1/q");
    story.poll(1, &[first()]);
    story.poll(2, &[answer("c1.2", &[], &["c1.2", "e1"])]);
    story.poll(2, &[answer("c1.2", &[], &["c1.2", "e1.2"])]);
    assert_eq!((story.reason(&row), standings(&story).len()), (Reason::QueryEnded, 1));
}

#[test]
fn executors_agents_do_not_tie_two_clusters_together() {
    let mut story = Story::pushed();
    story.push(1, &[beat("e1"), beat("e2")]);
    story.push(20, &[beat("e1"), beat("e2"), first(), second(&[])]);
    let theirs = story.write("e2/e2/r");
    story.push(100, &[beat("e1"), first()]);
    assert_eq!(story.missing(&theirs), waits_for("c2:27000"));
}

#[test]
fn a_daemon_that_pushes_and_is_in_no_view_has_no_census_until_it_is_dead() {
    let mut story = Story::pushed();
    story.settings.engine.private_scratch = false;
    let row = story.write("e2/e2/r");
    story.push(100, &[first(), beat("e2")]);
    story.push(14, &[first()]);
    assert_eq!(story.missing(&row), Some(Missing::Coordinator));
    story.push(1, &[first()]);
    assert_eq!(story.reason(&row), Reason::QueryEnded);
}

#[test]
fn any_census_serves_a_pushing_daemon_that_no_view_could_place_or_that_one_has_under_its_id() {
    let nameless = Heartbeat { daemon: Member { id: None, ..member("e1") }, ..beat("e1") };
    for (name, heartbeat, views_list_writers) in [("e2/e2/r", beat("e2"), false), ("e1/e1/r", nameless, true)] {
        let mut story = Story::pushed();
        story.settings.engine.views_list_writers = views_list_writers;
        let row = story.write(name);
        story.push(6, &[first(), heartbeat]);
        assert_eq!(story.reason(&row), Reason::QueryEnded, "{name}");
    }
}

#[test]
fn a_viewless_cluster_is_not_killed_while_it_is_silent_beside_another() {
    let mut story = Story::pushed();
    story.push(20, &[first(), answer("c2", &[], &[]), beat("e2")]);
    let (ours, theirs) = (story.write("e1/e1/q"), story.write("e2/e2/r"));
    story.push(100, &[first()]);
    assert_eq!((story.reason(&ours), story.missing(&theirs)), (Reason::QueryEnded, waits_for("c2:27000")));

    let mut story = Story::pushed();
    story.push(1, &[first()]);
    let theirs = story.write("e2/e2/r");
    story.push(15, &[answer("c2", &[], &[]), beat("e2")]);
    assert_eq!(story.missing(&theirs), waits_for("c1:27000"));
    story.push(1, &[answer("c2", &[], &[]), beat("e2")]);
    assert_eq!(story.reason(&theirs), Reason::QueryEnded);
}

#[test]
fn a_cluster_that_spills_elsewhere_keeps_what_it_lists_and_frees_nothing() {
    let mut story = Story::polled();
    let (listed, orphan) = (story.write("x/x/q"), story.write("x/x/r"));
    story.poll(400, &[spilling_to("other", answer("c1", &["q"], &["c1", "e1"]))]);
    assert_eq!((story.reason(&listed), standings(&story)), (Reason::QueryRunning, vec![contradicted()]));
    let wrong = Missing::RightCluster("s3://lake/other/".into());
    assert_eq!((story.missing(&orphan), story.gaps()), (Some(wrong.clone()), vec![wrong]));
    story.fail(3000, true);
    assert_eq!(story.reason(&orphan), Reason::NoEvidence, "nor does its silence");
}

#[test]
fn a_cluster_that_turns_out_to_spill_elsewhere_was_never_heard_here() {
    let mut story = Story::polled();
    let orphan = story.write("x/x/q");
    story.poll(1, &[first()]);
    story.poll(1, &[spilling_to("other", first())]);
    story.fail(3000, true);
    assert_eq!(story.reason(&orphan), Reason::NoEvidence);
}

#[test]
fn host_names_of_a_cluster_that_spills_elsewhere_are_not_ours() {
    let mut story = Story::polled();
    story.settings.engine.keys_name_daemon = false;
    let (early, late) = (story.write("e1/_/q"), story.write("e3/_/q"));
    story.poll(1, &[first()]);
    story.poll(1, &[spilling_to("other", answer("c1", &[], &["c1", "e3"]))]);
    assert!(story.facts.liveness.known_writers(&late.prefix).next().is_none());
    story.poll(100, &[answer("c1", &[], &["c1"])]);
    assert_eq!(story.missing(&early), Some(Missing::RightCluster("s3://lake/other/".into())));
    story.fail(1440, true);
    story.facts.scan = Some(Scan { started: story.now(), finished: story.now(), newest_write: None });
    assert_eq!(story.unscanned(&early).reason(), Reason::NoEvidence);
}

#[test]
fn a_members_key_or_setting_proves_its_cluster_whatever_others_name() {
    let mut story = Story::polled();
    story.poll(1, &[first(), second(&[])]);
    assert_eq!(standings(&story), [Standing::Unproven, Standing::Unproven]);
    for n in 0..20 {
        story.poll(1, &[spilling_to(&format!("other/{n}"), first()), spilling_to("other", second(&[]))]);
    }
    story.poll(1, &[spilling_to("root", beat("e1"))]);
    assert_eq!(standings(&story), [Standing::Proven, contradicted()]);
    story.write("e2/e2/r");
    assert_eq!(standings(&story), [Standing::Proven, Standing::Proven]);
    let elsewhere = story.facts.liveness.for_root(&Root::s3("lake", "third").unwrap()).clusters();
    assert!(elsewhere.iter().all(|cluster| cluster.standing.is_contradicted()), "each root is judged by itself");
}

#[test]
fn a_cluster_that_spills_elsewhere_holds_no_other_up_and_is_not_asked_again_unless_given() {
    let mut story = Story::polled();
    let orphan = story.write("x/x/q");
    let at = |url: &str, heartbeat: Heartbeat| Heartbeat {
        daemon: Member { url: Some(url.into()), ..heartbeat.daemon },
        ..heartbeat
    };
    story.poll(20, &[at("ours", first()), at("theirs", spilling_to("other", second(&[])))]);
    story.poll(400, &[first()]);
    assert_eq!(
        (story.reason(&orphan), story.facts.liveness.remembered_urls()),
        (Reason::Orphaned, vec!["ours".into()])
    );
}

#[test]
fn another_root_starts_the_evidence_again_and_old_pushes_and_archives_are_no_part_of_it() {
    let mut story = Story::pushed();
    story.push(3, &[first()]);
    let archived = story.facts.liveness.take_departed(minute(4), &[].into());
    story.facts.liveness.bind(&scope());
    assert_eq!(standings(&story).len(), 1);
    story.facts.liveness.bind(&Scope { root: Root::s3("lake", "other").unwrap(), ..scope() });
    story.facts.liveness.recall(archived);
    story.push(1, &[]);
    assert!(story.facts.liveness.writers().is_empty() && story.facts.liveness.last_heard().is_none());

    story.push(1, &[first()]);
    let archived = story.facts.liveness.take_departed(minute(9), &[].into());
    story.facts.liveness.recall(archived);
    assert_eq!(story.facts.liveness.writers().len(), 2);
}

#[test]
fn another_engine_starts_the_evidence_again() {
    let mut story = Story::polled();
    story.poll(1, &[first()]);
    story.facts.liveness.bind(&Scope { layout: Arc::new(crate::engine::trino::TrinoLayout), ..scope() });
    assert_eq!(standings(&story), []);
}

#[test]
fn a_suspended_cluster_beside_a_busy_one_is_no_blindness() {
    let mut story = two();
    story.poll(30, &[first()]);
    let is_blind = |story: &Story| {
        story
            .facts
            .liveness
            .census(&story.facts.controls, &story.settings)
            .is_blind_to_writes_after(minute(45), story.now())
    };
    story.write("e1/e1/q");
    story.write_at("e2/e2/r", minute(45));
    assert!(!is_blind(&story));
    for name in ["e2/e2/r", "x/x/r"] {
        let mut writing = Story { facts: story.facts.clone(), ..two() };
        writing.sleep(HOUR / 2);
        writing.write(name);
        assert!(is_blind(&writing), "{name}");
    }
}

fn nameless(heartbeat: Heartbeat) -> Heartbeat {
    Heartbeat { daemon: Member { id: None, ..heartbeat.daemon }, ..heartbeat }
}

#[test]
fn a_writer_whose_id_is_of_one_cluster_and_whose_host_is_of_another_needs_both() {
    let mut story = Story::pushed();
    let row = story.write("e1/e1/q");
    story.push(30, &[first(), beat("c2"), nameless(beat("e1"))]);
    assert_eq!(story.missing(&row), waits_for("c2:27000"));
}

#[test]
fn a_host_name_neither_ties_two_coordinators_together_nor_proves_their_clusters() {
    let mut story = Story::polled();
    let alone = |port| {
        let daemon = Member { id: None, port: Some(port), ..member("c1") };
        Heartbeat { view: Some(vec![daemon.clone()].into()), daemon, ..first() }
    };
    story.poll(1, &[alone(1), alone(2)]);
    story.write("c1/_/q");
    assert_eq!(standings(&story), [Standing::Unproven, Standing::Unproven]);
}

#[test]
fn a_cluster_keeps_eight_of_the_other_roots_that_it_names() {
    let mut story = Story::polled();
    (0..20).for_each(|n| story.poll(1, &[spilling_to(&format!("other{n}"), first())]));
    assert_eq!(
        serde_json::to_value(&story.facts.liveness).unwrap()["clusters"]["2"]["named"].as_array().unwrap().len(),
        8
    );
}

#[test]
fn a_cluster_that_spills_elsewhere_is_not_kept_apart_by_its_own_views() {
    let mut story = Story::polled();
    let (row, listless) = (story.write("x/x/q"), Heartbeat { queries: None, ..spilling_to("other", second(&[])) });
    story.poll(400, std::slice::from_ref(&listless));
    story.poll(3, &[first(), listless]);
    assert_eq!(story.missing(&row), waits_for("c2:27000"));
}

#[test]
fn another_clusters_views_do_not_count_against_a_daemon_that_was_left_to_the_scripts() {
    let mut story = Story::pushed();
    story.push(2, &[first()]);
    let row = story.write("e1/e1/q");
    story.push(17, &[Heartbeat { queries: None, ..answer("c1", &[], &[]) }]);
    story.facts.controls.retired.insert("c1".into(), story.now());
    story.settle();
    story.push(60, &[second(&[]), beat("e3")]);
    assert_eq!(story.missing(&row), Some(Missing::Coordinator));
}

#[test]
fn after_a_change_of_root_an_old_items_trouble_is_nobodys() {
    let mut story = Story::pushed();
    story.push(1, &[beat("e1")]);
    story.facts.liveness.bind(&Scope { root: Root::s3("lake", "other").unwrap(), ..scope() });
    story.push(1, &[first()]);
    story.put("e1", Content::Trouble("401".into()));
    story.push(1, &[first()]);
    assert_eq!(story.gaps(), [Missing::Identity("e1".into())]);
}

#[test]
fn what_a_daemon_that_lists_nobody_else_wrote_waits_for_any_cluster_that_answers() {
    let mut story = Story::polled();
    let (row, alone) = (story.write("c1/c1/q"), answer("c1", &[], &["c1"]));
    story.poll(30, &[alone.clone(), Heartbeat { queries: None, ..second(&[]) }]);
    story.poll(14, std::slice::from_ref(&alone));
    assert_eq!(story.missing(&row), waits_for("c2:27000"));
    story.poll(1, &[alone]);
    assert_eq!(story.reason(&row), Reason::QueryEnded);
}

#[test]
fn views_that_share_their_members_come_to_the_same_as_views_that_have_their_own() {
    let ids = ["c0", "c1", "c2", "c3", "c4", "e0", "e1", "e2"];
    let shared = ids.map(|id| std::sync::Arc::new(member(id)));
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut apart, mut together) = (Liveness::default(), Liveness::default());
        for at in (0..3).map(minute) {
            let views = (0..5).map(|_| Vec::from_iter((0..ids.len()).filter(|_| random.u8(..4) == 0)));
            let heartbeat = |(view, id): (Vec<usize>, _)| {
                let own = answer(id, &[], &Vec::from_iter(view.iter().map(|&index| ids[index])));
                let view = own.view.as_ref().map(|_| view.iter().map(|&index| shared[index].clone()).collect());
                (own.clone(), Heartbeat { view, ..own })
            };
            let (own, sharing): (Vec<_>, Vec<_>) = views.zip(ids).map(heartbeat).unzip();
            apart.observe_poll(&round(&own, &[]), at, at, &Settings::default());
            together.observe_poll(&round(&sharing, &[]), at, at, &Settings::default());
            assert_eq!(apart, together, "seed {seed}");
        }
    }
}
