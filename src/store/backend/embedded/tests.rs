use std::collections::BTreeMap;
use std::sync::LazyLock;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::tables::{self, KeyedTables};
use super::{Embedded, Thresholds};
use crate::store::backend::changes::Uncommitted;
use crate::store::backend::format;
use crate::store::backend::rows::{Backend, Changes, KeyValue, Rows, Scan, Space};
use crate::store::error::StoreError;
use crate::store::testing::Disk;

type Model = BTreeMap<(bool, u8), Vec<u8>>;

#[derive(Clone, Debug)]
enum Edit {
    Put(u8, Vec<u8>),
    Remove(u8),
    RemoveRange(u8, u8),
}

#[derive(Clone, Debug)]
enum Move {
    /// Edits to the log if the flag is set, and else to the state.
    Commit(Vec<(bool, Edit)>),
    GiveUp(Vec<(bool, Edit)>),
    /// The disk fails after that many operations of this commit, and then these unsynced sectors survive a power cut.
    Crash(Vec<(bool, Edit)>, usize, u64),
    Restart,
}

fn space(is_log: bool) -> Space {
    if is_log { Space::Log } else { Space::State }
}

fn next_move() -> impl Strategy<Value = Move> {
    let (key, length) = (0..40_u8, prop_oneof![9 => 0..300_usize, 3 => 0..9000_usize, 1 => 0..40_000_usize]);
    let edit = prop_oneof![
        8 => (key.clone(), any::<u8>(), length).prop_map(|(key, byte, length)| Edit::Put(key, vec![byte; length])),
        4 => key.clone().prop_map(Edit::Remove),
        1 => (key, 0..12_u8).prop_map(|(start, count)| Edit::RemoveRange(start, start + count)),
    ];
    let edits = vec((prop::bool::weighted(0.2), edit), 0..8).boxed();
    prop_oneof![
        12 => edits.clone().prop_map(Move::Commit),
        1 => edits.clone().prop_map(Move::GiveUp),
        3 => (edits, prop_oneof![0..3_usize, 0..30_usize], prop_oneof![any::<u64>(), Just(u64::MAX)])
            .prop_map(|(edits, after, spared)| Move::Crash(edits, after, spared)),
        1 => Just(Move::Restart),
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
    backend.write(&<_>::default(), &mut |rows| {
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
        let all: Vec<KeyValue> =
            scan.walk(within).map(|(key, it)| (vec![key.1].into(), it.as_slice().into())).collect();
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
        steps in vec((next_move(), (0..25_u8, 15..41_u8, 0..6_usize)), 40),
    ) {
        let (mut disk, mut model) = (Disk::default(), Model::new());
        let mut backend = disk.backend().unwrap();
        for (step, span) in steps {
            match step {
                Move::Commit(edits) => {
                    let before = backend.snapshot().unwrap();
                    commit(&backend, &edits, Ok(())).unwrap();
                    assert_reads_like(&*before, &model, span);
                    model = edited(&model, &edits);
                }
                Move::GiveUp(edits) => assert!(commit(&backend, &edits, Err(StoreError::Closed)).is_err()),
                Move::Crash(edits, after, mut spared) => {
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
                Move::Restart => {
                    drop(backend);
                    backend = disk.backend().unwrap();
                }
            }
            assert_reads_like(&*backend.snapshot().unwrap(), &model, span);
        }
    }
}

/// Files that hold the same acknowledged commits, some folded and some not, as `kill -9` and a shutdown leave them.
static FILES: LazyLock<([Vec<u8>; 2], Model)> = LazyLock::new(|| {
    let (disk, mut model) = (Disk::default(), Model::new());
    let backend = disk.backend().unwrap();
    for n in 0..30 {
        let edits = [(n % 4 == 0, Edit::Put(n, vec![n + 1; 150 * usize::from(n)])), (false, Edit::Remove(n / 3))];
        commit(&backend, &edits, Ok(())).unwrap();
        model = edited(&model, &edits);
    }
    let killed = disk.file();
    drop(backend);
    ([killed, disk.file()], model)
});

/// Says whether it was refused.
fn assert_whole_or_refused(file: &[u8], damage: impl FnOnce(&mut [u8])) -> bool {
    let mut file = file.to_vec();
    damage(&mut file);
    let opened = Disk::holding(file).backend();
    assert!(opened.iter().all(|backend| contents(&*backend.snapshot().unwrap()) == FILES.1), "commits were lost");
    opened.is_err()
}

#[test]
fn a_damaged_header_loses_no_commit() {
    for file in &FILES.0 {
        assert!(!assert_whole_or_refused(file, |_| ()));
        // Every value of the flags, every bit that no checksum covers, and the order of the two commits.
        (0..16).for_each(|flags| assert!(!assert_whole_or_refused(file, |file| file[9] = flags)));
        for bit in (0..32 * 8).chain(168 * 8..169 * 8).chain(296 * 8..297 * 8) {
            assert_whole_or_refused(file, |file| file[bit / 8] ^= 1 << (bit % 8));
        }
        let zeroed = [64, 192].map(|slot| assert_whole_or_refused(file, |file| file[slot + 1..slot + 128].fill(0)));
        assert!(zeroed.contains(&true));
    }
}

#[test]
fn damage_to_the_last_commit_is_refused() {
    for file in &FILES.0 {
        let last = memchr::memmem::find(file, &[30; 150 * 29]).unwrap();
        assert!(assert_whole_or_refused(file, |file| file[last] ^= 1));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_flipped_bit_or_overwritten_range_leaves_every_commit_or_is_refused(
        file in 0..2_usize,
        page: prop::sample::Index,
        offset in prop_oneof![0..64_usize, 0..4096_usize],
        in_header in prop::option::weighted(0.2, 0..320_usize),
        length in prop_oneof![1..9_usize, 1..600_usize, 1..40_000_usize],
        (kind, noise) in (0..4_u8, vec(any::<u8>(), 61)),
    ) {
        let file = &FILES.0[file];
        let used: Vec<_> = (0..file.len()).step_by(4096).filter(|at| file[*at..][..4096] != [0; 4096]).collect();
        let at = in_header.unwrap_or(page.get(&used) + offset);
        let range = at..file.len().min(at + length);
        assert_whole_or_refused(file, |file| match kind {
            0 => file[at] ^= 1 << (noise[0] % 8),
            1 => file[range].fill(0),
            2 => file[range].fill(u8::MAX),
            _ => file[range].iter_mut().zip(noise.iter().cycle()).for_each(|(byte, noise)| *byte = *noise),
        });
    }
}

#[test]
fn after_any_failed_write_it_can_be_read_but_not_written() {
    for allowed in 0.. {
        // Newly opened, so that what is read comes from the file and not from redb's cache.
        let disk = Disk::holding(FILES.0[0].clone());
        let backend = disk.backend().unwrap();
        disk.fail_after(allowed);
        if commit(&backend, &[(false, Edit::Put(0, vec![1; 2 << 20]))], Ok(())).is_ok() {
            return assert!(allowed > 5);
        }
        disk.fail_after(1000);
        assert!(commit(&backend, &[(false, Edit::Remove(29))], Ok(())).is_err());
        assert!(contents(&*backend.snapshot().unwrap()) == FILES.1);
    }
}

#[test]
fn reads_that_miss_the_cache_work_on_a_full_disk() {
    let disk = Disk::holding(FILES.0[0].clone());
    let file = super::DatabaseFile::open(|| Ok(disk.clone())).unwrap();
    let large = Changes { state: [([99].as_slice().into(), Some(vec![1; 17 << 20].into()))].into(), ..<_>::default() };
    file.commit(|tx| tables::write(tx, &large)).unwrap();
    let stored = KeyedTables::read(&file).unwrap();
    disk.fail_after(0);
    assert!(file.commit(|_| Ok(())).is_err());
    assert!(stored.get(Space::State, &[99]).unwrap().is_some_and(|row| row.len() == 17 << 20));
}

#[test]
fn folding_outpaces_any_writes_in_small_slices() {
    let thresholds = Thresholds { rows: 200, groups: 50, bytes: 100_000, slice: 4096 };
    // Many small rows, few large ones, and one row written again and again.
    for (rows, length, is_new) in [(20, 10, true), (1, 9000, true), (1, 9000, false), (1, 10, false)] {
        let backend = Embedded::on(&Disk::default(), thresholds).unwrap();
        let mut folded = 0;
        for n in 0..160_u32 {
            let key = |row: u32| (u32::from(is_new) * (n * rows + row)).wrapping_mul(0x9e37_79b9).to_be_bytes();
            let state = (0..rows).map(|row| (key(row).as_slice().into(), Some(vec![0; length].into())));
            backend
                .write(&<_>::default(), &mut |_| Ok(Changes { state: state.clone().collect(), ..<_>::default() }))
                .unwrap();

            let (mut groups, mut bytes) = (0, 0);
            let count = |_, group: &[u8]| {
                (groups, bytes) = (groups + 1, bytes + group.len());
                Ok(())
            };
            tables::each_group(&backend.file, count).unwrap();
            assert!(groups <= 2 * thresholds.groups && bytes <= 2 * thresholds.bytes, "{groups} of {bytes}");
            assert!(backend.committed().unfolded().state.len() <= 2 * thresholds.rows);
            let stored =
                KeyedTables::read(&backend.file).unwrap().scan(Space::State, Scan::all(usize::MAX).keys_only());
            let before = std::mem::replace(&mut folded, stored.unwrap().len());
            assert!(folded - before <= 2 * rows as usize + 3);
        }
    }
}

#[test]
fn the_format_number_is_in_the_keyed_table_at_once() {
    let backend = Disk::default().backend().unwrap();
    let state = [(format::KEY.into(), Some(format::FORMAT.to_string().as_bytes().into()))];
    backend.write(&<_>::default(), &mut |_| Ok(Changes { state: state.clone().into(), ..<_>::default() })).unwrap();
    assert!(format::is_current(&KeyedTables::read(&backend.file).unwrap()).unwrap());
    assert_eq!(backend.file.read().unwrap().list_tables().unwrap().count(), 3);
}
