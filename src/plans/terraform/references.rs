//! What a value that is not known yet refers to, through modules, variables and data sources.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use super::attributes::Attribute;
use super::expressions::{Written, all_references, is_picked, module_path, pieces, resource_in};
use super::file::{Block, DATA, File, Module, ModuleCall, Resource, StateModule, block_address};
use super::policy;
use crate::plans::conventions::CONVENTIONS;
use crate::plans::plan::PlanError;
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

    pub fn after(&mut self, resource: &'a Resource) -> Attribute {
        let block = self.block(resource);
        let place = Place {
            module: &resource.module_address,
            for_each: block.map_or(&Value::Null, |it| &it.for_each_expression),
        };
        let expressions = Vec::from_iter(block.map(|block| &block.expressions));
        self.merge(place, &resource.change.after, &resource.change.after_unknown, Written::Blocks(expressions))
    }

    fn merge(&mut self, place: Place<'a>, value: &Value, unknown: &Value, written: Written<'a>) -> Attribute {
        match (value, unknown) {
            (_, Value::Bool(true)) => self.unknown(place, &written),
            (Value::Array(items), _) => Attribute::List(Vec::from_iter(items.iter().enumerate().map(|(at, item)| {
                self.merge(place, item, unknown.item(at).unwrap_or(&Value::Null), written.item(item))
            }))),
            (Value::Object(map), _) => {
                let keys: IndexSet<_> =
                    map.keys().chain(unknown.as_object().into_iter().flat_map(|it| it.keys())).collect();
                Attribute::Block(
                    keys.into_iter()
                        .map(|key| {
                            let [value, unknown] = [value, unknown].map(|it| it.get(key).unwrap_or(&Value::Null));
                            (key.clone(), self.merge(place, value, unknown, written.member(key)))
                        })
                        .collect(),
                )
            }
            _ => Attribute::known(value),
        }
    }

    fn unknown(&mut self, place: Place<'a>, written: &Written<'a>) -> Attribute {
        let (references, is_sure) = match written {
            Written::Nowhere => return Attribute::Computed,
            Written::Dynamic => (vec!["local"], false),
            Written::Within(references) => (references.clone(), false),
            Written::As(references) => (references.clone(), true),
            Written::Blocks(blocks) => (blocks.iter().flat_map(|block| all_references(block)).collect(), true),
        };
        if let Some(document) = self.policy(place, &references) {
            return document;
        }
        // `each` means something else in each block.
        let key = (place.module, references.iter().copied().chain(all_references(place.for_each)).collect());
        let at = self.found.get(&key).copied().unwrap_or_else(|| {
            let unknown = self.follow(references.iter().map(|reference| (place, *reference, None)).collect());
            let is_unknown = unknown.is_untraced || !(unknown.steps.is_empty() && unknown.outside.is_empty());
            let at = is_unknown.then(|| self.unknowns.insert_full(unknown).0);
            self.found.insert(key, at);
            at
        });
        at.map_or(Attribute::Computed, |at| Attribute::Unknown { at, is_sure })
    }

    /// The document, if all that is referred to is one policy document that will be put together later.
    fn policy(&mut self, place: Place<'a>, references: &[&'a str]) -> Option<Attribute> {
        let ([reference], true) = (references, self.depth < MAX_DEPTH && self.work < MAX_WORK) else { return None };
        let (address, index, _) = resource_in(reference).filter(|_| reference.starts_with(policy::ADDRESS))?;
        let instances = self.instances.get(&(place.module, address))?.iter().filter(|it| is_picked(it.index, index));
        let sources: Vec<_> = instances.map(|instance| instance.resource).collect::<Option<_>>()?;
        self.depth += 1;
        self.work += sources.iter().map(|it| it.change.after.heap_bytes() / 64 + 1).sum::<usize>();
        let documents: Option<Vec<_>> = sources.into_iter().map(|it| policy::document(&self.after(it))).collect();
        self.depth -= 1;
        // The plan does not say which of several instances is meant.
        Some(Attribute::Document(documents.filter(|it| it.len() == 1)?.pop()?))
    }

    fn follow(&mut self, mut leads: Vec<Lead<'a>>) -> Unknown {
        let (mut unknown, mut seen) = (Unknown::default(), HashSet::new());
        while let Some((place, reference, attribute)) = leads.pop().filter(|_| self.work <= MAX_WORK) {
            self.work += 1;
            if !seen.insert((place.module, std::ptr::from_ref(place.for_each), reference, attribute)) {
                continue;
            }
            let mut go = |place, expression: &'a Value, attribute| {
                leads.extend(all_references(expression).into_iter().map(|reference| (place, reference, attribute)));
            };
            match pieces(reference).as_slice() {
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
                        if let Some((block, expression)) = self.add(instance, own.or(attribute), &mut unknown) {
                            go(Place { for_each: &block.for_each_expression, ..place }, expression, None);
                        }
                    }
                    self.work += count;
                }
            }
        }
        unknown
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
        Some((block?, block?.expressions.get(attribute?)?))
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
