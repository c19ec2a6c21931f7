//! What an agent gets in place of a secret.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use memchr::memmem::Finder;

use super::names::Names;
use super::written::{self, Viewer, Written};
use crate::vault::Hasher;
use crate::wire::Call;

/// Needs no escaping in JSON, XML, a URL or a header.
const PREFIX: &str = "countersign-screened-";
const DIGEST_BYTES: usize = 16;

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
        let hash = self.key.hash(&parts);
        format!("{PREFIX}{}", hex::encode(hash.split_at(DIGEST_BYTES).0))
    }

    fn hash_params(&self) -> [u8; 32] {
        let sorted: BTreeMap<_, _> = self.call.params.iter().collect();
        self.key.hash(&[&serde_json::to_vec(&sorted).unwrap_or_default()])
    }
}

pub(super) fn is_marker(text: &[u8]) -> bool {
    text.strip_prefix(PREFIX.as_bytes()).is_some_and(|digest| digest.len() == 2 * DIGEST_BYTES)
}

/// Whether there is a marker anywhere in `text`, or in what it is the base64 of.
pub(super) fn holds_marker(text: &str) -> bool {
    static SPELLINGS: LazyLock<Vec<Finder<'static>>> = LazyLock::new(|| {
        // Base64 works on groups of three bytes, so one of these starts where a group does.
        let groups = PREFIX.as_bytes().windows(18).take(3).map(|bytes| STANDARD.encode(bytes));
        groups.chain([PREFIX.to_owned()]).map(|spelling| Finder::new(&spelling).into_owned()).collect()
    });
    text.len() >= PREFIX.len() && SPELLINGS.iter().any(|spelling| spelling.find(text.as_bytes()).is_some())
}
