//! Whom to tell what. A finding that outlasts its delay opens an alert. Each topic gets one message then, one each day
//! after that, and one when it ends.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::finding::RecordedFinding;
use super::time::{DAY, MINUTE, since};

/// A finding that has a delay may be away for so long, and still be the same trouble.
const LONGEST_BREAK: Duration = Duration::from_secs(6 * MINUTE.as_secs());

/// What is known of one site at this moment.
#[derive(Debug, Clone, Default)]
pub struct SiteFindings {
    /// Those of all its roots.
    pub findings: Vec<RecordedFinding>,
    /// Some could not be read, so the lack of a finding says nothing.
    pub is_partial: bool,
}

/// By site. `None` stands for the stack itself.
pub type StackFindings = BTreeMap<Option<String>, SiteFindings>;

/// It changes only when something begins or ends, so that a lasting trouble costs no write.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Alerts {
    /// By heading.
    alerts: BTreeMap<String, Alert>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Alert {
    site: Option<String>,
    since: Timestamp,
    delay: Duration,
    /// When the delay began.
    first_seen: Timestamp,
    absent_since: Option<Timestamp>,
    is_open: bool,
    /// When each topic last got a message of it.
    told: BTreeMap<String, Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum News<'f> {
    Opened(&'f RecordedFinding),
    StillOpen(&'f RecordedFinding),
    Ended,
}

/// What one topic has yet to be told.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message<'f> {
    pub topic: String,
    /// `etl: census-incomplete`.
    pub heading: String,
    pub site: Option<String>,
    pub since: Timestamp,
    pub news: News<'f>,
}

impl Alert {
    fn new(site: Option<String>, since: Timestamp, delay: Duration, now: Timestamp) -> Self {
        Self { site, since, delay, first_seen: now, absent_since: None, is_open: false, told: BTreeMap::new() }
    }

    fn has_ended(&self, now: Timestamp) -> bool {
        self.absent_since.is_some_and(|absent| since(now, absent) >= self.delay.min(LONGEST_BREAK))
    }
}

/// One finding for each site and kind. Where a site's roots differ, it is one that wakes someone.
fn by_heading(stack: &StackFindings) -> BTreeMap<String, (&Option<String>, &RecordedFinding)> {
    let mut all = BTreeMap::new();
    for (site, SiteFindings { findings, .. }) in stack {
        for finding in findings {
            let heading = site.as_ref().map_or(finding.kind.clone(), |site| format!("{site}: {}", finding.kind));
            let (_, chosen) = all.entry(heading).or_insert((site, finding));
            if chosen.delay.is_none() {
                *chosen = finding;
            }
        }
    }
    all
}

impl Alerts {
    /// Takes in this minute's findings, and returns how many alerts have opened. `topics` are all that the stack has.
    pub fn observe(&mut self, stack: &StackFindings, topics: &[String], now: Timestamp) -> u64 {
        let current = by_heading(stack);
        for (heading, &(site, finding)) in &current {
            if let Some(delay) = finding.delay {
                self.alerts.entry(heading.clone()).or_insert(Alert::new(site.clone(), finding.since, delay, now));
            }
        }
        let is_partial = |site: &Option<String>| stack.get(site).is_some_and(|known| known.is_partial);
        let mut opened = 0;
        for (heading, alert) in &mut self.alerts {
            alert.told.retain(|topic, _| topics.contains(topic));
            // Once told, it ends only with its cause, and not because the cluster has stopped writing for a while.
            let is_present = current.get(heading).is_some_and(|(_, finding)| alert.is_open || finding.delay.is_some());
            if is_present {
                alert.absent_since = None;
                if !alert.is_open && since(now, alert.first_seen) >= alert.delay {
                    alert.is_open = true;
                    opened += 1;
                }
            } else if !is_partial(&alert.site) && !is_partial(&None) {
                alert.absent_since.get_or_insert(now);
            }
        }
        self.forget_ended(now);
        opened
    }

    /// They stay due until they are recorded.
    pub fn messages<'f>(&self, stack: &'f StackFindings, topics: &[String], now: Timestamp) -> Vec<Message<'f>> {
        let (current, mut messages) = (by_heading(stack), Vec::new());
        for (heading, alert) in self.alerts.iter().filter(|(_, alert)| alert.is_open) {
            for topic in topics {
                let news = match (current.get(heading), alert.told.get(topic)) {
                    (Some((_, finding)), None) => News::Opened(finding),
                    (Some((_, finding)), Some(&told)) if since(now, told) >= DAY => News::StillOpen(finding),
                    (None, Some(_)) if alert.has_ended(now) => News::Ended,
                    _ => continue,
                };
                let (topic, heading, site) = (topic.clone(), heading.clone(), alert.site.clone());
                messages.push(Message { topic, heading, site, since: alert.since, news });
            }
        }
        messages
    }

    /// For messages that have been published.
    pub fn record<'m>(&mut self, published: impl IntoIterator<Item = &'m Message<'m>>, now: Timestamp) {
        for Message { topic, heading, news, .. } in published {
            let Some(alert) = self.alerts.get_mut(heading) else { continue };
            if *news == News::Ended {
                alert.told.remove(topic);
            } else {
                alert.told.insert(topic.clone(), now);
            }
        }
        self.forget_ended(now);
    }

    fn forget_ended(&mut self, now: Timestamp) {
        self.alerts.retain(|_, alert| !alert.has_ended(now) || !alert.told.is_empty());
    }
}
