//! What a request says about its own signature, before any of it is believed.

use std::borrow::Cow;

use http::HeaderMap;
use http::header::AsHeaderName;
use http::request::Parts;
use jiff::civil::DateTime;
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::AuthError::{self, Malformed, Unsupported};
use crate::wire::sigv4::{self, ALGORITHM, TIME_FORMAT};

/// A signature in the `Authorization` header or in a presigned URL.
pub struct Claim<'a> {
    pub(super) parts: &'a Parts,
    key_id: Cow<'a, str>,
    region: Cow<'a, str>,
    signing_name: Cow<'a, str>,
    session_token: Option<Cow<'a, str>>,
    pub(super) time: Timestamp,
    /// Only a presigned URL has one.
    pub(super) lifetime: Option<SignedDuration>,
    pub(super) signed_headers: Cow<'a, str>,
    pub(super) signature: Cow<'a, str>,
    /// The value of `x-amz-content-sha256`.
    pub(super) payload: Option<Cow<'a, str>>,
}

/// The same fields arrive in a header or in the query.
#[derive(Default)]
struct Fields<'a> {
    algorithm: Option<Cow<'a, str>>,
    credential: Option<Cow<'a, str>>,
    signed_headers: Option<Cow<'a, str>>,
    signature: Option<Cow<'a, str>>,
    date: Option<Cow<'a, str>>,
    expires: Option<Cow<'a, str>>,
    session_token: Option<Cow<'a, str>>,
    payload: Option<Cow<'a, str>>,
}

const MAX_PRESIGNED_SECONDS: u32 = 7 * 24 * 60 * 60;
/// Services other than S3 take a presigned URL without `X-Amz-Expires`, for this long.
const DEFAULT_PRESIGNED_SECONDS: u32 = 15 * 60;
const SIGV2: AuthError = Unsupported(
    "Signature Version 2; have the client use version 4 (for boto3 and AWS CLI v1, signature_version = s3v4)",
);

impl<'a> Claim<'a> {
    pub fn parse(parts: &'a Parts) -> Result<Self, AuthError> {
        let mut fields = Fields::from_query(parts.uri.query().unwrap_or_default())?;
        let presigned = fields.algorithm.is_some() || fields.credential.is_some() || fields.signature.is_some();
        match (single(&parts.headers, http::header::AUTHORIZATION)?, presigned) {
            (Some(_), true) => return Err(Malformed("it is both in the Authorization header and in the query")),
            (None, false) => return Err(AuthError::Unsigned),
            (Some(authorization), false) => fields.read_authorization(authorization)?,
            (None, true) => check_algorithm(fields.algorithm.as_deref().unwrap_or_default())?,
        }
        fields.read_headers(&parts.headers)?;

        let credential = fields.credential.ok_or(Malformed("it has no Credential"))?;
        let [key_id, date, region, signing_name] = split_credential(credential)?;
        let time = signing_time(fields.date.as_deref(), &parts.headers)?;
        let day = Offset::UTC.to_datetime(time);
        let day = i32::from(day.year()) * 10_000 + i32::from(day.month()) * 100 + i32::from(day.day());
        if date.len() != 8 || date.parse() != Ok(day) {
            return Err(Malformed("the date in its Credential is not the request's"));
        }
        Ok(Self {
            parts,
            key_id,
            region,
            signing_name,
            session_token: fields.session_token,
            time,
            lifetime: presigned.then(|| lifetime(fields.expires.as_deref())).transpose()?,
            signed_headers: fields.signed_headers.ok_or(Malformed("it has no SignedHeaders"))?,
            signature: fields.signature.ok_or(Malformed("it has no Signature"))?,
            payload: fields.payload,
        })
    }

    pub fn key_id(&self) -> &str {
        &self.key_id
    }

    pub fn session_token(&self) -> Option<&str> {
        self.session_token.as_deref()
    }

    /// Only lower-case letters, digits and hyphens.
    pub fn region(&self) -> &str {
        &self.region
    }

    pub fn signing_name(&self) -> &str {
        &self.signing_name
    }

    pub fn is_presigned(&self) -> bool {
        self.lifetime.is_some()
    }
}

/// A header that may appear at most once.
pub(super) fn single(headers: &HeaderMap, name: impl AsHeaderName) -> Result<Option<&str>, AuthError> {
    let mut values = headers.get_all(name).into_iter();
    match (values.next(), values.next()) {
        (None, _) => Ok(None),
        (Some(value), None) => value.to_str().map(Some).map_err(|_| Malformed("one of its headers is not ASCII")),
        (Some(_), Some(_)) => Err(Malformed("one of its headers is repeated")),
    }
}

impl<'a> Fields<'a> {
    fn from_query(query: &'a str) -> Result<Self, AuthError> {
        let mut fields = Self::default();
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            let field = match key.as_ref() {
                "X-Amz-Algorithm" => &mut fields.algorithm,
                "X-Amz-Credential" => &mut fields.credential,
                "X-Amz-SignedHeaders" => &mut fields.signed_headers,
                "X-Amz-Signature" => &mut fields.signature,
                "X-Amz-Date" => &mut fields.date,
                "X-Amz-Expires" => &mut fields.expires,
                "X-Amz-Security-Token" => &mut fields.session_token,
                "X-Amz-Content-Sha256" => &mut fields.payload,
                "AWSAccessKeyId" => return Err(SIGV2),
                _ => continue,
            };
            set_once(field, value)?;
        }
        Ok(fields)
    }

    fn read_authorization(&mut self, authorization: &'a str) -> Result<(), AuthError> {
        let (algorithm, rest) = authorization.split_once(' ').unwrap_or((authorization, ""));
        check_algorithm(algorithm)?;
        for part in rest.split(',') {
            let (field, value) = match part.trim_ascii().split_once('=') {
                Some(("Credential", value)) => (&mut self.credential, value),
                Some(("SignedHeaders", value)) => (&mut self.signed_headers, value),
                Some(("Signature", value)) => (&mut self.signature, value),
                _ => return Err(Malformed("it must have just Credential, SignedHeaders and Signature")),
            };
            set_once(field, value.into())?;
        }
        Ok(())
    }

    /// Some presigners leave a header in place after copying it to the query, so the two need only agree.
    fn read_headers(&mut self, headers: &'a HeaderMap) -> Result<(), AuthError> {
        for (name, field) in [
            (sigv4::DATE, &mut self.date),
            (sigv4::SECURITY_TOKEN, &mut self.session_token),
            (sigv4::CONTENT_SHA256, &mut self.payload),
        ] {
            if let Some(value) = single(headers, name)?
                && field.as_deref() != Some(value)
            {
                set_once(field, value.into())?;
            }
        }
        Ok(())
    }
}

fn set_once<'a>(field: &mut Option<Cow<'a, str>>, value: Cow<'a, str>) -> Result<(), AuthError> {
    field.replace(value).map_or(Ok(()), |_| Err(Malformed("one of its fields is given twice")))
}

fn check_algorithm(algorithm: &str) -> Result<(), AuthError> {
    match algorithm {
        ALGORITHM => Ok(()),
        "AWS" | "AWS3" | "AWS3-HTTPS" => Err(SIGV2),
        "AWS4-ECDSA-P256-SHA256" => Err(Unsupported("SigV4a; have the client sign with SigV4, for one region")),
        _ if algorithm.eq_ignore_ascii_case("bearer") => Err(Unsupported("bearer tokens; sign with SigV4")),
        _ => Err(Malformed("its algorithm is not AWS4-HMAC-SHA256")),
    }
}

/// The key id, date, region and signing name.
fn split_credential(credential: Cow<'_, str>) -> Result<[Cow<'_, str>; 4], AuthError> {
    fn split(credential: &str) -> Result<[&str; 4], AuthError> {
        let mut parts = credential.split('/');
        let [Some(key_id), Some(date), Some(region), Some(name), Some("aws4_request"), None] =
            std::array::from_fn(|_| parts.next())
        else {
            return Err(Malformed("its Credential is not KEY/DATE/REGION/SERVICE/aws4_request"));
        };
        // The region becomes part of a host name, and rules compare it, so it has one spelling.
        if !is_word(region, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-') {
            return Err(Malformed("its region is not a region's name"));
        }
        if !is_word(name, |byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
            return Err(Malformed("its service is not a signing name"));
        }
        Ok([key_id, date, region, name])
    }
    match credential {
        Cow::Borrowed(text) => Ok(split(text)?.map(Cow::Borrowed)),
        Cow::Owned(text) => Ok(split(&text)?.map(|part| part.to_owned().into())),
    }
}

fn is_word(text: &str, allowed: impl Fn(u8) -> bool) -> bool {
    (1..=63).contains(&text.len()) && text.bytes().all(allowed)
}

fn signing_time(amz_date: Option<&str>, headers: &HeaderMap) -> Result<Timestamp, AuthError> {
    let time = match amz_date {
        Some(stamp) => DateTime::strptime(TIME_FORMAT, stamp).and_then(|time| Offset::UTC.to_timestamp(time)),
        None => {
            let date = single(headers, http::header::DATE)?.ok_or(Malformed("it has no X-Amz-Date"))?;
            DateTimeParser::new().parse_timestamp(date)
        }
    };
    time.map_err(|_| Malformed("its date is not a time such as 20150830T123600Z"))
}

fn lifetime(expires: Option<&str>) -> Result<SignedDuration, AuthError> {
    match expires.map_or(Ok(DEFAULT_PRESIGNED_SECONDS), str::parse) {
        Ok(seconds @ ..=MAX_PRESIGNED_SECONDS) => Ok(SignedDuration::from_secs(seconds.into())),
        _ => Err(Malformed("X-Amz-Expires is not a number of seconds up to a week")),
    }
}
