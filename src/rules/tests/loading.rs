use std::fs;

use super::*;
use crate::rules::load::DEFAULT_RULES;
use crate::value::json;

const EXAMPLES: &str = r#"
@id("read-freely")
permit (principal, action in [Action::"read", Action::"read-data"], resource);

@id("billing-is-off-limits")
forbid (principal, action in Action::"change", resource)
when { resource.hasTag("team") && resource.getTag("team") == "billing" };

@id("dev-is-routine")
permit (principal == Agent::"builder", action in Action::"write", resource)
when { resource.hasTag("env") && resource.getTag("env") == "dev" };

@id("one-small-instance")
permit (principal, action == Action::"ec2:RunInstances", resource)
when { context.params has InstanceType && context.params.InstanceType == "t3.micro" && context.params.MaxCount == 1 };

@id("ask-first") @hold("Changes need a person") @otherwise
permit (principal, action in Action::"change", resource);

@id("five-terminations-an-hour") @after("5/1h")
forbid (principal, action == Action::"ec2:TerminateInstances", resource);
"#;

fn error(text: &str) -> String {
    RuleSet::parse("test.cedar", text).map(drop).expect_err(text).to_string()
}

#[test]
fn a_typical_file_loads_and_decides() {
    let rules = rules(&[EXAMPLES]);
    assert_eq!(rules.len(), 6);
    let launch = |kind: &str| ask("ec2:RunInstances", &[Class::Write], json!({"InstanceType": kind, "MaxCount": 1}));
    assert_eq!(launch("t3.micro").decide(&rules).rules, ["one-small-instance"]);
    assert_eq!(launch("t3.micro").verdict(&rules), Verdict::Permit);
    assert_eq!(launch("p5.48xlarge").decide(&rules).reason, "Changes need a person (rule `ask-first`).");
    assert_eq!(launch("p5.48xlarge").verdict(&rules), Verdict::Hold);
}

#[test]
fn the_built_in_rules_pass_the_validation_that_start_up_skips() {
    assert_eq!(rules(&[DEFAULT_RULES]).digest(), RuleSet::built_in().unwrap().digest());
}

#[test]
fn only_a_change_of_meaning_changes_the_digest() {
    let digest = |text: &str| rules(&[text]).digest().to_owned();
    let windows = format!("\u{feff}// note\r\n\r\n{}", EXAMPLES.replace('\n', "\r\n"));
    assert_eq!(digest(&windows), digest(EXAMPLES));
    for (old, new) in [("5/1h", "6/1h"), ("billing\" }", "sales\" }"), (" @otherwise", ""), ("builder", "other")] {
        assert_ne!(digest(&EXAMPLES.replace(old, new)), digest(EXAMPLES), "{old}");
    }
}

#[test]
fn mistakes_in_annotations_and_scope_fail_the_load() {
    let any = "(principal, action, resource);";
    for (text, expected) in [
        (format!("permit {any}"), "needs an id"),
        (format!("@id(\"a\") permit {any} @id(\"a\") forbid {any}"), "already has the id `a`"),
        (format!("@id(\"countersign=protect\") permit {any}"), "already has the id"),
        (format!("@id(\"a\") @hodl(\"x\") permit {any}"), "unknown annotation @hodl"),
        (format!("@id(\"a\") @otherwise permit {any}"), "@otherwise has no meaning on a permit without @hold"),
        (format!("@id(\"a\") @confirm permit {any}"), "@confirm has no meaning"),
        (format!("@id(\"a\") @after(\"5/1h\") permit {any}"), "@after has no meaning"),
        (format!("@id(\"a\") @hold(\"x\") forbid {any}"), "@hold has no meaning on a forbid"),
        (format!("@id(\"a\") @shadow(\"false\") forbid {any}"), "@shadow takes no value"),
        (format!("@id(\"a\") @after(\"5\") forbid {any}"), "a count and a window"),
        (format!("@id(\"a\") @after(\"5/0s\") forbid {any}"), "a count and a window"),
        (format!("@id(\"a\") @hold @approvers(\"0\") permit {any}"), "a number of people"),
        (format!("@id(\"a\") @accept(\"passes-roles\") permit {any}"), "unknown finding `passes-roles`"),
        (format!("@id(\"a\") @remember(\"always\") permit {any}"), "\"released\" or \"succeeded\""),
        ("@id(\"a\") permit (principal == ?principal, action, resource);".into(), "templates"),
        ("@id(\"a\") permit (principal == User::\"x\", action, resource);".into(), "a principal is an agent"),
        ("@id(\"a\") permit (principal, action, resource == Resource::\"x\");".into(), "`resource.arn`"),
    ] {
        assert!(error(&text).contains(expected), "{text}: {}", error(&text));
    }
}

#[test]
fn a_forbid_that_could_never_match_fails_the_load() {
    let run = r#"action == Action::"ec2:RunInstances""#;
    for (scope, condition, expected) in [
        (r#"action == Action::"ec2:RunInstance""#, "true", "ec2 has no such operation"),
        (r#"action == Action::"ec2:runinstances""#, "true", "it is spelt `ec2:RunInstances`"),
        (r#"action == Action::"ec2:Delete*""#, "true", "the only wildcard is `ec2:*`"),
        (r#"action in Action::"ecc2:*""#, "true", "no service named `ecc2`"),
        (r#"action in Action::"delete""#, "true", "unknown action `delete`"),
        (r#"action == Action::"destroy""#, "true", "write `action in"),
        (r#"action == Action::"neptune:DeleteDBCluster""#, "true", "rds:DeleteDBCluster"),
        (r#"action in Action::"docdb:*""#, "true", "calls arrive as the second"),
        ("action in []", "true", "list of actions is empty"),
        ("action", r#"action == Action::"destroy""#, "write `action in"),
        ("action", r#"action in Action::"s3:Nope""#, "s3 has no such operation"),
        ("action", "context.params has Bucket", "must name its operations"),
        ("action", "context has regoin", "`context` has"),
        ("action", "resource has tags", "`resource` has"),
        ("action", r#"context.findings.contains("open")"#, "unknown finding `open`"),
        ("action", r#"principal.since has "x""#, "no @remember rule has the id `x`"),
        ("action", r#"resource.getTag("env") == "prod""#, "tag"),
        (run, "context.params has InstanceTyp", "has no parameter `InstanceTyp`"),
        (run, r#"context.params.InstanceType == "x""#, "optional attribute"),
        (run, r#"context.params.MaxCount == "1""#, "Long and String"),
        (run, "context.params has Placement && context.params.Placement == {}", "has members"),
    ] {
        let text = format!("@id(\"a\") forbid (principal, {scope}, resource) when {{ {condition} }};");
        assert!(error(&text).contains(expected), "{text}: {}", error(&text));
    }
}

#[test]
fn errors_name_the_file_and_line_of_every_bad_rule() {
    let text = EXAMPLES.replace("MaxCount == 1", "MaxCount == true").replace("@otherwise", "@otherwize");
    let places =
        |text: &str| Vec::from_iter(error(text).lines().map(|line| line.split(": ").next().unwrap().to_owned()));
    assert_eq!(places(&text), ["test.cedar:15", "test.cedar:17"]);
    assert_eq!(places(&text.replace('\n', "\r\n")), ["test.cedar:15", "test.cedar:17"]);
    assert_eq!(places(&EXAMPLES.replace("\"dev\" };", "\"dev\" ;")), ["test.cedar:11"]);
    assert!(error(&text).contains("`one-small-instance`"), "{}", error(&text));
}

#[test]
fn nesting_past_the_limit_is_refused() {
    let deep = format!("{}true{}", "(".repeat(5000), ")".repeat(5000));
    assert!(error(&format!("@id(\"a\") permit (principal, action, resource) when {{ {deep} }};")).contains("depth"));
}

#[test]
fn a_folder_is_its_cedar_files_and_must_hold_a_rule() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &[u8]| fs::write(folder.path().join(name), text).unwrap();
    let load = || RuleSet::load(folder.path()).map_err(|error| error.to_string());
    write("notes.txt", b"not rules");
    write(".#a.cedar", b"an editor's lock");
    assert!(load().unwrap_err().contains("no rules here"));
    write("a.cedar", READ.as_bytes());
    write("b.cedar", ASK.as_bytes());
    assert_eq!(load().unwrap().digest(), rules(&[READ, ASK]).digest());
    write("c.cedar", b"\xff\xfe");
    assert!(load().unwrap_err().contains("c.cedar: stream did not contain valid UTF-8"));
}
