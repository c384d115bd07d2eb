//! `scratch-reaper demo`: 25 minutes in the life of a cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::ops::ControlFlow;

use jiff::Timestamp;

use super::impala::{Cluster, Impalad, Role, SPILL_FILE_BYTES};
use super::s3::Bucket;
use super::stack::Stack;
use super::{DemoError, ROOT};
use crate::domain::audit::Reason;
use crate::domain::text::Bytes;
use crate::job::clock::Clock;
use crate::job::report::{Outcome, PrefixReport};
use crate::lambda::FunctionError;
use crate::ledger::Ledger;

pub async fn run(out: &mut dyn Write) -> Result<(), DemoError> {
    play(Bucket::default(), out).await
}

/// Fails unless the bucket ends up with exactly what is still needed.
pub async fn play(bucket: Bucket, out: &mut dyn Write) -> Result<(), DemoError> {
    let impala = Cluster::default();
    let first = impala.start("coordinator-1", Role::Coordinator)?;
    let second = impala.start("coordinator-2", Role::Coordinator)?;
    let fragile = impala.start("executor-1", Role::Executor)?;
    let sturdy = impala.start("executor-10", Role::Executor)?;
    let stack = Stack::start(bucket, &first.url()).await?;
    writeln!(out, "The real Lambda functions, in delete mode, with S3, DynamoDB and an Impala cluster")?;
    writeln!(out, "simulated in this process. The clock runs fast. Each change of verdict is shown.")?;
    let mut story = Story { stack, impala, out, scratch: BTreeMap::new(), freed: 0 };

    story.tell("Two queries spill to S3. Someone leaves a notes.txt among their files.")?;
    let (nightly, report) = (second.start_query(), first.start_query());
    let mut needed = story.spill("nightly", &nightly, &sturdy, 128);
    story.spill("report", &report, &fragile, 96);
    let notes = format!("{ROOT}executor-1/notes.txt");
    story.stack.put(&notes, 300);
    story.pass(2).await?;

    story.tell("`report` ends without cleaning up.")?;
    first.end_query(&report);
    story.pass(4).await?;

    story.tell("coordinator-2 stops answering. It starts `join`, which spills on both executors.")?;
    second.stop_answering().await;
    let join = second.start_query();
    story.spill("join", &join, &fragile, 256);
    story.spill("join", &join, &sturdy, 32);
    story.pass(1).await?;

    story.tell("executor-1 crashes and `join` fails with it.")?;
    fragile.crash().await;
    second.end_query(&join);
    story.pass(16).await?;

    story.tell("coordinator-2 answers again. `nightly` is still running.")?;
    second.answer_again().await?;
    story.pass(2).await?;

    needed.push(notes);
    story.conclude(needed.into_iter().collect()).await
}

struct Story<'a> {
    stack: Stack,
    impala: Cluster,
    out: &'a mut dyn Write,
    /// By prefix.
    scratch: BTreeMap<String, Scratch>,
    freed: u64,
}

struct Scratch {
    name: String,
    shown: Option<Reason>,
}

impl Story<'_> {
    fn time(&self) -> String {
        self.stack.clock.now().strftime("%H:%M").to_string()
    }

    fn tell(&mut self, what: &str) -> Result<(), DemoError> {
        Ok(writeln!(self.out, "\n{}  {what}", self.time())?)
    }

    /// Returns the keys.
    fn spill(&mut self, name: &str, query: &str, writer: &Impalad, files: usize) -> Vec<String> {
        let prefix = format!("{ROOT}{}/{}/", writer.host(), writer.directory(query));
        let keys: Vec<String> = (0..files).map(|_| format!("{prefix}{}", self.impala.new_file_name())).collect();
        for key in &keys {
            self.stack.put(key, SPILL_FILE_BYTES);
        }
        self.scratch.insert(prefix, Scratch { name: format!("{name} on {}", writer.host()), shown: None });
        keys
    }

    async fn pass(&mut self, minutes: u32) -> Result<(), DemoError> {
        for _ in 0..minutes {
            let report = self.stack.minute().await?;
            report.items().try_for_each(|item| self.show(item.prefix))?;
            if let Some(problem) = report.problems().first() {
                writeln!(self.out, "{}    {problem}", self.time())?;
            }
        }
        Ok(())
    }

    fn show(&mut self, PrefixReport { verdict, outcome, deleted: freed, .. }: &PrefixReport) -> Result<(), DemoError> {
        let (time, key, reason) = (self.time(), verdict.row().prefix.key(), verdict.reason());
        self.freed += freed.bytes;
        let Some(scratch) = self.scratch.get_mut(key).filter(|scratch| scratch.shown != Some(reason)) else {
            return Ok(());
        };
        scratch.shown = Some(reason);
        let size = match outcome {
            Outcome::Deleted => format!("{:>9} freed", Bytes(freed.bytes)),
            _ => format!("{:>9}", Bytes(self.stack.bucket.bytes(key))),
        };
        writeln!(self.out, "{time}    {:<6}  {:<22}  {:<16}  {size}", reason.action(), scratch.name, reason.as_str())?;
        if reason.deletes() || reason == Reason::NoEvidence {
            writeln!(self.out, "{:17}{}", "", times_of_day(&verdict.evidence().to_string()))?;
        }
        Ok(())
    }

    async fn conclude(self, needed: BTreeSet<String>) -> Result<(), DemoError> {
        let left: BTreeSet<String> = self.stack.bucket.objects().keys().cloned().collect();
        if let Some(key) = needed.difference(&left).next() {
            return Err(DemoError::Wrong(format!("{key} was needed, and is gone")));
        }
        if let Some(key) = left.difference(&needed).next() {
            return Err(DemoError::Wrong(format!("{key} is garbage, and is still there")));
        }
        let mut records = 0;
        let mut count = |_| {
            records += 1;
            ControlFlow::Continue(())
        };
        self.stack.ledger().history(Timestamp::MIN, Timestamp::MAX, &mut count).await.map_err(FunctionError::from)?;
        let (freed, kept) = (Bytes(self.freed), Bytes(self.stack.bucket.bytes("")));
        writeln!(
            self.out,
            "\nFreed {freed}, with {records} audit records. Kept {kept}: all of `nightly`, and notes.txt."
        )?;
        Ok(writeln!(self.out, "The bucket holds exactly what it should.")?)
    }
}

/// The story is all on one day, so `2026-01-05T09:04:00Z` is just `09:04`.
fn times_of_day(sentence: &str) -> String {
    let shorten = |word: &str| {
        let bare = word.trim_end_matches([',', ';']);
        bare.parse::<Timestamp>()
            .map_or_else(|_| word.into(), |at| format!("{}{}", at.strftime("%H:%M"), &word[bare.len()..]))
    };
    sentence.split(' ').map(shorten).collect::<Vec<String>>().join(" ")
}
