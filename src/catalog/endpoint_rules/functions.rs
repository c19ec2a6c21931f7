//! The functions that endpoint rules call, from Smithy's rules engine and its AWS library.

use std::net::{IpAddr, Ipv4Addr};

use http::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use crate::catalog::arn::Arn;
use crate::catalog::partition;
use crate::value::{Value, json};

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Function {
    BooleanEquals,
    GetAttr,
    IsSet,
    IsValidHostLabel,
    Not,
    #[serde(rename = "parseURL")]
    ParseUrl,
    StringEquals,
    Substring,
    UriEncode,
    #[serde(rename = "aws.isVirtualHostableS3Bucket")]
    IsVirtualHostableS3Bucket,
    #[serde(rename = "aws.parseArn")]
    ParseArn,
    #[serde(rename = "aws.partition")]
    Partition,
}

impl Function {
    pub(super) fn apply(self, arguments: &[Value]) -> Option<Value> {
        use Value::{Bool, String};
        const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
        Some(match (self, arguments) {
            (Self::BooleanEquals | Self::StringEquals, [left, right]) => Bool(left == right),
            (Self::GetAttr, [value, String(path)]) => attribute(value, path)?.clone(),
            (Self::IsSet, [value]) => Bool(!value.is_null()),
            (Self::IsValidHostLabel, [String(text), Bool(dots)]) => Bool(is_host(text, *dots)),
            (Self::Not, [value]) => Bool(!value.as_bool()?),
            (Self::ParseUrl, [String(text)]) => parse_url(text)?,
            (Self::Substring, [String(text), start, stop, Bool(reverse)]) => {
                substring(text, start.as_u64()?.try_into().ok()?, stop.as_u64()?.try_into().ok()?, *reverse)?.into()
            }
            (Self::UriEncode, [String(text)]) => utf8_percent_encode(text, RESERVED).to_string().into(),
            (Self::IsVirtualHostableS3Bucket, [String(text), Bool(dots)]) => Bool(is_hostable_bucket(text, *dots)),
            (Self::ParseArn, [String(text)]) => parse_arn(text)?,
            (Self::Partition, [String(region)]) => partition::attributes(region)?.clone(),
            _ => return None,
        })
    }
}

/// Whether `text` is one RFC 1123 label or, with `dots`, several.
pub fn is_host(text: &str, dots: bool) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    if dots { text.split('.').all(is_label) } else { is_label(text) }
}

fn is_hostable_bucket(name: &str, dots: bool) -> bool {
    name.len() >= 3
        && is_host(name, dots)
        && !name.bytes().any(|byte| byte.is_ascii_uppercase())
        && name.parse::<Ipv4Addr>().is_err()
}

/// Follows a path such as `resourceId[1]`.
fn attribute<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let mut steps = path.split(['.', '[', ']']).filter(|step| !step.is_empty());
    steps.try_fold(value, |value, step| step.parse::<usize>().map_or_else(|_| value.get(step), |at| value.item(at)))
}

fn substring(text: &str, start: usize, stop: usize, reverse: bool) -> Option<&str> {
    if start >= stop || stop > text.len() || !text.is_ascii() {
        return None;
    }
    text.get(if reverse { text.len() - stop..text.len() - start } else { start..stop })
}

fn parse_arn(text: &str) -> Option<Value> {
    let Arn { partition, service, region, account, resource } = Arn::parse(text)?;
    let id: Vec<&str> = resource.split([':', '/']).collect();
    (![partition, service, resource].contains(&"")).then(
        || json!({"partition": partition, "service": service, "region": region, "accountId": account, "resourceId": id}),
    )
}

fn parse_url(text: &str) -> Option<Value> {
    let uri = text.parse::<Uri>().ok().filter(|uri| uri.query().is_none())?;
    let scheme = uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme))?;
    let authority = uri.authority()?;
    // `Uri::path` would give "/" for a URL that has none.
    let (_, path) = text.split_once("://")?.1.split_at_checked(authority.as_str().len())?;
    Some(json!({
        "scheme": scheme,
        "authority": authority.as_str(),
        "path": path,
        "normalizedPath": format!("{}/", path.trim_end_matches('/')),
        "isIp": authority.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok(),
    }))
}
