//! SigV4's canonical request and signature, for checking an agent's and for making the gateway's.

use std::borrow::Cow;
use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName};
use jiff::Timestamp;
use parking_lot::RwLock;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::call::Outgoing;

pub const ALGORITHM: &str = "AWS4-HMAC-SHA256";
pub const EMPTY_SHA256: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
pub const UNSIGNED_PAYLOAD: &str = "UNSIGNED-PAYLOAD";
pub const UNSIGNED_CHUNKS: &str = "STREAMING-UNSIGNED-PAYLOAD-TRAILER";
pub const SIGNED_CHUNKS: &str = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD";
pub const SIGNED_CHUNKS_AND_TRAILER: &str = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER";
pub const CONTENT_SHA256: HeaderName = HeaderName::from_static("x-amz-content-sha256");
pub const DATE: HeaderName = HeaderName::from_static("x-amz-date");
pub const SECURITY_TOKEN: HeaderName = HeaderName::from_static("x-amz-security-token");
/// The form of `X-Amz-Date`.
pub const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";
/// Encodes everything but RFC 3986's unreserved characters.
pub const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A secret access key, with the signing keys lately derived from it.
pub struct Secret {
    text: String,
    keys: RwLock<HashMap<String, Hmac<Sha256>>>,
}

/// S3's Signature Version 2 has only the first.
#[derive(Clone, Copy, Debug)]
pub enum V2Hash {
    Sha1,
    Sha256,
}

/// Signs for one moment, region and service.
#[derive(Clone)]
pub struct Signer {
    key: Hmac<Sha256>,
    /// The value of `X-Amz-Date`.
    pub stamp: String,
    /// `20150830/us-east-1/iam/aws4_request`.
    pub scope: String,
}

/// The parts of a request that a signature covers.
pub struct Canonical<'a> {
    pub method: &'a str,
    /// From [`canonical_path`].
    pub path: &'a str,
    /// From [`canonical_query`].
    pub query: &'a str,
    pub headers: &'a HeaderMap,
    /// Lower-case names, sorted and joined by `;`.
    pub signed_headers: &'a str,
    /// The body's hash, or one of the words that stand in for it.
    pub payload: &'a str,
}

/// A SHA-256 hash or a signature, in lower-case hex.
#[derive(Clone, Copy)]
pub struct Hex([u8; 64]);

/// A caller chooses the scope before its signature is checked, so the cache must not grow with its choices.
const MAX_CACHED_KEYS: usize = 256;
/// Proxies may change these, so AWS's SDKs do not sign them.
const UNSIGNED: [&str; 2] = ["user-agent", "x-amzn-trace-id"];
const PATH: &AsciiSet = &UNRESERVED.remove(b'/');

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), keys: RwLock::default() }
    }

    pub fn signer(&self, time: Timestamp, region: &str, signing_name: &str) -> Signer {
        let stamp = time.strftime(TIME_FORMAT).to_string();
        let scope = [stamp.get(..8).unwrap_or_default(), region, signing_name, "aws4_request"].join("/");
        let cached = self.keys.read().get(&scope).cloned();
        let key = cached.unwrap_or_else(|| {
            let time = time.try_into().unwrap_or(std::time::UNIX_EPOCH);
            let derived = aws_sigv4::sign::v4::generate_signing_key(&self.text, time, region, signing_name);
            #[expect(clippy::expect_used, reason = "HMAC takes a key of any length")]
            let key = Hmac::new_from_slice(derived.as_ref()).expect("any length is valid");
            let mut keys = self.keys.write();
            if keys.len() >= MAX_CACHED_KEYS {
                keys.clear();
            }
            keys.insert(scope.clone(), key.clone());
            key
        });
        Signer { key, stamp, scope }
    }

    /// Whether `signature` is that of `text` in Signature Version 2. It is compared in constant time.
    pub fn signed_with_v2(&self, hash: V2Hash, text: &str, signature: &str) -> bool {
        self.sign_with_v2(hash, text).as_bytes().ct_eq(signature.as_bytes()).into()
    }

    pub fn sign_with_v2(&self, hash: V2Hash, text: &str) -> String {
        let algorithm = match hash {
            V2Hash::Sha1 => ring::hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
            V2Hash::Sha256 => ring::hmac::HMAC_SHA256,
        };
        STANDARD.encode(ring::hmac::sign(&ring::hmac::Key::new(algorithm, self.text.as_bytes()), text.as_bytes()))
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl Signer {
    /// Dates and signs a request whose headers already have its host and its payload's hash. Returns the signature.
    pub fn authorize(&self, key_id: &str, request: &mut Outgoing) -> http::Result<Hex> {
        let Outgoing { method, path, query, headers, .. } = request;
        headers.insert(DATE, self.stamp.parse()?);
        let mut names: Vec<_> =
            headers.keys().map(HeaderName::as_str).filter(|name| !UNSIGNED.contains(name)).collect();
        names.sort_unstable();
        let signed_headers = &names.join(";");
        let signature = self.request(&Canonical {
            method: method.as_str(),
            path: &canonical_path(path, self.scope.rsplit('/').nth(1).unwrap_or_default()),
            query,
            headers,
            signed_headers,
            payload: headers.get(CONTENT_SHA256).and_then(|hash| hash.to_str().ok()).unwrap_or_default(),
        });
        let credential = [ALGORITHM, " Credential=", key_id, "/", &self.scope];
        let proof = [", SignedHeaders=", signed_headers, ", Signature=", signature.as_str(), ""];
        headers.insert(AUTHORIZATION, [credential, proof].as_flattened().concat().try_into()?);
        Ok(signature)
    }

    pub fn request(&self, request: &Canonical<'_>) -> Hex {
        self.sign(ALGORITHM, &[Hex::sha256(&request.to_bytes()).as_str()])
    }

    pub fn chunk(&self, previous: Hex, data_sha256: Hex) -> Hex {
        self.sign("AWS4-HMAC-SHA256-PAYLOAD", &[previous.as_str(), EMPTY_SHA256, data_sha256.as_str()])
    }

    pub fn trailer(&self, previous: Hex, name: &str, value: &str) -> Hex {
        let hash = Hex::sha256(format!("{name}:{value}\n").as_bytes());
        self.sign("AWS4-HMAC-SHA256-TRAILER", &[previous.as_str(), hash.as_str()])
    }

    /// A presigned form's signature covers its policy, and nothing else.
    pub fn policy(&self, base64: &str) -> Hex {
        Hex::of(self.key.clone().chain_update(base64).finalize().into_bytes().into())
    }

    fn sign(&self, algorithm: &str, lines: &[&str]) -> Hex {
        let mut mac = self.key.clone();
        mac.update(algorithm.as_bytes());
        for line in [self.stamp.as_str(), &self.scope].iter().chain(lines) {
            mac.update(b"\n");
            mac.update(line.as_bytes());
        }
        Hex::of(mac.finalize().into_bytes().into())
    }
}

impl Canonical<'_> {
    fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(1000);
        for line in [self.method, self.path, self.query] {
            out.extend_from_slice(line.as_bytes());
            out.push(b'\n');
        }
        for name in self.signed_headers.split(';') {
            out.extend_from_slice(name.as_bytes());
            out.push(b':');
            for (index, value) in self.headers.get_all(name).iter().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                push_trimmed(&mut out, value.as_bytes());
            }
            out.push(b'\n');
        }
        for line in [self.signed_headers, self.payload] {
            out.push(b'\n');
            out.extend_from_slice(line.as_bytes());
        }
        out
    }
}

impl Hex {
    pub fn sha256(bytes: &[u8]) -> Self {
        Self::finish(Sha256::new_with_prefix(bytes))
    }

    pub fn finish(hasher: Sha256) -> Self {
        Self::of(hasher.finalize().into())
    }

    /// Reads 64 hex digits, in either case.
    pub fn parse(text: &str) -> Option<Self> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text, &mut bytes).ok().map(|()| Self::of(bytes))
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }

    /// Compares in constant time.
    pub fn is(&self, text: &str) -> bool {
        // A word at a time, since `subtle` puts an optimization barrier after each comparison.
        let words = self.0.as_chunks().0.iter().zip(text.as_bytes().as_chunks().0);
        let difference = words.fold(0, |sum, (a, b)| sum | (u64::from_ne_bytes(*a) ^ u64::from_ne_bytes(*b)));
        text.len() == self.0.len() && bool::from(difference.ct_eq(&0))
    }

    fn of(bytes: [u8; 32]) -> Self {
        let mut digits = [0; 64];
        // It fails only if the lengths do not fit.
        let _ = hex::encode_to_slice(bytes, &mut digits);
        Self(digits)
    }
}

/// Whether a service signs as S3 does: the path as it is sent, and the body's hash in a header.
pub fn is_s3(signing_name: &str) -> bool {
    matches!(signing_name, "s3" | "s3express" | "s3-outposts" | "s3-object-lambda")
}

/// S3 signs the path as it is sent. Other services drop empty and dot segments, and encode it a second time.
pub fn canonical_path<'a>(path: &'a str, signing_name: &str) -> Cow<'a, str> {
    if is_s3(signing_name) || path == "/" {
        return path.into();
    }
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    let mut out = String::with_capacity(path.len() + 16);
    for segment in &segments {
        out.push('/');
        out.extend(percent_encode(segment.as_bytes(), PATH));
    }
    if segments.is_empty() || path.ends_with('/') {
        out.push('/');
    }
    out.into()
}

/// The query re-encoded and sorted, without the parameter named `skip`. As at AWS, `+` is a space.
pub fn canonical_query(query: &str, skip: Option<&str>) -> String {
    if query.is_empty() {
        return String::new();
    }
    let query = query.replace('+', "%20");
    let mut pairs: Vec<_> = query
        .split('&')
        .filter(|pair| !pair.is_empty())
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
        .map(|(key, value)| (reencode(key), reencode(value)))
        .filter(|(key, _)| Some(key.as_ref()) != skip)
        .collect();
    pairs.sort_unstable();
    let mut out = String::with_capacity(query.len() + pairs.len());
    for (key, value) in &pairs {
        out.extend([key, "=", value, "&"]);
    }
    out.pop();
    out
}

/// The one spelling of a percent-encoded component that SigV4 allows.
pub fn reencode(component: &str) -> Cow<'_, str> {
    match percent_decode_str(component).into() {
        Cow::Borrowed(bytes) => percent_encode(bytes, UNRESERVED).into(),
        Cow::Owned(bytes) => percent_encode(&bytes, UNRESERVED).to_string().into(),
    }
}

/// Appends a header value with each run of blanks as one space.
fn push_trimmed(out: &mut Vec<u8>, value: &[u8]) {
    if memchr::memchr2(b' ', b'\t', value).is_none() {
        return out.extend_from_slice(value);
    }
    for (index, word) in value.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).enumerate() {
        if index > 0 {
            out.push(b' ');
        }
        out.extend_from_slice(word);
    }
}

#[cfg(test)]
mod tests;
