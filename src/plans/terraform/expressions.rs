//! Expressions and addresses, as the JSON of a plan has them.

use crate::value::Value;

/// How the configuration sets a value.
#[derive(Clone)]
pub enum Written<'a> {
    Nowhere,
    /// With these references.
    As(Vec<&'a str>),
    /// As some part of an expression with these references.
    Within(Vec<&'a str>),
    /// In nested blocks. A set's order is not the written one, so any of them may be the one.
    Blocks(Vec<&'a Value>),
    /// In a dynamic block, which a plan leaves out.
    Dynamic,
}

/// A name in an address, and what is in the brackets after it.
pub type Piece<'a> = (&'a str, Option<&'a str>);

/// Far above the depth of real modules.
const MAX_PIECES: usize = 128;

impl<'a> Written<'a> {
    /// Also whether they surely set the value, which may otherwise be computed.
    pub fn references(&self) -> Option<(Vec<&'a str>, bool)> {
        Some(match self {
            Self::Nowhere => return None,
            Self::Dynamic => (vec!["local"], false),
            Self::Within(references) => (references.clone(), false),
            Self::As(references) => (references.clone(), true),
            Self::Blocks(blocks) => (blocks.iter().flat_map(|block| all_references(block)).collect(), true),
        })
    }

    pub fn member(&self, name: &str) -> Self {
        match self {
            Self::Blocks(blocks) => {
                let found: Vec<_> = blocks.iter().filter_map(|block| block.get(name)).collect();
                let nested = found.iter().flat_map(|it| it.as_array().map_or(std::slice::from_ref(*it), Vec::as_slice));
                match found.first() {
                    None => Self::Nowhere,
                    Some(first) if is_expression(first) => {
                        Self::As(found.into_iter().flat_map(all_references).collect())
                    }
                    Some(_) => Self::Blocks(nested.collect()),
                }
            }
            Self::As(references) => Self::Within(references.clone()),
            other => other.clone(),
        }
    }

    pub fn item(&self, item: &Value) -> Self {
        match self {
            Self::Nowhere if item.is_object() => Self::Dynamic,
            other => other.clone(),
        }
    }
}

fn is_expression(value: &Value) -> bool {
    value
        .as_object()
        .is_some_and(|it| it.is_empty() || it.contains_key("references") || it.contains_key("constant_value"))
}

/// A plan lists `a.b.c` and then `a.b`. Only the first of those is given.
pub fn all_references(expression: &Value) -> Vec<&str> {
    match (expression.get("references").and_then(Value::as_array), expression) {
        (Some(listed), _) => {
            let listed: Vec<_> = listed.iter().filter_map(Value::as_str).collect();
            let is_start_of =
                |own: &str, before: &str| before.strip_prefix(own).is_some_and(|it| it.starts_with(['.', '[']));
            let befores = [""].into_iter().chain(listed.iter().copied());
            listed.iter().zip(befores).filter(|(own, before)| !is_start_of(own, before)).map(|(own, _)| *own).collect()
        }
        (_, Value::Array(blocks)) => blocks.iter().flat_map(all_references).collect(),
        (_, Value::Object(block)) if !is_expression(expression) => block.values().flat_map(all_references).collect(),
        _ => Vec::new(),
    }
}

pub fn pieces(address: &str) -> Vec<Piece<'_>> {
    split(address).into_iter().map(|(piece, _)| piece).collect()
}

/// The name of each module in `module.a["x"].module.b`, with the address of its parent.
pub fn module_path(address: &str) -> Vec<(&str, &str)> {
    let split = split(address);
    let parent = |at: usize| address.get(..at.saturating_sub(1)).unwrap_or_default();
    split.as_chunks().0.iter().map(|[(_, at), ((name, _), _)]| (*name, parent(*at))).collect()
}

/// The address of the block, the index and the attribute.
pub fn resource_in(reference: &str) -> Option<(String, Option<&str>, Option<&str>)> {
    let pieces = pieces(reference);
    let (block, rest) = pieces.split_at_checked(if reference.starts_with("data.") { 3 } else { 2 })?;
    let address = Vec::from_iter(block.iter().map(|(name, _)| *name)).join(".");
    Some((address, block.last()?.1, rest.first().map(|(name, _)| *name)))
}

pub fn is_picked(index: &Value, written: Option<&str>) -> bool {
    written.is_none_or(|written| serde_json::from_str::<Value>(written).is_ok_and(|written| written == *index))
}

/// Each piece with where it starts. A key in quotes may hold any character.
fn split(address: &str) -> Vec<(Piece<'_>, usize)> {
    let (mut is_quoted, mut is_escaped, mut start) = (false, false, 0);
    let mut ends_piece = |letter: char| {
        is_quoted ^= letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        letter == '.' && !is_quoted
    };
    let pieces = address.split(&mut ends_piece).take(MAX_PIECES).map(|text| {
        let at = start;
        start += text.len() + 1;
        (text.split_once('[').map_or((text, None), |(name, rest)| (name, rest.strip_suffix(']'))), at)
    });
    pieces.collect()
}
