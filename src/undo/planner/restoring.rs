//! The steps that put a resource's settings back.

use futures_util::future::join_all;

use super::context::{CHANGED_SINCE, Context, GONE, last_call};
use super::entries::{Examined, compare};
use crate::facts::{Difference, Effect};
use crate::recipes::{Edit, Entries, Fate, Reader};
use crate::undo::chain;
use crate::undo::net::{Net, Placed};
use crate::undo::obstacles::Planned;
use crate::undo::step::{BARE, Step, Work};

/// Removing an object's new versions takes their tags along, and uncovers the version that earlier calls tagged.
pub async fn steps(context: &Context<'_, impl Reader>, net: &Net<'_>) -> Planned {
    let is_versions = |edits: &[Placed<'_, Edit>]| edits.iter().any(|it| it.edit.setting.newest().is_some());
    let (mut planned, mut covering) = (Planned::new(), None);
    if let Some(edits) = net.settings.values().find(|edits| is_versions(edits)) {
        let Examined { restore, rest, .. } = examine(context, net, edits, false, |_| true).await;
        covering = edits.iter().find(|it| !it.edit.is_void()).filter(|_| restore.is_some() && rest.is_empty());
        planned.extend(restore.into_iter().chain(rest).map(|step| (last_call(edits), step)));
    }
    let others = net.settings.values().filter(|edits| !is_versions(edits)).map(|edits| {
        let first = covering.filter(|first| edits.iter().all(|it| it.edit.setting.is_named_as(&first.edit.setting)));
        let (own, along) = edits.split_at(edits.partition_point(|it| first.is_none_or(|first| it.call < first.call)));
        if let Some((_, Step { work: Work::Restore(restore), .. })) = planned.first_mut() {
            for Placed { call, index, edit } in along {
                restore.edits.extend(edit.changed().into_iter().map(|key| (context.row(*call), *index, key.clone())));
            }
        }
        (own, first.is_some())
    });
    let others = Vec::from_iter(others);
    let examined =
        join_all(others.iter().map(|(edits, is_covered)| examine(context, net, edits, *is_covered, |_| true)));
    for ((edits, _), Examined { restore, rest, .. }) in others.iter().zip(examined.await) {
        planned.extend(restore.into_iter().chain(rest).map(|step| (last_call(edits), step)));
    }
    planned
}

/// `is_wanted` picks the entries to put back. The others are only checked for later changes.
pub async fn examine(
    context: &Context<'_, impl Reader>,
    net: &Net<'_>,
    edits: &[Placed<'_, Edit>],
    is_covered: bool,
    is_wanted: impl Fn(&str) -> bool,
) -> Examined {
    let mut examined = Examined { now: Entries::new(), restore: None, rest: Vec::new(), keys: Vec::new() };
    let Some(Placed { call, edit: last, .. }) = edits.last() else { return examined };
    let (setting, is_remade) = (&last.setting, last.subject.fate == Fate::Deleted);
    // Without the versions of a put and a delete, such as a state's lock, there may be no object.
    let began_with_put = setting.newest().is_some() && edits.iter().any(|it| it.edit.subject.fate != Fate::Deleted);
    let blank = if is_remade && !began_with_put {
        context.step(net, *call, net.subject.title(), Effect::Add)
    } else {
        context.step(net, *call, format!("the {} of {}", setting.title(), net.subject.title()), Effect::Change)
    };
    // An earlier step will make it again, or delete what has its name, so it cannot be read yet.
    let keys = [Some(&net.subject.key), net.subject.whole.as_ref()];
    let is_blind = is_covered
        || keys.into_iter().flatten().any(|key| context.last_turn.get(&**key).is_some_and(|turn| turn > call));
    let read = match context.reader(*call) {
        Ok(_) if is_blind => Ok(None),
        Ok(reader) => setting.read(reader).await,
        Err(why) => Err(why),
    };
    let chain = chain::fold(edits, read.as_ref().ok().and_then(Option::as_ref));
    examined.keys = chain.entries.keys().cloned().collect();
    let is_idle = !chain.is_unseen && chain.entries.iter().all(|(key, it)| !it.is_changed(key));
    match read {
        _ if is_idle => examined.now = read.ok().flatten().unwrap_or_default(),
        Err(why) => examined.rest.push(blank.leave_out(format!("it cannot be read: {why}"))),
        Ok(None) if !(is_blind || is_remade) => examined.rest.push(blank.leave_out(GONE)),
        Ok(now) => {
            examined.now = now.unwrap_or_else(|| if is_blind { chain.left.clone() } else { Entries::new() });
            let lost =
                Vec::from_iter(edits.iter().flat_map(|it| it.edit.lost.clone()).collect::<indexmap::IndexSet<_>>());
            compare(context, setting, &chain, Step { lost, ..blank }, is_wanted, &mut examined);
            if let Some(Step { work: Work::Restore(restore), left_out, .. }) = &mut examined.restore {
                let first = edits.iter().find(|it| !it.edit.is_void()).filter(|_| setting.newest().is_some());
                restore.uncovers = first.is_some_and(|it| !it.edit.before.is_empty()) && !restore.keys.is_empty();
                *left_out = restore.is_bare(&examined.now).then(|| BARE.into());
            }
            examined.rest.extend(examined.restore.take_if(|step| step.left_out.is_some()));
            let overtaken = overtaken(&net.subject.name, edits, &examined.now);
            if let Some(step) = examined.restore.take_if(|step| overtaken.is_some() && !step.is_needless()) {
                examined.rest = vec![Step { differences: Vec::from_iter(overtaken), ..step }.leave_out(CHANGED_SINCE)];
            }
        }
    }
    examined
}

/// How the newest of an object's versions is no longer the one that the calls left.
fn overtaken(name: &str, edits: &[Placed<'_, Edit>], now: &Entries) -> Option<Difference> {
    let last = edits.iter().rfind(|it| !it.edit.is_void())?.edit;
    let key = last.setting.newest()?;
    let left = last.after.as_ref()?.get(key).filter(|left| now.get(key) != Some(left))?;
    Some(Difference::new(name, key, Some(left.clone()), now.get(key).cloned()))
}
