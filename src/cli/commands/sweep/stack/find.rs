//! Which stacks a sweep must obey: the one that a flag names; or the variable's, and those of the SAM configuration.

use std::cell::{OnceCell, RefCell};

use super::{Table, TableOrders};
use crate::aws::{config_or, stacks};
use crate::cli::commands::sweep::args::Args;
use crate::cli::flags::stack::{Located, TABLE_VARIABLE};
use crate::domain::error::Error;
use crate::domain::prefix::Root;
use crate::domain::text::Escaped;
use crate::stack::samconfig::{self, SamStack};

#[derive(Default)]
pub struct Finder {
    /// Each that a file has named. Under `--every` it goes on binding, even while its file is missing.
    configured: RefCell<Vec<(String, SamStack)>>,
}

/// One round's search.
struct Search<'a> {
    args: &'a Args,
    roots: &'a [Root],
    orders: TableOrders,
    warnings: &'a mut Vec<String>,
}

impl Finder {
    pub async fn find(
        &self,
        args: &Args,
        roots: &[Root],
        warnings: &mut Vec<String>,
    ) -> Result<Option<TableOrders>, Error> {
        let choice = args.stack_choice();
        // No stack serves a local disk.
        if !choice.is_given() && roots.iter().all(|root| root.bucket().is_none()) {
            return Ok(None);
        }
        let is_optional = !args.delete || args.no_stack;
        let orders = TableOrders { tables: Vec::new(), is_optional, unread: OnceCell::new() };
        let mut search = Search { args, roots, orders, warnings };
        if let Some(located) = choice.named().await.transpose() {
            let source = match (&args.stack, &args.table) {
                (Some(_), _) => "--stack",
                (_, Some(_)) => "--table",
                _ => TABLE_VARIABLE,
            };
            search.add(source, located).await?;
        }
        // The variable may be left over from work on another stack.
        if !choice.is_given() {
            self.add_configured(&mut search).await?;
        }
        Ok(Some(search.orders).filter(|orders| !orders.tables.is_empty()))
    }

    async fn add_configured(&self, search: &mut Search<'_>) -> Result<(), Error> {
        for config in samconfig::read_all() {
            match config {
                Ok(config) => {
                    let mut configured = self.configured.borrow_mut();
                    for stack in config.stacks {
                        if configured.iter().all(|(_, known)| *known != stack) {
                            configured.push((config.file.clone(), stack));
                        }
                    }
                }
                Err(error) => search.cannot_read("the SAM configuration", &error.into())?,
            }
        }
        let configured = self.configured.borrow().clone();
        for (path, stack) in configured {
            let (file, aws) = (path, config_or(stack.flags()).await);
            match Box::pin(stacks::ours_named(&aws, &stack.name)).await {
                Ok(Some(found)) => search.add(&file, Ok(Located { aws, table: found.table })).await?,
                Ok(None) => search.warnings.push(format!(
                    "{file} names stack {}, which is not scratch-reaper's and has no holds",
                    Escaped(&stack.name)
                )),
                Err(error) => search.cannot_read(&file, &error.into())?,
            }
        }
        Ok(())
    }
}

impl Search<'_> {
    /// `source` is what has named the stack.
    async fn add(&mut self, source: &str, located: Result<Located, Error>) -> Result<(), Error> {
        let is_ordered = self.args.stack_choice().is_given();
        let opened = async { Box::pin(Table::open(located?, is_ordered && !self.args.no_stack, self.roots)).await };
        let table = match opened.await {
            Ok(table) => table,
            Err(error) => return self.cannot_read(source, &error),
        };
        if table.bound.is_empty() {
            let ours = self.roots.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            let why =
                format!("the stack of table {} serves {}, and this sweep is of {ours}", table.name, table.elsewhere);
            if is_ordered {
                return Err(Error::Usage(format!("{why}: name the table of this root's stack, or none")));
            }
            self.warnings.push(format!("{source} names a stack whose holds do not bind here: {why}"));
        } else if self.orders.tables.iter().all(|known| known.name != table.name) {
            self.orders.tables.push(table);
        }
        Ok(())
    }

    fn cannot_read(&mut self, source: &str, error: &Error) -> Result<(), Error> {
        let why = format!("the holds of the stack that {source} names cannot be read");
        if !self.orders.is_optional {
            return Err(Error::Failed(format!(
                "nothing is deleted, since {why}: {error}. To delete whatever it may hold, add --no-stack"
            )));
        }
        let outcome = match self.args.no_stack {
            true => "they do not bind this sweep",
            false => "this plan may show held scratch as due, and --delete would be refused without --no-stack",
        };
        self.warnings.push(format!("{why}, so {outcome}: {error}"));
        Ok(())
    }
}
