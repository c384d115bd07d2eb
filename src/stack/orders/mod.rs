//! The holds, pauses and suspensions that bind a site, wherever they are stored, and ending them.

pub mod log;
