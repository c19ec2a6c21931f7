//! The keyed hashes by which a call's repeats, and the calls that continue it, find it.

use jiff::SignedDuration;

use super::judge::Judged;
use super::proposal::{Essence, Proposal};
use crate::action::repeats::{self, Repeatable};
use crate::action::settle::Opens;
use crate::store::{Store, StoreError};
use crate::vault::{Hasher, Vault};
use crate::wire::Call;

pub struct Fingerprints(Hasher);

impl Fingerprints {
    pub fn new(vault: &Vault) -> Self {
        Self(vault.hasher("fingerprint"))
    }

    /// Leaves out dates, signatures, the user agent and idempotency tokens, which differ between repeats.
    pub fn of(&self, proposal: &Proposal, call: &Call) -> String {
        let mut bytes = repeats::without_tokens(call).canonical_bytes();
        // An approval whose card showed no secret must not release one.
        bytes.extend(proposal.exposure.map_or(&[][..], |_| b"\0read-secret"));
        self.bound_hash(proposal, &call.region, &bytes)
    }

    /// The fingerprint of a call whose client makes up part of it. It depends on the facts and the rules.
    pub fn essence(
        &self,
        store: &Store,
        proposal: &Proposal,
        Judged { case, rules, .. }: &Judged,
        entry: &'static Repeatable,
    ) -> Result<(String, Essence), StoreError> {
        let (call, agent, facts) = (&*proposal.call, proposal.agent(), case.facts.as_ref());
        let mut essence = entry.essence(call, facts, |name| rules.reads_param(agent, call, case.classes, name));
        let mut is_of_draft = false;
        if let Some(executes) = &entry.executes
            && let Some(id) = executes.draft_id(call, facts)
            && let Some(content) = store.view(|view| repeats::draft(view, agent, &id))?
        {
            executes.replace_names(&mut essence, content);
            is_of_draft = true;
        }
        let opens = repeats::stands(case).map(|stands| Opens {
            key: format!("{agent}/{}", self.of(proposal, &stands.widen(essence.clone()))),
            repeats_for: Some(SignedDuration::from_hours(stands.hours.into())),
        });
        let drafts = entry.drafts.as_deref().map(|id| (id, self.of(proposal, &entry.essence(call, facts, |_| false))));
        Ok((self.of(proposal, &essence), Essence { is_of_draft, opens, drafts }))
    }

    pub fn of_plan(&self, proposal: &Proposal, plan: &[u8]) -> String {
        self.bound_hash(proposal, "plan", plan)
    }

    pub fn of_undo(&self, operator: &str, steps: &[u8]) -> String {
        hex::encode(self.0.hash(&[operator.as_bytes(), steps]).split_at(16).0)
    }

    pub fn opening_key(&self, proposal: &Proposal, claim: &str) -> String {
        format!("{}/{}", proposal.agent(), self.bound_hash(proposal, &proposal.call.region, claim.as_bytes()))
    }

    fn bound_hash(&self, proposal: &Proposal, region: &str, what: &[u8]) -> String {
        let [agent, account, principal, region] =
            [proposal.agent(), proposal.identity.account(), proposal.identity.principal(), region].map(str::as_bytes);
        hex::encode(self.0.hash(&[agent, account, principal, region, what]).split_at(16).0)
    }
}
