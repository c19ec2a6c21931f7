use jiff::SignedDuration;

use super::Verdict::{Deny, Hold, Permit};
use super::*;
use crate::facts::Inspection;
use crate::facts::TagChange;
use crate::rules::decision::Shadowed;
use crate::value::json;

const BILLING: &str = r#"@id("billing") forbid (principal, action, resource)
    when { resource.hasTag("team") && resource.getTag("team") == "billing" };"#;
const DEV: &str = r#"@id("dev") permit (principal, action, resource)
    when { resource.hasTag("env") && resource.getTag("env") == "dev" };"#;
const NOT_PROD: &str = r#"@id("not-prod") permit (principal, action, resource) unless { resource.hasTag("prod") };"#;
const UNCHECKED: &str = r#"@id("any") @accept("unchecked-target") permit (principal, action, resource);"#;
const HOLD: &str = r#"@id("hold") @hold("Wait") permit (principal, action, resource);"#;
const FORBID: &str = r#"@id("forbid") forbid (principal, action, resource);"#;

fn describe() -> Asked {
    ask("ec2:DescribeInstances", &[Class::Read], json!({}))
}

fn failed() -> Fact {
    Fact::Failed("timed out".into())
}

#[test]
fn the_strongest_matching_rule_decides() {
    for (texts, verdict, deciding, grantable) in [
        (&[ASK, ALL, HOLD, FORBID][..], Deny, &["forbid"][..], false),
        (&[ASK, ALL, HOLD], Hold, &["hold"], false),
        (&[ASK, ALL], Permit, &["all"], false),
        (&[ASK], Hold, &["ask"], true),
        (&[READ], Deny, &[], false),
    ] {
        let decision = terminate([tagged(&[])]).decide(&rules(texts));
        assert_eq!((decision.verdict, decision.grantable), (verdict, grantable), "{texts:?}");
        assert_eq!(decision.rules, deciding);
    }
}

#[test]
fn every_class_and_every_target_must_be_allowed() {
    let write = rules(&[r#"@id("w") permit (principal, action in Action::"write", resource);"#]);
    assert_eq!(ask("ec2:RunInstances", &[Class::Write], json!({})).verdict(&write), Permit);
    assert_eq!(ask("ec2:RunInstances", &[Class::Write, Class::Execute], json!({})).verdict(&write), Deny);
    assert_eq!(ask("ec2:RunInstances", &[], json!({})).verdict(&rules(&[ALL])), Deny);

    let dev = || tagged(&[("env", "dev")]);
    let rules = rules(&[DEV]);
    assert_eq!(terminate([dev(), dev()]).verdict(&rules), Permit);
    assert_eq!(terminate([]).verdict(&rules), Deny);
    let mixed = terminate([dev(), Fact::Absent, dev()]).decide(&rules);
    assert_eq!(mixed.reason, "No rule permits it (class `destroy`, for ec2:instance \"i-2\").");
}

#[test]
fn a_rule_for_one_agent_is_not_kept_for_another() {
    let scoped = r#"@id("a") permit (principal == Agent::"builder", action, resource);"#;
    let tested = r#"@id("b") permit (principal, action, resource) when { principal.name like "ci-*" };"#;
    let rules = rules(&[scoped, tested]);
    for (agent, verdict) in [("builder", Permit), ("other", Deny), ("ci-1", Permit), ("other", Deny)] {
        assert_eq!(Asked { agent, ..describe() }.verdict(&rules), verdict, "{agent}");
    }
}

#[test]
fn protection_holds_whatever_the_rules_say() {
    let protected = || tagged(&[("countersign", "protect")]);
    let rules = rules(&[UNCHECKED]);
    assert_eq!(terminate([tagged(&[]), protected()]).decide(&rules).rules, ["countersign=protect"]);
    assert_eq!(terminate([protected()]).verdict(&rules), Deny);
    assert_eq!(terminate([Fact::Unchecked(Some(resource(&[("countersign", "protect")])))]).verdict(&rules), Deny);
    assert_eq!(describe().on("ec2:instance", "i-1", protected()).verdict(&rules), Permit);
    assert_eq!(terminate([]).from("ec2:snapshot", "snap-1", protected()).verdict(&rules), Permit);
}

#[test]
fn a_source_is_judged_as_a_read_and_does_not_stand_in_for_the_change() {
    let copy = |kind, fact| ask("ec2:CopySnapshot", &[Class::Write], json!({})).from(kind, "source", fact);
    let write = r#"@id("w") permit (principal, action in [Action::"write", Action::"read"], resource);"#;
    assert_eq!(copy("ec2:snapshot", tagged(&[])).verdict(&rules(&[READ])), Deny);
    assert_eq!(copy("ec2:snapshot", tagged(&[])).verdict(&rules(&[write])), Deny);
    assert_eq!(copy("ec2:subnet", tagged(&[])).verdict(&rules(&[write])), Permit);
    assert_eq!(copy("ec2:snapshot", tagged(&[])).verdict(&rules(&[write, READ])), Permit);
    assert_eq!(copy("ec2:snapshot", tagged(&[("team", "billing")])).verdict(&rules(&[ALL, BILLING])), Deny);
    assert_eq!(copy("ec2:snapshot", tagged(&[("env", "dev")])).verdict(&rules(&[DEV])), Deny);
}

#[test]
fn a_failed_lookup_never_permits_and_blocks_release_where_a_forbid_depends_on_it() {
    let read = || describe().on("ec2:instance", "i-1", failed());
    for (asked, texts, verdict, awaits) in [
        (terminate([failed()]), &[ALL][..], Hold, true),
        (terminate([Fact::NotRead]), &[UNCHECKED], Hold, true),
        (Asked { facts: None, ..terminate([]) }, &[UNCHECKED], Hold, true),
        (terminate([failed()]), &[READ], Deny, false),
        (read(), &[ALL, BILLING], Hold, true),
        (read(), &[NOT_PROD], Hold, false),
        (read(), &[NOT_PROD, ASK], Hold, false),
        (read(), &[NOT_PROD, ALL], Permit, false),
    ] {
        let decision = asked.decide(&rules(texts));
        assert_eq!(
            (decision.verdict, decision.awaits_facts, decision.grantable),
            (verdict, awaits, false),
            "{texts:?}"
        );
    }
}

#[test]
fn a_forbid_that_the_call_rules_out_needs_no_facts() {
    let elsewhere = r#"@id("f") forbid (principal, action, resource)
        when { resource.hasTag("x") && context.region == "eu-west-1" };"#;
    assert_eq!(describe().on("ec2:instance", "i-1", failed()).verdict(&rules(&[ALL, elsewhere])), Permit);
}

#[test]
fn guessed_facts_only_tighten() {
    let guess = |tags| terminate([Fact::Unchecked(Some(resource(tags)))]);
    assert_eq!(guess(&[("team", "billing")]).verdict(&rules(&[UNCHECKED, BILLING])), Deny);
    let accepting_dev = format!("@accept(\"unchecked-target\") {DEV}");
    assert_eq!(guess(&[("env", "dev")]).verdict(&rules(&[&accepting_dev])), Hold);
    assert_eq!(terminate([tagged(&[("env", "dev")])]).guessed().verdict(&rules(&[&accepting_dev])), Hold);

    for asked in [guess(&[("team", "web")]), terminate([Fact::Unchecked(None)]), terminate([]).guessed()] {
        let decision = asked.decide(&rules(&[ALL, BILLING]));
        assert_eq!((decision.verdict, decision.awaits_facts), (Hold, false));
        assert_eq!(decision.unchecked, ["billing", "countersign=protect"]);
        assert_eq!(asked.findings(&rules(&[ALL])), ["unchecked-target"]);
        assert_eq!(asked.verdict(&rules(&[UNCHECKED])), Permit);
        let refuse = r#"@id("f") forbid (principal, action, resource)
            when { context.findings.contains("unchecked-target") };"#;
        assert_eq!(asked.verdict(&rules(&[UNCHECKED, refuse])), Deny);
    }
}

#[test]
fn a_name_that_may_be_an_alias_does_not_permit_or_excuse() {
    let by_name = r#"@id("n") forbid (principal, action, resource) when { resource.name == "prod" };"#;
    let rules = rules(&[ALL, by_name]);
    assert_eq!(describe().on("kms:key", "alias/other", failed()).verdict(&rules), Hold);
    assert_eq!(describe().on("kms:key", "prod", failed()).verdict(&rules), Deny);
    assert_eq!(describe().on("s3:bucket", "other", Fact::NotRead).verdict(&rules), Permit);
    assert_eq!(describe().needs(&rules), Needs::Facts);
    assert_eq!(ask("s3:GetObject", &[Class::ReadData], json!({})).needs(&rules), Needs::Targets);
}

#[test]
fn a_rule_that_errors_bites_and_never_permits() {
    let overflow = "(principal, action, resource) when { 9223372036854775807 + 1 > 0 };";
    for (head, beside, verdict) in [
        ("forbid", ALL, Deny),
        ("@hold permit", ALL, Hold),
        ("permit", READ, Deny),
        ("permit", ASK, Hold),
        ("@hold @otherwise permit", READ, Deny),
    ] {
        let rules = rules(&[beside, &format!("@id(\"e\") {head} {overflow}")]);
        assert_eq!(terminate([]).verdict(&rules), verdict, "{head}");
    }
}

#[test]
fn facts_are_needed_only_where_they_could_matter() {
    assert_eq!(terminate([]).needs(&rules(&[ALL])), Needs::Facts);
    assert_eq!(describe().needs(&rules(&[READ, DEV, ASK])), Needs::Nothing);
    assert_eq!(describe().needs(&rules(&[DEV])), Needs::Facts);
    assert_eq!(describe().needs(&rules(&[READ, BILLING])), Needs::Facts);
    let changes_only = BILLING.replace("when {", "when { action in Action::\"change\" &&");
    assert_eq!(describe().needs(&rules(&[READ, &changes_only])), Needs::Nothing);
}

#[test]
fn a_read_under_the_default_rules_reuses_one_decision() {
    let rules = RuleSet::built_in().unwrap();
    let asked = Asked { facts: None, ..describe() };
    assert!(asked.decide(&rules).is_plain());
    assert!(Arc::ptr_eq(&asked.decide(&rules), &Asked { agent: "other", ..describe() }.decide(&rules)));
}

#[test]
fn a_finding_holds_unless_the_rule_that_permits_accepts_it() {
    let mut asked = terminate([tagged(&[("env", "dev")]), tagged(&[])]);
    asked.call.unknown.push("Novelty".into());
    let accepting = |rule: &str| format!("@accept(\"passes-role, unknown-member\") {rule}");
    let held = asked.decide(&rules(&[ASK]));
    assert_eq!((held.verdict, held.grantable), (Hold, false));
    assert_eq!(asked.verdict(&rules(&[ALL])), Hold);
    assert_eq!(asked.verdict(&rules(&[&accepting(ALL)])), Permit);
    assert_eq!(asked.verdict(&rules(&[ALL, &accepting(DEV)])), Hold);
    assert_eq!(asked.verdict(&rules(&[NOT_PROD, &accepting(ASK)])), Hold);
    assert!(asked.decide(&rules(&[&accepting(ASK)])).grantable);

    let mut read = describe();
    read.call.unknown.push("Novelty".into());
    assert_eq!(read.verdict(&rules(&[ALL])), Permit);
}

#[test]
fn changing_a_tag_that_a_rule_reads_is_a_finding() {
    let keys = |key: &str| TagChange::Keys([key.to_owned()].into());
    let computed = r#"@id("c") forbid (principal, action, resource) when { resource.hasTag(context.region) };"#;
    for (change, beside, verdict) in [
        (keys("Name"), BILLING, Permit),
        (keys("team"), BILLING, Hold),
        (keys("TEAM"), BILLING, Hold),
        (keys("team"), &format!("@shadow {BILLING}"), Permit),
        (keys("countersign"), READ, Hold),
        (keys("Name"), computed, Hold),
        (TagChange::All, READ, Hold),
    ] {
        let mut asked = terminate([tagged(&[])]);
        asked.facts.as_mut().unwrap().tag_change = change.clone();
        assert_eq!(asked.verdict(&rules(&[ALL, beside])), verdict, "{change:?}");
    }
}

#[test]
fn minting_credentials_is_denied_unless_accepted() {
    let mint = |operation| ask(operation, &[Class::Credentials, Class::Permissions], json!({}));
    let accepting = |rule: &str| format!("@accept(\"mints-credentials\") {rule}");
    for (text, verdict) in [(ALL, Deny), (HOLD, Deny), (&accepting(ALL), Permit), (&accepting(ASK), Hold)] {
        assert_eq!(mint("iam:CreateAccessKey").verdict(&rules(&[text])), verdict, "{text}");
    }
    assert_eq!(mint("sts:AssumeRole").verdict(&rules(&[ALL])), Permit);
    assert_eq!(mint("sts:AssumeRole").verdict(&RuleSet::built_in().unwrap()), Hold);
}

#[test]
fn a_hold_says_who_must_approve_and_what_they_type() {
    let rules = rules(&[ASK, &format!("@hold @confirm @approvers(\"2\") {DEV}")]);
    let decision = terminate([tagged(&[]), Fact::Unchecked(None), tagged(&[("env", "dev")])]).decide(&rules);
    assert_eq!((decision.confirm.as_deref(), decision.approvers), (Some("i-3"), 2));
    let decision = terminate([tagged(&[])]).decide(&rules);
    assert_eq!((decision.confirm.as_deref(), decision.approvers), (None, 1));
    let decision = terminate([Fact::Unchecked(None)]).decide(&rules);
    assert_eq!((decision.confirm.as_deref(), decision.approvers), (Some("i-1"), 2));
}

#[test]
fn an_answer_is_unscreened_only_if_every_target_is() {
    let rules = rules(&[READ, &format!("@unscreen {DEV}")]);
    let dev = describe().on("ec2:instance", "i-1", tagged(&[("env", "dev")]));
    assert_eq!(dev.needs(&rules), Needs::Facts);
    assert!(dev.decide(&rules).unscreen);
    for other in [dev.clone().on("ec2:instance", "i-2", tagged(&[])), dev.guessed(), describe()] {
        let decision = other.decide(&rules);
        assert_eq!((decision.verdict, decision.unscreen), (Permit, false));
    }
}

#[test]
fn a_shadow_rule_is_recorded_only_where_it_would_change_the_verdict() {
    let shadow = |rule: &str| format!("@shadow {rule}");
    let rules = rules(&[ASK, &shadow(BILLING), &shadow(DEV), &shadow(HOLD)]);
    let decision = terminate([tagged(&[("team", "billing"), ("env", "dev")])]).decide(&rules);
    assert_eq!((decision.verdict, decision.grantable), (Hold, true));
    let would = |rule: &str, verdict| Shadowed { rule: rule.into(), verdict };
    assert_eq!(decision.shadow, [would("billing", Deny), would("dev", Permit)]);
}

#[test]
fn a_budget_counts_matching_targets_and_bites_only_once_spent() {
    let rules = rules(&[ALL, &format!("@after(\"5/1d\") {BILLING}"), &format!("@after(\"2/90m\") {HOLD}")]);
    let billing = || tagged(&[("team", "billing")]);
    let mut asked = terminate([billing(), tagged(&[]), billing()]).from("ec2:image", "ami-1", billing());
    asked.classes = asked.classes.with(Class::Execute);
    let decision = asked.decide(&rules);
    assert_eq!((decision.verdict, decision.is_plain()), (Permit, false));
    let [forbid, hold] = decision.budgets.as_slice() else { panic!("{decision:?}") };
    assert_eq!((forbid.limit, forbid.window, forbid.count), (5, SignedDuration::from_hours(24), 2));
    assert_eq!(hold.count, 3);
    let held = decision.over_budget(hold);
    assert_eq!((held.verdict, held.grantable), (Hold, false));
    assert_eq!(held.reason, "Wait. The rule `hold` allows 2 in 1h 30m, and this call would go over.");
    assert_eq!(held.over_budget(forbid).over_budget(hold).verdict, Deny);
    let shadowed = decision.over_budget(&Budget { shadow: true, ..forbid.clone() });
    assert_eq!((shadowed.verdict, shadowed.shadow.len()), (Permit, 1));

    let only_a_budget = super::rules(&[&format!("@after(\"2/1h\") {HOLD}")]);
    assert_eq!(asked.verdict(&only_a_budget), Deny);
}

#[test]
fn a_decision_survives_the_store() {
    let rules = rules(&[ASK, &format!("@after(\"5/1h\") @confirm {HOLD}")]);
    let decision = terminate([Fact::Unchecked(None)]).decide(&rules);
    assert_eq!(serde_json::from_value::<Decision>(serde_json::json!(decision)).unwrap(), *decision);
    assert_eq!(json!(describe().decide(&super::rules(&[READ]))), json!({"verdict": "permit", "rules": ["read"]}));
}

#[test]
fn a_list_of_changes_that_may_be_short_proves_only_what_is_on_it() {
    use crate::facts::{Change, Effect, Unlisted};
    let keep = r#"@id("keep") forbid (principal, action, resource) when { context.deletes.contains("Trail") };"#;
    let decide = |kind: &str, unlisted| {
        let mut asked = ask("cloudformation:UpdateStack", &[Class::Write], json!({}));
        let change = Change::new(Effect::Delete, "R", kind);
        let inspection = Inspection { changes: vec![change], unlisted, ..Inspection::default() };
        asked.facts.as_mut().unwrap().inspection = Some(inspection);
        let decision = asked.decide(&rules(&[ALL, keep]));
        (decision.verdict, decision.awaits_facts)
    };
    assert_eq!(decide("Queue", None), (Verdict::Permit, false));
    assert_eq!(decide("Queue", Some(Unlisted::Unknowable)), (Verdict::Hold, false));
    assert_eq!(decide("Queue", Some(Unlisted::Failed)), (Verdict::Hold, true));
    assert_eq!(decide("Trail", Some(Unlisted::Unknowable)), (Verdict::Deny, false));
}
