//! Slack's request signatures. The webhook uses the same scheme.

use jiff::Timestamp;
use ring::hmac;
use subtle::ConstantTimeEq;

pub struct SigningKey(hmac::Key);

/// How far a timestamp may be from now, in seconds. This bounds a replay.
const TOLERANCE: u64 = 300;

impl SigningKey {
    pub fn new(secret: &str) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()))
    }

    pub fn sign(&self, timestamp: &str, body: &[u8]) -> String {
        format!("v0={}", hex::encode(hmac::sign(&self.0, &[b"v0:", timestamp.as_bytes(), b":", body].concat())))
    }

    pub fn verifies(&self, timestamp: &str, body: &[u8], signature: &str, now: Timestamp) -> bool {
        timestamp.parse().is_ok_and(|sent: i64| sent.abs_diff(now.as_second()) <= TOLERANCE)
            && self.sign(timestamp, body).as_bytes().ct_eq(signature.as_bytes()).into()
    }
}
