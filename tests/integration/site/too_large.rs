//! Input past a limit gets a short refusal that names the limit.

use std::fs::File;

use super::fixture::Fleet;

fn sites(count: usize) -> String {
    (0..count).map(|number| format!("[site.s{number}]\nroots = 's3a://lake/dw/{number}'\n")).collect()
}

#[tokio::test]
async fn a_file_has_at_most_ten_thousand_sites_and_an_overlap_among_them_is_found() {
    let fleet = Fleet::start().await;
    fleet.apply(&sites(10_001), "").await.says(2, &["line 20001", "more than 10,000 sites"]);
    let inside = "[site.z]\nengine = 'trino'\nroots = 's3://lake/dw/77'\n";
    fleet.apply(&(sites(9999) + inside), "").await.says(2, &["overlaps", "of site s77"]);
}

#[tokio::test]
async fn a_plan_that_is_too_large_or_is_none_is_refused_unread() {
    let (fleet, ..) = Fleet::of_two().await;
    // It has a length and no contents.
    File::create(fleet.directory.path().join("plan")).unwrap().set_len((256 << 20) + 1).unwrap();
    fleet.run("sweep --sites sites.toml --only plan").await.says(2, &["larger than 256.0 MiB"]);
    fleet.run("sweep --sites sites.toml --only /dev/zero").await.says(2, &["it is no plan", "column 1"]);
}

#[tokio::test]
async fn a_message_quotes_only_the_ends_of_a_huge_input_and_keeps_its_fix() {
    let (fleet, huge) = (Fleet::start().await, "é x".repeat(20_000));
    for (file, fix) in [
        (format!("[site.a]\n'{huge}' = 1"), "is no setting of a site"),
        (format!("[site.a]\nroots = 's3a://lake/dw/a'\nquery_grace = '{huge}'"), "query_grace"),
        (format!("[site.'{huge}']\nroots = 's3a://lake/dw/a'"), "name"),
    ] {
        let refused = fleet.apply(&file, "").await;
        assert!(refused.says(2, &[fix]).err.len() < 1500, "{}", refused.err.len());
    }
    let refused = fleet.run(&format!("history --limit {}", "9".repeat(50_000))).await;
    assert!(refused.says(2, &["--limit"]).err.len() < 1500 && refused.err.starts_with("error: invalid"), "{refused:?}");
}
