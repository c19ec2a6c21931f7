//! Writes a grant's Cedar text. Whatever an agent named stays inside a string.

use std::fmt;

use super::{limits, own};

/// Displays as the text for `Grant::compile`.
#[derive(Clone, Debug)]
pub struct GrantText<'a> {
    pub agent: &'a str,
    pub account: &'a str,
    /// `None` is every region.
    pub region: Option<&'a str>,
    pub allowances: Vec<Allowance>,
}

/// One permit.
#[derive(Clone, Debug)]
pub struct Allowance {
    /// Operations, classes or `service:*`.
    pub actions: Vec<String>,
    pub reach: Reach,
    /// Answers keep their secrets.
    pub unscreen: bool,
    /// A further Cedar clause. Text from an agent goes in only through [`literal`].
    pub(super) clause: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Reach {
    Anything,
    /// Exactly the targets with these names.
    Names(Vec<String>),
    NamePrefix(String),
    /// Exactly the calls that give one of these values for the parameter. It needs no lookup.
    Param(String, Vec<String>),
    /// Of those, only the targets of one type in one region, since names repeat across both.
    Only {
        kind: String,
        region: String,
        names: Box<Self>,
    },
}

impl Allowance {
    pub fn new(actions: impl IntoIterator<Item = impl Into<String>>, reach: Reach) -> Self {
        Self { actions: actions.into_iter().map(Into::into).collect(), reach, unscreen: false, clause: None }
    }

    pub(super) fn with(self, clause: impl Into<String>) -> Self {
        Self { clause: Some(clause.into()), ..self }
    }
}

impl fmt::Display for GrantText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.allowances.iter().any(|allowance| matches!(allowance.reach, Reach::Anything)) {
            f.write_str(limits::NOTICE)?;
        }
        if self.allowances.iter().any(|allowance| allowance.clause.as_deref() == Some(own::CLAUSE)) {
            f.write_str(own::NOTICE)?;
        }
        for (allowance, number) in self.allowances.iter().zip(1..) {
            let Allowance { actions, reach, unscreen, clause } = allowance;
            let actions: Vec<_> = actions.iter().map(|action| format!("Action::{}", literal(action))).collect();
            write!(f, "{}@id(\"grant-{number}\")", if number == 1 { "" } else { "\n" })?;
            writeln!(f, "{}", if *unscreen { " @unscreen" } else { "" })?;
            writeln!(f, "permit (\n    principal == Agent::{},", literal(self.agent))?;
            writeln!(f, "    action in [{}],\n    resource\n)", actions.join(", "))?;
            write!(f, "when {{ context.account == {}", literal(self.account))?;
            if let Some(region) = self.region {
                write!(f, " && context.region == {}", literal(region))?;
            }
            write!(f, " }}{reach}")?;
            if let Some(clause) = clause {
                write!(f, "\n{clause}")?;
            }
            writeln!(f, ";")?;
        }
        Ok(())
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Anything => Ok(()),
            Self::Names(names) => write!(f, "\nwhen {{ {}.contains(resource.name) }}", set(names)),
            Self::NamePrefix(prefix) => write!(f, "\nwhen {{ resource.name like {} }}", starts_with(prefix)),
            Self::Param(name, values) => write!(f, "\nwhen {{ {}.contains(context.params.{name}) }}", set(values)),
            Self::Only { kind, region, names } => {
                let (kind, region) = (literal(kind), literal(region));
                write!(f, "\nwhen {{ resource.type == {kind} && context.region == {region} }}{names}")
            }
        }
    }
}

/// Cedar's escapes are Rust's. Control and direction characters come out visible.
pub fn literal(text: &str) -> String {
    format!("\"{}\"", text.escape_debug())
}

pub fn set(texts: &[String]) -> String {
    format!("[{}]", texts.iter().map(|text| literal(text)).collect::<Vec<_>>().join(", "))
}

/// A pattern for `like`.
pub fn starts_with(prefix: &str) -> String {
    format!("\"{}*\"", prefix.escape_debug().to_string().replace('*', "\\*"))
}
