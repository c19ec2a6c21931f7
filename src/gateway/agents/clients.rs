//! The habits of each kind of client, from `catalog/clients.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, Uri};
use serde::Deserialize;

use crate::catalog::{Op, Path, Protocol};
use crate::wire::{self, Call};

/// The gateway's, as the agent called it.
#[derive(Clone, Copy)]
pub struct Address<'a> {
    pub host: &'a str,
    pub is_tls: bool,
}

#[derive(Default, Deserialize)]
struct Clients {
    discovered: Option<Path>,
    keep_state: Vec<String>,
    follow_urls: Vec<String>,
    followed_urls: BTreeMap<String, Path>,
    stored_secrets: BTreeMap<String, Vec<String>>,
    client: Vec<Habits>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Habits {
    user_agent: String,
    seconds: Option<u64>,
    #[serde(default)]
    across_retries: bool,
}

/// A test shows that the file parses.
static CLIENTS: LazyLock<Clients> =
    LazyLock::new(|| toml::from_str(include_str!("../../../catalog/clients.toml")).unwrap_or_default());

/// How long it can be kept waiting. `attempts` is the SDK's `amz-sdk-request` header, such as `attempt=2; max=3`. `None` is no limit.
pub fn patience(user_agent: &str, attempts: &str) -> Option<Duration> {
    let is_last_attempt =
        count(attempts, "attempt=").zip(count(attempts, "max=")).is_some_and(|(attempt, max)| attempt >= max);
    let client = named(user_agent)?;
    client.seconds.filter(|_| is_last_attempt || !client.across_retries).map(Duration::from_secs)
}

pub fn is_retry(headers: &HeaderMap) -> bool {
    count(text(headers.get("amz-sdk-request")), "attempt=").is_some_and(|attempt| attempt > 1)
}

/// Whether it compares what it reads with what it wrote, and undoes any difference.
pub fn keeps_state(user_agent: &str) -> bool {
    CLIENTS.keep_state.iter().any(|name| user_agent.contains(name))
}

/// Whether it is a change whose answer holds a secret that this client would put in its state.
pub fn stores_secret(user_agent: &str, call: &Call) -> bool {
    answers_secret(call) && keeps_state(user_agent)
}

pub fn may_answer_secret(op: Op) -> bool {
    CLIENTS.stored_secrets.contains_key(op.id())
}

pub fn answers_secret(call: &Call) -> bool {
    let is_true = |name: &String| call.params.get(name).is_some_and(|value| value.as_bool() == Some(true));
    CLIENTS.stored_secrets.get(call.op.id()).is_some_and(|names| names.iter().all(is_true))
}

/// Puts the gateway's address into each URL in a successful answer that this client would send its next call to.
pub fn keep_at_gateway(
    (op, protocol): (Op, Protocol),
    user_agent: &str,
    address: Address<'_>,
    answer: &mut Response<Bytes>,
) -> Result<(), String> {
    let is_discovery = op.service.discovery_operation.as_ref() == Some(&op.model.name);
    let is_follower = |_: &&Path| CLIENTS.follow_urls.iter().any(|name| user_agent.contains(name));
    let followed = CLIENTS.followed_urls.get(op.id()).filter(is_follower);
    let Some(path) = followed.or(CLIENTS.discovered.as_ref().filter(|_| is_discovery)) else { return Ok(()) };
    let body = answer.body().clone();
    let mut results =
        wire::decode_answer(op, protocol, answer.status(), answer.headers(), &body).map_err(|e| e.code)?;
    path.visit_mut(&mut results, |url| match url.as_str().map(str::parse::<Uri>) {
        // AWS gives a bare host, which clients take for https.
        _ if is_discovery && address.is_tls => *url = address.host.into(),
        _ if is_discovery => *url = address.origin().into(),
        Some(Ok(theirs)) => *url = (address.origin() + theirs.path()).into(),
        _ => {}
    });
    *answer.body_mut() =
        wire::amend_answer(op, protocol, answer.headers_mut(), &body, &results).map_err(|e| e.to_string())?;
    Ok(())
}

pub fn text(header: Option<&HeaderValue>) -> &str {
    header.and_then(|value| value.to_str().ok()).unwrap_or_default()
}

impl Address<'_> {
    pub fn origin(self) -> String {
        format!("{}://{}", if self.is_tls { "https" } else { "http" }, self.host)
    }
}

fn count(attempts: &str, name: &str) -> Option<u32> {
    attempts.split(';').find_map(|part| part.trim().strip_prefix(name)?.parse().ok())
}

fn named(user_agent: &str) -> Option<&'static Habits> {
    CLIENTS.client.iter().find(|client| user_agent.contains(&client.user_agent))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog;

    #[test]
    fn each_stored_secret_is_in_the_answer_to_a_change() {
        assert!(!CLIENTS.stored_secrets.is_empty());
        for (id, names) in &CLIENTS.stored_secrets {
            let op = catalog::operation(id).expect(id);
            assert!(op.model.classes.is_change() && !op.model.screened.is_empty(), "{id}");
            assert!(names.iter().all(|name| op.input().iter().any(|member| member.name == *name)), "{id}");
        }
    }

    #[test]
    fn each_client_waits_as_long_as_it_can() {
        let seconds = |agent, attempts| patience(agent, attempts).map(|wait| wait.as_secs());
        assert_eq!(seconds("aws-cli/2.36.47 md/awscrt#0.28 Botocore/2", "attempt=1"), Some(45));
        assert_eq!(seconds("Boto3/1.45.11 Botocore/1.45.11", "attempt=1"), None);
        assert_eq!(seconds("Boto3/1.45.11 Botocore/1.45.11", "ttl=20261231T000000Z; attempt=3; max=3"), Some(45));
        assert_eq!(seconds("APN/1.0 Terraform/1.11.5 aws-sdk-go-v2/1.41.0", "attempt=25; max=25"), None);
        assert_eq!(seconds("aws-sdk-js/3.900.0", "attempt=1; max=3"), None);
        assert_eq!(seconds("curl/8.0", ""), Some(25));
    }
}
