use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Embedded;
use crate::store::backend::changes::Uncommitted;
use crate::store::backend::rows::{Backend, Entry, Rows, Scan, Space};
use crate::store::error::StoreError;
use crate::store::testing::Disk;

type Model = BTreeMap<(bool, u8), Vec<u8>>;

const HALF: usize = Disk::JOURNAL_BYTES / 2;

#[derive(Clone, Debug)]
enum Edit {
    Put(u8, Vec<u8>),
    Remove(u8),
    RemoveRange(u8, u8),
}

#[derive(Clone, Debug)]
enum Step {
    /// Edits to the log if the flag is set, and else to the state.
    Commit(Vec<(bool, Edit)>),
    GiveUp(Vec<(bool, Edit)>),
    /// The disk fails after that many operations of this commit, and then these unsynced sectors survive a power cut.
    Crash(Vec<(bool, Edit)>, usize, u64),
    Rest,
}

fn space(is_log: bool) -> Space {
    if is_log { Space::Log } else { Space::State }
}

fn step() -> impl Strategy<Value = Step> {
    let (key, length) = (0..40_u8, prop_oneof![9 => 0..300_usize, 3 => 0..9000_usize, 1 => 0..40_000_usize]);
    let edit = prop_oneof![
        8 => (key.clone(), any::<u8>(), length).prop_map(|(key, byte, length)| Edit::Put(key, vec![byte; length])),
        4 => key.clone().prop_map(Edit::Remove),
        1 => (key, 0..12_u8).prop_map(|(start, count)| Edit::RemoveRange(start, start + count)),
    ];
    let edits = vec((prop::bool::weighted(0.2), edit), 0..8).boxed();
    prop_oneof![
        12 => edits.clone().prop_map(Step::Commit),
        1 => edits.clone().prop_map(Step::GiveUp),
        3 => (edits, prop_oneof![0..3_usize, 0..30_usize], prop_oneof![any::<u64>(), Just(u64::MAX)])
            .prop_map(|(edits, after, spared)| Step::Crash(edits, after, spared)),
        1 => Just(Step::Rest),
    ]
}

fn edited(model: &Model, edits: &[(bool, Edit)]) -> Model {
    let mut model = model.clone();
    for (is_log, edit) in edits {
        match edit {
            Edit::Put(key, value) => drop(model.insert((*is_log, *key), value.clone())),
            Edit::Remove(key) => drop(model.remove(&(*is_log, *key))),
            Edit::RemoveRange(start, end) => model.retain(|key, _| !((*is_log, *start)..(*is_log, *end)).contains(key)),
        }
    }
    model
}

fn commit(backend: &Embedded, edits: &[(bool, Edit)], end: Result<(), StoreError>) -> Result<(), StoreError> {
    backend.write(&mut |rows| {
        let mut rows = Uncommitted::on(rows);
        for (is_log, edit) in edits {
            match edit {
                Edit::Put(key, value) => rows.set(space(*is_log), &[*key], Some(value.as_slice().into())),
                Edit::Remove(key) => rows.set(space(*is_log), &[*key], None),
                Edit::RemoveRange(start, end) => (*start..*end).for_each(|key| rows.set(space(*is_log), &[key], None)),
            }
        }
        end.clone().map(|()| rows.into_changes())
    })
}

fn contents(rows: &dyn Rows) -> Model {
    let of = |is_log| {
        let rows = rows.scan(space(is_log), Scan::all(usize::MAX)).unwrap();
        rows.into_iter().map(move |(key, value)| ((is_log, key[0]), value.to_vec()))
    };
    of(false).chain(of(true)).collect()
}

fn assert_reads_like(rows: &dyn Rows, model: &Model, (start, end, limit): (u8, u8, usize)) {
    assert!(contents(rows) == *model);
    assert!(
        (0..40)
            .all(|key| rows.get(Space::State, &[key]).unwrap().as_deref() == model.get(&(false, key)).map(|it| &**it))
    );
    for (backwards, bytes) in [(false, usize::MAX), (true, usize::MAX), (false, 400), (true, 400)] {
        let scan = Scan { keys: &[start]..&[end], backwards, rows: limit, bytes, keys_only: false };
        let within = model.iter().filter(|((is_log, key), _)| !is_log && (start..end).contains(key));
        let all: Vec<Entry> = scan.walk(within).map(|(key, it)| (vec![key.1].into(), it.as_slice().into())).collect();
        let fits = |count: &usize| all[..*count].iter().map(|(_, value)| value.len()).sum::<usize>() < bytes;
        assert!(
            rows.scan(Space::State, scan.clone()).unwrap() == all[..(0..all.len().min(limit)).take_while(fits).count()]
        );
        assert!(scan.paged(rows, Space::State).map(Result::unwrap).eq(all));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn it_reads_like_a_map_and_a_crash_keeps_all_of_a_commit_or_none(
        steps in vec((step(), (0..25_u8, 15..41_u8, 0..6_usize)), 40),
    ) {
        let (mut disk, mut model) = (Disk::default(), Model::new());
        let mut backend = disk.backend().unwrap();
        for (step, span) in steps {
            match step {
                Step::Commit(edits) => {
                    let before = backend.snapshot().unwrap();
                    commit(&backend, &edits, Ok(())).unwrap();
                    assert_reads_like(&*before, &model, span);
                    model = edited(&model, &edits);
                }
                Step::GiveUp(edits) => assert!(commit(&backend, &edits, Err(StoreError::Closed)).is_err()),
                Step::Crash(edits, after, mut spared) => {
                    disk.fail_after(after);
                    let is_acknowledged = commit(&backend, &edits, Ok(())).is_ok();
                    disk = disk.after_power_cut_sparing(|| {
                        spared = spared.rotate_left(1);
                        spared % 2 == 1
                    });
                    backend = disk.backend().unwrap();
                    let with_it = edited(&model, &edits);
                    if is_acknowledged || contents(&*backend.snapshot().unwrap()) == with_it {
                        model = with_it;
                    }
                }
                Step::Rest => backend.rest().unwrap(),
            }
            assert_reads_like(&*backend.snapshot().unwrap(), &model, span);
        }
    }
}

/// With rows 0 to 3, of which the last three are only in the journal.
fn crashed_disk() -> Disk {
    let disk = Disk::default();
    let backend = disk.backend().unwrap();
    (0..4).for_each(|key| commit(&backend, &[(false, Edit::Put(key, vec![key; 99]))], Ok(())).unwrap());
    disk.after_power_cut()
}

fn count_rows(disk: &Disk) -> Result<usize, String> {
    disk.backend().map(|backend| contents(&*backend.snapshot().unwrap()).len()).map_err(|error| error.to_string())
}

#[test]
fn a_journal_that_is_lost_or_damaged_is_not_taken_for_a_shorter_one() {
    let after = |edit: fn(&mut Vec<u8>)| {
        let disk = crashed_disk();
        disk.edit_journal(edit);
        count_rows(&disk)
    };
    assert_eq!(after(|_| ()), Ok(4));
    assert!(after(Vec::clear).unwrap_err().contains("store.journal is missing"));
    assert!(after(|journal| journal.truncate(4096)).unwrap_err().contains("cut short"));
    // The second frame of either half: its epoch, and its content.
    assert!(after(|journal| journal.chunks_mut(HALF).for_each(|it| it[4096] ^= 1)).unwrap_err().contains("bad frame"));
    assert!(after(|journal| journal.chunks_mut(HALF).for_each(|it| it[4150] ^= 1)).unwrap_err().contains("bad frame"));
    // This is how an operator goes on without it.
    assert_eq!(after(|journal| *journal = vec![0; Disk::JOURNAL_BYTES]), Ok(1));
}

#[test]
fn a_bad_last_frame_of_one_half_is_damage_if_the_other_goes_on() {
    let disk = Disk::default();
    let backend = disk.backend().unwrap();
    let put = |key| commit(&backend, &[(false, Edit::Put(key, vec![key; 99]))], Ok(()));
    (0..=6).for_each(|key| put(key).unwrap());
    // The checkpoint that the next commit begins never lands.
    disk.fail_database();
    put(7).unwrap();
    assert_eq!(count_rows(&disk.after_power_cut()), Ok(8));
    let disk = disk.after_power_cut();
    disk.edit_journal(|journal| journal.chunks_mut(HALF).for_each(|half| half[HALF - 4096 + 50] ^= 1));
    assert!(count_rows(&disk).unwrap_err().contains("bad frame"));
}

#[test]
fn after_a_failed_write_it_can_be_read_but_not_written() {
    let disk = crashed_disk();
    let backend = disk.backend().unwrap();
    commit(&backend, &[], Ok(())).unwrap();
    disk.fail_after(0);
    assert!(commit(&backend, &[(false, Edit::Remove(0))], Ok(())).is_err());
    disk.fail_after(1000);
    assert!(commit(&backend, &[(false, Edit::Remove(1))], Ok(())).is_err());
    assert_eq!(contents(&*backend.snapshot().unwrap()).len(), 4);
}

#[test]
fn a_store_at_rest_needs_no_journal() {
    let disk = crashed_disk();
    disk.backend().unwrap().rest().unwrap();
    let disk = disk.after_power_cut();
    disk.edit_journal(Vec::clear);
    assert_eq!(count_rows(&disk), Ok(4));
}
