//! One node's hash chain. `docs/reference/log.md` gives the format.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};
use jiff::Timestamp;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::store::error::StoreError;

/// The version of the line format, which every seal states.
pub const FORMAT: u32 = 1;

/// What comes between the signed part of a seal and its signature.
const SIGNATURE_FIELD: &str = r#","signature":""#;

/// A node's name, and the key that seals its commits.
#[derive(Clone)]
pub struct LogSigner {
    pub node: String,
    pub key: SigningKey,
}

/// The fields that follow `node` on every line.
#[derive(Deserialize)]
pub struct Link<'a> {
    pub seq: u64,
    pub prev: &'a str,
}

/// The line that ends a commit.
#[derive(Deserialize)]
pub struct Seal<'a> {
    pub node: &'a str,
    pub seq: u64,
    event: &'a str,
    next_key: Option<&'a str>,
    #[serde(skip)]
    pub line: &'a [u8],
}

/// The last line of a chain.
#[derive(Clone, Copy)]
pub struct ChainHead {
    pub seq: u64,
    hash: [u8; 64],
}

pub struct HashChain {
    signer: LogSigner,
    head: ChainHead,
    /// The lines of the commit under way, and their time.
    lines: Vec<u8>,
    time: String,
    /// The key that the commit under way hands over to.
    next_key: Option<SigningKey>,
    /// The key that the last commit retired, in case that did not land.
    retired_key: Option<SigningKey>,
}

/// A place in the commit under way.
pub struct Savepoint {
    head: ChainHead,
    length: usize,
    next_key: Option<SigningKey>,
}

impl<'a> Seal<'a> {
    pub fn parse(line: &'a [u8]) -> Result<Self, StoreError> {
        let seal = Self { line, ..serde_json::from_slice(line)? };
        if seal.event == "seal" { Ok(seal) } else { Err(StoreError::Damaged("a commit has no seal".into())) }
    }

    /// As an anchor.
    pub fn file_name(&self) -> String {
        format!("{}-{:015}.json", self.node, self.seq)
    }

    pub(in crate::store) fn is_signed_by(&self, key: &VerifyingKey) -> bool {
        self.parts().is_some_and(|(signed, signature)| key.verify_strict(signed.as_bytes(), &signature).is_ok())
    }

    /// Whether the chain's next seal is due from `key`.
    pub(in crate::store) fn is_followed_by(&self, key: &VerifyingKey) -> bool {
        self.next_key.map_or_else(|| self.is_signed_by(key), |next| next == hex::encode(key))
    }

    fn parts(&self) -> Option<(&str, Signature)> {
        let (signed, rest) = str::from_utf8(self.line).ok()?.split_once(SIGNATURE_FIELD)?;
        let signature = STANDARD.decode(rest.strip_suffix("\"}")?).ok()?;
        Some((signed, Signature::from_slice(&signature).ok()?))
    }
}

impl ChainHead {
    /// What the first line follows.
    pub const START: Self = Self { seq: 0, hash: [b'0'; 64] };

    pub fn of(seq: u64, line: &[u8]) -> Self {
        let mut hash = [0; 64];
        // The buffer is exactly twice the digest's length, so this cannot fail.
        let _ = hex::encode_to_slice(Sha256::digest(line), &mut hash);
        Self { seq, hash }
    }

    /// In hex.
    pub fn hash(&self) -> &[u8] {
        &self.hash
    }
}

impl HashChain {
    pub fn new(signer: LogSigner, last_line: Option<&[u8]>) -> Result<Self, StoreError> {
        let (lines, time) = (Vec::new(), String::new());
        let mut chain = Self { signer, head: ChainHead::START, lines, time, next_key: None, retired_key: None };
        if !chain.may_follow(last_line)? {
            return Err(StoreError::Failed("signing.key is not the key that this node's chain goes on with".into()));
        }
        chain.continue_from(last_line).map(|()| chain)
    }

    /// Drops any lines that are not sealed, and goes on after `last_line`.
    pub fn continue_from(&mut self, last_line: Option<&[u8]>) -> Result<(), StoreError> {
        self.lines.clear();
        self.next_key = None;
        if let Some(retired) = self.retired_key.take()
            && (last_line.is_none() || !self.may_follow(last_line)?)
        {
            self.signer.key = retired;
        }
        self.head = match last_line {
            Some(line) => ChainHead::of(serde_json::from_slice::<Link<'_>>(line)?.seq, line),
            None => ChainHead::START,
        };
        Ok(())
    }

    pub fn node(&self) -> &str {
        &self.signer.node
    }

    /// This commit's seal names `next`, which signs all later ones.
    pub fn hand_over(&mut self, next: SigningKey) {
        self.next_key = Some(next);
    }

    pub fn begin(&mut self, now: Timestamp) {
        self.time = format!("{now:.3}");
    }

    /// Adds the fields of a JSON object as the next line.
    pub fn push(&mut self, object: &[u8]) {
        let start = self.open_line();
        self.lines.extend_from_slice(object.get(1..).unwrap_or_default());
        self.close_line(start);
    }

    pub fn savepoint(&self) -> Savepoint {
        Savepoint { head: self.head, length: self.lines.len(), next_key: self.next_key.clone() }
    }

    pub fn roll_back(&mut self, to: Savepoint) {
        self.lines.truncate(to.length);
        (self.head, self.next_key) = (to.head, to.next_key);
    }

    /// Signs the head, and hands over the commit's lines, if it has any.
    pub fn seal(&mut self) -> Option<Vec<u8>> {
        if self.lines.is_empty() {
            return None;
        }
        let start = self.open_line();
        self.write(format_args!(r#""event":"seal","format":{FORMAT}"#));
        if let Some(next) = self.next_key.as_ref().map(SigningKey::verifying_key) {
            self.write(format_args!(r#","next_key":"{}""#, hex::encode(next)));
        }
        let signature = self.signer.key.sign(self.lines.get(start..).unwrap_or_default());
        self.retired_key = self.next_key.take().map(|next| std::mem::replace(&mut self.signer.key, next));
        self.write(format_args!("{SIGNATURE_FIELD}{}\"}}", STANDARD.encode(signature.to_bytes())));
        self.close_line(start);
        Some(std::mem::replace(&mut self.lines, Vec::with_capacity(32 << 10)))
    }

    fn may_follow(&self, last_line: Option<&[u8]>) -> Result<bool, StoreError> {
        Ok(last_line
            .map(Seal::parse)
            .transpose()?
            .is_none_or(|seal| seal.is_followed_by(&self.signer.key.verifying_key())))
    }

    fn open_line(&mut self) -> usize {
        let start = self.lines.len();
        let seq = (self.head.seq + 1).to_string();
        let parts: [&[u8]; 9] = [
            br#"{"node":""#,
            self.signer.node.as_bytes(),
            br#"","seq":"#,
            seq.as_bytes(),
            br#","prev":""#,
            self.head.hash(),
            br#"","time":""#,
            self.time.as_bytes(),
            br#"","#,
        ];
        parts.iter().for_each(|part| self.lines.extend_from_slice(part));
        start
    }

    fn close_line(&mut self, start: usize) {
        self.head = ChainHead::of(self.head.seq + 1, self.lines.get(start..).unwrap_or_default());
        self.lines.push(b'\n');
    }

    fn write(&mut self, text: std::fmt::Arguments<'_>) {
        // Writing to a vector cannot fail.
        let _ = self.lines.write_fmt(text);
    }
}
