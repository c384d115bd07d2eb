//! The heartbeat record as other people's scripts write it.

use base64::prelude::{BASE64_STANDARD, Engine};
use miniz_oxide::deflate::compress_to_vec_zlib;
use scratch_reaper::domain::heartbeat::{MAX_MEMBERS, MAX_QUERIES};
use serde_json::{Value, json};

use super::*;

/// The smallest record with these attributes set, or left out where they are `null`.
async fn written(world: &World, changes: &Value) -> Pushed {
    let mut item = json!({
        "pk": {"S": "default#heartbeats"}, "sk": {"S": "c1"}, "v": {"N": "1"}, "beat": {"N": "17"}, "host": {"S": "c1"},
    });
    let attributes = item.as_object_mut().unwrap();
    attributes.extend(changes.as_object().unwrap().clone());
    attributes.retain(|_, value| !value.is_null());
    world.dynamo.put(item).await.unwrap();
    only_heartbeat(&world.ledger()).await
}

fn packed(json: impl ToString) -> Value {
    json!({"B": BASE64_STANDARD.encode(compress_to_vec_zlib(json.to_string().as_bytes(), 1))})
}

fn bare(coordinator: bool, running: Option<BTreeSet<QueryId>>) -> Content {
    Content::Heartbeat(Heartbeat {
        daemon: Member { id: None, host: "c1".into(), port: None, coordinator, ..Member::default() },
        queries: running.map(QueryList::of_running),
        ..Heartbeat::default()
    })
}

#[tokio::test]
async fn a_host_and_a_beat_are_enough_and_unknown_attributes_are_ignored() {
    let pushed = written(&world().await, &json!({"note": {"NS": ["1.5"]}})).await;
    assert_eq!(pushed, Pushed { name: "c1".into(), beat: "17".into(), content: bare(false, None) });
}

#[tokio::test]
async fn queries_may_be_a_list_a_set_or_packed_and_make_a_coordinator() {
    let world = world().await;
    for form in [
        json!({"queries": {"L": [{"S": "a:1"}, {"S": "A_2"}]}}),
        json!({"queries": {"SS": ["a:2", "a:1"]}}),
        json!({"packed": packed(json!({"queries": ["a:1", "a:2"]}))}),
        json!({"packed": packed(format!(r#"{{"queries": ["a:1", "a:2"]}}{}"#, " ".repeat((16 << 20) - 27)))}),
    ] {
        assert_eq!(written(&world, &form).await.content, bare(true, Some(ids(["a:1", "a:2"]))), "{form}");
    }
    assert_eq!(written(&world, &json!({"queries": {"L": []}})).await.content, bare(true, Some(BTreeSet::new())));
}

#[tokio::test]
async fn a_malformed_list_leaves_a_coordinator_that_has_not_answered() {
    let world = world().await;
    let too_many: Vec<_> = (0..=MAX_QUERIES).map(|n| format!("a:{n}")).collect();
    for queries in [
        json!({"S": ""}),
        json!({"S": "a:1"}),
        json!({"NULL": true}),
        json!({"M": {}}),
        json!({"L": [{"S": "a:1"}, {"N": "2"}]}),
        json!({"L": [{"S": ""}]}),
        json!({"SS": too_many}),
    ] {
        assert_eq!(written(&world, &json!({"queries": queries})).await.content, bare(true, None));
    }
    let bad_confirmations = json!({"queries": {"L": []}, "confirmed_ended": {"S": "a:1"}});
    assert_eq!(written(&world, &bad_confirmations).await.content, bare(true, None));
}

#[tokio::test]
async fn a_null_never_passes_for_an_empty_list_or_for_an_attribute_that_was_left_out() {
    let (world, nothing) = (world().await, json!({"NULL": true}));
    for unanswered in [
        json!({"queries": null, "coordinator": {"BOOL": false}}),
        json!({"queries": {"L": [null]}, "coordinator": {"BOOL": false}}),
        json!({"queries": {"L": []}, "confirmed_ended": null}),
    ] {
        let unanswered = serde_json::from_str(&unanswered.to_string().replace("null", &nothing.to_string())).unwrap();
        assert_eq!(written(&world, &unanswered).await.content, bare(true, None), "{unanswered}");
    }
    for lists in [json!({"queries": null}), json!({"queries": [], "confirmed_ended": null})] {
        assert_eq!(written(&world, &json!({"packed": packed(&lists)})).await.content, bare(true, None), "{lists}");
    }
    let names = ["view", "aliases", "silent_addresses", "daemon", "port", "coordinator", "host", "packed", "trouble"];
    let member = json!({"host": "e1", "coordinator": false, "daemon": null});
    let inside = [json!({"view": null}), json!({"aliases": null}), json!({"view": [member]}), json!(null)];
    let plain = names.map(|name| json!({name: nothing}));
    for changes in plain.into_iter().chain(inside.map(|lists| json!({"packed": packed(lists)}))) {
        assert!(matches!(written(&world, &changes).await.content, Content::Unreadable(_)), "{changes}");
    }
}

#[tokio::test]
async fn any_other_mistake_makes_the_record_unreadable_and_is_named() {
    let world = world().await;
    let crowd = vec![json!({"host": "e", "coordinator": false}); MAX_MEMBERS + 1];
    for (changes, named) in [
        (json!({"v": {"N": "2"}}), "newer release"),
        (json!({"v": {"N": "2"}, "trouble": {"S": "401"}}), "newer release"),
        (json!({"v": {"S": "1"}}), "`v`"),
        (json!({"v": null}), "`v`"),
        (json!({"beat": null}), "`beat`"),
        (json!({"beat": {"S": ""}}), "`beat`"),
        (json!({"host": null}), "`host`"),
        (json!({"daemon": {"S": ""}}), "no daemon id"),
        (json!({"port": {"N": "65536"}}), "65536"),
        (json!({"coordinator": {"S": "true"}}), "boolean"),
        (json!({"view": {"S": "e1"}}), "`view`"),
        (json!({"view": {"L": [{"M": {"host": {"S": "e1"}}}]}}), "`coordinator`"),
        (json!({"aliases": {"N": "1"}}), "`aliases`"),
        (json!({"silent_addresses": {"S": "http://c2:25000"}}), "`silent_addresses`"),
        (json!({"silent_addresses": {"L": [{"S": ""}]}}), "no address"),
        (json!({"trouble": {"N": "401"}}), "`trouble`"),
        (json!({"packed": {"S": "x"}}), "`packed`"),
        (json!({"packed": {"B": "AAAA"}}), "not zlib"),
        (json!({"packed": packed("[".repeat(100_000))}), "malformed"),
        (json!({"packed": packed(format!("{{}}{}", " ".repeat(16 << 20)))}), "16 MiB"),
        (json!({"packed": packed(json!({"view": crowd}))}), "10000"),
        (json!({"packed": packed(json!({"queries": []})), "queries": {"SS": ["a:1"]}}), "both"),
    ] {
        let content = written(&world, &changes).await.content;
        assert!(matches!(&content, Content::Unreadable(why) if why.contains(named)), "{named}: {content:?}");
    }
}

#[tokio::test]
async fn an_unreadable_record_beats_when_anything_in_it_changes() {
    let world = world().await;
    let mut beats = Vec::new();
    for pulse in ["AAAA", "AAAA", "AAAB"] {
        beats.push(written(&world, &json!({"v": {"N": "2"}, "pulse": {"B": pulse}})).await.beat);
    }
    assert!(beats[0] == beats[1] && beats[1] != beats[2], "{beats:?}");
}

#[tokio::test]
async fn a_push_is_one_put_and_a_small_one_can_be_read_by_eye() {
    let world = world().await;
    pushed_and_read(
        &world.ledger(),
        &Heartbeat { view: Some(vec![member("e1", "e:1")].into()), ..coordinator(ids(["a:1"])) },
    )
    .await;
    assert_eq!((world.dynamo.tap.count("PutItem"), world.dynamo.tap.count("")), (1, 2));
    let listed =
        json!({"host": {"S": "e1"}, "daemon": {"S": "e:1"}, "port": {"N": "27000"}, "coordinator": {"BOOL": false}});
    let item = json!({
        "pk": {"S": "default#heartbeats"}, "sk": {"S": "c1"}, "v": {"N": "1"}, "beat": {"S": "1"},
        "host": {"S": "c1"}, "daemon": {"S": "c:1"}, "port": {"N": "27000"}, "coordinator": {"BOOL": true},
        "queries": {"L": [{"S": "a:1"}]}, "view": {"L": [{"M": listed}]}, "expires": {"N": "1800172800"},
    });
    assert_eq!(world.dynamo.items().await.unwrap(), [item]);
}

#[tokio::test]
async fn what_does_not_fit_in_an_item_is_left_out_whole_the_list_first() {
    let world = world().await;
    let full = Heartbeat { view: Some(hosts(MAX_MEMBERS).into()), ..coordinator(ids(random_ids(MAX_QUERIES))) };
    assert!(pushed_and_read(&world.ledger(), &full).await == Content::Heartbeat(Heartbeat { queries: None, ..full }));

    let long_names =
        large_note(1).0.as_bytes().chunks(200).map(|name| member(str::from_utf8(name).unwrap(), "e:1")).collect();
    let full = Heartbeat { view: Some(long_names), ..coordinator(ids(["a:1"])) };
    let read = pushed_and_read(&world.ledger(), &full).await;
    assert!(read == Content::Heartbeat(Heartbeat { queries: None, view: None, ..full }));
}

#[tokio::test]
async fn completed_queries_and_silent_addresses_are_read_back_plain_and_packed() {
    for (count, is_packed) in [(2, false), (200, true)] {
        let world = world().await;
        let queries = Some(QueryList { ended: ids(random_ids(count)), ..QueryList::of_running(ids(["a:1"])) });
        let silent_addresses = vec!["http://c2:25000".to_owned()];
        let heartbeat = Heartbeat { queries, silent_addresses, ..coordinator(BTreeSet::new()) };
        assert_eq!(pushed_and_read(&world.ledger(), &heartbeat).await, Content::Heartbeat(heartbeat));
        let [item] = world.dynamo.items().await.unwrap().try_into().unwrap();
        let has = ["completed_queries", "silent_addresses", "packed"].map(|name| item.get(name).is_some());
        assert_eq!(has, [!is_packed, !is_packed, is_packed]);
    }
}

#[tokio::test]
async fn a_bad_word_among_the_completed_queries_is_passed_over_and_the_list_stands() {
    let world = world().await;
    for (completed, ended) in [(json!({"SS": ["A_2", "null"]}), ids(["a:2"])), (json!({"S": "a:2"}), BTreeSet::new())] {
        let content =
            written(&world, &json!({"queries": {"SS": ["a:1"]}, "completed_queries": completed})).await.content;
        let Content::Heartbeat(heartbeat) = content else { panic!("{content:?}") };
        assert_eq!(heartbeat.queries, Some(QueryList { ended, ..QueryList::of_running(ids(["a:1"])) }));
    }
}

#[tokio::test]
async fn no_list_may_inflate_to_more_entries_than_its_limit() {
    let (world, many) = (world().await, vec!["a:1"; MAX_QUERIES + 1]);
    for name in ["queries", "unsure_queries", "confirmed_ended"] {
        let mut lists = json!({"queries": ["a:2"]});
        lists[name] = json!(many);
        assert_eq!(written(&world, &json!({"packed": packed(lists)})).await.content, bare(true, None), "{name}");
    }
    for name in ["aliases", "silent_addresses", "view"] {
        let Content::Unreadable(why) = written(&world, &json!({"packed": packed(json!({name: many}))})).await.content
        else {
            panic!("{name} was read")
        };
        assert!(why.contains("more than 10000"), "{why}");
    }
}
