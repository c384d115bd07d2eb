//! One stack with several sites, as its operator and its functions see it.

mod files;
pub mod fixture;
mod isolation;
mod lifecycle;
mod logins;
mod one_shot;
mod roots;
mod view;
