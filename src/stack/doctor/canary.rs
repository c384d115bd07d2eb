//! `doctor --canary`: one object goes the way of scratch, from the bucket through the table to its delete.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::canary_object::Object;
use super::check::{Check, CheckName};
use super::{bucket, delivery, sweeper};
use crate::aws::functions::{Invoked, invoke};
use crate::domain::canary::Canary;
use crate::domain::diagnostic::{Blame, Diagnostic};
use crate::domain::finding::Grade;
use crate::domain::text::Escaped;
use crate::domain::time::{Age, SECOND};
use crate::job::Stop;
use crate::job::canary::{CanaryAnswer, CanaryRequest, CanaryStep};
use crate::site::commands::command;
use crate::stack::notifications::Delivery;
use crate::stack::root::StackRoot;

/// Each invokes the sweeper, and a new account may run as few as ten functions at once.
const AT_ONCE: usize = 4;
/// An object that is written before S3 has started sending gets no event. So it is written again, up to so many times.
const WRITES_IN_A_WAIT: u32 = 16;

const SWEEPER: CheckName = CheckName("canary-sweeper");
const WRITE: CheckName = CheckName("canary-write");
const EVENT: CheckName = CheckName("canary-event");
const LIST: CheckName = CheckName("canary-list");
pub const DELETE: CheckName = CheckName("canary-delete");
const CLEANUP: CheckName = CheckName("canary-cleanup");

pub struct Trial {
    /// For the event.
    wait: Duration,
    /// Due once the operator interrupts.
    stop: Stop,
    /// A canary takes one for its requests, and none while it waits.
    permits: Semaphore,
}

impl Trial {
    pub fn new(wait: Duration, stop: Stop) -> Self {
        Self { wait, stop, permits: Semaphore::new(AT_ONCE) }
    }
}

/// `earlier` are the root's other checks.
pub async fn check(stack: &StackRoot, trial: &Trial, earlier: &[Check]) -> Vec<Check> {
    if let Some(name) = [bucket::OBJECT_LOCK, bucket::VERSIONING].into_iter().find(|name| name.has_failed(earlier)) {
        return vec![WRITE.fail("none is written, since it could not be removed", format!("mend `{}` first", name.0))];
    }
    let permit = trial.permits.acquire().await;
    if trial.stop.is_due(Timestamp::now()) {
        return vec![WRITE.fail("none is written, since this was interrupted", "run it again")];
    }
    let canary = &Canary::new(&stack.site.scope, fastrand::u128(..));
    let begun = match ask(stack, canary, CanaryStep::Begin).await {
        Ok(begun) => begun,
        Err(check) => return vec![check],
    };
    let (mut object, mut checks) = (Object::new(stack, canary), Vec::new());
    let written = match begun.table_failure {
        Some(failure) => Err(of_sweeper(SWEEPER, failure)),
        None => object.write().await.map_err(|error| WRITE.error(Grade::Fail, error)),
    };
    let is_written = written.is_ok();
    checks.push(written.map_or_else(|check| check, |()| WRITE.ok(format!("wrote {}", object.url()))));
    drop(permit);
    if is_written {
        checks.push(event(stack, &mut object, trial, delivery::ON.has_failed(earlier)).await);
    }
    let _permit = trial.permits.acquire().await;
    match ask(stack, canary, CanaryStep::End).await {
        Ok(ended) => checks.extend(rights(ended, is_written.then_some(&object)).await),
        Err(check) => checks.push(check),
    }
    match object.remove().await {
        Ok(()) if is_written => checks.push(CLEANUP.ok("nothing of the canary is left in the bucket")),
        Ok(()) => {}
        Err(error) => checks.push(CLEANUP.fail(format!("{} may be left: {}", object.url(), error.subject), error.fix)),
    }
    checks
}

async fn ask(stack: &StackRoot, canary: &Canary, step: CanaryStep) -> Result<CanaryAnswer, Check> {
    let name = format!("{}-sweep", stack.queues.name);
    let request = CanaryRequest { step, bucket: stack.bucket().into(), key: canary.key().into() };
    let mut answer = match invoke(&stack.aws, &name, &json!({"check": true, "canary": request})).await {
        Ok(Invoked::Answered(answer)) => answer,
        Ok(Invoked::Failed(failure)) => return Err(sweeper::failed(SWEEPER, &name, failure)),
        Err(error) => return Err(SWEEPER.error(Grade::Fail, error)),
    };
    let answer = answer.get_mut("canary").and_then(|answer| serde_json::from_value::<CanaryAnswer>(answer.take()).ok());
    let mut answer = answer.ok_or_else(|| {
        SWEEPER.fail(format!("{name} is of a release that knows no canary"), "deploy this command's release")
    })?;
    answer.site_failure.take().map_or(Ok(answer), |error| Err(SWEEPER.error(Grade::Fail, error)))
}

/// The stack gives its role every right that it needs, so a denial comes from elsewhere.
fn of_sweeper(name: CheckName, Diagnostic { blame, subject, mut fix }: Diagnostic) -> Check {
    if blame == Some(Blame::Rights) {
        fix += "; see what denies it to SweepRole: the bucket's policy, PermissionsBoundary, or a policy of the \
                organization or a VPC endpoint";
    }
    name.fail(format!("the sweeper {subject}"), fix)
}

async fn event(stack: &StackRoot, object: &mut Object<'_>, trial: &Trial, seems_off: bool) -> Check {
    if Delivery::of(&stack.queues).is_none() {
        return EVENT.ok("none is expected, since the stack has Events=none");
    }
    if seems_off {
        return EVENT
            .fail("the bucket does not send its event to the stack", format!("run {}", command("events enable")));
    }
    tracing::info!("waiting up to {} for the canary's event from {}", Age(trial.wait), stack.site.scope.root);
    let (started, mut written) = (Instant::now(), Instant::now());
    loop {
        let permit = trial.permits.acquire().await;
        match stack.ledger.has_canary_arrived(object.canary).await {
            Ok(true) => {
                return EVENT.ok(format!("its event reached the table in {}", Age(started.elapsed())));
            }
            Ok(false) if started.elapsed() >= trial.wait => break,
            Ok(false) => {}
            Err(error) => return EVENT.error(Grade::Fail, error.diagnostic().clone()),
        }
        if written.elapsed() >= SECOND.max(trial.wait / WRITES_IN_A_WAIT) {
            if let Err(error) = object.put().await {
                return EVENT.error(Grade::Fail, error);
            }
            written = Instant::now();
        }
        drop(permit);
        sleep(SECOND / 2).await;
        if trial.stop.is_due(Timestamp::now()) {
            return EVENT.fail("the wait for its event was interrupted", "run this again");
        }
    }
    let _permit = trial.permits.acquire().await;
    let (found, name) = (format!("its event has not reached the table in {}", Age(trial.wait)), &stack.queues.name);
    let start = sweeper::start(&stack.aws, name, "ingest").await;
    if start.outcome == Grade::Fail {
        return Check { name: EVENT, found: format!("{found}, since {}", start.found), ..start };
    }
    let ingest = format!("see that the queue triggers {name}-ingest, and read the log group /aws/lambda/{name}-ingest");
    let bucket = "S3 takes up to five minutes to follow new settings; after that, check the queue's policy, that of \
                  KmsKey, and the stack's EventBridge rule";
    match delivery::queued(&stack.aws, &stack.queues).await {
        Some(0) => EVENT.fail(format!("{found}, and is not in the queue"), format!("{bucket}; then {ingest}")),
        Some(waiting) => EVENT.fail(format!("{found}, and the queue holds {waiting} that are not recorded"), ingest),
        None => EVENT.fail(found, format!("{bucket}; then {ingest}")),
    }
}

/// `object` is `None` if the canary could not be written.
async fn rights(ended: CanaryAnswer, object: Option<&Object<'_>>) -> Vec<Check> {
    let mut checks: Vec<Check> = ended.table_failure.map(|failure| of_sweeper(CLEANUP, failure)).into_iter().collect();
    checks
        .extend(ended.warnings.iter().map(|line| LIST.recorded(Grade::Warn, &format!("the sweeper reports: {line}"))));
    if let Some(failure) = ended.list_failure {
        checks.push(of_sweeper(LIST, failure));
        return checks;
    }
    let Some(object) = object else {
        checks.push(LIST.ok("the sweeper may list the root"));
        return checks;
    };
    if !ended.is_listed {
        let fix = "see that the sweeper reaches the same store as this machine, and that nothing else deletes there";
        checks.push(LIST.fail(format!("the sweeper's listing lacks {}", Escaped(object.canary.key())), fix));
        return checks;
    }
    checks.push(LIST.ok("the sweeper has listed it"));
    checks.push(match ended.delete_failure {
        Some(failure) => of_sweeper(DELETE, failure),
        None if ended.is_dry_run => DELETE.unknown("not tried in a dry run; run this again in `delete` mode"),
        None => match object.is_freed().await {
            Ok(true) => DELETE.ok("the sweeper has deleted it"),
            Ok(false) => DELETE.fail(
                "the sweeper's delete was accepted, and the canary is still there",
                "look for a proxy or a replication rule that keeps or restores it",
            ),
            Err(error) => DELETE.error(Grade::Fail, error),
        },
    });
    checks
}
