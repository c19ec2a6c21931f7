//! What a value that is not known yet refers to, through modules, variables and data sources.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::attributes::Attribute;
use super::expressions::{Written, all_references, is_picked, module_path, pieces, resource_in};
use super::file::{Block, DATA, File, Module, ModuleCall, Resource, StateModule, block_address};
use super::policy;
use crate::plans::conventions::CONVENTIONS;
use crate::plans::plan::PlanError;
use crate::plans::planned::Planned;
use crate::plans::unknown::Unknown;
use crate::value::Value;

pub struct References<'a> {
    file: &'a File,
    root: &'a Module,
    /// By the names of their modules and their address, joined by dots.
    blocks: HashMap<String, &'a Block>,
    /// By the address of their module's instance and their block's.
    instances: HashMap<(&'a str, String), Vec<Instance<'a>>>,
    /// The instances of modules, by their parent's address and their name.
    modules: HashMap<(&'a str, &'a str), IndexSet<&'a str>>,
    unknowns: IndexSet<Unknown>,
    found: HashMap<(&'a str, Vec<&'a str>), Option<usize>>,
    /// How many references have been followed.
    work: usize,
    depth: usize,
}

#[derive(Clone, Copy)]
struct Instance<'a> {
    index: &'a Value,
    values: &'a Value,
    resource: Option<&'a Resource>,
    step: Option<usize>,
}

/// Where an expression is written.
#[derive(Clone, Copy)]
struct Place<'a> {
    module: &'a str,
    for_each: &'a Value,
}

/// What references lead to, short of the policy documents that they end at.
type Found<'a> = (Unknown, Vec<Instance<'a>>);

/// A reference that is still to be followed, and the attribute that is taken of whatever it leads to.
type Lead<'a> = (Place<'a>, &'a str, Option<&'a str>);

/// Real plans need a few for each resource.
const MAX_WORK: usize = 2_000_000;
/// Of policy documents that are made of one another.
const MAX_DEPTH: usize = 4;
const MAX_KNOWN: usize = 100;
const MAX_KNOWN_BYTES: usize = 2048;

impl<'a> References<'a> {
    /// `step_of` gives the step that makes or changes the resource at a position in the file.
    pub fn new(file: &'a File, root: &'a Module, step_of: impl Fn(usize) -> Option<usize>) -> Self {
        let (blocks, instances, modules, found) = Default::default();
        let mut own =
            Self { file, root, blocks, instances, modules, unknowns: IndexSet::new(), found, work: 0, depth: 0 };
        own.add_blocks(root, "");
        for (at, resource) in file.resource_changes.iter().enumerate().filter(|(_, it)| !it.change.after.is_null()) {
            let instance = Instance {
                index: &resource.index,
                values: &resource.change.after,
                resource: Some(resource),
                step: step_of(at),
            };
            own.add_instance(&resource.module_address, resource.block_address(), instance);
        }
        own.add_data(&file.prior_state.values.root_module);
        own
    }

    pub fn into_unknowns(self) -> Result<Vec<Unknown>, PlanError> {
        match self.work {
            ..=MAX_WORK => Ok(self.unknowns.into_iter().collect()),
            _ => Err(PlanError(format!("its values refer to one another more than the limit of {MAX_WORK} times"))),
        }
    }

    pub fn block(&self, resource: &Resource) -> Option<&'a Block> {
        let names = module_path(&resource.module_address).into_iter().map(|(name, _)| format!("{name}."));
        self.blocks.get(&names.chain([resource.block_address()]).collect::<String>()).copied()
    }

    /// The ids of a step's own resource.
    pub fn own(&mut self, step: usize) -> usize {
        self.unknowns.insert_full(Unknown { steps: [(step, Some("id".to_owned()))].into(), ..Unknown::default() }).0
    }

    /// The id of what a step takes over: this attribute of the steps that the unknown `at` refers to.
    pub fn adopted(&mut self, step: usize, at: usize, attribute: &str) -> usize {
        let mut unknown = self.unknowns.get_index(at).cloned().unwrap_or_default();
        let given = unknown.steps.into_iter().map(|(step, _)| (step, attribute));
        unknown.steps = given.chain([(step, "id")]).map(|(step, name)| (step, Some(name.to_owned()))).collect();
        self.unknowns.insert_full(unknown).0
    }

    pub fn after(&mut self, resource: &'a Resource) -> Attribute {
        let (place, written) = self.source(resource);
        self.merge((place, ""), &resource.change.after, &resource.change.after_unknown, written)
    }

    fn source(&self, resource: &'a Resource) -> (Place<'a>, Written<'a>) {
        let block = self.block(resource);
        let for_each = block.map_or(&Value::Null, |it| &it.for_each_expression);
        let written = Written::Blocks(Vec::from_iter(block.map(|block| &block.expressions)));
        (Place { module: &resource.module_address, for_each }, written)
    }

    /// `name` is that of the attribute.
    fn merge(
        &mut self,
        (place, name): (Place<'a>, &str),
        value: &Value,
        unknown: &Value,
        written: Written<'a>,
    ) -> Attribute {
        match (value, unknown) {
            (_, Value::Bool(true)) => self.unknown(place, name, &written),
            (Value::Array(items), _) => Attribute::List(Vec::from_iter(items.iter().enumerate().map(|(at, item)| {
                self.merge((place, name), item, unknown.item(at).unwrap_or(&Value::Null), written.item(item))
            }))),
            (Value::Object(map), _) => {
                let keys: IndexSet<_> =
                    map.keys().chain(unknown.as_object().into_iter().flat_map(|it| it.keys())).collect();
                Attribute::Block(
                    keys.into_iter()
                        .map(|key| {
                            let [value, unknown] = [value, unknown].map(|it| it.get(key).unwrap_or(&Value::Null));
                            (key.clone(), self.merge((place, key), value, unknown, written.member(key)))
                        })
                        .collect(),
                )
            }
            _ => Attribute::known(value),
        }
    }

    fn unknown(&mut self, place: Place<'a>, name: &str, written: &Written<'a>) -> Attribute {
        let Some((references, is_sure)) = written.references() else { return Attribute::Computed };
        if CONVENTIONS.policies.is_match(name)
            && let Some(document) = self.only_policy(place, &references)
        {
            return Attribute::Document(document);
        }
        // `each` means something else in each block.
        let key = (place.module, references.iter().copied().chain(all_references(place.for_each)).collect());
        let at = self.found.get(&key).copied().unwrap_or_else(|| {
            let (unknown, _) = self.follow(place, &references, false);
            let is_unknown = unknown.is_untraced || !(unknown.steps.is_empty() && unknown.outside.is_empty());
            let at = is_unknown.then(|| self.unknowns.insert_full(unknown).0);
            self.found.insert(key, at);
            at
        });
        at.map_or(Attribute::Computed, |at| Attribute::Unknown { at, is_sure })
    }

    /// The policy documents that references lead to, if they lead to nothing else that is known to be unknown.
    fn policies(&mut self, place: Place<'a>, references: &[&'a str]) -> Option<Vec<Instance<'a>>> {
        let (rest, documents) = self.follow(place, references, true);
        (rest.steps.is_empty() && rest.outside.is_empty()).then_some(documents)
    }

    /// Of several that will be put together later, the plan does not say which is meant.
    fn only_policy(&mut self, place: Place<'a>, references: &[&'a str]) -> Option<Planned> {
        let later = Vec::from_iter(self.policies(place, references)?.iter().filter_map(|it| it.resource));
        let [only] = later[..] else { return None };
        self.policy(only)
    }

    fn policy(&mut self, data: &'a Resource) -> Option<Planned> {
        self.work += data.change.after.heap_bytes() / 64 + 1;
        (self.depth < MAX_DEPTH && self.work < MAX_WORK).then_some(())?;
        self.depth += 1;
        let values = self.after(data);
        let merged = policy::MERGED.map(|name| self.merged(data, name, values.get(name)));
        self.depth -= 1;
        let [sources, overrides] = merged;
        policy::document(&values, sources?, overrides?)
    }

    /// The documents in a list of those that a policy document takes statements from.
    fn merged(&mut self, data: &'a Resource, name: &str, list: &Attribute) -> Option<Vec<Planned>> {
        let mut documents = Vec::from_iter(list.items().iter().filter_map(Attribute::text).map(policy::known));
        if data.change.after_unknown.get(name).is_some_and(has_unknown) {
            let (place, written) = self.source(data);
            let found = self.policies(place, &written.member(name).references()?.0)?;
            found.iter().find(|it| it.resource.is_some())?;
            for Instance { resource, values, .. } in found {
                match resource {
                    Some(later) => documents.push(self.policy(later)),
                    // A list of known length has given its known items already.
                    None if matches!(list, Attribute::List(_)) => {}
                    None => {
                        self.work += values.heap_bytes() / 64;
                        (self.work < MAX_WORK).then_some(())?;
                        documents.push(policy::known(values.get("json")?.as_str()?));
                    }
                }
            }
        }
        documents.into_iter().collect()
    }

    fn follow(&mut self, place: Place<'a>, references: &[&'a str], ends_at_policies: bool) -> Found<'a> {
        let mut leads: Vec<Lead<'a>> = references.iter().map(|reference| (place, *reference, None)).collect();
        let (mut unknown, mut policies, mut seen) = (Unknown::default(), IndexMap::new(), HashSet::new());
        while let Some((place, reference, attribute)) = leads.pop().filter(|_| self.work <= MAX_WORK) {
            self.work += 1;
            if !seen.insert((place.module, std::ptr::from_ref(place.for_each), reference, attribute)) {
                continue;
            }
            let mut go = |place, expression: &'a Value, attribute| {
                leads.extend(all_references(expression).into_iter().map(|reference| (place, reference, attribute)));
            };
            match pieces(reference).as_slice() {
                [("local", _), (name, _)] if CONVENTIONS.tests.is_match(name) => {}
                [("local" | "self", _), ..] => unknown.is_untraced = true,
                [("each", _), ("value", _), rest @ ..] => {
                    go(
                        Place { for_each: &Value::Null, ..place },
                        place.for_each,
                        rest.first().map(|it| it.0).or(attribute),
                    );
                }
                [("each" | "count" | "path" | "terraform" | "tofu", _), ..] => {}
                [("var", _), (name, _), ..] => match self.call_of(place.module) {
                    Some((parent, call)) => {
                        let expression = call.expressions.get(name).unwrap_or(&Value::Null);
                        add_known(expression.get("constant_value").unwrap_or(&Value::Null), &mut unknown);
                        go(Place { module: parent, for_each: &call.for_each_expression }, expression, attribute);
                    }
                    None => {
                        self.file.variables.get(*name).into_iter().for_each(|it| add_known(&it.value, &mut unknown))
                    }
                },
                [("module", _), (name, index), rest @ ..] => {
                    let is_meant = |address: &&&str| index.is_none_or(|index| address.ends_with(&format!("[{index}]")));
                    for module in self.modules.get(&(place.module, name)).into_iter().flatten().filter(is_meant) {
                        let outputs = self.call_of(module).into_iter().flat_map(|(_, call)| &call.module.outputs);
                        for (_, output) in outputs.filter(|(own, _)| rest.first().is_none_or(|(name, _)| name == own)) {
                            go(Place { module, for_each: &Value::Null }, &output.expression, attribute);
                        }
                    }
                }
                _ => {
                    let Some((address, index, own)) = resource_in(reference) else { continue };
                    let instances = self.instances.get(&(place.module, address)).into_iter().flatten();
                    let mut count = 0;
                    for instance in instances.filter(|it| is_picked(it.index, index)) {
                        count += 1;
                        if ends_at_policies && reference.starts_with(policy::ADDRESS) {
                            policies.insert(std::ptr::from_ref(instance.values), *instance);
                        } else if let Some((block, expression)) = self.add(instance, own.or(attribute), &mut unknown) {
                            go(Place { for_each: &block.for_each_expression, ..place }, expression, None);
                        }
                    }
                    self.work += count;
                }
            }
        }
        (unknown, policies.into_values().collect())
    }

    /// Adds one instance's attribute, and returns the expression that this is itself set by.
    fn add(
        &self,
        instance: &Instance<'a>,
        attribute: Option<&str>,
        unknown: &mut Unknown,
    ) -> Option<(&'a Block, &'a Value)> {
        let names =
            attribute.map_or_else(|| CONVENTIONS.ids.values().flatten().map(String::as_str).collect(), |it| vec![it]);
        names.iter().filter_map(|name| instance.values.get(name)).for_each(|value| add_known(value, unknown));
        let resource = instance.resource?;
        let unknowns = &resource.change.after_unknown;
        if !attribute.map_or(Some(unknowns), |name| unknowns.get(name)).is_some_and(has_unknown) {
            return None;
        }
        let block = self.block(resource);
        if resource.mode == DATA {
            return block.map(|block| (block, &block.expressions));
        }
        match instance.step {
            Some(step) => drop(unknown.steps.insert((step, attribute.map(str::to_owned)))),
            None => drop(unknown.outside.insert(resource.address.clone())),
        }
        // A step learns its own name from its call, however that was put together.
        let is_learnt =
            instance.step.is_some() && CONVENTIONS.ids.values().flatten().any(|it| Some(&**it) == attribute);
        Some((block?, block?.expressions.get(attribute?)?)).filter(|_| !is_learnt)
    }

    /// The parent of a module's instance, and the call there that makes it.
    fn call_of(&self, module: &'a str) -> Option<(&'a str, &'a ModuleCall)> {
        let (mut calls, mut found) = (&self.root.module_calls, None);
        for (name, parent) in module_path(module) {
            let call = calls.get(name)?;
            (calls, found) = (&call.module.module_calls, Some((parent, call)));
        }
        found
    }

    fn add_blocks(&mut self, module: &'a Module, names: &str) {
        self.blocks.extend(module.resources.iter().map(|block| (format!("{names}{}", block.address), block)));
        module.module_calls.iter().for_each(|(name, call)| self.add_blocks(&call.module, &format!("{names}{name}.")));
    }

    fn add_data(&mut self, module: &'a StateModule) {
        for data in module.resources.iter().filter(|it| it.mode == DATA) {
            let instance = Instance { index: &data.index, values: &data.values, resource: None, step: None };
            let address = block_address(DATA, &data.kind, &data.name);
            // The state still has the last reading of one that will be read again.
            let others = self.instances.get(&(&*module.address, address.clone()));
            if others.and_then(|it| it.first()).is_none_or(|first| first.resource.is_none()) {
                self.add_instance(&module.address, address, instance);
            }
        }
        module.child_modules.iter().for_each(|child| self.add_data(child));
    }

    fn add_instance(&mut self, module: &'a str, address: String, instance: Instance<'a>) {
        self.instances.entry((module, address)).or_default().push(instance);
        let mut own = module;
        for (name, parent) in module_path(module).into_iter().rev() {
            self.modules.entry((parent, name)).or_default().insert(own);
            own = parent;
        }
    }
}

fn has_unknown(marks: &Value) -> bool {
    match marks {
        Value::Array(items) => items.iter().any(has_unknown),
        Value::Object(map) => map.values().any(has_unknown),
        mark => mark.as_bool() == Some(true),
    }
}

/// Only texts that name a resource matter, and a card lists them all.
fn add_known(value: &Value, unknown: &mut Unknown) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| add_known(item, unknown)),
        Value::Object(map) => map.values().for_each(|item| add_known(item, unknown)),
        Value::String(text) => {
            let named = CONVENTIONS.mentions.resource.matches_in(text).filter(|it| it.len() <= MAX_KNOWN_BYTES);
            unknown.known.extend(named.take(MAX_KNOWN.saturating_sub(unknown.known.len())).map(str::to_owned));
        }
        _ => {}
    }
}
