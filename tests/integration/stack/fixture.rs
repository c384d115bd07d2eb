//! A stack whose past is played on a manual clock, up to the present in which the command runs.
//!
//! That past may lie in another day, month or year. So a test of what went today or this month deletes in a round
//! that it plays now, and any other reads `last_7_days`.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use scratch_reaper::domain::time::{MINUTE, after, before, since};
use scratch_reaper::job::clock::{Clock, ManualClock};
use scratch_reaper::lambda::Functions;
use scratch_reaper::site::name::SiteName;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::bus::Bus;
use crate::support::http::{Server, respond};
use crate::support::impala::Daemon;
use crate::support::{TABLE, Variables, World, event_bridge, sqs_batch, squeezed, stay_within_one_day};

pub const QUEUE: &str = "arn:aws:sqs:us-east-1:123456789012:prod-Queue";

pub struct Site {
    pub world: World,
    pub clock: Arc<ManualClock>,
    pub coordinator: Daemon,
    pub executor: Daemon,
    pub dead_letters: Arc<AtomicU64>,
    pub bus: Bus,
    pub directory: TempDir,
    variables: Variables,
    sqs: Server,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn says(&self, code: i32, words: &[&str]) -> &Self {
        let all = squeezed(&format!("{} {}", self.out, self.err));
        assert_eq!(self.code, code, "{self:#?}");
        words.iter().for_each(|word| assert!(all.contains(word), "no `{word}` in:\n{}{}", self.out, self.err));
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:#?}"))
    }
}

impl Site {
    /// A polling dry run that was deployed so many minutes ago, and has not run yet.
    pub async fn deployed(minutes_ago: u32) -> Self {
        stay_within_one_day().await;
        let clock = Arc::new(ManualClock::new(before(Timestamp::now(), minutes_ago * MINUTE)));
        let world = World::start(clock.clone()).await.unwrap();
        world.s3.record_events();
        let (coordinator, executor) = (world.impala.coordinator("c1").unwrap(), world.impala.executor("e1").unwrap());
        let dead_letters = Arc::new(AtomicU64::new(0));
        let number = dead_letters.clone();
        let sqs = Server::start(move |_| {
            let body =
                json!({"Attributes": {"ApproximateNumberOfMessages": number.load(Ordering::SeqCst).to_string()}});
            std::future::ready(respond(200, "application/x-amz-json-1.0", body.to_string()))
        });
        let sqs = sqs.unwrap();
        let mut variables = Variables::of_one_root();
        for (name, value) in [
            ("STACK", "prod"),
            ("COORDINATORS", &coordinator.url()),
            ("QUEUE_ARN", QUEUE),
            ("QUEUE_URL", &format!("{}/123456789012/prod-Queue", sqs.url())),
            ("DEAD_LETTER_URL", &format!("{}/123456789012/prod-DeadLetterQueue", sqs.url())),
        ] {
            variables.set(name, value);
        }
        Self {
            world,
            clock,
            coordinator,
            executor,
            dead_letters,
            bus: Bus::start(),
            directory: TempDir::new().unwrap(),
            variables,
            sqs,
        }
    }

    /// The same in delete mode.
    pub async fn deleting(minutes_ago: u32) -> Self {
        let mut site = Self::deployed(minutes_ago).await;
        site.set("MODE", "delete");
        site
    }

    /// One that has just had its first round.
    pub async fn running(changes: &[(&str, &str)]) -> Self {
        let mut site = Self::deployed(0).await;
        changes.iter().for_each(|(name, value)| site.set(name, value));
        site.catch_up().await;
        site
    }

    /// One whose only round was longer ago than the query grace, so that it belies no word of the operator's.
    pub async fn lapsed(changes: &[(&str, &str)]) -> Self {
        let mut site = Self::deployed(10).await;
        changes.iter().for_each(|(name, value)| site.set(name, value));
        site.round().await;
        site
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.set(name, value);
    }

    pub fn functions(&self) -> Functions {
        self.world.deploy(&self.variables).unwrap()
    }

    /// Events arrive, and both schedules fire.
    pub async fn round(&self) {
        let functions = self.functions();
        functions.ingest(&sqs_batch(self.world.s3.take_events().iter().map(event_bridge))).await;
        functions.poll(&SiteName::default()).await.unwrap();
        functions.sweep(&SiteName::default(), after(self.clock.now(), 2 * MINUTE)).await.unwrap().remove(0);
    }

    pub async fn minutes(&self, minutes: u32) {
        for _ in 0..minutes {
            self.clock.advance(MINUTE);
            self.round().await;
        }
    }

    /// Plays a round each minute, and the last one now.
    pub async fn catch_up(&self) {
        while since(Timestamp::now(), self.clock.now()) > MINUTE {
            self.minutes(1).await;
        }
        self.skip_to_now();
        self.round().await;
    }

    pub fn skip_to_now(&self) {
        self.clock.advance(since(Timestamp::now(), self.clock.now()).max(Duration::from_millis(1)));
    }

    /// A query that has spilled on the executor and ended without cleaning up.
    pub fn leak(&self, files: usize) -> String {
        let query = self.world.impala.new_id();
        self.executor.spill(&query, files);
        query
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_scratch-reaper"));
        command.args(arguments).env_clear().envs(self.world.env()).current_dir(&self.directory).stdin(Stdio::null());
        command.env("SCRATCH_REAPER_TABLE", TABLE).env("AWS_ENDPOINT_URL_SQS", self.sqs.url());
        command.env("AWS_ENDPOINT_URL_EVENTBRIDGE", self.bus.url());
        command
    }

    pub async fn run(&self, arguments: &[&str]) -> Ran {
        finish(self.command(arguments)).await
    }

    pub async fn json(&self, arguments: &[&str]) -> Value {
        self.run(&[arguments, &["--json"]].concat()).await.says(0, &[]).json()
    }
}

pub async fn finish(mut command: Command) -> Ran {
    let arguments = command.get_args().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let ran = Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) };
    println!("$ scratch-reaper {arguments}\n{}{}", ran.out, ran.err);
    ran
}
