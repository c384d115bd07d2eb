//! The overview as text. Every list is cut, so that its length does not depend on the cluster's size.

use std::cmp::Reverse;
use std::io::{self, Write};

use jiff::Timestamp;

use super::{Overview, Periods, Share};
use crate::cli::commands::hold::describe;
use crate::cli::output::{Render, bar, labelled, table};
use crate::domain::audit::Reason;
use crate::domain::controls::{Hold, Pause};
use crate::domain::text::{Bytes, Escaped, Number, count, prefixes, some_of};
use crate::domain::time::{MINUTE, ago, since};
use crate::job::phrases::action;
use crate::site::Mode;

const MOST_HOSTS: usize = 5;
const MOST_NAMES: usize = 3;
const BAR: usize = 24;
/// In characters. `doctor` has the whole message.
const LONGEST_MESSAGE: usize = 280;
const LONGEST_HOST: usize = 40;

fn line(out: &mut dyn Write, label: &str, text: &str) -> io::Result<()> {
    labelled(out, &format!("{label:<12}"), text)
}

impl Render for Overview {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let site = if self.site.is_default() { String::new() } else { format!(", site {}", self.site) };
        writeln!(out, "{}{site}  {}\n", Escaped(&self.stack), Escaped(&self.root))?;
        for (label, text) in self.state() {
            line(out, label, &text)?;
        }
        writeln!(out)?;
        self.scratch(out)?;
        writeln!(out)?;
        for (label, text) in self.results() {
            line(out, label, &text)?;
        }
        Ok(())
    }
}

pub fn cut(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

fn first_of(messages: &[String]) -> String {
    let first = some_of(messages.iter().map(|message| cut(message, LONGEST_MESSAGE)), 1);
    format!("{first}; see `scratch-reaper doctor`")
}

impl Overview {
    fn ago(&self, time: Option<Timestamp>) -> String {
        time.map_or("never".into(), |time| ago(self.at, time))
    }

    /// For what happens once a minute.
    fn lately(&self, time: Option<Timestamp>) -> String {
        let is_late = time.is_some_and(|time| since(self.at, time) > 5 * MINUTE);
        self.ago(time) + if is_late { " (LATE)" } else { "" }
    }

    fn state(&self) -> Vec<(&str, String)> {
        let mode = match self.mode {
            Mode::DryRun => "dry-run: nothing is deleted",
            Mode::Delete => "delete",
        };
        let limit = self.max_delete_bytes.filter(|_| self.mode == Mode::Delete);
        let limit = limit.map(|most| format!(", at most {} a day", Bytes(most)));
        let mut lines = vec![("Mode", mode.to_owned() + &limit.unwrap_or_default())];
        if let Some(Pause { at, contradiction, overrun }) = &self.paused {
            let why = contradiction.as_ref().map(|query| format!("condemned query {query} was found running"));
            let why = why.or(overrun.map(|overrun| overrun.to_string())).unwrap_or("by an operator".into());
            lines.push(("PAUSED", format!("{}, {why}; nothing goes until {}", ago(self.at, *at), self.resume)));
        }
        let heard = match self.polled {
            true => format!("poll {}", self.lately(self.last_poll)),
            false => format!("heartbeat {}", self.lately(self.last_heartbeat)),
        };
        let (sweep, scan, event) = (self.lately(self.last_sweep), self.ago(self.last_scan), self.ago(self.last_event));
        lines.push(("Last", format!("sweep {sweep}, {heard}, scan {scan}, event {event}")));
        let census = match self.census.complete {
            true => format!(
                "complete: {}, {}",
                count(self.census.coordinators, "coordinator", "coordinators"),
                count(self.census.running_queries, "running query", "running queries")
            ),
            false if self.asleep && self.sleeps => "asleep: nothing answers, and nothing is written".into(),
            false => format!("INCOMPLETE: {}", first_of(&self.census.gaps)),
        };
        lines.extend([("Census", census), ("Hosts", self.hosts())]);
        for (label, standing) in [("WRONG", "contradicted"), ("Unproven", "unproven")] {
            let heard = self.clusters.iter().filter(|cluster| cluster.heard && cluster.standing == standing);
            let warnings: Vec<String> = heard.filter_map(|cluster| cluster.warning.clone()).collect();
            lines.extend((!warnings.is_empty()).then(|| (label, first_of(&warnings))));
        }
        let overdue: Vec<String> = self.overdue.iter().map(|overdue| overdue.sentence.clone()).collect();
        lines.extend((!overdue.is_empty()).then(|| ("OVERDUE", first_of(&overdue))));
        if !self.unknown_writers.is_empty() {
            let names = some_of(self.unknown_writers.keys().map(|name| cut(name, LONGEST_HOST)), MOST_NAMES);
            let text = format!(
                "{names}: another cluster seems to share this path, so `orphaned` is suspended until {}",
                self.resume
            );
            lines.push(("UNLISTED", text));
        }
        if !self.holds.is_empty() {
            let ends = |hold: &Hold| hold.until.map_or(String::new(), |end| format!(" (ends {})", ago(self.at, end)));
            let holds = self.holds.iter().map(|hold| describe(&hold.target) + &ends(hold));
            lines.push(("Holds", some_of(holds, MOST_NAMES)));
        }
        if !self.problems.is_empty() {
            lines.push(("PROBLEMS", first_of(&self.problems)));
        }
        lines
    }

    fn hosts(&self) -> String {
        let mut silent: Vec<_> = self.silent_hosts.iter().collect();
        silent.sort_by_key(|&(_, at)| Reverse(at));
        let number = silent.len() as u64;
        let alive = Number(self.hosts.saturating_sub(number));
        let names =
            silent.iter().map(|&(host, &at)| format!("{} (last {})", cut(host, LONGEST_HOST), ago(self.at, at)));
        match number {
            0 => format!("{alive} heard, none silent"),
            _ => format!("{alive} heard, {} silent: {}", Number(number), some_of(names, MOST_NAMES)),
        }
    }

    fn scratch(&self, out: &mut dyn Write) -> io::Result<()> {
        let Share { prefixes: all, bytes, unmeasured } = self.scratch;
        let summary = match (all, unmeasured) {
            (0, _) => "none".into(),
            (_, 0) => format!("{} in {}, as last listed", Bytes(bytes), prefixes(all)),
            _ if unmeasured == all => format!("{} of unknown size, known only from events", prefixes(all)),
            _ => format!(
                "{} in {}, as last listed, and {} more of unknown size, known only from events",
                Bytes(bytes),
                prefixes(all - unmeasured),
                Number(unmeasured)
            ),
        };
        line(out, "Scratch", &summary)?;
        if self.foreign.objects > 0 {
            let keys = count(self.foreign.objects, "foreign key", "foreign keys");
            line(out, "Also", &format!("{keys} ({}), never deleted", Bytes(self.foreign.bytes)))?;
        }
        if !self.not_scratch.is_empty() {
            let (kept, keys) =
                (prefixes(self.not_scratch.len() as u64), some_of(self.not_scratch.values(), MOST_NAMES));
            line(out, "Not scratch", &format!("{kept}, kept whole for {keys}"))?;
        }
        if all == 0 {
            return Ok(());
        }
        let mut rows: Vec<_> = self.by_reason.iter().map(|(&why, &share)| self.row(self.label(why), share)).collect();
        let mut hosts: Vec<_> = self.by_host.iter().collect();
        hosts.sort_by_key(|(_, share)| Reverse((share.bytes, share.prefixes)));
        if !hosts.is_empty() {
            rows.push(vec!["BY HOST".into()]);
        }
        let (largest, others) = hosts.split_at(hosts.len().min(MOST_HOSTS));
        let name = |host: &str| Escaped(&cut(host, LONGEST_HOST)).to_string();
        rows.extend(largest.iter().map(|&(host, &share)| self.row(name(host), share)));
        if !others.is_empty() {
            let mut rest = Share::default();
            others.iter().for_each(|&(_, &share)| rest.add(share));
            rows.push(self.row(count(others.len() as u64, "other host", "other hosts"), rest));
        }
        writeln!(out)?;
        table(out, &["BY STATE", ">PREFIXES", ">SIZE", ""], rows)
    }

    fn label(&self, reason: Reason) -> String {
        format!("{}: {}", action(reason, self.mode), reason.as_str())
    }

    /// Bars are by bytes, or by prefixes while no size is known.
    fn row(&self, name: String, share: Share) -> Vec<String> {
        let size = match share.unmeasured {
            0 => format!("{} ", Bytes(share.bytes)),
            all if all == share.prefixes => "unknown ".into(),
            _ => format!("{}+", Bytes(share.bytes)),
        };
        let part = match self.scratch.bytes {
            0 => share.prefixes as f64 / self.scratch.prefixes as f64,
            all => share.bytes as f64 / all as f64,
        };
        vec![format!("  {name}"), Number(share.prefixes).to_string(), size, bar(part, BAR)]
    }

    fn results(&self) -> Vec<(&str, String)> {
        let amounts = |Periods { today, this_month, last_7_days }: &Periods| {
            let [today, week, month] = [today, last_7_days, this_month].map(|total| Bytes(total.bytes));
            format!("{today} today, {week} in 7 days, {month} this month ({})", prefixes(this_month.prefixes))
        };
        let saving = |periods: &Periods| {
            format!(
                "{} a month on this month's bytes, at ${} a GB-month",
                periods.this_month.dollars_a_month, self.price
            )
        };
        let mut lines = Vec::new();
        if self.mode == Mode::Delete || self.freed.this_month.prefixes > 0 {
            lines.extend([("Freed", amounts(&self.freed)), ("Saves", saving(&self.freed))]);
        }
        if self.mode == Mode::DryRun {
            lines.extend([("Would free", amounts(&self.would_free)), ("Would save", saving(&self.would_free))]);
        }
        let began = self.ago(self.first_sweep);
        let verdicts = match &self.last_contradiction {
            None => format!("none contradicted since the first sweep, {began}"),
            Some(last) => format!(
                "{} CONTRADICTED since the first sweep, {began}; the last {}: `scratch-reaper explain {}`",
                Number(self.contradicted),
                ago(self.at, last.listed),
                last.query
            ),
        };
        lines.push(("Verdicts", verdicts));
        lines
    }
}
