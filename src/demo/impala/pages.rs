//! The JSON of Impala's web UI. Every stand-in in Rust writes its pages with these, so this file imports only
//! `serde_json`.

use serde_json::{Value, json};

/// An entry of `/backends`.
pub fn backend(host: &str, id: &str, web_url: &str, is_coordinator: bool) -> Value {
    json!({
        "address": format!("{host}:27000"),
        "backend_id": id,
        "webserver_url": web_url,
        "is_coordinator": is_coordinator,
        "is_executor": !is_coordinator,
        "is_quiescing": false,
        "is_blacklisted": false,
    })
}

pub fn backends(members: impl IntoIterator<Item = Value>) -> Value {
    let mut page = json!({});
    page["backends"] = members.into_iter().collect();
    page
}

/// An entry of `/queries`.
pub fn query(id: &str, state: &str) -> Value {
    json!({"query_id": id, "state": state, "stmt": "select * from salaries order by 2"})
}

pub fn queries(in_flight: Vec<Value>, completed: Vec<Value>) -> Value {
    let mut page = json!({"num_in_flight_queries": in_flight.len()});
    page["in_flight_queries"] = in_flight.into();
    page["completed_queries"] = completed.into();
    page
}

/// `/varz`, from each flag's name and value.
pub fn flags(flags: &[(&str, &str)]) -> Value {
    json!({"flags": flags.iter().map(|(name, current)| json!({"name": name, "current": current})).collect::<Value>()})
}

/// Adds the address of the web UI, as a daemon does for a request with `x-forwarded-context`.
pub fn name_web_ui(page: &mut Value, host: &str, port: u16) {
    page["__common__"]["hostname"] = json!(host);
    page["__common__"]["port"] = json!(port);
}
