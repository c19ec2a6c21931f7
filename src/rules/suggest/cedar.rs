//! Conditions and comments as Cedar text. What an agent named goes into a condition only through `grant::text`.

use crate::rules::grant::text::{literal, set};
use crate::text::visible;

const WIDTH: usize = 120;
const INDENT: &str = "    ";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Clause {
    /// It binds more tightly than `&&`.
    Test(String),
    All(Vec<Self>),
    Any(Vec<Self>),
    Neither(Vec<Self>),
}

impl Clause {
    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        let parts = parts.into_iter().flat_map(|part| if let Self::All(inner) = part { inner } else { vec![part] });
        only_or(parts.collect(), Self::All)
    }

    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        let parts = parts.into_iter().flat_map(|part| if let Self::Any(inner) = part { inner } else { vec![part] });
        let parts = Vec::from_iter(parts);
        if parts.iter().any(Self::is_empty) { Self::All(Vec::new()) } else { only_or(parts, Self::Any) }
    }

    pub fn one_of(value: &str, choices: &[String]) -> Self {
        Self::Test(match choices {
            [only] => format!("{value} == {}", literal(only)),
            _ => format!("{}.contains({value})", set(choices)),
        })
    }

    /// It says nothing, and so always holds.
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::All(parts) if parts.is_empty())
    }

    /// As a clause of a rule, on lines of its own.
    pub fn when(&self) -> String {
        let flat = format!("when {{ {} }}", self.flat());
        if flat.len() <= WIDTH {
            flat
        } else {
            format!("when {{\n{}\n}}", indented(self.lines(INDENT.len())).join("\n"))
        }
    }

    fn flat(&self) -> String {
        let joined = |parts: &[Self], by| Vec::from_iter(parts.iter().map(Self::enclosed)).join(by);
        match self {
            Self::Test(text) => text.clone(),
            Self::All(parts) => joined(parts, " && "),
            Self::Any(parts) => joined(parts, " || "),
            Self::Neither(parts) => format!("!({})", joined(parts, " || ")),
        }
    }

    fn enclosed(&self) -> String {
        if matches!(self, Self::All(_) | Self::Any(_)) { format!("({})", self.flat()) } else { self.flat() }
    }

    fn lines(&self, margin: usize) -> Vec<String> {
        let (parts, by) = match self {
            Self::All(parts) => (parts, " &&"),
            Self::Any(parts) => (parts, " ||"),
            _ => return self.enclosed_lines(margin),
        };
        let mut lines = Vec::<String>::new();
        for part in parts {
            let next = part.enclosed_lines(margin);
            if let Some(last) = lines.last_mut() {
                last.push_str(by);
                // Plain alternatives are a list, and share lines.
                if let (Self::Any(_), Self::Test(text)) = (self, part)
                    && margin + last.len() + text.len() + by.len() < WIDTH
                {
                    *last += &format!(" {text}");
                    continue;
                }
            }
            lines.extend(next);
        }
        lines
    }

    fn enclosed_lines(&self, margin: usize) -> Vec<String> {
        let (flat, inner) = (self.enclosed(), margin + INDENT.len());
        let (opening, lines) = match self {
            Self::Test(_) => return vec![flat],
            _ if margin + flat.len() + " &&".len() <= WIDTH => return vec![flat],
            Self::Neither(parts) => ("!(", Self::Any(parts.clone()).lines(inner)),
            _ => ("(", self.lines(inner)),
        };
        [vec![opening.to_owned()], indented(lines), vec![")".to_owned()]].concat()
    }
}

fn only_or(parts: Vec<Clause>, several: fn(Vec<Clause>) -> Clause) -> Clause {
    <[Clause; 1]>::try_from(parts).map_or_else(several, |[only]| only)
}

fn indented(lines: Vec<String>) -> Vec<String> {
    lines.into_iter().map(|line| format!("{INDENT}{line}")).collect()
}

/// `action in` these operations or classes.
pub fn action_in<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    match Vec::from_iter(names.into_iter().map(|name| format!("Action::{}", literal(name)))).as_slice() {
        [only] => format!("action in {only}"),
        several => format!("action in [{}]", several.join(", ")),
    }
}

/// A paragraph as lines of comment. Only a line break could end one, and none is left in the text.
pub fn comment(text: &str) -> String {
    let (mut lines, hang) = (vec![String::from("//")], if text.starts_with("- ") { "//  " } else { "//" });
    // A quoted name stays on one line, so that no part of it can pass for a sentence.
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_between_words = |letter| {
        is_quoted ^= letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        letter == ' ' && !is_quoted
    };
    for word in visible(text).split(is_between_words) {
        match lines.last_mut() {
            Some(last) if last.len() + word.len() < WIDTH => *last += &format!(" {word}"),
            _ => lines.push(format!("{hang} {word}")),
        }
    }
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}
