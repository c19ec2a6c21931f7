//! Sending the state to `countersign backup` as it is read.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use axum::body::{Body, Bytes};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::store::Log;

struct BodySender(mpsc::Sender<Bytes>);

const CHUNK_BYTES: usize = 256 << 10;
/// While a snapshot is open the database keeps what has been deleted since, so a reader that stalls is dropped.
const STALL_LIMIT: Duration = Duration::from_secs(30);

/// After a failure the body just ends, and lacks the `end` that its reader needs.
pub fn body(log: Log) -> Body {
    let (sender, mut chunks) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        if let Err(error) = log.write_snapshot(BufWriter::with_capacity(CHUNK_BYTES, BodySender(sender))) {
            tracing::warn!("a backup broke off: {error}");
        }
    });
    Body::from_stream(futures_util::stream::poll_fn(move |cx| chunks.poll_recv(cx).map(|it| it.map(io::Result::Ok))))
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
