//! Slack: one message for each hold, and the callback that its buttons make.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::extract::State;
use axum::routing::post;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use serde::Deserialize;
use serde_json::{Value, json};

use super::blocks::{self, APPROVE, BACKUP, CONFIRM, REJECT};
use super::delivery::{self, Channel, Failure, News};
use super::signing::SigningKey;
use crate::action::review::Consent;
use crate::console::sections::Seen;
use crate::gateway::Operators;
use crate::http_client::{PostUrl, Poster};
use crate::users::Name;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SlackSettings {
    /// The id of the channel that holds are posted in
    channel: String,
    /// Who may decide in Slack: an operator's name for each Slack member id [default: nobody]
    #[serde(default)]
    users: HashMap<String, Name>,
    /// A file with the bot's token [default: the value of COUNTERSIGN_SLACK_TOKEN]
    pub token_file: Option<PathBuf>,
    /// A file with the app's signing secret [default: the value of COUNTERSIGN_SLACK_SIGNING_SECRET]
    pub signing_secret_file: Option<PathBuf>,
    /// The address of Slack's API [default: `https://slack.com/api`]
    api: Option<PostUrl>,
    /// Only the holds of these accounts are sent [default: all]
    pub(super) accounts: Option<Vec<String>>,
}

pub struct Slack {
    channel: String,
    users: HashMap<String, Name>,
    accounts: Option<Vec<String>>,
    api: PostUrl,
    authorization: HeaderValue,
    key: SigningKey,
    poster: Poster,
}

/// A press of a button that decides.
struct Press {
    user: String,
    approves: bool,
    backup: bool,
    seen: Seen,
    typed: Option<String>,
}

const API: &str = "https://slack.com/api";

pub fn routes(slack: Arc<Slack>, gateway: Operators) -> Router {
    Router::new().route("/slack", post(callback)).with_state((slack, gateway))
}

impl Slack {
    pub fn new(settings: SlackSettings, poster: Poster) -> anyhow::Result<Self> {
        let SlackSettings { channel, users, token_file, signing_secret_file, api, accounts } = settings;
        let token = super::secrets::secret(token_file.as_ref(), "token-file", "COUNTERSIGN_SLACK_TOKEN")?;
        let secret = super::secrets::secret(
            signing_secret_file.as_ref(),
            "signing-secret-file",
            "COUNTERSIGN_SLACK_SIGNING_SECRET",
        )?;
        Ok(Self {
            channel,
            users,
            accounts,
            api: api.map_or_else(|| API.to_owned().try_into(), Ok)?,
            authorization: format!("Bearer {token}").try_into().context("the token is not one line of text")?,
            key: SigningKey::new(&secret),
            poster,
        })
    }

    /// Sends the members of `address` and of `message`. Slack reports most errors with a 200.
    async fn call(&self, method: &str, address: &Value, message: &Value) -> Result<Value, Failure> {
        let members = [address, message].into_iter().filter_map(Value::as_object).flatten();
        let body: Value = members.map(|(name, value)| (name.clone(), value.clone())).collect();
        let headers = HeaderMap::from_iter([(header::AUTHORIZATION, self.authorization.clone())]);
        let answer =
            self.poster.post(&self.api.join(method), headers, body.to_string().into(), delivery::TIME_LIMIT).await;
        let answer: Value = serde_json::from_slice(&delivery::accepted(answer)?).unwrap_or_default();
        match (answer.get("ok"), answer.get("error").and_then(Value::as_str)) {
            (Some(Value::Bool(true)), _) => Ok(answer),
            (_, error) => Err(error.unwrap_or("its answer is not Slack's").to_owned().into()),
        }
    }

    async fn decide(&self, gateway: &Operators, press: &Press) -> anyhow::Result<()> {
        let name = self.users.get(&press.user).context("your Slack account is not mapped to an operator")?;
        let access = gateway.access_for_name(name)?.with_context(|| format!("there is no operator {name}"))?;
        let Seen { id, digest } = press.seen.clone();
        if press.approves {
            access
                .approve(id, Consent { digest, confirm: press.typed.clone(), emergency: None, backup: press.backup })
                .await?;
        } else {
            access.reject(id, None).await?;
        }
        Ok(())
    }
}

impl Channel for Slack {
    const NAME: &str = "slack";

    fn accounts(&self) -> Option<&[String]> {
        self.accounts.as_deref()
    }

    async fn deliver(&self, news: &News, earlier: Option<Value>) -> Result<Value, Failure> {
        let message = blocks::message(news);
        if let Some(receipt) = earlier {
            match self.call("chat.update", &receipt, &message).await {
                // Someone deleted it, so it is posted again.
                Err(failure) if failure.why == "message_not_found" => {}
                updated => return updated.map(|_| receipt),
            }
        }
        let posted = self.call("chat.postMessage", &json!({ "channel": self.channel }), &message).await?;
        Ok(json!({ "channel": posted.get("channel"), "ts": posted.get("ts") }))
    }
}

impl Press {
    fn read(body: &[u8]) -> Option<Self> {
        let (_, payload) = form_urlencoded::parse(body).find(|(name, _)| name == "payload")?;
        let payload: Value = serde_json::from_str(&payload).ok()?;
        let text = |pointer: &str| payload.pointer(pointer).and_then(Value::as_str);
        let action = text("/actions/0/action_id").filter(|action| [APPROVE, BACKUP, REJECT].contains(action))?;
        Some(Self {
            user: text("/user/id")?.into(),
            approves: action != REJECT,
            backup: action == BACKUP,
            seen: text("/actions/0/value")?.to_owned().try_into().ok()?,
            typed: text(&format!("/state/values/{CONFIRM}/{CONFIRM}/value")).map(|typed| typed.trim().into()),
        })
    }
}

async fn callback(
    State((slack, gateway)): State<(Arc<Slack>, Operators)>,
    headers: HeaderMap,
    body: Bytes,
) -> StatusCode {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (timestamp, signature) = (header("x-slack-request-timestamp"), header("x-slack-signature"));
    if !slack.key.verifies(timestamp, &body, signature, gateway.observer().now()) {
        return StatusCode::UNAUTHORIZED;
    }
    // Slack also calls back for the link button, and wants a 200 for it.
    let Some(press) = Press::read(&body) else { return StatusCode::OK };
    if let Err(error) = slack.decide(&gateway, &press).await {
        // Slack gives a callback three seconds, so the reply goes separately.
        tokio::spawn(async move {
            let address = json!({ "channel": slack.channel, "user": press.user });
            let reply = blocks::aside(&format!("That had no effect: {error}"));
            if let Err(failure) = slack.call("chat.postEphemeral", &address, &reply).await {
                tracing::warn!("slack was not told why a button had no effect: {}", crate::text::visible(&failure.why));
            }
        });
    }
    StatusCode::OK
}
