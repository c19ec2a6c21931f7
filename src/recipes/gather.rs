//! Looks up a call's targets, then the wholes that they are parts of and what the call takes down with them.

use std::collections::{HashMap, HashSet};

use futures_util::future::{BoxFuture, join_all};

use super::aim::MAX_NAMED;
use super::lookup::{Depth, Item, Lookups, PATIENCE, Seen, mark_unread};
use super::name::{Named, Place};
use super::plan::Mode;
use super::recent::{Key, Recent};
use super::recipe::{Calls, Kind};
use super::targets::{TOO_MANY, UNCHECKED, Want, assemble, wants};
use super::{Reader, embedded};
use crate::clock::Clock;
use crate::facts::{EXISTS, FEW_TARGETS, Fact, Facts, Resource, Role, Target};
use crate::wire::Call;

/// Gathers facts, and remembers some of them for a few seconds.
pub struct Gatherer {
    recent: Recent,
}

/// Whose eyes the facts are read with.
#[derive(Clone, Copy, Debug)]
pub struct Scope<'a> {
    pub account: &'a str,
    /// The upstream identity.
    pub principal: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// Enough for the rules. What the call changes itself is read now; sources and wholes may be a few seconds old.
    Recent,
    /// For a card, a release or a probe: all is read now, with the details that a person would weigh.
    Fresh,
}

/// Enough for a nested stack's group's instance's volume.
const MAX_HOPS: usize = 8;

impl Gatherer {
    pub fn new(clock: Clock) -> Self {
        Self { recent: Recent::new(clock) }
    }

    /// Never fails: a lookup that does becomes [`Fact::Failed`].
    pub async fn gather(&self, reader: &impl Reader, scope: Scope<'_>, call: &Call, freshness: Freshness) -> Facts {
        let plan = embedded::plan(call.op);
        let follows_links = |calls: &&Calls| calls.also_if.as_ref().is_none_or(|guard| guard.holds(&call.params));
        let search = Search {
            lookups: Lookups::new(reader, PATIENCE),
            home: Place::new(&call.region, scope.account),
            recent: (freshness == Freshness::Recent).then_some((&self.recent, scope.principal)),
            changes: call.op.classes(&call.params).is_change(),
            links: plan.calls.filter(follows_links).map_or(&[], |calls| &calls.also),
            abroad: plan.calls.is_some_and(|calls| calls.abroad),
        };
        let wants = wants(plan, call, &search.home);
        let (mut targets, others): (Vec<_>, Vec<_>) = search.resolve(&wants, 0).await.into_iter().unzip();
        let mut others: Vec<_> = others.into_iter().flatten().collect();
        others.sort_by(|one, other| (&one.kind, &one.name).cmp(&(&other.kind, &other.name)));
        if others.is_empty() {
            return assemble(plan, call, &wants, targets);
        }
        let identify = |target: &Target| (target.title(), target.arn.clone(), matches!(target.fact, Fact::Failed(_)));
        let mut listed: HashSet<_> =
            targets.iter().filter(|target| target.role == Role::Subject).map(identify).collect();
        targets.extend(others.into_iter().filter(|target| listed.insert(identify(target))));
        assemble(plan, call, &wants, targets)
    }

    /// To be called once a change has been sent, whatever came of it.
    ///
    /// A resource has many names and may be seen from several accounts, so all is forgotten unless the call can only
    /// have changed parts.
    pub fn forget(&self, call: &Call) {
        let plan = embedded::plan(call.op);
        let mut acted_on = plan.aims.iter().filter(|(mode, _)| *mode == Mode::On);
        let only_parts =
            acted_on.all(|(_, aim)| aim.fixed_kind(&call.op.service.name).is_some_and(Kind::is_plain_part));
        if !(plan.is_reviewed() && only_parts) {
            self.recent.clear();
        }
    }
}

/// The targets as they are now, in full detail and without following links.
pub async fn look_again(reader: &impl Reader, home: Place, wants: &[Want]) -> Vec<Target> {
    let search = Search {
        lookups: Lookups::new(reader, PATIENCE),
        home,
        recent: None,
        changes: true,
        links: &[],
        abroad: false,
    };
    search.resolve(wants, 0).await.into_iter().map(|(target, _)| target).collect()
}

struct Search<'a, R> {
    lookups: Lookups<'a, R>,
    home: Place,
    /// With the principal, unless all must be read now.
    recent: Option<(&'a Recent, &'a str)>,
    changes: bool,
    links: &'static [String],
    abroad: bool,
}

/// A wanted target, and the others that it led to.
type Resolved = (Target, Vec<Target>);

/// One lookup's worth of names. The flag says that a recent answer will do.
type Batch<'a> = (Vec<&'a Named>, Depth, bool);

impl<R: Reader> Search<'_, R> {
    fn resolve<'a>(&'a self, wants: &'a [Want], hops: usize) -> BoxFuture<'a, Vec<Resolved>> {
        Box::pin(async move {
            if wants.is_empty() {
                return Vec::new();
            }
            if hops > MAX_HOPS || wants.len() > MAX_NAMED {
                let failed = || Fact::Failed(TOO_MANY.into());
                return wants.iter().map(|want| (want.target(failed()), Vec::new())).collect();
            }
            let seen = self.look_up(wants).await;
            let mut next = Vec::new();
            let mut counts = Vec::new();
            for (want, seen) in wants.iter().zip(&seen) {
                let wholes = wholes(want, seen.as_ref());
                let linked = if let Some(Seen::Found(item)) = seen { item.linked.as_slice() } else { &[] };
                counts.push((wholes.len(), linked.len()));
                next.extend(wholes);
                next.extend(linked.iter().map(|named| Want { named: named.clone(), mode: Mode::On }));
            }
            let mut followed = self.resolve(&next, hops + 1).await.into_iter();
            let finish = |((want, seen), (wholes, linked)): ((&Want, Option<Seen>), (usize, usize))| {
                let mut led_to = followed.by_ref().take(wholes + linked);
                let whole = if wholes > 0 && want.named.kind.inherits() { led_to.next() } else { None };
                let (whole, mut others) = whole.map_or((None, Vec::new()), |(whole, others)| (Some(whole), others));
                // Rules and people know such a part by its whole, which the call does not name.
                others.extend(whole.clone().filter(|_| !want.named.kind.alias && !want.named.kind.whole_is_named()));
                others.extend(led_to.flat_map(|(target, others)| [target].into_iter().chain(others)));
                (self.target(want, seen, whole), others)
            };
            wants.iter().zip(seen).zip(counts).map(finish).collect()
        })
    }

    /// For each want, what its own reads found, if any were made.
    async fn look_up(&self, wants: &[Want]) -> Vec<Option<Seen>> {
        let mut batches: Vec<Batch<'_>> = Vec::new();
        let mut filling = HashMap::new();
        let mut placed = HashMap::new();
        let mut positions = Vec::new();
        for want in wants {
            let named = &want.named;
            positions.push(self.depth(want, wants.len()).map(|(depth, may_be_old)| {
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

    async fn look_up_batch(&self, (names, depth, may_be_old): &Batch<'_>) -> Vec<Seen> {
        // Boxed, and made only when it is needed, since the future is large.
        let look = || Box::pin(self.lookups.look(names, *depth));
        match (self.recent, names.first()) {
            (Some((recent, principal)), Some(first)) if *may_be_old => {
                let names = names.iter().map(|named| (named.given.clone(), named.within.clone())).collect();
                let key = Key { principal: principal.into(), kind: &first.kind.id, place: first.place.clone(), names };
                recent.get_or(key, look).await
            }
            _ => look().await,
        }
    }

    /// How closely to read a want, if at all, and whether a recent answer will do.
    fn depth(&self, want: &Want, among: usize) -> Option<(Depth, bool)> {
        let itself = want.mode == Mode::On && self.changes;
        let fresh = self.recent.is_none();
        let links = if itself { self.links } else { &[] };
        // The details of many targets would take more lookups than a person could use.
        let depth = Depth { identity: fresh, state: fresh && itself && among <= FEW_TARGETS, links };
        let kind = want.named.kind;
        let worth_it = !kind.reads.is_empty() && (depth.state || !kind.is_plain_part());
        (worth_it && self.obstacle(want).is_none()).then_some((depth, !fresh && !itself))
    }

    /// Why a lookup could not be trusted to reach the resource that the call would.
    fn obstacle(&self, want: &Want) -> Option<String> {
        let Named { kind, place, understood, given, .. } = &want.named;
        let is_label = place.region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let says_whose = |text: String| {
            text.contains("{arn}")
                || text.contains("{account}")
                || text.contains("{given}") && given.contains(&*place.account)
        };
        let reaches_others =
            || kind.reads.first().is_none_or(|read| read.with.values().map(|with| with.to_string()).any(says_whose));
        if !understood || !is_label {
            Some(format!("it is not written as a name of the type {}", kind.id))
        } else if place.region != self.home.region && want.mode.role() == Role::Subject {
            // Some services act in the region that they were called in, whatever region the ARN says.
            Some(format!("it is in {}, and the call is for {}", place.region, self.home.region))
        } else if place.account != self.home.account && !reaches_others() {
            Some("it is in another account, where it cannot be looked up".into())
        } else {
            None
        }
    }

    fn target(&self, want: &Want, seen: Option<Seen>, whole: Option<Target>) -> Target {
        let kind = want.named.kind;
        let mut target = match (seen, whole, self.obstacle(want)) {
            _ if !kind.is_readable() => want.target(UNCHECKED),
            (.., Some(_)) if self.abroad || want.mode.role() == Role::Source => want.target(UNCHECKED),
            (.., Some(reason)) => want.target(Fact::Failed(reason)),
            (_, Some(whole), _) if kind.alias => whole,
            (seen, Some(whole), _) => part(want, seen, whole),
            (Some(Seen::Absent), ..) if !kind.is_plain_part() => want.target(Fact::Absent),
            (Some(Seen::Failed(reason)), ..) => want.target(Fact::Failed(reason)),
            (Some(Seen::Found(item)), ..) if !kind.inherits() => found(want, *item),
            _ => want.target(Fact::Failed("there is no telling what it is a part of".into())),
        };
        // Work on one part must not void the approval of work on another, so the whole's state is left out.
        if let (Mode::Inside, Fact::Found(resource)) = (want.mode, &mut target.fact) {
            resource.state.clear();
        }
        if kind.unsure {
            target.fact = Fact::Unchecked(target.fact.resource().cloned());
        }
        target
    }
}

fn wholes(want: &Want, seen: Option<&Seen>) -> Vec<Want> {
    let kind = want.named.kind;
    let mode = match want.mode.role() {
        _ if kind.alias => want.mode,
        Role::Subject => Mode::Inside,
        Role::Source if kind.inherits() => Mode::From,
        Role::Source => return Vec::new(),
    };
    let answered = if let Some(Seen::Found(item)) = seen { item.wholes.clone() } else { Vec::new() };
    want.named.named_whole().into_iter().chain(answered).map(|named| Want { named, mode }).collect()
}

fn found(want: &Want, item: Item) -> Target {
    let named = Named { name: item.name.unwrap_or_else(|| want.named.name.clone()), ..want.named.clone() };
    let target = Want { named, mode: want.mode }.target(Fact::Found(item.resource));
    Target { arn: item.arn.unwrap_or_default(), ..target }
}

/// A part carries the tags and identity of its whole, and its own state.
fn part(want: &Want, seen: Option<Seen>, whole: Target) -> Target {
    let mut want = want.clone();
    let kind = want.named.kind;
    if kind.whole_is_named() {
        want.named.within = Some(whole.name);
    }
    let Fact::Found(Resource { tags, identity, .. }) = whole.fact else { return want.target(whole.fact) };
    let mut resource = Resource { tags, identity, ..Resource::default() };
    match seen {
        Some(Seen::Found(item)) => {
            resource.identity.extend(item.resource.identity);
            resource.state = item.resource.state;
            resource.state.insert(EXISTS.into(), true.into());
        }
        Some(Seen::Absent) => drop(resource.state.insert(EXISTS.into(), false.into())),
        Some(Seen::Failed(_)) => kind.reads.iter().for_each(|read| mark_unread(&mut resource, read)),
        None => {}
    }
    want.target(Fact::Found(resource))
}
