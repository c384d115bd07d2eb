//! What needs no server: help, wrong usage and the demo.

use std::process::Command;

use super::{Session, compare};

fn session() -> Session<'static> {
    Session::new(|| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_scratch-reaper"));
        command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true").current_dir("/");
        command
    })
}

fn subcommands(help: &str) -> Vec<&str> {
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).collect()
}

#[tokio::test]
async fn the_help_of_every_command() {
    let mut session = session();
    let mut to_ask = vec![String::new()];
    while let Some(command) = to_ask.pop() {
        let help = session.run(&format!("{command}--help")).await;
        to_ask.extend(subcommands(&help).iter().rev().map(|name| format!("{command}{name} ")));
    }
    compare("help", &session.text);
}

#[tokio::test]
async fn wrong_usage() {
    let mut session = session();
    for words in [
        "--version",
        "stats",
        "survey",
        "sweep s3a://lake/scratch --cluster-stopped --delete --dry-run",
        "sweep s3a://lake/scratch --cluster-stopped --query-grace soon",
        "history --since someday",
        "report --csv --json",
        "completions dos",
    ] {
        session.run(words).await;
    }
    compare("usage", &session.text);
}

#[tokio::test]
async fn the_demo() {
    let mut session = session();
    session.run("demo").await;
    compare("demo", &session.text);
}
