//! From the text of rules to a [`RuleSet`], or to every reason why not.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use cedar_policy::{Policy, PolicyId, PolicySet};
use miette::SourceSpan;
use sha2::{Digest, Sha256};

use super::language::condition::Tests;
use super::language::error::{Fault, LoadError, Problem, RuleText};
use super::language::inputs::Input;
use super::language::rule::{Rule, RuleKind};
use super::language::schema::Validators;
use super::rule_set::RuleSet;

const PROTECTION_RULE: &str = r#"
    @id("countersign=protect")
    forbid (principal, action in Action::"change", resource)
    when { resource.protected };
"#;

pub(super) const DEFAULT_RULES: &str = include_str!("../../rules/default.cedar");

/// Cedar parses and checks by recursion.
const MAX_NESTING: usize = 100;

impl RuleSet {
    /// `rules/default.cedar`. A test validates it, so that starting up loads no service's model.
    pub fn built_in() -> Result<Self, LoadError> {
        Loader::default().with_protection(&[RuleText::new("default.cedar", DEFAULT_RULES)])
    }

    /// Reads one file, or every `*.cedar` file directly in a folder.
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        let read = |file: &PathBuf| match fs::read_to_string(file) {
            Ok(text) => Ok(RuleText::new(&file.display().to_string(), &text)),
            Err(error) => Err(LoadError::at(file.display(), error)),
        };
        let files = files(path, "cedar").map_err(|error| LoadError::at(path.display(), error))?;
        let rules = Loader::strict().with_protection(&files.iter().map(read).collect::<Result<Vec<_>, _>>()?)?;
        if rules.is_empty() {
            return Err(LoadError::at(path.display(), "there are no rules here, so every call would be denied"));
        }
        Ok(rules)
    }

    /// These rules and some more, which read no history, for a trial.
    pub(super) fn with(&self, more: &str) -> Result<Self, LoadError> {
        let more = Loader::strict().load([&RuleText::new("drafts", more)])?;
        Ok(Self::of([&self.rules[..], &more.rules].concat(), self.digest().to_owned()))
    }

    /// Rules from text. Errors call it `name`.
    #[cfg(test)]
    pub fn parse(name: &str, text: &str) -> Result<Self, LoadError> {
        Loader::strict().with_protection(&[RuleText::new(name, text)])
    }
}

/// `path` itself, or the files in it that have the extension, by name.
pub(super) fn files(path: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !hidden && entry.path().extension().is_some_and(|found| found.eq_ignore_ascii_case(extension)) {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

#[derive(Default)]
pub(super) struct Loader<'a> {
    validators: Option<Validators>,
    tests: Tests,
    rules: Vec<(Rule, RuleSpan<'a>)>,
    ids: HashSet<String>,
    digest: Sha256,
    problems: Vec<Problem>,
}

/// Where a rule's text is.
#[derive(Clone, Copy)]
struct RuleSpan<'a> {
    source: &'a RuleText,
    start: usize,
    length: usize,
}

impl<'a> Loader<'a> {
    pub fn strict() -> Self {
        Self { validators: Some(Validators::default()), ..Self::default() }
    }

    fn with_protection(self, sources: &[RuleText]) -> Result<RuleSet, LoadError> {
        let protection = RuleText::new("built in", PROTECTION_RULE);
        let loader: Loader<'_> = self;
        let mut rules = loader.load([&protection].into_iter().chain(sources))?;
        rules.text = Vec::from_iter(sources.iter().map(RuleText::text)).join("\n");
        Ok(rules)
    }

    pub fn load(mut self, sources: impl IntoIterator<Item = &'a RuleText>) -> Result<RuleSet, LoadError> {
        for source in sources {
            self.add_source(source);
        }
        if self.problems.is_empty() {
            self.check_history();
        }
        if !self.problems.is_empty() {
            return Err(LoadError { problems: self.problems });
        }
        let rules = self.rules.into_iter().map(|(rule, _)| rule).collect();
        Ok(RuleSet::new(rules, hex::encode(self.digest.finalize())))
    }

    fn add_source(&mut self, source: &'a RuleText) {
        let top = SourceSpan::from(0..0);
        let policies = match PolicySet::from_str_with_depth_limit(source.text(), MAX_NESTING) {
            Ok(policies) => policies,
            Err(errors) => {
                self.problems.extend(errors.iter().map(|error| source.cedar_problem(error, top, error.to_string())));
                return;
            }
        };
        if policies.templates().next().is_some() {
            let whole = RuleSpan { source, start: 0, length: source.text().len() };
            self.problems.push(whole.problem(Fault::new("?", "templates are not supported; name the agent")));
            return;
        }
        // Cedar numbers policies in the order written, and displays each as it was written.
        let mut end = 0;
        for policy in (0..).map_while(|number| policies.policy(&PolicyId::new(format!("policy{number}")))) {
            let text = policy.to_string();
            let start = end + source.text().get(end..).and_then(|rest| rest.find(&text)).unwrap_or(0);
            end = start + text.len();
            let place = RuleSpan { source, start, length: text.len() };
            if let Err(fault) = self.add_rule(policy, place) {
                self.problems.push(place.problem(fault));
            }
        }
    }

    fn add_rule(&mut self, policy: &Policy, place: RuleSpan<'a>) -> Result<(), Fault> {
        let tree = policy.to_pst().map_err(|error| Fault::new("", error.to_string()))?;
        let rule = Rule::new(tree.body(), &mut self.tests)?;
        if !self.ids.insert(rule.id.clone()) {
            return Err(Fault::new("@id", format!("another rule already has the id `{}`", rule.id)));
        }
        if let Some(validators) = &mut self.validators {
            // Cedar reports an error once for each operation that it is an error for.
            if let Some(error) = validators.check(&rule, policy)?.into_iter().next() {
                self.problems.push(place.source.cedar_problem(&error, place.span(""), error.to_string()));
            }
        }
        self.digest.update(tree.body().to_string());
        self.rules.push((rule, place));
        Ok(())
    }

    fn check_history(&mut self) {
        let remembers = |rule: &&Rule| matches!(rule.kind, RuleKind::Remember(_));
        let names: HashSet<_> =
            self.rules.iter().map(|(rule, _)| rule).filter(remembers).map(|rule| &rule.id).collect();
        for (rule, place) in &self.rules {
            for input in &rule.inputs {
                if let Input::AgentHistory(name) | Input::TargetHistory(name) = input
                    && !names.contains(name)
                {
                    let message = format!("no @remember rule has the id `{name}`");
                    self.problems.push(place.problem(Fault::new("since", message)));
                }
            }
        }
    }
}

impl RuleSpan<'_> {
    fn problem(self, fault: Fault) -> Problem {
        self.source.problem(self.span(&fault.near), fault.message)
    }

    /// The first use of `near` in the rule, or else the rule's first line.
    fn span(self, near: &str) -> SourceSpan {
        let text = self.source.text().get(self.start..self.start + self.length).unwrap_or_default();
        match text.find(near).filter(|_| !near.is_empty()) {
            Some(at) => (self.start + at, near.len()).into(),
            None => (self.start, text.lines().next().map_or(0, str::len)).into(),
        }
    }
}
