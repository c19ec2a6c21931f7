//! Knowing a repeat by what it would do, where its client makes up part of it anew on each run.
//! `catalog/repeats.toml` explains each field.
//!
//! A draft is a change set: one call makes it, and another carries it out.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use jiff::SignedDuration;
use serde::Deserialize;

use super::Case;
use super::ledger::unless_bad;
use crate::catalog::{self, Op, Pattern};
use crate::facts::{Fact, Facts};
use crate::store::{Lapsing, StoreError, Tx, View};
use crate::value::Value;
use crate::wire::Call;

#[expect(clippy::expect_used, reason = "the file is built in, and a test reads it")]
static FILE: LazyLock<File> =
    LazyLock::new(|| toml::from_str(include_str!("../../catalog/repeats.toml")).expect("repeats.toml is valid"));

/// By a change set's id: the agent, and the keyed hash of the call that made it. AWS does not show all that one holds,
/// such as its role and its `NoEcho` values.
const DRAFTS: Lapsing<(String, String)> = Lapsing::new("drafts");
const DRAFT_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Deserialize)]
struct File {
    tokens: Vec<String>,
    calls: Vec<Repeatable>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Repeatable {
    operations: Vec<String>,
    made_up: BTreeMap<String, Pattern>,
    labels: Vec<String>,
    policy: Option<Policy>,
    pub drafts: Option<String>,
    pub executes: Option<Executes>,
    stands: Option<Stands>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Policy {
    field: String,
    mentions: Pattern,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Executes {
    member: String,
    within: String,
    id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stands {
    pub hours: u8,
    free: Vec<String>,
    everywhere: bool,
    unless: Vec<String>,
    pub what: String,
}

pub fn of(op: Op) -> Option<&'static Repeatable> {
    FILE.calls.iter().find(|entry| entry.operations.iter().any(|id| id == op.id()))
}

/// The later calls that an approval of `case` would cover. Going over a budget is approved for one call.
pub fn stands(Case { operation, decision, .. }: &Case) -> Option<&'static Stands> {
    let stands = of(catalog::operation(operation)?)?.stands.as_ref()?;
    let is_for_one = decision.budgets.iter().any(|budget| decision.rules.contains(&budget.rule))
        || decision.findings.iter().any(|finding| stands.unless.contains(&finding.name));
    (!is_for_one).then_some(stands)
}

/// Without the idempotency tokens that the model does not mark. The canonical form leaves out the others.
pub fn without_tokens(call: &Call) -> Cow<'_, Call> {
    let mut left = Cow::Borrowed(call);
    for name in call.params.keys().filter(|name| FILE.tokens.contains(name)) {
        if call.op.input().iter().any(|member| member.name == *name && !member.idempotency_token) {
            left.to_mut().params.remove(name);
        }
    }
    left
}

/// A call that reuses a token may be answered with an earlier draft, so the first word on one stands.
pub fn keep_draft(tx: &mut Tx<'_>, agent: String, id: &str, content: String) -> Result<(), StoreError> {
    match tx.view().recall(&DRAFTS, id) {
        Ok(None) => tx.keep(&DRAFTS, id, (agent, content), DRAFT_LIFETIME),
        kept => unless_bad(kept).map(drop),
    }
}

/// What a draft holds, if this agent made it through the gateway.
pub fn draft(view: &View<'_>, agent: &str, id: &str) -> Result<Option<String>, StoreError> {
    Ok(unless_bad(view.recall(&DRAFTS, id))?.filter(|(maker, _)| maker == agent).map(|(_, content)| content))
}

impl Repeatable {
    /// `call` without what its client made up. `is_read` says whether a rule reads a parameter.
    pub fn essence(&self, call: &Call, facts: Option<&Facts>, is_read: impl Fn(&str) -> bool) -> Call {
        let is_free = self.policy.as_ref().is_none_or(|policy| {
            first_field(facts, &policy.field).is_some_and(|text| !policy.mentions.is_match(&text))
        });
        let mut call = call.clone();
        call.params.retain(|name, value| {
            if let Some((made_up, text)) = self.made_up.get(name).zip(value.as_str()) {
                *value = made_up.cut_from(text).into();
                if value.as_str() == Some("") {
                    return false;
                }
            }
            !(is_free && self.labels.contains(name) && !is_read(name))
        });
        call
    }
}

impl Executes {
    /// Clients name a draft by its id, and then a lookup that fails does not hide which it is.
    pub fn draft_id(&self, call: &Call, facts: Option<&Facts>) -> Option<String> {
        first_field(facts, &self.id).or_else(|| Some(call.params.get(&self.member)?.as_str()?.to_owned()))
    }

    /// Has `call` name its draft by what that holds, as a list, which no request can give there.
    pub fn replace_names(&self, call: &mut Call, content: String) {
        call.params.remove(&self.within);
        call.params.insert(self.member.clone(), vec![content].into());
    }
}

impl Stands {
    /// What all the calls that one approval covers have in common.
    pub fn widen(&self, mut essence: Call) -> Call {
        essence.params.retain(|name, _| !self.free.contains(name));
        if self.everywhere {
            essence.region.clear();
        }
        essence
    }
}

fn first_field(facts: Option<&Facts>, label: &str) -> Option<String> {
    let Fact::Found(resource) = &facts?.targets.first()?.fact else { return None };
    resource.field(label).as_ref().and_then(Value::as_str).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_in_its_operations_model() {
        for entry in &FILE.calls {
            for op in entry.operations.iter().map(|id| catalog::operation(id).unwrap()) {
                let names = entry
                    .made_up
                    .keys()
                    .chain(&entry.labels)
                    .chain(entry.executes.iter().flat_map(|it| [&it.member, &it.within]));
                for name in names.chain(entry.stands.iter().flat_map(|it| &it.free)) {
                    assert!(op.input().iter().any(|member| member.name == *name), "{op:?} {name}");
                }
                assert!(entry.drafts.iter().all(|name| op.output().iter().any(|member| member.name == *name)));
            }
        }
    }

    #[test]
    fn of_a_session_name_that_may_matter_only_what_sdks_make_up_is_left_out() {
        let op = catalog::operation("sts:AssumeRole").unwrap();
        for (name, kept) in [
            ("botocore-session-1798876800", None),
            ("aws-go-sdk-1798876800123456789", None),
            ("aws-sdk-js-1798876800123", None),
            ("1798876800123456789", None),
            ("deploy-1798876800", Some("deploy")),
            ("tenant-111122223333", Some("tenant-111122223333")),
            ("admin-botocore-session-1", Some("admin-botocore-session-1")),
        ] {
            let params = [("RoleSessionName".to_owned(), name.into())].into_iter().collect();
            let call = Call { op, region: String::new(), params, unknown: Vec::new(), payload: None };
            let essence = of(op).unwrap().essence(&call, None, |_| false);
            assert_eq!(essence.params.get("RoleSessionName").and_then(Value::as_str), kept, "{name}");
        }
    }
}
