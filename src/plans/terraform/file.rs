//! The parts of `tofu show -json` that are read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::plans::conventions::CONVENTIONS;
use crate::value::{Map, Value};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct File {
    pub format_version: String,
    pub errored: bool,
    /// Only a plan has it. A state has neither this nor changes.
    pub configuration: Option<Configuration>,
    pub variables: BTreeMap<String, Variable>,
    pub resource_changes: Vec<Resource>,
    pub prior_state: State,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Variable {
    pub value: Value,
}

#[derive(Serialize, Deserialize)]
pub struct Resource {
    pub address: String,
    #[serde(default)]
    pub module_address: String,
    pub mode: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    #[serde(default)]
    pub index: Value,
    #[serde(default)]
    pub change: Change,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    pub actions: Vec<String>,
    pub before: Value,
    pub after: Value,
    pub after_unknown: Value,
    pub before_sensitive: Value,
    pub after_sensitive: Value,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub values: StateValues,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StateValues {
    pub root_module: StateModule,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StateModule {
    pub address: String,
    pub resources: Vec<StateResource>,
    pub child_modules: Vec<StateModule>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StateResource {
    pub mode: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    pub index: Value,
    pub values: Value,
    pub sensitive_values: Value,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Configuration {
    pub provider_config: BTreeMap<String, Provider>,
    pub root_module: Module,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Provider {
    pub expressions: Map,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Module {
    pub resources: Vec<Block>,
    pub module_calls: BTreeMap<String, ModuleCall>,
    pub outputs: BTreeMap<String, Output>,
    pub variables: BTreeMap<String, Declared>,
}

/// A resource as it is written. An expression has `references` or a `constant_value`, and a nested block is a list.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Block {
    pub address: String,
    pub provider_config_key: String,
    pub expressions: Value,
    pub for_each_expression: Value,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ModuleCall {
    pub expressions: Map,
    pub for_each_expression: Value,
    pub module: Module,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Output {
    pub expression: Value,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Declared {
    pub sensitive: bool,
}

pub const DATA: &str = "data";

impl File {
    #[must_use]
    pub fn slim(mut self) -> Self {
        fn keep_data(module: &mut StateModule) {
            module.resources.retain(|resource| resource.mode == DATA);
            module.child_modules.iter_mut().for_each(keep_data);
        }
        keep_data(&mut self.prior_state.values.root_module);
        for Change { before, before_sensitive, .. } in
            self.resource_changes.iter_mut().map(|it| &mut it.change).filter(|change| change.actions == ["no-op"])
        {
            (*before, *before_sensitive) = Default::default();
        }
        self
    }
}

impl Resource {
    /// As its module's configuration has it.
    pub fn block_address(&self) -> String {
        block_address(&self.mode, &self.kind, &self.name)
    }

    pub fn is_of_aws(&self) -> bool {
        self.kind.starts_with("aws_") || self.kind.starts_with("awscc_")
    }
}

pub fn block_address(mode: &str, kind: &str, name: &str) -> String {
    format!("{}{kind}.{name}", if mode == DATA { "data." } else { "" })
}

/// The paths of the files whose content a plan would upload. A text that is no Terraform plan has none.
pub fn local_files(text: &str) -> Vec<String> {
    let file: File = serde_json::from_str(text).unwrap_or_default();
    let changing = file.resource_changes.iter().filter(|resource| resource.change.actions != ["no-op"]);
    let paths = changing.flat_map(|resource| {
        let attributes = CONVENTIONS.files.get(&resource.kind).into_iter().flatten();
        attributes.filter_map(|attribute| Some(resource.change.after.get(attribute)?.as_str()?.to_owned()))
    });
    paths.collect()
}
