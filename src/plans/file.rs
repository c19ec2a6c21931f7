//! A plan's file, of either kind.

use serde::de::DeserializeOwned;
use serde_json::error::Category;

use super::calls;
use super::plan::{Plan, PlanError};
use super::terraform::{self, Surroundings};

pub const MAX_FILE_MIB: usize = 64;

/// `region` is for the steps that name none.
pub fn read(text: &str, surroundings: &Surroundings, account: &str, region: &str) -> Result<Plan, PlanError> {
    let mut plan = match is_list(text)? {
        true => calls::read(parse(text)?, region)?,
        false => terraform::read(&parse(text)?, surroundings, account, region)?,
    };
    plan.add_canonical_secrets();
    Ok(plan)
}

/// Without the parts that are not read, which are most of a Terraform plan.
pub fn slim(text: &str) -> Result<String, PlanError> {
    match is_list(text)? {
        true => Ok(text.to_owned()),
        false => Ok(serde_json::to_string(&parse::<terraform::File>(text)?.slim()).unwrap_or_default()),
    }
}

fn is_list(text: &str) -> Result<bool, PlanError> {
    let why = match text.trim_start().as_bytes() {
        [b'[', ..] => return Ok(true),
        [b'{', ..] => return Ok(false),
        [] => "it is empty. If it was piped, the command before may have failed",
        _ => "it is not JSON. Give what `tofu show -json PLAN` prints, or a list of calls",
    };
    Err(PlanError(why.into()))
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, PlanError> {
    serde_json::from_str(text).map_err(|error| {
        let message = error.to_string();
        // Those about a wrong type quote the value, which may be a secret.
        PlanError(match (error.classify(), message.split_once(", expected ")) {
            (Category::Data, Some((start, rest))) if start.starts_with("invalid") => format!("it should have {rest}"),
            (Category::Data, _) => crate::text::clipped(&message, 300).into(),
            _ => format!("it is not valid JSON: {message}"),
        })
    })
}
