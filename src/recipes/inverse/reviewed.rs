//! A setting that `catalog/inverses` describes.

use serde::{Deserialize, Serialize};

use super::entries::{Entries, differing};
use super::fill::{self, fields_of, is_wanted, variables};
use super::format::{CallSpec, Changer, SettingSpec, inverses};
use crate::catalog::Op;
use crate::recipes::format::template;
use crate::recipes::lookup::failure::Failure;
use crate::recipes::lookup::reads::LookupRunner;
use crate::recipes::reader::Reader;
use crate::text::unquoted;
use crate::value::Value;
use crate::wire::{Call, Params};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reviewed {
    pub service: String,
    pub name: String,
    pub names: Params,
}

/// A setting that a call changes.
pub struct Touched {
    pub setting: Reviewed,
    pub keys: Option<Vec<String>>,
    pub lost: Option<&'static str>,
}

const UNKNOWN: &str = "this version of Countersign no longer knows the setting";

pub fn changers(op: Op) -> impl Iterator<Item = (&'static str, &'static Changer)> {
    let settings = inverses(&op.service.name).settings.iter();
    let all = settings.flat_map(|(name, setting)| setting.by.iter().map(move |by| (name.as_str(), by)));
    all.filter(move |(_, by)| by.operations.contains(&op.model.name))
}

pub fn touched(call: &Call) -> Vec<Touched> {
    let params = &call.params;
    let applies = |by: &Changer| {
        by.when.as_ref().is_none_or(|it| it.holds(params)) && !by.unless.as_ref().is_some_and(|it| it.holds(params))
    };
    let each = changers(call.op).filter(|(_, by)| applies(by)).flat_map(|(name, by)| {
        let items = by.each.as_ref().map(|each| each.values(params).into_iter().map(fields_of).collect());
        items.unwrap_or_else(|| vec![Params::new()]).into_iter().map(move |item| {
            let layers = [&item, params];
            let variables = variables(&layers);
            let keys = by.keys.as_ref().map(|keys| match fill::value(keys, &variables) {
                Some(Value::Object(map)) => map.keys().cloned().collect(),
                Some(Value::Array(keys)) => keys.iter().map(|key| unquoted(key).into()).collect(),
                key => key.iter().map(|key| unquoted(key).into()).collect(),
            });
            let (service, names) = (call.op.service.name.clone(), fill::params(&by.names, &variables));
            Touched { setting: Reviewed { service, name: name.into(), names }, keys, lost: by.lost.as_deref() }
        })
    });
    each.collect()
}

impl Reviewed {
    pub fn spec(&self) -> Option<&'static SettingSpec> {
        inverses(&self.service).settings.get(&self.name)
    }

    pub async fn read(&self, reader: &impl Reader, region: &str) -> Result<Option<Entries>, Failure> {
        let found = self.spec().and_then(|spec| Some((spec, spec.reads.split_first()?)));
        let (spec, (first, further)) = found.ok_or_else(|| Failure::unfit(UNKNOWN.into()))?;
        let (lookups, mut entries) = (LookupRunner::new(reader), Entries::new());
        let params = fill::params(&first.with, &variables(&[&self.names]));
        let Some(pages) = lookups.ask(first, region, params).await? else { return Ok(None) };
        let items: Vec<Params> = match &spec.each {
            Some(each) => pages.iter().flat_map(|page| each.values(page)).map(fields_of).collect(),
            None => pages,
        };
        for mut item in items {
            if !self.wants(spec, &item) {
                continue;
            }
            for read in further {
                let params = fill::params(&read.with, &variables(&[&self.names, &item]));
                item.extend(lookups.ask(read, region, params).await?.into_iter().flatten().flatten());
            }
            let layers = [&item, &self.names];
            let (value, key) = (fill::params(&spec.value, &variables(&layers)), &spec.key);
            match template::text(key, &variables(&layers)) {
                _ if spec.spread => entries.extend(value),
                Some(key) if !value.is_empty() || spec.value.is_empty() => drop(entries.insert(key, value.into())),
                _ => {}
            }
        }
        Ok(Some(entries))
    }

    /// A test is of the item's fields, against templates over the names.
    fn wants(&self, spec: &SettingSpec, item: &Params) -> bool {
        let named = Params::from_iter([("names".to_owned(), self.names.clone().into())]);
        is_wanted(&spec.only, &spec.except, &variables(&[item, &named]))
    }

    pub fn calls(&self, now: &Entries, wanted: &Entries) -> Result<Vec<(Op, Params)>, String> {
        let spec = self.spec().ok_or(UNKNOWN)?;
        let (mut removed, mut put) = (Entries::new(), Entries::new());
        for key in differing(now, wanted) {
            let value = wanted.get(key).or(spec.defaults.get(key));
            if let Some(old) = now.get(key).filter(|_| value.is_none() || spec.replaced) {
                removed.insert(key.clone(), old.clone());
            }
            put.extend(value.map(|value| (key.clone(), value.clone())));
        }
        let removals = self.fill(&spec.remove, &removed, wanted, "no call removes it again")?;
        Ok([removals, self.fill(&spec.put, &put, wanted, "no call puts back what was there")?].concat())
    }

    fn fill(
        &self,
        specs: &[CallSpec],
        entries: &Entries,
        all: &Entries,
        none: &str,
    ) -> Result<Vec<(Op, Params)>, String> {
        let keys = Value::from_iter(entries.keys().map(String::as_str));
        let together = [("values", entries.clone().into()), ("keys", keys), ("all", all.clone().into())];
        let together = Params::from_iter(together.map(|(name, value)| (name.to_owned(), value)));
        let mut calls = Vec::new();
        for (key, value) in entries {
            let own = Params::from_iter([("key".to_owned(), key.as_str().into()), ("value".to_owned(), value.clone())]);
            let layers = [&own, &together, &self.names, &fields_of(value)];
            let filled = specs.iter().filter_map(|spec| spec.fill(&self.service, &variables(&layers)));
            let filled = filled.collect::<Result<Vec<_>, _>>()?;
            if filled.is_empty() {
                return Err(none.into());
            }
            for call in filled {
                if !calls.contains(&call) {
                    calls.push(call);
                }
            }
        }
        Ok(calls)
    }
}
