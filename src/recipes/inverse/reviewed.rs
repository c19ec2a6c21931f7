//! A setting that `catalog/inverses` describes: how it is read, and the calls that put it back.

use std::collections::HashSet;

use futures_util::future::try_join_all;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::condition::all_hold;
use super::entries::{ASIDE, Entries, UNREAD, differing};
use super::fill::{self, fields_of, layer, variables};
use super::format::{CallSpec, Changer, SettingSpec, inverses};
use crate::catalog::Op;
use crate::recipes::format::template::{self, Variables};
use crate::recipes::lookup::failure::Failure;
use crate::recipes::lookup::reads::LookupRunner;
use crate::recipes::reader::Reader;
use crate::value::Value;
use crate::wire::Params;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reviewed {
    pub service: String,
    pub name: String,
    pub names: Params,
}

/// One setting, as one call changes it.
#[derive(Clone, Debug)]
pub struct Touch {
    pub(super) by: &'static Changer,
    pub setting: Reviewed,
    /// The position of its target.
    pub at: Option<usize>,
    /// The variables besides the call's parameters.
    pub(super) own: Params,
    pub(super) keys: Option<Vec<String>>,
    /// Its target was found not to be there.
    pub(super) is_absent: bool,
    /// A person or a rule was told that it cannot be undone.
    pub(super) is_lost: bool,
}

const UNKNOWN: &str = "this version of Countersign no longer knows the setting";
const NO_PUT: &str = "no call puts back what was there";
const NO_REMOVAL: &str = "no call removes it again";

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
        let named = layer([("names", Some(self.names.clone().into()))]);
        for (key, mut item) in keyed(spec, &pages, &named) {
            let reads = further
                .iter()
                .map(|read| lookups.ask(read, region, fill::params(&read.with, &variables(&[&self.names, &item]))));
            item.extend(try_join_all(reads).await?.into_iter().flatten().flatten().flatten());
            let layers = [&item, &self.names];
            if let Some(pointer) = spec.pointer.as_ref().filter(|it| all_hold(&it.when, &variables(&layers))) {
                entries.insert(pointer.key.clone(), key.as_str().into());
            }
            match spec.value_of(&variables(&layers)) {
                value if spec.spread => entries.extend(value),
                value if value.is_empty() && !spec.value.is_empty() => {}
                value => drop(entries.insert(key, value.into())),
            }
        }
        Ok(Some(entries))
    }

    /// An entry's calls take its `{key}`, its `{value}` and that one's members, `{now}`, and the members in which that
    /// `{differs}`. Of all entries they take the wanted ones as `{all}`, the `{present}` ones, the keys of the `{changed}`
    /// ones, and the `{values}` that are put or removed together.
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
        if put.values().any(|value| *value == UNREAD) {
            return Err(NO_PUT.into());
        }
        let changed = Value::from_iter(removed.keys().chain(put.keys()).map(String::as_str));
        let [all, present] = [wanted, now].map(|entries| Some(entries.clone().into()));
        let mut together = layer([("all", all), ("present", present), ("changed", Some(changed))]);
        let mut rounds = [(&spec.remove, removed, NO_REMOVAL), (&spec.put, put, NO_PUT)];
        if spec.puts_first {
            rounds.reverse();
        }
        let (mut calls, mut seen) = (Vec::new(), HashSet::new());
        for (specs, entries, none) in rounds {
            together.insert("values".into(), entries.clone().into());
            for (key, value) in &entries {
                let own = entry_layer(key, value, now.get(key));
                let layers = [&own, &together, &self.names, &fields_of(value)];
                for call in self.fill(specs, &variables(&layers))?.ok_or(none)? {
                    if seen.insert((call.0, Value::from(call.1.clone()).to_string())) {
                        calls.push(call);
                    }
                }
            }
        }
        Ok(calls)
    }

    /// `None` if none of them is for this entry.
    fn fill(&self, specs: &[CallSpec], variables: Variables<'_>) -> Result<Option<Vec<(Op, Params)>>, String> {
        let mut calls = None::<Vec<_>>;
        for spec in specs {
            if all_hold(&spec.when, variables) && !(spec.otherwise && calls.is_some()) {
                let call = Some(spec).filter(|it| !it.call.is_empty()).and_then(|it| it.fill(&self.service, variables));
                calls.get_or_insert_default().extend(call.transpose()?);
            }
        }
        Ok(calls)
    }
}

impl SettingSpec {
    /// AWS lists empty lists that its setters refuse.
    pub(super) fn value_of(&self, variables: Variables<'_>) -> Params {
        let mut value = fill::params(&self.value, variables);
        value.retain(|_, member| {
            if let Some(meant) = member.as_str().and_then(|state| self.means.get(state)) {
                *member = meant.as_str().into();
            }
            member.as_array().is_none_or(|items| !items.is_empty())
        });
        value
    }
}

/// The items that count, by their keys. Conditions take the fields of what an item is in too.
fn keyed(spec: &SettingSpec, pages: &[Params], named: &Params) -> IndexMap<String, Params> {
    let keyed = pages.iter().flat_map(|page| {
        let items = spec.each.as_ref().map_or_else(|| vec![page.clone()], |it| fill::items(it, &variables(&[page])));
        items.into_iter().filter_map(move |item| {
            let key = template::text(&spec.key, &variables(&[&item]))?;
            let counts = all_hold(&spec.when, &variables(&[&item, named, page]));
            counts.then_some((key, item))
        })
    });
    keyed.collect()
}

fn entry_layer(key: &str, value: &Value, now: Option<&Value>) -> Params {
    let [value, compared] = [Some(value), now].map(|it| it.cloned().map(without_aside));
    let members = value.as_ref().and_then(Value::as_object).zip(compared.as_ref().and_then(Value::as_object));
    let differs = members.map(|(one, other)| differing(one, other).cloned().collect());
    layer([("key", Some(key.into())), ("value", value), ("now", now.cloned()), ("differs", differs)])
}

fn without_aside(mut value: Value) -> Value {
    value.as_object_mut().and_then(|members| members.remove(ASIDE));
    value
}
