//! CloudTrail's events as calls. CloudTrail respells names, and leaves some parameters out.
//! This was built against one real trail, invictus-ir/aws_dataset, and may do worse on others.

mod params;
mod spellings;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use regex::Regex;
use serde::Deserialize;
use serde::de::IgnoredAny;

use self::spellings::SPELLINGS;
use crate::catalog::{self, LOOKUPS, Op};
use crate::evidence::files;
use crate::facts::Facts;
use crate::rules::Question;
use crate::value::Value;
use crate::wire::{self, Call};

/// Lambda and CloudFront put the API's date after the name: `UpdateFunctionCode20150331v2`.
static API_DATE: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| Regex::new(r"20\d\d_?\d\d_?\d\d(v\d+)?$"));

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

/// Those by an identity whose ARN holds `principal`, in order of time, and once each: two trails may deliver one event.
pub fn direct_calls(paths: &[PathBuf], principal: Option<&str>, since: Option<Timestamp>) -> Result<Vec<Event>> {
    let mut events = BTreeMap::new();
    let mut keep = |event: Event| {
        let by_principal = principal.is_none_or(|text| event.user_identity.arn.contains(text));
        if event.is_direct_call() && by_principal && since.is_none_or(|since| event.event_time >= since) {
            let nameless = if event.id.is_empty() { events.len() } else { 0 };
            events.insert((event.event_time, event.id.clone(), nameless), event);
        }
    };
    paths.iter().try_for_each(|path| each_event(path, &mut keep))?;
    Ok(events.into_values().collect())
}

/// Visits the events in a file, or in every `.json` and `.json.gz` file below a folder, in no order.
fn each_event(path: &Path, visit: &mut impl FnMut(Event)) -> Result<()> {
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
    fn is_direct_call(&self) -> bool {
        self.event_type.as_deref().is_none_or(|kind| kind == "AwsApiCall") && self.user_identity.invoked_by.is_none()
    }

    /// IAM or a resource's policy refused it.
    pub fn was_denied(&self) -> bool {
        self.error_code.as_ref().is_some_and(|code| LOOKUPS.errors.denied.is_match(code))
    }

    pub fn question<'a>(&'a self, agent: &'a str, call: &'a Call, facts: Option<&'a Facts>) -> Question<'a> {
        let (account, classes) = (self.account(), call.op.classes(&call.params));
        Question { agent, account, account_name: "", production: false, call, classes, facts, history: None }
    }

    pub fn account(&self) -> &str {
        self.recipient_account_id.as_deref().unwrap_or(&self.user_identity.account_id)
    }

    /// Services may share a source and a name, as both kinds of load balancer do. It is the one whose parameters fit best.
    pub fn call(&self) -> Option<Call> {
        let logged = self.request_parameters.as_ref();
        let readings =
            self.operations()?.into_iter().map(|op| (op, logged.map(|it| params::read(op, it)).unwrap_or_default()));
        let (op, params) = readings.min_by_key(|(_, params)| Reverse(params.len()))?;
        Some(Call { op, region: self.aws_region.clone(), params, unknown: Vec::new(), payload: None })
    }

    fn operations(&self) -> Option<Vec<Op>> {
        let source = self.event_source.split('.').next()?;
        let name = API_DATE.as_ref().ok()?.replace(&self.event_name, "");
        if let Some(id) = SPELLINGS.operations.get(&format!("{source}:{name}")) {
            return Some(vec![catalog::operation(id)?]);
        }
        let other = SPELLINGS.sources.get(source).and_then(|name| catalog::service(name));
        let services = catalog::service(source).into_iter().chain(other).chain(catalog::signed_as(source));
        Some(
            services
                .filter_map(|service| service.operation(&name))
                .map(|op| wire::alias_of(op).unwrap_or(op))
                .collect(),
        )
    }
}

fn read(path: &Path) -> Result<Vec<Event>> {
    let text = io::read_to_string(files::open(path)?)?;
    let File { records, events, digest } = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    ensure!(records.is_some() || events.is_some() || digest.is_some(), "it has no CloudTrail `Records` or `Events`");
    let looked_up = events.into_iter().flatten().map(|event| Ok(serde_json::from_str(&event.text)?));
    records.into_iter().flatten().map(Ok).chain(looked_up).collect()
}
