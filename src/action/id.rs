//! Action ids. One starts with its time, so the log can be searched for it with no index.

use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::vault::{self, VaultError};

/// Sixteen characters of Crockford's base 32: 45 bits of milliseconds, then 35 of a counter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct ActionId([u8; 16]);

/// Makes ids. The counter starts at random, so that nodes and restarts do not collide.
pub struct Ids(AtomicU64);

#[derive(Debug, thiserror::Error)]
#[error("an id is 16 letters and digits, as `countersign holds` prints it")]
pub struct NotAnId;

const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
const COUNTER_BITS: u32 = 35;

impl Ids {
    pub fn new() -> Result<Self, VaultError> {
        Ok(Self(AtomicU64::new(u64::from_be_bytes(vault::random()?))))
    }

    pub fn next(&self, now: Timestamp) -> ActionId {
        let counter = self.0.fetch_add(1, Ordering::Relaxed) % (1 << COUNTER_BITS);
        let bits = (now.as_millisecond() as u128) << COUNTER_BITS | u128::from(counter);
        ActionId(std::array::from_fn(|at| DIGITS.get((bits >> (75 - 5 * at)) as usize % 32).copied().unwrap_or(b'0')))
    }
}

impl ActionId {
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }

    pub fn made(self) -> Timestamp {
        let value = |digit| DIGITS.iter().position(|known| known == digit).unwrap_or(0) as u128;
        let bits = self.0.iter().fold(0, |bits, digit| bits << 5 | value(digit));
        Timestamp::from_millisecond((bits >> COUNTER_BITS) as i64).unwrap_or(Timestamp::MAX)
    }
}

impl FromStr for ActionId {
    type Err = NotAnId;

    fn from_str(text: &str) -> Result<Self, NotAnId> {
        <[u8; 16]>::try_from(text.as_bytes()).map_err(|_| NotAnId)?.try_into()
    }
}

impl TryFrom<[u8; 16]> for ActionId {
    type Error = NotAnId;

    fn try_from(digits: [u8; 16]) -> Result<Self, NotAnId> {
        let digits = digits.map(|it| it.to_ascii_lowercase());
        let is_digit = |it: &u8| it.is_ascii_alphanumeric() && !matches!(it, b'i' | b'l' | b'o' | b'u');
        if digits.iter().all(is_digit) { Ok(Self(digits)) } else { Err(NotAnId) }
    }
}

impl TryFrom<String> for ActionId {
    type Error = NotAnId;

    fn try_from(text: String) -> Result<Self, NotAnId> {
        text.parse()
    }
}

impl Serialize for ActionId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl std::fmt::Display for ActionId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}

impl std::fmt::Debug for ActionId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}
