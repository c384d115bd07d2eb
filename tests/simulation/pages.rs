//! The model's web UIs, which the real pollers and agents ask.

use scratch_reaper::web::{Endpoint, Get, Problem, Reply};
use serde_json::{Value, json};

use crate::cluster::{DOMAINS, ELSEWHERE, OURS, SECOND_CLUSTER};
use crate::engines::Kind;
use crate::faults::Fault;
use crate::plan::{Mistake, Naming, Sabotage};
use crate::world::{BUCKET, World};

// By its path, since the simulation is also built without the feature `demo`.
#[path = "../../src/demo/impala/pages.rs"]
mod impala;

const WEB_PORT: u16 = 25000;

fn problem(status: Option<u16>, silent: bool) -> Problem {
    Problem { status, silent, subject: format!("{status:?}"), fix: None, redirect: None }
}

pub fn silence() -> Problem {
    problem(None, true)
}

impl World {
    pub fn endpoint_of(&self, daemon: usize) -> Endpoint {
        Endpoint::at("http", &self.web_host(daemon), WEB_PORT).unwrap()
    }

    pub fn web_host(&self, daemon: usize) -> String {
        format!("{}.{}", self.daemons[daemon].host, DOMAINS[self.daemons[daemon].cluster])
    }

    /// The clusters that the operator has the reaper hear.
    pub fn heard_clusters(&self) -> &'static [usize] {
        match self.plan.mistake {
            Some(Mistake::TwoClusters) if self.is_stormy() => &[OURS, SECOND_CLUSTER],
            Some(Mistake::WrongCluster) if self.is_stormy() => &[ELSEWHERE],
            Some(Mistake::ExtraCluster) if self.is_stormy() => &[OURS, ELSEWHERE],
            _ => &[OURS],
        }
    }

    pub fn given(&self) -> Vec<Endpoint> {
        let hosts =
            (0..self.given_coordinators).map(|n| if self.plan.ingress { "ingress".into() } else { format!("c{n}") });
        let hosts = hosts.take(if self.plan.ingress { 1 } else { usize::MAX });
        let of = |&cluster: &usize| hosts.clone().map(move |host: String| format!("{host}.{}", DOMAINS[cluster]));
        self.heard_clusters().iter().flat_map(of).map(|host| Endpoint::at("http", &host, WEB_PORT).unwrap()).collect()
    }

    /// Who is at an address, if anyone.
    pub fn resolve(&mut self, endpoint: &Endpoint) -> Option<usize> {
        let (host, domain) = endpoint.host().split_once('.')?;
        let mut cluster = DOMAINS.iter().position(|&known| known == domain)?;
        if self.strikes(Fault::Firewall, 1) || self.plan.only_ingress && host != "ingress" {
            return None;
        }
        if cluster == OURS && self.strikes(Fault::Misrouted, 1) {
            cluster = ELSEWHERE;
        }
        let is_swapped = self.plan.engine == Kind::Impala && self.strikes(Fault::WrongCoordinator, 2);
        let anyone = host == "ingress" || is_swapped;
        let there = self.living(|daemon| {
            daemon.cluster == cluster
                && daemon.has_address
                && if anyone { daemon.coordinator } else { daemon.host == host }
        });
        self.pick(&there)
    }

    pub fn is_mute(&mut self, daemon: usize) -> bool {
        self.daemons[daemon].died.is_some() || self.lasts(Fault::CoordinatorMute, self.daemons[daemon].mute_until)
    }

    pub fn refuses(&mut self, daemon: usize) -> bool {
        self.strikes(Fault::LoginRefused, 1) || self.lasts(Fault::DaemonRefuses, self.daemons[daemon].refuses_until)
    }

    /// What a daemon that is not mute answers to a reaper that has memory, or to one that has none.
    pub fn serve(&mut self, daemon: usize, get: &Get, has_memory: bool) -> Result<Reply, Problem> {
        if self.refuses(daemon) {
            return Err(problem(Some(401), false));
        }
        let (path, item) = (get.path, get.item.as_deref());
        let page = match self.plan.engine {
            Kind::Impala => self.impala_page(daemon, path, has_memory),
            Kind::Trino => self.trino_page(daemon, path, item),
            Kind::StarRocks | Kind::Doris => self.frontend_page(daemon, format!("{get:?}").contains("frontends")),
        };
        let reply =
            |page: Value| Reply { content_type: Some("application/json".into()), body: page.to_string().into() };
        page.map(reply).map_err(|status| problem(Some(status), false))
    }

    /// A daemon that is cut off from the others lists nobody else, and perhaps not even itself.
    fn view(&mut self, of: usize) -> Vec<usize> {
        if self.lasts(Fault::DaemonHidden, self.daemons[of].hidden_until) {
            return Vec::from_iter(self.daemons[of].lists_itself.then_some(of));
        }
        let share = if self.strikes(Fault::PartialViews, 1) { self.rng.u8(..4) } else { 4 };
        let all = 0..self.daemons.len();
        let is_listed = |at: &usize| {
            let other = &self.daemons[*at];
            let is_member = other.cluster == self.daemons[of].cluster && self.now < other.listed_until;
            *at == of || is_member && self.now >= other.hidden_until && self.rng.u8(..4) < share
        };
        all.filter(is_listed).collect()
    }

    /// `None` if it fails to make the list.
    pub fn running(&mut self, daemon: usize) -> Option<Vec<usize>> {
        if self.strikes(Fault::ListsFail, 2) || self.now < self.daemons[daemon].listless_until {
            return None;
        }
        let mut running = Vec::new();
        for at in 0..self.queries.len() {
            let query = &self.queries[at];
            let is_emptied = self.is_sabotaged(Sabotage::EmptyLists) && self.now < self.plan.storm / 2;
            if query.coordinator != daemon || query.ended.is_some() || is_emptied {
                continue;
            }
            if query.filtered && self.plan.engine.has_frontends() {
                continue;
            }
            if !query.was_omitted && self.plan.engine != Kind::Trino && self.strikes(Fault::ListsOmit, 1) {
                self.queries[at].was_omitted = true;
            } else {
                running.push(at);
            }
        }
        Some(running)
    }

    /// After the storm the operator has seen to it, as `doctor` asks.
    fn names_root(&self, daemon: usize) -> bool {
        self.plan.engine == Kind::Impala
            && (self.plan.naming == Naming::All
                || !self.is_stormy()
                || self.plan.naming == Naming::Executors && !self.daemons[daemon].coordinator)
    }

    fn impala_page(&mut self, daemon: usize, path: &str, has_memory: bool) -> Result<Value, u16> {
        let mut page = match path {
            "/backends" => {
                let mut view = self.view(daemon);
                self.complete_view(&mut view, has_memory);
                let backend = |&at: &usize| {
                    let (daemon, url) = (&self.daemons[at], format!("http://{}:{WEB_PORT}", self.web_host(at)));
                    impala::backend(&daemon.host, &daemon.id, &url, daemon.coordinator)
                };
                impala::backends(view.iter().map(backend))
            }
            "/queries" => {
                let running = self.running(daemon).ok_or(500_u16)?;
                let query = |&at: &usize| impala::query(self.queries[at].id.as_str(), "RUNNING");
                let has_ended =
                    |&at: &usize| self.queries[at].coordinator == daemon && self.queries[at].ended.is_some();
                let completed: Vec<usize> = (0..self.queries.len()).rev().filter(has_ended).take(2).collect();
                impala::queries(running.iter().map(query).collect(), completed.iter().map(query).collect())
            }
            "/varz" => {
                let path = self.daemons[daemon].root.trim_end_matches("impala-scratch/");
                let dirs =
                    if self.names_root(daemon) { format!("/buffer,s3a://{BUCKET}/{path}") } else { "/tmp".into() };
                impala::flags(&[("scratch_dirs", &dirs)])
            }
            _ => panic!("{path} is no page that the reaper may ask for"),
        };
        impala::name_web_ui(&mut page, &self.web_host(daemon), WEB_PORT);
        Ok(page)
    }

    /// As in release 434, which names its process only in its queries' ids.
    fn trino_page(&mut self, daemon: usize, path: &str, item: Option<&str>) -> Result<Value, u16> {
        if path == "/v1/info" {
            return Ok(json!({"coordinator": true, "starting": false}));
        }
        let running = self.running(daemon).ok_or(500_u16)?;
        let own = || (0..self.queries.len()).filter(|&at| self.queries[at].coordinator == daemon);
        let record = |at: usize| json!({"queryId": self.queries[at].id, "state": if running.contains(&at) { "RUNNING" } else { "FAILED" }});
        match item.map(|id| own().find(|&at| self.queries[at].id.as_str() == id)) {
            None => Ok(own().filter(|&at| !self.queries[at].filtered).map(record).collect()),
            Some(Some(at)) if !self.queries[at].filtered => Ok(record(at)),
            Some(Some(at)) if running.contains(&at) => Err(403),
            Some(_) => Err(410),
        }
    }

    fn frontend_page(&mut self, daemon: usize, wants_view: bool) -> Result<Value, u16> {
        let (columns, rows): (&[&str], Vec<Vec<String>>) = if wants_view {
            let mut view = self.view(daemon);
            view.retain(|&at| self.daemons[at].coordinator);
            (&["IP", "HttpPort"], view.iter().map(|&at| vec![self.web_host(at), WEB_PORT.to_string()]).collect())
        } else {
            let running = self.running(daemon).ok_or(500_u16)?;
            (&["QueryId"], running.iter().map(|&at| vec![self.queries[at].id.to_string()]).collect())
        };
        Ok(match self.plan.engine {
            Kind::Doris => json!({"code": 0, "data": {"columnNames": columns, "rows": rows}}),
            _ => rows.into_iter().map(|row| columns.iter().copied().zip(row).collect::<Value>()).collect(),
        })
    }
}
