//! A browser's upload to S3, which is a form posted to the bucket. It is judged and sent as the PutObject that it is.
//!
//! AWS sees an ordinary upload, so a bucket policy's conditions on `s3:authType` or `s3:signatureversion` do not see
//! the form. A browser's preflight `OPTIONS` has no signature, and is refused.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, ETAG, HOST, LOCATION};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri};

use super::head;
use super::uri::{OPERATION_HINT, UriPath};
use crate::catalog::{self, Protocol};
use crate::value::Value;
use crate::wire::error::{WireError, quoted, refuse};
use crate::wire::members::body::Tree;
use crate::wire::members::quirks::QUIRKS;
use crate::wire::syntax::form;
use crate::wire::syntax::multipart;
use crate::wire::syntax::node::Node;

/// The fields before the file. None of it is believed until its policy has been checked.
#[derive(Debug)]
pub struct PostForm {
    /// By lower-case name, with the file's name in place of `${filename}`. `bucket` is the one that it was posted to.
    fields: BTreeMap<String, String>,
}

/// What a form asks to be told in place of PutObject's answer.
#[derive(Debug)]
pub struct FormAnswer {
    bucket: String,
    key: String,
    location: String,
    redirect: Option<String>,
    status: StatusCode,
}

/// The boundary between its parts, if the request posts a form.
pub fn form_boundary(parts: &Parts) -> Option<&str> {
    let is_signed = || parts.headers.contains_key(http::header::AUTHORIZATION) || parts.uri.query().is_some();
    if parts.method != Method::POST || is_signed() {
        return None;
    }
    multipart::boundary(parts.headers.get(CONTENT_TYPE)?.to_str().ok()?)
}

impl PostForm {
    /// From the start of a body, which is all of it or as much as fields may take. Also says where the file begins.
    pub fn read(parts: &Parts, own_hosts: &[String], input: &[u8]) -> Result<(Self, usize), WireError> {
        let preamble = multipart::preamble(input, form_boundary(parts).unwrap_or_default())?;
        let mut room = multipart::MAX_FIELDS;
        let mut fields = BTreeMap::new();
        for (name, value) in preamble.fields {
            if fields.contains_key(&name) {
                refuse!("the form's field {} is given more than once", quoted(&name));
            }
            // A long name in many places could otherwise take much memory.
            let Some(left) = room.checked_sub(value.matches("${filename}").count() * preamble.file_name.len()) else {
                refuse!("the file's name makes the form's field {} too long", quoted(&name));
            };
            room = left;
            fields.insert(name, value.replace("${filename}", &preamble.file_name));
        }
        let bucket = match (head::bucket_in_host(parts, own_hosts)?, &*UriPath::parse(parts.uri.path())?.segments) {
            (Some(bucket), []) => bucket,
            (None, [bucket]) => bucket.to_string(),
            _ => refuse!("a form must be posted to a bucket"),
        };
        if fields.insert("bucket".to_owned(), bucket.clone()).is_some_and(|named| named != bucket) {
            refuse!("the form names another bucket than the one that it is posted to");
        }
        Ok((Self { fields }, preamble.length))
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(String::as_str)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.keys().map(String::as_str)
    }

    /// The head of the same upload as a PutObject. The policy covers no header, so only those about the client are kept.
    pub fn as_put(&self, posted: &Parts) -> Result<Parts, WireError> {
        // Decoding refuses the hint on any other operation, such as the copy that a field could make of it.
        let uri = format!("{}?{OPERATION_HINT}=PutObject", self.path()?);
        let (mut put, ()) = Request::put(uri).body(()).map_err(WireError::new)?.into_parts();
        let about_client = posted.headers.iter().filter(|(name, _)| QUIRKS.form.client_headers.has(name.as_str()));
        put.headers.extend(about_client.map(|(name, value)| (name.clone(), value.clone())));
        for (name, value) in self.fields.iter().filter(|(name, _)| !QUIRKS.query.presigning.has(name)) {
            let renamed = QUIRKS.form.renamed.get(name);
            let Some(header) = renamed.or(QUIRKS.form.headers.has(name).then_some(name)) else { continue };
            let value = if name == "tagging" { &tags_as_query(value)? } else { value };
            let (Ok(header), Ok(value)) = (HeaderName::try_from(header), HeaderValue::from_str(value.trim())) else {
                refuse!("the form's field {} does not make a valid header", quoted(name));
            };
            // A browser sends a field that was left blank.
            if !value.is_empty() || name.starts_with("x-amz-meta-") {
                put.headers.try_append(header, value).map_err(WireError::new)?;
            }
        }
        Ok(put)
    }

    pub fn answer(&self, posted: &Parts, is_tls: bool) -> FormAnswer {
        let text = |name| self.field(name).unwrap_or_default().to_owned();
        let host = posted.headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let (scheme, path) = (if is_tls { "https" } else { "http" }, posted.uri.path().trim_end_matches('/'));
        // S3 ignores an address that it cannot read, and any other status.
        let is_absolute = |url: &&str| url.parse::<Uri>().is_ok_and(|url| url.scheme().is_some());
        let redirect = self.field("success_action_redirect").or(self.field("redirect")).filter(is_absolute);
        FormAnswer {
            location: format!("{scheme}://{host}{path}/{}", form::escape(&text("key"))),
            bucket: text("bucket"),
            key: text("key"),
            redirect: redirect.map(str::to_owned),
            status: match self.field("success_action_status") {
                _ if redirect.is_some() => StatusCode::SEE_OTHER,
                Some("200") => StatusCode::OK,
                Some("201") => StatusCode::CREATED,
                _ => StatusCode::NO_CONTENT,
            },
        }
    }

    fn path(&self) -> Result<String, WireError> {
        let Some(key) = self.field("key").filter(|key| !key.is_empty()) else {
            refuse!("the form has no `key` before its file");
        };
        Ok(format!("/{}/{}", form::escape(self.field("bucket").unwrap_or_default()), form::escape(key)))
    }
}

impl FormAnswer {
    /// The status and body in place of those of a PutObject that succeeded with these headers.
    pub fn write(&self, headers: &mut HeaderMap) -> (StatusCode, Bytes) {
        let etag = headers.get(ETAG).and_then(|etag| etag.to_str().ok()).unwrap_or_default().to_owned();
        let location = self.redirect.as_ref().map_or(self.location.clone(), |url| {
            let pairs = [("bucket", &self.bucket), ("key", &self.key), ("etag", &etag)];
            let query = pairs.map(|(name, value)| format!("{name}={}", form::escape(value))).join("&");
            let (url, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
            format!("{url}{}{query}{fragment}", if url.contains('?') { '&' } else { '?' })
        });
        headers.extend(HeaderValue::try_from(location).map(|location| (LOCATION, location)));
        headers.remove(CONTENT_LENGTH);
        if self.status != StatusCode::CREATED {
            return (self.status, Bytes::new());
        }
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/xml"));
        let fields = [("Location", &self.location), ("Bucket", &self.bucket), ("Key", &self.key), ("ETag", &etag)];
        let root = Node::Fields(fields.map(|(name, value)| (name.into(), Node::text(value))).into());
        (self.status, Tree { name: "PostResponse".into(), root }.write(Protocol::RestXml).unwrap_or_default().into())
    }
}

/// A form has its tags as PutObjectTagging's body, and a PutObject as a query.
fn tags_as_query(xml: &str) -> Result<String, WireError> {
    let op = catalog::operation("s3:PutObjectTagging").ok_or_else(|| WireError::new("S3 is not in the catalog"))?;
    let params = super::decode::read_whole_body(op, Protocol::RestXml, xml.as_bytes())?;
    let tags = params.get("Tagging").and_then(|tagging| tagging.get("TagSet")?.as_array());
    let text = |tag: &Value, name| tag.get(name).and_then(Value::as_str).unwrap_or_default().to_owned().into();
    Ok(form::write(&Vec::from_iter(tags.into_iter().flatten().map(|tag| (text(tag, "Key"), text(tag, "Value"))))))
}
