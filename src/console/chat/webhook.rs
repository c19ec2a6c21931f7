//! A signed POST for each hold that opens, changes or settles.

use std::path::PathBuf;

use http::{HeaderMap, HeaderValue};
use serde::Deserialize;
use serde_json::{Value, json};

use super::delivery::{self, Channel, Failure, News};
use super::signing::SigningKey;
use crate::http_client::{PostUrl, Poster};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct WebhookSettings {
    /// Where each event is posted
    url: PostUrl,
    /// A file with the secret that signs events [default: the value of COUNTERSIGN_WEBHOOK_SECRET]
    pub secret_file: Option<PathBuf>,
    /// Only the holds of these accounts are sent [default: all]
    pub(super) accounts: Option<Vec<String>>,
}

pub struct Webhook {
    url: PostUrl,
    accounts: Option<Vec<String>>,
    key: SigningKey,
    poster: Poster,
}

impl Webhook {
    pub fn new(settings: WebhookSettings, poster: Poster) -> anyhow::Result<Self> {
        let secret =
            super::secrets::secret(settings.secret_file.as_ref(), "secret-file", "COUNTERSIGN_WEBHOOK_SECRET")?;
        Ok(Self { url: settings.url, accounts: settings.accounts, key: SigningKey::new(&secret), poster })
    }
}

impl Channel for Webhook {
    const NAME: &str = "webhook";

    fn accounts(&self) -> Option<&[String]> {
        self.accounts.as_deref()
    }

    async fn deliver(&self, news: &News, earlier: Option<Value>) -> Result<Value, Failure> {
        let event = match (&news.ending, earlier) {
            (Some(_), _) => "settled",
            (None, Some(_)) => "changed",
            (None, None) => "held",
        };
        let News { card, ending, url, time } = news;
        let body =
            json!({ "id": news.version(), "event": event, "url": url, "card": card, "ending": ending }).to_string();
        let timestamp = time.as_second();
        let signature = self.key.sign(&timestamp.to_string(), body.as_bytes());
        let mut headers = HeaderMap::new();
        headers.insert("x-countersign-timestamp", timestamp.into());
        headers.insert("x-countersign-signature", HeaderValue::try_from(signature).map_err(|error| error.to_string())?);
        delivery::accepted(self.poster.post(&self.url, headers, body.into(), delivery::TIME_LIMIT).await)?;
        Ok(Value::Null)
    }
}
