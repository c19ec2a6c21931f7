use super::tests::{covers, grant, offered};
use super::*;
use crate::catalog::Class::{Destroy, Execute, Permissions, Read, Write};
use crate::facts::{Change, Effect, Fact, Inspection};
use crate::rules::tests::{ALL, ASK, Asked, READ, ask, rules, tagged};
use crate::rules::{Needs, Verdict};
use crate::value::json;

const ROLE: &str = "arn:aws:iam::111122223333:role/r";

fn own() -> Grant {
    grant(&ask("ec2:CreateVpc", &[Write], json!({})), Some("own")).given_as("this")
}

fn purge() -> Asked {
    ask("sqs:PurgeQueue", &[Destroy], json!({})).on("sqs:queue", "q", tagged(&[]))
}

fn create_function(role: &str) -> Asked {
    let mut asked = ask("lambda:CreateFunction", &[Execute], json!({ "Role": role }))
        .on("lambda:function", "f", Fact::Absent)
        .from("iam:role", "r", tagged(&[]));
    asked.facts.as_mut().unwrap().targets[1].arn = ROLE.into();
    asked
}

#[test]
fn it_covers_a_call_only_if_every_subject_is_the_agents_or_is_new() {
    assert!(covers(&own(), &purge().made_by("builder", None)));
    let create = |fact| ask("sqs:CreateQueue", &[Write], json!({})).on("sqs:queue", "q", fact);
    assert!(covers(&own(), &create(Fact::Absent)));
    let others = [
        purge(),
        purge().made_by("other", None),
        purge().made_by("builder", None).on("sqs:queue", "second", tagged(&[])),
        purge().made_by("builder", None).guessed(),
        create(tagged(&[])),
        create(Fact::Failed("throttled".into())),
        create(Fact::Unchecked(None)),
        ask("sqs:DeleteQueue", &[Destroy], json!({})).on("sqs:queue", "q", Fact::Absent),
        // Settings of the account, and what comes back from the bin.
        ask("ec2:DisableEbsEncryptionByDefault", &[Write], json!({})),
        ask("logs:PutAccountPolicy", &[Write], json!({})),
        ask("ec2:RestoreSnapshotFromRecycleBin", &[Write], json!({})).on("ec2:snapshot", "snap-0000000a", Fact::Absent),
    ];
    for other in others {
        assert!(!covers(&own(), &other), "{:?} {:?}", other.call.op, other.facts);
        assert!(offered(&other).iter().all(|offer| offer.scope != "own"));
    }
}

#[test]
fn only_what_was_made_under_it_counts_as_named() {
    let drop = ask("dynamodb:DeleteTable", &[Destroy], json!({})).on("dynamodb:table", "t", tagged(&[]));
    let write = ask("dynamodb:PutItem", &[Write], json!({})).on("dynamodb:table", "t", tagged(&[("env", "prod")]));
    for asked in [drop, write] {
        assert!(covers(&own(), &asked.clone().made_by("builder", Some("this"))));
        assert!(!covers(&own(), &asked.clone().made_by("builder", Some("earlier"))));
        let named = asked.made_by("builder", None);
        assert!(!covers(&own(), &named) && covers(&grant(&named, Some("own")), &named));
    }
}

#[test]
fn it_refers_to_the_networks_of_others_and_takes_none_of_their_data() {
    let launch = |fact| ask("ec2:RunInstances", &[Write], json!({})).from("ec2:subnet", "s", fact);
    assert!(covers(&own(), &launch(tagged(&[]))));
    assert!(!covers(&own(), &launch(tagged(&[("env", "prod")]))));
    assert!(!covers(&own(), &launch(Fact::Failed("throttled".into()))));
    let snapshot = ask("ec2:CreateSnapshot", &[Write], json!({"VolumeId": "v"})).from("ec2:volume", "v", tagged(&[]));
    let image = ask("ec2:CopyImage", &[Write], json!({"SourceImageId": "i"})).from("ec2:image", "i", tagged(&[]));
    let mapping = ask("lambda:CreateEventSourceMapping", &[Write], json!({}));
    let mapping = mapping.on("lambda:function", "f", tagged(&[])).made_by("builder", None);
    let behind = ask("ec2:CreateFleet", &[Write], json!({})).from("elbv2:target-group", "g", tagged(&[]));
    for asked in [snapshot, image, behind, mapping.from("sqs:queue", "q", tagged(&[]))] {
        assert!(!covers(&own(), &asked) && covers(&own(), &asked.clone().made_by("builder", None)));
    }
}

#[test]
fn it_refers_to_nothing_that_is_unknown_or_in_another_account() {
    let refer = |kind, arn: &str, fact| {
        let mut asked = ask("ec2:CreateVpc", &[Write], json!({})).from(kind, "it", fact);
        asked.facts.as_mut().unwrap().targets[0].arn = arn.into();
        covers(&own(), &asked)
    };
    assert!(refer("kms:key", "arn:aws:kms:us-east-1:111122223333:key/k", tagged(&[])));
    assert!(refer("iam:policy", "arn:aws:iam::aws:policy/ReadOnlyAccess", tagged(&[])));
    for fact in [tagged(&[]), Fact::Absent, Fact::Unchecked(None)] {
        assert!(!refer("kms:key", "arn:aws:kms:us-east-1:444455556666:key/k", fact));
    }
    assert!(!refer("ec2:vpc", "", Fact::Unchecked(None)));
    assert!(!refer("lambda:other", "arn:aws:lambda:us-east-1:111122223333:thing:t", tagged(&[])));
    assert!(!refer("resourcegroupstaggingapi:resource", "arn:aws:new:us-east-1::thing", Fact::Unchecked(None)));
}

#[test]
fn its_stacks_import_nothing_and_set_nothing_for_the_account() {
    let (queue, setting) = ("AWS::SQS::Queue", "AWS::EC2::SnapshotBlockPublicAccess");
    for (effect, kind, is_covered) in
        [(Effect::Add, queue, true), (Effect::Import, queue, false), (Effect::Add, setting, false)]
    {
        let execute = ask("cloudformation:ExecuteChangeSet", &[Execute], json!({}));
        let mut asked = execute.on("cloudformation:stack", "s", tagged(&[])).made_by("builder", None);
        let changes = vec![Change::new(effect, "Member", kind)];
        asked.facts.as_mut().unwrap().inspection = Some(Inspection { changes, ..Inspection::default() });
        assert_eq!(covers(&own(), &asked), is_covered);
    }
}

#[test]
fn it_passes_the_agents_own_role_and_no_other_grant_does() {
    let mine = create_function(ROLE).made_by("builder", None);
    assert!(covers(&own(), &mine));
    assert_eq!(Vec::from_iter(offered(&mine).into_iter().map(|offer| offer.scope)), ["build", "own"]);
    let held = mine.decide(&rules(&[ALL]));
    assert!(held.verdict == Verdict::Hold && own().covers(&mine.question(), &held));
    let namesake = create_function("arn:aws:iam::111122223333:role/other/r").made_by("builder", None);
    for other in [create_function(ROLE), create_function(ROLE).made_by("other", None), namesake] {
        assert!(!other.decide(&rules(&[READ, ASK])).grantable && !covers(&own(), &other));
    }
    let admin = json!({ "PolicyArn": "arn:aws:iam::aws:policy/AdministratorAccess" });
    let attach = ask("iam:AttachRolePolicy", &[Permissions], admin).on("iam:role", "r", tagged(&[]));
    assert!(!covers(&own(), &attach.made_by("builder", Some("this"))));
}

#[test]
fn it_costs_a_plain_read_no_lookup() {
    let list = ask("sqs:ListQueues", &[Read], json!({}));
    assert_eq!(own().needs(&rules(&[READ, ASK]), "builder", &list.call, list.classes), Needs::Nothing);
}

#[test]
fn a_build_grant_of_an_earlier_version_is_confined() {
    let stored = r#"@id("grant-1") @unscreen
permit (
    principal == Agent::"builder",
    action in [Action::"read", Action::"read-secret", Action::"write", Action::"permissions", Action::"execute"],
    resource
)
when { context.account == "111122223333" };
"#;
    let (text, send) =
        (confined(stored), ask("sqs:SendMessage", &[Write], json!({})).on("sqs:queue", "q", tagged(&[])));
    let build = Grant::compile(&text).unwrap();
    assert!(!covers(&build, &send) && covers(&build, &send.made_by("builder", None)));
    assert_eq!(confined(&text), text);
}
