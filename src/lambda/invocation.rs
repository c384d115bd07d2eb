//! What each kind of payload asks of a function.

use std::error::Error;
use std::io::Write;
use std::time::Duration;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use tracing::{Instrument, error, info_span};

use super::config::Function;
use super::functions::{FunctionError, Functions};
use super::metrics::{Metrics, SWEEPS};
use crate::domain::time::after;
use crate::site::name::SiteName;

/// A stored site's sweep makes room within a minute, so that a few backlogs cannot keep every instance.
const TURN: Duration = Duration::from_secs(45);

/// To `{"check": true}` a function only shows that it has started, and the sweeper takes a step with a `canary` if
/// there is one. Poll and sweep take a stored site's name from their queue; to anything else they do a round of
/// `default`, and answer with its metrics.
pub async fn handle(functions: &Functions, payload: Value, stop_by: Timestamp) -> Result<Value, Box<dyn Error>> {
    if payload["check"] == true {
        let mut answer = json!({"version": env!("CARGO_PKG_VERSION")});
        if let (Function::Sweep, Some(request)) = (functions.config.function, payload.get("canary")) {
            let request = serde_json::from_value(request.clone())
                .map_err(|_| "this is no step of a canary: run `scratch-reaper doctor --canary` of the same release")?;
            answer["canary"] = json!(Box::pin(functions.canary(&request)).await);
        }
        return Ok(answer);
    }
    match (functions.config.function, payload.get("Records")) {
        (Function::Ingest, _) => {
            let (response, ingested) = Box::pin(functions.ingest(&batch(payload)?)).await;
            publish(functions, Metrics::of_ingest(&ingested));
            Ok(serde_json::to_value(response)?)
        }
        (_, Some(_)) => {
            for message in batch(payload)?.records {
                let name: SiteName = message.body.unwrap_or_default().parse()?;
                let stop_by = stop_by.min(after(functions.clock.now(), TURN));
                let span = info_span!("site", site = %name);
                // It is logged and not returned: the next minute's message is the retry, and Lambda would slow the queue down.
                if let Err(cause) = Box::pin(round(functions, &name, stop_by)).instrument(span.clone()).await {
                    span.in_scope(|| error!("{cause}"));
                }
            }
            Ok(serde_json::to_value(SqsBatchResponse::default())?)
        }
        (Function::Poll, None) => Ok(Box::pin(first_round(functions, stop_by)).await?.into()),
        (Function::Sweep, None) => {
            // Side by side, so that neither's trouble holds up the other.
            let (of_stack, values) =
                tokio::join!(Box::pin(dispatch(functions)), Box::pin(first_round(functions, stop_by)));
            let mut values = values?;
            values.extend(of_stack?);
            Ok(values.into())
        }
    }
}

/// Only a message's id and body are read, so an attribute of an unexpected type cannot fail the whole batch.
fn batch(mut payload: Value) -> Result<SqsEvent, &'static str> {
    let records = payload.get_mut("Records").and_then(Value::as_array_mut);
    for record in records.into_iter().flatten().filter_map(Value::as_object_mut) {
        record.retain(|field, _| field == "messageId" || field == "body");
    }
    serde_json::from_value(payload)
        .map_err(|_| "the event is no batch of SQS messages: only the queue should invoke this function")
}

/// What the schedule asks for the whole stack: a turn for each stored site, and the alerts.
async fn dispatch(functions: &Functions) -> Result<Map<String, Value>, FunctionError> {
    let (dispatched, config) = (functions.dispatch().await, &functions.config);
    let watch = functions.watch(dispatched.as_ref().err().filter(|_| config.has_fleet())).await;
    let mut metrics = Metrics::of_watch(watch, config.has_fleet());
    // With no site `default`, handing out the others is the scheduled run's whole sweep.
    if config.site.is_none() && dispatched.is_ok() {
        metrics.0.push((SWEEPS, 1));
    }
    let values = publish(functions, metrics);
    dispatched.map(|()| values)
}

/// Of the site that the stack's own parameters describe, if they do. Its turn is the schedule's own invocation.
async fn first_round(functions: &Functions, stop_by: Timestamp) -> Result<Map<String, Value>, FunctionError> {
    if functions.config.site.is_none() {
        return Ok(Map::new());
    }
    round(functions, &SiteName::default(), stop_by).await
}

/// Polls or sweeps one site. Returns the metrics that it has published last.
async fn round(
    functions: &Functions,
    name: &SiteName,
    stop_by: Timestamp,
) -> Result<Map<String, Value>, FunctionError> {
    let mut values = Map::new();
    if functions.config.function == Function::Sweep {
        for report in functions.sweep(name, stop_by).await? {
            values = publish(functions, Metrics::of_sweep(&report));
        }
    } else if let Some(round) = functions.poll(name).await? {
        values = publish(functions, Metrics::of_poll(&round));
    }
    Ok(values)
}

/// Also returns the values.
fn publish(functions: &Functions, metrics: Metrics) -> Map<String, Value> {
    if !metrics.0.is_empty() {
        let config = &functions.config;
        let line = metrics.line(&config.queues.name, config.has_all_metrics, functions.clock.now());
        let _nowhere_to_report = writeln!(std::io::stdout(), "{line}");
    }
    metrics.values()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_read_whatever_else_its_messages_carry() {
        let attribute = json!({"binaryValue": "not base64", "stringListValues": null, "dataType": "Binary"});
        let odd = json!({"messageId": "m", "body": "b", "attributes": {"SentTimestamp": 1}, "messageAttributes": {"a": attribute}});
        let records = batch(json!({"Records": [odd, {}]})).unwrap().records;
        let read = Vec::from_iter(records.iter().map(|record| (record.message_id.as_deref(), record.body.as_deref())));
        assert_eq!(read, [(Some("m"), Some("b")), (None, None)]);
        for other in [json!({}), json!(7), json!({"Records": 7}), json!({"Records": [7]})] {
            assert!(batch(other).is_err());
        }
    }
}
