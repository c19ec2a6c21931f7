//! A test of a template's variables.

use serde::Deserialize;

use super::fill::plain_values;
use crate::recipes::format::name_form::NameForm;
use crate::recipes::format::template::{self, Variables};

/// `[!][all ]VARIABLE[=REGEX|==TEMPLATE|<TEMPLATE]`. A list passes if one of its values does, or with `all` if each does.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Condition {
    is_negated: bool,
    is_for_all: bool,
    variable: String,
    test: Test,
}

#[derive(Debug)]
enum Test {
    IsThere,
    Matches(NameForm),
    Equals(String),
    /// A bound that is missing is no bound.
    IsBelow(String),
}

pub fn all_hold(conditions: &[Condition], variables: Variables<'_>) -> bool {
    conditions.iter().all(|condition| condition.holds(variables))
}

impl Condition {
    fn holds(&self, variables: Variables<'_>) -> bool {
        let number = |text: &str| text.parse::<f64>().ok();
        let passes = |text: &String| match &self.test {
            Test::IsThere => true,
            Test::Matches(form) => form.matches(text),
            Test::Equals(other) => template::text(other, variables).as_ref() == Some(text),
            Test::IsBelow(bound) => template::text(bound, variables).is_none_or(|it| number(text) < number(&it)),
        };
        let values = variables(&self.variable).as_ref().map(plain_values).unwrap_or_default();
        self.is_negated != if self.is_for_all { values.iter().all(passes) } else { values.iter().any(passes) }
    }
}

impl TryFrom<String> for Condition {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (is_negated, text) = text.strip_prefix('!').map_or((false, &*text), |rest| (true, rest));
        let (is_for_all, text) = text.strip_prefix("all ").map_or((false, text), |rest| (true, rest));
        let (variable, test) = text.split_at(text.find(['=', '<']).unwrap_or(text.len()));
        let test = match (test.strip_prefix("=="), test.strip_prefix('='), test.strip_prefix('<')) {
            (Some(other), ..) => Test::Equals(other.into()),
            (_, Some(form), _) => Test::Matches(form.to_owned().try_into()?),
            (.., Some(bound)) => Test::IsBelow(bound.into()),
            _ => Test::IsThere,
        };
        Ok(Self { is_negated, is_for_all, variable: variable.into(), test })
    }
}
