//! Keeps one channel in step with the holds. It sends what is true now, so changes that it fell behind on merge.
//!
//! A crash or a lost answer can repeat a message. One that keeps failing is tried again when its hold changes, or the
//! gateway restarts.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Response, header};
use jiff::Timestamp;
use serde_json::Value;

use crate::action::{ActionId, Card, Line, State};
use crate::console::api::blocking;
use crate::console::open::Open;
use crate::gateway::{Access, AccessError, Delivered, Operators};
use crate::store::StoreError;

pub trait Channel: Send + Sync + 'static {
    const NAME: &str;

    /// The names or ids of the accounts whose holds it is told of. `None` is all.
    fn accounts(&self) -> Option<&[String]>;

    /// `earlier` is the receipt for the last news of this hold. Returns the receipt for this.
    fn deliver(&self, news: &News, earlier: Option<Value>) -> impl Future<Output = Result<Value, Failure>> + Send;
}

pub struct News {
    pub card: Card,
    /// The line that ended the hold.
    pub ending: Option<Line>,
    /// The card in the web console.
    pub url: String,
    pub time: Timestamp,
}

pub struct Failure {
    pub why: String,
    retry_after: Option<Duration>,
}

struct Delivery<C> {
    channel: Arc<C>,
    gateway: Operators,
    console: String,
}

pub const TIME_LIMIT: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(250);
/// The pauses between these double from one second, and add up to about two minutes.
const ATTEMPTS: u32 = 8;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub fn start<C: Channel>(channel: Arc<C>, gateway: &Operators, console: &str) {
    let delivery = Delivery { channel, gateway: gateway.clone(), console: console.trim_end_matches('/').into() };
    tokio::spawn(async move {
        tokio::select! { () = delivery.gateway.closing() => {}, () = delivery.run() => {} }
    });
}

/// The body of a 2xx answer.
pub fn accepted(answer: Result<Response<Bytes>, String>) -> Result<Bytes, Failure> {
    let answer = answer?;
    if answer.status().is_success() {
        return Ok(answer.into_body());
    }
    let seconds = answer.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Err(Failure { why: format!("it answered {}", answer.status()), retry_after: seconds.map(Duration::from_secs) })
}

impl<C: Channel> Delivery<C> {
    async fn run(&self) {
        loop {
            let Err(error) = self.follow().await;
            tracing::warn!("{} cannot follow the log: {error}", C::NAME);
            tokio::time::sleep(TIME_LIMIT).await;
        }
    }

    async fn follow(&self) -> Result<std::convert::Infallible, AccessError> {
        // Holds may have ended while nothing was following.
        let told = self.gateway.delivered(&format!("{}/", C::NAME))?;
        let mut due: BTreeSet<ActionId> = told.iter().map(|told| told.action).collect();
        let mut open = Open::default();
        loop {
            let access = self.gateway.observer();
            let touched;
            (touched, open) = blocking(move || Ok((open.catch_up(&access)?, open))).await?;
            due.extend(touched);
            while let Some(id) = due.pop_first() {
                self.persist(id).await;
            }
            tokio::time::sleep(TICK).await;
        }
    }

    async fn persist(&self, id: ActionId) {
        for attempt in 1..=ATTEMPTS {
            let Err(Failure { why, retry_after }) = self.tell(id).await else { return };
            let why = crate::text::visible(&why);
            tracing::warn!("{} was not told of action {id} (attempt {attempt} of {ATTEMPTS}): {why}", C::NAME);
            if attempt < ATTEMPTS {
                let pause = retry_after.unwrap_or(Duration::from_secs(1 << (attempt - 1)));
                tokio::time::sleep(pause.min(LONGEST_PAUSE)).await;
            }
        }
    }

    fn is_for(&self, card: &Card) -> Result<bool, AccessError> {
        let Some(accounts) = self.channel.accounts() else { return Ok(true) };
        let access = self.gateway.observer();
        let meant = accounts.iter().map(|it| access.account_meant(Some(it))).collect::<Result<Vec<_>, _>>()?;
        Ok(meant.iter().flatten().any(|account| card.is_in(account)))
    }

    async fn tell(&self, id: ActionId) -> Result<(), Failure> {
        let key = format!("{}/{id}", C::NAME);
        let earlier = self.gateway.delivered(&key)?.pop();
        let (access, url, is_known) =
            (self.gateway.observer(), format!("{}/#/actions/{id}", self.console), earlier.is_some());
        let Some(news) = blocking(move || News::of(&access, id, url, is_known)).await? else { return Ok(()) };
        if !is_known && !self.is_for(&news.card)? {
            return Ok(());
        }
        let version = news.version();
        if earlier.as_ref().is_some_and(|earlier| earlier.version == version) {
            return Ok(());
        }
        let receipt = self.channel.deliver(&news, earlier.map(|earlier| earlier.receipt)).await?;
        let delivered = news.ending.is_none().then_some(Delivered { action: id, version, receipt });
        Ok(self.gateway.note_delivery(key, delivered).await?)
    }
}

impl News {
    /// Differs whenever there is something new to say.
    pub fn version(&self) -> String {
        let step = if self.ending.is_some() { "settled".into() } else { self.card.approvals.len().to_string() };
        format!("{}-{}-{step}", self.card.id, self.card.digest)
    }

    /// A hold that ended before the channel knew of it is not news.
    fn of(access: &Access, id: ActionId, url: String, is_known: bool) -> Result<Option<Self>, AccessError> {
        let time = access.now();
        match access.open_card(id)? {
            Some(card) if card.state == State::HeldForReview => Ok(Some(Self { card, ending: None, url, time })),
            _ if is_known => {
                let shown = access.show(id)?;
                let since = shown.history.into_iter().rev().take_while(|line| line.state != Some(State::HeldForReview));
                // This is the last news of it, so an undo that is under way would stay half done there.
                let card = shown.card.map(|card| Card { results: Vec::new(), ..card });
                Ok(card.map(|card| Self { card, ending: since.last(), url, time }))
            }
            _ => Ok(None),
        }
    }
}

impl From<String> for Failure {
    fn from(why: String) -> Self {
        Self { why, retry_after: None }
    }
}

impl From<AccessError> for Failure {
    fn from(error: AccessError) -> Self {
        error.to_string().into()
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        error.to_string().into()
    }
}
