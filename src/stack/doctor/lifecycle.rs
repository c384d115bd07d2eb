//! What the bucket's lifecycle rules do with a root, and with what lies beside it.

use jiff::Timestamp;

use super::check::{Check, CheckName};
use super::shared::Shared;
use crate::domain::lifecycle::{NARROW_THE_RULE, lengthen_the_rule};
use crate::domain::prefix::Root;
use crate::domain::stock::{Coverage, Stock};
use crate::domain::text::Escaped;
use crate::store::Store;

const LIFECYCLE: CheckName = CheckName("lifecycle");

pub async fn inspect(shared: &Shared, root: &Root, engine: &str) -> Vec<Check> {
    let (bucket, known) = (root.bucket().unwrap_or_default(), shared.bucket_of(root).await);
    let lifecycle = known.lifecycle.get_or_init(|| known.store.lifecycle(root.path())).await;
    let stock = Stock::imagined(lifecycle, root.path(), Timestamp::now());
    let found = stock.in_short();
    let mut checks = vec![match stock.coverage() {
        Coverage::Unknown => LIFECYCLE.unknown(found),
        Coverage::Covered => LIFECYCLE.ok(found),
        Coverage::Partial | Coverage::None => {
            LIFECYCLE.ok(format!("{found} `scratch-reaper survey` says whether one would pay, and can draft it."))
        }
    }];
    for rule in stock.expiring_rules() {
        checks.extend(rule.risk(engine, &root.url()).map(|risk| LIFECYCLE.warn(risk, lengthen_the_rule(engine))));
        match known.neighbours.table_beside(&known.store, &rule.key_prefix, root.path()).await {
            Ok(None) => {}
            Ok(Some(table)) => {
                let warning = rule.table_warning(&root.url(), &format!("s3://{bucket}/{table}"));
                checks.push(LIFECYCLE.warn(warning, NARROW_THE_RULE));
            }
            Err(error) => {
                let name = Escaped(&rule.name);
                checks.push(
                    LIFECYCLE.unknown(format!("whether rule `{name}` expires a table too is not known: {error}")),
                );
            }
        }
    }
    checks
}
