//! From a template to a call that fits its operation's model.

use super::condition::all_hold;
use super::fill::params;
use super::format::CallSpec;
use crate::catalog::{Member, Op, Service, Shape};
use crate::recipes::format::template::Variables;
use crate::value::Value;
use crate::wire::Params;

impl CallSpec {
    /// `None` where its conditions leave it out.
    pub fn fill(&self, home: &str, variables: Variables<'_>) -> Option<Result<(Op, Params), String>> {
        let filled = || {
            let op = self.op(home).ok_or_else(|| format!("there is no operation {}", self.call))?;
            complete(op, known_members(op.service, op.input(), params(&self.with, variables)))
        };
        all_hold(&self.when, variables).then(filled)
    }
}

/// Fails if a required member is missing. A token is made up when the call is sent.
pub fn complete(op: Op, params: Params) -> Result<(Op, Params), String> {
    match op.input().iter().find(|it| it.required && !it.idempotency_token && !params.contains_key(&it.name)) {
        Some(member) => Err(format!("{} needs {}, which is not known", op.id(), member.name)),
        None => Ok((op, params)),
    }
}

fn known_members(service: &Service, members: &[Member], params: Params) -> Params {
    let known = params.into_iter().filter_map(|(name, value)| {
        let member = members.iter().find(|member| member.name == name)?;
        Some((name, known(service, member, value)))
    });
    known.collect()
}

fn known(service: &Service, member: &Member, value: Value) -> Value {
    match (service.shape(member.shape), value) {
        (Shape::Structure(it), Value::Object(params)) => known_members(service, &it.members, params).into(),
        (Shape::List(item), Value::Array(items)) => items.into_iter().map(|it| known(service, item, it)).collect(),
        (Shape::Boolean, Value::String(text)) => (text == "true").into(),
        (_, value) => value,
    }
}
