//! A request's body as the upstream gets it, and the proof of whether all of it went.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use parking_lot::Mutex;

use crate::identity::{AuthError, Upload};

pub(super) enum Outbound {
    Whole(Bytes),
    Stream(Box<Stream>),
}

pub(super) struct Stream {
    upload: Upload,
    ready: VecDeque<Bytes>,
    /// Content not yet framed, in the whole upload and in the current chunk.
    left: u64,
    left_in_chunk: u64,
    progress: Progress,
}

/// Shared by a stream, which its connection's task reads, and the call that waits for the answer.
#[derive(Clone, Default)]
pub(super) struct Progress(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    blocks: u64,
    end: Option<End>,
}

#[derive(Clone)]
pub(super) enum End {
    /// The last block was let go, so the upstream may have it.
    Complete,
    Failed(AuthError),
    Abandoned,
}

/// S3 wants every chunk but the last to be at least 8 KiB, whatever sizes the agent's came in. This is botocore's.
const CHUNK_SIZE: u64 = 1 << 20;

impl Outbound {
    /// Waits for the first block. An upload that is no longer than that is verified before anything is sent,
    /// which an empty one must be, since its headers alone complete it.
    pub async fn start(upload: Upload) -> Result<Self, AuthError> {
        let left = upload.length().unwrap_or_default();
        let mut stream = Stream { upload, ready: VecDeque::new(), left, left_in_chunk: 0, progress: <_>::default() };
        poll_fn(|cx| stream.poll_fill(cx)).await?;
        Ok(match stream.upload.is_complete() {
            true => Self::Whole(stream.ready.make_contiguous().concat().into()),
            false => Self::Stream(Box::new(stream)),
        })
    }

    pub fn progress(&self) -> Option<Progress> {
        match self {
            Self::Whole(_) => None,
            Self::Stream(stream) => Some(stream.progress.clone()),
        }
    }
}

impl Progress {
    pub fn blocks(&self) -> u64 {
        self.0.lock().blocks
    }

    /// How the upload ended. If it had not, it now never will.
    pub fn settle(&self) -> End {
        self.0.lock().end.get_or_insert(End::Abandoned).clone()
    }

    /// Whether the block just read may go.
    fn advance(&self, end: Option<End>) -> bool {
        let mut state = self.0.lock();
        state.blocks += 1;
        if state.end.is_some() {
            return false;
        }
        state.end = end;
        !matches!(state.end, Some(End::Failed(_)))
    }
}

impl Stream {
    /// Reads one block into `ready`. A checksum trailer can follow only `aws-chunked` content, so that is framed again.
    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), AuthError>> {
        let mut block = ready!(self.upload.poll_block(cx))?.unwrap_or_default();
        let Some((name, checksum)) = self.upload.trailer() else {
            self.ready.push_back(block);
            return Poll::Ready(Ok(()));
        };
        // The upload never gives more than its declared length.
        while !block.is_empty() && self.left > 0 {
            if self.left_in_chunk == 0 {
                self.left_in_chunk = self.left.min(CHUNK_SIZE);
                self.ready.push_back(format!("{:x}\r\n", self.left_in_chunk).into());
            }
            let part = block.split_to(block.len().min(self.left_in_chunk as usize));
            self.left -= part.len() as u64;
            self.left_in_chunk -= part.len() as u64;
            self.ready.push_back(part);
            if self.left_in_chunk == 0 {
                self.ready.push_back(Bytes::from_static(b"\r\n"));
            }
        }
        if self.upload.is_complete() {
            self.ready.push_back(format!("0\r\n{name}:{}\r\n\r\n", checksum.unwrap_or_default()).into());
        }
        Poll::Ready(Ok(()))
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<std::io::Result<Option<Bytes>>> {
        if self.ready.is_empty() && !self.upload.is_complete() {
            let end = match ready!(self.poll_fill(cx)) {
                Ok(()) => self.upload.is_complete().then_some(End::Complete),
                Err(error) => Some(End::Failed(error)),
            };
            if !self.progress.advance(end) {
                return Poll::Ready(Err(std::io::Error::other("the upload was stopped")));
            }
        }
        Poll::Ready(Ok(self.ready.pop_front()))
    }
}

impl Body for Outbound {
    type Data = Bytes;
    type Error = std::io::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<std::io::Result<Frame<Bytes>>>> {
        let block = match self.get_mut() {
            Self::Whole(bytes) => Some(std::mem::take(bytes)).filter(|bytes| !bytes.is_empty()),
            Self::Stream(stream) => ready!(stream.poll_next(cx))?,
        };
        Poll::Ready(block.map(|block| Ok(Frame::data(block))))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        let length = match self {
            Self::Whole(bytes) => Some(bytes.len() as u64),
            Self::Stream(stream) => stream.upload.length().filter(|_| stream.upload.trailer().is_none()),
        };
        length.map(SizeHint::with_exact).unwrap_or_default()
    }
}
