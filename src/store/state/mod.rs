//! The state as typed rows, and the transactions that change it.

pub mod bad_rows;
pub mod lapsing;
pub mod table;
pub mod tx;
pub mod view;
