//! What others have done to a resource that the selected calls made.

use std::collections::HashMap;

use super::net::{Net, Placed};
use super::selector::Recorded;
use super::step::is_excused;
use crate::facts::Difference;
use crate::recipes::{Edit, Entries, Fate, Masks, Snapshot, Subject};

/// What has changed between the selected calls on it, or since the last. Their own settings are checked apart.
pub fn drift(
    net: &Net<'_>,
    recorded: &[Recorded],
    now: &Snapshot,
    excused: &[String],
    masks: &dyn Masks,
) -> Vec<Difference> {
    let (mut found, mut left, mut is_state_known) = (Vec::new(), None::<Snapshot>, true);
    let mut compare = |left: Option<&Snapshot>, next: Option<&Snapshot>, is_state_known: bool| {
        let all = left.zip(next).map(|(left, next)| left.differences(&net.subject.name, next, masks));
        found.extend(all.into_iter().flatten().filter(|it| is_state_known || it.field.starts_with("tag ")));
    };
    for Placed { call, edit, .. } in &net.looks {
        compare(left.as_ref(), edit.before.as_ref(), is_state_known);
        if let Some(next) = edit.after.as_ref().or(edit.before.as_ref()) {
            left = Some(left.as_ref().unwrap_or(next).then(next));
        }
        let has_lagged = recorded.get(*call).is_some_and(|it| it.edits.settings.iter().any(Edit::is_unseen));
        is_state_known = edit.after.is_some() && !has_lagged;
    }
    compare(left.as_ref(), Some(now), is_state_known);
    found.retain(|it| !is_excused(it, excused));
    found
}

/// The tags that the selected calls left, by service and name. A service's call for tags takes a resource of any type,
/// and may not know it as its create does.
pub struct Namesakes<'a>(HashMap<(&'a str, &'a str), Vec<(&'a String, &'a Entries)>>);

impl<'a> Namesakes<'a> {
    pub fn new(nets: &'a [Net<'a>]) -> Self {
        let mut all = HashMap::<_, Vec<_>>::new();
        for net in nets.iter().filter(|net| net.fate == Fate::Changed) {
            let edits = net.settings.values().flatten().map(|it| it.edit).filter(|it| it.setting.title() == "tags");
            let left =
                edits.flat_map(|edit| edit.changed().into_iter().filter_map(|key| Some((key, edit.after.as_ref()?))));
            all.entry((service(net.subject), &*net.subject.name)).or_default().extend(left);
        }
        Self(all)
    }

    /// The keys of the tags that are still as such calls left them.
    pub fn retagged(&self, subject: &'a Subject, now: &Snapshot) -> Vec<String> {
        let left =
            [&subject.name, &subject.arn].into_iter().filter_map(|name| self.0.get(&(service(subject), &**name)));
        left.flatten().filter(|(key, left)| left.get(key) == now.tag(key)).map(|(key, _)| (*key).clone()).collect()
    }
}

fn service(subject: &Subject) -> &str {
    subject.kind.split(':').next().unwrap_or_default()
}
