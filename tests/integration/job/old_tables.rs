//! Tables as past releases wrote them. Every later release must open each of them whole.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use scratch_reaper::domain::controls::{Hold, HoldTarget};
use scratch_reaper::domain::facts::Facts;
use scratch_reaper::domain::finding::FindingKind;
use scratch_reaper::domain::heartbeat::{Content, Heartbeat, Member, Pushed, QueryList};
use scratch_reaper::domain::id::QueryId;
use scratch_reaper::domain::liveness::{Liveness, Standing};
use scratch_reaper::job::condemned::Condemned;
use scratch_reaper::job::journal::{Enabled, Journal, Lease};
use scratch_reaper::ledger::StoredDocument;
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
        let queries = Some(QueryList::of_running(running));
        Content::Heartbeat(Heartbeat {
            view: Some(vec![daemon.clone()].into()),
            daemon,
            queries,
            ..Heartbeat::default()
        })
    };
    let trouble = Content::Trouble("answered 401".into());
    for (name, content) in [("packed", listing("packed", 100)), ("plain", listing("plain", 1)), ("trouble", trouble)] {
        site.ledger().push(&Pushed { name: name.into(), beat: "1".into(), content }, site.now()).await.unwrap();
    }
    let hold = Hold { target: HoldTarget::Host("executor-9".into()), at: site.now(), until: None };
    site.order(|controls| controls.orders.holds = vec![hold.clone()]).await;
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

async fn check_what_was_heard(site: &Site, is_format_1: bool) {
    let deployed = site.stack.functions.config.site.as_ref().unwrap();
    let facts = Facts { liveness: site.ledger().load().await.unwrap().value, ..Facts::default() };
    let census = facts.census(&deployed.scope.root, &deployed.settings, facts.liveness.last_heard().unwrap());
    let hosts = facts.liveness.known_hosts();
    assert!(hosts.is_superset(&["coordinator-0", "executor-0", "packed", "plain"].into()), "{hosts:?}");
    let lists: BTreeSet<_> = census.living().map(|known| (known.member().address(), known.running_queries())).collect();
    let listed = [("coordinator-0:27000", 2), ("packed:27000", 100), ("plain:27000", 1)];
    assert_eq!(lists, listed.map(|(address, count)| (address.into(), Some(count))).into());

    let rows = site.rows().await;
    for row in &rows {
        let writers: Vec<_> = census.writers_of(&row.prefix).iter().map(|writer| &writer.member().host).collect();
        assert_eq!(writers, ["executor-0"]);
    }
    assert_eq!(rows.iter().filter(|row| facts.liveness.last_running(row.prefix.query()).is_some()).count(), 1);

    // Format 1 knew no clusters, so its daemons join one at their next view.
    assert_eq!(facts.liveness.has_had_a_view(), !is_format_1);
    if !is_format_1 {
        let clusters: Vec<_> =
            census.clusters().into_iter().map(|one| (one.coordinators.join(" "), one.standing)).collect();
        let untied = ("packed:27000 plain:27000".into(), Standing::Unproven);
        assert_eq!(clusters, [untied, ("coordinator-0:27000".into(), Standing::Proven)]);
    }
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
        ["audit", "condemned", "controls", "events", "heartbeats", "journal", "lease", "prefixes", "watch"];
    // Formats 1 and 2 also archived the writers that had no scratch left. Those items expire unread.
    // The log of changes is read only by a function that has been running.
    let is_unread =
        |item: &&Value| ["writers", "changes"].contains(&&*partition(item)) && item.get("expires").is_some();
    let in_use = items.iter().filter(|item| !is_unread(item));
    assert_eq!(Vec::from_iter(in_use.map(partition).collect::<BTreeSet<_>>()), partitions);
    let (ledger, scope) = (site.ledger(), &site.stack.functions.config.site.as_ref().unwrap().scope);

    let rows = ledger.rows(scope).await.unwrap();
    assert_eq!((rows.rows.len(), rows.strays.len(), rows.unreadable.len()), (2, 0, 0));
    assert_eq!(rows.rows.iter().filter(|row| row.notes.retry.is_some()).count(), 1);
    let queries = |pushed: Pushed| match pushed.content {
        Content::Heartbeat(heartbeat) => Some(heartbeat.queries.unwrap().running.len()),
        Content::Trouble(_) => None,
        Content::Unreadable(why) => panic!("{why}"),
    };
    let heartbeats = ledger.heartbeats(&*scope.layout).await.unwrap();
    assert_eq!(heartbeats.into_iter().map(queries).collect::<Vec<_>>(), [Some(100), Some(1), None]);
    let mut acts: Vec<_> = site.audit().await.iter().map(|record| record.act).collect();
    acts.sort();
    assert_eq!(acts, [Act::Delete, Act::Delete, Act::Unfinished]);

    let watch = items.iter().find(|item| partition(item) == "watch").unwrap();
    check_what_was_heard(&site, watch["v"]["N"] == "1").await;
    let controls = ledger.load::<Controls>().await.unwrap().value;
    assert!(controls.pause().is_some_and(|pause| pause.contradiction.is_some()));
    assert_eq!(
        Vec::from_iter(controls.orders.holds.iter().map(|hold| &hold.target)),
        [&HoldTarget::Host("executor-9".into())]
    );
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
    assert!(!report.is_dry_run, "an upgrade alone needs no confirmation");
    assert!(report.findings.has(FindingKind::ContradictedVerdict) && report.problems().is_empty());
    assert!(!report.findings.has(FindingKind::UnreadableRow) && !report.findings.has(FindingKind::UnreadableHeartbeat));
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
        let path = directory().join(format!("table-format-{}.jsonl", Liveness::FORMAT));
        let mut file = std::fs::File::create_new(path).expect("a fixture that is stored never changes");
        file.write_all(lines.as_bytes()).unwrap();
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
        assert_eq!(site.minutes(1).await.is_dry_run, !keeps);
        let liveness = site.ledger().load::<Liveness>().await.unwrap().value;
        assert_eq!(liveness.known_hosts().contains("executor-0"), keeps);
    }
}
