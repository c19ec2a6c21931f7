//! Reads each changed resource as it is now, and makes the steps that put it back.

mod context;
mod deleting;
mod entries;
mod restoring;

use std::collections::HashMap;

use futures_util::{StreamExt, stream};

use self::context::{Context, GONE};
use super::net::{Net, net};
use super::obstacles::{self, Planned};
use super::recovering::recovering;
use super::selector::Recorded;
use super::step::{Step, Work};
use crate::facts::Effect;
use crate::recipes::{Fate, Masks, Reader};

/// Lookups have a pace of their own. This only bounds the memory.
const READ_AT_ONCE: usize = 16;

/// The latest change first, which is the reverse of the order in which things came to depend on each other.
///
/// `readers` has one for each agent key, or why that key's changes cannot be undone.
pub async fn plan<R: Reader>(
    recorded: &[Recorded],
    readers: &HashMap<&str, Result<R, String>>,
    masks: &dyn Masks,
) -> Vec<Step> {
    let nets = net(recorded);
    let context = Context::new(recorded, &nets, readers, masks);
    let each = Vec::from_iter(nets.iter().map(|net| Box::pin(steps_for(&context, net))));
    let mut planned: Vec<Planned> = stream::iter(each).buffered(READ_AT_ONCE).collect().await;
    obstacles::spread(recorded, &nets, &mut planned);
    let mut steps = Vec::from_iter(planned.into_iter().flatten().enumerate());
    // Among one call's, what it attached goes first, so that what it detached has room, and what it made goes last.
    let adds = |step: &Step| matches!(&step.work, Work::Restore(restore) if !restore.wanted.is_empty());
    steps.sort_by_key(|(at, (call, step))| (std::cmp::Reverse(*call), step.effect == Effect::Delete, adds(step), *at));
    steps.into_iter().map(|(_, (_, step))| step).collect()
}

async fn steps_for<'a>(context: &'a Context<'a, impl Reader>, net: &'a Net<'a>) -> Planned {
    if let Some(create) = net.looks.iter().rfind(|it| it.edit.is_create()).filter(|_| net.fate == Fate::Created) {
        return deleting::steps(context, net, create).await;
    }
    let mut planned = restoring::steps(context, net).await;
    for call in &net.irreversible {
        let Some(recorded @ Recorded { record, .. }) = context.recorded.get(*call) else { continue };
        let why = record.reversal.clone().unwrap_or_default();
        let step = context.step(net, *call, net.subject.title(), Effect::Change);
        let is_vacated = context.last_turn.get(&*net.subject.key).is_some_and(|turn| turn > call);
        if let Some(step) = Box::pin(recovering(recorded, &step, context.reader(*call), is_vacated)).await {
            planned.push((*call, step));
            continue;
        }
        planned.push((
            *call,
            step.leave_out(format!(
                "{} (action {}) {}",
                record.origin.operation,
                record.origin.action,
                why.as_failure()
            )),
        ));
    }
    let is_lost = |(call, step): &(usize, Step)| Some(call) == net.calls.last() && step.left_out.is_some();
    if net.fate == Fate::Deleted && planned.iter().any(is_lost) {
        let earlier = planned.iter_mut().filter(|(call, step)| Some(call) != net.calls.last() && !step.is_needless());
        earlier.for_each(|(_, step)| _ = step.left_out.get_or_insert_with(|| GONE.into()));
    }
    planned
}
