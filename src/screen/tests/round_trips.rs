use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;

use super::*;
use crate::catalog::{Op, Path};
use crate::recipes::{ReadError, Reader};
use crate::wire::AwsError;

/// Gives one answer to every read, and keeps what it was asked.
struct Upstream {
    answer: Result<Value, ReadError>,
    reads: Mutex<Vec<(&'static str, Value)>>,
}

impl Reader for Upstream {
    async fn read(&self, op: Op, _region: &str, params: Params) -> Result<Params, ReadError> {
        self.reads.lock().push((op.id(), params.into()));
        self.answer.clone().map(|answer| answer.as_object().unwrap().clone())
    }
}

fn upstream(answer: Result<Value, ReadError>) -> Upstream {
    Upstream { answer, reads: Mutex::default() }
}

fn function(name: &str, variables: Value) -> Value {
    json!({"FunctionName": name, "Environment": {"Variables": variables}})
}

/// The marker for function `f`'s password, taken from a listing: any read gives the same one.
fn password_marker() -> Value {
    let listed = seen_json("lambda:ListFunctions", json!({"Functions": [function("f", json!({"PW": "hunter2"}))]}));
    listed["Functions"][0]["Environment"]["Variables"]["PW"].clone()
}

async fn update(current: Value, params: Value) -> Result<Option<Params>, RestoreError> {
    SCREEN.restore(&upstream(Ok(current)), ACCOUNT, &call("lambda:UpdateFunctionConfiguration", params)).await
}

#[tokio::test]
async fn adding_a_variable_keeps_the_password() {
    let arn = "arn:aws:lambda:us-east-1:111122223333:function:f";
    let sent = function(arn, json!({"NEW": "1", "PW": password_marker()}));
    let restored = update(function("f", json!({"OLD": "x", "PW": "hunter2"})), sent).await;
    assert_eq!(Value::from(restored.unwrap().unwrap()), function(arn, json!({"NEW": "1", "PW": "hunter2"})));
}

#[tokio::test]
async fn a_call_without_markers_reads_nothing() {
    let upstream = upstream(Ok(json!({})));
    let call = call("lambda:UpdateFunctionConfiguration", function("f", json!({"PW": "a new password, quite long"})));
    assert_eq!(SCREEN.restore(&upstream, ACCOUNT, &call).await, Ok(None));
    assert!(upstream.reads.lock().is_empty());
}

#[tokio::test]
async fn a_stale_or_moved_marker_is_refused() {
    let marker = password_marker();
    let same = json!({"PW": "hunter2", "LOG_LEVEL": "hunter2"});
    for (current, sent) in [
        (function("f", json!({"PW": "rotated"})), function("f", json!({"PW": marker}))),
        (function("g", same.clone()), function("g", json!({"PW": marker}))),
        (function("f", same.clone()), function("f", json!({"LOG_LEVEL": marker}))),
        (function("f", same.clone()), function("f", json!({"PW": format!("{}!", marker.as_str().unwrap())}))),
    ] {
        assert_eq!(update(current, sent).await, Err(RestoreError::Stale("Environment.Variables.*".to_owned())));
    }

    let mut sent = function("f", json!({"PW": marker}));
    let other_account = call("lambda:UpdateFunctionConfiguration", sent.clone());
    assert!(SCREEN.restore(&upstream(Ok(function("f", same.clone()))), "444455556666", &other_account).await.is_err());
    sent["Description"] = marker;
    assert_eq!(update(function("f", same), sent).await, Err(RestoreError::Misplaced("Description".to_owned())));
}

#[tokio::test]
async fn a_marker_is_refused_in_any_other_request_even_inside_base64() {
    let marker = password_marker().as_str().unwrap().to_owned();
    let encoded = ["", "#", "#!"].map(|before| json!(STANDARD.encode(format!("{before}{marker}\n"))));
    for value in encoded.into_iter().chain([json!(marker), json!([{&marker: 1}])]) {
        let call = call("ec2:RunInstances", json!({"UserData": value}));
        let result = SCREEN.restore(&upstream(Ok(json!({}))), ACCOUNT, &call).await;
        assert_eq!(result, Err(RestoreError::Misplaced("UserData".to_owned())));
    }
}

#[tokio::test]
async fn a_failed_read_restores_nothing() {
    let call = call("lambda:UpdateFunctionConfiguration", function("f", json!({"PW": password_marker()})));
    let fail = async |status| {
        let error = AwsError { status, code: "Error".to_owned(), message: String::new() };
        SCREEN.restore(&upstream(Err(error.into())), ACCOUNT, &call).await.unwrap_err()
    };
    assert!(matches!(fail(404).await, RestoreError::Stale(_)));
    assert!(matches!(fail(500).await, RestoreError::Unread(_)));
}

#[tokio::test]
async fn pairs_are_matched_by_name_and_not_by_position() {
    let pair = |name: &str, value: &Value| json!({"name": name, "value": value});
    let task = |container, pairs| json!({"family": "web", "containerDefinitions": [{"name": container, "environment": pairs}]});
    let (password, added) = (json!("hunter2"), json!("1"));
    let current = json!({"taskDefinition": task("app", json!([pair("PW", &password)]))});
    let seen = seen_json("ecs:DescribeTaskDefinition", current.clone());
    let marker = &seen["taskDefinition"]["containerDefinitions"][0]["environment"][0]["value"];

    let upstream = upstream(Ok(current));
    let register = async |container| {
        let params = task(container, json!([pair("NEW", &added), pair("PW", marker)]));
        SCREEN.restore(&upstream, ACCOUNT, &call("ecs:RegisterTaskDefinition", params)).await
    };
    let restored = Value::from(register("app").await.unwrap().unwrap());
    assert_eq!(restored, task("app", json!([pair("NEW", &added), pair("PW", &password)])));
    assert_eq!(*upstream.reads.lock(), [("ecs:DescribeTaskDefinition", json!({"taskDefinition": "web"}))]);
    assert!(register("sidecar").await.is_err());
}

/// Puts `leaf` at `path`, in list items and under map keys named `PASSWORD`.
fn nest(op: Op, members: &[catalog::Member], path: &Path, leaf: Value) -> Value {
    let steps: Vec<&str> = path.steps().collect();
    steps.iter().enumerate().rev().fold(leaf, |mut inner, (at, step)| {
        let outer = steps[..at].join(".").parse::<Path>().ok().and_then(|path| path.member(op.service, members));
        match outer.map(|member| op.service.shape(member.shape)) {
            Some(catalog::Shape::List(item)) => {
                let catalog::Shape::Structure(item) = op.service.shape(item.shape) else { panic!("{path}") };
                let label = item.members.iter().find(|member| SCREEN.patterns.names.label.matches(&member.name));
                inner.as_object_mut().unwrap().extend(label.map(|label| (label.name.clone(), json!("PASSWORD"))));
                json!([inner])
            }
            Some(catalog::Shape::Map { .. }) => json!({"PASSWORD": inner}),
            _ => json!({*step: inner}),
        }
    })
}

#[tokio::test]
async fn every_round_trip_in_the_catalog_restores_its_secret_and_keeps_it_out_of_the_log() {
    let ops = catalog::names().flat_map(|name| catalog::service(name).unwrap().ops());
    let trips: Vec<_> = ops.flat_map(|op| op.model.round_trips.iter().map(move |trip| (op, trip))).collect();
    assert!(trips.len() >= 12);
    for (op, trip) in trips {
        let read = op.service.operation(&trip.read).unwrap();
        assert!(!read.possible_classes().is_change());
        let current = nest(read, read.output(), &trip.found_at, json!("hunter2"));
        let upstream = upstream(Ok(current.clone()));
        let write = |value| {
            let mut write = call(op.id(), nest(op, op.input(), &trip.path, value));
            write.params.extend(trip.arguments.values().map(|path| (path.to_string(), json!("name"))));
            write
        };

        assert!(SCREEN.restore(&upstream, ACCOUNT, &write(password_marker())).await.is_err(), "{op:?}");
        let asked = call(read.id(), upstream.reads.lock()[0].1.clone());
        let mut seen = current.as_object().unwrap().clone();
        members::screen(
            read,
            &mut seen,
            &SCREEN.patterns,
            &Markers::new(&SCREEN.key, AGENT, &asked, None),
            members::Extent::Secrets,
        );
        let marked = write(trip.found_at.first(&seen).unwrap().clone());
        let expected = write(json!("hunter2"));
        assert_eq!(SCREEN.restore(&upstream, ACCOUNT, &marked).await, Ok(Some(expected.params.clone())), "{op:?}");
        assert!(
            !expected.masked(|_| Some(String::new()), |text| text.into()).params.as_str().contains("hunter2"),
            "{op:?}"
        );
    }
}

#[tokio::test]
async fn a_marker_that_an_earlier_version_gave_for_a_plain_value_is_restored() {
    let (current, listing) = (function("f", json!({"WORKERS": "4"})), call("lambda:ListFunctions", json!({})));
    let marker =
        Markers::new(&SCREEN.key, AGENT, &listing, None).make(&["f".to_owned()], &["WORKERS", "Variables"], b"4");
    let restored = update(current.clone(), function("f", json!({"WORKERS": marker}))).await;
    assert_eq!(Value::from(restored.unwrap().unwrap()), current);
}
