//! `countersign accounts`, and the same lines as `serve` starts.

use std::fmt::{Display, Formatter};

use anyhow::Result;
use clap::Args;
use futures_util::future::join_all;

use super::client::Client;
use super::common::{say, say_json};
use super::settings::LogFormat;
use crate::console::accounts::particulars;
use crate::gateway::ShownAccount;
use crate::text::visible;
use crate::upstream::{Accounts, ID_WAIT, KnownAccount, Upstream};

#[derive(Args)]
pub struct List {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Keeps a list to one account.
#[derive(Args)]
pub struct Filter {
    /// Only this account, by its name or id
    #[arg(long, value_name = "NAME")]
    pub account: Option<String>,
}

pub struct Line<'a>(pub &'a KnownAccount);

impl List {
    pub async fn run(self, client: &Client) -> Result<()> {
        let accounts: Vec<ShownAccount> = client.get("/accounts?describe=true").await?;
        if self.json {
            return say_json(&accounts);
        }
        let stopped = |it: &ShownAccount| if it.stopped { "  STOPPED" } else { "" };
        accounts.iter().try_for_each(|it| say(format_args!("{}{}", visible(&Line(&it.known).to_string()), stopped(it))))
    }
}

impl Filter {
    /// `path` with this as its query.
    pub fn on(&self, path: &str) -> String {
        let pair = self.account.iter().map(|account| ("account", account));
        format!("{path}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(pair).finish())
    }
}

/// Says where calls will go, in the accounts' order. One that takes long is told when it has answered.
pub async fn announce(accounts: &Accounts, format: Option<LogFormat>) {
    let tell = move |known: &KnownAccount| match format {
        Some(LogFormat::Json) => {
            let KnownAccount { account, id, alias, principal, problem } = known;
            let (name, upstream) = (&account.name, account.upstream.as_deref().unwrap_or("AWS"));
            tracing::info!(name, id, alias, principal, upstream, production = account.production, problem, "account");
        }
        _ => drop(say(format_args!("Account {}", visible(&Line(known).to_string())))),
    };
    let ask = |upstream: &Upstream| {
        let (upstream, accounts) = (upstream.clone(), accounts.clone());
        tokio::spawn(async move { upstream.describe(&accounts).await })
    };
    let mut asked = Vec::from_iter(accounts.served().map(ask));
    let answers = join_all(asked.iter_mut().map(|asking| tokio::time::timeout(ID_WAIT, asking)));
    // One that is not served may be marked or stopped, and be served under another name.
    let (answers, _) = tokio::join!(answers, accounts.learn_ids());
    for (answer, asking) in answers.into_iter().zip(asked) {
        match answer {
            Ok(known) => known.iter().for_each(tell),
            Err(_) => drop(tokio::spawn(async move { asking.await.iter().for_each(tell) })),
        }
    }
}

impl Display for Line<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> std::fmt::Result {
        if !self.0.account.name.is_empty() {
            write!(f, "{}: ", self.0.account.name)?;
        }
        f.write_str(&particulars(self.0).join(", "))?;
        self.0.problem.iter().try_for_each(|problem| write!(f, ". Its calls fail: {problem}"))
    }
}
