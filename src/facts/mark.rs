//! What a resource's tags say of it, however people spell them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    /// Tagged `countersign=protect`.
    Protected,
    Production,
}

/// A test shows that the file parses.
static PRODUCTION: LazyLock<Spellings> =
    LazyLock::new(|| toml::from_str(include_str!("../../catalog/findings/production.toml")).unwrap_or_default());

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Spellings {
    keys: Vec<String>,
    values: Vec<String>,
    negations: Vec<String>,
    flags: Vec<String>,
    yes: Vec<String>,
}

impl Mark {
    pub fn is_set_by(self, key: &str, value: &str) -> bool {
        match self {
            Self::Protected => self.reads(key) && value.trim().eq_ignore_ascii_case("protect"),
            Self::Production => {
                PRODUCTION.is_key(key) && PRODUCTION.is_value(value)
                    || PRODUCTION.is_flag(key) && is_among(value.trim(), &PRODUCTION.yes)
            }
        }
    }

    /// Adds tags from a second source. Where the two differ, neither can take a mark away from the other.
    pub fn merge(tags: &mut BTreeMap<String, String>, more: BTreeMap<String, String>) {
        for (key, value) in more {
            let is_marked = |old: &String| [Self::Protected, Self::Production].iter().any(|it| it.is_set_by(&key, old));
            if !tags.get(&key).is_some_and(is_marked) {
                tags.insert(key, value);
            }
        }
    }

    /// Whether some value of this key would set the mark.
    pub fn reads(self, key: &str) -> bool {
        match self {
            Self::Protected => key.trim().eq_ignore_ascii_case("countersign"),
            Self::Production => PRODUCTION.is_key(key) || PRODUCTION.is_flag(key),
        }
    }
}

impl Spellings {
    fn is_key(&self, key: &str) -> bool {
        self.keys.iter().any(|ending| letters(key).rev().take(ending.len()).eq(ending.bytes().rev()))
    }

    fn is_flag(&self, key: &str) -> bool {
        let unprefixed = key.rsplit([':', '/']).next().unwrap_or(key);
        self.flags.iter().any(|flag| letters(unprefixed).eq(flag.bytes()))
    }

    fn is_value(&self, value: &str) -> bool {
        let words = || value.split(|letter: char| !letter.is_ascii_alphabetic()).flat_map(humps);
        let mut with_previous = words().zip([""].into_iter().chain(words()));
        with_previous.any(|(word, previous)| is_among(word, &self.values) && !is_among(previous, &self.negations))
    }
}

/// The words of `ShopProdEU`.
fn humps(text: &str) -> impl Iterator<Item = &str> {
    let humps = text.as_bytes().chunk_by(|one, next| !(one.is_ascii_lowercase() && next.is_ascii_uppercase()));
    // An odd spelling such as `pRod` is still one word.
    let is_one = is_among(text, &PRODUCTION.values);
    humps.filter(move |_| !is_one).filter_map(|word| str::from_utf8(word).ok()).chain(is_one.then_some(text))
}

fn letters(key: &str) -> impl DoubleEndedIterator<Item = u8> {
    key.bytes().filter(u8::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase())
}

fn is_among(word: &str, words: &[String]) -> bool {
    words.iter().any(|listed| listed.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::Mark;

    fn marked(mark: Mark, tags: &str) -> Vec<&str> {
        tags.split(' ')
            .filter(|tag| tag.split_once('=').is_some_and(|(key, value)| mark.is_set_by(key, value)))
            .collect()
    }

    #[test]
    fn production_is_recognised_as_people_write_it() {
        let tags = "Environment=production environment=prod Stage=prod env=PROD ENV=Prd acme:environment=prod-eu \
                    deployment_stage=live EnvironmentName=shop_production tier=prod2 Production=true is-prod=Yes prod= \
                    env=ProdEU Stage=shopProduction env=pRoD EnvironmentClass=prod";
        assert_eq!(marked(Mark::Production, tags).join(" "), tags);
        let others = "env=dev env=non-prod env=nonprod Stage=pre_production env=preprod env=product env=delivery \
                      Name=prod team=production production=false env= env=NonProd env=PreProd env=ProductDemo";
        assert_eq!(marked(Mark::Production, others), [""; 0]);
    }

    #[test]
    fn protection_is_recognised_in_any_case() {
        let tags = "countersign=protect Countersign=Protect COUNTERSIGN=PROTECT countersign=no other=protect";
        assert_eq!(marked(Mark::Protected, tags).len(), 3);
    }
}
