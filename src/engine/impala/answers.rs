//! What the daemons have said in one round. An answer belongs to whoever wrote it, wherever it was asked for.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use super::pages::{self, Backend, BackendEntry, Identity, PageKind, Signed};
use crate::domain::heartbeat::{Heartbeat, Member, QueryList, View};
use crate::domain::prefix::Root;
use crate::engine::{Question, Reach};
use crate::web::{Endpoint, Problem};

/// How many of a cluster's daemons, of each kind, are asked where it spills.
const SAMPLED: usize = 3;

/// A daemon's place in `Answers::daemons`. A thousand pages may each list a thousand, so a view is kept as numbers.
type DaemonNumber = u32;

/// Where daemons spill, by their id.
pub(super) type SpillRoots = BTreeMap<String, Arc<Root>>;

/// One that some view lists.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ListedDaemon {
    pub backend: Backend,
    /// How its pages name it, and where we would ask it. It has neither if its web UI is off.
    pub identity: Option<Identity>,
    pub endpoint: Option<Endpoint>,
    number: DaemonNumber,
    /// As it was first listed. The same entry need not be read again.
    entry: BackendEntry<'static>,
}

pub(super) enum PageContent {
    View { known: Vec<DaemonNumber>, new: Vec<(BackendEntry<'static>, Backend)> },
    Queries(QueryList),
}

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
    view: Option<Arc<[DaemonNumber]>>,
    queries: Option<QueryList>,
    problem: Option<Problem>,
    /// Where it last answered.
    at: Option<Endpoint>,
}

#[derive(Default)]
pub(super) struct Answers {
    /// The union of all views.
    daemons: Vec<Arc<ListedDaemon>>,
    by_identity: BTreeMap<Identity, Vec<Arc<ListedDaemon>>>,
    by_id: HashMap<String, Vec<Arc<ListedDaemon>>>,
    /// The coordinators that have not answered in full.
    pub missing: BTreeSet<Arc<ListedDaemon>>,
    said: BTreeMap<Identity, Said>,
    /// Each distinct one, for the daemons to share.
    views: HashSet<Arc<[DaemonNumber]>>,
    /// The first list that had no new daemon, as it was written. While no query starts or ends, all pages have that text.
    usual_list: OnceLock<(Vec<u8>, Vec<DaemonNumber>)>,
}

impl Answers {
    pub fn read(&self, page: PageKind, body: &[u8], question: &Question) -> Signed<PageContent> {
        if page == PageKind::Queries {
            // The poller drops the others too, but only once a thousand such lists are in memory.
            let (by, list) = pages::signed_queries(body, |query| question.wants_ended(query));
            return (by, list.map(PageContent::Queries));
        }
        if let Some((text, known)) = self.usual_list.get()
            && let Some(by) = pages::signer_of_same_backends(body, text, known.len())
        {
            return (Ok(by), Ok(PageContent::View { known: known.clone(), new: Vec::new() }));
        }
        let (by, entries) = pages::signed_backends(body);
        let view = entries.and_then(|entries| self.read_view(&entries));
        if let Ok(PageContent::View { known, new }) = &view
            && new.is_empty()
            && self.usual_list.get().is_none()
            && let Some(text) = pages::backends_text(body)
        {
            self.usual_list.get_or_init(|| (text.into(), known.clone()));
        }
        (by, view)
    }

    fn read_view(&self, entries: &[BackendEntry]) -> Result<PageContent, String> {
        let (mut known, mut new) = (Vec::new(), Vec::new());
        for (index, entry) in entries.iter().enumerate() {
            match self.by_id.get(&*entry.backend_id).into_iter().flatten().find(|daemon| daemon.entry == *entry) {
                Some(daemon) => known.push(daemon.number),
                None => new.push((entry.to_static(), entry.read(index)?)),
            }
        }
        Ok(PageContent::View { known, new })
    }

    /// Returns whether this daemon had not shown this page before.
    pub fn record(&mut self, asked: &Endpoint, by: Identity, content: Result<PageContent, Problem>) -> bool {
        let mut said = self.said.remove(&by).unwrap_or_default();
        let mut is_news = false;
        said.at = Some(asked.clone());
        match content {
            Ok(PageContent::View { known: mut view, new }) => {
                is_news = said.view.is_none();
                for (entry, backend) in new {
                    view.push(self.list(asked, entry, backend));
                }
                view.extend(said.view.as_deref().unwrap_or_default());
                view.sort_unstable();
                view.dedup();
                let view = self.views.get(&*view).cloned().unwrap_or_else(|| view.into());
                self.views.insert(view.clone());
                said.view = Some(view);
            }
            Ok(PageContent::Queries(list)) => {
                is_news = said.queries.is_none();
                let joined = said.queries.get_or_insert_default();
                joined.running.extend(list.running);
                joined.ended.extend(list.ended);
            }
            Err(problem) => said.problem = Some(problem),
        }
        let speakers = self.matches(&by).to_vec();
        self.said.insert(by, said);
        self.update_missing(speakers);
        is_news
    }

    /// Adds a daemon to the union of all views, unless it is there in another spelling.
    fn list(&mut self, asked: &Endpoint, entry: BackendEntry<'static>, backend: Backend) -> DaemonNumber {
        let same_id = self.by_id.entry(backend.id.clone()).or_default();
        if let Some(known) = same_id.iter().find(|known| known.backend == backend) {
            return known.number;
        }
        let number = self.daemons.len() as DaemonNumber;
        let identity = backend.web.as_ref().map(Identity::of);
        let endpoint = backend.web.as_ref().map(|web| asked.towards(web));
        let daemon = Arc::new(ListedDaemon { backend, identity: identity.clone(), endpoint, number, entry });
        self.daemons.push(daemon.clone());
        // A second daemon with one id or address makes the first ambiguous too.
        let mut concerned = vec![daemon.clone()];
        let same_address = identity.map(|identity| self.by_identity.entry(identity).or_default());
        for alike in same_address.into_iter().chain([same_id]) {
            concerned.extend(alike.first().cloned());
            alike.push(daemon.clone());
        }
        self.update_missing(concerned);
        number
    }

    fn update_missing(&mut self, daemons: Vec<Arc<ListedDaemon>>) {
        for daemon in daemons {
            if daemon.backend.coordinator && self.list_of(&daemon).is_none() {
                self.missing.insert(daemon);
            } else {
                self.missing.remove(&daemon);
            }
        }
    }

    /// The listed daemons that have this web address. Only if there is just one do we know who answered.
    pub fn matches(&self, identity: &Identity) -> &[Arc<ListedDaemon>] {
        self.by_identity.get(identity).map_or(&[], Vec::as_slice)
    }

    pub fn has_heard(&self, daemon: &ListedDaemon) -> bool {
        self.said_by(daemon).is_some()
    }

    /// Whether this daemon has yet to show this page, and could be asked for it.
    pub fn lacks(&self, daemon: &ListedDaemon, page: PageKind) -> bool {
        let has_shown = |said: &Said| match page {
            PageKind::Backends => said.view.is_some(),
            PageKind::Queries => said.queries.is_some(),
        };
        daemon.identity.is_some() && !self.said_by(daemon).is_some_and(has_shown)
    }

    pub fn is_ambiguous(&self, daemon: &ListedDaemon) -> bool {
        daemon.identity.as_ref().is_some_and(|identity| self.matches(identity).len() > 1)
            || self.by_id.get(&daemon.backend.id).is_some_and(|same_id| same_id.len() > 1)
    }

    pub fn lacks_view_of_unmatched(&self) -> bool {
        self.said.iter().any(|(identity, said)| said.view.is_none() && self.matches(identity).is_empty())
    }

    /// What was wrong with a page that this daemon wrote.
    pub fn problem_of(&self, daemon: &ListedDaemon) -> Option<&Problem> {
        self.said_by(daemon)?.problem.as_ref()
    }

    /// One for each view whose sender is in no earlier one.
    pub fn samples(&self, reach: Reach) -> Vec<DaemonSample> {
        let (mut samples, mut covered) = (Vec::new(), BTreeSet::new());
        for (identity, said) in &self.said {
            let [sender] = self.matches(identity) else { continue };
            if covered.contains(sender) {
                continue;
            }
            let view = said.view.as_deref().unwrap_or_default().iter().map(|&number| &self.daemons[number as usize]);
            let members: BTreeSet<&Arc<ListedDaemon>> = view.chain([sender]).collect();
            let heard = members.iter().filter_map(|daemon| self.said_by(daemon)?.at.clone());
            let executors = members.iter().filter(|daemon| reach == Reach::Cluster && !daemon.backend.coordinator);
            let executors = executors.filter_map(|daemon| Some((daemon.backend.id.clone(), daemon.endpoint.clone()?)));
            samples.push(DaemonSample {
                members: members.iter().map(|daemon| daemon.backend.id.clone()).collect(),
                heard: heard.take(SAMPLED).collect(),
                executors: executors.take(SAMPLED).collect(),
            });
            covered.extend(members);
        }
        samples
    }

    pub fn heartbeats(&self, roots: &SpillRoots) -> Vec<Heartbeat> {
        // In the daemons' own order, which is the same whichever page came first.
        let members: BTreeMap<_, _> = self.daemons.iter().map(|one| (one, Arc::new(member(one, roots)))).collect();
        let view_of = |numbers: &[DaemonNumber]| -> View {
            let listed = members.iter().filter(|(daemon, _)| numbers.binary_search(&daemon.number).is_ok());
            listed.map(|(_, member)| member.clone()).collect()
        };
        let (mut heartbeats, mut views) = (Vec::new(), HashMap::new());
        for (identity, said) in &self.said {
            let [daemon] = self.matches(identity) else { continue };
            let queries = self.list_of(daemon).filter(|_| daemon.backend.coordinator).cloned();
            let shared = |numbers| views.entry(Arc::as_ptr(numbers)).or_insert_with(|| view_of(numbers)).clone();
            let view = said.view.as_ref().map(shared);
            heartbeats.push(Heartbeat { daemon: member(daemon, roots), queries, view, ..Heartbeat::default() });
        }
        heartbeats
    }

    fn said_by(&self, daemon: &ListedDaemon) -> Option<&Said> {
        self.said.get(daemon.identity.as_ref()?)
    }

    /// A list counts only if we know whose it is, and only beside the same daemon's view, which may name a coordinator
    /// that no other does.
    fn list_of(&self, daemon: &ListedDaemon) -> Option<&QueryList> {
        self.said_by(daemon).filter(|said| said.view.is_some() && !self.is_ambiguous(daemon))?.queries.as_ref()
    }
}

fn member(ListedDaemon { backend, endpoint, .. }: &ListedDaemon, roots: &SpillRoots) -> Member {
    Member {
        id: Some(backend.id.clone()),
        host: backend.host.clone(),
        port: Some(backend.port),
        coordinator: backend.coordinator,
        url: endpoint.as_ref().filter(|_| backend.coordinator).map(Endpoint::to_string),
        spills_to: roots.get(&backend.id).cloned(),
    }
}
