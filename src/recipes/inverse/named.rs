//! A resource's name in a form that can be stored.

use serde::{Deserialize, Serialize};

use crate::facts::Target;
use crate::recipes::format::embedded;
use crate::recipes::format::relation::Relation;
use crate::recipes::naming::name::{Place, ResourceName};
use crate::recipes::naming::references::Reference;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Named {
    #[serde(rename = "type")]
    kind: String,
    given: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    within: Option<String>,
    pub region: String,
    pub account: String,
}

impl Named {
    pub fn of(ResourceName { kind, given, within, place, .. }: &ResourceName) -> Self {
        let (region, account) = (place.region.to_string(), place.account.to_string());
        Self { kind: kind.id.clone(), given: given.clone(), within: within.clone(), region, account }
    }

    pub fn of_target(target: &Target, region: &str, account: &str) -> Self {
        let (kind, given) = (target.kind.clone(), target.name.clone());
        Self { kind, given, within: None, region: region.into(), account: account.into() }
    }

    pub fn place(&self) -> Place {
        Place::new(&self.region, &self.account)
    }

    pub fn parsed(&self) -> ResourceName {
        ResourceName::parse(embedded::kind("", &self.kind), &self.given, self.within.as_deref(), self.place())
    }

    pub fn reference(&self) -> Reference {
        Reference { named: self.parsed(), relation: Relation::On }
    }
}
