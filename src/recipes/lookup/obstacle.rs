//! Why a lookup could not be trusted to reach the resource that a call would.

use crate::catalog::Arn;
use crate::facts::{Role, Tier};
use crate::recipes::naming::name::{Place, ResourceName};
use crate::recipes::naming::references::Reference;
use crate::wire::Call;

#[derive(Clone, Copy, PartialEq)]
pub enum Obstacle {
    Spelling,
    /// Some services act in the region that they were called in, whatever region the ARN says. So it is read in both.
    Region,
    /// A lookup would find only a namesake in the caller's account.
    Account,
}

impl Obstacle {
    pub fn of(reference: &Reference, home: &Place) -> Option<Self> {
        let ResourceName { kind, place, understood, given, .. } = &reference.named;
        let is_label = place.region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let says_whose = |text: String| {
            text.contains("{arn}")
                || text.contains("{account}")
                || text.contains("{given}") && given.contains(&*place.account)
        };
        let reaches_others =
            || kind.reads.first().is_none_or(|read| read.with.values().map(|with| with.to_string()).any(says_whose));
        if !understood || !is_label {
            Some(Self::Spelling)
        } else if place.region != home.region && reference.relation.role() == Role::Subject {
            Some(Self::Region)
        } else if place.account != home.account && !reaches_others() {
            Some(Self::Account)
        } else {
            None
        }
    }

    /// Whether the target is unchecked, and not a failed lookup. A derived recipe may not know every form of a name.
    pub fn leaves_unchecked(self, named: &ResourceName) -> bool {
        self != Self::Spelling || named.kind.tier != Tier::Reviewed
    }

    pub fn explain(self, named: &ResourceName, home: &Place) -> String {
        match self {
            Self::Spelling => format!("it is not written as a name of the type {}", named.kind.id),
            Self::Region => format!("it is in {}, and the call is for {}", named.place.region, home.region),
            Self::Account => "it is in another account, where the gateway cannot read it".into(),
        }
    }
}

/// What a service that ignores the region or the account in an ARN would act on.
pub fn namesake(reference: &Reference, home: &Place) -> Option<Box<ResourceName>> {
    let is_elsewhere = || matches!(Obstacle::of(reference, home), Some(Obstacle::Region | Obstacle::Account));
    let named = &reference.named;
    (named.place != *home && is_elsewhere()).then(|| {
        let given = match Arn::parse(&named.given) {
            Some(_) => named.given.replacen(&format!(":{}:", named.place.region), &format!(":{}:", home.region), 1),
            None => named.given.clone(),
        };
        Box::new(ResourceName { place: home.clone(), given, ..named.clone() })
    })
}

/// Whether the type's first read takes the name just as `call` does. If AWS then finds nothing, nor will the call.
pub fn is_asked_alike(named: &ResourceName, call: &Call) -> bool {
    let ResourceName { kind, given, .. } = named;
    // A form with no name in it marks a spelling that reaches a resource where the reads do not.
    let is_untraceable =
        given.trim() != given || kind.forms.iter().any(|form| form.matches(given)) && !named.understood;
    let takes_it =
        |variable| matches!(variable, "{given}" | "{arn}") || variable == "{name}" && Arn::parse(given).is_none();
    let first = kind
        .reads
        .first()
        .filter(|read| !read.listed && read.op.is_some_and(|op| op.service.name == call.op.service.name));
    let mut members = first.into_iter().flat_map(|read| read.with.iter());
    !is_untraceable
        && members.any(|(member, with)| {
            with.as_str().is_some_and(takes_it) && call.params.get(member).is_some_and(|value| value == given.as_str())
        })
}
