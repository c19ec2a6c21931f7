//! The logic between tests is ours, so it is checked against Cedar's own authorizer.

use cedar_policy::{Authorizer, PolicySet};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::rules::evaluate::cedar_request::{CallContext, CedarRequest};
use crate::rules::evaluate::evaluations;
use crate::rules::evaluate::target_view::TargetView;
use crate::rules::language::condition::{Gap, Truth};
use crate::rules::language::error::RuleText;
use crate::rules::load::Loader;
use crate::value::json;

const TESTS: [&str; 9] = [
    "true",
    "false",
    r#"resource.hasTag("a")"#,
    r#"resource.hasTag("b")"#,
    r#"resource.getTag("a") like "x\**""#,
    r#"context.region != "us-east-1""#,
    r#"action in [Action::"change", Action::"s3:*"]"#,
    "9223372036854775807 - (0 - 1) > 0",
    "2 * (3 - 1) == 4",
];

/// Those that are answered from a table of strings. Not all would pass validation.
const CHOICES: [&str; 8] = [
    r#"resource.getTag("a") == "xy""#,
    r#"resource.getTag("a") == "x*y""#,
    r#"context.region == "eu-west-1""#,
    r#"context.cost == "0""#,
    r#"resource.hasTag("a") == "true""#,
    r#"["i-1", "i-3"].contains(resource.name)"#,
    r#"["xy", "z"].contains(resource.getTag("a"))"#,
    r#"["0"].contains(context.cost)"#,
];

fn condition() -> impl Strategy<Value = String> {
    proptest::sample::select([&TESTS[..], &CHOICES].concat()).prop_map(str::to_owned).prop_recursive(4, 12, 3, |part| {
        prop_oneof![
            (part.clone(), part.clone()).prop_map(|(a, b)| format!("({a} && {b})")),
            (part.clone(), part.clone()).prop_map(|(a, b)| format!("({a} || {b})")),
            (part.clone(), part.clone()).prop_map(|(a, b)| format!("(({a}) == ({b}))")),
            (part.clone(), part.clone(), part.clone()).prop_map(|(a, b, c)| format!("(if {a} then {b} else {c})")),
            part.prop_map(|a| format!("!({a})")),
        ]
    })
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn known_facts_give_cedars_answer_and_unknown_ones_never_contradict_it(when in condition(), unless in condition()) {
        let text = format!("@id(\"r\") permit (principal, action, resource) when {{ {when} }} unless {{ {unless} }};");
        let rules = Loader::default().load([&RuleText::new("t", &text)]).unwrap();
        let (rule, policies) = (&rules.rules[0], text.parse::<PolicySet>().unwrap());
        let asked = terminate([tagged(&[]), tagged(&[("a", "x*y")]), tagged(&[("a", "xy"), ("b", "")])]);
        let question = asked.question();
        let slice = rules.slice("", &asked.call, asked.classes);
        let call_context = CallContext::new(&slice.wanted, &rule.inputs, &question, &[], Completeness::Clear);
        let blind = CedarRequest::new(&call_context, Class::Destroy, &TargetView::unknown(Gap::Failed)).truth(rule);
        for target in &question.facts.unwrap().targets {
            let view = TargetView::of(target, &rule.inputs, &question);
            let ours = CedarRequest::new(&call_context, Class::Destroy, &view);
            let response = Authorizer::new().is_authorized(ours.request().unwrap(), &policies, ours.entities().unwrap());
            let cedar = match (response.diagnostics().errors().count(), response.diagnostics().reason().count()) {
                (0, 0) => Truth::No,
                (0, _) => Truth::Yes,
                _ => Truth::Error,
            };
            prop_assert_eq!(ours.truth(rule), cedar);
            prop_assert!(blind == cedar || cedar == Truth::Error || blind == Truth::Unknown(Gap::Failed));
        }
    }
}

/// One rule for each thing that a rule can read, so that a memo which overlooked one would give another call's answer.
const READERS: [&str; 9] = [
    r#"principal.name == "builder""#,
    r#"context.account == "1""#,
    r#"context.region == "us-east-1""#,
    r#"context.params has DryRun && context.params.DryRun"#,
    r#"context.findings.contains("unknown-member")"#,
    r#"resource.type == "ec2:volume""#,
    r#"resource.name == "a""#,
    r#"resource.arn == "arn:x""#,
    r#"resource.hasTag("k") && resource.getTag("k") == "v""#,
];

#[test]
fn a_decision_does_not_depend_on_the_calls_before_it() {
    let hold = |(id, test)| {
        let actions = r#"[Action::"ec2:TerminateInstances", Action::"ec2:StopInstances"]"#;
        format!(r#"@id("{id}") @hold permit (principal, action in {actions}, resource) when {{ {test} }};"#)
    };
    let stops = r#"@id("stops") @hold permit (principal, action == Action::"ec2:StopInstances", resource);"#;
    let text: String = READERS.iter().enumerate().map(hold).chain([ALL.into(), stops.into()]).collect();
    let differences: [fn(&mut Asked); 11] = [
        |_| {},
        |asked| asked.agent = "other",
        |asked| asked.call.op = catalog::operation("ec2:StopInstances").unwrap(),
        |asked| asked.call.region = "eu-west-1".into(),
        |asked| drop(asked.call.params.insert("DryRun".into(), true.into())),
        |asked| asked.call.unknown.push("New".into()),
        |asked| asked.facts.as_mut().unwrap().targets[0].kind = "ec2:volume".into(),
        |asked| asked.facts.as_mut().unwrap().targets[0].name = "a".into(),
        |asked| asked.facts.as_mut().unwrap().targets[0].arn = "arn:x".into(),
        |asked| asked.facts.as_mut().unwrap().targets[0].fact = tagged(&[("k", "v")]),
        |asked| asked.facts.as_mut().unwrap().targets[0].fact = Fact::Failed("no answer".into()),
    ];
    let (used, mut decisions) = (rules(&[&text]), Vec::new());
    for (differ, account) in differences.iter().map(|differ| (differ, ACCOUNT)).chain([(&differences[0], "1")]) {
        let mut asked = terminate([tagged(&[])]);
        differ(&mut asked);
        let question = Question { account, ..asked.question() };
        let decision = rules(&[&text]).decide(&question);
        assert_eq!(used.decide(&question), decision);
        assert!(!decisions.contains(&decision), "this difference changes nothing: {decision:?}");
        decisions.push(decision);
    }
}

#[test]
fn a_call_meets_only_the_rules_that_apply_and_like_targets_are_evaluated_once() {
    let rule = |n: usize| {
        let operation = if n < 10 { "TerminateInstances" } else { "StopInstances" };
        format!(
            r#"@id("{n}") forbid (principal, action == Action::"ec2:{operation}", resource)
               when {{ resource.hasTag("team") && resource.getTag("team") == "team-{n}" }};"#
        )
    };
    let text: String = (0..1000).map(rule).chain([ALL.to_owned()]).collect();
    let rules = Loader::default().load([&RuleText::new("t", &text)]).unwrap();
    let instance = |n: usize| tagged(&[("Name", &n.to_string()), ("team", if n == 999 { "team-7" } else { "web" })]);
    let asked = terminate((0..1000).map(instance));
    let (question, slice) = (asked.question(), rules.slice("", &asked.call, asked.classes));
    assert_eq!(slice.rules(Class::Destroy).len(), 11);
    let all = evaluations::of(&slice, &question, &[], Completeness::Clear);
    assert!(Arc::ptr_eq(&all[0].matches, &all[998].matches));
    assert_eq!(asked.decide(&rules).reason, "The rule `7` forbids it, for ec2:instance \"i-1000\".");

    let read = ask("ec2:DescribeInstances", &[Class::Read], json!({}));
    assert!(Arc::ptr_eq(&read.decide(&rules), &read.decide(&rules)));
}
