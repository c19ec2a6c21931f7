//! What was there before a create that AWS may answer with something old, as it does for a token that it has seen.

use std::collections::{HashMap, HashSet};

use super::making::Making;
use crate::recipes::format::recipe::ProbeSpec;
use crate::recipes::format::template;
use crate::recipes::lookup::failure::Failure;
use crate::recipes::lookup::reads::LookupRunner;
use crate::recipes::naming::name::{Place, ResourceName};
use crate::recipes::naming::references::Reference;
use crate::recipes::naming::targeting::Targeting;
use crate::recipes::probe::bearing_token;
use crate::recipes::reader::Reader;
use crate::value::Value;
use crate::wire::Call;

/// The names of those that the call might be answered with, for each type, or why it could not be listed.
#[derive(Debug, Default)]
pub struct Earlier(HashMap<&'static str, Result<Listing, Failure>>);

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
            let listing = list(reader, call, making, &parse("")).await.map(|Listing { names, is_whole }| Listing {
                names: names.iter().map(|given| parse(given).name).collect(),
                is_whole,
            });
            earlier.0.insert(&making.kind.id, listing);
        }
        earlier
    }

    /// `None` if there is no telling.
    pub(super) fn has(&self, named: &ResourceName) -> Option<bool> {
        let Listing { names, is_whole } = self.0.get(named.kind.id.as_str())?.as_ref().ok()?;
        Some(names.contains(&named.name)).filter(|has| *has || *is_whole)
    }

    /// Why the listing of a type was wanted in vain.
    pub(in crate::recipes) fn failure(&self, making: &Making) -> Option<&Failure> {
        self.0.get(making.kind.id.as_str())?.as_ref().err()
    }
}

/// `scope` is a resource with no name, in the place and the whole to list.
async fn list(reader: &impl Reader, call: &Call, making: &Making, scope: &ResourceName) -> Result<Listing, Failure> {
    let unfit = || Failure::unfit("no read lists them for this call".into());
    let name = making.name.ok_or_else(unfit)?;
    if let Some(ProbeSpec::Finds { read, with }) = Targeting::of(call.op).calls.and_then(|it| it.probe.as_ref()) {
        let items = bearing_token(reader, call, read, with).await?.ok_or_else(unfit)?;
        let names = items.iter().filter_map(|item| item.get(name)?.as_str().map(String::from));
        return Ok(Listing { names: names.collect(), is_whole: true });
    }
    let list = making.kind.list.as_ref().ok_or_else(unfit)?;
    let params = template::params(&list.with, &|variable| scope.variable(variable));
    if params.len() < list.with.len() {
        return Err(unfit());
    }
    // A creation time tells of all but the last seconds, which are worth one page and no more.
    let is_whole = !making.answers_with_time(call.op);
    let items = LookupRunner::new(reader).ask_until(list, &call.region, params, |_| !is_whole).await?;
    let (items, path) = items.zip(list.name.as_ref()).ok_or_else(unfit)?;
    let names = items.iter().flat_map(|item| path.values(item)).filter_map(Value::as_str).map(String::from);
    Ok(Listing { names: names.collect(), is_whole })
}
