//! Regular expressions in data files.

use std::sync::OnceLock;

use regex::Regex;
use serde::{Deserialize, Deserializer};

/// Compiled as its file is read, so that a bad one fails the file.
pub struct Pattern(Regex);

impl Pattern {
    pub fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    pub fn matches_in<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.find_iter(text).map(|found| found.as_str())
    }

    /// `text` without any of the matches.
    pub fn cut_from(&self, text: &str) -> String {
        self.0.replace_all(text, "").into_owned()
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Regex::new(&String::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

/// Compiled when first used, so that loading a service does not pay for those of its other operations.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub(super) struct LazyPattern {
    source: String,
    #[serde(skip)]
    compiled: OnceLock<Option<Regex>>,
}

impl LazyPattern {
    pub(super) fn regex(&self) -> Option<&Regex> {
        self.compiled.get_or_init(|| Regex::new(&self.source).ok()).as_ref()
    }
}
