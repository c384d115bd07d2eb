//! `init`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::stack::fixture::{Site, finish};
use crate::support::SCRATCH_DIRS;

fn config(site: &Site) -> Option<String> {
    fs::read_to_string(site.directory.path().join("samconfig.toml")).ok()
}

#[tokio::test]
async fn it_reads_scratch_dirs_from_a_coordinator_and_starts_in_dry_run() {
    let site = Site::deployed(0).await;
    let url = site.coordinator.url();
    site.run(&["init", "--coordinator", &url]).await.says(0, &["s3://lake/scratch/impala-scratch/", "sam deploy"]);
    let written = config(&site).unwrap();
    for line in ["ScratchBucket=lake", "ScratchPath=scratch", "Mode=dry-run", &format!("Coordinators={url}")] {
        assert!(written.contains(&format!("    \"{line}\",\n")), "{written}");
    }
}

#[tokio::test]
async fn an_existing_file_is_replaced_only_by_force() {
    let site = Site::deployed(0).await;
    site.run(&["init", "--scratch_dirs=\"/buffer, s3a://lake/a b/:150G\"", "--stack-name", "first"]).await.says(0, &[]);
    let first = config(&site).unwrap();
    assert!(first.contains("'ScratchPath=\"a b\"'") && first.contains("stack_name = \"first\""), "{first}");
    site.run(&["init", SCRATCH_DIRS]).await.says(1, &["exists", "--force"]);
    site.run(&["init", "hdfs://nn/tmp", "--force"]).await.says(2, &[]);
    assert_eq!(config(&site).unwrap(), first);
    let forced = site.json(&["init", "s3://lake/impala-scratch/", "--force"]).await;
    assert_eq!(forced["root"], "s3://lake/impala-scratch/");
    assert!(config(&site).unwrap().contains("'ScratchPath=\"\"'"));
    assert_eq!(fs::read_dir(&site.directory).unwrap().count(), 1);
}

#[tokio::test]
async fn what_the_stack_would_refuse_or_leak_writes_no_file() {
    let site = Site::deployed(0).await;
    let with_login = site.coordinator.url().replace("//", "//admin:s3cret@");
    for (arguments, words) in [
        (&[][..], "name the scratch directory"),
        (&["s3a://lake/a*"], "cannot be limited"),
        (&["s3a://lake--use1-az4--x-s3/a"], "directory bucket"),
        (&["s3a://lake-0a1b-s3alias/a"], "alias of an access point"),
        (&["file:///spill", "--engine", "doris"], "not on S3"),
        (&["--engine", "trino", "--coordinator", "trino"], "exchange.base-directories"),
        (&[SCRATCH_DIRS, "--stack-name", "a\"b"], "letters, digits"),
        (&[SCRATCH_DIRS, "--coordinator", &with_login], "CoordinatorSecret"),
    ] {
        let ran = site.run(&[&["init"], arguments].concat()).await;
        assert!(!ran.says(2, &[words]).err.contains("s3cret"));
    }
    site.coordinator.stop_answering().await;
    site.run(&["init", "--coordinator", &site.coordinator.url()]).await.says(1, &[]);
    assert_eq!(config(&site), None);
}

#[tokio::test]
async fn it_finds_the_template_of_the_release_that_it_came_in() {
    let (site, installed) = (Site::deployed(0).await, tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let (top, here) = (installed.path().canonicalize().unwrap(), site.directory.path().join("template.yaml"));
    let source = include_str!("../../../template.yaml");
    let released = source.replace("BuildMethod", "Built");
    for directory in ["archive", "wheel/bin", "wheel/share/scratch-reaper", "links"] {
        fs::create_dir_all(top.join(directory)).unwrap();
    }
    for (command, template) in [("archive", "archive"), ("wheel/bin", "wheel/share/scratch-reaper")] {
        fs::hard_link(env!("CARGO_BIN_EXE_scratch-reaper"), top.join(command).join("scratch-reaper")).unwrap();
        fs::write(top.join(template).join("template.yaml"), &released).unwrap();
    }
    std::os::unix::fs::symlink(top.join("wheel/bin/scratch-reaper"), top.join("links/scratch-reaper")).unwrap();
    let init = async |directory: &str| {
        let mut command = Command::new(top.join(directory).join("scratch-reaper"));
        command.args(["init", SCRATCH_DIRS, "--force", "--json"]).env_clear().envs(site.world.env());
        command.current_dir(&site.directory);
        let next = finish(command).await.says(0, &[]).json()["next"][0].as_str().unwrap().to_owned();
        let written: toml::Table = config(&site).unwrap().parse().unwrap();
        (
            next,
            written["default"]["deploy"]["parameters"].get("template_file").map(|path| path.as_str().unwrap().into()),
        )
    };
    let deploys = |path: PathBuf| ("sam deploy".to_owned(), Some(path));

    assert_eq!(init("links").await, deploys(top.join("wheel/share/scratch-reaper/template.yaml")));
    fs::write(&here, "Description: another project's").unwrap();
    assert_eq!(init("archive").await, deploys(top.join("archive/template.yaml")));
    site.run(&["init", SCRATCH_DIRS, "--force"]).await.says(0, &["another project's", "sam build"]);
    fs::write(&here, &released).unwrap();
    assert_eq!(init("wheel/bin").await, deploys("template.yaml".into()));
    fs::write(&here, source).unwrap();
    assert_eq!(init("archive").await, ("sam build".into(), None));
}
