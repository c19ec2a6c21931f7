//! `undo`: an operator has changes put back.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::accounts::Filter;
use super::client::Client;
use super::common::say;
use super::decide::{approve, consent};
use crate::action::{ActionId, Card};
use crate::console::api::Rejection;
use crate::gateway::UndoProposed;
use crate::text::visible;
use crate::undo::Selector;
use crate::users::Name;

#[derive(clap::Args)]
pub struct Undo {
    /// The actions to undo, as `changes` lists them
    #[arg(value_name = "ID")]
    ids: Vec<ActionId>,
    #[command(flatten)]
    which: Which,
}

#[derive(clap::Args)]
pub struct Which {
    /// Only this agent's changes
    #[arg(long, value_name = "NAME")]
    agent: Option<Name>,
    #[command(flatten)]
    filter: Filter,
    /// Only changes since this time, or since this long ago: 2026-01-31T09:00:00Z, 15m, 2d
    #[arg(long, value_name = "TIME", value_parser = super::tail::moment)]
    since: Option<Timestamp>,
    /// Only changes made under this approved plan
    #[arg(long, value_name = "ID")]
    plan: Option<ActionId>,
}

impl Which {
    pub fn selector(self, ids: Vec<ActionId>) -> Selector {
        Selector {
            ids,
            agent: self.agent.map(|name| name.to_string()),
            account: self.filter.account,
            since: self.since,
            plan: self.plan,
        }
    }
}

impl Undo {
    pub async fn run(self, client: &Client) -> Result<()> {
        let id = match client.post("/undo", &self.which.selector(self.ids)).await? {
            UndoProposed::Held(id) => id,
            UndoProposed::Nothing(reasons) if reasons.is_empty() => return say("There is nothing to undo."),
            UndoProposed::Nothing(reasons) => {
                reasons.iter().try_for_each(|reason| say(visible(reason)))?;
                bail!("none of it can be undone");
            }
        };
        if !io::stdin().is_terminal() {
            writeln!(io::stderr(), "The undo is held. `countersign show {id}` has its card, and `approve` runs it.")?;
            return say(id);
        }
        match consent(client, id, None, None, "Undo").await {
            Ok(consent) => approve(client, id, &consent).await,
            Err(_) => {
                client.post::<Card>(&format!("/actions/{id}/reject"), &Rejection { reason: None }).await?;
                bail!("nothing was undone")
            }
        }
    }
}
