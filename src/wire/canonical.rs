//! The bytes that a call's fingerprint is the hash of. Stored holds and approvals depend on every one of them.

use serde::{Serialize, Serializer};
use smallvec::SmallVec;

use super::call::Call;
use crate::catalog::{Member, Service, Shape};
use crate::value::{Map, Value};

impl Call {
    /// The same bytes for the same call, whatever the order of its keys and whichever idempotency tokens it has.
    pub fn canonical_bytes(&self) -> Vec<u8> {
        let params = SortedMap { service: self.op.service, map: &self.params, members: self.op.input(), others: None };
        // Writing JSON to memory fails only for a key that is not a string.
        serde_json::to_vec(&(self.op.id(), &self.region, params, &self.payload)).unwrap_or_default()
    }
}

/// A view of a value with sorted keys and no idempotency tokens.
struct SortedValue<'a> {
    service: &'a Service,
    value: &'a Value,
    member: Option<&'a Member>,
}

struct SortedMap<'a> {
    service: &'a Service,
    map: &'a Map,
    members: &'a [Member],
    /// What an entry is if it is none of `members`.
    others: Option<&'a Member>,
}

impl Serialize for SortedValue<'_> {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        let service = self.service;
        let shape = || self.member.map(|member| service.shape(member.shape));
        match self.value {
            Value::Object(map) => {
                let (members, others) = match shape() {
                    Some(Shape::Structure(structure)) => (structure.members.as_slice(), None),
                    Some(Shape::Map { value, .. }) => (&[][..], Some(value)),
                    _ => (&[][..], None),
                };
                SortedMap { service, map, members, others }.serialize(writer)
            }
            Value::Array(items) => {
                let member = if let Some(Shape::List(item)) = shape() { Some(item) } else { None };
                writer.collect_seq(items.iter().map(|value| SortedValue { service, value, member }))
            }
            scalar => scalar.serialize(writer),
        }
    }
}

impl Serialize for SortedMap<'_> {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        let mut entries: SmallVec<[_; 8]> = self.map.iter().collect();
        entries.sort_unstable_by_key(|(key, _)| *key);
        writer.collect_map(entries.into_iter().filter_map(|(key, value)| {
            let member = self.members.iter().find(|member| member.name == *key).or(self.others);
            let is_token = member.is_some_and(|member| member.idempotency_token);
            (!is_token).then_some((key, SortedValue { service: self.service, value, member }))
        }))
    }
}
