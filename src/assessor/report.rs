//! The assessor's judgments beside what people decided, from the log.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::action::{ActionId, State};
use crate::rules::Verdict;
use crate::rules::judgment::{Judgment, Status};
use crate::text::visible;

/// Fed the log's lines in order.
#[derive(Default)]
pub struct Report {
    open: BTreeMap<ActionId, Assessed>,
    ended: Summary,
}

#[derive(Default, Serialize)]
pub struct Summary {
    flagged: Row,
    cleared: Row,
    no_judgment: Row,
    /// Flagged and approved, or cleared and rejected.
    disagreements: Vec<Disagreement>,
}

#[derive(Default, Serialize)]
struct Row {
    approved: u64,
    rejected: u64,
    /// A rule or a grant released it, and no person looked.
    released_unasked: u64,
    undecided: u64,
}

#[derive(Serialize)]
struct Disagreement {
    action: ActionId,
    operation: String,
    assessor: Verdict,
}

struct Assessed {
    operation: String,
    /// `None` where the model gave no answer.
    recommendation: Option<Verdict>,
    ending: Ending,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Approved,
    Rejected,
    ReleasedUnasked,
    Undecided,
}

#[derive(Deserialize)]
struct Line {
    action: Option<ActionId>,
    operation: Option<String>,
    state: Option<State>,
    operator: Option<String>,
    assessment: Option<Judgment>,
    #[serde(default)]
    plain_read: bool,
}

impl Report {
    pub fn push(&mut self, line: &[u8]) -> Result<(), serde_json::Error> {
        let line: Line = serde_json::from_slice(line)?;
        let Some(id) = line.action else { return Ok(()) };
        if let Some((judgment, operation)) = line.assessment.zip(line.operation) {
            let answered = matches!(judgment.status, Status::Decided | Status::Inconclusive);
            let judged =
                self.open.entry(id).or_insert(Assessed { operation, recommendation: None, ending: Ending::Undecided });
            // What counts is the judgment that stood when a person decided.
            if judged.ending == Ending::Undecided {
                judged.recommendation = answered.then_some(judgment.recommendation);
            }
        }
        if let Some(judged) = self.open.get_mut(&id) {
            judged.ending = match (line.state, line.operator.is_some(), judged.ending) {
                (Some(State::Authorized), true, _) => Ending::Approved,
                (Some(State::Rejected), ..) | (Some(State::Blocked), true, Ending::Approved) => Ending::Rejected,
                (Some(State::Executing), _, Ending::Undecided) => Ending::ReleasedUnasked,
                (.., ending) => ending,
            };
        }
        if (line.plain_read || line.state.is_some_and(State::is_final))
            && let Some(judged) = self.open.remove(&id)
        {
            self.ended.add(id, judged);
        }
        Ok(())
    }

    pub fn summary(mut self) -> Summary {
        self.open.into_iter().for_each(|(action, judged)| self.ended.add(action, judged));
        self.ended.disagreements.sort_by_key(|it| it.action);
        self.ended
    }
}

impl Summary {
    fn add(&mut self, action: ActionId, Assessed { operation, recommendation, ending }: Assessed) {
        let row = match recommendation {
            Some(Verdict::Permit) => &mut self.cleared,
            Some(_) => &mut self.flagged,
            None => &mut self.no_judgment,
        };
        *match ending {
            Ending::Approved => &mut row.approved,
            Ending::Rejected => &mut row.rejected,
            Ending::ReleasedUnasked => &mut row.released_unasked,
            Ending::Undecided => &mut row.undecided,
        } += 1;
        if let (Some(assessor @ Verdict::Hold), Ending::Approved)
        | (Some(assessor @ Verdict::Permit), Ending::Rejected) = (recommendation, ending)
        {
            self.disagreements.push(Disagreement { action, operation, assessor });
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "assessor      approved  rejected  released unasked  undecided")?;
        for (name, row) in [("flagged", &self.flagged), ("cleared", &self.cleared), ("no judgment", &self.no_judgment)]
        {
            let Row { approved, rejected, released_unasked, undecided } = row;
            write!(f, "\n{name:<12}{approved:>10}{rejected:>10}{released_unasked:>18}{undecided:>11}")?;
        }
        let extra = self.flagged.released_unasked + self.no_judgment.released_unasked;
        write!(f, "\n\nEnforcing would have asked a person about {extra} more.")?;
        self.disagreements.iter().try_for_each(|Disagreement { action, operation, assessor }| {
            let how = if *assessor == Verdict::Permit { "cleared, and rejected" } else { "flagged, and approved" };
            write!(f, "\n{action}  {how}  {}", visible(operation))
        })
    }
}
