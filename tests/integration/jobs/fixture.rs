//! Tables as past releases wrote them. Every later release must open each of them whole.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use scratch_reaper::domain::controls::{Hold, HoldTarget};
use scratch_reaper::domain::heartbeat::{Content, Heartbeat, Member, Pushed, QueryList};
use scratch_reaper::domain::id::QueryId;
use scratch_reaper::domain::liveness::Liveness;
use scratch_reaper::domain::writer::WriterKey;
use scratch_reaper::job::condemned::Condemned;
use scratch_reaper::job::journal::{Enabled, Journal, Lease};
use scratch_reaper::ledger::order::{OrderKind, OrderRecord};
use serde_json::Value;

use super::*;

fn directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// Leaves every kind of item in the table, and returns them one a line.
async fn eventful_table() -> String {
    let site = Site::new().await;
    let departed = site.impala.executor("departed").unwrap();
    site.minutes(1).await;
    departed.crash().await;
    site.advance(2 * HOUR);

    let contradicted = site.impala.new_id();
    site.spill(&site.executor, &contradicted, 2, HOUR);
    site.needed(&site.coordinator);
    let stuck = site.garbage(3);
    site.s3.put_aged(&format!("{ROOT}notes.txt"), 9, DAY);
    site.s3.refuse_keys(move |key| key.starts_with(&stuck).then_some("AccessDenied"));
    site.reap().await;

    let member = |daemon: &Daemon| Member {
        id: Some(daemon.id()),
        host: daemon.host(),
        port: Some(27_000),
        coordinator: true,
        ..Member::default()
    };
    let listing = |host: &str, count: usize| {
        let running = (0..count).map(|_| QueryId::new(&site.impala.new_id())).collect();
        let daemon = member(&site.impala.outsider(host).unwrap());
        let queries = Some(QueryList { running, confirmed_ended: None });
        Content::Heartbeat(Heartbeat { view: Some(vec![daemon.clone()].into()), daemon, queries, aliases: Vec::new() })
    };
    let trouble = Content::Trouble("answered 401".into());
    for (name, content) in [("packed", listing("packed", 100)), ("plain", listing("plain", 1)), ("trouble", trouble)] {
        site.ledger().push(&Pushed { name: name.into(), beat: "1".into(), content }, site.now()).await.unwrap();
    }
    let hold = Hold { target: HoldTarget::Host("executor-9".into()), at: site.now(), until: None };
    site.order(|controls| controls.holds = vec![hold.clone()]).await;
    let order = OrderRecord::new(site.now(), OrderKind::Hold, Some(Default::default()), "host executor-9".into());
    site.ledger().record_order(&order).await.unwrap();
    assert!(
        site.ledger()
            .save(&Enabled { at: Some(site.now()), event_bridge: Some("lake".into()), ..Enabled::default() }, 0)
            .await
            .unwrap()
    );
    site.coordinator.list_query(&contradicted, "RUNNING");
    site.minutes(1).await;
    site.dynamo.items().await.unwrap().iter().map(|item| format!("{item}\n")).collect()
}

/// Reads every item with this release's code, and then goes on sweeping.
async fn open(lines: &str) {
    let site = Site::new().await;
    let items: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for item in &items {
        site.dynamo.put(item.clone()).await.unwrap();
    }
    let partition = |item: &Value| item["pk"]["S"].as_str().unwrap().split('#').nth(1).unwrap().to_owned();
    let partitions =
        ["audit", "condemned", "controls", "events", "heartbeats", "journal", "lease", "prefixes", "watch", "writers"];
    assert_eq!(Vec::from_iter(items.iter().map(partition).collect::<BTreeSet<_>>()), partitions);
    let (ledger, scope) = (site.ledger(), &site.stack.functions.config.site.as_ref().unwrap().scope);

    let rows = ledger.rows(scope).await.unwrap();
    assert_eq!((rows.rows.len(), rows.strays.len(), rows.unreadable.len()), (2, 0, 0));
    assert_eq!(rows.rows.iter().filter(|row| row.notes.setback.is_some()).count(), 1);
    let queries = |pushed: Pushed| match pushed.content {
        Content::Heartbeat(heartbeat) => Some(heartbeat.queries.unwrap().running.len()),
        Content::Trouble(_) => None,
        Content::Unreadable(why) => panic!("{why}"),
    };
    let heartbeats = ledger.heartbeats(&*scope.layout).await.unwrap();
    assert_eq!(heartbeats.into_iter().map(queries).collect::<Vec<_>>(), [Some(100), Some(1), None]);
    let archived = items.iter().filter_map(|item| item["sk"]["S"].as_str()?.strip_prefix("daemon:"));
    let writers = ledger.recall(&archived.map(WriterKey::daemon).collect::<Vec<_>>()).await.unwrap();
    assert!(writers.iter().any(|(_, writer)| writer.is_known() && writer.host() == Some("departed")));
    let mut acts: Vec<_> = site.audit().await.iter().map(|record| record.act).collect();
    acts.sort();
    assert_eq!(acts, [Act::Delete, Act::Delete, Act::Unfinished]);

    let (liveness, settings) =
        (ledger.load::<Liveness>().await.unwrap().value, &site.stack.functions.config.site.as_ref().unwrap().settings);
    let census = liveness.census(&Controls::default(), settings);
    assert_eq!(census.living().filter(|(_, coordinator)| coordinator.running_queries().is_some()).count(), 3);
    assert!(rows.rows.iter().all(|row| liveness.known_writers(&row.prefix).count() == 1));
    let controls = ledger.load::<Controls>().await.unwrap().value;
    assert!(controls.holds.len() == 1 && controls.pause.unwrap().contradiction.is_some());
    let orders = items.iter().filter(|item| item["sk"]["S"].as_str().unwrap().starts_with("order#"));
    assert_eq!(ledger.orders_on::<Controls>().await.unwrap().iter().flatten().count(), orders.count());
    let journal = ledger.load::<Journal>().await.unwrap().value;
    assert_eq!((&journal.site.unwrap().root, journal.foreign.size.bytes), (&scope.root, 9));
    assert_eq!(journal.days["2026-01-05"].freed.bytes, 2 * SPILL_FILE_BYTES);
    let condemned = ledger.load::<Condemned>().await.unwrap().value;
    assert_eq!((condemned.queries.len(), condemned.contradicted), (1, 1));
    assert_eq!(ledger.load::<Enabled>().await.unwrap().value.event_bridge.as_deref(), Some("lake"));
    assert_eq!(ledger.load::<Lease>().await.unwrap().value.until, None);

    site.advance(DAY);
    let report = site.minutes(1).await;
    assert!(
        report.health.paused_by_contradiction && report.problems().is_empty() && report.health.unreadable.is_empty()
    );
}

#[tokio::test]
async fn the_table_of_each_release_opens_whole() {
    let files: Vec<_> = std::fs::read_dir(directory()).unwrap().map(|entry| entry.unwrap().path()).collect();
    let tables: Vec<_> =
        files.iter().filter(|path| path.file_name().unwrap().to_string_lossy().starts_with("table-")).collect();
    assert!(!tables.is_empty());
    for path in tables {
        open(&std::fs::read_to_string(path).unwrap()).await;
    }
}

#[tokio::test]
async fn a_table_that_this_code_writes_opens_whole() {
    let lines = eventful_table().await;
    open(&lines).await;
    if std::env::var_os("WRITE_FIXTURE").is_some() {
        std::fs::write(directory().join(concat!("table-", env!("CARGO_PKG_VERSION"), ".jsonl")), lines).unwrap();
    }
}

#[tokio::test]
async fn an_upgrade_keeps_the_known_writers_unless_it_changes_the_path_too() {
    for (path, keeps) in [("scratch", true), ("other", false)] {
        let mut site = Site::new().await;
        for line in std::fs::read_to_string(directory().join("table-0.1.0.jsonl")).unwrap().lines() {
            site.dynamo.put(serde_json::from_str(line).unwrap()).await.unwrap();
        }
        site.coordinator.stop_answering().await;
        site.set("PATH", path);
        site.advance(2 * HOUR + 10 * MINUTE);
        site.minutes(1).await;
        let liveness = site.ledger().load::<Liveness>().await.unwrap().value;
        assert_eq!(liveness.known_hosts().any(|host| host == "executor-0"), keeps);
    }
}
