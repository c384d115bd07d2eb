//! A change to a bucket's notification settings, as data.

use std::io::{self, Write};

use serde::Serialize;

use super::Delivery;
use super::wiring::{Ours, Wiring};
use crate::cli::exit::Error;
use crate::cli::ops::words::labelled;
use crate::domain::diagnostic::Diagnostic;

pub const OVERLAP: &str = "S3 lets only one notification have the objects created under a prefix, so deploy the stack \
    with Events=eventbridge, or narrow the other notification, or, if it goes to an SNS topic, subscribe the stack's \
    queue to that";

/// Whose the bucket's EventBridge switch is.
pub enum Switch {
    /// With the cause, if it is unknown whether another stack needs it.
    Ours(Option<Diagnostic>),
    /// Ours, but these other stacks get their events through it.
    Needed(Vec<String>),
    /// Ours, but it is to stay on.
    Kept,
    Theirs,
}

impl Switch {
    /// For a stack that no longer needs EventBridge. Returns a note on what it did, if it was on.
    fn let_go(&self, wanted: &mut Wiring) -> Option<String> {
        if !wanted.has_event_bridge() {
            return None;
        }
        wanted.set_event_bridge(!matches!(self, Self::Ours(_)));
        Some(match self {
            Self::Ours(unknown) => format!(
                "`events enable` turned EventBridge on, and turning it off stops its bill, but others may have come \
                 to rely on it since. {}. To leave it on, add --keep-eventbridge.",
                unknown.as_ref().map_or("No other scratch-reaper stack does".into(), |error| {
                    format!("Whether another scratch-reaper stack does is unknown ({error})")
                })
            ),
            Self::Needed(others) => format!(
                "EventBridge stays on, since it brings this bucket's events to {}. Once no stack needs it, run this \
                 again, or turn it off in the bucket's properties.",
                others.iter().map(|name| format!("stack {name}")).collect::<Vec<_>>().join(" and ")
            ),
            Self::Kept => return None,
            Self::Theirs => "EventBridge stays on, since this stack's `events enable` did not turn it on. If nothing \
                             reads it, turn it off in the bucket's properties to stop its bill."
                .into(),
        })
    }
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
    pub found: Wiring,
    #[serde(skip)]
    pub wanted: Wiring,
}

impl Plan {
    pub fn enable(found: Wiring, route: Delivery, switch: &Switch, ours: &Ours) -> Result<Self, Error> {
        let (mut wanted, mut notes) = (found.clone(), Vec::new());
        // By id alone, since an earlier stack of this name had another queue.
        let drop_ours = |wiring: &mut Wiring| wiring.remove_queues(|queue| ours.owns(queue));
        match route {
            Delivery::EventBridge => {
                drop_ours(&mut wanted);
                if !found.has_event_bridge() {
                    wanted.set_event_bridge(true);
                    notes.push(
                        "EventBridge will get every event of the bucket, deletes too, and may charge for them. Rules that are \
                         already there for this bucket will start to fire. The stack keeps only those of its roots."
                            .into(),
                    );
                }
            }
            Delivery::Notification if found.reaches(ours) => {}
            Delivery::Notification => {
                drop_ours(&mut wanted);
                if let Some(other) =
                    wanted.entries().find(|entry| ours.beginnings.iter().any(|one| entry.overlaps(one)))
                {
                    let other = other.describe();
                    return Err(Error::Failed(format!("the notification {other} overlaps the root: {OVERLAP}")));
                }
                wanted.0.queue_configurations.get_or_insert_default().extend(ours.configurations()?);
            }
        }
        if route == Delivery::Notification {
            notes.extend(switch.let_go(&mut wanted));
        }
        Ok(Self::between(&ours.bucket, found, wanted, notes))
    }

    pub fn disable(found: Wiring, switch: &Switch, ours: &Ours) -> Self {
        let (mut wanted, mut notes) = (found.clone(), Vec::new());
        wanted.remove_queues(|queue| ours.owns(queue) && queue.queue_arn() == ours.queue);
        notes.extend(switch.let_go(&mut wanted));
        let by_others = wanted.entries().filter(|entry| entry.target == ours.queue);
        notes.extend(by_others.map(|entry| {
            format!("`{}` sends to the stack's queue, but was made elsewhere: remove it there.", entry.id)
        }));
        Self::between(&ours.bucket, found, wanted, notes)
    }

    fn between(bucket: &str, found: Wiring, wanted: Wiring, notes: Vec<String>) -> Self {
        let (before, after) = (found.lines(), wanted.lines());
        let added = after.iter().filter(|line| !before.contains(line)).cloned().collect();
        let (kept, removed) = before.into_iter().partition(|line| after.contains(line));
        Self { bucket: bucket.into(), added, removed, kept, notes, changed: false, found, wanted }
    }

    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    pub fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let none = if self.is_empty() && self.kept.is_empty() { " none" } else { "" };
        writeln!(out, "Notifications of bucket {}:{none}", self.bucket)?;
        for (verb, lines) in [("keep", &self.kept), ("REMOVE", &self.removed), ("ADD", &self.added)] {
            lines.iter().try_for_each(|line| writeln!(out, "  {verb:<8}{line}"))?;
        }
        self.notes.iter().try_for_each(|note| labelled(out, "", note))
    }
}
