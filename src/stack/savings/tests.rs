use super::load::Load;
use super::*;
use crate::domain::lifecycle::{Expiry, Lifecycle, Rule};
use crate::domain::prefix::Root;
use crate::domain::row::Size;
use crate::domain::time::{DAY, HOUR};

const START: Timestamp = Timestamp::UNIX_EPOCH;
/// At this price, each delete avoids a dollar a day.
const PRICE: &str = "30.416666666666668";

fn deleted(day: u32, age: f32, reason: Reason, is_dry_run: bool) -> Deleted {
    let (at, size) = (START + day * DAY, Size { objects: 1, bytes: 1 << 30 });
    let freed = Freed { at, age, reason: Some(reason), is_dry_run, prefixes: 1, size };
    Deleted { freed, root: Root::s3("lake", "scratch").ok(), is_one_shot: false }
}

fn rule(days: Option<u32>, old_version_days: Option<u32>, is_versioned: bool) -> Rival {
    let (name, key_prefix, expiry) = (String::new(), "scr".into(), days.map(Expiry::Days));
    let rule = Rule { name, key_prefix, sizes: 0..u64::MAX, expiry, old_version_days, upload_days: None };
    Rival([("lake".into(), Lifecycle { rules: vec![rule], unreadable: None, is_versioned })].into())
}

/// On day 146, which is 4.8 months in.
fn savings(deleted: Vec<Deleted>, rival: &Rival) -> Savings {
    let load = Load { for_rounds: 1.0, ..Load::default() };
    let (since, served, events) = (Some(START), 3504 * HOUR, "none".into());
    let past = SitePast { deleted, since, served, load, events, engine: "impala", ..SitePast::default() };
    let wanted = Wanted { site: None, first_month: None, price: PRICE.parse().unwrap() };
    Savings::new("t", wanted, &[past], rival, Shared::default(), START + 146 * DAY)
}

fn avoided(age: f32, reason: Reason, rival: &Rival) -> [String; 2] {
    let total = savings(vec![deleted(46, age, reason, false)], rival).total;
    [total.avoided_so_far, total.avoided_a_month].map(|dollars| dollars.to_string())
}

#[test]
fn a_saving_ends_when_a_rule_would_have_made_it() {
    assert_eq!(avoided(0.0, Reason::HostDead, &Rival::default()), ["$100.00", "$30.42"]);
    assert_eq!(avoided(0.0, Reason::HostDead, &rule(Some(400), None, false)), ["$100.00", "$30.42"]);
    assert_eq!(avoided(2.5, Reason::HostDead, &rule(Some(14), None, false)), ["$12.00", "$2.50"]);
    assert_eq!(avoided(20.0, Reason::HostDead, &rule(Some(14), None, false)), ["$0.00", "$0.00"]);
}

#[test]
fn in_a_versioned_bucket_only_a_rule_for_old_versions_ends_a_saving() {
    let so_far = |reason, days, old_version_days| avoided(0.5, reason, &rule(days, old_version_days, true))[0].clone();
    assert_eq!(so_far(Reason::HostDead, Some(14), None), "$100.00");
    assert_eq!(so_far(Reason::HostDead, Some(14), Some(7)), "$21.00");
    assert_eq!(so_far(Reason::HostDead, None, Some(7)), "$100.00");
    assert_eq!(so_far(Reason::QueryEnded, None, Some(7)), "$7.00");
}

#[test]
fn every_month_has_its_cost_the_months_add_up_and_a_dry_run_saves_nothing() {
    let all = vec![deleted(46, 0.5, Reason::HostDead, false), deleted(0, 0.0, Reason::HostDead, true)];
    let Savings { months, net, stack_cost, total, notes, .. } = savings(all, &Rival::default());
    let nets = Vec::from_iter(months.iter().map(|month| month.net.to_string()));
    assert_eq!(nets, ["-$1.53", "$98.62", "-$1.53", "-$1.48", "-$1.28"]);
    let [cost, sum] =
        [|one: &MonthSums| one.cost.0, |one: &MonthSums| one.net.0].map(|of| months.iter().map(of).sum::<f64>());
    assert!((cost - stack_cost.dollars_so_far.0).abs() + (sum - net.so_far.0).abs() < 1e-9);
    assert_eq!([net.so_far, net.a_month].map(|dollars| dollars.to_string()), ["$92.80", "$28.92"]);
    assert_eq!((total.freed.prefixes, total.would_free.prefixes), (1, 1));
    assert!(notes.iter().any(|note| note.ends_with("the net so far would be $6.80.")), "{notes:?}");
}
