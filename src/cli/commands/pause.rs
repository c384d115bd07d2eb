//! `pause` and `resume`.

use std::io::{self, Write};

use crate::cli::exit::Status;
use crate::cli::flags::reason::OrderArgs;
use crate::cli::output::{Render, show};
use crate::domain::controls::{OrderSet, Pause};
use crate::domain::error::Error;
use crate::domain::text::{Bytes, Escaped, count, some_of};
use crate::domain::time::At;
use crate::site::commands::{Commands, command};
use crate::stack::orders::log;
use crate::stack::orders::pause::{self, Ended, Paused, Resumed};
use crate::stack::root::ledger_of;

pub type Args = OrderArgs;

pub async fn pause(args: Args) -> Result<Status, Error> {
    let located = args.stack.choice.locate().await?;
    let (paused, order) = pause::pause(&located, args.stack.site.as_ref()).await?;
    let shown = show(&paused, args.stack.json);
    log::write(&located.aws, &ledger_of(&located.aws, &located.table), args.why.text(), vec![order]).await;
    shown.map(|()| Status::Done)
}

pub async fn resume(args: Args) -> Result<Status, Error> {
    let stack = args.stack.open().await?;
    let (resumed, order) = pause::resume(&stack, args.stack.site.as_ref()).await?;
    match args.report(&stack, &resumed, order).await {
        Err(error) if resumed.ended.is_some() => {
            tracing::error!("{error}; it has resumed all the same: see {}", command("status"));
            Ok(Status::Incomplete)
        }
        shown => shown,
    }
}

impl Render for Paused {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.changed {
            writeln!(out, "Paused. A sweep in progress stops at its next batch.")?;
        } else {
            writeln!(out, "Already paused, since {}.", At(self.paused.at))?;
        }
        match &self.site {
            Some(site) => writeln!(out, "Nothing of it is deleted until {}.", Commands::of_site(site).quoted("resume")),
            None => writeln!(out, "Nothing is deleted until {}.", command("resume")),
        }
    }
}

impl Render for Resumed {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", what_ended(self))?;
        if let Some(Pause { overrun: Some(overrun), .. }) = self.was_paused.as_ref().filter(|_| self.was_own) {
            let allowed = Bytes(overrun.limit.max(overrun.wanted));
            writeln!(out, "The count starts again: {allowed} more may go today, and then it pauses anew.")?;
        }
        if let Some(next) = what_ends_next(&self.rest) {
            writeln!(out, "{next}.\nFind the cause, and then run this command again to end that too.")?;
        }
        for (names, what) in
            [(&self.still_paused, "These stay paused"), (&self.still_suspended, "`orphaned` stays suspended in these")]
        {
            let names = some_of(names.iter().filter(|name| Some(*name) != self.site.as_ref()), 10);
            if !names.is_empty() {
                writeln!(out, "{what}, until {}: {names}.", command("resume --site NAME"))?;
            }
        }
        if self.holds > 0 {
            let holds = count(self.holds, "hold stays", "holds stay");
            writeln!(out, "{holds} in force: see {}.", command("hold --list"))?;
        }
        Ok(())
    }
}

fn what_ended(resumed: &Resumed) -> String {
    let outcome = if resumed.still_paused.is_empty() { "Resumed." } else { "One pause has ended." };
    match (resumed.ended, &resumed.was_paused) {
        (Some(Ended::Suspension), _) => {
            let writers = count(resumed.unknown_writers, "unknown writer", "unknown writers");
            let has_more = what_ends_next(&resumed.rest).is_some();
            let outcome = if has_more { "One suspension has ended" } else { "`orphaned` applies again" };
            format!("{outcome}, despite {writers}. More such writing suspends it anew.")
        }
        (_, None) if resumed.still_paused.is_empty() => "The reaper was not paused.".into(),
        (_, None) => "The reaper was not paused as a whole.".into(),
        (Some(Ended::StackPause), Some(pause)) => {
            format!("Resumed. The whole stack's pause began at {}.", At(pause.at))
        }
        (_, Some(pause)) => match why_it_paused_itself(pause) {
            Some(why) => format!("{outcome} The reaper had paused itself at {}{why}.", At(pause.at)),
            None => format!("{outcome} An operator had paused the site at {}.", At(pause.at)),
        },
    }
}

fn what_ends_next(rest: &OrderSet) -> Option<String> {
    if let Some(pause) = rest.mildest_pause() {
        return Some(match why_it_paused_itself(pause) {
            Some(why) => format!("It stays paused, since it paused itself at {}{why}", At(pause.at)),
            None => format!("It stays paused, since an operator paused it at {}", At(pause.at)),
        });
    }
    let writers = some_of(rest.heard.unknown_writers.keys().map(|name| Escaped(name)), 3);
    let next = format!("`orphaned` stays suspended, since another cluster seems to share the path ({writers})");
    rest.is_suspended().then_some(next)
}

/// The end of a sentence. `None` for an operator's pause.
fn why_it_paused_itself(pause: &Pause) -> Option<String> {
    match &pause.contradiction {
        Some(query) => Some(format!(", when it found condemned query {query} running")),
        None => pause.overrun.map(|overrun| format!(": {overrun}")),
    }
}
