//! The seam between the store and a database: two ordered spaces of bytes, and one writer at a time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::store::error::StoreError;

pub trait Backend: Send + Sync {
    /// Runs `work` with no other writer, and returns once its changes are durable. On an error none of them is,
    /// or else all are and the database's word of that was lost.
    fn write(&self, expected: &Expected, work: &mut Work<'_>) -> Result<(), StoreError>;

    fn snapshot(&self) -> Result<Box<dyn Rows + '_>, StoreError>;

    /// Shows one moment for as long as it is kept, and holds up no writer.
    fn lasting_snapshot(&self) -> Result<Box<dyn Rows + '_>, StoreError> {
        self.snapshot()
    }

    /// Other gateways may be writing to it too.
    fn is_shared(&self) -> bool {
        false
    }
}

pub type Work<'a> = dyn FnMut(&dyn Rows) -> Result<Changes, StoreError> + 'a;

/// What a commit is likely to read of the state, so that a distant database can send it all at once. It is only a hint.
#[derive(Default)]
pub struct Expected {
    pub(in crate::store) rows: Vec<String>,
    /// They are likely to have no rows.
    pub(in crate::store) ranges: Vec<Range<String>>,
}

pub trait Rows {
    fn get(&self, space: Space, key: &[u8]) -> Result<Option<RowBytes>, StoreError>;

    fn scan(&self, space: Space, scan: Scan<'_>) -> Result<Vec<KeyValue>, StoreError>;

    /// Says that these rows of the state are about to be read.
    fn prefetch(&self, _keys: &mut dyn Iterator<Item = String>) -> Result<(), StoreError> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// JSON rows under `table/key`.
    State,
    /// One block of log lines for each commit, under its number.
    Log,
}

/// One thing for each [`Space`].
#[derive(Clone, Default)]
pub struct Spaces<T> {
    pub state: T,
    pub log: T,
}

/// The rows that every change writes have keys of up to this length.
pub type RowKey = SmallVec<[u8; 24]>;
pub type RowBytes = Arc<[u8]>;
pub type KeyValue = (RowKey, RowBytes);

/// Rows' new values. `None` removes a row.
pub type Changes = Spaces<BTreeMap<RowKey, Option<RowBytes>>>;

/// The rows with keys in `keys`, from the first or from the last, up to the one that reaches either limit.
#[derive(Clone, Debug, PartialEq)]
pub struct Scan<'a> {
    pub keys: Range<&'a [u8]>,
    pub backwards: bool,
    pub rows: usize,
    /// Of values.
    pub bytes: usize,
    /// Every value comes back empty.
    pub keys_only: bool,
}

const PAGE_ROWS: usize = 512;
const PAGE_BYTES: usize = 1 << 20;

impl Space {
    pub const BOTH: [Self; 2] = [Self::State, Self::Log];
}

impl<T> Spaces<T> {
    pub fn of(&self, space: Space) -> &T {
        match space {
            Space::State => &self.state,
            Space::Log => &self.log,
        }
    }

    pub fn of_mut(&mut self, space: Space) -> &mut T {
        match space {
            Space::State => &mut self.state,
            Space::Log => &mut self.log,
        }
    }
}

impl Changes {
    pub fn iter(&self) -> impl Iterator<Item = (Space, &RowKey, &Option<RowBytes>)> {
        Space::BOTH.into_iter().flat_map(|space| self.of(space).iter().map(move |(key, value)| (space, key, value)))
    }
}

impl<'a> Scan<'a> {
    pub fn of(keys: Range<&'a [u8]>, rows: usize) -> Self {
        Self { keys, backwards: false, rows, bytes: usize::MAX, keys_only: false }
    }

    /// No key starts with the byte 255: rows' keys are text, and there are fewer than 2⁵⁶ commits.
    pub fn all(rows: usize) -> Self {
        Self::of(&[]..&[u8::MAX], rows)
    }

    pub fn last_key() -> Self {
        Self::all(1).keys_only().backwards()
    }

    pub fn backwards(self) -> Self {
        Self { backwards: true, ..self }
    }

    pub fn keys_only(self) -> Self {
        Self { keys_only: true, ..self }
    }

    pub fn is_filled_by(&self, rows: usize, bytes: usize) -> bool {
        rows >= self.rows || (rows > 0 && bytes >= self.bytes)
    }

    /// `rows`, in this scan's direction.
    pub fn walk<I: DoubleEndedIterator>(&self, mut rows: I) -> impl Iterator<Item = I::Item> + use<I> {
        let backwards = self.backwards;
        std::iter::from_fn(move || if backwards { rows.next_back() } else { rows.next() })
    }

    /// Every row in the range, read a page at a time. The limits only keep the first page from being too large.
    pub fn paged<'r>(
        &self,
        source: &'r dyn Rows,
        space: Space,
    ) -> impl Iterator<Item = Result<KeyValue, StoreError>> + use<'r> {
        let (mut start, mut end) = (RowKey::from_slice(self.keys.start), RowKey::from_slice(self.keys.end));
        let (mut rows, bytes) = (self.rows.clamp(1, PAGE_ROWS), self.bytes.min(PAGE_BYTES));
        let (backwards, keys_only) = (self.backwards, self.keys_only);
        let (mut page, mut has_more) = (Vec::new().into_iter(), true);
        std::iter::from_fn(move || {
            if page.len() == 0 && std::mem::take(&mut has_more) {
                let scan = Scan { keys: &start..&end, backwards, rows, bytes, keys_only };
                let found = match source.scan(space, scan.clone()) {
                    Ok(found) => found,
                    Err(error) => return Some(Err(error)),
                };
                has_more = scan.is_filled_by(found.len(), found.iter().map(|(_, value)| value.len()).sum());
                match found.last() {
                    Some((last, _)) if backwards => end.clone_from(last),
                    Some((last, _)) if has_more => start = last.iter().copied().chain([0]).collect(),
                    _ => {}
                }
                (page, rows) = (found.into_iter(), (4 * rows).min(PAGE_ROWS));
            }
            page.next().map(Ok)
        })
    }
}
