//! Writes tags once where many targets have the same, as the objects of one bucket do.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::creation::Creation;
use super::target::{Fact, Role, Target, Tier};

/// A call with more targets than this is summed up, in its record and on its card.
pub const FEW_TARGETS: usize = 25;

/// For each target, the position of an earlier one whose tags stand for its own. A short list has none.
pub fn tags_of(targets: &[Target]) -> Vec<Option<usize>> {
    if targets.len() <= FEW_TARGETS {
        return vec![None; targets.len()];
    }
    let (mut by_address, mut by_content) = (HashMap::new(), BTreeMap::new());
    let earlier = |(at, target): (usize, _)| {
        let tags = &Fact::resource(target).filter(|resource| !resource.tags.is_empty())?.tags;
        let first = *by_address.entry(Arc::as_ptr(tags)).or_insert_with(|| *by_content.entry(tags).or_insert(at));
        (first != at).then_some(first)
    };
    targets.iter().map(|target| &target.fact).enumerate().map(earlier).collect()
}

#[derive(Serialize)]
struct Referring {
    #[serde(flatten)]
    target: Target,
    tags_of: usize,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Written<'a> {
    Whole(&'a Target),
    Referring(Box<Referring>),
}

#[derive(Deserialize)]
struct Stored {
    #[serde(rename = "type")]
    kind: String,
    name: String,
    #[serde(default)]
    arn: String,
    role: Role,
    fact: Fact,
    tier: Option<Tier>,
    created: Option<Box<Creation>>,
    #[serde(default)]
    production: bool,
    tags_of: Option<usize>,
}

pub fn serialize<S: Serializer>(targets: &[Target], writer: S) -> Result<S::Ok, S::Error> {
    if targets.len() <= FEW_TARGETS {
        return targets.serialize(writer);
    }
    writer.collect_seq(targets.iter().zip(tags_of(targets)).map(|(target, tags_of)| {
        let Some(tags_of) = tags_of else { return Written::Whole(target) };
        let mut target = target.clone();
        if let Some(resource) = target.fact.resource_mut() {
            resource.tags = Arc::default();
        }
        Written::Referring(Box::new(Referring { target, tags_of }))
    }))
}

pub fn deserialize<'de, D: Deserializer<'de>>(reader: D) -> Result<Vec<Target>, D::Error> {
    let stored = Vec::<Stored>::deserialize(reader)?;
    let mut targets: Vec<Target> = Vec::with_capacity(stored.len());
    for Stored { kind, name, arn, role, mut fact, tier, created, production, tags_of } in stored {
        if let Some(at) = tags_of {
            let both = fact.resource_mut().zip(targets.get(at).and_then(|earlier| earlier.fact.resource()));
            let (own, earlier) = both.ok_or_else(|| D::Error::custom("`tags_of` names no earlier target's tags"))?;
            own.tags = Arc::clone(&earlier.tags);
        }
        targets.push(Target { kind, name, arn, role, fact, tier, created, production });
    }
    Ok(targets)
}
