//! What shows that a key is a table's. A directory's name has its `/`.

use super::text::is_number;

/// Only Delta and Hudi tables have these.
pub fn is_table_metadata(name: &str) -> bool {
    matches!(name, "_delta_log/" | ".hoodie/")
}

/// `name=value`, or a Hive transaction.
pub fn is_partition(name: &str) -> bool {
    let is_transaction = |rest: &str| rest.split(['_', '/']).next().is_some_and(|id| id.len() >= 7 && is_number(id));
    let transactions = ["base_", "delta_", "delete_delta_"].into_iter().filter_map(|start| name.strip_prefix(start));
    name.find('=').is_some_and(|at| at > 0) || transactions.into_iter().any(is_transaction)
}

/// `db<n>` in the directory of a StarRocks cluster, which is named by a UUID.
pub fn is_database(parent: &str, name: &str) -> bool {
    let is_uuid = parent.trim_end_matches('/').split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    is_uuid && name.strip_prefix("db").is_some_and(|id| is_number(id.trim_end_matches('/')))
}

pub fn is_table_file(name: &str) -> bool {
    let is_hives = name.split_once('_').is_some_and(|(task, _)| task.len() == 6 && is_number(task));
    is_hives
        || ["part-", "bucket_"].iter().any(|start| name.starts_with(start))
        || [".parq", ".orc", ".avro", ".metadata.json"].iter().any(|kind| name.contains(kind))
}

/// The directory of the table that this key seems to belong to.
pub fn table_of(key: &str) -> Option<&str> {
    let (mut parent, mut end, mut table_end) = ("", 0, 0);
    for name in key.split_inclusive('/').filter(|name| name.ends_with('/')) {
        if is_table_metadata(name) {
            return Some(&key[..end]);
        }
        end += name.len();
        if is_database(parent, name) {
            return Some(&key[..end]);
        }
        if !is_partition(name) {
            table_end = end;
        }
        parent = name;
    }
    let file = &key[end..];
    (is_table_file(file) || table_end < end && !file.is_empty()).then(|| &key[..table_end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_ends_where_its_partitions_or_its_metadata_begin() {
        for (table, rest) in [
            ("env=prod/t/", "day=1/hour=2/data.csv"),
            ("t/", "delta_0000001_0000001/bucket_00000"),
            ("t/", "_delta_log/0.json"),
            ("", "part-0.parquet"),
            ("v/0b9f2c41-d07b-11ee-a3c9-5e0d7712b6f4/db10/", "11/data/0.dat"),
        ] {
            assert_eq!(table_of(&format!("{table}{rest}")), Some(table));
        }
        for key in ["logs/a.log", "env=prod/", "env=prod/logs/a", "t/=/a", "t/delta_lake/a", "t/base_1/a", "t/db1/a"] {
            assert_eq!(table_of(key), None, "{key}");
        }
    }
}
