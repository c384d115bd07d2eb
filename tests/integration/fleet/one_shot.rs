//! `sweep --sites`.

use super::fixture::Fleet;

const SWEEP: &str = "sweep --sites sites.toml";

#[tokio::test]
async fn only_sites_that_say_so_delete_and_a_silent_one_holds_up_no_other() {
    let fleet = Fleet::start().await;
    let [a, b, c] = ["a", "b", "c"].map(|name| fleet.warehouse(name));
    fleet.write(&(a.deleting() + &b.entry("") + &c.deleting()));
    let keys = [fleet.leak(&a), fleet.leak(&b), fleet.leak(&c), fleet.spill(&c, &c.coordinator.start_query())];
    fleet.run(&format!("{SWEEP} --cluster-stopped")).await.says(2, &["add one --site"]);
    fleet.run(SWEEP).await.says(0, &["3 sites: would free 3.0 MiB"]);
    assert_eq!(fleet.has(keys.each_ref()), [true; 4]);
    a.coordinator.stop_answering().await;
    fleet.run(&format!("{SWEEP} --delete")).await.says(3, &["site b is a dry run in spite of --delete"]);
    assert_eq!(fleet.has(keys.each_ref()), [true, true, false, true]);
}

#[tokio::test]
async fn a_saved_plan_and_the_stacks_pause_bind_every_site() {
    let (fleet, a, b) = Fleet::of_two().await;
    let planned = [&a, &b].map(|one| fleet.leak(one));
    std::fs::write(fleet.directory.path().join("plan.json"), fleet.json(SWEEP).await.to_string()).unwrap();
    let later = fleet.leak(&b);
    fleet.run("pause").await.says(0, &[]);
    fleet.run(&format!("{SWEEP} --delete")).await.says(0, &["is paused"]);
    assert_eq!(fleet.has(planned.each_ref()), [true, true]);
    fleet.run("resume").await.says(0, &[]);
    fleet.run(&format!("{SWEEP} --delete --only plan.json")).await.says(0, &[]);
    assert_eq!(fleet.has([&planned[0], &planned[1], &later]), [false, false, true]);
    fleet.run("history --site b").await.says(0, &["query-ended"]);
}
