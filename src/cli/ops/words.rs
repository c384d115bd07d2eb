//! Phrases that several commands use.

use std::fmt::Display;
use std::io::{self, Write};

use jiff::Timestamp;

use crate::cli::output::{Number, count};
use crate::domain::audit::Reason;
use crate::domain::controls::Controls;
use crate::domain::liveness::{Liveness, RECENT};
use crate::domain::overdue::Overdue;
use crate::domain::text::{Bytes, Text};
use crate::domain::time::{Age, At, since};
use crate::domain::verdict::Missing;
use crate::site::Mode;
use crate::site::name::SiteName;

/// Lines are broken at this many characters.
const WIDTH: usize = 110;

/// `3m ago`, or `in 3m`.
pub fn ago(now: Timestamp, time: Timestamp) -> String {
    if time <= now { format!("{} ago", Age(since(now, time))) } else { format!("in {}", Age(since(time, now))) }
}

/// `2026-01-05T09:00:00Z (3m ago)`.
pub fn at_and_ago(now: Timestamp, time: Timestamp) -> String {
    format!("{} ({})", At(time), ago(now, time))
}

/// What a sweep in this mode does for this reason.
pub fn action(reason: Reason, mode: Mode) -> &'static str {
    if reason.deletes() && mode == Mode::DryRun { "would delete" } else { reason.action() }
}

/// ` of site etl`. A stack with only its `default` never speaks of sites.
pub fn of_site(name: &SiteName) -> String {
    if name.is_default() { String::new() } else { format!(" of site {name}") }
}

/// ` --site etl`.
pub fn site_flag(name: &SiteName) -> String {
    if name.is_default() { String::new() } else { format!(" --site {name}") }
}

/// The command that ends what binds a site, in backticks. The whole stack's pause must end first.
pub fn resume_command(name: &SiteName, controls: &Controls) -> String {
    let flag = if controls.stack_pause.is_some() { String::new() } else { site_flag(name) };
    format!("`scratch-reaper resume{flag}`")
}

pub fn prefixes(number: u64) -> String {
    count(number, "prefix", "prefixes")
}

/// `a, b and 7 more`.
pub fn some_of(items: impl IntoIterator<Item = impl Display>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {} more", Number(more as u64)),
    }
}

/// Writes `label` and then `text`, whose further lines start where its first did. No word is broken, and no
/// command in backticks.
pub fn labelled(out: &mut dyn Write, label: &str, text: &str) -> io::Result<()> {
    let indent = label.chars().count();
    let (mut line, mut column) = (label.to_owned(), indent);
    let mut is_quoted = false;
    let is_break = |c: char| {
        is_quoted ^= c == '`';
        c == ' ' && !is_quoted
    };
    for word in Text(text).to_string().split(is_break) {
        let length = word.chars().count();
        if column > indent && column + length > WIDTH {
            writeln!(out, "{}", line.trim_end())?;
            (line, column) = (" ".repeat(indent), indent);
        }
        line.extend([word, " "]);
        column += length + 1;
    }
    writeln!(out, "{}", line.trim_end())
}

/// A gap in the census, with the error behind it if the poller or an agent has reported one.
pub fn gap_with_cause(gap: &Missing, liveness: &Liveness, now: Timestamp) -> String {
    let cause = match gap {
        Missing::Answer(name) | Missing::Identity(name) => {
            let polled = liveness.failures().iter().find(|failure| *failure.target == **name);
            let pushed = liveness.beats().get(&**name).filter(|beat| since(now, beat.changed) <= RECENT);
            polled.map(|failure| failure.message()).or(pushed.and_then(|beat| beat.problem.clone()))
        }
        Missing::ReadableHeartbeat(name) => liveness.beats().get(&**name).and_then(|beat| beat.problem.clone()),
        _ => None,
    };
    cause.map_or_else(|| gap.to_string(), |cause| format!("{gap} ({cause})"))
}

/// What is overdue, for how long, and for want of what.
pub fn overdue_with_cause(overdue: &Overdue, liveness: &Liveness, now: Timestamp) -> String {
    let Overdue { missing, waited, prefixes: number, size, .. } = overdue;
    let cause = gap_with_cause(missing, liveness, now);
    format!(
        "{} ({}) kept for {} now, well past the time bound: {cause}",
        prefixes(*number),
        Bytes(size.bytes),
        Age(*waited)
    )
}

/// What agents lately reported in a heartbeat's place.
pub fn troubles(liveness: &Liveness, now: Timestamp) -> impl Iterator<Item = (&str, &str)> {
    let fresh = liveness.beats().iter().filter(move |(_, beat)| !beat.unreadable && since(now, beat.changed) <= RECENT);
    fresh.filter_map(|(name, beat)| Some((name.as_str(), beat.problem.as_deref()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_cut_and_counted() {
        assert_eq!([some_of(0..2, 2), some_of(0..5002, 2)], ["0, 1", "0, 1 and 5,000 more"]);
    }

    #[test]
    fn a_command_stays_on_one_line() {
        let mut out = Vec::new();
        labelled(&mut out, "", &format!("{} `a b c` d", "x".repeat(WIDTH - 4))).unwrap();
        assert!(out.ends_with(b"x\n`a b c` d\n"));
    }

    #[test]
    fn text_is_wrapped_under_its_label_and_obeys_no_escape() {
        let mut out = Vec::new();
        labelled(&mut out, "why  ", &format!("{} \x1b[2J end", "x".repeat(WIDTH))).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), format!("why  {}\n     \\u{{1b}}[2J end\n", "x".repeat(WIDTH)));
    }
}
