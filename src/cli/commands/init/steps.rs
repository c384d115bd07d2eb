//! What `init` tells its operator to know and to run. Each command works as it is printed.

use std::path::Path;

use super::samconfig::{TEMPLATE, Template};
use super::subject::Subject;
use super::{Args, FILE, LOGINS, SITES};
use crate::domain::text::{quoted, some_of};
use crate::site::commands::Commands;
use crate::stack::notifications::cost;
use crate::stack::sample::BucketSetup;

pub struct Steps<'a> {
    pub args: &'a Args,
    pub subject: &'a Subject,
    pub setup: &'a BucketSetup,
    pub stack_name: &'a str,
    pub events: &'a str,
    pub template: &'a Template,
    /// The secret's JSON, given or drafted.
    pub logins: Option<&'a Path>,
    /// This command was given one, so the stack needs it too.
    pub has_login: bool,
}

impl Steps<'_> {
    pub fn next(&self) -> Vec<String> {
        let mut all = Vec::from_iter(self.template.built().is_none().then(|| "sam build".into()));
        all.push(self.deploy());
        all.extend(self.set_secret().filter(|_| self.has_login));
        all.extend(self.apply_sites());
        all.extend((self.events != "none").then(|| self.command("events enable")));
        all.extend(["doctor --canary", "status"].map(|words| self.command(words)));
        all
    }

    /// The sites of a file that was given keep their own modes.
    pub fn to_delete(&self) -> Vec<String> {
        let mut all = vec![format!("sed -i.bak 's/Mode=dry-run/Mode=delete/' {FILE}"), self.deploy()];
        if let Some(apply) = self.apply_sites().filter(|_| self.args.sites.is_none()) {
            all.extend([format!(r#"sed -i.bak 's/^mode = "dry-run"/mode = "delete"/' {SITES}"#), apply]);
        }
        all
    }

    fn deploy(&self) -> String {
        format!("sam deploy{}", profile_flag())
    }

    fn command(&self, words: &str) -> String {
        format!("scratch-reaper {words}{}", profile_flag())
    }

    fn apply_sites(&self) -> Option<String> {
        matches!(self.subject, Subject::Fleet { .. }).then(|| self.command(&format!("sites apply {SITES}")))
    }

    /// Later deployments keep it, since the file does not name that parameter.
    fn set_secret(&self) -> Option<String> {
        let file = format!("file://{}", self.logins?.display());
        let region = self.setup.region.as_ref().map(|region| format!(" --region {region}")).unwrap_or_default();
        let create = format!(
            "aws secretsmanager create-secret --name {} --secret-string {}{region}{} --query ARN --output text",
            self.stack_name,
            quoted(&file),
            profile_flag()
        );
        Some(format!(r#"secret=$({create}) && {} --parameter-overrides "CoordinatorSecret=$secret""#, self.deploy()))
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = vec![match &self.setup.region {
            Some(region) if self.setup.is_elsewhere => format!(
                "The bucket is in {region}, and so will the stack be: set AWS_REGION={region} for the other commands."
            ),
            Some(_) => "Deploy in the bucket's account.".into(),
            None => "Deploy in the bucket's account and region.".into(),
        }];
        if let (None, Some(obstacle)) = (&self.args.events, &self.setup.obstacle) {
            notes.push(format!("Events is eventbridge, since {obstacle}."));
        }
        notes.push(cost::of_route(self.events));
        notes.extend(self.of_coordinators());
        notes.extend(self.of_fleet());
        if let Template::Missing = self.template {
            let is_anothers = Path::new(TEMPLATE).exists();
            let here = if is_anothers {
                "The template.yaml here is another project's"
            } else {
                "There is no template.yaml here"
            };
            let fix = "move the files to the top of scratch-reaper's source, or run `init` in an unpacked archive";
            notes.push(format!("{here}, and no release lies beside this command: {fix}."));
        }
        notes
    }

    fn of_coordinators(&self) -> Vec<String> {
        let (sites, mut notes) = (self.subject.sites(), Vec::new());
        let (pushed, polled): (Vec<_>, Vec<_>) = sites.iter().partition(|(.., coordinators)| coordinators.is_empty());
        if let Some((name, engine, _)) = pushed.first() {
            let commands = if name.is_default() { Commands::default() } else { Commands::of_site(name) };
            let agent = commands.quoted(&format!("heartbeat --engine {engine} --coordinator URL"));
            let names = some_of(pushed.iter().map(|(name, ..)| name), 10);
            let whose = if name.is_default() { String::new() } else { format!(" for {names}") };
            notes.push(format!("No coordinator is set{whose}, so nothing is freed until an agent reports: {agent}."));
        }
        if polled.is_empty() {
            return notes;
        }
        let login = if self.logins.is_none() { ", and for a login or TLS CoordinatorSecret" } else { "" };
        notes.push(format!("For a private network add SubnetIds and SecurityGroupIds{login}."));
        match self.set_secret().filter(|_| self.args.site.access.logins.is_none()) {
            Some(_) if self.has_login => {
                notes.push(format!(
                    "{LOGINS} is the stack's login, without its secrets: fill in the empty values first."
                ));
            }
            Some(command) => notes.push(format!(
                "If the coordinators want a login, fill in {LOGINS}, and after the first deployment run `{command}`."
            )),
            None => {}
        }
        let mut addresses = polled.iter().flat_map(|(.., coordinators)| coordinators);
        if addresses.any(|address| ["localhost", "127.0.0.1", "[::1]"].iter().any(|name| address.contains(name))) {
            let note =
                "A coordinator's address is this machine's own: change it to one that a Lambda function can reach.";
            notes.push(note.into());
        }
        notes
    }

    fn of_fleet(&self) -> Vec<String> {
        let Subject::Fleet { file, allowed_roots } = self.subject else { return Vec::new() };
        let mut notes = vec![
            "The stack can list and delete only within ScratchRoots. Widen that, as in bucket/*/impala-scratch/, and it \
             also reports a new cluster there, and takes it without a deployment."
                .into(),
        ];
        notes.extend(allowed_roots.warning().map(|warning| format!("CHECK: {warning}.")));
        let dry = file.entries.iter().filter(|(_, entry)| !entry.parameters.says_delete()).map(|(name, _)| name);
        let dry = some_of(dry, 10);
        if self.args.sites.is_some() && !dry.is_empty() {
            notes.push(format!(
                "These stay dry runs until {SITES} gives them `mode = \"delete\"`, and is applied: {dry}."
            ));
        }
        notes
    }
}

/// sam, the AWS CLI and our own commands all take it.
fn profile_flag() -> String {
    crate::aws::Flags::applied().profile.map(|name| format!(" --profile {}", quoted(&name))).unwrap_or_default()
}
