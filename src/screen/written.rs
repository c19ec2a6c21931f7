//! Remembers the secrets that each agent wrote, so that it reads them back as they are.
//!
//! Each is kept as a keyed hash of the resource, the name and the value. Were the resource left out, an agent could write
//! guesses to one of its own, and see which of them is shown in another.

use std::borrow::Cow;
use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::Mutex;

use crate::catalog::Location;
use crate::value::Value;
use crate::vault::Hasher;
use crate::wire::Call;

use super::names::Names;

pub(super) struct Written {
    key: Hasher,
    by_agent: Mutex<LruCache<String, LruCache<Digest, ()>>>,
}

/// Who a call is from, and in which account.
#[derive(Clone, Copy)]
pub struct Viewer<'a> {
    pub agent: &'a str,
    pub account: &'a str,
}

/// A secret, and its name. One that was found within a text has none.
pub(super) type Entry<'a> = (&'a [u8], &'a [u8]);

type Digest = u128;

const UUID_LENGTH: usize = 36;
const MAX_AGENTS: NonZeroUsize = NonZeroUsize::new(256).unwrap();
const MAX_FOR_AN_AGENT: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

impl Written {
    pub fn new(key: Hasher) -> Self {
        Self { key, by_agent: Mutex::new(LruCache::sparse(MAX_AGENTS)) }
    }

    pub fn add(&self, viewer: Viewer, call: &Call, resources: &[Cow<str>], entries: &[Entry]) {
        let digests = resources.iter().flat_map(|it| entries.iter().map(|entry| self.digest(viewer, call, it, *entry)));
        let digests = Vec::from_iter(digests.take(MAX_FOR_AN_AGENT.get()));
        let mut by_agent = self.by_agent.lock();
        let known = by_agent.get_or_insert_mut(viewer.agent.to_owned(), || LruCache::sparse(MAX_FOR_AN_AGENT));
        for digest in digests {
            known.put(digest, ());
        }
    }

    pub fn has_any(&self, agent: &str) -> bool {
        self.by_agent.lock().contains(agent)
    }

    pub fn has(&self, viewer: Viewer, call: &Call, resource: &str, entry: Entry) -> bool {
        // A stack's id and a task definition's revision say more than the name that they were written under.
        let stack = resource.split_once('/').filter(|(_, id)| id.len() == UUID_LENGTH && id.split('-').count() == 5);
        let family = resource.split_once(':').filter(|(_, revision)| revision.parse::<u32>().is_ok());
        let name = stack.or(family).map(|(name, _)| name);
        std::iter::once(resource).chain(name).any(|resource| {
            let digest = self.digest(viewer, call, resource, entry);
            self.by_agent.lock().get_mut(viewer.agent).is_some_and(|known| known.get(&digest).is_some())
        })
    }

    fn digest(&self, viewer: Viewer, call: &Call, resource: &str, (name, value): Entry) -> Digest {
        let [account, region, service] = [viewer.account, &call.region, &call.op.service.name].map(str::as_bytes);
        let hash = self.key.hash(&[account, region, service, resource.as_bytes(), name, value]);
        hash.first_chunk().copied().map_or(0, Digest::from_be_bytes)
    }
}

/// The resources that a call is for: its path, or else the first member that identifies any.
pub(super) fn resources<'a>(call: &'a Call, names: &Names) -> Vec<Cow<'a, str>> {
    let given = || call.op.input().iter().filter_map(|member| Some((member, call.params.get(&member.name)?)));
    let path = given().filter(|(member, _)| member.location == Location::Uri).filter_map(|(_, value)| value.as_str());
    let path = Vec::from_iter(path.map(short_name));
    if !path.is_empty() {
        return vec![path.join("\n").into()];
    }
    let identifying = given().filter(|(member, _)| names.identifier.matches(&member.name));
    let texts = match identifying.min_by_key(|(member, _)| !member.required) {
        Some((_, Value::Array(items))) => items.as_slice(),
        Some((_, value)) => std::slice::from_ref(value),
        None => &[],
    };
    texts.iter().filter_map(Value::as_str).map(|text| short_name(text).into()).collect()
}

/// What follows the type in an ARN, or ends a queue's URL, which is what other calls name the resource by.
pub(super) fn short_name(text: &str) -> &str {
    if text.contains("://") {
        return text.rsplit('/').next().unwrap_or(text);
    }
    let resource = text.strip_prefix("arn:").and_then(|arn| arn.splitn(5, ':').nth(4));
    resource.map_or(text, |resource| resource.split_once([':', '/']).map_or(resource, |(_, name)| name))
}
