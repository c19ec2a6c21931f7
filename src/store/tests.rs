use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::testing::{Disk, export, signer, verify};
use super::*;
use crate::clock::Clock;

const NUMBERS: Table<usize> = Table::new("numbers");
const NOTES: Lapsing<String> = Lapsing::new("notes");

async fn store_with_commits(count: u32) -> (Store, Clock) {
    let clock = Clock::default();
    let store = Disk::default().store(&clock).unwrap();
    for n in 0..count {
        store.append(&json!({"n": n})).unwrap().await.unwrap();
        clock.advance(SignedDuration::from_mins(1));
    }
    (store, clock)
}

#[tokio::test]
async fn work_handed_in_together_shares_one_seal() {
    let (store, _) = store_with_commits(0).await;
    let commits: Vec<_> = (0..50).map(|n| store.append(&json!({"n": n})).unwrap()).collect();
    futures_util::future::try_join_all(commits).await.unwrap();
    assert_eq!(verify(&export(&store)).unwrap().lines, 51);
}

#[tokio::test]
async fn editing_dropping_repeating_or_moving_any_line_fails_verification() {
    let lines = export(&store_with_commits(4).await.0);
    assert!(verify(&lines).is_ok());
    for at in 0..lines.len() {
        let tamper = |change: &dyn Fn(&mut Vec<String>)| {
            let mut lines = lines.clone();
            change(&mut lines);
            verify(&lines).unwrap_err().line as usize
        };
        let near = at..=at + 1;
        assert!(near.contains(&tamper(&|lines| lines[at] = lines[at].replace(r#""time":"2"#, r#""time":"1"#))));
        assert!(near.contains(&tamper(&|lines| drop(lines.remove(at)))));
        assert_eq!(tamper(&|lines| lines.insert(at, lines[at].clone())), at + 2);
        let other = if at == 0 { 1 } else { at - 1 };
        assert!([at + 1, other + 1].contains(&tamper(&|lines| lines.swap(at, other))));
    }
}

#[tokio::test]
async fn rewriting_the_chain_after_an_edit_is_traced_to_its_commit() {
    let mut lines = export(&store_with_commits(6).await.0);
    lines[4] = lines[4].replace(r#""n":2"#, r#""n":9"#);
    for at in 5..lines.len() {
        let old = serde_json::from_str::<Value>(&lines[at]).unwrap()["prev"].as_str().unwrap().to_owned();
        lines[at] = lines[at].replace(&old, &hex::encode(Sha256::digest(&lines[at - 1])));
    }
    assert_eq!(verify(&lines).unwrap_err().line, 5);
}

#[tokio::test]
async fn an_empty_log_and_another_key_fail_verification() {
    assert!(verify(&[]).is_err());
    let mut verifier = Verifier::new(ed25519_dalek::SigningKey::from_bytes(&[8; 32]).verifying_key());
    export(&store_with_commits(2).await.0).iter().for_each(|line| verifier.push(line.as_bytes()).unwrap());
    assert_eq!(verifier.finish().unwrap_err().line, 1);
}

#[tokio::test]
async fn the_log_is_read_from_any_time_in_both_directions() {
    let (store, clock) = store_with_commits(300).await;
    let log = store.log();
    let cursor = log.seek(crate::clock::later(clock.now(), SignedDuration::from_secs(-100 * 60 - 30))).unwrap();
    let number = |line: &[u8]| serde_json::from_slice::<Value>(line).unwrap()["n"].as_u64();
    assert_eq!(log.after(cursor).unwrap().lines().find_map(number), Some(200));
    assert_eq!(log.before(cursor).unwrap().lines().rev().find_map(number), Some(199));
    assert!(log.after(log.end().unwrap()).unwrap().lines.is_empty());
}

/// Asserts that each of many windows of time is found whole, and as narrowly as it can be.
fn assert_seeks_exactly(store: &Store) {
    let time = |line: &String| serde_json::from_str::<Value>(line).unwrap()["time"].as_str().unwrap().parse().unwrap();
    let times: Vec<jiff::Timestamp> = export(store).iter().filter(|line| line.contains("seal")).map(time).collect();
    let near =
        |time: &jiff::Timestamp| [-1, 0, 1].map(|ms| crate::clock::later(*time, SignedDuration::from_millis(ms)));
    for time in times.iter().flat_map(near) {
        let first = times.iter().position(|made| *made >= time).unwrap_or(times.len());
        let end = times.iter().rposition(|made| *made <= time).map_or(0, |last| last + 1);
        assert_eq!(
            (store.log().seek(time).unwrap(), store.log().seek_end(time).unwrap()),
            (Cursor(first as u64), Cursor(end as u64))
        );
    }
}

#[tokio::test]
async fn no_commit_is_missed_after_the_clock_steps_back() {
    let (mut disk, clock) = (Disk::default(), Clock::default());
    let mut store = disk.store(&clock).unwrap();
    for (minutes, restarts) in [(0, false), (-60, false), (-3, true), (500, false), (-470, false)] {
        clock.advance(SignedDuration::from_mins(minutes));
        if restarts {
            disk = disk.after_power_cut();
            store = disk.store(&clock).unwrap();
        }
        // A commit without lines must not hide the step from the next.
        store.transact(|tx| tx.put(&NUMBERS, "", &0)).await.unwrap();
        for n in 0..7 {
            clock.advance(SignedDuration::from_mins(1));
            store.append(&json!({"n": n})).unwrap().await.unwrap();
        }
    }
    assert_eq!(store.log().clock_steps().unwrap(), [7, 14, 28].map(Cursor));
    assert_seeks_exactly(&store);

    let as_format_2 = store.transact(|tx| {
        log::clock_steps::forget_before(&mut tx.rows, Cursor(99))?;
        tx.put(&Table::new("meta"), "format", &2)
    });
    as_format_2.await.unwrap();
    let upgraded = disk.after_power_cut().store(&clock).unwrap();
    upgraded.transact(|_| Ok(())).await.unwrap();
    assert_seeks_exactly(&upgraded);
}

#[tokio::test]
async fn a_page_ends_with_the_commit_that_fills_it() {
    let (store, _) = store_with_commits(0).await;
    for n in 0..5 {
        store.append(&json!({"n": n, "text": "x".repeat(Log::BYTES_A_PAGE / 2)})).unwrap().await.unwrap();
    }
    let numbers = |page: Page| {
        let lines = page.lines().filter_map(|line| serde_json::from_slice::<Value>(line).unwrap()["n"].as_u64());
        (lines.collect::<Vec<_>>(), page.next.0)
    };
    assert_eq!(numbers(store.log().after(Cursor(1)).unwrap()), (vec![1, 2], 3));
    assert_eq!(numbers(store.log().before(Cursor(5)).unwrap()), (vec![3, 4], 3));
}

#[tokio::test]
async fn a_snapshot_is_of_one_moment_and_says_if_it_was_cut_short() {
    /// Commits whenever it is written to.
    struct Meddling(Store, Vec<u8>);
    impl std::io::Write for Meddling {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            if self.1.len() < 20 {
                let commit = self.0.transact(|tx| tx.remove(&NUMBERS, "999").and(tx.log(&json!({"event": "later"}))));
                tokio::runtime::Handle::current().block_on(commit).unwrap();
            }
            self.1.write(bytes)
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let (store, clock) = store_with_commits(3).await;
    store.transact(|tx| (0..1000).try_for_each(|n| tx.put(&NUMBERS, &n.to_string(), &n))).await.unwrap();
    let (log, mut out) = (store.log(), Meddling(store, Vec::new()));
    let snapshot =
        tokio::task::spawn_blocking(move || log.write_snapshot(&mut out).map(|()| out.1)).await.unwrap().unwrap();
    let end = |bytes: &[u8]| {
        let mut writer = SnapshotWriter::new(Vec::new());
        std::io::Write::write_all(&mut writer, bytes).unwrap();
        writer.end()
    };
    assert_eq!((end(&snapshot), end(&snapshot[..snapshot.len() - 1])), (Some(Cursor(3)), None));

    let backend = Disk::default().backend().unwrap();
    let mut importer = Importer::new(&backend, &mut snapshot.as_slice()).unwrap();
    export(&store_with_commits(1).await.0).iter().for_each(|line| importer.push(line.as_bytes()).unwrap());
    importer.finish().unwrap();
    let imported = Store::open(Arc::new(backend), signer(), clock).unwrap();
    assert_eq!(imported.view(|view| view.scan(&NUMBERS, "")).unwrap().len(), 1000);
}

#[tokio::test]
async fn a_failure_at_any_write_loses_nothing_acknowledged_and_shuts_the_store() {
    // Enough for a whole pass, and for the groups before it to be deleted.
    const COMMITS: usize = 12;
    let clock = Clock::default();
    for allowed in 0.. {
        let disk = Disk::default();
        let store = disk.store(&clock).unwrap();
        store.append(&json!({"event": "first"})).unwrap().await.unwrap();
        disk.fail_after(allowed);
        let mut acknowledged = 0;
        for n in 0..COMMITS {
            let commit = store.transact(move |tx| tx.put(&NUMBERS, &n.to_string(), &n).and(tx.log(&json!({"n": n}))));
            acknowledged += usize::from(commit.await.is_ok());
        }
        assert_eq!(store.is_shut(), acknowledged < COMMITS);

        let reopened = disk.after_power_cut().store(&clock).unwrap();
        reopened.append(&json!({"event": "again"})).unwrap().await.unwrap();
        let rows = reopened.view(|view| view.scan(&NUMBERS, "")).unwrap().len();
        assert!(rows >= acknowledged);
        assert_eq!(verify(&export(&reopened)).unwrap().lines as usize, 2 * (rows + 2));
        if acknowledged == COMMITS {
            return assert!(allowed > 2 * COMMITS);
        }
    }
}

#[tokio::test]
async fn a_lapsed_row_is_absent_and_then_swept_unless_kept_again() {
    let (store, clock) = store_with_commits(0).await;
    let keep = |key: &'static str, minutes| {
        store.transact(move |tx| tx.keep(&NOTES, key, key.to_owned(), SignedDuration::from_mins(minutes)))
    };
    tokio::try_join!(keep("short", 1), keep("renewed", 1), keep("renewed", 9)).unwrap();
    clock.advance(SignedDuration::from_mins(2));
    assert_eq!(store.view(|view| view.recall(&NOTES, "short")).unwrap(), None);
    store.transact(|tx| tx.sweep(10)).await.unwrap();
    let left = store.view(|view| view.scan(&Table::<Value>::new("notes"), "")).unwrap();
    assert_eq!(left.iter().map(|(key, _)| key).collect::<Vec<_>>(), ["renewed"]);
    assert!(!store.view(|view| view.needs_sweep()).unwrap());
}

#[tokio::test]
async fn sweeps_remove_the_scattered_rows_that_have_lapsed_and_no_others() {
    const MARKS: Lapsing<u32> = Lapsing::scattered("marks");
    let (store, clock) = store_with_commits(0).await;
    let lifetime = |n| SignedDuration::from_mins(if n < 100 { 9 } else { 1 });
    let kept = store.transact(move |tx| (0..1000).try_for_each(|n| tx.keep(&MARKS, &n.to_string(), n, lifetime(n))));
    kept.await.unwrap();
    let is_ever_due = || (0..100).any(|_| store.view(|view| view.needs_sweep()).unwrap());
    assert!(!is_ever_due());
    clock.advance(SignedDuration::from_mins(2));
    assert!(is_ever_due());
    for _ in 0..100 {
        store.transact(|tx| tx.sweep(256)).await.unwrap();
    }
    let recalled = (0..1000).filter_map(|n| store.view(|view| view.recall(&MARKS, &n.to_string())).unwrap());
    assert!(recalled.eq(0..100));
    // A sweep starts at any place, so the first rows are the last to go.
    assert!(store.view(|view| view.scan(&Table::<Value>::new("x"), "")).unwrap().len() < 300);
}

fn damaged_keys(store: &Store) -> Vec<String> {
    let lines = export(store).into_iter().map(|line| serde_json::from_str::<Value>(&line).unwrap());
    lines.filter(|line| line["event"] == "row-damaged").map(|line| line["key"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn a_bad_row_costs_only_the_job_that_needs_it_and_is_reported_once() {
    let (store, _) = store_with_commits(0).await;
    store.transact(|tx| tx.put(&Table::new("numbers"), "bad", &"a secret")).await.unwrap();
    let job = |n: usize, needs: &'static str| {
        store.transact(move |tx| {
            tx.put(&NUMBERS, "last", &n)?;
            tx.put(&NUMBERS, &n.to_string(), &n)?;
            tx.log(&json!({"n": n}))?;
            tx.view().get(&NUMBERS, needs)
        })
    };
    let (first, second, third) = tokio::join!(job(1, "last"), job(2, "bad"), store.append(&json!({"n": 3})).unwrap());
    assert_eq!((first.unwrap(), third.unwrap()), (Some(1), ()));
    assert_eq!(second.unwrap_err().to_string(), "the stored row numbers/bad is damaged");
    assert!(job(4, "bad").await.is_err());
    assert_eq!(store.view(|view| view.scan(&NUMBERS, "")).unwrap(), [("1".into(), 1), ("last".into(), 1)]);
    assert_eq!(verify(&export(&store)).unwrap().lines, 4);
    assert_eq!((damaged_keys(&store), store.bad_rows()), (vec!["numbers/bad".into()], vec!["numbers/bad".into()]));
    store.transact(|tx| tx.remove(&NUMBERS, "bad")).await.unwrap();
    assert!(store.bad_rows().is_empty());
}

#[tokio::test]
async fn lists_go_on_past_whole_pages_of_bad_rows_and_a_view_reports_them() {
    let (store, _) = store_with_commits(0).await;
    let row = |n: usize| if (100..1300).contains(&n) { json!("bad") } else { json!(n) };
    let fill =
        move |tx: &mut Tx<'_>| (0..2000).try_for_each(|n| tx.put(&Table::new("numbers"), &format!("{n:04}"), &row(n)));
    store.transact(fill).await.unwrap();
    let mut commits = store.commits();
    let read: Vec<_> = store.view(|view| view.iter(&NUMBERS, "0050").collect()).unwrap();
    assert!(read.into_iter().map(|(_, n)| n).eq((50..100).chain(1300..2000)));
    assert_eq!(store.view(|view| view.range(&NUMBERS, "0100", "9", 1)).unwrap(), [("1300".into(), 1300)]);
    commits.changed().await.unwrap();
    assert_eq!(damaged_keys(&store).len(), 1200);
}

#[tokio::test]
async fn sweeps_remove_bad_rows_in_their_time() {
    const MARKS: Lapsing<u32> = Lapsing::scattered("marks");
    let (store, clock) = store_with_commits(0).await;
    let spoiled = store.transact(|tx| {
        tx.keep(&NOTES, "note", String::new(), SignedDuration::from_mins(1))?;
        tx.put(&Table::new("notes"), "note", &0)?;
        tx.put(&Table::new("x"), "zzzzzzzz", &0)
    });
    spoiled.await.unwrap();
    let left_after = async |time| {
        clock.advance(time);
        store.transact(|tx| tx.keep(&MARKS, "", 0, SignedDuration::ZERO).and_then(|()| tx.sweep(10))).await.unwrap();
        assert!(!store.view(|view| view.needs_sweep()).unwrap());
        let has = |table, key| store.view(|view| view.get(&Table::<Value>::new(table), key)).unwrap().is_some();
        (has("notes", "note"), has("x", "zzzzzzzz"))
    };
    assert_eq!(left_after(SignedDuration::ZERO).await, (true, true));
    assert_eq!(left_after(SignedDuration::from_hours(23)).await, (false, true));
    assert_eq!(left_after(SignedDuration::from_hours(26)).await, (false, false));
    assert_eq!(damaged_keys(&store), ["x/zzzzzzzz", "notes/note"]);
}

#[tokio::test]
async fn a_store_does_not_respond_while_its_writer_is_stuck() {
    let (store, _) = store_with_commits(0).await;
    let (release, released) = std::sync::mpsc::channel::<()>();
    let stuck = store.transact(move |_| Ok(released.recv()));
    assert!(!store.responds(std::time::Duration::from_millis(20)).await);
    drop((release, stuck));
    assert!(store.responds(std::time::Duration::from_secs(60)).await);
    store.close().await;
    assert!(!store.responds(std::time::Duration::MAX).await);
}

#[tokio::test]
async fn the_attempts_in_a_store_of_format_1_are_still_known_for_as_long() {
    let (disk, clock) = (Disk::default(), Clock::default());
    let as_format_1 = disk.store(&clock).unwrap().transact(|tx| {
        for key in (0..5000).map(|n| n.to_string()).chain(["call/invocation".into()]) {
            tx.keep(&Lapsing::new("attempts"), &key, "action", SignedDuration::from_mins(2))?;
        }
        tx.put(&Table::new("meta"), "format", &1)
    });
    as_format_1.await.unwrap();
    let store = disk.after_power_cut().store(&clock).unwrap();
    let recall = || store.transact(|tx| tx.view().recall(&Lapsing::<String>::scattered("attempts"), "call/invocation"));
    assert_eq!(recall().await.unwrap().as_deref(), Some("action"));
    assert_eq!(store.view(|view| view.get(&Table::new("meta"), "format")).unwrap(), Some(3));
    clock.advance(SignedDuration::from_mins(3));
    assert_eq!(recall().await.unwrap(), None);
}

#[tokio::test]
async fn a_store_in_a_later_format_is_refused() {
    let (disk, clock) = (Disk::default(), Clock::default());
    disk.store(&clock).unwrap().transact(|tx| tx.put(&Table::new("meta"), "format", &4)).await.unwrap();
    assert!(matches!(disk.after_power_cut().backend(), Err(StoreError::Format { found: 4, known: 3 })));
}

#[tokio::test]
async fn a_lost_key_is_reported_and_not_replaced() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = Folder::at(scratch.path().join("state"));
    folder.prepare().unwrap();
    let backend = Arc::new(Embedded::open(&folder.database()).unwrap());
    Store::open(backend, signer(), Clock::default()).unwrap().close().await;
    std::fs::remove_file(folder.path().join("master.key")).unwrap();
    folder.prepare().unwrap();
    assert!(folder.vault().err().unwrap().to_string().contains("master.key"));
}
