//! Lets the table leave out audit records that cannot be wanted. Those that it sends must still be looked at.
//!
//! An id or a host may be spelled in another case, with other separators or without its leading zeros, and the table
//! compares exactly. So it looks only for the numbers in them.

use std::cmp::Reverse;

use aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder;

use super::item::{self, VERSION, number, text};
use crate::domain::audit::{Act, Reason};
use crate::ledger::LedgerError;

const MOST_NUMBERS: usize = 4;

#[derive(Debug, Clone, Default)]
pub struct Sought {
    /// With either of these two, a record must have this as its query or its daemon,
    pub id: Option<String>,
    /// or this as its host, with or without its domain.
    pub host: Option<String>,
    /// It must have this reason, or be of a delete that was left unfinished.
    pub reason: Option<Reason>,
}

/// The longest runs of digits, without their leading zeros.
fn numbers_in(name: &str) -> Vec<&str> {
    let runs = name.split(|c: char| !c.is_ascii_digit()).map(|run| run.trim_start_matches('0'));
    let mut numbers: Vec<&str> = runs.filter(|run| (1..=64).contains(&run.len())).collect();
    numbers.sort_by_key(|number| Reverse(number.len()));
    numbers.truncate(MOST_NUMBERS);
    numbers
}

impl Sought {
    /// The fields of which one must have all its numbers. There are none if any record may be wanted.
    fn fields(&self) -> Vec<(&'static str, Vec<&str>)> {
        let (id, host) = (self.id.as_deref(), self.host.as_deref().and_then(|host| host.split(['.', ':']).next()));
        let names = [("query", id), ("daemon", id), ("host", host)].into_iter();
        let fields = Vec::from_iter(names.filter_map(|(field, name)| Some((field, numbers_in(name?)))));
        if fields.iter().any(|(_, numbers)| numbers.is_empty()) { Vec::new() } else { fields }
    }

    pub(super) fn narrow(&self, mut query: QueryFluentBuilder) -> Result<QueryFluentBuilder, LedgerError> {
        let (mut names, mut subjects, mut conditions) = (vec!["record", "prefix"], Vec::new(), Vec::new());
        for (field, numbers) in self.fields() {
            let mut tests = Vec::new();
            for (index, number) in numbers.into_iter().enumerate() {
                tests.push(format!("contains(#record.#{field}, :{field}{index})"));
                query = query.expression_attribute_values(format!(":{field}{index}"), text(number));
            }
            subjects.push(tests.join(" AND "));
            names.push(field);
        }
        if !subjects.is_empty() {
            conditions.push(format!("({})", subjects.join(" OR ")));
        }
        if let Some(reason) = &self.reason {
            conditions.push("(#record.#reason = :reason OR #record.#act = :unfinished)".into());
            names.extend(["reason", "act"]);
            query = query.expression_attribute_values(":reason", item::encode(reason)?);
            query = query.expression_attribute_values(":unfinished", item::encode(&Act::Unfinished)?);
        }
        if conditions.is_empty() {
            return Ok(query);
        }
        for name in names {
            query = query.expression_attribute_names(format!("#{name}"), name);
        }
        // An item of another shape may be about anything, so it comes too, and is reported.
        let filter = format!("{} OR v <> :v OR attribute_not_exists(#record.#prefix)", conditions.join(" AND "));
        Ok(query.filter_expression(filter).expression_attribute_values(":v", number(VERSION)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_every_spelling_has_is_sought() {
        let of_host = |host: &str| Sought { host: Some(host.into()), ..Sought::default() };
        assert_eq!(of_host("Executor-017.dw-12345.example:22000").fields(), [("host", vec!["17"])]);
        assert_eq!(of_host("alpha.dw-1.example").fields(), []);
        assert_eq!(Sought { id: Some("abc".into()), ..of_host("e1") }.fields(), []);
        assert_eq!(numbers_in("20260105_090000_00001_8Q6C4"), ["20260105", "90000", "1", "8"]);
    }
}
