//! How fast a sweep deletes, and when it stops.

use scratch_reaper::domain::controls::{Hold, HoldTarget};

use super::*;

/// It deletes 10 keys a second, in batches of 5.
async fn slow_site() -> Site {
    let mut site = Site::settled().await;
    site.set("MAX_DELETE_RATE", "10");
    site
}

async fn sweep_for(site: &Site, time: Duration) -> Report {
    site.stack.functions.sweep(&SiteName::default(), site.now() + time).await.unwrap().remove(0)
}

#[tokio::test]
async fn deletes_stay_under_the_rate_however_many_prefixes_are_due() {
    let site = slow_site().await;
    (0..4).for_each(|_| drop(site.garbage(15)));
    let batches = site.watch_batches();
    site.reap().await;
    let batches = batches.lock().unwrap();
    for pair in batches.windows(2) {
        assert!(pair[1].at >= pair[0].at + SECOND / 10 * pair[0].keys.len() as u32, "{pair:?}");
    }
    assert_eq!((site.left(""), batches.len()), (0, 12));
}

#[tokio::test]
async fn a_rate_of_zero_is_unlimited() {
    let mut site = Site::new().await;
    site.set("MAX_DELETE_RATE", "0");
    site.garbage(1001);
    site.lose_events();
    site.ripen().await;
    let started = site.now();
    site.sweep().await;
    assert_eq!((site.left(""), site.now(), site.s3.tap.count("Delete")), (0, started, 2));
}

#[tokio::test]
async fn slow_down_halves_the_rate_which_then_recovers() {
    let mut site = Site::new().await;
    site.set("MAX_DELETE_RATE", "200");
    site.garbage(1400);
    site.lose_events();
    let batches = site.watch_batches();
    site.s3.tap.refuse(Stage::Before, "DeleteObjects", 1, Refusal::new(503, "SlowDown"));
    assert_eq!((site.reap().await.problems(), site.left("")), (vec![], 0));
    let batches = batches.lock().unwrap();
    let rate =
        |pair: &[Batch]| (pair[0].keys.len() as f64 / pair[1].at.duration_since(pair[0].at).as_secs_f64()).round();
    let rates: Vec<f64> = batches.windows(2).map(rate).collect();
    assert!(rates[1] == 100.0 && rates[2..].contains(&200.0) && rates.iter().all(|&rate| rate <= 200.0), "{rates:?}");
}

#[tokio::test]
async fn a_store_that_never_stops_throttling_fails_the_prefix_and_not_the_sweep() {
    let site = Site::settled().await;
    let prefix = site.garbage(3);
    site.s3.tap.refuse(Stage::Before, "Delete", usize::MAX, Refusal::new(503, "SlowDown"));
    assert!(matches!(&swept(&site.reap().await, &prefix).outcome, Outcome::Failed(why) if why.contains("SlowDown")));
    assert!(site.rows().await[0].notes.retry.is_some());
}

#[tokio::test]
async fn a_sweep_stops_at_its_deadline_and_the_next_one_goes_on() {
    let site = slow_site().await;
    (0..3).for_each(|_| drop(site.garbage(30)));
    site.ripen().await;
    let (batches, deadline) = (site.watch_batches(), site.now() + 2 * SECOND);
    let first = sweep_for(&site, 2 * SECOND).await;
    assert!(batches.lock().unwrap().iter().all(|batch| batch.at < deadline));
    assert_eq!((site.left(""), first.totals.backlog, first.totals.freed.size.objects), (70, 3, 20));

    let second = site.minutes(1).await;
    assert_eq!(
        (site.left(""), second.totals.backlog, second.totals.freed.size.objects, site.rows().await),
        (0, 0, 70, vec![])
    );
}

#[tokio::test]
async fn a_prefix_whose_check_alone_outlasts_a_sweep_still_goes_in_the_end() {
    let mut site = Site::settled().await;
    site.hold_little();
    let prefix = site.garbage(60);
    site.ripen().await;
    make_listings_take(&site, SECOND);
    for _ in 0..12 {
        sweep_for(&site, 8 * SECOND).await;
    }
    assert_eq!((site.left(&prefix), site.rows().await), (0, vec![]));
}

#[tokio::test]
async fn a_scan_that_outlasts_a_sweep_goes_on_where_it_stopped() {
    // The keys take 12 pages however many hosts have them, and some more to list them in ranges.
    for hosts in [8, 1] {
        let site = Site::new().await;
        site.s3.set_page_size(2);
        let executors = Vec::from_iter((0..hosts).map(|n| site.impala.executor(&format!("host-{n}")).unwrap()));
        for executor in executors.iter().cycle().take(8) {
            site.spill(executor, &site.coordinator.start_query(), 3, 3 * DAY);
        }
        site.lose_events();
        site.ripen().await;
        make_listings_take(&site, SECOND);
        let mut sweeps = 0;
        while sweep_for(&site, 12 * SECOND).await.health.scanned {
            sweeps += 1;
            assert!(sweeps < 10, "the scan never ends");
        }
        let listings = site.s3.tap.count("ListObject");
        assert!(sweeps > 1 && (12..=25).contains(&listings), "{sweeps} sweeps, {listings} listings");
        assert_eq!(site.rows().await.len(), 8);
    }
}

fn make_listings_take(site: &Site, time: Duration) {
    let clock = site.stack.clock.clone();
    site.s3.tap.hook(move |call| {
        if call.is(Stage::After, "ListObject") {
            clock.advance(time);
        }
        async { None }
    });
}

#[tokio::test]
async fn a_hold_in_mid_sweep_saves_the_rest_of_its_prefix_until_it_runs_out() {
    let site = slow_site().await;
    let other = site.impala.executor("executor-1").unwrap();
    let (held, garbage) = (site.garbage(15), site.spill(&other, &site.impala.new_id(), 15, HOUR));
    site.ripen().await;
    let hold =
        Hold { target: HoldTarget::Host("executor-0".into()), at: site.now(), until: Some(site.now() + 2 * MINUTE) };
    let order = async || site.order(|controls| controls.orders.holds = vec![hold.clone()]).await;
    site.sweep_held(&site.s3.tap, after_a_batch, order).await;
    site.minutes(1).await;
    assert_eq!((site.left(&held), site.left(&garbage)), (10, 0));
    site.minutes(1).await;
    assert_eq!(site.left(&held), 0);
}
