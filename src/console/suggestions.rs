//! Reads the log for `rules suggest` and the report: once, parsing few of its lines, and keeping a bounded sample.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::records;
use crate::action::review::REJECTED;
use crate::action::{ActionId, Case, Line, State};
use crate::catalog::{self, Classes};
use crate::facts::{Creation, Fact, Facts, ShownCall, Target};
use crate::gateway::{Access, AccessError};
use crate::recipes;
use crate::rules::{Fate, LoadError, Past, PastCall, Question, RecordedBy, RuleSet, Sample, Suggestions, Verdict};
use crate::store::{Cursor, Page};
use crate::users::Name;
use crate::wire::Call;

/// Whose approvals count, and from when. Rejections count however old they are.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Period {
    pub agent: Option<Name>,
    pub since: Option<Timestamp>,
}

/// Takes all of the log's pages, oldest first.
#[derive(Default)]
pub struct Reading {
    period: Period,
    /// The actions that were held or approved, and have not ended. Each agent's share of the store bounds them.
    open: HashMap<ActionId, Record>,
    sample: Sample<Record>,
    rejected: Vec<Record>,
    rejected_bytes: usize,
    often_rejected: BTreeSet<String>,
    rules_digest: Option<String>,
    /// As written and as parsed. All the lines of a commit have the same.
    commit_time: (Vec<u8>, Timestamp),
}

struct Record {
    id: ActionId,
    time: Timestamp,
    answered: Timestamp,
    /// The line with its card, or else its first. That is parsed only if it stays in the sample.
    line: Vec<u8>,
    /// `None` where the line says it all.
    fate: Option<Fate>,
}

/// One call of a record. A rejected plan has several.
struct Recalled {
    id: ActionId,
    time: Timestamp,
    answered: Timestamp,
    case: Arc<Case>,
    call: Call,
    /// In place of the case's.
    judged_by: Option<(Classes, Facts)>,
    fate: Fate,
    weight: u64,
}

/// Past this many, each further rejection bars its whole operation.
const MAX_REJECTED: usize = 2000;
const MAX_REJECTED_BYTES: usize = 32 << 20;

static OPERATION: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#"","operation":""#));
static AGENT: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""agent":""#));

/// With the rules in force.
pub fn of(access: &Access, period: Period) -> Result<Suggestions, AccessError> {
    let mut reading = Reading::new(period);
    records::follow(&access.log(), &mut Cursor(0), |page| reading.add(page))?;
    reading.suggestions(&access.rules()).map_err(|error| AccessError::Rules(error.to_string()))
}

impl Reading {
    pub fn new(period: Period) -> Self {
        Self { period, ..Self::default() }
    }

    pub fn add(&mut self, page: &Page) {
        for text in page.lines().filter(|text| !Line::is_plain_read(text)) {
            let (time, rest) = records::split(text);
            match records::action_in(rest) {
                Some((id, _)) if self.open.contains_key(&id) => self.follow(id, text),
                Some((id, rest)) => self.begin(id, text, time, rest),
                None => self.event(text),
            };
        }
    }

    pub fn suggestions(mut self, rules: &RuleSet) -> Result<Suggestions, LoadError> {
        let mut open = Vec::from_iter(std::mem::take(&mut self.open).into_values());
        open.sort_by_key(|record| record.id);
        open.into_iter().for_each(|record| self.keep(record));
        let records = self.sample.items().chain(self.rejected.into_iter().map(|record| (record, 1)));
        let recalled = Vec::from_iter(records.flat_map(|(record, weight)| record.calls(weight)));
        let calls = recalled.iter().map(Recalled::as_past).collect();
        let (often_rejected, rules_digest) = (self.often_rejected, self.rules_digest);
        Suggestions::of(Past { calls, recorded_by: RecordedBy::Gateway, often_rejected, rules_digest }, rules)
    }

    /// Most lines come here, and are told apart by how they start.
    fn begin(&mut self, id: ActionId, text: &[u8], time: &[u8], after_id: &[u8]) -> Option<()> {
        let state = after_id.strip_prefix(br#"","state":""#)?;
        let (state, rest) = state.split_at_checked(memchr::memchr(b'"', state)?)?;
        let (agent, whose_call) = names(rest.strip_prefix(br#"","via":["PROPOSED""#)?)?;
        if self.period.agent.as_ref().is_some_and(|wanted| wanted.as_bytes() != agent) {
            return None;
        }
        if self.commit_time.0 != time {
            self.commit_time = (time.to_vec(), str::from_utf8(time).ok()?.parse().ok()?);
        }
        let time = self.commit_time.1;
        let record = |fate| Record { id, time, answered: time, line: text.to_vec(), fate };
        if state == b"HELD_FOR_REVIEW" {
            self.open.insert(id, record(Some(Fate::Unanswered)));
        } else if state == b"AUTHORIZED" {
            // It has the approval of a call that AWS refused, which a person may yet take back.
            self.open.insert(id, record(Some(Fate::Continued)));
        } else if self.period.since.is_none_or(|since| time >= since) {
            self.sample.offer(whose_call, text.len(), || record(None));
        }
        Some(())
    }

    fn follow(&mut self, id: ActionId, text: &[u8]) -> Option<()> {
        let (line, record) = (serde_json::from_slice::<Line>(text).ok()?, self.open.get_mut(&id)?);
        let (state, is_by_person) = (line.state?, line.note.operator.is_some());
        let is_rejection = is_by_person && line.note.reason.as_ref().is_some_and(|why| why.starts_with(REJECTED));
        match state {
            State::Rejected | State::Blocked if is_rejection => record.fate = Some(Fate::Rejected),
            // A new card takes the place of the old one, and of its approval.
            State::HeldForReview if serde_json::from_slice::<Case>(text).is_ok() => {
                (record.line, record.fate) = (text.to_vec(), Some(Fate::Unanswered));
            }
            State::Authorized if is_by_person => (record.fate, record.answered) = (Some(Fate::Approved), line.time),
            State::Executing if record.fate == Some(Fate::Unanswered) => record.fate = Some(released_by(&line)),
            _ => {}
        }
        state.is_final().then(|| self.open.remove(&id))?.map(|record| self.keep(record))
    }

    fn event(&mut self, text: &[u8]) -> Option<()> {
        #[derive(Deserialize)]
        struct Event {
            time: Timestamp,
            granted: Option<Granted>,
            rules_digest: Option<String>,
        }
        #[derive(Deserialize)]
        struct Granted {
            from: ActionId,
        }
        let name = records::split(text).1.strip_prefix(br#""event":""#)?;
        [&b"grant-given"[..], b"rules-loaded"].iter().find(|wanted| name.starts_with(wanted))?;
        let Event { time, granted, rules_digest } = serde_json::from_slice(text).ok()?;
        self.rules_digest = rules_digest.or(self.rules_digest.take());
        // A grant is one decision, about the call on its card.
        let record = self.open.get_mut(&granted?.from)?;
        (record.fate, record.answered) = (Some(Fate::Approved), time);
        Some(())
    }

    fn keep(&mut self, record: Record) {
        if record.fate != Some(Fate::Rejected) {
            if self.period.since.is_none_or(|since| record.time >= since) {
                let whose_call = names(records::split(&record.line).1).map(|(_, whose_call)| whose_call);
                // No number of holds that nobody answered may thin out the approvals.
                let fate: &[u8] = if record.fate == Some(Fate::Approved) { b"approved " } else { b"held " };
                let group = [fate, whose_call.unwrap_or_default()].concat();
                self.sample.offer(&group, record.line.len(), || record);
            }
        } else if self.rejected.len() < MAX_REJECTED && self.rejected_bytes < MAX_REJECTED_BYTES {
            self.rejected_bytes += record.line.len();
            self.rejected.push(record);
        } else {
            self.often_rejected.extend(record.calls(1).iter().map(|it| it.call.op.id().to_owned()));
        }
    }
}

/// The agent, and the text from there to the end of the operation. Both come before anything that an agent wrote.
fn names(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let line = line.get(AGENT.find(line)? + AGENT.needle().len()..)?;
    let agent = OPERATION.find(line)?;
    let operation = agent + OPERATION.needle().len();
    Some((line.get(..agent)?, line.get(..operation + memchr::memchr(b'"', line.get(operation..)?)?)?))
}

fn released_by(Line { note, .. }: &Line) -> Fate {
    match (note.plan, note.grant, note.continues) {
        (Some(_), ..) => Fate::Planned,
        (_, Some(_), _) => Fate::Granted,
        (.., Some(_)) => Fate::Continued,
        _ => Fate::Permitted,
    }
}

impl Record {
    fn calls(&self, weight: u64) -> Vec<Recalled> {
        let case = serde_json::from_slice::<Case>(&self.line).ok().filter(|case| !case.is_by_operator());
        let Some((fate, case)) = case.and_then(|case| Some((self.fate(&case)?, Arc::new(case)))) else {
            return Vec::new();
        };
        let Self { id, time, answered, .. } = *self;
        let recalled =
            |(call, judged_by)| Recalled { id, time, answered, case: case.clone(), call, judged_by, fate, weight };
        if case.is_plan() && fate == Fate::Rejected {
            let planned = case.steps().iter().flat_map(|step| &step.calls);
            return planned.filter_map(|shown| planned_call(&case, shown)).map(recalled).collect();
        }
        let plan = || catalog::operation(&case.operation).map(|op| Call::new(op, &case.region, Default::default()));
        let call = if case.is_plan() { plan() } else { case.call() };
        Vec::from_iter(call.map(|call| recalled((call, None))))
    }

    fn fate(&self, case: &Case) -> Option<Fate> {
        if self.fate.is_some() {
            return self.fate;
        }
        let line: Line = serde_json::from_slice(&self.line).ok()?;
        Some(match line.state? {
            _ if case.decision.verdict == Verdict::Permit => Fate::Permitted,
            State::Blocked => Fate::Denied,
            _ => released_by(&line),
        })
    }
}

/// A plan's card lists the targets that exist. The others are for its agent to make.
fn planned_call(plan: &Case, shown: &ShownCall) -> Option<(Call, Option<(Classes, Facts)>)> {
    let call = Call::new(catalog::operation(&shown.operation)?, &shown.region, shown.params.clone());
    let mut facts = Facts { has_creators: true, ..recipes::targets(&call, &plan.account) };
    for target in &mut facts.targets {
        let found = plan.targets().iter().find(|it| (&it.kind, &it.name) == (&target.kind, &target.name));
        let created = Some(Creation { by: plan.agent.clone(), ..Creation::default() }.into());
        *target = match found {
            Some(found) => Target { role: target.role, ..found.clone() },
            // What is not known may be anything, as the tags of an object's bucket are.
            None if !recipes::may_make(call.op) => target.clone(),
            None => Target { fact: Fact::Absent, created, ..target.clone() },
        };
    }
    let classes = call.op.classes(&call.params);
    Some((call, Some((classes, facts))))
}

impl Recalled {
    fn as_past(&self) -> PastCall<'_> {
        let Self { id, time, answered, case, call, judged_by, fate, weight } = self;
        let mut question = case.question(call);
        if let Some((classes, facts)) = judged_by {
            question = Question { classes: *classes, facts: Some(facts), ..question };
        }
        PastCall {
            id: id.as_str(),
            time: *time,
            answered: *answered,
            question,
            is_outline: judged_by.is_some(),
            decision: Some(&case.decision),
            fate: *fate,
            weight: *weight,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::action::Ids;

    /// The lines of one upload. Without an `answer`, a grant released it.
    fn upload(ids: &Ids, second: i64, key: &str, answer: Option<&str>) -> Vec<Value> {
        let (time, operation) = (Timestamp::from_second(second).unwrap(), "s3:PutObject");
        let target =
            json!({ "type": "s3:object", "name": format!("art/{key}"), "role": "subject", "fact": { "found": {} } });
        let (action, state) = (ids.next(time), if answer.is_some() { "HELD_FOR_REVIEW" } else { "EXECUTING" });
        let first = json!({
            "node": "n", "seq": 1, "time": time, "action": action, "state": state, "via": ["PROPOSED"], "agent": "a",
            "operation": operation, "account": "1", "principal": "p", "region": "us-east-1", "classes": ["write"],
            "params": { "Bucket": "art", "Key": key }, "facts": { "targets": [target] },
            "decision": { "verdict": "hold", "grantable": true }, "rules_digest": "", "catalog": "", "grant": action,
        });
        let later = |state| json!({ "node": "n", "seq": 2, "time": time, "action": action, "state": state, "operator": "o", "reason": REJECTED });
        [first].into_iter().chain(answer.into_iter().chain(["SUCCEEDED"]).map(later)).collect()
    }

    fn drafted(others: impl Iterator<Item = (String, Option<&'static str>)>) -> String {
        let (ids, mut reading) = (Ids::new().unwrap(), Reading::default());
        let approved = (0..3).map(|n| (format!("builds/{n}"), Some("AUTHORIZED")));
        for ((key, answer), second) in approved.chain(others).zip(0..) {
            let lines = String::from_iter(upload(&ids, second, &key, answer).iter().map(|line| format!("{line}\n")));
            reading.add(&Page { lines: lines.into(), next: Cursor(0) });
            assert!(reading.open.is_empty() && reading.rejected.len() <= MAX_REJECTED);
        }
        reading.suggestions(&RuleSet::built_in().unwrap()).unwrap().cedar
    }

    #[test]
    fn a_flood_under_a_grant_hides_no_approval_and_is_counted_by_its_sample() {
        let cedar = drafted((0..5000).map(|n| (format!("builds/x/{n}"), None)));
        assert!(cedar.contains("It would have saved 3 decisions"), "{cedar}");
        assert!(cedar.contains("- about 5000 calls that a grant released"), "{cedar}");
    }

    #[test]
    fn a_flood_of_holds_that_lapse_hides_no_approval() {
        let cedar = drafted((0..9000).map(|n| (format!("other/{n}"), Some("EXPIRED"))));
        assert!(cedar.contains("It would have saved 3 decisions"), "{cedar}");
    }

    #[test]
    fn a_rejection_that_there_is_no_room_for_bars_its_operation() {
        let rejected = |count| drafted((0..count).map(|n| (format!("other/{n}"), Some("REJECTED"))));
        assert!(rejected(3).contains("art/builds/*"));
        assert!(rejected(MAX_REJECTED + 1).contains("Nothing to suggest"));
    }
}
