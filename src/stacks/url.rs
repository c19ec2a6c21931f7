//! The S3 object that a `TemplateURL` names.

use http::Uri;
use percent_encoding::percent_decode_str;

use crate::catalog;
use crate::value::{Value, json};

/// GetObject's parameters for a URL in either of S3's styles. A URL that could name two objects names none.
pub fn s3_object(url: &str, region: &str) -> Option<Value> {
    let uri: Uri = url.parse().ok().filter(|_| url.is_ascii() && !url.contains(['#', '+', '\\']))?;
    let host = uri.authority().filter(|_| uri.scheme_str() == Some("https"))?.as_str();
    let host = host.strip_suffix(catalog::partition(region)?.dns_suffix.as_str())?.strip_suffix('.')?;
    let is_region = |label: &str| label.ends_with(|last: char| last.is_ascii_digit()) && label.matches('-').count() > 1;
    let labels: Vec<_> = host.split('.').collect();
    let bucket = match labels.as_slice() {
        [bucket @ .., "s3"] => bucket,
        [bucket @ .., "s3", last] | [bucket @ .., "s3", "dualstack", last] if is_region(last) => bucket,
        [bucket @ .., last] if last.strip_prefix("s3-").is_some_and(is_region) && !last.contains("website") => bucket,
        _ => return None,
    };
    let path = uri.path().strip_prefix('/')?;
    let (bucket, key) = match bucket {
        [] => path.split_once('/').map(|(bucket, key)| (bucket.to_owned(), key))?,
        labels => (labels.join("."), path),
    };
    let key = percent_decode_str(key).decode_utf8().ok()?;
    let is_name = bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    if !is_name || key.split('/').any(|step| matches!(step, "" | "." | "..")) {
        return None;
    }
    let version = match uri.query() {
        Some(query) => Some(query.strip_prefix("versionId=").filter(|id| !id.contains(['&', '%']))?),
        None => None,
    };
    Some(json!({ "Bucket": bucket, "Key": key, "VersionId": version }))
}
