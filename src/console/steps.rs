//! A plan's steps as rows of its card.

use std::collections::HashSet;

use super::rows::{Row, assignments, literal};
use crate::action::{Card, leaves};
use crate::facts::{ShownCall, ShownStep, titles};
use crate::text::counted;

/// A line for each step, with what the gateway found out about it.
pub fn outline(card: &Card) -> Vec<Row> {
    let mut rows = Vec::new();
    for steps in card.steps.chunk_by(|one, next| one.title() == next.title()) {
        rows.extend(steps.first().map(|step| Row::from(step.title())));
        let mut remarks: Vec<_> = steps.iter().flat_map(|step| &step.remarks).collect();
        remarks.dedup();
        rows.extend(remarks.into_iter().map(|remark| nested(remark.clone().into())));
    }
    rows
}

/// Each call that a step allows, with all its values.
pub fn rows(step: &ShownStep) -> Vec<Row> {
    let rows = step.calls.iter().flat_map(|ShownCall { operation, region, params, optional, times, .. }| {
        let times = if *times > 1 { format!(", up to {times} times") } else { String::new() };
        let others =
            Vec::from_iter(leaves(optional).into_iter().map(|(key, value)| format!("{key} = {}", literal(value))));
        let others = (!others.is_empty()).then(|| Row::from(format!("and it may have: {}", others.join(", "))));
        let values = assignments(operation, params).into_iter().chain(others).map(nested);
        std::iter::once(format!("{}: {operation} in {region}{times}", step.address).into()).chain(values)
    });
    rows.collect()
}

pub fn progress(card: &Card) -> Vec<Row> {
    if card.is_undo() {
        return card.results.iter().map(|result| result.to_string().into()).collect();
    }
    let Some(undone) = &card.undone else { return Vec::new() };
    let all = titles(&card.steps).len();
    let (done, word) = (all.saturating_sub(undone.len()), if card.state.is_final() { "NOT DONE" } else { "to do" });
    let unknown = titles(card.steps.iter().filter(|step| step.has_gap && step.calls.is_empty()));
    let unknown = HashSet::<_>::from_iter(&unknown);
    let word = |title| if unknown.contains(title) { "not tracked" } else { word };
    let left = undone.iter().map(|title| nested(format!("{}: {title}", word(title)).into()));
    std::iter::once(format!("{done} of {} done", counted(all, "step")).into()).chain(left).collect()
}

fn nested(row: Row) -> Row {
    Row { nested: true, ..row }
}
