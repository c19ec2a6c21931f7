//! What a comparison found, as a file of test cases whose comments say it in plain English.

use std::fmt;

use super::pair::Both;
use super::witness::Loosening;
use crate::rules::decision::{Decision, Verdict};
use crate::rules::demand::Demand;
use crate::rules::language::rule::PROTECTION;
use crate::text::{counted, visible};

#[derive(Default)]
pub struct Comparison {
    pub(super) loosenings: Vec<Loosening>,
    pub(super) undecided: Vec<Undecided>,
    /// There may be edits with no example.
    pub(super) is_cut: bool,
}

pub(super) struct Undecided {
    pub calls: String,
    pub rules: Vec<String>,
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conclusion {
    Proved,
    Easier,
    Undecided,
}

impl Comparison {
    pub fn conclusion(&self) -> Conclusion {
        match (self.loosenings.as_slice(), self.undecided.as_slice()) {
            ([], []) => Conclusion::Proved,
            ([], _) => Conclusion::Undecided,
            _ => Conclusion::Easier,
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let conclusion = self.conclusion();
        let mark = if conclusion == Conclusion::Easier { "# " } else { "" };
        let line = |text: &str| format!("{mark}{}", visible(text));
        let mut lines = vec![line(&match conclusion {
            Conclusion::Proved => "Proved: the new rules let no call through more easily than the old ones.".to_owned(),
            Conclusion::Undecided => "Cannot decide whether the new rules let a call through more easily.".to_owned(),
            Conclusion::Easier => format!(
                "The new rules let some calls through more easily. {}, for `rules test`, expecting what the old rules do:",
                counted(self.loosenings.len(), "example")
            ),
        })];
        for Loosening { example, decisions, dropped, .. } in &self.loosenings {
            let Both { old, new } = decisions;
            lines.extend([String::new(), line(&format!("{}.", example.name))]);
            lines.push(line(&format!("  The old rules {}", sentence(old, dropped))));
            lines.push(line(&format!("  The new rules {}", sentence(new, dropped))));
            lines.push(example.to_string().trim_end().to_owned());
        }
        let undecided = self.undecided.iter().map(|Undecided { calls, rules, why }| {
            format!("Not decided for {calls}{}: {why}.", by(", because of", rules))
        });
        let cut = self.is_cut.then(|| "There may be more: no further examples were looked for.".to_owned());
        let notes = Vec::from_iter(undecided.chain(cut).map(|note| line(&note)));
        lines.extend((!notes.is_empty() && conclusion == Conclusion::Easier).then(String::new));
        lines.extend(notes);
        f.write_str(&lines.join("\n"))
    }
}

/// What the decision is, with what it says to each of the demands that were dropped.
fn sentence(decision: &Decision, dropped: &[Demand]) -> String {
    let verdict = match decision.verdict {
        Verdict::Deny if decision.rules.is_empty() => return format!("deny it. {}", decision.reason),
        Verdict::Deny => return format!("deny it{}.", by(" by", &decision.rules)),
        Verdict::Permit => "permit it".to_owned(),
        Verdict::Hold if decision.grantable => "hold it for an approval or a grant".to_owned(),
        Verdict::Hold => {
            let typed = if decision.confirm.is_some() { " with a typed name" } else { "" };
            format!("hold it for {}{typed}", counted(decision.approvers, "approval"))
        }
    };
    let findings = decision.findings.iter().map(|found| {
        format!("It has the finding `{}`{}.", found.name, if found.accepted { ", which is accepted" } else { "" })
    });
    let mut details = Vec::from_iter(findings);
    details.dedup();
    let doubted = decision.unchecked.iter().filter(|id| decision.verdict == Verdict::Hold && *id != PROTECTION);
    details.extend(doubted.map(|id| format!("The rule `{id}` may forbid it.")));
    let is_about_verdict = dropped.first().is_some_and(|demand| *demand <= Demand::Person);
    let detail = |demand: &Demand| {
        let either = |met: &str, unmet: &str| Some(if demand.is_met_by(decision) { met } else { unmet }.to_owned());
        match demand {
            Demand::Screening => {
                either("Secrets in the answer are screened.", "Secrets in the answer reach the agent.")
            }
            _ if is_about_verdict => None,
            Demand::GrantFor(class) => {
                either("must", "need not").map(|must| format!("A grant {must} cover the class `{}`.", class.name()))
            }
            Demand::OwnGrant => either("Only a grant over the agent's own things will do.", "Any grant will do."),
            Demand::Wait => either("Approval waits for the lookup.", "Approval does not wait for the lookup."),
            Demand::NoEmergency => either("Nobody can break the glass.", "An operator can break the glass."),
            _ => None,
        }
    };
    details.extend(dropped.iter().filter_map(detail));
    format!("{verdict}{}. {}", by(" by", &decision.rules), details.join(" ")).trim_end().to_owned()
}

fn by(word: &str, rules: &[String]) -> String {
    let ids = Vec::from_iter(rules.iter().map(|id| format!("`{id}`")));
    if ids.is_empty() { String::new() } else { format!("{word} {}", ids.join(", ")) }
}
