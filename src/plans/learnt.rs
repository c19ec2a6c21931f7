//! What AWS's answer to a planned call says of its step's resource.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::conventions::{CONVENTIONS, Name};
use super::plan::{Naming, Plan};
use super::planned::Need;
use super::samples::fixed;
use crate::catalog::{Arn, partition};
use crate::facts::{Fact, Role, Target};
use crate::text::unquoted;
use crate::value::Value;
use crate::wire::{Call, Params};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Learnt {
    /// Its id, name, ARN and URL. An answer also names what the resource is in or uses, and those are not among them.
    pub(super) ids: Vec<String>,
    /// Those of its ids that the agent chose, and which a resource of another kind or region may have too.
    pub(super) names: Vec<String>,
    pub(super) attributes: Vec<(String, String)>,
    /// The ids of what AWS made along with it. They are found anew for each call.
    #[serde(skip)]
    pub(super) parts: Vec<String>,
}

/// The template for the id of a step that takes over a default.
const ADOPTED: &str = "$adopted";
/// The longest ARN.
const MAX_VALUE: usize = 2048;

impl Learnt {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Plan {
    /// Forgets each id that the file gives for an existing resource, unless it is one of that step's subjects or names one.
    pub fn keep_ids(&mut self, is_subject: impl Fn(usize, &str) -> bool) {
        let mut naming = HashSet::new();
        for call in &self.calls {
            let nouns = self.steps.get(call.step).map_or(&[][..], |step| &step.naming.nouns);
            let own = call.params.iter().filter(|it| Name::of(&it.name).own_attributes(nouns).is_some());
            naming.extend(own.filter_map(|it| Some((call.step, fixed(&it.value)?.as_str()?.to_owned()))));
        }
        for (at, step) in self.steps.iter_mut().enumerate() {
            step.naming.ids.retain(|id| is_subject(at, id) || naming.contains(&(at, id.clone())));
        }
    }

    /// For the call at `at`. Without an answer, it is what the call and its targets say.
    pub fn learn(&self, at: usize, call: &Call, account: &str, targets: &[Target], answer: &Params) -> Learnt {
        let Some((planned, step)) = self.calls.get(at).and_then(|it| Some((it, self.steps.get(it.step)?))) else {
            return Learnt::default();
        };
        let (mut learnt, members) = (Learnt::default(), described(&step.naming, answer));
        if planned.makes {
            let is_own = |name: &Name| name.own_attributes(&step.naming.nouns).is_some();
            let answered = || members.iter().filter(|(name, _)| is_own(name));
            // Route 53 answers with the id `/hostedzone/Z1`, and is then asked about `Z1`.
            let bare =
                answered().filter(|(name, _)| name.key == "id").filter_map(|it| it.1.as_str()?.rsplit('/').next());
            let given = planned.params.iter().filter(|it| it.need >= Need::Names && is_own(&Name::of(&it.name)));
            let texts = answered()
                .map(|it| it.1)
                .chain(given.filter_map(|it| call.params.get(&it.name)))
                .filter_map(Value::as_str);
            let new = targets.iter().take(1).filter(|it| it.role == Role::Subject && it.fact == Fact::Absent);
            let ids = texts.chain(bare).chain(new.map(|it| &*it.arn));
            // Application Auto Scaling knows a resource by the end of its ARN: `table/orders`.
            let ids = ids
                .flat_map(|id| [Some(id), Arn::parse(id).map(|it| it.resource).filter(|it| it.contains('/'))])
                .flatten();
            learnt.ids = ids.filter(|id| is_fit(id) && !id.contains('*')).map(str::to_owned).collect();
            let is_chosen = |id: &&String| call.params.values().any(|it| it.as_str() == Some(id));
            learnt.names = learnt.ids.iter().filter(is_chosen).cloned().collect();
        }
        for (attribute, template) in &step.naming.unknown {
            let name = Name::of(attribute);
            let is_named = |member: &Name| member.key == name.key || member.is_of_noun(&name, &step.naming.nouns);
            let values = match template {
                // A lookup for work inside it, such as on one of its rules, will not say again whose default it is.
                Some(template) if template == ADOPTED => {
                    learnt.ids.extend(
                        targets
                            .iter()
                            .filter(|it| matches!(as_default(it), Some((Some(_), _))))
                            .map(|it| it.name.clone()),
                    );
                    continue;
                }
                Some(template) => Vec::from_iter(fill(template, call, account, &members)),
                None => members.iter().filter(|(member, _)| is_named(member)).flat_map(|it| scalars(it.1)).collect(),
            };
            learnt.attributes.extend(values.into_iter().filter(|it| is_fit(it)).map(|it| (attribute.clone(), it)));
        }
        learnt
    }
}

/// The targets that AWS made along with a step's resource, such as a VPC's default security group. No answer to a change
/// names those, so only their lookups can tell.
pub fn defaults_among(targets: &[Target], learnt: &HashMap<usize, Learnt>) -> Vec<(usize, Learnt)> {
    let of_step = |target: &Target| {
        let (attribute, whole) = as_default(target)?;
        let (at, _) = learnt.iter().find(|(_, it)| it.ids.iter().any(|id| id == whole))?;
        let attributes = Vec::from_iter(attribute.map(|it| (it.to_owned(), target.name.clone())));
        Some((*at, Learnt { attributes, parts: vec![target.name.clone()], ..Learnt::default() }))
    };
    targets.iter().filter_map(of_step).collect()
}

/// If it is some resource's default: that one's attribute for it, and its id.
fn as_default(target: &Target) -> Option<(Option<&str>, &str)> {
    let (part, Fact::Found(found)) = (CONVENTIONS.defaults.get(&target.kind)?, &target.fact) else { return None };
    if let Some((member, mark)) = &part.mark {
        found.state.get(member).filter(|it| *it == mark || it.as_array().is_some_and(|it| it.contains(mark)))?;
    }
    Some((part.attribute.as_deref(), found.state.get(&part.of)?.as_str()?))
}

fn is_fit(value: &str) -> bool {
    (1..=MAX_VALUE).contains(&value.len())
}

/// The answer's members, and those of the structures in it that are named for the resource.
fn described<'a>(naming: &Naming, answer: &'a Params) -> Vec<(Name, &'a Value)> {
    let mut members: Vec<_> = answer.iter().map(|(name, value)| (Name::of(name), value)).collect();
    let is_about = |name: &Name| naming.nouns.iter().filter_map(|noun| noun.last()).any(|it| name.words.contains(it));
    let about = members.iter().filter(|(name, _)| is_about(name)).map(|(_, value)| value.item(0).unwrap_or(value));
    let inner = about.filter_map(Value::as_object).flatten().map(|(name, value)| (Name::of(name), value));
    members.extend(inner.collect::<Vec<_>>());
    members
}

fn scalars(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter(|it| it.is_string() || it.as_f64().is_some()).map(|it| unquoted(it).into()).collect()
}

fn fill(template: &str, call: &Call, account: &str, members: &[(Name, &Value)]) -> Option<String> {
    let variable = |name: &str| match name {
        "partition" => Some(partition(&call.region)?.name.clone()),
        "region" => Some(call.region.clone()),
        "account" => Some(account.to_owned()),
        _ => {
            let answered = members.iter().find(|(member, _)| member.key == Name::of(name).key).map(|it| it.1);
            answered.or(call.params.get(name)).map(|value| unquoted(value).into())
        }
    };
    let pieces = template.split(['{', '}']).enumerate();
    pieces.map(|(at, piece)| if at % 2 == 0 { Some(piece.to_owned()) } else { variable(piece) }).collect()
}
