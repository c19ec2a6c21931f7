//! Strict validation of one rule, against a schema of only the actions and parameters that it names.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};

use cedar_policy::{Policy, PolicyId, PolicySet, Schema, ValidationError, ValidationMode, Validator};
use serde_json::{Map, Value, json};

use super::action_name::ActionName;
use super::error::Fault;
use super::inputs::Input;
use super::params::{self, ParamPaths};
use super::rule::Rule;
use crate::catalog::{self, Class, Op, Shape};
use crate::wire;

/// By schema, since rules of one pattern share one.
#[derive(Default)]
pub struct Validators(HashMap<String, Validator>);

impl Validators {
    pub fn check(&mut self, rule: &Rule, policy: &Policy) -> Result<Vec<ValidationError>, Fault> {
        let tested = rule.inputs.iter().filter_map(|input| match input {
            Input::Action(named) => Some(named),
            _ => None,
        });
        let selectors: BTreeSet<_> = rule.actions.iter().chain(tested).collect();
        let ops = selectors.iter().map(|named| operations(named)).collect::<Result<Vec<_>, _>>()?.concat();
        ops.iter().try_for_each(|op| check_alias(*op, &selectors))?;
        rule.inputs.iter().try_for_each(|input| check_param(input, &ops))?;

        let fault = |error: &dyn std::error::Error| Fault::new("", error.to_string());
        let schema = schema(rule, &selectors, &ops);
        let validator = match self.0.entry(schema.to_string()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Validator::new(Schema::from_json_value(schema).map_err(|e| fault(&e))?)),
        };
        let policies =
            PolicySet::from_policies([policy.new_id(PolicyId::new(&rule.id))]).map_err(|error| fault(&error))?;
        Ok(validator.validate(&policies, ValidationMode::Strict).validation_errors().cloned().collect())
    }
}

/// The types of `principal`, `resource` and `context` for one operation, as far as the rule reads them.
pub fn variables(rule: &Rule, op: Op) -> Value {
    let schema = schema(rule, &[&ActionName::Operation(op.id().to_owned())].into(), &[op]);
    json!({
        "principal": schema.pointer("//entityTypes/Agent/shape"),
        "resource": schema.pointer("//entityTypes/Resource/shape"),
        "context": schema.pointer(&format!("//actions/{}/appliesTo/context", op.id())),
    })
}

/// Whether the parameter has members, of which a rule set sees those that its rules read.
pub fn is_record(op: Op, path: &[String]) -> bool {
    matches!(params::shape_at(op, path), Some(Shape::Structure(_) | Shape::Map { .. }))
}

fn operations(named: &ActionName) -> Result<Vec<Op>, Fault> {
    let name = named.name();
    let unknown = |hint: String| Fault::new(name.clone(), format!("unknown action `{name}`; {hint}"));
    let service = |service: &str| {
        catalog::service(service).ok_or_else(|| unknown(format!("botocore has no service named `{service}`")))
    };
    match named {
        ActionName::Class(_) | ActionName::Change => Ok(Vec::new()),
        ActionName::Service(name) => Ok(service(name)?.ops().collect()),
        ActionName::Operation(id) => {
            let (name, operation) = id.split_once(':').unwrap_or_default();
            let service = service(name)?;
            service.operation(operation).map(|op| vec![op]).ok_or_else(|| {
                unknown(match service.ops().find(|op| op.id().eq_ignore_ascii_case(id)) {
                    Some(op) => format!("it is spelt `{}`", op.id()),
                    None if operation.contains('*') => format!("the only wildcard is `{name}:*`"),
                    None => format!("{name} has no such operation"),
                })
            })
        }
    }
}

/// A call arrives under one name only, so a rule that gives just the other would never match.
fn check_alias(op: Op, selectors: &BTreeSet<&ActionName>) -> Result<(), Fault> {
    let Some(canonical) = wire::alias_of(op) else { return Ok(()) };
    let names = [ActionName::Operation(canonical.id().to_owned()), ActionName::Service(canonical.service.name.clone())];
    if names.iter().any(|name| selectors.contains(name)) {
        return Ok(());
    }
    let message = format!("AWS cannot tell {op:?} from {canonical:?}, and calls arrive as the second; name that too");
    Err(Fault::new(format!("{}:", op.service.name), message))
}

/// Cedar accepts `has` with any name, so a misspelt parameter would quietly switch a forbid off.
fn check_param(input: &Input, ops: &[Op]) -> Result<(), Fault> {
    let Some(path) = input.param_path() else { return Ok(()) };
    let having: Vec<_> = ops.iter().filter(|op| params::shape_at(**op, path).is_some()).collect();
    let name = path.join(".");
    let problem = match (ops, input) {
        ([], _) => "a rule that reads `context.params` must name its operations or their service".to_owned(),
        ([op], _) if having.is_empty() => format!("{} has no parameter `{name}`", op.id()),
        _ if having.is_empty() => format!("none of this rule's operations has a parameter `{name}`"),
        (_, Input::Param(_)) if having.iter().all(|op| is_record(**op, path)) => {
            format!("`{name}` has members; test one of them")
        }
        _ => return Ok(()),
    };
    Err(Fault::new(path.last().cloned().unwrap_or_default(), problem))
}

fn schema(rule: &Rule, selectors: &BTreeSet<&ActionName>, ops: &[Op]) -> Value {
    let mut actions = Map::new();
    actions.insert("change".into(), json!({}));
    for class in Class::ALL {
        actions.insert(class.name().into(), json!({ "memberOf": parents(class.is_change().then_some("change")) }));
    }
    let services: Vec<_> =
        selectors.iter().filter(|named| matches!(named, ActionName::Service(_))).map(|it| it.name()).collect();
    actions.extend(services.iter().map(|service| (service.clone(), json!({}))));

    // A payload can add any class, and a source is judged as a read.
    let classes = Class::ALL.map(Class::name);
    let wanted = ParamPaths::of(&rule.inputs);
    let mut seen = HashSet::new();
    for op in ops {
        let params = wanted.schema(*op);
        let service = format!("{}:*", op.service.name);
        // Of a whole service, one operation stands for all whose parameters have the same types.
        if selectors.contains(&ActionName::Operation(op.id().into()))
            || seen.insert((service.clone(), params.to_string()))
        {
            let service = services.contains(&service).then_some(service.as_str());
            actions.insert(op.id().into(), action(classes.into_iter().chain(service), &params));
        }
    }
    // These stand for the operations that the rule does not name.
    let no_params = record(Map::new());
    if rule.inputs.iter().any(|input| matches!(input, Input::Action(_))) {
        actions.extend(classes.map(|class| (format!("another {class} operation"), action([class], &no_params))));
    } else {
        actions.insert("another operation".into(), action(classes, &no_params));
    }

    let text = json!({ "type": "String" });
    let since = record(rule.inputs.iter().filter_map(history_attribute).collect());
    let agent = json!({ "type": "Record", "attributes": { "name": text, "since": since } });
    let flag = json!({ "type": "Boolean" });
    let attributes = json!({
        "arn": text, "type": text, "name": text, "createdBy": text, "since": since,
        "new": flag, "production": flag, "protected": flag,
    });
    let resource = json!({ "type": "Record", "attributes": attributes });
    let entity_types = json!({ "Agent": { "shape": agent }, "Resource": { "shape": resource, "tags": text } });
    json!({ "": { "entityTypes": entity_types, "actions": actions } })
}

fn action<'a>(groups: impl IntoIterator<Item = &'a str>, params: &Value) -> Value {
    let text = json!({ "type": "String" });
    let set = json!({ "type": "Set", "element": text });
    let attributes = json!({
        "account": text, "accountName": text, "region": text, "findings": set, "params": params,
        "cost": { "type": "Long" }, "adds": set, "changes": set, "deletes": set, "prepares": text,
        "reversible": { "type": "Boolean" },
    });
    let context = json!({ "type": "Record", "attributes": attributes });
    json!({
        "memberOf": parents(groups),
        "appliesTo": { "principalTypes": ["Agent"], "resourceTypes": ["Resource"], "context": context },
    })
}

fn parents<'a>(names: impl IntoIterator<Item = &'a str>) -> Value {
    names.into_iter().map(|name| json!({ "id": name })).collect()
}

fn record(attributes: Map<String, Value>) -> Value {
    json!({ "type": "Record", "attributes": attributes })
}

fn history_attribute(input: &Input) -> Option<(String, Value)> {
    let (Input::AgentHistory(rule) | Input::TargetHistory(rule)) = input else { return None };
    Some((rule.clone(), json!({ "type": "Extension", "name": "duration", "required": false })))
}
