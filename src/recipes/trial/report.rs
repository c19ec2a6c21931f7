//! What a trial found. Its words come from the recipes, the catalog and AWS's error codes, and never from a resource.
//! So it can go in a bug report.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::facts::Tier;
use crate::recipes::format::resource_type::ResourceType;

/// One type's line in the report.
#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub tier: Tier,
    pub result: TrialResult,
    /// How many resources were looked up.
    pub tried: usize,
    /// The IAM actions that were denied.
    pub permissions: BTreeSet<String>,
    pub problems: BTreeSet<String>,
    /// A listing got no answer at all.
    #[serde(skip)]
    pub(super) is_unheard: bool,
}

/// The worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TrialResult {
    Misreads,
    LacksPermission,
    /// A call was throttled or late, or failed at AWS.
    Unanswered,
    Works,
    /// The service is not in this region, or refused to list the type.
    Unavailable,
    NoResources,
    /// The recipe does not say how to list the type.
    NoListing,
}

impl Trial {
    pub fn new(kind: &'static ResourceType) -> Self {
        let (permissions, problems) = Default::default();
        Self {
            kind: &kind.id,
            tier: kind.tier,
            result: TrialResult::NoListing,
            tried: 0,
            permissions,
            problems,
            is_unheard: false,
        }
    }

    /// Keeps the worst result.
    pub fn reach(&mut self, result: TrialResult) {
        self.result = self.result.min(result);
    }

    pub fn note(&mut self, result: TrialResult, problem: String) {
        self.reach(result);
        self.problems.insert(problem);
    }
}
