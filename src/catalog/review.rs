//! What the overlays say that AWS's models do not.

use std::borrow::Cow;
use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::class::Class;
use super::path::Path;
use super::pattern::LazyPattern;
use crate::value::{Map, Value};

/// When a value in an answer is a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Screening {
    Secret,
    /// Unless its name is known to be ordinary, as an environment variable.
    Setting,
    /// If its name suggests so, as a stack output.
    Output,
}

/// A parameter in which a marker may stand for the secret that the resource already holds there.
#[derive(Debug, Deserialize)]
pub struct RoundTrip {
    pub path: Path,
    /// The operation, of the same service, that reads the resource.
    pub read: String,
    /// Each parameter of `read`, and where the call has its value.
    pub arguments: BTreeMap<String, Path>,
    /// What corresponds to `path` in the answer to `read`.
    pub found_at: Path,
}

/// A class that a call gains if some value at `path` passes the tests given.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct AddedClass {
    pub(super) class: Class,
    path: Path,
    pub(super) matches: Option<LazyPattern>,
    pub(super) unless: Option<LazyPattern>,
    #[serde(default)]
    percent_encoded: bool,
}

impl AddedClass {
    pub(super) fn applies(&self, params: &Map) -> bool {
        self.path.values(params).into_iter().any(|value| {
            if self.matches.is_none() && self.unless.is_none() {
                return true;
            }
            let text = match value {
                Value::String(text) if self.percent_encoded => percent_decode_str(text).decode_utf8_lossy(),
                Value::String(text) => Cow::Borrowed(text.as_str()),
                other => Cow::Owned(other.to_string()),
            };
            // A pattern that does not compile adds the class.
            let finds = |pattern: &Option<LazyPattern>| Some(pattern.as_ref()?.regex()?.is_match(&text));
            finds(&self.matches).unwrap_or(true) && !finds(&self.unless).unwrap_or(false)
        })
    }
}
