//! Which host a call goes to. It comes from the settings or from AWS, and never from the agent.

use std::collections::HashMap;

use http::uri::Scheme;
use http::{HeaderValue, Uri};
use jiff::Timestamp;

use super::SetupError;
use crate::catalog;

/// The one server that takes every call, where the operator names one.
pub(super) struct Fixed {
    pub scheme: Scheme,
    pub host: HeaderValue,
    pub path: String,
}

/// Hosts that endpoint discovery gave, by service, region and key id, with the time each is good until.
pub(super) type Discovered = HashMap<(&'static str, String, String), (HeaderValue, Timestamp)>;

impl Fixed {
    pub fn parse(url: &str) -> Result<Self, SetupError> {
        let uri: Uri = url.parse().map_err(|_| SetupError::Url)?;
        let scheme = uri.scheme().filter(|scheme| [Scheme::HTTP, Scheme::HTTPS].contains(scheme));
        let authority = uri.authority().filter(|authority| !authority.as_str().contains('@') && uri.query().is_none());
        let (scheme, authority) = scheme.zip(authority).ok_or(SetupError::Url)?;
        let host = authority.as_str().parse().map_err(|_| SetupError::Url)?;
        Ok(Self { scheme: scheme.clone(), host, path: uri.path().trim_end_matches('/').to_owned() })
    }
}

/// The host that a redirect names, if it is S3's in the same partition and the path is the same.
pub(super) fn s3_redirect_host(location: &HeaderValue, path: &str, region: &str) -> Option<HeaderValue> {
    let uri = Uri::try_from(location.as_bytes()).ok()?;
    let host = uri.authority()?.as_str();
    // Anyone can have a host under AWS's domain, but none whose last labels are `s3`, `s3-REGION` or `s3.REGION`.
    let in_partition = |label| catalog::partition(label).is_some();
    let is_s3 = match labels_at_aws(host, region)?.as_slice() {
        [.., "s3"] => true,
        [.., "s3", last] => in_partition(last),
        [.., last] => last.strip_prefix("s3-").is_some_and(in_partition),
        [] => false,
    };
    (is_s3 && uri.scheme() == Some(&Scheme::HTTPS) && uri.path() == path).then(|| host.parse().ok())?
}

/// The labels of a host name that come before the domain of the region's partition.
pub(super) fn labels_at_aws<'a>(host: &'a str, region: &str) -> Option<Vec<&'a str>> {
    let rest = host.strip_suffix(catalog::partition(region)?.dns_suffix.as_str())?.strip_suffix('.')?;
    rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte)).then(|| rest.split('.').collect())
}
