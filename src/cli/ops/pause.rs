//! `pause` and `resume`. They need nothing but the table, so they work on a stack that has never swept.

use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;

use super::deployed::{TableArgs, change_controls, ledger_of};
use crate::cli::exit::{Error, Status};
use crate::cli::output::{Render, count, show};
use crate::domain::controls::Pause;
use crate::domain::liveness::Liveness;
use crate::domain::text::Bytes;
use crate::domain::time::At;
use crate::ledger::Ledger;

#[derive(Serialize)]
struct Paused {
    paused: Pause,
    changed: bool,
}

pub async fn pause(args: TableArgs) -> Result<Status, Error> {
    let (ledger, now) = (ledger_of(&crate::aws::config().await, &args.table), Timestamp::now());
    let ours = Pause { at: now, contradiction: None, overrun: None };
    let before = change_controls(&ledger, now, |controls| {
        controls.pause.get_or_insert(ours.clone());
    });
    let earlier = before.await?.pause;
    show(&Paused { changed: earlier.is_none(), paused: earlier.unwrap_or(ours) }, args.json)?;
    Ok(Status::Done)
}

impl Render for Paused {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        match self.changed {
            true => writeln!(out, "Paused. A sweep in progress stops at its next batch.")?,
            false => writeln!(out, "Already paused, since {}.", At(self.paused.at))?,
        }
        writeln!(out, "Nothing is deleted until `scratch-reaper resume`.")
    }
}

#[derive(Serialize)]
struct Resumed {
    /// The pause that has ended.
    was_paused: Option<Pause>,
    /// Signs of another cluster that no longer suspend `orphaned`.
    unknown_writers: u64,
    /// Those that remain.
    holds: u64,
}

pub async fn resume(args: TableArgs) -> Result<Status, Error> {
    let ledger = ledger_of(&crate::aws::config().await, &args.table);
    let (liveness, now) = (ledger.load::<Liveness>().await?.value, Timestamp::now());
    // This machine's clock may be behind the one that dated the unlisted writers' writes.
    let resumed = liveness.unlisted_writers(&Default::default()).map(|(_, at)| at).max().max(Some(now));
    let before = change_controls(&ledger, now, |controls| {
        controls.end_pause(now);
        controls.resumed = controls.resumed.max(resumed);
    });
    let before = before.await?;
    let unknown_writers = liveness.unlisted_writers(&before).count() as u64;
    show(&Resumed { unknown_writers, holds: before.holds.len() as u64, was_paused: before.pause }, args.json)?;
    Ok(Status::Done)
}

impl Render for Resumed {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        match &self.was_paused {
            None => writeln!(out, "The reaper was not paused.")?,
            Some(Pause { at, overrun: Some(overrun), .. }) => {
                writeln!(out, "Resumed. The reaper had paused itself at {}: {overrun}.", At(*at))?;
                let allowed = Bytes(overrun.limit.max(overrun.wanted));
                writeln!(out, "The count starts again: {allowed} more may go today, and then it pauses anew.")?;
            }
            Some(Pause { at, contradiction: None, .. }) => writeln!(out, "Resumed. The pause began at {}.", At(*at))?,
            Some(Pause { at, contradiction: Some(query), .. }) => writeln!(
                out,
                "Resumed. The reaper had paused itself at {}, when it found condemned query {query} running.",
                At(*at)
            )?,
        }
        if self.unknown_writers > 0 {
            let writers = count(self.unknown_writers, "unknown writer", "unknown writers");
            writeln!(out, "`orphaned` applies again, despite {writers}. More such writing suspends it anew.")?;
        }
        if self.holds > 0 {
            writeln!(out, "{} in force: see `scratch-reaper status`.", count(self.holds, "hold stays", "holds stay"))?;
        }
        Ok(())
    }
}
