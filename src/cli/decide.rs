//! The commands that decide about actions.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand, ValueEnum};
use serde::Deserialize;
use serde_json::Value;

use super::accounts::Filter;
use super::card::{Full, Moment, Row};
use super::client::Client;
use super::common::{say, say_json};
use super::keyboard;
use crate::action::review::Consent;
use crate::action::stop::Stops;
use crate::action::{ActionId, Card, Line, State};
use crate::console::api::{Rejection, Resolution, Whom};
use crate::gateway::Halted;
use crate::text::visible;
use crate::users::Name;
use crate::users::keys::Key;

#[derive(Subcommand)]
pub enum Decide {
    /// List the calls that wait for a person
    Holds {
        #[command(flatten)]
        filter: Filter,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the approved plans that their agents can still carry out. `reject` ends one
    Plans {
        #[command(flatten)]
        filter: Filter,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the calls that were sent, and may or may not have taken effect
    Unknowns {
        #[command(flatten)]
        filter: Filter,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show one recorded call: what it does, why it was held, and what became of it
    Show {
        /// The action's id, as `holds`, `log tail` or an agent's error gives it
        id: ActionId,
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Show its secret values too. The log records that you did
        #[arg(long)]
        reveal: bool,
    },
    /// Approve a held call, a plan or an undo. In a terminal, it shows the card and asks first
    Approve {
        /// The id of the held call, as `holds` lists it
        id: ActionId,
        /// The digest on the card that `show` printed, so that you approve only what you read. Needed without a terminal
        #[arg(long)]
        digest: Option<String>,
        /// The name of the resource, if the card asks you to type it
        #[arg(long, value_name = "NAME")]
        confirm: Option<String>,
        /// In an emergency, approve despite a failing lookup or absent approvers. A second operator must do the same
        #[arg(long, value_name = "REASON")]
        break_glass: Option<String>,
        /// Have AWS back up the table, volume, database or cluster first, where the card offers that
        #[arg(long)]
        backup: bool,
    },
    /// Refuse a held call, or take back an unused approval or a plan
    Reject {
        /// The id of the held call, the approval or the plan
        id: ActionId,
        /// Why it is refused. The agent is told this
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Record what became of calls with an unknown outcome, once you have checked in AWS
    Resolve {
        /// The calls' ids, as `unknowns` lists them
        #[arg(required = true, value_name = "ID")]
        ids: Vec<ActionId>,
        /// Whether they took effect
        outcome: Resolved,
    },
    /// Refuse every call of all agents, one agent or one account, and cancel their holds, unused approvals and grants
    Stop(Halt),
    /// Let stopped agents go on. With no flag, it lifts the stop on all agents or, if there is none, every other stop
    Resume(Halt),
}

#[derive(Args)]
pub struct Halt {
    /// Only this agent
    #[arg(long, value_name = "NAME")]
    agent: Option<Name>,
    /// Only this account
    #[arg(long, value_name = "NAME", conflicts_with = "agent")]
    account: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Resolved {
    Succeeded,
    Failed,
}

const SCRIPT_PATIENCE: Duration = Duration::from_secs(10);

impl Decide {
    pub async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Holds { filter, json } => list(client.get(&filter.on("/holds")).await?, json, "Nothing is held."),
            Self::Plans { filter, json } => list(client.get(&filter.on("/plans")).await?, json, "No plan is in force."),
            Self::Unknowns { filter, json } => {
                list(client.get(&filter.on("/unknowns")).await?, json, "Every outcome is known.")
            }
            Self::Show { id, json, reveal } => show(client, id, json, reveal).await,
            Self::Approve { id, digest, confirm, break_glass, backup } => {
                let question = if backup { "Back up, then approve" } else { "Approve" };
                let consent =
                    Consent { emergency: break_glass, backup, ..consent(client, id, digest, confirm, question).await? };
                approve(client, id, &consent).await
            }
            Self::Reject { id, reason } => reject(client, id, reason).await,
            Self::Resolve { ids, outcome } => {
                let resolution = Resolution { succeeded: outcome == Resolved::Succeeded };
                for id in ids {
                    let card: Card = client.post(&format!("/actions/{id}/resolve"), &resolution).await?;
                    say(format_args!("{id} is now {}.", card.state))?;
                }
                Ok(())
            }
            Self::Stop(halt) => {
                let Halted { voided, undos, unanswered } = client.post("/stop", &halt.whom()).await?;
                say(format_args!(
                    "Stopped {}. Holds and approvals voided: {voided}. Any grants are revoked.",
                    halt.title()
                ))?;
                for id in undos {
                    say(format_args!("Halted the undo {id}. `undo` again proposes what is left of it."))?;
                }
                if let Some(agent) = halt.agent
                    && !client.get::<Vec<Key>>("/keys").await?.iter().any(|key| key.agent == *agent)
                {
                    say(format_args!("No agent called {agent} has a key now. Is the name right?"))?;
                }
                if unanswered == 0 {
                    Ok(())
                } else {
                    say(format_args!("Sent before the stop, and not answered yet: {unanswered}."))
                }
            }
            Self::Resume(halt) => {
                let left: Stops = client.post("/resume", &halt.whom()).await?;
                ensure!(!left.all, "all agents are stopped, and only `resume` with no --agent or --account lifts that");
                match left.still_stopped() {
                    Some(still) if halt.account.is_some() => say(format_args!("Resumed {}. {still}", halt.title())),
                    Some(still) if halt.agent.is_none() => say(format_args!("Lifted the stop on all agents. {still}")),
                    _ => say(format_args!("Resumed {}.", halt.title())),
                }
            }
        }
    }
}

impl Halt {
    fn whom(&self) -> Whom {
        Whom { agent: self.agent.clone(), account: self.account.clone() }
    }

    fn title(&self) -> String {
        let account = self.account.as_ref().map(|account| format!("the account {}", visible(account)));
        self.agent.as_ref().map(Name::to_string).or(account).unwrap_or("all agents".into())
    }
}

pub async fn approve(client: &Client, id: ActionId, consent: &Consent) -> Result<()> {
    // A person is told what became of it. A script is not kept waiting for that.
    let wait = io::stdout().is_terminal();
    let card: Card = client.post(&format!("/actions/{id}/approve?wait={wait}"), consent).await?;
    if card.is_undo() && card.state == State::Authorized {
        return follow_undo(client, id, wait).await;
    }
    say(match (card.state, card.waiting) {
        (State::HeldForReview, _) if card.digest != consent.digest => {
            format!("{id} was not sent. It is held again, because {}.", visible(&card.changed.join("; ")))
        }
        (State::Blocked, _) => format!("{id} was not sent. It was blocked when it was checked again: see `show {id}`."),
        (State::Executing | State::Succeeded | State::Failed | State::Unknown, _) => {
            format!("Approved {id}, and sent.")
        }
        _ if card.is_backing_up() => format!(
            "Approved {id}. AWS is taking its backup, and nothing that it covers is deleted until that is complete. \
             `holds` shows how far it is."
        ),
        (State::Authorized, _) if card.is_plan() => {
            format!("Approved {id}. Its calls go through as the agent makes them.")
        }
        (State::Authorized, true) => {
            format!("Approved {id}. The agent is waiting, so it goes through if its facts still hold.")
        }
        (State::Authorized, false) => format!("Approved {id}. It goes through when the agent repeats the call."),
        _ if card.approvals.iter().any(|approval| approval.emergency) => format!(
            "Your approval of {id} is recorded. Breaking the glass takes two operators, each with --break-glass."
        ),
        _ => format!("Your approval of {id} is recorded. It needs another operator's too."),
    })
}

/// Prints each step's result as it comes. Only a person is kept for as long as it takes, and told by the exit status.
async fn follow_undo(client: &Client, id: ActionId, is_patient: bool) -> Result<()> {
    say(format_args!("Approved {id}. The gateway is carrying it out."))?;
    let (began, mut told) = (Instant::now(), 0);
    while let Ok(card) = client.get::<Card>(&format!("/actions/{id}")).await {
        card.results.iter().skip(told).try_for_each(|result| say(visible(&result.to_string())))?;
        told = card.results.len();
        if card.state.is_final() {
            ensure!(card.state == State::Succeeded || !is_patient, "not all of it was restored");
            return Ok(());
        }
        if !is_patient && began.elapsed() > SCRIPT_PATIENCE {
            break;
        }
        tokio::time::sleep((began.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_secs(1))).await;
    }
    say(format_args!("It goes on without this command. `countersign show {id}` says how far it is."))
}

pub async fn reject(client: &Client, id: ActionId, reason: Option<String>) -> Result<()> {
    client.post::<Card>(&format!("/actions/{id}/reject"), &Rejection { reason }).await?;
    say(format_args!("Rejected {id}."))
}

fn list(cards: Vec<Card>, json: bool, none: &str) -> Result<()> {
    match (json, cards.is_empty()) {
        (true, _) => say_json(&cards),
        (false, true) => say(none),
        (false, false) => cards.iter().try_for_each(|card| say(Row(card))),
    }
}

async fn show(client: &Client, id: ActionId, json: bool, reveal: bool) -> Result<()> {
    let mut shown: serde_json::Map<String, Value> = client.get(&format!("/actions/{id}")).await?;
    if reveal {
        shown.insert("params".into(), client.post(&format!("/actions/{id}/reveal"), &()).await?);
    }
    if json {
        return say_json(&shown);
    }
    let history = Vec::<Line>::deserialize(shown.remove("history").unwrap_or_default())?;
    match Card::deserialize(shown) {
        Ok(card) => say(Full(&card))?,
        Err(_) => say(format_args!("Action {id} was refused before it could be judged.\n"))?,
    }
    history.iter().try_for_each(|line| say(Moment(line)))
}

/// The digest that was given, or else that of the card which the person has just read and agreed to.
pub async fn consent(
    client: &Client,
    id: ActionId,
    digest: Option<String>,
    confirm: Option<String>,
    question: &str,
) -> Result<Consent> {
    if let Some(digest) = digest {
        return Ok(Consent { digest, confirm, ..Consent::default() });
    }
    ensure!(io::stdin().is_terminal(), "without a terminal, give --digest: it is on the card that `show {id}` prints");
    let card: Card = client.get(&format!("/actions/{id}")).await?;
    say(Full(&card))?;
    ensure!(card.state.is_pending(), "action {id} is {}, so there is nothing to decide", card.state);
    let confirm = match (card.confirm, confirm) {
        (Some(name), None) => Some(ask(&format!("{question}? Type {} to confirm:", visible(&name)))?),
        (_, confirm) if matches!(ask(&format!("{question}? [y/N]"))?.to_lowercase().as_str(), "y" | "yes") => confirm,
        _ => bail!("nothing was decided, and the call stays held"),
    };
    Ok(Consent { digest: card.digest, confirm, ..Consent::default() })
}

/// Whatever was typed before the question was asked is no answer to it.
fn ask(question: &str) -> Result<String> {
    keyboard::discard_typed()?;
    keyboard::prompt(question)?;
    Ok(io::stdin().lines().next().transpose()?.unwrap_or_default().trim().to_owned())
}
