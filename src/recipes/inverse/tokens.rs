//! Members that must have the resource's current value, such as an ETag or a lock token.

use super::format::COMMON;
use crate::catalog::{Member, Op, Shape};
use crate::recipes::lookup::failure::Failure;
use crate::recipes::reader::Reader;
use crate::value::Value;
use crate::wire::Params;

/// Whether AWS wants it, and the gateway does not make it up.
pub fn is_needed(member: &Member) -> bool {
    (member.required || COMMON.needed.is_match(&member.name)) && !member.idempotency_token
}

/// Whether an answer of `read` has a place for it.
pub fn is_answered(read: Op, member: &Member) -> bool {
    place(read, member).is_some()
}

/// The member of the answer that has it, after the structure that this is in, if any.
fn place(read: Op, member: &Member) -> Option<(Option<&'static str>, &'static str)> {
    let others = COMMON.answered_as.get(&member.name.to_lowercase());
    let find = |members: &'static [Member]| {
        let mut names = [&member.name].into_iter().chain(others.into_iter().flatten());
        names.find_map(|name| members.iter().find(|it| it.name.eq_ignore_ascii_case(name))).map(|it| &*it.name)
    };
    let inside = |wrapper: &'static Member| match read.service.shape(wrapper.shape) {
        Shape::Structure(structure) => Some((Some(&*wrapper.name), find(&structure.members)?)),
        _ => None,
    };
    find(read.output()).map(|name| (None, name)).or_else(|| read.output().iter().find_map(inside))
}

/// It makes no lookup if there are no `members`.
pub async fn read(
    reader: &impl Reader,
    (read, region, params): (Op, &str, Params),
    members: &[&Member],
) -> Result<Params, Failure> {
    if members.is_empty() {
        return Ok(Params::new());
    }
    let answer = Value::from(reader.read(read, region, params).await.map_err(|error| Failure::new(read, error))?);
    let each = members.iter().filter_map(|member| {
        let (wrapper, name) = place(read, member)?;
        let value = wrapper.map_or(Some(&answer), |wrapper| answer.get(wrapper))?.get(name)?;
        Some((member.name.clone(), value.clone()))
    });
    Ok(each.collect())
}
