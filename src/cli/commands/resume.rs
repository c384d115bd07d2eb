//! `resume`. It ends one thing, in one write, and nothing that can fail comes after that write.

use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;

use super::pause::{Args, extent};
use crate::cli::exit::Status;
use crate::cli::output::{Render, show};
use crate::domain::controls::{Controls, Pause};
use crate::domain::error::Error;
use crate::domain::liveness::Liveness;
use crate::domain::root_orders::{Ending, OrderSet};
use crate::domain::text::{Bytes, Escaped, count, some_of};
use crate::domain::time::At;
use crate::ledger::Ledger;
use crate::ledger::order::{OrderKind, OrderRecord};
use crate::site::name::SiteName;
use crate::stack::Stack;
use crate::stack::standing::{Found, Standing, surely};

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Ended {
    StackPause,
    Pause,
    Suspension,
}

#[derive(Default, Serialize)]
struct Resumed {
    ended: Option<Ended>,
    /// The pause that has ended.
    was_paused: Option<Pause>,
    /// Signs of another cluster that no longer suspend `orphaned`.
    unknown_writers: u64,
    /// Those that remain.
    holds: u64,
    /// The sites that a pause of their own, or of their roots, still binds.
    still_paused: Vec<SiteName>,
    /// The sites in which `orphaned` is still suspended.
    still_suspended: Vec<SiteName>,
    /// The pause that has ended was the site's own, so its count against the limit starts again.
    #[serde(skip)]
    was_own: bool,
    /// What the next such command would end, in words.
    #[serde(skip)]
    next: Option<(SiteName, String)>,
}

pub async fn run(Args { why, stack: args }: Args) -> Result<Status, Error> {
    let (stack, now) = (Stack::open(&args).await?, Timestamp::now());
    let is_alone = stack.names().len() == 1;
    let site = args.site.clone().or(stack.names().pop().filter(|_| is_alone));
    let names = stack.chosen_ever(args.site.as_ref());
    let mut standing = Standing::read(&stack, &names, now).await?;
    let mut resumed = match (stack.ledger.load::<Controls>().await?.value.stack_pause, &site) {
        (Some(pause), Some(name)) if !is_alone || !stack.names().contains(name) => {
            let fix =
                "run `scratch-reaper resume` without --site, after `pause --site` for each that should stay paused";
            return Err(Error::Failed(format!("the whole stack is paused, since {}: {fix}", At(pause.at))));
        }
        (Some(pause), _) => end_stack_pause(&stack, pause).await?,
        (None, Some(name)) => resume_site(&stack, &mut standing, name, now).await?,
        (None, None) => Resumed::default(),
    };
    for name in &names {
        match standing.all_of(name) {
            Ok(orders) => resumed.note_rest(name, &orders, site.as_ref() == Some(name)),
            Err(error) => tracing::warn!("site {name} deletes nothing while its orders cannot be read: {error}"),
        }
    }
    let detail = extent(args.site.as_ref())
        + match resumed.ended {
            None => ", which was not paused",
            Some(Ended::Suspension) => ": the suspension of `orphaned`",
            Some(Ended::StackPause | Ended::Pause) => "",
        };
    let shown = show(&resumed, args.json);
    why.record(&stack.aws, &stack.ledger, vec![OrderRecord::new(now, OrderKind::Resume, args.site, detail)]).await;
    match shown {
        Err(error) if resumed.ended.is_some() => {
            tracing::error!("{error}; it has resumed all the same: see `scratch-reaper status`");
            Ok(Status::Incomplete)
        }
        shown => shown.map(|()| Status::Done),
    }
}

/// A site's own pause may be for a reason that nobody has looked at, so it stays.
async fn end_stack_pause(stack: &Stack, pause: Pause) -> Result<Resumed, Error> {
    let end = async |controls: &mut Controls| {
        let own = controls.pauses();
        controls.stack_pause.take_if(|stored| *stored == pause);
        controls.set_pauses(own);
        Ok(())
    };
    surely(&stack.ledger, end).await?;
    Ok(Resumed { ended: Some(Ended::StackPause), was_paused: Some(pause), ..Resumed::default() })
}

async fn resume_site(
    stack: &Stack,
    standing: &mut Standing<'_>,
    name: &SiteName,
    now: Timestamp,
) -> Result<Resumed, Error> {
    let mut found = standing.of(name)?;
    if let Some((Found { holder, root, .. }, pause)) = mildest_pause(&found) {
        standing.end(name, holder, &Ending::Pause(pause.clone()), now).await?;
        let was_paused = Some(pause.clone());
        return Ok(Resumed { ended: Some(Ended::Pause), was_paused, was_own: root.is_none(), ..Resumed::default() });
    }

    let ledger = stack.ledger.of_site(name);
    let is_served = !standing.served.roots_of(name).is_empty();
    if let Some(own) = found.first_mut().filter(|_| is_served) {
        // The sweeper may not have copied the newest ones yet.
        let (liveness, controls) = futures::try_join!(ledger.load::<Liveness>(), ledger.load::<Controls>())?;
        let flagged = liveness.value.unlisted_writers(&controls.value);
        own.orders.heard.unknown_writers.extend(flagged.map(|(name, wrote)| (name.into(), wrote)));
    }
    if let Some(Found { holder, orders, .. }) = found.iter().find(|one| !one.orders.heard.unknown_writers.is_empty()) {
        let writers = &orders.heard.unknown_writers;
        // This machine's clock may be behind the one that dated the writes.
        let until = writers.values().copied().fold(now, Timestamp::max);
        standing.end(name, holder, &Ending::Suspension(until), now).await?;
        let unknown_writers = writers.len() as u64;
        return Ok(Resumed { ended: Some(Ended::Suspension), unknown_writers, ..Resumed::default() });
    }

    stack.one(Some(name))?;
    let review = async |controls: &mut Controls| {
        controls.reviewed = Some(now);
        Ok(())
    };
    surely(&ledger, review).await?;
    Ok(Resumed::default())
}

/// So that `pause` and then `resume` leave all as it was, an operator's pause ends before one that the reaper began.
fn mildest_pause(found: &[Found]) -> Option<(&Found, &Pause)> {
    let pauses = found.iter().flat_map(|one| one.orders.pauses.iter().map(move |pause| (one, pause)));
    pauses.min_by_key(|(_, pause)| pause.gravity())
}

fn cause(Pause { at, contradiction, overrun }: &Pause) -> String {
    match (contradiction, overrun) {
        (Some(query), _) => format!("it paused itself at {}, when it found condemned query {query} running", At(*at)),
        (None, Some(overrun)) => format!("it paused itself at {}: {overrun}", At(*at)),
        (None, None) => format!("an operator paused it at {}", At(*at)),
    }
}

impl Resumed {
    fn note_rest(&mut self, name: &SiteName, OrderSet { pauses, holds, heard }: &OrderSet, is_the_subject: bool) {
        self.holds += holds.len() as u64;
        let pause = pauses.iter().min_by_key(|pause| pause.gravity());
        let is_suspended = !heard.unknown_writers.is_empty();
        self.still_paused.extend(pause.map(|_| name.clone()));
        self.still_suspended.extend(is_suspended.then(|| name.clone()));
        let next = match pause {
            Some(pause) => format!("It stays paused, since {}", cause(pause)),
            None if is_suspended => {
                let writers = some_of(heard.unknown_writers.keys().map(|name| Escaped(name)), 3);
                format!("`orphaned` stays suspended, since another cluster seems to share the path ({writers})")
            }
            None => return,
        };
        if is_the_subject {
            self.next = Some((name.clone(), next));
        }
    }

    fn write_ended(&self, out: &mut dyn Write) -> io::Result<()> {
        let word = if self.still_paused.is_empty() { "Resumed." } else { "One pause has ended." };
        match (self.ended, &self.was_paused) {
            (Some(Ended::Suspension), _) => {
                let writers = count(self.unknown_writers, "unknown writer", "unknown writers");
                let outcome = if self.next.is_some() { "One suspension has ended" } else { "`orphaned` applies again" };
                writeln!(out, "{outcome}, despite {writers}. More such writing suspends it anew.")
            }
            (_, None) if self.still_paused.is_empty() => writeln!(out, "The reaper was not paused."),
            (_, None) => writeln!(out, "The reaper was not paused as a whole."),
            (Some(Ended::StackPause), Some(pause)) => {
                writeln!(out, "Resumed. The whole stack's pause began at {}.", At(pause.at))
            }
            (_, Some(Pause { at, overrun: Some(overrun), .. })) => {
                writeln!(out, "{word} The reaper had paused itself at {}: {overrun}.", At(*at))?;
                if !self.was_own {
                    return Ok(());
                }
                let allowed = Bytes(overrun.limit.max(overrun.wanted));
                writeln!(out, "The count starts again: {allowed} more may go today, and then it pauses anew.")
            }
            (_, Some(Pause { at, contradiction: None, .. })) => {
                writeln!(out, "{word} An operator had paused the site at {}.", At(*at))
            }
            (_, Some(Pause { at, contradiction: Some(query), .. })) => writeln!(
                out,
                "{word} The reaper had paused itself at {}, when it found condemned query {query} running.",
                At(*at)
            ),
        }
    }
}

impl Render for Resumed {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_ended(out)?;
        if let Some((_, next)) = &self.next {
            writeln!(out, "{next}.\nFind the cause, and then run this command again to end that too.")?;
        }
        let subject = self.next.as_ref().map(|(name, _)| name);
        for (names, what) in
            [(&self.still_paused, "These stay paused"), (&self.still_suspended, "`orphaned` stays suspended in these")]
        {
            let names = some_of(names.iter().filter(|name| Some(*name) != subject), 10);
            if !names.is_empty() {
                writeln!(out, "{what}, until `scratch-reaper resume --site NAME`: {names}.")?;
            }
        }
        if self.holds > 0 {
            let holds = count(self.holds, "hold stays", "holds stay");
            writeln!(out, "{holds} in force: see `scratch-reaper hold --list`.")?;
        }
        Ok(())
    }
}
