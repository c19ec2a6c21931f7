//! A test case's call in one sentence.

use std::collections::BTreeMap;

use super::case;
use crate::catalog::{self, Class};
use crate::findings::quoted;
use crate::rules::offline::examples::{Example, Lookup, OPTIONAL};
use crate::rules::proof::model::unknowns::Place;
use crate::text::{clipped, counted};
use crate::value::Value;

/// The calls that spent a case's budgets.
#[derive(Clone, Copy)]
pub struct Earlier {
    pub call: &'static str,
    /// They were made before the new rules were loaded, so a budget with a new id has not counted them.
    pub is_before_reload: bool,
}

/// `params` are those of its parameters that matter.
pub fn of(case: &Example, params: &[&String], earlier: Option<Earlier>) -> String {
    let who = case.agent.as_ref().map_or("An agent".to_owned(), |agent| format!("The agent {}", quoted(agent)));
    let target = |place| {
        let target = case::target(catalog::operation(&case.call)?, &case.params, place)?;
        Some(format!("{} {}", target.kind, quoted(&target.name)))
    };
    let on = target(Place::Subject(0)).map(|target| format!(" on {target}")).unwrap_or_default();
    let tagged = |tags: &BTreeMap<String, String>| {
        let tags = Vec::from_iter(tags.iter().map(|(key, value)| format!("{key}={value}")));
        if tags.is_empty() { "with no tags".to_owned() } else { format!("tagged {}", tags.join(" and ")) }
    };
    let mut clauses = vec![format!("{who} calls {}{on}", case.call)];
    clauses.extend((!case.tags.is_empty()).then(|| tagged(&case.tags)));
    clauses.extend(case.created_by.as_ref().map(|agent| format!("made by {}", quoted(agent))));
    clauses.extend(match case.lookup {
        Lookup::Found => None,
        Lookup::Absent => Some("which does not exist yet".to_owned()),
        Lookup::Failed => Some("whose lookup fails".to_owned()),
        Lookup::Unchecked => Some("which cannot be checked".to_owned()),
    });
    clauses.extend(target(Place::Source(0)).map(|source| format!("using {source}")));
    clauses.extend(case.tags_of.values().map(tagged));
    clauses.extend(params.iter().map(|name| match case.params.get(name) {
        Some(value @ (Value::Array(_) | Value::Object(_))) if value.to_string().len() > 80 => format!("with {name}"),
        Some(value) => format!("with {name} {}", clipped(&value.to_string(), 80)),
        None => format!("without {name}"),
    }));
    for (verb, members) in [("adding", &case.adds), ("changing", &case.changes), ("deleting", &case.deletes)] {
        clauses.extend((!members.is_empty()).then(|| format!("{verb} {}", members.join(" and "))));
    }
    clauses.extend(case.region.as_ref().map(|region| format!("in {region}")));
    clauses.extend(case.account.as_ref().map(|account| format!("in the account {account}")));
    clauses.extend((!case.account_name.is_empty()).then(|| format!("in the account {}", quoted(&case.account_name))));
    clauses.extend(case.production.then(|| "in a production account".to_owned()));
    clauses.extend(case.cost.filter(|cost| *cost > 0).map(|cost| format!("at ${cost} a month")));
    clauses.extend(case.prepares.map(|prepares| format!("preparing a stack's {}", prepares.name())));
    clauses.extend(case.reversible.then(|| "which can be undone".to_owned()));
    clauses.extend(case.reads_back.then(|| "where a client or a grant asks for the secrets in the answer".to_owned()));
    clauses.extend(
        case.classes
            .map(|classes| format!("found to be {}", Vec::from_iter(classes.iter().map(Class::name)).join(" and "))),
    );
    clauses.extend(case.since.iter().map(|(id, ago)| format!("{ago} after `{}`", id.trim_end_matches(OPTIONAL))));
    if let Some(Earlier { call, is_before_reload }) = earlier {
        let count = counted(case.used.values().max().copied().unwrap_or(0), "target");
        let ago = case.used_ago.as_ref().map(|ago| format!(" {ago} ago")).unwrap_or_default();
        clauses.push(format!("after {count} of {call}{ago}"));
        clauses.extend(is_before_reload.then(|| "from before the new rules were loaded".to_owned()));
    }
    clauses.join(", ")
}
