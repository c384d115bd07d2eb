//! `events enable` and `events disable`: read, merge, show, ask, read again, write.

use std::collections::BTreeMap;
use std::io::{self, Write};

use aws_config::SdkConfig;
use jiff::Timestamp;
use serde::Serialize;

use self::plan::{Plan, Switch};
use crate::aws::{Fault, s3_client};
use crate::cli::confirm::confirm;
use crate::cli::exit::Status;
use crate::cli::flags::stack::StackArgs;
use crate::cli::output::{self, Render, labelled, show};
use crate::domain::diagnostic::Diagnostic;
use crate::domain::error::Error;
use crate::job::journal::Enabled;
use crate::ledger::{Ledger, update};
use crate::site::allowed_roots::AllowedRoots;
use crate::site::name::SiteName;
use crate::site::stored::Queues;
use crate::stack::Stack;
use crate::stack::notifications::readers::other_rules;
use crate::stack::notifications::{Notifications, Ours};

mod plan;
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

        /// Do not ask
        #[arg(long, short)]
        yes: bool,

        #[command(flatten)]
        stack: StackArgs,
    },
    /// Remove what `events enable` added, and nothing else. EventBridge stays on while another rule may use it
    Disable {
        /// Leave EventBridge on, even if `events enable` turned it on and no other rule uses it
        #[arg(long)]
        keep_eventbridge: bool,

        /// Do not ask
        #[arg(long, short)]
        yes: bool,

        #[command(flatten)]
        stack: StackArgs,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    EventBridge,
    Notification,
}

impl Delivery {
    pub fn of(deployment: &Queues) -> Option<Self> {
        match deployment.events.as_str() {
            "eventbridge" => Some(Self::EventBridge),
            "notification" => Some(Self::Notification),
            _ => None,
        }
    }
}

pub async fn run(command: Command) -> Result<Status, Error> {
    let (Command::Enable { stack: args, yes, keep_eventbridge, .. }
    | Command::Disable { stack: args, yes, keep_eventbridge }) = &command;
    let stack = Stack::open(args).await?;
    let (deployment, mut buckets) = buckets(&stack).await?;
    if let Some(name) = &args.site {
        if matches!(command, Command::Disable { .. }) && stack.names().len() > 1 {
            return Err(Error::Usage(
                "a bucket's events serve all its sites: leave --site out, or `pause` that site".into(),
            ));
        }
        let roots = stack.roots_of(name).await?;
        buckets.retain(|ours| roots.iter().any(|root| root.bucket() == ours.bucket));
    }
    let manner = Manner { yes: *yes, json: args.json };
    let route = match command {
        Command::Disable { .. } => None,
        Command::Enable { .. } => Some(Delivery::of(&deployment).ok_or_else(|| {
            let fix = "deploy it with Events=eventbridge or Events=notification first, or run \
                       `scratch-reaper events disable` to stop those that it once turned on";
            Error::Failed(format!("the stack has Events=none, so nothing would read them: {fix}"))
        })?),
    };
    if let (Command::Enable { print: true, .. }, Some(route)) = (&command, route) {
        let mut plans = Vec::new();
        for ours in &buckets {
            let found = Notifications::read(&s3_client(&stack.aws), &ours.bucket).await?;
            plans.push(Plan::enable(found, route, Switch::Kept, ours)?);
        }
        return show(&print::Snippets::new(&plans), manner.json).map(|()| Status::Done);
    }
    // Read first, so that a lack of this right shows before a bucket is touched.
    let enabled = stack.ledger.load::<Enabled>().await?.value;
    let (mut plans, mut status, is_alone) = (Vec::new(), Status::Done, buckets.len() == 1);
    for ours in &buckets {
        let is_kept = *keep_eventbridge || route == Some(Delivery::EventBridge);
        let is_switched = enabled.has_switched(&ours.bucket);
        let may_switch = route == Some(Delivery::EventBridge) || (is_switched && !is_kept);
        let make = async || {
            let rules = if may_switch { other_rules(&stack.aws, ours).await } else { Ok(Vec::new()) };
            // Last, since S3 has no conditional write for these settings.
            let found = Notifications::read(&s3_client(&stack.aws), &ours.bucket).await?;
            let switch = match rules {
                _ if !found.has_event_bridge() => Switch::Off { waiting: rules.unwrap_or_default() },
                _ if !is_switched => Switch::Theirs,
                _ if is_kept => Switch::Kept,
                Ok(rules) if rules.is_empty() => Switch::Unused,
                Ok(rules) => Switch::Needed(rules),
                Err(error) => Switch::Unknown(error),
            };
            match route {
                Some(route) => Plan::enable(found, route, switch, ours),
                None => Ok(Plan::disable(found, switch, ours)),
            }
        };
        let plan = match carry_out(&stack.aws, &ours.bucket, manner, make).await {
            Ok(plan) => plan,
            // One bucket's trouble holds up no other.
            Err(Error::Failed(why)) if !is_alone => {
                tracing::error!("bucket {}: {why}", ours.bucket);
                status = Status::Incomplete;
                continue;
            }
            Err(error) => return Err(error),
        };
        if matches!(plan.switch, Switch::Unknown(_)) {
            status = Status::Incomplete;
        }
        let is_ours = match plan.switch {
            Switch::Theirs => false,
            // `disable --keep-eventbridge` hands it over.
            Switch::Kept => route.is_some(),
            // While it stays ours, a later run can turn it off.
            Switch::Off { .. } | Switch::Unused | Switch::Needed(_) | Switch::Unknown(_) => true,
        };
        // After the bucket's change, so that a failure can leave EventBridge on but never make another's switch pass for ours.
        let record = async |enabled: &mut Enabled| {
            enabled.at = route.and(plan.changed.then(Timestamp::now).or(enabled.at));
            enabled.set_switched(&ours.bucket, is_ours && plan.wanted.has_event_bridge());
            Ok(())
        };
        if let Err(error) = update(&stack.ledger, record).await {
            tracing::warn!("the table has no record of this, so turn EventBridge on or off by hand later: {error}");
            status = Status::Incomplete;
        }
        plans.push(plan);
    }
    show(&Plans { first: plans.first(), buckets: &plans, is_whole: status == Status::Done }, manner.json)?;
    Ok(status)
}

/// Every bucket in which the stack may have a site, so that adding one needs no new wiring.
async fn buckets(stack: &Stack) -> Result<(Queues, Vec<Ours>), Error> {
    let (deployment, default, bound) = match &stack.fleet {
        Some((fleet, deployment)) => (deployment.clone(), fleet.default.clone(), fleet.bound.clone()),
        None => {
            let only = stack.roots_of(&SiteName::default()).await?.swap_remove(0);
            (only.deployment, Some(only.site), AllowedRoots::default())
        }
    };
    let own = default.iter().map(|site| (site.scope.root.bucket().unwrap_or_default(), site.scope.root.path()));
    let mut by_bucket: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    own.chain(bound.key_prefixes())
        .for_each(|(bucket, key_prefix)| by_bucket.entry(bucket).or_default().push(key_prefix));
    let all =
        by_bucket.into_iter().map(|(bucket, key_prefixes)| Ours::new(&deployment, bucket, key_prefixes)).collect();
    Ok((deployment, all))
}

#[derive(Clone, Copy)]
struct Manner {
    yes: bool,
    json: bool,
}

async fn carry_out(
    aws: &SdkConfig,
    bucket: &str,
    manner: Manner,
    make: impl AsyncFn() -> Result<Plan, Error>,
) -> Result<Plan, Error> {
    let s3 = s3_client(aws);
    let shown = make().await?;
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
    // A question can stay unanswered for hours, so the settings and the rules are read again.
    let plan = make().await?;
    if (&plan.added, &plan.removed) != (&shown.added, &shown.removed) {
        let why = "the bucket's notifications or EventBridge's rules changed meanwhile, or can no longer be read";
        return Err(Error::Failed(format!("{why}: run this again")));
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

/// The first bucket's fields are also at the top.
#[derive(Serialize)]
struct Plans<'a> {
    #[serde(flatten)]
    first: Option<&'a Plan>,
    buckets: &'a [Plan],
    #[serde(skip)]
    is_whole: bool,
}

impl Render for Plans<'_> {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut changed = self.buckets.iter().filter(|plan| plan.changed).peekable();
        let outcome = match (changed.peek().is_some(), changed.all(|plan| plan.added.is_empty())) {
            _ if !self.is_whole => "Not all buckets are done: mend what is named above, and run this again.",
            (false, _) => "Nothing to change.",
            (true, true) => "Done.",
            (true, false) => {
                "Done. S3 can take five minutes to start sending; `scratch-reaper doctor` shows whether it has."
            }
        };
        labelled(out, "", outcome)
    }
}
