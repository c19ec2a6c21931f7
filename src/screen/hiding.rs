//! Gives the secrets in one answer their markers, unless they are the agent's own.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use super::marker;
use super::names::Names;
use super::written::{self, Viewer, Written};
use crate::vault::Hasher;
use crate::wire::Call;

/// Makes the markers for one call's answer.
///
/// A marker is a keyed hash of resource, field and value. Were it of the value alone, an agent could store guesses in
/// a resource of its own and compare the markers.
pub(super) struct Markers<'a> {
    key: &'a Hasher,
    viewer: Viewer<'a>,
    call: &'a Call,
    params: OnceCell<[u8; 32]>,
    /// `None` hides even what the agent wrote.
    written: Option<(&'a Written, &'a Names)>,
    /// The one resource that the call is for, if its agent has written anything.
    subject: OnceCell<Option<String>>,
    hidden: Cell<usize>,
    shown: RefCell<BTreeSet<Vec<u8>>>,
}

impl<'a> Markers<'a> {
    pub fn new(key: &'a Hasher, viewer: Viewer<'a>, call: &'a Call, written: Option<(&'a Written, &'a Names)>) -> Self {
        Self {
            key,
            viewer,
            call,
            params: OnceCell::new(),
            written,
            subject: OnceCell::new(),
            hidden: Cell::new(0),
            shown: RefCell::default(),
        }
    }

    /// The marker, unless the agent itself wrote this value under this name to this resource.
    pub fn hide(&self, resource: &[String], field: &[&str], name: &[u8], value: &[u8]) -> Option<String> {
        if self.is_own(resource, name, value) {
            return None;
        }
        self.hidden.set(self.hidden.get() + 1);
        Some(self.make(resource, field, value))
    }

    /// How many markers [`Self::hide`] has given.
    pub fn hidden(&self) -> usize {
        self.hidden.get()
    }

    /// Notes a member's value that is the agent's own. The second screen could not tell which resource of a list it is in.
    pub fn show(&self, value: &[u8]) {
        self.shown.borrow_mut().insert(value.to_vec());
    }

    pub fn is_shown(&self, value: &[u8]) -> bool {
        self.shown.borrow().contains(value)
    }

    pub fn is_own(&self, resource: &[String], name: &[u8], value: &[u8]) -> bool {
        let Some((written, names)) = self.written else { return false };
        let subject = || {
            let mut resources = written.has_any(self.viewer.agent).then(|| written::resources(self.call, names))?;
            resources.pop().filter(|_| resources.is_empty()).map(String::from)
        };
        let resource = match resource.first() {
            Some(resource) => Some(written::short_name(resource)),
            None => self.subject.get_or_init(subject).as_deref(),
        };
        resource.is_some_and(|resource| written.has(self.viewer, self.call, resource, (name, value)))
    }

    /// Where the answer does not say which `resource` it describes, the call's parameters stand for it.
    pub fn make(&self, resource: &[String], field: &[&str], value: &[u8]) -> String {
        let mut parts =
            Vec::from([self.viewer.account, &self.call.region, &self.call.op.service.name].map(str::as_bytes));
        if resource.is_empty() {
            parts.push(self.params.get_or_init(|| self.hash_params()));
        }
        let count = resource.len().to_be_bytes();
        parts.extend(resource.iter().map(String::as_bytes).chain(field.iter().map(|name| name.as_bytes())));
        parts.extend([value, &count]);
        marker::of(&self.key.hash(&parts))
    }

    fn hash_params(&self) -> [u8; 32] {
        let sorted: BTreeMap<_, _> = self.call.params.iter().collect();
        self.key.hash(&[&serde_json::to_vec(&sorted).unwrap_or_default()])
    }
}
