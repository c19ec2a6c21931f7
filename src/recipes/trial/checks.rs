//! Runs a type's reads, and compares what they find with what is known in other ways.

use super::listing::Listed;
use super::report::{Trial, TrialResult};
use super::witness::{FailedRead, Witness};
use crate::recipes::format::embedded::{self, COMMON};
use crate::recipes::format::resource_type::Read;
use crate::recipes::format::tags::Tags;
use crate::recipes::lookup::reads::{Depth, Item, LookupResult, is_among};
use crate::recipes::naming::name::ResourceName;
use crate::recipes::reader::Reader;

const EVERYTHING: Depth =
    Depth { identity: true, state: true, links: &[], is_own_service: false, makes: false, is_expected: false };
/// With fewer letters to change, a made-up name might be somebody's.
const LEAST_LETTERS: usize = 8;

/// What a lookup made of a resource that was listed.
pub enum Sighting {
    Found(Box<Item>),
    Missed,
    /// The trial says why.
    Failed,
}

pub async fn look_up(reader: &impl Reader, listed: &Listed, trial: &mut Trial) -> Sighting {
    let kind = listed.named.kind;
    if !listed.named.understood {
        trial.note(TrialResult::Misreads, "a listed name fits none of the type's forms".into());
        return Sighting::Failed;
    }
    let (result, mut failed) = look(reader, &listed.named).await;
    if let Some(LookupResult::Found(_)) = result {
        // The lookup takes this to mean "no tags", and a protected resource would pass.
        let denies_it = |read: &Read, it: &FailedRead| read.op == Some(it.op) && is_among(&it.error, &read.absent);
        let of_tags = kind.reads.iter().filter(|read| read.tags.is_some());
        for it in failed.iter().filter(|it| of_tags.clone().any(|read| denies_it(read, it))) {
            trial.note(TrialResult::Misreads, format!("{}, for a resource that exists", it.words()));
        }
    }
    failed.retain(|it| !kind.reads.iter().any(|read| it.is_foreseen_by(read)));
    failed.iter().for_each(|it| it.report(trial, TrialResult::Misreads));
    match result {
        Some(LookupResult::Found(item)) if item.resource.unreadable.is_none() => Sighting::Found(item),
        _ if failed.is_empty() => Sighting::Missed,
        _ => Sighting::Failed,
    }
}

/// Notes what the lookup should have found, and did not.
pub async fn compare(reader: &impl Reader, listed: &Listed, item: &Item, trial: &mut Trial) {
    let kind = listed.named.kind;
    let Some(first) = kind.reads.first() else { return };
    let lacks_tag_of = |known: &Tags| {
        let mut keys = known.keys().filter(|key| !key.starts_with("aws:"));
        !kind.inherits() && keys.any(|key| !item.resource.tags.contains_key(key))
    };
    let in_answer = |what: &str| format!("no {what} was found in the answer to {}", first.call);
    let has_other_arn = listed.arn.as_ref().zip(item.arn.as_ref()).is_some_and(|(listed, own)| listed != own);
    let lacks_whole = kind.inherits() && !kind.whole_is_named() && item.wholes.is_empty();
    let problems = [
        (first.name.is_some() && item.name.is_none(), in_answer("name")),
        (!first.identity.is_empty() && item.resource.identity.is_empty(), in_answer("identity")),
        (lacks_whole, in_answer("whole")),
        (has_other_arn, "the lookup gives another ARN than the listing".into()),
        (lacks_tag_of(&listed.tags), "the lookup misses tags that the listing shows".into()),
        (
            item.resource.tags.is_empty()
                && !kind.inherits()
                && lacks_tag_of(&indexed_tags(reader, listed, item).await),
            "the lookup misses tags that the tagging API shows".into(),
        ),
    ];
    trial.reach(TrialResult::Works);
    for (_, problem) in problems.into_iter().filter(|(is_so, _)| *is_so) {
        trial.note(TrialResult::Misreads, problem);
    }
}

/// Looks up a name that is like a real one and is nobody's, as a create does. AWS may refuse it for many good reasons.
pub async fn try_absent(reader: &impl Reader, real: &Listed, item: &Item, trial: &mut Trial) {
    let ResourceName { kind, given, within, place, .. } = &real.named;
    let Some(made_up) = made_up(given) else { return };
    let named = ResourceName::parse(kind, &made_up, within.as_deref(), place.clone());
    if !named.understood || named.name == real.named.name {
        return;
    }
    match look(reader, &named).await {
        (Some(LookupResult::Found(other)), _) if item.name.is_some() && other.name == item.name => {
            trial.note(TrialResult::Misreads, "the lookup of a made-up name finds a real resource".into());
        }
        (Some(LookupResult::Found(_) | LookupResult::Absent), _) => {}
        (_, failed) => {
            for it in failed.iter().filter(|it| it.says_absent()) {
                trial.note(TrialResult::Misreads, format!("{}, which is not known to mean absent", it.words()));
            }
        }
    }
}

async fn look(reader: &impl Reader, named: &ResourceName) -> (Option<LookupResult>, Vec<FailedRead>) {
    let witness = Witness::new(reader);
    let result = witness.lookups().look(&[named], EVERYTHING).await.pop();
    (result, witness.failed_reads())
}

/// A second opinion. The tagging API lags, and lacks some types, so only a tag that it does show counts.
async fn indexed_tags(reader: &impl Reader, listed: &Listed, item: &Item) -> Tags {
    let Some(arn) = listed.arn.as_ref().or(item.arn.as_ref()) else { return Tags::new() };
    let named = ResourceName::parse(embedded::kind("", &COMMON.any_arn), arn, None, listed.named.place.clone());
    match look(reader, &named).await {
        (Some(LookupResult::Found(indexed)), _) => Tags::clone(&indexed.resource.tags),
        _ => Tags::new(),
    }
}

/// Changes each digit and letter at the end of a name to the next of its sort, so that an id keeps its form.
fn made_up(real: &str) -> Option<String> {
    let next = |letter: char| {
        let sorts = ["01234567890", "abcdefa", "ghijklmnopqrstuvwxyzg", "ABCDEFA", "GHIJKLMNOPQRSTUVWXYZG"];
        sorts.iter().find_map(|sort| sort.chars().skip_while(|it| *it != letter).nth(1))
    };
    let mut letters: Vec<char> = real.chars().collect();
    let last_step = letters.iter_mut().rev().take_while(|letter| !matches!(letter, '/' | ':'));
    let changed = last_step.filter_map(|letter| next(*letter).map(|next| *letter = next)).take(LEAST_LETTERS).count();
    (changed == LEAST_LETTERS).then(|| letters.into_iter().collect())
}
