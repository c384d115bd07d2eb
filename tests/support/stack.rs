//! The three Lambda functions in a [`World`], with a clock that moves only when it is told to.

use std::sync::Arc;

use scratch_reaper::demo::DemoError;
use scratch_reaper::demo::stack::{START, Variables, ingest, sweep};
use scratch_reaper::domain::BadInput;
use scratch_reaper::domain::time::MINUTE;
use scratch_reaper::job::clock::{Clock, ManualClock};
use scratch_reaper::job::report::Report;
use scratch_reaper::lambda::Functions;
use scratch_reaper::site::name::SiteName;

use super::events::event_bridge;
use super::world::World;

pub struct Stack {
    pub world: World,
    pub clock: Arc<ManualClock>,
    pub functions: Functions,
    variables: Variables,
}

impl Stack {
    /// With the template's defaults: a dry run, and pushed heartbeats.
    pub async fn start() -> Result<Self, DemoError> {
        let clock = Arc::new(ManualClock::new(START));
        let world = World::start(clock.clone()).await?;
        world.s3.record_events();
        let variables = Variables::of_one_root();
        Ok(Self { functions: world.deploy(&variables)?, world, clock, variables })
    }

    /// Deploys again with one of its [`Variables`] changed.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), BadInput> {
        self.variables.set(name, value);
        self.functions = self.world.deploy(&self.variables)?;
        Ok(())
    }

    /// Hands the ingest function an event for each object that was put since the last call.
    pub async fn deliver_events(&self) -> Result<(), DemoError> {
        ingest(&self.functions, self.world.s3.take_events().iter().map(event_bridge).collect()).await
    }

    pub async fn sweep(&self) -> Result<Report, DemoError> {
        sweep(&self.functions, self.clock.now()).await
    }

    /// A minute passes, in which events arrive and both schedules fire.
    pub async fn minute(&self) -> Result<Report, DemoError> {
        self.clock.advance(MINUTE);
        self.deliver_events().await?;
        self.functions.poll(&SiteName::default()).await?;
        self.sweep().await
    }
}
