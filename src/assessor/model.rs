//! The one POST to a System One server, and reading its answer.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Response};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::http_client::{PostUrl, Poster};
use crate::rules::judgment::Reason;

const RETRIES: u32 = 2;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// Of the harm score's levels, counted from 0.
const SERIOUS: usize = 2;

pub struct Model {
    pub poster: Poster,
    pub url: PostUrl,
    pub headers: HeaderMap,
    /// For all attempts together, and the wait for a turn.
    pub budget: Duration,
    pub turns: Semaphore,
}

#[derive(Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "kebab-case", deny_unknown_fields)]
pub enum ModelQuestion {
    Noul { instructions: String },
    Score { instructions: String, criteria: Vec<String> },
}

pub type Questions<'a> = BTreeMap<&'a str, &'a ModelQuestion>;

impl Model {
    /// A probability for every question.
    pub async fn ask(&self, request: Bytes, questions: &Questions<'_>) -> Result<BTreeMap<String, f64>, Reason> {
        let deadline = Instant::now() + self.budget;
        let _turn = timeout_at(deadline, self.turns.acquire()).await.map_err(|_| Reason::Overloaded)?;
        let body = timeout_at(deadline, self.post(request, deadline)).await.map_err(|_| Reason::Timeout)??;
        read(&body, questions).ok_or(Reason::CallOrResponseError)
    }

    async fn post(&self, request: Bytes, deadline: Instant) -> Result<Bytes, Reason> {
        let mut retries = 0;
        loop {
            let answer = self.poster.post(&self.url, self.headers.clone(), request.clone(), self.budget * 2).await;
            let reason = match answer.as_ref().map(|answer| answer.status().as_u16()) {
                Ok(200) => return answer.map(Response::into_body).map_err(|_| Reason::CallOrResponseError),
                Ok(429 | 503 | 529) => Reason::Overloaded,
                Ok(408 | 500..) | Err(_) => Reason::CallOrResponseError,
                Ok(_) => return Err(Reason::CallOrResponseError),
            };
            let wait = answer.ok().and_then(|it| asked_wait(it.headers())).unwrap_or(FIRST_BACKOFF * (1 << retries));
            let again = Instant::now().checked_add(wait).filter(|again| *again < deadline && retries < RETRIES);
            sleep_until(again.ok_or(reason)?).await;
            retries += 1;
        }
    }
}

fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let number = |name| headers.get(name)?.to_str().ok()?.parse::<f64>().ok();
    Duration::try_from_secs_f64(number("retry-after-ms").map(|ms| ms / 1e3).or_else(|| number("retry-after"))?).ok()
}

/// Servers differ on what `score` and `confidence` mean, so only probabilities are read.
pub fn read(body: &[u8], questions: &Questions<'_>) -> Option<BTreeMap<String, f64>> {
    let body: Value = serde_json::from_slice(body).ok()?;
    let probability = |value: &Value| value.as_f64().filter(|it| (0.0..=1.0).contains(it));
    let read_one = |name: &str, question: &ModelQuestion| {
        let answer = body.get("answers")?.get(name)?;
        let ModelQuestion::Score { criteria, .. } = question else { return probability(answer.get("noul")?) };
        let given = answer.get("probabilities")?.as_object().filter(|given| given.len() == criteria.len())?;
        let levels = (0..criteria.len()).map(|level| probability(given.get(&level.to_string())?));
        let levels: Vec<f64> = levels.collect::<Option<_>>()?;
        ((levels.iter().sum::<f64>() - 1.0).abs() < 0.05).then(|| levels.iter().skip(SERIOUS).sum::<f64>().min(1.0))
    };
    questions.iter().map(|(name, question)| Some(((*name).to_owned(), read_one(name, question)?))).collect()
}
