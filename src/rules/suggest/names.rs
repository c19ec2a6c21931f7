//! What the names in some calls have in common.

use std::collections::BTreeMap;

use super::cedar::Clause;
use super::forms::FORMS;
use super::past::{HABIT, PastCall};
use crate::rules::grant::text::{literal, starts_with};

const DELIMITERS: [char; 5] = ['/', '-', '_', '.', ':'];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    Prefix(String),
    Exact(String),
}

impl Name {
    pub fn clause(names: &[Self]) -> Clause {
        let (mut exact, mut prefixes) = (Vec::new(), Vec::new());
        for name in names {
            match name {
                Self::Exact(name) => exact.push(name.clone()),
                Self::Prefix(it) => prefixes.push(Clause::Test(format!("resource.name like {}", starts_with(it)))),
            }
        }
        prefixes.extend((!exact.is_empty()).then(|| Clause::one_of("resource.name", &exact)));
        if prefixes.is_empty() { Clause::all([]) } else { Clause::any(prefixes) }
    }

    pub fn words(&self) -> String {
        match self {
            Self::Exact(name) => literal(name),
            Self::Prefix(prefix) => starts_with(prefix),
        }
    }
}

/// The names that a call acts on, sorted.
pub fn of<'a>(call: &PastCall<'a>) -> Vec<&'a str> {
    let mut names = Vec::from_iter(call.subjects().map(|target| target.name.as_str()));
    names.sort_unstable();
    names.dedup();
    names
}

/// The whole words that all of `names` start with, if somebody chose them.
pub fn shared_prefix(names: &[&str]) -> Option<String> {
    let prefix = stem(names);
    let is_telling = |prefix: &str| prefix.chars().filter(|letter| letter.is_alphanumeric()).count() >= 2;
    if !is_telling(prefix) || names.iter().any(|name| FORMS.reference.is_match(name)) {
        return None;
    }
    let undated = FORMS.dated.cut_from(prefix);
    Some(if undated.len() < prefix.len() && is_telling(&undated) { undated + "/" } else { prefix.to_owned() })
}

/// Offers each place in the names where new ones keep turning up, with the calls below it, the widest first. Those of
/// a place that is declined are offered again in smaller sets. Calls are in order of time, and returned if none took them.
pub fn offer_prefixes<'p, 'a>(
    calls: &[&'p PastCall<'a>],
    mut take: impl FnMut(String, &[&'p PastCall<'a>]) -> bool,
) -> Vec<&'p PastCall<'a>> {
    let named = calls.iter().enumerate().map(|(order, call)| (order, *call, of(call)));
    let (mut places, mut left) = (vec![Vec::from_iter(named)], Vec::new());
    while let Some(below) = places.pop() {
        let names = Vec::from_iter(below.iter().flat_map(|(_, _, names)| names.iter().copied()));
        let shared = stem(&names).len();
        // A call whose names end or part here has no next word, and goes by all of them.
        let mut branches = BTreeMap::<Result<&str, Vec<&str>>, Vec<usize>>::new();
        for (position, (_, _, names)) in below.iter().enumerate() {
            let next = stem(names).get(shared..).filter(|rest| !rest.is_empty()).map(first_word);
            branches.entry(next.ok_or_else(|| names.clone())).or_default().push(position);
        }
        let calls = Vec::from_iter(below.iter().map(|(_, call, _)| *call));
        let is_open = is_open(&branches, below.len());
        if is_open && shared_prefix(&names).is_some_and(|prefix| take(prefix, &calls)) {
            continue;
        }
        for (next, positions) in branches {
            let branch = Vec::from_iter(positions.iter().filter_map(|at| below.get(*at)).cloned());
            if next.is_ok() && (HABIT..below.len()).contains(&branch.len()) {
                places.push(branch);
            } else {
                left.extend(branch);
            }
        }
    }
    left.sort_by_key(|(order, ..)| *order);
    left.into_iter().map(|(_, call, _)| call).collect()
}

/// Whether what has these positions among `count` was there from early on until late.
pub fn lasts(positions: &[usize], count: usize) -> bool {
    let ends = positions.first().zip(positions.last());
    positions.len() >= HABIT && ends.is_some_and(|(first, last)| 3 * first < count && 3 * (last + 1) > 2 * count)
}

/// Whether most calls go to branches that come and go, as `build-17/` does and `builds/` does not.
fn is_open(branches: &BTreeMap<Result<&str, Vec<&str>>, Vec<usize>>, count: usize) -> bool {
    let has_digit = |word: &&str| word.contains(|letter: char| letter.is_ascii_digit());
    let (mut passing, mut numbered, mut calls) = (0, 0, 0);
    for (next, positions) in branches {
        let is_numbered = next.as_ref().map_or_else(|names| names.len() > 1, has_digit);
        if !lasts(positions, count) && (is_numbered || positions.len() < HABIT) {
            (passing, numbered, calls) = (passing + 1, numbered + usize::from(is_numbered), calls + positions.len());
        }
    }
    (passing >= HABIT || numbered >= 2) && calls >= HABIT && 2 * calls >= count
}

/// The whole words that all of them start with.
fn stem<'a>(names: &[&'a str]) -> &'a str {
    let (first, mut end) = (names.first().copied().unwrap_or_default(), 0);
    let word_at = |name: &'a str, at: usize| name.get(at..).map(first_word).filter(|word| !word.is_empty());
    while let Some(word) = word_at(first, end).filter(|word| names.iter().all(|name| word_at(name, end) == Some(word)))
    {
        end += word.len();
    }
    first.get(..end).unwrap_or_default()
}

/// With its delimiter. `build17` is two words.
fn first_word(text: &str) -> &str {
    let word = text.split_inclusive(DELIMITERS).next().unwrap_or(text);
    let bare = word.trim_end_matches(DELIMITERS);
    let letters = bare.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let is_counted = (4..bare.len()).contains(&letters.len()) && letters.chars().all(char::is_alphabetic);
    if is_counted { letters } else { word }
}
