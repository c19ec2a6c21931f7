//! As much of a history as fits in a fixed amount of memory.

use std::collections::HashMap;

/// Keeps everything until it is full. Then it keeps every second item of its largest group, and so on, so a flood of one
/// kind of call pushes out no other kind.
pub struct Sample<T> {
    groups: HashMap<Vec<u8>, Group<T>>,
    items: usize,
    bytes: usize,
}

struct Group<T> {
    offered: u64,
    /// How often it has been halved.
    level: u32,
    bytes: usize,
    kept: Vec<Kept<T>>,
}

struct Kept<T> {
    /// How many halvings it outlasts.
    level: u32,
    bytes: usize,
    item: T,
}

const MAX_ITEMS: usize = 4000;
const MAX_BYTES: usize = 32 << 20;
/// Its multiples are evenly spread, and keep in step with no cycle of calls.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

impl<T> Default for Sample<T> {
    fn default() -> Self {
        Self { groups: HashMap::new(), items: 0, bytes: 0 }
    }
}

impl<T> Sample<T> {
    /// `make` runs only if the item is kept.
    pub fn offer(&mut self, group: &[u8], bytes: usize, make: impl FnOnce() -> T) {
        if !self.groups.contains_key(group) {
            self.groups.insert(group.to_vec(), Group { offered: 0, level: 0, bytes: 0, kept: Vec::new() });
        }
        let Some(group) = self.groups.get_mut(group) else { return };
        group.offered += 1;
        let level = group.offered.wrapping_mul(GOLDEN_RATIO).leading_zeros();
        if level >= group.level {
            group.kept.push(Kept { level, bytes, item: make() });
            (group.bytes, self.items, self.bytes) = (group.bytes + bytes, self.items + 1, self.bytes + bytes);
        }
        while self.items > MAX_ITEMS || self.bytes > MAX_BYTES {
            self.halve_largest();
        }
    }

    /// Each with how many it stands for, in no order.
    pub fn items(self) -> impl Iterator<Item = (T, u64)> {
        self.groups.into_values().flat_map(|Group { level, kept, .. }| {
            kept.into_iter().map(move |kept| (kept.item, 2_u64.saturating_pow(level)))
        })
    }

    fn halve_largest(&mut self) {
        let is_too_heavy = self.bytes > MAX_BYTES;
        let size = |group: &Group<T>| if is_too_heavy { group.bytes } else { group.kept.len() };
        let Some((_, group)) = self.groups.iter_mut().max_by_key(|(key, group)| (size(group), *key)) else { return };
        (self.items, self.bytes) = (self.items - group.kept.len(), self.bytes - group.bytes);
        group.level += 1;
        group.kept.retain(|kept| kept.level >= group.level);
        group.bytes = group.kept.iter().map(|kept| kept.bytes).sum();
        (self.items, self.bytes) = (self.items + group.kept.len(), self.bytes + group.bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_thinned_evenly_and_pushes_out_nothing_else() {
        let mut sample = Sample::default();
        for n in 0..200_000_u64 {
            sample.offer(if n % 10_000 == 0 { b"rare" } else { b"flood" }, 100, || n);
        }
        let items = Vec::from_iter(sample.items());
        assert!(items.len() <= MAX_ITEMS);
        assert_eq!(items.iter().filter(|(_, weight)| *weight == 1).count(), 20);
        let odd: u64 = items.iter().filter(|(n, _)| n % 2 == 1).map(|(_, weight)| weight).sum();
        assert!((95_000..105_000).contains(&odd), "{odd}");
    }

    #[test]
    fn large_items_are_bounded_by_their_size() {
        let mut sample = Sample::default();
        (0..1000).for_each(|_| sample.offer(b"large", 1 << 20, || ()));
        assert!((8..=32).contains(&sample.items().count()));
    }
}
