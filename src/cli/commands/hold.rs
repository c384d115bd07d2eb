//! `hold` and `release`.

use std::io::{self, Write};
use std::time::Duration;

use jiff::Timestamp;

use crate::cli::exit::Status;
use crate::cli::flags::reason::OrderArgs;
use crate::cli::flags::when::{self, When};
use crate::cli::output::{Render, show, table};
use crate::cli::progress::reading;
use crate::domain::controls::Hold;
use crate::domain::error::Error;
use crate::domain::text::{Escaped, prefixes, quoted, some_of};
use crate::domain::time::{At, after, parse_duration};
use crate::stack::orders::hold::{self, Held, HoldRequest, Holds, ListedHold, Released};

#[derive(clap::Args)]
pub struct HoldArgs {
    /// A query id, a host, or a key, which stands for its query
    #[arg(required_unless_present = "list")]
    target: Option<String>,

    /// Show every hold that is in force, also on roots that no site has any more
    #[arg(long, conflicts_with_all = ["target", "host", "duration", "until", "reason"])]
    list: bool,

    /// Take the target as a host's name, even if the stack has not seen that host
    #[arg(long)]
    host: bool,

    /// End the hold after this long, such as 2h or 7d
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration, conflicts_with = "until")]
    duration: Option<Duration>,

    /// End the hold at this time (UTC, unless it has an offset), or at the end of this day
    #[arg(long, value_name = "TIME", value_parser = when::future)]
    until: Option<When>,

    #[command(flatten)]
    order: OrderArgs,
}

#[derive(clap::Args)]
pub struct ReleaseArgs {
    /// The query or host that is held
    target: String,

    #[command(flatten)]
    order: OrderArgs,
}

pub async fn hold(args: HoldArgs) -> Result<Status, Error> {
    let (site, now) = (args.order.stack.site.as_ref(), Timestamp::now());
    let until = args.until.map(|when| when.last).or(args.duration.map(|duration| after(now, duration)));
    if let Some(until) = until.filter(|&until| until <= now) {
        return Err(Error::Usage(format!("{} has passed, so nothing would be held: give a later time", At(until))));
    }
    let stack = args.order.stack.open().await?;
    let Some(word) = args.target.as_deref().filter(|_| !args.list) else {
        let holds = reading(hold::list(&stack, site, now)).await?;
        show(&holds, args.order.stack.json)?;
        return Ok(Status::of(holds.is_whole));
    };
    let (held, order) = reading(hold::hold(&stack, HoldRequest { site, word, is_host: args.host, until }, now)).await?;
    args.order.report(&stack, &held, order).await
}

pub async fn release(args: ReleaseArgs) -> Result<Status, Error> {
    let stack = args.order.stack.open().await?;
    let (released, order) = reading(hold::release(&stack, args.order.stack.site.as_ref(), &args.target)).await?;
    args.order.report(&stack, &released, order).await
}

impl Render for Held {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let target = &self.hold.target;
        let until = |hold: &Hold| hold.until.map_or("it is released".into(), |until| At(until).to_string());
        writeln!(out, "Holding {target}{} until {}.", self.site.mention(" of site "), until(&self.hold))?;
        if let Some(replaced) = &self.replaced {
            writeln!(out, "This replaces a hold until {}.", until(replaced))?;
        }
        if let Some(inherited) = &self.inherited {
            writeln!(out, "An earlier hold that came with the root stays too, until {}.", until(inherited))?;
        }
        match self.prefixes {
            0 => writeln!(out, "None of its scratch is known now: check the name, if you expected some.")?,
            number => writeln!(out, "It covers {} now, and any that come later.", prefixes(number))?,
        }
        writeln!(out, "To end it: {}", self.commands.line(&format!("release {}", quoted(target.name()))))
    }
}

impl Render for Holds {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.holds.is_empty() {
            return writeln!(out, "Nothing is held.");
        }
        let row = |ListedHold { site, roots, hold }: &ListedHold| {
            let until = hold.until.map_or("released".into(), |until| At(until).to_string());
            vec![site.to_string(), hold.target.to_string(), until, some_of(roots.iter().map(|root| Escaped(root)), 2)]
        };
        table(out, &["SITE", "HOLD", "UNTIL", "ROOTS"], self.holds.iter().map(row))
    }
}

impl Render for Released {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (target, site) = (&self.released.target, self.site.mention(" of site "));
        writeln!(out, "Released {target}{site}. The rules apply to it again from the next sweep.")
    }
}
