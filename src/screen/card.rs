//! Masks for a card, which shows a little more than the record of a call that nobody has to read.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::answer::Screen;
use super::members;
use crate::catalog::Screening;
use crate::recipes::Masks;
use crate::text::unquoted;
use crate::value::Value;
use crate::wire::{Call, Masked, Params, ParamsText};

pub struct CardMasks<'a> {
    pub screen: &'a Screen,
    pub mask: &'a (dyn Fn(&[u8]) -> String + Sync),
}

/// A longer payload stays masked, and can be revealed. One that is shown goes into the log too.
const MAX_PAYLOAD: usize = 64 << 10;

/// Where a value is: under which name, and whether among variables or the like.
#[derive(Clone, Copy, Default)]
struct Place<'a> {
    name: &'a str,
    is_setting: bool,
    is_item: bool,
}

impl CardMasks<'_> {
    /// Shows a payload that is text. One that holds a secret is given as that text with its masks, and not in base64.
    pub fn params(&self, call: &Call) -> Masked {
        let masked = self.screen.mask_call(call, self.mask);
        let is_payload = |name: &str| self.screen.patterns.names.payloads.matches(format!("{}.{name}", call.op.id()));
        let shown = call.params.iter().find(|(name, _)| is_payload(name)).and_then(|(name, value)| {
            let bytes = BASE64_STANDARD.decode(value.as_str().filter(|it| it.len() <= MAX_PAYLOAD)?).ok()?;
            let text = str::from_utf8(&bytes).ok()?;
            let (mut params, shown) = (masked.params.parse().ok()?, self.screen.mask_text(text, self.mask));
            params.insert(name.clone(), if shown == text { value.clone() } else { shown.into() });
            Some(Masked { hides_values: params != call.params, params: ParamsText::of(&params) })
        });
        shown.unwrap_or(masked)
    }

    /// Calls `visit` on each variable in `masked`, with its text in `clear` and whether an agent may see that.
    fn settings(&self, masked: &mut Value, clear: &Value, place: Place<'_>, visit: &dyn Fn(&mut Value, &Value, bool)) {
        let patterns = &self.screen.patterns;
        match (masked, clear) {
            (Value::Object(masked), Value::Object(fields)) => {
                let label = members::label(fields, patterns).filter(|_| place.is_item && place.is_setting);
                for (key, inner) in masked.iter_mut() {
                    let name = label.filter(|_| patterns.names.holding.matches(key)).unwrap_or(key);
                    let is_setting = place.is_setting || patterns.names.settings.matches(key);
                    if let Some(clear) =
                        fields.get(key).filter(|_| label.is_none() || !patterns.names.label.matches(key))
                    {
                        self.settings(inner, clear, Place { name, is_setting, is_item: false }, visit);
                    }
                }
            }
            (Value::Array(masked), Value::Array(items)) => {
                let place = Place { is_item: true, ..place };
                masked.iter_mut().zip(items).for_each(|(inner, clear)| self.settings(inner, clear, place, visit));
            }
            (masked, _) if place.is_setting => {
                let is_hidden = clear.is_array()
                    || clear.is_object()
                    || patterns.names.has_secret_word(place.name.as_bytes())
                    || self.hides(Screening::Setting, place.name, &unquoted(clear));
                visit(masked, clear, !is_hidden);
            }
            _ => {}
        }
    }

    fn hides(&self, screening: Screening, name: &str, text: &str) -> bool {
        let (patterns, text) = (&self.screen.patterns, text.as_bytes());
        members::is_secret_by_name(patterns, screening, name.as_bytes(), text) || !patterns.secrets(text).is_empty()
    }

    fn with_settings(&self, masked: Params, clear: &Params, visit: &dyn Fn(&mut Value, &Value, bool)) -> Params {
        let mut masked = Value::from(masked);
        self.settings(&mut masked, &clear.clone().into(), Place::default(), visit);
        if let Value::Object(params) = masked { params } else { Params::new() }
    }
}

impl Masks for CardMasks<'_> {
    fn call(&self, call: &Call) -> Params {
        let masked = self.screen.mask_call(call, self.mask).params.parse().unwrap_or_default();
        self.with_settings(masked, &call.params, &|value, clear, is_shown| {
            if is_shown {
                value.clone_from(clear);
            }
        })
    }

    fn document(&self, document: &Params) -> Params {
        let whole = |value: &Value| Value::from(self.mask(&unquoted(value)));
        // Each member apart, so that one whose masks break its JSON is the only one to be hidden whole.
        let masked = document.iter().map(|(name, value)| {
            let text = Value::from_iter([(name.as_str(), value.clone())]).to_string();
            let masked = serde_json::from_str::<Params>(&self.screen.mask_text(&text, self.mask)).ok();
            (name.clone(), masked.and_then(|mut it| it.remove(name)).unwrap_or_else(|| whole(value)))
        });
        self.with_settings(masked.collect(), document, &|value, clear, is_shown| {
            if !is_shown {
                *value = whole(clear);
            }
        })
    }

    fn is_secret(&self, name: &str, value: &str) -> bool {
        self.hides(Screening::Output, name, value)
    }

    fn mask(&self, secret: &str) -> String {
        (self.mask)(secret.as_bytes())
    }
}
