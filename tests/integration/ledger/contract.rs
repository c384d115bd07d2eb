//! What the jobs rely on. Each test runs on both ledgers.

use std::time::Duration;

use futures::future::join_all;
use scratch_reaper::domain::heartbeat::{MAX_MEMBERS, MAX_QUERIES};
use scratch_reaper::domain::row::{Notes, Retry, Row, Size};
use scratch_reaper::ledger::memory::MemoryLedger;

use super::*;

macro_rules! on_both_ledgers {
    ($($test:ident,)*) => {
        mod memory {
            $(#[tokio::test]
            async fn $test() {
                super::$test(&super::MemoryLedger::default()).await;
            })*
        }
        mod dynamo {
            $(#[tokio::test]
            async fn $test() {
                let world = super::world().await;
                super::$test(&world.ledger()).await;
            })*
        }
    };
}

on_both_ledgers! {
    a_document_is_replaced_only_at_its_revision,
    of_racing_saves_exactly_one_wins,
    a_document_larger_than_an_item_comes_back_whole,
    a_last_write_only_moves_forward,
    times_are_kept_to_the_millisecond,
    notes_and_last_writes_leave_each_other_alone,
    a_row_is_dropped_only_if_nothing_has_touched_it_since,
    rows_come_in_key_order_whatever_their_characters_and_length,
    rows_of_another_root_are_strays,
    a_push_replaces_the_heartbeat_of_its_name,
    ids_come_back_as_the_layout_spells_them,
    ten_thousand_queries_and_five_thousand_hosts_fit_in_one_heartbeat,
    one_query_over_the_limit_is_no_answer,
    a_view_over_the_limit_takes_the_list_with_it,
    a_list_with_a_word_that_is_no_id_is_no_answer,
    a_bad_host_or_daemon_id_makes_a_heartbeat_unreadable,
    a_heartbeat_cannot_steer_the_poller,
    an_empty_view_is_no_view,
    a_daemon_that_lists_a_query_is_a_coordinator,
    history_is_newest_first_and_includes_both_ends,
    records_of_one_moment_all_stay_and_a_repeat_adds_nothing,
}

async fn rows(ledger: &impl Ledger) -> Vec<Row> {
    ledger.rows(&scope()).await.unwrap().rows
}

async fn loaded(ledger: &impl Ledger) -> (Note, u64) {
    let stored = ledger.load::<Note>().await.unwrap();
    (stored.value, stored.revision)
}

async fn a_document_is_replaced_only_at_its_revision(ledger: &impl Ledger) {
    assert_eq!(loaded(ledger).await, (Note::default(), 0));
    for (text, revision, saved) in [("a", 1, false), ("b", 0, true), ("c", 0, false), ("d", 1, true), ("e", 1, false)] {
        assert_eq!(ledger.save(&note(text), revision).await, Ok(saved), "{text}");
    }
    assert_eq!(loaded(ledger).await, (note("d"), 2));
}

async fn of_racing_saves_exactly_one_wins(ledger: &impl Ledger) {
    let notes = ["a", "b", "c", "d"].map(note);
    for revision in 0..3 {
        let saved = join_all(notes.iter().map(|note| ledger.save(note, revision))).await;
        let winners: Vec<_> = notes.iter().zip(saved).filter(|(_, saved)| *saved != Ok(false)).collect();
        let (value, now_at) = loaded(ledger).await;
        assert_eq!((winners, now_at), (vec![(&value, Ok(true))], revision + 1));
    }
}

async fn a_document_larger_than_an_item_comes_back_whole(ledger: &impl Ledger) {
    let large = large_note(1);
    assert_eq!(ledger.save(&large, 0).await, Ok(true));
    assert!(loaded(ledger).await == (large, 1));
}

async fn a_last_write_only_moves_forward(ledger: &impl Ledger) {
    for (written, kept) in [(5, 5), (5, 5), (3, 5), (9, 9)] {
        ledger.touch(&prefix("h"), at(written)).await.unwrap();
        assert_eq!(rows(ledger).await, [Row::new(prefix("h"), at(kept))]);
    }
}

async fn times_are_kept_to_the_millisecond(ledger: &impl Ledger) {
    ledger.touch(&prefix("h"), at(0) + Duration::from_micros(1999)).await.unwrap();
    let kept = at(0) + Duration::from_millis(1);
    assert_eq!(rows(ledger).await[0].last_write, kept);
    ledger.drop_row(prefix("h").key(), kept).await.unwrap();
    assert_eq!(rows(ledger).await, []);
}

async fn notes_and_last_writes_leave_each_other_alone(ledger: &impl Ledger) {
    let row = |written, attempts| Row {
        prefix: prefix("h"),
        last_write: at(written),
        notes: Notes {
            check: None,
            unexpected_key: Some("a table".into()),
            other_query: Some(QueryId::new("q")),
            no_vouchers: Some(at(2)),
            delete_markers: 0,
            size: Some(Size { objects: 2, bytes: u64::MAX }),
            recorded: Some(at(1)),
            retry: Some(Box::new(Retry { attempts, retry_at: at(99), error: String::new() })),
        },
    };
    ledger.annotate(&row(5, 1)).await.unwrap();
    ledger.touch(&prefix("h"), at(7)).await.unwrap();
    assert_eq!(rows(ledger).await, [row(7, 1)]);
    for (written, attempts, kept) in [(5, 2, 7), (7, 3, 7), (8, 4, 8)] {
        ledger.annotate(&row(written, attempts)).await.unwrap();
        assert_eq!(rows(ledger).await, [row(kept, attempts)]);
    }
}

async fn a_row_is_dropped_only_if_nothing_has_touched_it_since(ledger: &impl Ledger) {
    ledger.touch(&prefix("h"), at(5)).await.unwrap();
    for (known, left) in [(at(5) - Duration::from_millis(1), 1), (at(5), 0), (at(5), 0)] {
        ledger.drop_row(prefix("h").key(), known).await.unwrap();
        assert_eq!(rows(ledger).await.len(), left);
    }
    ledger.touch(&prefix("h"), at(1)).await.unwrap();
    assert_eq!(rows(ledger).await.len(), 1, "a straggler brings the row back");
}

async fn rows_come_in_key_order_whatever_their_characters_and_length(ledger: &impl Ledger) {
    let longest = "h".repeat(1025 - prefix("h").key().len());
    let mut prefixes = ["é", "host10", "host1", "a b+c%20", ":v) OR (#", "\x10\n\"", "😀", &longest].map(prefix);
    assert_eq!(prefixes[7].key().len(), 1024);
    for prefix in &prefixes {
        ledger.touch(prefix, at(0)).await.unwrap();
    }
    prefixes.sort_by(|a, b| a.key().cmp(b.key()));
    assert_eq!(rows(ledger).await, prefixes.clone().map(|prefix| Row::new(prefix, at(0))));
    for prefix in &prefixes {
        ledger.drop_row(prefix.key(), at(0)).await.unwrap();
    }
    assert_eq!(rows(ledger).await, []);
}

async fn rows_of_another_root_are_strays(ledger: &impl Ledger) {
    ledger.touch(&prefix("h"), at(3)).await.unwrap();
    let moved = Scope { root: Root::s3("lake", "elsewhere").unwrap(), ..scope() };
    let found = ledger.rows(&moved).await.unwrap();
    assert_eq!((found.rows, found.strays), (vec![], vec![(prefix("h").key().into(), at(3))]));
}

async fn a_push_replaces_the_heartbeat_of_its_name(ledger: &impl Ledger) {
    let filtered = QueryList { confirmed_ended: Some(ids(["a:2"])), ..QueryList::of_running(ids(["a:1"])) };
    let full = Heartbeat { queries: Some(filtered), aliases: vec!["c:0".into()], ..coordinator(ids(["a:1"])) };
    let daemon = Member { id: None, port: None, ..member("e1", "") };
    let bare = Heartbeat { daemon, ..Heartbeat::default() };
    let idle = coordinator(BTreeSet::new());
    let contents = [full, bare, idle].map(Content::Heartbeat).into_iter().chain([Content::Trouble("401".into())]);
    let other = Pushed { name: "a".into(), beat: "x".into(), content: Content::Trouble("TLS".into()) };
    ledger.push(&other, at(0)).await.unwrap();
    for (beat, content) in contents.enumerate() {
        let pushed = Pushed { name: "b".into(), beat: beat.to_string(), content };
        ledger.push(&pushed, at(0)).await.unwrap();
        assert_eq!(ledger.heartbeats(&Simple).await.unwrap(), [other.clone(), pushed]);
    }
}

async fn read_back(ledger: &impl Ledger, heartbeat: &Heartbeat) -> Heartbeat {
    match pushed_and_read(ledger, heartbeat).await {
        Content::Heartbeat(heartbeat) => heartbeat,
        other => panic!("{other:?}"),
    }
}

async fn ids_come_back_as_the_layout_spells_them(ledger: &impl Ledger) {
    let (daemon, view) = (member("c1", "C_1"), Some(vec![member("e1", "E_1")].into()));
    let read =
        read_back(ledger, &Heartbeat { daemon, view, aliases: vec!["C_0".into()], ..coordinator(ids(["A_1"])) }).await;
    assert_eq!(read.queries.unwrap().running.first().unwrap().as_str(), "a:1");
    assert_eq!([read.daemon.id.unwrap(), read.view.unwrap()[0].id.clone().unwrap()], ["c:1", "e:1"]);
    assert_eq!(read.aliases, ["c:0"]);
}

async fn ten_thousand_queries_and_five_thousand_hosts_fit_in_one_heartbeat(ledger: &impl Ledger) {
    let heartbeat = Heartbeat { view: Some(hosts(5000).into()), ..coordinator(ids(random_ids(MAX_QUERIES))) };
    assert!(read_back(ledger, &heartbeat).await == heartbeat);
}

async fn one_query_over_the_limit_is_no_answer(ledger: &impl Ledger) {
    let heartbeat = coordinator(ids(random_ids(MAX_QUERIES + 1)));
    assert_eq!(read_back(ledger, &heartbeat).await, Heartbeat { queries: None, ..heartbeat });
}

async fn a_view_over_the_limit_takes_the_list_with_it(ledger: &impl Ledger) {
    let heartbeat = Heartbeat { view: Some(hosts(MAX_MEMBERS + 1).into()), ..coordinator(ids(["a:1"])) };
    assert_eq!(read_back(ledger, &heartbeat).await, Heartbeat { queries: None, view: None, ..heartbeat });
}

async fn a_list_with_a_word_that_is_no_id_is_no_answer(ledger: &impl Ledger) {
    for (running, ended) in [(["a:1", "null"], "a:3"), (["a:1", "a:2"], "")] {
        let queries = Some(QueryList { confirmed_ended: Some(ids([ended])), ..QueryList::of_running(ids(running)) });
        let heartbeat = Heartbeat { queries, ..coordinator(BTreeSet::new()) };
        assert_eq!(read_back(ledger, &heartbeat).await, Heartbeat { queries: None, ..heartbeat });
    }
}

async fn a_bad_host_or_daemon_id_makes_a_heartbeat_unreadable(ledger: &impl Ledger) {
    let good = coordinator(ids(["a:1"]));
    let bad_members = [("", "e:1"), ("e1 ", "e:1"), ("e\x1b[2J", "e:1"), ("e1", ""), ("e1", "null")];
    let mut bad = vec![Heartbeat { aliases: vec!["?".into()], ..good.clone() }];
    for (host, id) in bad_members {
        bad.push(Heartbeat { daemon: member(host, id), ..good.clone() });
        bad.push(Heartbeat { view: Some(vec![member(host, id)].into()), ..good.clone() });
    }
    for heartbeat in bad {
        let read = pushed_and_read(ledger, &heartbeat).await;
        assert!(
            matches!(&read, Content::Unreadable(why) if why.contains("is no") && !why.contains('\x1b')),
            "{read:?}"
        );
    }
}

async fn a_heartbeat_cannot_steer_the_poller(ledger: &impl Ledger) {
    let plain = coordinator(ids(["a:1"]));
    let steer = |member: &Member| Member { url: Some("http://127.0.0.1:1".into()), ..member.clone() };
    let view = plain.view.as_ref().map(|view| view.into_iter().map(steer).collect());
    let steering = Heartbeat { daemon: steer(&plain.daemon), view, ..plain.clone() };
    assert_eq!(read_back(ledger, &steering).await, plain);
}

async fn an_empty_view_is_no_view(ledger: &impl Ledger) {
    let heartbeat = Heartbeat { view: Some(Vec::new().into()), ..coordinator(ids(["a:1"])) };
    assert_eq!(read_back(ledger, &heartbeat).await, Heartbeat { view: None, ..heartbeat });
}

async fn a_daemon_that_lists_a_query_is_a_coordinator(ledger: &impl Ledger) {
    for running in [ids(["a:1"]), BTreeSet::new()] {
        let heartbeat = Heartbeat { daemon: member("e1", "e:1"), ..coordinator(running.clone()) };
        assert_eq!(read_back(ledger, &heartbeat).await.daemon.coordinator, !running.is_empty());
    }
}

async fn history_is_newest_first_and_includes_both_ends(ledger: &impl Ledger) {
    let times = [at(0), at(1), at(1) + Duration::from_nanos(1), at(1) + Duration::from_millis(500), at(2)];
    let [a, b, c, d, e] = times.map(|at| record(at, "h"));
    ledger.audit(&[&d, &a, &e, &c, &b].map(Clone::clone)).await.unwrap();
    assert_eq!(history(ledger, c.at, d.at).await, [&d, &c].map(Clone::clone));
    assert_eq!(history(ledger, d.at, c.at).await, []);
    assert_eq!(history(ledger, Timestamp::MIN, Timestamp::MAX).await, [e, d, c, b, a]);

    let mut shown = 0;
    let mut stop = |_| {
        shown += 1;
        ControlFlow::Break(())
    };
    ledger.history(at(0), at(2), &mut stop).await.unwrap();
    assert_eq!(shown, 1);
}

async fn records_of_one_moment_all_stay_and_a_repeat_adds_nothing(ledger: &impl Ledger) {
    let records: Vec<_> = (0..60).map(|objects| AuditRecord { objects, ..record(at(0), "h") }).collect();
    ledger.audit(&[&records[..1], &records].concat()).await.unwrap();
    ledger.audit(&records[..5]).await.unwrap();
    ledger.audit(&[]).await.unwrap();
    let mut kept = history(ledger, at(0), at(0)).await;
    kept.sort_by_key(|record| record.objects);
    assert_eq!(kept, records);
}
