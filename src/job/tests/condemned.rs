//! What is remembered of condemned queries, beyond the few hundred of the small document.

use super::*;
use crate::domain::finding::FindingKind;
use crate::job::condemned::{Condemned, Fingerprints, Remembered, remember};

fn condemn(ledger: &MemoryLedger, queries: std::ops::Range<usize>, at: Timestamp) {
    now(remember(ledger, &queries.map(|n| QueryId::new(&format!("q{n}"))).collect(), at)).unwrap();
}

#[test]
fn the_newest_ten_thousand_of_a_week_are_remembered_and_most_writes_leave_the_large_document_alone() {
    let ledger = MemoryLedger::default();
    let at = |n: usize| now(Remembered::load(&ledger)).unwrap().condemned_at(&QueryId::new(&format!("q{n}")));
    condemn(&ledger, 0..1000, minute(0));
    condemn(&ledger, 1000..11_000, minute(1));
    (11_000..11_400).for_each(|n| condemn(&ledger, n..n + 1, minute(2)));
    assert_eq!([999, 1000, 11_399, 11_400].map(at), [None, Some(minute(1)), Some(minute(2)), None]);

    let earlier = now(ledger.load::<Fingerprints>()).unwrap();
    let json = serde_json::to_vec(&earlier.value).unwrap();
    assert_eq!((earlier.revision, serde_json::from_slice::<Fingerprints>(&json).unwrap()), (2, earlier.value));
    assert!(serde_json::from_str::<Fingerprints>(r#"{"fingerprints": "AAAA", "seconds": [1]}"#).is_err());

    condemn(&ledger, 20_000..20_401, minute(2) + 7 * 24 * HOUR);
    assert_eq!([1000, 11_399, 20_000].map(|n| at(n).is_some()), [false, false, true]);
}

#[test]
fn a_query_that_has_moved_to_the_large_document_is_contradicted_once() {
    let bench = Bench::with(&NONE);
    now(remember(&bench.ledger, &[QueryId::new("live")].into(), minute(1))).unwrap();
    condemn(&bench.ledger, 0..400, minute(2));
    assert!(now(bench.ledger.load::<Condemned>()).unwrap().value.queries.is_empty());
    let report = bench.sweep();
    assert_eq!((report.health.new_contradictions, report.findings.has(FindingKind::ContradictedVerdict)), (1, true));
    change(&bench.ledger, |controls: &mut Controls| controls.orders.pauses.clear());
    let report = bench.sweep();
    assert_eq!((report.health.new_contradictions, report.findings.is_paused()), (0, false));
}
