//! `pause`. It needs nothing but the table, so it works on a stack that has never swept.

use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;

use crate::cli::exit::Status;
use crate::cli::flags::reason::ReasonArg;
use crate::cli::flags::stack::{Located, StackArgs};
use crate::cli::output::{Render, show};
use crate::domain::controls::{Controls, Pause};
use crate::domain::error::Error;
use crate::domain::time::At;
use crate::ledger::order::{OrderKind, OrderRecord};
use crate::site::name::SiteName;
use crate::stack::Stack;
use crate::stack::root::{change_controls, ledger_of};
use crate::stack::standing::Served;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub why: ReasonArg,

    #[command(flatten)]
    pub stack: StackArgs,
}

pub fn extent(site: Option<&SiteName>) -> String {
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
    let (ledger, aws, earlier) = if args.site.is_some() {
        let stack = Stack::open(&args).await?;
        let name = stack.one(args.site.as_ref())?;
        // An unreadable journal must not prevent a pause. The site's next sweep names its roots too.
        let roots = Served::read(&stack).await.ok().map(|served| served.roots_of(&name));
        let pause = |controls: &mut Controls| {
            if let Some(roots) = &roots {
                controls.serve(roots);
            }
            controls.add_pause(&ours);
        };
        let ledger = stack.ledger.of_site(&name);
        let before = change_controls(&ledger, ours.at, pause).await?;
        (ledger, stack.aws, before.pauses().into_iter().find(|pause| pause.gravity() == ours.gravity()))
    } else {
        let Located { aws, table } = args.choice.locate().await?;
        let pause = |controls: &mut Controls| {
            controls.stack_pause.get_or_insert(ours.clone());
            // The stack's pause is written as `default`'s too, since a sweeper of an earlier release reads only that.
            controls.set_pauses(controls.pauses());
        };
        let ledger = ledger_of(&aws, &table);
        let before = change_controls(&ledger, ours.at, pause).await?;
        (ledger, aws, before.stack_pause)
    };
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
