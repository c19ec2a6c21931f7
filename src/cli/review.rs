//! `countersign review`: each hold's card as it arrives, and a decision that takes a whole word.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::{Instant, sleep_until, timeout};

use super::accounts::Filter;
use super::card::{BOLD, DIM, Full};
use super::client::Client;
use super::common::say;
use super::keyboard::Keyboard;
use super::{decide, grant};
use crate::action::review::Consent;
use crate::action::{ActionId, Card};
use crate::gateway::GrantRequest;
use crate::text::visible;

struct Review<'a> {
    holds: Holds<'a>,
    keyboard: Keyboard,
    /// The cards that this person has decided or skipped.
    done: HashSet<Version>,
}

/// The gateway's list, as it was last seen.
struct Holds<'a> {
    client: &'a Client,
    path: String,
    cards: Vec<Card>,
    due: Instant,
    is_lost: bool,
}

/// A card that changes, or that gets stuck after its approval, is a new question.
type Version = (ActionId, String, bool);

/// Why a card is left without a decision.
enum Left {
    Quit,
    /// It has ended or changed, and what was being typed was meant for it as it was.
    Overtaken,
}

const POLL: Duration = Duration::from_millis(500);
const ANSWER_TIME: Duration = Duration::from_secs(10);

pub async fn run(client: &Client, filter: &Filter) -> Result<()> {
    ensure!(io::stdin().is_terminal(), "`review` needs a terminal; without one, use `holds` and `approve --digest`");
    let mut holds = Holds { client, path: filter.on("/holds"), cards: Vec::new(), due: Instant::now(), is_lost: false };
    holds.adopt(client.get(&holds.path).await?)?;
    let mut review = Review { holds, keyboard: Keyboard::open(), done: HashSet::new() };
    while let Some(card) = review.next_card().await? {
        say(format_args!("\n{}", Full(&card)))?;
        match review.decide(&card).await? {
            Ok(()) => drop(review.done.insert(version(&card))),
            Err(Left::Quit) => break,
            Err(Left::Overtaken) => {
                let what = format!("\n{BOLD}Action {} has changed or ended, and you decided nothing.{BOLD:#}", card.id);
                review.keyboard.ask(&format!("{what} Press Enter to go on.")).await?;
                if review.line_while(|_| true).await?.is_err() {
                    break;
                }
            }
        }
        review.holds.refresh().await?;
    }
    Ok(())
}

impl Review<'_> {
    /// `None` if the person quits first.
    async fn next_card(&mut self) -> Result<Option<Card>> {
        let listed: HashSet<_> = self.holds.cards.iter().map(version).collect();
        self.done.retain(|done| listed.contains(done));
        let next = |review: &Self| review.holds.cards.iter().find(|it| !review.done.contains(&version(it))).cloned();
        while next(self).is_none() {
            say(format_args!("{DIM}Waiting for holds. Type quit to leave.{DIM:#}"))?;
            if matches!(
                self.line_while(|review| next(review).is_none()).await?.as_deref(),
                Ok("quit") | Err(Left::Quit)
            ) {
                return Ok(None);
            }
        }
        Ok(next(self))
    }

    async fn decide(&mut self, card: &Card) -> Result<Result<(), Left>> {
        let choices = match (&card.stuck, card.grantable) {
            (Some(_), _) => "reject [REASON], skip or quit",
            (None, true) if card.offers_backup => {
                "approve, approve --backup, reject [REASON], grant [SCOPE], skip or quit"
            }
            (None, false) if card.offers_backup => "approve, approve --backup, reject [REASON], skip or quit",
            (None, true) => "approve, reject [REASON], grant [SCOPE], skip or quit",
            (None, false) => "approve, reject [REASON], skip or quit",
        };
        loop {
            let line = match self.ask(card, &format!("Type {choices}:")).await? {
                Ok(line) => line,
                Err(left) => return Ok(Err(left)),
            };
            let (word, rest) = line.split_once(' ').map_or((&*line, None), |(word, rest)| (word, Some(rest.trim())));
            let decided = match (word, rest) {
                ("approve", None | Some("--backup")) => self.approve(card, rest.is_some()).await,
                ("reject", reason) => decide::reject(self.holds.client, card.id, reason.map(Into::into)).await.map(Ok),
                ("grant", scope) => self.grant(card, scope).await,
                ("skip", None) => Ok(Ok(())),
                ("quit", None) => Ok(Err(Left::Quit)),
                _ => Err(anyhow::anyhow!("that is none of the choices")),
            };
            match decided {
                Err(error) => say(format_args!("Not done: {}.", visible(&format!("{error:#}"))))?,
                decided => return decided,
            }
        }
    }

    async fn approve(&mut self, card: &Card, backup: bool) -> Result<Result<(), Left>> {
        let confirm = match &card.confirm {
            Some(name) => match self.ask(card, &format!("Type {} to confirm:", visible(name))).await? {
                Ok(typed) => Some(typed),
                Err(left) => return Ok(Err(left)),
            },
            None => None,
        };
        let consent = Consent { digest: card.digest.clone(), confirm, emergency: None, backup };
        decide::approve(self.holds.client, card.id, &consent).await.map(Ok)
    }

    async fn grant(&mut self, card: &Card, scope: Option<&str>) -> Result<Result<(), Left>> {
        let question = grant::question(&grant::offers(self.holds.client, card.id).await?, scope, None, None)?;
        match self.ask(card, &format!("{question}? Type grant again:")).await? {
            Ok(line) => ensure!(line == "grant", "nothing was granted"),
            Err(left) => return Ok(Err(left)),
        }
        let request =
            GrantRequest { digest: card.digest.clone(), scope: scope.map(Into::into), count: None, lifetime: None };
        grant::give(self.holds.client, card.id, &request).await.map(Ok)
    }

    /// The next line, if the card still stands when it is typed. Nothing is drawn meanwhile but a lost connection.
    async fn ask(&mut self, card: &Card, question: &str) -> Result<Result<String, Left>> {
        self.keyboard.ask(question).await?;
        self.line_while(|review| review.holds.cards.iter().any(|listed| version(listed) == version(card))).await
    }

    /// Goes on ringing for new holds until a line is typed, or there is no longer a reason to wait for one.
    async fn line_while(&mut self, is_wanted: impl Fn(&Self) -> bool) -> Result<Result<String, Left>> {
        while is_wanted(self) {
            tokio::select! {
                line = self.keyboard.line() => return Ok(line.ok_or(Left::Quit)),
                refreshed = self.holds.refresh_when_due() => refreshed?,
            }
        }
        Ok(Err(Left::Overtaken))
    }
}

impl Holds<'_> {
    async fn refresh_when_due(&mut self) -> Result<()> {
        sleep_until(self.due).await;
        self.refresh().await
    }

    /// Fails only if the terminal does.
    async fn refresh(&mut self) -> Result<()> {
        let asked = Instant::now();
        let answer = timeout(ANSWER_TIME, self.client.get(&self.path)).await;
        let answer = answer.unwrap_or_else(|_| Err(anyhow::anyhow!("it does not answer")));
        // A long list is costly to send, so it is asked for less often.
        self.due = Instant::now() + POLL.max(if answer.is_ok() { asked.elapsed() * 4 } else { POLL });
        let was_lost = std::mem::replace(&mut self.is_lost, answer.is_err());
        match answer {
            Ok(cards) if was_lost => say("\nThe gateway is back.").and_then(|()| self.adopt(cards)),
            Ok(cards) => self.adopt(cards),
            Err(_) if was_lost => Ok(()),
            Err(error) => {
                say(format_args!(
                    "\n{BOLD}Lost the gateway{BOLD:#}, and trying again: {}",
                    visible(&format!("{error:#}"))
                ))?;
                signal("\x07")
            }
        }
    }

    /// Rings for a new card, and puts the count in the window's title.
    fn adopt(&mut self, mut cards: Vec<Card>) -> Result<()> {
        // There is nothing to decide about one unless its backup fails.
        cards.retain(|card| !card.is_backing_up());
        let known: HashSet<_> = self.cards.iter().map(version).collect();
        if cards.len() != self.cards.len() {
            signal(&format!("\x1b]2;({}) Countersign\x1b\\", cards.len()))?;
        }
        if cards.iter().any(|card| !known.contains(&version(card))) {
            signal("\x07")?;
        }
        self.cards = cards;
        Ok(())
    }
}

fn version(card: &Card) -> Version {
    (card.id, card.digest.clone(), card.stuck.is_some())
}

/// Past `say`, which drops control sequences where there are to be no colours.
fn signal(sequence: &str) -> Result<()> {
    let mut terminal = io::stdout().lock();
    if terminal.is_terminal() {
        terminal.write_all(sequence.as_bytes())?;
    }
    Ok(terminal.flush()?)
}
