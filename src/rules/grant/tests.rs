use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::text::{Allowance, GrantText, Reach};
use super::*;
use crate::catalog::Class;
use crate::catalog::Class::{Destroy, Execute, Permissions, Read, ReadData, ReadSecret, Write};
use crate::facts::Fact;
use crate::rules::tests::{ACCOUNT, ASK, Asked, READ, ask, rules, tagged, terminate};
use crate::rules::{Needs, Question};
use crate::value::json;

fn object(operation: &str, classes: &[Class], name: &str) -> Asked {
    ask(operation, classes, json!({})).on("s3:object", name, tagged(&[]))
}

fn put(name: &str) -> Asked {
    object("s3:PutObject", &[Write], name)
}

fn delete(name: &str) -> Asked {
    object("s3:DeleteObject", &[Destroy], name)
}

pub(super) fn offered(asked: &Asked) -> Vec<Offer> {
    offers(&asked.question(), &asked.decide(&rules(&[READ, ASK])))
}

/// The offer with that scope, or the first.
pub(super) fn grant(asked: &Asked, scope: Option<&str>) -> Grant {
    let offer = offered(asked).into_iter().find(|offer| scope.is_none_or(|scope| offer.scope == scope));
    Grant::compile(&offer.unwrap().text).unwrap_or_else(|error| panic!("{error}"))
}

pub(super) fn covers(grant: &Grant, asked: &Asked) -> bool {
    grant.covers(&asked.question(), &asked.decide(&rules(&[READ, ASK])))
}

#[test]
fn a_sync_takes_one_grant_for_uploads_and_one_for_deletes() {
    let first = put("b/site/css/a.css");
    let scopes = Vec::from_iter(offered(&first).into_iter().map(|offer| offer.scope));
    assert_eq!(scopes, ["folder", "targets", "subfolder", "bucket", "operation", "service", "writes"]);
    assert!(offered(&first).iter().all(|offer| Grant::compile(&offer.text).is_ok()));

    let uploads = grant(&first, None);
    assert!(covers(&uploads, &put("b/site/index.html")));
    assert!(covers(&uploads, &object("s3:CreateMultipartUpload", &[Write], "b/site/big")));
    for other in [put("b/site2/a"), put("b2/site/a"), delete("b/site/a"), Asked { agent: "other", ..first.clone() }] {
        assert!(!covers(&uploads, &other));
    }
    let mut elsewhere = first.clone();
    elsewhere.call.region = "eu-west-1".into();
    assert!(covers(&uploads, &elsewhere) && !covers(&grant(&first, Some("operation")), &elsewhere));
    let other_account = Question { account: "999999999999", ..first.question() };
    assert!(!uploads.covers(&other_account, &first.decide(&rules(&[ASK]))));

    let deletes = grant(&delete("b/site/old"), None);
    let batch = |last| object("s3:DeleteObjects", &[Destroy], "b/site/x").on("s3:object", last, tagged(&[]));
    assert!(covers(&deletes, &batch("b/site/y")) && !covers(&deletes, &batch("b/other/y")));
    let mut version = delete("b/site/old");
    version.call.params.insert("VersionId".into(), "v1".into());
    assert!(!covers(&deletes, &version) && covers(&grant(&version, None), &version));
}

#[test]
fn any_step_of_terraform_offers_all_the_steps_on_that_state() {
    let steps = [
        object("s3:GetObject", &[ReadData, ReadSecret], "b/app.tfstate"),
        put("b/app.tfstate.tflock"),
        put("b/app.tfstate"),
        delete("b/app.tfstate.tflock"),
    ];
    let state = grant(&steps[0], None);
    for step in &steps {
        assert_eq!(offered(step)[0].text, offered(&steps[0])[0].text);
        assert!(covers(&state, step));
    }
    assert!(!covers(&state, &delete("b/app.tfstate")) && !covers(&state, &put("b/other.tfstate")));

    let item = |operation, class, table: &str, member: &str, id: &str| {
        ask(operation, &[class], json!({"TableName": table, member: {"LockID": {"S": id}}}))
    };
    let state = grant(&item("dynamodb:PutItem", Write, "locks", "Item", "b/app.tfstate"), None);
    assert!(steps.iter().all(|step| covers(&state, step)));
    assert!(covers(&state, &item("dynamodb:PutItem", Write, "locks", "Item", "b/app.tfstate-md5")));
    assert!(covers(&state, &item("dynamodb:DeleteItem", Destroy, "locks", "Key", "b/app.tfstate")));
    assert!(!covers(&state, &item("dynamodb:PutItem", Write, "users", "Item", "b/app.tfstate")));
    assert!(!covers(&state, &item("dynamodb:PutItem", Write, "locks", "Item", "b/other.tfstate")));
}

#[test]
fn only_terraforms_own_files_and_items_offer_its_state() {
    let item = |other: &str| {
        let item = json!({"LockID": {"S": "b/app.tfstate"}, other: {"S": "x"}});
        ask("dynamodb:PutItem", &[Write], json!({"TableName": "locks", "Item": item}))
    };
    assert!(offered(&item("Info"))[0].title.ends_with("in the table \"locks\""));
    for asked in [put("b/prod/.env.tflock"), item("UserId")] {
        assert!(offered(&asked).iter().all(|offer| offer.scope != "terraform-state"));
    }
}

#[test]
fn a_grant_for_an_operation_covers_no_class_that_the_held_call_lacked() {
    let execute = |classes: &[Class]| {
        let mut asked = ask("cloudformation:ExecuteChangeSet", classes, json!({}));
        asked.facts.as_mut().unwrap().inspection = Some(Default::default());
        asked.on("cloudformation:stack", "s", tagged(&[]))
    };
    for scope in ["operation", "targets"] {
        let adds = grant(&execute(&[Write]), Some(scope));
        assert!(covers(&adds, &execute(&[Write])));
        assert!(!covers(&adds, &execute(&[Write, Destroy])) && !covers(&adds, &execute(&[Write, Permissions])));
    }
}

#[test]
fn the_first_choice_is_wide_for_routine_work_and_narrow_for_the_rest() {
    let snapshot = |name| ask("ec2:DeleteSnapshot", &[Destroy], json!({})).on("ec2:snapshot", name, tagged(&[]));
    let deletes = grant(&snapshot("snap-1"), None);
    assert!(covers(&deletes, &snapshot("snap-2")) && !covers(&deletes, &terminate([tagged(&[])])));

    let secret = |name| {
        ask("secretsmanager:GetSecretValue", &[ReadSecret], json!({})).on("secretsmanager:secret", name, tagged(&[]))
    };
    let reads = grant(&secret("a"), None);
    assert!(covers(&reads, &secret("a")) && !covers(&reads, &secret("b")));

    let launches = grant(&ask("ec2:RunInstances", &[Write], json!({})), None);
    assert!(!covers(&launches, &ask("ec2:RunInstances", &[Write, Execute], json!({}))));
}

#[test]
fn a_build_grant_covers_an_apply_but_no_delete_and_no_secret_that_rules_keep() {
    let build = grant(&ask("ec2:CreateVpc", &[Write], json!({})), Some("build"));
    assert!(covers(&build, &ask("iam:CreateRole", &[Permissions], json!({})).on("iam:role", "r", Fact::Absent)));
    let secret = ask("ssm:GetParameter", &[ReadData, ReadSecret], json!({})).on("ssm:parameter", "p", tagged(&[]));
    assert!(!covers(&build, &secret) && covers(&build, &secret.made_by("builder", None)));
    assert!(!covers(&build, &delete("b/a").made_by("builder", None)));

    let get = |env| {
        ask("lambda:GetFunction", &[Read], json!({}))
            .on("lambda:function", "f", tagged(&[("env", env)]))
            .made_by("builder", None)
    };
    let keep = r#"@id("keep") forbid (principal, action in Action::"read-secret", resource)
        when { resource.hasTag("env") && resource.getTag("env") == "prod" };"#;
    let rules = rules(&[READ, ASK, keep]);
    assert_eq!(build.needs(&rules, "builder", &get("dev").call, get("dev").classes), Needs::Creators);
    assert!(build.unscreens(&rules, &get("dev").question()));
    assert!(!build.unscreens(&rules, &get("prod").question()));
    assert!(!grant(&put("b/a"), None).unscreens(&rules, &put("b/a").question()));
}

#[test]
fn a_grant_beats_only_an_otherwise_hold() {
    let wide = grant(&terminate([tagged(&[])]), Some("operation"));
    let hold = r#"@id("h") @hold permit (principal, action, resource);"#;
    for (asked, texts) in [
        (terminate([tagged(&[])]), &[ASK, hold][..]),
        (terminate([tagged(&[])]), &[READ]),
        (terminate([tagged(&[("countersign", "protect")])]), &[ASK]),
        (terminate([Fact::Unchecked(None)]), &[ASK]),
        (terminate([Fact::Failed("timed out".into())]), &[ASK]),
    ] {
        let decision = asked.decide(&rules(texts));
        assert!(!wide.covers(&asked.question(), &decision), "{texts:?}");
        assert_eq!(offers(&asked.question(), &decision), []);
    }
}

#[test]
fn a_grant_holds_only_plain_permits() {
    let uploads = offered(&put("b/a")).remove(0).text;
    assert!(covers(&Grant::compile(&uploads).unwrap(), &put("b/c")));
    for text in [
        String::new(),
        uploads.replace("permit", "forbid"),
        uploads.replace("permit", "@accept(\"passes-role\") permit"),
        uploads.replace(" == Agent::\"builder\"", ""),
        r#"@id("g") permit (principal == Agent::"builder", action, resource);"#.into(),
    ] {
        assert!(Grant::compile(&text).is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_name_means_itself_and_nothing_more(name in "[a*\"'\\\\\r\n\0 |});é\u{202e}\u{301}\u{feff}]{1,8}") {
        let held = put("x").decide(&rules(&[ASK]));
        for reach in [Reach::Names(vec![name.clone()]), Reach::NamePrefix(name.clone())] {
            let allowances = vec![Allowance::new(["write"], reach)];
            let text = GrantText { agent: "builder", account: ACCOUNT, region: None, allowances }.to_string();
            prop_assert!(!text.contains(['\r', '\0', '\u{202e}', '\u{feff}']), "{}", text);
            let grant = Grant::compile(&text).unwrap();
            prop_assert!(grant.covers(&put(&name).question(), &held), "{}", text);
            let near = if name.contains('*') { name.replace('*', "z") } else { format!("z{name}") };
            prop_assert!(!grant.covers(&put(&near).question(), &held), "{}", text);
        }
    }
}

#[test]
fn a_grant_for_thousands_of_targets_covers_just_those() {
    let many = |count| terminate(vec![tagged(&[]); count]);
    let grant = grant(&many(3000), Some("targets"));
    assert_eq!([3000, 1, 3001].map(|count| covers(&grant, &many(count))), [true, true, false]);
}

/// As version 0.1.0 wrote the scope `operation`.
fn stored(operation: &str) -> Grant {
    let text = format!(
        r#"@id("grant-1") permit (principal == Agent::"builder", action in [Action::"{operation}"], resource)
        when {{ context.account == "{ACCOUNT}" && context.region == "us-east-1" }};"#
    );
    Grant::compile(&text).unwrap()
}

#[test]
fn a_grant_changes_production_only_where_its_card_named_it() {
    let live = || tagged(&[("Stage", "PROD")]);
    let item = |table, fact| ask("dynamodb:PutItem", &[Write], json!({})).on("dynamodb:table", table, fact);
    for scope in ["operation", "service", "writes"] {
        let named = grant(&item("a", live()), Some(scope));
        assert!(covers(&named, &item("a", live())) && covers(&named, &item("b", tagged(&[]))), "{scope}");
        let namesake = ask("sqs:SendMessage", &[Write], json!({})).on("sqs:queue", "a", live());
        let mut elsewhere = item("a", live());
        elsewhere.call.region = "eu-west-1".into();
        for other in [item("b", live()), namesake, elsewhere] {
            assert!(!covers(&named, &other), "{scope}");
        }
    }
    let old = stored("dynamodb:PutItem");
    assert!(covers(&old, &item("a", tagged(&[]))) && !covers(&old, &item("a", live())));

    let upload = |name| ask("s3:PutObject", &[Write], json!({})).on("s3:object", name, live());
    let uploads = grant(&upload("b/site/a"), Some("operation"));
    assert!(covers(&uploads, &upload("b/other")) && !covers(&uploads, &upload("b2/site/a")));
    assert!(covers(&grant(&upload("b/site/a"), None), &upload("b/site/b")));
}

#[test]
fn a_grant_destroys_only_the_stores_that_its_card_named() {
    for (operation, kind) in [
        ("rds:DeleteDBInstance", "rds:instance"),
        ("rds:DeleteDBCluster", "rds:cluster"),
        ("rds:DeleteTenantDatabase", "rds:instance"),
        ("dynamodb:DeleteTable", "dynamodb:table"),
        ("s3:DeleteBucket", "s3:bucket"),
        ("ec2:DeleteVolume", "ec2:volume"),
        ("ec2:TerminateInstances", "ec2:volume"),
        ("kms:ScheduleKeyDeletion", "kms:key"),
        ("cloudformation:DeleteStack", "dynamodb:table"),
    ] {
        let destroy = |name| {
            let mut asked = ask(operation, &[Destroy], json!({}));
            asked.facts.as_mut().unwrap().inspection = Some(Default::default());
            asked.on(kind, name, tagged(&[]))
        };
        assert_eq!(offered(&destroy("a"))[0].scope, "targets");
        let wide = grant(&destroy("a"), Some("operation"));
        assert!(covers(&wide, &destroy("a")) && !covers(&wide, &destroy("b")), "{operation}");
        assert!(!covers(&stored(operation), &destroy("b")), "{operation}");
    }
    let item = |table| ask("dynamodb:DeleteItem", &[Destroy], json!({})).on("dynamodb:table", table, tagged(&[]));
    assert!(covers(&grant(&item("a"), None), &item("b")));
}

#[test]
fn no_grant_destroys_what_may_be_protected_even_where_a_rule_accepts_that() {
    let accepting =
        r#"@id("ask") @hold("Ask") @otherwise @accept("unchecked-target") permit (principal, action, resource);"#;
    let decision = terminate([Fact::Unchecked(None)]).decide(&rules(&[accepting]));
    assert_eq!((decision.grantable, decision.confirm.as_deref()), (false, Some("i-1")));
}

#[test]
fn a_grant_for_a_copy_does_not_release_the_copy_back() {
    let copy = |from, to| {
        let live = || tagged(&[("env", "prod")]);
        let mut asked = ask("s3:CopyObject", &[Write], json!({})).on("s3:object", to, live());
        asked = asked.on("s3:object", from, live());
        asked.facts.as_mut().unwrap().targets[1].role = crate::facts::Role::Source;
        asked
    };
    let outward = grant(&copy("live/a", "backup/a"), Some("targets"));
    assert!(covers(&outward, &copy("live/a", "backup/a")) && !covers(&outward, &copy("backup/a", "live/a")));
}
