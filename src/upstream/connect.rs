//! Opening a connection: TCP, a proxy's tunnel, TLS.

use std::future::poll_fn;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use http::uri::Scheme;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use rustls::ClientConfig;
use tokio::sync::OnceCell;
use tower_service::Service;

use super::SetupError;
use super::error::explain;
use super::payload::Outbound;
use crate::tls;

pub(super) struct Connector {
    tcp: HttpConnector,
    proxies: Matcher,
    /// The system's certificates are slow to load, so they wait for the first https connection.
    tls: OnceCell<Arc<ClientConfig>>,
}

type BoxError = Box<dyn std::error::Error + Send + Sync>;

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// An answer may be quiet for as long as it likes, so only TCP can tell that its peer has gone.
const KEEPALIVE: Duration = Duration::from_secs(30);

impl Connector {
    pub fn new(ca_bundle: Option<&Path>, proxy: Option<&str>) -> Result<Self, SetupError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        let proxies = match proxy {
            Some(url) => Matcher::builder().https(url).build_strict().map_err(|_| SetupError::Proxy)?,
            None => Matcher::from_env(),
        };
        let tls = ca_bundle.map(|path| tls::client_config(Some(path))).transpose()?;
        Ok(Self { tcp, proxies, tls: OnceCell::new_with(tls) })
    }

    pub async fn connect(&self, origin: &Uri) -> Result<SendRequest<Outbound>, String> {
        match tokio::time::timeout(TIME_LIMIT, self.open(origin)).await {
            Ok(opened) => opened.map_err(|error| format!("cannot connect to {origin}: {}", explain(&*error))),
            Err(_) => Err(format!("cannot connect to {origin} within {TIME_LIMIT:?}")),
        }
    }

    async fn open(&self, origin: &Uri) -> Result<SendRequest<Outbound>, BoxError> {
        // HTTP_PROXY is not for us: it is how some agents are pointed at the gateway.
        if origin.scheme() != Some(&Scheme::HTTPS) {
            return handshake(self.tcp.clone(), origin).await;
        }
        let tls = self.tls.get_or_try_init(system_tls).await?;
        let direct = HttpsConnector::from((self.tcp.clone(), tls.clone()));
        let Some(proxy) = self.proxies.intercept(origin) else { return handshake(direct, origin).await };
        let tunnel = Tunnel::new(proxy.uri().clone(), direct);
        let tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
        handshake(HttpsConnector::from((tunnel, tls.clone())), origin).await
    }
}

async fn system_tls() -> Result<Arc<ClientConfig>, BoxError> {
    Ok(tokio::task::spawn_blocking(|| tls::client_config(None)).await??)
}

async fn handshake<C>(mut connector: C, origin: &Uri) -> Result<SendRequest<Outbound>, BoxError>
where
    C: Service<Uri, Response: hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static, Error: Into<BoxError>>,
{
    poll_fn(|cx| connector.poll_ready(cx)).await.map_err(Into::into)?;
    let stream = connector.call(origin.clone()).await.map_err(Into::into)?;
    let (sender, connection) = http1::handshake(stream).await?;
    // Its errors reach whoever is using it.
    tokio::spawn(connection);
    Ok(sender)
}
