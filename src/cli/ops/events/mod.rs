//! `events enable` and `events disable`: read, merge, show, ask, read again, write.

use std::io::{self, IsTerminal, Write};

use jiff::Timestamp;

use self::plan::{Plan, Switch};
use self::wiring::{Ours, Wiring};
use super::deployed::{Deployed, TableArgs};
use super::words::labelled;
use crate::aws::stacks::{self, StackSummary};
use crate::aws::{Fault, s3_client};
use crate::cli::exit::{Error, Status};
use crate::cli::output::{self, Render, show};
use crate::domain::diagnostic::Diagnostic;
use crate::job::journal::Enabled;
use crate::job::stored_site::Deployment;
use crate::ledger::{Ledger, update};

mod plan;
mod print;
pub mod wiring;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send the bucket's events to the stack, by the route that its Events parameter names
    Enable {
        /// Change nothing, and print the settings for Terraform and CloudFormation
        #[arg(long, conflicts_with = "yes")]
        print: bool,
        /// After a change to Events=notification, leave EventBridge on, even if this command once turned it on
        #[arg(long)]
        keep_eventbridge: bool,

        /// Do not ask
        #[arg(long, short)]
        yes: bool,

        #[command(flatten)]
        stack: TableArgs,
    },
    /// Remove what `events enable` added, and nothing else
    Disable {
        /// Leave EventBridge on, even if `events enable` turned it on
        #[arg(long)]
        keep_eventbridge: bool,

        /// Do not ask
        #[arg(long, short)]
        yes: bool,

        #[command(flatten)]
        stack: TableArgs,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    EventBridge,
    Notification,
}

impl Delivery {
    pub fn of(deployment: &Deployment) -> Option<Self> {
        match deployment.events.as_str() {
            "eventbridge" => Some(Self::EventBridge),
            "notification" => Some(Self::Notification),
            _ => None,
        }
    }
}

pub async fn run(command: Command) -> Result<Status, Error> {
    let (Command::Enable { stack: args, yes, .. } | Command::Disable { stack: args, yes, .. }) = &command;
    let stack = Deployed::open(&args.table).await?;
    let (bucket, ours) = (stack.bucket(), Ours::of(&stack.site, &stack.deployment));
    let manner = Manner { yes: *yes, json: args.json };
    match command {
        Command::Enable { print, keep_eventbridge, .. } => {
            let route = Delivery::of(&stack.deployment).ok_or_else(|| {
                let fix = "deploy it with Events=eventbridge or Events=notification first, or run \
                           `scratch-reaper events disable` to stop those that it once turned on";
                Error::Failed(format!("the stack has Events=none, so nothing would read them: {fix}"))
            })?;
            if print {
                return show(&print::Snippets::new(route, bucket, &ours), manner.json).map(|()| Status::Done);
            }
            // Read first, so that a lack of this right shows before the bucket is touched.
            let switch = switch(&stack, keep_eventbridge || route == Delivery::EventBridge).await?;
            let plan = carry_out(&stack, manner, |found| Plan::enable(bucket, found, route, &switch, &ours)).await?;
            let turned_on = plan.wanted.has_event_bridge() && !plan.found.has_event_bridge();
            record(&stack, &plan, manner, |enabled| {
                enabled.at = plan.changed.then(Timestamp::now).or(enabled.at);
                enabled.event_bridge.take_if(|_| !plan.wanted.has_event_bridge());
                enabled.event_bridge = turned_on.then(|| bucket.into()).or(enabled.event_bridge.take());
            })
            .await
        }
        Command::Disable { keep_eventbridge, .. } => {
            let switch = switch(&stack, keep_eventbridge).await?;
            let plan = carry_out(&stack, manner, |found| Ok(Plan::disable(bucket, found, &switch, &ours))).await?;
            record(&stack, &plan, manner, |enabled| {
                enabled.at = None;
                // The switch stays ours while another stack needs it, so that this command can turn it off later.
                enabled.event_bridge.take_if(|_| !matches!(switch, Switch::Needed(_)));
            })
            .await
        }
    }
}

async fn switch(stack: &Deployed, is_kept: bool) -> Result<Switch, Error> {
    if stack.ledger.load::<Enabled>().await?.value.event_bridge.as_deref() != Some(stack.bucket()) {
        return Ok(Switch::Theirs);
    }
    if is_kept {
        return Ok(Switch::Kept);
    }
    let needs_it = |other: &StackSummary| {
        other.name != stack.deployment.name
            && other.parameter("Events") == "eventbridge"
            && other.parameter("ScratchBucket") == stack.bucket()
    };
    Ok(match stacks::all(&stack.aws).await {
        Err(error) => Switch::Ours(Some(error)),
        Ok(all) => match all.into_iter().filter(needs_it).map(|other| other.name).collect::<Vec<_>>() {
            none if none.is_empty() => Switch::Ours(None),
            others => Switch::Needed(others),
        },
    })
}

#[derive(Clone, Copy)]
struct Manner {
    yes: bool,
    json: bool,
}

async fn carry_out(
    stack: &Deployed,
    manner: Manner,
    make: impl Fn(Wiring) -> Result<Plan, Error>,
) -> Result<Plan, Error> {
    let (s3, bucket) = (s3_client(&stack.aws), stack.bucket());
    let shown = make(Wiring::read(&s3, bucket).await?)?;
    match manner.json {
        true => shown.describe(&mut io::stderr()).unwrap_or_default(),
        false => output::print(|out| shown.describe(out))?,
    }
    if shown.is_empty() {
        return Ok(shown);
    }
    if !manner.yes {
        confirm()?;
    }
    // S3 has no conditional write for these settings, and a question can stay unanswered for hours.
    let plan = make(Wiring::read(&s3, bucket).await?)?;
    if (&plan.added, &plan.removed) != (&shown.added, &shown.removed) {
        return Err(Error::Failed("someone changed the bucket's notifications meanwhile: run this again".into()));
    }
    // Validating sends a test event to every destination, and fails on any that is broken. Only a new one needs it.
    let adds_queue =
        plan.wanted.0.queue_configurations().iter().any(|q| !plan.found.0.queue_configurations().contains(q));
    let request = s3.put_bucket_notification_configuration().bucket(bucket).skip_destination_validation(!adds_queue);
    let sent = request.notification_configuration(plan.wanted.0.clone()).send().await;
    sent.map_err(|error| refusal(&Fault::of(&error), bucket))?;
    Ok(Plan { changed: true, ..plan })
}

fn refusal(fault: &Fault, bucket: &str) -> Diagnostic {
    let mut refusal = fault.diagnose(&format!("change the notifications of {bucket}"), "s3:PutBucketNotification");
    if fault.is_overlap() {
        refusal.fix = plan::OVERLAP.into();
    } else if fault.is_bad_destination() {
        refusal.fix = "S3 cannot send to one of the destinations, which may be an older one that is gone: mend or \
                       remove that one, or, if it is the stack's queue, let S3 use the stack's KmsKey"
            .into();
    }
    refusal
}

fn confirm() -> Result<(), Error> {
    if !io::stdin().is_terminal() {
        return Err(Error::Usage("nothing was changed, since there is no terminal to ask on: add --yes".into()));
    }
    let mut answer = String::new();
    let asked = write!(io::stderr(), "Make this change? [y/N] ").and_then(|()| io::stdin().read_line(&mut answer));
    match asked.is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        true => Ok(()),
        false => Err(Error::Failed("nothing was changed, as you asked".into())),
    }
}

/// After the bucket's change, so that a failure can leave EventBridge on but never make another's switch pass for ours.
async fn record(stack: &Deployed, plan: &Plan, manner: Manner, change: impl Fn(&mut Enabled)) -> Result<Status, Error> {
    let recorded = update(&stack.ledger, async |enabled: &mut Enabled| {
        change(enabled);
        Ok(())
    });
    let recorded = recorded.await;
    show(plan, manner.json)?;
    Ok(recorded.map_or_else(
        |error| {
            tracing::warn!("the table has no record of this, so turn EventBridge on or off by hand later: {error}");
            Status::Incomplete
        },
        |_| Status::Done,
    ))
}

impl Render for Plan {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let outcome = match (self.changed, self.added.is_empty()) {
            (false, _) => "Nothing to change.",
            (true, true) => "Done.",
            (true, false) => {
                "Done. S3 can take five minutes to start sending; `scratch-reaper doctor` shows whether it has."
            }
        };
        labelled(out, "", outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_refusals_of_s3_are_explained() {
        let explained = |message| refusal(&Fault::inside_answer("InvalidArgument", message), "overlap").fix;
        assert_eq!(explained("Configurations overlap."), plan::OVERLAP);
        assert_eq!(explained("Configuration is ambiguously defined."), plan::OVERLAP);
        assert_ne!(explained("The queue's ARN is malformed."), plan::OVERLAP);
        assert!(explained("Unable to validate the following destination configurations").contains("KmsKey"));
    }
}
