//! Where a survey starts.

use std::str::FromStr;

use crate::domain::BadInput;
use crate::domain::prefix::Root;
use crate::domain::text::Escaped;

/// A bucket, or a directory in one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub bucket: String,
    /// Empty, or ending in `/`.
    pub path: String,
}

impl Location {
    pub fn url(&self) -> String {
        self.url_of(&self.path)
    }

    /// Of a key in the same bucket.
    pub fn url_of(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.bucket)
    }

    /// Whether `other` lies below this one.
    pub fn surrounds(&self, other: &Self) -> bool {
        self.bucket == other.bucket && self.path != other.path && other.path.starts_with(&self.path)
    }
}

impl FromStr for Location {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        // Hadoop once took `key:secret@bucket`, and a secret must not be echoed.
        let (scheme, place) = text.trim().split_once("://").unwrap_or(("", text));
        let (bucket, path) = place.split_once('/').unwrap_or((place, ""));
        if bucket.contains(':') && place.contains('@') {
            return Err(BadInput("a bucket has a login in it: leave that out, and set AWS_PROFILE instead".into()));
        }
        if !matches!(scheme.to_ascii_lowercase().as_str(), "s3" | "s3a" | "s3n") {
            return Err(BadInput(format!("`{}` is not on S3: write s3://bucket or s3://bucket/path", Escaped(text))));
        }
        let is_top = path.bytes().all(|byte| byte == b'/');
        let root = Root::s3(bucket, if is_top { "top" } else { path })?;
        Ok(Self { bucket: bucket.into(), path: if is_top { "" } else { root.path() }.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_is_a_bucket_or_a_whole_directory() {
        let urls = ["s3://b", "S3A://b//", " s3n://b/x//y"].map(|text| text.parse::<Location>().unwrap().url());
        assert_eq!(urls, ["s3://b/", "s3://b/", "s3://b/x/y/"]);
    }

    #[test]
    fn anything_else_is_refused_with_the_fix_and_without_a_secret() {
        for (text, fix) in [
            ("lake", "write s3://bucket"),
            ("file:///spill", "write s3://bucket"),
            ("s3://", "no bucket name"),
            ("s3://minio:9000/lake", "no port"),
            ("s3://b/../x", "write the path out"),
            ("s3a://KEY:s3/cret@lake/a", "AWS_PROFILE"),
        ] {
            let BadInput(message) = text.parse::<Location>().unwrap_err();
            assert!(message.contains(fix) && !message.contains("cret"), "{message}");
        }
    }
}
