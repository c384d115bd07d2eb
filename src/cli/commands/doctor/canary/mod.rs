//! `doctor --canary`: one object goes the way of scratch, from the bucket through the table to its delete.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use self::object::Object;
use super::{Check, CheckName, Grade, bucket, delivery, functions};
use crate::aws::functions::invoke;
use crate::cli::interrupt::Interrupt;
use crate::domain::canary::Canary;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::text::Escaped;
use crate::domain::time::{Age, SECOND};
use crate::lambda::canary::{Answer, Request, Step};
use crate::stack::notifications::Delivery;
use crate::stack::root::StackRoot;

mod object;

const SWEEPER: CheckName = CheckName("canary-sweeper");
const WRITE: CheckName = CheckName("canary-write");
const EVENT: CheckName = CheckName("canary-event");
const LIST: CheckName = CheckName("canary-list");
pub const DELETE: CheckName = CheckName("canary-delete");
const CLEANUP: CheckName = CheckName("canary-cleanup");

pub struct Trial {
    /// For the event.
    pub wait: Duration,
    pub interrupt: Interrupt,
}

/// `earlier` are the root's other checks.
pub async fn check(stack: &StackRoot, trial: &Trial, earlier: &[Check]) -> Vec<Check> {
    let has_failed = |link: CheckName| earlier.iter().any(|check| check.name == link.0 && check.outcome == Grade::Fail);
    if let Some(link) = [bucket::OBJECT_LOCK, bucket::VERSIONING].into_iter().find(|&link| has_failed(link)) {
        return vec![WRITE.fail("none is written, since it could not be removed", format!("mend `{}` first", link.0))];
    }
    if trial.interrupt.has_come() {
        return vec![WRITE.fail("none is written, since this was interrupted", "run it again")];
    }
    let canary = &Canary::new(&stack.site.scope, fastrand::u128(..));
    let begun = match ask(stack, canary, Step::Begin).await {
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
    if is_written {
        checks.push(event(stack, canary, trial, has_failed(delivery::ON)).await);
    }
    match ask(stack, canary, Step::End).await {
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

async fn ask(stack: &StackRoot, canary: &Canary, step: Step) -> Result<Answer, Check> {
    let name = format!("{}-sweep", stack.deployment.name);
    let request = Request { step, bucket: stack.bucket().into(), key: canary.key().into() };
    let mut answer = match invoke(&stack.aws, &name, &json!({"check": true, "canary": request})).await {
        Ok(Ok(answer)) => answer,
        Ok(Err(failure)) => return Err(functions::failed(SWEEPER, &name, failure)),
        Err(error) => return Err(SWEEPER.error(Grade::Fail, error)),
    };
    let answer = answer.get_mut("canary").and_then(|answer| serde_json::from_value::<Answer>(answer.take()).ok());
    let mut answer = answer.ok_or_else(|| {
        SWEEPER.fail(format!("{name} is of a release that knows no canary"), "deploy this command's release")
    })?;
    answer.site_failure.take().map_or(Ok(answer), |error| Err(SWEEPER.error(Grade::Fail, error)))
}

/// The stack gives its role every right that it needs, so a denial comes from elsewhere.
fn of_sweeper(link: CheckName, Diagnostic { subject: found, fix, .. }: Diagnostic) -> Check {
    let hint = match found.contains("AccessDenied") {
        true => {
            "; see what denies it to SweepRole: the bucket's policy, PermissionsBoundary, or a policy of the organization or a VPC endpoint"
        }
        false => "",
    };
    link.fail(format!("the sweeper {found}"), fix + hint)
}

async fn event(stack: &StackRoot, canary: &Canary, trial: &Trial, seems_off: bool) -> Check {
    if Delivery::of(&stack.deployment).is_none() {
        return EVENT.ok("none is expected, since the stack has Events=none");
    }
    if seems_off {
        return EVENT.fail("the bucket does not send its event to the stack", "run `scratch-reaper events enable`");
    }
    tracing::info!("waiting up to {} for the canary's event from {}", Age(trial.wait), stack.site.scope.root);
    let started = Instant::now();
    loop {
        match stack.ledger.has_canary_arrived(canary).await {
            Ok(true) => {
                return EVENT.ok(format!("its event reached the table in {}", Age(started.elapsed())));
            }
            Ok(false) if started.elapsed() >= trial.wait => break,
            Ok(false) => {}
            Err(error) => return EVENT.error(Grade::Fail, error.diagnostic().clone()),
        }
        tokio::select! {
            () = sleep(SECOND / 2) => {}
            () = trial.interrupt.wait() => return EVENT.fail("the wait for its event was interrupted", "run this again"),
        }
    }
    let (found, name) = (format!("its event has not reached the table in {}", Age(trial.wait)), &stack.deployment.name);
    let start = functions::start(&stack.aws, name, "ingest").await;
    if start.outcome == Grade::Fail {
        return Check { name: EVENT.0, found: format!("{found}, since {}", start.found), ..start };
    }
    let ingest = format!("see that the queue triggers {name}-ingest, and read the log group /aws/lambda/{name}-ingest");
    let bucket = "S3 takes up to five minutes to follow new settings; after that, check the queue's policy, that of \
                  KmsKey, and the stack's EventBridge rule";
    match delivery::queued(&stack.aws, &stack.deployment).await {
        Some(0) => EVENT.fail(format!("{found}, and is not in the queue"), format!("{bucket}; then {ingest}")),
        Some(waiting) => EVENT.fail(format!("{found}, and the queue holds {waiting} that are not recorded"), ingest),
        None => EVENT.fail(found, format!("{bucket}; then {ingest}")),
    }
}

/// `object` is `None` if the canary could not be written.
async fn rights(ended: Answer, object: Option<&Object<'_>>) -> Vec<Check> {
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
        checks.push(LIST.fail(format!("the sweeper's listing lacks {}", Escaped(object.key())), fix));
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
