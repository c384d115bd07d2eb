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
async fn no_list_path_or_default_of_a_file_can_be_so_long_that_it_takes_minutes_to_check() {
    let fleet = Fleet::start().await;
    let list = |start: &str, count| Vec::from_iter((0..count).map(|number| format!("{start}{number}"))).join(",");
    let long_default = format!("[defaults]\nallow_hosts = 'a{}b'\n{}", ",".repeat(1 << 20), sites(9));
    for (file, limit) in [
        (format!("[site.a]\nengine = 'trino'\nroots = '{}'", list("s3://lake/spool/", 501)), "more than 500 roots"),
        (format!("{}coordinators = '{}'", sites(1), list("127.0.0.1:1/", 10_001)), "more than 10000 coordinators"),
        (format!("[site.a]\nroots = 's3a://lake/{}'", "a/".repeat(2100)), "more than 4096 bytes"),
        (long_default, "settings pass 8.0 MiB"),
    ] {
        fleet.apply(&file, "").await.says(2, &[limit]);
    }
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
