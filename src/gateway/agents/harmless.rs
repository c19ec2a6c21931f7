//! Calls that can do less than their operation's classes say. `catalog/harmless.toml` explains each field.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::proposal::Proposal;
use crate::action::repeats;
use crate::catalog::{Class, Classes, Op, Path};
use crate::recipes::{ParamTest, ReadError, Reader};
use crate::store::Store;
use crate::value::Value;
use crate::wire::{Call, Params};

#[expect(clippy::expect_used, reason = "the file is built in, and a test reads it")]
static FILE: LazyLock<File> =
    LazyLock::new(|| toml::from_str(include_str!("../../../catalog/harmless.toml")).expect("harmless.toml is valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    dry_runs: HashMap<String, ParamTest>,
    calls: Vec<Harmless>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Harmless {
    operation: String,
    #[serde(default)]
    when: Vec<ParamTest>,
    is: Class,
    reads: Vec<Read>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Read {
    call: String,
    arguments: Vec<String>,
    #[serde(default)]
    with: Params,
    #[serde(default)]
    absent: Vec<String>,
    #[serde(default)]
    finds: Vec<ParamTest>,
    #[serde(default)]
    lacks: Vec<Path>,
    draft: Option<String>,
}

/// Whether AWS would only check the call. A member that the catalog does not know might say otherwise.
pub fn is_dry_run(call: &Call) -> bool {
    dry_run_test(call.op).is_some_and(|test| test.holds(&call.params)) && call.unknown.is_empty()
}

pub fn dry_run_test(op: Op) -> Option<&'static ParamTest> {
    FILE.dry_runs.get(&op.service.name).or_else(|| FILE.dry_runs.get(op.id()))
}

/// The classes that a call of the operation may be shown to have, each alone.
pub fn lesser_classes(op: Op) -> Classes {
    FILE.calls.iter().filter(|it| it.operation == op.id()).fold(Classes::default(), |classes, it| classes.with(it.is))
}

/// How to find out whether this call is harmless, if it may be.
pub fn entry(Proposal { call, exposure, .. }: &Proposal) -> Option<&'static Harmless> {
    let fits = |it: &&Harmless| it.operation == call.op.id() && it.when.iter().all(|test| test.holds(&call.params));
    FILE.calls.iter().find(fits).filter(|_| call.unknown.is_empty() && exposure.is_none())
}

impl Harmless {
    /// The call's classes, if it is shown to be harmless.
    pub async fn classes(&self, reader: &impl Reader, store: &Store, proposal: &Proposal) -> Option<Classes> {
        for read in &self.reads {
            read.shows_harmless(reader, store, proposal).await.then_some(())?;
        }
        Some(Classes::default().with(self.is))
    }
}

impl Read {
    async fn shows_harmless(&self, reader: &impl Reader, store: &Store, proposal: &Proposal) -> bool {
        let Call { op, region, params, .. } = &*proposal.call;
        let given = self.arguments.iter().filter_map(|name| Some((name.clone(), params.get(name)?.clone())));
        let params = given.chain(self.with.clone()).collect();
        let Some(read) = op.service.operation(&self.call) else { return false };
        match reader.read(read, region, params).await {
            Ok(answer) => {
                let is_own = |member: &String| {
                    let id = answer.get(member).and_then(Value::as_str).unwrap_or_default();
                    matches!(store.view(|view| repeats::draft(view, proposal.agent(), id)), Ok(Some(_)))
                };
                self.finds.iter().all(|test| test.holds(&answer))
                    && self.lacks.iter().all(|path| path.first(&answer).is_none())
                    && self.draft.iter().all(is_own)
            }
            Err(ReadError::Aws(error)) => self.absent.contains(&error.code),
            Err(_) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog;

    #[test]
    fn every_name_is_in_its_operations_model() {
        for (name, test) in &FILE.dry_runs {
            let mut ops = catalog::service(name).into_iter().flat_map(|it| it.ops()).chain(catalog::operation(name));
            assert!(ops.any(|op| test.path.member(op.service, op.input()).is_some()), "{name}");
        }
        for (call, entry) in FILE.calls.iter().flat_map(|call| call.reads.iter().map(move |read| (call, read))) {
            let op = catalog::operation(&call.operation).unwrap();
            let read = op.service.operation(&entry.call).unwrap();
            let has = |members, path: &Path| assert!(path.member(op.service, members).is_some(), "{op:?} {path}");
            call.when.iter().for_each(|test| has(op.input(), &test.path));
            entry.arguments.iter().for_each(|name| has(op.input(), &name.parse().unwrap()));
            entry.arguments.iter().chain(entry.with.keys()).for_each(|name| has(read.input(), &name.parse().unwrap()));
            entry.finds.iter().map(|test| &test.path).chain(&entry.lacks).for_each(|path| has(read.output(), path));
            entry.draft.iter().for_each(|name| has(read.output(), &name.parse().unwrap()));
        }
    }
}
