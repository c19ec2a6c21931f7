//! Which rules matched lately, by everything that they could read. Cedar takes as long as the rest of a call.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::findings::Finding;
use crate::rules::language::condition::Truth;
use crate::rules::language::inputs::Input;
use crate::rules::language::params::ParamPaths;
use crate::rules::language::rule::Rule;
use crate::rules::question::Question;

/// Every rule whose condition is not plainly false.
pub type Matches = Arc<[(Arc<Rule>, Truth)]>;

#[derive(Debug)]
pub struct Memo(Mutex<LruCache<Key, Matches>>);

/// A hash, since a parameter may be large or secret.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key([u8; 32]);

const CAPACITY: NonZeroUsize = NonZeroUsize::MIN.saturating_add(4095);

impl Default for Memo {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(CAPACITY)))
    }
}

impl Memo {
    pub fn get_or(&self, key: Key, evaluate: impl FnOnce() -> Matches) -> Matches {
        let known = self.0.lock().get(&key).cloned();
        known.unwrap_or_else(|| {
            let matches = evaluate();
            self.0.lock().put(key, matches.clone());
            matches
        })
    }
}

impl Key {
    /// What rules with these inputs can read of a call, its targets aside. `None` where that is seldom the same twice.
    pub fn of_call(
        wanted: &ParamPaths,
        inputs: &BTreeSet<Input>,
        question: &Question,
        findings: &[Finding],
    ) -> Option<Self> {
        let Question { agent, account, account_name, call, classes, .. } = question;
        let is_covered = |input: &Input| match input {
            Input::Action(_) | Input::Agent | Input::Account | Input::AccountName | Input::Region | Input::Findings => {
                true
            }
            Input::Param(_) | Input::HasParam(_) | Input::Kind | Input::Name | Input::Arn | Input::Tag(_) => true,
            Input::Mark(_) | Input::Prepares | Input::Reversible | Input::Creator | Input::New => true,
            Input::AgentHistory(_) | Input::TargetHistory(_) | Input::Cost | Input::Effects => false,
        };
        inputs.iter().all(is_covered).then_some(())?;
        let members: Vec<_> = wanted.members().map(|name| call.params.get(name)).collect();
        let findings: Vec<_> = findings.iter().map(|found| &found.name).collect();
        Self::default().and(&(
            agent,
            (account, account_name),
            call.op.id(),
            &call.region,
            classes,
            findings,
            members,
            question.prepares(),
            question.is_reversible(),
        ))
    }

    pub fn and(self, more: &impl Serialize) -> Option<Self> {
        let mut bytes = Vec::with_capacity(256);
        bytes.extend(self.0);
        serde_json::to_writer(&mut bytes, more).ok()?;
        Some(Self(Sha256::digest(bytes).into()))
    }
}
