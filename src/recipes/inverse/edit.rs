//! What one call did to one setting.

use serde::{Deserialize, Serialize};

use super::entries::{Entries, agree, differing, has_member, includes};
use super::reviewed::Touch;
use super::setting::{Kind, Setting};
use super::subject::Subject;
use crate::catalog;
use crate::recipes::difference::Masks;
use crate::wire::{Call, Params};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    pub subject: Subject,
    pub setting: Setting,
    /// With its subject's key, the same for each edit of this setting.
    pub id: String,
    pub before: Entries,
    /// `None` until it is seen.
    pub after: Option<Entries>,
    /// The only entries that the call can have changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) keys: Option<Vec<String>>,
    /// The call, until a read has shown what it asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) asked: Option<(String, Params)>,
    /// What putting it back does not restore.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<String>,
    /// Set where its call's answer says what it left.
    #[serde(skip)]
    pub(super) touch: Option<Box<Touch>>,
}

impl Edit {
    /// The keys of the entries that the call changed, as far as that is known.
    pub fn changed(&self) -> Vec<&String> {
        self.after.iter().flat_map(|after| differing(&self.before, after)).filter(|key| self.may_change(key)).collect()
    }

    /// AWS did not show any change when it had answered. Either there was none, or its answers lagged.
    pub fn is_unseen(&self) -> bool {
        self.asked.is_some() && self.changed().is_empty()
    }

    /// The call whose effect has not been seen, masked, and without the members that only name its resource.
    pub fn asked(&self, masks: &dyn Masks) -> Option<(&str, Params)> {
        let (operation, params) = self.asked.as_ref()?;
        let call = catalog::operation(operation).map(|op| Call::new(op, &self.setting.region, params.clone()));
        let mut masked = call.map(|call| masks.call(&call)).unwrap_or_default();
        masked.retain(|member, value| self.setting.names().get(member) != Some(&*value));
        Some((operation, masked))
    }

    /// It changed nothing, or an undo has put back all that it changed.
    pub fn is_void(&self) -> bool {
        self.asked.is_none() && self.changed().is_empty()
    }

    /// Whether something that it may have changed is not as it was before.
    pub fn may_have_changed(&self, now: &Entries) -> bool {
        differing(&self.before, now).any(|key| self.may_change(key))
    }

    /// The entries that it added, under each key that a listing of its resource may give them: see `listed_as`.
    pub fn additions(&self) -> Vec<String> {
        let unseen = self.keys.clone().unwrap_or_else(|| vec![String::new()]).into_iter().filter(|_| self.is_unseen());
        let added = self.changed().into_iter().cloned().chain(unseen).filter(|key| !self.before.contains_key(key));
        let spellings = added.flat_map(|key| {
            let named = self.setting.plain_names().map(|name| format!("{name} {key}"));
            Vec::from_iter(named.chain([self.setting.listed_as(&key)]))
        });
        spellings.collect()
    }

    /// Takes a read from just after the call.
    pub(super) fn observe(&mut self, seen: Entries) {
        if self.is_as_asked(&seen) {
            self.asked = None;
        }
        self.after = Some(seen);
    }

    /// Takes of a later read what the call asked for, as what it left. The rest may be somebody else's doing.
    pub fn catch_up(&mut self, later: &Entries) {
        let Some((_, params)) = &self.asked else { return };
        let mut left = later.clone();
        for key in differing(&self.before, later).filter(|key| self.may_change(key)) {
            if !self.asks_for(params, key, later) {
                left.set(key, self.after.as_ref().unwrap_or(&self.before).get(key).cloned());
            }
        }
        if self.is_as_asked(&left) {
            (self.after, self.asked) = (Some(left), None);
        }
    }

    /// Whether a call with `params` would change this entry to how `later` has it.
    fn asks_for(&self, params: &Params, key: &str, later: &Entries) -> bool {
        let is_there = later.contains_key(key);
        match &self.setting.kind {
            Kind::Fitted(fitted) => match params.get(key) {
                Some(asked) => !includes(key, self.before.get(key), asked),
                None => !is_there && fitted.resets(),
            },
            _ if self.keys.as_ref().is_some_and(|keys| keys.len() == 1) => true,
            _ if self.setting.spec().is_some_and(|spec| spec.spread) => {
                self.keys.is_some() || is_there == has_member(params, key)
            }
            _ => {
                let mut alone = self.before.clone();
                alone.set(key, later.get(key).cloned());
                let calls = |wanted| self.setting.calls(&self.before, wanted).unwrap_or_default();
                calls(&alone).iter().any(|it| self.is_its_call(it))
                    || matches!(&calls(later)[..], [only] if self.is_its_call(only))
            }
        }
    }

    fn is_its_call(&self, call: &Call) -> bool {
        self.asked.as_ref().is_some_and(|(operation, params)| call.op.id() == operation && agree(&call.params, params))
    }

    /// Whether the call that would lead from `before` to `seen` is the one that was made.
    fn is_as_asked(&self, seen: &Entries) -> bool {
        if self.asked.is_none() {
            return true;
        }
        let mut wanted = self.before.clone();
        let mut is_changed = false;
        for key in differing(&self.before, seen).filter(|key| self.may_change(key)) {
            wanted.set(key, seen.get(key).cloned());
            is_changed = true;
        }
        // With no change to see, the call may have asked for what was there.
        let from = if is_changed { self.before.clone() } else { self.without_own(seen) };
        self.setting.calls(&from, &wanted).is_ok_and(|calls| {
            calls.iter().any(|it| self.is_its_call(it))
                && (is_changed || self.keys.is_some() || seen.len() == 1 && seen.contains_key(""))
        })
    }

    fn without_own(&self, entries: &Entries) -> Entries {
        entries
            .iter()
            .filter(|(key, _)| !self.may_change(key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    fn may_change(&self, key: &String) -> bool {
        let is_token = matches!(&self.setting.kind, Kind::Fitted(fitted) if fitted.tokens.contains(key));
        !is_token && self.keys.as_ref().is_none_or(|keys| keys.contains(key))
    }
}
