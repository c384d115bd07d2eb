//! What the name of a directory or a file suggests. A directory's name has its `/`.

use crate::domain::prefix::Layout;
use crate::engine::starrocks::StarRocksLayout;

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn bare(name: &str) -> &str {
    name.strip_suffix('/').unwrap_or(name)
}

/// Where Spark, Hive and Impala put a write until it commits.
pub fn is_staging(name: &str) -> bool {
    matches!(name, "_temporary/" | "_impala_insert_staging/")
        || [".spark-staging-", ".hive-staging", "__magic"].iter().any(|start| name.starts_with(start))
}

/// `app-<time>-<n>`, `application_<n>_<n>` or `spark-<32 hex>`.
pub fn is_spark_application(name: &str) -> bool {
    let has_two_numbers = |start: &str, between: char| {
        let numbers = bare(name).strip_prefix(start).and_then(|rest| rest.split_once(between));
        numbers.is_some_and(|(first, second)| is_number(first) && is_number(second))
    };
    let is_hex = |id: &str| id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    has_two_numbers("app-", '-')
        || has_two_numbers("application_", '_')
        || bare(name).strip_prefix("spark-").is_some_and(is_hex)
}

/// `<shuffle>/<hash>/shuffle_*.{data,index}`, with or without the hash.
pub fn is_shuffle_file(below_application: &str) -> bool {
    below_application.rsplit_once('/').is_some_and(|(directories, file)| {
        directories.splitn(2, '/').all(|name| is_number(name.trim_start_matches('-')))
            && file.starts_with("shuffle_")
            && (file.ends_with(".data") || file.ends_with(".index"))
    })
}

/// Only Delta and Hudi tables have these.
pub fn is_table_metadata(name: &str) -> bool {
    matches!(name, "_delta_log/" | ".hoodie/")
}

/// A part of a table: `name=value`, a Hive transaction, a month of a year, or a StarRocks database.
pub fn is_partition(parent: &str, name: &str) -> bool {
    let follows = |start: &str| bare(name).strip_prefix(start);
    let is_transaction = |rest: &str| rest.split('_').next().is_some_and(|id| id.len() >= 7 && is_number(id));
    name.find('=').is_some_and(|at| at > 0)
        || ["base_", "delta_", "delete_delta_"].into_iter().filter_map(follows).any(is_transaction)
        || parent.len() == 5 && is_year(parent) && name.len() == 3 && is_number(bare(name))
        || follows("db").is_some_and(is_number) && StarRocksLayout.find(parent).is_some()
}

fn is_year(text: &str) -> bool {
    text.get(..4).is_some_and(|year| is_number(year) && matches!(year.get(..2), Some("19" | "20")))
}

/// `2026-01`, `2026-01-05`, `20260105` or `2026010509`.
pub fn is_date(name: &str) -> bool {
    let name = bare(name);
    let is_parted = name.get(4..5) == Some("-") && name.split('-').all(is_number);
    is_year(name) && (is_parted || matches!(name.len(), 6 | 8 | 10) && is_number(name))
}

/// A number, a hash or a UUID.
pub fn is_generated(name: &str) -> bool {
    name.bytes().any(|byte| byte.is_ascii_digit())
        && bare(name).bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

pub fn is_table_file(name: &str) -> bool {
    let is_hives = name.split_once('_').is_some_and(|(task, _)| task.len() == 6 && is_number(task));
    is_hives
        || ["part-", "bucket_"].iter().any(|start| name.starts_with(start))
        || [".parq", ".orc", ".avro", ".metadata.json"].iter().any(|kind| name.contains(kind))
}

/// Whether people give such a name to a place for scratch.
pub fn is_promising(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["scratch", "spill", "spool", "exchange", "shuffle", "tmp", "temp", "impala", "trino", "starrocks"]
        .iter()
        .any(|word| name.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_tables_parts_count_as_partitions() {
        let uuid = "0b9f2c41-d07b-11ee-a3c9-5e0d7712b6f4/";
        for (parent, name) in [("t/", "day=1/"), ("t/", "delta_0000001_0000001/"), ("2026/", "01/"), (uuid, "db10/")] {
            assert!(is_partition(parent, name), "{parent}{name}");
        }
        for (parent, name) in [("t/", "=/"), ("t/", "delta_lake/"), ("t/", "base_1/"), ("env/", "01/"), ("t/", "db1/")]
        {
            assert!(!is_partition(parent, name), "{parent}{name}");
        }
    }

    #[test]
    fn an_accounts_number_is_no_date() {
        assert_eq!(
            ["2026-01-05/", "20260105/", "2026/", "202601050900/", "20é/"].map(is_date),
            [true, true, false, false, false]
        );
    }
}
