//! One POST to a service that is not AWS: chat, a ticket queue or a model.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, Response, Uri, header};
use http_body_util::{BodyExt, Limited};

use super::connect::{Connector, Route};
use super::error::explain;
use crate::tls::{TlsError, Trust};

/// Sends each request on a connection of its own, through `HTTPS_PROXY` if that is set, and follows no redirect.
#[derive(Clone)]
pub struct Poster(Arc<Connector>);

/// Where a secret may be sent: an https URL, or an http one on loopback.
#[derive(Clone, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct PostUrl {
    origin: String,
    path: String,
}

#[derive(Debug, thiserror::Error)]
#[error("the URL must be https://, or http:// on loopback, with no user name")]
pub struct NotAPostUrl;

const ANSWER_LIMIT: usize = 1 << 20;

impl Poster {
    pub fn new() -> Result<Self, TlsError> {
        Ok(Self(Arc::new(Connector::new(&Trust::default(), Route::from_environment())?)))
    }

    /// Posts JSON. Any status is `Ok`. An error never quotes the URL's path or a header, which may be secret.
    pub async fn post(
        &self,
        url: &PostUrl,
        headers: HeaderMap,
        json: Bytes,
        time_limit: Duration,
    ) -> Result<Response<Bytes>, String> {
        let request = Request::post([&*url.origin, &url.path].concat());
        let request = request.header(header::CONTENT_TYPE, "application/json; charset=utf-8");
        let mut request = request.body(json).map_err(|error| explain(&error))?;
        request.headers_mut().extend(headers);
        let exchange = async {
            let (head, body) = self.0.send(request).await.map_err(|error| explain(&error))?.into_parts();
            let body = Limited::new(body, ANSWER_LIMIT).collect().await.map_err(|error| explain(&*error))?;
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        let late = |_| format!("{} did not answer within {time_limit:?}", url.origin);
        tokio::time::timeout(time_limit, exchange).await.map_err(late)?
    }
}

impl PostUrl {
    /// This URL with `segment` added to its path.
    pub fn join(&self, segment: &str) -> Self {
        Self { path: format!("{}/{segment}", self.path.trim_end_matches('/')), ..self.clone() }
    }
}

impl TryFrom<String> for PostUrl {
    type Error = NotAPostUrl;

    fn try_from(text: String) -> Result<Self, NotAPostUrl> {
        let url: Uri = text.parse().map_err(|_| NotAPostUrl)?;
        let authority = url.authority().filter(|authority| !authority.as_str().contains('@')).ok_or(NotAPostUrl)?;
        let address = authority.host().trim_matches(['[', ']']).parse::<std::net::IpAddr>();
        let is_loopback = authority.host() == "localhost" || address.is_ok_and(|address| address.is_loopback());
        let scheme = url.scheme_str().filter(|scheme| *scheme == "https" || *scheme == "http" && is_loopback);
        Ok(Self {
            origin: format!("{}://{authority}", scheme.ok_or(NotAPostUrl)?),
            path: url.query().map_or_else(|| url.path().to_owned(), |query| format!("{}?{query}", url.path())),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::PostUrl;

    #[test]
    fn plain_http_is_only_for_loopback() {
        let path = |url: &str| PostUrl::try_from(url.to_owned()).ok().map(|url| url.path);
        assert_eq!(path("https://example.com").unwrap(), "/");
        assert_eq!(path("http://[::1]:8/a?b=c").unwrap(), "/a?b=c");
        for refused in ["http://example.com/", "http://127.0.0.1.example.com/", "https://a:b@example.com/", "/a"] {
            assert_eq!(path(refused), None, "{refused}");
        }
    }
}
