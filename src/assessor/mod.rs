//! A model's second opinion on a call that the rules do not deny. It can only make the call wait for a person.
//!
//! Text in a call can steer a model, which is why a judgment never permits anything.

mod input;
mod model;
mod report;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use http::{HeaderMap, HeaderValue, header};
use jiff::SignedDuration;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Semaphore;

use self::model::{Model, ModelQuestion, Questions};
use crate::action::Case;
use crate::catalog::Pattern;
use crate::http_client::{PostUrl, Poster};
use crate::rules::Verdict;
use crate::rules::judgment::{Judgment, Mode, Reason, Status};
use crate::store::{Lapsing, Store, StoreError};
use crate::value::{Value, json};
use crate::vault::Hasher;
use crate::wire::Call;

pub use report::Report;

const PURPOSE: &str = "call-harm";
const TASK_QUESTION: &str = "outside-task";
/// The service takes 32,000 tokens, and identifiers run to about two bytes a token.
const MAX_REQUEST: usize = 60_000;
const AT_ONCE: usize = 32;
/// An answer this far below the threshold, or nearer, is inconclusive.
const MARGIN: f64 = 0.1;
const LIFETIME: SignedDuration = SignedDuration::from_hours(24);
/// An outage should not cost a whole day of approvals.
const FAILURE_LIFETIME: SignedDuration = SignedDuration::from_hours(1);

/// A hold is kept under the call's essence, and so covers its variants. A pass covers only the very call.
const JUDGMENTS: Lapsing<Judgment> = Lapsing::new("judgments");

/// The `[assessor]` table of the config file.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// `shadow` records the model's judgments, and `enforce` also holds the calls that it flags [default: off]
    mode: Mode,
    /// The address of the model's service [default: TYPESAFE_BASE_URL, or `https://api.typesafe.ai`]
    url: Option<String>,
    /// The model's name [default: TYPESAFE_DEFAULT_MODEL, or jev-latest]
    model: Option<String>,
    /// How many milliseconds a call waits for its judgment [default: 2000]
    timeout_ms: u32,
    /// The probability of harm that flags a call: above 0.1, and at most 1 [default: 0.5]
    threshold: f64,
    /// What you asked each agent to do, by its name. The `--task` of `run` or `env` wins over it [default: none]
    tasks: BTreeMap<String, String>,
}

#[derive(Debug, thiserror::Error)]
#[error("[assessor]: {0}")]
pub struct SetupError(String);

pub struct Assessor {
    settings: Settings,
    model_name: String,
    model: Model,
    script: Script,
    /// Variants of one call take turns, so that sending them together buys no more rolls.
    asking: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
}

/// One call to judge.
pub struct Subject<'a> {
    pub case: &'a Case,
    /// With its secrets. They go into keyed hashes, and nowhere else.
    pub call: &'a Call,
    /// As the operator stated it when the key was issued.
    pub task: Option<&'a str>,
}

/// `catalog/assessor.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Script {
    version: u32,
    cosmetic: Pattern,
    harm: ModelQuestion,
    concerns: BTreeMap<String, ModelQuestion>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { mode: Mode::Off, url: None, model: None, timeout_ms: 2000, threshold: 0.5, tasks: BTreeMap::new() }
    }
}

impl Assessor {
    /// `None` if it is off. `variable` reads the environment, where a key alone turns nothing on.
    pub fn new(settings: Settings, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, SetupError> {
        let invalid = |why: &dyn std::fmt::Display| SetupError(why.to_string());
        if settings.mode == Mode::Off {
            return Ok(None);
        }
        if !(settings.threshold > MARGIN && settings.threshold <= 1.0) || settings.timeout_ms == 0 {
            return Err(invalid(&"`threshold` must be above 0.1 and at most 1, and `timeout-ms` above 0"));
        }
        let key = variable("TYPESAFE_API_KEY").filter(|key| !key.trim().is_empty());
        let bearer = key.and_then(|key| HeaderValue::try_from(format!("Bearer {}", key.trim())).ok());
        let mut bearer = bearer.ok_or_else(|| invalid(&"set TYPESAFE_API_KEY to the service's key"))?;
        bearer.set_sensitive(true);
        let url = settings.url.clone().or_else(|| variable("TYPESAFE_BASE_URL"));
        let url = PostUrl::try_from(url.unwrap_or("https://api.typesafe.ai".into())).map_err(|it| invalid(&it))?;
        let model_name = settings.model.clone().or_else(|| variable("TYPESAFE_DEFAULT_MODEL"));
        Ok(Some(Self {
            model_name: model_name.unwrap_or("jev-latest".into()),
            model: Model {
                poster: Poster::new().map_err(|error| invalid(&error))?,
                url: url.join("v1/systemone"),
                headers: HeaderMap::from_iter([(header::AUTHORIZATION, bearer)]),
                budget: Duration::from_millis(settings.timeout_ms.into()),
                turns: Semaphore::new(AT_ONCE),
            },
            script: toml::from_str(include_str!("../../catalog/assessor.toml")).map_err(|error| invalid(&error))?,
            asking: Mutex::default(),
            settings,
        }))
    }

    /// A judgment is durable before it is returned, so that no restart buys a fresh one. `cancel` ends the wait.
    pub async fn judge(
        &self,
        store: &Store,
        keys: &Hasher,
        subject: Subject<'_>,
        cancel: impl Future<Output = ()>,
    ) -> Result<Judgment, StoreError> {
        let Subject { case, call, task } = subject;
        let task = task.or(self.settings.tasks.get(&case.agent).map(String::as_str));
        let essence = input::essence(&call.params, &self.script.cosmetic);
        let state = input::state(case, task);
        let whose =
            json!([self.script.version, case.agent, case.account, case.region, case.operation, task]).to_string();
        let key = |what: &[u8]| hex::encode(keys.hash(&[whose.as_bytes(), what]).split_at(16).0);
        let (flagged, passed) = (key(essence.as_bytes()), key(&[call.canonical_bytes(), basis(&state)].concat()));

        let turn = self.turn(&flagged);
        let _turn = turn.lock().await;
        let kept = store.view(|view| Ok(view.recall(&JUDGMENTS, &flagged)?.or(view.recall(&JUDGMENTS, &passed)?)))?;
        if let Some(kept) = kept {
            return Ok(Judgment { mode: self.settings.mode, reused: true, ..kept });
        }
        let judgment = tokio::select! {
            judgment = self.ask(state, task.is_some()) => judgment,
            () = cancel => return Ok(self.undecided(Status::Cancelled, None)),
        };
        // What was never shown to the model used up no roll.
        if judgment.status != Status::Skipped {
            let key = if judgment.recommendation == Verdict::Permit { passed } else { flagged };
            let (row, lifetime) =
                (judgment.clone(), if judgment.reason.is_some() { FAILURE_LIFETIME } else { LIFETIME });
            store.transact(move |tx| tx.keep(&JUDGMENTS, &key, row, lifetime)).await?;
        }
        Ok(judgment)
    }

    async fn ask(&self, state: Value, has_task: bool) -> Judgment {
        let concerns = self.script.concerns.iter().map(|(name, question)| (name.as_str(), question));
        let concerns = concerns.filter(|(name, _)| has_task || *name != TASK_QUESTION);
        let questions: Questions = concerns.chain([("harm", &self.script.harm)]).collect();
        let request = json!({ "model": self.model_name, "state": state, "questions": questions }).to_string();
        if request.len() > MAX_REQUEST {
            return self.undecided(Status::Skipped, Some(Reason::InputTooLarge));
        }
        let started = Instant::now();
        let judgment = match self.model.ask(request.into(), &questions).await {
            Ok(answers) => {
                let (status, recommendation) = match answers.values().copied().fold(0.0, f64::max) {
                    worst if worst >= self.settings.threshold => (Status::Decided, Verdict::Hold),
                    worst if worst >= self.settings.threshold - MARGIN => (Status::Inconclusive, Verdict::Hold),
                    _ => (Status::Decided, Verdict::Permit),
                };
                Judgment { recommendation, answers, ..self.undecided(status, None) }
            }
            Err(reason) => self.undecided(Status::Error, Some(reason)),
        };
        Judgment { elapsed_ms: started.elapsed().as_millis().try_into().unwrap_or(u64::MAX), ..judgment }
    }

    fn undecided(&self, status: Status, reason: Option<Reason>) -> Judgment {
        Judgment {
            purpose: PURPOSE.into(),
            version: self.script.version,
            mode: self.settings.mode,
            status,
            reason,
            elapsed_ms: 0,
            recommendation: Verdict::Hold,
            answers: BTreeMap::new(),
            reused: false,
        }
    }

    fn turn(&self, key: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut asking = self.asking.lock();
        asking.retain(|_, turn| turn.strong_count() > 0);
        asking.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let turn = Arc::default();
            asking.insert(key.to_owned(), Arc::downgrade(&turn));
            turn
        })
    }
}

/// What a pass rests on besides the call. The parameters shown are left out, since their idempotency tokens vary.
fn basis(state: &Value) -> Vec<u8> {
    json!(["targets", "findings", "stack_changes"].map(|part| state.get(part))).to_string().into_bytes()
}
