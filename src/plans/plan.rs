//! A plan, as the gateway keeps it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::planned::Field;
use super::unknown::Unknown;
use crate::catalog::{self, Arn};
use crate::facts::{Effect, Fact, NEW, Role, Target};
use crate::recipes;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// Deletes first.
    pub steps: Vec<Step>,
    /// Those of every step, in the steps' order. Progress is counted by position here.
    pub calls: Vec<PlannedCall>,
    pub(super) unknowns: Vec<Unknown>,
    /// The values that the file marks as sensitive.
    pub sensitive: BTreeSet<String>,
    pub is_of_terraform: bool,
    /// It is an undo, whose calls may hold old data that the log has never had.
    #[serde(skip)]
    pub hides_data: bool,
    /// What it leaves out of its steps.
    pub remarks: Vec<String>,
}

/// What is done to one resource, or one call of a list. A replacement is two steps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub address: String,
    pub effect: Effect,
    /// What its calls do not cover.
    pub gap: Option<String>,
    /// The role that its provider assumes.
    pub role: Option<String>,
    /// It is Terraform's own use of its state, which is never done, and changes what it acts on.
    pub is_state: bool,
    /// The first step that makes the same call. Nothing on the wire tells which of the two a call is for.
    pub(super) twin: usize,
    pub(super) naming: Naming,
}

/// How to find a step's resource in AWS's answers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Naming {
    /// What AWS may call its type, in words: `security group`.
    pub nouns: Vec<Vec<String>>,
    /// Its ids, where it exists already.
    pub ids: Vec<String>,
    /// The attributes that are not known yet. One that the provider builds has a template over the answer's members.
    pub unknown: BTreeMap<String, Option<String>>,
}

/// One call that a step takes, with the values that it may have.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlannedCall {
    pub step: usize,
    pub operation: String,
    pub region: String,
    pub(super) params: Vec<Field>,
    /// The SHA-256 that its streamed body must have. Without one, any body will do.
    pub sha256: Option<String>,
    /// How often it may be made.
    pub times: u32,
    /// Its step is done once it is. A step with no such call is done once any is.
    pub is_main: bool,
    /// It makes its step's resource. It may then also have members that are not planned, if they are empty.
    pub makes: bool,
    /// Its answer holds a secret, though its operation does not say so.
    pub reads_secret: bool,
    /// Why it cannot be undone, where that comes of a value that its sample leaves out.
    pub loss: Option<String>,
}

/// Why a file is not a plan. It may name a part of the file, and never quotes a value.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct PlanError(pub(super) String);

pub(super) const MAX_STEPS: usize = 10_000;
const MAX_CALLS: usize = 50_000;

impl Step {
    pub(super) fn new(address: String, effect: Effect) -> Self {
        Self { address, effect, gap: None, role: None, is_state: false, twin: 0, naming: Naming::default() }
    }
}

impl PlannedCall {
    pub(super) fn new(operation: &str, region: &str, params: Vec<Field>) -> Self {
        let (operation, region) = (operation.to_owned(), region.to_owned());
        Self {
            step: 0,
            operation,
            region,
            params,
            sha256: None,
            times: 1,
            is_main: false,
            makes: false,
            reads_secret: false,
            loss: None,
        }
    }

    /// Whether it makes resources of the target's kind.
    pub fn makes_kind_of(&self, target: &Target) -> bool {
        let (kind, name) = (target.kind.clone(), NEW.to_owned());
        let absent = Target {
            kind,
            name,
            arn: String::new(),
            role: Role::Subject,
            fact: Fact::Absent,
            tier: None,
            created: None,
            production: false,
        };
        catalog::operation(&self.operation).is_some_and(|op| recipes::would_make(op, Some(&absent)))
    }

    /// Where the recipes know nothing that it makes, any kind of its service will do.
    pub(super) fn could_make(&self, target: &Target) -> bool {
        let is_known = catalog::operation(&self.operation).is_some_and(recipes::may_make);
        self.is_in_region(target) && if is_known { self.makes_kind_of(target) } else { self.is_of_service(target) }
    }

    /// Whether the target could be a part of what it makes.
    pub(super) fn could_hold(&self, target: &Target) -> bool {
        self.is_in_region(target) && self.is_of_service(target) && !self.makes_kind_of(target)
    }

    fn is_of_service(&self, target: &Target) -> bool {
        self.operation.split(':').next() == target.kind.split(':').next()
    }

    fn is_in_region(&self, target: &Target) -> bool {
        Arn::parse(&target.arn).is_none_or(|arn| arn.region.is_empty() || arn.region == self.region)
    }
}

impl Plan {
    #[must_use]
    pub fn with_data_hidden(self) -> Self {
        Self { hides_data: true, ..self }
    }

    pub(super) fn push(&mut self, mut step: Step, calls: Vec<PlannedCall>) -> Result<(), PlanError> {
        if self.calls.len() + calls.len() > MAX_CALLS {
            return Err(PlanError(format!("its steps would make more than the limit of {MAX_CALLS} calls")));
        }
        step.twin = self.steps.len();
        self.calls.extend(calls.into_iter().map(|call| PlannedCall { step: step.twin, ..call }));
        self.steps.push(step);
        Ok(())
    }

    pub(super) fn find_twins(&mut self) {
        let mut first = BTreeMap::new();
        for call in self.calls.iter().filter(|call| call.makes) {
            let key = serde_json::to_string(&(&call.operation, &call.region, &call.params)).unwrap_or_default();
            let twin = *first.entry(key).or_insert(call.step);
            self.steps.get_mut(call.step).into_iter().for_each(|step| step.twin = twin);
        }
    }
}

pub(super) fn check_count(count: usize, what: &str) -> Result<(), PlanError> {
    match count {
        ..=MAX_STEPS => Ok(()),
        _ => Err(PlanError(format!("it has {count} {what}, and the limit is {MAX_STEPS}"))),
    }
}
