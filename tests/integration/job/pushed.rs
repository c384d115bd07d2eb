//! A cluster that the stack cannot reach, whose daemons push their heartbeats.

use scratch_reaper::domain::finding::FindingKind;
use serde_json::{Value, json};

use super::*;

async fn unreachable_site() -> Site {
    let mut site = Site::new().await;
    site.set("COORDINATORS", "");
    site.set("HOST_TIMEOUT", "3m");
    site
}

/// Writes the documented record, with these attributes besides.
async fn push(site: &Site, daemon: &Daemon, more: Value) {
    let mut item = json!({
        "pk": {"S": "default#heartbeats"}, "sk": {"S": daemon.host()}, "v": {"N": "1"},
        // It runs backwards: no daemon's clock is trusted.
        "beat": {"N": (-site.now().as_second()).to_string()},
        "host": {"S": daemon.host()}, "daemon": {"S": daemon.id()},
    });
    item.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    site.dynamo.put(item).await.unwrap();
}

async fn pushing(site: &Site, minutes: u32, daemons: &[(&Daemon, Value)]) -> Report {
    let mut report = Report::default();
    for _ in 0..minutes {
        for (daemon, more) in daemons {
            push(site, daemon, more.clone()).await;
        }
        report = site.minutes(1).await;
    }
    report
}

fn idle() -> Value {
    json!({"queries": {"L": []}})
}

#[tokio::test]
async fn pushed_lists_free_only_a_query_that_they_have_named_and_the_first_two_may_be_of_any_age() {
    let site = unreachable_site().await;
    let (running, ended) = (site.impala.new_id(), site.impala.new_id());
    let [needed, owned] = [&running, &ended].map(|query| site.spill(&site.executor, query, 3, HOUR));
    let unowned = site.garbage(3);
    let lists =
        json!({"queries": {"SS": [running.to_uppercase().replace(':', "_")]}, "completed_queries": {"SS": [ended]}});
    let daemons = [(&site.coordinator, lists), (&site.executor, json!({}))];
    let left = || [&needed, &owned, &unowned].map(|prefix| site.left(prefix));
    pushing(&site, 3, &daemons).await;
    assert_eq!(left(), [3, 3, 3]);
    pushing(&site, 1, &daemons).await;
    assert_eq!((left(), site.coordinator.tap.count("")), ([3, 0, 3], 0));

    site.advance(DAY);
    pushing(&site, 1, &daemons).await;
    assert_eq!(left(), [3, 0, 0]);
}

#[tokio::test]
async fn a_heartbeat_that_stops_changing_is_no_new_answer_and_silence_kills_no_coordinator() {
    let site = unreachable_site().await;
    pushing(&site, 3, &[(&site.coordinator, idle()), (&site.executor, json!({}))]).await;
    site.executor.spill(&site.coordinator.start_query(), 3);
    let report = pushing(&site, 7, &[(&site.executor, json!({}))]).await;
    assert_eq!((site.left(""), report.findings.causes(FindingKind::CensusIncomplete).len()), (3, 1));
}

#[tokio::test]
async fn a_host_that_stops_pushing_is_dead_although_no_census_is_complete() {
    let site = unreachable_site().await;
    let [host1, host10] = ["host1", "host10"].map(|host| site.impala.executor(host).unwrap());
    let [dead, live] = [&host1, &host10].map(|host| site.spill(host, &site.impala.new_id(), 3, HOUR));
    let daemons =
        [(&site.coordinator, json!({"coordinator": {"BOOL": true}})), (&host10, json!({})), (&host1, json!({}))];
    pushing(&site, 1, &daemons).await;
    assert_eq!(reason(&pushing(&site, 3, &daemons[..2]).await, &dead), Reason::HostDead);
    assert_eq!((site.left(&dead), site.left(&live)), (0, 3));
}

#[tokio::test]
async fn most_hosts_falling_silent_together_are_not_taken_for_dead() {
    let site = unreachable_site().await;
    let hosts = ["a", "b", "c"].map(|host| site.impala.executor(host).unwrap());
    hosts.iter().for_each(|host| drop(site.spill(host, &site.impala.new_id(), 1, HOUR)));
    let mut daemons = vec![(&site.coordinator, json!({"coordinator": {"BOOL": true}}))];
    daemons.extend(hosts.iter().map(|host| (host, json!({}))));
    pushing(&site, 1, &daemons).await;
    pushing(&site, 5, &daemons[..1]).await;
    assert_eq!(site.left(""), 3);
}

#[tokio::test]
async fn a_list_with_a_word_that_is_no_id_frees_nothing() {
    for (queries, left) in [(json!({"SS": ["null"]}), 3), (json!({"L": []}), 0)] {
        let site = unreachable_site().await;
        let orphan = site.spill(&site.executor, &site.impala.new_id(), 3, 2 * DAY);
        pushing(&site, 4, &[(&site.coordinator, json!({"queries": queries})), (&site.executor, json!({}))]).await;
        assert_eq!(site.left(&orphan), left);
    }
}

#[tokio::test]
async fn a_heartbeat_in_a_newer_format_is_reported_and_blocks_every_delete_until_it_is_mended() {
    let site = unreachable_site().await;
    let garbage = site.spill(&site.executor, &site.impala.new_id(), 3, 2 * DAY);
    let upgraded = site.impala.executor("upgraded").unwrap();
    let daemons = [(&site.coordinator, idle()), (&site.executor, json!({})), (&upgraded, json!({"v": {"N": "2"}}))];
    let report = pushing(&site, 4, &daemons).await;
    assert!(
        site.left(&garbage) == 3 && report.findings.causes(FindingKind::UnreadableHeartbeat)[0].contains("upgraded"),
        "{report:?}"
    );
    push(&site, &upgraded, json!({})).await;
    // Its last unreadable push was a nameless answer, which holds a roll call up for three minutes.
    pushing(&site, 2, &daemons[..2]).await;
    assert_eq!(site.left(&garbage), 3);
    pushing(&site, 1, &daemons[..2]).await;
    assert_eq!(site.left(&garbage), 0);
}
