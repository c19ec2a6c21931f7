//! Folds calls into what became of each resource.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::selector::Recorded;
use crate::recipes::{Edit, Fate, ResourceEdit, Subject};

/// One resource from the first selected change to the last. One that is made again under its name is another.
pub struct Net<'a> {
    pub subject: &'a Subject,
    /// `Created`, `Changed` or `Deleted`.
    pub fate: Fate,
    /// The positions of its calls.
    pub calls: Vec<usize>,
    /// By setting, in the order of their first edits.
    pub settings: IndexMap<&'a str, Vec<Placed<'a, Edit>>>,
    /// Its create first, if it has one.
    pub looks: Vec<Placed<'a, ResourceEdit>>,
    /// Its calls that left nothing to undo them by.
    pub irreversible: Vec<usize>,
}

/// With the position of its call, and its own among that call's.
pub struct Placed<'a, T> {
    pub call: usize,
    pub index: usize,
    pub edit: &'a T,
}

/// What was made and removed again is left out, with its parts.
pub fn net(recorded: &[Recorded]) -> Vec<Net<'_>> {
    let mut folding = Folding::default();
    recorded.iter().enumerate().filter(|(_, it)| it.is_selected).for_each(|(at, it)| folding.add(at, it));
    folding.all.into_iter().flatten().collect()
}

#[derive(Default)]
struct Folding<'a> {
    all: Vec<Option<Net<'a>>>,
    /// The resources that are still there.
    open: HashMap<&'a str, usize>,
    /// Those that were deleted, and may yet be brought back as they were, as a secret can.
    ended: HashMap<&'a str, usize>,
    parts: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Folding<'a> {
    fn add(&mut self, call: usize, recorded: &'a Recorded) {
        let Recorded { record, edits, .. } = recorded;
        for (index, edit) in edits.resources.iter().enumerate() {
            if edit.is_create() {
                self.ended.remove(&*edit.subject.key);
            }
            let Some(net) = self.net_of(&edit.subject, call) else { continue };
            if edit.is_create() && net.calls == [call] {
                net.fate = Fate::Created;
            }
            net.looks.push(Placed { call, index, edit });
        }
        for (index, edit) in edits.settings.iter().enumerate() {
            // Some calls succeed on what is not there.
            let is_on_nothing = edit.before.is_empty() && edit.changed().is_empty();
            if is_on_nothing && self.ended.contains_key(&*edit.subject.key) {
                continue;
            }
            let Some(net) = self.net_of(&edit.subject, call) else { continue };
            net.settings.entry(&edit.id).or_default().push(Placed { call, index, edit });
        }
        let has_edits = !edits.settings.is_empty() || edits.resources.iter().any(ResourceEdit::is_create);
        for subject in record.subjects.iter().filter(|it| it.is_acted_on()) {
            let is_entry = || edits.settings.iter().any(|it| Some(&it.subject.key) == subject.whole.as_ref());
            if subject.fate == Fate::Changed && has_edits || subject.fate == Fate::Deleted && is_entry() {
                continue;
            }
            let is_edited =
                subject.fate == Fate::Created || edits.settings.iter().any(|it| it.subject.key == subject.key);
            if let Some(net) = self.net_of(subject, call).filter(|_| !is_edited) {
                net.irreversible.push(call);
            }
            if subject.fate == Fate::Deleted && !recorded.is_void_for(subject) {
                self.end(&subject.key);
            }
        }
    }

    fn net_of(&mut self, subject: &'a Subject, call: usize) -> Option<&mut Net<'a>> {
        let ended = self.ended.remove(&*subject.key);
        let at = *self.open.entry(&subject.key).or_insert(ended.unwrap_or(self.all.len()));
        if at == self.all.len() {
            let (calls, looks, irreversible) = Default::default();
            self.all.push(Some(Net {
                subject,
                fate: Fate::Changed,
                calls,
                settings: IndexMap::new(),
                looks,
                irreversible,
            }));
            subject.whole.iter().for_each(|whole| self.parts.entry(whole).or_default().push(at));
        }
        let net = self.all.get_mut(at)?.as_mut()?;
        if net.calls.last() != Some(&call) {
            net.calls.push(call);
        }
        if ended.is_some() && subject.fate == Fate::Used {
            self.ended.extend(self.open.remove_entry(&*subject.key));
        } else if ended.is_some() {
            net.fate = Fate::Changed;
        }
        Some(net)
    }

    fn end(&mut self, key: &str) {
        let Some((key, at)) = self.open.remove_entry(key) else { return };
        let Some(place) = self.all.get_mut(at) else { return };
        match place {
            Some(net) if net.fate != Fate::Created => {
                net.fate = Fate::Deleted;
                self.ended.insert(key, at);
            }
            _ => {
                *place = None;
                for at in self.parts.remove(key).unwrap_or_default() {
                    if let Some(part) = self.all.get_mut(at).and_then(Option::take) {
                        self.open.remove(&*part.subject.key);
                        self.ended.remove(&*part.subject.key);
                    }
                }
            }
        }
    }
}
