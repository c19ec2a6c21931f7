//! What a call for a token asks for. Each part has a strict form, so that no name can make it another request.

use jiff::SignedDuration;

use crate::catalog::{self, Op};
use crate::value::Value;
use crate::wire::{self, Call};

/// A presigned request, of a kind that clients sign for themselves.
pub enum Token<'a> {
    Eks { cluster: &'a str },
    Rds { host: &'a str, port: u16, user: &'a str },
    Url { op: Op, bucket: &'a str, key: &'a str, lifetime: SignedDuration },
}

/// EKS and RDS take a token for this long.
pub const SIGN_IN_LIFETIME: SignedDuration = SignedDuration::from_mins(15);
/// S3 allows a week, but nothing can call a URL back.
const MAX_URL_SECONDS: i64 = 12 * 3600;

impl<'a> Token<'a> {
    /// The error is for the agent.
    pub fn of(call: &'a Call) -> Result<Self, String> {
        if !call.unknown.is_empty() {
            return Err(format!("{:?} has no such parameter", call.op));
        }
        if catalog::partition(&call.region).is_none() {
            return Err("the region is not one of AWS's".into());
        }
        let text = |name, longest: usize, allows: fn(char) -> bool, form: &str| {
            let text = call.params.get(name).and_then(Value::as_str);
            text.filter(|text| (1..=longest).contains(&text.len()) && text.chars().all(allows))
                .ok_or_else(|| format!("{name} must be 1 to {longest} {form}"))
        };
        let number = |name, most: i64, unit: &str| {
            let number = call.params.get(name).and_then(Value::as_i64);
            number.filter(|it| (1..=most).contains(it)).ok_or_else(|| format!("{name} must be from 1 to {most}{unit}"))
        };
        match (call.op.signs(), call.op.id()) {
            (Some(op), _) => {
                let bucket = text("Bucket", 255, is_in_name, "letters, digits, dots, hyphens or underscores")?;
                // With no key, the URL would list the bucket, or create it.
                let key = text("Key", 1024, |_| true, "bytes")?;
                if [bucket, key].into_iter().any(wire::has_dot_segment) || key.chars().all(|c| c == '/') {
                    return Err("a URL cannot name a key that has a `.` or `..` segment, or only slashes".into());
                }
                let lifetime = SignedDuration::from_secs(number("ExpiresIn", MAX_URL_SECONDS, " seconds")?);
                Ok(Self::Url { op, bucket, key, lifetime })
            }
            (_, "countersign:SignEksToken") => {
                let allows = |c| is_in_name(c) && c != '.';
                Ok(Self::Eks { cluster: text("ClusterName", 100, allows, "letters, digits, hyphens or underscores")? })
            }
            (_, "countersign:SignRdsToken") => {
                // A rule on the host must not be missed by a second spelling.
                let allows = |c| is_in_name(c) && !c.is_ascii_uppercase();
                let host = text("Hostname", 253, allows, "lower-case letters, digits, dots or hyphens")?;
                check_host(host, &call.region)?;
                let port = number("Port", u16::MAX.into(), "")?.try_into().unwrap_or_default();
                let user = text("Username", 128, |c| !c.is_control(), "bytes of printable text")?;
                Ok(Self::Rds { host, port, user })
            }
            _ => Err(format!("{:?} is not for a token", call.op)),
        }
    }
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || ".-_".contains(c)
}

/// The database is looked up in the call's region, where a namesake must not pass for it.
fn check_host(host: &str, region: &str) -> Result<(), String> {
    if host.split('.').any(str::is_empty) {
        return Err("Hostname must not start or end with a dot, or have two together".into());
    }
    let mut regions = host.split('.').skip(2).filter(|label| catalog::partition(label).is_some());
    match regions.find(|named| *named != region && host.contains(".rds.")) {
        Some(named) => Err(format!("the database is in {named}, and the call is for {region}: give --region {named}")),
        None => Ok(()),
    }
}
