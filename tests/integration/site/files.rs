//! Sites files, as people and `survey` write them.

use scratch_reaper::domain::time::DAY;

use super::fixture::Fleet;

const GOOD: &str = "[site.a]\nroots = [\"s3a://lake/dw/a\"]\n";

#[tokio::test]
async fn a_bad_file_is_refused_whole_with_the_line_and_the_fix_and_no_login_is_echoed() {
    let fleet = Fleet::start().await;
    for (rest, words) in [
        ("orphan-age = \"1h\"", ["line 3", "did you mean `orphan_age`"]),
        ("password = \"hunter2\"", ["line 3", "CoordinatorSecret"]),
        ("mode = delete", ["line 3", "quotes"]),
        ("mode = “delete”", ["line 3", "straight quotes"]),
        ("orphan_age = 12", ["line 3", "orphan_age"]),
        ("coordinators = [\"https://me:hunter2@c1\"]", ["line 3", "give the address alone"]),
        ("allow_hosts = [\"https://me:hunter2@c1\"]", ["line 3", "login"]),
        ("[site.b]\nroots = [\"s3a://me:hunter2@lake/dw/b\"]", ["line 4", "`roots` of site b"]),
        ("[site.b]\nengine = \"trino\"\nroots = [\"s3://me:hunter2@lake/spool\"]", ["line 5", "`roots` of site b"]),
        ("[site.b]\nroots = [\"s3://lake/dw/a/impala-scratch/b\"]", ["line 4", "of site a"]),
        ("[site.b]\nroots = [\"s3a://lake/tables\"]", ["line 4", "outside the stack's ScratchRoots"]),
        ("[site.b]\nroots = [\"s3a://lake/dw/b\", \"s3a://lake/dw/c\"]", ["line 4", "give each cluster a site"]),
        ("[site.B]", ["line 3", "lower-case"]),
        ("[site.dw.prod]", ["line 3", "write `dw-prod`"]),
        ("[site.\"dw.prod\"]", ["line 3", "no dot"]),
        ("mode\u{a0}= \"delete\"", ["line 3", "no-break space"]),
        ("# “fine” here\nmode = delete", ["line 4", "put text in"]),
        ("```", ["line 3", "code fence"]),
        ("orphan_age = \"\"", ["line 3", "`orphan_age` is empty"]),
        ("[site.a]", ["line 3", "once"]),
    ] {
        let ran = fleet.apply(&format!("{GOOD}{rest}\n"), "").await;
        assert!(!ran.says(2, &words).err.contains("hunter2"), "{ran:?}");
    }
    assert!(fleet.sites().await.entries.is_empty());
}

#[tokio::test]
async fn a_file_means_the_same_however_an_editor_saves_it() {
    let fleet = Fleet::start().await;
    fleet.apply(GOOD, "").await.says(0, &["ADD a, a dry run"]);
    let entries = fleet.sites().await.entries;
    for text in [
        format!("\u{feff}{}", GOOD.replace('\n', "\r\n")),
        "# sites\n\n\t[site.a]  \n\troots = 's3://lake/dw/a/impala-scratch/'".into(),
    ] {
        fleet.apply(&text, "").await.says(0, &["Only the file's text changes"]);
        assert_eq!(fleet.sites().await.entries, entries);
    }
    fleet.apply(&GOOD.chars().flat_map(|c| [c, '\0']).collect::<String>(), "").await.says(2, &["not UTF-8"]);
    fleet.apply("", "").await.says(2, &["it has no site"]);
}

#[tokio::test]
async fn a_site_that_says_it_has_no_coordinators_takes_none_from_the_defaults() {
    let fleet = Fleet::start().await;
    let text = format!("[defaults]\ncoordinators = [\"http://127.0.0.1:1\"]\n{GOOD}coordinators = []\n");
    fleet.apply(&text, "").await.says(0, &["With no coordinators"]);
}

#[tokio::test]
async fn the_draft_of_a_survey_is_accepted_even_if_its_roots_nest() {
    let mut fleet = Fleet::start().await;
    fleet.set("SCRATCH_ROOTS", "lake/").await;
    let query = "00000000000000aa_00000000000000bb_00000000000000cc_00000000000000dd";
    for key in [
        format!("dw/a/impala-scratch/e1/{query}/0"),
        format!("dw/b/impala-scratch/impala-scratch/e1/{query}/0"),
        "dw/0a1b2c.20200101_000000_00001_abcde.external-exchange-1.0/0/0_0.data".into(),
    ] {
        fleet.world.s3.put_aged(&key, 1, 2 * DAY);
    }
    fleet.run("survey s3://lake --deep --write-sites draft.toml").await.says(0, &["1 root only as a comment"]);
    let draft = std::fs::read_to_string(fleet.directory.path().join("draft.toml")).unwrap();
    fleet.apply(&draft.replace("= []", "= [\"http://127.0.0.1:1\"]"), "").await.says(0, &[]);
    let roots = Vec::from_iter(fleet.sites().await.entries.values().map(|entry| entry.roots[0].url()));
    assert_eq!(roots, ["s3://lake/dw/a/impala-scratch/", "s3://lake/dw/b/impala-scratch/impala-scratch/"]);
}

#[tokio::test]
async fn a_dry_run_of_apply_shows_the_change_asks_nothing_and_writes_nothing() {
    let (fleet, a, _) = Fleet::of_two().await;
    let writes = || ["PutItem", "UpdateItem", "BatchWriteItem"].map(|call| fleet.world.dynamo.tap.count(call));
    let before = writes();
    fleet.write(&(a.deleting() + &fleet.warehouse("c").deleting()));
    for flags in ["", "--yes"] {
        let shown = fleet.run(&format!("sites apply sites.toml --dry-run {flags}")).await;
        shown.says(0, &["REMOVE b", "ADD c, which DELETES", "nothing was changed"]);
    }
    let json = fleet.json("sites apply sites.toml --dry-run").await;
    assert_eq!((&json["changed"], json["changes"].as_array().unwrap().len()), (&false.into(), 2));
    fleet.apply("[site.a]\nroots = \"s3a://lake/tables\"", "--dry-run").await.says(2, &["outside"]);
    assert_eq!(writes(), before);
}
