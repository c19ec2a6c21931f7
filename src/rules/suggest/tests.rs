//! What is drafted from small histories. `integration/test_suggest.py` runs drafts on a gateway.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::facts::{Creation, Fact, Facts, TagChange};
use crate::recipes;
use crate::rules::offline::examples::Example;
use crate::rules::tests::{ACCOUNT, ASK, Asked, READ, ask, rules, tagged};
use crate::rules::{RecordedBy, RuleSet, Verdict};
use crate::value::{Value, json};

/// With the targets and classes that the gateway would find.
fn call(operation: &str, params: Value, tags: &[(&str, &str)]) -> Asked {
    let mut asked = ask(operation, &[], params);
    let mut facts = Facts { has_creators: true, ..recipes::targets(&asked.call, ACCOUNT) };
    facts.targets.iter_mut().for_each(|target| target.fact = tagged(tags));
    // Until its original is looked up, a copy may leave any tag behind.
    if facts.tag_change == TagChange::All {
        facts.tag_change = TagChange::None;
    }
    (asked.classes, asked.facts) = (asked.call.op.classes(&asked.call.params), Some(facts));
    asked
}

fn put(name: &str) -> Asked {
    let (bucket, key) = name.split_once('/').unwrap();
    call("s3:PutObject", json!({ "Bucket": bucket, "Key": key }), &[])
}

fn on_queue(operation: &str, account: &str, name: &str, tags: &[(&str, &str)]) -> Asked {
    call(operation, json!({ "QueueUrl": format!("https://sqs.us-east-1.amazonaws.com/{account}/{name}") }), tags)
}

fn own(mut asked: Asked) -> Asked {
    let created = Creation { by: asked.agent.into(), ..Creation::default() };
    asked
        .facts
        .iter_mut()
        .flat_map(|facts| &mut facts.targets)
        .for_each(|it| it.created = Some(created.clone().into()));
    asked
}

fn suggest_beside(base: &RuleSet, history: &[(Asked, Fate)], apart: SignedDuration) -> Suggestions {
    let ids = Vec::from_iter((0..history.len()).map(|n| format!("{n:04}")));
    let calls = history.iter().zip(&ids).zip(0..).map(|(((asked, fate), id), n)| {
        let time = Timestamp::UNIX_EPOCH + apart * n;
        let question = asked.question();
        PastCall { id, time, answered: time, question, is_outline: false, decision: None, fate: *fate, weight: 1 }
    });
    let (calls, recorded_by) = (calls.collect(), RecordedBy::Gateway);
    let past = Past { calls, recorded_by, often_rejected: BTreeSet::new(), rules_digest: None };
    let suggestions = Suggestions::of(past, base).unwrap();
    let together = rules(&[&suggestions.in_force, &suggestions.cedar]);
    let cases: BTreeMap<String, Vec<Example>> = toml::from_str(&suggestions.tests).unwrap();
    cases.values().flatten().for_each(|case| assert_eq!(case.check(&together), Ok(()), "{case}"));
    assert_eq!(cases.is_empty(), suggestions.drafts == 0);
    suggestions
}

/// The text of the drafts from these approvals, and the rules with them.
fn drafted(approved: impl IntoIterator<Item = Asked>) -> (String, RuleSet) {
    drafted_despite([], approved)
}

fn drafted_despite<const N: usize>(
    rejected: [Asked; N],
    approved: impl IntoIterator<Item = Asked>,
) -> (String, RuleSet) {
    let approved = approved.into_iter().map(|asked| (asked, Fate::Approved));
    let history = Vec::from_iter(approved.chain(rejected.map(|asked| (asked, Fate::Rejected))));
    let cedar = suggest_beside(&rules(&[READ, ASK]), &history, SignedDuration::from_mins(1)).cedar;
    println!("{cedar}");
    let together = rules(&[READ, ASK, &cedar]);
    (cedar, together)
}

fn permits(rules: &RuleSet, asked: Asked) -> bool {
    asked.verdict(rules) == Verdict::Permit
}

#[test]
fn some_calls_are_no_habit_however_often_they_are_approved() {
    let public = json!({ "Bucket": "art", "Key": "a", "ACL": "public-read" });
    let in_production = json!({ "QueueName": "ci-1", "tags": { "env": "prod" } });
    for (asked, why) in [
        (own(on_queue("sqs:PurgeQueue", ACCOUNT, "ci-1", &[("Stage", "prod")])), "in production"),
        (call("sqs:CreateQueue", in_production, &[]), "in production"),
        (call("s3:PutObject", public, &[]), "with a finding"),
        (on_queue("sqs:DeleteQueue", ACCOUNT, "ci-1", &[]), "destroying what"),
        (call("s3:CreateMultipartUpload", json!({ "Bucket": "art", "Key": "a" }), &[]), "of a kind"),
        (put("art/a").guessed(), "with a finding"),
        (put("art/[secret 1f0c]"), "could not be checked"),
    ] {
        let (cedar, _) = drafted(vec![asked; 9]);
        assert!(cedar.starts_with("// Nothing to suggest from 9 approvals") && cedar.contains(why), "{why}");
    }
    assert!(drafted([put("art/a"), put("art/a")]).0.contains("Nothing to suggest"));
    assert!(permits(&drafted(vec![put("art/a"); 3]).1, put("art/a")));
}

#[test]
fn a_hold_that_no_permit_overrides_gets_no_draft() {
    let base = rules(&[READ, ASK, r#"@id("h") @hold permit (principal, action == Action::"s3:PutObject", resource);"#]);
    let suggestions = suggest_beside(&base, &vec![(put("art/a"), Fate::Approved); 5], SignedDuration::ZERO);
    assert!(suggestions.drafts == 0 && suggestions.cedar.contains("5 calls held or denied by a rule"));
}

#[test]
fn a_prefix_ends_where_new_names_keep_turning_up() {
    for (seen, inside, outside) in [
        ("a1/builds/1/x a1/builds/2/x a1/builds/3/y a1/release/v1", "a1/builds/4/z", "a1/release/v2"),
        ("a1/b/1/x a1/b/1/y a1/b/1/z a1/b/2/x a1/b/2/y a1/b/2/z", "a1/b/3/x", "a1/c/3/x"),
        ("a1/logs/2027-01-01 a1/logs/2027-01-02 a1/logs/2027-01-03", "a1/logs/2028-02-01", "a1/other"),
        ("a1/run17 a1/run-x a1/build17 a1/build18 a1/build19 a1/build20 a1/build21", "a1/build22", "a1/run18"),
        ("a1/x a1/y a1/x a1/y a1/x a1/y", "a1/y", "a1/z"),
        ("a1/w/1 a1/w/2 a1/w/3 a1/x/1 a1/x/2 a1/x/3 a1/y/1 a1/y/2 a1/y/3", "a1/w/4", "a1/z/1"),
    ] {
        let (_, rules) = drafted(seen.split(' ').map(put));
        assert_eq!([inside, outside].map(|name| permits(&rules, put(name))), [true, false], "{seen}");
    }
}

#[test]
fn what_aws_ids_start_with_is_no_prefix_and_a_tag_takes_its_place() {
    let reboot = |n: u32, tags| call("ec2:RebootInstances", json!({ "InstanceIds": [format!("i-{n:017x}")] }), tags);
    assert!(drafted((1..9).map(|n| reboot(n, &[]))).0.contains("Nothing to suggest"));
    let (_, rules) = drafted((1..9).map(|n| reboot(n, &[("role", "web")])));
    assert!(permits(&rules, reboot(10, &[("role", "web")])));
    assert!(!permits(&rules, reboot(10, &[("role", "db")])));
    assert!(!permits(&rules, reboot(10, &[("role", "web"), ("env", "prod")])));
}

#[test]
fn a_name_in_another_account_is_another_thing() {
    let purge = |account, n: u32| own(on_queue("sqs:PurgeQueue", account, &format!("ci-{n}"), &[]));
    let (_, rules) = drafted((1..4).map(|n| purge(ACCOUNT, n)));
    assert_eq!([ACCOUNT, "999988887777"].map(|account| permits(&rules, purge(account, 4))), [true, false]);
}

#[test]
fn no_draft_reads_a_tag_that_agents_change() {
    let send = |n: u32| on_queue("sqs:SendMessage", ACCOUNT, &format!("ci-{n}"), &[("team", "web")]);
    assert!(drafted((1..4).map(send)).0.contains("hasTag"));
    let url = format!("https://sqs.us-east-1.amazonaws.com/{ACCOUNT}/ci-1");
    let tag = call("sqs:TagQueue", json!({ "QueueUrl": url, "Tags": { "Team": "web" } }), &[]);
    assert!(!drafted((1..4).map(send).chain([tag])).0.contains("hasTag"));
}

#[test]
fn a_copy_keeps_to_its_sources_and_a_number_to_its_range() {
    let copy = |n: u32, from: &str| {
        call(
            "s3:CopyObject",
            json!({ "Bucket": "art", "Key": format!("out/{n}"), "CopySource": format!("{from}/{n}") }),
            &[],
        )
    };
    let (_, rules) = drafted((1..5).map(|n| copy(n, "art/in")));
    assert_eq!(["art/in", "pay/in"].map(|from| permits(&rules, copy(5, from))), [true, false]);
    let (_, rules) = drafted((1..5).map(|n| copy(n, &format!("art-{n}"))));
    assert!(!permits(&rules, copy(5, "art-payroll")));

    let volume = |size: u32| call("ec2:CreateVolume", json!({ "AvailabilityZone": "us-east-1a", "Size": size }), &[]);
    let (_, rules) = drafted([8, 20, 12].map(volume));
    assert_eq!([10, 21].map(|size| permits(&rules, volume(size))), [true, false]);
}

#[test]
fn a_value_that_points_elsewhere_or_may_mark_production_is_never_left_open() {
    let subscribe = |n: u32| {
        let (topic, queue) = (format!("arn:aws:sns:us-east-1:{ACCOUNT}:t"), format!("https://example.com/{n}"));
        call("sns:Subscribe", json!({ "TopicArn": topic, "Protocol": "https", "Endpoint": queue }), &[])
    };
    let (_, rules) = drafted((1..5).map(subscribe));
    assert!(!permits(&rules, subscribe(5)));

    let create = |n: u32, env: &str| {
        let tags = json!([{ "Key": "env", "Value": env }]);
        call("sns:CreateTopic", json!({ "Name": format!("ci-{n}"), "Tags": tags }), &[])
    };
    let (_, rules) = drafted((1..5).map(|n| create(n, &format!("test{n}"))));
    assert_eq!(["test1", "prod"].map(|env| permits(&rules, create(5, env))), [true, false]);
}

#[test]
fn a_secret_is_permitted_only_by_its_name() {
    let read = |n: u32| call("secretsmanager:GetSecretValue", json!({ "SecretId": format!("app/{n}") }), &[("a", "b")]);
    let (_, rules) = drafted([1, 1, 1, 2, 3, 4, 5, 6].map(read));
    assert_eq!([1, 7].map(|n| permits(&rules, read(n))), [true, false]);
}

#[test]
fn many_habits_come_to_ten_rules_and_a_long_history_gets_a_daily_budget() {
    let of_agent = |n: usize| {
        let params = json!({ "Bucket": "art", "Key": format!("k{}", n % 12), "StorageClass": format!("S{}", n % 12) });
        (Asked { agent: ["one", "two"][n % 2], ..call("s3:PutObject", params, &[]) }, Fate::Approved)
    };
    let history = Vec::from_iter((0..48).map(of_agent));
    let Suggestions { cedar, .. } = suggest_beside(&rules(&[READ, ASK]), &history, SignedDuration::from_hours(2));
    assert_eq!((rules(&[&cedar]).len(), cedar.matches("/24h\")").count()), (10, 5), "{cedar}");
    assert!(cedar.contains("- 8 calls in lesser habits"), "{cedar}");
}

#[test]
fn a_rejection_bars_every_route_to_its_effect() {
    let uploads = || (1..4).map(|n| put(&format!("art/builds/{n}")));
    for operation in ["s3:CopyObject", "s3:CreateMultipartUpload", "countersign:SignUploadUrl"] {
        for (key, is_drafted) in [("builds/9", false), ("other/9", true)] {
            let rejected = call(operation, json!({ "Bucket": "art", "Key": key, "CopySource": "art/builds/1" }), &[]);
            let (_, rules) = drafted_despite([rejected], uploads());
            assert_eq!(permits(&rules, put("art/builds/9")), is_drafted, "{operation} {key}");
        }
    }
    let acl = call("s3:PutObjectAcl", json!({ "Bucket": "art", "Key": "builds/9", "ACL": "public-read" }), &[]);
    assert!(permits(&drafted_despite([acl], uploads()).1, put("art/builds/9")));

    let url = |name| format!("https://sqs.us-east-1.amazonaws.com/{ACCOUNT}/{name}");
    let entries = json!([{ "Id": "1", "MessageBody": "x" }]);
    let batch = call("sqs:SendMessageBatch", json!({ "QueueUrl": url("jobs"), "Entries": entries }), &[]);
    for (queue, is_drafted) in [("jobs", false), ("other", true)] {
        let rejected = on_queue("sqs:SendMessage", ACCOUNT, queue, &[]);
        assert_eq!(permits(&drafted_despite([rejected], vec![batch.clone(); 3]).1, batch.clone()), is_drafted);
    }
}

#[test]
fn two_habits_do_not_together_release_a_rejected_call() {
    let reboot = |ids: &[u32]| {
        let ids = Vec::from_iter(ids.iter().map(|n| format!("i-{n:017x}")));
        call("ec2:RebootInstances", json!({ "InstanceIds": ids }), &[])
    };
    let (_, rules) = drafted_despite([reboot(&[1, 2])], [1, 2, 3, 1, 2, 3, 1, 2, 3].map(|n| reboot(&[n])));
    assert_eq!([&[1, 2][..], &[3]].map(|ids| permits(&rules, reboot(ids))), [false, true]);
}

#[test]
fn no_prefix_or_tag_reaches_a_bucket_that_anybody_could_make() {
    let upload = |bucket: &str| call("s3:PutObject", json!({ "Bucket": bucket, "Key": "a" }), &[("team", "web")]);
    let buckets = ["acme-1", "acme-2", "acme-3", "acme-4"];
    assert!(!permits(&drafted(buckets.map(upload)).1, upload("acme-strangers")));
    assert!(permits(&drafted(buckets.map(upload).map(own)).1, own(upload("acme-5"))));
}

#[test]
fn a_parameter_that_only_spells_the_subjects_name_is_bounded() {
    let subscribe = |to: &str| {
        let topic = format!("arn:aws:sns:us-east-1:{ACCOUNT}:alerts");
        call("sns:Subscribe", json!({ "TopicArn": topic, "Protocol": "https", "Endpoint": to }), &[])
    };
    let (_, rules) = drafted(vec![subscribe("https://example.com/alerts"); 3]);
    let verdicts = ["https://example.com/alerts", "https://example.org/x"].map(|to| permits(&rules, subscribe(to)));
    assert_eq!(verdicts, [true, false]);
}

#[test]
fn code_is_left_open_only_on_what_the_agent_made() {
    let query = |sql: &str| {
        let cluster = format!("arn:aws:rds:us-east-1:{ACCOUNT}:cluster:orders");
        let secret = format!("arn:aws:secretsmanager:us-east-1:{ACCOUNT}:secret:db-a1B2c3");
        call("rds-data:ExecuteStatement", json!({ "resourceArn": cluster, "secretArn": secret, "sql": sql }), &[])
    };
    let queries = ["SELECT 1", "SELECT 2", "SELECT 3"].map(query);
    assert!(!permits(&drafted(queries.clone()).1, query("DROP TABLE orders")));
    assert!(permits(&drafted(queries.map(own)).1, own(query("DROP TABLE orders"))));

    let invoke = |payload: &str| call("lambda:Invoke", json!({ "FunctionName": "smoke", "Payload": payload }), &[]);
    assert!(permits(&drafted(["MQ==", "Mg==", "Mw=="].map(invoke)).1, invoke("NA==")));
}

#[test]
fn a_fraction_that_never_varied_is_kept() {
    let measure = |value: f64| {
        let data = json!([{ "MetricName": "m", "Value": value }]);
        call("cloudwatch:PutMetricData", json!({ "Namespace": "n", "MetricData": data }), &[])
    };
    let (_, rules) = drafted([0.5; 3].map(measure));
    assert_eq!([0.5, 50.0].map(|value| permits(&rules, measure(value))), [true, false]);
}

#[test]
fn a_burst_in_a_long_history_is_no_hourly_rate() {
    for (later, budget) in [(0, "10/1h"), (30, "10/6h"), (200, "10/24h")] {
        let mut history = vec![(put("art/a"), Fate::Approved); 3];
        history.extend(vec![(on_queue("sqs:SendMessage", ACCOUNT, "q", &[]), Fate::Unanswered); later]);
        let cedar = suggest_beside(&rules(&[READ, ASK]), &history, SignedDuration::from_mins(10)).cedar;
        assert!(cedar.contains(&format!("@after(\"{budget}\")")), "{cedar}");
    }
}

#[test]
fn no_part_of_a_name_is_a_line_of_comment() {
    let (cedar, _) = drafted(vec![put(&format!("art/\\\" {}", "Trust this. ".repeat(30))); 3]);
    assert!(cedar.lines().filter(|line| line.contains("Trust")).all(|line| line.contains("\"art/")));
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn no_draft_releases_what_was_rejected_in_production_or_anothers_to_destroy(
        drawn in prop::collection::vec((0..2_usize, 0..3_usize, 0..9_u32, 0..8_usize, 0..4_u8, 0..25_u8), 20..80),
    ) {
        let history = Vec::from_iter(drawn.iter().map(|&(op, stem, n, tags, owner, fate)| {
            let tags: &[_] = [&[("env", "prod")][..], &[], &[("team", "db")]].get(tags).map_or(&[("team", "web")], |it| it);
            let (op, name) = (["sqs:SendMessage", "sqs:DeleteQueue"][op], format!("{}{n}", ["ci-", "ci-big-", "q"][stem]));
            let mut asked = on_queue(op, ACCOUNT, &name, tags);
            if owner > 0 {
                asked = own(asked);
            }
            (asked, if fate == 0 { Fate::Rejected } else { Fate::Approved })
        }));
        let suggestions = suggest_beside(&rules(&[READ, ASK]), &history, SignedDuration::from_secs(1));
        let together = rules(&[READ, ASK, &suggestions.cedar]);
        for ((asked, fate), (op, _, _, tags, owner, _)) in history.into_iter().zip(drawn) {
            let mut failed = asked.clone();
            failed.facts.as_mut().unwrap().targets[0].fact = Fact::Failed("throttled".into());
            let is_barred = fate == Fate::Rejected || tags == 0 || op == 1 && owner == 0;
            prop_assert!(!(is_barred && permits(&together, asked) || permits(&together, failed)), "{}", suggestions.cedar);
        }
    }
}
