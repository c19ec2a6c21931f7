//! Whether a backup can be offered, the call that takes it, and the reads that follow it.

use super::format::{BackupSpec, SPECS, Seen, is_wanted, service_of, spec};
use super::recovery::Recovery;
use crate::catalog::Op;
use crate::facts::{BackupOffer, Facts, Mark, Reversal};
use crate::recipes::format::embedded;
use crate::recipes::format::relation::Relation;
use crate::recipes::format::template;
use crate::recipes::inverse::condition::all_hold;
use crate::recipes::inverse::fill::{self, variables};
use crate::recipes::inverse::format::CallSpec;
use crate::recipes::inverse::subject::Subject;
use crate::recipes::lookup::failure::Failure;
use crate::recipes::lookup::reads::LookupRunner;
use crate::recipes::naming::references::Reference;
use crate::recipes::reader::Reader;
use crate::text::unquoted;
use crate::value::{Value, json};
use crate::wire::{Call, Params};

/// One backup, by its name.
pub struct Taking<'a> {
    pub offer: &'a BackupOffer,
    pub name: &'a str,
}

/// Whether it deletes a type that can be backed up.
pub fn may_follow_backup(op: Op) -> bool {
    spec_before(op).is_some()
}

fn spec_before(op: Op) -> Option<(&'static String, &'static BackupSpec)> {
    SPECS.iter().find(|(kind, spec)| service_of(kind) == op.service.name && spec.before == op.model.name)
}

/// It makes only a read that the call's facts have made, so a reader that keeps its answers sends nothing.
pub async fn backup_offers(reader: &impl Reader, call: &Call, facts: &Facts, account: &str) -> Vec<BackupOffer> {
    let Some((kind, spec)) = spec_before(call.op) else { return Vec::new() };
    let offer = async {
        let mut named = Reference::all(call, account).into_iter().zip(&facts.targets);
        let (Reference { named, .. }, target) =
            named.find(|(it, target)| it.relation == Relation::On && target.kind == *kind)?;
        let is_here = *named.place.region == *call.region && *named.place.account == *account;
        let found = target.fact.resource().filter(|_| is_here)?;
        let mut names = names_of(&named.name);
        names.insert("given".into(), named.given.as_str().into());
        let Seen { fields, .. } = spec.source.find(reader, (kind, &call.region), &names).await.ok()?.pop()?;
        let lost = spec.lost_if.iter().filter(|(field, _)| fields.contains_key(field)).map(|(_, lost)| lost);
        let lost = spec.lost.iter().chain(lost).map(String::as_str);
        let offer = BackupOffer {
            key: Subject::of(target, Some(&named), account, &call.region).key,
            kind: kind.clone(),
            name: target.name.clone(),
            arn: target.arn.clone(),
            region: call.region.clone(),
            identity: found.identity.clone(),
            operation: spec.take.op(service_of(kind))?.id().into(),
            reversal: Reversal::losing(["whatever is written after the backup begins"].into_iter().chain(lost)),
        };
        let is_offered = is_wanted(&spec.only, &spec.except, &variables(&[&fields]));
        is_offered.then_some(offer)
    };
    Vec::from_iter(Box::pin(offer).await)
}

/// The member of a call that has the id of a backup which it deletes, where no tag can protect that.
pub fn deleted_backup(op: Op) -> Option<&'static str> {
    let mut own = SPECS.iter().filter(|(kind, _)| service_of(kind) == op.service.name);
    own.find_map(|(_, spec)| spec.deleted_by.get(&op.model.name)).map(String::as_str)
}

/// Puts `shown`'s state in place of that which only says that a backup is, or was, being taken.
pub fn excuse_backups(mut facts: Facts, shown: &Facts) -> Facts {
    for (now, then) in facts.targets.iter_mut().zip(&shown.targets) {
        let Some(spec) = SPECS.get(&now.kind) else { continue };
        let Some((now, then)) = now.fact.resource_mut().zip(then.fact.resource()) else { continue };
        let is_busy = |value: &Value| spec.busy.values().flatten().any(|word| *word == unquoted(value));
        for (label, value) in then.state.iter() {
            if is_busy(value) || now.state.get(label).is_some_and(is_busy) {
                now.state.insert(label.clone(), value.clone());
            }
        }
    }
    facts
}

impl Taking<'_> {
    /// `None` while AWS is busy with another backup of the resource.
    pub async fn call(&self, reader: &impl Reader) -> Result<Option<Call>, Failure> {
        let (spec, fields) = self.source(reader).await?;
        match is_busy(spec, &fields) {
            true => Ok(None),
            false => self.fill(&spec.take, &self.with_tags(reader, spec, fields).await?).transpose(),
        }
    }

    /// Each backup of the resource that has its name.
    pub async fn find(&self, reader: &impl Reader) -> Result<Vec<Seen>, Failure> {
        spec(&self.offer.kind)?.backup.find(reader, self.place(), &self.names()).await
    }

    /// With the resource's settings as they are now, and whether it still shows as busy.
    pub async fn recovery(&self, reader: &impl Reader, id: &str) -> Result<(Recovery, bool), Failure> {
        let (spec, fields) = self.source(reader).await?;
        let (is_busy, mut names) = (is_busy(spec, &fields), self.names());
        names.insert("backup_id".into(), id.into());
        let mut fields = self.with_tags(reader, spec, fields).await?;
        fields.extend(names.clone());
        let each = [&spec.restore].into_iter().chain(&spec.then).filter_map(|call| self.fill(call, &fields));
        let mut calls = each.collect::<Result<Vec<_>, _>>()?;
        let layers = [&fields];
        let variables = variables(&layers);
        let also = spec.restore_also.iter().filter(|it| all_hold(&it.when, &variables));
        let also = Vec::from_iter(also.flat_map(|it| fill::params(&it.with, &variables)));
        calls.first_mut().into_iter().for_each(|first| first.params.extend(also.clone()));
        Ok((Recovery::new(self.offer, names, calls), is_busy))
    }

    fn place(&self) -> (&str, &str) {
        (&self.offer.kind, &self.offer.region)
    }

    fn names(&self) -> Params {
        let more = [("backup", self.name), ("arn", &self.offer.arn)];
        names_of(&self.offer.name).into_iter().chain(more.map(|(name, value)| (name.into(), value.into()))).collect()
    }

    async fn source(&self, reader: &impl Reader) -> Result<(&'static BackupSpec, Params), Failure> {
        let (spec, names) = (spec(&self.offer.kind)?, self.names());
        let seen = spec.source.find(reader, self.place(), &names).await?.pop();
        let seen = seen.ok_or_else(|| Failure::unfit(format!("{} is gone", self.offer.title())))?;
        Ok((spec, seen.fields.into_iter().chain(names).collect()))
    }

    /// The backup gets the resource's tags, so that the rules take it for what it is, and the one that protects it.
    async fn with_tags(&self, reader: &impl Reader, spec: &BackupSpec, mut fields: Params) -> Result<Params, Failure> {
        for read in embedded::kind("", &self.offer.kind).reads.iter().skip(1).filter(|read| read.tags.is_some()) {
            let params = fill::params(&read.with, &variables(&[&fields]));
            let pages = LookupRunner::new(reader).ask(read, &self.offer.region, params).await?;
            let layers = Vec::from_iter(pages.iter().flatten().map(|page| listed_tags(spec, page)));
            fields.insert("tags".into(), layers.concat().into());
        }
        let tags = match fields.remove("tags") {
            Some(Value::Array(tags)) => tags,
            _ => listed_tags(spec, &fields),
        };
        let is_mark =
            |tag: &Value| tag.get("Key").and_then(Value::as_str).is_some_and(|key| Mark::Protected.reads(key));
        let marked =
            tags.iter().filter(|tag| !is_mark(tag)).cloned().chain([json!({"Key": "countersign", "Value": "protect"})]);
        fields.insert("backup_tags".into(), marked.collect());
        fields.extend((!tags.is_empty()).then(|| ("tags".to_owned(), tags.into())));
        Ok(fields)
    }

    fn fill(&self, spec: &CallSpec, fields: &Params) -> Option<Result<Call, Failure>> {
        let filled = spec.fill(service_of(&self.offer.kind), &variables(&[fields]))?;
        Some(filled.map(|(op, params)| Call::new(op, &self.offer.region, params)).map_err(Failure::unfit))
    }
}

/// As a recipe's reads take them.
fn names_of(name: &str) -> Params {
    let names = [("name", name.into()), ("given", name.into()), ("names", Value::from_iter([name]))];
    Params::from_iter(names.map(|(variable, value)| (variable.to_owned(), value)))
}

fn is_busy(spec: &BackupSpec, fields: &Params) -> bool {
    !spec.busy.is_empty() && is_wanted(&spec.busy, &Default::default(), &variables(&[fields]))
}

/// Without AWS's own, which nobody may set.
fn listed_tags(spec: &BackupSpec, fields: &Params) -> Vec<Value> {
    let listed = template::value(&spec.tags.as_str().into(), &variables(&[fields])).unwrap_or_default();
    let is_own = |tag: &&Value| tag.get("Key").and_then(Value::as_str).is_some_and(|key| !key.starts_with("aws:"));
    listed.as_array().into_iter().flatten().filter(is_own).cloned().collect()
}
