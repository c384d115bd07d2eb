//! A change to a bucket's notification settings, as data.

use serde::Serialize;

use super::{Delivery, Notifications, Ours, cost};
use crate::domain::diagnostic::Diagnostic;
use crate::domain::error::Error;
use crate::domain::text::some_of;

pub const OVERLAP: &str = "S3 lets only one notification have the objects created under a prefix, so deploy the stack \
    with Events=eventbridge, or narrow the other notification, or, if it goes to an SNS topic, subscribe the stack's \
    queue to that";

const BY_HAND: &str = "turn it off in the S3 console, under the bucket's Properties and Amazon EventBridge";

/// The bucket's EventBridge switch. It is ours if this stack's `events enable` turned it on.
pub enum Switch {
    /// With the other rules that are known to match the bucket's events.
    Off {
        waiting: Vec<String>,
    },
    /// Ours, and no other rule uses it.
    Unused,
    /// Ours, but these other rules may use it.
    Needed(Vec<String>),
    /// Ours, but the rules cannot be read.
    Unknown(Diagnostic),
    /// Ours, but it is to stay on.
    Kept,
    Theirs,
}

impl Switch {
    /// For a stack that needs EventBridge. Returns a note, if it was off.
    fn take(&self, wanted: &mut Notifications) -> Option<String> {
        let Self::Off { waiting } = self else { return None };
        wanted.set_event_bridge(true);
        let names = if waiting.is_empty() { String::new() } else { format!(": {}", rule_names(waiting)) };
        Some(format!(
            "EventBridge will get every event of the bucket, so rules that are already there for this bucket will \
             start to fire{names}. The stack keeps only the events of its roots."
        ))
    }

    /// For a stack that no longer needs EventBridge. Returns a note on what it did, if it was on.
    fn let_go(&self, wanted: &mut Notifications) -> Option<String> {
        Some(match self {
            Self::Off { .. } | Self::Kept => return None,
            Self::Unused => {
                wanted.set_event_bridge(false);
                "`events enable` turned EventBridge on, and no other rule matches this bucket's events. Turning it \
                 off stops its bill. To leave it on, add --keep-eventbridge."
                    .into()
            }
            Self::Needed(rules) => format!(
                "EventBridge stays on, since it may bring this bucket's events to {}. Once no rule needs them, run \
                 this again, or {BY_HAND}.",
                rule_names(rules)
            ),
            Self::Unknown(error) => format!(
                "EventBridge stays on, since another rule may use it: {error}. Then run this again. Or look for this \
                 bucket in `aws events list-rules`, and if no rule needs its events, {BY_HAND}."
            ),
            Self::Theirs => format!(
                "EventBridge stays on, since this stack's `events enable` did not turn it on. If nothing reads it, \
                 {BY_HAND}. That stops its bill."
            ),
        })
    }
}

fn rule_names(rules: &[String]) -> String {
    some_of(rules.iter().map(|name| format!("rule `{name}`")), 5)
}

#[derive(Serialize)]
pub struct Plan {
    pub bucket: String,
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub kept: Vec<String>,
    pub notes: Vec<String>,
    /// It has been written.
    pub changed: bool,
    #[serde(skip)]
    pub found: Notifications,
    #[serde(skip)]
    pub wanted: Notifications,
    #[serde(skip)]
    pub switch: Switch,
}

impl Plan {
    pub fn enable(found: Notifications, route: Delivery, switch: Switch, ours: &Ours) -> Result<Self, Error> {
        let (mut wanted, mut notes) = (found.clone(), vec![cost::of_route(route.name())]);
        let drop_ours = |notifications: &mut Notifications| notifications.remove_queues(|queue| ours.owns(queue));
        match route {
            Delivery::EventBridge => {
                drop_ours(&mut wanted);
                notes.extend(switch.take(&mut wanted));
            }
            Delivery::Notification if found.reaches(ours) => {}
            Delivery::Notification => {
                drop_ours(&mut wanted);
                if let Some(other) =
                    wanted.entries().find(|entry| ours.key_prefixes.iter().any(|one| entry.overlaps(one)))
                {
                    let other = other.describe();
                    return Err(Error::Failed(format!("the notification {other} overlaps the root: {OVERLAP}")));
                }
                for entry in wanted.entries().filter(|entry| entry.target == ours.queue) {
                    let misspelling = ours.key_prefixes.iter().find_map(|root| entry.misspelling(root));
                    notes
                        .extend(misspelling.map(|why| format!("Remove one that was made elsewhere: {}.", why.subject)));
                }
                let added = ours.configurations(&wanted)?;
                wanted.0.queue_configurations.get_or_insert_default().extend(added);
            }
        }
        if route == Delivery::Notification {
            notes.extend(switch.let_go(&mut wanted));
        }
        Ok(Self::between(&ours.bucket, found, wanted, switch, notes))
    }

    pub fn disable(found: Notifications, switch: Switch, ours: &Ours) -> Self {
        let (mut wanted, mut notes) = (found.clone(), Vec::new());
        wanted.remove_queues(|queue| ours.owns(queue) && queue.queue_arn() == ours.queue);
        notes.extend(switch.let_go(&mut wanted));
        let by_others = wanted.entries().filter(|entry| entry.target == ours.queue);
        notes.extend(by_others.map(|entry| {
            format!("`{}` sends to the stack's queue, but was made elsewhere: remove it there.", entry.id)
        }));
        Self::between(&ours.bucket, found, wanted, switch, notes)
    }

    fn between(bucket: &str, found: Notifications, wanted: Notifications, switch: Switch, notes: Vec<String>) -> Self {
        let (before, after) = (found.lines(), wanted.lines());
        let added = after.iter().filter(|line| !before.contains(line)).cloned().collect();
        let (kept, removed) = before.into_iter().partition(|line| after.contains(line));
        Self { bucket: bucket.into(), added, removed, kept, notes, changed: false, found, wanted, switch }
    }

    pub fn changes_nothing(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }
}
