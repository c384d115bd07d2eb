//! What to do about one root, what each way would cost, and the next command.

use crate::aws::Flags;
use crate::cli::NAME;
use crate::cli::output::advice::{name, what_to_do};
use crate::cli::output::document::Section;
use crate::domain::advice::{Advice, WORTH_WORK, Way, advise};
use crate::domain::lifecycle::backstop_days;
use crate::domain::price::Price;
use crate::domain::text::{Bytes, Escaped, quoted};
use crate::survey::backstop::obstacle;
use crate::survey::{FoundRoot, RootKind};

/// Of a root that a sweep can free.
pub struct Verdict<'a> {
    pub root: &'a FoundRoot,
    argument: &'a str,
    pub advice: Advice,
    price: Price,
    flags: &'a Flags,
}

/// `--profile` and `--region`, which each next command needs too.
pub fn aws_flags(Flags { profile, region }: &Flags) -> String {
    let given = [("profile", profile), ("region", region)].into_iter();
    given.filter_map(|(flag, value)| Some(format!(" --{flag} {}", quoted(value.as_ref()?)))).collect()
}

impl<'a> Verdict<'a> {
    pub fn new(root: &'a FoundRoot, price: Price, flags: &'a Flags, now: jiff::Timestamp) -> Option<Self> {
        let argument = root.argument.as_deref()?;
        let advice = advise(&root.stock, root.kind.as_str(), obstacle(root).is_none(), price, now);
        Some(Self { root, argument, advice, price, flags })
    }

    fn with_cluster(&self, command: &str) -> String {
        let kind = self.root.kind;
        let engine = if kind == RootKind::Impala { String::new() } else { format!(" --engine {}", kind.as_str()) };
        format!("{NAME} {command} {}{engine}{} --coordinator HOST", quoted(self.argument), aws_flags(self.flags))
    }

    /// With `HOST` to fill in.
    pub fn dry_run(&self) -> String {
        self.with_cluster("sweep")
    }

    /// The first step of the best way. None of them deletes, or changes the bucket.
    pub fn next_command(&self) -> Option<String> {
        match self.advice.best {
            Way::Nothing => None,
            Way::LifecycleRule => {
                let (url, flags) = (self.root.place.url(), aws_flags(self.flags));
                Some(format!("{NAME} survey {}{flags} --write-lifecycle lifecycle.json", quoted(&url)))
            }
            Way::SweepOnce | Way::SweepOnASchedule => Some(self.dry_run()),
            Way::Stack => Some(self.with_cluster("init")),
        }
    }

    pub fn section(&self) -> Section {
        let Self { root, advice, .. } = self;
        let costs = Vec::from_iter(advice.costs.iter().map(|&(way, dollars)| format!("{} {dollars}", name(way))));
        let rule = match obstacle(root) {
            Some(why) => format!("No lifecycle rule is safe here, since {why}."),
            None => format!("That rule would wait {} days.", backstop_days(root.kind.as_str())),
        };
        let mut commands = Vec::from_iter(self.next_command().filter(|command| *command != self.dry_run()));
        let young = root.amount.standard_bytes - root.amount.leaked_standard_bytes;
        let next = match advice.best {
            Way::Nothing if self.price.a_month(young).0 >= WORTH_WORK => &format!(
                "But {} is under a day old. Survey again tomorrow, or ask the cluster whether it is in use:",
                Bytes(root.amount.size.bytes - root.amount.leaked_bytes)
            ),
            Way::Nothing => "Only cents are at stake. To see what a sweep would free all the same:",
            Way::LifecycleRule => "To draft the rule; or to see what a sweep would free now:",
            Way::SweepOnce => "To see what it would free:",
            Way::SweepOnASchedule => "To see what it would free, before you schedule it with --delete:",
            Way::Stack => "To write the stack's settings; or to see what a sweep would free now:",
        };
        commands.push(self.dry_run());
        let heading = format!("{}: {}", Escaped(&root.place.url()), what_to_do(advice.best));
        Section { commands, ..Section::new(heading) }
            .paragraph(root.stock.in_full())
            .paragraph(format!("An average month of the coming year: {}. {rule}", costs.join(", ")))
            .paragraph(next)
    }
}
