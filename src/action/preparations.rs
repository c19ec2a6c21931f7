//! What the calls that prepare a deployment leave for its card, since nobody was asked about them.
//! Someone who executes a change set outside the gateway is told none of it.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::Case;
use super::ledger::unless_bad;
use crate::facts::{Fact, Facts, Preparation, STACK};
use crate::findings::{Finding, Risk, quoted};
use crate::store::{Lapsing, StoreError, Tx, View};
use crate::wire::{Call, Params};

const DRAFT: &str = "cloudformation:CreateChangeSet";
const DELETE: &str = "cloudformation:DeleteStack";

/// By `bucket/key`.
const UPLOADS: Lapsing<Upload> = Lapsing::new("asset-uploads");
const UPLOAD_LIFETIME: SignedDuration = SignedDuration::from_hours(90 * 24);

/// By account, region and stack, and again with the change set's name. AWS does not show a change set's role, and a stack
/// keeps a role for its later calls. The rows are written before the change set is made, so a lost answer cannot hide it.
/// Nothing is taken out of a row, since a later draft of the same name may have failed.
const ROLES: Lapsing<BTreeSet<String>> = Lapsing::new("change-set-roles");
const ROLE_LIFETIME: SignedDuration = SignedDuration::from_hours(5 * 366 * 24);
/// A card lists all of a stack's, so a person is asked about any more.
const MAX_ROLES: usize = 16;

#[derive(Serialize, Deserialize)]
pub struct Upload {
    pub agent: String,
    pub etag: String,
    pub sha256: Option<String>,
    pub is_named_for_content: bool,
}

pub fn keep_upload(tx: &mut Tx<'_>, name: &str, upload: Upload) -> Result<(), StoreError> {
    tx.keep(&UPLOADS, name, upload, UPLOAD_LIFETIME)
}

/// For a call that is being released. A role that a rule accepts outright needs no later card.
pub(super) fn keep_roles(tx: &mut Tx<'_>, case: &Case) -> Result<(), StoreError> {
    let Some(facts) = case.facts.as_ref().filter(|_| case.operation == DRAFT) else { return Ok(()) };
    let was_asked = case.decision.findings.iter().any(|finding| finding.is(Risk::PassesRole) && !finding.accepted);
    let params = case.params.parse().unwrap_or_default();
    let role = given(&params, "RoleARN").filter(|_| was_asked || facts.prepares == Some(Preparation::ChangeSet));
    let Some((role, stack)) = role.zip(stack_keys(facts, &case.account, &case.region).next()) else { return Ok(()) };
    for key in [change_set_key(&stack, &params), stack] {
        let mut roles = unless_bad(tx.view().recall(&ROLES, &key))?.unwrap_or_default();
        roles.insert(role.to_owned());
        tx.keep(&ROLES, &key, roles, ROLE_LIFETIME)?;
    }
    Ok(())
}

/// Adds to a stack call's facts who uploaded its assets, and the roles that AWS may use for it.
pub fn add_to(view: &View<'_>, facts: &mut Facts, call: &Call, account: &str) -> Result<(), StoreError> {
    if call.op.id() == DRAFT {
        check_draft(view, facts, call, account)?;
    } else {
        facts.drafted_roles = drafted_roles(view, facts, call, account)?;
    }
    let Some(inspection) = &mut facts.inspection else { return Ok(()) };
    for (name, state) in &mut inspection.assets {
        let Some(etag) = state.get("ETag") else { continue };
        let upload = unless_bad(view.recall(&UPLOADS, name))?.filter(|upload| etag.as_str() == Some(&upload.etag));
        describe(upload, state);
    }
    Ok(())
}

fn describe(upload: Option<Upload>, state: &mut Params) {
    // Under a KMS key, the same content gets another ETag each time.
    if let Some(sha256) = upload.as_ref().and_then(|upload| upload.sha256.as_deref()) {
        state.remove("ETag");
        state.insert("SHA-256".into(), sha256.into());
    }
    let content = match upload.as_ref().is_some_and(|upload| upload.is_named_for_content) {
        true => "is what its name is the hash of",
        false => "not checked against its name",
    };
    let uploader = upload.map_or("not known to the gateway".into(), |upload| upload.agent);
    state.extend([("uploaded by".to_owned(), uploader.into()), ("content".to_owned(), content.into())]);
}

/// A draft does more than prepare if its role is new to a stack that is deployed without one, or that has had too many.
fn check_draft(view: &View<'_>, facts: &mut Facts, call: &Call, account: &str) -> Result<(), StoreError> {
    let both = given(&call.params, "RoleARN").zip(stack_keys(facts, account, &call.region).next());
    let Some((role, stack)) = both else { return Ok(()) };
    let known = view.recall(&ROLES, &stack)?.unwrap_or_default();
    let why = if facts.inspection.as_ref().is_some_and(|it| it.adds_role) {
        "the stack has no role, and may take on this one at once".to_owned()
    } else if known.len() >= MAX_ROLES {
        format!("change sets of this stack have been given {} other roles", known.len())
    } else {
        return Ok(());
    };
    if !known.contains(role) && facts.prepares.take().is_some() {
        facts.drafted_roles.push(Finding::new(Risk::PassesRole, why));
    }
    Ok(())
}

/// Those of the change set that the call executes come first.
fn drafted_roles(view: &View<'_>, facts: &Facts, call: &Call, account: &str) -> Result<Vec<Finding>, StoreError> {
    let Some(inspection) = &facts.inspection else { return Ok(Vec::new()) };
    let executes = inspection.is_of_change_set();
    let is_new = facts.targets.first().is_some_and(|stack| stack.fact == Fact::Absent);
    let is_empty = call.op.id() == DELETE && inspection.changes.is_empty() && inspection.unlisted.is_none();
    if !executes && (is_new || is_empty) {
        return Ok(Vec::new());
    }
    let (mut own, mut others) = (BTreeSet::new(), BTreeSet::new());
    for stack in stack_keys(facts, account, &call.region) {
        if executes {
            own.extend(view.recall(&ROLES, &change_set_key(&stack, &call.params))?.unwrap_or_default());
        }
        others.extend(view.recall(&ROLES, &stack)?.unwrap_or_default());
    }
    let whose = if own.len() > 1 { "a change set of this name was" } else { "this change set was" };
    let first = own.iter().map(|role| format!("{whose} given the role {}", quoted(role)));
    let rest = others.difference(&own).map(|role| format!("the stack may keep a change set's role {}", quoted(role)));
    Ok(first.chain(rest).map(|detail| Finding::new(Risk::PassesRole, detail)).collect())
}

fn given<'a>(params: &'a Params, member: &str) -> Option<&'a str> {
    params.get(member)?.as_str().filter(|text| !text.is_empty())
}

/// A call gives its name, or its ARN, which ends in `changeSet/NAME/ID`.
fn change_set_key(stack: &str, params: &Params) -> String {
    let given = given(params, "ChangeSetName").unwrap_or_default();
    format!("{stack}/{}", given.split('/').nth(1).unwrap_or(given))
}

fn stack_keys(facts: &Facts, account: &str, region: &str) -> impl Iterator<Item = String> {
    facts.targets.iter().filter(|it| it.kind == STACK).map(move |stack| format!("{account}/{region}/{}", stack.name))
}
