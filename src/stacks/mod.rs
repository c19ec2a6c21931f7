//! What a CloudFormation or Cloud Control call would do to the resources behind it.
//!
//! [`walk`] compares a stack with its new template, which [`parse`] reads and [`resolve`] works out. The resources
//! that a stack already holds become targets through the recipes in [`crate::recipes`]; those that a template attaches
//! something to are added here.

mod added;
pub mod assets;
mod collected;
mod control;
mod guard;
mod handlers;
mod json;
mod lasting;
mod members;
mod namesakes;
mod outline;
mod outside;
mod parse;
mod particulars;
mod predict;
mod properties;
mod resolve;
mod risks;
mod schemas;
mod source;
#[cfg(test)]
mod tests;
mod types;
mod url;
mod walk;

use std::collections::HashSet;

use futures_util::StreamExt;

use self::collected::{Collected, MAX_REACHED};
use self::json::text;
use self::properties::Properties;
use self::source::StackReader;
use self::types::TYPES;
use self::walk::{Desired, Walk};
use crate::catalog::{self, Class, Classes, Op};
use crate::facts::{Effect, Facts, Inspection, Role, TagChange, Target, Unlisted};
use crate::recipes::{Freshness, Gatherer, Masks, Reader, Scope};
use crate::value::Value;
use crate::wire::{Call, Params};

pub use added::{Awaited, added, awaited};
pub use guard::Guard;
pub use handlers::{
    HandlerCall, calls_of, handler_calls, is_attached_or_reviewed, knows_attachments, reads_of, types_that_call,
};
pub use json::text_of;
pub use lasting::reversal;
pub use outline::outline;
pub use resolve::{TemplateResource, is_unknown};
pub use schemas::{Handler, deletes_of_taggable_types};

const LOOKUPS_AT_ONCE: usize = 8;

/// One inspection's means.
pub struct Inspector<'a, R> {
    pub reader: &'a R,
    pub gatherer: &'a Gatherer,
    pub scope: Scope<'a>,
    pub guard: Option<&'a Guard>,
    /// Given for a card, which shows properties' values.
    pub masks: Option<&'a dyn Masks>,
}

/// What would exist after the call, for the cost estimate.
pub struct ResultingStack {
    /// By path.
    pub resources: Vec<(String, TemplateResource)>,
    /// There may be more.
    pub incomplete: bool,
}

/// Those that are inspected, or that have handlers run.
pub fn operations() -> impl Iterator<Item = Op> {
    let own = ["cloudformation", "cloudcontrol"].into_iter().filter_map(catalog::service).flat_map(|it| it.ops());
    let all = own.chain(TYPES.uninspectable.keys().filter_map(|id| catalog::operation(id)));
    all.filter(|op| inspects(*op) || !handlers(*op).is_empty())
}

pub fn inspects(op: Op) -> bool {
    StackCall::of(op).is_some()
}

/// Whether the call makes a change set that leaves the stack's role alone. AWS says that a change set's role is for its
/// execution, and does not say when the stack takes it on.
pub fn only_drafts(call: &Call, facts: &Facts) -> bool {
    facts.inspection.as_ref().is_some_and(|it| !it.replaces_role && previews(call.op))
}

/// Whether the operation only shows what a deployment would do.
pub fn previews(op: Op) -> bool {
    StackCall::of(op) == Some(StackCall::Preview)
}

/// Whether the operation can give a stack new members.
pub fn deploys(op: Op) -> bool {
    matches!(StackCall::of(op), Some(StackCall::Create | StackCall::Update | StackCall::Execute))
}

/// The handlers of resource types that the operation can have AWS run.
pub fn handlers(op: Op) -> &'static [Handler] {
    match (StackCall::of(op), op.id()) {
        (_, "cloudcontrol:GetResource") => &[Handler::Read],
        (_, "cloudcontrol:ListResources") => &[Handler::List],
        (None | Some(StackCall::Preview), _) => &[],
        (Some(StackCall::Create | StackCall::Resource(Effect::Add)), _) => &[Handler::Create],
        (Some(StackCall::Delete | StackCall::Resource(Effect::Delete)), _) => &[Handler::Delete],
        _ => &[Handler::Create, Handler::Update, Handler::Delete],
    }
}

/// The call's own `classes`, with those that its changes would have as calls of their own.
pub fn classes(inspection: &Inspection, classes: Classes) -> Classes {
    let classes = if inspection.may_destroy { classes.with(Class::Destroy) } else { classes };
    inspection.changes.iter().fold(classes, |classes, change| {
        let classes = if change.effect.may_destroy() { classes.with(Class::Destroy) } else { classes };
        if TYPES.is_about_permissions(&change.kind) { classes.with(Class::Permissions) } else { classes }
    })
}

impl<R: Reader> Inspector<'_, R> {
    /// Adds the inspection to `facts`. Never fails: what cannot be read becomes the finding `uninspected`.
    pub async fn inspect(&self, call: &Call, facts: &mut Facts, freshness: Freshness) -> Option<ResultingStack> {
        let stack_call = StackCall::of(call.op)?;
        let site = resolve::Site { account: self.scope.account, region: &call.region };
        let (source, preview) = (StackReader { reader: self.reader, site }, stack_call == StackCall::Preview);
        let properties = self.masks.filter(|_| !preview).map(Properties::new);
        let mut walk =
            Walk { source, guard: self.guard, properties, preview, stacks: 0, made: 0, report: Collected::default() };
        stack_call.run(&mut walk, call.params.clone().into()).await;
        let mut report = walk.report;
        report.reached.extend(report.members.trace(&mut facts.targets));
        if let Some(Properties { mut found, .. }) = walk.properties {
            if report.inspection.unlisted.is_some() {
                found.gap("Not every resource that would change is known. The findings say why.");
            }
            facts.differences = Some(Box::new(found));
        }
        if report.reached.len() > MAX_REACHED {
            report.gap("", format!("it attaches things to more than {MAX_REACHED} resources"));
        }
        self.add_targets(&mut report, &call.region, facts, freshness).await;
        if stack_call == StackCall::Create || report.inspection.makes_stack {
            report.inspection.lasting = lasting::of(&report);
        }
        report.inspection.assets = report.assets.read(self.reader, &call.region).await;
        facts.guessed |= report.guessed;
        if report.retags {
            facts.tag_change = TagChange::All;
        }
        facts.inspection = Some(report.inspection);
        Some(ResultingStack { resources: report.resources, incomplete: report.incomplete })
    }

    /// Cloud Control's recipe finds a resource by CloudFormation's name for its type.
    async fn add_targets(&self, report: &mut Collected, region: &str, facts: &mut Facts, freshness: Freshness) {
        let Some(op) = catalog::operation("cloudcontrol:UpdateResource") else { return };
        let mut lookups = Vec::new();
        for (kind, name) in report.reached.iter().take(MAX_REACHED) {
            let params = Params::from_iter(
                [("TypeName", kind), ("Identifier", name)].map(|(key, value)| (key.into(), value.as_str().into())),
            );
            let call = Call { op, region: region.to_owned(), params, unknown: Vec::new(), payload: None };
            lookups.push(async move { self.gatherer.gather(self.reader, self.scope, &call, freshness).await.targets });
        }
        let mut found = futures_util::stream::iter(lookups).buffered(LOOKUPS_AT_ONCE).concat().await;
        let creates = std::mem::take(&mut report.creates);
        found.extend(self.namesakes(creates, region, &mut report.inspection, freshness).await);
        let subjects = facts.targets.iter().filter(|target| target.role == Role::Subject);
        let mut listed: HashSet<_> = subjects.map(|it| (it.kind.clone(), it.name.clone(), it.arn.clone())).collect();
        let is_new = |it: &Target| listed.insert((it.kind.clone(), it.name.clone(), it.arn.clone()));
        facts.targets.extend(found.into_iter().filter(is_new));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum StackCall {
    Create,
    Update,
    Delete,
    Preview,
    Execute,
    Resource(Effect),
    Uninspectable(&'static str),
}

impl StackCall {
    fn of(op: Op) -> Option<Self> {
        Some(match op.id() {
            "cloudformation:CreateStack" => Self::Create,
            "cloudformation:UpdateStack" => Self::Update,
            "cloudformation:DeleteStack" => Self::Delete,
            "cloudformation:CreateChangeSet" => Self::Preview,
            "cloudformation:ExecuteChangeSet" => Self::Execute,
            "cloudcontrol:CreateResource" => Self::Resource(Effect::Add),
            // Cloud Control refuses a change that would need a replacement.
            "cloudcontrol:UpdateResource" => Self::Resource(Effect::Change),
            "cloudcontrol:DeleteResource" => Self::Resource(Effect::Delete),
            other => Self::Uninspectable(TYPES.uninspectable.get(other)?),
        })
    }

    async fn run(self, walk: &mut Walk<'_, impl Reader>, request: Value) {
        let stack = request.get("StackName").and_then(Value::as_str);
        match self {
            Self::Create => walk.stack("", None, Desired::Template(request.clone())).await,
            Self::Update | Self::Preview => walk.stack("", stack, Desired::Template(request.clone())).await,
            Self::Delete => walk.stack("", stack, Desired::Gone).await,
            Self::Execute => {
                let (name, stack) = (text(&request, "ChangeSetName").to_owned(), stack.map(str::to_owned));
                walk.stack("", None, Desired::ChangeSet { name, stack }).await;
            }
            Self::Resource(effect) => walk.resource(effect, &request).await,
            Self::Uninspectable(why) => walk.give_up("", why, Unlisted::Unknowable, false),
        }
    }
}
