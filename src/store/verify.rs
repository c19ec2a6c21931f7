//! Checking an exported log with nothing but a public key.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ed25519_dalek::{Signature, VerifyingKey};
use serde::Deserialize;

use super::chain::{FORMAT, Head, Link, SIGNATURE_FIELD};

/// Takes the lines in order.
pub struct Verifier {
    key: VerifyingKey,
    lines: u64,
    chains: BTreeMap<String, Progress>,
}

#[derive(Debug, PartialEq)]
pub struct Intact {
    pub lines: u64,
    pub nodes: usize,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {fault}")]
pub struct Broken {
    /// Counted from 1.
    pub line: u64,
    pub fault: String,
}

/// A seal covers every line before it, so only one in this many is checked, unless that one fails.
const SEALS_A_CHECK: usize = 4096;

struct Progress {
    head: Head,
    head_line: u64,
    /// The first line that no seal follows yet.
    unsealed: Option<u64>,
    unchecked: Vec<Seal>,
}

struct Seal {
    /// The line numbers of its commit.
    first: u64,
    last: u64,
    line: Vec<u8>,
}

#[derive(Deserialize)]
struct Fields<'a> {
    node: &'a str,
    seq: u64,
    prev: &'a str,
    time: &'a str,
    event: Option<&'a str>,
    format: Option<u32>,
}

impl Verifier {
    pub fn new(key: VerifyingKey) -> Self {
        Self { key, lines: 0, chains: BTreeMap::new() }
    }

    /// `line` is without its line ending.
    pub fn push(&mut self, line: &[u8]) -> Result<(), Broken> {
        self.lines += 1;
        // A forged commit that came earlier is the first fault.
        self.follow(line).map_err(|broken| self.check_seals().err().filter(|e| e.line < broken.line).unwrap_or(broken))
    }

    pub fn finish(mut self) -> Result<Intact, Broken> {
        self.check_seals()?;
        if let Some(line) = self.chains.values().filter_map(|chain| chain.unsealed).min() {
            return Err(Broken { line, fault: "no seal follows it: the log was cut short or added to".into() });
        }
        if self.lines == 0 {
            return Err(Broken { line: 1, fault: "the log is empty, and a real one never is".into() });
        }
        Ok(Intact { lines: self.lines, nodes: self.chains.len() })
    }

    fn follow(&mut self, line: &[u8]) -> Result<(), Broken> {
        let number = self.lines;
        let broken = |fault| Broken { line: number, fault };
        let Fields { node, seq, prev, time, event, format } =
            serde_json::from_slice(line).map_err(|error| broken(format!("it is not a log line: {error}")))?;
        let chain = match self.chains.get_mut(node) {
            Some(chain) => chain,
            None => self.chains.entry(node.to_owned()).or_insert_with(Progress::new),
        };
        chain.link(&Link { node, seq, prev, time }, line, number)?;
        let first = *chain.unsealed.get_or_insert(number);
        if event == Some("seal") {
            if format != Some(FORMAT) {
                return Err(broken(format!("it is not in format {FORMAT}, the one that this version reads")));
            }
            chain.unsealed = None;
            chain.unchecked.push(Seal { first, last: number, line: line.to_vec() });
            if chain.unchecked.len() == SEALS_A_CHECK {
                chain.check_seals(&self.key)?;
            }
        }
        Ok(())
    }

    fn check_seals(&mut self) -> Result<(), Broken> {
        let faults = self.chains.values_mut().filter_map(|chain| chain.check_seals(&self.key).err());
        faults.min_by_key(|broken| broken.line).map_or(Ok(()), Err)
    }
}

impl Progress {
    fn new() -> Self {
        Self { head: Head::START, head_line: 0, unsealed: None, unchecked: Vec::new() }
    }

    fn link(&mut self, link: &Link<'_>, line: &[u8], number: u64) -> Result<(), Broken> {
        let expected = self.head.seq + 1;
        if link.seq != expected {
            let fault = format!("it has seq {} where {expected} is due: a line was dropped, added or moved", link.seq);
            return Err(Broken { line: number, fault });
        }
        if link.prev.as_bytes() != self.head.hash() {
            let fault = format!("its hash is not the `prev` of line {number}: one of the two was changed");
            return Err(Broken { line: self.head_line.max(1), fault });
        }
        (self.head, self.head_line) = (Head::of(link.seq, line), number);
        Ok(())
    }

    fn check_seals(&mut self, key: &VerifyingKey) -> Result<(), Broken> {
        let seals = std::mem::take(&mut self.unchecked);
        if seals.last().is_none_or(|seal| seal.is_signed_by(key)) {
            return Ok(());
        }
        // Whoever rewrites the chain from some line on spoils every seal from there on.
        let forged = seals.get(seals.partition_point(|seal| seal.is_signed_by(key)));
        let (first, last) = forged.map_or((1, self.head_line), |seal| (seal.first, seal.last));
        let fault = format!("the seal on line {last} is not this key's: the commit was changed, or the key is another");
        Err(Broken { line: first, fault })
    }
}

impl Seal {
    fn is_signed_by(&self, key: &VerifyingKey) -> bool {
        self.parts().is_some_and(|(signed, signature)| key.verify_strict(signed.as_bytes(), &signature).is_ok())
    }

    fn parts(&self) -> Option<(&str, Signature)> {
        let (signed, rest) = str::from_utf8(&self.line).ok()?.split_once(SIGNATURE_FIELD)?;
        let signature = STANDARD.decode(rest.strip_suffix("\"}")?).ok()?;
        Some((signed, Signature::from_slice(&signature).ok()?))
    }
}
