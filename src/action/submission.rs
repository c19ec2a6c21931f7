//! A judged call, as it is put to the store.

use std::borrow::Cow;
use std::sync::Arc;

use super::changes::Draft;
use super::grant::CostCap;
use super::ledger::SECRETS;
use super::plan::Claim;
use super::{Action, ActionId, Case};
use crate::facts::{Comparison, Facts};
use crate::store::{StoreError, Tx};
use crate::vault::Sealed;

/// A live request, judged a moment ago.
pub struct Submission {
    pub fingerprint: String,
    pub invocation: Option<String>,
    pub key: String,
    pub case: Arc<Case>,
    /// The parameters, sealed for the fingerprint, where the case masks any.
    pub secrets: Option<Sealed>,
    pub harmless_to_repeat: bool,
    /// Every target was looked up just now.
    pub fresh: bool,
    /// Without a connection to AWS it is not released.
    pub has_connection: bool,
    /// The action that this request has been waiting on.
    pub joined: Option<ActionId>,
    /// The grants that would release it, or let it see secrets.
    pub grants: Vec<ActionId>,
    pub cap: Option<Box<CostCap>>,
    pub plan: Option<Box<Claim>>,
    /// The address of the step that releases it, once that is known.
    pub step: Option<String>,
    /// What is kept to list the change, and to undo it.
    pub draft: Option<Box<Draft>>,
    /// The key of the opening that it claims to continue.
    pub continues: Option<String>,
    /// Its first target is a change set, and the fingerprint is of what that holds and not of its name.
    pub is_of_draft: bool,
}

impl Submission {
    /// With fresh facts, no connection, and nothing but its case to release it.
    pub fn new(fingerprint: String, key: String, case: Case) -> Self {
        Self {
            fingerprint,
            invocation: None,
            key,
            case: Arc::new(case),
            secrets: None,
            harmless_to_repeat: false,
            fresh: true,
            has_connection: false,
            joined: None,
            grants: Vec::new(),
            cap: None,
            plan: None,
            step: None,
            draft: None,
            continues: None,
            is_of_draft: false,
        }
    }

    pub(super) fn new_action(&self, id: ActionId) -> Action {
        let action = Action::new(id, self.fingerprint.clone(), self.case.clone());
        Action { harmless_to_repeat: self.harmless_to_repeat, ..action }
    }

    /// Its case. If it is for a later copy of the change set that `action` shows, then as if it were for that one.
    pub(super) fn as_shown(&self, action: &Action) -> Cow<'_, Case> {
        let both = self.case.facts.as_ref().zip(action.case.facts.as_ref()).filter(|_| self.is_of_draft);
        let Some(facts) = both.and_then(|(now, shown)| now.as_copy_of(shown)) else { return Cow::Borrowed(&self.case) };
        let mut case = Case { facts: Some(facts), ..(*self.case).clone() };
        if case.decision.confirm.as_deref() == self.case.subjects().next() {
            Arc::make_mut(&mut case.decision).confirm = action.case.subjects().next().map(str::to_owned);
        }
        Cow::Owned(case)
    }

    pub(super) fn has_facts(&self, shown: &Facts) -> bool {
        self.fresh && self.case.facts.as_ref().is_some_and(|now| now.compare(shown) == Comparison::Same)
    }

    pub(super) fn secret_bytes(&self) -> i64 {
        self.secrets.as_ref().map_or(0, |sealed| sealed.len() as i64)
    }

    /// Makes this request the one that `action` describes. Its idempotency token may differ from the last one's.
    pub(super) fn update(&mut self, tx: &mut Tx<'_>, action: &mut Action) -> Result<(), StoreError> {
        std::mem::swap(&mut action.case, &mut self.case);
        std::mem::swap(&mut action.key, &mut self.key);
        (action.secret_bytes, action.stuck) = (self.secret_bytes(), None);
        self.secrets.as_ref().map_or(Ok(()), |secrets| tx.put(&SECRETS, action.id.as_str(), secrets))
    }
}
