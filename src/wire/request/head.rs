//! A request's query, headers and host, in the one form that routing and decoding both read.

use std::collections::BTreeSet;
use std::net::IpAddr;

use http::request::Parts;
use http::uri::Authority;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::wire::error::{WireError, quoted, refuse};
use crate::wire::members::quirks::QUIRKS;
use crate::wire::syntax::form::{self, Pair};

#[derive(Debug, Default)]
pub struct RequestHead {
    /// Decoded, and without what belongs to the signature or the headers.
    pub query: Vec<Pair<'static>>,
    /// All the headers, where some came in the query.
    merged: Option<HeaderMap>,
}

impl RequestHead {
    /// A presigned URL carries its `x-amz-*` headers as query keys, and AWS reads them as headers. A few such
    /// keys are `selectors` instead.
    pub fn new(parts: &Parts, selectors: &BTreeSet<&str>) -> Result<Self, WireError> {
        let mut head = Self::default();
        for (key, value) in form::read(parts.uri.query().unwrap_or_default())? {
            let is_amz = key.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("x-amz-"));
            if !is_amz || selectors.contains(key.as_ref()) {
                head.query.push((key.into_owned().into(), value.into_owned().into()));
                continue;
            }
            let (Ok(name), Ok(value)) = (HeaderName::try_from(key.as_ref()), HeaderValue::from_str(&value)) else {
                refuse!("the query key {} does not make a valid header", quoted(&key));
            };
            if QUIRKS.query.presigning.has(name.as_str()) {
                continue;
            }
            let headers = head.merged.get_or_insert_with(|| parts.headers.clone());
            match headers.try_insert(&name, value.clone()) {
                // Some presigners put a header in the URL and also have the client send it.
                Ok(None) => {}
                Ok(Some(_)) if parts.headers.get_all(&name).iter().eq([&value]) => {}
                _ => refuse!("{} is given more than once", quoted(name.as_str())),
            }
        }
        Ok(head)
    }

    pub fn headers<'a>(&'a self, parts: &'a Parts) -> &'a HeaderMap {
        self.merged.as_ref().unwrap_or(&parts.headers)
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.query.iter().any(|(name, _)| name == key)
    }
}

/// The text of a header that may be given at most once.
pub fn single<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a str>, WireError> {
    let mut values = headers.get_all(name).iter();
    match (values.next(), values.next()) {
        (None, _) => Ok(None),
        (Some(value), None) => text(name, value).map(Some),
        _ => refuse!("the header {} is given more than once", quoted(name.as_str())),
    }
}

pub fn text<'a>(name: &HeaderName, value: &'a HeaderValue) -> Result<&'a str, WireError> {
    let Ok(text) = str::from_utf8(value.as_bytes()) else {
        refuse!("the header {} is not UTF-8", quoted(name.as_str()));
    };
    Ok(text)
}

/// The bucket that a virtual-host style request puts before one of the gateway's own names.
pub fn bucket_in_host(parts: &Parts, own_hosts: &[String]) -> Result<Option<String>, WireError> {
    let host = host(parts)?;
    if !host.contains('.') || host.starts_with('[') || host.parse::<IpAddr>().is_ok() || own_hosts.contains(&host) {
        return Ok(None);
    }
    let buckets = own_hosts.iter().filter_map(|own| host.strip_suffix(own.as_str())?.strip_suffix('.'));
    match buckets.min_by_key(|bucket| bucket.len()) {
        Some(bucket) => Ok(Some(bucket.to_owned())),
        None => refuse!(
            "{} is not one of the gateway's host names, so it is unclear whether it starts with a bucket",
            quoted(&host)
        ),
    }
}

/// A client that takes the gateway for an HTTP proxy names the host in the request line too.
fn host(parts: &Parts) -> Result<String, WireError> {
    let header = single(&parts.headers, &http::header::HOST)?.map(str::parse::<Authority>);
    let Ok(header) = header.transpose() else { refuse!("the Host header is not a host") };
    match (parts.uri.host(), header.as_ref().map(Authority::host)) {
        (Some(line), Some(header)) if !line.eq_ignore_ascii_case(header) => {
            refuse!("the request line and the Host header name different hosts")
        }
        (line, header) => Ok(line.or(header).unwrap_or_default().to_ascii_lowercase()),
    }
}
