//! Each engine's ids and keys, and its real layout and poller.

use std::sync::LazyLock;

use fastrand::Rng;
use scratch_reaper::domain::prefix::{Root, Scope};
use scratch_reaper::domain::settings::Settings;
use scratch_reaper::engine::registry::Engine;
use scratch_reaper::engine::{Cluster, doris, impala, starrocks, trino};
use scratch_reaper::site::{Description, Site};
use scratch_reaper::web::transport::Transport;

use crate::world::{BUCKET, ROOTS, World};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Impala,
    Trino,
    StarRocks,
    /// On S3, with a custom layout.
    Doris,
}

impl Kind {
    fn engine(self) -> &'static Engine {
        static ENGINES: LazyLock<[Engine; 4]> = LazyLock::new(|| {
            let [impala, trino, starrocks, doris] =
                ["impala", "trino", "starrocks", "doris"].map(|name| Engine::named(name).unwrap());
            [
                impala,
                trino,
                starrocks,
                doris.with_keys(Some(r"(?<host>[^/]+)_9050/(?<query>[0-9a-f]+-[0-9a-f]+)/"), Some(".*")).unwrap(),
            ]
        });
        &ENGINES[self as usize]
    }

    pub fn scope(self, root: &str) -> Scope {
        Scope { root: Root::s3(BUCKET, root).unwrap(), layout: self.engine().layout.clone() }
    }

    pub fn settings(self) -> Settings {
        self.site(ROOTS[0]).settings
    }

    pub fn site(self, root: &str) -> Site {
        Description::default().site(self.engine(), self.scope(root).root, &[])
    }

    pub fn poller(self, transport: Box<dyn Transport>) -> Box<dyn Cluster> {
        let over = [impala::over, trino::over, starrocks::over, doris::over][self as usize];
        self.engine().for_layout(over(transport))
    }

    /// Its coordinators have no id, and its views list nobody else.
    pub fn has_frontends(self) -> bool {
        matches!(self, Self::StarRocks | Self::Doris)
    }
}

impl World {
    /// Of the id with this number. They are the same in all the sites of a stack.
    fn high_bits(&mut self, number: usize, least: u64) -> u64 {
        match self.plan.member {
            Some(_) => Rng::with_seed(2 * number as u64 + least).u64(least..),
            None => self.rng.u64(least..),
        }
    }

    pub fn new_daemon_id(&mut self) -> String {
        let at = self.daemons.len();
        match self.plan.engine {
            Kind::Trino => format!("t{at:04}"),
            _ => format!("{:016x}:{at:016x}", self.high_bits(at, 0)),
        }
    }

    pub fn new_query_id(&mut self, coordinator: usize) -> String {
        let at = self.queries.len();
        let high = self.high_bits(at, 1);
        match self.plan.engine {
            Kind::Impala => format!("{high:016x}:{at:016x}"),
            Kind::Trino => format!("20270115_080000_{at:05}_{}", self.daemons[coordinator].id),
            Kind::StarRocks => format!("{:08x}-0000-4000-8000-{at:012x}", high as u32),
            Kind::Doris => format!("{high:x}-{at:x}"),
        }
    }

    pub fn new_prefix(&mut self, daemon: usize, query: &str) -> String {
        let daemon = &self.daemons[daemon];
        let name = match self.plan.engine {
            Kind::Impala if daemon.names_host => format!("{}/{}_{query}", daemon.host, daemon.id).replace(':', "_"),
            Kind::Impala => format!("{}_{query}", daemon.id).replace(':', "_"),
            Kind::Trino => format!("{:06x}.{query}.external-exchange-{}.0", self.rng.u32(..1 << 24), self.spills.len()),
            Kind::StarRocks => query.into(),
            Kind::Doris => format!("{}_9050/{query}", daemon.host),
        };
        format!("{}{name}/", daemon.root)
    }

    pub fn new_file(&mut self, prefix: &str) -> String {
        let draw = self.rng.u16(..);
        let number = format!("{draw:04x}{}", self.serial());
        match self.plan.engine {
            Kind::Trino if draw.is_multiple_of(3) => format!("{prefix}{number}/committed"),
            Kind::StarRocks => format!("{prefix}{}-sort-4-{number}", prefix.rsplit('/').nth(1).unwrap()),
            _ => format!("{prefix}scratch-{number}"),
        }
    }

    /// A table in a directory that is named as a query's is. Its first key gives it away; the others would fit.
    pub fn new_table(&mut self) -> Vec<String> {
        let number = self.serial();
        let (directory, data) = match self.plan.engine {
            Kind::StarRocks => {
                (format!("{number:08x}-1111-4000-8000-000000000000"), "db10328/11906/11905/data/bb8.dat")
            }
            _ => (format!("e1_9050/a-{number:x}"), "sales/day=1/part-0.parquet"),
        };
        let prefix = format!("{}{directory}/", self.plan.roots[0]);
        let others: Vec<String> = (0..self.rng.usize(..12)).map(|_| self.new_file(&prefix)).collect();
        [format!("{prefix}{data}")].into_iter().chain(others).collect()
    }
}
