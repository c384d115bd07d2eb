//! When a finding is told, and to whom.

use super::*;
use crate::domain::alert::{Alerts, News, SiteFindings, StackFindings};
use crate::domain::finding::FindingKind::{self, CensusIncomplete, DeleteLimit, FailingDeletes};
use crate::domain::finding::{Findings, Grade};

/// Each with its site and its weight.
fn stack(findings: &[(&str, FindingKind, u64)]) -> StackFindings {
    let mut stack = StackFindings::new();
    for &(site, kind, weight) in findings {
        let mut of_root = Findings::new(Some(site), Timestamp::UNIX_EPOCH);
        of_root.add(Grade::Fail, kind, "cause", "fix").weighs(weight);
        stack.entry(Some(site.into())).or_default().findings.extend(of_root.record());
    }
    stack
}

#[derive(Default)]
struct Watcher {
    alerts: Alerts,
    topics: Vec<String>,
    refusing: Option<&'static str>,
    minute: u32,
    /// Each with its minute.
    told: Vec<String>,
    opened: u64,
}

impl Watcher {
    fn new() -> Self {
        Self { topics: vec!["a".into()], ..Self::default() }
    }

    fn sees(&mut self, minutes: u32, stack: &StackFindings) -> &mut Self {
        for _ in 0..minutes {
            let now = Timestamp::UNIX_EPOCH + self.minute * MINUTE;
            self.opened += self.alerts.observe(stack, &self.topics, now);
            let mut messages = self.alerts.messages(stack, &self.topics, now);
            messages.retain(|message| Some(message.topic.as_str()) != self.refusing);
            for message in &messages {
                let news = match message.news {
                    News::Opened(_) => "opened",
                    News::StillOpen(_) => "goes on",
                    News::Ended => "ended",
                };
                self.told.push(format!("{} {} {} {news}", self.minute, message.topic, message.heading));
            }
            self.alerts.record(&messages, now);
            self.minute += 1;
        }
        self
    }
}

#[test]
fn each_kind_that_had_an_alarm_opens_after_its_delay() {
    use FindingKind::*;
    let delays = [
        (&[UnknownWriter, WrongCluster, ContradictedVerdict, DeleteLimit][..], 0),
        (&[NoSweep, LateSite], 3),
        (&[Overdue, FailingDeletes, SweepError, UnreadableRow, UnreadableHeartbeat], 14),
        (&[CensusIncomplete], 25),
    ];
    for (kinds, minute) in delays {
        for &kind in kinds {
            let told = Watcher::new().sees(60, &stack(&[("etl", kind, 1)])).told.clone();
            assert_eq!(told, [format!("{minute} a etl: {} opened", kind.name())]);
        }
    }
}

#[test]
fn a_finding_is_told_when_it_opens_once_a_day_and_when_it_ends_and_then_leaves_no_trace() {
    let mut watcher = Watcher::new();
    watcher.sees(3000, &stack(&[("etl", DeleteLimit, 1)])).sees(9, &stack(&[]));
    let expected = [(0, "opened"), (1440, "goes on"), (2880, "goes on"), (3000, "ended")];
    assert_eq!(watcher.told, expected.map(|(minute, news)| format!("{minute} a etl: delete-limit {news}")));
    assert_eq!((watcher.opened, watcher.alerts), (1, Alerts::default()));
}

#[test]
fn a_lasting_trouble_changes_nothing_that_is_stored() {
    let (mut watcher, trouble) = (Watcher::new(), stack(&[("etl", FailingDeletes, 1)]));
    let stored = watcher.sees(20, &trouble).alerts.clone();
    assert_eq!(watcher.sees(600, &trouble).alerts, stored);
}

#[test]
fn one_sites_trouble_does_not_silence_the_next() {
    let mut watcher = Watcher::new();
    watcher.sees(5, &stack(&[("etl", DeleteLimit, 1)]));
    watcher.sees(5, &stack(&[("etl", DeleteLimit, 1), ("bi", DeleteLimit, 1)]));
    assert_eq!(watcher.told, ["0 a etl: delete-limit opened", "5 a bi: delete-limit opened"]);
    assert_eq!(watcher.opened, 2);
}

#[test]
fn short_troubles_far_apart_are_not_told_and_one_that_flaps_is_told_once() {
    for (quiet_minutes, messages) in [(7, 0), (4, 1)] {
        let mut watcher = Watcher::new();
        for _ in 0..20 {
            watcher.sees(1, &stack(&[("etl", FailingDeletes, 1)])).sees(quiet_minutes, &stack(&[]));
        }
        assert_eq!(watcher.told.len(), messages, "{:?}", watcher.told);
    }
}

#[test]
fn a_finding_that_wakes_nobody_opens_no_alert_and_ends_none() {
    let (idle, writing) = (stack(&[("etl", CensusIncomplete, 0)]), stack(&[("etl", CensusIncomplete, 1)]));
    let mut watcher = Watcher::new();
    watcher.sees(10, &writing).sees(90, &idle).sees(30, &writing).sees(70, &idle).sees(10, &stack(&[]));
    assert_eq!(watcher.told, ["125 a etl: census-incomplete opened", "206 a etl: census-incomplete ended"]);
}

#[test]
fn any_root_of_a_site_can_wake_someone() {
    for weights in [[0, 1], [1, 0]] {
        let roots = stack(&weights.map(|weight| ("etl", CensusIncomplete, weight)));
        assert_eq!(Watcher::new().sees(30, &roots).told.len(), 1);
    }
}

#[test]
fn a_trouble_does_not_end_because_its_site_or_the_list_of_sites_cannot_be_read() {
    for unread in [Some("etl".to_owned()), None] {
        let partial = StackFindings::from([(unread, SiteFindings { is_partial: true, ..SiteFindings::default() })]);
        let mut watcher = Watcher::new();
        watcher.sees(1, &stack(&[("etl", DeleteLimit, 1)])).sees(30, &partial).sees(1, &stack(&[]));
        assert_eq!(watcher.told, ["0 a etl: delete-limit opened", "31 a etl: delete-limit ended"]);
    }
}

#[test]
fn a_topic_that_refuses_is_told_later_and_the_other_is_not_told_twice() {
    let (trouble, calm) = (stack(&[("etl", DeleteLimit, 1)]), stack(&[]));
    let mut watcher = Watcher { topics: vec!["a".into(), "b".into()], ..Watcher::default() };
    for (refusing, findings) in [(Some("b"), &trouble), (None, &trouble), (Some("b"), &calm), (None, &calm)] {
        watcher.refusing = refusing;
        watcher.sees(5, findings);
    }
    let expected = [("0 a", "opened"), ("5 b", "opened"), ("10 a", "ended"), ("15 b", "ended")];
    assert_eq!(watcher.told, expected.map(|(when, news)| format!("{when} etl: delete-limit {news}")));
    assert_eq!(watcher.opened, 1);
}

#[test]
fn a_new_topic_learns_of_what_is_open_and_a_removed_one_is_forgotten() {
    let (mut watcher, trouble) = (Watcher::new(), stack(&[("etl", DeleteLimit, 1)]));
    watcher.sees(1, &trouble).topics = vec!["b".into()];
    watcher.sees(1, &trouble).sees(1, &stack(&[]));
    assert_eq!(watcher.told[1..], ["1 b etl: delete-limit opened", "2 b etl: delete-limit ended"]);
    assert_eq!(watcher.alerts, Alerts::default());
}
