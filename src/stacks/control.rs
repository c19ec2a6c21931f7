//! A Cloud Control call, inspected as a stack of one resource.

use super::json::text;
use super::resolve::{Resources, TemplateResource};
use super::source::StackResource;
use super::types::NESTED;
use super::walk::{Desired, Walk, nested_request};
use super::{parse, particulars};
use crate::facts::{Change, Effect};
use crate::recipes::Reader;
use crate::value::{Value, json};
use crate::wire::Params;

/// It stands where a template has a logical id.
pub const NAME: &str = "Resource";

impl<R: Reader> Walk<'_, R> {
    pub async fn resource(&mut self, effect: Effect, request: &Value) {
        let kind = text(request, "TypeName");
        let old = if effect == Effect::Add { None } else { Some(self.present(request).await) };
        let new = match (effect, &old) {
            (Effect::Add, _) => Some(properties(text(request, "DesiredState"))),
            (Effect::Change, Some(Ok(old))) => Some(patched(old, text(request, "PatchDocument"))),
            _ => None,
        };
        let [old, new] = [old, new].map(|version| {
            let note = |why: &String| self.report.gap("", format!("the resource's properties cannot be read: {why}"));
            Some(TemplateResource {
                kind: kind.to_owned(),
                properties: version?.inspect_err(note).ok()?,
                ..TemplateResource::default()
            })
        });
        let member = StackResource { kind: kind.to_owned(), physical_id: text(request, "Identifier").to_owned() };
        self.report.members.note(&member, old.as_ref(), &Default::default());
        let versions = [old.as_ref(), new.as_ref()];
        let change = particulars::of(Change::new(effect, NAME, kind), text(request, "Identifier"), versions, true);
        self.report.change(change, versions, &Resources::new());
        self.properties.iter_mut().for_each(|properties| properties.compare(NAME, effect, versions));
        for version in old.iter().chain(&new) {
            self.report.reach(NAME, version, &Resources::new(), &Default::default());
        }
        if kind == NESTED {
            let desired = match &new {
                _ if effect == Effect::Delete => Desired::Gone,
                Some(new) => Desired::Template(nested_request(new)),
                None => Desired::Unknown,
            };
            self.stack(NAME, (effect != Effect::Add).then(|| text(request, "Identifier")), desired).await;
        }
        let Some(new) = new else { return };
        self.report.check(NAME, &new, None, self.source.site.account);
        if let Some(guard) = self.guard {
            let findings = guard.check(Default::default(), &[(NAME.to_owned(), new)].into()).await;
            findings.into_iter().for_each(|finding| self.report.find("", finding));
        }
    }

    async fn present(&self, request: &Value) -> Result<Params, String> {
        let which = json!({ "TypeName": text(request, "TypeName"), "Identifier": text(request, "Identifier") });
        let answer = self.source.ask("cloudcontrol:GetResource", which).await?;
        properties(answer.get("ResourceDescription").map_or("", |it| text(it, "Properties")))
    }
}

pub fn properties(json: &str) -> Result<Params, String> {
    parse::json(json)?.as_object().cloned().ok_or_else(|| "they are not a map".into())
}

fn patched(old: &Params, patch: &str) -> Result<Params, String> {
    let (patch, mut new) = (parse::json(patch)?, Value::from(old.clone()));
    let applied = patch.as_array().and_then(|steps| steps.iter().try_for_each(|step| apply(&mut new, step)));
    applied.and(new.as_object().cloned()).ok_or_else(|| "the patch cannot be followed".into())
}

/// One step of a JSON Patch (RFC 6902). `move` and `copy` are not followed, and nor is a path of great depth.
fn apply(document: &mut Value, step: &Value) -> Option<()> {
    let (parent, last) = Some(text(step, "path")).filter(|path| path.len() < 256)?.rsplit_once('/')?;
    let key = unescaped(last);
    match (text(step, "op"), pointed_at(document, parent)?, step.get("value").cloned()) {
        ("test", ..) => {}
        ("add" | "replace", Value::Object(map), Some(value)) => drop(map.insert(key, value)),
        ("remove", Value::Object(map), _) => drop(map.remove(&key)),
        ("add", Value::Array(items), Some(value)) if key == "-" => items.push(value),
        ("add", Value::Array(items), Some(value)) => {
            items.insert(key.parse().ok().filter(|at| *at <= items.len())?, value);
        }
        ("replace", Value::Array(items), Some(value)) => *items.get_mut(key.parse::<usize>().ok()?)? = value,
        ("remove", Value::Array(items), _) => drop(items.remove(key.parse().ok().filter(|at| *at < items.len())?)),
        _ => return None,
    }
    Some(())
}

/// Follows a JSON Pointer (RFC 6901).
fn pointed_at<'a>(document: &'a mut Value, pointer: &str) -> Option<&'a mut Value> {
    let mut steps = pointer.split('/');
    steps.next().filter(|root| root.is_empty())?;
    steps.try_fold(document, |within, step| match within {
        Value::Object(map) => map.get_mut(&unescaped(step)),
        Value::Array(items) => items.get_mut(step.parse().ok().filter(|at: &usize| at.to_string() == step)?),
        _ => None,
    })
}

fn unescaped(step: &str) -> String {
    step.replace("~1", "/").replace("~0", "~")
}
