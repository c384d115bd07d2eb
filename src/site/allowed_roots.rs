//! `ScratchRoots`: where a stack's sites may be. IAM enforces it; this says so first, and in plain words.

use std::fmt::{self, Display};

use crate::domain::BadInput;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::prefix::Root;
use crate::domain::text::Escaped;

/// Entries of the form `bucket/pattern/`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct AllowedRoots(Vec<(String, String)>);

impl AllowedRoots {
    pub fn parse(list: &str) -> Result<Self, BadInput> {
        let entry = |entry: &str| {
            let parts = entry.split_once('/').filter(|_| entry.ends_with('/') && !entry.contains(['?', '$']));
            let (bucket, pattern) = parts.ok_or_else(|| {
                BadInput(format!(
                    "`{}` is no entry of ScratchRoots: write it like bucket/*/impala-scratch/",
                    Escaped(entry)
                ))
            })?;
            Root::s3(bucket, "any").and_then(|_| super::check_bucket(bucket))?;
            Ok((bucket.to_owned(), pattern.to_owned()))
        };
        list.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(entry).collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether every key under the root is inside.
    pub fn holds(&self, root: &Root) -> bool {
        self.0.iter().any(|(bucket, pattern)| root.bucket() == Some(bucket) && begins_with(root.path(), pattern))
    }

    /// If an entry names no directory, so that IAM lets the role reach all of its bucket.
    pub fn warning(&self) -> Option<Diagnostic> {
        let whole =
            Self(self.0.iter().filter(|(_, pattern)| pattern.chars().all(|c| "*/".contains(c))).cloned().collect());
        let subject = format!(
            "ScratchRoots has a whole bucket (`{whole}`), so with Mode=delete the stack's role may delete anything in it"
        );
        let fix = "unless the bucket holds nothing but scratch, narrow the entry to the scratch directories";
        (!whole.is_empty()).then(|| Diagnostic::new(subject, fix))
    }

    /// The entries that have no `*`. Only there may the stack's role list a directory above a root.
    pub fn directories(&self) -> impl Iterator<Item = Root> {
        let plain = self.0.iter().filter(|(_, pattern)| !pattern.contains('*'));
        plain.filter_map(|(bucket, path)| Root::s3(bucket, path).ok())
    }

    /// For each entry: its bucket, and what all its keys begin with.
    pub fn key_prefixes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(bucket, pattern)| (bucket.as_str(), pattern.split('*').next().unwrap_or_default()))
    }
}

/// As in IAM, `*` stands for any text, slashes included.
pub(super) fn begins_with(path: &str, pattern: &str) -> bool {
    let mut parts = pattern.split('*');
    let rest = path.strip_prefix(parts.next().unwrap_or_default());
    rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

impl Display for AllowedRoots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries: Vec<String> = self.0.iter().map(|(bucket, pattern)| format!("{bucket}/{pattern}")).collect();
        Escaped(&entries.join(",")).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_root_is_inside_only_if_all_its_keys_are() {
        let allowed = AllowedRoots::parse("dw-a/*/impala-scratch/, spool/,lake/tmp/trino-*/").unwrap();
        for (bucket, path, is_inside) in [
            ("dw-a", "etl/impala-scratch", true),
            ("dw-a", "a/b/impala-scratch/deeper", true),
            ("dw-a", "impala-scratch", false),
            ("dw-a", "etl", false),
            ("dw-a", "etl/impala-scratch-old", false),
            ("dw-ab", "etl/impala-scratch", false),
            ("spool", "any", true),
            ("lake", "tmp/trino-1", true),
            ("lake", "tmp", false),
            ("lake", "old/tmp/trino-1", false),
        ] {
            assert_eq!(allowed.holds(&Root::s3(bucket, path).unwrap()), is_inside, "{bucket}/{path}");
        }
        assert!(!allowed.holds(&Root::local("/spool/any").unwrap()));
        assert_eq!(Vec::from_iter(allowed.key_prefixes()), [("dw-a", ""), ("spool", ""), ("lake", "tmp/trino-")]);
    }

    #[test]
    fn only_an_entry_that_names_no_directory_is_a_whole_bucket() {
        let warning = |list| AllowedRoots::parse(list).unwrap().warning().map(|warning| warning.subject);
        assert!(warning("spool/,dw-a/etl/,dw-b/*/").unwrap().contains("`spool/,dw-b/*/`"));
        assert_eq!(warning("dw-a/*/impala-scratch/,lake/tmp/"), None);
    }

    #[test]
    fn an_entry_that_iam_would_read_otherwise_is_refused() {
        for entry in ["dw-a", "dw-a/etl", "s3://dw-a/", "*/", "dw-a/e?l/", "dw-a/${aws:username}/"] {
            assert!(AllowedRoots::parse(entry).is_err(), "{entry}");
        }
    }
}
