pub use super::pause::resume as run;
