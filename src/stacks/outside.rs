//! Whether a template may name something outside itself. Whatever is not known to be harmless does.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::json::{text, text_of};
use super::resolve::{self, Resources, Site, TemplateResource, UNKNOWN, own_resource};
use super::schemas::SCHEMAS;
use super::types::{NESTED, TYPES};
use crate::catalog::{self, Op, Pattern};
use crate::facts::{Change, PropertyEdit};
use crate::value::Value;
use crate::wire::Params;

/// No property lies so deep.
const MAX_PATH: usize = 1024;

/// Without it nothing is harmless, and a test shows that the file parses.
static KNOWN: LazyLock<Option<Known>> =
    LazyLock::new(|| toml::from_str(include_str!("../../catalog/templates.toml")).ok());

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct Known {
    public_parameters: Pattern,
    of_aws: Pattern,
    reference: Pattern,
    plain: Pattern,
    plain_in: BTreeMap<String, Pattern>,
    named: BTreeMap<String, Named>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Named {
    by: String,
    within: Option<String>,
}

/// The call that would make a member of this name, with only that.
pub fn create_by_name(resource: &TemplateResource) -> Option<(Op, Params)> {
    let Named { by, within } = KNOWN.as_ref()?.named.get(&resource.kind)?;
    let is_elsewhere = within.as_ref().is_some_and(|within| resource.properties.contains_key(within));
    let name = resolve::exact(resource.properties.get(by)?).filter(|_| !is_elsewhere)?;
    let schema = SCHEMAS.get(resource.kind.as_str())?;
    let (member, _) = schema.parameters.iter().find(|(_, property)| *property == by)?;
    let op = catalog::operation(schema.operations(super::Handler::Create).main.first()?)?;
    Some((op, Params::from_iter([((*member).into(), name.into())])))
}

/// Whether the template is known to leave the member's name to CloudFormation.
pub fn is_unnamed(change: &Change) -> bool {
    change.particulars.edits.as_ref().is_some_and(|edits| {
        edits.iter().all(|(property, edit)| *edit == PropertyEdit::Loses || !may_name(&change.kind, property))
    })
}

/// Whether the property may decide the name of a resource of this type.
fn may_name(kind: &str, property: &str) -> bool {
    if let Some(named) = KNOWN.as_ref().and_then(|known| known.named.get(kind)) {
        return named.by == property;
    }
    property.ends_with("Name")
        || SCHEMAS.get(kind).is_none_or(|schema| schema.identifier == property || schema.pieces.contains(&property))
}

/// In its parameters and outputs, both of which the stack shows to whoever describes it.
pub fn in_template(template: &Params, site: Site, stack: &str, given: &[Value], made: &mut usize) -> bool {
    let section = |name: &str| template.get(name).and_then(Value::as_object).into_iter().flatten();
    let reads_store = section("Parameters").any(|(name, declared)| {
        let given = given.iter().rfind(|it| text(it, "ParameterKey") == name);
        let value = given.map_or(declared.get("Default"), |it| it.get("ParameterValue")).map(text_of);
        let value = value.unwrap_or_default();
        let is_public = KNOWN.as_ref().is_some_and(|known| known.public_parameters.is_match(&value));
        may_be_dynamic(&value) || text(declared, "Type").contains("SSM::Parameter::Value") && !is_public
    });
    // A member's attribute is not known yet, and is the stack's own all the same.
    let is_attribute = |value: &&Value| value.as_object().is_some_and(|it| it.keys().eq(["Fn::GetAtt"]));
    let shown = section("Outputs").filter_map(|(_, output)| output.as_object()).flat_map(Params::values);
    let shown: Value = shown.filter(|value| !is_attribute(value)).cloned().collect();
    let outputs = resolve::value(template, site, stack, given, made, &shown).ok();
    reads_store || outputs.is_none_or(|outputs| any_text(&outputs, "", &|_, text| may_be_dynamic(text)))
}

/// `beside` are the others of its stack. What it is attached to, and its own name, are looked up and so do not count.
pub fn in_member(resource: &TemplateResource, beside: &Resources) -> bool {
    let (Some(known), kind) = (KNOWN.as_ref(), resource.kind.as_str()) else { return true };
    let attached = TYPES.attached_to(kind).unwrap_or_default();
    let is_outside = |path: &str, text: &str| {
        if may_be_dynamic(text) {
            return true;
        }
        let is_name = known.named.get(kind).is_some_and(|named| named.by == path);
        if is_name {
            return create_by_name(resource).is_none();
        }
        let is_looked_up = attached.iter().any(|(at, kind)| *at == path && !kind.is_empty());
        // The nested template is inspected with these.
        let is_passed_on = kind == NESTED && (path == "TemplateURL" || path.starts_with("Parameters."));
        let is_plain = known.plain.is_match(path) || known.plain_in.get(kind).is_some_and(|it| it.is_match(path));
        let is_setting = ["", "true", "false"].contains(&text) || text.parse::<i32>().is_ok() && !is_for_names(path);
        !(is_looked_up
            || is_passed_on
            || is_setting
            || is_member(text, beside)
            || known.of_aws.is_match(text)
            || is_plain && !known.reference.is_match(&without_members_arns(text)))
    };
    resource.vague
        || resource.doubtful
        || any_text(&resource.attributes.clone().into(), "", &|_, text| may_be_dynamic(text))
        || any_text(&resource.properties.clone().into(), "", &is_outside)
}

/// A number can be a name too.
fn is_for_names(path: &str) -> bool {
    let path = path.strip_suffix('s').unwrap_or(path);
    ["Name", "Id", "Identifier", "Bucket", "Family", "Group", "Profile"].iter().any(|end| path.ends_with(end))
}

/// What is not known may be an import or a dynamic reference, and a member's name may be a piece of one.
fn may_be_dynamic(text: &str) -> bool {
    text.contains(UNKNOWN) || text.contains("{{resolve:") || text.contains('«') && text.contains("{{")
}

/// A name that the template chose could be given where another type's is wanted, so it does not count.
fn is_member(text: &str, beside: &Resources) -> bool {
    let Some(member) = own_resource(text).and_then(|id| beside.get(id)) else { return false };
    if text.starts_with('«') {
        return !member.properties.keys().any(|property| may_name(&member.kind, property));
    }
    without_members_arns(text).is_empty()
}

fn without_members_arns(text: &str) -> String {
    static ARN: LazyLock<Option<regex::Regex>> =
        LazyLock::new(|| regex::Regex::new(r"arn:[a-z-]+:\w+:[\w-]+:\d+:\w+/‹\w+›").ok());
    ARN.as_ref().map_or(text.into(), |arn| arn.replace_all(text, "")).into_owned()
}

/// With the dotted names that lead to each scalar. A key can only hide a dynamic reference.
fn any_text(value: &Value, path: &str, test: &dyn Fn(&str, &str) -> bool) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| any_text(item, path, test)),
        Value::Object(map) => map.iter().any(|(key, item)| {
            let inner = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            inner.len() > MAX_PATH || may_be_dynamic(key) || any_text(item, &inner, test)
        }),
        Value::Null => false,
        scalar => test(path, &text_of(scalar)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::json;

    const SITE: Site = Site { account: "111111111111", region: "eu-west-1" };

    fn reaches(template: &Value) -> bool {
        let template = template.as_object().unwrap();
        let members = resolve::resources(template, SITE, "s", Some(&[]), &mut 0).unwrap();
        in_template(template, SITE, "s", &[], &mut 0) || members.values().any(|it| in_member(it, &members))
    }

    fn with(kind: &str, properties: &Value) -> Value {
        json!({ "Resources": {
            "It": { "Type": format!("AWS::{kind}"), "Properties": properties },
            "Queue": { "Type": "AWS::SQS::Queue" },
            "Vpc": { "Type": "AWS::EC2::VPC", "Properties": { "CidrBlock": "10.0.0.0/16" } },
            "Named": { "Type": "AWS::SSM::Parameter", "Properties": { "Name": "resolve" } },
        } })
    }

    #[test]
    fn each_name_can_be_looked_up() {
        for (kind, named) in &KNOWN.as_ref().unwrap().named {
            let properties = Params::from_iter([(named.by.clone(), "name".into())]);
            let member = TemplateResource { kind: kind.clone(), properties, ..TemplateResource::default() };
            assert!(create_by_name(&member).is_some_and(|(op, _)| crate::recipes::may_make(op)), "{kind}");
        }
    }

    #[test]
    fn a_member_may_name_other_members_and_what_is_awss() {
        let queue = json!({ "Fn::GetAtt": ["Queue", "Arn"] });
        for (kind, properties) in [
            ("EC2::Subnet", json!({ "VpcId": { "Ref": "Vpc" }, "CidrBlock": "10.0.0.0/24" })),
            ("Events::Rule", json!({ "Name": "n", "State": "ENABLED", "Targets": [{ "Id": "a", "Arn": queue }] })),
            ("IAM::Role", json!({ "ManagedPolicyArns": ["arn:aws:iam::aws:policy/ReadOnlyAccess"] })),
            ("Lambda::Function", json!({ "Timeout": 5, "Environment": { "Variables": { "A": { "Ref": "Named" } } } })),
        ] {
            assert!(!reaches(&with(kind, &properties)), "{kind}");
        }
    }

    #[test]
    fn any_other_name_or_unknown_value_reaches_outside() {
        let theirs = "arn:aws:sqs:eu-west-1:111111111111:orders";
        for (kind, properties) in [
            ("SSM::Parameter", json!({ "Value": { "Fn::Join": ["", ["{", "{resolve:ssm:theirs}}"]] } })),
            ("SSM::Parameter", json!({ "Value": { "Fn::Sub": "{{${Named}:ssm:theirs}}" } })),
            ("SSM::Parameter", json!({ "Value": { "Fn::ImportValue": "theirs" } })),
            ("SSM::Parameter", json!({ "Value": theirs })),
            (
                "SNS::Topic",
                json!({ "Subscription": [{ "Endpoint": { "Fn::Sub": format!("{theirs},${{Queue.Arn}}") } }] }),
            ),
            ("SNS::Topic", json!({ "TopicName": { "Ref": "Named" } })),
            ("Events::Rule", json!({ "Name": "n", "EventBusName": "bus" })),
            ("RDS::DBInstance", json!({ "DBSnapshotIdentifier": "theirs" })),
            ("RDS::DBInstance", json!({ "DBSnapshotIdentifier": { "Ref": "Named" } })),
            ("Lambda::Function", json!({ "Code": { "S3Bucket": 2024 } })),
            ("ECS::TaskDefinition", json!({ "Family": "web" })),
        ] {
            assert!(reaches(&with(kind, &properties)), "{kind} {properties}");
        }
    }

    #[test]
    fn so_do_parameters_and_outputs_that_read_a_store() {
        let stored = |name: &str| json!({ "P": { "Type": "AWS::SSM::Parameter::Value<String>", "Default": name } });
        let output = |value: Value| json!({ "O": { "Value": value } });
        for (section, content, expected) in [
            ("Parameters", stored("/theirs"), true),
            ("Parameters", stored("/cdk-bootstrap/hnb659fds/version"), false),
            ("Outputs", output(json!({ "Fn::Join": ["", ["{", "{resolve:ssm:theirs}}"]] })), true),
            ("Outputs", output(json!({ "Fn::GetAtt": ["Queue", "QueueName"] })), false),
        ] {
            let mut template = with("SNS::Topic", &json!({}));
            template.as_object_mut().unwrap().insert(section.into(), content);
            assert_eq!(reaches(&template), expected, "{template}");
        }
    }
}
