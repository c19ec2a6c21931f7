//! The answers that one call's lookups have had so far, so that its next attempt asks only for the rest.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::recipes::ReadError;
use crate::shares::{Memory, Share};
use crate::value::Value;
use crate::wire::Params;

/// The hash of who asks what, and where.
pub type LookupKey = [u8; 32];
pub type ReadResult = Result<Params, ReadError>;

pub struct Kept {
    began: Instant,
    answers: Mutex<Answers>,
    memory: tokio::sync::Mutex<Memory>,
}

struct Answers {
    by_key: HashMap<LookupKey, ReadResult>,
    bytes: usize,
    /// How long attempts have been getting answers for, up to `counted`.
    reading: Duration,
    counted: Instant,
    is_resumed: bool,
    /// One attempt may never be enough to read it all.
    is_long: bool,
}

/// Answers past this are read again.
const MAX_BYTES: usize = 8 << 20;
/// What an answer takes beside its values.
const OVERHEAD: usize = 256;

impl Kept {
    pub fn new(share: &Share) -> Self {
        let (began, by_key) = (Instant::now(), HashMap::new());
        let answers =
            Answers { by_key, bytes: 0, reading: Duration::ZERO, counted: began, is_resumed: false, is_long: false };
        Self { began, answers: Mutex::new(answers), memory: share.memory_for_answer().into() }
    }

    /// In place of one that was stale. If this takes several attempts too, another might do no better.
    pub fn again(share: &Share) -> Self {
        let kept = Self::new(share);
        kept.note_long();
        kept
    }

    pub fn note_long(&self) {
        self.answers.lock().is_long = true;
    }

    /// No answer is older.
    pub fn began(&self) -> Instant {
        self.began
    }

    pub fn is_empty(&self) -> bool {
        !self.answers.lock().by_key.values().any(is_final)
    }

    /// Going on with it would ask for nothing, and one attempt is enough to read it all again.
    pub fn is_spent(&self) -> bool {
        let answers = self.answers.lock();
        !answers.is_long && answers.by_key.values().all(is_final)
    }

    /// For when another attempt goes on with it, and asks again for what failed.
    pub fn resume(&self) {
        let mut answers = self.answers.lock();
        answers.by_key.retain(|_, answer| is_final(answer));
        (answers.counted, answers.is_resumed) = (Instant::now(), true);
    }

    /// Reading it all again would give newer facts: one attempt is enough for that, or it has lain idle for longer than
    /// it took to read.
    pub fn is_stale(&self) -> bool {
        let answers = self.answers.lock();
        answers.is_resumed && (!answers.is_long || self.began.elapsed() > 2 * answers.reading)
    }

    pub fn get(&self, key: &LookupKey) -> Option<ReadResult> {
        self.answers.lock().by_key.get(key).cloned()
    }

    pub async fn add(&self, key: LookupKey, answer: &ReadResult) {
        let size = answer.iter().flat_map(Params::values).map(Value::heap_bytes).sum::<usize>() + OVERHEAD;
        let mut memory = self.memory.lock().await;
        let bytes = self.answers.lock().bytes + size;
        if bytes <= MAX_BYTES && memory.grow_to(bytes, Duration::ZERO).await.is_ok() {
            let (mut answers, now) = (self.answers.lock(), Instant::now());
            answers.by_key.insert(key, answer.clone());
            if is_final(answer) {
                (answers.reading, answers.counted, answers.bytes) =
                    (answers.reading + (now - answers.counted), now, bytes);
            }
        }
    }
}

fn is_final(answer: &ReadResult) -> bool {
    !answer.as_ref().is_err_and(ReadError::may_pass)
}
