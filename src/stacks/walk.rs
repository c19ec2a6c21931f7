//! Compares a stack as it is with what a call would make of it, and then each of its nested stacks.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::guard::Guard;
use super::inspection::Effect;
use super::parse;
use super::report::Report;
use super::resolve::{self, Resource, Resources, UNKNOWN, text_of};
use super::source::{Deployed, Member, Source, list, text};
use super::types::TYPES;
use crate::facts::Reader;
use crate::wire::Params;

const NESTED: &str = "AWS::CloudFormation::Stack";
/// For one call. This also ends a template that nests itself.
const MAX_STACKS: usize = 50;

pub struct Walk<'a, R> {
    pub source: Source<'a, R>,
    pub guard: Option<&'a Guard>,
    /// The call only makes a change set, which runs macros and nothing else. The rest waits for its execution.
    pub preview: bool,
    pub stacks: usize,
    pub report: Report,
}

/// What a stack is to become.
pub enum Future {
    Gone,
    /// With `TemplateBody`, `TemplateURL` or `UsePreviousTemplate`, and `Parameters`, as in UpdateStack.
    Template(Value),
    ChangeSet {
        name: String,
        stack: Option<String>,
    },
}

/// A template with the values that it is deployed with.
struct Draft {
    template: String,
    stack_name: String,
    parameters: Vec<Value>,
}

/// A resource that changes, and the change set that says how if it is a nested stack.
type Planned = (String, Effect, Option<String>);

impl<R: Reader> Walk<'_, R> {
    /// `existing` names the stack, unless it is new.
    pub fn stack<'a>(&'a mut self, path: &'a str, existing: Option<&'a str>, future: Future) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            self.stacks += 1;
            if self.stacks > MAX_STACKS {
                self.report.gap(path, format!("the call reaches more than {MAX_STACKS} stacks"));
            } else if let Err(why) = self.compare(path, existing, future).await {
                self.report.gap(path, format!("the template cannot be read: {why}"));
            }
        })
    }

    async fn compare(&mut self, path: &str, existing: Option<&str>, future: Future) -> Result<(), String> {
        let set = match &future {
            Future::ChangeSet { name, stack } => Some(self.source.change_set(name, stack.as_deref()).await?),
            _ => None,
        };
        let deployed = match set.as_ref().map(|set| set.stack_id.as_str()).or(existing) {
            Some(stack) => self.source.deployed(stack).await?,
            None => None,
        };
        let (draft, listed) = match (set, &future) {
            (Some(set), _) => {
                let draft = Draft { template: set.template, stack_name: set.stack_name, parameters: set.parameters };
                (Some(draft), Some(set.changes))
            }
            (_, Future::Template(request)) => (Some(self.draft(request, deployed.as_ref()).await?), None),
            _ => (None, None),
        };
        let after = match draft {
            Some(draft) => self.examine(path, &draft).await?,
            None => Resources::new(),
        };
        let (before, members) = deployed.map(|it| (self.current(path, &it), it.members)).unwrap_or_default();
        let planned = match listed {
            Some(changes) => changes.iter().map(|change| self.listed(change)).collect(),
            None => differences(&before, &members, &after),
        };
        for (id, effect, change_set) in planned {
            let (inner, old, new) = (within(path, &id), before.get(&id), after.get(&id));
            let member = members.get(&id);
            let kind = new.map(|new| &new.kind).or(member.map(|member| &member.kind)).map_or("", String::as_str);
            if !self.preview {
                self.report.change(effect, &inner, kind, [old, new]);
                old.inspect(|old| self.report.reach(&inner, old, &before, &members));
                new.inspect(|new| self.report.reach(&inner, new, &after, &members));
            }
            if kind == NESTED {
                // A nested change set holds the template as it was then, whatever its URL gives now.
                let future = match (change_set, new.filter(|_| effect != Effect::Delete)) {
                    (_, None) => Future::Gone,
                    (Some(name), _) => Future::ChangeSet { name, stack: None },
                    (None, Some(new)) => Future::Template(nested_request(new)),
                };
                let existing = member.map(|member| member.physical_id.as_str()).filter(|id| !id.is_empty());
                self.stack(&inner, existing, future).await;
            }
        }
        Ok(())
    }

    async fn draft(&self, request: &Value, deployed: Option<&Deployed>) -> Result<Draft, String> {
        let reuses = request.get("UsePreviousTemplate") == Some(&Value::Bool(true));
        let template = match (request.get("TemplateBody"), request.get("TemplateURL"), reuses) {
            (Some(body), None, false) => text_of(body),
            (None, Some(url), false) => self.source.at_url(&text_of(url)).await?,
            (None, None, true) => deployed.ok_or("there is no previous template")?.template.clone(),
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
        Ok(Draft { template, stack_name, parameters: parameters.collect() })
    }

    /// The resources of a template that would be deployed, with their findings noted.
    async fn examine(&mut self, path: &str, draft: &Draft) -> Result<Resources, String> {
        let site = self.source.site;
        self.report.inspection.templates.insert(path.to_owned(), hex::encode(Sha256::digest(&draft.template)));
        let mut template = parse::template(&draft.template)?;
        let is_harmless = |name: &Value| self.preview && TYPES.aws_transforms.contains(&text_of(name));
        let transforms_harmless = template.get("Transform").is_none_or(|transform| match transform {
            Value::Array(names) => names.iter().all(is_harmless),
            name => is_harmless(name),
        });
        if !transforms_harmless || template.values().any(calls_macro) {
            self.report.gap(path, "the template uses a macro or AWS::Include, which can turn it into anything");
        }
        if self.preview && template.contains_key("Transform") {
            self.set_loops_aside(path, &mut template);
        }
        let resources = resolve::resources(&template, site, &draft.stack_name, Some(&draft.parameters))?;
        if !self.preview {
            let blind = resolve::resources(&template, site, &draft.stack_name, None).unwrap_or_default();
            for (id, resource) in &resources {
                self.report.check(&within(path, id), resource, blind.get(id), site.account);
            }
            if let Some(guard) = self.guard {
                guard.check(template, &resources).await.into_iter().for_each(|it| self.report.find(path, it));
            }
        }
        Ok(resources)
    }

    /// AWS's transforms are left to the change set, unless they could bring in a template that has macros of its own.
    fn set_loops_aside(&mut self, path: &str, template: &mut Params) {
        let Some(Value::Object(resources)) = template.get_mut("Resources") else { return };
        resources.retain(|id, resource| {
            let is_loop = id.starts_with("Fn::ForEach::");
            let nests = is_loop && resource.to_string().contains(NESTED);
            if nests || text(resource, "Type") == "AWS::Serverless::Application" {
                self.report.gap(&within(path, id), "a transform brings in another template");
            }
            !is_loop
        });
    }

    fn current(&mut self, path: &str, deployed: &Deployed) -> Resources {
        let resolved = parse::template(&deployed.template).and_then(|template| {
            resolve::resources(&template, self.source.site, &deployed.name, Some(&deployed.parameters))
        });
        if let (Err(why), false) = (&resolved, self.preview) {
            self.report.gap(path, format!("the stack's present template cannot be read: {why}"));
        }
        resolved.unwrap_or_default()
    }

    fn listed(&mut self, change: &Value) -> Planned {
        let effect = match (text(change, "Action"), text(change, "Replacement")) {
            ("Add", _) => Effect::Add,
            ("Import", _) => Effect::Import,
            ("Remove", _) => Effect::Delete,
            ("Modify", "False") => Effect::Change,
            ("Modify", "True") => Effect::Replace,
            _ => Effect::ChangeOrReplace,
        };
        self.report.retags |= effect != Effect::Add && list(change, "Scope").contains(&"Tags".into());
        let nested = Some(text(change, "ChangeSetId").to_owned()).filter(|id| !id.is_empty());
        (text(change, "LogicalResourceId").to_owned(), effect, nested)
    }
}

/// Without a change set. An unknown value may differ from the last, and so may the template behind a URL.
fn differences(before: &Resources, members: &BTreeMap<String, Member>, after: &Resources) -> Vec<Planned> {
    let may_differ = |new: &Resource| Value::from(new.properties.clone()).to_string().contains(UNKNOWN);
    let ids: BTreeSet<_> = members.keys().chain(after.keys()).collect();
    let plan = |id: &String| {
        let effect = match after.get(id) {
            None => Effect::Delete,
            Some(_) if !members.contains_key(id) => Effect::Add,
            Some(new) if new.kind == NESTED => Effect::Change,
            Some(new) if before.get(id) != Some(new) || may_differ(new) => Effect::ChangeOrReplace,
            Some(_) => return None,
        };
        Some((id.clone(), effect, None))
    };
    ids.into_iter().filter_map(plan).collect()
}

fn nested_request(stack: &Resource) -> Value {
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

fn calls_macro(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(calls_macro),
        Value::Object(map) => map.contains_key("Fn::Transform") || map.values().any(calls_macro),
        _ => false,
    }
}

fn within(path: &str, id: &str) -> String {
    if path.is_empty() { id.to_owned() } else { format!("{path}/{id}") }
}
