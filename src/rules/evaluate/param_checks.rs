//! Findings in a call's parameters, as `catalog/findings/checks.toml` describes them.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::RegexSet;
use serde::Deserialize;

use crate::catalog::{Member, Path, Service, Shape};
use crate::findings::{Finding, Reading, Risk};
use crate::rules::question::Completeness;
use crate::text::unquoted;
use crate::value::Value;
use crate::wire::{Call, Params};

pub static CHECKS: LazyLock<Result<Checks, String>> =
    LazyLock::new(|| Checks::parse(include_str!("../../../catalog/findings/checks.toml")));

pub struct Checks {
    pub all: Vec<Check>,
    by_operation: HashMap<String, Vec<usize>>,
    /// The `members` of each check that has them, in order.
    members: RegexSet,
}

#[derive(Deserialize)]
struct File {
    check: Vec<Check>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    read: Reading,
    #[serde(default)]
    pub operations: Vec<String>,
    #[serde(default)]
    pub paths: Vec<Path>,
    members: Option<String>,
    #[serde(default)]
    except: Vec<String>,
    when: Option<(String, String)>,
    unless: Option<(String, String)>,
    #[serde(default)]
    narrowed_by: Vec<Path>,
}

/// The findings, and whether a value that a check reads is masked.
pub fn run(call: &Call, account: &str, completeness: Completeness) -> (Vec<Finding>, bool) {
    match &*CHECKS {
        Ok(checks) => {
            let Search { findings, masked, .. } = search(checks, call, account, completeness);
            (findings, masked)
        }
        Err(error) => (vec![Finding::new(Risk::UnreadablePolicy, error)], false),
    }
}

/// Each value that has the finding `passes-role`.
pub fn passed_roles(call: &Call, account: &str) -> Vec<Value> {
    CHECKS.as_ref().map(|checks| search(checks, call, account, Completeness::Clear).roles).unwrap_or_default()
}

fn search<'a>(checks: &'a Checks, call: &Call, account: &'a str, completeness: Completeness) -> Search<'a> {
    let service = call.op.service;
    let mut search =
        Search { service, account, completeness, checks, findings: Vec::new(), roles: Vec::new(), masked: false };
    search.members(call.op.input(), &call.params, false);

    let listed = checks.by_operation.get(call.op.id()).into_iter().flatten().filter_map(|at| checks.all.get(*at));
    for check in listed.filter(|check| check.applies(&call.params)) {
        for path in &check.paths {
            let secret = path.member(service, call.op.input()).is_some_and(|member| member.secret);
            for value in path.values(&call.params) {
                let narrower =
                    || check.narrowed_by.iter().find_map(|path| path.first(&call.params).filter(|it| **it != ""));
                search.read(&check.read, if *value == "*" { narrower().unwrap_or(value) } else { value }, secret);
            }
        }
    }
    search
}

impl Checks {
    fn parse(text: &str) -> Result<Self, String> {
        let file: File = toml::from_str(text).map_err(|error| error.message().to_owned())?;
        let members = RegexSet::new(file.check.iter().filter_map(|check| check.members.as_ref()));
        let mut by_operation: HashMap<_, Vec<_>> = HashMap::new();
        for (at, check) in file.check.iter().enumerate() {
            check.operations.iter().for_each(|id| by_operation.entry(id.clone()).or_default().push(at));
        }
        Ok(Self { members: members.map_err(|error| error.to_string())?, all: file.check, by_operation })
    }

    fn of_member(&self, service: &Service, name: &str) -> Vec<&Reading> {
        if !self.members.is_match(name) {
            return Vec::new();
        }
        let matched = self.members.matches(name);
        let named = self.all.iter().filter(|check| check.members.is_some()).enumerate();
        let named = named.filter(|(at, check)| matched.matched(*at) && !check.except.contains(&service.name));
        named.map(|(_, check)| &check.read).collect()
    }
}

impl Check {
    fn applies(&self, params: &Params) -> bool {
        let holds = |(member, expected): &(String, String)| {
            params.get(member).and_then(Value::as_str).is_some_and(|value| value.eq_ignore_ascii_case(expected))
        };
        self.when.as_ref().is_none_or(holds) && !self.unless.as_ref().is_some_and(holds)
    }
}

struct Search<'a> {
    service: &'a Service,
    account: &'a str,
    completeness: Completeness,
    checks: &'a Checks,
    findings: Vec<Finding>,
    roles: Vec<Value>,
    masked: bool,
}

impl Search<'_> {
    fn members(&mut self, members: &[Member], params: &Params, secret: bool) {
        for (name, value) in params {
            if let Some(member) = members.iter().find(|member| member.name == *name) {
                self.value(member, value, &self.checks.of_member(self.service, name), secret);
            }
        }
    }

    fn value(&mut self, member: &Member, value: &Value, readings: &[&Reading], in_secret: bool) {
        let secret = in_secret || member.secret;
        match (self.service.shape(member.shape), value) {
            (Shape::Structure(structure), Value::Object(params)) => self.members(&structure.members, params, secret),
            (Shape::List(item), Value::Array(items)) => {
                items.iter().for_each(|value| self.value(item, value, readings, secret));
            }
            (Shape::Map { value: item, .. }, Value::Object(map)) => {
                map.values().for_each(|value| self.value(item, value, readings, secret));
            }
            _ => readings.iter().for_each(|reading| self.read(reading, value, secret)),
        }
    }

    fn read(&mut self, reading: &Reading, value: &Value, secret: bool) {
        if secret && self.completeness != Completeness::Clear {
            self.masked = true;
            return;
        }
        let found = reading.findings(&unquoted(value), self.account);
        self.roles.extend(found.iter().any(|finding| finding.is(Risk::PassesRole)).then(|| value.clone()));
        // Details go to the log, where a secret must not.
        let hide = |finding| Finding { detail: "in a secret parameter".to_owned(), ..finding };
        self.findings.extend(found.into_iter().map(|finding| if secret { hide(finding) } else { finding }));
    }
}
