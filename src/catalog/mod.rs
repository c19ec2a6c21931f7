//! What AWS's published models say about every service, with the reviewed corrections applied.

mod arn;
mod class;
mod embedded;
mod endpoint;
mod endpoint_rules;
mod lookups;
mod model;
mod partition;
mod path;
mod pattern;
mod review;
#[cfg(test)]
mod tests;

pub use arn::{Arn, is_account_id};
pub use class::{Class, Classes};
pub use embedded::{
    derived_recipe, host_prefixes, names, names_with_own, operation, service, signed_as, terraform_types, tokens,
    version,
};
pub use endpoint::{Endpoint, EndpointError, endpoint};
pub use lookups::{LOOKUPS, Quota};
pub use model::{
    Auth, Discovery, Location, Member, Op, Operation, Protocol, Service, Shape, ShapeId, Structure, TimestampFormat,
    XmlNamespace,
};
pub use partition::{Partition, partition};
pub use path::{Path, PathError};
pub use pattern::Pattern;
pub use review::{RoundTrip, Screening};
