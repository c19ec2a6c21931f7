//! Accepting connections, for agents and operators alike.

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

/// Each waiting hold keeps one open. Any more are closed at once.
const MAX_CONNECTIONS: u32 = 10_000;
/// For the TLS handshake, for a request's headers, and between requests.
const HEADER_WAIT: Duration = Duration::from_secs(30);
/// How long the answers that are under way get to finish at shutdown.
const DRAIN: Duration = Duration::from_secs(30);

/// Serves until `closing`, and then until the requests that are under way have been answered.
pub async fn listen<H, F, B>(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    closing: impl Future<Output = ()>,
    handle: H,
) where
    H: Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    let (open, places) = (watch::Sender::new(()), Arc::new(Semaphore::new(MAX_CONNECTIONS as usize)));
    tokio::pin!(closing);
    loop {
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
        let Ok(place) = places.clone().try_acquire_owned() else { continue };
        let (tls, open, handle) = (tls.clone(), open.subscribe(), handle.clone());
        tokio::spawn(async move {
            let _ = stream.set_nodelay(true);
            match tls {
                None => converse(stream, open, handle).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = tokio::time::timeout(HEADER_WAIT, Box::pin(tls.accept(stream))).await {
                        Box::pin(converse(stream, open, handle)).await;
                    }
                }
            }
            drop(place);
        });
    }
    drop((listener, open));
    drop(tokio::time::timeout(DRAIN, places.acquire_many(MAX_CONNECTIONS)).await);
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
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_WAIT);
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
