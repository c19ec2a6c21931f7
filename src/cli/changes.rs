//! `changes`: what is different in the account, by resource.

use std::fmt::{Display, Formatter};

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use http::Method;

use super::card::{BOLD, DIM, local};
use super::client::Client;
use super::common::{say, say_json};
use super::undo::Which;
use crate::console::changes::{self, Entry, Group, Kind};
use crate::text::visible;
use crate::undo::Selector;
use crate::undo::listing::Listing;

#[derive(clap::Args)]
pub struct Changes {
    #[command(flatten)]
    which: Which,
    /// Print JSON, with nothing shortened
    #[arg(long)]
    json: bool,
    /// Print Markdown, for a pull request or a ticket
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

struct Text<'a>(&'a Listing);

impl Changes {
    pub async fn run(self, client: &Client) -> Result<()> {
        let query = query(self.which.selector(Vec::new()));
        if self.json {
            say_json(&client.get::<Listing>(&format!("/changes?{query}")).await?)
        } else if self.markdown {
            let answer = client.request(Method::GET, &format!("/changes/markdown?{query}"), Vec::new()).await?;
            say(String::from_utf8_lossy(answer.body()).trim_end())
        } else {
            say(Text(&client.get(&format!("/changes/brief?{query}")).await?).to_string().trim_end())
        }
    }
}

fn query(Selector { agent, account, since, plan, .. }: Selector) -> String {
    let parts = [
        ("agent", agent),
        ("account", account),
        ("since", since.map(|it| it.to_string())),
        ("plan", plan.map(|it| it.to_string())),
    ];
    let given = parts.into_iter().filter_map(|(name, value)| Some((name, value?)));
    form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
}

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> std::fmt::Result {
        let listing = self.0;
        for Group { kind, entries } in changes::groups(listing) {
            let remark = Some(kind.remark()).filter(|it| !it.is_empty()).map(|it| format!("  {DIM}{it}{DIM:#}"));
            writeln!(f, "{BOLD}{}{BOLD:#}{}", kind.title(), remark.unwrap_or_default())?;
            entries.iter().try_for_each(|it| entry(f, kind, it))?;
            writeln!(f)?;
        }
        writeln!(f, "{BOLD}{}{BOLD:#}  {DIM}Since {}.{DIM:#}", changes::headline(listing), local(listing.since))?;
        changes::total(listing).iter().try_for_each(|total| writeln!(f, "{total}"))?;
        listing.notes.iter().try_for_each(|note| writeln!(f, "{DIM}{}{DIM:#}", visible(note)))
    }
}

fn entry(f: &mut Formatter<'_>, kind: Kind, entry: &Entry) -> std::fmt::Result {
    let (sign, style) = match kind {
        Kind::Unknown => ('?', AnsiColor::Magenta.on_default()),
        Kind::Created => ('+', AnsiColor::Green.on_default()),
        Kind::Changed => ('~', AnsiColor::Yellow.on_default()),
        Kind::Deleted => ('-', AnsiColor::Red.on_default()),
        Kind::Executed | Kind::Other => ('>', Style::new()),
    };
    let cost = entry.cost.as_ref().map(|cost| format!("  ({cost})")).unwrap_or_default();
    writeln!(f, "  {style}{sign} {}{style:#}{cost}", visible(&entry.title))?;
    entry.rows.iter().try_for_each(|row| writeln!(f, "      {}", visible(row)))?;
    let ids = String::from_iter(entry.few_actions().iter().map(|id| format!(" {id}")));
    let Some(undo) = &entry.undo else { return writeln!(f, "      {DIM}{} {ids}{DIM:#}", visible(&entry.by)) };
    let ids = if ids.is_empty() { " (--json lists its many actions)" } else { &ids };
    writeln!(f, "      {DIM}{}{DIM:#}", visible(&entry.by))?;
    let style = if entry.can_be_undone() { DIM } else { AnsiColor::Yellow.on_default() };
    writeln!(f, "      {style}{}{style:#} {DIM}{ids}{DIM:#}", visible(&undo.to_string()))
}
