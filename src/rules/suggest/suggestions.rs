//! From a history to the text of its drafts.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::cedar::comment;
use super::draft::Draft;
use super::evidence::{self, Evidence};
use super::habit::Habit;
use super::past::{Fate, HABIT, LeftOut, Past, PastCall};
use super::{examples, learn};
use crate::facts::Target;
use crate::rules::decision::Verdict;
use crate::rules::grant::text::literal;
use crate::rules::language::error::LoadError;
use crate::rules::offline::replay::RecordedBy;
use crate::rules::question::Question;
use crate::rules::rule_set::RuleSet;
use crate::text::{and_more, clipped, counted, visible};

/// More are too many to review at once.
const MAX_HABITS: usize = 10;
const MAX_SHOWN: usize = 3;

#[derive(Debug, Serialize, Deserialize)]
pub struct Suggestions {
    pub drafts: usize,
    /// A file of rules to load beside `in_force`. Where there is nothing to suggest, it is a comment that says why.
    pub cedar: String,
    /// Cases for the two together. Empty where there is nothing to suggest.
    pub tests: String,
    /// The text of the rules that the drafts were tried with.
    pub in_force: String,
}

impl Suggestions {
    pub fn of(mut past: Past, rules: &RuleSet) -> Result<Self, LoadError> {
        past.calls.sort_by_key(|call| (call.time, call.id));
        let (past, salt) = (&past, past.rules_digest.as_deref().unwrap_or(rules.digest()));
        let learn::Learnt { habits, mut left_out } = learn::habits(past, rules);
        let mut chosen = Vec::new();
        for habit in habits {
            let is_chosen = chosen.len() < MAX_HABITS && takes_effect(&habit, rules);
            let why = if is_chosen || chosen.len() == MAX_HABITS { LeftOut::NoRoom } else { LeftOut::Rare };
            left_out.extend(habit.calls.iter().map(|call| (call.id, why)));
            chosen.extend(is_chosen.then_some(habit));
        }
        let with = |drafts: &[Draft]| rules.with(&String::from_iter(drafts.iter().map(Draft::text)));
        // Habits that each load may be nested too deeply in one rule.
        let (mut drafts, counting) = loop {
            let drafts = Draft::all(chosen.clone(), salt);
            match with(&drafts) {
                Err(_) if chosen.pop().is_some() => {}
                loaded => break (drafts, loaded?),
            }
        };
        let (evidence, hours) = (evidence::gather(past, &drafts, rules, &counting), evidence::window(past));
        for (draft, evidence) in drafts.iter_mut().zip(&evidence) {
            draft.budget = (evidence.limit(hours), hours);
            let calls = draft.habits.iter().flat_map(|habit| &habit.calls);
            left_out.extend(calls.map(|call| (call.id, LeftOut::HeldByRule)));
        }

        let (together, mut cedar, mut tests) = (with(&drafts)?, heading(past, rules, &evidence, &left_out), Vec::new());
        for (draft, evidence) in drafts.iter().zip(&evidence) {
            cedar += &format!("\n{}{}", about(draft, evidence, past.recorded_by), draft.text());
            tests.extend(examples::of(draft, evidence, past, &together).iter().map(ToString::to_string));
        }
        // Cedar reads these escapes as the characters that they spell.
        let cedar = cedar.lines().map(|line| format!("{}\n", visible(line))).collect();
        Ok(Self { drafts: drafts.len(), cedar, tests: tests.join("\n"), in_force: rules.text.clone() })
    }
}

/// Whether its permit loads, and releases one of its latest calls beside `rules`.
fn takes_effect(habit: &Habit, rules: &RuleSet) -> bool {
    rules.with(&Draft::new(vec![habit.clone()], "trial").permit()).is_ok_and(|together| {
        let mut decisions = habit.calls.iter().rev().take(HABIT).filter_map(|call| call.decided_by(&together));
        decisions.any(|decision| decision.verdict == Verdict::Permit)
    })
}

fn heading(past: &Past, rules: &RuleSet, evidence: &[Evidence], left_out: &BTreeMap<&str, LeftOut>) -> String {
    let is_trail = matches!(past.recorded_by, RecordedBy::CloudTrail);
    let saved = BTreeSet::from_iter(evidence.iter().flat_map(Evidence::saved).map(|call| call.id));
    let mut reasons = BTreeMap::<_, Vec<_>>::new();
    for call in past.calls.iter().filter(|call| call.fate == Fate::Approved) {
        let why = (!saved.contains(call.id)).then(|| left_out.get(call.id).copied().unwrap_or(LeftOut::Rare));
        // A trail is mostly reads, which nobody would have been asked about.
        if !(is_trail && why == Some(LeftOut::PermittedNow)) {
            reasons.entry(why).or_default().push(call);
        }
    }
    let all = Vec::from_iter(reasons.values().flatten().copied());
    let (total, none) = match is_trail {
        true => (amount(&all, "call") + " that would have been held", "no call that the rules would hold"),
        false => (amount(&all, "approval"), "no approval"),
    };
    let mut paragraphs = vec![match reasons.remove(&None) {
        _ if all.is_empty() => format!("Nothing to suggest: this history has {none}."),
        None => format!("Nothing to suggest from {total}. A habit takes alike ones on at least {HABIT} occasions."),
        Some(saved) => format!(
            "Drafts from `countersign rules suggest`, to load beside the rules in force once you have read them. Of \
             {total}, they would have saved {}.",
            amount(&saved, "decision")
        ),
    }];
    paragraphs.extend((!reasons.is_empty()).then(|| "Left to a person:".to_owned()));
    paragraphs.extend(
        reasons
            .iter()
            .filter_map(|(why, calls)| Some(format!("- {} {}", amount(calls, "call"), why.as_ref()?.words()))),
    );
    if !evidence.is_empty() {
        paragraphs.push(
            "No draft permits a call in production, one with a finding, or a parameter that was never given. Each \
             has a budget. Past that, its calls are held, and no grant releases them."
                .to_owned(),
        );
    }
    if is_trail {
        paragraphs.push(
            "CloudTrail shows what was done, and not that anybody approved of it. It has no tags, no creators and only \
             some parameters. So these figures suppose that nothing was in production, and no draft destroys anything."
                .to_owned(),
        );
    }
    if past.rules_digest.as_ref().is_some_and(|digest| digest != rules.digest()) {
        paragraphs
            .push("The gateway last ran other rules than those that this supposes. `--rules` names them.".to_owned());
    }
    paragraphs.iter().map(|it| comment(it)).collect()
}

fn about(draft: &Draft, evidence: &Evidence, recorded_by: RecordedBy) -> String {
    let Some(first) = draft.habits.first().and_then(|habit| habit.calls.last()) else { return String::new() };
    let Question { agent, account, account_name, .. } = first.question;
    let done = if matches!(recorded_by, RecordedBy::CloudTrail) { "call" } else { "approval" };
    let mut lines = vec![format!("The agent {agent}, in the account {}:", [account_name, account].join(" ").trim())];
    lines.extend(draft.habits.iter().map(|habit| format!("- {}: {}", habit.words(), amount(&habit.calls, done))));
    let ((limit, hours), saved) = (draft.budget, amount(evidence.saved(), "decision"));
    let (window, peak) = (counted(hours, "hour"), evidence.peak(hours));
    lines
        .push(format!("It would have saved {saved}. Its budget is {limit} in {window}, and the most seen was {peak}."));

    let others = evidence.released.iter().filter_map(|(fate, calls)| Some((other_fate(*fate)?, calls)));
    let unknown =
        (!evidence.unknown.is_empty()).then_some(("perhaps, since the record lacks a fact", &evidence.unknown));
    let others = Vec::from_iter(
        others.chain(unknown).map(|(how, calls)| format!("- {} {how}: {}", amount(calls, "call"), shown(calls))),
    );
    lines.push(
        if others.is_empty() { "It would have let nothing else through." } else { "It would also have let through:" }
            .to_owned(),
    );
    lines.extend(others);

    let uses = || draft.habits.iter().flat_map(|habit| &habit.uses);
    let kept = BTreeSet::from_iter(uses().flat_map(|it| &it.params.kept).map(String::as_str));
    let free = BTreeSet::from_iter(uses().flat_map(|it| &it.params.free).map(String::as_str));
    for (names, before, after) in [(kept, "keeps", " within what was seen"), (free, "allows any value of", "")] {
        lines.extend((!names.is_empty()).then(|| format!("It {before} {}{after}.", Vec::from_iter(names).join(", "))));
    }
    let tags = Vec::from_iter(BTreeSet::from_iter(uses().flat_map(|it| &it.tags).map(|(key, _)| literal(key))));
    lines.extend(
        (!tags.is_empty())
            .then(|| format!("Once it is in force, changing the tag {} is a finding.", tags.join(" or "))),
    );
    lines.iter().map(|it| comment(it)).collect()
}

fn other_fate(fate: Fate) -> Option<&'static str> {
    Some(match fate {
        Fate::Approved | Fate::Permitted => return None,
        Fate::Rejected => "that a person REJECTED",
        Fate::Unanswered => "that nobody answered",
        Fate::Denied => "that the gateway refused",
        Fate::Granted => "that a grant released",
        Fate::Planned => "that a plan released",
        Fate::Continued => "that an earlier approval covered",
    })
}

fn amount(calls: &[&PastCall], noun: &str) -> String {
    let total: u64 = calls.iter().map(|call| call.weight).sum();
    format!("{}{}", if calls.iter().any(|call| call.weight > 1) { "about " } else { "" }, counted(total, noun))
}

/// The latest few.
fn shown(calls: &[&PastCall]) -> String {
    let latest = calls.iter().rev().take(MAX_SHOWN).map(|call| {
        let subject = |it: &Target| format!(" {}", and_more(&literal(&clipped(&it.name, 80)), call.subjects().count()));
        format!(
            "{}{} ({})",
            call.question.call.op.id(),
            call.subjects().next().map(subject).unwrap_or_default(),
            call.id
        )
    });
    Vec::from_iter(latest.chain((calls.len() > MAX_SHOWN).then(|| "and so on".to_owned()))).join(", ")
}
