//! When the buckets' lifecycle rules would have freed what was deleted. A saving counts only until then.

use std::collections::{BTreeMap, BTreeSet};

use aws_config::SdkConfig;
use jiff::Timestamp;

use super::past::{Deleted, SitePast};
use crate::aws::s3_client;
use crate::domain::audit::Reason;
use crate::domain::lifecycle::{Form, Lifecycle};
use crate::domain::time::{DAY, after, before};
use crate::parallel::{self, AT_ONCE};
use crate::store::Store;
use crate::store::s3::S3Store;

/// The rules as they are today, by bucket.
#[derive(Default)]
pub struct Rival(pub BTreeMap<String, Lifecycle>);

impl Deleted {
    fn written(&self) -> Timestamp {
        before(self.freed.at, DAY.mul_f32(self.freed.age.clamp(0.0, 36_500.0)))
    }

    /// S3 acts at the next midnight, which is half a day later on average.
    pub fn expiry(&self, days: u32) -> Timestamp {
        after(self.written(), DAY * days + DAY / 2)
    }
}

impl Rival {
    /// Only of the buckets in which something went.
    pub async fn read(aws: &SdkConfig, pasts: &[SitePast]) -> Self {
        let real = pasts.iter().flat_map(|past| &past.deleted).filter(|one| !one.freed.is_dry_run);
        let roots = real.filter_map(|one| one.root.as_ref());
        let buckets = BTreeMap::from_iter(roots.filter_map(|root| Some((root.bucket()?, root.path()))));
        let (buckets, client) = (Vec::from_iter(buckets), s3_client(aws));
        let read = async |&(bucket, path): &(&str, &str)| {
            (bucket.into(), S3Store::for_counting(&client, bucket).lifecycle(path).await)
        };
        Self(parallel::all(AT_ONCE, buckets.iter().map(|bucket| Box::pin(read(bucket)))).await.into_iter().collect())
    }

    /// `None` if no rule would have freed it.
    pub fn would_free(&self, deleted: &Deleted) -> Option<Timestamp> {
        let root = deleted.root.as_ref()?;
        let lifecycle = self.0.get(root.bucket()?)?;
        let days = |form| lifecycle.rule_for(form, root.path(), deleted.written()).map(|(_, days)| days);
        let days = match deleted.freed.reason {
            _ if !lifecycle.is_versioned => days(Form::Current)?,
            // An engine deletes the scratch of nearly every query that ends, and that leaves old versions.
            Some(Reason::QueryEnded) | None => days(Form::OldVersion)?,
            Some(_) => days(Form::Current)?.saturating_add(days(Form::OldVersion)?),
        };
        Some(deleted.expiry(days))
    }

    /// Why some cannot be read.
    pub fn unreadable(&self) -> BTreeSet<&str> {
        self.0.values().filter_map(|lifecycle| lifecycle.unreadable.as_deref()).collect()
    }
}
