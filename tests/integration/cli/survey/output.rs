//! The text, the commands in it, the sites file and the page.

use super::*;
use crate::support::{ROOT, assert_in_order};

impl Lake {
    /// Runs a line as a user's shell would.
    pub(super) async fn shell(&self, line: &str) -> String {
        let directory = std::path::Path::new(REAPER).parent().unwrap();
        run(self.command("/bin/bash").env("PATH", directory).args(["-c", line])).await.exits(0).out
    }
}

fn commands(text: &str) -> Vec<&str> {
    text.lines().map(str::trim).filter(|line| line.starts_with("scratch-reaper ")).collect()
}

#[tokio::test]
async fn the_readmes_first_use_leads_by_the_printed_commands_to_a_plan_and_frees_what_was_found() {
    let lake = Lake::start().await;
    let (impala, s3) = (&lake.world.impala, &lake.world.s3);
    let (coordinator, executor) =
        (impala.coordinator("coordinator-1").unwrap(), impala.executor("executor-1").unwrap());
    executor.spill(&impala.new_id(), 3);
    s3.backdate(ROOT, 2 * DAY);
    let needed = executor.spill(&coordinator.start_query(), 1);
    lake.put(1, |_| "warehouse/t/_temporary/f".into());

    let readme = include_str!("../../../../README.md");
    let first =
        readme.lines().filter_map(|line| line.strip_prefix("$ ")).find(|line| line.starts_with("scratch-reaper "));
    let survey = lake.shell(&first.unwrap().replace("dw-bucket", "lake")).await;
    let parts = [
        "Survey of s3://lake/",
        "Probably leaked 48.0 MiB <$0.01 a month",
        "All scratch 64.0 MiB <$0.01 a month in 1 root, 4 objects",
        "impala 64.0 MiB 4 2d",
        "write-staging 1 B",
        "can be the only copy",
        "of at most 10,000",
        "cannot know which queries are running",
        "nothing needs doing",
    ];
    assert_in_order(&survey, &parts);
    assert_eq!(commands(&survey), ["scratch-reaper sweep s3a://lake/scratch --coordinator HOST"]);

    let plan = lake.shell(&commands(&survey)[0].replace("HOST", &coordinator.url())).await;
    assert_in_order(&plan, &["Dry run", "Would free 48.0 MiB"]);
    assert_eq!(s3.keys(ROOT).len(), 4);
    lake.shell(commands(&plan)[0]).await;
    assert_eq!((s3.keys(ROOT), s3.keys("warehouse/").len()), (needed, 1));
}

#[tokio::test]
async fn each_printed_command_sweeps_exactly_its_root_and_a_path_that_none_can_name_is_not_offered() {
    let lake = Lake::start().await;
    for path in ["", "impala-scratch/", "it's $(a) b/", "\x1b[2J\nx/", "space /", "a,b/", "a:1G/", "a//b/", "a/../"] {
        lake.impala(path, 1);
    }
    lake.put(2, |n| format!("{}/{}", ["spool", "spool,x"][n], spool(1)));
    lake.put(1, |_| format!("volume/{0}/{0}-sort-4-0", uuid(1)));
    let report = lake.json("--region us-east-1").await;
    let (offered, others): (Vec<_>, Vec<_>) =
        report["roots"].as_array().unwrap().iter().partition(|root| root["can_free"] == true);
    assert_eq!((offered.len(), others.len()), (7, 5), "{others:?}");
    for root in offered {
        let command = root["command"].as_str().unwrap();
        let plan =
            lake.shell(&command.replace("--region us-east-1 --coordinator HOST", "--cluster-stopped --json")).await;
        let plan: Value = serde_json::from_str(&plan).unwrap();
        assert_eq!((&plan["roots"][0]["root"], &plan["freed_bytes"]), (&root["url"], &root["bytes"]), "{command}");
    }
    let done = lake.survey("s3://lake").await.exits(0);
    assert!(!done.out.contains('\x1b') && done.out.contains(r"\u{1b}[2J\nx/") && done.err.is_empty(), "{}", done.out);
}

#[tokio::test]
async fn the_sites_file_has_a_site_for_each_root_that_can_be_freed() {
    let lake = Lake::start().await;
    ["etl/spill/", "x/etl/", "default/"].iter().for_each(|path| lake.impala(path, 1));
    lake.put(1, spool);
    lake.put(1, |_| "t/_temporary/f".into());
    lake.survey("s3://lake --write-sites sites.toml").await.exits(0).says("3 sites").says("1 root only as a comment");
    let parts = [
        r#"# [site.lake] # engine = "trino" # roots = ["s3://lake/"] # coordinators = []"#,
        r#"[site.default-2] engine = "impala" roots = ["s3a://lake/default"]"#,
        r#"[site.etl] engine = "impala" roots = ["s3a://lake/etl/spill"]"#,
        "[site.etl-2]",
    ];
    assert!(!assert_in_order(&lake.read("sites.toml"), &parts).contains("[site"));
}

#[tokio::test]
async fn a_page_replaces_an_earlier_one_and_a_key_stays_text_in_it() {
    let lake = Lake::start().await;
    assert!(lake.survey("s3://lake --html page").await.exits(0).out.contains("No scratch"));
    lake.impala("<script>\"\u{202e}/", 1);
    lake.put(1001, |n| format!("<script>/day={}/{n}", n % 5));
    lake.json("--html page").await;
    let page = lake.read("page");
    assert!(
        !page.contains("<script") && !page.contains('\u{202e}') && page.contains(r"\u{202e}/impala-scratch/"),
        "{page}"
    );
    assert_in_order(
        &page,
        &["Probably leaked", "--coordinator HOST", "Size by root", "Size by age", "Size by month", "did not look"],
    );
}
