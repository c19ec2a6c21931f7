//! `catalog/terraform/conventions.toml`, which explains each field, and what follows from it about names.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::catalog::Pattern;
use crate::text::words;
use crate::value::Value;
use crate::wire::Params;

#[expect(clippy::expect_used, reason = "the file is built in, and a test reads it")]
pub static CONVENTIONS: LazyLock<Conventions> = LazyLock::new(|| {
    toml::from_str(include_str!("../../catalog/terraform/conventions.toml")).expect("conventions.toml is valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Conventions {
    pub making: Vec<String>,
    pub removing: Vec<String>,
    pub fillers: Vec<String>,
    pub ids: BTreeMap<String, Vec<String>>,
    pub wrapped: Vec<String>,
    pub pairs: Vec<(String, String)>,
    pub tagged: Pattern,
    pub incidental: Pattern,
    pub on_by_default: Pattern,
    pub off_by_default: Pattern,
    pub id_members: Pattern,
    pub label_members: Pattern,
    pub policies: Pattern,
    pub tests: Pattern,
    pub drawn: Pattern,
    pub unsent: Pattern,
    pub secret: Pattern,
    pub qualified: Pattern,
    pub keeps: Vec<String>,
    pub protocols: BTreeMap<String, String>,
    pub unique: Pattern,
    pub zone: Pattern,
    pub files: BTreeMap<String, Vec<String>>,
    pub members: Params,
    pub samples: Vec<(Pattern, String)>,
    pub mentions: Mentions,
    pub defaults: BTreeMap<String, DefaultPart>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DefaultPart {
    pub attribute: Option<String>,
    pub of: String,
    pub mark: Option<(String, Value)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mentions {
    pub resource: Pattern,
    pub nothing: Pattern,
    pub aws_host: Pattern,
    pub hosted: Vec<String>,
    pub reaching: Vec<String>,
    pub excluding: Vec<String>,
}

/// A member's or an attribute's name, in the forms that the two are compared in.
pub struct Name {
    pub words: Vec<String>,
    /// Its letters and digits, in the singular.
    pub key: String,
    /// The same without its fillers.
    pub stem: String,
}

impl Name {
    pub fn of(name: &str) -> Self {
        let words: Vec<_> = words(name).to_ascii_lowercase().split([' ', '_']).map(singular).collect();
        Self { key: words.concat(), stem: stem(&words), words }
    }

    /// The attributes that may hold this member, if it names a resource that goes by one of `nouns`.
    pub fn own_attributes(&self, nouns: &[Vec<String>]) -> Option<&'static [String]> {
        let (last, start) = self.words.split_last()?;
        let ends_noun = |words: &[String]| {
            nouns
                .iter()
                .any(|noun| (0..=noun.len()).filter_map(|at| noun.get(at..)).any(|it| it.concat() == words.concat()))
        };
        let by_ending = CONVENTIONS.ids.get(last).filter(|_| ends_noun(start));
        by_ending.or_else(|| CONVENTIONS.ids.get("").filter(|_| ends_noun(&self.words))).map(Vec::as_slice)
    }

    /// Whether the two are alike once this one is without the words of a noun that it starts with.
    pub fn is_of_noun(&self, other: &Self, nouns: &[Vec<String>]) -> bool {
        let leading = self.words.iter().take_while(|word| nouns.iter().any(|noun| noun.contains(word))).count();
        let mut rests = (1..=leading).filter_map(|at| self.words.get(at..));
        rests.any(|rest| rest.concat() == other.key || !other.stem.is_empty() && stem(rest) == other.stem)
    }
}

fn stem(words: &[String]) -> String {
    words.iter().filter(|word| !CONVENTIONS.fillers.contains(word)).map(String::as_str).collect()
}

/// It need only treat both sides alike.
fn singular(word: &str) -> String {
    match (word.strip_suffix("ies"), word.strip_suffix("sses"), word.strip_suffix('s')) {
        (Some(start), ..) => format!("{start}y"),
        (_, Some(start), _) => format!("{start}ss"),
        (.., Some(start)) if !start.ends_with('s') && start.len() > 1 => start.to_owned(),
        _ => word.to_owned(),
    }
}
