//! A body that is passed on as it arrives, and cannot be completed unless it verifies.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::Body;
use http_body_util::Full;
use http_body_util::combinators::BoxBody;
use sha2::{Digest, Sha256};

use super::AuthError;
use super::body::{Checked, HashCheck, MAX_BUFFERING_TIME};
use super::chunks::Chunks;
use crate::wire::Payload;
use crate::wire::sigv4::Hex;

/// Nothing is read from the client until the upload is sent, hashed or waited with, so a refusal comes before `100 Continue`.
pub struct Upload {
    checked: Box<Checked<BoxBody<Bytes, ()>>>,
    /// What was read ahead. The end of the body, or an error, is the last.
    ahead: VecDeque<Result<Option<Bytes>, AuthError>>,
    /// One block is always kept back, since only the end of the body shows which was the last.
    withheld: Option<Bytes>,
    ended: Option<Result<(), AuthError>>,
    may_end: Option<Box<dyn Fn() -> bool + Send + Sync>>,
    awaits_continue: bool,
    original: Option<Bytes>,
}

/// What keeping a block takes beside its bytes.
const BLOCK_OVERHEAD: usize = 96;

impl Upload {
    pub(super) fn new(checked: Checked<impl Body<Data = Bytes> + Send + Sync + Unpin + 'static>) -> Self {
        Self {
            checked: Box::new(checked.boxed()),
            ahead: VecDeque::new(),
            withheld: None,
            ended: None,
            may_end: None,
            awaits_continue: false,
            original: None,
        }
    }

    /// For a request with `Expect`, of whose body nothing has been read.
    pub(super) fn awaiting_continue(checked: Checked<impl Body<Data = Bytes> + Send + Sync + Unpin + 'static>) -> Self {
        Self { awaits_continue: true, ..Self::new(checked) }
    }

    /// Whether its client has asked for a `100 Continue`, which it gets when the upload is first read.
    pub fn awaits_continue(&self) -> bool {
        self.awaits_continue
    }

    /// Content that the gateway made.
    pub fn of(content: Bytes) -> Self {
        let sha256 = Hex::sha256(&content);
        Self::new(Checked::plain(Full::new(content), Some(sha256), MAX_BUFFERING_TIME))
    }

    /// Notes what the client sent, for content that the gateway made from that.
    pub fn in_place_of(self, original: Bytes) -> Self {
        Self { original: Some(original), ..self }
    }

    pub fn original(&self) -> Option<&Bytes> {
        self.original.as_ref()
    }

    /// Reads and verifies all the content, which is kept to be sent and bound by its hash. The caller limits its length.
    pub async fn read_ahead(&mut self) -> Result<Bytes, AuthError> {
        self.awaits_continue = false;
        let mut content = Vec::new();
        let read = async {
            while let Some(block) = poll_fn(|cx| self.poll_block(cx)).await? {
                content.extend_from_slice(&block);
            }
            Ok(())
        };
        tokio::time::timeout(MAX_BUFFERING_TIME, read).await.unwrap_or(Err(AuthError::TooSlow))?;
        self.checked.hash.get_or_insert_with(|| HashCheck::new(Hex::sha256(&content), AuthError::WrongHash));
        Ok(self.withheld.insert(content.into()).clone())
    }

    /// The hash that the content must have, in lower-case hex.
    pub fn sha256(&self) -> Option<&str> {
        self.checked.hash.as_ref().map(|check| check.expected.as_str())
    }

    /// The declared length of the content, without chunk framing.
    pub fn length(&self) -> Option<u64> {
        self.checked.length
    }

    pub fn payload(&self) -> Payload {
        Payload { sha256: self.sha256().map(str::to_owned), length: self.length() }
    }

    /// Makes the upload fail before its last block unless its content has this hash.
    pub fn require_sha256(&mut self, hex: &str) -> Result<(), AuthError> {
        let required = Hex::parse(hex).ok_or(AuthError::NotApproved)?;
        let check = self.checked.hash.get_or_insert_with(|| HashCheck::new(required, AuthError::NotApproved));
        check.expected.is(required.as_str()).then_some(()).ok_or(AuthError::NotApproved)
    }

    /// The sender sets the pace, so what was true when the upload began is asked again before its last block.
    pub fn end_only_if(&mut self, may_end: impl Fn() -> bool + Send + Sync + 'static) {
        self.may_end = Some(Box::new(may_end));
    }

    /// Reads and verifies the whole body to learn its hash and length, keeping none of it.
    pub async fn hash_and_discard(mut self) -> Result<Payload, AuthError> {
        if self.is_complete() {
            return Ok(self.payload());
        }
        let mut hasher = Sha256::new();
        while let Some(block) = poll_fn(|cx| self.poll_checked(cx)).await? {
            hasher.update(&block);
        }
        Ok(Payload { sha256: Some(Hex::finish(hasher).as_str().to_owned()), length: Some(self.checked.seen) })
    }

    /// Takes in one more block, and returns how much memory all of them take. `None` once no more will come.
    pub async fn take_in_block(&mut self) -> Option<u64> {
        if self.ended.is_some() || !matches!(self.ahead.back(), None | Some(Ok(Some(_)))) {
            return None;
        }
        self.awaits_continue = false;
        // A copy, since a short block would keep all of the connection's buffer.
        let next = self.checked.next().await.map(|block| block.map(|block| Bytes::copy_from_slice(&block)));
        self.ahead.push_back(next);
        Some(self.checked.seen + (self.ahead.len() * BLOCK_OVERHEAD) as u64)
    }

    /// What was taken in was cut off, or failed a check.
    pub fn is_broken(&self) -> bool {
        matches!(self.ahead.back(), Some(Err(_)))
    }

    fn poll_checked(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, AuthError>> {
        self.ahead.pop_front().map_or_else(|| self.checked.poll_next(cx), Poll::Ready)
    }

    /// The name of the checksum that follows the content, and its value, which is empty until that has arrived.
    pub fn trailer(&self) -> Option<(&str, &str)> {
        let trailer = self.checked.chunks()?.trailer.as_ref()?;
        Some((&trailer.name, trailer.value.as_deref().unwrap_or_default()))
    }

    pub fn has_signed_chunks(&self) -> bool {
        self.checked.chunks().is_some_and(Chunks::are_signed)
    }

    /// Whether every check has passed and every block has been given out.
    pub fn is_complete(&self) -> bool {
        self.ended == Some(Ok(()))
    }

    /// The next block of content. The last one comes only after every check has passed.
    pub fn poll_block(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, AuthError>> {
        loop {
            if let Some(ended) = self.ended.clone() {
                return Poll::Ready(ended.map(|()| self.withheld.take()));
            }
            match ready!(self.poll_checked(cx)) {
                Ok(Some(block)) => {
                    if let Some(earlier) = self.withheld.replace(block) {
                        return Poll::Ready(Ok(Some(earlier)));
                    }
                }
                Ok(None) if self.may_end.as_ref().is_some_and(|may_end| !may_end()) => {
                    self.ended = Some(Err(AuthError::Withdrawn));
                }
                end => self.ended = Some(end.map(drop)),
            }
        }
    }
}

impl std::fmt::Debug for Upload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Upload").field(&self.payload()).finish()
    }
}
