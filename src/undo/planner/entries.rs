//! Which of one setting's entries can be put back, against what is there now.

use super::context::{CHANGED_SINCE, Context, NEVER_SHOWN};
use crate::recipes::{Entries, Reader, Setting, same};
use crate::undo::chain::{Chain, Entry};
use crate::undo::step::{Restore, Step, Work};

/// What a setting's edits come to, against what is there now.
pub struct Examined {
    pub now: Entries,
    pub restore: Option<Step>,
    /// For the entries that cannot be put back.
    pub rest: Vec<Step>,
    pub keys: Vec<String>,
}

const INTERRUPTED: &str = "somebody else changed it between the calls, so it goes back only to what they left";

/// Fills in the steps of `examined`, each from `blank`.
pub fn compare(
    context: &Context<'_, impl Reader>,
    setting: &Setting,
    chain: &Chain,
    blank: Step,
    is_wanted: impl Fn(&str) -> bool,
    examined: &mut Examined,
) {
    let (now, name) = (&examined.now, &blank.subject.name);
    let (mut back, mut due, mut differences) = (Vec::new(), Vec::new(), Vec::new());
    for (key, entry) in chain.entries.iter().filter(|(key, entry)| entry.is_changed(key)) {
        let is_back = setting.shows(key, now.get(key), entry.before.as_ref());
        if !is_back && !same(key, now.get(key), entry.after.as_ref()) {
            differences.extend(setting.differences(name, key, [entry.after.as_ref(), now.get(key)], context.masks));
        } else if is_wanted(key) {
            if is_back { &mut back } else { &mut due }.push((key, entry));
        } else if entry.was_interrupted {
            differences.extend(setting.differences(name, key, [None, entry.before.as_ref()], context.masks));
        }
    }
    let calls_for = |entries: &[(&String, &Entry)]| setting.calls(now, &restore(setting, entries).applied_to(now));
    let mut faults = Vec::new();
    let due = passing(&due, &|entries| calls_for(entries).map(drop), &mut faults);
    match if due.is_empty() { Ok(Vec::new()) } else { calls_for(&due) } {
        _ if due.is_empty() && back.is_empty() => {}
        Ok(calls) => {
            let (mut step, mut restore) = (blank.clone(), restore(setting, &due));
            for (key, entry) in back.iter().chain(&due) {
                restore.edits.extend(entry.edits.iter().map(|(call, at)| (context.row(*call), *at, (*key).clone())));
            }
            restore.edits.sort();
            step.lost.extend(back.iter().chain(&due).any(|(_, it)| it.was_interrupted).then(|| INTERRUPTED.into()));
            examined.restore = Some(Step { work: Work::Restore(restore.into()), ..step }.with_calls(calls));
        }
        Err(why) => faults.push(why),
    }
    faults.dedup();
    if !differences.is_empty() {
        examined.rest.push(Step { differences, ..blank.clone() }.leave_out(CHANGED_SINCE));
    } else if chain.is_unseen {
        examined.rest.push(blank.clone().leave_out(NEVER_SHOWN));
    }
    examined.rest.extend((!faults.is_empty()).then(|| blank.leave_out(faults.join("; "))));
}

fn restore(setting: &Setting, entries: &[(&String, &Entry)]) -> Restore {
    let (keys, left, wanted, edits) = Default::default();
    let mut restore = Restore { setting: setting.clone(), keys, left, wanted, edits, uncovers: false };
    for (key, entry) in entries {
        restore.keys.push((*key).clone());
        restore.left.set(key, entry.after.clone());
        restore.wanted.set(key, entry.before.clone());
    }
    restore
}

/// Those that pass `test` together, or else within ever smaller halves. Some entries go back only together, and each
/// test takes time for all of the setting's entries.
fn passing<T: Copy>(all: &[T], test: &impl Fn(&[T]) -> Result<(), String>, faults: &mut Vec<String>) -> Vec<T> {
    match if all.is_empty() { Ok(()) } else { test(all) } {
        Ok(()) => all.to_vec(),
        Err(why) if all.len() == 1 => {
            faults.push(why);
            Vec::new()
        }
        Err(_) => {
            let (one, other) = all.split_at(all.len() / 2);
            [passing(one, test, faults), passing(other, test, faults)].concat()
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::passing;

    #[test]
    fn one_entry_that_cannot_go_back_is_found_without_a_test_of_each() {
        let (all, tests, mut faults) = (Vec::from_iter(0..4096), Cell::new(0), Vec::new());
        let test = |some: &[u32]| {
            tests.set(tests.get() + 1);
            if some.contains(&77) { Err("no call".to_owned()) } else { Ok(()) }
        };
        assert_eq!(passing(&all, &test, &mut faults), Vec::from_iter((0..4096).filter(|it| *it != 77)));
        assert_eq!((tests.get(), faults), (25, vec!["no call".to_owned()]));
    }
}
