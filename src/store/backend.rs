//! The seam between the store and a database: two ordered spaces of bytes, and one writer at a time.

use std::ops::Range;

pub trait Backend: Send + Sync {
    /// Runs `work` with no other writer, and returns once all it wrote is durable. On an error none of it is.
    fn write(&self, work: &mut dyn FnMut(&mut dyn RowsMut) -> Result<(), StoreError>) -> Result<(), StoreError>;

    fn snapshot(&self) -> Result<Box<dyn Rows + '_>, StoreError>;

    /// Puts every commit in its final place. They were durable before, and more may follow.
    fn rest(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// Other gateways may be writing to it too.
    fn is_shared(&self) -> bool {
        false
    }
}

pub trait Rows {
    fn get(&self, space: Space, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError>;

    fn scan(&self, space: Space, span: Span<'_>) -> Result<Vec<Entry>, StoreError>;
}

pub trait RowsMut: Rows {
    fn put(&mut self, space: Space, key: &[u8], value: &[u8]) -> Result<(), StoreError>;

    fn remove(&mut self, space: Space, key: &[u8]) -> Result<(), StoreError>;

    fn remove_range(&mut self, space: Space, keys: Range<&[u8]>) -> Result<(), StoreError>;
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
    #[error("the store has format {found}, and this version reads up to format {known}: upgrade countersign")]
    Format { found: u32, known: u32 },
    #[error("the store is damaged: {0}")]
    Damaged(String),
    #[error("the store failed: {0}")]
    Failed(String),
    /// Unlike any other failure, this one may pass. A commit that ended so may have landed.
    #[error("the database cannot be used: {0}")]
    Unreachable(String),
    #[error("the store is closed")]
    Closed,
}

/// Copies every row into an empty backend, all or nothing. Returns how many there were.
pub fn copy(from: &dyn Backend, to: &dyn Backend) -> Result<u64, StoreError> {
    let (source, mut copied) = (from.snapshot()?, 0);
    to.write(&mut |target| {
        for space in [Space::State, Space::Log] {
            if !target.scan(space, Span::onward(&[], 1))?.is_empty() {
                return Err(StoreError::Failed("the database already holds a store".into()));
            }
            let mut rows = source.scan(space, Span::onward(&[], 256))?;
            while let Some((last, _)) = rows.last() {
                rows.iter().try_for_each(|(key, value)| target.put(space, key, value))?;
                copied += rows.len() as u64;
                rows = source.scan(space, Span::onward(&[last.as_slice(), &[0]].concat(), 256))?;
            }
        }
        Ok(())
    })?;
    Ok(copied)
}

impl<'a> Span<'a> {
    /// No key starts with the byte 255: rows' keys are text, and there are fewer than 2⁵⁶ commits.
    pub fn onward(from: &'a [u8], limit: usize) -> Self {
        Self { keys: from..&[u8::MAX], backwards: false, limit }
    }

    /// `rows`, in this span's direction.
    pub fn walk<I: DoubleEndedIterator>(&self, mut rows: I) -> impl Iterator<Item = I::Item> + use<I> {
        let backwards = self.backwards;
        std::iter::from_fn(move || if backwards { rows.next_back() } else { rows.next() })
    }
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
