//! What an inspection collects on its way.

use std::collections::{BTreeMap, BTreeSet};

use super::assets::References;
use super::json::text_of;
use super::members::Members;
use super::resolve::{Resources, TemplateResource, is_unknown, own_resource};
use super::source::StackResource;
use super::types::TYPES;
use super::{outside, risks};
use crate::catalog::Op;
use crate::facts::{Change, Effect, Inspection};
use crate::findings::{Finding, Risk};
use crate::value::Value;
use crate::wire::Params;

/// The most resources outside the stack that one call may attach things to.
pub const MAX_REACHED: usize = 200;
const MAX_DETAIL: usize = 2048;
/// The longest ARN.
const MAX_NAME: usize = 2048;

#[derive(Default)]
pub struct Collected {
    pub inspection: Inspection,
    /// The type and identifier of each existing resource that another is attached to, or taken off.
    pub reached: BTreeSet<(String, String)>,
    /// `reached` may leave one out.
    pub guessed: bool,
    /// For each name that a template gives a new member, the call that would make it.
    pub creates: Vec<(Op, Params)>,
    pub members: Members,
    pub assets: References,
    /// The tags of an existing resource change.
    pub retags: bool,
    /// By path, everything that would exist afterwards.
    pub resources: Vec<(String, TemplateResource)>,
    /// Part of what would be deployed could not be read.
    pub incomplete: bool,
}

impl Collected {
    /// Notes that something at `path` could not be inspected.
    pub fn gap(&mut self, path: &str, why: impl Into<String>) {
        self.incomplete = true;
        self.find(path, Finding::new(Risk::Uninspected, why));
    }

    pub fn find(&mut self, path: &str, finding: Finding) {
        let mut detail = if path.is_empty() { finding.detail } else { format!("{path}: {}", finding.detail) };
        detail.truncate(detail.floor_char_boundary(MAX_DETAIL));
        Finding { detail, ..finding }.add_to(&mut self.inspection.findings);
    }

    /// A finding quotes a value only if it is also in `blind`, which is the resource without its parameters' values.
    pub fn check(&mut self, path: &str, resource: &TemplateResource, blind: Option<&TemplateResource>, account: &str) {
        let quotable: BTreeSet<_> = blind.into_iter().flat_map(|blind| risks::of(blind, account)).collect();
        for mut finding in risks::of(resource, account) {
            if !quotable.contains(&finding) && !finding.is(Risk::Uninspected) {
                finding.detail = "through a value that is kept out of the log".into();
            }
            self.find(path, finding);
        }
        self.resources.push((path.to_owned(), resource.clone()));
    }

    /// `beside` is what its stack would hold.
    pub fn change(&mut self, change: Change, versions: [Option<&TemplateResource>; 2], beside: &Resources) {
        if change.effect != Effect::Delete {
            let [_, new] = versions;
            self.inspection.reaches_outside |= new.is_none_or(|new| outside::in_member(new, beside));
            let [was, create] = versions.map(|version| version.and_then(outside::create_by_name));
            let is_kept =
                |name: &Params| change.effect != Effect::Add && was.as_ref().is_some_and(|(_, it)| it == name);
            self.creates.extend(create.filter(|(_, name)| !is_kept(name)));
        }
        let Change { resource: path, kind, .. } = &change;
        let mut properties = BTreeSet::new();
        if let [Some(TemplateResource { properties: old, .. }), Some(TemplateResource { properties: new, .. })] =
            versions
        {
            properties.extend(old.keys().chain(new.keys()).filter(|key| old.get(key) != new.get(key)).cloned());
        }
        self.retags |= properties.iter().any(|name| name.ends_with("Tags"));
        if TYPES.runs_code(kind) {
            self.gap(path, "what a resource of this type does is up to code that the gateway cannot see");
        }
        self.guessed |= TYPES.attached_to(kind).is_none();
        self.inspection.changes.push(Change { properties: Vec::from_iter(properties), ..change });
    }

    /// Notes the existing resources that `resource` changes by being attached to them, for the call and for the last
    /// change.
    pub fn reach(
        &mut self,
        path: &str,
        resource: &TemplateResource,
        beside: &Resources,
        members: &BTreeMap<String, StackResource>,
    ) {
        let is_reviewed = TYPES.is_reviewed(&resource.kind);
        for (property, kind) in TYPES.attached_to(&resource.kind).unwrap_or_default() {
            let steps: Vec<_> = property.split('.').collect();
            let Some((first, rest)) = steps.split_first() else { continue };
            if kind.is_empty() {
                self.guessed |= resource.properties.contains_key(first);
                continue;
            }
            // After a `/` comes what the name is, where it is not what `Ref` gives.
            let plain_kind = kind.split('/').next().unwrap_or(kind);
            for name in resource.properties.get(first).map(|value| names(value, rest)).unwrap_or_default() {
                // One member of a call may take several types of its service, as AppSync's `apiId` does.
                let is_akin = |own: &str| !is_reviewed && own.split("::").nth(1) == kind.split("::").nth(1);
                let is_own =
                    |id: &&str| beside.get(*id).is_some_and(|own| own.kind == plain_kind || is_akin(&own.kind));
                let existing = match own_resource(&name).filter(is_own) {
                    Some(id) => members.get(id).map(|member| (member.kind.clone(), member.physical_id.clone())),
                    None if is_unknown(&name) || name.contains('‹') || name.len() > MAX_NAME => {
                        if !is_reviewed {
                            self.guessed = true;
                            continue;
                        }
                        let why =
                            format!("the resource that it changes, {property:?}, is not known until it is deployed");
                        self.find(path, Finding::new(Risk::Uninspected, why));
                        None
                    }
                    None => Some((kind.to_owned(), name)),
                };
                let last = self.inspection.changes.last_mut().map(|change| &mut change.particulars.attached);
                if let Some((attached, existing)) = last.zip(existing.as_ref())
                    && attached.len() < MAX_REACHED
                    && !attached.contains(existing)
                {
                    attached.push(existing.clone());
                }
                self.reached.extend(existing);
            }
        }
    }
}

/// The values at the end of `steps`, through any lists. A mark on the way stands for them.
fn names(value: &Value, steps: &[&str]) -> Vec<String> {
    match (value, steps) {
        (Value::Array(items), _) => items.iter().flat_map(|item| names(item, steps)).collect(),
        (Value::Object(map), [step, rest @ ..]) => map.get(step).map(|it| names(it, rest)).unwrap_or_default(),
        _ => vec![text_of(value)],
    }
}
