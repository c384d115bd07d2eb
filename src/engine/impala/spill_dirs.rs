//! Where a cluster spills, from the `/varz` of a few of its daemons. What cannot be read proves nothing either way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::answers::{Answers, SpillRoots};
use super::{json_page, pages};
use crate::domain::input::scratch_dirs::ScratchDir;
use crate::domain::prefix::{Root, leads_to};
use crate::engine::DAEMONS_AT_ONCE;
use crate::engine::Question;
use crate::parallel;
use crate::web::transport::Transport;
use crate::web::{Endpoint, Reply};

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
    /// Dedicated coordinators may name no S3 directory, or another, so executors are asked unless one names the root.
    pub async fn read_roots(
        &self,
        transport: &dyn Transport,
        answers: &Answers,
        question: &Question,
        limit: Duration,
    ) -> SpillRoots {
        let (samples, root) = (answers.samples(question.reach), question.root.as_ref());
        let heard = samples.iter().flat_map(|sample| &sample.heard).collect();
        let mut roots = ask(transport, answers, heard, ATTEMPTS, limit).await;

        let names_root = |id: &String| roots.get(id).zip(root).is_some_and(|(named, root)| leads_to(named, root));
        let in_doubt = samples.iter().filter(|sample| !sample.members.iter().any(names_root));
        let mut remembered = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        remembered.retain(|_, (_, age)| {
            *age += 1;
            *age < ROUNDS_REMEMBERED
        });
        let new: Vec<_> =
            in_doubt.flat_map(|sample| &sample.executors).filter(|(id, _)| !remembered.contains_key(id)).collect();
        let named = ask(transport, answers, new.iter().map(|(_, at)| at).collect(), 1, EXECUTOR_TIMEOUT).await;
        remembered.extend(new.iter().map(|(id, _)| (id.clone(), (named.get(id).cloned(), 0))));
        roots.extend(remembered.iter().filter_map(|(id, (root, _))| Some((id.clone(), root.clone()?))));
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = remembered;
        roots
    }
}

/// A page belongs to the daemon that wrote it, wherever it was asked for.
async fn ask(
    transport: &dyn Transport,
    answers: &Answers,
    endpoints: BTreeSet<&Endpoint>,
    attempts: usize,
    limit: Duration,
) -> SpillRoots {
    let get = json_page("/varz");
    let parse = |page: &Reply| Ok((pages::identity(&page.body)?, pages::scratch_dirs(&page.body)?));
    let persist = async |endpoint| {
        for _ in 0..attempts {
            match transport.read(endpoint, &get, get.path, parse).await {
                Err(problem) if problem.silent => {}
                answer => return answer.ok(),
            }
        }
        None
    };
    let read = async |endpoint| {
        let (by, dirs) = transport.within(limit, persist(endpoint)).await??;
        let [daemon] = answers.matches(&by) else { return None };
        Some((daemon.backend.id.clone(), Arc::new(ScratchDir::parse(&dirs?).ok()?.root().clone())))
    };
    parallel::all(DAEMONS_AT_ONCE, Vec::from_iter(endpoints.into_iter().map(read)))
        .await
        .into_iter()
        .flatten()
        .collect()
}
