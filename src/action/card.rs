//! What an approver is shown. The terminal, the console and chat all draw this one structure.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::aws_backup::{BackupState, ShownBackup};
use super::backing_up;
use super::grant::Given;
use super::repeats::{self, Stands};
use super::review::PATIENCE_FOR_FACTS;
use super::undo::StepResult;
use super::{Action, ActionId, Approval, Case, Earlier, PLAN, REMARKS, State, Story, UNDO};
use crate::catalog::{self, Class, Classes};
use crate::facts::{
    self, Change, Creation, Difference, Differences, Effect, Estimate, FEW_TARGETS, Fact, Inspection, Mark, Reversal,
    Role, STACK, ShownStep, Target, Tier,
};
use crate::findings::Finding;
use crate::recipes;
use crate::rules::judgment::Judgment;
use crate::text::{and_more, words};
use crate::value::Value;
use crate::wire::{Params, ParamsText, Payload};

/// Its fields are the members of a card's JSON in the API, the webhook and `--json`, so scripts rely on their names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Card {
    /// The action's.
    pub id: ActionId,
    pub state: State,
    /// What an approval must name. Empty if it was never held.
    pub digest: String,
    /// One sentence on what will happen.
    pub summary: String,
    pub agent: String,
    /// Such as `sqs:DeleteQueue`, or for a plan or an undo `countersign:Plan` or `countersign:Undo`.
    pub operation: String,
    pub classes: Classes,
    /// The account's id.
    pub account: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub account_name: String,
    /// The role or user that would sign it.
    pub principal: String,
    pub region: String,
    /// Every parameter, with secrets masked.
    pub params: ParamsText,
    /// The hash and length of a streamed upload.
    pub payload: Option<Payload>,
    pub targets: Vec<ShownTarget>,
    /// Whether it acts on something in production. `None` where that is not known.
    #[serde(default)]
    pub production: Option<bool>,
    /// Current against requested values, removals first.
    pub differences: Vec<Difference>,
    /// Why `differences` may not be all that it changes.
    #[serde(default)]
    pub not_compared: Vec<String>,
    /// What is no longer as this action's earlier cards showed, from what to what.
    #[serde(default)]
    pub changed: Vec<String>,
    /// Why it was held or denied.
    pub reason: String,
    /// The ids of the rules that gave the verdict.
    pub rules: Vec<String>,
    /// Its named risks.
    pub findings: Vec<Finding>,
    /// What a stack or Cloud Control call would add, change, replace and delete.
    pub changes: Vec<Change>,
    /// A plan's, deletes first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<ShownStep>,
    /// Once a plan is approved: the titles of the steps that are not done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undone: Option<Vec<String>>,
    /// What became of an undo's steps. They are read from the log, so a list of cards leaves them out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<StepResult>,
    /// Whether a change can be undone.
    #[serde(default)]
    pub reversal: Option<Reversal>,
    /// What AWS can back up before it is deleted, and how far it is with those that were asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub backups: Vec<ShownBackup>,
    /// An approval can ask for them.
    #[serde(default)]
    pub offers_backup: bool,
    /// The standing charge that it would start or enlarge.
    pub cost: Option<Estimate>,
    /// The assessor's second opinion, if it was asked.
    pub assessment: Option<Judgment>,
    /// What is not known, and what an approval would cover unseen.
    pub cautions: Vec<String>,
    /// The name that an approver must type.
    pub confirm: Option<String>,
    /// How many people must approve it.
    pub approvers: u8,
    /// Those that this card has had.
    pub approvals: Vec<Approval>,
    /// A grant may release it.
    pub grantable: bool,
    /// The grants that were given from it. They are read from the log, so a list of cards leaves them out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<Given>,
    /// Its agent's other attempts at the same operation and targets, newest first.
    pub earlier: Vec<Earlier>,
    pub created: Timestamp,
    /// When the hold or the approval lapses.
    pub expires: Option<Timestamp>,
    /// A request is waiting now, so an approval takes effect at once.
    /// Among replicas only the one where it waits knows that, though an approval on any of them releases it.
    pub waiting: bool,
    /// Why it has not been sent, although it is approved and its agent has asked for it.
    #[serde(default)]
    pub stuck: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShownTarget {
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    pub arn: String,
    /// `subject` if the call acts on it, and `source` if the call only reads it or refers to it.
    pub role: Role,
    /// `exists`, `does not exist`, `lookup failed`, `unchecked` or `not looked up`.
    pub status: String,
    /// Where its recipe comes from: `reviewed`, `derived` or `guessed`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tier: Option<Tier>,
    #[serde(default)]
    pub production: Option<bool>,
    /// Who made it, if that was done through the gateway.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created: Option<Box<Creation>>,
    /// It is of a type that stores data.
    #[serde(default)]
    pub holds_data: bool,
    /// The fields of `state` that list what was found attached to it. Other things may depend on it too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependents: Vec<String>,
    /// Empty where `tags_of` is set.
    pub tags: Arc<BTreeMap<String, String>>,
    /// In a long list, the position in `targets`, from 0, of an earlier target that has the same tags.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tags_of: Option<usize>,
    /// An object's own, beside its bucket's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub own_tags: BTreeMap<String, String>,
    /// What the gateway read of it, beside its tags.
    pub state: Params,
}

impl Card {
    pub fn of(action: &Action, waiting: bool) -> Self {
        let offers = Some(backing_up::offers(&action.case)).filter(|_| action.state == State::HeldForReview);
        let offers = offers.unwrap_or_default();
        let unasked = offers.iter().filter(|offer| action.backups.iter().all(|it| it.offer.key != offer.key));
        Self {
            backups: action
                .backups
                .iter()
                .map(|it| it.shown(action.state))
                .chain(unasked.map(ShownBackup::offered))
                .collect(),
            offers_backup: !offers.is_empty(),
            digest: action.digest.clone(),
            approvals: action.approvals.clone(),
            changed: action.changed.clone(),
            earlier: action.earlier.clone(),
            expires: action.expires,
            waiting: waiting && action.state.is_pending(),
            stuck: action.stuck.clone().filter(|_| action.state == State::Authorized),
            ..Self::new(action.id, action.state, &action.case)
        }
    }

    pub fn account_title(&self) -> String {
        super::account_title(&self.account, &self.account_name)
    }

    /// `account` is a name or an id.
    pub fn is_in(&self, account: &str) -> bool {
        self.account == account || self.account_name == account
    }

    pub fn is_plan(&self) -> bool {
        self.operation == PLAN || self.is_undo()
    }

    pub fn is_undo(&self) -> bool {
        self.operation == UNDO
    }

    pub fn is_backing_up(&self) -> bool {
        self.backups.iter().any(|it| it.state == BackupState::UnderWay)
    }

    /// For one that is pending.
    pub fn standing(&self) -> &'static str {
        match (self.waiting, self.is_plan(), self.state) {
            _ if self.is_backing_up() => "it is approved, and waits for a backup",
            (.., State::Authorized) if self.is_undo() => "the gateway is carrying it out",
            _ if self.is_undo() => "the gateway carries it out once it is approved",
            (_, true, State::Authorized) => "the agent may carry it out",
            (true, ..) => "the agent is waiting",
            (_, true, _) => "the agent is not waiting",
            _ => "the agent must repeat the call",
        }
    }

    /// The list that it is in. An approved call that is stuck, or waits for a backup, may need a person again.
    pub fn listed_as(&self) -> State {
        if self.stuck.is_some() || self.is_backing_up() { State::HeldForReview } else { self.state }
    }

    /// The card of an action that has ended, from its lines in the log.
    pub fn recalled(id: ActionId, story: &Story) -> Option<Self> {
        let notes = || story.lines.iter().rev().map(|line| &line.note);
        Some(Self {
            digest: notes().find_map(|note| note.digest.clone()).unwrap_or_default(),
            approvals: story.approvals(),
            undone: notes().find_map(|note| note.undone.clone()),
            earlier: notes().flat_map(|note| note.earlier.clone()).collect(),
            ..Self::new(id, story.state()?, story.case.as_ref()?)
        })
    }

    fn new(id: ActionId, state: State, case: &Case) -> Self {
        let decision = &case.decision;
        let Differences { listed: differences, gaps: not_compared, .. } = differences(case).unwrap_or_default();
        Self {
            id,
            state,
            digest: String::new(),
            summary: summary(case),
            agent: case.agent.clone(),
            operation: case.operation.to_string(),
            classes: case.classes,
            account: case.account.clone(),
            account_name: case.account_name.clone(),
            principal: case.principal.clone(),
            region: case.region.clone(),
            params: case.params.clone(),
            payload: case.payload.clone(),
            targets: targets(case),
            production: case.production.then_some(true).or_else(|| case.facts.as_ref()?.acts_on(Mark::Production)),
            differences,
            not_compared,
            changed: Vec::new(),
            reason: decision.reason.clone(),
            rules: decision.rules.clone(),
            findings: decision.findings.clone(),
            changes: case.facts.iter().flat_map(|facts| &facts.inspection).flat_map(|it| it.changes.clone()).collect(),
            steps: case.steps().to_vec(),
            undone: None,
            results: Vec::new(),
            reversal: case
                .classes
                .is_change()
                .then(|| case.facts.as_ref().and_then(|it| it.reversal.clone()).unwrap_or_default()),
            backups: Vec::new(),
            offers_backup: false,
            cost: case.facts.as_ref().and_then(|facts| facts.cost.clone()),
            assessment: case.assessment.clone(),
            cautions: cautions(case),
            confirm: decision.confirm.clone(),
            approvers: decision.approvers,
            approvals: Vec::new(),
            grantable: decision.grantable,
            grants: Vec::new(),
            earlier: Vec::new(),
            created: id.made(),
            expires: None,
            waiting: false,
            stuck: None,
        }
    }
}

impl ShownTarget {
    fn of((target, tags_of): (&Target, Option<usize>)) -> Self {
        let status = match &target.fact {
            _ if target.is_missing_part() => "does not exist",
            Fact::Found(_) => "exists",
            Fact::Absent => "does not exist",
            Fact::Failed(_) => "lookup failed",
            Fact::Unchecked(_) => "unchecked",
            Fact::NotRead => "not looked up",
        };
        let resource = target.fact.resource().cloned().unwrap_or_default();
        let dependents =
            resource.state.iter().filter(|(label, it)| recipes::is_dependent(label) && it.as_u64() != Some(0));
        Self {
            holds_data: status != "does not exist" && recipes::holds_data(&target.kind),
            dependents: dependents.map(|(label, _)| label.clone()).collect(),
            kind: target.kind.clone(),
            name: target.name.clone(),
            arn: target.arn.clone(),
            role: target.role,
            status: status.into(),
            tier: target.tier,
            created: target.created.clone(),
            production: target.has(Mark::Production),
            own_tags: resource.own_tags().map(|(key, value)| (key.clone(), value.clone())).collect(),
            tags: if tags_of.is_some() { Arc::default() } else { resource.tags },
            tags_of,
            state: resource.state,
        }
    }
}

/// A stack's assets come last. Their buckets' tags are not read.
fn targets(case: &Case) -> Vec<ShownTarget> {
    let assets = case.facts.iter().flat_map(|facts| &facts.inspection).flat_map(Inspection::assets_as_targets);
    let assets = assets.map(|asset| ShownTarget { production: None, ..ShownTarget::of((&asset, None)) });
    case.targets().iter().zip(facts::tags_of(case.targets())).map(ShownTarget::of).chain(assets).collect()
}

/// Every value in `params` with its dotted path, none left out.
pub fn leaves(params: &Params) -> Vec<(String, &Value)> {
    fn walk<'a>(path: String, value: &'a Value, found: &mut Vec<(String, &'a Value)>) {
        /// Stands for the rest of a value whose path is too long to repeat on each line.
        static BELOW: LazyLock<Value> = LazyLock::new(|| "(the lines below that start with …)".into());
        match value {
            Value::Object(_) | Value::Array(_) if path.len() > 200 => {
                found.push((path, &BELOW));
                walk("…".into(), value, found);
            }
            Value::Object(map) if !map.is_empty() => {
                map.iter().for_each(|(k, v)| walk(format!("{path}.{k}"), v, found))
            }
            Value::Array(list) if !list.is_empty() => {
                list.iter().enumerate().for_each(|(at, item)| walk(format!("{path}[{at}]"), item, found));
            }
            _ => found.push((path, value)),
        }
    }
    let mut found = Vec::new();
    params.iter().for_each(|(name, value)| walk(name.clone(), value, &mut found));
    found
}

const CHANGE_SET: &str = "cloudformation:change-set";

fn summary(case: &Case) -> String {
    let of_account =
        |word| if case.account_name.is_empty() { String::new() } else { format!(" {word} {}", case.account_name) };
    if case.is_plan() {
        let verbs = [
            (Effect::Delete, "delete"),
            (Effect::Replace, "replace"),
            (Effect::Change, "change"),
            (Effect::Add, "add"),
        ];
        let counts = verbs.into_iter().filter_map(|(effect, verb)| {
            let count =
                facts::titles(case.steps().iter().filter(|step| step.effect == effect && !step.is_left_out)).len();
            (count > 0).then(|| format!("{count} to {verb}"))
        });
        let left_out = case.steps().iter().filter(|step| step.is_left_out).count();
        let counts = Vec::from_iter(counts.chain((left_out > 0).then(|| format!("{left_out} left out")))).join(", ");
        return match case.agent.strip_prefix(super::OPERATOR) {
            Some(operator) => format!("{operator} asks for an undo{}: {counts}.", of_account("in the account")),
            None => format!("{} proposes a plan{}: {counts}.", case.agent, of_account("for the account")),
        };
    }
    let (service, operation) = case.operation.split_once(':').unwrap_or(("", &case.operation));
    // A change set's name is often made up, and says nothing of what it is for.
    let is_on_change_set = case.targets().first().is_some_and(|first| first.kind == CHANGE_SET);
    let stack =
        case.targets().iter().find(|it| is_on_change_set && it.kind == STACK).map(|it| format!("stack {}", it.name));
    let subjects = stack.or_else(|| case.subjects_in_brief()).map(|names| format!(" ({names})")).unwrap_or_default();
    let gravest = [Class::Credentials, Class::Destroy, Class::Permissions, Class::Execute, Class::ReadSecret];
    let effect = match gravest.into_iter().find(|class| case.classes.contains(*class)) {
        Some(Class::Credentials) => ", which mints credentials",
        Some(Class::Destroy) => ", which destroys something",
        Some(Class::Permissions) => ", which changes who may do what",
        Some(Class::Execute) => ", which runs or plants code",
        Some(_) => ", which reveals a secret to it",
        None => "",
    };
    format!(
        "{} asks {service} to {}{subjects} in {}{}{effect}.",
        case.agent,
        words(operation),
        case.region,
        of_account("of the account")
    )
}

fn differences(case: &Case) -> Option<Differences> {
    let facts = case.facts.as_ref()?;
    // Asked first, so that a list of cards does not parse every call.
    let call = catalog::operation(&case.operation).filter(|op| recipes::compares(*op)).and_then(|_| case.call());
    Some(recipes::differences(call.as_ref(), facts))
}

fn cautions(case: &Case) -> Vec<String> {
    let mut cautions = Vec::new();
    if case.decision.leaves_protection_unchecked() {
        let verb = if case.classes.contains(Class::Destroy) { "destroy" } else { "change" };
        cautions.push(format!("Protection could not be checked: this may {verb} something that is protected."));
    }
    cautions.extend(failed_lookups(case.targets()));
    if !case.decision.unchecked.is_empty() {
        cautions.push(format!("These forbids could not be checked: {}.", case.decision.unchecked.join(", ")));
    }
    if case.decision.awaits_facts {
        cautions.push(format!(
            "Its facts are being read again. If that still fails {PATIENCE_FOR_FACTS:#} after it was held, it can be approved without them."
        ));
    }
    if catalog::operation(&case.operation).is_some_and(recipes::opens) {
        cautions.push("An approval covers every part of this multipart upload. Its content is not known yet.".into());
    }
    if catalog::operation(&case.operation).is_some_and(catalog::Op::is_token) {
        cautions.push(
            "The agent gets a real token, which works outside the gateway for whoever has it. What is done with it is \
             not seen, judged or logged, and stopping the agent does not end it before it expires."
                .into(),
        );
    }
    if let Some(Stands { what, hours, .. }) = repeats::stands(case) {
        cautions.push(format!("An approval also covers {what} for {hours} hours, unless it is rejected later."));
    }
    if case.is_plan() {
        let remarks = case.params.parse().unwrap_or_default().remove(REMARKS).unwrap_or_default();
        cautions.extend(remarks.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned));
    }
    if has_partial_mask(&case.params) {
        cautions.push("Part of a value is masked as a secret, and could be anything. Reveal it to read it all.".into());
    }
    cautions
}

/// Among many targets, each reason is given once.
fn failed_lookups(targets: &[Target]) -> Vec<String> {
    let mut failed = IndexMap::new();
    for (at, target) in targets.iter().enumerate() {
        if let Some(why) = target.why_unread() {
            failed.entry((why, (targets.len() <= FEW_TARGETS).then_some(at))).or_insert((target, 0)).1 += 1;
        }
    }
    let titled = failed.into_iter().map(|((why, _), (first, count))| (and_more(&first.title(), count), why));
    titled.map(|(which, why)| format!("{which} could not be read: {why}")).collect()
}

fn has_partial_mask(params: &ParamsText) -> bool {
    fn within(value: &Value) -> bool {
        match value {
            Value::String(text) => is_partly_masked(text),
            Value::Array(items) => items.iter().any(within),
            Value::Object(map) => map.values().any(within),
            _ => false,
        }
    }
    params.as_str().contains("[secret ") && params.parse().is_ok_and(|params| params.values().any(within))
}

fn is_partly_masked(text: &str) -> bool {
    text.contains("[secret ") && !(text.starts_with("[secret ") && text.find(']') == Some(text.len() - 1))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mask_beside_other_text_is_partial() {
        let texts = ["plain", "[secret 0f]", "run [secret 0f]", "[secret 0f] [a]"];
        assert_eq!(texts.map(super::is_partly_masked), [false, false, true, true]);
    }

    #[test]
    fn a_long_key_is_shown_once_and_not_for_each_value_under_it() {
        let params = [("k".repeat(20_000), vec![1; 2000].into())].into_iter().collect();
        let leaves = super::leaves(&params);
        assert_eq!(leaves.len(), 2001);
        assert!(leaves.iter().map(|(path, _)| path.len()).sum::<usize>() < 50_000);
    }
}
