//! Changing a bucket's notifications, and recording whose EventBridge's switch is.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::plan::{OVERLAP, Plan, Switch};
use super::readers::other_rules;
use super::{Delivery, Notifications, Ours};
use crate::aws::{Fault, s3_client};
use crate::domain::diagnostic::Diagnostic;
use crate::domain::error::Error;
use crate::job::journal::Enabled;
use crate::ledger::{Ledger, LedgerError, update};
use crate::site::allowed_roots::AllowedRoots;
use crate::site::name::SiteName;
use crate::site::stored::Queues;
use crate::stack::Stack;

/// Every bucket in which the stack may have a site, so that adding a site needs no new notification.
pub async fn buckets(stack: &Stack) -> Result<(Queues, Vec<Ours>), Error> {
    let (queues, default, allowed_roots) = match &stack.fleet {
        Some((fleet, queues)) => {
            (queues.clone(), fleet.open(&SiteName::default()).and_then(Result::ok), fleet.allowed_roots().clone())
        }
        None => {
            let only = stack.roots_of(&SiteName::default()).await?.swap_remove(0);
            (only.queues, Some(only.site), AllowedRoots::default())
        }
    };
    let own = default.iter().map(|site| (site.scope.root.bucket().unwrap_or_default(), site.scope.root.path()));
    let mut by_bucket: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (bucket, key_prefix) in own.chain(allowed_roots.key_prefixes()) {
        by_bucket.entry(bucket).or_default().push(key_prefix);
    }
    let all = by_bucket.into_iter().map(|(bucket, key_prefixes)| Ours::new(&queues, bucket, key_prefixes)).collect();
    Ok((queues, all))
}

/// How the operator wants the buckets to send their events.
pub struct Wish<'a> {
    stack: &'a Stack,
    /// None to send no events.
    route: Option<Delivery>,
    keeps_event_bridge: bool,
    enabled: Enabled,
}

impl<'a> Wish<'a> {
    pub async fn new(stack: &'a Stack, route: Option<Delivery>, keep_event_bridge: bool) -> Result<Self, Error> {
        // Read first, so that a lack of this right shows before a bucket is touched.
        let enabled = stack.ledger.load::<Enabled>().await?.value;
        let keeps_event_bridge = keep_event_bridge || route == Some(Delivery::EventBridge);
        Ok(Self { stack, route, keeps_event_bridge, enabled })
    }

    async fn plan(&self, ours: &Ours) -> Result<Plan, Error> {
        let is_switched = self.enabled.has_switched(&ours.bucket);
        let may_switch = self.route == Some(Delivery::EventBridge) || (is_switched && !self.keeps_event_bridge);
        let rules = if may_switch { other_rules(&self.stack.aws, ours).await } else { Ok(Vec::new()) };
        // Last, since S3 has no conditional write for these settings.
        let found = Notifications::read(&s3_client(&self.stack.aws), &ours.bucket).await?;
        let switch = match rules {
            _ if !found.has_event_bridge() => Switch::Off { waiting: rules.unwrap_or_default() },
            _ if !is_switched => Switch::Theirs,
            _ if self.keeps_event_bridge => Switch::Kept,
            Ok(rules) if rules.is_empty() => Switch::Unused,
            Ok(rules) => Switch::Needed(rules),
            Err(error) => Switch::Unknown(error),
        };
        match self.route {
            Some(route) => Plan::enable(found, route, switch, ours),
            None => Ok(Plan::disable(found, switch, ours)),
        }
    }

    /// Changes one bucket, if `approve` has accepted just that change.
    pub async fn carry_out(&self, ours: &Ours, approve: impl Fn(&Plan) -> Result<(), Error>) -> Result<Plan, Error> {
        let shown = self.plan(ours).await?;
        approve(&shown)?;
        if shown.changes_nothing() {
            return Ok(shown);
        }
        // A question can stay unanswered for hours, so the settings and the rules are read again.
        let plan = self.plan(ours).await?;
        if (&plan.added, &plan.removed) != (&shown.added, &shown.removed) {
            let why = "the bucket's notifications or EventBridge's rules changed meanwhile, or can no longer be read";
            return Err(Error::Failed(format!("{why}: run this again")));
        }
        // Validating sends a test event to every destination, and fails on any that is broken. Only a new one needs it.
        let present = plan.found.0.queue_configurations();
        let adds_queue = plan.wanted.0.queue_configurations().iter().any(|queue| !present.contains(queue));
        let request = s3_client(&self.stack.aws).put_bucket_notification_configuration().bucket(&ours.bucket);
        let request =
            request.skip_destination_validation(!adds_queue).notification_configuration(plan.wanted.0.clone());
        request.send().await.map_err(|error| refusal(&Fault::of(&error), &ours.bucket))?;
        Ok(Plan { changed: true, ..plan })
    }

    /// Stores when the events began, and whether a later run may turn EventBridge off.
    pub async fn record(&self, plan: &Plan) -> Result<Enabled, LedgerError> {
        let is_ours = match plan.switch {
            Switch::Theirs => false,
            // `disable --keep-eventbridge` hands it over.
            Switch::Kept => self.route.is_some(),
            Switch::Off { .. } | Switch::Unused | Switch::Needed(_) | Switch::Unknown(_) => true,
        };
        let record = async |enabled: &mut Enabled| {
            if self.route.is_none() {
                enabled.at = None;
            } else if plan.changed {
                enabled.at = Some(Timestamp::now());
            }
            enabled.set_switched(&plan.bucket, is_ours && plan.wanted.has_event_bridge());
            Ok(())
        };
        update(&self.stack.ledger, record).await
    }
}

fn refusal(fault: &Fault, bucket: &str) -> Diagnostic {
    let mut refusal = fault.diagnose(&format!("change the notifications of {bucket}"), "s3:PutBucketNotification");
    if fault.is_overlap() {
        refusal.fix = OVERLAP.into();
    } else if fault.is_bad_destination() {
        refusal.fix = "S3 cannot send to one of the destinations, which may be an older one that is gone: mend or \
                       remove that one, or, if it is the stack's queue, let S3 use the stack's KmsKey"
            .into();
    }
    refusal
}
