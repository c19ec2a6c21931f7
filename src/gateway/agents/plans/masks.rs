//! What a plan marks as sensitive is masked, beside what any call's card masks.
//! A resource's name is not masked, nor is anything of a plan that needs no approval.

use std::collections::BTreeSet;

use crate::facts::{Fact, Target};
use crate::gateway::agents::judge::Judge;
use crate::plans::{Plan, PlannedCall};
use crate::recipes::{Masks, UNDO_CONVENTIONS};
use crate::text::unquoted;
use crate::value::Value;
use crate::wire::{Call, Params};

pub struct Sensitive<'a> {
    pub judge: &'a Judge,
    pub plan: &'a Plan,
    /// Those of one call that the plan did not know yet.
    pub later: Vec<String>,
}

impl Sensitive<'_> {
    pub fn is_empty(&self) -> bool {
        self.plan.sensitive.is_empty() && self.later.is_empty() && !self.plan.hides_data
    }

    pub fn text(&self, text: &str) -> String {
        let mask = |secret: &str| self.judge.mask(secret.as_bytes());
        let text = self.later.iter().fold(text.to_owned(), |text, secret| text.replace(secret, &mask(secret)));
        self.plan.masked(&text, mask)
    }

    pub fn value(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.value(item)),
            Value::String(_) | Value::Number(_) if !self.is_empty() => {
                let masked = self.text(&unquoted(value));
                if masked != unquoted(value) {
                    *value = masked.into();
                }
            }
            _ => {}
        }
    }

    /// Adds the texts that it masks in `value`.
    pub fn find(&self, value: &Value, found: &mut BTreeSet<String>) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.find(item, found)),
            Value::Object(map) => map.values().for_each(|item| self.find(item, found)),
            plain => found.extend(self.plan.sensitive_in(&unquoted(plain))),
        }
    }

    /// Not its tags, which say whether it is in production.
    pub fn state(&self, target: &mut Target) {
        if let Fact::Found(resource) | Fact::Unchecked(Some(resource)) = &mut target.fact {
            resource.state.values_mut().for_each(|value| self.value(value));
        }
    }

    pub fn params(&self, mut params: Params) -> Params {
        for (member, value) in params.iter_mut() {
            match self.plan.hides_data && UNDO_CONVENTIONS.data.is_match(member) {
                true => *value = self.judge.mask(value.to_string().as_bytes()).into(),
                false => self.value(value),
            }
        }
        params
    }

    pub fn call(&self, call: &Call) -> Params {
        self.params(self.judge.card_params(call))
    }

    /// What a planned call sets, and what else it may have.
    pub fn planned(&self, planned: &PlannedCall, sample: &Call) -> [Params; 2] {
        // The words for a value that is not known yet quote the known ones that it refers to.
        self.plan.show(planned, &self.call(sample), &|known| self.text(&self.judge.mask_text(known)))
    }
}

impl Masks for Sensitive<'_> {
    fn call(&self, call: &Call) -> Params {
        Sensitive::call(self, call)
    }

    fn document(&self, document: &Params) -> Params {
        self.params(self.judge.card_masks(&|secret| self.judge.mask(secret)).document(document))
    }

    fn is_secret(&self, name: &str, value: &str) -> bool {
        self.judge.card_masks(&|secret| self.judge.mask(secret)).is_secret(name, value) || self.text(value) != value
    }

    fn mask(&self, secret: &str) -> String {
        self.judge.card_masks(&|secret| self.judge.mask(secret)).mask(secret)
    }

    fn state(&self, value: &Value) -> Value {
        let mut masked = value.clone();
        self.value(&mut masked);
        masked
    }
}
