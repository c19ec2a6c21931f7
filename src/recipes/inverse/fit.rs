//! Which call sets what an operation changes, and which read gives its values, as far as AWS's models show.

use super::format::COMMON;
use super::tokens;
use crate::catalog::{Location, Member, Op};
use crate::recipes::difference::{getter, is_merged, setting_members, undone_by, unreadable, what_is_set};
use crate::recipes::format::relation::Relation;
use crate::recipes::format::resource_type::TargetSpec;
use crate::recipes::naming::targeting::Targeting;
use crate::wire::Params;

pub struct Fit {
    pub setter: Op,
    /// Without one, the first read of the resource's recipe gives the values.
    pub getter: Option<Op>,
    pub read: Op,
    pub settings: Vec<&'static Member>,
    /// The paths in those that the read has no place for.
    pub unreadable: Vec<String>,
    /// They must have the resource's current values.
    pub tokens: Vec<&'static Member>,
    /// They name something that the read is not asked about.
    pub strays: Vec<&'static Member>,
}

impl Fit {
    /// For an operation that can be put back, and a call of it that has the members that are `given`.
    pub fn of(op: Op, given: impl Fn(&str) -> bool) -> Option<Self> {
        let setter = undone_by(op).filter(|_| !ends_resource(op)).or_else(|| what_is_set(op).map(|_| op))?;
        let (getter, specs) = (getter(setter, given), &Targeting::of(op).specs);
        let own = specs.iter().find(|(relation, _)| *relation == Relation::On).map(|(_, spec)| spec);
        let first = own.and_then(|spec| spec.fixed_kind(&op.service.name)?.reads.first()).filter(|_| setter == op);
        let (read, item) = getter.map(|it| (it, None)).or_else(|| Some((first?.op?, first?.item.as_ref())))?;

        let is_token =
            |it: &&Member| COMMON.stale.is_match(&it.name) || it.required && COMMON.counter.is_match(&it.name);
        let is_asked = |member: &Member| match getter {
            Some(getter) => getter.input().iter().any(|it| it.name == member.name),
            None => own.is_some_and(|spec| takes(spec, member)),
        };
        let mut settings = setting_members(op, setter, getter, &Params::new());
        settings.retain(|it| !is_token(it));
        let others =
            || setter.input().iter().filter(|it| !is_asked(it) && settings.iter().all(|own| own.name != it.name));
        let tokens = Vec::from_iter(others().filter(|it| is_token(it) && tokens::is_needed(it)));
        let is_naming = |member: &&Member| {
            let mut named = specs.iter().filter(|(relation, _)| matches!(relation, Relation::On | Relation::Inside));
            member.location == Location::Uri || named.any(|(_, spec)| takes(spec, member))
        };
        let strays = Vec::from_iter(others().filter(|it| !is_token(it)).filter(is_naming));
        let fit = Self {
            setter,
            getter,
            read,
            unreadable: unreadable(setter, &settings, read, item),
            settings,
            tokens,
            strays,
        };
        fit.is_sound().then_some(fit)
    }

    fn is_sound(&self) -> bool {
        let is_plain = |member: &Member| !(member.streaming || is_merged(&member.name));
        let is_readable = |member: &&Member| !self.unreadable.contains(&member.name);
        !COMMON.acting.is_match(&self.setter.model.name)
            && self.setter.input().iter().all(is_plain)
            && self.settings.iter().any(is_readable)
            && self.settings.iter().filter(|it| it.required).all(is_readable)
            && self.tokens.iter().all(|it| !it.required || tokens::is_answered(self.read, it))
            && self.strays.iter().all(|it| !it.required)
    }
}

/// Whether the line reads this member.
fn takes(spec: &TargetSpec, member: &Member) -> bool {
    let mut paths = spec.path.iter().chain(spec.within.iter().flatten()).chain(&spec.account);
    paths.any(|path| path.to_string() == member.name)
}

/// A resource that is made again is not the one that was there.
fn ends_resource(op: Op) -> bool {
    let mut kinds = Targeting::of(op).specs.iter().filter_map(|(_, spec)| spec.fixed_kind(&op.service.name));
    Targeting::of(op).deletes() || kinds.any(|kind| kind.destroyed_by.contains(&op.model.name))
}
