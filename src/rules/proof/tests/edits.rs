//! One edit of each kind, in both directions.

use super::*;
use crate::rules::tests::{ALL, ASK, READ, rules};

/// `@id("r") NOTES EFFECT (principal, action in ACTIONS, resource) CLAUSES;` from `NOTES EFFECT ACTIONS... | CLAUSES`.
/// Several are split by `;`, and are `r`, `rr` and so on unless they have an id.
pub fn written(short: &str) -> String {
    let rule = |(at, short): (usize, &str)| {
        let (head, clauses) = short.split_once(" | ").unwrap_or((short, ""));
        let effect = if head.contains("forbid") { "forbid" } else { "permit" };
        let (notes, actions) = head.split_once(effect).unwrap();
        let actions = Vec::from_iter(actions.split_whitespace().map(|name| format!("Action::{name:?}"))).join(", ");
        let id = if notes.contains("@id") { String::new() } else { format!("@id({:?})", "r".repeat(at + 1)) };
        format!("{id} {notes} {effect} (principal, action in [{actions}], resource) {clauses};")
    };
    short.split(';').filter(|it| !it.trim().is_empty()).enumerate().map(rule).collect()
}

/// Beside `base`, `strict` is proved against `loose`, and the other way round has an example that says `shown`.
async fn loosens(base: &[&str], edits: &[(&str, &str, &str)]) {
    let mut solver = solver().await;
    for (strict, loose, shown) in edits {
        let [strict_rules, loose_rules] = [strict, loose].map(|short| rules(&[&base.concat(), &written(short)]));
        let tightened = compared(&loose_rules, &strict_rules, &mut solver).await;
        assert_eq!(tightened.conclusion(), Conclusion::Proved, "{loose} to {strict}\n{tightened}");
        let loosened = compared(&strict_rules, &loose_rules, &mut solver).await;
        assert_eq!(loosened.conclusion(), Conclusion::Easier, "{strict} to {loose}\n{loosened}");
        assert!(loosened.to_string().contains(shown), "{strict} to {loose}: no {shown}\n{loosened}");
    }
}

async fn concludes(base: &[&str], conclusion: Conclusion, edits: &[(&str, &str, &str)]) {
    let mut solver = solver().await;
    for (old, new, shown) in edits {
        let [old_rules, new_rules] = [old, new].map(|short| rules(&[&base.concat(), &written(short)]));
        let comparison = compared(&old_rules, &new_rules, &mut solver).await;
        assert_eq!(comparison.conclusion(), conclusion, "{old} to {new}\n{comparison}");
        assert!(comparison.to_string().contains(shown), "{old} to {new}: no {shown}\n{comparison}");
    }
}

#[tokio::test]
async fn verdicts_and_annotations_are_ordered() {
    let edits = [
        ("forbid destroy", "@hold(\"\") permit destroy", "expect = \"deny\""),
        ("", "permit sqs:SendMessage", "expect = \"hold\""),
        ("@hold(\"\") permit destroy", "", "no-grant"),
        ("@hold(\"\") @confirm permit destroy", "@hold(\"\") permit destroy", "typed-name"),
        ("@hold(\"\") @approvers(\"3\") permit write", "@hold(\"\") @approvers(\"2\") permit write", "3-approvers"),
        ("@hold(\"\") @otherwise @confirm permit write", "", "typed-name"),
        ("forbid write", "@shadow forbid write", "deny it by `r`"),
        ("@shadow permit write", "permit write", "permit it by `r`"),
        ("permit read", "@unscreen permit read", "screening"),
        ("permit execute", "@accept(\"passes-role\") permit execute write", "sqs:SendMessage"),
        ("permit change", "@accept(\"passes-role\") permit change", "role/app"),
        ("permit change", "@accept(\"public-access\") permit change", "`public-access`, which is accepted"),
        ("@hold(\"\") permit change", "@hold(\"\") @accept(\"admin-access\") permit change", "unaccepted-admin-access"),
        ("", "@hold(\"\") @otherwise @accept(\"mints-credentials\") permit credentials", "mints-credentials"),
        ("permit change", "@accept(\"unchecked-target\") permit change", "lookup = \"unchecked\""),
    ];
    loosens(&[READ, ASK], &edits).await;
}

#[tokio::test]
async fn conditions_are_compared_by_what_they_mean() {
    let when = |head: &str, test: &str| format!("{head} | when {{ {test} }}");
    let send = "permit sqs:SendMessage";
    let delay =
        |test: &str| when(send, &format!("context.params has DelaySeconds && context.params.DelaySeconds {test}"));
    let among = |ranges: &str| {
        let list = "context.params.AttributeNames";
        when(
            "permit sqs:ReceiveMessage",
            &format!("context.params has AttributeNames && [{ranges}].containsAll({list})"),
        )
    };
    let dev = r#"resource.hasTag("env") && resource.getTag("env") == "dev""#;
    let edits = [
        (delay("<= 5"), delay("<= 6"), "DelaySeconds = 6"),
        (delay("+ 1 < 5"), delay("< 4 + 1"), "DelaySeconds = 4"),
        (among(r#""a""#), among(r#""a", "b""#), r#""b""#),
        (when(send, r#"resource.name like "dev-a*""#), when(send, r#"resource.name like "dev-*""#), "/dev-example"),
        (when(send, "false"), when(send, r#"resource.arn like "arn:aws:sqs:*:*:dev-*""#), "/dev-example"),
        (
            when("permit s3:PutObject", "false"),
            when("permit s3:PutObject", r#"resource.name like "logs/*""#),
            "\"logs\"",
        ),
        (when(send, dev), when(send, r#"resource.hasTag("env")"#), "tagged env="),
        (when(send, r#"principal == Agent::"ci""#), when(send, r#"["ci", "qa"].contains(principal.name)"#), "\"qa\""),
        (
            when(send, r#"context.accountName == "dev""#),
            when(send, r#"context.accountName like "dev*""#),
            "account-name",
        ),
        (when(send, r#"context.region == "eu-west-1""#), send.to_owned(), "sqs:SendMessage"),
        (
            when(send, "resource.createdBy == principal.name"),
            when(send, r#"resource.createdBy != "x" || true"#),
            "jobs",
        ),
        (when("permit sqs:CreateQueue", "false"), when("permit sqs:CreateQueue", "resource.new"), "absent"),
        (when("forbid change", "context.cost > 50"), when("forbid change", "context.cost > 60"), "a month"),
        (
            when("forbid write", "resource.production"),
            when("forbid write", "resource.production && false"),
            "production",
        ),
        (when("forbid change", "!context.findings.isEmpty()"), String::new(), "It has the finding"),
        (
            when("forbid change", r#"context.deletes.contains("AWS::S3::Bucket")"#),
            String::new(),
            "deleting AWS::S3::Bucket",
        ),
        (String::new(), when("permit write", r#"resource.type == "sqs:queue""#), "sqs:queue"),
    ];
    loosens(&[READ, ASK], &edits.each_ref().map(|(strict, loose, shown)| (&**strict, &**loose, *shown))).await;
}

#[tokio::test]
async fn budgets_are_compared_after_the_same_calls() {
    let budget = |after: &str, actions: &str| format!("@hold(\"\") @after({after:?}) permit {actions}");
    let (one, both) = ("sqs:DeleteQueue", "sqs:DeleteQueue sns:DeleteTopic");
    let split = budget("5/1h", one) + ";" + &budget("5/1h", "sns:DeleteTopic");
    let edits = [
        (&*budget("5/1h", both), &*split, "after 5 targets of s"),
        (&budget("5/1h", one), &(r#"@id("renamed") "#.to_owned() + &budget("5/1h", one)), "before the new rules were"),
        ("@after(\"4/1h\") forbid destroy", "@after(\"1/15m\") forbid destroy", "used-ago = \"15m\""),
    ];
    concludes(&[ALL], Conclusion::Easier, &edits).await;
    let edits = [
        (budget("5/1h", one), budget("6/1h", one), "used = { r = 5 }"),
        (budget("5/1h", one), budget("5/30m", one), "used-ago = \"30m\""),
        (budget("5/1h", one), String::new(), "\"r?\" = 5"),
        (
            budget("5/1h", "destroy"),
            budget("5/1h", "destroy") + r#" | when { context.region == "eu-west-1" }"#,
            "after 5",
        ),
        (format!("@after(\"5/1h\") forbid {one}"), budget("5/1h", one), "expect = \"deny\""),
        ("@hold(\"\") permit destroy".to_owned(), budget("1/1h", "destroy"), "expect = \"hold\""),
    ];
    loosens(&[ALL], &edits.each_ref().map(|(strict, loose, shown)| (&**strict, &**loose, *shown))).await;
}

#[tokio::test]
async fn what_only_the_gateway_does_with_a_rule_counts() {
    let spare = r#"forbid sqs:SendMessage | when { action in Action::"sqs:*" }"#;
    let (late, lacks) = (r#"context.params.MessageBody == "x""#, r#"context.region == "eu-west-1""#);
    let in_order = |one, other| format!("forbid sqs:SendMessage | when {{ {one} && {other} }}");
    let edits = [
        // Effects, sources and secret files.
        (spare, r#"forbid write | when { context.region like "*" && false }"#, "sqs:SendMessage"),
        ("forbid sqs:DeleteMessage", "forbid sqs:DeleteMessage | when { false }", "sqs:DeleteMessageBatch"),
        (
            "forbid sqs:SendMessage | when { context.params has DelaySeconds && context.params.DelaySeconds > 60 }",
            "",
            "with Entries [{",
        ),
        (r#"forbid read-data | when { resource.hasTag("a") && !resource.hasTag("a") }"#, "", "`r` may forbid it"),
        (
            "forbid sqs:CreateQueue",
            r#"forbid write | unless { action in Action::"cloudformation:*" || action in Action::"cloudcontrol:*" }"#,
            "adding AWS::SQS::Queue",
        ),
        ("forbid read-data", "forbid s3:GetObject", "The old rules deny it by `r`"),
        ("forbid read-secret", r#"forbid read-secret | unless { action == Action::"s3:GetObject" }"#, "found to be"),
        // A dry run, a parameter of an operation that no rule names, and the secrets in the answer to a change.
        ("forbid ec2:TerminateInstances", "forbid destroy", "DryRun = true"),
        (
            "forbid write sqs:SendMessage | when { context.params has QueueUrl }",
            "forbid sqs:SendMessage | when { context.params has QueueUrl }",
            "QueueUrl = ",
        ),
        (
            "forbid read-secret",
            r#"forbid read-secret | unless { action == Action::"lambda:UpdateFunctionConfiguration" }"#,
            "reads-back = true",
        ),
        // An error, a failed lookup, and a tag that is no longer read.
        (&in_order(late, lacks), &in_order(lacks, late), "without MessageBody"),
        ("forbid read", r#"forbid read | when { resource.hasTag("a") || !resource.hasTag("a") }"#, "lookup = "),
        (r#"forbid destroy | when { resource.hasTag("team") }"#, "forbid destroy", "changes-rule-tag"),
    ];
    concludes(&[ALL], Conclusion::Easier, &edits).await;
}

#[tokio::test]
async fn the_same_in_other_words_is_proved() {
    let tagged = |head: &str, value: &str| {
        format!(r#"{head} | when {{ resource.hasTag("Stage") && resource.getTag("Stage") == "{value}" }}"#)
    };
    let either = r#"resource.name like "a*" || context.region == "eu-west-1""#;
    let edits = [
        ("forbid change", "forbid write destroy permissions execute credentials", ""),
        ("permit write", "permit sqs:SendMessage", ""),
        ("forbid s3:CopyObject", "forbid change", ""),
        ("", "forbid write; permit write", ""),
        (&format!("forbid write | when {{ {either} }}"), &format!("forbid write | unless {{ !({either}) }}"), ""),
        (
            &tagged("forbid write", "prod"),
            &(tagged("forbid write", "x") + "; forbid write | when { resource.production }"),
            "",
        ),
        (r#"permit write | when { resource.name like "a*" }"#, "", ""),
        (r#"@id("one") forbid destroy"#, r#"@id("other") forbid destroy"#, ""),
    ];
    concludes(&[READ, ASK], Conclusion::Proved, &edits).await;
}

#[tokio::test]
async fn what_cannot_be_decided_names_its_rule() {
    let noted = |actions: &str| {
        format!(r#"@id("n") @remember("released") permit {actions}; permit destroy | when {{ principal.since has n }}"#)
    };
    let computed = "permit sqs:SendMessage | when { resource.hasTag(context.region) }";
    let edits = [
        (&*noted("write"), &*noted("change"), "because of `rr`: the @remember rule `n`"),
        ("", "forbid change | when { context.cost > 500 }", "the grants `own` and `build`"),
        (&format!("@shadow {computed}"), computed, "`r` has a test that the solver is not given"),
    ];
    concludes(&[READ, ASK], Conclusion::Undecided, &edits).await;
    concludes(&[READ, ASK], Conclusion::Proved, &[(computed, &format!("{computed}; forbid sqs:DeleteQueue"), "")])
        .await;
}

#[tokio::test]
async fn a_rule_for_one_agent_is_not_taken_for_all() {
    let forbid = |who: &str| format!(r#"@id("f") forbid (principal {who}, action in Action::"destroy", resource);"#);
    let (all, one) = (forbid(""), forbid(r#"== Agent::"ci""#));
    let (all, one, mut solver) = (rules(&[ALL, &all]), rules(&[ALL, &one]), solver().await);
    assert_eq!(compared(&one, &all, &mut solver).await.conclusion(), Conclusion::Proved);
    assert_eq!(compared(&all, &one, &mut solver).await.conclusion(), Conclusion::Easier);
    let of_ci = compared(&one, &rules(&[ALL]), &mut solver).await.to_string();
    assert!(of_ci.contains("agent = \"ci\""), "{of_ci}");
}

#[tokio::test]
async fn a_renamed_history_starts_empty() {
    let noted = |id: &str| {
        format!(
            r#"@id("{id}") @remember("released") permit read-secret; forbid write | when {{ principal.since has {id} }}"#
        )
    };
    concludes(&[ALL], Conclusion::Easier, &[(&noted("one"), &noted("other"), "after `one`")]).await;
}

#[tokio::test]
async fn accounts_and_tokens_are_modelled() {
    let accepting = |actions: &str| format!(r#"@accept("mints-credentials") permit {actions}"#);
    let unless_named = r#"forbid write | when { resource.production && resource.name != "" }"#;
    let in_production = "forbid sns:SetSMSAttributes | when { resource.production }";
    let edits = [
        (&*format!("{in_production}; {unless_named}"), unless_named, "production = true"),
        ("permit eks:*", &accepting("eks:*"), "countersign:SignEksToken"),
    ];
    concludes(&[READ, ASK], Conclusion::Easier, &edits).await;
    let without = accepting("countersign:SignUploadUrl");
    let with = format!("{without}; forbid s3:PutObject");
    let in_s3 = format!("{without}; forbid write | unless {{ action in Action::\"countersign:*\" }}");
    concludes(&[READ, ASK], Conclusion::Easier, &[(&with, &in_s3, "countersign:SignUploadUrl")]).await;
}

#[tokio::test]
async fn text_in_a_rule_stays_text_for_the_solver() {
    let forbid = |text: &str| format!(r#"forbid sqs:SendMessage | when {{ context.params.MessageBody == "{text}" }}"#);
    let tagged = |key: &str| format!(r#"forbid read | when {{ resource.hasTag("{key}") }}"#);
    let edits = [
        (forbid(r"\\u{41}"), forbid("A")),
        (forbid("A"), forbid(r"\\u0041")),
        (forbid(r#"\")) (assert false) ("#), forbid("é")),
        (forbid("é"), forbid("e")),
        (tagged(r"a\n(assert false)"), tagged("a")),
    ];
    concludes(&[ALL], Conclusion::Easier, &edits.each_ref().map(|(old, new)| (&**old, &**new, ""))).await;
}
