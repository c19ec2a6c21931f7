//! Screens the members of an answer that the overlays name.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest, Md5};

use super::marker::Markers;
use super::patterns::Patterns;
use crate::catalog::{Member, Op, Screening, Service, Shape};
use crate::value::Value;
use crate::wire::Params;

/// Returns whether anything was replaced.
pub(super) fn screen(op: Op, results: &mut Params, patterns: &Patterns, markers: &Markers) -> bool {
    let mut walk =
        Walk { service: op.service, patterns, markers, resource: Vec::new(), labels: Vec::new(), changed: false };
    walk.structure(results, op.output());
    walk.changed
}

/// What names an item in a list of pairs, such as an environment variable.
pub(super) fn label<'a>(item: &'a Params, patterns: &Patterns) -> Option<&'a str> {
    item.iter().filter(|(name, _)| patterns.names.label.matches(name)).min_by_key(|(name, _)| *name)?.1.as_str()
}

struct Walk<'a> {
    service: &'static Service,
    patterns: &'a Patterns,
    markers: &'a Markers<'a>,
    /// What the enclosing structures say the resource is. Whichever operation reads it, this is the same.
    resource: Vec<String>,
    /// The enclosing map keys and item names.
    labels: Vec<String>,
    changed: bool,
}

impl Walk<'_> {
    fn structure(&mut self, fields: &mut Params, members: &[Member]) {
        let depths = (self.resource.len(), self.labels.len());
        let naming = members.iter().filter(|member| member.names_resource);
        self.resource.extend(naming.filter_map(|member| Some(fields.get(&member.name)?.as_str()?.to_owned())));
        self.labels.extend(label(fields, self.patterns).map(str::to_owned));
        for member in members {
            if let Some(digested) = &member.md5_of {
                self.digested(fields, digested, &member.name);
            } else if let Some(value) = fields.get_mut(&member.name) {
                self.value(value, member, &member.name, None);
            }
        }
        self.resource.truncate(depths.0);
        self.labels.truncate(depths.1);
    }

    fn value(&mut self, value: &mut Value, member: &Member, name: &str, outer: Option<Screening>) {
        let screening = member.screening.or(outer);
        let shape = self.service.shape(member.shape);
        // Within a document every value is of the same member.
        let inner = if let Shape::List(inner) | Shape::Map { value: inner, .. } = shape { inner } else { member };
        match (value, shape) {
            (Value::Object(fields), Shape::Structure(structure)) => self.structure(fields, &structure.members),
            (Value::Object(entries), _) => {
                for (key, value) in entries.iter_mut() {
                    self.labels.push(key.clone());
                    self.value(value, inner, name, screening);
                    self.labels.pop();
                }
            }
            (Value::Array(items), _) => items.iter_mut().for_each(|item| self.value(item, inner, name, screening)),
            (Value::String(text), _) => {
                let base64 = member.base64 || matches!(shape, Shape::Blob);
                let screened = if screening.is_some_and(|screening| self.is_secret(screening, text)) {
                    let marker = self.marker(name, text.as_bytes());
                    Some(if base64 { STANDARD.encode(marker) } else { marker })
                } else if member.base64 {
                    STANDARD
                        .decode(&text)
                        .ok()
                        .and_then(|plain| self.scanned(name, &plain))
                        .map(|it| STANDARD.encode(it))
                } else {
                    None
                };
                if let Some(screened) = screened {
                    (*text, self.changed) = (screened, true);
                }
            }
            _ => {}
        }
    }

    /// A value in which a pattern finds something is replaced whole, so that it can be restored.
    fn is_secret(&self, screening: Screening, text: &str) -> bool {
        // Asterisks are AWS's own mask, which Terraform and CloudFormation expect back.
        if text.bytes().all(|byte| byte == b'*') {
            return false;
        }
        let (names, label) = (&self.patterns.names, self.labels.last().map_or("", String::as_str));
        let named_secret =
            || names.secret.matches(label) && !names.reference.matches(label) && !text.starts_with("arn:");
        let by_name = match screening {
            Screening::Secret => true,
            Screening::Setting => !names.ordinary.matches(label) || named_secret(),
            Screening::Output => named_secret(),
        };
        by_name || !self.patterns.secrets(text.as_bytes()).is_empty()
    }

    /// Applies the patterns to a member here, while its digest can be made to match.
    fn digested(&mut self, fields: &mut Params, name: &str, digest: &str) {
        if let Some(screened) = fields.get(name).and_then(|text| self.scanned(name, text.as_str()?.as_bytes())) {
            if let Some(digest) = fields.get_mut(digest) {
                *digest = hex::encode(Md5::digest(&screened)).into();
            }
            fields.insert(name.to_owned(), String::from_utf8_lossy(&screened).into());
            self.changed = true;
        }
    }

    fn scanned(&self, name: &str, text: &[u8]) -> Option<Vec<u8>> {
        self.patterns.replace(text, |secret| self.marker(name, secret))
    }

    fn marker(&self, name: &str, secret: &[u8]) -> String {
        let field: Vec<&str> = self.labels.iter().map(String::as_str).chain([name]).collect();
        self.markers.make(&self.resource, &field, secret)
    }
}
