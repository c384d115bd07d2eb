//! The operator as a source of observations: `--running`, `--dead-host` and `--cluster-stopped`.

use super::registry::Engine;
use crate::domain::BadInput;
use crate::domain::liveness::{OperatorClaims, RunningFile};
use crate::domain::text::Escaped;

pub fn claims(
    engine: &Engine,
    running: Option<RunningFile>,
    dead: &[String],
    cluster_stopped: bool,
) -> Result<OperatorClaims, BadInput> {
    let is_custom = engine.layout_pattern.is_some();
    let dead = dead.iter().map(|name| match engine.layout.daemon_id(name.trim()) {
        Some(id) if engine.layout.names_daemon() && !is_custom => Ok(id),
        _ => host(name, is_custom),
    });
    Ok(OperatorClaims {
        running,
        dead_hosts: dead.collect::<Result<_, _>>()?,
        cluster_stopped,
        ..OperatorClaims::default()
    })
}

/// A host as it is pasted from `/backends` or from a listing. A custom layout's hosts may look like anything.
fn host(pasted: &str, is_custom: bool) -> Result<String, BadInput> {
    let mut name = pasted.trim().trim_matches('/');
    if !is_custom {
        name = name.split_once("://").map_or(name, |(_, rest)| rest);
        if let Some((host, port)) = name.rsplit_once(':')
            && port.parse::<u16>().is_ok()
            && (!host.contains(':') || host.ends_with(']'))
        {
            name = host.trim_matches(['[', ']']);
        }
    }
    if name.is_empty() || !is_custom && name.contains(['/', '*', '?', ' ']) {
        return Err(BadInput(format!(
            "--dead-host `{}` is not one host's name: give the name of its directory under the root",
            Escaped(pasted)
        )));
    }
    Ok(name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pasted_host_loses_its_port_and_slash_and_nothing_else() {
        for pasted in ["Host-1.a", " Host-1.a/", "Host-1.a:27000", "http://Host-1.a:25000/"] {
            assert_eq!(host(pasted, false).unwrap(), "Host-1.a");
        }
        assert_eq!([host("fe80::1", false).unwrap(), host("[fe80::1]:27000", false).unwrap()], ["fe80::1"; 2]);
        assert_eq!(host("rack/h:9050/", true).unwrap(), "rack/h:9050");
    }

    #[test]
    fn an_empty_name_a_path_or_a_pattern_is_no_host() {
        for pasted in ["", " ", "/", ":27000", "host*", "a/b", "a b"] {
            assert!(host(pasted, false).is_err(), "{pasted}");
        }
    }
}
