//! AWS's answers lag behind its changes, so "not found" may mean "made a moment ago".

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use lru::LruCache;
use parking_lot::Mutex;

use crate::catalog::{Class, LOOKUPS};
use crate::clock::Clock;
use crate::facts::{Fact, Facts, OwnTags, Resource, Role, Target};
use crate::recipes::format::relation::Relation;
use crate::recipes::format::tags::{Tags, given_tags};
use crate::recipes::naming::references::Reference;
use crate::recipes::naming::targeting::Targeting;
use crate::value::Value;
use crate::wire::{Call, Params};

/// For how long after a change arrives a subject that it names, and that is absent, may yet turn up.
pub fn lag(call: &Call, facts: &Facts, account: &str) -> Option<Duration> {
    if !facts.targets.iter().any(|target| target.role == Role::Subject && target.fact == Fact::Absent) {
        return None;
    }
    let targeting = Targeting::of(call.op);
    let new_if = targeting.calls.and_then(|calls| calls.new_if.as_ref());
    let makes = targeting.makes() || new_if.is_some_and(|test| test.holds(&call.params));
    let is_expected = |Reference { named, relation }: &Reference| {
        named.is_well_spelt() && (*relation == Relation::Inside || *relation == Relation::On && !makes)
    };
    let missing = Reference::all(call, account)
        .into_iter()
        .zip(&facts.targets)
        .filter(|(it, target)| target.fact == Fact::Absent && is_expected(it));
    missing.map(|(reference, _)| LOOKUPS.lag(reference.named.kind.service())).max()
}

/// The tags that calls through this gateway have just set, until AWS's answers can be relied on to show them.
pub struct SentTags {
    clock: Clock,
    by_name: Mutex<LruCache<Key, (Timestamp, Arc<Tags>)>>,
}

/// The account, the region, a type, and a name. For an id from a create's answer, only the service is known of the type.
type Key = [String; 4];

/// How long a resource that the gateway made counts as being there, although AWS does not show it.
const LIFETIME: SignedDuration = SignedDuration::from_secs(30);
const CAPACITY: NonZeroUsize = NonZeroUsize::MIN.saturating_add(16_383);
/// The longest ARN.
const MAX_NAME: usize = 2048;
/// Above AWS's limits of 50 tags, each of 128 and 256 characters.
const MAX_TAG_BYTES: usize = 32 << 10;
const NOT_SHOWN: &str = "it was made or tagged a moment ago, and AWS does not show it yet";

impl SentTags {
    pub fn new(clock: Clock) -> Self {
        Self { clock, by_name: Mutex::new(LruCache::sparse(CAPACITY)) }
    }

    /// For a change that may have taken effect. `results` gives its answer.
    pub fn note(&self, call: &Call, account: &str, results: impl FnOnce() -> Option<Params>) {
        let targeting = Targeting::of(call.op);
        let effect = targeting.calls.and_then(|calls| calls.tags.as_ref());
        if effect.is_some_and(|effect| effect.is_drafted) {
            return;
        }
        let destroys = call.op.model.classes.contains(Class::Destroy);
        let given = given_tags(call);
        if effect.is_none() && given.is_empty() && (!destroys || self.by_name.lock().is_empty()) {
            return;
        }
        let is_own = |it: &Reference| it.relation == Relation::On && it.named.kind.own_tags.is_none();
        for reference in Reference::all(call, account).into_iter().filter(is_own) {
            let [key, by_id] = keys(call, account, &reference.target(Fact::NotRead));
            let earlier = [&key, &by_id].map(|key| self.by_name.lock().pop(key)).into_iter().flatten();
            let mut tags =
                earlier.filter(|(at, _)| self.age(*at) < LIFETIME).map(|(_, tags)| tags).next().unwrap_or_default();
            match effect {
                Some(effect) => {
                    for (key, value) in effect.edits(&call.params, &tags) {
                        let tags = Arc::make_mut(&mut tags);
                        drop(if let Some(value) = value { tags.insert(key, value) } else { tags.remove(&key) });
                    }
                }
                None if destroys => continue,
                None if targeting.makes() => tags = given.clone().into(),
                None => {}
            }
            self.keep(key, tags);
        }
        if effect.is_none() && !given.is_empty() {
            let (given, mut ids) = (Arc::new(given), Vec::new());
            results().iter().for_each(|results| collect_ids(results, &mut ids));
            for id in ids {
                self.keep([account.into(), call.region.clone(), call.op.service.name.clone(), id], given.clone());
            }
        }
    }

    /// Adds them to the subjects that lack them, in a form that can deny or hold, and never permit.
    pub fn add_to(&self, facts: &mut Facts, call: &Call, account: &str) {
        if self.by_name.lock().is_empty() {
            return;
        }
        let makes = Targeting::of(call.op).makes();
        for target in facts.targets.iter_mut().filter(|target| target.role == Role::Subject) {
            let [key, by_id] = keys(call, account, target);
            match &mut target.fact {
                Fact::Absent if !makes => {
                    if let Some((_, tags)) = self.get(&key).or_else(|| self.get(&by_id)) {
                        let unreadable = Some(NOT_SHOWN.into());
                        target.fact = Fact::Unchecked(Some(Resource { tags, unreadable, ..Resource::default() }));
                    }
                }
                Fact::Found(resource) if resource.own_tags.is_none() => {
                    let Some((age, tags)) = self.get(&key) else { continue };
                    let is_shown = tags.iter().all(|(key, value)| resource.tags.get(key) == Some(value));
                    if !is_shown && age.unsigned_abs() < LOOKUPS.lag(&by_id[2]) {
                        resource.own_tags = Some(OwnTags::Read(Tags::clone(&tags)));
                    }
                }
                _ => {}
            }
        }
    }

    fn keep(&self, key: Key, tags: Arc<Tags>) {
        let bytes: usize = tags.iter().map(|(key, value)| key.len() + value.len()).sum();
        if !tags.is_empty() && bytes <= MAX_TAG_BYTES && key.iter().all(|text| text.len() <= MAX_NAME) {
            self.by_name.lock().put(key, (self.clock.now(), tags));
        }
    }

    /// With their age. It forgets what is too old, so that a quiet gateway has nothing to look through.
    fn get(&self, key: &Key) -> Option<(SignedDuration, Arc<Tags>)> {
        let mut by_name = self.by_name.lock();
        while by_name.peek_lru().is_some_and(|(_, (at, _))| self.age(*at) >= LIFETIME) {
            by_name.pop_lru();
        }
        by_name.peek(key).map(|(at, tags)| (self.age(*at), tags.clone()))
    }

    fn age(&self, then: Timestamp) -> SignedDuration {
        self.clock.now().duration_since(then)
    }
}

/// By its type, and by its service.
fn keys(call: &Call, account: &str, target: &Target) -> [Key; 2] {
    let service = target.kind.split(':').next().unwrap_or_default();
    [&target.kind, service].map(|kind| [account, &call.region, kind, &target.name].map(str::to_owned))
}

/// Some are of other resources, such as a new instance's subnet. AWS shows those, so they take no tags from here.
fn collect_ids(results: &Params, ids: &mut Vec<String>) {
    for (member, value) in results.iter() {
        let is_id = ["Id", "Arn", "ARN", "Name"].iter().any(|ending| member.ends_with(ending)) || member == "id";
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            match value {
                Value::Object(inner) => collect_ids(inner, ids),
                Value::String(id) if is_id => ids.push(id.to_string()),
                _ => {}
            }
        }
    }
}
