//! The rules in plain English, for whoever signs them off. A test with no plain wording is quoted as it is.

use std::collections::BTreeSet;

use cedar_policy::pst::{BinaryOp, Expr, Literal, PatternElem, UnaryOp, Var};

use crate::catalog::Class;
use crate::rules::evaluate::reach;
use crate::rules::implied;
use crate::rules::language::action_name::ActionName;
use crate::rules::language::condition::Condition;
use crate::rules::language::inputs;
use crate::rules::language::rule::{RememberOn, Rule, RuleKind};
use crate::rules::rule_set::RuleSet;
use crate::stacks;

/// A whole service has too many types of resource to list.
const MAX_TYPES: usize = 4;

const ALWAYS: &str = "\
Whatever these rules say:
  A call that no rule permits or holds is denied.
  A resource tagged countersign=protect cannot be changed.
  A call with a finding that no rule accepts is held.
  A call that mints credentials is denied unless a rule accepts that; sts:AssumeRole is exempt.
";

impl RuleSet {
    /// A paragraph for each rule, in the order written.
    pub fn explain(&self) -> String {
        self.owners().map(|rule| format!("{}\n  {}\n\n", rule.id, sentences(rule).join("\n  "))).collect::<String>()
            + ALWAYS
    }
}

fn sentences(rule: &Rule) -> Vec<String> {
    let what = match rule.actions.as_slice() {
        [] => "any call".to_owned(),
        actions => list(actions.iter().map(action).collect()),
    };
    let who = rule.agent.as_ref().map_or("any agent".to_owned(), |agent| format!("the agent {agent:?}"));
    let verb = match rule.kind {
        RuleKind::Forbid => "Denies",
        RuleKind::Hold => "Holds, for a person to approve,",
        RuleKind::Permit => "Permits",
        RuleKind::Otherwise => "Holds, unless a rule or a grant permits it,",
        RuleKind::Remember(RememberOn::Released) => "Remembers the last release of",
        RuleKind::Remember(RememberOn::Succeeded) => "Remembers the last success of",
    };
    let when = match &rule.condition {
        Condition::All(clauses) if clauses.is_empty() => String::new(),
        condition => format!(", when {}", phrase(condition, true, None)),
    };
    let accepted = list(rule.accept.iter().map(|risk| risk.name().to_owned()).collect());
    let notes = [
        rule.after.map(|(limit, window)| format!("Only past {limit} matching targets in {window:#}.")),
        (!rule.message.is_empty()).then(|| format!("The agent is told: {:?}.", rule.message)),
        (rule.approvers > 1).then(|| format!("It takes {} approvers.", rule.approvers)),
        rule.confirm.then(|| "The approver must type the target's name.".to_owned()),
        (!accepted.is_empty()).then(|| format!("It accepts the risk of {accepted}.")),
        rule.unscreen.then(|| "Secrets in the answer reach the agent.".to_owned()),
        rule.shadow.then(|| "It is a shadow rule: recorded, and with no effect.".to_owned()),
    ];
    [format!("{verb} {what} by {who}{when}.")]
        .into_iter()
        .chain(notes.into_iter().flatten())
        .chain(effects(rule))
        .collect()
}

/// The other calls that the rule applies to, through the effect of one that it names.
fn effects(rule: &Rule) -> Vec<String> {
    let named: BTreeSet<_> = rule.named_calls().filter(|_| rule.follows_effects()).collect();
    let sentence = |named: &ActionName| {
        let routes = implied::routes()
            .filter(|(via, route)| route.does.iter().any(|id| named.names(id) && reach::reaches(rule, via, route, id)));
        let mut calls = Vec::from_iter(routes.map(|(via, _)| via.to_owned()).collect::<BTreeSet<_>>());
        let types = stacks::types_that_call(|id| named.names(id));
        let (first, more) = types.split_at(types.len().min(MAX_TYPES));
        let more = (!more.is_empty()).then(|| format!("{} more types", more.len()));
        let types = list(first.iter().map(|kind| (*kind).to_owned()).chain(more).collect());
        calls.extend((!types.is_empty()).then(|| format!("stack and Cloud Control calls on {types}")));
        (!calls.is_empty()).then(|| format!("Through the effect {}, it also applies to {}.", named.name(), list(calls)))
    };
    named.into_iter().filter_map(sentence).collect()
}

fn action(named: &ActionName) -> String {
    match named {
        ActionName::Class(Class::Read) => "reading settings",
        ActionName::Class(Class::ReadData) => "reading data",
        ActionName::Class(Class::ReadSecret) => "reading secrets",
        ActionName::Class(Class::Write) => "ordinary writes",
        ActionName::Class(Class::Destroy) => "destroying things",
        ActionName::Class(Class::Permissions) => "changing permissions",
        ActionName::Class(Class::Execute) => "running or planting code",
        ActionName::Class(Class::Credentials) => "minting credentials",
        ActionName::Change => "any change",
        ActionName::Service(service) => return format!("any {service} call"),
        ActionName::Operation(id) => id,
    }
    .to_owned()
}

/// Says that the condition has the value `holds`. `within` is the joining word of the phrase that it is part of.
fn phrase(condition: &Condition, holds: bool, within: Option<&str>) -> String {
    match condition {
        Condition::Not(part) => phrase(part, !holds, within),
        Condition::Test(test) => {
            test_phrase(&test.tree, holds).unwrap_or_else(|| format!("`{}` is {holds}", test.tree))
        }
        Condition::If(parts) => {
            let [question, then, otherwise] = parts.as_ref();
            let (then, otherwise) = (phrase(then, holds, Some("")), phrase(otherwise, holds, Some("")));
            format!("(if {} then {then}, or else {otherwise})", phrase(question, true, None))
        }
        Condition::All(parts) | Condition::Any(parts) => {
            let word = if matches!(condition, Condition::All(_)) == holds { "and" } else { "or" };
            match parts.as_slice() {
                [only] => phrase(only, holds, within),
                [guard, test] if holds && word == "and" && only_guards(guard, test) => phrase(test, holds, within),
                _ => {
                    let parts: Vec<_> = parts.iter().map(|part| phrase(part, holds, Some(word))).collect();
                    let text = parts.join(&format!(" {word} "));
                    if within.is_none_or(|outer| outer == word) { text } else { format!("({text})") }
                }
            }
        }
    }
}

/// `x has y && x.y == 1` reads as well without its first half.
fn only_guards(guard: &Condition, test: &Condition) -> bool {
    let (Condition::Test(guard), Condition::Test(test)) = (guard, test) else { return false };
    let (Some(guarded), Some(phrase)) = (presence(&guard.tree), test_phrase(&test.tree, true)) else { return false };
    phrase.starts_with(&format!("{guarded} is ")) && !phrase.starts_with(&format!("{guarded} is not"))
}

/// What a `has` or `hasTag` asks about.
fn presence(tree: &Expr) -> Option<String> {
    match tree {
        Expr::BinaryOp { op: BinaryOp::HasTag, right, .. } => Some(format!("the target's tag {}", value(right)?)),
        Expr::HasAttr { expr, attrs } => {
            let (variable, mut names) = inputs::chain(expr)?;
            names.extend(attrs.iter().map(|name| name.as_str()));
            attribute(variable, &names)
        }
        _ => None,
    }
}

fn test_phrase(tree: &Expr, holds: bool) -> Option<String> {
    let is = if holds { "is" } else { "is not" };
    if let Some(thing) = presence(tree) {
        return Some(format!("{thing} {is} {}", if thing.starts_with("the time") { "known" } else { "set" }));
    }
    let (op, left, right) = match tree {
        Expr::BinaryOp { op, left, right } => (op, left.as_ref(), right.as_ref()),
        Expr::Like { expr, pattern } => return Some(format!("{} {is} like \"{}\"", value(expr)?, glob(pattern))),
        Expr::GetAttr { attr, .. } if matches!(inputs::chain(tree), Some((Var::Resource, _))) => {
            return Some(format!(
                "the target {is} {}",
                attr.replace("production", "in production").replace("new", "what the call would create")
            ));
        }
        Expr::GetAttr { .. } => return Some(format!("{} is {holds}", value(tree)?)),
        _ => return None,
    };
    let (one, other) = (value(left)?, value(right)?);
    let includes = if holds { "include" } else { "do not include" };
    Some(match (op, left) {
        (BinaryOp::Eq | BinaryOp::In, _) => format!("{one} {is} {other}"),
        (BinaryOp::NotEq, _) => format!("{one} {} {other}", if holds { "is not" } else { "is" }),
        (BinaryOp::Less | BinaryOp::DecimalLessThan, _) => format!("{one} {is} under {other}"),
        (BinaryOp::LessEq | BinaryOp::DecimalLessEq, _) => format!("{one} {is} at most {other}"),
        (BinaryOp::Greater | BinaryOp::DecimalGreater, _) => format!("{one} {is} over {other}"),
        (BinaryOp::GreaterEq | BinaryOp::DecimalGreaterEq, _) => format!("{one} {is} at least {other}"),
        (BinaryOp::Contains, Expr::Set(_)) => format!("{other} {is} {one}"),
        (BinaryOp::ContainsAll, Expr::Set(_)) => {
            format!("{} of {other} is {one}", if holds { "each" } else { "not each" })
        }
        (BinaryOp::Contains | BinaryOp::ContainsAny, Expr::GetAttr { .. }) => {
            format!("{} {includes} {other}", one.replace("the parameter ", "the values of "))
        }
        _ => return None,
    })
}

fn value(tree: &Expr) -> Option<String> {
    match tree {
        Expr::Literal(Literal::EntityUID(uid)) => {
            Some(ActionName::parse(uid).map_or_else(|_| format!("{:?}", uid.eid.as_str()), |named| action(&named)))
        }
        Expr::Literal(_) => Some(tree.to_string()),
        Expr::Set(items) if !items.is_empty() => {
            let items = items.iter().map(|item| value(item)).collect::<Option<Vec<_>>>()?;
            Some(if items.len() == 1 { items.concat() } else { format!("one of [{}]", items.join(", ")) })
        }
        Expr::UnaryOp { op: UnaryOp::Duration | UnaryOp::Decimal | UnaryOp::Datetime, expr } => {
            inputs::text(expr).map(str::to_owned)
        }
        Expr::BinaryOp { op: BinaryOp::GetTag, right, .. } => Some(format!("the target's tag {}", value(right)?)),
        _ => inputs::chain(tree).and_then(|(variable, names)| attribute(variable, &names)),
    }
}

fn attribute(variable: &Var, names: &[&str]) -> Option<String> {
    Some(match (variable, names) {
        (Var::Principal, [] | ["name"]) => "the agent".to_owned(),
        (Var::Principal, ["since", rule]) => format!("the time since the agent's last `{rule}`"),
        (Var::Resource, ["since", rule]) => format!("the time since the target's last `{rule}`"),
        (Var::Resource, [name]) => {
            format!("the target's {}", name.replace("arn", "ARN").replace("createdBy", "creator"))
        }
        (Var::Context, ["params", path @ ..]) => format!("the parameter {}", path.join(".")),
        (Var::Context, ["cost"]) => "the estimate in dollars a month".to_owned(),
        (Var::Context, ["accountName"]) => "the account's name".to_owned(),
        (Var::Context, ["prepares"]) => "what it prepares".to_owned(),
        (Var::Context, [verb @ ("adds" | "changes" | "deletes")]) => format!("the list of types that it {verb}"),
        (Var::Context, [name]) => format!("the {name}"),
        (Var::Action, []) => "the call".to_owned(),
        _ => return None,
    })
}

fn glob(pattern: &[PatternElem]) -> String {
    let element = |element: &PatternElem| match element {
        PatternElem::Wildcard => "*".to_owned(),
        PatternElem::Char('*') => "\\*".to_owned(),
        PatternElem::Char(character) => character.escape_debug().to_string(),
    };
    pattern.iter().map(element).collect()
}

fn list(mut items: Vec<String>) -> String {
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}
