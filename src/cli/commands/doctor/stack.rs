//! The checks of a deployed stack, site by site.

use super::canary::{self, Trial};
use super::{Check, CheckName, Grade, REGION, bucket, cluster, delivery, files, functions, signed_in, sweeper};
use crate::aws::stacks;
use crate::cli::flags::site::SiteArgs;
use crate::cli::flags::stack::{Located, TABLE_VARIABLE};
use crate::domain::diagnostic::WRONG_REGION;
use crate::domain::error::Error;
use crate::domain::row::Row;
use crate::site::name::SiteName;
use crate::stack::root::StackRoot;
use crate::stack::{Stack, each};

const TABLE: CheckName = CheckName("table");
const SITES: CheckName = CheckName("sites");
const SCRATCH_ROOTS: CheckName = CheckName("scratch-roots");
pub const ASLEEP: CheckName = CheckName("asleep");

pub async fn check(
    located: Located,
    name: Option<&SiteName>,
    given: &SiteArgs,
    trial: Option<&Trial>,
) -> Result<Vec<Check>, Error> {
    let stack = match Stack::at(located).await {
        Ok(stack) => stack,
        Err(error) => return Ok(vec![TABLE.blame(error.diagnostic().clone())]),
    };
    stack.check(name)?;
    let is_of_one = given.scratch_dirs.is_some() || !given.coordinator.is_empty();
    let names = if is_of_one { vec![stack.one(name)?] } else { stack.chosen(name) };
    let mut checks = Vec::from(signed_in(&stack.aws));
    if names.is_empty() {
        checks.push(SITES.warn("the stack has no site", "add one with `scratch-reaper sites apply FILE`"));
    }
    if let Some(warning) = stack.fleet.as_ref().and_then(|(fleet, _)| fleet.bound.warning()) {
        checks.push(SCRATCH_ROOTS.error(Grade::Warn, warning));
    }
    for (name, found) in names.iter().zip(each(&names, |name| Box::pin(of_site(&stack, name, given, trial))).await) {
        let site = Some(name).filter(|_| names.len() > 1);
        checks.extend(found?.into_iter().map(|check| Check { site: site.cloned(), ..check }));
    }
    let (mut checks, sites): (Vec<_>, Vec<_>) = checks.into_iter().partition(|check| check.site.is_none());
    let deployment = match &stack.fleet {
        Some((_, deployment)) => Some(deployment.clone()),
        None => stack.roots_of(&SiteName::default()).await.ok().map(|mut roots| roots.swap_remove(0).deployment),
    };
    if let Some(deployment) = &deployment {
        checks.push(delivery::dead_letters(&stack.aws, deployment).await);
    }
    let stack_name = deployment.as_ref().map(|deployment| deployment.name.as_str()).or(stacks::name_in(&stack.table));
    for function in ["sweep", "poll"] {
        let has_failed =
            checks.iter().chain(&sites).any(|check| check.name == function && check.outcome == Grade::Fail);
        if let Some(stack_name) = stack_name.filter(|_| has_failed) {
            checks.push(functions::start(&stack.aws, stack_name, function).await);
        }
    }
    drop_refuted(&mut checks);
    Ok(checks.into_iter().chain(sites).collect())
}

/// What was said of the table's region does not hold if the bucket is in another.
fn drop_refuted(checks: &mut Vec<Check>) {
    let failed: Vec<&str> =
        checks.iter().filter(|check| check.outcome == Grade::Fail).map(|check| check.name).collect();
    checks.retain(|check| check.outcome != Grade::Ok || !failed.contains(&check.name));
}

async fn of_site(stack: &Stack, name: &SiteName, given: &SiteArgs, trial: Option<&Trial>) -> Result<Vec<Check>, Error> {
    let entry = stack.sites.entries.get(name);
    let roots = match stack.roots_of(name).await {
        Ok(roots) => roots,
        Err(error) => return Ok(vec![if entry.is_some() { SITES } else { sweeper::SWEEP }.blame(error)]),
    };
    let mut checks = Vec::new();
    if entry.is_some_and(|entry| entry.is_unconfirmed) {
        let fix =
            format!("when `status` shows that it would free the right things, `sites apply FILE --confirm {name}`");
        checks.push(SITES.warn("its roots or its engine have changed, so it is a dry run", fix));
    }
    let served = || roots.iter().map(|root| &root.site.scope.root);
    if let Some(named) = given.given_root(&roots[0].site.engine)?.filter(|named| !served().any(|root| root == named)) {
        let fix = format!("give another --table or --site, or unset {TABLE_VARIABLE} to check before deploying");
        let served = served().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        checks.push(cluster::SCRATCH_DIRS.fail(format!("you named {named}, but this stack serves {served}"), fix));
    }
    for root in &roots {
        let mut found = of_root(&stack.table, root, given).await?;
        if let Some(trial) = trial {
            found.extend(Box::pin(canary::check(root, trial, &found)).await);
            if found.iter().any(|check| check.name == canary::DELETE.0) {
                found.retain(|check| check.name != sweeper::DELETES.0 || check.outcome != Grade::Unknown);
            }
        }
        found.retain(|new| !checks.iter().any(|check| check.name == new.name && check.found == new.found));
        checks.extend(found);
    }
    drop_refuted(&mut checks);
    Ok(checks)
}

async fn of_root(table: &str, stack: &StackRoot, given: &SiteArgs) -> Result<Vec<Check>, Error> {
    let (root, engine) = (&stack.site.scope.root, &stack.site.engine);
    let cluster = given.cluster(engine)?;
    let snapshot = stack.snapshot().await;
    let mut checks = vec![match &snapshot {
        Ok(_) => TABLE.ok(format!("{table} is of stack {}, which serves {root}", stack.deployment.name)),
        Err(error) => TABLE.blame(error.diagnostic().clone()),
    }];
    match bucket::reach(&stack.aws, root).await {
        Ok(()) => checks.extend(bucket::inspect(&stack.aws, root, Some(&stack.site)).await),
        Err(check) if check.name == REGION.0 => checks.push(REGION.fail(check.found, WRONG_REGION)),
        Err(check) => checks.push(check),
    }
    checks.extend([delivery::switched_on(stack).await, delivery::arriving(stack).await]);
    checks.extend(delivery::needless_bill(stack).await);
    if let Ok(snapshot) = &snapshot {
        checks.extend(sweeper::inspect(stack, snapshot));
        checks.extend(files::inspect(stack, snapshot));
        checks.extend(cluster::standings(&stack.census(snapshot), root));
        if stack.is_asleep(snapshot) {
            note_sleep(&mut checks, stack.site.options.sleeps);
        }
    }
    if let Some(cluster) = cluster {
        let rows: Vec<Row> =
            snapshot.iter().flat_map(|all| &all.verdicts).map(|verdict| verdict.row().clone()).collect();
        let (mut answers, _) = cluster::ask(Some(&*cluster), engine, Some(&stack.site.scope), &rows).await;
        answers.retain(|new| !checks.iter().any(|check| check.found == new.found));
        checks.extend(answers);
    }
    Ok(checks)
}

fn note_sleep(checks: &mut Vec<Check>, is_expected: bool) {
    let found = "nothing answers and nothing is written, so the cluster is asleep, or gone";
    if is_expected {
        checks.retain(|check| ![sweeper::CENSUS.0, sweeper::HEARTBEATS.0].contains(&check.name));
        checks.push(ASLEEP.ok(found));
    } else {
        checks
            .push(ASLEEP.fail(found, "if it is suspended at times, give it `sleeps = true`, or the stack Sleeps=true"));
    }
}
