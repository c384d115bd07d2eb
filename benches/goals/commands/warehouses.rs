//! Small Impala clusters behind the delay, and their sites file.

use scratch_reaper::domain::time::HOUR;

use super::Bench;
use crate::Result;
use crate::support::BUCKET;
use crate::support::impala::Daemon;

pub struct Warehouse {
    pub coordinator: Daemon,
    pub executor: Daemon,
    /// It runs, and has one key.
    pub query: String,
    pub key: String,
}

/// Each also has three keys of a query that has ended. It writes `sites.toml`.
pub fn start(bench: &Bench, count: usize) -> Result<Vec<Warehouse>> {
    let (mut warehouses, mut file) = (Vec::new(), String::new());
    for number in 0..count {
        let impala = bench.world.impala.another_at(&format!("w{number}"));
        let (coordinator, executor) = (impala.coordinator("coordinator-0")?, impala.executor("executor-0")?);
        coordinator.tap.put_behind(&bench.network);
        executor.tap.put_behind(&bench.network);
        let (query, url) = (coordinator.start_query(), coordinator.url());
        let key = executor.spill(&query, 1).concat();
        executor.spill(&impala.new_id(), 3);
        bench.world.s3.backdate(&impala.root(), HOUR);
        file +=
            &format!("[site.w{number}]\nroots = 's3a://{BUCKET}/w{number}'\ncoordinators = '{url}'\nmode = 'delete'\n");
        warehouses.push(Warehouse { coordinator, executor, query, key });
    }
    bench.save("sites.toml", &file)?;
    Ok(warehouses)
}
