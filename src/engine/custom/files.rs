//! Which keys in a custom layout's prefix are scratch.

use regex::Regex;

use super::parse;
use crate::domain::BadInput;
use crate::domain::text::Text;

/// What gives a table away, in any name below the root: the root may be a table itself.
const TABLE: &str = r"(?xi)
    # Files, also with a further ending such as .crc, and directories that are named like them.
      \.(?: parquet | parq | orc | avro ) (?: $ | [./] )
    | (?: ^ | / ) (?:
        # Partitions, and Hive's databases.
          [^/=]+ = [^/]* /
        | [^/]+ \.db /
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

#[derive(Debug)]
pub enum Files {
    /// The operator has said what the files are called.
    Named(Regex),
    /// Nobody has, so anything will do that does not look like a table.
    Unlike(Regex),
}

impl Files {
    pub fn new(regex: Option<&str>) -> Result<Self, BadInput> {
        let Some(regex) = regex else {
            let bug = |_| BadInput("the pattern of tables does not compile: report this as a bug".into());
            return Regex::new(TABLE).map(Self::Unlike).map_err(bug);
        };
        let refuse = |why: &str| BadInput(format!("the pattern of files `{}` {why}", Text(regex)));
        if regex.trim().is_empty() {
            return Err(refuse("is empty: describe the keys below a query's directory, or leave it out"));
        }
        let parsed = parse(regex, "[a-z0-9-]+/[0-9]+").map_err(|why| refuse(&why))?;
        // Printed from the parsed form, so that no flag or comment in it can reach past the anchors.
        let whole = Regex::new(&format!(r"\A(?:{parsed})\z"));
        whole.map(Self::Named).map_err(|_| refuse("is too large: use smaller counts, and [0-9a-z] for \\w"))
    }

    pub fn admits(&self, prefix: &str, rest: &str) -> bool {
        match self {
            Self::Named(files) => rest.is_empty() || files.is_match(rest),
            Self::Unlike(table) => !table.is_match(prefix) && !table.is_match(rest),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Named(files) => files.as_str(),
            Self::Unlike(_) => "no table",
        }
    }
}
