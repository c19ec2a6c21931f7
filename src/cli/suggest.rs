//! `countersign rules suggest`: drafts of permits, from what people approved again and again.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::{SignedDuration, Timestamp};

use super::client::{Client, NotRunning};
use super::cloudtrail::{self, Event};
use super::common::{load_rules, say};
use super::last_start::LastStart;
use super::source::LogSource;
use crate::clock::{Clock, later};
use crate::console::suggestions::{Period, Reading};
use crate::facts::{Fact, Facts, Resource};
use crate::recipes;
use crate::rules::{Fate, Past, PastCall, RecordedBy, RuleSet, Sample, Suggestions};
use crate::screen::Screen;
use crate::store::Folder;
use crate::users::Name;
use crate::vault::{self, Vault};
use crate::wire::Call;

#[derive(Args)]
pub struct Suggest {
    /// Draft rules only for this agent [default: every agent, or with --cloudtrail the one named agent]
    #[arg(long, value_name = "NAME")]
    agent: Option<Name>,
    /// Count approvals from this time, or from this long ago [default: 7d, or all of CloudTrail's files]
    #[arg(long, value_name = "TIME", value_parser = super::tail::moment)]
    since: Option<Timestamp>,
    /// Draft from these CloudTrail files (.json or .json.gz), or folders of them, in place of the log
    #[arg(long, value_name = "PATH", num_args = 1..)]
    cloudtrail: Vec<PathBuf>,
    /// Only CloudTrail calls by an identity whose ARN contains this text
    #[arg(long, value_name = "TEXT", requires = "cloudtrail")]
    principal: Option<String>,
    /// The rules that the drafts will be added to [default: the gateway's, as it runs or last ran]
    #[arg(long, value_name = "FILE|DIR")]
    rules: Option<PathBuf>,
    /// Also write the drafts, a copy of those rules and a tests.toml to a new or empty folder, for `serve --rules`
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

const MASK: &str = "[secret 0]";
const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);

impl Suggest {
    pub async fn run(self, folder: impl Fn() -> Result<Folder>) -> Result<()> {
        if let Some(out) = self.out.as_ref().filter(|out| out.exists()) {
            let mut entries = fs::read_dir(out).with_context(|| out.display().to_string())?;
            ensure!(entries.next().is_none(), "{} is not empty, and nothing is overwritten", out.display());
        }
        let suggestions = match self.cloudtrail.is_empty() {
            true => self.of_log(&folder()?).await?,
            false => self.of_trail(&self.rules(folder)?)?,
        };
        let advice = match (&self.out, suggestions.drafts) {
            (None, 0) => None,
            (None, _) => Some("With `--out DIR` this also writes a tests.toml, and the rules in force.".to_owned()),
            (Some(out), 0) => Some(format!("Nothing was written to {}.", out.display())),
            (Some(out), _) => {
                write(out, &suggestions).with_context(|| out.display().to_string())?;
                let out = out.display();
                Some(format!(
                    "{out} has these drafts, the rules in force and a tests.toml. Run `countersign rules test {out}`."
                ))
            }
        };
        say(suggestions.cedar.trim_end())?;
        Ok(advice.into_iter().try_for_each(|advice| writeln!(io::stderr(), "{advice}"))?)
    }

    /// `--out` copies them, so to suppose the built-in ones would drop the owner's.
    fn rules(&self, folder: impl Fn() -> Result<Folder>) -> Result<RuleSet> {
        if self.rules.is_some() {
            return load_rules(self.rules.as_deref());
        }
        let last = || load_rules(LastStart::rules(&folder()?)?.as_deref());
        last().context("the gateway's last rules cannot be read, so name some with --rules")
    }

    async fn of_log(&self, folder: &Folder) -> Result<Suggestions> {
        let since = self.since.unwrap_or_else(|| later(Clock::default().now(), -WEEK));
        if self.rules.is_none() {
            let agent = self.agent.iter().map(|agent| ("agent", agent.to_string()));
            let fields = agent.chain([("since", since.to_string())]);
            let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
            match Client::new(folder)?.get(&format!("/rules/suggestions?{query}")).await {
                Err(error) if error.is::<NotRunning>() => {}
                answer => return answer,
            }
        }
        let rules = self.rules(|| Ok(folder.clone()))?;
        let mut reading = Reading::new(Period { agent: self.agent.clone(), since: Some(since) });
        let read = LogSource::new(folder)?.each_page(None, |page| {
            reading.add(page);
            Ok(())
        });
        read.await?;
        Ok(reading.suggestions(&rules)?)
    }

    fn of_trail(&self, rules: &RuleSet) -> Result<Suggestions> {
        let events = cloudtrail::direct_calls(&self.cloudtrail, self.principal.as_deref(), None)?;
        let (mut sample, mut denied) = (Sample::default(), Vec::new());
        for event in &events {
            if event.was_denied() {
                denied.push((event, 1));
            } else if event.error_code.is_none() && self.since.is_none_or(|since| event.event_time >= since) {
                sample.offer(format!("{} {}", event.event_source, event.event_name).as_bytes(), 0, || event);
            }
        }
        // A trail has secrets in clear that the gateway's log would mask.
        let screen = Screen::new(&Vault::new(&vault::random()?))?;
        let read = sample.items().chain(denied).filter_map(|(event, weight)| {
            let mut call = event.call()?;
            call.params = screen.mask_call(&call, |_| MASK.to_owned()).params.parse().ok()?;
            Some((event, supposed_facts(event, &call), call, weight))
        });
        let (read, agent) = (Vec::from_iter(read), self.agent.as_deref().unwrap_or("agent"));
        let calls = read.iter().map(|(event, facts, call, weight)| PastCall {
            id: &event.id,
            time: event.event_time,
            answered: event.event_time,
            question: event.question(agent, call, Some(facts)),
            is_outline: true,
            decision: None,
            fate: if event.was_denied() { Fate::Rejected } else { Fate::Approved },
            weight: *weight,
        });
        let (calls, recorded_by) = (calls.collect(), RecordedBy::CloudTrail);
        Ok(Suggestions::of(Past { calls, recorded_by, often_rejected: BTreeSet::new(), rules_digest: None }, rules)?)
    }
}

/// Each target is taken to be there, with no tags and no known creator.
fn supposed_facts(event: &Event, call: &Call) -> Facts {
    let mut facts = Facts { has_creators: true, ..recipes::targets(call, event.account()) };
    for target in facts.targets.iter_mut().filter(|target| target.fact == Fact::NotRead) {
        target.fact = Fact::Found(Resource::default());
    }
    facts
}

fn write(folder: &Path, Suggestions { cedar, tests, in_force, .. }: &Suggestions) -> Result<()> {
    fs::create_dir_all(folder)?;
    for (name, text) in [("rules.cedar", in_force), ("suggested.cedar", cedar), ("tests.toml", tests)] {
        File::create_new(folder.join(name))?.write_all(text.as_bytes())?;
    }
    Ok(())
}
