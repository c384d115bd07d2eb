//! A change to a bucket's notification settings, as data.

use std::io::{self, Write};

use serde::Serialize;

use super::Delivery;
use super::wiring::{Ours, Wiring};
use crate::cli::exit::Error;
use crate::cli::ops::words::labelled;

pub const OVERLAP: &str = "S3 lets only one notification have the objects created under a prefix, so deploy the stack \
    with Events=eventbridge, or narrow the other notification, or, if it goes to an SNS topic, subscribe the stack's \
    queue to that";

/// Whose the bucket's EventBridge switch is.
#[derive(Clone, Copy, PartialEq)]
pub enum Switch {
    Ours,
    /// Ours, but the operator wants it left on.
    Kept,
    Theirs,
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
    pub fn enable(bucket: &str, found: Wiring, route: Delivery, ours: &Ours) -> Result<Self, Error> {
        let (mut wanted, mut notes) = (found.clone(), Vec::new());
        // By id alone, since an earlier stack of this name had another queue.
        let drop_ours = |wiring: &mut Wiring| wiring.remove_queues(|queue| queue.id() == Some(&ours.id));
        match route {
            Delivery::EventBridge => {
                drop_ours(&mut wanted);
                if !found.has_event_bridge() {
                    wanted.set_event_bridge(true);
                    notes.push(
                        "EventBridge will get every event of the bucket, and may charge for them. Rules that are \
                         already there for this bucket will start to fire. The stack's rule takes only its root."
                            .into(),
                    );
                }
            }
            Delivery::Notification if found.reaches(ours) => {}
            Delivery::Notification => {
                drop_ours(&mut wanted);
                if let Some(other) = wanted.entries().find(|entry| entry.overlaps(&ours.root)) {
                    let other = other.describe();
                    return Err(Error::Failed(format!("the notification {other} overlaps the root: {OVERLAP}")));
                }
                wanted.0.queue_configurations.get_or_insert_default().push(ours.configuration()?);
            }
        }
        Ok(Self::between(bucket, found, wanted, notes))
    }

    pub fn disable(bucket: &str, found: Wiring, switch: Switch, ours: &Ours) -> Self {
        let (mut wanted, mut notes) = (found.clone(), Vec::new());
        wanted.remove_queues(|queue| queue.id() == Some(&ours.id) && queue.queue_arn() == ours.queue);
        match switch {
            Switch::Ours if found.has_event_bridge() => {
                wanted.set_event_bridge(false);
                notes.push(
                    "`events enable` turned EventBridge on, but others may have come to rely on it since, such as \
                     another stack on this bucket. To leave it on, add --keep-eventbridge."
                        .into(),
                );
            }
            Switch::Theirs if found.has_event_bridge() => {
                notes.push("EventBridge stays on, since this stack's `events enable` did not turn it on.".into());
            }
            _ => {}
        }
        let by_others = wanted.entries().filter(|entry| entry.target == ours.queue);
        notes.extend(by_others.map(|entry| {
            format!("`{}` sends to the stack's queue, but was made elsewhere: remove it there.", entry.id)
        }));
        Self::between(bucket, found, wanted, notes)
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
