//! Writes an example for `rules test`. Whatever an agent named stays inside a string.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use serde_json::Value as Json;

use super::examples::{Example, Lookup};
use crate::facts::{Fact, Role, Target};
use crate::rules::decision::Verdict;
use crate::rules::question::Question;
use crate::text::visible;

impl Example {
    /// As much of the question as the format can say. [`Self::check`] tells whether that is enough for `expect`.
    pub fn of(name: impl Into<String>, question: &Question, expect: Verdict) -> Self {
        let Question { agent, account, account_name, production, call, facts, .. } = question;
        let targets = facts.map_or(&[][..], |facts| &facts.targets);
        let (tags, tags_of) = shared_or_each(targets, |target| Some((*target.fact.resource()?.tags).clone()));
        let (created_by, creator_of) = shared_or_each(targets, |target| Some(target.created.as_ref()?.by.clone()));
        let lookup = match targets.iter().find(|target| target.role == Role::Subject).map(|target| &target.fact) {
            Some(Fact::Absent) => Lookup::Absent,
            Some(Fact::Failed(_)) => Lookup::Failed,
            _ => Lookup::Found,
        };
        Self {
            name: name.into(),
            call: call.op.id().to_owned(),
            params: call.params.clone(),
            agent: Some((*agent).to_owned()),
            account: Some((*account).to_owned()),
            account_name: (*account_name).to_owned(),
            production: *production,
            region: Some(call.region.clone()),
            tags: tags.unwrap_or_default(),
            tags_of,
            created_by,
            creator_of,
            lookup,
            since: BTreeMap::new(),
            used: BTreeMap::new(),
            cost: question.estimate().and_then(|estimate| estimate.dollars().try_into().ok()),
            adds: Vec::new(),
            changes: Vec::new(),
            deletes: Vec::new(),
            prepares: facts.and_then(|facts| facts.prepares),
            reversible: question.is_reversible() == Some(true),
            used_ago: None,
            classes: None,
            reads_back: false,
            expect,
            demands: Vec::new(),
            rule: None,
            findings: None,
        }
    }
}

/// What all of the targets have, or else what each has, by name.
fn shared_or_each<T: PartialEq>(
    targets: &[Target],
    of: impl Fn(&Target) -> Option<T>,
) -> (Option<T>, BTreeMap<String, T>) {
    let first = targets.first().and_then(&of);
    if targets.iter().all(|target| of(target) == first) {
        return (first, BTreeMap::new());
    }
    (None, targets.iter().filter_map(|target| Some((target.name.clone(), of(target)?))).collect())
}

/// The `toml` crate would leave direction marks as they are, and spread a string over lines.
impl fmt::Display for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ok(Json::Object(fields)) = serde_json::to_value(self) else { return Err(fmt::Error) };
        f.write_str("[[case]]\n")?;
        for (key, value) in &fields {
            let is_default = match value {
                Json::Null | Json::Bool(false) => true,
                Json::Object(members) => members.is_empty(),
                Json::Array(items) => items.is_empty() && key != "findings",
                _ => false,
            };
            if !is_default {
                writeln!(f, "{key} = {}", inline(value))?;
            }
        }
        Ok(())
    }
}

/// TOML has no null, and a null member is an absent one.
fn inline(value: &Json) -> String {
    match value {
        Json::String(text) => string(text),
        Json::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().filter(|it| !it.is_null()).map(inline)).join(", "))
        }
        Json::Object(members) if !members.is_empty() => {
            let members = members.iter().filter(|(_, value)| !value.is_null());
            let members = members.map(|(name, value)| format!("{} = {}", key(name), inline(value)));
            format!("{{ {} }}", Vec::from_iter(members).join(", "))
        }
        plain => plain.to_string(),
    }
}

fn key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it));
    if is_bare { name.to_owned() } else { string(name) }
}

fn string(text: &str) -> String {
    let mut quoted = String::from('"');
    for letter in text.chars() {
        let _ = match letter {
            '"' | '\\' => write!(quoted, "\\{letter}"),
            _ if visible(letter.encode_utf8(&mut [0; 4])).chars().eq([letter]) => quoted.write_char(letter),
            ..='\u{ffff}' => write!(quoted, "\\u{:04x}", u32::from(letter)),
            _ => write!(quoted, "\\U{:08x}", u32::from(letter)),
        };
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::Class;
    use crate::rules::tests::{ask, tagged};
    use crate::value::json;

    #[test]
    fn an_example_reads_back_as_it_was_and_shows_all_its_text() {
        let odd = "a\"\\\n[[case]]\u{202e}\u{7f}\u{e0041} é'''";
        let asked = ask("sqs:TagQueue", &[Class::Write], json!({ "QueueUrl": odd, "Tags": {} }));
        let asked = asked.on("sqs:queue", odd, tagged(&[(odd, odd), ("", "")])).made_by("builder", None);
        let mut example = Example::of(odd, &asked.question(), Verdict::Hold);
        example.findings = Some([].into());
        let text = example.to_string();
        assert!(text.lines().all(|line| visible(line) == line), "{text}");
        let mut read: BTreeMap<String, Vec<Example>> = toml::from_str(&text).unwrap();
        let read = read.remove("case").unwrap();
        assert_eq!(serde_json::to_value(read).unwrap(), serde_json::to_value([&example]).unwrap());
        assert_eq!((example.tags[odd].as_str(), example.created_by.as_deref()), (odd, Some("builder")));
    }
}
