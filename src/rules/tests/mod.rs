//! Helpers for the tests of the rules. The shipped rule sets have their own examples in `rules/`.

mod deciding;
mod effects;
mod history;
mod loading;
mod logic;
mod parameters;
mod risks;
mod shipped;

use std::sync::Arc;

use super::question::Completeness;
use super::*;
use crate::catalog::{self, Class, Classes};
use crate::facts::{Creation, Fact, Facts, Resource, Role, Target};
use crate::value::Value;
use crate::wire::Call;

pub const ACCOUNT: &str = "111122223333";

pub const READ: &str = r#"@id("read") permit (principal, action in [Action::"read", Action::"read-data"], resource);"#;
pub const ALL: &str = r#"@id("all") permit (principal, action, resource);"#;
pub const ASK: &str = r#"@id("ask") @hold("Ask") @otherwise permit (principal, action, resource);"#;

pub fn rules(texts: &[&str]) -> RuleSet {
    RuleSet::parse("test.cedar", &texts.join("\n")).unwrap_or_else(|error| panic!("{error}"))
}

/// A call and its facts, with the classes stated so that these tests do not move with the catalog's review.
#[derive(Clone)]
pub struct Asked {
    pub agent: &'static str,
    pub call: Call,
    pub classes: Classes,
    pub facts: Option<Facts>,
    pub history: Option<History>,
}

pub fn ask(operation: &str, classes: &[Class], params: Value) -> Asked {
    let op = catalog::operation(operation).unwrap();
    let params = params.as_object().unwrap().clone();
    let call = Call { op, region: "us-east-1".into(), params, unknown: Vec::new(), payload: None };
    Asked {
        agent: "builder",
        call,
        classes: classes.to_vec().into(),
        facts: Some(Facts { has_creators: true, ..Facts::default() }),
        history: None,
    }
}

pub fn terminate(facts: impl IntoIterator<Item = Fact>) -> Asked {
    let asked = ask("ec2:TerminateInstances", &[Class::Destroy], crate::value::json!({}));
    facts.into_iter().zip(1..).fold(asked, |asked, (fact, n)| asked.on("ec2:instance", &format!("i-{n}"), fact))
}

pub fn resource(tags: &[(&str, &str)]) -> Resource {
    Resource {
        tags: Arc::new(tags.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()),
        ..Resource::default()
    }
}

pub fn tagged(tags: &[(&str, &str)]) -> Fact {
    Fact::Found(resource(tags))
}

impl Asked {
    pub fn on(self, kind: &str, name: &str, fact: Fact) -> Self {
        self.target(kind, name, Role::Subject, fact)
    }

    pub fn from(self, kind: &str, name: &str, fact: Fact) -> Self {
        self.target(kind, name, Role::Source, fact)
    }

    /// Says who made the last target, and under which grant.
    pub fn made_by(mut self, agent: &str, grant: Option<&str>) -> Self {
        let created = Creation { by: agent.into(), grant: grant.map(Into::into), ..Creation::default() };
        self.facts.as_mut().unwrap().targets.last_mut().unwrap().created = Some(created.into());
        self
    }

    pub fn guessed(mut self) -> Self {
        self.facts.as_mut().unwrap().guessed = true;
        self
    }

    pub fn question(&self) -> Question<'_> {
        let Self { agent, call, classes, facts, history } = self;
        Question {
            agent,
            account: ACCOUNT,
            account_name: "",
            production: false,
            call,
            classes: *classes,
            facts: facts.as_ref(),
            history: history.as_ref(),
        }
    }

    pub fn decide(&self, rules: &RuleSet) -> Arc<Decision> {
        rules.decide(&self.question())
    }

    pub fn verdict(&self, rules: &RuleSet) -> Verdict {
        self.decide(rules).verdict
    }

    pub fn needs(&self, rules: &RuleSet) -> Needs {
        rules.needs(self.agent, &self.call, self.classes)
    }

    pub fn findings(&self, rules: &RuleSet) -> Vec<String> {
        let mut names: Vec<_> = self.decide(rules).findings.iter().map(|finding| finding.name.clone()).collect();
        names.dedup();
        names
    }

    fn target(mut self, kind: &str, name: &str, role: Role, fact: Fact) -> Self {
        let target = Target {
            kind: kind.into(),
            name: name.into(),
            arn: format!("arn:{name}"),
            role,
            fact,
            tier: None,
            created: None,
            production: false,
        };
        self.facts.as_mut().unwrap().targets.push(target);
        self
    }
}
