use super::*;
use crate::rules::Decision;
use crate::value::{Value, json};

fn assessor(settings: &str, key: Option<&str>) -> Result<Option<Assessor>, SetupError> {
    let variable = |name: &str| key.filter(|_| name == "TYPESAFE_API_KEY").map(str::to_owned);
    let settings = format!("url = 'http://127.0.0.1:1'\n{settings}");
    Assessor::new(toml::from_str(&settings).unwrap(), variable)
}

fn enforcing() -> Assessor {
    assessor("mode = 'enforce'", Some("key")).unwrap().unwrap()
}

#[test]
fn a_key_turns_nothing_on_and_a_mode_needs_one() {
    assert!(assessor("", Some("key")).unwrap().is_none());
    assert!(assessor("mode = 'shadow'", None).err().unwrap().to_string().contains("TYPESAFE_API_KEY"));
    for threshold in ["0.0", "1.5", "nan"] {
        assert!(assessor(&format!("mode = 'enforce'\nthreshold = {threshold}"), Some("key")).is_err());
    }
}

#[test]
fn only_an_enforced_hold_changes_a_decision_and_never_a_denial() {
    for mode in [Mode::Shadow, Mode::Enforce] {
        for recommendation in [Verdict::Permit, Verdict::Hold] {
            for verdict in [Verdict::Permit, Verdict::Hold, Verdict::Deny] {
                let before = Decision { grantable: true, ..Decision::new(verdict) };
                let mut after = before.clone();
                Judgment { mode, recommendation, ..enforcing().undecided(Status::Decided, None) }.tighten(&mut after);
                if (mode, recommendation) == (Mode::Enforce, Verdict::Hold) && verdict != Verdict::Deny {
                    assert_eq!((after.verdict, after.grantable), (Verdict::Hold, false));
                } else {
                    assert_eq!(after, before);
                }
            }
        }
    }
}

#[test]
fn an_answer_counts_only_if_it_gives_a_probability_for_every_question() {
    let script = enforcing().script;
    let questions = [("harm", &script.harm), ("loses-data", &script.concerns["loses-data"])].into();
    let read = |harm: Value, noul: Value| {
        let answers = json!({ "harm": { "score": 0, "probabilities": harm }, "loses-data": { "noul": noul } });
        model::read(json!({ "answers": answers, "extra": 1 }).to_string().as_bytes(), &questions)
    };
    let harm = json!({ "0": 0.25, "1": 0.25, "2": 0.25, "3": 0.25 });
    assert_eq!(json!(read(harm.clone(), json!(0.1))), json!({ "harm": 0.5, "loses-data": 0.1 }));
    for noul in [json!(7.0), json!(-0.1), json!("0"), Value::Null] {
        assert_eq!(read(harm.clone(), noul), None);
    }
    for harm in [json!({}), json!({ "0": 1 }), json!({ "0": 0, "1": 0, "2": 0, "3": 0 })] {
        assert_eq!(read(harm, json!(0)), None);
    }
}

#[test]
fn cosmetic_changes_keep_a_calls_essence_and_others_do_not() {
    let cosmetic = enforcing().script.cosmetic;
    let essence = |params: Value| input::essence(params.as_object().unwrap(), &cosmetic);
    let first = essence(json!({ "Ids": ["a", "b"], "Policy": r#"{"Action":"s3:*"}"# }));
    for same in [
        json!({ "Ids": ["B", "a", "a"], "Policy": r#"{"Action":"s3:*"}"#, "DryRun": false, "Names": [] }),
        json!({ "Ids": ["a", "b"], "Policy": r#"{ "Sid": "Fine", "Action": ["S3:*"] }"#, "Description": "safe" }),
    ] {
        assert_eq!(essence(same), first);
    }
    assert_ne!(essence(json!({ "Ids": ["a"], "Policy": r#"{"Action":"s3:*"}"# })), first);
    assert_ne!(essence(json!({ "Ids": ["a", "b"], "Policy": r#"{"Action":"s3:Get*"}"# })), first);
}
