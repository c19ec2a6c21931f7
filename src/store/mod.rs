//! The durable state and the signed log. A transaction changes both or neither.

mod backend;
mod error;
mod folder;
mod handle;
mod log;
mod snapshot;
mod state;
mod writer;

#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

pub use backend::embedded::Embedded;
pub use backend::postgres::Postgres;
pub use backend::postgres::address::PostgresAddress;
pub use backend::rows::{Backend, Expected};
pub use error::StoreError;
pub use folder::files::{Addresses, Folder, FolderError};
pub use folder::stops::{StopScope, UnrecordedStop};
pub use handle::Store;
pub use log::blocks::{Cursor, Page};
#[cfg(test)]
pub use log::chain::LogSigner;
pub use log::chain::Seal;
pub use log::reader::Log;
pub use log::verify::{Broken, Intact, Seqs, Verifier, public_key};
pub use snapshot::{Importer, SnapshotWriter};
pub use state::lapsing::Lapsing;
pub use state::table::{Table, Written, sortable};
pub use state::tx::Tx;
pub use state::view::View;
pub use writer::job::Commit;
