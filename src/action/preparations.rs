//! What the calls that prepare a deployment leave for its card, since nobody was asked about them.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::Case;
use super::ledger::unless_bad;
use crate::facts::{Facts, Preparation, STACK};
use crate::findings::{Finding, Risk};
use crate::store::{Lapsing, StoreError, Tx, View};
use crate::wire::Params;

/// By `bucket/key`.
const UPLOADS: Lapsing<Upload> = Lapsing::new("asset-uploads");
const UPLOAD_LIFETIME: SignedDuration = SignedDuration::from_hours(90 * 24);

/// By account, region and stack. AWS does not show a change set's role, and a stack keeps a role for its later change
/// sets. The row is written before the change set is made, so a lost answer cannot hide it.
const ROLES: Lapsing<BTreeSet<Finding>> = Lapsing::new("drafted-roles");
const ROLE_LIFETIME: SignedDuration = SignedDuration::from_hours(5 * 366 * 24);
/// More than a card lists.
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

/// For a call that is being released.
pub(super) fn keep_roles(tx: &mut Tx<'_>, case: &Case) -> Result<(), StoreError> {
    let Some(facts) = case.facts.as_ref().filter(|it| it.prepares == Some(Preparation::ChangeSet)) else {
        return Ok(());
    };
    let passed = case.decision.findings.iter().filter(|finding| finding.is(Risk::PassesRole));
    for (finding, key) in passed.zip(stack_keys(facts, &case.account, &case.region)) {
        let mut roles = unless_bad(tx.view().recall(&ROLES, &key))?.unwrap_or_default();
        if roles.len() < MAX_ROLES {
            let detail = format!("a change set was made for this stack with a role: {}", finding.detail);
            roles.insert(Finding::new(Risk::PassesRole, detail));
        }
        tx.keep(&ROLES, &key, roles, ROLE_LIFETIME)?;
    }
    Ok(())
}

/// Adds to a stack call's inspection who uploaded its assets, and the roles that its change set may have.
pub fn add_to(view: &View<'_>, facts: &mut Facts, account: &str, region: &str) -> Result<(), StoreError> {
    let stacks = Vec::from_iter(stack_keys(facts, account, region));
    let Some(inspection) = &mut facts.inspection else { return Ok(()) };
    if inspection.is_of_change_set() {
        for key in stacks {
            view.recall(&ROLES, &key)?.into_iter().flatten().for_each(|role| role.add_to(&mut inspection.findings));
        }
    }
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

fn stack_keys(facts: &Facts, account: &str, region: &str) -> impl Iterator<Item = String> {
    facts.targets.iter().filter(|it| it.kind == STACK).map(move |stack| format!("{account}/{region}/{}", stack.name))
}
