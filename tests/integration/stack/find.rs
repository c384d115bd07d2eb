//! How a sweep finds its stacks, and what it does when their holds cannot be read.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use http_body_util::BodyExt;

use super::fixture::{Ran, Site, finish};
use crate::support::http::{Request, Server, respond};
use crate::support::tap::{Refusal, Stage};
use crate::support::{SCRATCH_DIRS, TABLE};

const DELETE: &[&str] = &["sweep", SCRATCH_DIRS, "--cluster-stopped", "--delete"];
const PLAN: &[&str] = &["sweep", SCRATCH_DIRS, "--cluster-stopped"];

/// It has our stack `prod` in the usual region and `far` in another, and somebody's `shop`.
fn cloud_formation() -> Server {
    let answer = |request: Request| async move {
        let is_far = request.headers()["authorization"].to_str().unwrap().contains("/eu-west-1/");
        let body = request.into_body().collect().await.unwrap().to_bytes();
        let body = String::from_utf8_lossy(&body);
        let name = body.split('&').find_map(|pair| pair.strip_prefix("StackName=")).unwrap();
        let output = |key| format!("<member><OutputKey>{key}</OutputKey><OutputValue>{TABLE}</OutputValue></member>");
        let outputs = match (name, is_far) {
            ("prod", false) | ("far", true) => output("TableName") + &output("SweepFunction"),
            ("shop", _) => output("TableName"),
            _ => {
                let error = "<Error><Code>ValidationError</Code><Message>no such stack</Message></Error>";
                return respond(400, "text/xml", format!("<ErrorResponse>{error}</ErrorResponse>"));
            }
        };
        let stack = format!("<StackName>{name}</StackName><StackStatus>CREATE_COMPLETE</StackStatus>");
        let stacks = format!("<Stacks><member>{stack}<Outputs>{outputs}</Outputs></member></Stacks>");
        let result = format!("<DescribeStacksResult>{stacks}</DescribeStacksResult>");
        respond(200, "text/xml", format!("<DescribeStacksResponse>{result}</DescribeStacksResponse>"))
    };
    Server::start(answer).unwrap()
}

/// Without the table's variable, beside this one file.
async fn beside(site: &Site, (file, text): (&str, &str), arguments: &[&str]) -> Ran {
    let (formation, path) = (cloud_formation(), site.directory.path().join(file));
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, text).unwrap();
    let mut command = site.command(arguments);
    command.env_remove("SCRATCH_REAPER_TABLE").env("AWS_ENDPOINT_URL_CLOUDFORMATION", formation.url());
    command.env("SAM_TEMPLATE_FILE", "infra/template.yaml");
    let ran = finish(command).await;
    std::fs::remove_file(path).unwrap();
    ran
}

#[tokio::test]
async fn a_hold_binds_beside_a_samconfig_in_any_form() {
    let site = Site::lapsed(&[]).await;
    let (held, query) = site.old_leak();
    site.run(&["hold", &query]).await.says(0, &[]);
    for config in [
        ("samconfig.toml", "[default.deploy.parameters]\nstack_name = 'prod'"),
        (
            "samconfig.toml",
            "[live.global.parameters]\nstack_name = 'far'\n[live.deploy.parameters]\nregion = 'eu-west-1'",
        ),
        (
            "samconfig.toml",
            "[default.deploy.parameters]\nstack_name = 'shop'\n[live.sync.parameters]\nstack_name = 'prod'",
        ),
        ("samconfig.yaml", "version: 0.1\ndefault:\n  deploy:\n    parameters:\n      stack_name: prod\n"),
        ("samconfig.yml", "x: &x {stack_name: far}\nlive:\n  deploy:\n    parameters: {<<: *x, region: eu-west-1}\n"),
        ("infra/samconfig.toml", "[default.global.parameters]\nstack_name = 'prod'"),
    ] {
        let (free, _) = site.old_leak();
        beside(&site, config, DELETE).await.says(0, &["holds in table"]);
        assert_eq!([site.has(&held), site.has(&free)], [true, false], "{config:?}");
    }
}

#[tokio::test]
async fn a_samconfig_that_cannot_be_read_or_followed_stops_a_delete_and_no_dry_run() {
    let site = Site::lapsed(&[]).await;
    for config in [
        ("samconfig.toml", "[default.deploy"),
        ("samconfig.yaml", "default: [deploy"),
        ("samconfig.yml", "default: {deploy: {parameters: {stack_name: [prod]}}}"),
        ("samconfig.toml", "[default.deploy.parameters]\nstack_name = 'far'"),
    ] {
        let (leak, _) = site.old_leak();
        beside(&site, config, DELETE).await.says(1, &[config.0, "--no-stack"]);
        beside(&site, config, PLAN).await.says(0, &[config.0, "--delete would be refused"]);
        assert!(site.has(&leak));
        beside(&site, config, &[DELETE, &["--no-stack"]].concat()).await.says(0, &["do not bind"]);
        assert!(!site.has(&leak));
    }
}

#[tokio::test]
async fn another_projects_samconfig_stops_no_sweep() {
    let site = Site::lapsed(&[]).await;
    let (leak, _) = site.old_leak();
    let config = ("samconfig.toml", "[default.deploy.parameters]\nstack_name = 'shop'");
    beside(&site, config, DELETE).await.says(0, &["not scratch-reaper's"]);
    assert!(!site.has(&leak));
}

#[tokio::test]
async fn a_command_takes_the_only_stack_of_a_samconfig_and_never_guesses_among_several() {
    let site = Site::lapsed(&[]).await;
    let one = "live: {deploy: {parameters: {stack_name: prod}}}\n";
    beside(&site, ("samconfig.yaml", one), &["status"]).await.says(0, &["s3://lake/"]);
    let two = format!("{one}test: {{deploy: {{parameters: {{stack_name: shop}}}}}}");
    beside(&site, ("samconfig.yaml", &two), &["pause"]).await.says(2, &["prod, shop", "--stack"]);
}

#[tokio::test]
async fn a_table_that_cannot_be_read_stops_a_delete_however_it_was_named() {
    for named in [&[][..], &["--table", TABLE]] {
        let site = Site::lapsed(&[]).await;
        let (leak, _) = site.old_leak();
        site.world.dynamo.tap.refuse(Stage::Before, "GetItem", usize::MAX, Refusal::new(400, "AccessDeniedException"));
        site.run(&[DELETE, named].concat()).await.says(1, &["dynamodb:GetItem", "--no-stack"]);
        site.run(&[PLAN, named].concat()).await.says(0, &["dynamodb:GetItem", "--delete would be refused"]);
        assert!(site.has(&leak));
        site.run(&[DELETE, named, &["--no-stack"]].concat()).await.says(0, &["do not bind"]);
        assert!(!site.has(&leak));
    }
}

#[tokio::test]
async fn the_variable_does_not_hide_the_samconfig_whatever_root_its_stack_has() {
    for path in ["other", "scratch"] {
        let site = Site::lapsed(&[("PATH", path)]).await;
        let (leak, _) = site.old_leak();
        std::fs::write(site.directory.path().join("samconfig.toml"), "[default.deploy").unwrap();
        site.run(DELETE).await.says(1, &["samconfig.toml"]);
        assert!(site.has(&leak));
    }
}

#[tokio::test]
async fn a_stacks_pause_binds_a_sweep_of_the_root_that_it_had_before() {
    let mut site = Site::lapsed(&[]).await;
    site.set("PATH", "other");
    site.minutes(1).await;
    let (leak, _) = site.old_leak();
    site.run(&["pause"]).await.says(0, &[]);
    site.run(DELETE).await.says(0, &["is paused"]);
    assert!(site.has(&leak));
}

#[tokio::test]
async fn a_stack_goes_on_binding_every_round_after_its_samconfig_has_gone() {
    let (site, formation) = (Site::lapsed(&[]).await, cloud_formation());
    let ((held, query), path) = (site.old_leak(), site.directory.path().join("samconfig.toml"));
    site.run(&["hold", &query]).await.says(0, &[]);
    std::fs::write(&path, "[default.deploy.parameters]\nstack_name = 'prod'").unwrap();
    let url = site.coordinator.url();
    let mut command =
        site.command(&["sweep", SCRATCH_DIRS, "--coordinator", &url, "--every", "1s", "--delete", "--json"]);
    command.env_remove("SCRATCH_REAPER_TABLE").env("AWS_ENDPOINT_URL_CLOUDFORMATION", formation.url());
    let three_rounds = move || {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut rounds = BufReader::new(child.stdout.take().unwrap()).lines();
        rounds.next();
        std::fs::remove_file(path).unwrap();
        let later = rounds.by_ref().take(2).count();
        child.kill().and_then(|()| child.wait()).unwrap();
        later
    };
    assert_eq!(tokio::task::spawn_blocking(three_rounds).await.unwrap(), 2);
    assert!(site.has(&held));
}
