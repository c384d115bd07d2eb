//! `hold --list`.

use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;

use super::describe;
use crate::cli::exit::Status;
use crate::cli::flags::stack::StackArgs;
use crate::cli::output::{Render, show, table};
use crate::domain::controls::Hold;
use crate::domain::error::Error;
use crate::domain::prefix::Root;
use crate::domain::text::{Escaped, some_of};
use crate::domain::time::At;
use crate::site::name::SiteName;
use crate::stack::Stack;
use crate::stack::standing::{Found, Standing};

#[derive(Serialize)]
struct Holds {
    holds: Vec<Listed>,
}

#[derive(Serialize)]
struct Listed {
    /// What `release --site` takes: the site that it binds or, on a root that no site has, the one that last had it.
    site: SiteName,
    roots: Vec<String>,
    #[serde(flatten)]
    hold: Hold,
}

pub async fn run(args: &StackArgs) -> Result<Status, Error> {
    let stack = Stack::open(args).await?;
    let names = stack.chosen_ever(args.site.as_ref());
    let standing = Standing::read(&stack, &names, Timestamp::now()).await?;
    let (mut holds, mut status) = (Vec::new(), Status::Done);
    for name in &names {
        match standing.of(name) {
            Ok(found) => holds.extend(of_site(name, &found, &standing)),
            Err(error) if names.len() == 1 => return Err(error.into()),
            Err(error) => {
                tracing::warn!("the holds of site {name} are left out: {error}");
                status = Status::Incomplete;
            }
        }
    }
    show(&Holds { holds }, args.json)?;
    Ok(status)
}

fn of_site(name: &SiteName, found: &[Found], standing: &Standing) -> Vec<Listed> {
    let mut all: Vec<Listed> = Vec::new();
    for Found { root, orders, .. } in found {
        let roots = root.clone().map_or_else(|| standing.served.roots_of(name), |root| [root].into());
        for hold in &orders.holds {
            let urls = roots.iter().map(Root::url);
            match all.iter_mut().find(|listed| listed.hold == *hold) {
                Some(listed) => listed.roots.extend(urls),
                None => all.push(Listed { site: name.clone(), roots: urls.collect(), hold: hold.clone() }),
            }
        }
    }
    all
}

impl Render for Holds {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.holds.is_empty() {
            return writeln!(out, "Nothing is held.");
        }
        let row = |Listed { site, roots, hold }: &Listed| {
            let until = hold.until.map_or("released".into(), |until| At(until).to_string());
            vec![site.to_string(), describe(&hold.target), until, some_of(roots.iter().map(|root| Escaped(root)), 2)]
        };
        table(out, &["SITE", "HOLD", "UNTIL", "ROOTS"], self.holds.iter().map(row))
    }
}
