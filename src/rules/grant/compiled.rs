//! A grant's permits, and the calls that they cover.

use super::{limits, own};
use crate::catalog::{Class, Classes};
use crate::facts::Target;
use crate::rules::decision::{Decision, Verdict};
use crate::rules::evaluate::evaluations::{self, Evaluation};
use crate::rules::language::condition::Truth;
use crate::rules::language::error::{LoadError, RuleText};
use crate::rules::language::inputs::Input;
use crate::rules::language::rule::{Rule, RuleKind};
use crate::rules::load::Loader;
use crate::rules::question::{Completeness, Needs, Question};
use crate::rules::rule_set::RuleSet;
use crate::wire::Call;

#[derive(Debug)]
pub struct Grant {
    permits: RuleSet,
    /// It is for the agent's own resources.
    is_confined: bool,
    id: Option<String>,
}

impl Grant {
    /// Takes plain permits, each for one named agent and for named actions.
    pub fn compile(text: &str) -> Result<Self, LoadError> {
        Self::load(text, Loader::strict())
    }

    #[must_use]
    pub fn given_as(self, id: &str) -> Self {
        Self { id: Some(id.to_owned()), ..self }
    }

    /// Whether it releases a call that the rules decided so. It beats nothing but `@otherwise` holds, and stays
    /// within [`limits`] whatever its text says.
    pub fn covers(&self, question: &Question, decision: &Decision) -> bool {
        let is_narrow_enough = |evaluation: &Evaluation, permit: &Rule| {
            limits::names_its_resources(permit)
                || match evaluation.target {
                    Some(target) => !limits::must_be_named(question, target) || self.has_made(target),
                    None => self.is_confined || limits::may_have_no_target(question, permit),
                }
        };
        decision.verdict == Verdict::Hold
            && decision.grantable
            && self.matches(question, |evaluation| decision.held.contains(evaluation.class), is_narrow_enough)
            && if self.is_confined { !own::takes_from_others(question) } else { !decision.passes_own_role }
    }

    fn has_made(&self, target: &Target) -> bool {
        self.is_confined && self.id.is_some() && target.created.as_ref().is_some_and(|created| created.grant == self.id)
    }

    /// Whether the answer keeps its secrets. That is reading them, which `rules` must leave open to a grant.
    pub fn unscreens(&self, rules: &RuleSet, question: &Question) -> bool {
        let slice = self.permits.slice(question.agent, question.call, question.classes);
        let may_unscreen = question.classes.iter().flat_map(|class| slice.rules(class)).any(|rule| rule.unscreen);
        may_unscreen && self.matches(question, |evaluation| !evaluation.is_source, |_, rule| rule.unscreen) && {
            let decision = rules.decide(&Question { classes: question.classes.with(Class::ReadSecret), ..*question });
            decision.verdict == Verdict::Permit || decision.grantable
        }
    }

    /// What [`Self::covers`] and [`Self::unscreens`] need, beyond what `rules` do for the call itself.
    pub fn needs(&self, rules: &RuleSet, agent: &str, call: &Call, classes: Classes) -> Needs {
        // A read that is held, or turns out to hold a secret, is judged again.
        if self.is_confined
            && classes.iter().all(|class| class < Class::ReadSecret)
            && call.op.model.screened.is_empty()
        {
            return Needs::Nothing;
        }
        let slice = self.permits.slice(agent, call, classes);
        let unscreens = classes.iter().flat_map(|class| slice.rules(class)).any(|rule| rule.unscreen);
        if unscreens { slice.needs.max(rules.needs(agent, call, classes.with(Class::ReadSecret))) } else { slice.needs }
    }

    pub(super) fn load(text: &str, loader: Loader<'static>) -> Result<Self, LoadError> {
        let source = RuleText::new("grant", text);
        let loader: Loader<'_> = loader;
        let permits = loader.load([&source])?;
        let is_fit = |rule: &Rule| {
            let is_plain = rule.kind == RuleKind::Permit && !rule.shadow && rule.accept.is_empty();
            is_plain && rule.agent.is_some() && !rule.actions.is_empty()
        };
        if permits.rules.is_empty() || !permits.rules.iter().all(|rule| is_fit(rule)) {
            return Err(LoadError::at(
                "grant",
                "a grant holds only plain permits, for a named agent and named actions",
            ));
        }
        let is_confined = permits.rules.iter().any(|rule| rule.inputs.contains(&Input::Creator));
        Ok(Self { permits, is_confined, id: None })
    }

    /// Whether there are evaluations that count, and each surely matches a rule that counts.
    fn matches(
        &self,
        question: &Question,
        evaluation_counts: impl Fn(&Evaluation) -> bool,
        counts: impl Fn(&Evaluation, &Rule) -> bool,
    ) -> bool {
        let slice = self.permits.slice(question.agent, question.call, question.classes);
        if question.classes.iter().all(|class| slice.rules(class).is_empty()) {
            return false;
        }
        let evaluations = evaluations::of(&slice, question, &[], Completeness::Clear);
        let mut evaluations = evaluations.iter().filter(|evaluation| evaluation_counts(evaluation)).peekable();
        evaluations.peek().is_some()
            && evaluations.all(|evaluation| {
                evaluation.matches.iter().any(|(rule, truth)| *truth == Truth::Yes && counts(evaluation, rule))
            })
    }
}
