//! The flags that say which stack, and which of its sites, a command is about.

use crate::domain::error::Error;
use crate::site::name::SiteName;
use crate::stack::Stack;
use crate::stack::find::{self, GivenStack, Located, table_name};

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

impl StackChoice {
    pub fn given(&self) -> Option<GivenStack> {
        self.stack.clone().map(GivenStack::Name).or(self.table.clone().map(GivenStack::Table))
    }

    pub async fn locate(&self) -> Result<Located, Error> {
        find::locate(self.given().as_ref()).await
    }

    /// By a flag or the variable.
    pub async fn named(&self) -> Result<Option<Located>, Error> {
        find::named(self.given().as_ref()).await
    }
}

impl StackArgs {
    /// It also checks `--site`, so that a typing error cannot pass for an order.
    pub async fn open(&self) -> Result<Stack, Error> {
        let stack = Stack::at(self.choice.locate().await?).await?;
        stack.check(self.site.as_ref())?;
        Ok(stack)
    }
}
