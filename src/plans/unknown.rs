//! Values that are not known until earlier steps are done, and what may stand in their place.
//!
//! A resource's bare name is not recognised as a mention of it, and nothing here bounds a policy's actions.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::conventions::CONVENTIONS;
use super::planned::Form;
use crate::text::unquoted;
use crate::value::Value;
use crate::wire::read_document;

/// What an expression refers to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Unknown {
    /// Steps, each with the attribute if the plan says which.
    pub steps: BTreeSet<(usize, Option<String>)>,
    /// It goes through a local value or a dynamic block, of which a plan says nothing, so it may refer to any step.
    pub is_untraced: bool,
    /// The values that it refers to and that are known already.
    pub known: BTreeSet<String>,
    /// The resources outside AWS that it refers to.
    pub outside: BTreeSet<String>,
}

/// An [`Unknown`], as far as AWS has answered.
pub struct Resolved<'a> {
    pub unknown: &'a Unknown,
    pub values: HashSet<&'a str>,
    /// Those of the values with which a host of AWS's may start.
    pub hosts: HashSet<&'a str>,
    pub account: &'a str,
}

impl Resolved<'_> {
    pub fn admits(&self, value: &Value, form: Form) -> bool {
        let each = |form| {
            let is_known = |item: &Value| item.as_str().is_some_and(|text| self.unknown.known.contains(text));
            value.as_array().is_some_and(|items| {
                !items.iter().all(is_known) && items.iter().all(|item| is_known(item) || self.admits(item, form))
            })
        };
        let is_free = form == Form::Label && !self.unknown.outside.is_empty();
        match (form, value) {
            (Form::Ids, _) => each(Form::Id),
            (Form::Texts, _) => each(Form::Text),
            (Form::Structure, _) => self.admits_document(value, false),
            _ if self.values.contains(&*unquoted(value)) => true,
            (Form::Text | Form::Label, Value::String(text)) if text.trim_start().starts_with(['{', '[']) => {
                read_document(text.as_bytes()).is_ok_and(|document| self.admits_document(&document, is_free))
            }
            (Form::Text | Form::Label, Value::String(text)) => {
                (is_free || self.is_in(text)) && self.names_nothing_else(text)
            }
            _ => false,
        }
    }

    /// If it held none of the values that it refers to, it would have been known.
    fn admits_document(&self, document: &Value, is_free: bool) -> bool {
        let mut texts = Vec::new();
        self.collect(document, "", &mut texts)
            && (is_free || texts.iter().any(|text| self.is_in(text)))
            && texts.iter().all(|text| self.names_nothing_else(text))
    }

    /// False if it has a statement that reaches resources which it does not name.
    fn collect<'v>(&self, value: &'v Value, key: &str, texts: &mut Vec<&'v str>) -> bool {
        let is_among = |keys: &[String]| keys.iter().any(|it| it.eq_ignore_ascii_case(key));
        match value {
            _ if is_among(&CONVENTIONS.mentions.excluding) => false,
            Value::String(text) => {
                texts.push(text);
                !is_among(&CONVENTIONS.mentions.reaching) || text.starts_with("arn:")
            }
            Value::Array(items) => items.iter().all(|item| self.collect(item, key, texts)),
            Value::Object(map) => map.iter().all(|(key, value)| {
                texts.push(key);
                self.collect(value, key, texts)
            }),
            _ => true,
        }
    }

    /// Whether `text` has one of the values as a word.
    fn is_in(&self, text: &str) -> bool {
        let is_apart = |letter: Option<char>| letter.is_none_or(|letter| !letter.is_alphanumeric());
        self.values.iter().any(|value| {
            text.match_indices(value).any(|(at, _)| {
                is_apart(text.get(..at).and_then(|before| before.chars().next_back()))
                    && is_apart(text.get(at + value.len()..).and_then(|after| after.chars().next()))
            })
        })
    }

    fn names_nothing_else(&self, text: &str) -> bool {
        let mentions = &CONVENTIONS.mentions;
        mentions.resource.matches_in(text).all(|mention| mentions.nothing.is_match(mention) || self.is_own(mention))
    }

    /// A value, or what is inside one: a bucket's objects, a function's version, a path of a URL.
    fn is_own(&self, mention: &str) -> bool {
        let is_value = |text: &str| self.values.contains(text) || self.unknown.known.contains(text);
        let wholes = mention.match_indices(['/', ':']).filter_map(|(at, _)| mention.get(..at));
        // Below an ARN with no resource, or a URL with no path, is every resource.
        let is_whole =
            |start: &&str| start.starts_with("arn:") && start.matches(':').count() > 4 || start.contains("://");
        let host = mention.split_once("://").and_then(|(_, rest)| rest.split(['/', ':', '?', '#']).next());
        let is_own_host = |host: &str| {
            let mut starts = host.match_indices('.').filter_map(|(at, _)| host.get(..at));
            self.hosts.contains(host)
                || self.unknown.known.contains(host)
                || CONVENTIONS.mentions.aws_host.is_match(host) && starts.any(|start| self.hosts.contains(start))
        };
        mention == self.account
            || is_value(mention)
            || mention.strip_suffix("/32").is_some_and(is_value)
            || wholes.filter(is_whole).any(is_value)
            || host.filter(|_| !mention.contains('@')).is_some_and(is_own_host)
            || mention.split_once('@').is_some_and(|(user, host)| !user.contains('/') && self.hosts.contains(host))
    }
}
