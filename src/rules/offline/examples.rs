//! `rules test`: an owner's example calls, decided offline. [`Example`] is their format.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::catalog::{Class, Classes};
use crate::facts::{Change, Creation, Effect, Estimate, Fact, Facts, Inspection, Preparation, Resource, Reversal};
use crate::rules::decision::{Budget, Decision, Verdict};
use crate::rules::demand::Demand;
use crate::rules::evaluate::history_keys;
use crate::rules::language::error::LoadError;
use crate::rules::language::inputs::Input;
use crate::rules::language::{params, rule};
use crate::rules::question::{History, Question};
use crate::rules::rule_set::RuleSet;
use crate::rules::{implied, load};
use crate::wire::{Call, Params};
use crate::{catalog, clock, recipes, stacks};

#[derive(Debug)]
pub struct TestReport {
    /// Each case's name, and what was wrong with it.
    results: Vec<(String, Result<(), String>)>,
}

/// Runs the cases in a file, or in every `*.toml` file directly in a folder.
pub fn run_tests(rules: &RuleSet, path: &Path) -> Result<TestReport, LoadError> {
    let mut results = Vec::new();
    for file in load::files(path, "toml").map_err(|error| LoadError::at(path.display(), error))? {
        let text = fs::read_to_string(&file).map_err(|error| LoadError::at(file.display(), error))?;
        let File { case } = toml::from_str(&text).map_err(|error| LoadError::at(file.display(), error))?;
        results.extend(case.iter().map(|case| (case.name.clone(), case.check(rules))));
    }
    if results.is_empty() {
        return Err(LoadError::at(path.display(), "there is no [[case]] here to run"));
    }
    Ok(TestReport { results })
}

impl TestReport {
    pub fn passed(&self) -> bool {
        self.results.iter().all(|(_, result)| result.is_ok())
    }
}

impl fmt::Display for TestReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, result) in &self.results {
            match result {
                Ok(()) => writeln!(f, "ok    {name}")?,
                Err(wrong) => writeln!(f, "FAIL  {name}\n      {wrong}")?,
            }
        }
        let passed = self.results.iter().filter(|(_, result)| result.is_ok()).count();
        write!(f, "{passed} passed, {} failed", self.results.len() - passed)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    case: Vec<Example>,
}

pub const ACCOUNT: &str = "111122223333";
pub const REGION: &str = "us-east-1";
/// After an id in `since` or `used`: the rules need not have it.
pub const OPTIONAL: char = '?';

type Tags = BTreeMap<String, String>;

/// One `[[case]]`. It displays as its TOML.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Example {
    pub name: String,
    /// `ec2:StopInstances`.
    pub call: String,
    #[serde(default)]
    pub params: Params,
    /// By default `agent`, in [`ACCOUNT`] and [`REGION`].
    pub agent: Option<String>,
    pub account: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub account_name: String,
    /// All of the account is production.
    #[serde(default)]
    pub production: bool,
    pub region: Option<String>,
    /// Those of every target that `tags_of` does not name.
    #[serde(default)]
    pub tags: Tags,
    #[serde(default)]
    pub tags_of: BTreeMap<String, Tags>,
    /// The agent that made every target, or one.
    pub created_by: Option<String>,
    #[serde(default)]
    pub creator_of: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Lookup::is_found")]
    pub lookup: Lookup,
    /// By the id of a `@remember` rule, how long ago it last matched: `"2h"`. An id may end in [`OPTIONAL`].
    #[serde(default)]
    pub since: BTreeMap<String, String>,
    /// By the id of a budget, how much of it is spent.
    #[serde(default)]
    pub used: BTreeMap<String, u64>,
    /// How long ago `used` was.
    pub used_ago: Option<String>,
    /// Dollars a month. Without it, a costly call is over any limit, unless built-in rates price it.
    pub cost: Option<u32>,
    /// A stack call's resources, each as `AWS::SQS::Queue NAME` or only the type. A template gives no findings here.
    #[serde(default)]
    pub adds: Vec<String>,
    #[serde(default)]
    pub changes: Vec<String>,
    #[serde(default)]
    pub deletes: Vec<String>,
    pub prepares: Option<Preparation>,
    #[serde(default)]
    pub reversible: bool,
    /// In place of those that its parameters give it. Only this lowers the class of a harmless call, such as a dry run.
    pub classes: Option<Classes>,
    /// Its client needs the secrets in the answer.
    #[serde(default)]
    pub reads_back: bool,
    pub expect: Verdict,
    /// The decision must meet each.
    #[serde(default)]
    pub demands: Vec<Demand>,
    /// It must be among the rules that decide.
    pub rule: Option<String>,
    /// The decision must have exactly these.
    pub findings: Option<BTreeSet<String>>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Lookup {
    #[default]
    Found,
    Absent,
    Failed,
    Unchecked,
}

impl Lookup {
    fn is_found(&self) -> bool {
        matches!(self, Self::Found)
    }
}

impl Example {
    pub fn check(&self, rules: &RuleSet) -> Result<(), String> {
        let decision = self.decide(rules)?;
        let findings: BTreeSet<_> = decision.findings.iter().map(|finding| finding.name.clone()).collect();
        if decision.verdict != self.expect {
            let why = if decision.reason.is_empty() { format!("By {:?}.", decision.rules) } else { decision.reason };
            return Err(format!("expected {}, got {}. {why}", self.expect.name(), decision.verdict.name()));
        }
        if let Some(rule) = self.rule.as_ref().filter(|rule| !decision.rules.contains(rule)) {
            return Err(format!("expected the rule {rule:?} to decide, got {:?}", decision.rules));
        }
        if let Some(unmet) = self.demands.iter().find(|demand| !demand.is_met_by(&decision)) {
            return Err(format!("expected it to demand {:?}. By {:?}.", String::from(*unmet), decision.rules));
        }
        match &self.findings {
            Some(expected) if *expected != findings => Err(format!("expected findings {expected:?}, got {findings:?}")),
            _ => Ok(()),
        }
    }

    pub fn decide(&self, rules: &RuleSet) -> Result<Decision, String> {
        let op = catalog::operation(&self.call).ok_or_else(|| format!("unknown operation {:?}", self.call))?;
        if let Some(problem) = params::misfit(op, &self.params) {
            return Err(problem);
        }
        let region = self.region.as_deref().unwrap_or(REGION).to_owned();
        let call = Call { op, region, params: self.params.clone(), unknown: Vec::new(), payload: None };
        let account = self.account.as_deref().unwrap_or(ACCOUNT);
        let facts = Facts { reversal: self.reversible.then_some(Reversal::WHOLE), ..self.facts(&call, account)? };
        let (agent, classes) = (self.agent.as_deref().unwrap_or("agent"), op.classes(&call.params));
        let classes = facts.inspection.as_ref().map_or(classes, |inspection| stacks::classes(inspection, classes));
        let own_classes = self.classes.unwrap_or(classes);
        let classes = if self.reads_back { own_classes.with(Class::ReadSecret) } else { own_classes };
        let (account_name, production) = (self.account_name.as_str(), self.production);
        let question = Question {
            agent,
            account,
            account_name,
            production,
            call: &call,
            classes,
            facts: Some(&facts),
            history: None,
        };
        let history = self.history(&question)?;
        let mut decision = rules.decide(&Question { history: Some(&history), ..question });
        if self.reads_back {
            Arc::make_mut(&mut decision).hold_read_back(own_classes);
        }

        let is_missing = |id: &&String| !id.ends_with(OPTIONAL) && !rules.owners().any(|it| it.id == **id);
        if let Some(id) = self.used.keys().chain(self.since.keys()).find(is_missing) {
            return Err(format!("no rule has the id {id:?}"));
        }
        let ago = self.used_ago.as_deref().map(time).transpose()?.unwrap_or_default();
        let used = |budget: &Budget| {
            let used = self.used.get(&budget.rule).or_else(|| self.used.get(&format!("{}{OPTIONAL}", budget.rule)));
            used.filter(|_| ago < budget.window).copied().unwrap_or(0)
        };
        let used = Vec::from_iter(decision.budgets.iter().map(used));
        Ok(Arc::unwrap_or_clone(decision.after_spending(&used)))
    }

    /// The targets are those that the gateway would find. The example stands in for looking them up.
    fn facts(&self, call: &Call, account: &str) -> Result<Facts, String> {
        let mut facts = recipes::targets(call, account);
        facts.inspection = self.inspection(call, account)?;
        // A stack's members are its targets too.
        for change in facts.inspection.iter().flat_map(|inspection| &inspection.changes) {
            let members = implied::resources_of(change, &call.region, account);
            let new: Vec<_> = members.into_iter().filter(|member| !facts.targets.contains(member)).collect();
            facts.targets.extend(new);
        }
        let names: Vec<_> = facts.targets.iter().map(|target| &target.name).collect();
        if let Some(name) = self.tags_of.keys().chain(self.creator_of.keys()).find(|name| !names.contains(name)) {
            return Err(format!("{name:?} is not among the call's targets, {names:?}"));
        }
        for target in facts.targets.iter_mut().filter(|target| target.fact == Fact::NotRead) {
            let tags = self.tags_of.get(&target.name).unwrap_or(&self.tags).clone().into();
            let creator = self.creator_of.get(&target.name).or(self.created_by.as_ref());
            target.created = creator.map(|by| Creation { by: by.clone(), ..Creation::default() }.into());
            target.fact = match self.lookup {
                Lookup::Found => Fact::Found(Resource { tags, ..Resource::default() }),
                Lookup::Absent => Fact::Absent,
                Lookup::Unchecked => Fact::Unchecked(Some(Resource { tags, ..Resource::default() })),
                Lookup::Failed => Fact::Failed("the example says so".to_owned()),
            };
        }
        facts.targets.iter_mut().for_each(|target| target.production = self.production);
        facts.prepares = self.prepares;
        facts.has_creators = true;
        facts.cost =
            self.cost.map(|it| Estimate { lines: vec![(String::new(), u64::from(it) * 100)], ..Estimate::default() });
        Ok(facts)
    }

    /// What the call alone shows of a stack's changes, and those that the example lists as `TYPE` or `TYPE NAME`.
    fn inspection(&self, call: &Call, account: &str) -> Result<Option<Inspection>, String> {
        let listed = [(Effect::Add, &self.adds), (Effect::Change, &self.changes), (Effect::Delete, &self.deletes)];
        if !stacks::inspects(call.op) {
            let is_plain = listed.iter().all(|(_, members)| members.is_empty());
            return if is_plain { Ok(None) } else { Err(format!("{} changes no stack's resources", self.call)) };
        }
        let mut changes = stacks::outline(call, account)?;
        for (effect, members) in listed {
            for member in members {
                let (kind, name) = member.split_once(' ').unwrap_or((member, "example"));
                let mut change = Change::new(effect, name, kind);
                if effect != Effect::Add {
                    name.clone_into(&mut change.particulars.physical_id);
                }
                changes.push(change);
            }
        }
        Ok(Some(Inspection { changes, ..Inspection::default() }))
    }

    fn history(&self, question: &Question) -> Result<History, String> {
        let mut history = History { now: Timestamp::UNIX_EPOCH, last: BTreeMap::new() };
        for (id, ago) in &self.since {
            let ids = [id.as_str(), id.strip_suffix(OPTIONAL).unwrap_or(id)].into_iter();
            let inputs = ids.flat_map(|id| [Input::AgentHistory(id.into()), Input::TargetHistory(id.into())]).collect();
            let then = clock::later(history.now, -time(ago)?);
            history.last.extend(history_keys::keys(&inputs, question).into_iter().map(|key| (key, then)));
        }
        Ok(history)
    }
}

fn time(text: &str) -> Result<SignedDuration, String> {
    rule::duration(text).ok_or_else(|| format!("{text:?} is not a time such as \"2h\""))
}
