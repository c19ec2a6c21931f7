//! What is known of each resource type: derived lists of its operations, and `catalog/terraform/types.toml`.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::catalog;
use crate::plans::conventions::CONVENTIONS;
use crate::value::Value;
use crate::wire::Params;

#[expect(clippy::expect_used, reason = "the files are built in, and a test reads them")]
pub static TYPES: LazyLock<Types> = LazyLock::new(|| Types {
    derived: catalog::terraform_types().and_then(|json| serde_json::from_slice(&json).ok()).expect("they are valid"),
    reviewed: toml::from_str(include_str!("../../../catalog/terraform/types.toml")).expect("types.toml is valid"),
});

pub struct Types {
    pub derived: HashMap<String, Derived>,
    pub reviewed: HashMap<String, Reviewed>,
}

/// The changes that the provider's code can make for each action, the likeliest first.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Derived {
    pub create: Vec<String>,
    pub update: Vec<String>,
    pub delete: Vec<String>,
    pub tag: Vec<String>,
    /// The attribute that names it to those that tag.
    pub tagged_by: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reviewed {
    pub same_as: Option<String>,
    pub noun: Option<String>,
    pub without: Vec<String>,
    pub unsent: Vec<String>,
    pub unique: Vec<String>,
    pub prefix: Option<String>,
    pub conditional: Vec<String>,
    pub also_tagged: Vec<String>,
    pub adopts: Vec<String>,
    pub gives: BTreeMap<String, String>,
    pub members: Params,
    pub members_of: Option<String>,
    pub calls: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Entry {
    pub call: String,
    pub on: Vec<Action>,
    pub main: bool,
    pub when: Vec<String>,
    #[serde(rename = "for")]
    pub attributes: Vec<String>,
    pub always: bool,
    pub each: Option<String>,
    pub with: Params,
    pub only: bool,
    pub whole: bool,
    pub parts: bool,
    pub times: Option<u32>,
    pub reads_secret: bool,
    pub loss: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Delete,
    Update,
    Create,
}

#[derive(Clone, Copy)]
pub struct Type {
    pub derived: &'static Derived,
    pub reviewed: &'static Reviewed,
}

impl Type {
    pub fn named(name: &str) -> Option<Self> {
        static NOTHING: LazyLock<(Derived, Reviewed)> = LazyLock::new(Default::default);
        let reviewed = TYPES.reviewed.get(name);
        let other = reviewed.and_then(|it| it.same_as.as_deref());
        let (derived, reviewed) = (TYPES.derived.get(name), other.map_or(reviewed, |other| TYPES.reviewed.get(other)));
        (derived.is_some() || reviewed.is_some())
            .then(|| Self { derived: derived.unwrap_or(&NOTHING.0), reviewed: reviewed.unwrap_or(&NOTHING.1) })
    }

    pub fn template(self, member: &str) -> Option<&'static Value> {
        let other = self.reviewed.members_of.as_ref().and_then(|other| TYPES.reviewed.get(other));
        [self.reviewed]
            .into_iter()
            .chain(other)
            .map(|it| &it.members)
            .chain([&CONVENTIONS.members])
            .find_map(|it| it.get(member))
    }

    /// The derived operations that no reviewed entry takes the place of.
    pub fn derived(self, listed: &'static [String], action: Action) -> impl Iterator<Item = catalog::Op> {
        let Reviewed { without, calls, .. } = self.reviewed;
        let is_left = move |id: &&String| {
            !without.iter().any(|it| it == "*" && !self.derived.tag.contains(id) || it == *id)
                && !calls.iter().any(|it| it.call == **id && it.on.contains(&action))
        };
        listed.iter().filter(is_left).filter_map(|id| catalog::operation(id))
    }
}
