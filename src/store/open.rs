//! Opens the store of a root.
