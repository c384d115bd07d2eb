//! `events enable` and `events disable`: read, merge, show, ask, read again, write.

use std::io::{self, Write};

use serde::Serialize;

use crate::cli::confirm::{Change, Prompt};
use crate::cli::exit::Status;
use crate::cli::flags::stack::StackArgs;
use crate::cli::output::{Render, labelled, show};
use crate::domain::error::Error;
use crate::parallel::{self, AT_ONCE};
use crate::site::commands::command;
use crate::stack::notifications::change::{self, Wish};
use crate::stack::notifications::plan::{Plan, Switch};
use crate::stack::notifications::{Delivery, Notifications};

mod print;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send the buckets' events to the stack, by the route that its Events parameter names
    Enable {
        /// Change nothing, and print the buckets' whole settings for Terraform and CloudFormation
        #[arg(long, conflicts_with = "yes")]
        print: bool,

        /// After a change to Events=notification, leave EventBridge on, even if no other rule uses it
        #[arg(long)]
        keep_eventbridge: bool,

        #[command(flatten)]
        common: CommonArgs,
    },
    /// Remove what `events enable` added, and nothing else. EventBridge stays on while another rule may use it
    Disable {
        /// Leave EventBridge on, even if `events enable` turned it on and no other rule uses it
        #[arg(long)]
        keep_eventbridge: bool,

        #[command(flatten)]
        common: CommonArgs,
    },
}

#[derive(clap::Args)]
pub struct CommonArgs {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,

    #[command(flatten)]
    stack: StackArgs,
}

pub async fn run(command: Command) -> Result<Status, Error> {
    let (Command::Enable { common, keep_eventbridge, .. } | Command::Disable { common, keep_eventbridge }) = &command;
    let args = &common.stack;
    let stack = args.open().await?;
    let (queues, mut buckets) = change::buckets(&stack).await?;
    if let Some(name) = &args.site {
        if matches!(command, Command::Disable { .. }) && stack.names().len() > 1 {
            let why = "a bucket's events serve all its sites: leave --site out, or `pause` that site";
            return Err(Error::Usage(why.into()));
        }
        let roots = stack.roots_of(name).await?;
        buckets.retain(|ours| roots.iter().any(|root| root.bucket() == ours.bucket));
    }
    let route = match command {
        Command::Disable { .. } => None,
        Command::Enable { .. } => Some(Delivery::of(&queues).ok_or_else(no_route)?),
    };
    if let (Command::Enable { print: true, .. }, Some(route)) = (&command, route) {
        let s3 = crate::aws::s3_client(&stack.aws);
        let found =
            parallel::try_all(AT_ONCE, buckets.iter().map(|ours| Notifications::read(&s3, &ours.bucket))).await?;
        let plans = found.into_iter().zip(&buckets).map(|(found, ours)| Plan::enable(found, route, Switch::Kept, ours));
        let plans = plans.collect::<Result<Vec<_>, _>>()?;
        show(&print::Snippets::new(&plans), args.json)?;
        return Ok(Status::Done);
    }

    let wish = Wish::new(&stack, route, *keep_eventbridge).await?;
    let prompt = Prompt { yes: common.yes, json: args.json };
    let (mut plans, mut status) = (Vec::new(), Status::Done);
    for ours in &buckets {
        let plan = match wish.carry_out(ours, |plan| prompt.show_then_ask(plan)).await {
            Ok(plan) => plan,
            // One bucket's trouble holds up no other.
            Err(Error::Failed(why)) if buckets.len() > 1 => {
                tracing::error!("bucket {}: {why}", ours.bucket);
                status = Status::Incomplete;
                continue;
            }
            Err(error) => return Err(error),
        };
        if matches!(plan.switch, Switch::Unknown(_)) {
            status = Status::Incomplete;
        }
        // After the bucket's change, so that a failure can leave EventBridge on but never make another's switch pass for ours.
        if let Err(error) = wish.record(&plan).await {
            tracing::warn!("the table has no record of this, so turn EventBridge on or off by hand later: {error}");
            status = Status::Incomplete;
        }
        plans.push(plan);
    }
    show(&Plans { first: plans.first(), buckets: &plans, status }, args.json)?;
    Ok(status)
}

fn no_route() -> Error {
    let fix = format!(
        "deploy it with Events=eventbridge or Events=notification first, or run {} to stop those that it once turned on",
        command("events disable")
    );
    Error::Failed(format!("the stack has Events=none, so nothing would read them: {fix}"))
}

impl Change for Plan {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let none = if self.changes_nothing() && self.kept.is_empty() { " none" } else { "" };
        writeln!(out, "Notifications of bucket {}:{none}", self.bucket)?;
        for (verb, lines) in [("keep", &self.kept), ("REMOVE", &self.removed), ("ADD", &self.added)] {
            for line in lines {
                writeln!(out, "  {verb:<8}{line}")?;
            }
        }
        self.notes.iter().try_for_each(|note| labelled(out, "", note))
    }

    fn is_empty(&self) -> bool {
        self.changes_nothing()
    }
}

/// The first bucket's fields are also at the top.
#[derive(Serialize)]
struct Plans<'a> {
    #[serde(flatten)]
    first: Option<&'a Plan>,
    buckets: &'a [Plan],
    #[serde(skip)]
    status: Status,
}

impl Render for Plans<'_> {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let outcome = if self.status == Status::Incomplete {
            "Not all buckets are done: mend what is named above, and run this again."
        } else if self.buckets.iter().any(|plan| plan.changed && !plan.added.is_empty()) {
            &format!("Done. S3 can take five minutes to start sending; {} shows whether it has.", command("doctor"))
        } else if self.buckets.iter().any(|plan| plan.changed) {
            "Done."
        } else {
            "Nothing to change."
        };
        labelled(out, "", outcome)
    }
}
