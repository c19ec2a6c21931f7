//! The log as OCSF 1.3 API Activity events, for a SIEM.
//!
//! The events have not been run through OCSF's validator.

use std::collections::HashMap;

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::action::{ActionId, Case, Line, State};
use crate::catalog::{Class, Classes};

/// Takes the lines in order.
#[derive(Default)]
pub struct Translator {
    /// Only an action's first lines carry its case.
    open: HashMap<ActionId, Carried>,
}

/// What an event takes from a case, whose parameters may be large.
struct Carried {
    classes: Classes,
    reason: String,
    region: String,
    account: Value,
    resources: Box<RawValue>,
}

const API_ACTIVITY: u32 = 6003;

impl Translator {
    /// A seal has no event.
    pub fn event(&mut self, text: &[u8]) -> serde_json::Result<Option<Value>> {
        let line: Line = serde_json::from_slice(text)?;
        if line.event.as_deref() == Some("seal") {
            return Ok(None);
        }
        let earlier = line.action.and_then(|id| self.open.remove(&id));
        let case = serde_json::from_slice::<Case>(text).ok().map(Carried::from_case).transpose()?.or(earlier);
        let event = describe(&line, case.as_ref(), serde_json::from_slice(text)?);
        if !line.note.plain_read && line.state.is_some_and(|state| !state.is_final()) {
            self.open.extend(line.action.zip(case));
        }
        Ok(Some(event))
    }
}

impl Carried {
    fn from_case(case: Case) -> serde_json::Result<Self> {
        let resources = case.targets().iter().map(|it| json!({ "uid": it.arn, "name": it.name, "type": it.kind }));
        let resources = to_raw_value(&resources.collect::<Vec<_>>())?;
        let Case { classes, decision, region, account, account_name, .. } = case;
        let account = if account_name.is_empty() {
            json!({ "uid": account })
        } else {
            json!({ "uid": account, "name": account_name })
        };
        Ok(Self { classes, reason: decision.reason.clone(), region, account, resources })
    }
}

fn describe(line: &Line, case: Option<&Carried>, whole: Value) -> Value {
    let operation = line.operation.as_deref().or(line.event.as_deref()).unwrap_or_default();
    let (service, name) = operation.split_once(':').unwrap_or(("countersign", operation));
    let (activity_id, activity) = match case.map(|case| case.classes) {
        None => (99, name),
        Some(classes) if !classes.is_change() => (2, "Read"),
        Some(classes) if classes.contains(Class::Destroy) => (4, "Delete"),
        Some(_) if name.starts_with("Create") => (1, "Create"),
        Some(_) => (3, "Update"),
    };
    let state = line.state.map(|state| state.to_string());
    let (status_id, status, severity_id) = match line.state {
        None if name.ends_with("-failed") => (2, "Failure", 3),
        None | Some(State::Succeeded) => (1, "Success", 1),
        Some(State::Failed | State::Expired) => (2, "Failure", 2),
        Some(State::Blocked | State::Rejected) => (2, "Failure", 3),
        Some(State::Unknown) => (0, "Unknown", 3),
        Some(_) => (99, state.as_deref().unwrap_or_default(), 1),
    };
    let actor = line.note.operator.as_ref().or(line.agent.as_ref()).unwrap_or(&line.node);
    let mut event = json!({
        "category_uid": 6,
        "category_name": "Application Activity",
        "class_uid": API_ACTIVITY,
        "class_name": "API Activity",
        "activity_id": activity_id,
        "activity_name": activity,
        "type_uid": API_ACTIVITY * 100 + activity_id,
        "time": line.time.as_millisecond(),
        "severity_id": severity_id,
        "status_id": status_id,
        "status": status,
        "status_code": state,
        "status_detail": line.note.reason.as_ref().or(case.map(|case| &case.reason)),
        "metadata": {
            "version": "1.3.0",
            "profiles": ["cloud"],
            "product": { "name": "Countersign", "vendor_name": "Countersign" },
            "uid": format!("{}-{}", line.node, line.seq),
            "correlation_uid": line.action,
        },
        "actor": { "user": { "name": actor } },
        "src_endpoint": { "name": actor },
        "api": { "operation": name, "service": { "name": service } },
        "cloud": {
            "provider": "AWS",
            "region": case.map(|case| &case.region),
            "account": case.map(|case| &case.account),
        },
        "resources": case.map_or(json!([]), |case| json!(case.resources)),
        "unmapped": whole,
    });
    drop_absent(&mut event);
    event
}

/// OCSF has no null.
fn drop_absent(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_absent);
    }
}
