//! Which stack a command is about: by a flag, the environment, or the SAM configuration beside it.

use aws_config::SdkConfig;

use super::samconfig;
use crate::aws::{Flags, config_or, stacks};
use crate::domain::BadInput;
use crate::domain::error::Error;
use crate::domain::input::unwrapped;
use crate::domain::text::{Escaped, some_of};

pub const TABLE_VARIABLE: &str = "SCRATCH_REAPER_TABLE";

/// A stack as a flag gives it.
#[derive(Debug, Clone)]
pub enum GivenStack {
    Name(String),
    Table(String),
}

/// A stack's table, and the AWS settings that reach it.
#[derive(Clone)]
pub struct Located {
    pub aws: SdkConfig,
    pub table: String,
}

/// A name or an ARN.
pub fn table_name(text: &str) -> Result<String, BadInput> {
    let name = unwrapped(text);
    let also = if name.starts_with("arn:") { "-._:/" } else { "-._" };
    if name.len() < 3 || !name.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c)) {
        return Err(BadInput("this is no table's name: give the stack's output TableName".into()));
    }
    Ok(name.into())
}

pub async fn locate(given: Option<&GivenStack>) -> Result<Located, Error> {
    if let Some(located) = named(given).await? {
        return Ok(located);
    }
    let fix = format!("give --stack NAME or --table TABLE, set {TABLE_VARIABLE}, or run this beside samconfig.toml");
    beside().await?.ok_or_else(|| Error::Usage(format!("no stack is named: {fix}")))
}

/// By a flag or the variable.
pub async fn named(given: Option<&GivenStack>) -> Result<Option<Located>, Error> {
    let table = match given {
        Some(GivenStack::Name(name)) => return by_name(unwrapped(name), Flags::default()).await.map(Some),
        Some(GivenStack::Table(table)) => table.clone(),
        None => match std::env::var_os(TABLE_VARIABLE).unwrap_or_default().to_string_lossy().trim() {
            "" => return Ok(None),
            text => table_name(text).map_err(|why| Error::Usage(format!("{TABLE_VARIABLE}: {why}")))?,
        },
    };
    Ok(Some(Located { aws: crate::aws::config().await, table }))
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
            return Err(Error::Usage(format!("{} names several stacks ({names}): give --stack NAME", config.file)));
        }
    };
    by_name(&stack.name, stack.flags()).await.map(Some)
}

async fn by_name(name: &str, flags: Flags) -> Result<Located, Error> {
    let aws = config_or(flags).await;
    Ok(Located { table: Box::pin(stacks::named(&aws, name)).await?.table, aws })
}
