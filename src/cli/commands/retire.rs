//! `retire`.

use std::io::{self, Write};

use crate::cli::exit::Status;
use crate::cli::flags::reason::OrderArgs;
use crate::cli::output::Render;
use crate::domain::error::Error;
use crate::domain::text::{Escaped, count, some_of};
use crate::stack::orders::retire::{Retired, retire};

#[derive(clap::Args)]
pub struct Args {
    /// A coordinator's host, address, URL or id, or the name of a heartbeat that cannot be read, as `status` shows it
    name: String,

    /// Retire it although something answers at its address, without saying who it is
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    order: OrderArgs,
}

pub async fn run(args: Args) -> Result<Status, Error> {
    let stack = args.order.stack.open().await?;
    let (retired, order) = retire(&stack, args.order.stack.site.as_ref(), &args.name, args.force).await?;
    args.order.report(&stack, &retired, order).await
}

impl Render for Retired {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let names = some_of(self.retired.iter().map(|name| Escaped(name)), 10);
        writeln!(out, "Retired {names}. A new sign of life undoes that.")?;
        if self.running_queries > 0 {
            let queries = count(self.running_queries, "query", "queries");
            let when = "once all has been quiet for the query grace";
            writeln!(out, "It last listed {queries}, whose scratch can go {when}.")?;
        }
        if self.census_gaps.is_empty() {
            return writeln!(out, "The census is complete without it.");
        }
        let gaps = some_of(self.census_gaps.iter().map(|gap| Escaped(gap)), 3);
        writeln!(out, "The census is still incomplete: {gaps}")
    }
}
