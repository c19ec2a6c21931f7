//! What is left of a first deployment once its stack has been deleted.

use super::collected::Collected;
use super::json::text_of;
use super::types::TYPES;
use crate::facts::{Change, Effect, Extent, Inspection, Reversal};

/// A card has no room for more.
const MAX_NAMED: usize = 10;

pub fn of(report: &Collected) -> Vec<String> {
    let members = report.resources.iter().filter_map(|(path, member)| {
        let policy = member.attributes.get("DeletionPolicy").map(text_of);
        Some(match policy.as_deref().unwrap_or(TYPES.default_deletion_policy(&member.kind)) {
            _ if TYPES.runs_code(&member.kind) => format!("what the code behind {path} does"),
            "Delete" if TYPES.lasts(&member.kind) => format!("{path} outlasts its stack, or its effects do"),
            "Delete" => return None,
            "Snapshot" => format!("a snapshot of {path} stays"),
            "Retain" | "RetainExceptOnCreate" => format!("{path} is retained"),
            _ => format!("{path} may be retained"),
        })
    });
    let replaced = report.inspection.changes.iter().filter_map(|Change { resource, particulars, .. }| {
        Some(format!("what {resource} replaces in {}", particulars.attached.first()?.1))
    });
    let mut all = Vec::from_iter(members.chain(replaced));
    if all.len() > MAX_NAMED {
        let more = all.split_off(MAX_NAMED).len();
        all.push(format!("{more} more like those"));
    }
    if all.is_empty() && (report.incomplete || report.inspection.unlisted.is_some()) {
        all.push("what could not be inspected".into());
    }
    all
}

/// A first deployment is undone by deleting its stack. `own` is what holds for the call without its members.
pub fn reversal(inspection: &Inspection, own: Option<Reversal>) -> Option<Reversal> {
    let own = if inspection.makes_stack { Reversal::WHOLE } else { own? };
    Some(match own.extent {
        Extent::None => own,
        _ if inspection.changes.iter().any(|it| it.effect == Effect::Import) => {
            Reversal::none("it takes over resources that were there already")
        }
        _ => Reversal::losing([own.lost, inspection.lasting.clone()].concat()),
    })
}
