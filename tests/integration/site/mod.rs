//! One stack with several sites, as its operator and its functions see it.

mod advice;
mod files;
pub mod fixture;
mod init;
mod isolation;
mod lifecycle;
mod logins;
mod one_shot;
mod roots;
mod trino;
mod unclaimed;
mod view;
