//! The model clusters: daemons that come and go, and queries that spill.

use scratch_reaper::domain::id::QueryId;

use crate::bucket::{Object, Owner, State};
use crate::engines::Kind;
use crate::faults::Fault;
use crate::plan::{DAY, MINUTE, Mistake, Ms, Route, SECOND, ms};
use crate::world::{BUCKET, Event, Job, World, note, timestamp};

pub const OURS: usize = 0;
/// It has our path.
pub const SECOND_CLUSTER: usize = 1;
pub const ELSEWHERE: usize = 2;
/// Of each cluster's web UIs.
pub const DOMAINS: [&str; 3] = ["ours", "second", "elsewhere"];

#[derive(Clone)]
pub struct Daemon {
    pub id: String,
    pub host: String,
    pub coordinator: bool,
    pub cluster: usize,
    pub root: &'static str,
    /// The daemon that the reaper cannot tell it from: itself or, without ids, the first on its host.
    pub identity: usize,
    pub names_host: bool,
    /// A Trino that drains has lost it to its successor.
    pub has_address: bool,
    pub died: Option<Ms>,
    /// Views go on listing a dead daemon for a moment.
    pub listed_until: Ms,
    pub last_write: Ms,
    pub clock_error: Ms,
    pub mute_until: Ms,
    pub refuses_until: Ms,
    pub listless_until: Ms,
    pub hidden_until: Ms,
    /// While it is hidden from the others.
    pub lists_itself: bool,
    pub agent_down_until: Ms,
}

impl Daemon {
    pub fn is_ours(&self) -> bool {
        self.cluster == OURS
    }
}

pub struct Query {
    pub id: QueryId,
    pub coordinator: usize,
    pub spills: Vec<usize>,
    /// A filtered list leaves it out.
    pub filtered: bool,
    /// One list has left it out.
    pub was_omitted: bool,
    /// It neither ends nor writes a second time before then.
    pub idle_until: Ms,
    pub started: Ms,
    pub ended: Option<Ms>,
}

/// What one daemon writes for one query.
pub struct Spill {
    pub prefix: String,
    pub query: usize,
    pub daemon: usize,
    pub last_write: Ms,
    /// S3 dates an upload by its start, and so do the assumptions.
    pub last_begun: Ms,
}

impl World {
    pub fn found_clusters(&mut self) {
        self.found(OURS, self.plan.coordinators, self.plan.executors);
        match self.plan.mistake {
            Some(Mistake::SharedPath | Mistake::TwoClusters) => self.found(SECOND_CLUSTER, self.plan.coordinators, 2),
            Some(Mistake::WrongCluster | Mistake::ExtraCluster) => self.found_elsewhere(),
            None => {}
        }
        self.given_coordinators = self.rng.usize(1..=self.plan.coordinators);
        if self.plan.route == Route::OneAgent {
            self.within(0..20 * SECOND, Event::Start(Job::Agent(None)));
        }
        let beside_the_root =
            self.new_prefix(0, "00000000000000aa:00000000000000bb").replacen("scratch/", "old/", 1) + "f";
        for key in [self.plan.roots[0].into(), beside_the_root] {
            self.bucket.put(&key, Object { owner: Owner::Foreign, state: State::Current, bytes: 0, written: -9 * DAY });
        }
    }

    pub fn found_elsewhere(&mut self) {
        if self.daemons.iter().all(|daemon| daemon.cluster != ELSEWHERE) {
            self.found(ELSEWHERE, self.plan.coordinators, 2);
        }
    }

    fn found(&mut self, cluster: usize, coordinators: usize, executors: usize) {
        // All clusters have the same host names, but for two whose agents would then push under one name.
        let shares_table =
            cluster != OURS && self.plan.mistake != Some(Mistake::SharedPath) && self.plan.route != Route::Polled;
        let twin =
            if shares_table && self.plan.route != Route::OneAgent { format!("x{cluster}") } else { String::new() };
        let coordinator = |n| (format!("c{n}{}", if self.plan.route == Route::Mixed { "" } else { &twin }), true);
        // `e1` begins `e10`, which must not go with it.
        let executor = |n: usize| (format!("e{}{twin}", if n < 2 { 1 + 9 * n } else { 100 + n }), false);
        let executors = if self.plan.engine == Kind::Trino { 0 } else { executors };
        for (host, coordinator) in
            Vec::from_iter((0..coordinators).map(coordinator).chain((0..executors).map(executor)))
        {
            self.start_daemon(host, coordinator, cluster);
        }
    }

    pub fn start_daemon(&mut self, host: String, coordinator: bool, cluster: usize) -> usize {
        let at = self.daemons.len();
        let is_nameless = self.plan.route == Route::ScriptsWithoutIds || self.plan.engine.has_frontends();
        let first = self.daemons.iter().position(|other| other.host == host && other.cluster == cluster);
        let daemon = Daemon {
            id: self.new_daemon_id(),
            identity: first.filter(|_| is_nameless).unwrap_or(at),
            names_host: match self.plan.engine {
                Kind::Impala => is_nameless || self.rng.u8(..100) >= self.plan.old_layout,
                engine => engine == Kind::Doris,
            },
            root: self.plan.roots[usize::from(cluster == ELSEWHERE)],
            has_address: true,
            died: None,
            listed_until: Ms::MAX,
            last_write: 0,
            clock_error: 0,
            mute_until: 0,
            refuses_until: 0,
            listless_until: 0,
            hidden_until: 0,
            lists_itself: self.rng.bool(),
            agent_down_until: 0,
            host,
            coordinator,
            cluster,
        };
        note!(self, "d{at} starts on {}.{} as {}", daemon.host, DOMAINS[cluster], daemon.id);
        self.daemons.push(daemon);
        // A host's agent outlasts its daemons.
        let (route, has_agent) = (self.plan.route, coordinator || !self.one_in(3));
        match route {
            Route::Scripts | Route::ScriptsWithoutIds => self.within(0..20 * SECOND, Event::ScriptReads(at)),
            Route::Mixed if !coordinator && first.is_none() => {
                self.within(0..20 * SECOND, Event::Start(Job::Agent(Some(at))))
            }
            Route::Agents if first.is_none() && has_agent => {
                self.within(0..20 * SECOND, Event::Start(Job::Agent(Some(at))));
            }
            _ => {}
        }
        at
    }

    pub fn living(&self, wanted: impl Fn(&Daemon) -> bool) -> Vec<usize> {
        (0..self.daemons.len()).filter(|&at| self.daemons[at].died.is_none() && wanted(&self.daemons[at])).collect()
    }

    pub fn running_queries(&self) -> Vec<usize> {
        (0..self.queries.len()).filter(|&at| self.queries[at].ended.is_none()).collect()
    }

    /// Or else its start.
    pub fn last_write_of(&self, query: usize) -> Ms {
        let query = &self.queries[query];
        query.spills.iter().map(|&spill| self.spills[spill].last_write).fold(query.started, Ord::max)
    }

    pub fn restart(&mut self, old: usize) {
        let Daemon { host, coordinator, cluster, .. } = self.daemons[old].clone();
        let is_namesake = |other: &Daemon| other.host == host && other.cluster == cluster;
        if self.living(|other| is_namesake(other) && other.has_address).is_empty() {
            self.count("a daemon restarts on its host");
            // The membership has one entry for each address.
            self.daemons.iter_mut().filter(|other| is_namesake(other)).for_each(|other| other.listed_until = 0);
            self.start_daemon(host, coordinator, cluster);
        }
    }

    pub fn crash(&mut self, daemon: usize) {
        note!(self, "d{daemon} dies");
        self.daemons[daemon].died = Some(self.now);
        self.daemons[daemon].listed_until = self.now + self.rng.i64(0..MINUTE);
        for at in 0..self.queries.len() {
            let query = &self.queries[at];
            if query.coordinator == daemon {
                self.end_query(at);
            } else if query.ended.is_none() && query.spills.iter().any(|&spill| self.spills[spill].daemon == daemon) {
                self.queries[at].idle_until = 0;
                self.within(0..MINUTE, Event::End(at));
            }
        }
    }

    pub fn start_query(&mut self, coordinator: usize) -> usize {
        let (at, cluster) = (self.queries.len(), self.daemons[coordinator].cluster);
        let id = self.new_query_id(coordinator);
        let everyone = self.plan.engine == Kind::Impala && self.one_in(5);
        let mut writers = self.living(|daemon| daemon.cluster == cluster && (everyone || !daemon.coordinator));
        self.rng.shuffle(&mut writers);
        writers.truncate(self.rng.usize(1..=2 + writers.len() / 8));
        match self.plan.engine {
            // A spool has a directory for each stage, and counts as its coordinator's.
            Kind::Trino => writers = vec![coordinator; self.rng.usize(1..=2)],
            Kind::StarRocks => writers.truncate(1),
            _ => {}
        }
        note!(self, "q{at} starts on d{coordinator} as {id}, with daemons {writers:?}");
        let mut spills = Vec::new();
        for daemon in writers {
            let prefix = self.new_prefix(daemon, &id);
            spills.push(self.spills.len());
            self.within(0..20 * SECOND, Event::Spill(self.spills.len()));
            self.spills.push(Spill { prefix, query: at, daemon, last_write: 0, last_begun: 0 });
        }
        let filtered = self.plan.engine != Kind::Impala && self.plan.timeline.is_none() && self.one_in(3);
        self.queries.push(Query {
            id: QueryId::new(&id),
            coordinator,
            spills,
            filtered,
            was_omitted: false,
            idle_until: 0,
            started: self.now,
            ended: None,
        });
        // The long and quiet ones are those that a reaper could take for dead.
        match self.rng.u8(..6) {
            0 => {}
            1 | 2 => {
                self.within(0..self.plan.storm.min(2 * ms(self.plan.settings.timeouts.orphan_age)), Event::End(at))
            }
            _ => self.within(0..4 * MINUTE, Event::End(at)),
        }
        at
    }

    pub fn end_query(&mut self, at: usize) {
        if self.queries[at].ended.is_some() {
            return;
        }
        note!(self, "q{at} ends");
        self.queries[at].ended = Some(self.now);
        let mut lost_a_daemon = false;
        for spill in self.queries[at].spills.clone() {
            if self.daemons[self.spills[spill].daemon].died.is_some() {
                lost_a_daemon = true;
            } else if self.one_in(2) {
                self.bucket.clear(&self.spills[spill].prefix, self.now);
            }
            if self.is_stormy() && self.one_in(6) {
                self.within(0..10 * MINUTE, Event::Straggle(spill));
            }
        }
        let coordinator = self.queries[at].coordinator;
        if lost_a_daemon && self.daemons[coordinator].died.is_none() && self.is_stormy() && self.one_in(2) {
            self.count("a query is retried");
            self.start_query(coordinator);
        }
    }

    pub fn spill(&mut self, at: usize) {
        if self.queries[self.spills[at].query].ended.is_some() {
            return;
        }
        if self.one_in(12) {
            self.bucket.clear(&self.spills[at].prefix, self.now);
        }
        let files = if self.one_in(10) { self.rng.usize(4..14) } else { 1 };
        (0..files).for_each(|_| self.write_file(at));
        if self.is_stormy() && self.queries[self.spills[at].query].idle_until < self.now && self.one_in(2) {
            self.within(0..6 * self.plan.pace, Event::Spill(at));
        }
    }

    pub fn straggle(&mut self, at: usize) {
        if self.queries[self.spills[at].query].ended.is_some() && self.daemons[self.spills[at].daemon].died.is_none() {
            self.count("a query writes after its end");
            self.write_file(at);
        }
    }

    fn write_file(&mut self, at: usize) {
        let Spill { daemon, query, .. } = self.spills[at];
        if self.daemons[daemon].died.is_some() || self.lull.contains(&self.now) && !self.one_in(30) {
            return;
        }
        let prefix = self.spills[at].prefix.clone();
        let object = Object { owner: Owner::Spill(at), state: State::Current, bytes: 0, written: self.now };
        if self.plan.markers {
            let writer = &self.daemons[daemon];
            let has_directory = writer.names_host && self.plan.engine == Kind::Impala;
            let host = has_directory.then(|| format!("{}{}/", writer.root, writer.host));
            for (key, owner) in
                host.map(|key| (key, Owner::Host(daemon))).into_iter().chain([(prefix.clone(), object.owner)])
            {
                if !self.bucket.has(&key) {
                    self.create(&key, Object { owner, ..object });
                }
            }
        }
        let key = self.new_file(&prefix);
        let object = Object { bytes: self.rng.u64(1..1 << 24), ..object };
        note!(self, "d{daemon} writes for q{query}: {key}");
        // An upload sends no event, and the latency goal is for prefixes whose event arrived.
        if !self.plan.healthy && self.one_in(8) {
            self.bucket.put(&key, Object { state: State::Upload, ..object });
            self.within(0..ms(self.plan.settings.timeouts.query_grace) * 3 / 2, Event::CompleteUpload(key));
        } else {
            self.create(&key, object);
        }
        self.note_new_file(at);
    }

    fn note_new_file(&mut self, at: usize) {
        let spill = &mut self.spills[at];
        (spill.last_begun, spill.last_write, self.daemons[spill.daemon].last_write) = (self.now, self.now, self.now);
    }

    /// One whole file, whatever else is going on.
    pub fn write_object(&mut self, at: usize) {
        let key = self.new_file(&self.spills[at].prefix.clone());
        self.create(&key, Object { owner: Owner::Spill(at), state: State::Current, bytes: 1, written: self.now });
        self.note_new_file(at);
    }

    /// The object keeps the date on which its upload began.
    pub fn complete_upload(&mut self, key: &str) {
        let upload =
            self.bucket.under(key).find(|((other, _), _)| other == key).map(|(name, object)| (name.clone(), *object));
        let Some((name, object @ Object { owner: Owner::Spill(at), .. })) = upload else { return };
        let daemon = self.spills[at].daemon;
        if self.daemons[daemon].died.is_none() {
            note!(self, "d{daemon} completes the upload of {key}");
            self.bucket.objects.remove(&name);
            self.create(key, Object { state: State::Current, ..object });
            (self.spills[at].last_write, self.daemons[daemon].last_write) = (self.now, self.now);
        }
    }

    /// Keys that are nearly scratch, right beside the real thing.
    pub fn write_foreign_key(&mut self) {
        let Some(Spill { prefix, daemon, .. }) = self.rng.choice(&self.spills) else { return };
        let (name, host, root) =
            (prefix.trim_end_matches('/'), &self.daemons[*daemon].host, self.daemons[*daemon].root);
        let key = match self.rng.u8(..5) {
            0 => name.into(),
            1 => format!("{name}.bak/f"),
            2 => format!("{root}{host}/notes.txt"),
            3 => format!("{root}backup/old/{}/f", &name[root.len()..]),
            _ => format!("{root}README"),
        };
        note!(self, "somebody writes {key}");
        self.count("a foreign key is written");
        let state = if self.one_in(4) { State::Upload } else { State::Current };
        self.create(&key, Object { owner: Owner::Foreign, state, bytes: 1, written: self.now });
    }

    pub fn write_table(&mut self) {
        self.count("a table lies beside the scratch");
        for key in self.new_table() {
            self.create(&key, Object { owner: Owner::Foreign, state: State::Current, bytes: 1, written: self.now });
        }
    }

    fn create(&mut self, key: &str, object: Object) {
        self.bucket.put(key, object);
        if object.state == State::Upload || self.strikes(Fault::EventsLost, 1) {
            return;
        }
        let subject = |key: &str| format!(r#"{{"bucket":{{"name":"{BUCKET}"}},"object":{{"key":"{key}"}}}}"#);
        let body = if self.plan.seed.is_multiple_of(2) {
            let (time, detail) = (timestamp(self.now / SECOND * SECOND), subject(key));
            format!(r#"{{"detail-type":"Object Created","source":"aws.s3","time":"{time}","detail":{detail}}}"#)
        } else {
            let (time, s3) = (timestamp(self.now), subject(&key.replace('/', "%2F")));
            format!(r#"{{"Records":[{{"eventName":"ObjectCreated:Put","eventTime":"{time}","s3":{s3}}}]}}"#)
        };
        let late = 0..(self.plan.storm - self.now).clamp(1, 20 * MINUTE);
        if self.strikes(Fault::EventsRepeated, 1) {
            self.within(late.clone(), Event::Deliver(body.clone()));
        }
        let delay = if self.strikes(Fault::EventsLate, 1) { late } else { 0..2 * SECOND };
        self.within(delay, Event::Deliver(body));
    }
}
