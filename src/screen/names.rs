//! What a name says about its value, and what a value says about itself.

use regex::bytes::{Captures, Regex, RegexBuilder};
use serde::{Deserialize, Deserializer};

use super::marker;

/// `catalog/patterns.toml` says what each is for.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Names {
    pub kept: Form,
    pub fleeting: Form,
    pub label: Form,
    pub ordinary: Form,
    pub settings: Form,
    pub payloads: Form,
    pub identifier: Form,
    pub hint: String,
    pub short_hint: String,
    pub wordless_hint: String,
    pub secret: Form,
    surely: Form,
    pub reference: Form,
    bookmark: Form,
    pub collection: Form,
    pub prose: Form,
    pub phrase: Form,
    pub naming: Form,
    pub holding: Form,
    pub binary: Form,
    pub hidden: Form,
    pub item: Form,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Values {
    never: Form,
    plain: Form,
    random: Form,
}

/// Whether a name is that of a secret.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Telling {
    #[default]
    No,
    /// `TOKEN_TTL`, `PASSWORD_PROD`.
    Perhaps,
    /// `db_password`.
    Surely,
}

/// A regular expression from the file.
pub(super) struct Form(Regex);

/// Longer text is not a name.
pub(super) const MAX_NAME: usize = 256;
const MIN_RANDOM: usize = 8;

impl Names {
    pub fn tell(&self, name: &[u8]) -> Telling {
        if name.len() > MAX_NAME || !self.has_secret_word(name) || self.bookmark.matches(name) {
            Telling::No
        } else if self.surely.matches(name) {
            Telling::Surely
        } else {
            Telling::Perhaps
        }
    }

    pub fn has_secret_word(&self, name: &[u8]) -> bool {
        self.secret.matches(name) && !self.reference.matches(name)
    }
}

impl Values {
    /// For a value of which nothing is known but its name.
    pub fn is_secret(&self, name: Telling, value: &[u8]) -> bool {
        match name {
            Telling::No => false,
            Telling::Perhaps => {
                value.len() >= MIN_RANDOM && self.random.matches(value) && self.may_be_secret(name, value)
            }
            Telling::Surely => self.may_be_secret(name, value),
        }
    }

    pub fn may_be_secret(&self, name: Telling, value: &[u8]) -> bool {
        !(marker::is_marker(value) || self.never.matches(value) || name != Telling::Surely && self.plain.matches(value))
    }
}

impl Form {
    pub fn matches(&self, text: impl AsRef<[u8]>) -> bool {
        self.0.is_match(text.as_ref())
    }

    pub fn groups<'a>(&self, text: &'a [u8]) -> Option<Captures<'a>> {
        // Asking for groups allocates, and most texts do not match.
        self.0.is_match(text).then(|| self.0.captures(text))?
    }
}

impl<'de> Deserialize<'de> for Form {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        compile(&String::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

pub(super) fn compile(pattern: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern).unicode(false).ignore_whitespace(true).build()
}
