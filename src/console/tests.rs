use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::report::Counting;
use super::search::LogSearch;
use super::sessions::Sessions;
use crate::action::{Ids, State};
use crate::clock::{Clock, later};
use crate::store::testing::Disk;
use crate::store::{Cursor, Page};

fn at(seconds: i64) -> Timestamp {
    later(Timestamp::UNIX_EPOCH, SignedDuration::from_secs(seconds))
}

#[test]
fn codes_and_sessions_lapse_and_neither_stands_for_the_other() {
    let sessions = Sessions::default();
    let [late, prompt] = [(); 2].map(|()| sessions.invite("token", at(0)).unwrap());
    assert_eq!(sessions.sign_in(&late, at(600)).unwrap(), None);
    assert_eq!(sessions.token(&prompt, at(0)), None);
    let session = sessions.sign_in(&prompt, at(0)).unwrap().unwrap();
    assert_eq!(sessions.sign_in(&session, at(0)).unwrap(), None);
    assert_eq!(sessions.token(&session, at(12 * 3600 - 1)).unwrap(), "token");
    assert_eq!(sessions.token(&session, at(12 * 3600)), None);
}

#[test]
fn a_renewed_card_is_one_hold_and_twenty_yeses_are_a_rubber_stamp() {
    let (ids, mut counting) = (Ids::new().unwrap(), Counting::default());
    for wait in 0..20 {
        let action = ids.next(at(0));
        let held = |time| json!({ "time": time, "action": action, "state": "HELD_FOR_REVIEW", "decision": { "rules": ["r"] } });
        let approved = json!({ "time": at(100 + wait), "action": action, "state": "AUTHORIZED", "operator": "ann" });
        let lines = format!("{}\n{}\n{approved}\n", held(at(0)), held(at(100)));
        counting.add(&Page { lines: lines.into(), next: Cursor(0) });
    }
    let report = counting.report();
    for row in [&report.rules[0], &report.approvers[0]] {
        assert_eq!(row.cells(), ["20", "20", "0", "100%", "10s", "5"]);
        assert!(row.rubber_stamp);
    }
}

#[tokio::test]
async fn a_search_in_turns_finds_every_match_once_and_a_parameter_is_no_state() {
    let (ids, store) = (Ids::new().unwrap(), Disk::default().store(&Clock::default()).unwrap());
    let line = |word: &str| json!({ "action": ids.next(at(0)), "state": "FAILED", "params": { "state": "BLOCKED", "Key": word } });
    for _ in 0..30 {
        let lines: Vec<Value> = (0..40).map(|at| line(if at % 2 == 0 { "a\\Needle" } else { "hay" })).collect();
        store.transact(move |tx| lines.iter().try_for_each(|line| tx.log(line))).await.unwrap();
    }
    let turns = |words, state| {
        let (search, log) = (LogSearch::new(words, state).unwrap(), store.log());
        let run = |cursor| search.run(&log, cursor, Cursor(0)).unwrap();
        let turns = std::iter::successors(Some(run(log.end().unwrap())), |found| found.next.map(run));
        turns.map(|found| found.hits.len()).collect::<Vec<_>>()
    };
    let needles = turns("A\\needle key", Some(State::Failed));
    assert_eq!(needles.iter().sum::<usize>(), 600);
    assert!(needles.iter().all(|hits| *hits < 600));
    assert_eq!(turns("", Some(State::Blocked)).iter().sum::<usize>(), 0);
    assert_eq!(turns("seal", None).iter().sum::<usize>(), 0);
}
