//! Where a lifecycle rule is safe, and a bucket's configuration with such a rule for each of those roots.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::report::{FoundRoot, SurveyedBucket};
use crate::domain::lifecycle::{
    BACKSTOP_OLD_VERSION_DAYS, Expiry, FORMS, Form, Lifecycle, allows_a_backstop, backstop_days,
};
use crate::domain::prefix::is_directory_bucket;
use crate::domain::text::{Escaped, is_unprintable};

const NAME: &str = "scratch-backstop";
/// S3's limits.
const MOST_RULES: usize = 1000;
const LONGEST_ID: usize = 255;

/// What `aws s3api put-bucket-lifecycle-configuration --cli-input-json` takes. It names its bucket, so that it cannot
/// replace the rules of another.
pub struct Draft {
    pub input: Value,
    pub kept: usize,
    pub added: usize,
}

/// Why no rule may expire everything under this root.
pub fn obstacle(root: &FoundRoot) -> Option<String> {
    if !allows_a_backstop(root.kind.as_str(), &root.place.path) {
        Some("tables may be put there".into())
    } else if root.place.path.contains(is_unprintable) {
        Some("its path has a character that a rule may not carry".into())
    } else {
        root.doubt.as_ref().map(|doubt| Escaped(doubt).to_string())
    }
}

/// The present rules whole, and then the new ones.
pub fn draft(bucket: &SurveyedBucket, roots: &[FoundRoot], now: Timestamp) -> Result<Draft, String> {
    let present = bucket.configuration.clone()?;
    let mut rules = present.rules;
    let kept = rules.len();
    let mut taken: BTreeSet<String> = rules.iter().filter_map(|rule| rule["ID"].as_str()).map(Into::into).collect();
    for root in roots.iter().filter(|root| root.place.bucket == bucket.name && obstacle(root).is_none()) {
        let path = &root.place.path;
        let Some(days) = days_to_add(&bucket.lifecycle, path, backstop_days(root.kind.as_str()), now) else { continue };
        // With room for a number.
        let mut name = format!("{NAME} {path}");
        name.truncate(name.floor_char_boundary(LONGEST_ID - " 1000".len()));
        let mut ids = [name.clone()].into_iter().chain((2..).map(|number| format!("{name} {number}")));
        let mut rule = json!({
            "ID": ids.find(|id| taken.insert(id.clone())),
            "Status": "Enabled",
            "Filter": {"Prefix": path},
            "Expiration": {"Days": days},
            "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": days},
        });
        // A directory bucket has no versions, and refuses the action.
        if !is_directory_bucket(&bucket.name) {
            rule["NoncurrentVersionExpiration"] = json!({"NoncurrentDays": BACKSTOP_OLD_VERSION_DAYS});
        }
        rules.push(rule);
    }
    if rules.len() > MOST_RULES {
        return Err(format!("the bucket would have {} rules, and S3 allows 1,000: survey fewer roots", rules.len()));
    }
    let added = rules.len() - kept;
    let mut input = json!({"Bucket": bucket.name, "LifecycleConfiguration": {"Rules": rules}});
    if let Some(minimum) = present.transition_minimum {
        input["TransitionDefaultMinimumObjectSize"] = minimum.into();
    }
    Ok(Draft { input, kept, added })
}

/// `None` if the root has its backstop, or rules that do as much. S3 obeys the shortest rule, so the days are no fewer
/// than those of a rule that someone has written for exactly this root.
fn days_to_add(lifecycle: &Lifecycle, path: &str, least: u32, now: Timestamp) -> Option<u32> {
    let own = Vec::from_iter(lifecycle.rules.iter().filter(|rule| rule.key_prefix == path));
    let chosen =
        own.iter().filter_map(|rule| if let Some(Expiry::Days(days)) = rule.expiry { Some(days) } else { None });
    let days = chosen.fold(least, u32::max);
    let is_freed = |form: Form| {
        let most = if form == Form::OldVersion { BACKSTOP_OLD_VERSION_DAYS } else { days };
        form == Form::OldVersion && !lifecycle.is_versioned
            || lifecycle.rule_for(form, path, now).is_some_and(|(_, days)| days <= most)
    };
    // MinIO drops the action for uploads, so a backstop is also known by its name.
    let has_backstop = own.iter().any(|rule| rule.name.starts_with(NAME) && rule.old_version_days.is_some());
    (!has_backstop && !FORMS.into_iter().all(is_freed)).then_some(days)
}
