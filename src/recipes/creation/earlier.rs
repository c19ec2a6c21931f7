//! What was there before a create that AWS may answer with something old, as it does for a token that it has seen.

use std::collections::{HashMap, HashSet};

use super::making::Making;
use crate::recipes::format::recipe::ProbeSpec;
use crate::recipes::format::template;
use crate::recipes::lookup::reads::LookupRunner;
use crate::recipes::naming::name::{Place, ResourceName};
use crate::recipes::naming::references::Reference;
use crate::recipes::naming::targeting::Targeting;
use crate::recipes::probe::bearing_token;
use crate::recipes::reader::Reader;
use crate::value::Value;
use crate::wire::Call;

/// The names of those that the call might be answered with, for each type that could be listed.
#[derive(Debug, Default)]
pub struct Earlier(HashMap<&'static str, Listing>);

#[derive(Debug)]
struct Listing {
    names: HashSet<String>,
    is_whole: bool,
}

impl Earlier {
    /// It reads nothing where the call's own facts will tell.
    pub async fn list(reader: &impl Reader, call: &Call, account: &str) -> Self {
        let (mut earlier, references) = (Self::default(), Reference::all(call, account));
        for making in Making::of(call.op) {
            let is_named = references.iter().any(|it| making.is_named_by(it));
            if is_named || making.kind.inherits() || !making.may_reuse(call) {
                continue;
            }
            let within = making.within(call, &references);
            let parse = |given: &str| {
                ResourceName::parse(making.kind, given, within.as_deref(), Place::new(&call.region, account))
            };
            if let Some(Listing { names, is_whole }) = list(reader, call, making, &parse("")).await {
                let names = names.iter().map(|given| parse(given).name).collect();
                earlier.0.insert(&making.kind.id, Listing { names, is_whole });
            }
        }
        earlier
    }

    /// `None` if there is no telling.
    pub(super) fn has(&self, named: &ResourceName) -> Option<bool> {
        let Listing { names, is_whole } = self.0.get(named.kind.id.as_str())?;
        Some(names.contains(&named.name)).filter(|has| *has || *is_whole)
    }
}

/// `scope` is a resource with no name, in the place and the whole to list.
async fn list(reader: &impl Reader, call: &Call, making: &Making, scope: &ResourceName) -> Option<Listing> {
    let name = making.name?;
    if let Some(ProbeSpec::Finds { read, with }) = Targeting::of(call.op).calls.and_then(|it| it.probe.as_ref()) {
        let items = bearing_token(reader, call, read, with).await.ok()?;
        let names = items.iter().filter_map(|item| item.get(name)?.as_str().map(String::from));
        return Some(Listing { names: names.collect(), is_whole: true });
    }
    let list = making.kind.list.as_ref()?;
    let params = template::params(&list.with, &|variable| scope.variable(variable));
    if params.len() < list.with.len() {
        return None;
    }
    // A creation time tells of all but the last seconds, which are worth one page and no more.
    let is_whole = !making.answers_with_time(call.op);
    let items = LookupRunner::new(reader).ask_until(list, &call.region, params, |_| !is_whole).await.ok()??;
    let path = list.name.as_ref()?;
    let names = items.iter().flat_map(|item| path.values(item)).filter_map(Value::as_str).map(String::from);
    Some(Listing { names: names.collect(), is_whole })
}
