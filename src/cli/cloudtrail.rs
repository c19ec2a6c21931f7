//! CloudTrail's events as calls. CloudTrail respells parameters and leaves some out, so only what maps cleanly is kept.

use std::path::Path;
use std::sync::LazyLock;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use regex::Regex;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::catalog::{self, Member, Op, Service, Shape};
use crate::evidence::files;
use crate::value::Value;
use crate::wire::{self, Call, Params};

/// Lambda and CloudFront put the API's date after the name: `UpdateFunctionCode20150331v2`.
static API_DATE: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| Regex::new(r"20\d\d_?\d\d_?\d\d(v\d+)?$"));

const REMOVED: [&str; 2] = ["HIDDEN_DUE_TO_SECURITY_REASONS", "<sensitiveDataRemoved>"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    #[serde(default, rename = "eventID")]
    pub id: String,
    pub event_time: Timestamp,
    #[serde(default)]
    pub event_source: String,
    #[serde(default)]
    pub event_name: String,
    #[serde(default)]
    pub user_identity: Identity,
    pub error_code: Option<String>,
    recipient_account_id: Option<String>,
    event_type: Option<String>,
    #[serde(default)]
    aws_region: String,
    request_parameters: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    pub arn: String,
    account_id: String,
    invoked_by: Option<String>,
}

/// A trail's log file, the output of `aws cloudtrail lookup-events`, or a trail's digest file.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct File {
    records: Option<Vec<Event>>,
    events: Option<Vec<LookedUp>>,
    #[serde(rename = "digestStartTime")]
    digest: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct LookedUp {
    #[serde(rename = "CloudTrailEvent")]
    text: String,
}

/// Visits the events in a file, or in every `.json` and `.json.gz` file below a folder, in no order.
pub fn each_event(path: &Path, visit: &mut impl FnMut(Event)) -> Result<()> {
    if !path.is_dir() {
        return read(path).map(|events| events.into_iter().for_each(visit)).with_context(|| path.display().to_string());
    }
    for entry in fs::read_dir(path).with_context(|| path.display().to_string())? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type()?.is_dir() || name.ends_with(".json") || name.ends_with(".json.gz") {
            each_event(&entry.path(), visit)?;
        }
    }
    Ok(())
}

impl Event {
    /// Sign-ins, and what AWS does on its own or on a caller's behalf, would never pass through the gateway.
    pub fn is_direct_call(&self) -> bool {
        self.event_type.as_deref().is_none_or(|kind| kind == "AwsApiCall") && self.user_identity.invoked_by.is_none()
    }

    pub fn account(&self) -> &str {
        self.recipient_account_id.as_deref().unwrap_or(&self.user_identity.account_id)
    }

    pub fn call(&self) -> Option<Call> {
        let op = self.operation()?;
        let logged = self.request_parameters.as_ref().and_then(Value::as_object);
        let params = logged.map(|logged| members(op.service, op.input(), logged)).unwrap_or_default();
        Some(Call { op, region: self.aws_region.clone(), params, unknown: Vec::new(), payload: None })
    }

    fn operation(&self) -> Option<Op> {
        let source = self.event_source.split('.').next()?;
        let name = API_DATE.as_ref().ok()?.replace(&self.event_name, "");
        let mut services = catalog::service(source).into_iter().chain(catalog::signed_as(source));
        services.find_map(|service| service.operation(&name)).map(|op| wire::alias_of(op).unwrap_or(op))
    }
}

fn read(path: &Path) -> Result<Vec<Event>> {
    let text = io::read_to_string(files::open(path)?)?;
    let File { records, events, digest } = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    ensure!(records.is_some() || events.is_some() || digest.is_some(), "it has no CloudTrail `Records` or `Events`");
    let looked_up = events.into_iter().flatten().map(|event| Ok(serde_json::from_str(&event.text)?));
    records.into_iter().flatten().map(Ok).chain(looked_up).collect()
}

fn members(service: &Service, members: &[Member], logged: &Params) -> Params {
    let named = |name: &str| {
        let is_it = |known: &String| known.eq_ignore_ascii_case(name);
        let by_name = members.iter().find(|member| is_it(&member.name));
        by_name.or_else(|| members.iter().find(|member| member.wire_name.as_ref().is_some_and(is_it)))
    };
    let convert = |(key, value): (&String, &Value)| {
        // EC2 logs `tagSet` for `Tag`, and `instancesSet.items[].instanceId` for `InstanceId`. S3 logs `bucketName`.
        let short = key.strip_suffix("Set").or(key.strip_suffix("Name"));
        let inner =
            || value.get("items").and_then(|items| items.item(0)).and_then(only_entry).and_then(|(key, _)| named(key));
        let member = named(key).or_else(|| named(short?)).or_else(inner)?;
        Some((member.name.clone(), member_value(service, member, value)?))
    };
    logged.iter().filter_map(convert).collect()
}

fn member_value(service: &Service, member: &Member, logged: &Value) -> Option<Value> {
    match (service.shape(member.shape), logged) {
        (Shape::Structure(structure), Value::Object(logged)) => {
            Some(members(service, &structure.members, logged).into())
        }
        (Shape::List(item), _) => {
            let items = logged.get("items").unwrap_or(logged).as_array()?;
            let convert = |logged| {
                member_value(service, item, logged).or_else(|| member_value(service, item, only_entry(logged)?.1))
            };
            items.iter().map(convert).collect()
        }
        (Shape::Map { value, .. }, Value::Object(logged)) => {
            logged.iter().map(|(key, logged)| Some((key.clone(), member_value(service, value, logged)?))).collect()
        }
        (Shape::String, Value::String(text)) if !REMOVED.contains(&text.as_str()) => Some(logged.clone()),
        (Shape::Boolean, Value::Bool(_)) | (Shape::Integer | Shape::Float, Value::Number(_)) => Some(logged.clone()),
        _ => None,
    }
}

fn only_entry(value: &Value) -> Option<(&String, &Value)> {
    value.as_object().filter(|object| object.len() == 1)?.iter().next()
}
