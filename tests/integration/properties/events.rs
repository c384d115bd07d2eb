//! S3 events, by each route to the queue.

use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::prelude::*;
use proptest::sample::Index;
use scratch_reaper::job::ingest::{Created, parse};
use scratch_reaper::store::form_decoded;

use super::seeded;
use crate::support::{events, s3};

fn created() -> impl Strategy<Value = Created> {
    ("[a-z0-9.-]{3,20}", "(?s)([ +%/&=]|%2F|.){1,250}", 0..4_000_000_000_000_i64).prop_map(|(bucket, key, at)| {
        Created { bucket, key, decoded_key: None, at: Some(Timestamp::from_millisecond(at).unwrap()) }
    })
}

/// Route 0 is EventBridge, 1 a notification from S3, and 2 one from MinIO, which encodes slashes too.
fn message(Created { bucket, key, at, .. }: &Created, route: u8, through_sns: bool) -> String {
    let at = at.unwrap();
    let encoded = utf8_percent_encode(key, NON_ALPHANUMERIC).to_string().replace("%20", "+");
    let notified = |key: &str| events::notification([events::record("ObjectCreated:Put", bucket, key, at)]);
    let event = match route {
        0 => events::event_bridge_of(bucket, &s3::Created { key: key.clone(), bytes: 1, at }),
        1 => notified(&encoded.replace("%2F", "/")),
        _ => notified(&encoded),
    };
    if through_sns { events::through_sns(&event) } else { event }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_key_comes_through_any_route_unchanged(created in created(), route in 0..3_u8, through_sns: bool) {
        let whole_seconds = created.at.map(|at| Timestamp::from_second(at.as_second()).unwrap());
        let created = if route == 0 { Created { at: whole_seconds, ..created } } else { created };
        let decoded_key = Some(form_decoded(created.key.clone())).filter(|key| route == 0 && *key != created.key);
        prop_assert_eq!(parse(&message(&created, route, through_sns)), Ok(vec![Created { decoded_key, ..created }]));
    }

    /// A message that is refused goes to the dead-letter queue, and one that is read as empty would be lost.
    #[test]
    fn a_cut_message_is_refused_without_being_quoted(created in created(), route in 0..3_u8, through_sns: bool, at: Index) {
        let whole = message(&Created { bucket: "secret".into(), ..created }, route, through_sns);
        let refusal = parse(&whole[..whole.floor_char_boundary(at.index(whole.len()))]).unwrap_err();
        prop_assert!(refusal.0.contains("no S3 event") && !refusal.0.contains("secret"));
    }

    #[test]
    fn an_event_that_lacks_its_bucket_or_key_is_refused(created in created(), route in 0..3_u8, field in "bucket|name|object|key") {
        let damaged = message(&created, route, false).replace(&format!("\"{field}\":"), "\"other\":");
        prop_assert!(parse(&damaged).is_err());
    }
}
