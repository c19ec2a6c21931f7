//! Collects items whose number is not known in advance, into a vector with no room to spare.

use smallvec::SmallVec;

/// Most lists and maps have an item or two, and a growing `Vec` has room for at least four.
pub struct Exact<T>(SmallVec<[T; 8]>);

impl<T> Exact<T> {
    pub fn new() -> Self {
        Self(SmallVec::new())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn push(&mut self, item: T) {
        self.0.push(item);
    }

    pub fn finish(self) -> Vec<T> {
        if self.0.spilled() {
            return self.0.into_vec().into_boxed_slice().into_vec();
        }
        let mut items = Vec::with_capacity(self.0.len());
        items.extend(self.0);
        items
    }
}
