//! What the operator's own credentials can see of the bucket.

use aws_sdk_s3::Client;
use aws_sdk_s3::types::{BucketVersioningStatus, MfaDeleteStatus, ObjectLockConfiguration};

use super::check::{Check, CheckName};
use super::shared::Shared;
use crate::aws::Fault;
use crate::domain::finding::Grade;
use crate::domain::prefix::Root;
use crate::site::{Site, check_bucket};

pub const RIGHTS: CheckName = CheckName("rights");
pub const VERSIONING: CheckName = CheckName("versioning");
pub const OBJECT_LOCK: CheckName = CheckName("object-lock");

/// Nothing, if a stack can serve a bucket of this name.
pub fn unservable(root: &Root) -> Option<Check> {
    let refusal = check_bucket(root.bucket()?).err()?;
    Some(CheckName("bucket").recorded(Grade::Fail, &refusal.to_string()))
}

/// Lists one key, which takes credentials, the right region and the right to list.
pub async fn reach(s3: &Client, root: &Root) -> Result<(), Check> {
    let request = s3.list_objects_v2().bucket(root.bucket().unwrap_or_default()).prefix(root.path());
    request.max_keys(1).send().await.map(drop).map_err(|error| {
        let fault = Fault::of(&error);
        let name = if fault.is_denied() { RIGHTS } else { CheckName("bucket") };
        name.blame(fault.diagnose(&format!("list {root}"), "s3:ListBucket"))
    })
}

pub async fn inspect(shared: &Shared, root: &Root, site: Option<&Site>) -> Vec<Check> {
    let (s3, name, bucket) = (&shared.s3, root.bucket().unwrap_or_default(), shared.bucket_of(root).await);
    let read_versioning =
        async || s3.get_bucket_versioning().bucket(name).send().await.map_err(|error| Fault::of(&error));
    let (mut checks, found, lock) = futures::join!(
        rights(s3, root),
        bucket.versioning.get_or_init(read_versioning),
        bucket.object_lock.get_or_init(|| read_object_lock(s3, name))
    );
    checks.push(match found {
        Ok(found) => versioning(found.status(), found.mfa_delete(), site.is_some_and(|site| site.keep_versions)),
        Err(fault) => unseen(VERSIONING, fault, "read the bucket's versioning", "s3:GetBucketVersioning"),
    });
    checks.push(lock.clone());
    checks
}

async fn read_object_lock(s3: &Client, bucket: &str) -> Check {
    match s3.get_object_lock_configuration().bucket(bucket).send().await.map_err(|error| Fault::of(&error)) {
        Ok(found) => object_lock(found.object_lock_configuration()),
        Err(fault) if fault.code == "ObjectLockConfigurationNotFoundError" => object_lock(None),
        Err(fault) => {
            unseen(OBJECT_LOCK, &fault, "read the Object Lock settings", "s3:GetBucketObjectLockConfiguration")
        }
    }
}

fn unseen(name: CheckName, fault: &Fault, doing: &str, right: &str) -> Check {
    if fault.is_refusal() && !fault.is_denied() {
        name.unknown("this store does not say")
    } else {
        name.error(Grade::Warn, fault.diagnose(doing, right))
    }
}

async fn rights(s3: &Client, root: &Root) -> Vec<Check> {
    let bucket = root.bucket().unwrap_or_default();
    let versions = s3.list_object_versions().bucket(bucket).prefix(root.path()).max_keys(1).send();
    let uploads = s3.list_multipart_uploads().bucket(bucket).prefix(root.path()).max_uploads(1).send();
    let (versions, uploads) = futures::join!(versions, uploads);
    let gaps = [
        versions.err().map(|error| unseen(RIGHTS, &Fault::of(&error), "list versions", "s3:ListBucketVersions")),
        uploads.err().map(|error| unseen(RIGHTS, &Fault::of(&error), "list uploads", "s3:ListBucketMultipartUploads")),
    ];
    let listed = RIGHTS.ok("you may list the root; only a delete can prove a right to delete");
    [listed].into_iter().chain(gaps.into_iter().flatten()).collect()
}

fn versioning(status: Option<&BucketVersioningStatus>, mfa: Option<&MfaDeleteStatus>, keep_versions: bool) -> Check {
    let Some(status) = status else { return VERSIONING.ok("off, so a delete frees its bytes") };
    let status = status.as_str().to_lowercase();
    match (keep_versions, mfa) {
        (true, _) => VERSIONING.warn(
            format!("{status}, and KeepVersions is true, so a delete frees nothing by itself"),
            "set KeepVersions=false or, if the root holds nothing but scratch, expire its noncurrent versions with a lifecycle rule",
        ),
        (false, Some(MfaDeleteStatus::Enabled)) => VERSIONING.fail(
            "MFA delete is on, so no program can delete a version",
            "turn MFA delete off, or move scratch to another bucket",
        ),
        (false, _) => VERSIONING.ok(format!("{status}; the reaper deletes every version of what it frees, for good")),
    }
}

fn object_lock(settings: Option<&ObjectLockConfiguration>) -> Check {
    let Some(settings) = settings.filter(|settings| settings.object_lock_enabled().is_some()) else {
        return OBJECT_LOCK.ok("off");
    };
    let fix = "move scratch to a bucket without Object Lock";
    match settings.rule().and_then(|rule| rule.default_retention()) {
        Some(_) => OBJECT_LOCK.fail("a default retention locks every spill file, so deletes fail until it ends", fix),
        None => OBJECT_LOCK.warn("on, with no default retention; a version that someone locks cannot be freed", fix),
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_s3::types::{DefaultRetention, ObjectLockEnabled, ObjectLockRule};

    use super::*;

    #[test]
    fn what_a_store_does_not_support_is_unknown_and_what_it_denies_is_a_warning() {
        let outcome = |code| unseen(RIGHTS, &Fault::inside_answer(code, ""), "list uploads", "a right").outcome;
        let outcomes = ["NotImplemented", "OtherListing", "AccessDenied", "SlowDown"].map(outcome);
        assert_eq!(outcomes, [Grade::Unknown, Grade::Unknown, Grade::Warn, Grade::Warn]);
    }

    #[test]
    fn a_default_retention_and_mfa_delete_are_failures() {
        let rule = ObjectLockRule::builder().default_retention(DefaultRetention::builder().days(1).build()).build();
        let lock =
            ObjectLockConfiguration::builder().object_lock_enabled(ObjectLockEnabled::Enabled).rule(rule).build();
        assert_eq!(object_lock(Some(&lock)).outcome, Grade::Fail);
        let check = versioning(Some(&BucketVersioningStatus::Enabled), Some(&MfaDeleteStatus::Enabled), false);
        assert_eq!(check.outcome, Grade::Fail);
    }
}
