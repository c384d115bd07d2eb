//! A stack whose root holds more than scratch.

use scratch_reaper::domain::time::DAY;

use super::fixture::{Site, finish};

const LAYOUT: &str = "(?<query>[0-9a-f:]+)/";

#[tokio::test]
async fn a_stack_names_the_key_that_keeps_a_prefix_and_frees_it_once_files_allows_it() {
    let mut site = Site::deleting(10).await;
    site.set("LAYOUT", LAYOUT);
    site.set("FILES", "[0-9]+");
    let prefix = format!("scratch/{}/", site.world.impala.new_id());
    let unexpected_key = format!("{prefix}notes");
    site.world.s3.put_aged(&format!("{prefix}0"), 5, DAY);
    site.world.s3.put_aged(&unexpected_key, 5, DAY);
    site.minutes(3).await;
    site.world.s3.tap.reset_counts();
    site.minutes(3).await;
    assert_eq!((site.world.s3.tap.count(""), site.world.s3.keys(&prefix).len()), (0, 2));

    site.run(&["status"]).await.says(0, &["keep: not-scratch", &unexpected_key]);
    assert_eq!(site.json(&["status"]).await["not_scratch"][&prefix], unexpected_key);
    site.run(&["explain", &prefix]).await.says(0, &[", not-scratch:", &unexpected_key, "Files"]);
    assert!(site.run(&["doctor"]).await.out.contains(&unexpected_key));

    site.set("FILES", "[0-9]+|notes");
    // A dry run confirms the change.
    site.set("MODE", "dry-run");
    site.minutes(1).await;
    site.set("MODE", "delete");
    site.minutes(3).await;
    assert_eq!(site.world.s3.keys(&prefix).len(), 0);
}

#[tokio::test]
async fn init_and_doctor_take_files_and_refuse_doris_without_a_layout() {
    let site = Site::deployed(0).await;
    let without_table = async |arguments: &[&str]| {
        let mut command = site.command(arguments);
        command.env_remove("SCRATCH_REAPER_TABLE");
        finish(command).await
    };
    for command in ["init", "doctor"] {
        without_table(&[command, "s3://lake/spill", "--engine", "doris"]).await.says(2, &["local disks", "--layout"]);
    }
    site.world.s3.put("spill/a:1/notes", 5);
    let keys = ["s3://lake/spill", "--engine", "doris", "--layout", LAYOUT, "--files", "[0-9]+"];
    without_table(&[&["doctor"], &keys[..]].concat()).await.says(0, &["WARN files", "spill/a:1/notes"]);
    without_table(&[&["init"], &keys[..]].concat()).await.says(0, &[]);
    let written = std::fs::read_to_string(site.directory.path().join("samconfig.toml")).unwrap();
    assert!(written.contains("\"Files=[0-9]+\""), "{written}");
}

#[tokio::test]
async fn a_stack_whose_layout_has_no_files_keeps_everything_and_says_why() {
    let mut site = Site::deleting(10).await;
    site.set("LAYOUT", LAYOUT);
    let prefix = format!("scratch/{}/", site.world.impala.new_id());
    site.world.s3.put_aged(&format!("{prefix}0"), 5, 2 * DAY);
    site.minutes(6).await;
    assert_eq!(site.world.s3.keys(&prefix).len(), 1);
    site.run(&["status"]).await.says(0, &["needs Files"]);
    site.run(&["doctor"]).await.says(3, &["needs Files"]);
    site.run(&["explain", &prefix]).await.says(0, &["until Files says"]);
}

#[tokio::test]
async fn a_stack_keeps_a_prefix_while_a_key_in_it_names_a_running_query() {
    let mut site = Site::deleting(15).await;
    site.set("LAYOUT", LAYOUT);
    site.set("FILES", "[0-9a-f:]+/[0-9]+");
    let (prefix, running) = (format!("scratch/{}/", site.world.impala.new_id()), site.coordinator.start_query());
    site.world.s3.put_aged(&format!("{prefix}{running}/0"), 5, 2 * DAY);
    site.minutes(4).await;
    site.world.s3.tap.reset_counts();
    site.minutes(3).await;
    assert_eq!((site.world.s3.tap.count(""), site.world.s3.keys(&prefix).len()), (0, 1));
    site.coordinator.end_query(&running);
    site.minutes(4).await;
    assert_eq!(site.world.s3.keys(&prefix).len(), 0);
}

#[tokio::test]
async fn a_hold_binds_a_prefix_that_has_the_held_query_further_down() {
    let mut site = Site::deleting(15).await;
    site.set("LAYOUT", LAYOUT);
    site.set("FILES", "[0-9a-f:]+/[0-9]+");
    site.minutes(1).await;
    let (prefix, held) = (format!("scratch/{}/", site.world.impala.new_id()), site.world.impala.new_id());
    site.run(&["hold", &held]).await.says(0, &[]);
    site.world.s3.put_aged(&format!("{prefix}{held}/0"), 5, 2 * DAY);
    site.minutes(5).await;
    assert_eq!(site.world.s3.keys(&prefix).len(), 1);
    site.run(&["release", &held]).await.says(0, &[]);
    site.minutes(4).await;
    assert_eq!(site.world.s3.keys(&prefix).len(), 0);
}
