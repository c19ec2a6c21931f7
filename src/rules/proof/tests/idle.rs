//! What `rules check` says of rules that do nothing.

use super::edits::written;
use super::*;
use crate::rules::tests::rules;

#[tokio::test]
async fn only_rules_that_do_nothing_are_named() {
    let never = "The rule `r` can never match.";
    let covered = |by: &str| format!("The rule `r` is wholly covered: {by} forbids every call that it matches.");
    let region = |word: &str| format!(r#"{word} {{ context.region == "eu-west-1" }}"#);
    let mut solver = solver().await;
    for (short, expected) in [
        ("forbid write | when { context.cost > 50 && context.cost < 20 }", never),
        (r#"permit write | when { resource.name like "a*" && resource.name == "b" }"#, never),
        (r#"permit sqs:SendMessage | when { action in Action::"destroy" }"#, never),
        (r#"permit sqs:ListQueues | when { context.findings.contains("public-access") }"#, never),
        (r#"forbid sqs:SendMessage | when { context.findings.contains("uninspected") }"#, ""),
        (r#"permit s3:GetObject | when { action in Action::"read-secret" }"#, ""),
        ("permit sqs:DeleteQueue; forbid destroy; forbid execute", &covered("`rr`")),
        ("@hold(\"\") permit s3:CopyObject; forbid s3:CopyObject", &covered("`rr`")),
        ("@hold(\"\") permit destroy; forbid change", &covered("`rr`")),
        // It still holds `s3:RenameObject`.
        ("@hold(\"\") permit s3:DeleteObject; forbid destroy", ""),
        ("permit write | when { resource.protected }", &covered("`countersign=protect`")),
        (
            &format!("permit write; forbid write | {}; forbid write | {}", region("when"), region("unless")),
            &covered("`rr` or `rrr`"),
        ),
        (&format!("permit write; forbid write | {}", region("when")), ""),
        ("permit write; @shadow forbid write", ""),
        ("permit write; @after(\"5/1h\") forbid write", ""),
        ("permit sqs:*; forbid change", ""),
        ("permit write; permit write", ""),
    ] {
        assert_eq!(
            idle_rules(&rules(&[&written(short)]), late_classes, &mut solver).await.concat(),
            expected,
            "{short}"
        );
    }
}
