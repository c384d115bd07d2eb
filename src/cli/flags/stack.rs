//! The flags that say which stack, and which of its sites, a command is about.

use crate::domain::error::Error;
use crate::domain::text::quoted;
use crate::site::commands::set_stack_flags;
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
        self.repeat_in_advice();
        find::locate(self.given().as_ref()).await
    }

    /// By a flag or the variable.
    pub async fn named(&self) -> Result<Option<Located>, Error> {
        self.repeat_in_advice();
        find::named(self.given().as_ref()).await
    }

    /// Without these flags, a command that is printed would go to another stack, or to none.
    fn repeat_in_advice(&self) {
        let aws = crate::aws::Flags::applied();
        let flags =
            [("stack", &self.stack), ("table", &self.table), ("profile", &aws.profile), ("region", &aws.region)];
        let typed = flags.iter().filter_map(|(flag, value)| Some(format!(" --{flag} {}", quoted(value.as_ref()?))));
        set_stack_flags(typed.collect());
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
