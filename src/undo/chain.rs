//! Folds the edits of one setting into one change for each entry.

use indexmap::IndexMap;

use super::net::Placed;
use crate::recipes::{Edit, Entries, UNREAD_ENTRY, same};
use crate::value::Value;

/// What the selected calls did to one entry.
pub struct Entry {
    pub before: Option<Value>,
    pub after: Option<Value>,
    /// The edits that it stands for, as the positions of a call and of its edit.
    pub edits: Vec<(usize, usize)>,
    /// Somebody else changed it between two of the calls. `before` is then as they left it.
    pub was_interrupted: bool,
}

pub struct Chain {
    pub entries: IndexMap<String, Entry>,
    /// All entries as the last call left them, as far as that is known.
    pub left: Entries,
    /// AWS never showed what the last call asked for.
    pub is_unseen: bool,
    /// The positions, among the edits, of those whose effect no read has shown.
    pub unseen: Vec<usize>,
}

/// `now` is the setting as it has just been read.
pub fn fold(edits: &[Placed<'_, Edit>], now: Option<&Entries>) -> Chain {
    let mut chain = Chain { entries: IndexMap::new(), left: Entries::new(), is_unseen: false, unseen: Vec::new() };
    let later = edits.iter().skip(1).map(|next| Some(&next.edit.before)).chain([now]);
    for (at, (Placed { call, index, edit }, later)) in edits.iter().zip(later).enumerate() {
        let mut edit = Edit::clone(edit);
        later.into_iter().for_each(|later| edit.catch_up(later));
        for key in edit.changed() {
            let (before, after) = (edit.before.get(key), edit.after.as_ref().and_then(|it| it.get(key)).cloned());
            let is_unread = before == Some(&UNREAD_ENTRY);
            let follows = |earlier: &&mut Entry| {
                same(key, earlier.after.as_ref(), before) || is_unread && earlier.after.is_some()
            };
            match chain.entries.get_mut(key).filter(follows) {
                Some(earlier) => {
                    earlier.after = after;
                    earlier.edits.push((*call, *index));
                }
                None => {
                    let (was_interrupted, edits) = (chain.entries.contains_key(key), vec![(*call, *index)]);
                    chain.entries.insert(key.clone(), Entry { before: before.cloned(), after, edits, was_interrupted });
                }
            }
        }
        chain.unseen.extend(edit.is_unseen().then_some(at));
        chain.is_unseen = edit.is_unseen() && now.is_none_or(|now| edit.may_have_changed(now));
        chain.left = edit.after.unwrap_or(edit.before);
    }
    chain
}

impl Entry {
    /// Whether the calls, taken together, changed it.
    pub fn is_changed(&self, key: &str) -> bool {
        !same(key, self.before.as_ref(), self.after.as_ref())
    }
}
