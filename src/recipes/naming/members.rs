//! Finds the members of a request or an answer that look as if they name a resource.

use crate::catalog::{Member, Op, Service, Shape, ShapeId};

/// A member that holds a string or a list of strings.
pub struct Leaf {
    pub path: String,
    pub member: &'static Member,
}

const NAMING: [&str; 6] = ["id", "arn", "name", "identifier", "url", "bucket"];

/// Deeper than this, requests hold documents of their own, such as filters and rule statements.
const MAX_DEPTH: usize = 6;

pub fn leaves(service: &'static Service, members: &'static [Member]) -> Vec<Leaf> {
    let mut found = Vec::new();
    for member in members {
        walk(service, member, member.shape, member.name.clone(), &mut Vec::new(), &mut found);
    }
    found
}

impl Leaf {
    pub fn looks_like_a_name(&self) -> bool {
        NAMING.iter().any(|suffix| self.ends_with(suffix))
    }

    /// Whether the member's last word is `word`, in the singular, the plural or as a list.
    pub fn ends_with(&self, word: &str) -> bool {
        let name = self.member.name.as_str();
        let name = name.strip_suffix("List").or(name.strip_suffix('s')).unwrap_or(name);
        let Some((start, end)) = name.len().checked_sub(word.len()).and_then(|at| name.split_at_checked(at)) else {
            return false;
        };
        end.eq_ignore_ascii_case(word) && (start.is_empty() || end.starts_with(char::is_uppercase))
    }

    /// Whether a recipe's entry, `Member`, `Parent.Member`, `Operation.Member` or `*Ending`, means this member.
    pub fn is_called(&self, op: Op, entry: &str) -> bool {
        if let Some(ending) = entry.strip_prefix('*') {
            return self.member.name.ends_with(ending);
        }
        let mut steps = self.path.rsplit('.').filter(|step| *step != "*").chain([op.model.name.as_str()]);
        entry.rsplit('.').all(|wanted| steps.next() == Some(wanted))
    }
}

fn walk(
    service: &'static Service,
    member: &'static Member,
    shape: ShapeId,
    path: String,
    above: &mut Vec<ShapeId>,
    found: &mut Vec<Leaf>,
) {
    match service.shape(shape) {
        Shape::String if !member.secret && !member.idempotency_token => found.push(Leaf { path, member }),
        Shape::List(item) if matches!(service.shape(item.shape), Shape::String) => {
            walk(service, member, item.shape, path, above, found);
        }
        Shape::List(item) | Shape::Map { value: item, .. } => {
            walk(service, item, item.shape, format!("{path}.*"), above, found);
        }
        Shape::Structure(structure) if above.len() < MAX_DEPTH && !above.contains(&shape) => {
            above.push(shape);
            for inner in &structure.members {
                walk(service, inner, inner.shape, format!("{path}.{}", inner.name), above, found);
            }
            above.pop();
        }
        _ => {}
    }
}
