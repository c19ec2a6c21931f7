//! The commands that give, list and revoke grants.

use std::io::IsTerminal;

use anyhow::{Context, Result};
use clap::Subcommand;
use jiff::SignedDuration;

use super::accounts::Filter;
use super::card::{BOLD, DIM, local};
use super::client::Client;
use super::common::{say, say_json};
use super::decide;
use crate::action::ActionId;
use crate::action::grant::Given;
use crate::console::caption::in_account;
use crate::facts::money;
use crate::gateway::GrantRequest;
use crate::rules::Offer;
use crate::text::{counted, visible};

#[derive(Subcommand)]
pub enum Grant {
    /// Allow calls like a held one, for a while. In a terminal, it shows what would be allowed and asks first
    Grant {
        /// The id of the held call, as `holds` lists it
        id: ActionId,
        /// The digest on the card that `show` printed, so that you approve only what you read. Needed without a terminal
        #[arg(long)]
        digest: Option<String>,
        /// Which calls to allow, such as `targets`, `operation` or `own`. --offers lists the choices [default: the first]
        #[arg(long)]
        scope: Option<String>,
        /// How many calls to allow [default: the scope's own limit]
        #[arg(long, value_name = "N")]
        count: Option<u32>,
        /// How long the grant lasts [default: the scope's own time, mostly 1h]
        #[arg(long = "for", value_name = "DURATION", value_parser = super::common::duration)]
        lifetime: Option<SignedDuration>,
        /// Print each scope that you can choose, with the rule that it would add, and grant nothing
        #[arg(long, conflicts_with_all = ["digest", "scope", "count"])]
        offers: bool,
    },
    /// List or revoke grants
    #[command(subcommand)]
    Grants(Grants),
}

#[derive(Subcommand)]
pub enum Grants {
    /// List the grants that have time and calls left
    List {
        #[command(flatten)]
        filter: Filter,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// End a grant now
    Revoke {
        /// The grant's id, as `grants list` shows it
        id: ActionId,
    },
}

impl Grant {
    pub async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Grant { id, offers: true, .. } => {
                offers(client, id).await?.iter().try_for_each(|offer| say(describe(offer)))
            }
            Self::Grant { id, digest, scope, count, lifetime, .. } => {
                let question = match digest.is_none() && std::io::stdin().is_terminal() {
                    true => question(&offers(client, id).await?, scope.as_deref(), count, lifetime)?,
                    false => String::new(),
                };
                let digest = decide::consent(client, id, digest, None, &question).await?.digest;
                give(client, id, &GrantRequest { digest, scope, count, lifetime }).await
            }
            Self::Grants(Grants::List { filter, json }) => {
                let grants: Vec<Given> = client.get(&filter.on("/grants")).await?;
                if json { say_json(&grants) } else { grants.iter().try_for_each(|grant| say(show(grant))) }
            }
            Self::Grants(Grants::Revoke { id }) => {
                client.delete::<()>(&format!("/grants/{id}")).await?;
                say(format_args!("Revoked {id}."))
            }
        }
    }
}

pub async fn give(client: &Client, id: ActionId, request: &GrantRequest) -> Result<()> {
    say(show(&client.post(&format!("/actions/{id}/grant"), request).await?))
}

pub async fn offers(client: &Client, id: ActionId) -> Result<Vec<Offer>> {
    let offers: Vec<Offer> = client.get(&format!("/actions/{id}/offers")).await?;
    anyhow::ensure!(!offers.is_empty(), "no grant can cover this call: a `@hold` rule, a budget or a finding holds it");
    Ok(offers)
}

pub fn question(
    offers: &[Offer],
    scope: Option<&str>,
    count: Option<u32>,
    lifetime: Option<SignedDuration>,
) -> Result<String> {
    let scopes = offers.iter().map(|offer| offer.scope.as_str()).collect::<Vec<_>>().join(", ");
    let offer = offers.iter().find(|offer| scope.is_none_or(|scope| scope == offer.scope));
    let offer = offer.with_context(|| format!("this card's scopes are: {scopes}"))?;
    let (count, lifetime) = (count.unwrap_or(offer.count), lifetime.unwrap_or(offer.lifetime()));
    Ok(format!(
        "{}\n{DIM}The scopes are: {scopes}{DIM:#}\nGrant {} for {lifetime:#}",
        describe(offer),
        counted(count, "call")
    ))
}

fn describe(offer: &Offer) -> String {
    format!("{BOLD}{}{BOLD:#}: {}\n{}", offer.scope, visible(&offer.title), indented(&offer.text))
}

fn show(
    Given { id, agent, account_name, title, permit, remaining, spent_cents, expires, given_by, .. }: &Given,
) -> String {
    let agent = in_account(agent, account_name);
    let terms = format!("for {agent}, {} until {}, by {given_by}", counted(remaining, "call"), local(*expires));
    let spent = if *spent_cents > 0 { format!(", {} a month released", money(*spent_cents)) } else { String::new() };
    format!("{BOLD}Grant {id}{BOLD:#} {terms}{spent}: {}\n{}", visible(title), indented(permit))
}

fn indented(permit: &str) -> String {
    permit.lines().map(|line| format!("    {}\n", visible(line))).collect()
}
