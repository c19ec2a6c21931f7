//! The loop that accepts connections, and the HTTP on each.

use std::convert::Infallible;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use http::{Request, Response};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio_rustls::TlsAcceptor;

use super::connection::{Connection, Strangers};
use super::watched::Watched;

/// Connections that count against nobody's share. With the limit on headers, this bounds their memory.
const MAX_STRANGERS: usize = 1024;
const MAX_HEADERS: usize = 64 << 10;
/// For the TLS handshake, for a request's headers, and between requests.
const HEADER_WAIT: Duration = Duration::from_secs(30);
/// How long the answers that are under way get to finish at shutdown.
const DRAIN: Duration = Duration::from_secs(30);

/// Serves up to `most` connections at once until `closing`, and then until the requests under way have been answered.
pub async fn listen<H, F, B>(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    most: usize,
    closing: impl Future<Output = ()>,
    handle: H,
) where
    H: Fn(Request<Incoming>, Connection) -> F + Clone + Send + 'static,
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    let (open, places) = (watch::Sender::new(()), Arc::new(Semaphore::new(most)));
    let strangers = Arc::new(Strangers::default());
    tokio::pin!(closing);
    for number in 0.. {
        let stream = tokio::select! {
            () = &mut closing => break,
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            },
        };
        if places.available_permits() == 0 || strangers.len() >= MAX_STRANGERS {
            // Those that were accepted just now get to say whose they are.
            tokio::task::yield_now().await;
            if !strangers.evict_oldest() && places.available_permits() == 0 {
                continue;
            }
        }
        let Ok(place) = places.clone().acquire_owned().await else { break };
        let (tls, open, handle, connection) = (tls.clone(), open.subscribe(), handle.clone(), strangers.add(number));
        tokio::spawn(async move {
            let _ = stream.set_nodelay(true);
            let (stream, served) = (Watched::new(stream, connection.clone()), connection.clone());
            let handle = move |request| handle(request, served.clone());
            let serving = async {
                let Some(tls) = tls else { return converse(stream, open, handle).await };
                if let Ok(Ok(stream)) = tokio::time::timeout(HEADER_WAIT, Box::pin(tls.accept(stream))).await {
                    Box::pin(converse(stream, open, handle)).await;
                }
            };
            tokio::select! { biased; () = serving => {}, () = connection.evicted() => {} }
            drop(place);
        });
    }
    drop((listener, open));
    drop(tokio::time::timeout(DRAIN, places.acquire_many(most.try_into().unwrap_or(u32::MAX))).await);
}

async fn converse<H, F, B>(
    stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
    mut open: watch::Receiver<()>,
    handle: H,
) where
    H: Fn(Request<Incoming>) -> F,
    F: Future<Output = Response<B>>,
    B: Body<Error: Into<Box<dyn Error + Send + Sync>>> + 'static,
{
    let service = service_fn(move |request| handle(request).map(Ok::<_, Infallible>));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_WAIT).max_header_size(MAX_HEADERS);
    let connection = builder.serve_connection(TokioIo::new(stream), service);
    tokio::pin!(connection);
    // A client that hangs up or sends rubbish is not the operator's problem, so the result is dropped.
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        _ = open.changed() => connection.as_mut().graceful_shutdown(),
    }
    drop(connection.await);
}
