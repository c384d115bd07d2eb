//! Which keys in a custom layout's prefix are scratch.

use regex::Regex;

use super::{anchored, parse};
use crate::domain::BadInput;
use crate::domain::text::Escaped;

/// What gives a table away, in any name below the root: the root may be a table itself.
const TABLE: &str = r"(?xi)
    # Files, also with a further ending such as .crc, and directories that are named like them.
      \.(?: parquet | parq | orc | avro ) (?: $ | [./] )
    # Text tables, and what Impala and Trino call the files that they insert.
    | \.(?: csv | tsv | tbl | txt | jsonl? | log | gz | bz2 | deflate ) (?: $ | [./] )
    | _data\.[0-9]+\.
    | [0-9]{8}_[0-9]{6}_[0-9]{5}_[0-9a-z]{5}_[0-9a-z]
    | (?: ^ | / ) (?:
        # Partitions, and Hive's databases.
          [^/=]+ = [^/]* /
        | [0-9]{4} [/-] [0-9]{2} [/-] [0-9]{2} /
        | [^/]+ \.db /
        # Hadoop's and Spark's output.
        | part- (?: [mr]- )? [0-9]{5}
        | _SUCCESS $
        # Hive's files, which have no ending, and Parquet's summary.
        | (?: [0-9]{6}_[0-9]+ (?: _copy_[0-9]+ )? | bucket_[0-9]{5} (?: _[0-9]+ )? ) $
        | (?: _orc_acid_version | _common_metadata ) $
        # Iceberg.
        | (?: [^/]* \.metadata\.json (?: \.gz )? | version-hint\.text ) $
        # Delta and Hudi.
        | _delta_log (?: $ | [/_] )
        | \.hoodie
        | hoodie\.properties $
        # StarRocks' shared data.
        | db[0-9]+ / [0-9]+ / [0-9]+ /
    )";

/// No engine writes files of these names, so a pattern that takes one of them goes by no name.
const ANY_FILES: [&str; 4] = ["zq", "zq.zq", "zq_0", "zq-0_zq.zq"];

#[derive(Debug)]
pub struct Files {
    /// What the operator says that the files are called.
    pattern: Option<Regex>,
    /// What looks like a table is no scratch, unless the pattern singles it out.
    table: Option<Regex>,
    /// Stands for both.
    pub name: String,
}

fn table_signs() -> Result<Regex, BadInput> {
    Regex::new(TABLE).map_err(|_| BadInput("the pattern of tables does not compile: report this as a bug".into()))
}

fn compile(regex: &str) -> Result<Regex, BadInput> {
    let refuse = |why: &str| BadInput(format!("the pattern of files `{}` {why}", Escaped(regex)));
    if regex.trim().is_empty() {
        return Err(refuse("is empty: describe the keys below a query's directory"));
    }
    let parsed = parse(regex, "[a-z0-9-]+/[0-9]+").map_err(|why| refuse(&why))?;
    anchored(&parsed, "").map_err(refuse)
}

/// Whether it takes a file of any name, at one of the depths that tables have.
fn takes_any_file(pattern: &Regex) -> bool {
    (0..8).any(|depth| ANY_FILES.iter().any(|name| pattern.is_match(&("zq/".repeat(depth) + name))))
}

impl Files {
    pub fn new(regex: Option<&str>) -> Result<Self, BadInput> {
        let pattern = regex.map(compile).transpose()?;
        let (table, name) = match &pattern {
            Some(pattern) if !takes_any_file(pattern) => (None, pattern.to_string()),
            Some(pattern) => (Some(table_signs()?), format!("{pattern}, and no table")),
            None => (Some(table_signs()?), "no pattern".into()),
        };
        Ok(Self { pattern, table, name })
    }

    pub fn is_given(&self) -> bool {
        self.pattern.is_some()
    }

    pub fn admits(&self, prefix: &str, rest: &str) -> bool {
        let is_described = rest.is_empty() || self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(rest));
        let is_table = self.table.as_ref().is_some_and(|table| table.is_match(prefix) || table.is_match(rest));
        is_described && !is_table
    }
}
