//! What the real Lambda binary tells CloudWatch in a round of the sites.

use std::collections::BTreeSet;
use std::sync::Arc;

use scratch_reaper::domain::time::MINUTE;
use scratch_reaper::job::clock::SystemClock;
use serde_json::{Value, json};

use super::sites;
use crate::lambda::Sandbox;
use crate::support::sqs_batch;
use crate::{BOOTSTRAP, Result};

pub struct Logs {
    /// Each by its namespace, its name and the values of its dimensions, as CloudWatch bills them.
    pub metrics: BTreeSet<String>,
    pub bytes: usize,
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub async fn of_a_round(count: usize) -> Result<Logs> {
    let world = sites::world(Arc::new(SystemClock)).await?;
    let (clusters, mut text) = (sites::found(&world, count).await?, String::new());
    for function in ["poll", "sweep"] {
        let (log, env) = (tempfile::NamedTempFile::new()?, [world.env(), sites::settings(function)].concat());
        let mut sandbox = Sandbox::logging(BOOTSTRAP.as_ref(), &env, log.reopen()?.into()).await?;
        sandbox.invoke_with(json!({}), MINUTE).await?;
        for cluster in &clusters {
            sandbox.invoke_with(serde_json::to_value(sqs_batch([cluster.name.to_string()]))?, MINUTE).await?;
        }
        text += &std::fs::read_to_string(log)?;
    }
    let lines = text.lines().map(serde_json::from_str).collect::<serde_json::Result<Vec<Value>>>()?;
    for name in ["Polls", "TrackedPrefixes"] {
        let reported = lines.iter().filter(|line| line[name].is_number()).count();
        if reported != count {
            return Err(format!("{reported} of {count} sites reported {name}").into());
        }
    }
    let mut metrics = BTreeSet::new();
    for line in &lines {
        for directive in list(&line["_aws"]["CloudWatchMetrics"]) {
            for dimensions in list(&directive["Dimensions"]) {
                let values: Value =
                    list(dimensions).map(|name| json!([name, line[name.as_str().unwrap_or_default()]])).collect();
                let name = |metric: &Value| json!([directive["Namespace"], metric["Name"], values]).to_string();
                metrics.extend(list(&directive["Metrics"]).map(name));
            }
        }
    }
    Ok(Logs { metrics, bytes: text.len() })
}
