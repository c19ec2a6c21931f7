//! `countersign rules replay`: what draft rules would have said about calls already made.

use std::collections::HashMap;
use std::io::{self, BufRead, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::cloudtrail::{self, Event};
use super::common::say;
use super::source::LogSource;
use super::spool::Spool;
use crate::action::{ActionId, Case, State};
use crate::evidence::files;
use crate::facts::Role;
use crate::recipes::{self, Review};
use crate::rules::{self, Decision, Question, RecordedBy, Verdict};
use crate::store::Folder;
use crate::text::{counted, visible};

#[derive(Args)]
pub struct Replay {
    /// The rules to try: a Cedar file, or a folder of them [default: the built-in set]
    #[arg(value_name = "FILE|DIR")]
    rules: Option<PathBuf>,
    /// Read the calls from this archive, or file from `log export` [default: the gateway's own log]
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Read the calls from these CloudTrail files (.json or .json.gz), or folders of them
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with = "log")]
    cloudtrail: Vec<PathBuf>,
    /// Only CloudTrail calls by an identity whose ARN contains this text
    #[arg(long, value_name = "TEXT", requires = "cloudtrail")]
    principal: Option<String>,
    /// Judge the CloudTrail calls as if this agent had made them [default: agent]
    #[arg(long, value_name = "NAME", requires = "cloudtrail")]
    agent: Option<String>,
    /// Only calls since this time, or since this long ago: 2026-01-31T09:00:00Z, 15m, 2d
    #[arg(long, value_name = "TIME", value_parser = super::tail::moment)]
    since: Option<Timestamp>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Replayed {
    calls: u64,
    changed: Spool<ReplayedCall>,
    cannot_evaluate: Spool<ReplayedCall>,
}

#[derive(Serialize, Deserialize)]
struct ReplayedCall {
    time: Timestamp,
    /// The action's id, or CloudTrail's event id.
    id: String,
    agent: String,
    operation: String,
    targets: Vec<String>,
    was: Verdict,
    now: Option<Verdict>,
    rules: Vec<String>,
    reason: String,
}

struct Replaying<'a> {
    replay: rules::Replay<'a>,
    since: Option<Timestamp>,
    report: Replayed,
    /// The actions that have more lines to come, each with its draft decision and whether it has been sent.
    open: HashMap<ActionId, (Option<Decision>, bool)>,
}

impl Replay {
    pub async fn run(self, folder: impl Fn() -> Result<Folder>) -> Result<()> {
        let rules = super::common::load_rules(self.rules.as_deref())?;
        let replay = rules::Replay::new(&rules);
        let mut run = Replaying { replay, since: self.since, report: Replayed::default(), open: HashMap::new() };
        if !self.cloudtrail.is_empty() {
            let events = cloudtrail::direct_calls(&self.cloudtrail, self.principal.as_deref(), self.since)?;
            events.iter().try_for_each(|event| run.event(event, self.agent.as_deref().unwrap_or("agent")))?;
        } else if let Some(file) = &self.log {
            run.file(file).with_context(|| file.display().to_string())?;
        } else {
            let source = LogSource::new(&folder()?)?;
            source.each_page(self.since, |page| page.lines().try_for_each(|line| run.line(line))).await?;
        }
        if self.json { run.report.print_json() } else { run.report.print() }
    }
}

impl Replaying<'_> {
    fn file(&mut self, file: &Path) -> Result<()> {
        for (line, number) in files::open(file)?.lines().zip(1_u64..) {
            let line = line?;
            let line = line.trim_start_matches('\u{feff}').trim();
            if !line.is_empty() {
                self.line(line.as_bytes()).with_context(|| format!("line {number} is not from `log export`"))?;
            }
        }
        Ok(())
    }

    fn line(&mut self, text: &[u8]) -> Result<()> {
        /// A whole `Line` takes twice as long to parse.
        #[derive(Deserialize)]
        struct Outline {
            time: Timestamp,
            action: Option<ActionId>,
            state: Option<State>,
            #[serde(default)]
            via: Vec<State>,
            #[serde(default)]
            plain_read: bool,
            decision: Option<IgnoredAny>,
        }
        let line: Outline = serde_json::from_slice(text)?;
        let (Some(id), Some(state)) = (line.action, line.state) else { return Ok(()) };
        let (decision, mut sent) = match self.open.remove(&id) {
            Some(open) => open,
            None if self.since.is_some_and(|since| line.time < since) => return Ok(()),
            None if line.decision.is_none() => return Ok(()),
            None => (self.case(&serde_json::from_slice(text)?, id, line.time)?, false),
        };
        if let Some(decision) = &decision {
            if !sent && (state == State::Executing || line.via.contains(&State::Executing)) {
                self.replay.released(decision, line.time);
                sent = true;
            }
            if state == State::Succeeded || line.plain_read {
                self.replay.succeeded(decision, line.time);
            }
        }
        if !state.is_final() && !line.plain_read {
            self.open.insert(id, (decision, sent));
        }
        Ok(())
    }

    fn case(&mut self, case: &Case, id: ActionId, time: Timestamp) -> Result<Option<Decision>> {
        // The rules decide a plan's calls, each of which has its own record.
        if case.is_plan() {
            return Ok(None);
        }
        let row = ReplayedCall::new(time, id.to_string(), &case.agent, &case.operation, case.decision.verdict);
        let Some(call) = case.call() else { return self.unknown_operation(row) };
        // Even where nothing was looked up, the call names its targets.
        let named = case.facts.is_none().then(|| recipes::targets(&call, &case.account));
        self.decide(
            row,
            &Question { facts: case.facts.as_ref().or(named.as_ref()), ..case.question(&call) },
            RecordedBy::Gateway,
        )
    }

    /// A trail has no verdicts, so each call counts as permitted, even if AWS refused it.
    fn event(&mut self, event: &Event, agent: &str) -> Result<()> {
        let (time, account) = (event.event_time, event.account());
        let row = |operation: &str| ReplayedCall::new(time, event.id.clone(), agent, operation, Verdict::Permit);
        let Some(call) = event.call() else {
            return self.unknown_operation(row(&format!("{} {}", event.event_source, event.event_name))).map(drop);
        };
        // Where a reviewed recipe finds no subject, CloudTrail left it out.
        let named = recipes::targets(&call, account);
        let facts = (!named.guessed || recipes::coverage(call.op).targets > Review::Derived).then_some(&named);
        let question = event.question(agent, &call, facts);
        if let Some(decision) = self.decide(row(call.op.id()), &question, RecordedBy::CloudTrail)? {
            self.replay.released(&decision, time);
            if event.error_code.is_none() {
                self.replay.succeeded(&decision, time);
            }
        }
        Ok(())
    }

    fn decide(
        &mut self,
        mut row: ReplayedCall,
        question: &Question,
        recorded_by: RecordedBy,
    ) -> Result<Option<Decision>> {
        self.report.calls += 1;
        let targets = question.facts.iter().flat_map(|facts| &facts.targets);
        row.targets = targets.filter(|it| it.role == Role::Subject).map(|target| target.name.clone()).collect();
        match self.replay.decide(question, recorded_by, row.time) {
            Ok(decision) => {
                if decision.verdict != row.was {
                    let (rules, reason) = (decision.rules.clone(), decision.reason.clone());
                    self.report.changed.push(&ReplayedCall { now: Some(decision.verdict), rules, reason, ..row })?;
                }
                Ok(Some(decision))
            }
            Err(error) => {
                self.report.cannot_evaluate.push(&ReplayedCall {
                    reason: error.to_string(),
                    rules: vec![error.rule],
                    ..row
                })?;
                Ok(None)
            }
        }
    }

    fn unknown_operation(&mut self, row: ReplayedCall) -> Result<Option<Decision>> {
        self.report.calls += 1;
        self.report
            .cannot_evaluate
            .push(&ReplayedCall { reason: "the catalog has no such operation".to_owned(), ..row })?;
        Ok(None)
    }
}

impl ReplayedCall {
    fn new(time: Timestamp, id: String, agent: &str, operation: &str, was: Verdict) -> Self {
        let (agent, operation) = (agent.to_owned(), operation.to_owned());
        Self {
            time,
            id,
            agent,
            operation,
            was,
            now: None,
            targets: Vec::new(),
            rules: Vec::new(),
            reason: String::new(),
        }
    }
}

impl Replayed {
    fn print_json(&self) -> Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        serde_json::to_writer_pretty(&mut out, self).map_err(io::Error::from)?;
        Ok(writeln!(out).and_then(|()| out.flush())?)
    }

    fn print(&self) -> Result<()> {
        for row in self.changed.items()?.chain(self.cannot_evaluate.items()?) {
            let ReplayedCall { time, id, agent, operation, targets, was, now, rules, reason } = row?;
            let targets = match targets.as_slice() {
                [] => String::new(),
                [only] => format!(" {only}"),
                [first, rest @ ..] => format!(" {first} and {} more", rest.len()),
            };
            let change = format!("{} -> {}", was.name(), now.map_or("?", Verdict::name));
            let why = if reason.is_empty() { format!("By {}.", rules.join(", ")) } else { reason };
            say(visible(&format!("{change:<14}  {time:.0}  {id}  {agent}  {operation}{targets}  {why}")))?;
        }
        let (calls, changed, open) = (self.calls, self.changed.len(), self.cannot_evaluate.len());
        say(format_args!("{} replayed: {changed} would change, {open} cannot be evaluated.", counted(calls, "call")))
    }
}
