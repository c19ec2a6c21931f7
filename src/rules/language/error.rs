//! Why rules did not load, pointing at the file and line.

use std::fmt;
use std::sync::Arc;

use miette::{Diagnostic, NamedSource, SourceSpan};

/// Every problem found, one to a line when displayed.
#[derive(Debug, Diagnostic)]
pub struct LoadError {
    #[related]
    pub(in crate::rules) problems: Vec<Problem>,
}

#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("{place}: {message}")]
pub struct Problem {
    /// `file:line`, or only the file.
    place: String,
    message: String,
    #[help]
    help: Option<String>,
    #[source_code]
    file: Option<Arc<NamedSource<String>>>,
    #[label]
    span: Option<SourceSpan>,
}

/// A file's text without its byte-order mark, and with line feeds alone.
pub struct RuleText(Arc<NamedSource<String>>);

/// What is wrong with one rule.
#[derive(Clone, Debug)]
pub struct Fault {
    pub message: String,
    /// Text in the rule to point at.
    pub near: String,
}

impl RuleText {
    pub fn new(name: &str, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Self(Arc::new(NamedSource::new(name, text)))
    }

    pub fn text(&self) -> &str {
        self.0.inner()
    }

    pub fn problem(&self, span: SourceSpan, message: String) -> Problem {
        let line = 1 + self.text().bytes().take(span.offset()).filter(|byte| *byte == b'\n').count();
        let place = format!("{}:{line}", self.0.name());
        Problem { place, message, help: None, file: Some(Arc::clone(&self.0)), span: Some(span) }
    }

    /// One of Cedar's own errors, placed at `otherwise` unless it has a place.
    pub fn cedar_problem(&self, error: &dyn Diagnostic, otherwise: SourceSpan, message: String) -> Problem {
        let label = error.labels().and_then(|mut labels| labels.next());
        let expected = label.as_ref().and_then(|label| label.label()).map(str::to_owned);
        let help = error.help().map(|help| help.to_string()).or(expected);
        Problem { help, ..self.problem(label.map_or(otherwise, |label| *label.inner()), message) }
    }
}

impl Fault {
    pub fn new(near: impl Into<String>, message: impl Into<String>) -> Self {
        Self { message: message.into(), near: near.into() }
    }
}

impl LoadError {
    /// A problem with a whole file or folder.
    pub(in crate::rules) fn at(place: impl fmt::Display, message: impl fmt::Display) -> Self {
        let (place, message) = (place.to_string(), message.to_string());
        Self { problems: vec![Problem { place, message, help: None, file: None, span: None }] }
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, problem) in self.problems.iter().enumerate() {
            write!(f, "{}{problem}", if index == 0 { "" } else { "\n" })?;
            if let Some(help) = &problem.help {
                write!(f, " ({help})")?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for LoadError {}
