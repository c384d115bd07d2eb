//! The three Lambda functions in a [`World`], with a clock that moves only when it is told to.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_lambda_events::sqs::{SqsEvent, SqsMessage};
use jiff::Timestamp;
use serde_json::json;

use super::error::DemoError;
use super::names::{BUCKET, SCRATCH_PATH, TABLE};
use super::s3::Created;
use super::world::World;
use crate::domain::BadInput;
use crate::domain::time::{MINUTE, after};
use crate::job::clock::{Clock, ManualClock};
use crate::job::report::Report;
use crate::lambda::{Config, Functions};

/// 2026-01-05 at 09:00 UTC.
const START: Timestamp = Timestamp::constant(1_767_603_600, 0);

pub struct Stack {
    pub world: World,
    pub clock: Arc<ManualClock>,
    pub functions: Functions,
    settings: BTreeMap<String, String>,
}

impl Stack {
    /// With the template's defaults: a dry run, and pushed heartbeats.
    pub async fn start() -> Result<Self, DemoError> {
        let clock = Arc::new(ManualClock::new(START));
        let world = World::start(clock.clone()).await?;
        world.s3.record_events();
        let settings = [("FUNCTION", "sweep"), ("TABLE", TABLE), ("BUCKET", BUCKET), ("PATH", SCRATCH_PATH)];
        let settings = settings.map(|(name, value)| (name.into(), value.into())).into();
        Ok(Self { functions: deploy(&world, &settings)?, world, clock, settings })
    }

    /// Deploys again with one setting changed. It is named as its variable is, without `SCRATCH_REAPER_`.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), BadInput> {
        self.settings.insert(name.into(), value.into());
        self.functions = deploy(&self.world, &self.settings)?;
        Ok(())
    }

    /// Hands the ingest function an event for each object that was put since the last call.
    pub async fn deliver_events(&self) -> Result<(), DemoError> {
        let batch = sqs_batch(self.world.s3.take_events().iter().map(event_bridge));
        match self.functions.ingest(&batch).await.1.failed.pop_first() {
            Some((_, cause)) => Err(DemoError::Wrong(cause)),
            None => Ok(()),
        }
    }

    pub async fn sweep(&self) -> Result<Report, DemoError> {
        let report = self.functions.sweep(after(self.clock.now(), 2 * MINUTE)).await?;
        report.ok_or_else(|| DemoError::Wrong("another sweeper holds the lease".into()))
    }

    /// A minute passes, in which events arrive and both schedules fire.
    pub async fn minute(&self) -> Result<Report, DemoError> {
        self.clock.advance(MINUTE);
        self.deliver_events().await?;
        self.functions.poll().await?;
        self.sweep().await
    }
}

fn deploy(world: &World, settings: &BTreeMap<String, String>) -> Result<Functions, BadInput> {
    let config = Config::read(|name| settings.get(name.strip_prefix("SCRATCH_REAPER_")?).cloned())?;
    Ok(Functions::new(config, world.sdk_config(), world.clock.clone()))
}

/// The event as EventBridge sends it, dated to the second.
pub fn event_bridge(created: &Created) -> String {
    let event = json!({
        "version": "0",
        "detail-type": "Object Created",
        "source": "aws.s3",
        "time": format!("{:.0}", created.at),
        "detail": {"bucket": {"name": BUCKET}, "object": {"key": created.key, "size": created.bytes}, "reason": "PutObject"},
    });
    event.to_string()
}

/// Each message's id is its position.
pub fn sqs_batch(bodies: impl IntoIterator<Item = String>) -> SqsEvent {
    let mut batch = SqsEvent::default();
    for (position, body) in bodies.into_iter().enumerate() {
        let mut message = SqsMessage::default();
        message.message_id = Some(position.to_string());
        message.body = Some(body);
        batch.records.push(message);
    }
    batch
}
