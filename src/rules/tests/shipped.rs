//! The rule sets in `rules/`, and the commands that owners check theirs with.

use std::fs;
use std::path::Path;

use super::*;
use crate::rules::offline::examples::TestReport;

#[test]
fn every_shipped_set_passes_its_examples() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("rules");
    let folders = fs::read_dir(&root).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    let folders: Vec<_> = folders.chain([root]).collect();
    assert_eq!(folders.len(), 5);
    for folder in folders {
        let rules = RuleSet::load(&folder).unwrap_or_else(|error| panic!("{error}"));
        let report = run_tests(&rules, &folder).unwrap_or_else(|error| panic!("{error}"));
        assert!(report.passed(), "{}:\n{report}", folder.display());
    }
}

#[test]
fn the_manuals_examples_load() {
    let blocks = include_str!("../../../docs/reference/rules.md").split("```cedar").skip(1);
    assert_eq!(rules(&Vec::from_iter(blocks.map(|block| block.split("```").next().unwrap()))).len(), 8);
}

fn run(text: &str) -> Result<TestReport, LoadError> {
    run_under(&[READ, ASK], text)
}

fn run_under(written: &[&str], text: &str) -> Result<TestReport, LoadError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    run_tests(&rules(written), file.path())
}

#[test]
fn an_example_that_is_wrong_or_misspelt_fails_and_says_why() {
    let case = "[[case]]\nname = 'a'\ncall = 'ec2:StopInstances'\nexpect = 'hold'\nparams.InstanceIds = ['i-1']\n";
    assert_eq!(run(case).unwrap().to_string(), "ok    a\n1 passed, 0 failed");
    assert!(run(&format!("\u{feff}\r\n{}", case.replace('\n', "\r\n"))).unwrap().passed());
    for (text, expected) in [
        (case.replace("hold", "permit"), "expected permit, got hold. Ask (rule `ask`)."),
        (case.replace("StopInstances", "Stop"), "unknown operation"),
        (case.replace("InstanceIds", "InstanceId"), "no parameter \"InstanceId\""),
        (case.replace("['i-1']", "'i-1'"), "wrong type"),
        (
            case.replace("StopInstances", "RunInstances").replace("InstanceIds = ['i-1']", "MinCount = 1.5"),
            "wrong type",
        ),
        (format!("{case}rule = 'read'"), "expected the rule \"read\""),
        (format!("{case}findings = ['passes-role']"), "expected findings"),
        (format!("{case}tags-of.i-2.env = 'dev'"), "not among the call's targets"),
        (format!("{case}used.other = 1"), "no rule has the id"),
    ] {
        let report = run(&text).unwrap();
        assert!(!report.passed() && report.to_string().contains(expected), "{report}");
    }
    assert!(run("").unwrap_err().to_string().contains("no [[case]]"));
    assert!(run(&format!("{case}tag = 1")).unwrap_err().to_string().contains("line 6"));
}

#[test]
fn a_budget_that_holds_the_delete_of_an_unchecked_target_needs_its_name_typed() {
    let accepting = r#"@id("p") @accept("unchecked-target") permit (principal, action, resource);"#;
    let budget = r#"@id("h") @hold("") @after("0/1h") permit (principal, action in Action::"destroy", resource);"#;
    let case = "[[case]]\nname = 'a'\ncall = 'ec2:TerminateInstances'\nparams.InstanceIds = ['i-1']\nexpect = 'hold'\n";
    for (lookup, is_typed) in [("unchecked", true), ("found", false)] {
        let text = format!("{case}lookup = '{lookup}'\ndemands = ['typed-name']");
        let report = run_under(&[accepting, budget], &text).unwrap();
        assert_eq!(report.passed(), is_typed, "{report}");
    }
}

#[test]
fn plain_english_keeps_the_logic() {
    let scope = r#"(principal == Agent::"ci", action == Action::"ec2:RunInstances", resource)"#;
    for (clauses, expected) in [
        (r#"when { resource.hasTag("env") && resource.getTag("env") == "dev" }"#, r#"the target's tag "env" is "dev""#),
        (
            r#"unless { resource.hasTag("env") && resource.getTag("env") == "dev" }"#,
            r#"the target's tag "env" is not set or the target's tag "env" is not "dev""#,
        ),
        (
            r#"when { context.params.MaxCount > 2 || resource.name like "a*" }
               unless { ["a", "b"].contains(context.region) }"#,
            r#"(the parameter MaxCount is over 2 or the target's name is like "a*") and the region is not one of ["a", "b"]"#,
        ),
        ("unless { context.params.MaxCount + 1 > 2 }", "`(context.params.MaxCount + 1) > 2` is false"),
    ] {
        let english = rules(&[&format!("@id(\"r\") @after(\"5/1h\") forbid {scope} {clauses};")]).explain();
        let lines: Vec<_> = english.lines().take(3).collect();
        let sentence = format!("  Denies ec2:RunInstances by the agent \"ci\", when {expected}.");
        assert_eq!(lines, ["r", &sentence, "  Only past 5 matching targets in 1h."]);
    }
}
