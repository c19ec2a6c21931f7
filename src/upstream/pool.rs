//! Connections that are kept for the next call, and the answer that gives one back.

use std::collections::VecDeque;
use std::error::Error;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::HeaderValue;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use parking_lot::Mutex;

use super::payload::Outbound;

/// The body of the upstream's answer.
pub struct Answer {
    body: Incoming,
    lease: Option<(Arc<Pool>, Connection)>,
}

/// Idle connections to every host, the oldest first.
#[derive(Default)]
pub(super) struct Pool(Mutex<VecDeque<(Instant, Connection)>>);

pub(super) struct Connection {
    pub host: HeaderValue,
    pub sender: SendRequest<Outbound>,
}

const MAX_CONNECTIONS: usize = 1024;
const MAX_IDLE: Duration = Duration::from_secs(15);
/// A change written just as the server closes an idle connection has an unknown outcome. Some close after 5 s.
const MAX_IDLE_FOR_A_CHANGE: Duration = Duration::from_secs(4);

impl Pool {
    pub fn take(&self, host: &HeaderValue, for_a_change: bool) -> Option<Connection> {
        let mut idle = self.0.lock();
        let at = idle.iter().rposition(|(_, connection)| connection.host == host && connection.sender.is_ready())?;
        let (since, connection) = idle.remove(at)?;
        (since.elapsed() < if for_a_change { MAX_IDLE_FOR_A_CHANGE } else { MAX_IDLE }).then_some(connection)
    }

    fn put(&self, connection: Connection) {
        let now = Instant::now();
        let mut idle = self.0.lock();
        while idle.len() >= MAX_CONNECTIONS || idle.front().is_some_and(|(since, _)| now - *since >= MAX_IDLE) {
            idle.pop_front();
        }
        if !connection.sender.is_closed() {
            idle.push_back((now, connection));
        }
    }
}

impl Answer {
    pub(super) fn new(body: Incoming, pool: Arc<Pool>, connection: Connection) -> Self {
        let mut answer = Self { body, lease: Some((pool, connection)) };
        if answer.is_end_stream() {
            answer.give_back();
        }
        answer
    }

    /// Reads it to its end. Each block is copied as it comes, so that the connection can use its buffer again.
    pub async fn whole(self, limit: usize) -> Result<Bytes, Box<dyn Error + Send + Sync>> {
        let declared = usize::try_from(self.size_hint().lower()).unwrap_or(limit).min(limit);
        let (mut body, mut whole) = (Limited::new(self, limit), Vec::new());
        while let Some(frame) = body.frame().await {
            let block = frame?.into_data().unwrap_or_default();
            if whole.is_empty() && body.is_end_stream() {
                return Ok(block);
            }
            whole.reserve(declared.saturating_sub(whole.len()));
            whole.extend_from_slice(&block);
        }
        Ok(whole.into())
    }

    fn give_back(&mut self) {
        if let Some((pool, connection)) = self.lease.take() {
            pool.put(connection);
        }
    }
}

impl Body for Answer {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if frame.is_none() || self.is_end_stream() {
            self.give_back();
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl std::fmt::Debug for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.body.fmt(f)
    }
}
