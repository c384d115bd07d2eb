//! Look-alike Impala clusters in one bucket, stored as the sites of one stack.

use std::sync::Arc;

use scratch_reaper::domain::prefix::Root;
use scratch_reaper::job::clock::Clock;
use scratch_reaper::ledger::Ledger;
use scratch_reaper::site::fleet::{SiteEntry, Sites};
use scratch_reaper::site::name::SiteName;

use crate::Result;
use crate::child::Environment;
use crate::support::impala::{Daemon, Impala};
use crate::support::{BUCKET, TABLE, World};

pub const HOSTS: usize = 50;

pub struct Cluster {
    pub name: SiteName,
    pub impala: Impala,
    pub coordinator: Daemon,
    pub executors: Vec<Daemon>,
}

pub async fn world(clock: Arc<dyn Clock>) -> Result<World> {
    let world = World::start(clock).await?;
    world.secret.put(r#"{"user": "reaper", "password": "test", "hosts": "127.0.0.1"}"#);
    Ok(world)
}

/// Starts the clusters, and stores what `sites apply` would.
pub async fn found(world: &World, count: usize) -> Result<Vec<Cluster>> {
    let (mut clusters, mut sites) = (Vec::new(), Sites::default());
    for number in 0..count {
        let name: SiteName = format!("warehouse-{number}").parse()?;
        let impala = world.impala.another_at(name.as_str());
        let coordinator = impala.coordinator("coordinator-0.warehouse.example.internal")?;
        let executor = |n| impala.executor_without_web_ui(&format!("executor-{n}.warehouse.example.internal"));
        let (executors, url) = ((0..HOSTS).map(executor).collect(), coordinator.url());
        let roots = vec![Root::s3(BUCKET, &impala.root())?];
        let mut entry = SiteEntry { roots, since: world.clock.now(), ..SiteEntry::default() };
        entry.parameters.set("coordinators", &url);
        entry.parameters.set("mode", "delete");
        sites.entries.insert(name.clone(), entry);
        sites.text += &format!(
            "[site.{name}]\nroots = [\"s3a://{BUCKET}/{name}\"]\ncoordinators = [\"{url}\"]\nmode = \"delete\"\n\n"
        );
        clusters.push(Cluster { name, impala, coordinator, executors });
    }
    world.ledger().save(&sites, 0).await?;
    Ok(clusters)
}

/// The template's defaults, in `delete` mode and with no site of its own.
pub fn settings(function: &str) -> Environment {
    vec![
        ("SCRATCH_REAPER_FUNCTION", function.into()),
        ("SCRATCH_REAPER_TABLE", TABLE.into()),
        ("SCRATCH_REAPER_SCRATCH_ROOTS", format!("{BUCKET}/*/impala-scratch/")),
        ("SCRATCH_REAPER_SECRET", "logins".into()),
        ("SCRATCH_REAPER_MODE", "delete".into()),
    ]
}
