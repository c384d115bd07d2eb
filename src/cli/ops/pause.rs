//! `pause` and `resume`. They need nothing but the table, so they work on a stack that has never swept.

use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;

use super::choice::{Located, StackArgs};
use super::deployed::{change_controls, ledger_of};
use super::orders::ReasonArg;
use super::stack::{DeployedStack, each};
use super::words::some_of;
use crate::cli::exit::{Error, Status};
use crate::cli::output::{Render, count, show};
use crate::domain::controls::{Controls, Pause};
use crate::domain::liveness::Liveness;
use crate::domain::text::Bytes;
use crate::domain::time::At;
use crate::ledger::Ledger;
use crate::ledger::order::{OrderKind, OrderRecord};
use crate::site::name::SiteName;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    why: ReasonArg,

    #[command(flatten)]
    stack: StackArgs,
}

fn extent(site: Option<&SiteName>) -> String {
    if site.is_some() { "this site" } else { "the whole stack" }.into()
}

#[derive(Serialize)]
struct Paused {
    paused: Pause,
    changed: bool,
    /// `None` for the whole stack.
    site: Option<SiteName>,
}

pub async fn pause(Args { why, stack: args }: Args) -> Result<Status, Error> {
    let ours = Pause { at: Timestamp::now(), contradiction: None, overrun: None };
    let (ledger, aws) = if args.site.is_some() {
        let stack = DeployedStack::open(&args).await?;
        (stack.ledger.of_site(&stack.one(args.site.as_ref())?), stack.aws)
    } else {
        let Located { aws, table } = args.choice.locate().await?;
        (ledger_of(&aws, &table), aws)
    };
    let before = change_controls(&ledger, ours.at, |controls| {
        // The stack's pause is written as `default`'s too, since a sweeper of an earlier release reads only that.
        let is_the_stacks = controls.pause.is_some() && controls.pause == controls.stack_pause;
        controls.pause.take_if(|_| is_the_stacks && args.site.is_some());
        controls.pause.get_or_insert(ours.clone());
        if args.site.is_none() {
            controls.stack_pause.get_or_insert(ours.clone());
        }
    });
    let before = before.await?;
    let earlier = if args.site.is_none() { before.stack_pause } else { before.pause };
    let detail = extent(args.site.as_ref()) + if earlier.is_some() { ", which was paused already" } else { "" };
    let order = OrderRecord::new(ours.at, OrderKind::Pause, args.site.clone(), detail);
    let shown =
        show(&Paused { changed: earlier.is_none(), paused: earlier.unwrap_or(ours), site: args.site }, args.json);
    why.record(&aws, &ledger, vec![order]).await;
    shown.map(|()| Status::Done)
}

impl Render for Paused {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        match self.changed {
            true => writeln!(out, "Paused. A sweep in progress stops at its next batch.")?,
            false => writeln!(out, "Already paused, since {}.", At(self.paused.at))?,
        }
        match &self.site {
            Some(site) => writeln!(out, "Nothing of it is deleted until `scratch-reaper resume --site {site}`."),
            None => writeln!(out, "Nothing is deleted until `scratch-reaper resume`."),
        }
    }
}

#[derive(Default, Serialize)]
struct Resumed {
    /// The pause that has ended.
    was_paused: Option<Pause>,
    /// Signs of another cluster that no longer suspend `orphaned`.
    unknown_writers: u64,
    /// Those that remain.
    holds: u64,
    /// The sites that have a pause of their own.
    still_paused: Vec<SiteName>,
}

pub async fn resume(Args { why, stack: args }: Args) -> Result<Status, Error> {
    let stack = DeployedStack::open(&args).await?;
    let is_alone = stack.names().len() == 1;
    let resumed = if args.site.is_none() && !is_alone {
        resume_stack(&stack).await?
    } else {
        let name = stack.one(args.site.as_ref())?;
        let stack_pause = stack.ledger.load::<Controls>().await?.value.stack_pause;
        if let Some(pause) = stack_pause.as_ref().filter(|_| !is_alone) {
            let fix =
                "run `scratch-reaper resume` without --site, after `pause --site` for each that should stay paused";
            return Err(Error::Failed(format!("the whole stack is paused, since {}: {fix}", At(pause.at))));
        }
        let resumed = resume_site(&stack, &name).await?;
        if stack_pause.is_some() {
            end_stack_pause(&stack).await?;
        }
        Resumed { was_paused: resumed.was_paused.or(stack_pause), ..resumed }
    };
    let detail = extent(args.site.as_ref()) + if resumed.was_paused.is_none() { ", which was not paused" } else { "" };
    let order = OrderRecord::new(Timestamp::now(), OrderKind::Resume, args.site, detail);
    let shown = show(&resumed, args.json);
    why.record(&stack.aws, &stack.ledger, vec![order]).await;
    shown.map(|()| Status::Done)
}

async fn end_stack_pause(stack: &DeployedStack) -> Result<Option<Pause>, Error> {
    let before = change_controls(&stack.ledger, Timestamp::now(), |controls| {
        let ended = controls.stack_pause.take();
        controls.pause.take_if(|own| Some(&*own) == ended.as_ref());
    });
    Ok(before.await?.stack_pause)
}

/// A site's own pause may be for a reason that nobody has looked at, so it stays.
async fn resume_stack(stack: &DeployedStack) -> Result<Resumed, Error> {
    let mut resumed = Resumed { was_paused: end_stack_pause(stack).await?, ..Resumed::default() };
    let names = stack.names();
    let all = each(&names, async |name| stack.ledger.of_site(name).load::<Controls>().await).await;
    for (name, controls) in names.iter().zip(all) {
        let controls = controls?.value;
        resumed.holds += controls.holds.iter().filter(|hold| hold.is_active(Timestamp::now())).count() as u64;
        resumed.still_paused.extend(controls.pause.map(|_| name.clone()));
    }
    Ok(resumed)
}

async fn resume_site(stack: &DeployedStack, name: &SiteName) -> Result<Resumed, Error> {
    let ledger = stack.ledger.of_site(name);
    let (liveness, now) = (ledger.load::<Liveness>().await?.value, Timestamp::now());
    // This machine's clock may be behind the one that dated the unlisted writers' writes.
    let resumed = liveness.unlisted_writers(&Default::default()).map(|(_, at)| at).max().max(Some(now));
    let before = change_controls(&ledger, now, |controls| {
        controls.end_pause(now);
        controls.resumed = controls.resumed.max(resumed);
    });
    let before = before.await?;
    let unknown_writers = liveness.unlisted_writers(&before).count() as u64;
    Ok(Resumed {
        unknown_writers,
        holds: before.holds.len() as u64,
        was_paused: before.pause,
        still_paused: Vec::new(),
    })
}

impl Render for Resumed {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        match &self.was_paused {
            None => writeln!(
                out,
                "The reaper was not paused{}.",
                if self.still_paused.is_empty() { "" } else { " as a whole" }
            )?,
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
        if !self.still_paused.is_empty() {
            let names = some_of(&self.still_paused, 10);
            writeln!(out, "These stay paused, until `scratch-reaper resume --site NAME`: {names}.")?;
        }
        if self.holds > 0 {
            writeln!(out, "{} in force: see `scratch-reaper status`.", count(self.holds, "hold stays", "holds stay"))?;
        }
        Ok(())
    }
}
