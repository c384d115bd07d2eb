//! Stands in for the product's `guard.rs`. Each thread may take out one guard, or one clause of the assumptions.

use std::cell::Cell;

thread_local!(static LIFTED: Cell<&'static str> = const { Cell::new("") });

pub fn without<T>(name: &'static str, run: impl FnOnce() -> T) -> T {
    let before = LIFTED.replace(name);
    let result = run();
    LIFTED.set(before);
    result
}

pub fn lifted(name: &str) -> bool {
    LIFTED.get() == name
}

pub fn guard(name: &str, condition: bool) -> bool {
    condition || lifted(name)
}

pub fn uses(name: &str) -> bool {
    !lifted(name)
}
