//! The seam between the store and a database: two ordered spaces of bytes, and one writer at a time.

use std::ops::Range;

pub trait Backend: Send + Sync {
    /// Runs `work` with no other writer, and returns once all it wrote is durable. On an error none of it is.
    fn write(&self, work: &mut dyn FnMut(&mut dyn RowsMut) -> Result<(), StoreError>) -> Result<(), StoreError>;

    fn snapshot(&self) -> Result<Box<dyn Rows + '_>, StoreError>;
}

pub trait Rows {
    fn get(&self, space: Space, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError>;

    fn scan(&self, space: Space, span: Span<'_>) -> Result<Vec<Entry>, StoreError>;
}

pub trait RowsMut: Rows {
    fn put(&mut self, space: Space, key: &[u8], value: &[u8]) -> Result<(), StoreError>;

    fn remove(&mut self, space: Space, key: &[u8]) -> Result<(), StoreError>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// JSON rows under `table/key`.
    State,
    /// One block of log lines for each commit, under its number.
    Log,
}

/// Up to `limit` rows with keys in `keys`, from the first or from the last.
#[derive(Clone, Debug)]
pub struct Span<'a> {
    pub keys: Range<&'a [u8]>,
    pub backwards: bool,
    pub limit: usize,
}

/// A key and its value.
pub type Entry = (Vec<u8>, Vec<u8>);

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the store is in use by another process")]
    InUse,
    #[error("the store has format {found}, and this version reads format {known}: upgrade countersign")]
    Format { found: u32, known: u32 },
    #[error("the store is damaged: {0}")]
    Damaged(String),
    #[error("the store failed: {0}")]
    Failed(String),
    #[error("the store is closed")]
    Closed,
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<crate::vault::VaultError> for StoreError {
    fn from(error: crate::vault::VaultError) -> Self {
        Self::Failed(error.to_string())
    }
}
