//! A site that is heard once a minute, in the order in which the jobs call the rules.

use super::*;
use crate::domain::facts::{Facts, HostDirectory, Scan};
use crate::domain::heartbeat::Pushed;
use crate::domain::liveness::OperatorClaims;
use crate::domain::rules::{Rules, decide};
use crate::domain::settings::Settings;

/// The address that the operator has given. It leads to whoever answers.
pub const GIVEN: &str = "http://given";

#[derive(Clone)]
pub struct Story {
    pub facts: Facts,
    pub settings: Settings,
    pub minute: u32,
    pub roots: Vec<Root>,
    pub rows: Vec<Row>,
    /// The table's heartbeat items.
    pub items: Vec<Pushed>,
    /// What each round brings, until the story changes it.
    heartbeats: Vec<Heartbeat>,
    pub failures: Vec<Failure>,
    /// Given addresses besides `GIVEN`. No daemon names itself there.
    pub other_addresses: Vec<&'static str>,
}

impl Story {
    pub fn polled() -> Self {
        Self { settings: Settings { polled: true, ..Settings::default() }, ..Self::pushed() }
    }

    /// Each daemon pushes under the name of its host.
    pub fn pushed() -> Self {
        let (facts, settings, rows, items, heartbeats, failures, other_addresses) = Default::default();
        let roots = vec![root("root")];
        Self { facts, settings, minute: 0, roots, rows, items, heartbeats, failures, other_addresses }
    }

    pub fn now(&self) -> Timestamp {
        minute(self.minute)
    }

    /// A write to `host/daemon/query` under the first root.
    pub fn write(&mut self, name: &str) -> Row {
        self.write_at(name, self.minute)
    }

    pub fn write_at(&mut self, name: &str, at: u32) -> Row {
        self.write_under(self.roots[0].clone(), name, at)
    }

    pub fn write_under(&mut self, root: Root, name: &str, at: u32) -> Row {
        let key = format!("{}{name}/file", root.path());
        let row = Row::new(Scope { root, ..scope() }.prefix_of(&key).unwrap(), minute(at));
        self.rows.retain(|other| other.prefix != row.prefix);
        self.rows.push(row.clone());
        row
    }

    /// These daemons answer or push in each of the next minutes, and from then on.
    pub fn hear(&mut self, minutes: u32, heartbeats: &[Heartbeat]) {
        self.then(heartbeats).go_on(minutes);
    }

    /// From the next round on, these daemons answer or push.
    pub fn then(&mut self, heartbeats: &[Heartbeat]) -> &mut Self {
        self.heartbeats = heartbeats.into();
        self
    }

    pub fn go_on(&mut self, minutes: u32) {
        self.bind();
        let mut poll = round(&self.heartbeats, &self.failures);
        poll.given.extend(self.other_addresses.iter().chain([&GIVEN]).map(ToString::to_string));
        poll.reached.extend(self.heartbeats.first().map(|_| GIVEN.into()));
        for _ in 0..minutes {
            self.minute += 1;
            let now = self.now();
            if self.settings.polled {
                self.facts.liveness.observe_poll(&poll, now, now, &self.facts.controls);
            } else {
                for heartbeat in self.heartbeats.clone() {
                    self.put(&heartbeat.daemon.host.clone(), Content::Heartbeat(heartbeat));
                }
            }
            self.facts.liveness.observe_pushes(&self.items, now, now, &self.facts.controls);
            self.facts.liveness.tick(now, &self.facts.controls, &self.settings);
        }
    }

    /// One push.
    pub fn put(&mut self, name: &str, content: Content) {
        self.items.retain(|item| item.name != name);
        self.items.push(Pushed { name: name.into(), beat: self.minute.to_string(), content });
    }

    /// The reaper does not run.
    pub fn sleep(&mut self, minutes: u32) {
        self.minute += minutes;
    }

    pub fn say(&mut self, more: impl FnOnce(&mut OperatorClaims)) {
        more(Arc::make_mut(&mut self.facts.claims));
    }

    fn bind(&mut self) {
        self.facts.liveness.bind("plain", &self.roots);
    }

    fn root_of(&self, row: &Row) -> &Root {
        self.roots.iter().find(|root| row.prefix.key().starts_with(root.path())).unwrap()
    }

    /// The sweeper takes in the rows.
    pub fn sweep(&mut self) {
        self.bind();
        let rows_of = |root| Vec::from_iter(self.rows.iter().filter(|row| self.root_of(row) == root).cloned());
        let rows = Vec::from_iter(self.roots.iter().map(rows_of));
        let roots = Vec::from_iter(self.roots.iter().zip(rows.iter().map(Vec::as_slice)));
        let (now, facts) = (self.now(), &mut self.facts);
        let scanned_at = facts.scan.map(|scan| scan.started);
        facts.writes = facts.liveness.note_rows(&roots, scanned_at, now, &facts.controls, &self.settings);
        facts.liveness.watch_unknown_writers(&roots, now, &self.settings);
    }

    /// A sweep with a scan that finds nothing new.
    pub fn scan(&mut self) {
        self.facts.scan = Some(Scan { started: self.now(), finished: self.now(), newest_write: None });
        self.sweep();
    }

    pub fn unscanned(&mut self, row: &Row) -> Evidence {
        self.sweep();
        self.judge(row)
    }

    pub fn evidence(&mut self, row: &Row) -> Evidence {
        self.scan();
        self.judge(row)
    }

    fn judge(&self, row: &Row) -> Evidence {
        decide(&self.facts, self.root_of(row), &self.settings, self.now(), [row.clone()])[0].evidence().clone()
    }

    pub fn reason(&mut self, row: &Row) -> Reason {
        self.evidence(row).reason()
    }

    pub fn missing(&mut self, row: &Row) -> Option<Missing> {
        self.evidence(row).missing().cloned()
    }

    /// Of a host's directory marker that was written at minute 0.
    pub fn marker(&mut self, host: &str) -> Evidence {
        self.scan();
        let key = format!("root/{host}/");
        let marker = HostDirectory { key, host: host.into(), last_write: minute(0), recorded: false };
        Rules::new(&self.facts, &self.roots[0], &self.settings, self.now()).judge_host(&marker)
    }

    /// Goes on until this minute. The row is kept on each hour, in each of the last ten rounds, and then.
    #[track_caller]
    pub fn keeps(&mut self, row: &Row, until: u32) {
        loop {
            let evidence = self.evidence(row);
            assert!(!evidence.reason().deletes(), "freed at minute {}: {evidence}", self.minute);
            match until - self.minute {
                0 => return,
                1..=10 => self.go_on(1),
                left => self.go_on((left - 10).min(60)),
            }
        }
    }

    /// Goes on until this minute. The row is freed then, and not one round earlier.
    #[track_caller]
    pub fn frees(&mut self, row: &Row, at: u32, reason: Reason) -> Evidence {
        self.keeps(row, at - 1);
        self.go_on(1);
        let evidence = self.evidence(row);
        assert_eq!(evidence.reason(), reason, "at minute {at}: {evidence}");
        evidence
    }
}
