//! Sign-in codes and browser sessions. Each stands for an operator's token, and so dies with it.
//!
//! There is no cookie. Cookies ignore ports, so any server that an agent started on this host would be sent one.

use std::num::NonZero;

use jiff::{SignedDuration, Timestamp};
use lru::LruCache;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::clock::later;
use crate::vault::{self, VaultError};

#[derive(Default)]
pub struct Sessions {
    codes: Passes,
    sessions: Passes,
}

/// Tokens and their deadlines, by the hash of a secret, so that a lookup's timing says nothing about it.
struct Passes(Mutex<LruCache<[u8; 32], (String, Timestamp)>>);

const CODE_LIFETIME: SignedDuration = SignedDuration::from_mins(10);
const SESSION_LIFETIME: SignedDuration = SignedDuration::from_hours(12);
const KEPT: NonZero<usize> = NonZero::new(1024).unwrap();

impl Sessions {
    /// Returns a code that works once.
    pub fn invite(&self, token: &str, now: Timestamp) -> Result<String, VaultError> {
        self.codes.issue(token, later(now, CODE_LIFETIME))
    }

    /// Trades a code for a session.
    pub fn sign_in(&self, code: &str, now: Timestamp) -> Result<Option<String>, VaultError> {
        let invited = self.codes.take(code).filter(|(_, until)| now < *until);
        invited.map(|(token, _)| self.sessions.issue(&token, later(now, SESSION_LIFETIME))).transpose()
    }

    pub fn token(&self, session: &str, now: Timestamp) -> Option<String> {
        self.sessions.0.lock().get(&hash(session)).filter(|(_, until)| now < *until).map(|(token, _)| token.clone())
    }

    pub fn sign_out(&self, session: &str) {
        self.sessions.take(session);
    }
}

impl Passes {
    fn issue(&self, token: &str, until: Timestamp) -> Result<String, VaultError> {
        let secret = hex::encode(vault::random::<20>()?);
        self.0.lock().put(hash(&secret), (token.to_owned(), until));
        Ok(secret)
    }

    fn take(&self, secret: &str) -> Option<(String, Timestamp)> {
        self.0.lock().pop(&hash(secret))
    }
}

impl Default for Passes {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(KEPT)))
    }
}

fn hash(secret: &str) -> [u8; 32] {
    Sha256::digest(secret).into()
}
