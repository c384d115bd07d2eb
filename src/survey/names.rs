//! What the name of a directory or a file suggests. A directory's name has its `/`.

use crate::domain::text::is_number;

/// So many dates may be a table's partitions, and so many generated names are worth a trial.
pub const MANY: usize = 8;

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

/// `01/` in `2026/`.
pub fn is_month(parent: &str, name: &str) -> bool {
    parent.len() == 5 && is_year(parent) && name.len() == 3 && is_number(bare(name))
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

/// Whether people give such a name to a place for scratch. Of `name=value` only the value counts.
pub fn is_promising(name: &str) -> bool {
    let name = name.rsplit('=').next().unwrap_or(name).to_ascii_lowercase();
    ["scratch", "spill", "spool", "exchange", "shuffle", "tmp", "temp", "impala", "trino", "starrocks"]
        .iter()
        .any(|word| name.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_accounts_number_is_no_date() {
        assert_eq!(
            ["2026-01-05/", "20260105/", "2026/", "202601050900/", "20é/"].map(is_date),
            [true, true, false, false, false]
        );
    }
}
