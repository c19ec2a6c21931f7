//! Every reviewed inverse against AWS's models, the format's parts, and what no emulator has.

use super::condition::{Condition, all_hold};
use super::entries::same;
use super::fill::{self, variables};
use super::format::{FILES, load};
use super::reviewed::Reviewed;
use crate::catalog;
use crate::recipes::format::embedded;
use crate::value::{Value, json};
use crate::wire::Params;

#[test]
fn each_file_names_only_what_its_service_has() {
    for service in FILES.files().filter_map(|file| file.path().file_stem()?.to_str()).filter(|it| *it != "_common") {
        let (inverses, model) = (load(service).unwrap(), catalog::service(service).unwrap());
        let settings = || inverses.settings.values();
        let changers = settings().flat_map(|it| &it.by).flat_map(|by| &by.operations);
        for name in changers.chain(inverses.never.keys()).chain(inverses.partly.keys()) {
            assert!(model.operation(name).is_some_and(|op| op.possible_classes().is_change()), "{service}:{name}");
        }
        let deletes = inverses.resources.values().filter_map(|it| it.delete.as_ref());
        let calls = settings().flat_map(|it| it.put.iter().chain(&it.remove)).filter(|it| !it.call.is_empty());
        for spec in calls.chain(deletes) {
            let op = spec.op(service).unwrap_or_else(|| panic!("{service}:{}", spec.call));
            for member in spec.with.keys().filter(|member| *member != "...") {
                assert!(op.input().iter().any(|it| it.name == *member), "{service}:{} {member}", spec.call);
            }
        }
        for (name, resource) in &inverses.resources {
            assert!(embedded::recipe(service).unwrap().types.contains_key(name), "{service}:{name}");
            let mut listed = resource.has.keys().chain(resource.holds.keys());
            assert!(listed.all(|setting| inverses.settings.contains_key(setting)), "{service}:{name}");
        }
    }
}

fn map(value: Value) -> Params {
    value.as_object().unwrap().clone()
}

#[test]
fn a_template_takes_what_is_there() {
    let fields = map(json!({
        "Item": {"id": 1, "other": 2}, "Keys": ["id"], "Stages": {"v1": ["A", "B"]}, "Text": "{\"Statement\":[{\"Sid\":\"s\"}]}",
        "Wild": "\\052.Example.com.", "Odd": "a@b.example.com",
    }));
    let template = json!({
        "a": "{Missing|Item.id}", "b": "{Missing|'none'}", "c": "{Item among Keys}", "d": "{B in inverted Stages}",
        "e": "{Statement.*.Sid in Text}", "f": "{dns Wild}", "g": "{dns Odd}", "h": [{"Needed!": "{Missing}", "With": 1}],
        "i": {"id": 0, "...": "{Item}"},
    });
    let filled = json!({
        "a": 1, "b": "none", "c": {"id": 1}, "d": "v1", "e": ["s"], "f": "*.example.com.", "g": "a\\100b.example.com.",
        "i": {"id": 0, "other": 2},
    });
    assert_eq!(fill::value(&template, &variables(&[&fields])), Some(filled));
}

#[test]
fn a_condition_tests_each_value() {
    let fields = map(json!({"Days": 7, "Old": 30, "Names": ["a", "b"], "Empty": []}));
    let holds = |text: &str| all_hold(&[Condition::try_from(text.to_owned()).unwrap()], &variables(&[&fields]));
    for text in
        ["Days", "!Empty", "Names=b", "all Names=a|b", "all Missing=a", "Days<{Old}", "Days<{Missing}", "Old==30"]
    {
        assert!(holds(text), "{text}");
    }
    for text in ["Missing", "Names=.b", "all Names=a", "Old<{Days}", "Missing<{Old}", "Days=={Missing}"] {
        assert!(!holds(text), "{text}");
    }
    assert!(Condition::try_from("Days=(".to_owned()).is_err());
}

#[test]
fn data_is_compared_exactly_but_for_the_form_of_numbers_and_sets() {
    let is_same = |one: Value, other: Value| {
        same("", Some(&json!({"_exact": one, "_aside": 1})), Some(&json!({"_exact": other})))
    };
    assert!(is_same(json!({"N": "-01.50"}), json!({"N": "-15E-1"})));
    assert!(is_same(json!({"NS": ["100", "0.0"]}), json!({"NS": ["0", "1e2"]})));
    assert!(!is_same(json!({"N": "1.5"}), json!({"N": "15"})));
    assert!(!is_same(json!({"S": "1.50"}), json!({"S": "1.5"})));
    assert!(!is_same(json!({"L": [{"N": "1"}, {"N": "2"}]}), json!({"L": [{"N": "2"}, {"N": "1"}]})));
    assert!(!is_same(json!({"a": {"S": ""}}), json!({"a": {"L": []}})));
    assert!(!is_same(json!("{\"a\": 1}"), json!("{\"a\":1}")));
}

fn calls(setting: &str, names: Value, now: Value, wanted: Value) -> Result<Value, String> {
    let (service, name) = setting.split_once(':').unwrap();
    let setting = Reviewed { service: service.into(), name: name.into(), names: map(names) };
    let calls = setting.calls(&map(now), &map(wanted))?;
    Ok(calls.into_iter().map(|(op, params)| json!([op.model.name.as_str(), Value::from(params)])).collect())
}

#[test]
fn a_permission_never_comes_back_wider() {
    let put = |condition: Value| {
        let statement =
            json!({"Effect": "Allow", "Action": "lambda:InvokeFunction", "Principal": "*", "Condition": condition});
        calls("lambda:permissions", json!({"FunctionName": "f"}), json!({}), json!({"s": statement}))
    };
    let added = put(json!({"Bool": {"lambda:InvokedViaFunctionUrl": "true"}})).unwrap();
    assert_eq!(added.item(0).unwrap().item(1).unwrap().get("InvokedViaFunctionUrl"), Some(&json!(true)));
    assert!(put(json!({"IpAddress": {"aws:SourceIp": "192.0.2.0/24"}})).is_err());
    assert!(put(json!({"StringEquals": {"aws:SourceVpc": "vpc-1"}})).is_err());
}

#[test]
fn both_labels_of_a_secret_move_back_while_aws_keeps_the_versions() {
    let old = json!({"": {"_exact": "old", "_aside": {"AWSCURRENT": "2", "AWSPREVIOUS": "1", "Text": "old"}}});
    let now =
        json!({"": {"_exact": "new", "_aside": {"AWSCURRENT": "3", "AWSPREVIOUS": "2", "Kept": ["1", "2", "3"]}}});
    let moved = |stage: &str, to: &str| {
        let params = json!({"MoveToVersionId": to, "RemoveFromVersionId": "3", "SecretId": "s", "VersionStage": stage});
        json!(["UpdateSecretVersionStage", params])
    };
    let expected = json!([moved("AWSCURRENT", "2"), moved("AWSPREVIOUS", "1")]);
    assert_eq!(calls("secretsmanager:value", json!({"SecretId": "s"}), now, old), Ok(expected));
}

#[test]
fn what_takes_something_out_of_a_resource_does_not_delete_it() {
    let deletes = |id| super::deleter::only_deletes(catalog::operation(id).unwrap());
    for id in [
        "kms:DeleteImportedKeyMaterial",
        "rds:DeleteTenantDatabase",
        "autoscaling:TerminateInstanceInAutoScalingGroup",
        "elb:DeregisterInstancesFromLoadBalancer",
        "glue:DeleteColumnStatisticsForTable",
        "sso-admin:DeleteInlinePolicyFromPermissionSet",
    ] {
        assert!(!deletes(id), "{id}");
    }
    for id in ["rds:DeleteDBInstance", "pinpoint:DeleteInAppTemplate", "ec2:TerminateInstances"] {
        assert!(deletes(id), "{id}");
    }
}
