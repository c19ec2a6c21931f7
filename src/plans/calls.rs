//! A plan that is a list of calls.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::conventions::CONVENTIONS;
use super::plan::{Plan, PlanError, PlannedCall, Step, check_count};
use super::planned::{Field, Planned};
use crate::catalog::{self, Class, Member, Op, Shape};
use crate::facts::Effect;
use crate::findings::quoted;
use crate::value::Value;
use crate::wire::{self, Call, Params};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listed {
    call: String,
    #[serde(default)]
    params: Params,
    region: Option<String>,
}

pub fn read(listed: Vec<Listed>, region: &str) -> Result<Plan, PlanError> {
    check_count(listed.len(), "calls")?;
    let steps = listed
        .into_iter()
        .zip(1..)
        .map(|(listed, number)| step(listed, number, region).map_err(|why| PlanError(format!("call {number}: {why}"))));
    let mut steps = steps.collect::<Result<Vec<_>, _>>()?;
    steps.sort_by_key(|(step, _)| step.effect != Effect::Delete);
    let mut plan = Plan::default();
    steps.into_iter().try_for_each(|(step, call)| plan.push(step, vec![call])).map(|()| plan)
}

fn step(Listed { call, mut params, region }: Listed, number: usize, home: &str) -> Result<(Step, PlannedCall), String> {
    let unknown = || format!("there is no operation {}. Write it as `ec2:DeleteSnapshot`", quoted(&call));
    let op = catalog::operation(&call).filter(|op| !op.is_own()).ok_or_else(unknown)?;
    let op = wire::alias_of(op).unwrap_or(op);
    params.retain(|_, value| !value.is_null());
    let is_given = |member: &Member| params.contains_key(&member.name) || is_incidental(member) || member.streaming;
    if let Some(member) = op.input().iter().find(|member| member.required && !is_given(member)) {
        return Err(format!("{call} needs `{}`", member.name));
    }
    let region = region.as_deref().unwrap_or(home);
    catalog::endpoint(op, region, &params).map_err(|error| error.to_string())?;
    let mut whole = params.clone();
    op.input()
        .iter()
        .filter(|it| it.required && is_incidental(it))
        .for_each(|it| _ = whole.get_or_insert(&it.name, "-".into()));
    wire::encode(op, &whole).map_err(|error| error.to_string())?;

    let streamed = op.input().iter().find(|member| member.streaming);
    let body = streamed.and_then(|member| params.remove(&member.name));
    let body = body.map(|body| BASE64_STANDARD.decode(body.as_str().unwrap_or_default())).transpose();
    let sha256 = body.map_err(|_| "its body is not base64")?.map(|bytes| hex::encode(Sha256::digest(bytes)));
    let (classes, verb) = (op.classes(&params), |verb: &String| op.model.name.starts_with(verb));
    let effect = match classes.contains(Class::Destroy) {
        true => Effect::Delete,
        false if CONVENTIONS.making.iter().any(verb) && !op.model.name.starts_with("Put") => Effect::Add,
        false => Effect::Change,
    };
    let call =
        PlannedCall { sha256, is_main: true, ..PlannedCall::new(op.id(), region, members(op, op.input(), &params)) };
    Ok((Step::new(format!("call {number}"), effect), call))
}

impl Plan {
    /// Steps that the gateway has made itself, each with its address. They stay in their order.
    pub fn of_calls(steps: impl Iterator<Item = (String, Effect, Vec<Call>)>) -> Result<Self, PlanError> {
        let mut plan = Self::default();
        for (address, effect, calls) in steps {
            let planned = calls.iter().zip(1..).map(|(Call { op, region, params, .. }, number)| PlannedCall {
                is_main: number == calls.len(),
                ..PlannedCall::new(op.id(), region, members(*op, op.input(), params))
            });
            plan.push(Step::new(address, effect), planned.collect())?;
        }
        Ok(plan)
    }
}

/// A client makes it up, and it changes nothing of what the call does.
pub fn is_incidental(member: &Member) -> bool {
    member.idempotency_token || CONVENTIONS.incidental.is_match(&member.name)
}

fn members(op: Op, members: &[Member], params: &Params) -> Vec<Field> {
    let fields = members.iter().filter_map(|member| {
        let field = match params.get(&member.name) {
            Some(value) => Field::must(exactly(op, member, value)),
            None => is_incidental(member).then_some(Field::may(Planned::Any))?,
        };
        Some(field.named(&member.name))
    });
    fields.collect()
}

fn exactly(op: Op, member: &Member, value: &Value) -> Planned {
    match (op.service.shape(member.shape), value) {
        (Shape::Structure(structure), Value::Object(params)) => {
            Planned::Members(members(op, &structure.members, params))
        }
        (Shape::Map { value: item, .. }, Value::Object(map)) => {
            Planned::Members(map.iter().map(|(key, value)| Field::must(exactly(op, item, value)).named(key)).collect())
        }
        (Shape::List(item), Value::Array(items)) => Planned::Items {
            items: items.iter().map(|it| Field::must(exactly(op, item, it))).collect(),
            is_ordered: true,
        },
        (Shape::String, Value::String(text)) => Planned::text(text),
        (shape, _) => Planned::Is(wire::canonical(value, shape, member).unwrap_or_else(|| value.clone())),
    }
}
