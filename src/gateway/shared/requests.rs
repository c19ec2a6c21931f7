//! Agents' requests since the start, by how they ended.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::action::Code;

#[derive(Default)]
pub struct Requests([AtomicU64; ENDINGS.len()]);

/// `None` is an answer from AWS, even if that is an error.
const ENDINGS: [(Option<Code>, &str); 8] = [
    (None, "answered"),
    (Some(Code::Held), "held"),
    (Some(Code::Denied), "denied"),
    (Some(Code::Unknown), "unknown"),
    (Some(Code::AlreadyDone), "already_done"),
    (Some(Code::Stopped), "stopped"),
    (Some(Code::Refused), "refused"),
    (Some(Code::Unavailable), "unavailable"),
];

impl Requests {
    pub fn count(&self, ending: Option<Code>) {
        if let Some((_, count)) = ENDINGS.iter().zip(&self.0).find(|((code, _), _)| *code == ending) {
            count.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub fn counts(&self) -> Vec<(&'static str, u64)> {
        ENDINGS.iter().zip(&self.0).map(|((_, name), count)| (*name, count.load(Ordering::Relaxed))).collect()
    }
}
