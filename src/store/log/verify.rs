//! Checking an exported log with nothing but a public key. `docs/reference/log.md` gives the rules.

use std::collections::BTreeMap;

use ed25519_dalek::VerifyingKey;
use serde::Deserialize;

use super::chain::{ChainHead, FORMAT, Link, Seal};

/// Takes the lines in order.
pub struct Verifier {
    /// The first key, and then each that a seal has named.
    keys: Vec<VerifyingKey>,
    lines: u64,
    chains: BTreeMap<String, ChainProgress>,
    /// Nothing but seals has come since a file began.
    at_top: bool,
    /// The last archived line of each node, where the log does not begin at its beginning.
    begins_after: Seqs,
    /// An `archived` line agrees with `begins_after`.
    is_vouched: bool,
    /// The seals that named a next key.
    handovers: Vec<Vec<u8>>,
    /// By node and `seq`: those that no line has matched yet.
    anchors: BTreeMap<String, BTreeMap<u64, Vec<u8>>>,
    anchored: usize,
}

/// A `seq` for each node.
pub type Seqs = BTreeMap<String, u64>;

#[derive(Debug, Default, PartialEq)]
pub struct Intact {
    pub lines: u64,
    pub nodes: usize,
    pub rotations: usize,
    /// The earlier lines, which were archived and not given.
    pub archived: u64,
    /// The anchors that matched, and those that are of archived lines.
    pub anchored: usize,
    /// The lines that no anchor follows in their chain.
    pub unanchored: u64,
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

struct ChainProgress {
    head: ChainHead,
    head_line: u64,
    /// Known from the first seal on.
    key: Option<VerifyingKey>,
    /// The first line that no seal follows yet.
    unsealed: Option<u64>,
    unchecked: Vec<SealedCommit>,
    last_checked: Vec<u8>,
    unanchored: u64,
}

/// The lines of one commit.
struct SealedCommit {
    /// Line numbers.
    first: u64,
    last: u64,
    seal: Vec<u8>,
}

#[derive(Deserialize)]
struct LinkFields<'a> {
    node: &'a str,
    seq: u64,
    prev: &'a str,
    /// A line without one is malformed.
    #[serde(rename = "time")]
    _time: &'a str,
    event: Option<&'a str>,
    format: Option<u32>,
    next_key: Option<&'a str>,
    through: Option<Seqs>,
}

impl Verifier {
    pub fn new(key: VerifyingKey) -> Self {
        Self {
            keys: vec![key],
            lines: 0,
            chains: BTreeMap::new(),
            at_top: true,
            begins_after: Seqs::new(),
            is_vouched: false,
            handovers: Vec::new(),
            anchors: BTreeMap::new(),
            anchored: 0,
        }
    }

    /// Requires the log to hold this seal. Says whether it is one, and the only one for its place.
    pub fn anchor(&mut self, line: &[u8]) -> bool {
        Seal::parse(line).is_ok_and(|seal| {
            let other = self.anchors.entry(seal.node.into()).or_default().insert(seal.seq, line.to_vec());
            other.is_none_or(|other| other == line)
        })
    }

    /// The next line is the first of another archive, or of the export that follows them.
    pub fn next_file(&mut self) -> Result<(), Broken> {
        self.at_top = true;
        self.check_seals()
    }

    /// `line` is without its line ending.
    pub fn push(&mut self, line: &[u8]) -> Result<(), Broken> {
        self.lines += 1;
        // A forged commit that came earlier is the first fault.
        self.follow(line).map_err(|broken| self.check_seals().err().filter(|e| e.line < broken.line).unwrap_or(broken))
    }

    /// How far each chain has come, and the seals from which a verifier could go on without the lines so far.
    pub fn carry(&mut self) -> Result<(Seqs, Vec<Vec<u8>>), Broken> {
        self.check_sealed()?;
        let heads = self.chains.values().map(|chain| &chain.last_checked).filter(|seal| !self.handovers.contains(seal));
        let seqs = self.chains.iter().map(|(node, chain)| (node.clone(), chain.head.seq));
        Ok((seqs.collect(), self.handovers.iter().chain(heads).cloned().collect()))
    }

    pub fn finish(mut self) -> Result<Intact, Broken> {
        self.check_sealed()?;
        let broken = |line, fault: &str| Err(Broken { line, fault: fault.into() });
        if self.lines == 0 {
            return broken(1, "the log is empty, and a real one never is");
        }
        if !self.begins_after.is_empty() && !self.is_vouched {
            return broken(1, "earlier lines are missing, and no line says that they were archived");
        }
        for (node, anchors) in &self.anchors {
            let Some((seq, _)) = anchors.last_key_value() else { continue };
            // Whoever has a key could claim that every anchored line was archived.
            let fault = match self.begins_after.get(node).is_some_and(|begin| seq <= begin) {
                true => {
                    format!("node {node} anchored its seq {seq}, which is said to be archived: give the archives first")
                }
                false => format!("the log ends here, but node {node} anchored its seq {seq}"),
            };
            return broken(self.lines + 1, &fault);
        }
        Ok(Intact {
            lines: self.lines,
            nodes: self.chains.len(),
            rotations: self.handovers.len(),
            archived: self.begins_after.values().fold(0, |sum, seq| sum.saturating_add(*seq)),
            anchored: self.anchored,
            unanchored: self.chains.values().map(|chain| chain.unanchored).sum(),
        })
    }

    fn follow(&mut self, line: &[u8]) -> Result<(), Broken> {
        let number = self.lines;
        let broken = |fault| Broken { line: number, fault };
        let opening = opening_of_action(line);
        let LinkFields { node, seq, prev, event, format, next_key, through, .. } =
            serde_json::from_slice(opening.as_deref().unwrap_or(line))
                .map_err(|error| broken(format!("it is not a log line: {error}")))?;
        let is_seal = event == Some("seal");
        // A commit never begins with its seal, so these were carried over from an archive.
        self.at_top &= is_seal;
        let is_first_file = || self.chains.iter().all(|(node, it)| self.begins_after.get(node) == Some(&it.head.seq));
        if self.at_top && !is_first_file() {
            let known =
                self.chains.values().map(|chain| &chain.last_checked).chain(&self.handovers).any(|it| it == line);
            return if known { Ok(()) } else { Err(broken("this file does not go on from the one before".into())) };
        }
        let chain = match self.chains.get_mut(node) {
            Some(chain) => chain,
            None => self.chains.entry(node.to_owned()).or_insert_with(ChainProgress::new),
        };
        if self.at_top && seq > chain.head.seq {
            self.begins_after.insert(node.to_owned(), seq);
        } else {
            chain.check_link(&Link { seq, prev }, number)?;
        }
        (chain.head, chain.head_line) = (ChainHead::of(seq, line), number);
        chain.unanchored += 1;
        self.is_vouched |= event == Some("archived") && through.as_ref() == Some(&self.begins_after);
        if let Some(anchor) =
            self.anchors.get_mut(node).filter(|_| !self.at_top).and_then(|anchors| anchors.remove(&seq))
        {
            if anchor != line {
                return Err(broken(format!("it is not the line that node {node} anchored: the chain was rewritten")));
            }
            (self.anchored, chain.unanchored) = (self.anchored + 1, 0);
        }
        let first = *chain.unsealed.get_or_insert(number);
        if !is_seal {
            return Ok(());
        }
        if format != Some(FORMAT) {
            return Err(broken(format!("it is not in format {FORMAT}, the one that this version reads")));
        }
        let commit = SealedCommit { first, last: number, seal: line.to_vec() };
        let signer = || self.keys.iter().find(|key| commit.is_signed_by(key)).or(self.keys.first()).copied();
        (chain.key, chain.unsealed) = (chain.key.or_else(signer), None);
        chain.unchecked.push(commit);
        if chain.unchecked.len() == SEALS_A_CHECK || next_key.is_some() || self.at_top {
            chain.check_seals()?;
        }
        if let Some(next) = next_key {
            chain.key = Some(public_key(next).ok_or_else(|| broken("its `next_key` is not a key".into()))?);
            self.keys.extend(chain.key);
            self.handovers.push(line.to_vec());
        }
        Ok(())
    }

    fn check_sealed(&mut self) -> Result<(), Broken> {
        self.check_seals()?;
        let unsealed = self.chains.values().filter_map(|chain| chain.unsealed).min();
        let fault = "no seal follows it: the log was cut short or added to".into();
        unsealed.map_or(Ok(()), |line| Err(Broken { line, fault }))
    }

    fn check_seals(&mut self) -> Result<(), Broken> {
        let faults = self.chains.values_mut().filter_map(|chain| chain.check_seals().err());
        faults.min_by_key(|broken| broken.line).map_or(Ok(()), Err)
    }
}

/// The four fields that link a line about an action, as an object. Its hash vouches for the rest, which takes long to parse.
fn opening_of_action(line: &[u8]) -> Option<Vec<u8>> {
    let (opening, rest) = line.split_at_checked(memchr::memchr_iter(b',', line).nth(3)?)?;
    rest.starts_with(br#","action":"#).then(|| [opening, b"}"].concat())
}

/// From 64 hex digits.
pub fn public_key(text: &str) -> Option<VerifyingKey> {
    VerifyingKey::try_from(hex::decode(text).ok()?.as_slice()).ok()
}

impl ChainProgress {
    fn new() -> Self {
        let (unchecked, last_checked) = (Vec::new(), Vec::new());
        Self { head: ChainHead::START, head_line: 0, key: None, unsealed: None, unchecked, last_checked, unanchored: 0 }
    }

    fn check_link(&self, link: &Link<'_>, number: u64) -> Result<(), Broken> {
        let expected = self.head.seq.saturating_add(1);
        if link.seq != expected {
            let fault = format!("it has seq {} where {expected} is due: a line was dropped, added or moved", link.seq);
            return Err(Broken { line: number, fault });
        }
        if link.prev.as_bytes() != self.head.hash() {
            let fault = format!("its hash is not the `prev` of line {number}: one of the two was changed");
            return Err(Broken { line: self.head_line.max(1), fault });
        }
        Ok(())
    }

    fn check_seals(&mut self) -> Result<(), Broken> {
        let mut commits = std::mem::take(&mut self.unchecked);
        let (Some(key), Some(newest)) = (&self.key, commits.pop()) else { return Ok(()) };
        if newest.is_signed_by(key) {
            self.last_checked = newest.seal;
            return Ok(());
        }
        // Whoever rewrites the chain from some line on spoils every seal from there on.
        let SealedCommit { first, last, .. } =
            commits.get(commits.partition_point(|it| it.is_signed_by(key))).unwrap_or(&newest);
        let fault = format!("the seal on line {last} is not this key's: the commit was changed, or the key is another");
        Err(Broken { line: *first, fault })
    }
}

impl SealedCommit {
    fn is_signed_by(&self, key: &VerifyingKey) -> bool {
        Seal::parse(&self.seal).is_ok_and(|seal| seal.is_signed_by(key))
    }
}
