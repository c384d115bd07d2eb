//! A draft of the JSON of `CoordinatorSecret`. It holds no password, token or key: the operator fills those in.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::subject::Subject;
use crate::cli::flags::access::AccessArgs;
use crate::domain::BadInput;
use crate::web::{Endpoint, Ui, secret_header, trusted_hosts};

/// The keys of the login that this command was given. `None` if it was given none.
pub fn given_login(args: &AccessArgs) -> Result<Option<Map<String, Value>>, BadInput> {
    let (typed, mut login) = (args.typed()?, Map::new());
    let known = [
        ("user", typed.user),
        ("ca_cert", args.ca()?),
        ("principal", typed.kerberos.principal),
        ("kerberos_service", typed.kerberos.service),
        ("kdc", typed.kerberos.kdc.or(typed.kerberos.keytab.as_ref().map(|_| String::new()))),
    ];
    login.extend(known.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))));
    let to_fill_in = [
        ("password", typed.password.is_some()),
        ("token", typed.token.is_some()),
        ("client_cert", typed.client_cert.is_some()),
        ("client_key", typed.client_key.is_some()),
        ("keytab", typed.kerberos.keytab.is_some()),
    ];
    login.extend(to_fill_in.into_iter().filter(|(_, is_used)| *is_used).map(|(key, _)| (key.into(), "".into())));
    let header = |line: &String| {
        let (name, value) = line.split_once(':')?;
        Some((name.trim().into(), if secret_header(line).is_some() { "" } else { value.trim() }.into()))
    };
    if !args.header.is_empty() {
        login.insert("headers".into(), Value::Object(args.header.iter().filter_map(header).collect()));
    }
    Ok((!login.is_empty()).then_some(login))
}

/// `None` if the stack asks no coordinator, or asks its only cluster without a login.
pub fn draft(subject: &Subject, args: &AccessArgs) -> Result<Option<String>, BadInput> {
    let (login, mut sites) = (given_login(args)?, subject.sites());
    sites.retain(|(_, _, coordinators)| !coordinators.is_empty());
    let whole = match subject {
        _ if sites.is_empty() => None,
        Subject::OneRoot { .. } => login.map(Value::Object),
        Subject::Fleet { .. } => {
            let login =
                login.unwrap_or_else(|| ["user", "password"].map(|key| (key.into(), "".into())).into_iter().collect());
            let mut entries = Map::new();
            for (name, engine, coordinators) in sites {
                let mut entry = login.clone();
                entry.insert("hosts".into(), json!(hosts(&engine, &coordinators, &args.allow_host)));
                entries.insert(name.to_string(), entry.into());
            }
            Some(json!({"sites": entries}))
        }
    };
    Ok(whole.map(|whole| format!("{whole:#}\n")))
}

/// Those that would get the login if the site were swept alone. Trino names no other host than those that are given.
fn hosts(engine: &str, coordinators: &[String], allowed: &[String]) -> BTreeSet<String> {
    // Only the hosts are wanted, so any port will do.
    let given = coordinators.iter().flat_map(|address| Endpoint::parse(address, &Ui { port: 80, pages: &[] }));
    let most = if engine == "trino" { 1 } else { usize::MAX };
    given.flat_map(|endpoint| trusted_hosts(&endpoint).into_iter().take(most)).chain(allowed.to_vec()).collect()
}
