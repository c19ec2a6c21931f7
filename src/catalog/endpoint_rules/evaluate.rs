//! Evaluates a Smithy endpoint rule set, in the form that the generator gives it.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::functions::Function;
use crate::value::{Map, Value};

#[derive(Debug, Default, Deserialize)]
pub struct EndpointRules {
    defaults: Map,
    rules: Vec<Rule>,
}

impl EndpointRules {
    /// The endpoint's `url`, `properties` and `headers`, or the rules' own error message.
    pub fn evaluate<'a>(&'a self, arguments: impl Iterator<Item = (&'a str, Value)>) -> Result<Value, String> {
        let defaults = self.defaults.iter().map(|(name, value)| (name.as_str(), value.clone()));
        Scope(defaults.chain(arguments).collect()).first_match(&self.rules)
    }
}

#[derive(Debug, Deserialize)]
struct Rule {
    when: Vec<Call>,
    then: Consequence,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Consequence {
    Endpoint(Expression),
    Error(Expression),
    Rules(Vec<Rule>),
}

#[derive(Debug, Deserialize)]
struct Call {
    function: Function,
    arguments: Vec<Expression>,
    assign: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Expression {
    Literal(Value),
    Ref(String),
    Call(Call),
    Join(Vec<Expression>),
    List(Vec<Expression>),
    Record(BTreeMap<String, Expression>),
}

/// Names and their values, the innermost last. Null stands for "not set".
struct Scope<'a>(Vec<(&'a str, Value)>);

impl<'a> Scope<'a> {
    fn first_match(&mut self, rules: &'a [Rule]) -> Result<Value, String> {
        let depth = self.0.len();
        for rule in rules {
            if rule.when.iter().all(|condition| self.holds(condition)) {
                return match &rule.then {
                    Consequence::Endpoint(endpoint) => Ok(self.value(endpoint)),
                    Consequence::Error(message) => Err(self.text(message)),
                    Consequence::Rules(inner) => self.first_match(inner),
                };
            }
            self.0.truncate(depth);
        }
        Err("no endpoint rule matches".to_owned())
    }

    fn holds(&mut self, condition: &'a Call) -> bool {
        let value = self.call(condition);
        let holds = !matches!(value, Value::Null | Value::Bool(false));
        if let Some(name) = &condition.assign {
            self.0.push((name, value));
        }
        holds
    }

    fn call(&self, call: &Call) -> Value {
        let arguments: Vec<Value> = call.arguments.iter().map(|argument| self.value(argument)).collect();
        call.function.apply(&arguments).unwrap_or_default()
    }

    fn value(&self, expression: &Expression) -> Value {
        match expression {
            Expression::Literal(value) => value.clone(),
            Expression::Ref(name) => {
                self.0.iter().rfind(|(bound, _)| bound == name).map(|(_, value)| value.clone()).unwrap_or_default()
            }
            Expression::Call(call) => self.call(call),
            Expression::Join(parts) => parts.iter().map(|part| self.text(part)).collect::<String>().into(),
            Expression::List(items) => items.iter().map(|item| self.value(item)).collect(),
            Expression::Record(fields) => fields.iter().map(|(name, field)| (name, self.value(field))).collect(),
        }
    }

    fn text(&self, expression: &Expression) -> String {
        self.value(expression).as_str().unwrap_or_default().to_owned()
    }
}

/// What an operation gives to one parameter of the rules.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Argument {
    Fixed(Value),
    Member(String),
}
