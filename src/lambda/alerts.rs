//! The scheduled sweep's watch over all sites: it reads what their last sweeps found, and publishes what is new.

use std::time::Duration;

use aws_sdk_sns::Client;
use jiff::Timestamp;
use tracing::{error, info};

use super::functions::{FunctionError, Functions, log_finding};
use crate::aws::{Fault, in_region_of, with_deadline};
use crate::domain::alert::{Alerts, Message, News, SiteFindings, StackFindings};
use crate::domain::diagnostic::Diagnostic;
use crate::domain::finding::{FOLLOW_MESSAGE, FindingKind, Findings, Grade, summarize};
use crate::domain::text::Escaped;
use crate::domain::time::{Age, after, since};
use crate::job::findings::{of_schedule, of_unopened};
use crate::job::journal::Journal;
use crate::ledger::dynamo::DynamoLedger;
use crate::ledger::{Ledger, LedgerError, Stored};
use crate::parallel::{self, AT_ONCE};
use crate::site::fleet::Fleet;
use crate::site::name::SiteName;
use crate::site::unclaimed;

/// For one message, and for starting more of them. The rest are left to the next minute.
const TIME_TO_PUBLISH: Duration = Duration::from_secs(10);
/// SNS takes fewer than 100 characters.
const LONGEST_SUBJECT: usize = 99;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Watch {
    pub new_findings: u64,
    /// Those whose sweeps have stopped, since one that crashes each time can report nothing itself.
    pub late_sites: u64,
}

impl Functions {
    /// `dispatch_failure` is why the sites have not been handed to their queues, if so.
    pub async fn watch(&self, dispatch_failure: Option<&FunctionError>) -> Watch {
        let stack = self.stack_findings(dispatch_failure).await;
        let is_late = |site: &&SiteFindings| {
            let kinds = [FindingKind::NoSweep, FindingKind::LateSite].map(FindingKind::name);
            site.findings.iter().any(|finding| finding.delay.is_some() && kinds.contains(&finding.kind.as_str()))
        };
        let late_sites = stack.values().filter(is_late).count() as u64;
        let new_findings = match self.ledger.load::<Alerts>().await {
            Ok(stored) => self.alert(&stack, stored).await,
            Err(cause) => {
                error!("no alert can be sent: {cause}");
                // A table that is down stops the sweeps too, which has an alarm of its own.
                matches!(cause, LedgerError::Unreadable(_)).into()
            }
        };
        Watch { new_findings, late_sites }
    }

    /// Returns how many findings are new. It publishes first, so that a crash repeats a message and loses none.
    async fn alert(&self, stack: &StackFindings, stored: Stored<Alerts>) -> u64 {
        let (mut alerts, topics, now) = (stored.value.clone(), &self.config.topics, self.clock.now());
        let opened = alerts.observe(stack, topics, now);
        let messages = alerts.messages(stack, topics, now);
        alerts.record(self.publish_all(&messages).await, now);
        if alerts == stored.value {
            return opened;
        }
        match self.ledger.save(&alerts, stored.revision).await {
            Ok(_) => opened,
            Err(cause) => {
                // No delay would ever run out, so this wakes someone in its place.
                error!("the alerts cannot be recorded: {cause}");
                opened.max(1)
            }
        }
    }

    async fn stack_findings(&self, dispatch_failure: Option<&FunctionError>) -> StackFindings {
        let (fleet, mut stack) = (self.fleet().await, StackFindings::new());
        if let Some(failure) = fleet.as_ref().err().or(dispatch_failure) {
            let mut findings = Findings::new(None, self.clock.now());
            let cause = format!("the sites are not handed to their queues: {failure}");
            findings.add(Grade::Fail, FindingKind::LateSite, cause, FOLLOW_MESSAGE).weighs(1);
            stack.insert(None, SiteFindings { findings: findings.record(), is_partial: fleet.is_err() });
        }
        if let Ok(fleet) = &fleet {
            if self.config.has_fleet() {
                let (own, unclaimed) = (stack.entry(None).or_default(), self.unclaimed_findings(fleet).await);
                own.findings.extend(unclaimed.findings);
                own.is_partial |= unclaimed.is_partial;
            }
            let read = async |name: &SiteName| (Some(name.to_string()), self.site_findings(fleet, name).await);
            stack.extend(parallel::all(AT_ONCE, fleet.names().map(read)).await);
        }
        stack
    }

    /// What a search finds in this minute is a finding in the next.
    async fn unclaimed_findings(&self, fleet: &Fleet) -> SiteFindings {
        let sightings = match self.ledger.sightings().await {
            Ok(sightings) => sightings,
            Err(cause) => {
                error!("whether some scratch belongs to no site is not known: {cause}");
                return SiteFindings { findings: Vec::new(), is_partial: true };
            }
        };
        if let Err(cause) = Box::pin(self.search_unclaimed(fleet, &sightings)).await {
            error!("the search for scratch that belongs to no site has failed: {cause}");
        }
        let findings = unclaimed::findings(&sightings.unclaimed(fleet), self.clock.now());
        summarize(&findings.all).iter().for_each(log_finding);
        SiteFindings { findings: findings.record(), is_partial: false }
    }

    async fn site_findings(&self, fleet: &Fleet, name: &SiteName) -> SiteFindings {
        let added = fleet.sites.entries.get(name).map(|entry| entry.since);
        let ledgers: Vec<DynamoLedger> = match fleet.open(name) {
            Some(Ok(site)) => self.ledger.of_roots(name, &site).into_iter().map(|(_, ledger)| ledger).collect(),
            _ => vec![self.ledger.of_site(name)],
        };
        let (mut site, mut lateness) = (SiteFindings::default(), Findings::default());
        for journal in DynamoLedger::load_each::<Journal>(&Vec::from_iter(&ledgers)).await {
            let late = match journal {
                Ok(Stored { value: journal, .. }) => {
                    site.findings.extend(journal.findings);
                    of_schedule(name, journal.last_sweep, added, self.clock.now())
                }
                Err(error) => {
                    site.is_partial = true;
                    of_unopened(name, error.diagnostic(), self.clock.now())
                }
            };
            lateness.all.extend(late.all);
        }
        if let Some(late) = lateness.all.iter().find(|finding| finding.weight > 0) {
            log_finding(late);
        }
        site.findings.extend(lateness.record());
        site
    }

    /// Returns those that SNS has taken.
    async fn publish_all<'m>(&self, messages: &'m [Message<'m>]) -> Vec<&'m Message<'m>> {
        let (mut published, mut failures) = (Vec::new(), Vec::new());
        for topic in self.config.topics.iter().filter(|topic| messages.iter().any(|one| one.topic == **topic)) {
            let sns = Client::new(&with_deadline(&in_region_of(&self.aws, topic), TIME_TO_PUBLISH));
            let stop_by = after(self.clock.now(), TIME_TO_PUBLISH);
            let due = messages.iter().filter(|message| message.topic == *topic);
            let in_time = due.take_while(|_| self.clock.now() < stop_by);
            let publish = async |message| self.publish(&sns, message).await.map(|()| message);
            for outcome in parallel::all(AT_ONCE, in_time.map(publish)).await {
                match outcome {
                    Ok(message) => published.push(message),
                    Err(failure) => failures.push(failure),
                }
            }
        }
        if let Some(first) = failures.first() {
            error!(messages = failures.len(), "{first}");
        }
        published
    }

    async fn publish(&self, sns: &Client, message: &Message<'_>) -> Result<(), Diagnostic> {
        let (stack, table) = (&self.config.queues.name, &self.config.table);
        let (subject, summary) = (subject(message, stack), summary(message, self.clock.now()));
        let mut text = format!("{summary}\n\nStack: {}", Escaped(stack));
        if message.news != News::Ended {
            let site = message.site.as_ref().filter(|_| self.config.has_fleet());
            let site = site.map(|site| format!(" --site {site}")).unwrap_or_default();
            text += &format!("\nFor more, run: scratch-reaper doctor --table {table}{site}");
        }
        let request = sns.publish().topic_arn(&message.topic).subject(subject).message(text);
        let doing = format!("publish an alert to {}", Escaped(&message.topic));
        let rights = "sns:Publish, and for an encrypted topic kms:GenerateDataKey and kms:Decrypt";
        request.send().await.map_err(|error| Fault::of(&error).diagnose(&doing, rights))?;
        info!(topic = message.topic, "published: {summary}");
        Ok(())
    }
}

fn subject(Message { heading, news, .. }: &Message, stack: &str) -> String {
    let state = match news {
        News::Opened(_) => "",
        News::StillOpen(_) => " goes on",
        News::Ended => " has ended",
    };
    let subject = format!("{heading}{state} ({stack})");
    subject.chars().filter(|c| c.is_ascii_graphic() || *c == ' ').take(LONGEST_SUBJECT).collect()
}

/// One line, whatever a server or a key has put into the cause.
fn summary(Message { heading, since: began, news, .. }: &Message, now: Timestamp) -> String {
    let start = began.strftime("%H:%M UTC on %F");
    let line = match news {
        News::Opened(finding) => format!("{heading} since {start}. {}. Fix: {}.", finding.cause, finding.fix),
        News::StillOpen(finding) => {
            let age = Age(since(now, *began));
            format!("{heading} since {start}, for {age} now. {}. Fix: {}.", finding.cause, finding.fix)
        }
        News::Ended => format!("{heading} has ended. It began at {start}."),
    };
    Escaped(&line).to_string()
}
