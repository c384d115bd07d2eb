//! Which kind of temporary data a key is, and where its root ends.

use serde::{Serialize, Serializer};

use super::names;
use crate::domain::prefix::Layout;
use crate::engine::impala::ImpalaLayout;
use crate::engine::starrocks::StarRocksLayout;
use crate::engine::trino::TrinoLayout;

/// The directory that Impala makes for itself, and which is its root.
pub const IMPALA_ROOT: &str = "impala-scratch/";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RootKind {
    Impala,
    Trino,
    StarRocks,
    SparkShuffle,
    WriteStaging,
    /// Unfinished uploads that are in no other root.
    Uploads,
}

impl RootKind {
    /// An engine's kind has the name that `--engine` takes.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Impala => "impala",
            Self::Trino => "trino",
            Self::StarRocks => "starrocks",
            Self::SparkShuffle => "spark-shuffle",
            Self::WriteStaging => "write-staging",
            Self::Uploads => "uploads",
        }
    }

    /// Whether a sweep knows this kind.
    pub fn is_scratch(self) -> bool {
        matches!(self, Self::Impala | Self::Trino | Self::StarRocks)
    }

    /// The kind of this key, and its root's path. The outermost root counts.
    pub fn of(key: &str) -> Option<(Self, &str)> {
        let fits = |layout: &dyn Layout, below: &str| {
            let parts = layout.find(below).and_then(|found| below.split_at_checked(found.len));
            parts.is_some_and(|(prefix, rest)| layout.fits(prefix, rest))
        };
        let mut start = 0;
        for name in key.split_inclusive('/').filter(|name| name.ends_with('/')) {
            let ((above, below), (through, rest)) = (key.split_at(start), key.split_at(start + name.len()));
            match name {
                _ if names::is_staging(name) => return Some((Self::WriteStaging, through)),
                IMPALA_ROOT if fits(&ImpalaLayout, rest) => return Some((Self::Impala, through)),
                _ if fits(&TrinoLayout, below) => return Some((Self::Trino, above)),
                _ if fits(&StarRocksLayout, below) => return Some((Self::StarRocks, above)),
                _ if names::is_spark_application(name) && names::is_shuffle_file(rest) => {
                    return Some((Self::SparkShuffle, above));
                }
                _ => start += name.len(),
            }
        }
        None
    }
}

impl Serialize for RootKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// Whether a directory of this name is there for temporary data alone, so that all of it is worth listing.
pub fn is_temporary(name: &str) -> bool {
    name == IMPALA_ROOT || names::is_staging(name) || TrinoLayout.find(name).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUERY: &str = "00000000000000aa_00000000000000bb_00000000000000cc_00000000000000dd";
    const SPOOL: &str = "7d3c6f.20260105_090000_00001_s3s2k.external-exchange-3.0";
    const UUID: &str = "0b9f2c41-d07b-11ee-a3c9-5e0d7712b6f4";

    #[test]
    fn a_key_names_its_kind_and_its_root() {
        for (root, rest, kind) in [
            ("a/impala-scratch/", format!("h/{QUERY}/f"), "impala"),
            ("impala-scratch/impala-scratch/", format!("{QUERY}/f"), "impala"),
            ("", format!("{SPOOL}/0/committed"), "trino"),
            ("é/", format!("{UUID}/{UUID}-sort-4-0"), "starrocks"),
            ("x/", "app-20260105090000-0001/0/77/shuffle_0_1_0.data".into(), "spark-shuffle"),
            ("x/", "application_17_0001/0/-7/shuffle_0_1_0.index".into(), "spark-shuffle"),
            ("t/_temporary/", format!("impala-scratch/{QUERY}/f"), "write-staging"),
            ("t/.spark-staging-1/", "day=1/f".into(), "write-staging"),
            ("t/__magic_job-1/", "f.pending".into(), "write-staging"),
            ("t/_impala_insert_staging/", "f".into(), "write-staging"),
        ] {
            let key = format!("{root}{rest}");
            assert_eq!(RootKind::of(&key).map(|(kind, root)| (kind.as_str(), root)), Some((kind, root)));
        }
    }

    #[test]
    fn lookalikes_are_nothing() {
        for key in [
            format!("backup/{QUERY}/f"),
            "impala-scratch/notes/f".into(),
            format!("{SPOOL}.bak/0"),
            format!("{UUID}/db1/2/3/data/0.dat"),
            format!("{UUID}/part-0.parquet"),
            "logs/application_17_0001/container_1/stderr".into(),
            "t/_temporary".into(),
            "t/_temporary_old/f".into(),
        ] {
            assert_eq!(RootKind::of(&key), None, "{key}");
        }
    }
}
