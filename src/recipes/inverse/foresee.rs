//! Reads what a change is about to replace, and afterwards what it left.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock, OnceLock};

use futures_util::future::{join, join_all};
use serde::{Deserialize, Serialize};

use super::creates::{self, may_make_undoable};
use super::edit::Edit;
use super::entries::Entries;
use super::fit::Fit;
use super::fitted::Fitted;
use super::format::{COMMON, inverses, only_drafts};
use super::named::Named;
use super::resource::ResourceEdit;
use super::reviewed::Touch;
use super::setting::{Kind, Setting};
use super::subject::{Fate, Subject};
use super::tags::{self, Tagged};
use super::touch;
use crate::catalog::{self, Op};
use crate::facts::{Extent, Fact, Facts, Mark, NEW, Reversal, Role};
use crate::recipes::creation::earlier::Earlier;
use crate::recipes::creation::made::Made;
use crate::recipes::creation::making::with_tokens;
use crate::recipes::format::embedded;
use crate::recipes::format::relation::Relation;
use crate::recipes::format::tags::given_tags;
use crate::recipes::lookup::failure::Failure;
use crate::recipes::naming::references::Reference;
use crate::recipes::naming::targeting::Targeting;
use crate::recipes::reader::Reader;
use crate::wire::{Call, Params};

/// All that is kept of one call, to undo it. It may hold secrets.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Edits {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub settings: Vec<Edit>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ResourceEdit>,
    /// The texts in those that a plan marked as sensitive.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub sensitive: BTreeSet<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Foreseen {
    pub edits: Edits,
    /// `None` for an operation that has no inverse.
    pub reversal: Option<Reversal>,
    /// It only prepares a later call, so it is neither listed nor counted as a change.
    pub is_draft: bool,
    /// What `reversal` rests on, so it must also be what tells a new resource afterwards.
    pub earlier: Arc<Earlier>,
}

/// What says how to undo an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Reviewed,
    Delete,
    Tags,
    Setter,
}

impl Source {
    pub const ALL: [Self; 4] = [Self::Reviewed, Self::Delete, Self::Tags, Self::Setter];

    pub fn name(self) -> &'static str {
        match self {
            Self::Reviewed => "reviewed",
            Self::Delete => "delete",
            Self::Tags => "tags",
            Self::Setter => "setter",
        }
    }
}

/// Each takes lookups before the call and after it.
const MAX_SETTINGS: usize = 200;
const MAX_BYTES: usize = 2 << 20;

/// `None` for an operation that has no inverse.
pub fn inverse_source(op: Op) -> Option<Source> {
    type ByOperation = HashMap<&'static str, OnceLock<Option<Source>>>;
    static BY_SERVICE: LazyLock<HashMap<&str, OnceLock<ByOperation>>> =
        LazyLock::new(|| catalog::names().map(|service| (service, OnceLock::new())).collect());
    let operations = BY_SERVICE
        .get(&*op.service.name)?
        .get_or_init(|| op.service.ops().map(|op| (op.id(), OnceLock::new())).collect());
    *operations.get(op.id())?.get_or_init(|| match () {
        () if !op.possible_classes().is_change() || inverses(&op.service.name).never.contains_key(&op.model.name) => {
            None
        }
        () if touch::changers(op).next().is_some() => Some(Source::Reviewed),
        () if may_make_undoable(op) => Some(Source::Delete),
        () if tags::is_tagger(op) => tags::are_undoable(op).then_some(Source::Tags),
        () => Fit::of(op, |_| true).map(|_| Source::Setter),
    })
}

/// False for an operation that only sends something, or works inside a resource in a way that has no inverse.
pub fn may_leave_edits(op: Op) -> bool {
    let is_on = |(relation, _): &(Relation, _)| *relation == Relation::On;
    Targeting::of(op).specs.iter().any(is_on) && !COMMON.running.is_match(&op.model.name)
        || inverse_source(op).is_some()
        || inverses(&op.service.name).never.contains_key(&op.model.name)
}

/// `subjects` has one for each target. `is_watched` says whether the gateway made one, and may come to delete it.
/// `is_weighed`: a person or a rule will read the reversal, which is then worth lookups of its own.
/// `is_planned`: it is a plan's step, and may name what is not made yet.
pub async fn foresee(
    reader: &impl Reader,
    (call, facts, account): (&Call, &Facts, &str),
    subjects: &[Subject],
    is_watched: impl Fn(&Subject) -> bool,
    (is_weighed, is_planned): (bool, bool),
) -> Foreseen {
    let references = Reference::all(call, account);
    let watched = subjects.iter().enumerate().filter(|(_, it)| it.fate == Fate::Changed && is_watched(it));
    let watched = watched.filter(|(_, it)| !creates::is_never_listed(embedded::kind("", &it.kind)));
    let watched = watched.take(MAX_SETTINGS).filter_map(|(at, subject)| {
        let unnamed = || Some(Named::of_target(facts.targets.get(at)?, &call.region, account));
        Some(ResourceEdit::changed(
            subject.clone(),
            references.get(at).map(|it| Named::of(&it.named)).or_else(unnamed)?,
        ))
    });
    let watched = Vec::from_iter(watched);
    let resources = join_all(watched.into_iter().map(async |mut edit| {
        edit.before = edit.glance(reader, call).await;
        edit
    }));
    let sent = is_planned.then(|| with_tokens(call));
    let sent = sent.as_ref().unwrap_or(call);
    let earlier = Box::pin(Earlier::list(reader, sent, account)).await;
    let makes = creates::reversal(sent, &references, facts, &earlier, is_planned);
    let foresight = Foresight { call, facts, account, references: &references, subjects, is_weighed, is_planned };
    let (resources, (settings, reversal)) = join(resources, foresight.settings(reader, makes)).await;
    Foreseen {
        edits: Edits { settings, resources, sensitive: BTreeSet::new() },
        reversal,
        is_draft: only_drafts(call.op),
        earlier: earlier.into(),
    }
}

struct Foresight<'a> {
    call: &'a Call,
    facts: &'a Facts,
    account: &'a str,
    references: &'a [Reference],
    subjects: &'a [Subject],
    is_weighed: bool,
    is_planned: bool,
}

impl Foresight<'_> {
    /// `makes` is the reversal of what it makes.
    async fn settings(&self, reader: &impl Reader, makes: Option<Reversal>) -> (Vec<Edit>, Option<Reversal>) {
        let (op, own) = (self.call.op, inverses(&self.call.op.service.name));
        if let Some(why) = own.never.get(&op.model.name) {
            return (Vec::new(), Some(Reversal::none(why)));
        }
        if inverse_source(op).is_none() {
            return (Vec::new(), None);
        }
        let (unread, unfit) = self.unread_edits();
        let touches = Box::pin(touch::touched(reader, self.call, self.references, &self.facts.targets)).await;
        if unread.len() + touches.iter().filter(|it| it.is_looked_up()).count() > MAX_SETTINGS {
            return (Vec::new(), Some(Reversal::none(format!("it changes more than {MAX_SETTINGS} settings"))));
        }
        let is_made = makes.as_ref().is_some_and(|it| it.extent != Extent::None);
        // What is only planned cannot be read, and goes when the plan's own resource does.
        let is_unmade = |edit: &Edit| {
            edit.subject.name.contains(NEW)
                || serde_json::to_string(edit.setting.names()).is_ok_and(|it| it.contains(NEW))
        };
        let touched = touches.into_iter().map(|touch| (self.reviewed_edit(&touch), Some(touch)));
        let unread = touched.chain(unread.into_iter().map(|edit| (edit, None)));
        let each = join_all(unread.map(async |(edit, touch)| match self.is_planned && is_unmade(&edit) {
            true => (None, Reversal::WHOLE),
            false => self.read(reader, edit, touch, is_made).await,
        }));
        let (edits, mut reversals): (Vec<_>, Vec<_>) = each.await.into_iter().unzip();
        reversals.extend(unfit.map(Reversal::none));
        let edits = Vec::from_iter(edits.into_iter().flatten());
        if edits.iter().flat_map(|it| it.before.values()).map(|it| it.heap_bytes()).sum::<usize>() > MAX_BYTES {
            return (Vec::new(), Some(Reversal::none("what it replaces is too large to keep")));
        }
        let makes = makes.filter(|it| it.extent != Extent::None || reversals.is_empty());
        if given_tags(self.call).iter().any(|(key, value)| Mark::Protected.is_set_by(key, value)) {
            return (edits, Some(Reversal::none("it protects its resource, from an undo too")));
        }
        let mut reversal = Reversal::of_all(makes.into_iter().chain(reversals)).unwrap_or_default();
        let unknown =
            (!self.call.unknown.is_empty()).then(|| "it has members that the catalog does not know".to_owned());
        let lasting =
            COMMON.lasting.iter().filter(|it| it.operations.is_match(op.id()) && it.when.holds(&self.call.params));
        let lost = own.partly.get(&op.model.name).into_iter().chain(lasting.map(|it| &it.lost));
        let lost = Vec::from_iter(lost.cloned().chain(unknown));
        if reversal.extent != Extent::None && !lost.is_empty() {
            reversal.lost.extend(lost);
            reversal.extent = Extent::Part;
        }
        (edits, Some(reversal))
    }

    /// The derived settings that it changes, with nothing read yet, and why it changes more than those.
    fn unread_edits(&self) -> (Vec<Edit>, Option<String>) {
        let Self { call, .. } = *self;
        let acted_on = || {
            (0..self.references.len())
                .filter(|at| self.references.get(*at).is_some_and(|it| it.relation == Relation::On))
        };
        let is_there =
            |at: &usize| self.facts.targets.get(*at).is_some_and(|it| it.fact != Fact::Absent && !it.is_missing_part());
        let mut edits = Vec::new();
        let is_reviewed = inverse_source(call.op) == Some(Source::Reviewed);
        if tags::are_undoable(call.op) && !(is_reviewed && tags::is_tagger(call.op)) {
            let tagged = acted_on().filter(|at| tags::is_tagger(call.op) || is_there(at));
            let tagged = tagged
                .filter_map(|at| Some(self.edit(Some(at), Kind::Tags(Tagged::of(call, self.references.get(at)?)))));
            edits.extend(tagged);
        }
        let own = acted_on().next().filter(|_| acted_on().count() == 1);
        let is_set = !is_reviewed && !tags::is_tagger(call.op) && acted_on().count() <= 1;
        if is_set && (own.is_none_or(|at| is_there(&at)) || !may_make_undoable(call.op)) {
            let fitted = Fitted::of(call, own.and_then(|at| self.references.get(at)));
            let at = own.or(self.facts.targets.iter().position(|it| it.role == Role::Subject));
            match fitted.transpose() {
                Ok(fitted) => edits.extend(fitted.map(|fitted| self.edit(at, Kind::Fitted(fitted)))),
                Err(why) => return (edits, Some(why)),
            }
        }
        (edits, None)
    }

    fn reviewed_edit(&self, touch: &Touch) -> Edit {
        let whole =
            touch.at.filter(|_| touch.is_on_whole()).and_then(|at| self.references.get(at)?.named.named_whole());
        let whole = whole.map(|named| Reference { named, relation: Relation::Inside }.target(Fact::NotRead));
        let whole = whole.map(|target| Subject::of(&target, None, self.account, &self.call.region));
        self.edit_of(whole, touch.at, Kind::Reviewed(touch.setting.clone()))
    }

    fn edit(&self, at: Option<usize>, kind: Kind) -> Edit {
        Edit { asked: Some((self.call.op.id().to_owned(), self.call.params.clone())), ..self.edit_of(None, at, kind) }
    }

    fn edit_of(&self, subject: Option<Subject>, at: Option<usize>, kind: Kind) -> Edit {
        let Self { call, account, .. } = *self;
        let subject = subject.or_else(|| self.subjects.get(at?).cloned());
        let subject = subject.unwrap_or_else(|| Subject::of_service(&call.op.service.name, account, &call.region));
        let given = at.and_then(|at| self.references.get(at)).map_or("", |it| &it.named.given);
        let setting = Setting { region: call.region.clone(), kind };
        let id = setting.id(&[given, &subject.name, &subject.arn]);
        let (before, after, keys, asked, lost, touch) = Default::default();
        Edit { subject, setting, id, before, after, keys, asked, lost, touch }
    }

    /// `is_made`: the call makes its resource, so that is not there yet.
    async fn read(
        &self,
        reader: &impl Reader,
        mut edit: Edit,
        touch: Option<Touch>,
        is_made: bool,
    ) -> (Option<Edit>, Reversal) {
        let read = match (&edit.setting.kind, &touch) {
            (_, Some(touch)) => touch.before(reader, self.call).await,
            (Kind::Fitted(fitted), _) => match Box::pin(fitted.read_known(reader, &self.call.region)).await {
                Ok(Some((before, unknown))) => match fitted.reversal(self.call, &before, &unknown) {
                    // The call may make what it sets.
                    none @ Reversal { extent: Extent::None, .. } if !is_made => return (None, none),
                    Reversal { lost, .. } => {
                        edit.lost = lost;
                        Ok(Some(before).filter(|_| !is_made))
                    }
                },
                other => other.map(|_| None),
            },
            _ => edit.setting.try_read(reader).await,
        };
        match read {
            Ok(Some(before)) => edit.before = before,
            Ok(None) if is_made || edit.subject.fate == Fate::Used => return (None, Reversal::WHOLE),
            // If AWS's answers only lag, the call succeeds.
            Ok(None) => return (None, Reversal::none(format!("{} was not found", edit.subject.title()))),
            Err(Failure { error, why }) => {
                let why = format!("what it replaces could not be read: {why}");
                return (None, Reversal { unread: error.may_pass(), ..Reversal::none(why) });
            }
        }
        if let Some(touch) = touch {
            return touch.foresee(reader, self.call, edit, self.is_weighed).await;
        }
        if let Kind::Tags(_) = edit.setting.kind {
            (edit.after, edit.asked) = (Tagged::after(self.call, &edit.before), None);
        }
        let reversal = Reversal::losing(edit.lost.clone());
        (Some(edit), reversal)
    }
}

impl Edits {
    pub fn is_empty(&self) -> bool {
        self.settings.is_empty() && self.resources.is_empty()
    }

    /// What the answer has shown of a call that was sent without its bucket's versioning, or the like, being read.
    pub fn answered_reversal(&self) -> Option<Reversal> {
        Reversal::of_all(self.settings.iter().map(Edit::answered_reversal).collect::<Option<Vec<_>>>()?)
    }

    /// For a call that has succeeded: notes what it made, and takes what it left from its answer, or else reads that.
    pub async fn observe(
        &mut self,
        reader: &impl Reader,
        (call, account): (&Call, &str),
        results: impl FnOnce() -> Option<Params>,
        made: &[Made],
    ) {
        self.add_made(call, account, made);
        let results = self.settings.iter().any(|edit| edit.touch.is_some()).then(results).flatten();
        let answer = results.map(|results| Params::from_iter([("answer".to_owned(), results.into())]));
        let unread =
            self.settings.iter_mut().filter_map(|edit| edit.take_answer(call, answer.as_ref()).then_some(edit));
        let settings = Vec::from_iter(unread).into_iter().map(async |edit| match edit.setting.try_read(reader).await {
            Ok(Some(seen)) => edit.observe(seen),
            Ok(None) if edit.subject.fate == Fate::Deleted => edit.observe(Entries::new()),
            _ => {}
        });
        let unseen = self.resources.iter_mut().filter(|edit| !edit.is_create() || edit.lacks_state());
        let resources = unseen.take(MAX_SETTINGS).map(async |edit| {
            edit.glance(reader, call).await.into_iter().for_each(|seen| edit.observe(seen));
        });
        join(join_all(settings), join_all(resources)).await;
    }

    /// It looks nothing up.
    pub fn add_made(&mut self, call: &Call, account: &str, made: &[Made]) {
        let made = made.iter().filter(|it| creates::is_listed(call.op, embedded::kind("", &it.target.kind)));
        for made in made.filter_map(|made| ResourceEdit::made(made, call, account)) {
            let own = self.settings.iter_mut().filter(|edit| edit.subject.is_same_as(&made.subject));
            own.for_each(|edit| edit.subject = made.subject.clone());
            self.resources.retain(|edit| !edit.subject.is_same_as(&made.subject));
            self.resources.push(made);
        }
    }

    /// Takes out an entry that an undo has put back.
    pub fn restore(&mut self, index: usize, key: &str) {
        if let Some(edit) = self.settings.get_mut(index) {
            edit.after.get_or_insert_with(|| edit.before.clone()).set(key, edit.before.get(key).cloned());
            edit.asked = None;
        }
        if self.settings.iter().all(|edit| edit.changed().is_empty()) {
            self.resources.retain(ResourceEdit::is_create);
        }
    }

    /// Takes out a resource that an undo has deleted. The positions of the other settings stay.
    pub fn forget(&mut self, key: &str, subjects: &mut Vec<Subject>) {
        let had_create = self.resources.iter().any(ResourceEdit::is_create);
        self.resources.retain(|edit| !edit.subject.is_within(key));
        for edit in self.settings.iter_mut().filter(|edit| edit.subject.is_within(key)) {
            (edit.before, edit.after, edit.asked) = (Entries::new(), Some(Entries::new()), None);
        }
        subjects.retain(|subject| !subject.is_within(key));
        let is_done = had_create || !self.settings.is_empty();
        if is_done
            && !self.resources.iter().any(ResourceEdit::is_create)
            && self.settings.iter().all(|it| it.changed().is_empty() && !it.is_unseen())
        {
            *self = Self::default();
            subjects.retain(|subject| subject.fate == Fate::Deleted);
        }
    }
}
