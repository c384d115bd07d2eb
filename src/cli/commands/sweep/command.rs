//! The command that carries a dry run out.

use std::ffi::OsString;
use std::path::Path;

use super::args::Args;
use super::targets::SiteToSweep;
use crate::cli::NAME;
use crate::cli::flags::access::AccessArgs;
use crate::domain::input::scratch_dirs::ScratchDir;
use crate::domain::prefix::Root;
use crate::domain::text::{Escaped, quoted};
use crate::web::{knox, secret_header};

/// Beside any of these, a last `--delete` would be refused.
const LEFT_OUT: [&str; 4] = ["--", "--delete", "--dry-run", "--dryrun"];

/// What was typed, with `--delete` and without secrets, after any remark on what must be supplied again.
///
/// A `root` that the coordinator has named is written out, so that no other is swept than the plan shows. `--html` is
/// left out, so that the result does not replace the plan's page.
pub fn to_delete(typed: &[OsString], args: &Args, target: &SiteToSweep, root: &Root) -> String {
    let mut words = vec![NAME.to_owned()];
    for word in typed.iter().skip(1).map(|word| word.to_string_lossy()).filter(|word| !LEFT_OUT.contains(&&**word)) {
        if words.pop_if(|flag| flag == "--html").is_some() || word.starts_with("--html=") {
            continue;
        }
        let is_value = words.last().is_some_and(|flag| flag == "--header");
        if word.strip_prefix("--header=").or(is_value.then_some(&word)).and_then(secret_header).is_some() {
            words.pop_if(|_| is_value);
            continue;
        }
        words.push(match word.strip_prefix("--coordinator=") {
            Some(address) => format!("--coordinator={}", without_secrets(address)),
            None if words.last().is_some_and(|flag| flag == "--coordinator") => without_secrets(&word),
            None => word.into(),
        });
    }
    if target.roots.is_none() {
        words.push(ScratchDir::of(root).url());
    }
    let mut lines = String::new();
    if !target.may_delete {
        lines += "  # first give the site `mode = \"delete\"` in the file\n";
    }
    if let Some(name) = target.name.as_ref().filter(|_| args.site.is_empty()) {
        // One `--site` would send this site a login that was named for no host.
        let AccessArgs { logins, allow_host, header, .. } = &args.access;
        let has_login = || !header.is_empty() || args.access.access().is_ok_and(|access| access.has_secret());
        if logins.is_none() && allow_host.is_empty() && has_login() {
            lines += "  # this covers every site of the file, so read all their plans\n";
        } else {
            words.extend(["--site".into(), name.to_string()]);
        }
    }
    if args.coordinator.iter().any(|address| address.contains('@')) {
        lines += "  # the login is left out: set SCRATCH_REAPER_USER and SCRATCH_REAPER_PASSWORD\n";
    }
    for name in args.access.header.iter().filter_map(|line| secret_header(line)) {
        lines += &format!("  # the header {} is left out: add it again\n", Escaped(name));
    }
    if args.running.as_deref() == Some(Path::new("-")) {
        lines += "  # give it a fresh list: ids from a pipe count as up to date\n";
    }
    format!("{lines}  {} --delete", words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" "))
}

/// The flags of change control that were not given.
pub fn change_control(args: &Args) -> Option<&'static str> {
    match (&args.only, &args.audit) {
        (None, None) => Some(
            "For change control, save this plan with --json > plan.json, then add --only plan.json --audit audit.jsonl",
        ),
        (None, Some(_)) => {
            Some("To have this plan approved, save it with --json > plan.json, then add --only plan.json")
        }
        (Some(_), None) => Some("For a record of each delete, add --audit audit.jsonl"),
        (Some(_), Some(_)) => None,
    }
}

pub fn without_secrets(address: &str) -> String {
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
