//! Each agent's grants, compiled. The store has the last word on whether one can still be used.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::RwLock;

use crate::action::ActionId;
use crate::action::grant::{self, Given};
use crate::rules::{Decision, Grant, Needs, Question, RuleSet, Verdict};
use crate::store::{Store, StoreError};

pub struct CompiledGrants {
    by_agent: RwLock<HashMap<String, Arc<Vec<CompiledGrant>>>>,
    store: Store,
}

pub struct CompiledGrant {
    id: ActionId,
    expires: Timestamp,
    grant: Grant,
}

/// A grant whose permit matches a call.
#[derive(Clone, Copy)]
pub struct GrantMatch {
    pub id: ActionId,
    pub unscreens: bool,
}

impl CompiledGrants {
    pub fn new(store: Store) -> Self {
        Self { by_agent: RwLock::default(), store }
    }

    pub fn of(&self, agent: &str) -> Result<Arc<Vec<CompiledGrant>>, StoreError> {
        if let Some(grants) = self.by_agent.read().get(agent) {
            return Ok(grants.clone());
        }
        // The lock is held over the read, so that a new grant's `forget` cannot come between read and insert.
        let mut known = self.by_agent.write();
        let grants = self.store.view(|view| grant::unexpired(view, Some(agent)))?.into_iter();
        let compiled = grants.filter_map(|Given { id, expires, permit, .. }| {
            Some(CompiledGrant { id, expires, grant: Grant::compile(&permit).ok()?.given_as(id.as_str()) })
        });
        Ok(known.entry(agent.to_owned()).or_insert(Arc::new(compiled.collect())).clone())
    }

    /// Call it after any grant has been given or revoked.
    pub fn forget(&self) {
        self.by_agent.write().clear();
    }
}

impl CompiledGrant {
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires <= now
    }

    pub fn needs(&self, rules: &RuleSet, question: &Question<'_>) -> Needs {
        self.grant.needs(rules, question.agent, question.call, question.classes)
    }

    /// A call that the rules permit anyway uses up a grant only where that lets it see a secret.
    pub fn matches(&self, rules: &RuleSet, question: &Question<'_>, decision: &Decision) -> Option<GrantMatch> {
        let unscreens = self.grant.unscreens(rules, question);
        let reveals = unscreens && !decision.unscreen && !question.call.op.model.screened.is_empty();
        let applies = self.grant.covers(question, decision) || decision.verdict == Verdict::Permit && reveals;
        applies.then_some(GrantMatch { id: self.id, unscreens })
    }
}
