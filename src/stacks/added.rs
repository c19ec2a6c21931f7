//! The members that a deployment has added, once it is over.

use std::collections::BTreeMap;

use futures_util::StreamExt;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::json::{list, text};
use super::resolve::Site;
use super::source::{StackReader, StackResource, Unread};
use super::types::NESTED;
use super::{assets, outside};
use crate::facts::{Change, Effect, Inspection, Unlisted};
use crate::recipes::{self, Added, Made, Origin, Reader};
use crate::value::json;

/// By path.
pub type Awaited = BTreeMap<String, Expected>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expected {
    /// The physical id that it had before, which is empty for one that is added.
    was: String,
    /// Its template leaves its name to CloudFormation.
    is_unnamed: bool,
}

/// A stack that was last deployed later than this after the call shows somebody else's work.
const START: SignedDuration = SignedDuration::from_mins(1);
const LOOKUPS_AT_ONCE: usize = 8;

/// The members that the call may make. What it imports was there before, and a tool's bucket is for everyone's assets.
pub fn awaited(inspection: &Inspection) -> Awaited {
    let changes = inspection.changes.iter().filter(|change| {
        change.effect == Effect::Add || change.effect.may_create() && !change.particulars.physical_id.is_empty()
    });
    let changes = changes.filter(|change| !assets::is_bucket_of_tool(change));
    let expected =
        |it: &Change| Expected { was: it.particulars.physical_id.clone(), is_unnamed: outside::is_unnamed(it) };
    changes.map(|change| (change.resource.clone(), expected(change))).collect()
}

/// Those of `awaited` that are new. It leaves there the ones that cannot be told yet.
pub async fn added(reader: &impl Reader, origin: Origin<'_>, stack: &str, awaited: &mut Awaited) -> Vec<Made> {
    let source = StackReader { reader, site: Site { account: origin.account, region: origin.region } };
    let answer =
        match recipes::ask(reader, "cloudformation:DescribeStacks", origin.region, json!({ "StackName": stack })).await
        {
            Ok(answer) => answer,
            Err(error) => {
                awaited.retain(|_, _| error.may_pass());
                return Vec::new();
            }
        };
    let Some(described) = answer.get("Stacks").and_then(|stacks| stacks.item(0)) else { return Vec::new() };
    let times = ["LastUpdatedTime", "CreationTime"].map(|member| text(described, member).parse::<Timestamp>().ok());
    let deployed = times.into_iter().flatten().max().unwrap_or(origin.since);
    if deployed.duration_since(origin.since) > START {
        awaited.clear();
    }
    if awaited.is_empty() || text(described, "StackStatus").ends_with("_IN_PROGRESS") {
        return Vec::new();
    }
    let members = match members(&source, stack, awaited).await {
        Ok(members) => members,
        Err(Unread(_, unlisted)) => {
            awaited.retain(|_, _| unlisted == Unlisted::Failed);
            return Vec::new();
        }
    };
    let is_new = |path: &String, old: &Expected| members.get(path).is_some_and(|member| member.physical_id != old.was);
    // Until AWS shows this deployment, the rest may yet come.
    awaited.retain(|path, old| is_new(path, old) || deployed < origin.since);
    let mut lookups = Vec::new();
    for (path, member) in members.iter().filter(|(path, _)| awaited.get(*path).is_some_and(|old| is_new(path, old))) {
        let logical_id = path.rsplit('/').next().unwrap_or(path);
        let unnamed_in = awaited.get(path).filter(|it| it.is_unnamed).map(|_| text(described, "StackName"));
        let added = Added { kind: &member.kind, unnamed_in, logical_id, physical_id: &member.physical_id };
        lookups.push(async move { Some((path, origin.member(reader, &added).await?)) });
    }
    let told: Vec<_> = futures_util::stream::iter(lookups).buffered(LOOKUPS_AT_ONCE).collect().await;
    told.into_iter().flatten().flat_map(|(path, made)| awaited.remove(path).map(|_| made)).flatten().collect()
}

/// By path, with those of the nested stacks in which some are awaited.
async fn members(
    source: &StackReader<'_, impl Reader>,
    stack: &str,
    awaited: &Awaited,
) -> Result<BTreeMap<String, StackResource>, Unread> {
    let (mut members, mut stacks) = (BTreeMap::new(), vec![(String::new(), stack.to_owned())]);
    while let Some((prefix, stack)) = stacks.pop() {
        let pages = source.pages("cloudformation:ListStackResources", json!({ "StackName": stack })).await?;
        let listed = pages.iter().flat_map(|page| list(page, "StackResourceSummaries"));
        // One that failed because its name was taken may be listed under that name.
        for listed in listed.filter(|it| matches!(text(it, "ResourceStatus"), "CREATE_COMPLETE" | "UPDATE_COMPLETE")) {
            let (id, member) = StackResource::listed(listed);
            let (path, inner) = (format!("{prefix}{id}"), format!("{prefix}{id}/"));
            if member.kind == NESTED && awaited.keys().any(|path| path.starts_with(&inner)) {
                stacks.push((inner, member.physical_id.clone()));
            }
            members.insert(path, member);
        }
    }
    Ok(members)
}
