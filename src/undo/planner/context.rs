//! What is known of all the selected changes, as each resource's steps need it.

use std::collections::HashMap;

use crate::action::changes::Origin;
use crate::facts::Effect;
use crate::recipes::{Edit, Fate, Masks, Reader, Setting};
use crate::undo::drift::Namesakes;
use crate::undo::net::{Net, Placed};
use crate::undo::selector::Recorded;
use crate::undo::step::Step;

pub const NEVER_SHOWN: &str = "AWS never showed what the call asked for, and it has changed since";
pub const GONE: &str = "its resource is gone";
pub const CHANGED_SINCE: &str = "it is no longer as the call left it";

pub struct Context<'a, R> {
    pub recorded: &'a [Recorded],
    readers: &'a HashMap<&'a str, Result<R, String>>,
    pub masks: &'a dyn Masks,
    /// By key: the last call that made or deleted it.
    pub last_turn: HashMap<&'a str, usize>,
    pub parts: HashMap<&'a str, Vec<&'a Net<'a>>>,
    pub namesakes: Namesakes<'a>,
    /// By key: the last call on it that is not among the selected ones.
    pub others: HashMap<&'a str, usize>,
    /// By an entry's key: the settings that it was added to, as a policy's ARN is to a role's policies.
    pub added_to: HashMap<&'a str, Vec<&'a Setting>>,
}

impl<'a, R: Reader> Context<'a, R> {
    pub fn new(
        recorded: &'a [Recorded],
        nets: &'a [Net<'a>],
        readers: &'a HashMap<&'a str, Result<R, String>>,
        masks: &'a dyn Masks,
    ) -> Self {
        let (mut last_turn, mut parts, mut others) = (HashMap::new(), HashMap::<_, Vec<_>>::new(), HashMap::new());
        for net in nets {
            let turn = if net.fate == Fate::Created { net.calls.first() } else { net.calls.last() };
            last_turn.extend(turn.filter(|_| net.fate != Fate::Changed).map(|turn| (&*net.subject.key, *turn)));
            net.subject.whole.iter().for_each(|whole| parts.entry(&**whole).or_default().push(net));
        }
        for (at, it) in recorded.iter().enumerate().filter(|(_, it)| !it.is_selected) {
            let changed = it.record.subjects.iter().filter(|subject| match subject.fate {
                Fate::Changed => subject.whole.is_none() && !it.is_void_for(subject),
                Fate::Deleted => !it.is_void_for(subject),
                fate => fate == Fate::Created,
            });
            others.extend(changed.map(|subject| (&*subject.key, at)));
        }
        let mut added_to = HashMap::<_, Vec<_>>::new();
        for Placed { edit, .. } in nets.iter().flat_map(|net| net.settings.values().flatten()) {
            let added = edit.changed().into_iter().filter(|key| !edit.before.contains_key(key));
            added.for_each(|key| added_to.entry(&**key).or_default().push(&edit.setting));
        }
        Self { recorded, readers, masks, last_turn, parts, namesakes: Namesakes::new(nets), others, added_to }
    }

    pub fn origin(&self, call: usize) -> Option<&'a Origin> {
        self.recorded.get(call).map(|it| &it.record.origin)
    }

    pub fn row(&self, call: usize) -> String {
        self.recorded.get(call).map(|it| it.record.row()).unwrap_or_default()
    }

    pub fn reader(&self, call: usize) -> Result<&'a R, String> {
        let reader = self.origin(call).and_then(|origin| self.readers.get(&*origin.key));
        reader.ok_or("nobody can sign for it")?.as_ref().map_err(String::clone)
    }

    pub fn step(&self, net: &Net<'_>, call: usize, title: String, effect: Effect) -> Step {
        Step::new(title, effect, net.subject, self.origin(call).map_or("", |it| &it.key))
    }
}

pub fn last_call(edits: &[Placed<'_, Edit>]) -> usize {
    edits.last().map_or(0, |it| it.call)
}
