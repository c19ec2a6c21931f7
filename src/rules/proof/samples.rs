//! Calls and values that a person recognises, from `catalog/samples.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::catalog::Op;
use crate::findings::Risk;
use crate::rules::offline::examples::{ACCOUNT, REGION};
use crate::value::Value;
use crate::wire::{Call, Params};

/// A test shows that the file parses.
static SAMPLES: LazyLock<Samples> =
    LazyLock::new(|| toml::from_str(include_str!("../../../catalog/samples.toml")).unwrap_or_default());

/// What stands for any text.
pub const ANY: &str = "example";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Samples {
    operations: Vec<String>,
    params: BTreeMap<String, Params>,
    members: BTreeMap<String, String>,
    usual: BTreeMap<String, Vec<String>>,
    findings: BTreeMap<Risk, Vec<Value>>,
    production: Vec<(String, String)>,
    dry_runs: Vec<Value>,
}

pub fn call(op: Op, params: Params) -> Call {
    Call { op, region: REGION.to_owned(), params, unknown: Vec::new(), payload: None }
}

pub fn operations() -> impl Iterator<Item = &'static str> {
    SAMPLES.operations.iter().map(String::as_str)
}

/// Lower for the better known.
pub fn rank(id: &str) -> usize {
    operations().position(|known| known == id).unwrap_or(usize::MAX)
}

pub fn params(op: Op) -> Params {
    SAMPLES.params.get(op.id()).cloned().unwrap_or_default()
}

/// For a string with this name.
pub fn member(name: &str) -> String {
    let name = name.to_lowercase();
    let known = SAMPLES.members.iter().filter(|(ending, _)| name.ends_with(&ending.to_lowercase()));
    known.max_by_key(|(ending, _)| ending.len()).map_or(ANY, |(_, value)| value).to_owned()
}

/// For an attribute with this name.
pub fn usual(name: &str) -> Vec<String> {
    SAMPLES.usual.get(name).cloned().unwrap_or_else(|| vec![ANY.to_owned(), "other".to_owned()])
}

/// Values that give the finding, in the right parameter.
pub fn values_with(risk: Risk) -> &'static [Value] {
    SAMPLES.findings.get(&risk).map_or(&[], Vec::as_slice)
}

/// Values that make a call a dry run, in the right parameter.
pub fn dry_runs() -> &'static [Value] {
    &SAMPLES.dry_runs
}

/// Tags that put a resource in production.
pub fn production() -> &'static [(String, String)] {
    &SAMPLES.production
}

/// Text that matches a pattern, which is given as the pieces between its wildcards.
pub fn filled(pieces: &[String]) -> String {
    let mut pieces = pieces.iter();
    let first = pieces.next().cloned().unwrap_or_default();
    pieces.fold(first, |start, piece| {
        let field = start.starts_with("arn:").then(|| start.matches(':').count()).filter(|_| start.ends_with(':'));
        let filler = match field {
            Some(1) => "aws",
            Some(3) => REGION,
            Some(4) => ACCOUNT,
            _ if start.is_empty() || start.ends_with(|it: char| !it.is_alphanumeric()) => ANY,
            _ => "",
        };
        let joint = if start.is_empty() && piece.starts_with(char::is_alphanumeric) { "-" } else { "" };
        format!("{start}{filler}{joint}{piece}")
    })
}
