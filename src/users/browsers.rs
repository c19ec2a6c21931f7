//! Sign-in codes and browsers' sessions. Each stands for an operator's token, and so dies with it.
//!
//! They are in the store, so that every replica knows them. It holds only their hashes.
//!
//! The operator API takes no session, so one that is stolen cannot make keys, operators or sign-in links.

use jiff::SignedDuration;

use super::operators::{self, Operator, hash};
use crate::store::{Lapsing, StoreError, Tx, View};
use crate::vault;

/// Why a code or a session lets nobody in.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SignedOut {
    #[error("Run `countersign console` and open the link that it prints.")]
    NoSession,
    #[error("That link has expired, or has been used already. Run `countersign console` for another.")]
    LinkSpent,
    #[error(
        "Your operator was removed, or its token was replaced, so no link made with that token will work. An admin \
         can issue another with `countersign operators add`."
    )]
    Removed,
}

/// The hash of the token that each stands for, by its own hash.
const CODES: Lapsing<String> = Lapsing::new("sign-in-codes");
const SESSIONS: Lapsing<String> = Lapsing::new("browser-sessions");

const CODE_LIFETIME: SignedDuration = SignedDuration::from_mins(10);
const SESSION_LIFETIME: SignedDuration = SignedDuration::from_hours(12);

/// Returns a code that works once.
pub fn invite(tx: &mut Tx<'_>, token: &str) -> Result<String, StoreError> {
    issue(tx, &CODES, hash(token), CODE_LIFETIME)
}

/// Trades a code for a session.
pub fn sign_in(tx: &mut Tx<'_>, code: &str) -> Result<Result<String, SignedOut>, StoreError> {
    let Some(token_hash) = tx.view().recall(&CODES, &hash(code))? else { return Ok(Err(SignedOut::LinkSpent)) };
    tx.forget(&CODES, &hash(code))?;
    if operators::with_token_hash(&tx.view(), &token_hash)?.is_none() {
        return Ok(Err(SignedOut::Removed));
    }
    issue(tx, &SESSIONS, token_hash, SESSION_LIFETIME).map(Ok)
}

pub fn is_invited(view: &View<'_>, code: &str) -> Result<bool, StoreError> {
    Ok(view.recall(&CODES, &hash(code))?.is_some())
}

pub fn operator(view: &View<'_>, session: &str) -> Result<Result<Operator, SignedOut>, StoreError> {
    let Some(token_hash) = view.recall(&SESSIONS, &hash(session))? else { return Ok(Err(SignedOut::NoSession)) };
    Ok(operators::with_token_hash(view, &token_hash)?.ok_or(SignedOut::Removed))
}

pub fn sign_out(tx: &mut Tx<'_>, session: &str) -> Result<(), StoreError> {
    tx.forget(&SESSIONS, &hash(session))
}

fn issue(
    tx: &mut Tx<'_>,
    table: &Lapsing<String>,
    token_hash: String,
    lifetime: SignedDuration,
) -> Result<String, StoreError> {
    let secret = hex::encode(vault::random::<20>()?);
    tx.keep(table, &hash(&secret), token_hash, lifetime).map(|()| secret)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::Clock;
    use crate::store::testing::Disk;

    #[tokio::test]
    async fn codes_and_sessions_lapse_and_neither_stands_for_the_other() {
        let clock = Clock::default();
        let store = Disk::default().store(&clock).unwrap();
        store.transact(|tx| operators::add_first(tx, "token")).await.unwrap();
        let code = || store.transact(|tx| invite(tx, "token"));
        let (late, prompt) = (code().await.unwrap(), code().await.unwrap());
        let trade = async |code: String| store.transact(move |tx| sign_in(tx, &code)).await.unwrap();
        let who = |session: &str| store.view(|view| operator(view, session)).unwrap().map(|it| it.name);

        assert_eq!(who(&prompt), Err(SignedOut::NoSession));
        let session = trade(prompt).await.unwrap();
        assert_eq!(trade(session.clone()).await, Err(SignedOut::LinkSpent));
        clock.advance(CODE_LIFETIME);
        assert_eq!(trade(late).await, Err(SignedOut::LinkSpent));
        assert_eq!(who(&session).unwrap(), "operator");
        clock.advance(SESSION_LIFETIME - CODE_LIFETIME);
        assert_eq!(who(&session), Err(SignedOut::NoSession));
    }
}
