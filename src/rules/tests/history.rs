use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::Verdict::{Deny, Hold, Permit};
use super::*;
use crate::value::json;

const SNAPSHOT_FIRST: &str = r#"
    @id("snapshot") @remember("succeeded") permit (principal, action == Action::"rds:CreateDBSnapshot", resource);
    @id("snapshot-first") forbid (principal, action == Action::"rds:DeleteDBInstance", resource)
    unless { resource.since has snapshot && resource.since.snapshot < duration("1h") };"#;

const AFTER_SECRET: &str = r#"
    @id("secret") @remember("released") permit (principal, action in Action::"read-secret", resource);
    @id("after-secret") @hold permit (principal, action in Action::"change", resource)
    when { principal.since has secret };"#;

fn database(id: &str) -> Fact {
    Fact::Found(Resource { identity: json!({"DbiResourceId": id}).as_object().unwrap().clone(), ..Resource::default() })
}

/// Decides as the gateway would, with `stamped` in the store since `minutes` ago.
fn later(asked: &Asked, rules: &RuleSet, stamped: &[String], minutes: i64) -> Verdict {
    let keys = rules.history_keys(&asked.question()).into_iter().filter(|key| stamped.contains(key));
    let last: BTreeMap<_, _> = keys.map(|key| (key, Timestamp::UNIX_EPOCH)).collect();
    let history = History { now: Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes), last };
    Asked { history: Some(history), ..asked.clone() }.verdict(rules)
}

#[test]
fn a_database_is_deleted_only_after_its_own_recent_snapshot() {
    let rules = rules(&[ALL, SNAPSHOT_FIRST]);
    let snapshot =
        |fact| ask("rds:CreateDBSnapshot", &[Class::Write], json!({})).from("rds:instance", "a", fact).decide(&rules);
    let delete =
        |name, id| ask("rds:DeleteDBInstance", &[Class::Destroy], json!({})).on("rds:instance", name, database(id));
    let taken = snapshot(database("1"));
    assert!(taken.remember_released.is_empty() && !taken.is_plain());
    let stamped = &taken.remember_succeeded;
    assert_eq!(later(&delete("a", "1"), &rules, stamped, 59), Permit);
    assert_eq!(later(&delete("a", "1"), &rules, stamped, 60), Deny);
    assert_eq!(later(&delete("a", "1"), &rules, &[], 1), Deny);
    assert_eq!(later(&delete("b", "2"), &rules, stamped, 1), Deny);
    assert_eq!(later(&delete("a", "made again"), &rules, stamped, 1), Deny);
    assert_eq!(later(&delete("a", "1"), &rules, &snapshot(Fact::Unchecked(None)).remember_succeeded, 1), Deny);
    assert!(delete("a", "1").decide(&rules).awaits_facts, "history that was not fetched is not an empty history");
}

#[test]
fn reading_a_secret_holds_that_agents_writes() {
    let rules = rules(&[ALL, AFTER_SECRET]);
    let read = ask("secretsmanager:GetSecretValue", &[Class::ReadSecret], json!({}));
    let stamped = &read.decide(&rules).remember_released;
    assert_eq!(later(&terminate([]), &rules, &[], 1), Permit);
    assert_eq!(later(&terminate([]), &rules, stamped, 1), Hold);
    assert_eq!(later(&Asked { agent: "other", ..terminate([]) }, &rules, stamped, 1), Permit);
    assert_eq!(rules.history_keys(&read.question()), [""; 0]);
    assert_eq!(read.verdict(&super::rules(&[AFTER_SECRET])), Deny, "remembering is not permitting");
}
