//! What a plan marks as sensitive is masked, beside what any call's card masks.

use crate::gateway::agents::judge::Judge;
use crate::plans::{Plan, PlannedCall};
use crate::text::unquoted;
use crate::value::Value;
use crate::wire::{Call, Params};

pub struct Sensitive<'a> {
    pub judge: &'a Judge,
    pub plan: &'a Plan,
}

impl Sensitive<'_> {
    pub fn text(&self, text: &str) -> String {
        self.plan.masked(text, |secret| self.judge.mask(secret.as_bytes()))
    }

    pub fn value(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.value(item)),
            Value::String(_) | Value::Number(_) if !self.plan.sensitive.is_empty() => {
                let masked = self.text(&unquoted(value));
                if masked != unquoted(value) {
                    *value = masked.into();
                }
            }
            _ => {}
        }
    }

    pub fn params(&self, mut params: Params) -> Params {
        params.values_mut().for_each(|value| self.value(value));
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
