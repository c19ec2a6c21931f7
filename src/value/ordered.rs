//! A map from names that keeps the order in which they were added.

use std::{fmt, mem};

use indexmap::IndexMap;

/// Up to here, comparing names is quicker than hashing one.
const FEW: usize = 16;

#[derive(Clone)]
pub struct OrderedMap<V>(Entries<V>);

#[derive(Clone)]
enum Entries<V> {
    Few(Vec<(String, V)>),
    Many(Box<IndexMap<String, V>>),
}

/// An iterator over either kind of entries.
pub enum Either<F, M> {
    Few(F),
    Many(M),
}

type Pair<'a, V> = (&'a String, &'a V);
type Iter<'a, V> = Either<
    std::iter::Map<std::slice::Iter<'a, (String, V)>, fn(&'a (String, V)) -> Pair<'a, V>>,
    indexmap::map::Iter<'a, String, V>,
>;

impl<V> OrderedMap<V> {
    pub const fn new() -> Self {
        Self(Entries::Few(Vec::new()))
    }

    pub fn with_capacity(entries: usize) -> Self {
        Self(match entries {
            ..=FEW => Entries::Few(Vec::with_capacity(entries)),
            _ => Entries::Many(Box::new(IndexMap::with_capacity(entries))),
        })
    }

    pub fn len(&self) -> usize {
        match &self.0 {
            Entries::Few(few) => few.len(),
            Entries::Many(many) => many.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn get(&self, key: &str) -> Option<&V> {
        match &self.0 {
            Entries::Few(few) => few.iter().find(|(name, _)| name == key).map(|(_, value)| value),
            Entries::Many(many) => many.get(key),
        }
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut V> {
        match &mut self.0 {
            Entries::Few(few) => few.iter_mut().find(|(name, _)| name == key).map(|(_, value)| value),
            Entries::Many(many) => many.get_mut(key),
        }
    }

    /// A name that is already there keeps its place, and gives up its value.
    pub fn insert(&mut self, key: String, value: V) -> Option<V> {
        self.make_room();
        match &mut self.0 {
            Entries::Many(many) => many.insert(key, value),
            Entries::Few(few) => match few.iter_mut().find(|(name, _)| *name == key) {
                Some((_, old)) => Some(mem::replace(old, value)),
                None => {
                    few.push((key, value));
                    None
                }
            },
        }
    }

    pub fn get_or_insert(&mut self, key: &str, value: V) -> &mut V {
        self.make_room();
        match &mut self.0 {
            Entries::Many(many) => many.entry(key.to_owned()).or_insert(value),
            Entries::Few(few) => match few.iter().position(|(name, _)| name == key) {
                #[expect(clippy::indexing_slicing, reason = "the position was just found")]
                Some(at) => &mut few[at].1,
                None => &mut few.push_mut((key.to_owned(), value)).1,
            },
        }
    }

    /// The last entry takes its place, so that removing many is not quadratic.
    pub fn remove(&mut self, key: &str) -> Option<V> {
        match &mut self.0 {
            Entries::Few(few) => few.iter().position(|(name, _)| name == key).map(|at| few.swap_remove(at).1),
            Entries::Many(many) => many.swap_remove(key),
        }
    }

    /// Removes the entry for `None`.
    pub fn set(&mut self, key: &str, value: Option<V>) {
        match value {
            Some(value) => self.insert(key.to_owned(), value),
            None => self.remove(key),
        };
    }

    pub fn clear(&mut self) {
        *self = Self::new();
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&String, &mut V) -> bool) {
        match &mut self.0 {
            Entries::Few(few) => few.retain_mut(|(name, value)| keep(name, value)),
            Entries::Many(many) => many.retain(keep),
        }
    }

    pub fn iter(&self) -> Iter<'_, V> {
        match &self.0 {
            Entries::Few(few) => Either::Few(few.iter().map(|(name, value)| (name, value))),
            Entries::Many(many) => Either::Many(many.iter()),
        }
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&String, &mut V)> {
        match &mut self.0 {
            Entries::Few(few) => Either::Few(few.iter_mut().map(|(name, value)| (&*name, value))),
            Entries::Many(many) => Either::Many(many.iter_mut()),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.iter().map(|(name, _)| name)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.iter_mut().map(|(_, value)| value)
    }

    fn make_room(&mut self) {
        if let Entries::Few(few) = &mut self.0
            && few.len() == FEW
        {
            self.0 = Entries::Many(Box::new(mem::take(few).into_iter().collect()));
        }
    }
}

impl<V> Default for OrderedMap<V> {
    fn default() -> Self {
        Self::new()
    }
}

/// Order does not count.
impl<V: PartialEq> PartialEq for OrderedMap<V> {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().all(|(name, value)| other.get(name) == Some(value))
    }
}

impl<V: Eq> Eq for OrderedMap<V> {}

impl<V: fmt::Debug> fmt::Debug for OrderedMap<V> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}

impl<V> Extend<(String, V)> for OrderedMap<V> {
    fn extend<I: IntoIterator<Item = (String, V)>>(&mut self, entries: I) {
        entries.into_iter().for_each(|(name, value)| drop(self.insert(name, value)));
    }
}

impl<V> FromIterator<(String, V)> for OrderedMap<V> {
    fn from_iter<I: IntoIterator<Item = (String, V)>>(entries: I) -> Self {
        let entries = entries.into_iter();
        let mut map = Self::with_capacity(entries.size_hint().0);
        map.extend(entries);
        map
    }
}

impl<V> IntoIterator for OrderedMap<V> {
    type Item = (String, V);
    type IntoIter = Either<std::vec::IntoIter<(String, V)>, indexmap::map::IntoIter<String, V>>;

    fn into_iter(self) -> Self::IntoIter {
        match self.0 {
            Entries::Few(few) => Either::Few(few.into_iter()),
            Entries::Many(many) => Either::Many(many.into_iter()),
        }
    }
}

impl<'a, V> IntoIterator for &'a OrderedMap<V> {
    type Item = Pair<'a, V>;
    type IntoIter = Iter<'a, V>;

    fn into_iter(self) -> Iter<'a, V> {
        self.iter()
    }
}

impl<F: Iterator, M: Iterator<Item = F::Item>> Iterator for Either<F, M> {
    type Item = F::Item;

    fn next(&mut self) -> Option<F::Item> {
        match self {
            Self::Few(few) => few.next(),
            Self::Many(many) => many.next(),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        match self {
            Self::Few(few) => few.size_hint(),
            Self::Many(many) => many.size_hint(),
        }
    }
}
