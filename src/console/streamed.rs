//! Answers that are sent as they are read from the store, since they may not fit in memory.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

struct BodySender(mpsc::Sender<Bytes>);

const CHUNK_BYTES: usize = 256 << 10;
/// While the store is being read the database keeps what has been deleted since, so a reader that stalls is dropped.
const STALL_LIMIT: Duration = Duration::from_secs(30);

/// After a failure the body just ends, and so is not whole JSON.
pub fn json(write: impl FnOnce(&mut dyn Write) -> anyhow::Result<()> + Send + 'static) -> Response {
    let (sender, mut chunks) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let mut body = BufWriter::with_capacity(CHUNK_BYTES, BodySender(sender));
        if let Err(error) = write(&mut body).and_then(|()| Ok(body.flush()?)) {
            tracing::warn!("an answer to an operator broke off: {error}");
        }
    });
    let chunks = futures_util::stream::poll_fn(move |cx| chunks.poll_recv(cx).map(|it| it.map(io::Result::Ok)));
    ([(CONTENT_TYPE, "application/json")], Body::from_stream(chunks)).into_response()
}

impl Write for BodySender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = bytes.chunks(CHUNK_BYTES).next().unwrap_or_default();
        let sent = Handle::current().block_on(self.0.send_timeout(Bytes::copy_from_slice(chunk), STALL_LIMIT));
        sent.map(|()| chunk.len()).map_err(|_| io::Error::other("its reader stalled or hung up"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
