//! Where a call goes and how it is signed, from AWS's endpoint rules and never from the agent's request.
//!
//! FIPS, dual-stack, S3 Transfer Acceleration and the per-account endpoints of DynamoDB and Kinesis are not used.

#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};
use lru::LruCache;

use super::endpoint_rules::evaluate::Argument;
use super::endpoint_rules::functions::is_host;
use super::model::Op;
use super::partition::partition;
use crate::value::{Map, Value};

#[derive(Debug, PartialEq)]
pub struct Endpoint {
    /// Reached over HTTPS. It includes the operation's host prefix.
    pub host: String,
    /// The host names the S3 bucket, so the request's path must not.
    pub bucket_in_host: bool,
    pub signing_name: String,
    pub signing_region: String,
    /// The endpoint takes only SigV4a. `signing_region` is then its region set.
    pub sigv4a: bool,
    /// Headers that the rules add.
    pub headers: HeaderMap,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum EndpointError {
    #[error("{0:?} is not the name of an AWS region")]
    Region(String),
    #[error("AWS's endpoint rules refuse the call: {0}")]
    Rules(String),
    #[error("the call's parameters do not give a valid AWS host name")]
    Host,
}

/// Resolves a call's endpoint, or finds it in a bounded cache.
pub fn endpoint(op: Op, region: &str, params: &Map) -> Result<Arc<Endpoint>, EndpointError> {
    let text = |member| params.get(member).and_then(Value::as_str).map(str::to_owned);
    let key = Key { op, region: region.to_owned(), members: members_read(op).map(text).collect() };
    CACHE.with_borrow_mut(|cache| {
        if let Some(known) = cache.get(&key) {
            return Ok(Arc::clone(known));
        }
        let resolved = Arc::new(resolve(op, region, params)?);
        if key.members.iter().flatten().all(|member| member.len() <= LONGEST_CACHED) {
            cache.put(key, Arc::clone(&resolved));
        }
        Ok(resolved)
    })
}

const CACHE_ENTRIES: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
const LONGEST_CACHED: usize = 512;

thread_local! {
    static CACHE: RefCell<LruCache<Key, Arc<Endpoint>>> = RefCell::new(LruCache::new(CACHE_ENTRIES));
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    op: Op,
    region: String,
    members: Vec<Option<String>>,
}

/// The parameters that an operation's endpoint depends on.
fn members_read(op: Op) -> impl Iterator<Item = &'static str> {
    let by_rules = op.model.endpoint_arguments.values().filter_map(|argument| match argument {
        Argument::Member(name) => Some(name.as_str()),
        Argument::Fixed(_) => None,
    });
    by_rules.chain(prefix_parts(op).skip(1).step_by(2))
}

/// The host prefix's literal text and member names, in turn.
fn prefix_parts(op: Op) -> impl Iterator<Item = &'static str> {
    op.model.host_prefix.as_deref().unwrap_or_default().split(['{', '}'])
}

fn arguments(op: Op, params: &Map) -> impl Iterator<Item = (&str, Value)> {
    op.model.endpoint_arguments.iter().filter_map(|(name, argument)| match argument {
        Argument::Fixed(value) => Some((name.as_str(), value.clone())),
        Argument::Member(member) => Some((name.as_str(), params.get(member)?.as_str()?.into())),
    })
}

fn resolve(op: Op, region: &str, params: &Map) -> Result<Endpoint, EndpointError> {
    let partition = partition(region).ok_or_else(|| EndpointError::Region(region.to_owned()))?;
    let arguments = arguments(op, params).chain([("Region", region.into())]);
    let found = op.service.endpoint_rules.evaluate(arguments).map_err(EndpointError::Rules)?;

    // Every URL in the rules ends in a domain of AWS's. A parameter could escape that only by ending the host early.
    let url = found.get("url").and_then(Value::as_str).and_then(|url| url.strip_prefix("https://"));
    let url = url.ok_or(EndpointError::Host)?;
    let names_bucket = op.model.uri.starts_with("/{Bucket}");
    let (host, bucket_in_host) =
        url.rsplit_once('/').filter(|_| names_bucket).map_or((url, names_bucket), |(host, _)| (host, false));
    let host = host_prefix(op, params).ok_or(EndpointError::Host)? + host;
    if !is_host(&host, true) {
        return Err(EndpointError::Host);
    }

    // S3 Express also takes plain SigV4, under the signing name of its session scheme.
    let schemes =
        found.get("properties").and_then(|it| it.get("authSchemes")?.as_array()).map_or(&[][..], Vec::as_slice);
    let sigv4 = schemes.iter().find(|scheme| scheme.get("name").is_some_and(|name| name != "sigv4a"));
    let property = |name| sigv4.or(schemes.first())?.get(name);
    let text = |name| property(name)?.as_str();
    let first_region = property("signingRegionSet").and_then(|regions| regions.item(0)?.as_str());
    let default_region = if region.ends_with("-global") { &partition.global_region } else { region };
    Ok(Endpoint {
        host,
        bucket_in_host,
        signing_name: text("signingName").unwrap_or(&op.service.signing_name).to_owned(),
        signing_region: text("signingRegion").or(first_region).unwrap_or(default_region).to_owned(),
        sigv4a: sigv4.is_none() && !schemes.is_empty(),
        headers: headers(&found).ok_or(EndpointError::Host)?,
    })
}

fn host_prefix(op: Op, params: &Map) -> Option<String> {
    let label = |member| params.get(member)?.as_str().filter(|label| is_host(label, false));
    prefix_parts(op).enumerate().map(|(at, part)| if at % 2 == 0 { Some(part) } else { label(part) }).collect()
}

fn headers(found: &Value) -> Option<HeaderMap> {
    let header = |(name, values): (&String, &Value)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(values.item(0)?.as_str()?).ok()?))
    };
    found.get("headers").and_then(Value::as_object).into_iter().flatten().map(header).collect()
}
