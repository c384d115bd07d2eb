//! `doctor`'s checks, of a deployed stack or of a cluster and its bucket before deploying. Only the canary writes.

use std::collections::{BTreeMap, BTreeSet};

use aws_config::SdkConfig;
use futures::future::join;

pub use self::canary::Trial;
pub use self::check::{ASLEEP, Check};
use self::check::{CREDENTIALS, CheckName, DELETES, POLL, REGION, SCRATCH_DIRS, SITES, SWEEP, UNCLAIMED};
use self::shared::Shared;
use super::find::{Located, TABLE_VARIABLE};
use super::root::{Snapshot, StackRoot, snapshots};
use super::sample::sample;
use super::{Stack, no_site};
use crate::aws::stacks;
use crate::domain::BadInput;
use crate::domain::diagnostic::WRONG_REGION;
use crate::domain::error::Error;
use crate::domain::finding::Grade;
use crate::domain::prefix::{Root, Scope};
use crate::engine::Cluster;
use crate::engine::registry::Engine;
use crate::parallel::{self, AT_ONCE};
use crate::site::name::SiteName;
use crate::site::{roots, unclaimed};

mod bucket;
mod canary;
mod canary_object;
mod check;
mod cluster;
mod delivery;
mod lifecycle;
mod shared;
mod sweeper;

const TABLE: CheckName = CheckName("table");
const SCRATCH_ROOTS: CheckName = CheckName("scratch-roots");

/// The root and the coordinators that the operator names. What they mean turns on the engine, which a stack knows.
pub trait GivenCluster {
    fn is_given(&self) -> bool;
    fn root(&self, engine: &Engine) -> Result<Option<Root>, BadInput>;
    fn connect(&self, engine: &Engine) -> Result<Option<Box<dyn Cluster>>, BadInput>;
}

pub async fn before_deploying(engine: &Engine, given: &impl GivenCluster) -> Result<Vec<Check>, Error> {
    let (cluster, mut root) = (given.connect(engine)?, given.root(engine)?);
    let mut checks = Vec::from_iter(root.as_ref().and_then(bucket::unservable));
    if root.is_none() {
        match roots::named_by(roots::source(cluster.as_deref(), engine)?).await {
            Ok(named) => root = Some(named),
            Err(error) => checks.push(SCRATCH_DIRS.error(Grade::Fail, error)),
        }
    }
    let aws = crate::aws::config().await;
    let scope = root.map(|root| Scope { root, layout: engine.layout.clone() });
    // Listed before the cluster is asked, so that a daemon which joins in between is no unknown writer.
    let mut listed = None;
    if let Some(scope) = &scope {
        let (shared, root) = (&Shared::new(&aws), &scope.root);
        match bucket::reach(&shared.s3, root).await {
            Ok(()) => {
                let (of_bucket, of_rules, routes, sample) = futures::join!(
                    Box::pin(bucket::inspect(shared, root, None)),
                    Box::pin(lifecycle::inspect(shared, root, engine.name)),
                    Box::pin(delivery::routes(shared, root)),
                    Box::pin(sample(&aws, engine, root))
                );
                checks.extend(signed_in(&aws).into_iter().chain(of_bucket).chain(of_rules).chain([routes]));
                match sample {
                    Ok(sample) => listed = Some(sample),
                    Err(error) => checks.push(bucket::RIGHTS.blame(error.diagnostic)),
                }
            }
            Err(check) => checks.push(check),
        }
    }
    let rows = listed.as_ref().map_or(&[][..], |sample| &sample.found.rows);
    let (answers, heard) = cluster::ask(cluster.as_deref(), engine, scope.as_ref(), rows).await;
    checks.extend(answers);
    if let (Some(sample), Some(scope)) = (&listed, &scope) {
        checks.extend(cluster::inspect_sample(sample, &scope.root, heard));
    }
    Check::rename_for(&mut checks, engine);
    Ok(in_order(checks))
}

pub async fn of_stack(
    located: Located,
    name: Option<&SiteName>,
    given: &impl GivenCluster,
    trial: Option<&Trial>,
) -> Result<Vec<Check>, Error> {
    let stack = match Stack::at(located).await {
        Ok(stack) => stack,
        Err(error) => return Ok(vec![TABLE.blame(error.diagnostic().clone())]),
    };
    stack.check(name)?;
    let names = if given.is_given() { vec![stack.one(name)?] } else { stack.chosen(name) };
    let mut checks = Vec::from(signed_in(&stack.aws));
    if names.is_empty() {
        checks.push(SITES.error(Grade::Warn, no_site()));
    }
    if let Some(warning) = stack.fleet.as_ref().and_then(|(fleet, _)| fleet.allowed_roots().warning()) {
        checks.push(SCRATCH_ROOTS.error(Grade::Warn, warning));
    }
    if stack.fleet.is_some() && name.is_none() {
        checks.extend(of_unclaimed(&stack).await);
    }
    let shared = Shared::new(&stack.aws);
    let sites = parallel::all(AT_ONCE, names.iter().map(|name| Box::pin(of_site(&stack, &shared, name, given)))).await;
    let mut sites = sites.into_iter().collect::<Result<Vec<_>, _>>()?;
    if let Some(trial) = trial {
        // All at once, so that they share one wait. The trial bounds their requests.
        let roots = Vec::from_iter(sites.iter_mut().flat_map(|site| &mut site.roots));
        parallel::all(roots.len(), roots.into_iter().map(|(root, found)| Box::pin(add_canary(root, trial, found))))
            .await;
    }
    for (name, found) in names.iter().zip(sites) {
        let site = Some(name).filter(|_| names.len() > 1);
        checks.extend(found.merged().into_iter().map(|check| Check { site: site.cloned(), ..check }));
    }
    let queues = match &stack.fleet {
        Some((_, queues)) => Some(queues.clone()),
        None => stack.roots_of(&SiteName::default()).await.ok().map(|mut roots| roots.swap_remove(0).queues),
    };
    if let Some(queues) = &queues {
        checks.push(delivery::dead_letters(&stack.aws, queues).await);
    }
    if let Some(stack_name) = queues.as_ref().map(|queues| queues.name.as_str()).or(stacks::name_in(&stack.table)) {
        // These two checks have their functions' names.
        for function in [SWEEP, POLL] {
            if function.has_failed(&checks) {
                checks.push(sweeper::start(&stack.aws, stack_name, function.0).await);
            }
        }
    }
    // What was said of the table's region does not hold if the bucket is in another.
    let failed = checks.iter().filter(|check| check.outcome == Grade::Fail);
    let failed = BTreeSet::from_iter(failed.map(|check| (check.site.clone(), check.name)));
    checks.retain(|check| check.outcome != Grade::Ok || !failed.contains(&(check.site.clone(), check.name)));
    Ok(in_order(checks))
}

async fn of_unclaimed(stack: &Stack) -> Vec<Check> {
    let now = jiff::Timestamp::now();
    match stack.unclaimed().await {
        Ok(none) if none.is_empty() => {
            vec![UNCLAIMED.ok("no scratch was seen in ScratchRoots that belongs to no site")]
        }
        Ok(all) => unclaimed::findings(&all, now).all.iter().filter_map(|finding| Check::of(finding, now)).collect(),
        Err(error) => vec![UNCLAIMED.blame(error.into())],
    }
}

/// The stack's own checks first. A check's results stay together, in the order in which the checks first came.
fn in_order(mut checks: Vec<Check>) -> Vec<Check> {
    let mut order = BTreeMap::new();
    for (position, check) in checks.iter().enumerate() {
        order.entry((check.site.clone(), check.name)).or_insert(position);
    }
    checks.sort_by_cached_key(|check| (check.site.is_some(), order[&(check.site.clone(), check.name)]));
    checks
}

fn signed_in(aws: &SdkConfig) -> [Check; 2] {
    let region = match aws.region() {
        Some(region) => REGION.ok(region.to_string()),
        None => REGION.warn("none is set, and `sam deploy` needs one", "set AWS_REGION to the bucket's"),
    };
    [CREDENTIALS.ok("AWS accepts them"), region]
}

struct SiteChecks {
    own: Vec<Check>,
    roots: Vec<(StackRoot, Vec<Check>)>,
}

impl SiteChecks {
    /// What several roots have found alike is said once.
    fn merged(self) -> Vec<Check> {
        let mut checks = self.own;
        for (_, mut found) in self.roots {
            found.retain(|new| !checks.iter().any(|check| check.name == new.name && check.found == new.found));
            checks.extend(found);
        }
        checks
    }
}

async fn add_canary(root: &StackRoot, trial: &Trial, found: &mut Vec<Check>) {
    let tried = canary::check(root, trial, found).await;
    found.extend(tried);
    if found.iter().any(|check| check.name == canary::DELETE) {
        found.retain(|check| check.name != DELETES || check.outcome != Grade::Unknown);
    }
}

async fn of_site(
    stack: &Stack,
    shared: &Shared,
    name: &SiteName,
    given: &impl GivenCluster,
) -> Result<SiteChecks, Error> {
    let roots = match stack.roots_of(name).await {
        Ok(roots) => roots,
        Err(error) => {
            let check = if stack.sites.entries.contains_key(name) { SITES } else { SWEEP };
            return Ok(SiteChecks { own: vec![check.blame(error)], roots: Vec::new() });
        }
    };
    let mut checks = Vec::new();
    let served = || roots.iter().map(|root| &root.site.scope.root);
    if let Some(named) = given.root(&roots[0].site.engine)?.filter(|named| !served().any(|root| root == named)) {
        let fix = format!("give another --table or --site, or unset {TABLE_VARIABLE} to check before deploying");
        let served = served().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        checks.push(SCRATCH_DIRS.fail(format!("you named {named}, but this stack serves {served}"), fix));
    }
    Check::rename_for(&mut checks, &roots[0].site.engine);
    let of_buckets = parallel::all(AT_ONCE, roots.iter().map(|root| Box::pin(of_bucket(shared, root))));
    let (snapshots, of_buckets) = join(Box::pin(snapshots(&roots)), of_buckets).await;
    let mut of_roots = Vec::new();
    for (index, (root, of_bucket)) in roots.into_iter().zip(of_buckets).enumerate() {
        let (table, stack_name) = (&stack.table, &root.queues.name);
        let mut found = vec![match &snapshots {
            Ok(_) => TABLE.ok(format!("{table} is of stack {stack_name}, which serves {}", root.site.scope.root)),
            Err(error) => TABLE.blame(error.diagnostic().clone()),
        }];
        found.extend(of_root(&root, of_bucket, snapshots.as_ref().ok().map(|all| &all[index]), given).await?);
        Check::rename_for(&mut found, &root.site.engine);
        of_roots.push((root, found));
    }
    Ok(SiteChecks { own: checks, roots: of_roots })
}

async fn of_bucket(shared: &Shared, stack: &StackRoot) -> Vec<Check> {
    let (_permit, site, root) = (shared.roots.acquire().await, &stack.site, &stack.site.scope.root);
    let (reached, of_bucket, of_rules, of_events) = futures::join!(
        Box::pin(bucket::reach(&shared.s3, root)),
        Box::pin(bucket::inspect(shared, root, Some(site))),
        Box::pin(lifecycle::inspect(shared, root, site.engine.name)),
        Box::pin(delivery::inspect(shared, stack))
    );
    // Where the root cannot be listed, the other checks of the bucket fail for the same cause.
    let checks = match reached {
        Ok(()) => [of_bucket, of_rules].concat(),
        Err(check) if check.name == REGION => vec![REGION.fail(check.found, WRONG_REGION)],
        Err(check) => vec![check],
    };
    [checks, of_events].concat()
}

/// Adds to the `checks` of its bucket.
async fn of_root(
    root: &StackRoot,
    mut checks: Vec<Check>,
    snapshot: Option<&Snapshot>,
    given: &impl GivenCluster,
) -> Result<Vec<Check>, Error> {
    let site = &root.site;
    let cluster = given.connect(&site.engine)?;
    if let Some(snapshot) = snapshot {
        checks.extend(sweeper::inspect(root, snapshot));
    }
    if let Some(cluster) = cluster {
        let rows = Vec::from_iter(snapshot.iter().flat_map(|all| &all.verdicts).map(|verdict| verdict.row().clone()));
        let (mut answers, _) = cluster::ask(Some(&*cluster), &site.engine, Some(&site.scope), &rows).await;
        answers.retain(|new| !checks.iter().any(|check| check.found == new.found));
        checks.extend(answers);
    }
    Ok(checks)
}
