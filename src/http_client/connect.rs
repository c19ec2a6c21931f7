//! Opening a connection: TCP, a proxy's tunnel, TLS.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::uri::Scheme;
use http::{HeaderValue, Request, Response, Uri, header};
use http_body::Body;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use rustls::ClientConfig;
use tokio::sync::OnceCell;
use tower_service::Service;

use super::error::RequestError;
use crate::tls::{TlsError, Trust};

pub struct Connector {
    tcp: HttpConnector,
    route: Route,
    /// The system's certificates are slow to load, so they wait for the first https connection.
    tls: OnceCell<Arc<ClientConfig>>,
}

/// The way to a server.
pub enum Route {
    Direct,
    /// As `Direct`, and plain http only to this machine.
    Private,
    /// https goes through the proxy that matches. Plain http never does: `HTTP_PROXY` may name the gateway itself.
    Proxied(Box<Matcher>),
}

type BoxError = Box<dyn std::error::Error + Send + Sync>;

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// An answer may be quiet for as long as it likes, so only TCP can tell that its peer has gone.
const KEEPALIVE: Duration = Duration::from_secs(30);

impl Route {
    /// Through `HTTPS_PROXY`, with `NO_PROXY`.
    pub fn from_environment() -> Self {
        Self::Proxied(Box::new(Matcher::from_env()))
    }

    /// `None` if `url` is not a proxy's.
    pub fn through(url: &str) -> Option<Self> {
        Some(Self::Proxied(Box::new(Matcher::builder().https(url).build_strict().ok()?)))
    }
}

impl Connector {
    pub fn new(trust: &Trust, route: Route) -> Result<Self, TlsError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        let tls = trust.files().next().map(|_| trust.client_config()).transpose()?;
        Ok(Self { tcp, route, tls: OnceCell::new_with(tls) })
    }

    /// Sends a request with an absolute URL on a connection of its own, which cannot have died while it was idle.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Incoming>, RequestError> {
        let mut request = request.map(Full::new);
        let url = std::mem::take(request.uri_mut());
        *request.uri_mut() = url.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        if let Some(host) = url.authority().and_then(|host| HeaderValue::from_str(host.as_str()).ok()) {
            request.headers_mut().insert(header::HOST, host);
        }
        Ok(self.connect(&url).await?.send_request(request).await?)
    }

    /// An error names only the URL's scheme and host, since its path may be secret.
    pub async fn connect<B>(&self, url: &Uri) -> Result<SendRequest<B>, RequestError>
    where
        B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let opened = tokio::time::timeout(TIME_LIMIT, self.open(url)).await;
        opened.unwrap_or_else(|_| Err(format!("no connection within {TIME_LIMIT:?}").into())).map_err(|cause| {
            let (scheme, host) = (url.scheme_str().unwrap_or_default(), url.authority().map_or("", |it| it.as_str()));
            RequestError::Unconnected { origin: format!("{scheme}://{host}"), cause }
        })
    }

    async fn open<B>(&self, url: &Uri) -> Result<SendRequest<B>, BoxError>
    where
        B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        if url.scheme() != Some(&Scheme::HTTPS) {
            let stream = dial(self.tcp.clone(), url).await?;
            if matches!(self.route, Route::Private) && !stream.inner().peer_addr()?.ip().is_loopback() {
                return Err("a token goes beyond loopback only over https".into());
            }
            return handshake(stream).await;
        }
        let tls = self.tls.get_or_try_init(system_tls).await?;
        let direct = HttpsConnector::from((self.tcp.clone(), tls.clone()));
        let proxy = if let Route::Proxied(proxies) = &self.route { proxies.intercept(url) } else { None };
        let Some(proxy) = proxy else { return handshake(dial(direct, url).await?).await };
        let tunnel = Tunnel::new(proxy.uri().clone(), direct);
        let tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
        handshake(dial(HttpsConnector::from((tunnel, tls.clone())), url).await?).await
    }
}

async fn system_tls() -> Result<Arc<ClientConfig>, BoxError> {
    Ok(tokio::task::spawn_blocking(|| Trust::default().client_config()).await??)
}

async fn dial<C: Service<Uri, Error: Into<BoxError>>>(mut connector: C, url: &Uri) -> Result<C::Response, BoxError> {
    poll_fn(|cx| connector.poll_ready(cx)).await.map_err(Into::into)?;
    connector.call(url.clone()).await.map_err(Into::into)
}

async fn handshake<B>(
    stream: impl hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
) -> Result<SendRequest<B>, BoxError>
where
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let (sender, connection) = http1::handshake(stream).await?;
    // Its errors reach whoever is using it.
    tokio::spawn(connection);
    Ok(sender)
}
