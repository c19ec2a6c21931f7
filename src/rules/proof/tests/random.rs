//! The prover against the real decision code, on seeded random rules and edits. `PROOF_SEEDS=0..500` runs others.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::catalog::{self, Class};
use crate::facts::{
    Change, Creation, Effect, Estimate, Fact, Facts, Inspection, OwnTags, Preparation, Resource, Reversal, Unlisted,
};
use crate::rules::demand::Demand;
use crate::rules::evaluate::evaluations;
use crate::rules::language::condition::Truth;
use crate::rules::language::rule::RuleKind;
use crate::rules::proof::samples;
use crate::rules::question::Completeness;
use crate::rules::tests::{ACCOUNT, Asked};
use crate::rules::{Charges, Decision, History, Question, Verdict, implied};
use crate::value::json;
use crate::{recipes, stacks};

const CALLS: usize = 600;

const HEADS: [&str; 22] = [
    "forbid",
    "forbid",
    "permit",
    "permit",
    "permit",
    "@shadow forbid",
    "@unscreen permit",
    r#"@accept("public-access, changes-rule-tag") permit"#,
    r#"@accept("unchecked-target, mints-credentials") permit"#,
    r#"@hold("") permit"#,
    r#"@hold("") @confirm permit"#,
    r#"@hold("") @approvers("2") @accept("mints-credentials") permit"#,
    r#"@hold("") @otherwise permit"#,
    r#"@hold("") @otherwise @approvers("2") permit"#,
    r#"@hold("") @otherwise @accept("unchecked-target") permit"#,
    r#"@hold("") @after("2/1h") permit"#,
    r#"@hold("") @after("3/2h") permit"#,
    r#"@after("2/1h") forbid"#,
    r#"@hold("") @after("2/1h") @approvers("2") @confirm permit"#,
    r#"@hold("") @otherwise @confirm permit"#,
    r#"@hold("") @otherwise @accept("mints-credentials, passes-role") permit"#,
    r#"@accept("passes-role") @unscreen permit"#,
];
const SEND: &str = r#"== Action::"sqs:SendMessage""#;
const SEND_OR_WRITE: &str = r#"in [Action::"sqs:SendMessage", Action::"write"]"#;
const ACTIONS: [&str; 16] = [
    "",
    r#"in Action::"change""#,
    r#"in Action::"write""#,
    r#"in Action::"destroy""#,
    r#"in [Action::"read", Action::"read-data"]"#,
    r#"in [Action::"read-secret", Action::"credentials", Action::"permissions"]"#,
    r#"in Action::"sns:*""#,
    r#"== Action::"sqs:DeleteQueue""#,
    r#"== Action::"s3:GetObject""#,
    r#"in [Action::"s3:DeleteObject", Action::"s3:CopyObject"]"#,
    r#"in [Action::"eks:*", Action::"s3:PutObject"]"#,
    r#"in Action::"countersign:*""#,
    r#"in [Action::"ec2:TerminateInstances", Action::"lambda:CreateFunction"]"#,
    SEND_OR_WRITE,
    SEND,
    SEND,
];
const TESTS: [&str; 24] = [
    r#"context.region == "eu-west-1""#,
    r#"context.accountName == "dev""#,
    r#"principal.name like "c*""#,
    r#"resource.name like "dev*""#,
    r#"resource.name == "dev-a""#,
    r#"resource.arn like "*-a""#,
    r#"resource.type == "sqs:queue""#,
    r#"resource.hasTag("env")"#,
    r#"(resource.hasTag("env") && resource.getTag("env") == "dev")"#,
    r#"resource.hasTag("team")"#,
    "resource.production",
    "resource.createdBy == principal.name",
    "resource.production",
    "resource.new",
    "context.reversible",
    r#"context.prepares == "asset""#,
    r#"resource.name == """#,
    "resource.since has noted",
    "context.cost > 50",
    "context.findings.isEmpty()",
    r#"context.findings.contains("changes-rule-tag")"#,
    r#"context.deletes.contains("AWS::SQS::Queue")"#,
    r#"action in Action::"write""#,
    r#"(principal.since has noted && principal.since.noted < duration("30m"))"#,
];
const TESTS_OF_SEND: [&str; 3] = [
    "(context.params has DelaySeconds && context.params.DelaySeconds > 5)",
    "(context.params has DelaySeconds && context.params.DelaySeconds + 1 > 10)",
    r#"context.params.MessageBody == "hello""#,
];
const BASES: [&str; 3] = [
    r#"@id("all") permit (principal, action, resource);"#,
    r#"@id("all") @hold("") @otherwise permit (principal, action, resource);"#,
    r#"@id("all") permit (principal, action in [Action::"read", Action::"read-data"], resource);
       @id("ask") @hold("") @otherwise permit (principal, action in Action::"change", resource);"#,
];
const NOTED: &str = r#"@id("noted") @remember("released") permit (principal, action in Action::"destroy", resource);"#;
/// Rules that are the first to read the cost are never proved.
const CAPPED: &str =
    r#"@id("cap") forbid (principal, action == Action::"ec2:RunInstances", resource) when { context.cost > 9 };"#;

struct Dice(u64);

impl Dice {
    fn below(&mut self, count: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % count
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn condition(&mut self, action: &str, depth: usize) -> String {
        match self.below(if depth == 0 { 1 } else { 7 }) {
            0..=2 if action == SEND && self.one_in(2) => self.pick(&TESTS_OF_SEND).to_owned(),
            0..=2 if action == SEND_OR_WRITE && self.one_in(2) => "context.params has QueueUrl".to_owned(),
            0..=2 => self.pick(&TESTS).to_owned(),
            3 => format!("!({})", self.condition(action, depth - 1)),
            shape => {
                let [a, b, c] = [(); 3].map(|()| self.condition(action, depth - 1));
                [format!("({a} && {b})"), format!("({a} || {b})"), format!("(if {a} then {b} else {c})")][shape - 4]
                    .clone()
            }
        }
    }

    fn draft(&mut self) -> Draft {
        let action = self.pick(&ACTIONS);
        let clauses = (0..self.below(3)).map(|_| self.condition(action, 1)).collect();
        Draft { head: self.pick(&HEADS), agent: self.pick(&["", "", "", r#"== Agent::"ci""#]), action, clauses }
    }

    fn edit(&mut self, drafts: &mut Vec<Draft>) {
        let at = self.below(drafts.len());
        let (draft, other) = (&mut drafts[at], self.draft());
        let more = self.condition(draft.action, 1);
        match self.below(8) {
            0 => drafts.push(other),
            1 => drop(drafts.remove(at)),
            2 => draft.head = other.head,
            3 if ![SEND, SEND_OR_WRITE].contains(&draft.action) => {
                (draft.action, draft.agent) = (other.action, other.agent)
            }
            4 => draft.clauses.iter_mut().take(1).for_each(|clause| *clause = format!("({clause} || {more})")),
            5 => drop(draft.clauses.pop()),
            6 if draft.clauses.len() > 1 => draft.clauses.reverse(),
            _ => draft.clauses.push(more),
        }
    }

    fn fact(&mut self, is_change: bool) -> Fact {
        let mut tags = || {
            let tags = [("env", self.pick(&["dev", "prod"])), ("team", "a")].into_iter().filter(|_| self.one_in(2));
            tags.map(|(key, value)| (key.to_owned(), value.to_owned())).collect::<BTreeMap<_, _>>()
        };
        let (resource, own) = (Resource { tags: Arc::new(tags()), ..Resource::default() }, tags());
        match self.below(14) {
            0 => Fact::Absent,
            1 => Fact::Failed(String::new()),
            2 => Fact::Unchecked(None),
            3 => Fact::Unchecked(Some(Resource { is_untaggable: self.one_in(2), ..resource })),
            4 => Fact::Found(Resource { own_tags: Some(OwnTags::Read(own)), ..resource }),
            5 if is_change => Fact::Found(Resource { own_tags: Some(OwnTags::Unread(String::new())), ..resource }),
            _ => Fact::Found(resource),
        }
    }

    fn call(&mut self) -> Asked {
        let [name, other] = [(); 2].map(|()| self.pick(&["dev-a", "dev-b", "main-a", "main"]));
        let queue = format!("https://sqs.us-east-1.amazonaws.com/{ACCOUNT}/{name}");
        let topic = format!("arn:aws:sns:us-east-1:{ACCOUNT}:{name}");
        let role = format!("arn:aws:iam::{ACCOUNT}:role/{other}");
        let (delay, body) = (self.pick(&[0, 7, 20, i64::MAX]), self.pick(&["hello", "bye"]));
        let public = r#"{"Statement":{"Effect":"Allow","Principal":"*","Action":"*","Resource":"*"}}"#;
        let entries =
            json!([{ "Id": "1", "MessageBody": body, "DelaySeconds": delay }, { "Id": "2", "MessageBody": "x" }]);
        let calls = [
            ("sqs:SendMessage", json!({ "QueueUrl": queue, "MessageBody": body, "DelaySeconds": delay })),
            ("sqs:SendMessage", json!({ "QueueUrl": queue })),
            ("sqs:SendMessageBatch", json!({ "QueueUrl": queue, "Entries": entries })),
            ("sqs:DeleteQueue", json!({ "QueueUrl": queue })),
            ("sqs:GetQueueAttributes", json!({ "QueueUrl": queue })),
            ("sqs:UntagQueue", json!({ "QueueUrl": queue, "TagKeys": ["env"] })),
            ("sqs:UntagQueue", json!({ "QueueUrl": queue, "TagKeys": ["team"] })),
            ("sqs:SetQueueAttributes", json!({ "QueueUrl": queue, "Attributes": { "Policy": public } })),
            ("sns:Publish", json!({ "TopicArn": topic, "Message": body })),
            ("sqs:CreateQueue", json!({ "QueueName": name })),
            ("sns:ListTopics", json!({})),
            ("sns:SetSMSAttributes", json!({ "attributes": {} })),
            ("ec2:TerminateInstances", json!({ "InstanceIds": [name, other], "DryRun": self.one_in(2) })),
            ("lambda:CreateFunction", json!({ "FunctionName": name, "Role": role })),
            ("countersign:SignEksToken", json!({ "ClusterName": name })),
            ("countersign:SignDownloadUrl", json!({ "Bucket": name, "Key": other })),
            ("countersign:SignUploadUrl", json!({ "Bucket": name, "Key": other })),
            ("s3:GetObject", json!({ "Bucket": name, "Key": other })),
            ("s3:CopyObject", json!({ "Bucket": name, "Key": "k", "CopySource": format!("{other}/l") })),
            (
                "s3:DeleteObjects",
                json!({ "Bucket": name, "Delete": { "Objects": [{ "Key": "k" }, { "Key": other }] } }),
            ),
            ("iam:CreateAccessKey", json!({ "UserName": name })),
            ("secretsmanager:GetSecretValue", json!({ "SecretId": name })),
            ("cloudformation:UpdateStack", json!({ "StackName": name })),
        ];
        let (id, params) = self.pick(&calls);
        let op = catalog::operation(id).unwrap();
        let mut call = samples::call(op, params.as_object().unwrap().clone());
        call.region = self.pick(&["us-east-1", "eu-west-1"]).into();
        let (mut facts, mut classes) = (recipes::targets(&call, ACCOUNT), op.classes(&call.params));
        if stacks::inspects(op) {
            let mut change = Change::new(self.pick(&[Effect::Add, Effect::Delete]), "Jobs", "AWS::SQS::Queue");
            change.particulars.physical_id = queue;
            facts.targets.extend(implied::resources_of(&change, &call.region, ACCOUNT));
            let unlisted = self.pick(&[None, None, None, Some(Unlisted::Failed), Some(Unlisted::Unknowable)]);
            let inspection = Inspection { changes: vec![change], unlisted, ..Inspection::default() };
            (classes, facts.inspection) = (stacks::classes(&inspection, classes), Some(inspection));
        }
        if late_classes(op).reads_secret && self.one_in(3) {
            classes = classes.with(Class::ReadSecret);
        }
        if late_classes(op).dry_run.is_some_and(|test| test.holds(&call.params)) {
            classes = vec![Class::Read].into();
        }
        for target in &mut facts.targets {
            target.production = self.one_in(10);
            target.fact = self.fact(classes.is_change());
            target.created = self.one_in(3).then(|| Creation { by: "ci".into(), ..Creation::default() }.into());
            target.arn = if self.one_in(10) { String::new() } else { target.arn.clone() };
        }
        let cost = self.one_in(4).then(|| Estimate { lines: vec![(String::new(), 9900)], ..Estimate::default() });
        let (guessed, prepares) = (facts.guessed || self.one_in(20), self.one_in(4).then_some(Preparation::Asset));
        let reversal = self.one_in(2).then(|| Reversal { unread: self.one_in(8), ..Reversal::WHOLE });
        let facts = Facts { has_creators: true, guessed, cost, prepares, reversal, ..facts };
        Asked { agent: self.pick(&["ci", "other"]), call, classes, facts: Some(facts), history: None }
    }
}

#[derive(Clone)]
struct Draft {
    head: &'static str,
    agent: &'static str,
    action: &'static str,
    clauses: Vec<String>,
}

fn text(base: &str, drafts: &[Draft]) -> String {
    let rule = |(at, Draft { head, agent, action, clauses }): (usize, &Draft)| {
        let clauses: String = clauses.iter().map(|clause| format!(" when {{ {clause} }}")).collect();
        format!("@id(\"r{at}\") {head} (principal {agent}, action {action}, resource){clauses};")
    };
    Vec::from_iter([base, NOTED, CAPPED].map(str::to_owned).into_iter().chain(drafts.iter().enumerate().map(rule)))
        .join("\n")
}

/// A set of rules, with what it would have stored of the calls released so far.
struct Gateway<'a> {
    rules: &'a RuleSet,
    charges: HashMap<String, Charges>,
    last: BTreeMap<String, Timestamp>,
}

impl Gateway<'_> {
    fn decide(&self, question: &Question, now: Timestamp) -> (Arc<Decision>, bool) {
        let history = History { now, last: self.last.clone() };
        let question = Question { history: Some(&history), ..*question };
        let decision = self.rules.decide(&question);
        let spent =
            decision.budgets.iter().map(|it| self.charges.get(&it.rule).map_or(0, |all| all.spent(it.window, now)));
        let spent = Vec::from_iter(spent);
        let slice = self.rules.slice(question.agent, question.call, question.classes);
        let doubts_a_permit = [&decision.findings[..], &[]].into_iter().any(|findings| {
            let evaluations = evaluations::of(&slice, &question, findings, Completeness::Clear);
            let mut matches = evaluations.iter().flat_map(|evaluation| evaluation.matches.iter());
            matches.any(|(rule, truth)| !rule.restricts() && matches!(truth, Truth::Unknown(_)))
        });
        let reaches = slice.reach.iter().flat_map(|reach| &reach.rules).any(|rule| rule.kind == RuleKind::Otherwise);
        let doubts_an_effect =
            reaches && ["could not look up", "not been read"].iter().any(|it| decision.reason.contains(it));
        (decision.after_spending(&spent), doubts_a_permit || doubts_an_effect)
    }

    fn release(&mut self, decision: &Decision, now: Timestamp) {
        for budget in &decision.budgets {
            self.charges.entry(budget.rule.clone()).or_default().add(budget.count, budget.window, now);
        }
        self.last.extend(decision.remember_released.iter().map(|key| (key.clone(), now)));
    }
}

/// The first of some random calls that the new rules let through more easily.
fn easier_call(old: &RuleSet, new: &RuleSet, dice: &mut Dice) -> Option<String> {
    let [mut old, mut new] = [old, new].map(|rules| Gateway { rules, charges: HashMap::new(), last: BTreeMap::new() });
    let mut now = Timestamp::UNIX_EPOCH;
    (0..CALLS).find_map(|_| {
        let asked = dice.call();
        let question =
            Question { account_name: dice.pick(&["", "dev"]), production: dice.one_in(10), ..asked.question() };
        now += SignedDuration::from_mins(dice.pick(&[1, 5, 20]));
        let ((before, doubts_a_permit), (after, _)) = (old.decide(&question, now), new.decide(&question, now));
        let is_excused = |demand: &Demand| match demand {
            Demand::NoGrant => doubts_a_permit,
            Demand::Unaccepted(risk) => doubts_a_permit && risk.name() == "unchecked-target",
            _ => false,
        };
        let dropped = Demand::dropped(&before, &after).into_iter().find(|demand| !is_excused(demand));
        if after.verdict != Verdict::Deny {
            old.release(&before, now);
            new.release(&after, now);
        }
        dropped.map(|demand| format!("{demand:?}\n{question:?}\n{before:?}\n{after:?}"))
    })
}

async fn proofs_hold_and_examples_are_real(seeds: std::ops::Range<u64>) {
    let (mut solver, mut counts) = (solver().await, HashMap::new());
    for seed in seeds {
        let mut dice = Dice(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let (base, mut drafts) = (dice.pick(&BASES), Vec::from_iter((0..2 + dice.below(3)).map(|_| dice.draft())));
        let before = text(base, &drafts);
        (0..=dice.below(2)).for_each(|_| dice.edit(&mut drafts));
        let after = text(base, &drafts);
        let sets = [&before, &after].map(|text| (text, crate::rules::tests::rules(&[text])));
        for [(old_text, old), (new_text, new)] in [[&sets[0], &sets[1]], [&sets[1], &sets[0]]] {
            let comparison = compared(old, new, &mut solver).await;
            let conclusion = comparison.conclusion();
            let easier = if conclusion == Conclusion::Easier { None } else { easier_call(old, new, &mut dice) };
            let story =
                format!("seed {seed}\n{old_text}\n\n{new_text}\n\n{comparison}\n{}", easier.as_deref().unwrap_or(""));
            assert!(conclusion != Conclusion::Proved || easier.is_none(), "{story}");
            if conclusion == Conclusion::Undecided {
                eprintln!("{story}\n");
            }
            *counts.entry(format!("{conclusion:?}")).or_insert(0) += 1;
        }
    }
    eprintln!("{counts:?}");
    let count = |name: &str| counts.get(name).copied().unwrap_or(0);
    assert!(count("Proved").min(count("Easier")) > 2 * count("Undecided"), "{counts:?}");
}

#[tokio::test]
async fn no_proof_is_contradicted_and_every_example_is_real() {
    let seeds = std::env::var("PROOF_SEEDS").unwrap_or_else(|_| "0..12".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    proofs_hold_and_examples_are_real(first.parse().unwrap()..end.parse().unwrap()).await;
}

#[test]
fn the_sampled_calls_can_contradict_a_proof() {
    let rules = |head, clause: &str| {
        let draft = Draft { head, agent: "", action: SEND, clauses: vec![clause.to_owned()] };
        crate::rules::tests::rules(&[&text(BASES[0], &[draft])])
    };
    for (strict, loose) in [
        (rules("forbid", TESTS_OF_SEND[0]), rules("forbid", TESTS_OF_SEND[1])),
        (rules(HEADS[10], "true"), rules(HEADS[9], "true")),
        (rules(HEADS[17], "true"), rules(HEADS[15], "true")),
    ] {
        assert!(easier_call(&strict, &loose, &mut Dice(1)).is_some());
        assert_eq!(easier_call(&loose, &strict, &mut Dice(1)), None);
    }
}
