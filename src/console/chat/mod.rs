//! Telling people about holds where they already work. All of it follows the log, so a call never waits for it.

mod blocks;
mod delivery;
mod signing;
mod slack;
mod webhook;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::Router;
pub use slack::SlackSettings;
pub use webhook::WebhookSettings;

use crate::gateway::Gateway;
use crate::http_client::Poster;

/// The channels that are configured, with their secrets read.
pub struct Chat {
    slack: Option<slack::Slack>,
    webhook: Option<webhook::Webhook>,
}

impl Chat {
    pub fn new(slack: Option<SlackSettings>, webhook: Option<WebhookSettings>) -> Result<Self> {
        let poster = Poster::new()?;
        Ok(Self {
            slack: slack.map(|settings| slack::Slack::new(settings, poster.clone())).transpose().context("[slack]")?,
            webhook: webhook
                .map(|settings| webhook::Webhook::new(settings, poster))
                .transpose()
                .context("[webhook]")?,
        })
    }

    /// Starts delivering, and returns the routes of the callbacks. Messages link to `console`.
    pub fn start(self, gateway: &Arc<Gateway>, console: &str) -> Router {
        if let Some(webhook) = self.webhook {
            delivery::start(Arc::new(webhook), gateway, console);
        }
        let Some(slack) = self.slack.map(Arc::new) else { return Router::new() };
        delivery::start(slack.clone(), gateway, console);
        slack::routes(slack, gateway.clone())
    }
}

/// From `file` if one is named, and otherwise from the environment.
fn secret(file: Option<&PathBuf>, setting: &str, variable: &str) -> Result<String> {
    let read = |file: &Path| std::fs::read_to_string(file).with_context(|| format!("cannot read {setting}"));
    let text = file.map_or_else(|| Ok(std::env::var(variable).unwrap_or_default()), |file| read(file))?;
    let secret = text.trim_start_matches('\u{feff}').trim();
    ensure!(!secret.is_empty(), "a secret is missing or empty: give {setting}, or set {variable}");
    Ok(secret.to_owned())
}
