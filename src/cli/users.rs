//! The commands that manage agents' keys and operators.

use anyhow::Result;
use clap::Subcommand;

use super::card::local;
use super::client::Client;
use super::common::{say, say_json};
use crate::console::api::{KeyRequest, NewOperator};
use crate::gateway::{AgentKey, Lease};
use crate::text::visible;
use crate::users::Name;
use crate::users::keys::Key;
use crate::users::operators::{Operator, Role};

#[derive(Subcommand)]
pub enum Users {
    /// List, rotate or revoke agents' keys
    #[command(subcommand)]
    Keys(Keys),
    /// List, add or remove operators, the people who watch and approve
    #[command(subcommand)]
    Operators(Operators),
}

#[derive(Subcommand)]
pub enum Keys {
    /// List the keys that work now
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Revoke all of an agent's keys, and make a new one for `env` to print
    Rotate {
        /// The agent's name
        agent: Name,
    },
    /// Revoke one key, and the keys that it got by assuming roles
    Revoke {
        /// The access key id, as `keys list` shows it
        key_id: Name,
    },
}

#[derive(Subcommand)]
pub enum Operators {
    /// List operators and their roles
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Add an operator, or give one new roles and a new token. Prints the token, once
    Add {
        /// The operator's name, as the log will show it
        name: Name,
        /// What the operator may do, separated by commas
        #[arg(long, value_delimiter = ',', default_value = "view")]
        roles: Vec<Role>,
    },
    /// Remove an operator, whose token stops working
    Remove {
        /// The operator's name
        name: Name,
    },
}

impl Users {
    pub async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Keys(Keys::List { json }) => list(client.get("/keys").await?, json, key),
            Self::Keys(Keys::Rotate { agent }) => {
                let key: AgentKey = client
                    .post(
                        "/keys",
                        &KeyRequest { agent: agent.clone(), account: None, lease: Lease::Rotated, task: None },
                    )
                    .await?;
                say(format_args!("The new key is {}. `countersign env --agent {agent}` prints it.", key.id))
            }
            Self::Keys(Keys::Revoke { key_id }) => {
                let revoked: Vec<String> = client.delete(&format!("/keys/{key_id}")).await?;
                say(format_args!("Revoked {}.", revoked.join(", ")))
            }
            Self::Operators(Operators::List { json }) => list(client.get("/operators").await?, json, operator),
            Self::Operators(Operators::Add { name, roles }) => {
                say(client.post::<String>("/operators", &NewOperator { name, roles }).await?)
            }
            Self::Operators(Operators::Remove { name }) => {
                client.delete::<()>(&format!("/operators/{name}")).await?;
                say(format_args!("Removed {name}."))
            }
        }
    }
}

fn list<T: serde::Serialize>(items: Vec<T>, json: bool, line: impl Fn(&T) -> String) -> Result<()> {
    if json { say_json(&items) } else { items.iter().try_for_each(|item| say(visible(&line(item)))) }
}

fn key(key: &Key) -> String {
    let expires = key.expires.map_or("permanent".into(), |time| format!("until {}", local(time)));
    let role = key.stands_for.as_ref().map(|session| format!("  stands in for {}", session.role));
    let account = if key.account.is_empty() { String::new() } else { format!("  for {}", key.account) };
    format!(
        "{}  {:<16}  made {}  {expires}{account}{}",
        key.id,
        key.agent,
        local(key.created),
        role.unwrap_or_default()
    )
}

fn operator(operator: &Operator) -> String {
    let roles: Vec<String> = operator.roles.iter().map(Role::to_string).collect();
    format!("{:<16}  {}", operator.name, roles.join(", "))
}
