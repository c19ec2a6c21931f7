//! The engine against scripted answers. `integration/test_recipes.py` runs the recipes against emulators.

mod changes;
mod corrections;
mod creation;
mod derived;
mod gathering;
mod names;
mod own_tags;
mod probes;
mod recipes;
mod sizes;

use parking_lot::Mutex;

use super::{Freshness, Gatherer, ReadError, Reader, Scope};
use crate::catalog::{self, Op};
use crate::clock::Clock;
use crate::facts::{Facts, Target};
use crate::value::{Value, json};
use crate::wire::{AwsError, Call, Params};

const ACCOUNT: &str = "111111111111";
const SCOPE: Scope<'_> = Scope { account: ACCOUNT, principal: "gateway", is_planned: false };

type Script = dyn Fn(&str, &Value) -> Value + Send + Sync;

/// Answers by operation name and parameters. A string is an error code, and null is an empty answer.
struct Aws {
    script: Box<Script>,
    /// Operation, region and parameters.
    asked: Mutex<Vec<(String, String, Value)>>,
}

impl Aws {
    fn new(script: impl Fn(&str, &Value) -> Value + Send + Sync + 'static) -> Self {
        Self { script: Box::new(script), asked: Mutex::default() }
    }

    /// Gives the same answer to an operation whatever is asked.
    fn with(answers: Value) -> Self {
        Self::new(move |op, _| answers[op].clone())
    }

    fn count(&self) -> usize {
        self.asked.lock().len()
    }

    fn count_of(&self, operation: &str) -> usize {
        self.asked.lock().iter().filter(|(asked, ..)| asked == operation).count()
    }

    async fn gather(&self, call: &Call, freshness: Freshness) -> Facts {
        Gatherer::new(Clock::default()).gather(self, SCOPE, call, freshness).await
    }
}

impl Reader for Aws {
    async fn read(&self, op: Op, region: &str, params: Params) -> Result<Params, ReadError> {
        let params = Value::from(params);
        self.asked.lock().push((op.model.name.clone(), region.into(), params.clone()));
        tokio::task::yield_now().await;
        match (self.script)(&op.model.name, &params) {
            Value::String(code) => {
                Err(AwsError { status: code.parse().unwrap_or(400), code, message: "scripted".into() }.into())
            }
            answer => Ok(answer.as_object().cloned().unwrap_or_default()),
        }
    }
}

fn call(id: &str, params: Value) -> Call {
    let (op, params) = (catalog::operation(id).unwrap(), params.as_object().unwrap().clone());
    Call { op, region: "eu-west-1".into(), params, unknown: Vec::new(), payload: None }
}

fn protect() -> Value {
    json!([{"Key": "countersign", "Value": "protect"}])
}

fn is_protected(target: &Target) -> bool {
    target.fact.resource().is_some_and(|resource| resource.tags.get("countersign").is_some_and(|tag| tag == "protect"))
}

fn titles(facts: &Facts) -> Vec<String> {
    facts.targets.iter().map(Target::title).collect()
}

fn instance(fields: Value) -> Value {
    let mut instance = json!({"InstanceId": "i-0000000a", "State": {"Name": "running"}, "LaunchTime": "1"});
    instance.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    json!({"DescribeInstances": {"Reservations": [{"Instances": [instance]}]}})
}

fn table(id: &str, status: &str) -> Value {
    json!({"DescribeTable": {"Table": {"TableName": "t", "TableId": id, "TableStatus": status}}})
}
