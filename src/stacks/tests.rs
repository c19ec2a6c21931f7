use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::clock::Clock;
use crate::facts::Change;
use crate::recipes::ReadError;
use crate::value::json;
use crate::wire::AwsError;

const ACCOUNT: &str = "111122223333";

/// Answers an operation if its parameters hold the given text. All else is a ValidationError.
#[derive(Default)]
struct Aws(Vec<(&'static str, &'static str, Value)>);

impl Reader for Aws {
    async fn read(&self, op: Op, _: &str, params: Params) -> Result<Params, ReadError> {
        let asked = Value::from(params).to_string();
        let found = self.0.iter().find(|(name, about, _)| op.id().ends_with(name) && asked.contains(about));
        let error = AwsError { status: 400, code: "ValidationError".into(), message: String::new() };
        let answer = &found.ok_or(error)?.2;
        answer.as_object().cloned().ok_or(ReadError::Unanswered(String::new()))
    }
}

async fn inspect(aws: &Aws, operation: &str, params: Value) -> Facts {
    let (op, params) = (catalog::operation(operation).unwrap(), params.as_object().unwrap().clone());
    let call = Call { op, region: "us-east-1".into(), params, unknown: Vec::new(), payload: None };
    let (gatherer, scope) =
        (Gatherer::new(Clock::default()), Scope { account: ACCOUNT, principal: "gateway", is_planned: false });
    let mut facts = Facts::default();
    Inspector { reader: aws, gatherer: &gatherer, scope, guard: None, masks: None }
        .inspect(&call, &mut facts, Freshness::Fresh)
        .await;
    facts
}

fn names(facts: &Facts) -> String {
    let findings = facts.inspection.as_ref().unwrap().findings.iter();
    Vec::from_iter(findings.map(|finding| finding.name.as_str()).collect::<BTreeSet<_>>()).join(" ")
}

fn changes(facts: &Facts) -> Vec<String> {
    facts.inspection.as_ref().unwrap().changes.iter().map(Change::to_string).collect()
}

/// A template with the resource `R`, and things for it to refer to.
fn around(kind: &str, properties: &str) -> String {
    format!(
        "Parameters:
  Given: {{Type: String, Default: 10.0.0.0/8}}
  Hidden: {{Type: String, NoEcho: true, Default: 10.0.0.0/8}}
  Stored: {{Type: 'AWS::SSM::Parameter::Value<String>', Default: 10.0.0.0/8}}
Mappings: {{Nets: {{us-east-1: {{All: 0.0.0.0/0}}}}}}
Conditions:
  Here: !And [!Equals [!Ref 'AWS::Region', us-east-1], !Not [!Equals [a, b]]]
  Spelt: !Equals [0x10, 16]
  Perhaps: !Equals [!Ref Stored, x]
Resources:
  Bucket: {{Type: 'AWS::S3::Bucket'}}
  Role: {{Type: 'AWS::IAM::Role'}}
  Net: {{Type: 'AWS::EC2::VPC', Properties: {{CidrBlock: 10.1.0.0/16}}}}
  Pooled: {{Type: 'AWS::EC2::VPC', Properties: {{CidrBlock: !Ref Hidden}}}}
  R:
    Type: {kind}
    Properties: {properties}"
    )
}

async fn create(template: &str) -> Facts {
    let given = json!([{ "ParameterKey": "Given", "ParameterValue": "128.0.0.0/1" }]);
    inspect(&Aws::default(), "cloudformation:CreateStack", json!({ "TemplateBody": template, "Parameters": given }))
        .await
}

#[test]
fn the_data_file_parses_and_names_real_operations_and_readable_types() {
    let types: types::Types = toml::from_str(types::FILE).unwrap();
    assert!(types.uninspectable.keys().all(|name| catalog::operation(name).is_some()));
    for kind in types.attaches.values().flat_map(|properties| properties.values()) {
        assert!(crate::recipes::reads_cloudformation_type(kind), "{kind}");
    }
}

#[test]
fn yaml_with_short_tags_and_json_are_one_template_whatever_the_line_endings() {
    let yaml = "A: !Sub [x, {y: !Ref Z}]\nB: &b [yes, 'no', 012, 7, !GetAtt C.D]\n\nC: *b\n";
    let list = json!([true, "no", "012", 7, { "Fn::GetAtt": "C.D" }]);
    let expected = json!({ "A": { "Fn::Sub": ["x", { "y": { "Ref": "Z" } }] }, "B": list, "C": list });
    for text in [yaml.to_owned(), format!("\u{feff}{}", yaml.replace('\n', "\r\n")), format!("\u{feff}\n{expected:#}")]
    {
        assert_eq!(Value::from(parse::template(&text).unwrap()), expected);
    }
}

#[test]
fn ambiguous_and_oversized_templates_are_refused() {
    let doubling: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    for (text, why) in [
        ("a: 1\nb: 2\na: 3".to_owned(), "repeated"),
        (r#"{"a": {"b": 1, "b": 2}}"#.to_owned(), "repeats"),
        ("a: &a {b: 1}\nc: {<<: *a}".to_owned(), "merge"),
        ("a: 1\n---\na: 2".to_owned(), "second document"),
        ("a: &a [*a]".to_owned(), "itself"),
        (format!("a0: &a0 x\n{doubling}"), "expand"),
        (format!("a: {}{}", "[".repeat(100), "]".repeat(100)), "deeply"),
        (format!("a: {}", "x".repeat(1 << 20)), "larger"),
        (String::new(), "empty"),
    ] {
        let error = parse::template(&text).unwrap_err();
        assert!(error.contains(why), "{why}: {error}");
    }
}

#[tokio::test]
async fn a_range_is_found_through_every_function_or_else_is_uninspected() {
    for (range, expected) in [
        ("10.1.0.0/16", ""),
        ("0.0.0.0/0", "open-to-world"),
        ("!Ref Given", "open-to-world"),
        ("!Join ['/', [0.0.0.0, 0]]", "open-to-world"),
        ("!Sub ['${A}/0', {A: 0.0.0.0}]", "open-to-world"),
        ("!Select [1, !Split [',', '10.0.0.0/8,0.0.0.0/0']]", "open-to-world"),
        ("!FindInMap [Nets, !Ref 'AWS::Region', All]", "open-to-world"),
        ("!If [Here, 0.0.0.0/0, 10.0.0.0/8]", "open-to-world"),
        ("!If [Here, !Ref 'AWS::NoValue', 0.0.0.0/0]", ""),
        ("!If [Perhaps, 10.0.0.0/8, 0.0.0.0/0]", "uninspected"),
        ("!If [Spelt, 0.0.0.0/0, 10.0.0.0/8]", "uninspected"),
        ("!Ref Hidden", "uninspected"),
        ("!Ref Stored", "uninspected"),
        ("!Ref Bucket", "uninspected"),
        ("!GetAtt Net.CidrBlock", ""),
        ("!GetAtt Pooled.CidrBlock", "uninspected"),
        ("!ImportValue net", "uninspected"),
        ("!Join ['', ['{{res', 'olve:ssm:net}}']]", "uninspected"),
    ] {
        let template = around("AWS::EC2::SecurityGroup", &format!("{{SecurityGroupIngress: [{{CidrIp: {range}}}]}}"));
        assert_eq!(names(&create(&template).await), expected, "{range}");
    }
}

#[tokio::test]
async fn each_kind_of_risk_is_found_in_properties() {
    let policy =
        |fields: &str| format!("{{Bucket: !Ref Bucket, PolicyDocument: {{Statement: [{{Effect: Allow, {fields}}}]}}}}");
    let to = |who: &str| {
        policy(&format!("Action: 's3:*', Resource: !Sub 'arn:aws:s3:::${{Bucket}}/*', Principal: {{AWS: {who}}}"))
    };
    for (kind, properties, expected) in [
        ("AWS::S3::BucketPolicy", to("'*'"), "public-access"),
        ("AWS::S3::BucketPolicy", to("'999999999999'"), "external-trust"),
        ("AWS::S3::BucketPolicy", to("!GetAtt Role.Arn"), ""),
        ("AWS::S3::BucketPolicy", to("!Ref 'AWS::AccountId'"), ""),
        ("AWS::S3::BucketPolicy", to("!Ref Bucket"), "uninspected"),
        ("AWS::S3::BucketPolicy", "{Bucket: !ImportValue b}".into(), "uninspected"),
        ("AWS::IAM::Policy", policy("Action: '*', Resource: !ImportValue x"), "admin-access"),
        ("AWS::IAM::Policy", policy("NotAction: !Ref Hidden, Resource: '*'"), "uninspected"),
        (
            "AWS::IAM::Role",
            "{ManagedPolicyArns: ['arn:aws:iam::aws:policy/AdministratorAccess']}".into(),
            "admin-access",
        ),
        ("AWS::IAM::Role", "{Policies: !If [Perhaps, [{a: b}], []]}".into(), "uninspected"),
        ("AWS::EC2::SecurityGroup", "{SecurityGroupIngress: !GetAtt Bucket.Rules}".into(), "uninspected"),
        ("AWS::EC2::SecurityGroup", "{SecurityGroupEgress: [{CidrIp: 0.0.0.0/0}]}".into(), ""),
        ("AWS::S3::Bucket", "{AccessControl: PublicRead}".into(), "public-access"),
        ("AWS::RDS::DBInstance", "{PubliclyAccessible: yes}".into(), "open-to-world"),
        ("AWS::Lambda::Function", "{Role: !GetAtt Role.Arn}".into(), "passes-role"),
        ("AWS::IAM::AccessKey", "{UserName: someone}".into(), "mints-credentials"),
        ("Custom::Thing", "{}".into(), "uninspected"),
        ("AWS::CloudFormation::CustomResource", "{}".into(), "uninspected"),
        ("AWS::S3::Bucket", "{Tags: !Transform {Name: 'AWS::Include'}}".into(), "uninspected"),
    ] {
        assert_eq!(names(&create(&around(kind, &properties)).await), expected, "{kind} {properties}");
    }
}

#[tokio::test]
async fn a_finding_quotes_the_template_and_never_a_parameter() {
    let rules = "{SecurityGroupIngress: [{CidrIp: !Ref Given}, {CidrIp: 0.0.0.0/0}]}";
    let logged = serde_json::to_string(&create(&around("AWS::EC2::SecurityGroup", rules)).await).unwrap();
    assert!(logged.contains("0.0.0.0/0") && !logged.contains("128.0.0.0"), "{logged}");
}

#[tokio::test]
async fn functions_and_conditions_cannot_run_away() {
    let growing = (0..12).fold("x".to_owned(), |inner, _| format!("!Sub ['{}', {{a: {inner}}}]", "${a}".repeat(10)));
    let looping = "Conditions: {A: !Not [!Condition A]}\nResources: {R: {Type: 'AWS::S3::Bucket', Condition: A}}";
    for template in [&around("AWS::S3::Bucket", &format!("{{BucketName: {growing}}}")), looping] {
        assert_eq!(names(&create(template).await), "uninspected");
    }
}

#[test]
fn only_a_plain_s3_url_names_an_object() {
    let object = |url: &str| url::s3_object(url, "us-east-1");
    for host in [
        "s3.amazonaws.com/b.c",
        "s3.eu-west-1.amazonaws.com/b.c",
        "b.c.s3.amazonaws.com",
        "b.c.s3-eu-west-1.amazonaws.com",
    ] {
        let expected = json!({ "Bucket": "b.c", "Key": "d/e f", "VersionId": "v" });
        assert_eq!(object(&format!("https://{host}/d/e%20f?versionId=v")), Some(expected));
    }
    for url in [
        "https://example.com/b/k",
        "https://s3.amazonaws.com.example.com/b/k",
        "https://b.s3.amazonaws.com@example.com/k",
        "http://s3.amazonaws.com/b/k",
        "https://b.s3-website-us-east-1.amazonaws.com/k",
        "https://s3.amazonaws.com/b/../c/k",
        "https://s3.amazonaws.com/b/a+b",
        "https://s3.amazonaws.com/b/k?versionId=1&versionId=2",
    ] {
        assert_eq!(object(url), None, "{url}");
    }
}

const NESTING: &str = "Resources: {Inner: {Type: 'AWS::CloudFormation::Stack', Properties: {
    TemplateURL: 'https://b.s3.amazonaws.com/inner', Parameters: {Given: 0.0.0.0/0}}}}";

fn holding(template: &str) -> Aws {
    Aws(vec![("GetObject", "inner", json!({ "Body": BASE64_STANDARD.encode(template) }))])
}

#[tokio::test]
async fn a_nested_template_gets_its_parameters_and_one_that_nests_itself_ends() {
    let request = json!({ "TemplateBody": NESTING });
    let inner = around("AWS::EC2::SecurityGroup", "{SecurityGroupIngress: [{CidrIp: !Ref Given}]}");
    let found = inspect(&holding(&inner), "cloudformation:CreateStack", request.clone()).await;
    assert_eq!(names(&found), "open-to-world");
    assert!(changes(&found).contains(&"add Inner/R (AWS::EC2::SecurityGroup)".to_owned()));
    for aws in [holding(NESTING), Aws::default()] {
        assert_eq!(names(&inspect(&aws, "cloudformation:CreateStack", request.clone()).await), "uninspected");
    }
}

#[tokio::test]
async fn making_a_change_set_is_uninspected_only_where_a_macro_could_run() {
    let plain = around("Custom::Thing", "{PubliclyAccessible: true}");
    let looping = |kind: &str| {
        format!(
            "Transform: AWS::LanguageExtensions\nResources: {{'Fn::ForEach::A': [Each, [a], {{R: {{Type: {kind} }}}}]}}"
        )
    };
    let with_macro = format!("Transform: [AWS::LanguageExtensions, Mine]\n{plain}");
    for (template, expected) in [
        (plain.as_str(), ""),
        (&format!("Transform: AWS::Serverless-2016-10-31\n{plain}"), ""),
        (&with_macro, "uninspected"),
        (NESTING, "uninspected"),
        (&format!("Fn::Transform: {{Name: Mine}}\n{plain}"), "uninspected"),
        (&looping("AWS::SQS::Queue"), ""),
        (&looping("AWS::Serverless::Application"), "uninspected"),
        (&looping("!Ref Each"), "uninspected"),
    ] {
        let request = json!({ "StackName": "s", "TemplateBody": template });
        assert_eq!(names(&inspect(&holding(&with_macro), "cloudformation:CreateChangeSet", request).await), expected);
    }
}

#[tokio::test]
async fn a_change_set_is_read_to_its_last_page_and_into_nested_change_sets() {
    let change = |action, id, more: (&str, &str)| json!({ "ResourceChange": { "Action": action, "LogicalResourceId": id, more.0: more.1 } });
    let set = |id, changes, next: Option<&str>| json!({ "Status": "CREATE_COMPLETE", "ChangeSetId": id, "Changes": changes, "NextToken": next });
    let frozen = around("AWS::S3::Bucket", "{AccessControl: PublicRead}");
    let mut aws = holding("Resources: {}");
    aws.0.extend([
        ("DescribeChangeSet", "child", set("child", json!([change("Modify", "R", ("Replacement", "True"))]), None)),
        (
            "DescribeChangeSet",
            "page-2",
            set("outer", json!([change("Modify", "Inner", ("ChangeSetId", "child"))]), None),
        ),
        ("DescribeChangeSet", "outer", set("outer", json!([]), Some("page-2"))),
        ("GetTemplate", "child", json!({ "TemplateBody": frozen })),
        ("GetTemplate", "outer", json!({ "TemplateBody": NESTING })),
    ]);
    let found = inspect(&aws, "cloudformation:ExecuteChangeSet", json!({ "ChangeSetName": "outer" })).await;
    assert_eq!(names(&found), "public-access");
    assert_eq!(changes(&found)[1], "REPLACE Inner/R (AWS::S3::Bucket)");
    assert!(classes(&found.inspection.unwrap(), Classes::default()).contains(Class::Destroy));
}

#[tokio::test]
async fn a_cloud_control_patch_is_judged_by_its_result() {
    let now = json!({ "Bucket": "b", "PolicyDocument": { "Statement": [{ "Effect": "Deny", "Principal": "*" }] } });
    let aws = Aws(vec![("GetResource", "", json!({ "ResourceDescription": { "Properties": now.to_string() } }))]);
    for (step, expected) in [
        (json!({ "op": "replace", "path": "/PolicyDocument/Statement/0/Effect", "value": "Allow" }), "public-access"),
        (json!({ "op": "remove", "path": "/PolicyDocument/Statement/0" }), ""),
        (json!({ "op": "move", "from": "/Bucket", "path": "/PolicyDocument" }), "uninspected"),
    ] {
        let request = json!({ "TypeName": "AWS::S3::BucketPolicy", "PatchDocument": json!([step]).to_string() });
        let found = inspect(&aws, "cloudcontrol:UpdateResource", request).await;
        assert_eq!((names(&found).as_str(), found.targets[0].name.as_str()), (expected, "b"));
    }
}

const QUEUE: &str = "AWS::SQS::Queue";

/// The stack `s`, whose members are queues.
fn deployed(template: Option<&str>, ids: &[&str]) -> Aws {
    let members = Vec::from_iter(ids.iter().map(|id| json!({ "LogicalResourceId": id, "ResourceType": QUEUE })));
    let mut aws = Aws(vec![
        ("DescribeStacks", "", json!({ "Stacks": [{ "StackName": "s", "StackId": "s" }] })),
        ("ListStackResources", "", json!({ "StackResourceSummaries": members })),
    ]);
    aws.0.extend(template.map(|template| ("GetTemplate", "", json!({ "TemplateBody": template }))));
    aws
}

async fn update(aws: &Aws, template: &str) -> Facts {
    inspect(aws, "cloudformation:UpdateStack", json!({ "StackName": "s", "TemplateBody": template })).await
}

fn at_risk(facts: &Facts) -> String {
    let changes = facts.inspection.as_ref().unwrap().changes.iter();
    Vec::from_iter(changes.filter(|it| it.effect.may_destroy()).map(|it| it.resource.as_str())).join(" ")
}

#[tokio::test]
async fn findings_and_logical_ids_are_bounded() {
    let roles = Vec::from_iter((0..500).map(|n| format!("role-{n}")));
    let function = json!({ "Type": "AWS::Lambda::Function", "Properties": { "Role": roles } });
    let template = |id: &str| json!({ "Resources": { id: function, "Z": { "Type": "Custom::Z" } } }).to_string();
    let found = create(&template("A")).await;
    assert_eq!(names(&found), "passes-role uninspected");
    assert_eq!(found.inspection.unwrap().findings.len(), 101);
    for id in [&"A".repeat(256), "$serde_json::private::Number", "A/B"] {
        let found = create(&template(id)).await;
        assert_eq!((names(&found).as_str(), changes(&found).len()), ("uninspected", 0));
    }
}

#[test]
fn templates_share_one_budget() {
    let template = parse::template(&around(QUEUE, "{}")).unwrap();
    let site = resolve::Site { account: ACCOUNT, region: "us-east-1" };
    let mut made = 0;
    assert!(resolve::resources(&template, site, "s", None, &mut made).is_ok() && made > 0);
    assert!(resolve::resources(&template, site, "s", None, &mut (64 << 20)).is_err());
}

#[tokio::test]
async fn a_member_whose_condition_is_unknown_may_go() {
    let template = around(QUEUE, "{}\n    Condition: Perhaps");
    assert_eq!(at_risk(&update(&deployed(Some(&template), &["Bucket", "Role", "R"]), &template).await), "R");
}

#[tokio::test]
async fn a_replacement_reaches_all_that_refers_to_it() {
    let template = |name: &str| {
        let queue = |name: Value| json!({ "Type": QUEUE, "Properties": { "QueueName": name } });
        let [a, b] = [json!({ "Ref": "B" }), json!({ "Fn::Sub": "x${C.Arn}" })].map(queue);
        json!({ "Resources": { "A": a, "B": b, "C": queue(name.into()), "D": queue("d".into()) } }).to_string()
    };
    let aws = deployed(Some(&template("old")), &["A", "B", "C", "D"]);
    assert_eq!(at_risk(&update(&aws, &template("old")).await), "");
    assert_eq!(at_risk(&update(&aws, &template("new")).await), "A B C");
}

#[tokio::test]
async fn what_cannot_be_read_may_destroy_any_member() {
    let plain = "Resources: {A: {Type: 'AWS::SQS::Queue'}}";
    let mut unlistable = deployed(Some(plain), &[]);
    unlistable.0.remove(1);
    let mut silent = deployed(Some(plain), &[]);
    silent.0[1].2 = Value::Null;
    for (aws, template, expected) in [
        (deployed(Some(plain), &["A"]), "<<: {}", ("A", Some(Unlisted::Unknowable))),
        (deployed(Some(plain), &["A"]), &format!("Transform: Mine\n{plain}"), ("A", Some(Unlisted::Unknowable))),
        (deployed(None, &["A"]), plain, ("A", None)),
        (unlistable, plain, ("", Some(Unlisted::Unknowable))),
        (silent, plain, ("", Some(Unlisted::Failed))),
    ] {
        let found = update(&aws, template).await;
        let inspection = found.inspection.as_ref().unwrap();
        assert_eq!((at_risk(&found).as_str(), inspection.unlisted), expected, "{template}");
        assert!(classes(inspection, Classes::default()).contains(Class::Destroy));
    }
}

#[tokio::test]
async fn cloud_control_on_a_stack_lists_its_members() {
    let template = "Resources: {A: {Type: 'AWS::SQS::Queue'}}";
    let mut aws = deployed(Some(template), &["A"]);
    let now = json!({ "TemplateBody": template }).to_string();
    aws.0.push(("GetResource", "", json!({ "ResourceDescription": { "Properties": now } })));
    let patch = json!([{ "op": "replace", "path": "/TemplateBody", "value": { "Resources": {} } }]).to_string();
    let request = json!({ "TypeName": types::NESTED, "Identifier": "s", "PatchDocument": patch });
    for operation in ["cloudcontrol:UpdateResource", "cloudcontrol:DeleteResource"] {
        assert_eq!(changes(&inspect(&aws, operation, request.clone()).await)[1], "DELETE Resource/A (AWS::SQS::Queue)");
    }
}

#[tokio::test]
async fn what_a_new_resource_takes_hold_of_is_a_target() {
    for (kind, properties, expected) in [
        ("AWS::EC2::Instance", "{Volumes: [{VolumeId: vol-0000000a}]}", "ec2:volume"),
        ("AWS::EC2::Instance", "{NetworkInterfaces: [{NetworkInterfaceId: eni-0000000a}]}", "ec2:network-interface"),
        ("AWS::Events::Rule", "{EventBusName: b}", "events:bus"),
        ("AWS::IAM::InstanceProfile", "{Roles: [r]}", "iam:role"),
    ] {
        let found = create(&around(kind, properties)).await;
        assert_eq!((found.targets[0].kind.as_str(), found.guessed), (expected, false));
    }
    assert_eq!(names(&create(&around("AWS::EC2::Instance", "{Volumes: !ImportValue v}")).await), "uninspected");
    assert!(create(&around("AWS::EC2::NatGateway", "{AllocationId: a}")).await.guessed);
}

#[tokio::test]
async fn a_group_is_found_by_its_name() {
    let groups = json!({ "SecurityGroups": [{ "GroupName": "web", "GroupId": "sg-0000000a" }] });
    let aws = Aws(["GroupNames", "sg-0000000a"].map(|by| ("DescribeSecurityGroups", by, groups.clone())).into());
    let request = json!({ "TemplateBody": around("AWS::EC2::SecurityGroupIngress", "{GroupName: web}") });
    assert_eq!(inspect(&aws, "cloudformation:CreateStack", request).await.targets[0].name, "sg-0000000a");
}

#[test]
fn every_types_calls_are_in_the_catalog() {
    use super::schemas::SCHEMAS;

    assert!(SCHEMAS.len() > 1800);
    for (kind, schema) in SCHEMAS.iter() {
        let ids: Vec<_> = Handler::ALL.iter().flat_map(|handler| schema.operations(*handler).all()).collect();
        let ops: Vec<_> =
            ids.iter().map(|id| catalog::operation(id).unwrap_or_else(|| panic!("{kind}: {id}"))).collect();
        for id in schema.when.keys() {
            assert!(ids.contains(id), "{kind}: {id}");
        }
        for name in schema.parameters.keys() {
            assert!(ops.iter().flat_map(|op| op.input()).any(|member| member.name == *name), "{kind}: {name}");
        }
        if crate::recipes::reads_cloudformation_type(kind) && knows_attachments(kind) {
            let has_main = |handler| !schema.operations(handler).main.is_empty();
            assert!(has_main(Handler::Create) && has_main(Handler::Delete), "{kind}");
        }
    }
}
