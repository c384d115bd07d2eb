//! A plan or a result.
