//! The settings of a resource's provider, as far as a plan gives them.

use super::file::{File, Provider};
use crate::catalog::{Arn, partition};
use crate::value::Value;

#[derive(Clone, Copy)]
pub enum Setting<'a> {
    Unset,
    Is(&'a str),
    /// It is built from other values, in a way that a plan does not give.
    Unresolved,
}

impl<'a> Setting<'a> {
    pub fn role(file: &'a File, provider: Option<&'a Provider>) -> Self {
        let block = provider.and_then(|it| it.expressions.get("assume_role"));
        let written = block.and_then(|it| it.item(0).unwrap_or(it).get("role_arn"));
        Self::of(file, written, |text| Arn::parse(text).is_some_and(|arn| arn.resource.starts_with("role/")))
    }

    pub fn region(file: &'a File, provider: Option<&'a Provider>) -> Self {
        Self::of(file, provider.and_then(|it| it.expressions.get("region")), |text| partition(text).is_some())
    }

    pub fn text(self) -> Option<&'a str> {
        if let Self::Is(text) = self { Some(text) } else { None }
    }

    /// A plan does not tell a variable from a text around it, so its value counts only if it `is_whole`.
    fn of(file: &'a File, written: Option<&'a Value>, is_whole: fn(&str) -> bool) -> Self {
        let Some(written) = written else { return Self::Unset };
        if let Some(constant) = written.get("constant_value") {
            return constant.as_str().filter(|text| !text.is_empty()).map_or(Self::Unset, Self::Is);
        }
        let variable = || match written.get("references")?.as_array()?.as_slice() {
            [only] => file.variables.get(only.as_str()?.strip_prefix("var.")?)?.value.as_str(),
            _ => None,
        };
        variable().filter(|text| is_whole(text)).map_or(Self::Unresolved, Self::Is)
    }
}
