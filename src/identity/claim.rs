//! What a request says about its own signature, before any of it is believed.

use std::borrow::Cow;

use http::HeaderMap;
use http::request::Parts;
use jiff::civil::DateTime;
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::AuthError::{self, Malformed, Unsupported};
use super::header::single;
use super::{Posted, sigv2};
use crate::wire::sigv4::{self, ALGORITHM, TIME_FORMAT, V2Hash};
use crate::wire::{self, SignedParams};

/// A signature in the `Authorization` header, in a presigned URL, in a presigned form or among the parameters.
pub struct Claim<'a> {
    pub(super) parts: &'a Parts,
    key_id: Cow<'a, str>,
    /// Signature Version 2 has none.
    region: Option<Cow<'a, str>>,
    signing_name: Cow<'a, str>,
    session_token: Option<Cow<'a, str>>,
    pub(super) time: Timestamp,
    /// Only what is presigned has one.
    pub(super) lifetime: Option<SignedDuration>,
    pub(super) covered: Covered<'a>,
    pub(super) signature: Cow<'a, str>,
    /// The value of `x-amz-content-sha256`.
    pub(super) payload: Option<Cow<'a, str>>,
}

/// What a signature is said to be of.
pub(super) enum Covered<'a> {
    /// SigV4's canonical request, with these headers.
    Request {
        signed_headers: Cow<'a, str>,
    },
    /// One of these, in Signature Version 2.
    Texts(Vec<String>),
    Form {
        posted: &'a Posted,
        policy: &'a str,
    },
    Params {
        signed: &'a SignedParams,
        hash: V2Hash,
    },
}

/// The same fields arrive in a header, in the query or in a form.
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
    /// Only Signature Version 2 has it apart from a credential.
    v2_key_id: Option<Cow<'a, str>>,
}

const MAX_PRESIGNED_SECONDS: u32 = 7 * 24 * 60 * 60;
/// Services other than S3 take a presigned URL without `X-Amz-Expires`, for this long.
const DEFAULT_PRESIGNED_SECONDS: u32 = 15 * 60;
const SIGV2: AuthError =
    Unsupported("Signature Version 2, other than S3's and SimpleDB's; have the client use version 4");
const TWO_PLACES: AuthError = Malformed("it is both in the Authorization header and in the query");

impl<'a> Claim<'a> {
    /// `own_hosts` are the gateway's host names. Signature Version 2 covers a bucket that comes before one.
    pub fn parse(parts: &'a Parts, own_hosts: &[String]) -> Result<Self, AuthError> {
        if is_v2(parts) {
            return Self::parse_v2(parts, own_hosts);
        }
        let mut fields = Fields::from_query(parts.uri.query().unwrap_or_default())?;
        let presigned = fields.algorithm.is_some() || fields.credential.is_some() || fields.signature.is_some();
        match (single(&parts.headers, http::header::AUTHORIZATION)?, presigned) {
            (Some(_), true) => return Err(TWO_PLACES),
            (None, false) => return Err(AuthError::Unsigned),
            (Some(authorization), false) => fields.read_authorization(authorization)?,
            (None, true) => check_algorithm(fields.algorithm.as_deref().unwrap_or_default())?,
        }
        fields.read_headers(&parts.headers)?;
        let lifetime = presigned.then(|| lifetime(fields.expires.as_deref())).transpose()?;
        let signed_headers = fields.signed_headers.take().ok_or(Malformed("it has no SignedHeaders"))?;
        Self::v4(parts, fields, lifetime, Covered::Request { signed_headers })
    }

    /// The policy says when it expires.
    pub fn of_form(parts: &'a Parts, posted: &'a Posted) -> Result<Self, AuthError> {
        let field = |name| posted.form.field(name).map(Cow::Borrowed);
        let covered = Covered::Form { posted, policy: posted.form.field("policy").ok_or(AuthError::Unsigned)? };
        let fields = Fields {
            credential: field("x-amz-credential"),
            v2_key_id: field("awsaccesskeyid"),
            signature: field("x-amz-signature").xor(field("signature")),
            date: field("x-amz-date"),
            session_token: field("x-amz-security-token"),
            ..Fields::default()
        };
        let Some(algorithm) = field("x-amz-algorithm") else {
            return Self::v2(parts, fields, Timestamp::UNIX_EPOCH, Some(SignedDuration::MAX), covered);
        };
        check_algorithm(&algorithm)?;
        let claim = Self::v4(parts, fields, Some(SignedDuration::MAX), covered)?;
        sigv4::is_s3(&claim.signing_name).then_some(claim).ok_or(Malformed("only S3 takes a form"))
    }

    pub fn of_params(signed: &'a SignedParams) -> Result<Self, AuthError> {
        let field = |name| signed.field(name).map(|value| value.map(Cow::Borrowed));
        let fields = Fields {
            v2_key_id: Some(field("AWSAccessKeyId")?.ok_or(AuthError::Unsigned)?),
            signature: field("Signature")?,
            session_token: field("SecurityToken")?,
            ..Fields::default()
        };
        let signing_name = signed.signing_name.ok_or(SIGV2)?.into();
        let hash = match (signed.field("SignatureVersion")?, signed.field("SignatureMethod")?) {
            (Some("2"), Some("HmacSHA256")) => V2Hash::Sha256,
            (Some("2"), Some("HmacSHA1")) => V2Hash::Sha1,
            _ => return Err(Malformed("it must be of SignatureVersion 2, with HmacSHA256 or HmacSHA1")),
        };
        // Some clients leave out the zone, which is UTC.
        let parse = |text: &str| {
            let time = text.parse::<Timestamp>().or_else(|_| format!("{text}Z").parse());
            time.map_err(|_| Malformed("its date is not a time such as 2015-08-30T12:36:00Z"))
        };
        let (time, lifetime) = match (signed.field("Timestamp")?, signed.field("Expires")?) {
            (Some(time), None) => (parse(time)?, None),
            (None, Some(end)) => (Timestamp::UNIX_EPOCH, Some(parse(end)?.as_duration())),
            _ => return Err(Malformed("it must have either Timestamp or Expires")),
        };
        Ok(Self { signing_name, ..Self::v2(&signed.parts, fields, time, lifetime, Covered::Params { signed, hash })? })
    }

    /// The service that a request seems to be for, and so the dialect of its refusal.
    pub fn signing_name_in(parts: &Parts) -> Option<String> {
        match is_v2(parts) || wire::form_boundary(parts).is_some() {
            true => Some("s3".to_owned()),
            false => Claim::parse(parts, &[]).ok().map(|claim| claim.signing_name.into_owned()),
        }
    }

    fn parse_v2(parts: &'a Parts, own_hosts: &[String]) -> Result<Self, AuthError> {
        let mut fields = Fields::from_v2_query(parts.uri.query().unwrap_or_default())?;
        fields.read_headers(&parts.headers)?;
        let (time, lifetime, date) = match single(&parts.headers, http::header::AUTHORIZATION)? {
            Some(_) if fields.v2_key_id.is_some() || fields.signature.is_some() => return Err(TWO_PLACES),
            Some(authorization) => {
                let pair = authorization.strip_prefix("AWS ").and_then(|pair| pair.split_once(':'));
                let (key_id, signature) = pair.ok_or(Malformed("it is not AWS KEY:SIGNATURE"))?;
                (fields.v2_key_id, fields.signature) = (Some(key_id.into()), Some(signature.into()));
                // `x-amz-date` is signed among the other headers, and then `Date` is not.
                let date = single(&parts.headers, http::header::DATE)?.filter(|_| fields.date.is_none());
                let time =
                    fields.date.as_deref().or(date).and_then(|it| DateTimeParser::new().parse_timestamp(it).ok());
                (time.ok_or(Malformed("it has no HTTP date"))?, None, Cow::from(date.unwrap_or_default()))
            }
            None => {
                let expires = fields.expires.take().unwrap_or_default();
                let seconds = expires.parse().map_err(|_| Malformed("its Expires is not a time in seconds"))?;
                (Timestamp::UNIX_EPOCH, Some(SignedDuration::from_secs(seconds)), expires)
            }
        };
        let texts = sigv2::signed_texts(parts, wire::bucket_in_host(parts, own_hosts)?.as_deref(), &date)?;
        Self::v2(parts, fields, time, lifetime, Covered::Texts(texts))
    }

    fn v2(
        parts: &'a Parts,
        fields: Fields<'a>,
        time: Timestamp,
        lifetime: Option<SignedDuration>,
        covered: Covered<'a>,
    ) -> Result<Self, AuthError> {
        Ok(Self {
            parts,
            key_id: fields.v2_key_id.ok_or(Malformed("it has no AWSAccessKeyId"))?,
            region: None,
            signing_name: "s3".into(),
            session_token: fields.session_token,
            time,
            lifetime,
            covered,
            signature: fields.signature.ok_or(Malformed("it has no Signature"))?,
            payload: fields.payload.or(Some(sigv4::UNSIGNED_PAYLOAD.into())),
        })
    }

    fn v4(
        parts: &'a Parts,
        fields: Fields<'a>,
        lifetime: Option<SignedDuration>,
        covered: Covered<'a>,
    ) -> Result<Self, AuthError> {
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
            region: Some(region),
            signing_name,
            session_token: fields.session_token,
            time,
            lifetime,
            covered,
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

    /// Only lower-case letters, digits and hyphens. Signature Version 2 names none.
    pub fn region(&self) -> Option<&str> {
        self.region.as_deref()
    }

    pub fn signing_name(&self) -> &str {
        &self.signing_name
    }

    pub fn is_presigned(&self) -> bool {
        self.lifetime.is_some()
    }
}

/// S3's kind of Signature Version 2. That of the query protocols has a `SignatureVersion`.
fn is_v2(parts: &Parts) -> bool {
    let has_key = |key| parts.uri.query().is_some_and(|query| query.split('&').any(|pair| pair.starts_with(key)));
    let authorization = parts.headers.get(http::header::AUTHORIZATION);
    authorization.is_some_and(|it| it.as_bytes().starts_with(b"AWS "))
        || (has_key("AWSAccessKeyId=") && !has_key("SignatureVersion="))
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

    fn from_v2_query(query: &'a str) -> Result<Self, AuthError> {
        let mut fields = Self::default();
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            let field = match key.as_ref() {
                "AWSAccessKeyId" => &mut fields.v2_key_id,
                "Signature" => &mut fields.signature,
                "Expires" => &mut fields.expires,
                key if key.eq_ignore_ascii_case(sigv4::SECURITY_TOKEN.as_str()) => &mut fields.session_token,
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
        "AWS3" | "AWS3-HTTPS" => Err(SIGV2),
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
