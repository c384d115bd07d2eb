//! One view of all the sites.

use super::fixture::Fleet;

/// Each as its site and its kind.
async fn findings(fleet: &Fleet) -> Vec<String> {
    let status = fleet.json("status").await;
    let name = |found: &serde_json::Value| format!("{} {}", found["site"], found["kind"]).replace('"', "");
    status["findings"].as_array().unwrap().iter().map(name).collect()
}

#[tokio::test]
async fn status_has_the_worst_site_first_and_explain_and_hold_find_a_querys_site() {
    let (fleet, a, b) = Fleet::of_two().await;
    let query = b.coordinator.start_query();
    let key = fleet.spill(&b, &query);
    fleet.leak(&a);
    fleet.round().await;
    fleet.run("pause --site b").await.says(0, &[]);
    fleet.catch_up().await;
    assert_eq!(fleet.states().await, ["b paused", "a ok"]);
    fleet.run("status").await.says(0, &["b PAUSED delete 1", "2 sites; 1.0 MiB freed"]);
    assert_eq!(fleet.json("status --site a").await["root"], "s3://lake/dw/a/impala-scratch/");
    for subject in [&query, &format!("s3://lake/{key}")] {
        fleet.run(&format!("explain {subject}")).await.says(0, &["dw/b/"]);
    }
    assert_eq!(fleet.json(&format!("hold {query}")).await["site"], "b");
    assert!(!fleet.run("history --site b").await.says(0, &[]).out.contains("query-ended"));
}

#[tokio::test]
async fn a_silent_cluster_is_asleep_which_fails_doctor_unless_its_site_says_that_it_sleeps() {
    let (fleet, a, b) = Fleet::of_two().await;
    b.coordinator.stop_answering().await;
    fleet.run("events enable --yes").await.says(0, &[]);
    fleet.catch_up().await;
    fleet.run("doctor").await.says(3, &["site b", "FAIL asleep", "sleeps = true"]);
    assert_eq!(findings(&fleet).await, ["b asleep", "b census-incomplete"]);
    fleet.apply(&(a.deleting() + &b.entry("sleeps = true")), "").await.says(0, &[]);
    fleet.catch_up().await;
    fleet.run("doctor").await.says(0, &["site a: ok", "site b: asleep"]);
    assert_eq!(fleet.states().await, ["b asleep", "a ok"]);
    assert_eq!(findings(&fleet).await, [""; 0]);
}

#[tokio::test]
async fn each_site_whose_sweeps_have_stopped_is_a_finding() {
    let (fleet, ..) = Fleet::of_two().await;
    fleet.minutes(1).await;
    let found = findings(&fleet).await;
    assert!(found.contains(&"a late-site".into()) && found.contains(&"b late-site".into()), "{found:?}");
}
