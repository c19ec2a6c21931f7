//! What a decision asks before a call goes through. One decision is as strict as another if it meets all its demands.

use serde::{Deserialize, Serialize};

use super::decision::{Decision, Verdict};
use crate::catalog::Class;
use crate::findings::Risk;

/// The weightiest first. Each is written as an example's `demands` has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Demand {
    /// `denial`: it is denied.
    Denial,
    /// `person`: it is held.
    Person,
    /// `screening`: the secrets in its answer are hidden.
    Screening,
    /// `2-approvers` and so on: it needs that many people.
    Approvers(u8),
    /// `typed-name`: an approver has to type the target's name.
    TypedName,
    /// `no-grant`: no grant releases it.
    NoGrant,
    /// `grant-for-CLASS`: a grant has to cover this class.
    GrantFor(Class),
    /// `own-grant`: a grant has to be confined to what the agent made.
    OwnGrant,
    /// `unaccepted-FINDING`: no rule accepts this finding, so a plan releases the call only if its card showed it.
    Unaccepted(Risk),
    /// `wait`: nobody can approve it while a lookup may yet succeed.
    Wait,
    /// `no-emergency`: a forbid could not be checked, so nobody can break the glass.
    NoEmergency,
}

impl Demand {
    /// With each of these numbers of approvers.
    pub fn all(approvers: impl IntoIterator<Item = u8>) -> impl Iterator<Item = Self> {
        let approvers = approvers.into_iter().filter(|count| *count > 1).map(Self::Approvers);
        ([Self::Denial, Self::Person, Self::Screening].into_iter())
            .chain(approvers)
            .chain([Self::TypedName, Self::NoGrant])
            .chain(Class::ALL.map(Self::GrantFor))
            .chain([Self::OwnGrant])
            .chain(Risk::ALL.map(Self::Unaccepted))
            .chain([Self::Wait, Self::NoEmergency])
    }

    /// Those that `old` makes and `new` does not meet.
    pub fn dropped(old: &Decision, new: &Decision) -> Vec<Self> {
        let is_made = |demand: &Self| match demand {
            _ if old.verdict == Verdict::Deny => *demand == Self::Denial,
            Self::GrantFor(_) | Self::OwnGrant if !old.grantable => false,
            Self::Unaccepted(risk) => old.findings.iter().any(|found| found.is(*risk) && !found.accepted),
            _ => demand.is_met_by(old),
        };
        Self::all([old.approvers]).filter(is_made).filter(|demand| !demand.is_met_by(new)).collect()
    }

    pub fn is_met_by(self, decision: &Decision) -> bool {
        match (decision.verdict, self) {
            (Verdict::Deny, _) | (Verdict::Hold, Self::Person) => true,
            (_, Self::Screening) => !decision.unscreen,
            (_, Self::Unaccepted(risk)) => !decision.findings.iter().any(|found| found.is(risk) && found.accepted),
            (Verdict::Permit, _) | (_, Self::Denial) => false,
            (_, Self::Approvers(count)) => decision.approvers >= count,
            (_, Self::TypedName) => decision.confirm.is_some(),
            (_, Self::NoGrant) => !decision.grantable,
            (_, Self::GrantFor(class)) => !decision.grantable || decision.held.contains(class),
            (_, Self::OwnGrant) => !decision.grantable || decision.passes_own_role,
            (_, Self::Wait) => decision.awaits_facts,
            (_, Self::NoEmergency) => !decision.unchecked.is_empty(),
        }
    }
}

impl From<Demand> for String {
    fn from(demand: Demand) -> Self {
        match demand {
            Demand::Denial => "denial",
            Demand::Person => "person",
            Demand::Screening => "screening",
            Demand::Approvers(count) => return format!("{count}-approvers"),
            Demand::TypedName => "typed-name",
            Demand::NoGrant => "no-grant",
            Demand::GrantFor(class) => return format!("grant-for-{}", class.name()),
            Demand::OwnGrant => "own-grant",
            Demand::Unaccepted(risk) => return format!("unaccepted-{}", risk.name()),
            Demand::Wait => "wait",
            Demand::NoEmergency => "no-emergency",
        }
        .to_owned()
    }
}

impl TryFrom<String> for Demand {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let known = Self::all(2..=u8::MAX).find(|demand| String::from(*demand) == name);
        let names = || Vec::from_iter(Self::all([2, 3]).map(String::from)).join(", ");
        known.ok_or_else(|| format!("unknown demand {name:?}; there are {}", names()))
    }
}
