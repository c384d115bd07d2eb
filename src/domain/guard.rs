//! Names for the conditions that keep scratch. Read `guard(name, condition)` as `condition`, and `uses(name)` as `true`.
//!
//! `tests/model` compiles the rules with its own version of this file, takes each name out in turn, and demands that
//! live scratch is then lost.

pub fn guard(_name: &str, condition: bool) -> bool {
    condition
}

pub fn uses(_name: &str) -> bool {
    true
}
