//! What a test reads. Only that is looked up, built and given a type.

use std::collections::BTreeSet;

use cedar_policy::pst::{BinaryOp, Expr, Literal, Var};

use super::action_name::ActionName;
use super::error::Fault;
use crate::facts::{Mark, Preparation};
use crate::findings::Risk;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    /// An action that the test names.
    Action(ActionName),
    Agent,
    AgentHistory(String),
    Account,
    AccountName,
    Region,
    Findings,
    Cost,
    Prepares,
    Reversible,
    /// The types of resource that a stack call adds, changes or deletes.
    Effects,
    /// The value at a path in `context.params`.
    Param(Vec<String>),
    /// Only whether there is one.
    HasParam(Vec<String>),
    Kind,
    Name,
    Arn,
    Creator,
    /// The call would make the target.
    New,
    /// `None` where the key is computed, and so could be any.
    Tag(Option<String>),
    /// `resource.protected` or `resource.production`.
    Mark(Mark),
    TargetHistory(String),
}

impl Input {
    pub fn is_history(&self) -> bool {
        matches!(self, Self::AgentHistory(_) | Self::TargetHistory(_))
    }

    pub fn is_about_target(&self) -> bool {
        matches!(
            self,
            Self::Kind
                | Self::Name
                | Self::Arn
                | Self::Creator
                | Self::New
                | Self::Tag(_)
                | Self::Mark(_)
                | Self::TargetHistory(_)
        )
    }

    pub fn param_path(&self) -> Option<&[String]> {
        match self {
            Self::Param(path) | Self::HasParam(path) => Some(path),
            _ => None,
        }
    }
}

/// Fails on any use of `context` or `resource` that does not name what it reads.
pub fn of(tree: &Expr) -> Result<BTreeSet<Input>, Fault> {
    let join = |left: Found, right: Found| Ok(left?.into_iter().chain(right?).collect());
    tree.reduce(&|tree| read_by(tree).transpose(), &join, Ok(BTreeSet::new()))
}

pub fn anywhere(tree: &Expr, is_it: fn(&Expr) -> bool) -> bool {
    tree.reduce(&|tree| is_it(tree).then_some(true), &|left, right| left || right, false)
}

pub fn is_parameter(tree: &Expr) -> bool {
    matches!(chain(tree), Some((Var::Context, names)) if names.first() == Some(&"params"))
}

/// Whether the test looks for a type in `context.deletes` or its like, so that a yes stands however many are added.
pub fn seeks_effect(tree: &Expr) -> bool {
    let Expr::BinaryOp { op: BinaryOp::Contains | BinaryOp::ContainsAny, left, right } = tree else { return false };
    let is_effects = |tree: &Expr| chain(tree).is_some() && of(tree).is_ok_and(|read| read.contains(&Input::Effects));
    is_effects(left) || is_effects(right)
}

/// `context.params.Key` as its variable and the names after it.
pub fn chain(tree: &Expr) -> Option<(&Var, Vec<&str>)> {
    match tree {
        Expr::Var(variable) => Some((variable, Vec::new())),
        Expr::GetAttr { expr, attr } => {
            let (variable, mut names) = chain(expr)?;
            names.push(attr);
            Some((variable, names))
        }
        _ => None,
    }
}

pub fn text(tree: &Expr) -> Option<&str> {
    match tree {
        Expr::Literal(Literal::String(text)) => Some(text),
        _ => None,
    }
}

type Found = Result<BTreeSet<Input>, Fault>;

/// `None` where the answer is whatever the node's children read.
fn read_by(tree: &Expr) -> Result<Option<BTreeSet<Input>>, Fault> {
    let input = match tree {
        Expr::HasAttr { expr, attrs } => {
            let Some((variable, mut names)) = chain(expr) else { return Ok(None) };
            names.extend(attrs.iter().map(|name| name.as_str()));
            Some(attribute(variable, &names, Input::HasParam)?)
        }
        Expr::BinaryOp { op: BinaryOp::HasTag | BinaryOp::GetTag, left, right }
            if **left == Expr::Var(Var::Resource) =>
        {
            let mut inputs = of(right)?;
            inputs.insert(Input::Tag(text(right).map(str::to_owned)));
            return Ok(Some(inputs));
        }
        Expr::BinaryOp { op, left, right } => {
            check_names(*op, left, right)?;
            check_names(*op, right, left)?;
            None
        }
        Expr::Literal(Literal::EntityUID(uid)) if uid.ty.to_string() == "Action" => {
            Some(Input::Action(ActionName::parse(uid)?))
        }
        Expr::Var(Var::Action) => return Ok(Some(BTreeSet::new())),
        _ => chain(tree).map(|(variable, names)| attribute(variable, &names, Input::Param)).transpose()?,
    };
    Ok(input.map(|input| [input].into()))
}

fn attribute(variable: &Var, names: &[&str], param: fn(Vec<String>) -> Input) -> Result<Input, Fault> {
    let unknown = |known: &str| Err(Fault::new(names.first().copied().unwrap_or_default(), known));
    Ok(match (variable, names) {
        (Var::Principal, [] | ["name"]) => Input::Agent,
        (Var::Principal, ["since", rule]) => Input::AgentHistory((*rule).to_owned()),
        (Var::Principal, _) => return unknown("`principal` has `name` and `since[\"rule id\"]`"),
        (Var::Context, ["account"]) => Input::Account,
        (Var::Context, ["accountName"]) => Input::AccountName,
        (Var::Context, ["region"]) => Input::Region,
        (Var::Context, ["findings"]) => Input::Findings,
        (Var::Context, ["cost"]) => Input::Cost,
        (Var::Context, ["prepares"]) => Input::Prepares,
        (Var::Context, ["reversible"]) => Input::Reversible,
        (Var::Context, ["adds" | "changes" | "deletes"]) => Input::Effects,
        (Var::Context, ["params", path @ ..]) if !path.is_empty() => {
            param(path.iter().map(|name| (*name).to_owned()).collect())
        }
        (Var::Context, _) => {
            return unknown(
                "`context` has `account`, `accountName`, `region`, `findings`, `cost`, `adds`, `changes`, `deletes`, `prepares`, `reversible` and `params.Member`",
            );
        }
        (Var::Resource, ["type"]) => Input::Kind,
        (Var::Resource, ["name"]) => Input::Name,
        (Var::Resource, ["arn"]) => Input::Arn,
        (Var::Resource, ["createdBy"]) => Input::Creator,
        (Var::Resource, ["new"]) => Input::New,
        (Var::Resource, ["protected"]) => Input::Mark(Mark::Protected),
        (Var::Resource, ["production"]) => Input::Mark(Mark::Production),
        (Var::Resource, ["since", rule]) => Input::TargetHistory((*rule).to_owned()),
        (Var::Resource, _) => {
            return unknown(
                "`resource` has `arn`, `type`, `name`, `createdBy`, `new`, `production`, `protected`, tags and `since[\"rule id\"]`",
            );
        }
        (Var::Action, _) => return unknown("`action` has no attributes"),
    })
}

/// Refuses comparisons that type-check and can never hold: a misspelt finding, or `action ==` a group.
fn check_names(op: BinaryOp, subject: &Expr, other: &Expr) -> Result<(), Fault> {
    match (chain(subject), other) {
        (Some((Var::Action, _)), Expr::Literal(Literal::EntityUID(uid))) if op != BinaryOp::In => {
            ActionName::parse_exact(uid).map(drop)
        }
        (Some((Var::Context, names)), _) if names == ["findings"] => {
            let check = |tree: &Expr| text(tree).map(|name| risk_named(name).map(drop));
            other.reduce(&check, &Result::and, Ok(()))
        }
        (Some((Var::Context, names)), _) if names == ["prepares"] => {
            let known = Preparation::ALL.map(Preparation::name);
            let unknown = |tree| text(tree).filter(|name| !name.is_empty() && !known.contains(name));
            let fault = |name| Fault::new(name, format!("`context.prepares` is empty, or one of {}", known.join(", ")));
            unknown(other).map_or(Ok(()), |name| Err(fault(name)))
        }
        _ => Ok(()),
    }
}

/// The risk that a rule calls `name`.
pub fn risk_named(name: &str) -> Result<Risk, Fault> {
    let name = name.trim();
    Risk::ALL.into_iter().find(|risk| risk.name() == name).ok_or_else(|| {
        Fault::new(name, format!("unknown finding `{name}`; there are {}", Risk::ALL.map(Risk::name).join(", ")))
    })
}
