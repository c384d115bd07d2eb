//! A bucket's time for deletes, which its sites book in turn. One item says until when it is taken.

use std::time::Duration;

use aws_sdk_dynamodb::types::ReturnValue;
use jiff::Timestamp;

use super::DynamoLedger;
use super::item::{self, VERSION, number};
use crate::domain::time::{HOUR, after};
use crate::ledger::LedgerError;

/// A booking fails only when another has just made the idle bucket busy.
const ATTEMPTS: usize = 4;

pub async fn book(
    ledger: &DynamoLedger,
    bucket: &str,
    length: Duration,
    now: Timestamp,
) -> Result<Timestamp, LedgerError> {
    let update = || {
        let request = ledger.update(item::key(&format!("{bucket}#rate"), "turn"));
        let request = request.expression_attribute_values(":now", number(now.as_microsecond()));
        // No queue of sites reaches so far, so such a time is void, and must not stop the bucket's deletes for good.
        request.expression_attribute_values(":void", number(after(now, HOUR).as_microsecond()))
    };
    for _ in 0..ATTEMPTS {
        let busy = update()
            .update_expression("SET taken = taken + :length")
            .condition_expression("taken BETWEEN :now AND :void")
            .expression_attribute_values(":length", number(length.as_micros()))
            .return_values(ReturnValue::UpdatedOld);
        let answer = busy.send().await;
        let taken = answer.as_ref().ok().and_then(|answer| item::read_number(answer.attributes()?, "taken").ok());
        if ledger.applied("UpdateItem", answer)? {
            return Ok(taken.and_then(|taken| Timestamp::from_microsecond(taken).ok()).unwrap_or(now));
        }
        let idle = update()
            .update_expression("SET v = :v, taken = :end")
            .condition_expression("NOT (taken BETWEEN :now AND :void)")
            .expression_attribute_values(":v", number(VERSION))
            .expression_attribute_values(":end", number(after(now, length).as_microsecond()));
        if ledger.applied("UpdateItem", idle.send().await)? {
            return Ok(now);
        }
    }
    Err(LedgerError::try_again(format!("no turn to delete in bucket {bucket} could be booked")))
}
