//! Which stack a command is about: by a flag, the environment, or the SAM configuration beside it.

use aws_config::SdkConfig;

use crate::aws::{Flags, stacks};
use crate::domain::BadInput;
use crate::domain::error::Error;
use crate::domain::input::unwrapped;
use crate::domain::text::{Escaped, some_of};
use crate::site::name::SiteName;
use crate::stack::samconfig::{self, SamStack};

pub const TABLE_VARIABLE: &str = "SCRATCH_REAPER_TABLE";
pub const SAM_CONFIG: &str = "samconfig.toml";

#[derive(Debug, Default, clap::Args)]
pub struct StackChoice {
    /// The stack's name [default: the one in ./samconfig.toml, .yaml or .yml]
    #[arg(long, value_name = "NAME", conflicts_with = "table")]
    pub stack: Option<String>,
    /// The stack's TableName output, in place of its name [env: SCRATCH_REAPER_TABLE]
    #[arg(long, value_parser = table_name)]
    pub table: Option<String>,
}

#[derive(clap::Args)]
pub struct StackArgs {
    #[command(flatten)]
    pub choice: StackChoice,
    /// Only this site of the stack
    #[arg(long, value_name = "NAME")]
    pub site: Option<SiteName>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

/// A stack's table, and the AWS settings that reach it.
pub struct Located {
    pub aws: SdkConfig,
    pub table: String,
}

/// A name or an ARN.
pub fn table_name(text: &str) -> Result<String, BadInput> {
    let name = unwrapped(text);
    let also = if name.starts_with("arn:") { "-._:/" } else { "-._" };
    match name.len() >= 3 && name.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c)) {
        true => Ok(name.into()),
        false => Err(BadInput("this is no table's name: give the stack's output TableName".into())),
    }
}

impl StackChoice {
    pub fn is_given(&self) -> bool {
        self.stack.is_some() || self.table.is_some()
    }

    pub async fn locate(&self) -> Result<Located, Error> {
        let fix = format!("give --stack NAME or --table TABLE, set {TABLE_VARIABLE}, or run this beside {SAM_CONFIG}");
        match self.named().await? {
            Some(located) => Ok(located),
            None => beside().await?.ok_or_else(|| Error::Usage(format!("no stack is named: {fix}"))),
        }
    }

    /// By a flag or the variable.
    pub async fn named(&self) -> Result<Option<Located>, Error> {
        if let Some(name) = &self.stack {
            return by_name(unwrapped(name), Flags::default()).await.map(Some);
        }
        let variable = std::env::var_os(TABLE_VARIABLE).unwrap_or_default();
        let table = match (&self.table, variable.to_string_lossy().trim()) {
            (Some(table), _) => table.clone(),
            (None, "") => return Ok(None),
            (None, text) => table_name(text).map_err(|why| Error::Usage(format!("{TABLE_VARIABLE}: {why}")))?,
        };
        Ok(Some(Located { aws: crate::aws::config().await, table }))
    }
}

async fn by_name(name: &str, flags: Flags) -> Result<Located, Error> {
    let aws = crate::aws::config_or(flags).await;
    Ok(Located { table: Box::pin(stacks::named(&aws, name)).await?.table, aws })
}

impl SamStack {
    /// In the same region and with the same profile as SAM.
    pub fn flags(&self) -> Flags {
        Flags { profile: self.profile.clone(), region: self.region.clone() }
    }
}

/// The stack that `sam deploy` would update from here, or else the only one that its file names.
pub async fn beside() -> Result<Option<Located>, Error> {
    let Some(config) = samconfig::read_all().into_iter().next().transpose()? else { return Ok(None) };
    let stack = match (&config.default, config.stacks.first()) {
        (Some(stack), _) => stack,
        (None, None) => return Ok(None),
        (None, Some(first)) if config.stacks.iter().all(|stack| stack == first) => first,
        (None, Some(_)) => {
            let names = some_of(config.stacks.iter().map(|stack| Escaped(&stack.name)), 10);
            let file = config.path.to_string_lossy();
            return Err(Error::Usage(format!("{} names several stacks ({names}): give --stack NAME", Escaped(&file))));
        }
    };
    by_name(&stack.name, stack.flags()).await.map(Some)
}
