//! A limit on what building a plan's calls may cost, since templates repeat values and compare lists.

use std::cell::Cell;

use super::file::File;
use crate::plans::plan::PlanError;

/// What is left, in bytes of text that go into calls and in comparisons of items.
pub struct Work(Cell<Option<usize>>);

const FOR_ANY_PLAN: usize = 2 << 20;
/// Real plans put each value into a few calls.
const FOR_EACH_BYTE: usize = 8;

impl Work {
    pub fn allowed_for(file: &File) -> Self {
        let bytes = file.resource_changes.iter().map(|it| it.change.before.heap_bytes() + it.change.after.heap_bytes());
        Self(Cell::new(Some(FOR_ANY_PLAN + FOR_EACH_BYTE * bytes.sum::<usize>())))
    }

    /// `None` once it is used up.
    pub fn charge(&self, amount: usize) -> Option<()> {
        self.0.set(self.0.get().and_then(|left| left.checked_sub(amount)));
        self.0.get().map(drop)
    }

    pub fn check(&self, address: &str) -> Result<(), PlanError> {
        self.charge(0).ok_or_else(|| {
            PlanError(format!(
                "{address} has lists too long to turn into calls: the limit is {FOR_EACH_BYTE} times the size of the plan's values"
            ))
        })
    }
}
