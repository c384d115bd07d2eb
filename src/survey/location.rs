//! Where a survey starts.

use std::str::FromStr;

use crate::domain::BadInput;
use crate::domain::input::pasted::{entries, value};
use crate::domain::input::scratch_dirs::is_limit_and_priority;
use crate::domain::prefix::Root;
use crate::domain::text::{Escaped, is_number};

/// A bucket, or a directory in one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub bucket: String,
    /// Empty, or ending in `/`.
    pub path: String,
}

impl Location {
    /// Those in one argument: a path, or a pasted setting such as Impala's `scratch_dirs`, whose local entries are left out.
    pub fn all_in(text: &str) -> Result<Vec<Self>, BadInput> {
        let listed = Vec::from_iter(entries(text).map(|(entry, _)| entry));
        // A comma that no directory follows is part of a name.
        let is_list = listed.iter().all(|entry| entry.starts_with('/') || entry.contains("://"));
        let remote =
            Vec::from_iter(listed.into_iter().filter(|entry| !entry.starts_with('/') && !entry.starts_with("file:")));
        if !is_list || remote.is_empty() {
            return Ok(vec![value(text).parse()?]);
        }
        remote.into_iter().map(str::parse).collect()
    }

    pub fn url(&self) -> String {
        self.url_of(&self.path)
    }

    /// Of a key in the same bucket.
    pub fn url_of(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.bucket)
    }

    /// Whether `other` is this one, or lies below it.
    pub fn holds(&self, other: &Self) -> bool {
        self.bucket == other.bucket && other.path.starts_with(&self.path)
    }

    /// Whether `other` lies below this one.
    pub fn surrounds(&self, other: &Self) -> bool {
        self != other && self.holds(other)
    }
}

impl FromStr for Location {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        // Hadoop once took `key:secret@bucket`, and a secret must not be echoed.
        let (scheme, place) = text.trim().split_once("://").unwrap_or(("", text));
        if place.split('/').next().is_some_and(|bucket| bucket.contains(':')) && place.contains('@') {
            return Err(BadInput("a bucket has a login in it: leave that out, and set AWS_PROFILE instead".into()));
        }
        let place = without_limit(place);
        let (bucket, path) = place.split_once('/').unwrap_or((place, ""));
        if !matches!(scheme.to_ascii_lowercase().as_str(), "s3" | "s3a" | "s3n") {
            return Err(BadInput(format!("`{}` is not on S3: write s3://bucket or s3://bucket/path", Escaped(text))));
        }
        // All that is below a directory is surveyed anyway.
        let plain = path.trim_end_matches(['*', '/']);
        let path = if plain.is_empty() || path[plain.len()..].starts_with('/') { plain } else { path };
        if let Some(wildcard) = path.find(['*', '?', '{']) {
            let above = &path[..path[..wildcard].rfind('/').map_or(0, |slash| slash + 1)];
            let (text, above) = (Escaped(text), format!("s3://{bucket}/{above}"));
            return Err(BadInput(format!(
                "`{text}` has a wildcard: write {}, and all below it is surveyed",
                Escaped(&above)
            )));
        }
        let is_top = path.is_empty();
        let root = Root::s3(bucket, if is_top { "top" } else { path })?;
        Ok(Self { bucket: bucket.into(), path: if is_top { "" } else { root.path() }.into() })
    }
}

/// Impala takes `bucket/path:limit:priority`. A number alone after the bucket is a port, which stays to be refused.
fn without_limit(place: &str) -> &str {
    let Some((before, options)) = place.split_once(':') else { return place };
    let is_port = !before.contains('/') && is_number(options.trim_end_matches('/'));
    let is_limit = !options.is_empty() && is_limit_and_priority(options.trim_end_matches('/'));
    if is_limit && !is_port { before } else { place }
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
    fn a_pasted_setting_and_a_last_star_are_understood() {
        for (text, urls) in [
            ("--scratch_dirs=\"/buffer:150G, s3a://b/x:1TB:1\" --mem_limit=80%", &["s3://b/x/"][..]),
            ("s3a://b:150G,file:///buffer", &["s3://b/"]),
            ("exchange.base-directories=s3://b,s3://c/x", &["s3://b/", "s3://c/x/"]),
            ("'s3://b/x/**/*'", &["s3://b/x/"]),
            ("s3://b/*", &["s3://b/"]),
            ("s3://b/x,y:z", &["s3://b/x,y:z/"]),
        ] {
            assert_eq!(Vec::from_iter(Location::all_in(text).unwrap().iter().map(Location::url)), urls, "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused_with_the_fix_and_without_a_secret() {
        for (text, fix) in [
            ("lake", "write s3://bucket"),
            ("file:///spill", "write s3://bucket"),
            ("s3://", "no bucket name"),
            ("s3://minio:9000/lake", "no port"),
            ("s3://minio:9000/", "no port"),
            ("s3://b/x/*/spill", "write s3://b/x/,"),
            ("s3://b/clus*", "write s3://b/,"),
            ("s3://b/x/{a,b}", "write s3://b/x/,"),
            ("/buffer,hdfs://nn/tmp", "not on S3"),
            ("/buffer --ldap_password=secret", "not on S3"),
            ("s3://b/../x", "write the path out"),
            ("s3a://KEY:s3/cret@lake/a", "AWS_PROFILE"),
        ] {
            let BadInput(message) = Location::all_in(text).unwrap_err();
            assert!(message.contains(fix) && !message.contains("cret"), "{message}");
        }
    }
}
