//! A bucket's notification settings, and our part of them. S3 replaces them whole, so every change starts from a copy.

use aws_sdk_s3::Client;
use aws_sdk_s3::types::{
    Event, EventBridgeConfiguration, FilterRule, FilterRuleName, NotificationConfiguration,
    NotificationConfigurationFilter as Filter, QueueConfiguration, S3KeyFilter,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::aws::Fault;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::error::Error;
use crate::domain::text::Escaped;
use crate::site::stored::Queues;

pub mod change;
pub mod cost;
pub mod plan;
mod readers;

const CREATED: &str = "s3:ObjectCreated:*";

#[derive(Debug, Clone, PartialEq)]
pub struct Notifications(pub NotificationConfiguration);

/// The route by which a stack takes its events.
#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    EventBridge,
    Notification,
}

impl Delivery {
    pub fn of(queues: &Queues) -> Option<Self> {
        match queues.events.as_str() {
            "eventbridge" => Some(Self::EventBridge),
            "notification" => Some(Self::Notification),
            _ => None,
        }
    }

    /// As the parameter `Events` has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::EventBridge => "eventbridge",
            Self::Notification => "notification",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Destination {
    Queue,
    Topic,
    Function,
}

pub struct Notification<'a> {
    pub id: &'a str,
    pub kind: Destination,
    pub target: &'a str,
    pub events: &'a [Event],
    filter: Option<&'a Filter>,
}

/// The notifications that send a stack's events from one bucket straight to its queue.
pub struct Ours {
    pub bucket: String,
    id: String,
    pub queue: String,
    /// What the keys begin with. None lies in another, which S3 would refuse.
    pub key_prefixes: Vec<String>,
}

/// S3 compares a filter with the key as its events spell it: encoded as in a form, but for `/`.
fn filter_for(key_prefix: &str) -> String {
    const KEPT: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'*').remove(b' ');
    utf8_percent_encode(key_prefix, KEPT).to_string().replace(' ', "+")
}

/// CloudFormation names the queue `<stack>-Queue-<letters>`, with new letters for each stack of that name.
fn queue_stem(arn: &str) -> &str {
    arn.rsplit_once("-Queue-").map_or(arn, |(stem, _)| stem)
}

impl Ours {
    pub fn new<'a>(queues: &Queues, bucket: &str, key_prefixes: impl IntoIterator<Item = &'a str>) -> Self {
        let queue = queues.queue_arn.clone().unwrap_or_default();
        let name = &queues.name;
        let id = if name.starts_with("scratch-reaper") { name.clone() } else { format!("scratch-reaper-{name}") };
        let mut key_prefixes: Vec<String> = key_prefixes.into_iter().map(Into::into).collect();
        key_prefixes.sort();
        key_prefixes.dedup_by(|later, earlier| later.starts_with(earlier.as_str()));
        Self { bucket: bucket.into(), id, queue, key_prefixes }
    }

    /// Whether `events enable` made it, for this stack or for an earlier one of its name. The id alone does not tell:
    /// the stacks `prod` and `scratch-reaper-prod` have the same, and anyone may choose it.
    pub fn owns(&self, queue: &QueueConfiguration) -> bool {
        let Some(rest) = queue.id().and_then(|id| id.strip_prefix(&self.id)) else { return false };
        let is_our_id = rest.is_empty() || rest.strip_prefix('_').is_some_and(|number| number.parse::<u32>().is_ok());
        is_our_id && queue_stem(queue.queue_arn()) == queue_stem(&self.queue)
    }

    /// The ids that no notification has yet. No stack's name has an underscore.
    fn free_ids(&self, present: &Notifications) -> impl Iterator<Item = String> {
        let numbered = (2..).map(|number| format!("{}_{number}", self.id));
        std::iter::once(self.id.clone()).chain(numbered).filter(|id| present.entries().all(|entry| entry.id != id))
    }

    /// Those to add beside the present ones.
    pub fn configurations(&self, present: &Notifications) -> Result<Vec<QueueConfiguration>, Error> {
        let configuration = |(id, prefix): (String, String)| {
            let rule = FilterRule::builder().name(FilterRuleName::Prefix).value(&prefix).build();
            let filter = Filter::builder().key(S3KeyFilter::builder().filter_rules(rule).build()).build();
            let builder = QueueConfiguration::builder().id(id).queue_arn(&self.queue).events(CREATED.into());
            builder.set_filter((!prefix.is_empty()).then_some(filter)).build().ok().filter(|_| !self.queue.is_empty())
        };
        let filters = self.key_prefixes.iter().map(|key_prefix| filter_for(key_prefix));
        let all: Option<Vec<_>> = self.free_ids(present).zip(filters).map(configuration).collect();
        all.ok_or_else(|| Error::Failed("the stack has not recorded its queue: deploy it from template.yaml".into()))
    }
}

impl Notification<'_> {
    /// The filter's `prefix` or `suffix`, as S3 keeps it. S3 takes `prefix` and gives back `Prefix`.
    pub fn encoded_rule(&self, wanted: &str) -> &str {
        let rules = self.filter.and_then(Filter::key).map_or(&[][..], S3KeyFilter::filter_rules);
        let rule = rules.iter().find(|rule| rule.name().is_some_and(|name| name.as_str().eq_ignore_ascii_case(wanted)));
        rule.and_then(FilterRule::value).unwrap_or_default()
    }

    fn rule(&self, wanted: &str) -> String {
        let encoded = self.encoded_rule(wanted).replace('+', " ");
        percent_decode_str(&encoded).decode_utf8_lossy().into_owned()
    }

    /// Whether it asks for every object that is created under `root`, however its filter is spelled.
    fn is_meant_for(&self, root: &str) -> bool {
        let takes_all = self.events.iter().any(|event| event.as_str() == CREATED);
        let is_above = root.starts_with(&self.rule("prefix")) || root.starts_with(self.encoded_rule("prefix"));
        takes_all && is_above && self.rule("suffix").is_empty()
    }

    /// S3 accepts a filter with a bare `=` or space, and no event's key ever begins with it.
    fn can_fire(&self) -> bool {
        let prefix = self.encoded_rule("prefix");
        prefix.replace("%2F", "/").eq_ignore_ascii_case(&filter_for(&self.rule("prefix")))
    }

    /// Whether it sends every object that is created under `root`.
    pub fn covers(&self, root: &str) -> bool {
        self.is_meant_for(root) && self.can_fire() && root.starts_with(&self.rule("prefix"))
    }

    /// Why it sends nothing of this root, if it seems to be made for that.
    pub fn misspelling(&self, root: &str) -> Option<Diagnostic> {
        let prefix = self.encoded_rule("prefix");
        let meant = if root.starts_with(prefix) { prefix.into() } else { self.rule("prefix") };
        let subject = format!(
            "the notification `{}` never fires for the root, since S3 compares its filter `{}` with encoded keys",
            Escaped(self.id),
            Escaped(prefix)
        );
        let fix = format!("write the filter as `{}`", filter_for(&meant));
        (self.is_meant_for(root) && !self.covers(root)).then(|| Diagnostic::new(subject, fix))
    }

    /// Whether S3 would refuse ours beside it. Ours has no suffix, and so overlaps any.
    pub fn overlaps(&self, root: &str) -> bool {
        let prefix = self.rule("prefix");
        self.events.iter().any(|event| event.as_str().starts_with("s3:ObjectCreated:"))
            && (root.starts_with(&prefix) && self.can_fire() || prefix.starts_with(root))
            && self.misspelling(root).is_none()
    }

    pub fn describe(&self) -> String {
        let events = self.events.iter().map(Event::as_str).collect::<Vec<_>>().join(", ");
        let shown =
            |name, word| Some(self.rule(name)).filter(|value| !value.is_empty()).map(|v| format!(" {word} {v}"));
        let filter: String = [shown("prefix", "under"), shown("suffix", "ending in")].into_iter().flatten().collect();
        Escaped(&format!("`{}`: {events}{filter} to {}", self.id, self.target)).to_string()
    }
}

impl Notifications {
    pub async fn read(s3: &Client, bucket: &str) -> Result<Self, Diagnostic> {
        let found = s3.get_bucket_notification_configuration().bucket(bucket).send().await.map_err(|error| {
            Fault::of(&error).diagnose(&format!("read the notifications of {bucket}"), "s3:GetBucketNotification")
        })?;
        let settings = NotificationConfiguration::builder()
            .set_event_bridge_configuration(found.event_bridge_configuration)
            .set_queue_configurations(found.queue_configurations.filter(|all| !all.is_empty()))
            .set_topic_configurations(found.topic_configurations)
            .set_lambda_function_configurations(found.lambda_function_configurations);
        Ok(Self(settings.build()))
    }

    pub fn has_event_bridge(&self) -> bool {
        self.0.event_bridge_configuration.is_some()
    }

    pub fn set_event_bridge(&mut self, on: bool) {
        self.0.event_bridge_configuration = on.then(|| EventBridgeConfiguration::builder().build());
    }

    pub fn remove_queues(&mut self, is_meant: impl Fn(&QueueConfiguration) -> bool) {
        if let Some(queues) = &mut self.0.queue_configurations {
            queues.retain(|queue| !is_meant(queue));
        }
        self.0.queue_configurations.take_if(|all| all.is_empty());
    }

    pub fn entries(&self) -> impl Iterator<Item = Notification<'_>> {
        use Destination::{Function, Queue, Topic};
        let entry = |kind, id: Option<_>, target, events, filter| Notification {
            id: id.unwrap_or(""),
            kind,
            target,
            events,
            filter,
        };
        let queues = self.0.queue_configurations().iter();
        let topics = self.0.topic_configurations().iter();
        let functions = self.0.lambda_function_configurations().iter();
        queues
            .map(move |q| entry(Queue, q.id(), q.queue_arn(), q.events(), q.filter()))
            .chain(topics.map(move |t| entry(Topic, t.id(), t.topic_arn(), t.events(), t.filter())))
            .chain(functions.map(move |f| entry(Function, f.id(), f.lambda_function_arn(), f.events(), f.filter())))
    }

    /// Whether any notification, whoever made it, sends all that is wanted to the stack's queue.
    pub fn reaches(&self, ours: &Ours) -> bool {
        let is_sent =
            |key_prefix: &String| self.entries().any(|entry| entry.target == ours.queue && entry.covers(key_prefix));
        ours.key_prefixes.iter().all(is_sent)
    }

    /// One line for each setting.
    pub fn lines(&self) -> Vec<String> {
        let bridge = self.has_event_bridge().then(|| "every event to EventBridge".to_owned());
        bridge.into_iter().chain(self.entries().map(|entry| entry.describe())).collect()
    }
}
