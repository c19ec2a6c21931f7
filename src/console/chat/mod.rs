//! Telling people about holds where they already work. All of it follows the log, so a call never waits for it.

mod blocks;
mod delivery;
mod secrets;
mod signing;
mod slack;
mod webhook;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::Router;
pub use slack::SlackSettings;
pub use webhook::WebhookSettings;

use crate::catalog;
use crate::gateway::Operators;
use crate::http_client::Poster;
use crate::upstream::Accounts;

/// The channels that are configured, with their secrets read.
pub struct Chat {
    slack: Option<slack::Slack>,
    webhook: Option<webhook::Webhook>,
}

impl Chat {
    pub fn new(slack: Option<SlackSettings>, webhook: Option<WebhookSettings>, accounts: &Accounts) -> Result<Self> {
        let chosen = slack.iter().map(|it| &it.accounts).chain(webhook.iter().map(|it| &it.accounts));
        for name in chosen.flatten().flatten() {
            let is_known = accounts.all().any(|it| it.account().name == *name) || catalog::is_account_id(name);
            ensure!(
                is_known && !name.is_empty(),
                "`accounts` of [slack] or [webhook] has `{name}`, which is no account's name or id"
            );
        }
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
    pub fn start(self, gateway: &Operators, console: &str) -> Router {
        if let Some(webhook) = self.webhook {
            delivery::start(Arc::new(webhook), gateway, console);
        }
        let Some(slack) = self.slack.map(Arc::new) else { return Router::new() };
        delivery::start(slack.clone(), gateway, console);
        slack::routes(slack, gateway.clone())
    }
}
