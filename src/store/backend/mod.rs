//! Where the rows are kept: in one redb file, or in PostgreSQL.

pub mod changes;
pub mod embedded;
pub mod format;
pub mod postgres;
pub mod rows;
