//! The secrets in a request, by the same names and patterns as those in an answer.

use std::borrow::Cow;

use super::answer::Screen;
use super::members;
use super::pairs::{Model, Pair, Pairs};
use super::walk;
use super::written::{self, Entry, Viewer};
use crate::value::Value;
use crate::wire::{Call, Masked, Params};

impl Screen {
    /// The parameters as they are recorded and shown.
    pub fn mask_call(&self, call: &Call, mask: impl Fn(&[u8]) -> String) -> Masked {
        // By address, or an agent could hide any parameter from its card by repeating it in a tag named `password`.
        let mut named = Vec::from_iter(self.named(call, &call.params).iter().map(|pair| pair.place.as_ptr()));
        named.sort_unstable();
        call.masked(
            |secret| {
                Some(secret.as_str().map_or_else(|| mask(secret.to_string().as_bytes()), |it| mask(it.as_bytes())))
            },
            |text| match named.binary_search(&text.as_ptr()) {
                Ok(_) => mask(text.as_bytes()).into(),
                Err(_) => self.mask_text(text, &mask),
            },
        )
    }

    /// A value that is known by a name, such as a tag's.
    pub fn mask_named<'a>(&self, name: &str, value: &'a str, mask: impl Fn(&[u8]) -> String) -> Cow<'a, str> {
        if self.patterns.values.is_secret(self.patterns.names.tell(name.as_bytes()), value.as_bytes()) {
            return mask(value.as_bytes()).into();
        }
        self.mask_text(value, mask)
    }

    pub fn mask_text<'a>(&self, text: &'a str, mask: impl Fn(&[u8]) -> String) -> Cow<'a, str> {
        let masked = self.patterns.replace(text.as_bytes(), |secret| Some(mask(secret)));
        masked.map_or(Cow::Borrowed(text), |masked| String::from_utf8_lossy(&masked).into_owned().into())
    }

    /// Call it once a change has succeeded. `params` are as the agent sent them, with no secret restored.
    pub fn note_written(&self, viewer: Viewer, call: &Call, params: &Params) {
        let mut entries = Vec::from_iter(self.named(call, params).iter().map(|pair| (pair.name, pair.value)));
        self.add_fields(params, "", false, &mut entries);
        if !entries.is_empty() {
            self.written.add(viewer, call, &written::resources(call, &self.patterns.names), &entries);
        }
    }

    fn named<'a>(&'a self, call: &'a Call, params: &'a Params) -> Vec<Pair<'a, &'a str>> {
        if !self.may_name_secret(params) {
            return Vec::new();
        }
        let model = Model::Members(call.op.service, call.op.input());
        let mut pairs = Pairs::new(&self.patterns.names, &self.patterns.values, model);
        walk::params::walk(None, params, &mut pairs);
        pairs.finish()
    }

    /// Most calls have no such word, and this is cheaper than the walk.
    fn may_name_secret(&self, params: &Params) -> bool {
        params.iter().any(|(key, value)| self.patterns.is_name(key.as_bytes()) || self.holds_name(value))
    }

    fn holds_name(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.patterns.is_name(text.as_bytes()),
            Value::Array(items) => items.iter().any(|item| self.holds_name(item)),
            Value::Object(params) => self.may_name_secret(params),
            _ => false,
        }
    }

    fn add_fields<'a>(&self, fields: &'a Params, outer: &'a str, is_setting: bool, entries: &mut Vec<Entry<'a>>) {
        let names = &self.patterns.names;
        for (key, value) in fields {
            let is_held = is_setting && names.holding.matches(key);
            let name = if is_held { members::label(fields, &self.patterns).unwrap_or(outer) } else { key };
            self.add_value(value, name, is_setting || names.settings.matches(key), entries);
        }
    }

    fn add_value<'a>(&self, value: &'a Value, name: &'a str, is_setting: bool, entries: &mut Vec<Entry<'a>>) {
        match value {
            Value::String(text) => {
                let (text, spans) = (text.as_bytes(), self.patterns.secrets(text.as_bytes()));
                entries.extend(spans.into_iter().filter_map(|span| Some((&[][..], text.get(span)?))));
                entries.extend(is_setting.then_some((name.as_bytes(), text)));
            }
            Value::Array(items) => items.iter().for_each(|item| self.add_value(item, name, is_setting, entries)),
            Value::Object(fields) => self.add_fields(fields, name, is_setting, entries),
            _ => {}
        }
    }
}
