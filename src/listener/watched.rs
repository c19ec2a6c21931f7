//! Bounds what a connection keeps in memory: its read buffer, and an answer that its client does not take.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

use super::connection::Connection;

pub struct Watched<S> {
    stream: S,
    connection: Connection,
    max_stall: Duration,
    /// When the client last took a byte, and when to look again.
    stall: Option<(Instant, Pin<Box<Sleep>>)>,
}

/// hyper doubles its buffer whenever a read fills it, up to 400 KiB. This keeps it at 16 KiB.
const NARROW_READ: usize = (16 << 10) - 1;
const MAX_STALL: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_secs(1);

impl<S: Unpin> Watched<S> {
    pub fn new(stream: S, connection: Connection) -> Self {
        Self { stream, connection, max_stall: MAX_STALL, stall: None }
    }

    fn watch<T>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        write: impl FnOnce(Pin<&mut S>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let Self { stream, connection, max_stall, stall } = self.get_mut();
        if let Poll::Ready(written) = write(Pin::new(stream), cx) {
            *stall = None;
            return Poll::Ready(written);
        }
        let (since, timer) = stall.get_or_insert_with(|| (Instant::now(), Box::pin(sleep(LOOK_EVERY))));
        loop {
            ready!(timer.as_mut().poll(cx));
            if since.elapsed() >= *max_stall || connection.is_stopped() {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            timer.as_mut().reset(Instant::now() + LOOK_EVERY);
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if buffer.remaining() <= NARROW_READ || self.connection.is_wide() {
            return Pin::new(&mut self.stream).poll_read(cx, buffer);
        }
        let mut narrow = ReadBuf::new(buffer.initialize_unfilled_to(NARROW_READ));
        ready!(Pin::new(&mut self.stream).poll_read(cx, &mut narrow))?;
        let read = narrow.filled().len();
        buffer.advance(read);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.watch(cx, |stream, cx| stream.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.watch(cx, |stream, cx| stream.poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::super::connection::Strangers;
    use super::*;

    #[tokio::test]
    async fn a_slow_reader_is_served_and_one_that_has_stopped_reading_is_not() {
        let (near, mut far) = tokio::io::duplex(1);
        let connection = Arc::new(Strangers::default()).add(0);
        let mut near = Watched { max_stall: Duration::ZERO, ..Watched::new(near, connection) };
        let reading = async {
            for _ in 0..4 {
                sleep(LOOK_EVERY / 3).await;
                far.read_u8().await.unwrap();
            }
        };
        let mut answer = &b"an answer"[..];
        let (written, ()) = tokio::join!(near.write_all_buf(&mut answer), reading);
        assert_eq!((written.unwrap_err().kind(), answer), (io::ErrorKind::TimedOut, &b"swer"[..]));
    }
}
