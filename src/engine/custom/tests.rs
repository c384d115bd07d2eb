use proptest::prelude::*;

use super::*;
use crate::engine::registry::Engine;

const VAULT: &str = r"(?<host>[^/]+)_(?<port>\d+)/(?<query>[0-9a-f]+-[0-9a-f]+)/";

fn layout(engine: &str, regex: &str) -> Arc<dyn Layout> {
    Engine::named(engine).unwrap().with_layout(regex).unwrap().layout
}

#[test]
fn a_layout_is_matched_from_the_start_of_the_key() {
    let layout = layout("doris", VAULT);
    let found = layout.find("10.0.3.17_9050/a1-b2/sort/0").unwrap();
    assert_eq!((found.len, found.query.as_str(), found.host.as_deref()), (21, "a1-b2", Some("10.0.3.17")));
    assert!(!layout.names_daemon());
    for foreign in ["saved/10.0.3.17_9050/a1-b2/0", "10.0.3.17_9050/a1-b2", "10.0.3.17_9050/a1-b2.bak/0", ""] {
        assert_eq!(layout.find(foreign), None, "{foreign}");
    }
}

#[test]
fn a_layout_that_could_take_too_much_is_refused_with_its_fault() {
    for (regex, fault) in [
        ("", "no group named `query`"),
        ("[^/]+/", "no group named `query`"),
        ("(?<query>[^/]+", "no regular expression (unclosed group at character 1)"),
        (r"(?<query>\w{900}){900}/", "too large"),
        ("(?<query>[^/]+)", "end in `/`"),
        ("(?<query>[^/]+)/?", "end in `/`"),
        ("(?<query>[^/]+)(/|x)", "end in `/`"),
        ("(?<query>[^/]+)[/x]", "end in `/`"),
        ("(?<query>[^/]+)/.*", "end in `/`"),
        ("(?x)(?<query>[^/]+) # /", "end in `/`"),
        ("(?<query>[^/]+)/|tmp/", "without its `query`"),
        ("x(?<query>[^/]+)?/", "without its `query`"),
        ("q(?<query>[^/]*)/", "empty `query`"),
        ("(?<query>a|)/", "empty `query`"),
        ("h(?<host>[^/]*)/(?<query>[^/]+)/", "empty `host`"),
        (r"(?<daemon>\d*)_(?<query>[^/]+)/", "empty `daemon`"),
        ("/(?<query>[^/]+)/", "empty name"),
        ("[^/]*/(?<query>[^/]+)/", "empty name"),
        ("(?<query>[^/]+)//", "empty name"),
        ("(?<query_id>[^/]+)/", "name it `query`"),
        ("(?<Host>[^/]+)/(?<query>[^/]+)/", "name it `host`"),
        ("(?<hst>[^/]+)/(?<query>[^/]+)/", "name it `host`"),
        ("(?<deamon>[^/]+)/(?<query>[^/]+)/", "name it `daemon`"),
        ("(?:(?<host>[^/]+)/)?(?<query>[^/]+)/", "outer directory"),
        ("(?:[^/]+/)*(?<query>[0-9a-f]+)/", "outer directory"),
    ] {
        let refusal = Engine::named("doris").unwrap().with_layout(regex).err().map(|error| error.0);
        assert!(refusal.as_ref().is_some_and(|why| why.contains(fault)), "{regex}: {refusal:?}");
    }
}

#[test]
fn anchors_flags_and_optional_hosts_are_accepted() {
    for (regex, key) in [
        (r"^(?P<query>q\d+)\/$", "q1/x"),
        ("(?x) (?<query> q[0-9]+ ) / # the query's directory", "q1/x"),
        (r"(?:(?<host>[^/]+)/)?(?<query>q\d+)/", "h/q1/x"),
        (r"(?<port>\d+)/(?<query>q\d+)(?:/|\.tmp/)", "80/q1.tmp/x"),
    ] {
        assert_eq!(layout("doris", regex).find(key).unwrap().query.as_str(), "q1", "{regex}");
    }
}

#[test]
fn a_greedy_layout_takes_the_outermost_directory_and_no_empty_name() {
    let layout = layout("doris", "(?<query>.+)/");
    assert_eq!(layout.find("a/b/c").unwrap().len, 2);
    assert_eq!(layout.find("/a/b"), None);
}

#[test]
fn a_word_is_an_id_if_the_group_could_capture_it_in_some_spelling() {
    let layout = layout("trino", r"(?<query>job-[a-f]+_\d+)/");
    let in_key = layout.find("job-ab_12/x").unwrap().query;
    for word in ["job-ab_12", "JOB_AB-12", "job:ab:12"] {
        assert_eq!(layout.query_id(word), Some(in_key.clone()), "{word}");
    }
    for word in ["", "job-ab", "xjob-ab_12", "job-ab_12/", "20260105_090000_00001_8q6c4"] {
        assert_eq!(layout.query_id(word), None, "{word}");
    }
}

#[test]
fn a_wide_group_takes_no_word_with_invisible_marks() {
    let layout = layout("doris", "(?<query>[^/]+)/");
    assert_eq!(["\u{feff}q1", "q1\r", " q1"].map(|word| layout.query_id(word)), [None, None, None]);
}

#[test]
fn padding_in_a_key_or_a_list_does_not_hide_a_running_query() {
    let layout = layout("doris", VAULT);
    assert_eq!(layout.find("h_1/00a1-00b2/0").unwrap().query.as_str(), "a1-b2");
    assert_eq!(layout.query_id("00000000000000A1:00000000000000B2").unwrap().as_str(), "a1-b2");
}

#[test]
fn without_a_pattern_of_files_whatever_looks_like_a_table_does_not_fit() {
    let layout = layout("doris", "(?<query>[^/]+)/");
    let fits = |key: &str| {
        let (prefix, rest) = key.split_at(layout.find(key).unwrap().len);
        layout.fits(prefix, rest)
    };
    for scratch in ["q/", "q/sort-3-0-12/0", "q/0_0.data", "q/a=b", "q/orc/force.orchard", "q/metadata/0", "q/x.db"] {
        assert!(fits(scratch), "{scratch}");
    }
    for table in [
        "q/part-0.snappy.parquet",
        "q/.part-0.parquet.crc",
        "q/a_data.0.parq",
        "q/t/A.ORC",
        "q/a.avro",
        "q/t.parquet/0",
        "q/day=1/",
        "q/t/day=/0",
        "day=1/0",
        "sales.db/t/0",
        "q/000000_0",
        "q/orders.csv",
        "q/part-00000",
        "q/6b4a-91c0_1408215533_data.0.",
        "q/20260105_090000_00001_8q6c4_7d3c6f00-1111",
        "q/2026/01/05/0",
        "q/delta_1_1/bucket_00000",
        "q/metadata/00001-a.metadata.json",
        "metadata/v1.metadata.json.gz",
        "q/metadata/version-hint.text",
        "q/_delta_log/0.json",
        "_delta_log/0.json",
        "q/.hoodie/0.commit",
        "q/p/.hoodie_partition_metadata",
        "q/db10328/11906/11905/data/0.dat",
    ] {
        assert!(!fits(table), "{table}");
    }
}

#[test]
fn a_pattern_of_files_is_matched_against_all_that_follows_the_prefix() {
    let layout = |files| Engine::named("doris").unwrap().with_keys(Some(VAULT), Some(files)).unwrap().layout;
    for files in [r"\d+|\d+\.parquet", r"(?xm) ^\d+$ | \d+\.parquet # results"] {
        let rests = ["", "12", "1.parquet", "x12", "12x", "1/2", "1/", "1\n2"];
        let fit = rests.map(|rest| layout(files).fits("h_1/a-b/", rest));
        assert_eq!(fit, [true, true, true, false, false, false, false, false], "{files}");
    }
    assert_ne!(layout("a").key_test(), layout("b").key_test());
}

#[test]
fn a_pattern_of_files_that_cannot_be_used_is_refused_with_its_fault() {
    for (layout, files, fault) in [
        (Some(VAULT), "(", "unclosed group"),
        (Some(VAULT), "a)|(.*", "unopened group"),
        (Some(VAULT), "", "is empty"),
        (Some(VAULT), r"(\w{900}){900}", "too large"),
        (None, "a", "--layout"),
    ] {
        let refusal = Engine::named("impala").unwrap().with_keys(layout, Some(files)).unwrap_err().0;
        assert!(refusal.contains(fault), "{files}: {refusal}");
    }
}

proptest! {
    #[test]
    fn every_key_in_a_prefix_has_that_prefix(key in "[ab/_é]{0,12}", more in "[ab/_]{0,6}") {
        thread_local! {
            static LAYOUTS: [Arc<dyn Layout>; 4] =
                ["(?<query>.+)/", "(?<host>.+)_(?<query>.+)/", "(?<query>a+)/(b/)?", "(?<host>.+?)/(?<query>b.*)/"]
                    .map(|regex| layout("doris", regex));
        }
        for layout in LAYOUTS.with(Clone::clone) {
            if let Some(found) = layout.find(&key) {
                let prefix = &key[..found.len];
                prop_assert_eq!(layout.find(prefix), Some(found.clone()));
                prop_assert_eq!(layout.find(&format!("{prefix}{more}")), Some(found));
            }
        }
    }
}

#[test]
fn a_pattern_that_goes_by_no_name_takes_no_table() {
    for loose in [".*", r"[\w.]+", "[^/]+", r"[\w.-]+", r"(\w+/)*[\w.]*"] {
        let layout = Engine::named("doris").unwrap().with_keys(Some("(?<query>[^/]+)/"), Some(loose)).unwrap().layout;
        let fits = ["run_0", "data_0.parquet", "000000_0", "people.tbl"].map(|rest| layout.fits("q/", rest));
        assert_eq!(fits, [true, false, false, false], "{loose}");
    }
}

#[test]
fn trinos_marker_fits_only_where_it_goes_first() {
    for (engine, fits) in [("trino", true), ("impala", false)] {
        let layout =
            Engine::named(engine).unwrap().with_keys(Some("(?<query>[^/]+)/"), Some("0/committed")).unwrap().layout;
        assert_eq!((layout.fits("q/", "0/committed"), layout.voucher().is_some()), (fits, fits));
    }
}
