//! Where a cluster spills, from the `/varz` of a few of its daemons. What cannot be read proves nothing either way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::future::join_all;

use super::pages::{self, Identity};
use super::survey::{DaemonSample, Roots, Survey};
use crate::domain::input::scratch_dirs::ScratchDir;
use crate::domain::prefix::{Root, leads_to};
use crate::web::Endpoint;
use crate::web::transport::{Transport, within};

/// Executors are often out of reach, and a round must not wait long for that.
pub(super) const EXECUTOR_TIMEOUT: Duration = Duration::from_secs(2);
/// A load balancer may pick a dead coordinator, and a wrong cluster must not pass for unproven because of that.
const ATTEMPTS: usize = 3;
/// Executors are asked again after so many rounds.
const ROUNDS_REMEMBERED: u32 = 10;

/// What an executor has said, and how many rounds ago.
type ExecutorRoot = (Option<Arc<Root>>, u32);

/// Those that were lately asked, by id.
#[derive(Default)]
pub(super) struct Executors(Mutex<BTreeMap<String, ExecutorRoot>>);

impl Executors {
    /// Dedicated coordinators may name no S3 directory, or another, so executors are asked unless one names `root`.
    pub async fn read_roots(
        &self,
        transport: &dyn Transport,
        survey: &Survey,
        samples: &[DaemonSample],
        root: Option<&Root>,
        limit: Duration,
    ) -> Roots {
        let heard = samples.iter().flat_map(|sample| &sample.heard).collect();
        let mut roots = ask(transport, survey, heard, ATTEMPTS, limit).await;

        let names_root = |id: &String| roots.get(id).zip(root).is_some_and(|(named, root)| leads_to(named, root));
        let in_doubt = samples.iter().filter(|sample| !sample.members.iter().any(names_root));
        let mut remembered = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        remembered.retain(|_, (_, age)| {
            *age += 1;
            *age < ROUNDS_REMEMBERED
        });
        let new: Vec<_> =
            in_doubt.flat_map(|sample| &sample.executors).filter(|(id, _)| !remembered.contains_key(id)).collect();
        let answers =
            ask(transport, survey, new.iter().map(|(_, endpoint)| endpoint).collect(), 1, EXECUTOR_TIMEOUT).await;
        remembered.extend(new.iter().map(|(id, _)| (id.clone(), (answers.get(id).cloned(), 0))));
        roots.extend(remembered.iter().filter_map(|(id, (root, _))| Some((id.clone(), root.clone()?))));
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = remembered;
        roots
    }
}

/// A page belongs to the daemon that wrote it, wherever it was asked for.
async fn ask(
    transport: &dyn Transport,
    survey: &Survey,
    endpoints: BTreeSet<&Endpoint>,
    attempts: usize,
    limit: Duration,
) -> Roots {
    let parse = |page: &[u8]| Ok::<(Identity, _), _>((pages::identity(page)?, pages::scratch_dirs(page)?));
    let persist = async |endpoint| {
        for _ in 0..attempts {
            match super::read(transport, endpoint, "/varz", parse).await {
                Err(problem) if problem.silent => {}
                answer => return answer.ok(),
            }
        }
        None
    };
    let read = async |endpoint| {
        let (by, dirs) = within(transport, limit, persist(endpoint)).await??;
        let [backend] = survey.matches(&by) else { return None };
        Some((backend.id.clone(), Arc::new(ScratchDir::parse(&dirs?).ok()?.root().clone())))
    };
    join_all(endpoints.into_iter().map(read)).await.into_iter().flatten().collect()
}
