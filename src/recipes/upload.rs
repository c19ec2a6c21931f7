//! Ties the later calls of a multipart upload to the call that opened it.

use super::naming::targeting::Targeting;
use crate::catalog::Op;
use crate::value::Value;
use crate::wire::{Call, Params};

/// Whether the answer to `op` must be given to [`opened`].
pub fn opens(op: Op) -> bool {
    Targeting::of(op).calls.is_some_and(|calls| !calls.opens.is_empty())
}

/// The key of the upload that `call` opened.
pub fn opened(call: &Call, answer: &Params) -> Option<String> {
    key(call, &Targeting::of(call.op).calls?.opens, |member| call.params.get(member).or(answer.get(member)))
}

/// The key of the upload that `call` claims to continue. What it copies from must still be judged.
pub fn continues(call: &Call) -> Option<String> {
    key(call, &Targeting::of(call.op).calls?.continues, |member| call.params.get(member))
}

fn key<'a>(call: &Call, members: &[String], value_of: impl Fn(&str) -> Option<&'a Value>) -> Option<String> {
    members.first()?;
    let values: Value = members.iter().map(|member| value_of(member).cloned()).collect::<Option<_>>()?;
    Some(format!("{}{values}", call.op.service.name))
}
