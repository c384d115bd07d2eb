//! The command that carries a dry run out.

use std::ffi::OsString;
use std::path::Path;

use super::args::Args;
use crate::cli::NAME;
use crate::cli::output::quoted;
use crate::web::knox;

/// Beside any of these, a last `--delete` would be refused.
const LEFT_OUT: [&str; 3] = ["--", "--dry-run", "--dryrun"];

/// What was typed, with `--delete` and without secrets, after any remark on what must be supplied again.
pub fn to_delete(typed: &[OsString], args: &Args) -> String {
    let mut words = vec![NAME.to_owned()];
    for word in typed.iter().skip(1).map(|word| word.to_string_lossy()).filter(|word| !LEFT_OUT.contains(&&**word)) {
        words.push(match word.strip_prefix("--coordinator=") {
            Some(address) => format!("--coordinator={}", without_secrets(address)),
            None if words.last().is_some_and(|flag| flag == "--coordinator") => without_secrets(&word),
            None => word.into(),
        });
    }
    let mut lines = String::new();
    if args.coordinator.iter().any(|address| address.contains('@')) {
        lines += "  # the login is left out: set SCRATCH_REAPER_USER and SCRATCH_REAPER_PASSWORD\n";
    }
    if args.running.as_deref() == Some(Path::new("-")) {
        lines += "  # give it a fresh list: ids from a pipe count as up to date\n";
    }
    format!("{lines}  {} --delete", words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" "))
}

fn without_secrets(address: &str) -> String {
    let address = knox::without_tokens(address);
    match address.rsplit_once('@') {
        Some((login, rest)) => login.split_once("://").map_or(rest.into(), |(scheme, _)| format!("{scheme}://{rest}")),
        None => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_keeps_what_finds_the_daemon_and_loses_logins_and_tokens() {
        for (typed, shown) in [
            ("a,b:25000", "a,b:25000"),
            ("me:p@ss@c1:25000", "c1:25000"),
            ("https://me:pass@c1/queries?json&token=t#x", "https://c1/queries"),
            (
                "https://knox/ui/queries?scheme=https&jwt=t&host=h&port=1",
                "https://knox/ui/queries?scheme=https&host=h&port=1",
            ),
        ] {
            assert_eq!(without_secrets(typed), shown);
        }
    }
}
