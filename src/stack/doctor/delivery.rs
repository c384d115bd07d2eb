//! The way of an event, from the bucket to the table.

use aws_config::SdkConfig;
use aws_sdk_sqs::types::QueueAttributeName;
use jiff::Timestamp;

use super::check::{Check, CheckName};
use super::shared::Shared;
use crate::aws::Fault;
use crate::domain::finding::Grade;
use crate::domain::prefix::Root;
use crate::domain::text::{count, quoted};
use crate::domain::time::{Age, DAY, MINUTE, after, ago, since};
use crate::job::journal::Enabled;
use crate::ledger::Ledger;
use crate::site::commands::command;
use crate::site::stored::Queues;
use crate::stack::notifications::{Delivery, Notification, Notifications, Ours};
use crate::stack::root::StackRoot;

pub const ON: CheckName = CheckName("events-on");
const ARRIVING: CheckName = CheckName("events-arriving");
const DEAD_LETTERS: CheckName = CheckName("dead-letters");

/// Before deploying: which routes are open.
pub async fn routes(shared: &Shared, root: &Root) -> Check {
    let name = CheckName("events");
    match shared.notifications(root).await {
        Err(error) => name.error(Grade::Warn, error),
        Ok(notifications) => match notifications.entries().find(|entry| entry.overlaps(root.path())) {
            Some(other) => {
                name.ok(format!("use Events=eventbridge, since the notification `{}` overlaps the root", other.id))
            }
            None => name.ok("either route will do, and Events=notification costs less"),
        },
    }
}

/// Whether the bucket sends its events, whether they arrive, and whether some are billed for nothing.
pub async fn inspect(shared: &Shared, stack: &StackRoot) -> Vec<Check> {
    // If the record cannot be read, every missed event counts.
    let load = async || stack.ledger.load::<Enabled>().await.map(|stored| stored.value).unwrap_or_default();
    let enabled = shared.enabled.get_or_init(load).await;
    let (route, bucket) = (Delivery::of(&stack.queues), stack.bucket());
    let may_be_billed = enabled.has_switched(bucket) && !matches!(route, Some(Delivery::EventBridge));
    let words = if route.is_some() { "events enable" } else { "events disable" };
    let mut notifications = None;
    if route.is_some() || may_be_billed {
        notifications = Some(shared.notifications(&stack.site.scope.root).await);
    }
    let mut checks = match (route, &notifications) {
        (Some(route), Some(Ok(found))) => vec![switched_on(stack, route, found), arriving(stack, enabled)],
        (Some(_), Some(Err(error))) => vec![ON.error(Grade::Warn, error.clone()), arriving(stack, enabled)],
        _ => {
            let interval = Age(stack.journal.scan_interval(&stack.site));
            let found = format!("the stack has Events=none, and finds scratch by a scan every {interval}");
            vec![ON.ok(found), ARRIVING.ok("none is expected")]
        }
    };
    if may_be_billed && matches!(&notifications, Some(Ok(found)) if found.has_event_bridge()) {
        checks.push(CheckName("events-bill").warn(
            format!("{bucket} still sends every event to EventBridge, which this stack turned on and no longer reads"),
            format!("unless something else reads them, run {}", command(words)),
        ));
    }
    checks
}

fn switched_on(stack: &StackRoot, route: Delivery, notifications: &Notifications) -> Check {
    let root = stack.site.scope.root.path();
    let (ours, fix) = (Ours::new(&stack.queues, stack.bucket(), [root]), format!("run {}", command("events enable")));
    let topic = notifications.entries().find(|entry| entry.target.contains(":sns:") && entry.covers(root));
    match (route, topic) {
        (Delivery::EventBridge, _) if notifications.has_event_bridge() => {
            ON.ok("the bucket sends its events to EventBridge")
        }
        _ if notifications.reaches(&ours) => ON.ok("the bucket sends the root's events to the stack's queue"),
        (Delivery::EventBridge, _) => ON.fail("the bucket sends no events to EventBridge", fix),
        (Delivery::Notification, Some(topic)) => {
            ON.unknown(format!("the root's events go to {}, to which the stack's queue must subscribe", topic.target))
        }
        (Delivery::Notification, None) => {
            let may_lead_here = |entry: &Notification| entry.target == ours.queue || entry.target.contains(":sns:");
            match notifications.entries().filter(may_lead_here).find_map(|entry| entry.misspelling(root)) {
                Some(why) => ON.fail(why.subject, format!("{}, or {fix}", why.fix)),
                None => ON.fail("no notification sends the whole root to the stack's queue", fix),
            }
        }
    }
}

fn arriving(stack: &StackRoot, enabled: &Enabled) -> Check {
    let (journal, now) = (&stack.journal, Timestamp::now());
    // S3 takes some minutes to act on new settings.
    let is_owed = |write: &Timestamp| Some(*write) > enabled.at.map(|at| after(at, 5 * MINUTE));
    let fix =
        "if events are on, look at the stack's queue and EventBridge rule, and read the log of its IngestFunction";
    let found = |write| format!("only a scan found what was written {}", ago(now, write));
    match (journal.last_missed_event.filter(is_owed), journal.last_event) {
        (Some(missed), last) if Some(missed) > last => {
            ARRIVING.fail(found(missed) + ", and no event has come since", fix)
        }
        (Some(missed), _) if since(now, missed) < DAY => ARRIVING.warn(found(missed) + ", though others came", fix),
        (_, Some(last)) => ARRIVING.ok(format!("the last new prefix came by event {}", ago(now, last))),
        (_, None) => {
            ARRIVING.unknown("none has come yet, and no scan has found one missing; wait for a query to spill")
        }
    }
}

/// The events that wait in the queue, or that the ingest function has taken and not yet recorded.
pub async fn queued(aws: &SdkConfig, queues: &Queues) -> Option<u64> {
    let request = aws_sdk_sqs::Client::new(aws).get_queue_attributes().queue_url(queues.queue_url.as_ref()?);
    let request = request
        .attribute_names(QueueAttributeName::ApproximateNumberOfMessages)
        .attribute_names(QueueAttributeName::ApproximateNumberOfMessagesNotVisible);
    request.send().await.ok()?.attributes?.values().map(|number| number.parse::<u64>().ok()).sum()
}

pub async fn dead_letters(aws: &SdkConfig, queues: &Queues) -> Check {
    let Some(url) = &queues.dead_letter_url else {
        return DEAD_LETTERS.unknown("the stack has not recorded a dead-letter queue");
    };
    let name = QueueAttributeName::ApproximateNumberOfMessages;
    let request = aws_sdk_sqs::Client::new(aws).get_queue_attributes().queue_url(url).attribute_names(name.clone());
    let number = match request.send().await {
        Ok(answer) => answer.attributes().and_then(|all| all.get(&name)?.parse::<u64>().ok()),
        Err(error) if error.as_service_error().is_some_and(|error| error.is_queue_does_not_exist()) => {
            return DEAD_LETTERS.fail(format!("{url} does not exist"), "if the stack was not removed, deploy it again");
        }
        Err(error) => {
            let error = Fault::of(&error).diagnose("look at the dead-letter queue", "sqs:GetQueueAttributes");
            return DEAD_LETTERS.error(Grade::Warn, error);
        }
    };
    match number {
        None => DEAD_LETTERS.unknown("the queue did not say how many it holds"),
        Some(0) => DEAD_LETTERS.ok("none"),
        Some(number) => DEAD_LETTERS.fail(
            format!("{} could not be recorded; a scan finds their scratch", count(number, "event", "events")),
            format!("read why in the log of IngestFunction, then `aws sqs purge-queue --queue-url {}`", quoted(url)),
        ),
    }
}
