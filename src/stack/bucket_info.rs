//! Its contents are in `sample`.
