//! One stack with several sites, as its operator and its functions see it.

mod advice;
mod files;
pub mod fixture;
mod init;
mod isolation;
mod lifecycle;
mod logins;
mod long_history;
mod one_shot;
mod roots;
mod too_large;
mod trino;
mod unclaimed;
mod view;
mod width;
