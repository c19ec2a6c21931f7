//! Screens the headers of an answer, such as an object's metadata.

use http::{HeaderMap, HeaderValue};

use super::hiding::Markers;
use super::patterns::Patterns;
use crate::catalog::{Location, Op};

pub(super) fn screen(op: Op, headers: &mut HeaderMap, patterns: &Patterns, markers: &Markers) {
    let members = || op.output().iter().filter(|it| matches!(it.location, Location::Header | Location::Headers));
    if members().next().is_none() {
        return;
    }
    let prefix = members().find(|member| member.location == Location::Headers).and_then(|map| map.wire_name.as_deref());
    for (header, value) in headers.iter_mut() {
        let (header, text) = (header.as_str(), value.as_bytes());
        let key = prefix
            .and_then(|prefix| header.split_at_checked(prefix.len()).filter(|it| it.0.eq_ignore_ascii_case(prefix)));
        let screened = match key {
            Some((_, key)) if patterns.values.is_secret(patterns.names.tell(key.as_bytes()), text) => {
                markers.hide(&[], &[header], key.as_bytes(), text).map(String::into_bytes)
            }
            _ => patterns.replace(text, |secret| {
                let is_kept = key.is_none() && patterns.names.kept.matches(header.replace('-', ""));
                (!is_kept).then(|| markers.hide(&[], &[header], b"", secret))?
            }),
        };
        if let Some(screened) = screened {
            *value = HeaderValue::from_bytes(&screened).unwrap_or(HeaderValue::from_static(""));
        }
    }
}
