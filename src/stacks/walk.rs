//! Compares a stack as it is with what a call would make of it, and then each of its nested stacks.

use std::collections::BTreeMap;

use futures_util::future::BoxFuture;
use sha2::{Digest, Sha256};

use super::collected::Collected;
use super::guard::Guard;
use super::json::{list, text, text_of};
use super::predict::{self, Predicted};
use super::properties::Properties;
use super::resolve::{self, Resources, TemplateResource, UNKNOWN};
use super::source::{ChangeSet, Deployed, StackReader, Unread};
use super::types::{NESTED, TYPES};
use super::{outside, parse, particulars};
use crate::facts::{Change, Effect, Unlisted};
use crate::recipes::Reader;
use crate::value::{Value, json};
use crate::wire::Params;

const APPLICATION: &str = "AWS::Serverless::Application";
const LOOP: &str = "Fn::ForEach::";
const MACRO: &str = "it uses a macro or AWS::Include, which can turn it into anything";
/// For one call. This also ends a template that nests itself.
const MAX_STACKS: usize = 50;
/// Each change repeats the path of its stack.
const MAX_PATH: usize = 1024;

pub struct Walk<'a, R> {
    pub source: StackReader<'a, R>,
    pub guard: Option<&'a Guard>,
    pub properties: Option<Properties<'a>>,
    /// The call only makes a change set, which runs macros and nothing else. The rest waits for its execution.
    pub preview: bool,
    pub stacks: usize,
    /// The bytes that its templates have expanded to.
    pub made: usize,
    pub report: Collected,
}

/// What a stack is to become.
pub enum Desired {
    Gone,
    /// With `TemplateBody`, `TemplateURL` or `UsePreviousTemplate`, and `Parameters`, as in UpdateStack.
    Template(Value),
    /// That, or gone.
    Perhaps(Value),
    Unknown,
    ChangeSet {
        name: String,
        stack: Option<String>,
    },
}

/// A template with the values that it is deployed with.
struct Deployment {
    template: String,
    stack_name: String,
    parameters: Vec<Value>,
}

impl<R: Reader> Walk<'_, R> {
    /// `existing` names the stack, unless it is new.
    pub fn stack<'a>(&'a mut self, path: &'a str, existing: Option<&'a str>, desired: Desired) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            self.stacks += 1;
            if self.stacks > MAX_STACKS || path.len() > MAX_PATH {
                let why = format!("the call reaches more than {MAX_STACKS} stacks, or nests them too deeply");
                self.give_up(path, why, Unlisted::Unknowable, existing.is_some());
            } else if let Err(Unread(why, unlisted)) = self.compare(path, existing, desired).await {
                self.give_up(path, format!("the stack cannot be read: {why}"), unlisted, true);
            }
        })
    }

    /// Notes a gap that leaves changes off the list. `exists` says that they may be to resources that are there now.
    pub fn give_up(&mut self, path: &str, why: impl Into<String>, unlisted: Unlisted, exists: bool) {
        self.report.gap(path, why);
        if !self.preview {
            let inspection = &mut self.report.inspection;
            inspection.unlisted = inspection.unlisted.max(Some(unlisted));
            inspection.may_destroy |= exists;
        }
    }

    /// Fails only if AWS does not say what the stack or change set holds.
    async fn compare(&mut self, path: &str, existing: Option<&str>, desired: Desired) -> Result<(), Unread> {
        let set = match &desired {
            Desired::ChangeSet { name, stack } => Some(self.source.change_set(name, stack.as_deref()).await?),
            _ => None,
        };
        let deployed = match set.as_ref().map(|set| set.stack_id.as_str()).or(existing) {
            Some(stack) => self.source.deployed(stack).await?,
            None => None,
        };
        self.report.inspection.makes_stack |= path.is_empty() && set.is_some() && deployed.is_none();
        if let (Desired::Template(request), Some(Deployed { role, .. })) = (&desired, &deployed) {
            self.report.inspection.replaces_role |= !role.is_empty() && !["", role].contains(&text(request, "RoleARN"));
            self.report.inspection.adds_role |= role.is_empty() && !text(request, "RoleARN").is_empty();
        }
        let (draft, listed) = match (set, &desired) {
            (Some(ChangeSet { template, stack_name, parameters, changes, .. }), _) => {
                self.report.inspection.resolved.insert(path.to_owned(), resolved_values(&parameters));
                (Some(template.map(|template| Deployment { template, stack_name, parameters })), Some(changes))
            }
            (_, Desired::Template(request) | Desired::Perhaps(request)) => {
                (Some(self.draft(request, deployed.as_ref()).await), None)
            }
            (_, Desired::Unknown) => (Some(Err("the one for this stack is not known".to_owned())), None),
            _ => (None, None),
        };
        let [shown_before, shown_after] =
            self.without_secrets(deployed.as_ref(), draft.as_ref().and_then(|it| it.as_ref().ok()));
        let examined = match draft {
            Some(Ok(draft)) => self.examine(path, &draft).await,
            Some(Err(why)) => Err(why),
            None => Ok((Resources::new(), None)),
        };
        let (after, doubt) =
            examined.unwrap_or_else(|why| (Resources::new(), Some(format!("the template cannot be read: {why}"))));
        let (before, members) = deployed.map(|it| (self.current(path, &it), it.members)).unwrap_or_default();
        members.iter().for_each(|(id, member)| self.report.members.note(member, before.get(id), &members));
        let is_sure = doubt.is_none() && !matches!(desired, Desired::Perhaps(_));
        match doubt {
            Some(why) if listed.is_some() => self.report.gap(path, why),
            Some(why) => self.give_up(path, why, Unlisted::Unknowable, !members.is_empty()),
            None => {}
        }
        let planned = match listed {
            Some(changes) => changes.into_iter().map(|change| self.listed(change)).collect(),
            None => predict::differences(&before, &members, &after, is_sure),
        };
        for (id, effect, listed) in planned {
            let (inner, old, new) = (within(path, &id), before.get(&id), after.get(&id));
            let member = members.get(&id);
            let kind = new.map(|new| &new.kind).or(member.map(|member| &member.kind));
            let kind = kind.map_or(text(&listed, "ResourceType"), String::as_str);
            if !self.preview {
                let physical_id = member.map_or(text(&listed, "PhysicalResourceId"), |member| &member.physical_id);
                let (change, is_foreseen) = (Change::new(effect, &inner, kind), is_sure && listed.is_null());
                let mut change = particulars::of(change, physical_id, [old, new], is_foreseen);
                if list(&listed, "Scope").contains(&"Tags".into()) {
                    particulars::note_retagging(&mut change);
                }
                self.report.change(change, [old, new], &after);
                let shown = [(&shown_before, old), (&shown_after, new)]
                    .map(|(shown, own)| shown.as_ref().map_or(own, |all| all.get(&id).filter(|_| own.is_some())));
                self.properties.iter_mut().for_each(|properties| properties.compare(&inner, effect, shown));
                let made = new.filter(|_| self.properties.is_some() && effect != Effect::Delete);
                if made.is_some_and(|made| !self.report.assets.add(&made.properties, self.source.site.region)) {
                    self.report.gap(path, "it has more assets than a card lists");
                }
                old.inspect(|old| self.report.reach(&inner, old, &before, &members));
                new.inspect(|new| self.report.reach(&inner, new, &after, &members));
            }
            if kind == NESTED {
                // A nested change set holds the template as it was then, whatever its URL gives now.
                let desired = match (text(&listed, "ChangeSetId"), new) {
                    _ if effect == Effect::Delete => Desired::Gone,
                    ("", None) => Desired::Unknown,
                    ("", Some(new)) if effect.may_destroy() => Desired::Perhaps(nested_request(new)),
                    ("", Some(new)) => Desired::Template(nested_request(new)),
                    (name, _) => Desired::ChangeSet { name: name.to_owned(), stack: None },
                };
                let existing = member.map(|member| member.physical_id.as_str()).filter(|id| !id.is_empty());
                self.stack(&inner, existing, desired).await;
            }
        }
        Ok(())
    }

    /// For a card, each version that has secret parameters.
    fn without_secrets(&mut self, old: Option<&Deployed>, new: Option<&Deployment>) -> [Option<Resources>; 2] {
        let old = old.and_then(|it| Some((it.template.as_ref().ok()?, &it.name, &it.parameters)));
        [old, new.map(|it| (&it.template, &it.stack_name, &it.parameters))].map(|version| {
            let (template, name, parameters) = version?;
            self.properties.as_mut()?.without_secrets(template, self.source.site, name, parameters)
        })
    }

    async fn draft(&self, request: &Value, deployed: Option<&Deployed>) -> Result<Deployment, String> {
        let reuses = request.get("UsePreviousTemplate") == Some(&Value::Bool(true));
        let template = match (request.get("TemplateBody"), request.get("TemplateURL"), reuses) {
            (Some(body), None, false) => text_of(body),
            (None, Some(url), false) => self.source.at_url(&text_of(url)).await?,
            (None, None, true) => deployed.ok_or("there is no previous template")?.template.clone()?,
            _ => return Err("the call does not give exactly one".into()),
        };
        let parameters = list(request, "Parameters").iter().map(|given| {
            let key = text(given, "ParameterKey");
            let mut previous = deployed.into_iter().flat_map(|deployed| &deployed.parameters);
            let from = match given.get("UsePreviousValue") {
                Some(Value::Bool(true)) => previous.find(|it| text(it, "ParameterKey") == key),
                _ => Some(given),
            };
            // Only AWS may say what an SSM parameter resolves to, so a request's `ResolvedValue` is dropped.
            let value = from.and_then(|from| from.get("ParameterValue")).cloned().unwrap_or(UNKNOWN.into());
            json!({ "ParameterKey": key, "ParameterValue": value })
        });
        let named = request.get("StackName").map_or(UNKNOWN.into(), text_of);
        let stack_name = deployed.map_or(named, |deployed| deployed.name.clone());
        Ok(Deployment { template, stack_name, parameters: parameters.collect() })
    }

    /// The resources of a template that would be deployed, with their findings noted, and why it may have others.
    async fn examine(&mut self, path: &str, draft: &Deployment) -> Result<(Resources, Option<String>), String> {
        let site = self.source.site;
        self.report.inspection.templates.insert(path.to_owned(), hex::encode(Sha256::digest(&draft.template)));
        let mut template = parse::template(&draft.template)?;
        let is_harmless = |name: &Value| self.preview && TYPES.aws_transforms.contains(&text_of(name));
        let transforms_harmless = template.get("Transform").is_none_or(|transform| match transform {
            Value::Array(names) => names.iter().all(is_harmless),
            name => is_harmless(name),
        });
        let has_macro = !transforms_harmless || calls_macro(&template);
        let doubt = has_macro.then(|| MACRO.to_owned());
        if self.preview && template.contains_key("Transform") {
            self.set_loops_aside(path, &mut template);
        }
        self.report.inspection.reaches_outside |=
            outside::in_template(&template, site, &draft.stack_name, &draft.parameters, &mut self.made);
        let mut resolved = |given| resolve::resources(&template, site, &draft.stack_name, given, &mut self.made);
        let resources = resolved(Some(draft.parameters.as_slice())).map_err(|why| doubt.clone().unwrap_or(why))?;
        if !self.preview {
            let blind = resolved(None).unwrap_or_default();
            for (id, resource) in &resources {
                self.report.check(&within(path, id), resource, blind.get(id), site.account);
            }
            if let Some(guard) = self.guard {
                guard.check(template, &resources).await.into_iter().for_each(|it| self.report.find(path, it));
            }
        }
        Ok((resources, doubt))
    }

    /// AWS's transforms are left to the change set, unless they could bring in a template that has macros of its own.
    fn set_loops_aside(&mut self, path: &str, template: &mut Params) {
        let Some(Value::Object(resources)) = template.get_mut("Resources") else { return };
        resources.retain(|id, resource| {
            let is_loop = id.starts_with(LOOP);
            let brings_template = if is_loop {
                nests(id, resource)
            } else {
                text(resource, "Type") == APPLICATION && !as_nested(resource)
            };
            if brings_template {
                self.report.gap(&within(path, id), "a transform brings in another template");
            }
            !is_loop
        });
    }

    fn current(&mut self, path: &str, deployed: &Deployed) -> Resources {
        let resolved = deployed.template.clone().and_then(|text| parse::template(&text)).and_then(|template| {
            resolve::resources(&template, self.source.site, &deployed.name, Some(&deployed.parameters), &mut self.made)
        });
        if let (Err(why), false) = (&resolved, self.preview) {
            self.report.gap(path, format!("the stack's present template cannot be read: {why}"));
        }
        resolved.unwrap_or_default()
    }

    fn listed(&mut self, change: Value) -> Predicted {
        let effect = match (text(&change, "Action"), text(&change, "Replacement")) {
            ("Add", _) => Effect::Add,
            ("Import", _) => Effect::Import,
            ("Remove", _) => Effect::Delete,
            ("Modify", "False") => Effect::Change,
            ("Modify", "True") => Effect::Replace,
            _ => Effect::ChangeOrReplace,
        };
        self.report.retags |= effect != Effect::Add && list(&change, "Scope").contains(&"Tags".into());
        (text(&change, "LogicalResourceId").to_owned(), effect, change)
    }
}

pub fn nested_request(stack: &TemplateResource) -> Value {
    let given = stack.properties.get("Parameters").and_then(Value::as_object).into_iter().flatten();
    let given: Vec<_> = given.map(|(key, value)| json!({ "ParameterKey": key, "ParameterValue": value })).collect();
    let mut request = stack.properties.clone();
    request.retain(|key, _| key.starts_with("Template"));
    // Parameters that are unknown as a whole must not fall back on their defaults.
    if stack.properties.get("Parameters").is_none_or(Value::is_object) {
        request.insert("Parameters".into(), given.into());
    } else {
        request.clear();
    }
    request.into()
}

/// Makes of an application what SAM's transform will, unless its template is in a repository or not named outright.
fn as_nested(application: &mut Value) -> bool {
    let Value::Object(application) = application else { return false };
    let Some(Value::Object(properties)) = application.get_mut("Properties") else { return false };
    let Some(url) = properties.get("Location").filter(|it| it.is_string()).cloned() else { return false };
    properties.retain(|name, _| name == "Parameters");
    properties.insert("TemplateURL".into(), url);
    application.insert("Type".into(), NESTED.into());
    true
}

fn resolved_values(parameters: &[Value]) -> String {
    let values = parameters.iter().map(|it| (text(it, "ParameterKey"), text(it, "ResolvedValue")));
    hex::encode(Sha256::digest(format!("{:?}", BTreeMap::from_iter(values))))
}

fn calls_macro(map: &Params) -> bool {
    fn is_in(value: &Value) -> bool {
        value.as_object().is_some_and(calls_macro) || value.as_array().is_some_and(|items| items.iter().any(is_in))
    }
    map.contains_key("Fn::Transform") || map.values().any(is_in)
}

/// Whether a loop, or a resource in one, may bring in a template. A type that is worked out could be any.
fn nests(id: &str, written: &Value) -> bool {
    if !id.starts_with(LOOP) {
        return [NESTED, APPLICATION, ""].contains(&text(written, "Type"));
    }
    written.item(2).and_then(Value::as_object).is_none_or(|body| body.iter().any(|(id, written)| nests(id, written)))
}

fn within(path: &str, id: &str) -> String {
    if path.is_empty() { id.to_owned() } else { format!("{path}/{id}") }
}
