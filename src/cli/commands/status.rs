//! `status`: what a stack knows, on one screen. Every list is cut, so that it fits at any size.

use std::cmp::Reverse;
use std::io::{self, Write};

use jiff::Timestamp;

use crate::cli::exit::Status;
use crate::cli::flags::stack::StackArgs;
use crate::cli::output::{Render, bar, labelled, show, table};
use crate::cli::progress::reading;
use crate::domain::controls::Hold;
use crate::domain::error::Error;
use crate::domain::finding::FindingKind;
use crate::domain::price::Price;
use crate::domain::tally::Tally;
use crate::domain::text::{Bytes, Escaped, Number, count, prefixes, quoted, shortened, some_of};
use crate::domain::time::{At, ago, since};
use crate::job::findings::LATE;
use crate::job::phrases::action;
use crate::site::Mode;
use crate::site::commands::{Commands, command};
use crate::site::draft::NO_COORDINATORS;
use crate::stack::overview::{Condition, Overview, Periods, RootOverview, Share, SiteRow};

const MOST_HOSTS: usize = 5;
const MOST_NAMES: usize = 3;
const BAR: usize = 24;
/// In characters. `doctor` has the whole message.
const LONGEST_MESSAGE: usize = 280;
const LONGEST_HOST: usize = 40;
const LONGEST_DETAIL: usize = 60;

#[derive(clap::Args)]
pub struct Args {
    /// What storage costs, in dollars for each GB and month
    #[arg(long, value_name = "DOLLARS", default_value_t)]
    price: Price,

    #[command(flatten)]
    stack: StackArgs,
}

pub async fn run(args: Args) -> Result<Status, Error> {
    let stack = args.stack.open().await?;
    show(&reading(Overview::read(&stack, args.stack.site.as_ref(), args.price)).await?, args.stack.json)?;
    Ok(Status::Done)
}

impl Render for Overview {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        self.sites(out)?;
        let Some(first) = self.unclaimed.first() else { return Ok(()) };
        let roots = some_of(self.unclaimed.iter().map(|one| &one.sighting.root), MOST_NAMES);
        writeln!(out)?;
        line(out, "UNCLAIMED", &format!("no site has the scratch in {roots}, so nothing frees it."))?;
        line(out, "", &format!("Add this to the sites file, and run {}:", command("sites apply FILE")))?;
        first
            .entry
            .iter()
            .map(String::as_str)
            .chain([NO_COORDINATORS])
            .try_for_each(|line| writeln!(out, "{:14}{line}", ""))
    }
}

impl Overview {
    /// A stack with one site shows that site's own screen, and any other a row for each site.
    fn sites(&self, out: &mut dyn Write) -> io::Result<()> {
        if let (Some(first), [_]) = (&self.first, &self.sites[..]) {
            first.text(out)?;
            for root in &self.other_roots {
                writeln!(out)?;
                root.text(out)?;
            }
            return Ok(());
        }
        if self.sites.is_empty() {
            return writeln!(out, "The stack has no site yet: add some with {}.", command("sites apply FILE"));
        }
        if let Some(pause) = &self.stack_paused {
            writeln!(out, "PAUSED since {}: nothing goes until {}.\n", At(pause.at), command("resume"))?;
        }
        let size = |bytes| Bytes(bytes).to_string();
        let row = |site: &SiteRow| {
            vec![
                site.name.to_string(),
                word(site.state).into(),
                site.mode.map_or("-", |mode| if mode == Mode::Delete { "delete" } else { "dry-run" }).into(),
                Number(site.prefixes).to_string(),
                size(site.bytes),
                size(site.freed_bytes),
                size(site.would_free_bytes),
                Escaped(&shortened(site.detail.as_deref().unwrap_or_default(), LONGEST_DETAIL)).to_string(),
            ]
        };
        let headings = ["SITE", "STATE", "MODE", ">PREFIXES", ">SCRATCH", ">FREED", ">WOULD FREE", ""];
        table(out, &headings, self.sites.iter().map(row))?;
        let freed = size(self.sites.iter().map(|site| site.freed_bytes).fold(0, u64::saturating_add));
        writeln!(out, "\n{}; {freed} freed this month.", count(self.sites.len() as u64, "site", "sites"))?;
        let troubled = self.sites.iter().filter(|site| site.state < Condition::Paused).map(|site| &site.name);
        let advice = match some_of(troubled, 5) {
            none if none.is_empty() => format!("For one site: {}", command("status --site NAME")),
            names => format!("Look at {names}: {}", Commands::of_site(&self.sites[0].name).quoted("doctor")),
        };
        labelled(out, "", &advice)
    }
}

/// Capitals want attention.
fn word(state: Condition) -> &'static str {
    match state {
        Condition::Contradicted => "CONTRADICTED",
        Condition::Broken => "BROKEN",
        Condition::Late => "LATE",
        Condition::Wrong => "WRONG",
        Condition::AtLimit => "AT LIMIT",
        Condition::Problems => "PROBLEMS",
        Condition::Unlisted => "UNLISTED",
        Condition::Overdue => "OVERDUE",
        Condition::Incomplete => "INCOMPLETE",
        Condition::Paused => "PAUSED",
        Condition::Unconfirmed => "UNCONFIRMED",
        Condition::Starting => "starting",
        Condition::Asleep => "asleep",
        Condition::Ok => "ok",
    }
}

impl Render for RootOverview {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}{}  {}\n", Escaped(&self.stack), self.site.mention(", site "), Escaped(&self.root))?;
        self.state(out)?;
        writeln!(out)?;
        self.scratch(out)?;
        writeln!(out)?;
        self.results(out)
    }
}

fn line(out: &mut dyn Write, label: &str, text: &str) -> io::Result<()> {
    labelled(out, &format!("{label:<12}"), text)
}

impl RootOverview {
    fn first_of(&self, messages: &[String]) -> String {
        let first = some_of(messages.iter().map(|message| shortened(message, LONGEST_MESSAGE)), 1);
        format!("{first}; see {}", self.commands.quoted("doctor"))
    }

    fn ago(&self, time: Option<Timestamp>) -> String {
        time.map_or("never".into(), |time| ago(self.at, time))
    }

    /// For what happens once a minute.
    fn lately(&self, time: Option<Timestamp>) -> String {
        let is_late = time.is_some_and(|time| since(self.at, time) > LATE);
        self.ago(time) + if is_late { " (LATE)" } else { "" }
    }

    fn state(&self, out: &mut dyn Write) -> io::Result<()> {
        let mode = match (self.mode, self.max_delete_bytes) {
            (Mode::DryRun, _) => "dry-run: nothing is deleted".into(),
            (Mode::Delete, None) => "delete".into(),
            (Mode::Delete, Some(most)) => format!("delete, at most {} a day", Bytes(most)),
        };
        line(out, "Mode", &mode)?;
        if let Some(unconfirmed) = self.findings.of(FindingKind::UnconfirmedSite).next() {
            line(out, "UNCONFIRMED", &format!("{}: {}", unconfirmed.cause, unconfirmed.fix))?;
        }
        if let Some(pause) = self.findings.pause() {
            let when = ago(self.at, pause.since);
            line(out, "PAUSED", &format!("{when}, {}; nothing goes until {}", pause.cause, self.resume))?;
        }
        let (source, heard) = if self.polled { ("poll", self.last_poll) } else { ("heartbeat", self.last_heartbeat) };
        let (sweep, scan, event) = (self.lately(self.last_sweep), self.ago(self.last_scan), self.ago(self.last_event));
        line(out, "Last", &format!("sweep {sweep}, {source} {}, scan {scan}, event {event}", self.lately(heard)))?;
        line(out, "Census", &self.census())?;
        line(out, "Hosts", &self.hosts())?;
        for (label, kind) in [
            ("WRONG", FindingKind::WrongCluster),
            ("Unproven", FindingKind::UnprovenCluster),
            ("OVERDUE", FindingKind::Overdue),
        ] {
            if self.findings.has(kind) {
                line(out, label, &self.first_of(&self.findings.causes(kind)))?;
            }
        }
        if !self.unknown_writers.is_empty() {
            let names = some_of(self.unknown_writers.keys().map(|name| shortened(name, LONGEST_HOST)), MOST_NAMES);
            let effect = format!("so `orphaned` is suspended until {}", self.resume);
            line(out, "UNLISTED", &format!("{names}: another cluster seems to share this path, {effect}"))?;
        }
        if !self.holds.is_empty() {
            let ends = |hold: &Hold| hold.until.map_or(String::new(), |end| format!(" (ends {})", ago(self.at, end)));
            let holds = self.holds.iter().map(|hold| hold.target.to_string() + &ends(hold));
            line(out, "Holds", &some_of(holds, MOST_NAMES))?;
        }
        if !self.problems.is_empty() {
            line(out, "PROBLEMS", &self.first_of(&self.problems))?;
        }
        Ok(())
    }

    fn census(&self) -> String {
        if self.census.complete {
            let coordinators = count(self.census.coordinators, "coordinator", "coordinators");
            format!(
                "complete: {coordinators}, {}",
                count(self.census.running_queries, "running query", "running queries")
            )
        } else if self.asleep && self.sleeps {
            "asleep: nothing answers, and nothing is written".into()
        } else {
            format!("INCOMPLETE: {}", self.first_of(&self.census.gaps))
        }
    }

    fn hosts(&self) -> String {
        let mut silent: Vec<_> = self.silent_hosts.iter().collect();
        silent.sort_by_key(|&(_, at)| Reverse(at));
        let number = silent.len() as u64;
        let alive = Number(self.hosts.saturating_sub(number));
        let names =
            silent.iter().map(|&(host, &at)| format!("{} (last {})", shortened(host, LONGEST_HOST), ago(self.at, at)));
        match number {
            0 => format!("{alive} heard, none silent"),
            _ => format!("{alive} heard, {} silent: {}", Number(number), some_of(names, MOST_NAMES)),
        }
    }

    fn scratch(&self, out: &mut dyn Write) -> io::Result<()> {
        let Share { tally: Tally { prefixes: all, size }, unmeasured } = self.scratch;
        let bytes = size.bytes;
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
        let mut rows = Vec::new();
        for (&reason, &share) in &self.by_reason {
            rows.push(self.row(format!("{}: {}", action(reason, self.mode), reason.as_str()), share));
        }
        let mut hosts: Vec<_> = self.by_host.iter().collect();
        hosts.sort_by_key(|(_, share)| Reverse((share.tally.size.bytes, share.tally.prefixes)));
        if !hosts.is_empty() {
            rows.push(vec!["BY HOST".into()]);
        }
        let (largest, others) = hosts.split_at(hosts.len().min(MOST_HOSTS));
        let name = |host: &str| Escaped(&shortened(host, LONGEST_HOST)).to_string();
        rows.extend(largest.iter().map(|&(host, &share)| self.row(name(host), share)));
        if !others.is_empty() {
            let mut rest = Share::default();
            for (_, share) in others {
                rest += **share;
            }
            rows.push(self.row(count(others.len() as u64, "other host", "other hosts"), rest));
        }
        writeln!(out)?;
        table(out, &["BY STATE", ">PREFIXES", ">SIZE", ""], rows)
    }

    /// Bars are by bytes, or by prefixes while no size is known.
    fn row(&self, name: String, Share { tally, unmeasured }: Share) -> Vec<String> {
        let size = match unmeasured {
            0 => format!("{} ", Bytes(tally.size.bytes)),
            all if all == tally.prefixes => "unknown ".into(),
            _ => format!("{}+", Bytes(tally.size.bytes)),
        };
        let part = match self.scratch.tally.size.bytes {
            0 => tally.prefixes as f64 / self.scratch.tally.prefixes as f64,
            all => tally.size.bytes as f64 / all as f64,
        };
        vec![format!("  {name}"), Number(tally.prefixes).to_string(), size, bar(part, BAR)]
    }

    fn savings(&self, out: &mut dyn Write, labels: [&str; 2], periods: &Periods) -> io::Result<()> {
        let Periods { today, this_month, last_7_days } = periods;
        let [today, week, month] = [today, last_7_days, this_month].map(|period| Bytes(period.tally.size.bytes));
        let (number, dollars) = (prefixes(this_month.tally.prefixes), this_month.dollars_a_month);
        line(out, labels[0], &format!("{today} today, {week} in 7 days, {month} this month ({number})"))?;
        line(out, labels[1], &format!("{dollars} a month on this month's bytes, at ${} a GB-month", self.price))
    }

    fn results(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.mode == Mode::Delete || self.freed.this_month.tally.prefixes > 0 {
            self.savings(out, ["Freed", "Saves"], &self.freed)?;
        }
        if self.mode == Mode::DryRun {
            self.savings(out, ["Would free", "Would save"], &self.would_free)?;
        }
        let began = self.ago(self.first_sweep);
        let verdicts = match &self.last_contradiction {
            None => format!("none contradicted since the first sweep, {began}"),
            Some(last) => format!(
                "{} CONTRADICTED since the first sweep, {began}; the last {}: {}",
                Number(self.contradicted),
                ago(self.at, last.listed),
                self.commands.quoted(&format!("explain {}", quoted(last.query.as_str())))
            ),
        };
        line(out, "Verdicts", &verdicts)
    }
}
