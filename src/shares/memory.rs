//! The memory that one body, call or answer takes of its agent's share.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::Semaphore;

use super::aside::step_aside;
use super::pool::{Account, OverShare, Reservation};

pub struct Memory {
    reserved: Reservation,
    turns: Arc<Semaphore>,
}

/// Bytes that count against a share for as long as anything holds them.
struct Counted {
    bytes: Bytes,
    _memory: Memory,
}

/// What the two connections of a streamed body may buffer.
pub const STREAM_BUFFERS: usize = 1 << 20;
/// No more than this is covered by its connection.
pub const SMALL: usize = 32 << 10;
/// Above this, the work on it could take a millisecond or more.
const LARGE: usize = 256 << 10;

impl Memory {
    pub(super) fn none(account: &Arc<Account>, turns: &Arc<Semaphore>) -> Self {
        Self { reserved: account.nothing(), turns: turns.clone() }
    }

    pub(super) async fn reserve(
        account: &Arc<Account>,
        turns: &Arc<Semaphore>,
        bytes: usize,
        wait: Duration,
    ) -> Result<Self, OverShare> {
        Ok(Self { reserved: account.reserve(if bytes > SMALL { bytes } else { 0 }, wait).await?, turns: turns.clone() })
    }

    pub fn bytes(&self) -> usize {
        self.reserved.amount()
    }

    pub async fn grow_to(&mut self, bytes: usize, wait: Duration) -> Result<(), OverShare> {
        if bytes > SMALL { self.reserved.grow_to(bytes, wait).await } else { Ok(()) }
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        self.reserved.shrink_to(bytes);
    }

    /// It has that effect only inside [`may_step_aside`](super::may_step_aside).
    pub async fn step_aside_if_large(&self) {
        if self.bytes() > LARGE {
            step_aside(&self.turns).await;
        }
    }

    /// Keeps only what `bytes` take, and that until they have been written out or dropped.
    pub fn keep_for(mut self, bytes: Bytes) -> Bytes {
        self.shrink_to(bytes.len());
        if self.bytes() == 0 { bytes } else { Bytes::from_owner(Counted { bytes, _memory: self }) }
    }
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
