use std::path::Path;

use serde_json::Value;

use super::*;
use crate::store::testing::{Disk, export, signer};
use crate::store::{Broken, Embedded, Intact, LogSigner, Verifier};

/// Nodes that write to one store, as replicas do.
struct Fleet {
    backend: Arc<Embedded>,
    clock: Clock,
    scratch: tempfile::TempDir,
}

impl Fleet {
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        Self {
            backend: Arc::new(Embedded::open(&scratch.path().join("db")).unwrap()),
            clock: Clock::default(),
            scratch,
        }
    }

    fn node(&self, node: &str, key: u8) -> Store {
        Store::open(self.backend.clone(), LogSigner { node: node.into(), key: self::key(key) }, self.clock.clone())
            .unwrap()
    }

    async fn archive(&self, store: &Store) -> Result<bool> {
        self.clock.advance(SignedDuration::from_secs(1));
        archive::one_file(store, &self.scratch.path().join("old"), key(7).verifying_key(), self.clock.now()).await
    }

    fn archives(&self) -> Vec<Vec<String>> {
        let read = |file: &PathBuf| std::io::BufRead::lines(files::open(file).unwrap()).map(Result::unwrap).collect();
        files::within(&self.scratch.path().join("old")).unwrap().iter().map(read).collect()
    }
}

fn key(seed: u8) -> SigningKey {
    SigningKey::from_bytes(&[seed; 32])
}

async fn write(store: &Store) {
    store.append(&json!({"event": "note"})).unwrap().await.unwrap();
}

async fn rotate(store: &Store, next: u8) {
    let handover = store.transact(move |tx| {
        tx.hand_over(key(next));
        tx.log(&json!({"event": "signing-key-rotated"}))
    });
    handover.await.unwrap();
}

fn verify(files: &[&[String]], anchors: &[&String]) -> Result<Intact, Broken> {
    let mut verifier = Verifier::new(key(7).verifying_key());
    anchors.iter().for_each(|anchor| assert!(verifier.anchor(anchor.as_bytes())));
    for file in files {
        verifier.next_file()?;
        file.iter().try_for_each(|line| verifier.push(line.as_bytes()))?;
    }
    verifier.finish()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), <_>::default());
    std::io::Write::write_all(&mut packed, text.as_bytes()).unwrap();
    packed.finish().unwrap()
}

fn without(node: &str, lines: &[String]) -> Vec<String> {
    lines.iter().filter(|line| serde_json::from_str::<Value>(line).unwrap()["node"] != node).cloned().collect()
}

#[tokio::test]
async fn the_first_key_verifies_every_node_through_rotations_and_a_strangers_fails() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node("a", 7), fleet.node("b", 7));
    rotate(&a, 8).await;
    write(&b).await;
    rotate(&a, 9).await;
    for store in [&b, &fleet.node("c", 8), &fleet.node("a", 9)] {
        write(store).await;
    }
    let intact = verify(&[&export(&a)], &[]).unwrap();
    assert_eq!((intact.nodes, intact.rotations), (3, 2));
    write(&fleet.node("stranger", 1)).await;
    assert_eq!(verify(&[&export(&a)], &[]).unwrap_err().line, intact.lines + 1);
}

#[tokio::test]
async fn a_retired_key_neither_opens_the_store_nor_seals_a_later_line() {
    use base64::Engine;
    use ed25519_dalek::Signer as _;
    let fleet = Fleet::new();
    let store = fleet.node("a", 7);
    rotate(&store, 8).await;
    write(&store).await;
    assert!(Store::open(fleet.backend.clone(), LogSigner { node: "a".into(), key: key(7) }, Clock::default()).is_err());
    let mut lines = export(&store);
    let signed = lines[3].split_once(r#","signature""#).unwrap().0.to_owned();
    for (seed, fault) in [(8, None), (7, Some(3))] {
        let signature = base64::engine::general_purpose::STANDARD.encode(key(seed).sign(signed.as_bytes()).to_bytes());
        lines[3] = format!(r#"{signed},"signature":"{signature}"}}"#);
        assert_eq!(verify(&[&lines], &[]).err().map(|broken| broken.line), fault);
    }
}

#[tokio::test]
async fn a_crash_on_either_side_of_a_rotations_commit_leaves_the_right_key() {
    let fleet = Fleet::new();
    let folder = Folder::at(fleet.scratch.path().join("state"));
    folder.prepare().unwrap();
    let first = folder.signer().unwrap();
    let store = Store::open(fleet.backend.clone(), first.clone(), Clock::default()).unwrap();
    write(&store).await;
    folder.stage_signing_key(&key(8)).unwrap();
    assert_eq!(folder.settled_signer(&store.log()).unwrap().key, first.key);
    rotate(&store, 8).await;
    assert_eq!(folder.settled_signer(&store.log()).unwrap().key, key(8));
    assert_eq!(folder.log_key().unwrap(), first.key.verifying_key());
}

#[tokio::test]
async fn anchors_catch_a_lost_end_a_lost_node_and_a_rewrite_by_the_keys_holder() {
    let (fleet, other) = (Fleet::new(), Fleet::new());
    let (a, b, twin) = (fleet.node("a", 7), fleet.node("b", 7), other.node("a", 7));
    other.clock.advance(SignedDuration::from_hours(1));
    for store in [&a, &b, &a, &a, &twin, &twin, &twin] {
        write(store).await;
    }
    let lines = export(&a);
    assert_eq!(verify(&[&lines], &[&lines[3], &lines[5]]).unwrap().unanchored, 2);
    for (tampered, anchor) in [(lines[..4].to_vec(), 5), (without("b", &lines), 3), (export(&twin), 5)] {
        assert!(verify(&[&tampered], &[]).is_ok());
        assert!(verify(&[&tampered], &[&lines[1], &lines[anchor]]).is_err());
    }
}

#[tokio::test]
async fn archives_and_the_store_verify_together_and_the_store_alone() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node("a", 7), fleet.node("b", 7));
    write(&b).await;
    for next in [8, 9, 10] {
        rotate(&a, next).await;
        write(&a).await;
        assert!(fleet.archive(&a).await.unwrap());
    }
    let (old, stored) = (fleet.archives(), export(&a));
    assert_eq!(stored.len(), 3 + 2 + 2, "three handovers, two heads, and the commit that says so");
    assert_eq!(verify(&[&old[0], &old[1], &old[2], &stored], &[]).unwrap().archived, 0);
    assert_eq!(verify(&[&old[2], &stored], &[]).unwrap().archived, 12);
    assert_eq!(verify(&[&stored], &[]).unwrap().archived, 18);
    assert!(verify(&[&old[0], &old[2], &stored], &[]).is_err());
    for at in 0..stored.len() {
        assert!(verify(&[&[&stored[..at], &stored[at + 1..]].concat()], &[]).is_err(), "{at}");
    }
    // Neither the claim that a line was archived nor its carried seal stands in for its anchor.
    assert!([&old[0][1], &old[0][5], &stored[0]].iter().all(|anchor| verify(&[&stored], &[anchor]).is_err()));

    // A node whose every line was archived goes on with its chain.
    write(&fleet.node("b", 7)).await;
    assert!(verify(&[&export(&a)], &[]).is_ok());
}

#[tokio::test]
async fn dropping_the_oldest_lines_does_not_pass_for_archiving() {
    let fleet = Fleet::new();
    let store = fleet.node("a", 7);
    for _ in 0..3 {
        write(&store).await;
    }
    assert!(verify(&[&export(&store)[3..]], &[]).unwrap_err().fault.contains("archived"));
}

#[tokio::test]
async fn nothing_is_deleted_unless_its_archive_reads_back_the_same() {
    let fleet = Fleet::new();
    let store = fleet.node("a", 7);
    write(&store).await;
    write(&store).await;
    let (before, taken) = (export(&store), fleet.scratch.path().join("old/log-000000000000001.jsonl.gz"));
    std::fs::create_dir(taken.parent().unwrap()).unwrap();
    std::fs::write(&taken, gzip(&(before.join("\n").replace("note", "nope") + "\n"))).unwrap();
    assert!(fleet.archive(&store).await.is_err());
    assert_eq!(export(&store), before);
}

#[tokio::test]
async fn an_archive_whose_commit_was_lost_is_taken_up_again() {
    let (disk, clock, scratch) = (Disk::default(), Clock::default(), tempfile::tempdir().unwrap());
    let archive = async |store: &Store| {
        archive::one_file(store, scratch.path(), signer().key.verifying_key(), jiff::Timestamp::MAX).await
    };
    let store = disk.store(&clock).unwrap();
    write(&store).await;
    write(&store).await;
    let store_later = disk.after_power_cut().store(&clock).unwrap();
    assert!(archive(&store).await.is_err());
    write(&store_later).await;
    assert!(archive(&store_later).await.unwrap());
    assert_eq!(verify(&[&export(&store_later)], &[]).unwrap().archived, 4);
}

#[test]
fn lines_appended_to_an_archive_as_a_second_gzip_member_are_read() {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("log.jsonl.gz");
    std::fs::write(&path, [gzip("sealed\n"), gzip("forged\n")].concat()).unwrap();
    assert_eq!(std::io::read_to_string(files::open(&path).unwrap()).unwrap(), "sealed\nforged\n");
}

#[test]
fn an_anchors_place_is_a_folder_or_a_bucket() {
    let shown = |place| Destination::new(Path::new(place)).ok().map(|it| it.to_string());
    assert_eq!(shown("s3://b").as_deref(), Some("s3://b/"));
    assert_eq!(shown("s3://b/x/y"), shown("s3://b/x/y/"));
    assert_eq!((shown("s3://"), shown("https://b/x")), (None, None));
}
