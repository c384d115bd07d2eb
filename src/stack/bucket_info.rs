//! What the bucket says of itself: its region, and which route of events it allows.

use aws_config::{Region, SdkConfig};

use crate::aws::{Fault, s3_client};
use crate::cli::commands::init::GLANCE;
use crate::domain::prefix::Root;
use crate::stack::notifications::Notifications;

pub struct BucketInfo {
    pub route: &'static str,
    /// Why this route, unless it is the cheaper one.
    pub route_note: Option<String>,
    /// The bucket's, if it has answered there.
    pub region: Option<String>,
    /// It is not the region of this machine's settings.
    pub is_elsewhere: bool,
}

/// `init` also works without AWS, so nothing here fails.
pub async fn glimpse(root: &Root) -> BucketInfo {
    let seen = tokio::time::timeout(GLANCE, async {
        let (aws, bucket) = (crate::aws::config().await, root.bucket().unwrap_or_default());
        let elsewhere = other_region(&aws, bucket).await;
        let there = aws.to_builder().region(elsewhere.clone().or(aws.region().cloned())).build();
        let wiring = Notifications::read(&s3_client(&there), bucket).await.map_err(|error| error.to_string());
        let region = there.region().filter(|_| wiring.is_ok() || elsewhere.is_some()).map(ToString::to_string);
        (wiring, region, elsewhere.is_some())
    });
    let (wiring, region, is_elsewhere) =
        seen.await.unwrap_or((Err("the bucket did not answer in time".into()), None, false));
    let obstacle = match wiring {
        Err(why) => {
            Some(format!("it is unknown whether the bucket allows Events=notification, which costs less ({why})"))
        }
        Ok(wiring) => wiring
            .entries()
            .find(|entry| entry.overlaps(root.path()))
            .map(|other| format!("the notification `{}` overlaps the root", other.id)),
    };
    let route = if obstacle.is_some() { "eventbridge" } else { "notification" };
    BucketInfo {
        route,
        route_note: obstacle.map(|why| format!("Events is eventbridge, since {why}.")),
        region,
        is_elsewhere,
    }
}

/// Even a refusal names it.
async fn other_region(aws: &SdkConfig, bucket: &str) -> Option<Region> {
    let named = match s3_client(aws).head_bucket().bucket(bucket).send().await {
        Ok(answer) => answer.bucket_region,
        Err(error) => Fault::of(&error).region,
    };
    let is_name = |name: &String| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    named.filter(is_name).map(Region::new).filter(|named| Some(named) != aws.region())
}
