//! What `survey`, a plan and `doctor` say beside the bucket's lifecycle rules, and the rules that are drafted.

use jiff::Timestamp;

use super::*;
use crate::support::assert_in_order;
use crate::support::s3::{ABORT, EXPIRE, EXPIRE_OLD, rule};

const GIB: u64 = 1 << 30;
const IMPALA: &str = "etl/impala-scratch/";

impl Lake {
    /// A file of Impala's. Returns its key.
    fn leak(&self, bytes: u64, days: u32) -> String {
        let key = format!("{IMPALA}host/{QUERY}/{bytes}-{days}");
        self.world.s3.put_aged(&key, bytes, days * DAY);
        key
    }

    /// The `lifecycle` and `advice` of the largest root, under these rules.
    async fn verdict(&self, rules: &[String]) -> String {
        self.world.s3.set_lifecycle(rules);
        let root = &self.json("").await["roots"][0];
        format!("{} {}", root["lifecycle"].as_str().unwrap(), root["advice"].as_str().unwrap())
    }

    /// What the file has, and the rules that it adds to so many present ones, each as its ID, prefix and days.
    async fn draft(&self, present: usize) -> (Value, Vec<String>) {
        self.survey("s3://lake --write-lifecycle rules.json").await.exits(0);
        let input: Value = serde_json::from_str(&self.read("rules.json")).unwrap();
        std::fs::remove_file(self.home.path().join("rules.json")).unwrap();
        let show = |rule: &Value| {
            let [id, prefix] = [&rule["ID"], &rule["Filter"]["Prefix"]].map(|text| text.as_str().unwrap());
            format!("{id}: {prefix} {}", rule["Expiration"]["Days"])
        };
        let added = input["LifecycleConfiguration"]["Rules"].as_array().unwrap()[present..].iter().map(show).collect();
        (input, added)
    }

    async fn plan(&self, arguments: &str) -> String {
        self.shell(&format!("scratch-reaper sweep {arguments} --cluster-stopped")).await
    }
}

fn filtered(filter: &str, actions: &str) -> String {
    format!("<Rule><Filter>{filter}</Filter><Status>Enabled</Status>{actions}</Rule>")
}

#[tokio::test]
async fn only_a_rule_that_fits_each_key_and_frees_its_bytes_covers_a_root() {
    let lake = Lake::start().await;
    lake.leak(GIB, 2);
    lake.leak(2 * GIB, 2);
    let and = |more: &str| filtered(&format!("<And><Prefix>etl/</Prefix>{more}</And>"), EXPIRE);
    for (rule, coverage) in [
        (rule("a", "et", &[EXPIRE]), "covered"),
        (format!("<Rule><Prefix>etl/</Prefix><Status>Enabled</Status>{EXPIRE}</Rule>"), "covered"),
        (filtered("", "<Expiration><Date>2020-01-01T00:00:00Z</Date></Expiration>"), "covered"),
        (and("<ObjectSizeGreaterThan>1024</ObjectSizeGreaterThan>"), "covered"),
        (and(&format!("<ObjectSizeGreaterThan>{GIB}</ObjectSizeGreaterThan>")), "partial"),
        (rule("a", &format!("{IMPALA}host/{QUERY}/1"), &[EXPIRE]), "partial"),
        (and(&format!("<ObjectSizeLessThan>{GIB}</ObjectSizeLessThan>")), "none"),
        (and("<Tag><Key>a</Key><Value>b</Value></Tag>"), "none"),
        (filtered("<Tag><Key>a</Key><Value>b</Value></Tag>", EXPIRE), "none"),
        (format!("<Rule><Prefix>logs/</Prefix><Status>Enabled</Status>{EXPIRE}</Rule>"), "none"),
        (rule("a", "", &[EXPIRE]).replace("Enabled", "Disabled"), "none"),
        (rule("a", "", &[ABORT, EXPIRE_OLD]), "none"),
        (filtered("", "<Expiration><ExpiredObjectDeleteMarker>true</ExpiredObjectDeleteMarker></Expiration>"), "none"),
        (rule("cut", "", &[EXPIRE]).replace("</Rule>", ""), "unknown"),
    ] {
        assert_eq!(lake.verdict(std::slice::from_ref(&rule)).await, format!("{coverage} nothing"), "{rule}");
    }
}

#[tokio::test]
async fn in_a_versioned_bucket_old_versions_and_uploads_need_actions_of_their_own() {
    let lake = Lake::start().await;
    let (s3, now) = (&lake.world.s3, Timestamp::now());
    s3.enable_versioning();
    let key = lake.leak(GIB, 2);
    assert_eq!(lake.verdict(&[rule("a", "", &[EXPIRE])]).await, "partial nothing");
    s3.remove(&lake.leak(2 * GIB, 0));
    s3.add_part(&key, &s3.start_upload(&key, now), 5, now);
    let keeping_one =
        EXPIRE_OLD.replace("<NoncurrentDays>", "<NewerNoncurrentVersions>1</NewerNoncurrentVersions><NoncurrentDays>");
    for actions in [[EXPIRE, EXPIRE_OLD, ""], [EXPIRE, &keeping_one, ABORT], [EXPIRE, "", ABORT]] {
        assert_eq!(lake.verdict(&[rule("a", "", &actions)]).await, "partial nothing");
    }
    let parts =
        ["Probably leaked 3.0 GiB", "Old versions 2.0 GiB", "only turns into old versions", "which no rule frees"];
    assert_in_order(&lake.survey("s3://lake").await.out, &parts);

    assert_eq!(
        lake.verdict(&[rule("a", IMPALA, &[EXPIRE]), rule("b", "", &[EXPIRE_OLD, ABORT])]).await,
        "covered nothing"
    );
    assert_eq!(lake.json("").await["roots"][0]["old_version_bytes"], 2 * GIB);
    let parts =
        ["1.0 GiB is in current files, which rule `a` frees after 21 days: the last by 2", "`b` frees after 7 days"];
    assert_in_order(&lake.survey("s3://lake").await.out, &parts);
}

#[tokio::test]
async fn the_advice_is_the_least_work_that_comes_within_a_dollar_of_the_cheapest_way() {
    let covering = [rule("a", IMPALA, &[EXPIRE])];
    for (gib, days, rules, verdict, command) in [
        (40, 10, &[][..], "none nothing", ""),
        (60, 10, &[], "none lifecycle-rule", "survey s3://lake/etl/impala-scratch/ --write-lifecycle"),
        (50_000, 200, &[], "none sweep-once", "sweep s3a://lake/etl --coordinator HOST"),
        (1000, 10, &[], "none sweep-on-a-schedule", "sweep s3a://lake/etl --coordinator HOST"),
        (10_000, 10, &[], "none stack", "init s3a://lake/etl --coordinator HOST"),
        (45, 13, &covering, "covered nothing", ""),
    ] {
        let lake = Lake::start().await;
        lake.leak(gib * GIB, days);
        assert_eq!(lake.verdict(rules).await, verdict);
        let next = lake.json("").await["roots"][0]["next_command"].as_str().unwrap_or_default().to_owned();
        assert!(next.contains(command) && next.is_empty() == command.is_empty(), "{next}");
        let ways = [
            "coming year: doing nothing $",
            "a lifecycle rule ",
            "one sweep ",
            "a daily sweep ",
            "a stack $2.00",
            command,
        ];
        assert_in_order(&lake.survey("s3://lake").await.out, &ways);
    }
}

#[tokio::test]
async fn much_that_is_young_is_not_called_cents_and_a_plan_knows_better() {
    let lake = Lake::start().await;
    lake.world.s3.put_aged(&format!("{IMPALA}{QUERY}/f"), 1000 * GIB, DAY / 2);
    let survey = lake.survey("s3://lake").await.out;
    assert!(survey.contains("1000.0 GiB is under a day old") && !survey.contains("cents"), "{survey}");
    assert_in_order(&lake.plan("s3a://lake/etl").await, &["No lifecycle rule frees this scratch. Advice: sweep once."]);
    lake.world.s3.set_lifecycle(&[rule("a", IMPALA, &[EXPIRE])]);
    assert_in_order(
        &lake.plan("s3a://lake/etl").await,
        &["only until a rule would free it", "`a` frees after 14 days"],
    );
}

#[tokio::test]
async fn a_survey_and_a_plan_price_each_object_by_its_class() {
    let lake = Lake::start().await;
    lake.world.s3.set_class(&lake.leak(1000 * GIB, 200), "DEEP_ARCHIVE");
    lake.leak(100 * GIB, 200);
    assert_in_order(&lake.survey("s3://lake").await.out, &["All scratch 1.1 TiB $3.29", "other storage classes"]);
    assert_in_order(&lake.plan("s3a://lake/etl").await, &["Would save $3.29"]);
}

#[tokio::test]
async fn a_rule_that_expires_a_table_or_may_be_shorter_than_a_query_is_named() {
    let lake = Lake::start().await;
    lake.put(2, |n| format!("data/trino/spool/{}", spool(n)));
    lake.put(2, |n| format!("data/trino/sales/invoices/day={n}/data.csv"));
    lake.put(1, |_| "other/t/part-0.parquet".into());
    let long = "<Expiration><Days>101</Days></Expiration>";
    let harmless = [
        rule("own", "data/trino/spool/", &[long]),
        rule("all", "", &[ABORT, EXPIRE_OLD]),
        rule("t", "other/", &[EXPIRE]),
    ];
    let doctor = async || {
        run(lake.command(REAPER).args(["doctor", "s3://lake/data/trino/spool", "--engine", "trino"])).await.out
    };
    lake.world.s3.set_lifecycle(&harmless);
    assert_eq!(lake.json("").await["warnings"], json!([]));
    assert!(!doctor().await.contains("WARN  lifecycle"));

    lake.world.s3.set_lifecycle(
        &[&harmless[..], &[rule("wide", "da", &[long]), rule("short", "data/trino/sp", &[EXPIRE])]].concat(),
    );
    let table =
        ["rule `wide` expires the scratch in s3://lake/data/trino/spool/", "s3://lake/data/trino/sales/invoices/"];
    let risk = ["rule `short` expires s3://lake/data/trino/spool/ after 14 days", "wrong rows"];
    for place in ["s3://lake", "s3://lake/data/trino/spool"] {
        assert_in_order(&lake.survey(place).await.exits(0).err, &[risk, table].concat());
    }
    assert_in_order(&doctor().await, &[&["WARN lifecycle"], &table[..], &risk].concat());
    assert_in_order(&lake.plan("s3://lake/data/trino/spool --engine trino").await, &risk);
}

#[tokio::test]
async fn rules_that_cannot_be_read_are_unknown_fail_nothing_and_are_never_replaced() {
    let lake = Lake::start().await;
    lake.leak(GIB, 2);
    lake.world.s3.set_lifecycle(&[rule("a", "t/", &["<DelMarkerExpiration><Days>3</Days></DelMarkerExpiration>"])]);
    lake.survey("s3://lake --write-lifecycle a.json").await.exits(3).says("<DelMarkerExpiration>");
    lake.world.s3.tap.refuse(Stage::Before, "GetBucketLifecycle", usize::MAX, Refusal::new(403, "AccessDenied"));
    let report = lake.json("").await;
    assert_eq!([&report["roots"][0]["lifecycle"], &report["complete"]], [&json!("unknown"), &json!(true)]);
    assert_in_order(&lake.plan("s3a://lake/etl").await, &["allow s3:GetLifecycleConfiguration"]);
    lake.survey("s3://lake --write-lifecycle a.json").await.exits(3).says("allow s3:GetLifecycleConfiguration");
    assert_eq!(std::fs::read_dir(lake.home.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn no_backstop_is_drafted_or_advised_where_anything_else_is_or_may_be_put() {
    let lake = Lake::start().await;
    lake.world.s3.enable_versioning();
    ["", "noted/", "doubled/", "doubled/impala-scratch/", "\x01/"].iter().for_each(|path| lake.impala(path, 1));
    for path in ["", "spool/", "table/", "file/", "upload/", "deleted/", "outer/", "outer/inner/"] {
        lake.put(1, |_| format!("{path}{}", spool(1)));
    }
    lake.put(1, |_| format!("volume/{0}/{0}-sort-4-0", uuid(1)));
    let others = [
        "noted/impala-scratch/host-0/notes",
        "table/t/0.parq",
        "file/notes",
        "deleted/t/0.parq",
        "spool/",
        "impala-scratch/",
    ];
    lake.put(others.len(), |n| others[n].into());
    lake.world.s3.remove("deleted/t/0.parq");
    lake.world.s3.start_upload("upload/t/0.parq", Timestamp::now());
    let (input, mut added) = lake.draft(0).await;
    added.sort();
    let safe = [
        ("doubled/impala-scratch/impala-scratch/", 14),
        ("impala-scratch/", 14),
        ("outer/inner/", 101),
        ("spool/", 101),
    ];
    assert_eq!(added, safe.map(|(path, days)| format!("scratch-backstop {path}: {path} {days}")));
    assert_eq!(input["Bucket"], "lake");
    let report = lake.json("").await;
    assert_eq!(
        report["roots"].as_array().unwrap().iter().filter(|root| root["ways"].get("lifecycle-rule").is_some()).count(),
        4
    );
}

#[tokio::test]
async fn every_present_rule_is_kept_whole() {
    let lake = Lake::start().await;
    let tag = "<Tag><Key>k&amp;</Key><Value></Value></Tag>";
    let sizes = "<ObjectSizeGreaterThan>1</ObjectSizeGreaterThan><ObjectSizeLessThan>9</ObjectSizeLessThan>";
    let versions = "<NoncurrentDays>30</NoncurrentDays><NewerNoncurrentVersions>2</NewerNoncurrentVersions>";
    let class = "<StorageClass>GLACIER</StorageClass>";
    let moves = format!(
        "<Transition><Days>0</Days>{class}</Transition><Transition><Date>2030-01-01T00:00:00Z</Date>{class}</Transition>\
         <NoncurrentVersionTransition>{versions}{class}</NoncurrentVersionTransition>\
         <NoncurrentVersionExpiration>{versions}</NoncurrentVersionExpiration>"
    );
    lake.world.s3.set_lifecycle(&[
        filtered(&format!("<And><Prefix>a </Prefix>{tag}{tag}{sizes}</And>"), &moves),
        filtered(tag, "<Expiration><Date>2031-01-01T00:00:00.000Z</Date></Expiration>"),
        filtered("<ObjectSizeLessThan>9</ObjectSizeLessThan>", EXPIRE),
        filtered(
            "",
            &format!("<Expiration><ExpiredObjectDeleteMarker>true</ExpiredObjectDeleteMarker></Expiration>{ABORT}"),
        ),
        format!("<Rule><ID>old</ID><Prefix>logs/</Prefix><Status>Disabled</Status>{EXPIRE}</Rule>"),
    ]);
    let tag = json!({"Key": "k&", "Value": ""});
    let expected = json!([
        {"Status": "Enabled",
         "Filter": {"And": {"Prefix": "a ", "Tags": [tag, tag], "ObjectSizeGreaterThan": 1, "ObjectSizeLessThan": 9}},
         "Transitions": [{"Days": 0, "StorageClass": "GLACIER"}, {"Date": "2030-01-01T00:00:00Z", "StorageClass": "GLACIER"}],
         "NoncurrentVersionTransitions": [{"NoncurrentDays": 30, "NewerNoncurrentVersions": 2, "StorageClass": "GLACIER"}],
         "NoncurrentVersionExpiration": {"NoncurrentDays": 30, "NewerNoncurrentVersions": 2}},
        {"Status": "Enabled", "Filter": {"Tag": tag}, "Expiration": {"Date": "2031-01-01T00:00:00Z"}},
        {"Status": "Enabled", "Filter": {"ObjectSizeLessThan": 9}, "Expiration": {"Days": 14}},
        {"Status": "Enabled", "Filter": {}, "Expiration": {"ExpiredObjectDeleteMarker": true},
         "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 14}},
        {"ID": "old", "Status": "Disabled", "Filter": {"Prefix": "logs/"}, "Expiration": {"Days": 14}},
    ]);
    assert_eq!(lake.draft(5).await.0["LifecycleConfiguration"]["Rules"], expected);
}

#[tokio::test]
async fn a_backstop_is_added_once_under_a_free_id_and_never_shortens_the_roots_own_rule() {
    let lake = Lake::start().await;
    lake.leak(GIB, 2);
    let name = format!("scratch-backstop {IMPALA}");
    let days = |days: u32| format!("<Expiration><Days>{days}</Days></Expiration>");
    for (present, added) in [
        (rule(&name, IMPALA, &[EXPIRE, EXPIRE_OLD]), vec![]),
        (rule("theirs", "etl/", &[EXPIRE, ABORT]), vec![]),
        (rule(&name, "elsewhere/", &[EXPIRE]), vec![format!("{name} 2: {IMPALA} 14")]),
        (rule("theirs", IMPALA, &[&days(30)]), vec![format!("{name}: {IMPALA} 30")]),
        (rule("theirs", "", &[&days(3650), ABORT]), vec![format!("{name}: {IMPALA} 14")]),
    ] {
        lake.world.s3.set_lifecycle(&[present]);
        assert_eq!(lake.draft(1).await.1, added);
    }
    lake.world.s3.set_lifecycle(&Vec::from_iter((0..1000).map(|n| rule(&n.to_string(), "logs/", &[EXPIRE]))));
    lake.survey("s3://lake --write-lifecycle a.json").await.exits(3).says("S3 allows 1,000");
}

#[tokio::test]
async fn no_backstop_is_drafted_for_a_root_of_which_a_part_was_not_seen() {
    let lake = Lake::start().await;
    lake.world.s3.enable_versioning();
    lake.impala("a/", 3);
    lake.put(1, |_| format!("spool/{}", spool(1)));
    lake.survey("s3://lake/a/impala-scratch/host-1 --write-lifecycle a").await.says("not all of it was seen");
    lake.deny(|prefix| prefix.starts_with("a/impala-scratch/h") && !prefix.contains("host-0/"));
    lake.survey("s3://lake/a/impala-scratch --write-lifecycle b").await.exits(3).says("not all of it was seen");
    lake.world.s3.tap.refuse(Stage::Before, "ListObjectVersions", usize::MAX, Refusal::new(403, "AccessDenied"));
    lake.survey("s3://lake/spool --write-lifecycle c").await.says("old versions could not be listed");
    assert!(["a", "b", "c"].iter().all(|file| !lake.read(file).contains("backstop")));
}

#[tokio::test]
async fn a_root_of_markers_alone_is_judged_by_what_would_be_written_there() {
    let lake = Lake::start().await;
    lake.put(1, |_| format!("{IMPALA}{QUERY}/"));
    assert_eq!(lake.verdict(&[rule("a", IMPALA, &[EXPIRE, ABORT])]).await, "covered nothing");
    assert_eq!(lake.verdict(&[rule("a", "logs/", &[EXPIRE, ABORT])]).await, "none nothing");
}
