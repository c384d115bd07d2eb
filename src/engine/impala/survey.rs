//! What the daemons have said in one round. An answer belongs to whoever wrote it, wherever it was asked for.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::catalog::{Catalog, Number};
use super::pages::{Backend, Identity};
use crate::domain::heartbeat::{Heartbeat, Member, QueryList, View};
use crate::domain::prefix::Root;
use crate::engine::Reach;
use crate::web::{Endpoint, Problem};

/// How many of a cluster's daemons, of each kind, are asked where it spills.
const SAMPLED: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PageKind {
    Backends,
    Queries,
}

impl PageKind {
    pub fn path(self) -> &'static str {
        match self {
            Self::Backends => "/backends",
            Self::Queries => "/queries",
        }
    }
}

pub(super) enum PageContent {
    View(Vec<Number>),
    Queries(QueryList),
}

pub(super) struct SignedPage {
    pub by: Identity,
    pub content: Result<PageContent, Problem>,
}

/// Where daemons spill, by their id.
pub(super) type Roots = BTreeMap<String, Arc<Root>>;

/// The daemons of one view, and a few to ask for their settings.
pub(super) struct DaemonSample {
    /// Their ids.
    pub members: Vec<String>,
    /// Where some of them have answered in this round.
    pub heard: Vec<Endpoint>,
    /// With their ids.
    pub executors: Vec<(String, Endpoint)>,
}

/// Several answers of one daemon are joined, which errs on the side of keeping.
#[derive(Default)]
struct Said {
    /// In order.
    view: Option<Arc<[Number]>>,
    queries: Option<QueryList>,
    problem: Option<Problem>,
    /// Where it last answered.
    at: Option<Endpoint>,
}

#[derive(Default)]
pub(super) struct Survey {
    pub catalog: Catalog,
    /// Each distinct one, for the daemons to share.
    views: HashSet<Arc<[Number]>>,
    /// By number.
    is_listed: Vec<bool>,
    /// The listed coordinators that have not answered in full.
    missing: BTreeSet<Arc<Backend>>,
    /// The union of all views, each daemon with the endpoint at which we would ask it.
    listed: BTreeMap<Arc<Backend>, Option<Endpoint>>,
    by_identity: BTreeMap<Identity, Vec<Arc<Backend>>>,
    by_id: BTreeMap<String, Vec<Arc<Backend>>>,
    said: BTreeMap<Identity, Said>,
}

impl Survey {
    /// Returns whether this daemon had not shown this page before.
    pub fn record(&mut self, asked: &Endpoint, answer: SignedPage) -> bool {
        let mut said = self.said.remove(&answer.by).unwrap_or_default();
        let mut new = false;
        said.at = Some(asked.clone());
        match answer.content {
            Ok(PageContent::View(mut view)) => {
                new = said.view.is_none();
                view.iter().for_each(|&number| self.list(asked, number));
                view.extend(said.view.as_deref().unwrap_or_default());
                view.sort_unstable();
                view.dedup();
                let view = self.views.get(&*view).cloned().unwrap_or_else(|| view.into());
                self.views.insert(view.clone());
                said.view = Some(view);
            }
            Ok(PageContent::Queries(list)) => {
                new = said.queries.is_none();
                let joined = said.queries.get_or_insert_default();
                joined.running.extend(list.running);
                joined.ended.extend(list.ended);
            }
            Err(problem) => said.problem = Some(problem),
        }
        let backends = self.matches(&answer.by).to_vec();
        self.said.insert(answer.by, said);
        backends.into_iter().for_each(|backend| self.review(backend));
        new
    }

    fn list(&mut self, asked: &Endpoint, number: Number) {
        self.is_listed.resize(self.is_listed.len().max(number as usize + 1), false);
        if std::mem::replace(&mut self.is_listed[number as usize], true) {
            return;
        }
        let backend = self.catalog.get(number).clone();
        self.listed.insert(backend.clone(), backend.web.as_ref().map(|web| asked.towards(web)));
        // Only a second of the same id or address changes anything for the first.
        let mut concerned = vec![backend.clone()];
        let by_web = backend.web.as_ref().map(|web| self.by_identity.entry(Identity::of(web)).or_default());
        for alike in by_web.into_iter().chain([self.by_id.entry(backend.id.clone()).or_default()]) {
            concerned.extend(alike.first().cloned());
            alike.push(backend.clone());
        }
        concerned.into_iter().for_each(|backend| self.review(backend));
    }

    fn review(&mut self, backend: Arc<Backend>) {
        if backend.coordinator && (self.list_of(&backend).is_none() || self.is_ambiguous(&backend)) {
            self.missing.insert(backend);
        } else {
            self.missing.remove(&backend);
        }
    }

    /// The listed daemons that have this web address. Only if there is just one do we know who answered.
    pub fn matches(&self, identity: &Identity) -> &[Arc<Backend>] {
        self.by_identity.get(identity).map_or(&[], Vec::as_slice)
    }

    pub fn has_heard(&self, backend: &Backend) -> bool {
        self.said_by(backend).is_some()
    }

    /// The listed coordinators that have not answered in full, each with the endpoint at which to ask it.
    pub fn missing(&self) -> impl Iterator<Item = (&Backend, Option<&Endpoint>)> {
        self.missing.iter().map(|backend| (&**backend, self.listed.get(backend).and_then(Option::as_ref)))
    }

    /// The pages that this daemon has yet to show, of those that asking could get.
    pub fn lacks(&self, backend: &Backend) -> impl Iterator<Item = PageKind> + use<> {
        let said = self.said_by(backend);
        let askable = backend.web.is_some();
        let view = askable && said.is_none_or(|said| said.view.is_none());
        let running = askable && said.is_none_or(|said| said.queries.is_none());
        view.then_some(PageKind::Backends).into_iter().chain(running.then_some(PageKind::Queries))
    }

    pub fn is_ambiguous(&self, backend: &Backend) -> bool {
        backend.web.as_ref().is_some_and(|web| self.matches(&Identity::of(web)).len() > 1)
            || self.by_id.get(&backend.id).is_some_and(|entries| entries.len() > 1)
    }

    pub fn lacks_view_of_unmatched(&self) -> bool {
        self.said.iter().any(|(identity, said)| said.view.is_none() && self.matches(identity).is_empty())
    }

    /// What was wrong with a page that this daemon wrote.
    pub fn problem_of(&self, backend: &Backend) -> Option<&Problem> {
        self.said_by(backend)?.problem.as_ref()
    }

    /// One for each view whose sender is in no earlier one.
    pub fn samples(&self, reach: Reach) -> Vec<DaemonSample> {
        let (mut samples, mut covered) = (Vec::new(), BTreeSet::new());
        for (identity, said) in &self.said {
            let [sender] = self.matches(identity) else { continue };
            if covered.contains(sender) {
                continue;
            }
            let view = said.view.as_deref().unwrap_or_default().iter().map(|&number| self.catalog.get(number));
            let members: BTreeSet<&Arc<Backend>> = view.chain([sender]).collect();
            let heard = members.iter().filter_map(|backend| self.said_by(backend)?.at.clone());
            let executors = members.iter().filter(|backend| reach == Reach::Cluster && !backend.coordinator);
            let executors =
                executors.filter_map(|&backend| Some((backend.id.clone(), self.listed.get(backend)?.clone()?)));
            samples.push(DaemonSample {
                members: members.iter().map(|backend| backend.id.clone()).collect(),
                heard: heard.take(SAMPLED).collect(),
                executors: executors.take(SAMPLED).collect(),
            });
            covered.extend(members);
        }
        samples
    }

    pub fn heartbeats(&self, roots: &Roots) -> Vec<Heartbeat> {
        let (ranks, mut members, mut views) = (self.catalog.ranks(), HashMap::new(), HashMap::new());
        let mut view_of = |numbers: &[Number]| -> View {
            let mut numbers = numbers.to_vec();
            numbers.sort_unstable_by_key(|&number| ranks[number as usize]);
            let new = |&number: &Number| Arc::new(self.member(self.catalog.get(number), roots));
            numbers.into_iter().map(|number| members.entry(number).or_insert_with_key(new).clone()).collect()
        };
        let heartbeat = |(identity, said): (&Identity, &Said)| {
            let [backend] = self.matches(identity) else { return None };
            let queries = self.list_of(backend).filter(|_| backend.coordinator && !self.is_ambiguous(backend));
            Some(Heartbeat {
                daemon: self.member(backend, roots),
                queries: queries.cloned(),
                view: said
                    .view
                    .as_ref()
                    .map(|view| views.entry(Arc::as_ptr(view)).or_insert_with(|| view_of(view)).clone()),
                ..Heartbeat::default()
            })
        };
        self.said.iter().filter_map(heartbeat).collect()
    }

    fn member(&self, backend: &Backend, roots: &Roots) -> Member {
        let endpoint = self.listed.get(backend).and_then(Option::as_ref).filter(|_| backend.coordinator);
        Member {
            id: Some(backend.id.clone()),
            host: backend.host.clone(),
            port: Some(backend.port),
            coordinator: backend.coordinator,
            url: endpoint.map(Endpoint::to_string),
            spills_to: roots.get(&backend.id).cloned(),
        }
    }

    fn said_by(&self, backend: &Backend) -> Option<&Said> {
        self.said.get(&Identity::of(backend.web.as_ref()?))
    }

    /// A list counts only beside the same daemon's view, which may name a coordinator that no other does.
    fn list_of(&self, backend: &Backend) -> Option<&QueryList> {
        self.said_by(backend).filter(|said| said.view.is_some())?.queries.as_ref()
    }
}
