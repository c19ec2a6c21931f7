//! Looks up a call's targets, then the wholes that they are parts of and what the call takes down with them.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures_util::future::{BoxFuture, join_all};

use super::bursts::Bursts;
use super::existence::exists;
use super::obstacle::{Obstacle, is_asked_alike, namesake};
use super::reads::{Depth, Item, LookupResult, LookupRunner, mark_unread};
use super::recent::{Key, Recent};
use super::{own_tags, unchecked};
use crate::catalog::{self, Class};
use crate::clock::Clock;
use crate::facts::{EXISTS, FEW_TARGETS, Fact, Facts, NEW, Resource, Role, Target, Tier, Whole};
use crate::recipes::conditions::can_require_new;
use crate::recipes::format::recipe::Calls;
use crate::recipes::format::relation::Relation;
use crate::recipes::format::resource_type::{ResourceType, TargetSpec};
use crate::recipes::naming::name::{Place, ResourceName};
use crate::recipes::naming::pick::MAX_NAMED;
use crate::recipes::naming::references::{Reference, TOO_MANY, UNCHECKED, assemble, references};
use crate::recipes::naming::targeting::Targeting;
use crate::recipes::reader::Reader;
use crate::wire::Call;

/// Gathers facts, and remembers some of them for a few seconds.
pub struct Gatherer {
    recent: Recent,
    bursts: Bursts,
}

/// Whose eyes the facts are read with.
#[derive(Clone, Copy, Debug)]
pub struct Scope<'a> {
    pub account: &'a str,
    /// The upstream identity.
    pub principal: &'a str,
    /// The call is a step of a plan, and may name what earlier steps have yet to make.
    pub is_planned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// Enough for the rules. What the call changes itself is read now; sources and wholes may be a few seconds old.
    Recent,
    /// The same, with what tells each from another of its name.
    Identified,
    /// For a card, a release or a probe: all is read now, with the details that a person would weigh.
    Fresh,
}

/// Enough for a nested stack's group's instance's volume.
const MAX_HOPS: usize = 8;

impl Gatherer {
    pub fn new(clock: Clock) -> Self {
        Self { recent: Recent::new(clock.clone()), bursts: Bursts::new(clock) }
    }

    /// Never fails: a lookup that does becomes [`Fact::Failed`].
    pub async fn gather(&self, reader: &impl Reader, scope: Scope<'_>, call: &Call, freshness: Freshness) -> Facts {
        let targeting = Targeting::of(call.op);
        let follows_links = |calls: &&Calls| calls.also_if.as_ref().is_none_or(|guard| guard.holds(&call.params));
        let classes = call.op.classes(&call.params);
        let search = Search {
            lookups: LookupRunner::new(reader),
            call,
            home: Place::new(&call.region, scope.account),
            recent: (freshness != Freshness::Fresh).then_some((&self.recent, scope.principal)),
            identity: freshness != Freshness::Recent,
            state: freshness == Freshness::Fresh,
            changes: classes.is_change(),
            links: targeting.calls.filter(follows_links).map_or(&[], |calls| &calls.also),
            abroad: targeting.calls.is_some_and(|calls| calls.abroad),
            is_planned: scope.is_planned,
            is_repeat: false,
        };
        let references = references(targeting, call, &search.home);
        let (mut targets, others): (Vec<_>, Vec<_>) = search.resolve(&references, 0).await.into_iter().unzip();
        let mut others: Vec<_> = others.into_iter().flatten().collect();
        others.sort_by(|one, other| (&one.kind, &one.name).cmp(&(&other.kind, &other.name)));
        if !others.is_empty() {
            let identify = |target: &Target| {
                // Namesakes in two regions may differ in nothing else.
                let tags = if let Fact::Unchecked(Some(it)) = &target.fact { Some(it.tags.clone()) } else { None };
                (target.title(), target.arn.clone(), matches!(target.fact, Fact::Failed(_)), tags)
            };
            let mut listed: HashSet<_> =
                targets.iter().filter(|target| target.role == Role::Subject).map(identify).collect();
            targets.extend(others.into_iter().filter(|target| listed.insert(identify(target))));
        }
        if let Some(part) = references.iter().find(|reference| search.changes && own_tags::is_wanted(reference)) {
            let may_share = freshness != Freshness::Fresh && leaves_untagged(targeting, call) && can_require_new(call);
            let whole = part.named.within.as_deref().filter(|_| may_share);
            let burst = whole.and_then(|whole| self.bursts.join(scope.principal, whole, &part.named.name));
            // Boxed, like the next, so that other calls do not carry this future around.
            Box::pin(own_tags::add(reader, targeting.calls, &call.params, &references, &mut targets, burst.as_deref()))
                .await;
        }
        let mut facts = assemble(targeting, call, &references, targets);
        if search.changes && facts.targets.iter().any(unchecked::is_wanted) {
            let thorough = freshness == Freshness::Fresh || classes.contains(Class::Destroy);
            Box::pin(unchecked::add_tags(&search.lookups, call, &search.home, &mut facts.targets, thorough)).await;
        }
        facts
    }

    /// To be called once a change has been sent, whatever came of it.
    ///
    /// A resource has many names and may be seen from several accounts, so all is forgotten unless the call can only
    /// have changed parts.
    pub fn forget(&self, call: &Call) {
        let targeting = Targeting::of(call.op);
        let mut acted_on = targeting.specs.iter().filter(|(relation, _)| *relation == Relation::On);
        let only_parts =
            acted_on.all(|(_, spec)| spec.fixed_kind(&call.op.service.name).is_some_and(ResourceType::is_plain_part));
        if !(targeting.is_reviewed() && only_parts) {
            self.recent.clear();
        }
        let is_on_own_tags = |(relation, spec): &(Relation, TargetSpec)| {
            *relation == Relation::On && spec.fixed_kind(&call.op.service.name).is_some_and(|it| it.own_tags.is_some())
        };
        // Deleting a version may uncover an earlier one.
        let picks_versions = || !own_tags::versions(targeting.calls, &call.params).is_empty();
        if leaves_untagged(targeting, call) {
            for Reference { named, .. } in references(targeting, call, &Place::new(&call.region, "")) {
                self.bursts.note_written(named.within.as_deref().unwrap_or_default(), &named.name);
            }
        } else if (!targeting.deletes() || picks_versions()) && targeting.specs.iter().any(is_on_own_tags) {
            self.bursts.clear();
        }
    }
}

fn leaves_untagged(targeting: &Targeting, call: &Call) -> bool {
    let member = targeting.calls.and_then(|calls| calls.untagged_unless.as_ref());
    member.is_some_and(|member| !call.params.contains_key(member))
}

/// The targets as they are now, in full detail and without following links.
pub async fn look_again(reader: &impl Reader, call: &Call, home: Place, references: &[Reference]) -> Vec<Target> {
    Search::anew(reader, call, home).targets(references).await
}

/// The same, with their identities and no details.
pub async fn identify(reader: &impl Reader, call: &Call, home: Place, references: &[Reference]) -> Vec<Target> {
    Search { state: false, ..Search::anew(reader, call, home) }.targets(references).await
}

/// The same, with only the reads that rules need.
pub async fn glance(reader: &impl Reader, call: &Call, home: Place, references: &[Reference]) -> Vec<Target> {
    Search { state: false, identity: false, ..Search::anew(reader, call, home) }.targets(references).await
}

/// The same for one, with those that these links lead to.
pub async fn identify_with(
    reader: &impl Reader,
    call: &Call,
    home: Place,
    reference: Reference,
    links: &'static [String],
) -> Option<Resolved> {
    Search { state: false, links, ..Search::anew(reader, call, home) }.resolve(&[reference], 0).await.pop()
}

struct Search<'a, R> {
    lookups: LookupRunner<'a, R>,
    call: &'a Call,
    home: Place,
    /// With the principal, unless all must be read now.
    recent: Option<(&'a Recent, &'a str)>,
    identity: bool,
    state: bool,
    changes: bool,
    links: &'static [String],
    abroad: bool,
    is_planned: bool,
    /// The call has been judged, so what it makes may be there by now.
    is_repeat: bool,
}

/// A named target, and the others that it led to.
type Resolved = (Target, Vec<Target>);

/// One lookup's worth of names. The flag says that a recent answer will do.
type Batch<'a> = (Vec<&'a ResourceName>, Depth, bool);

impl<'r, R: Reader> Search<'r, R> {
    fn anew(reader: &'r R, call: &'r Call, home: Place) -> Self {
        let lookups = LookupRunner::new(reader);
        Self {
            lookups,
            call,
            home,
            recent: None,
            identity: true,
            state: true,
            changes: true,
            links: &[],
            abroad: false,
            is_planned: false,
            is_repeat: true,
        }
    }

    async fn targets(&self, references: &[Reference]) -> Vec<Target> {
        self.resolve(references, 0).await.into_iter().map(|(target, _)| target).collect()
    }

    fn resolve<'a>(&'a self, references: &'a [Reference], hops: usize) -> BoxFuture<'a, Vec<Resolved>> {
        Box::pin(async move {
            if references.is_empty() {
                return Vec::new();
            }
            if hops > MAX_HOPS || references.len() > MAX_NAMED {
                let failed = || Fact::Failed(TOO_MANY.into());
                return references.iter().map(|reference| (reference.target(failed()), Vec::new())).collect();
            }
            let seen = self.look_up(references).await;
            let mut next = Vec::new();
            let mut counts = Vec::new();
            for (reference, seen) in references.iter().zip(&seen) {
                let wholes = wholes(reference, seen.as_ref());
                let linked = if let Some(LookupResult::Found(item)) = seen { item.linked.as_slice() } else { &[] };
                counts.push((wholes.len(), linked.len()));
                next.extend(wholes);
                next.extend(linked.iter().map(|named| Reference { named: named.clone(), relation: Relation::On }));
            }
            let mut followed = self.resolve(&next, hops + 1).await.into_iter();
            let finish =
                |((reference, seen), (wholes, linked)): ((&Reference, Option<LookupResult>), (usize, usize))| {
                    let mut led_to = followed.by_ref().take(wholes + linked);
                    let whole = if wholes > 0 && reference.named.kind.inherits() { led_to.next() } else { None };
                    let (whole, mut others) = whole.map_or((None, Vec::new()), |(whole, others)| (Some(whole), others));
                    // Rules and people know such a part by its whole, which the call does not name.
                    others.extend(
                        whole.clone().filter(|_| !reference.named.kind.alias && !reference.named.kind.whole_is_named()),
                    );
                    others.extend(led_to.flat_map(|(target, others)| [target].into_iter().chain(others)));
                    (self.target(reference, seen, whole), others)
                };
            let mut resolved = Vec::from_iter(references.iter().zip(seen).zip(counts).map(finish));
            if references.iter().any(|it| it.named.place.region != self.home.region) {
                Box::pin(self.add_from_own_regions(references, &mut resolved, hops)).await;
            }
            resolved
        })
    }

    /// A subject in another region has so far been read as its namesake here. The call may act on either, so what is
    /// found there is unchecked too.
    async fn add_from_own_regions(&self, references: &[Reference], resolved: &mut [Resolved], hops: usize) {
        let mut by_region = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for (reference, resolved) in references.iter().zip(resolved).filter(|_| !self.abroad) {
            if Obstacle::of(reference, &self.home) == Some(Obstacle::Region) {
                let (references, results) = by_region.entry(&*reference.named.place.region).or_default();
                references.push(reference.clone());
                results.push(resolved);
            }
        }
        for (region, (references, results)) in by_region {
            let (lookups, home) = (LookupRunner::new(self.lookups.reader()), self.home.moved(Some(region), None));
            let found = Search { lookups, home, state: false, ..*self }.resolve(&references, hops + 1).await;
            for ((reference, (here, others)), (there, led_to)) in references.iter().zip(results).zip(found) {
                let why = Obstacle::Region.explain(&reference.named, &self.home);
                match unchecked_for(&why, there) {
                    Some(there) if matches!(&here.fact, Fact::Unchecked(Some(it)) if it.tags.is_empty()) => {
                        here.fact = there.fact;
                    }
                    there => others.extend(there),
                }
                others.extend(led_to.into_iter().filter_map(|target| unchecked_for(&why, target)));
            }
        }
    }

    /// For each reference, what its own reads found, if any were made.
    async fn look_up(&self, references: &[Reference]) -> Vec<Option<LookupResult>> {
        let mut batches: Vec<Batch<'_>> = Vec::new();
        let mut filling = HashMap::new();
        let mut placed = HashMap::new();
        let mut positions = Vec::new();
        let namesakes: Vec<_> = references.iter().map(|reference| namesake(reference, &self.home)).collect();
        for (reference, namesake) in references.iter().zip(&namesakes) {
            let named = namesake.as_deref().unwrap_or(&reference.named);
            positions.push(self.depth(reference, references.len()).map(|(depth, may_be_old)| {
                *placed.entry((named.key(), depth, may_be_old)).or_insert_with(|| {
                    let size = named.kind.reads.first().and_then(|read| read.batch).unwrap_or(1);
                    let group = (&named.kind.id, &named.within, &named.place, depth, may_be_old);
                    let at = filling.entry(group).or_insert(usize::MAX);
                    if let Some((names, ..)) = batches.get_mut(*at).filter(|(names, ..)| names.len() < size) {
                        names.push(named);
                        return (*at, names.len() - 1);
                    }
                    *at = batches.len();
                    batches.push((vec![named], depth, may_be_old));
                    (*at, 0)
                })
            }));
        }
        let seen = join_all(batches.iter().map(|batch| self.look_up_batch(batch))).await;
        positions.into_iter().map(|at| at.and_then(|(batch, index)| seen.get(batch)?.get(index).cloned())).collect()
    }

    async fn look_up_batch(&self, (names, depth, may_be_old): &Batch<'_>) -> Vec<LookupResult> {
        // Boxed, and made only when it is needed, since the future is large.
        let look = || Box::pin(self.lookups.look(names, *depth));
        match (self.recent, names.first()) {
            (Some((recent, principal)), Some(first)) if *may_be_old => {
                let names = names.iter().map(|named| (named.given.clone(), named.within.clone())).collect();
                let key = Key {
                    principal: principal.into(),
                    kind: &first.kind.id,
                    place: first.place.clone(),
                    names,
                    identity: depth.identity,
                };
                recent.get_or(key, look).await
            }
            _ => look().await,
        }
    }

    /// How closely to read a reference, if at all, and whether a recent answer will do.
    fn depth(&self, reference: &Reference, among: usize) -> Option<(Depth, bool)> {
        let itself = reference.relation == Relation::On && self.changes;
        let fresh = self.recent.is_none();
        let links = if itself { self.links } else { &[] };
        // The details of many targets would take more lookups than a person could use.
        let state = self.state && itself && among <= FEW_TARGETS;
        let kind = reference.named.kind;
        let makes = itself && Targeting::of(self.call.op).makes();
        // A derived read may refuse a name that the call accepts, or an ARN that was built wrong.
        let is_comparable = kind.tier == Tier::Reviewed || makes || is_asked_alike(&reference.named, self.call);
        // Two versions of an API have the same resources.
        let signing_name = catalog::service(kind.service()).map(|service| &service.signing_name);
        let is_own_service = signing_name == Some(&self.call.op.service.signing_name) && is_comparable;
        let is_expected = among <= FEW_TARGETS && !self.is_planned && (!makes || self.is_repeat);
        let depth = Depth { identity: self.identity, state, links, is_own_service, makes, is_expected };
        let is_telling = || match Obstacle::of(reference, &self.home) {
            None => true,
            Some(_) if self.abroad || reference.relation.role() == Role::Source => false,
            Some(Obstacle::Spelling) => {
                reference.named.place.region == self.home.region && is_asked_alike(&reference.named, self.call)
            }
            Some(elsewhere) => elsewhere.leaves_unchecked(&reference.named),
        };
        // A probe must know whether a part was there before. Reviewed parts, such as objects, change too often for that.
        let is_probed = || itself && among <= FEW_TARGETS && (makes || Targeting::of(self.call.op).deletes());
        let worth_it =
            !kind.reads.is_empty() && (state || !kind.is_plain_part() || kind.tier == Tier::Derived && is_probed());
        (worth_it && is_telling() && !self.is_unmade(reference)).then_some((depth, !fresh && !itself))
    }

    fn is_unmade(&self, Reference { named, .. }: &Reference) -> bool {
        self.is_planned && (named.name.contains(NEW) || named.within.as_ref().is_some_and(|whole| whole.contains(NEW)))
    }

    fn target(&self, reference: &Reference, seen: Option<LookupResult>, whole: Option<Target>) -> Target {
        let kind = reference.named.kind;
        let is_abroad =
            reference.relation.role() == Role::Subject && reference.named.place.account != self.home.account;
        let unchecked = |obstacle: Obstacle, namesake: Option<&Resource>| {
            let tags = namesake.map(|namesake| namesake.tags.clone()).unwrap_or_default();
            let unreadable = Some(obstacle.explain(&reference.named, &self.home));
            reference.target(Fact::Unchecked(Some(Resource { tags, unreadable, ..Resource::default() })))
        };
        let mut target = match (seen, whole, Obstacle::of(reference, &self.home)) {
            _ if !kind.is_readable() => reference.target(UNCHECKED),
            // A part that is not named yet is in a whole that may be there.
            (_, None, _) if self.is_unmade(reference) => reference.target(Fact::Absent),
            (.., Some(_)) if self.abroad || reference.relation.role() == Role::Source => reference.target(UNCHECKED),
            (Some(LookupResult::Absent), _, Some(Obstacle::Spelling)) if !kind.is_plain_part() => {
                reference.target(Fact::Absent)
            }
            (.., Some(obstacle)) if !obstacle.leaves_unchecked(&reference.named) => {
                reference.target(Fact::Failed(obstacle.explain(&reference.named, &self.home)))
            }
            (Some(LookupResult::Failed(why)), _, Some(_))
            | (_, Some(Target { fact: Fact::Failed(why), .. }), Some(_)) => reference.target(Fact::Failed(why)),
            (Some(LookupResult::Found(item)), None, Some(obstacle)) => unchecked(obstacle, Some(&item.resource)),
            (_, whole, Some(obstacle)) => unchecked(obstacle, whole.as_ref().and_then(|whole| whole.fact.resource())),
            (_, Some(whole), _) if kind.alias => whole,
            (seen, Some(whole), _) => part(reference, seen, whole, self.identity),
            // Some services tell a stranger that what it may not see does not exist.
            (Some(LookupResult::Absent), ..) if is_abroad => unchecked(Obstacle::Account, None),
            (Some(LookupResult::Absent), ..) if !kind.is_plain_part() => reference.target(Fact::Absent),
            (Some(LookupResult::Failed(reason)), ..) => reference.target(Fact::Failed(reason)),
            (Some(LookupResult::Found(item)), ..) if !kind.inherits() || item.resource.unreadable.is_some() => {
                found(reference, *item)
            }
            _ => reference.target(Fact::Failed("there is no telling what it is a part of".into())),
        };
        // Work on one part must not void the approval of work on another, so the whole's state is left out, unless
        // it says that the whole is gone.
        let is_gone = reference.relation == Relation::Inside && exists(kind, &target) == Some(false);
        if let (Relation::Inside, Fact::Found(resource)) = (reference.relation, &mut target.fact) {
            resource.state.retain(|label, _| kind.fixed.contains(label) || is_gone && kind.gone.contains_key(label));
        }
        if kind.unsure {
            target.fact = Fact::Unchecked(target.fact.resource().cloned());
        }
        target
    }
}

/// With only its tags. `None` for one that is absent.
fn unchecked_for(why: &str, target: Target) -> Option<Target> {
    let fact = match &target.fact {
        Fact::Failed(_) => return Some(target),
        fact => Resource { tags: fact.resource()?.tags.clone(), unreadable: Some(why.into()), ..Resource::default() },
    };
    Some(Target { fact: Fact::Unchecked(Some(fact)), ..target })
}

fn wholes(reference: &Reference, seen: Option<&LookupResult>) -> Vec<Reference> {
    let kind = reference.named.kind;
    let relation = match reference.relation.role() {
        _ if kind.alias => reference.relation,
        Role::Subject => Relation::Inside,
        Role::Source if kind.inherits() => Relation::From,
        Role::Source => return Vec::new(),
    };
    let answered = if let Some(LookupResult::Found(item)) = seen { item.wholes.clone() } else { Vec::new() };
    reference.named.named_whole().into_iter().chain(answered).map(|named| Reference { named, relation }).collect()
}

fn found(reference: &Reference, item: Item) -> Target {
    let named =
        ResourceName { name: item.name.unwrap_or_else(|| reference.named.name.clone()), ..reference.named.clone() };
    let fact = if item.resource.unreadable.is_some() {
        Fact::Unchecked(Some(item.resource))
    } else {
        Fact::Found(item.resource)
    };
    let target = Reference { named, relation: reference.relation }.target(fact);
    Target { arn: item.arn.unwrap_or_default(), ..target }
}

/// A part carries the tags and identity of its whole, and its own state.
fn part(reference: &Reference, seen: Option<LookupResult>, whole: Target, is_identified: bool) -> Target {
    let kept = Whole(is_identified.then(|| whole.clone().into()));
    let mut reference = reference.clone();
    let kind = reference.named.kind;
    if kind.whole_is_named() {
        reference.named.within = Some(whole.name);
    }
    let Fact::Found(Resource { tags, identity, .. }) = whole.fact else { return reference.target(whole.fact) };
    let mut resource = Resource { tags, identity, whole: kept, ..Resource::default() };
    match seen {
        Some(LookupResult::Found(item)) if item.resource.unreadable.is_none() => {
            resource.identity.extend(item.resource.identity);
            resource.state = item.resource.state;
            resource.state.insert(EXISTS.into(), true.into());
        }
        Some(LookupResult::Absent) => drop(resource.state.insert(EXISTS.into(), false.into())),
        Some(_) => kind.reads.iter().for_each(|read| mark_unread(&mut resource, read)),
        None => {}
    }
    reference.target(Fact::Found(resource))
}
