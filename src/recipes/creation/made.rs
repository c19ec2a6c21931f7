//! The resources that a successful call made. It permits, so whatever may have been there before is left out.

use jiff::{SignedDuration, Timestamp};

use super::binding::{Binding, creation_time, has_identity, is_creation_time};
use super::earlier::Earlier;
use super::key::{goes_by_arn, is_id, reads_arn};
use super::making::{Making, is_trial, is_upsert, starts_work};
use crate::catalog::{Arn, Op, Path};
use crate::clock::later;
use crate::facts::{Fact, Facts, Role, Target, Tier};
use crate::recipes::format::embedded;
use crate::recipes::format::recipe::ProbeSpec;
use crate::recipes::format::relation::Relation;
use crate::recipes::lookup::gather::identify;
use crate::recipes::naming::name::{Place, ResourceName};
use crate::recipes::naming::references::Reference;
use crate::recipes::naming::targeting::Targeting;
use crate::recipes::probe::bearing_token;
use crate::recipes::reader::Reader;
use crate::value::Value;
use crate::wire::{Call, Params};

/// By how much an answer and a lookup may differ on a time.
const ROUNDING: SignedDuration = SignedDuration::from_secs(1);

/// A call that has succeeded, and what was known before it was sent.
pub struct Succeeded<'a> {
    pub call: &'a Call,
    pub account: &'a str,
    /// Those with which it was released.
    pub facts: &'a Facts,
    pub earlier: &'a Earlier,
    /// By AWS's clock, the times between which it took effect.
    pub between: (Timestamp, Timestamp),
}

/// A new resource.
#[derive(Clone, Debug)]
pub struct Made {
    /// Its type, name and ARN, as later calls' targets have them. Its ARN may be missing until it is bound.
    pub target: Target,
    /// `None` until it is known how to tell it from a later one of its name.
    pub binding: Option<Binding>,
    /// How to look it up.
    named: Option<ResourceName>,
    /// The call would have succeeded too, had somebody else made it since it was looked for.
    may_be_old: bool,
    /// It is a part that was not looked for, of a call that succeeds on one that exists.
    is_unchecked: bool,
    /// What the answer says of it.
    item: Option<Params>,
    /// Its creation time in the answer, if that is all that a lookup would add.
    created: Option<Timestamp>,
}

impl Succeeded<'_> {
    /// `results` is the decoded answer, where there is one. It does no I/O.
    pub fn made(&self, results: Option<&Params>) -> Vec<Made> {
        let makings = Making::of(self.call.op).iter();
        makings
            .flat_map(|making| self.of_type(making, &results.map(|it| making.items(it)).unwrap_or_default()))
            .collect()
    }

    /// Whether AWS has answered with an old resource that the call did not name, as it does for a repeated client token.
    pub fn answers_old(&self, results: &Params) -> bool {
        let references = Reference::all(self.call, self.account);
        let is_unnamed =
            |making: &&Making| making.may_reuse(self.call) && !references.iter().any(|it| making.is_named_by(it));
        Making::of(self.call.op).iter().filter(is_unnamed).any(|making| {
            let answered = self.answered(making, &references, &making.items(results));
            answered.iter().any(|(named, item)| self.signs_of_newness(named, item).contains(&Some(false)))
        })
    }

    /// For a call whose answer was lost, and that a probe has settled.
    pub async fn made_unseen(&self, reader: &impl Reader) -> Vec<Made> {
        let Some(ProbeSpec::Finds { read, with }) = Targeting::of(self.call.op).calls.and_then(|it| it.probe.as_ref())
        else {
            return self.made(None);
        };
        let items = bearing_token(reader, self.call, read, with).await.ok().flatten().unwrap_or_default();
        Making::of(self.call.op).iter().flat_map(|making| self.of_type(making, &Vec::from_iter(&items))).collect()
    }

    /// Looks up those that the answer did not say enough of. One that turns out to be old is dropped.
    pub async fn bind(&self, reader: &impl Reader, made: &mut Vec<Made>) {
        // A job is not ended and started again within a second, as a resource may be replaced.
        for made in made.iter_mut().filter(|it| it.binding.is_none() && starts_work(self.call.op)) {
            let created = made.created.filter(|at| *at >= self.between.0);
            made.binding = created.map(|at| Binding::Between(later(at, -ROUNDING), later(at, ROUNDING)));
        }
        let is_unbound = |made: &Made| made.binding.is_none() && !made.is_part();
        let references: Vec<_> =
            made.iter().filter(|it| is_unbound(it)).flat_map(|it| it.named.iter().map(subject)).collect();
        let mut seen = identify(reader, self.call, self.home(), &references).await.into_iter();
        made.retain_mut(|made| {
            let Some(target) = is_unbound(made).then(|| seen.next()).flatten() else { return true };
            let Fact::Found(found) = &target.fact else { return true };
            let is_old = made.may_be_old && creation_time(&found.identity).is_some_and(|at| at < self.between.0);
            made.binding = Binding::of(found);
            made.target = Target { fact: Fact::NotRead, ..target };
            !is_old
        });
    }

    /// For those that AWS did not show in time.
    pub fn bind_unseen(&self, made: &mut [Made]) {
        let (first, last) = self.between;
        for made in made {
            let Some(kind) = made.named.as_ref().map(|named| named.kind).filter(|kind| !kind.alias) else { continue };
            let by_time = has_identity(kind).then_some(Binding::Between(first, last));
            made.binding.get_or_insert(by_time.unwrap_or(Binding::Name));
        }
    }

    fn home(&self) -> Place {
        Place::new(&self.call.region, self.account)
    }

    /// `items` are where the answer describes them.
    fn of_type(&self, making: &Making, items: &[&Params]) -> Vec<Made> {
        if is_trial(self.call, Tier::Derived) {
            return Vec::new();
        }
        let references = Reference::all(self.call, self.account);
        let mut answered = self.answered(making, &references, items);
        // The facts start with a target for each reference.
        let named: Vec<_> =
            references.iter().zip(&self.facts.targets).filter(|(it, _)| making.is_named_by(it)).collect();
        let may_be_old = making.may_reuse(self.call);
        if named.is_empty() && !references.iter().any(|it| making.is_named_by(it)) {
            let new = answered.into_iter().filter_map(|(named, item)| {
                let is_chosen = self.is_chosen(&named.name);
                let is_new = making.kind.inherits() || self.is_new(&named, item, may_be_old || is_chosen);
                // A name that looks like an id must not pass for that.
                let is_mimic = is_chosen && is_id(making.kind, &named.name);
                let is_unchecked =
                    making.kind.inherits() && !self.is_new(&named, item, is_upsert(making.kind, self.call.op));
                (is_new && !is_mimic).then(|| Made { is_unchecked, ..Made::new(named, Some(item), !is_chosen, false) })
            });
            return new.collect();
        }
        if !named
            .iter()
            .all(|(_, target)| making.is_new_after(self.call.op, target) && !is_id(making.kind, &target.name))
        {
            return Vec::new();
        }
        let answered = answered.pop().filter(|_| named.len() == 1);
        let made = named.into_iter().map(|(Reference { named, .. }, _)| match &answered {
            Some((own, item)) if named.kind.alias => Made::new(own.clone(), Some(item), false, may_be_old),
            answered => Made::new(named.clone(), answered.as_ref().map(|(_, item)| *item), false, may_be_old),
        });
        made.collect()
    }

    fn answered<'a>(
        &self,
        making: &Making,
        references: &[Reference],
        items: &[&'a Params],
    ) -> Vec<(ResourceName, &'a Params)> {
        let within = making.within(self.call, references);
        let answered = items.iter().filter_map(|item| {
            let given = item.get(making.name?)?.as_str().filter(|given| !given.is_empty())?;
            Some((ResourceName::parse(making.kind, given, within.as_deref(), self.home()), *item))
        });
        answered.filter(|(named, _)| named.understood).collect()
    }

    /// For one that was not looked for by name.
    fn is_new(&self, named: &ResourceName, item: &Params, may_be_old: bool) -> bool {
        let signs = self.signs_of_newness(named, item);
        !may_be_old || signs.contains(&Some(true)) && !signs.contains(&Some(false))
    }

    fn signs_of_newness(&self, named: &ResourceName, item: &Params) -> [Option<bool>; 2] {
        [self.earlier.has(named).map(|was_there| !was_there), creation_time(item).map(|at| at >= self.between.0)]
    }

    /// Whether the name is the agent's choice, and not an id that AWS gave out.
    fn is_chosen(&self, name: &str) -> bool {
        fn is_among(value: &Value, names: [&str; 2]) -> bool {
            match value {
                Value::Array(items) => items.iter().any(|item| is_among(item, names)),
                Value::Object(members) => members.values().any(|member| is_among(member, names)),
                value => value.as_str().is_some_and(|given| names.contains(&given)),
            }
        }
        let is_arn = Arn::parse(name).is_some();
        let last = name.rsplit(|letter| letter == '/' || is_arn && letter == ':').next().unwrap_or(name);
        self.call.params.values().any(|value| is_among(value, [name, last]))
    }
}

impl Made {
    /// It has no tags of its own, so it goes with its whole, and nobody owns it apart from that. Where AWS gave it its
    /// id, it was not checked for being new.
    pub fn is_part(&self) -> bool {
        embedded::kind("", &self.target.kind).inherits()
    }

    pub(in crate::recipes) fn is_surely_new(&self) -> bool {
        !self.is_unchecked && (self.binding.is_some() || self.is_part())
    }

    pub(in crate::recipes) fn named(&self) -> Option<&ResourceName> {
        self.named.as_ref()
    }

    pub(in crate::recipes) fn item(&self) -> Option<&Params> {
        self.item.as_ref()
    }

    /// One that may be new, and may not.
    pub(super) fn unbound(target: Target) -> Self {
        Self { binding: None, ..Self::bound(Binding::Name, target) }
    }

    /// What a successful call of `op` may have made, of the targets whose lookups did not find them.
    pub fn perhaps(op: Op, targets: &[Target]) -> impl Iterator<Item = Self> {
        let unseen = targets.iter().filter(|it| it.role == Role::Subject && !matches!(it.fact, Fact::Found(_)));
        unseen
            .filter(move |it| Making::of(op).iter().any(|making| making.kind.id == it.kind))
            .cloned()
            .map(Self::unbound)
    }

    pub(super) fn bound(binding: Binding, target: Target) -> Self {
        Self {
            target: Target { fact: Fact::NotRead, ..target },
            binding: Some(binding),
            named: None,
            may_be_old: false,
            is_unchecked: false,
            item: None,
            created: None,
        }
    }

    fn new(named: ResourceName, item: Option<&Params>, is_unique: bool, may_be_old: bool) -> Self {
        let (kind, mut target) = (named.kind, subject(&named).target(Fact::NotRead));
        let answered = |path: &Path| item?.get(path.steps().last()?);
        let arn = kind.reads.first().and_then(|read| answered(read.arn.as_ref()?)?.as_str());
        if let Some(arn) = arn.filter(|arn| Arn::parse(arn).is_some()) {
            arn.clone_into(&mut target.arn);
        }
        // An answer and a lookup may round a time differently.
        let ids = kind.reads.iter().flat_map(|read| &read.identity);
        let mut ids =
            Params::from_iter(ids.filter_map(|field| Some((field.label.clone(), answered(&field.path)?.clone()))));
        let created = creation_time(&ids);
        ids.retain(|label, _| !is_creation_time(label));
        let is_placed = if reads_arn(kind) { arn.is_some() } else { !goes_by_arn(kind) || !target.arn.is_empty() };
        let binding = match ids.is_empty() {
            _ if kind.alias || !is_placed => None,
            false => Some(Binding::Identity(ids)),
            true => (is_unique || !has_identity(kind)).then_some(Binding::Name),
        };
        let created = created.filter(|_| is_placed && !kind.alias);
        Self { target, binding, named: Some(named), may_be_old, is_unchecked: false, item: item.cloned(), created }
    }
}

fn subject(named: &ResourceName) -> Reference {
    Reference { named: named.clone(), relation: Relation::On }
}
