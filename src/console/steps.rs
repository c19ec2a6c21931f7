//! A plan's steps as rows of its card.

use std::collections::HashSet;

use super::rows::{Row, assignments, literal};
use crate::action::{Card, leaves};
use crate::facts::{ShownCall, ShownStep, titles};
use crate::text::counted;

/// A line for each step, with what the gateway found out about it.
pub fn outline(card: &Card) -> Vec<Row> {
    let (mut rows, mut all) =
        (Vec::new(), Vec::from_iter(card.steps.chunk_by(|one, next| one.title() == next.title())));
    all.sort_by_key(|steps| steps.iter().all(|step| step.is_left_out));
    for steps in all {
        rows.extend(steps.first().map(|step| Row::from(heading(step))));
        // The gateway names an undo's steps itself, after what they act on.
        let is_news = |step: &ShownStep, remark: &str| {
            let subject = remark.strip_prefix("acts on ").and_then(|rest| rest.strip_suffix(" (exists)"));
            !(card.is_undo() && subject.is_some_and(|subject| step.address.ends_with(subject)))
        };
        let mut remarks: Vec<_> =
            steps.iter().flat_map(|step| step.remarks.iter().filter(move |it| is_news(step, it))).collect();
        remarks.dedup();
        rows.extend(remarks.into_iter().map(|remark| nested(remark.clone().into())));
    }
    rows
}

/// A listed call has only a number for its address, which says nothing.
fn heading(step: &ShownStep) -> String {
    match step.calls.as_slice() {
        [call] if step.address.starts_with("call ") => format!("{}: {}", step.title(), call.operation),
        _ => step.title(),
    }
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
        return results(card);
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

/// An undo's results come in the order of its steps. The outline says why a step is left out.
fn results(card: &Card) -> Vec<Row> {
    if card.results.is_empty() {
        return Vec::new();
    }
    let taken = Vec::from_iter(card.steps.iter().zip(&card.results).filter(|(step, _)| !step.is_left_out));
    let left_out = card.steps.iter().filter(|step| step.is_left_out).count();
    let (done, all) = (taken.iter().filter(|(_, result)| result.restored).count(), card.steps.len() - left_out);
    let rest = if left_out > 0 { format!(", and {left_out} left out") } else { String::new() };
    let rows = taken.into_iter().map(|(_, result)| nested(result.to_string().into()));
    std::iter::once(format!("{done} of {} done{rest}", counted(all, "step")).into()).chain(rows).collect()
}

fn nested(row: Row) -> Row {
    Row { nested: true, ..row }
}
