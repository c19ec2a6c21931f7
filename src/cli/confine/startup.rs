//! Keeping the command from changing what the operator will later run unconfined.
//!
//! Only what exists can be mounted read-only, so a placeholder stands where something is missing. A symbolic link cannot
//! be mounted over at all, so it is put back afterwards if it was changed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use crate::cli::routes;

/// What to do about a path that does not exist.
#[derive(Clone, Copy, PartialEq)]
pub enum Absent {
    Ignore,
    File,
    /// A file that does what its absence would have done.
    FileWith(&'static str),
    Folder,
    /// Move aside whatever is there afterwards.
    Watch,
}

/// A comment to shells and to Git.
const MARK: &str = "# `countersign run` holds this name while an agent runs, and then removes the file.\n";
const MAX_LINKS: usize = 16;
const MAX_ENTRIES: usize = 2000;

#[derive(Default)]
pub struct Startup {
    /// Real paths, none inside another.
    pub read_only: BTreeSet<PathBuf>,
    /// By path, where a link led at the start, or `None` if nothing was there.
    watched: BTreeMap<PathBuf, Option<PathBuf>>,
    /// Each has a shared lock, since removing one would unmount it in another `run`.
    placeholders: Vec<(PathBuf, File)>,
    made_folders: BTreeSet<PathBuf>,
}

impl Startup {
    /// Leaves out what is at or inside a `writable` path.
    pub fn guard(mut paths: Vec<(PathBuf, Absent)>, writable: &[PathBuf]) -> Self {
        let mut startup = Self::default();
        let writable: Vec<_> =
            writable.iter().filter_map(|it| Some(startup.follow(&std::path::absolute(it).ok()?))).collect();
        startup.watched.clear();
        // What exists comes first, so that no placeholder is made inside a folder that is read-only anyway.
        paths.sort_by_cached_key(|(path, _)| !path.exists());
        for (path, absent) in paths {
            // Among programs or hooks, a link that leads nowhere would run whatever is put there.
            let dangling = if absent == Absent::Folder { Absent::Watch } else { Absent::Ignore };
            let links = entries(&path).filter(|it| it.is_symlink() && !it.is_dir()).map(|link| (link, dangling));
            for (path, absent) in [(path.clone(), absent)].into_iter().chain(links) {
                let real = startup.follow(&path);
                if !writable.iter().any(|it| real.starts_with(it)) {
                    startup.add(real, absent);
                }
            }
        }
        let all = std::mem::take(&mut startup.read_only);
        let is_covered = |path: &Path| path.ancestors().skip(1).any(|parent| all.contains(parent));
        startup.read_only = all.iter().filter(|path| !is_covered(path)).cloned().collect();
        startup.watched.retain(|path, _| !is_covered(path) && !writable.iter().any(|it| path.starts_with(it)));
        startup
    }

    /// Call it only once every process of the sandbox has ended.
    pub fn release(self) {
        for (path, target) in &self.watched {
            let is_same = target
                .as_ref()
                .map_or(path.symlink_metadata().is_err(), |it| fs::read_link(path).is_ok_and(|now| now == *it));
            if !is_same {
                let aside =
                    path.with_added_extension(format!("changed-{:08x}", RandomState::new().hash_one(path) as u32));
                let kept =
                    fs::rename(path, &aside).map_or(String::new(), |()| format!(" What was there is in {aside:?}."));
                let is_back = target.as_ref().map_or(path.symlink_metadata().is_err(), |it| symlink(it, path).is_ok());
                let outcome = if is_back { "is back as it was" } else { "could not be put back" };
                eprintln!("countersign: {path:?} was changed while the command ran, and {outcome}.{kept}");
            }
        }
        for (path, file) in &self.placeholders {
            // The last `run` to end removes it, unless the operator has put something in it.
            if file.try_lock().is_ok() && is_placeholder(path) {
                match self.made_folders.contains(path) {
                    true => drop(fs::remove_dir(path)),
                    false => drop(fs::remove_file(path)),
                }
            }
        }
        let is_held = |folder: &&PathBuf| self.placeholders.iter().any(|(path, _)| path == *folder);
        self.made_folders.iter().rev().filter(|it| !is_held(it)).for_each(|folder| drop(fs::remove_dir(folder)));
    }

    fn add(&mut self, path: PathBuf, absent: Absent) {
        if is_replaced(&path) || !can_be_changed(&path) || path.ancestors().any(|it| self.read_only.contains(it)) {
            return;
        }
        // Another `run` may be removing its placeholder just now.
        for _ in 0..3 {
            if !path.exists() {
                self.make(&path, absent);
            }
            if !is_placeholder(&path) && path.exists() {
                break;
            }
            let is_locked =
                |file: &File| file.try_lock_shared().is_ok() && file.metadata().is_ok_and(|it| it.nlink() > 0);
            if let Some(file) = File::open(&path).ok().filter(is_locked) {
                self.placeholders.push((path.clone(), file));
                break;
            }
        }
        if path.is_file() || path.is_dir() && path.parent().is_some() {
            self.read_only.insert(path);
        } else if absent != Absent::Ignore && !path.exists() {
            self.watched.insert(path, None);
        }
    }

    fn make(&mut self, path: &Path, absent: Absent) {
        let text = match absent {
            Absent::Ignore | Absent::Watch => return,
            Absent::Folder => None,
            Absent::File => Some(""),
            Absent::FileWith(text) => Some(text),
        };
        let folders: Vec<_> =
            path.ancestors().skip(usize::from(text.is_some())).take_while(|it| !it.exists()).collect();
        self.made_folders.extend(folders.into_iter().rev().filter(|it| fs::create_dir(it).is_ok()).map(Path::to_owned));
        if let Some(text) = text {
            drop(File::create_new(path).and_then(|mut file| file.write_all(format!("{text}{MARK}").as_bytes())));
        }
    }

    /// Where a path really leads, even if nothing is there. The links on the way are watched.
    fn follow(&mut self, path: &Path) -> PathBuf {
        let (mut real, mut links) = (PathBuf::new(), 0);
        let mut steps: Vec<PathBuf> = path.iter().rev().map(PathBuf::from).collect();
        while let Some(step) = steps.pop() {
            match step.to_str() {
                Some(".") => {}
                Some("..") => drop(real.pop()),
                _ => real.push(step),
            }
            if let Some(target) = fs::read_link(&real).ok().filter(|_| links < MAX_LINKS) {
                links += 1;
                steps.extend(target.iter().rev().map(PathBuf::from));
                if !is_replaced(&real) && real.parent().is_some_and(can_be_changed) {
                    self.watched.insert(real.clone(), Some(target));
                }
                real.pop();
            }
        }
        real
    }

    /// The folders above these must stay where they are, or they could not be put back.
    pub fn watched(&self) -> impl Iterator<Item = &PathBuf> {
        self.watched.keys()
    }
}

pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// At any depth, and also in the folders that they lead to.
pub fn links_below(top: &Path) -> Vec<PathBuf> {
    let (mut links, mut waiting) = (Vec::new(), VecDeque::from_iter(entries(top)));
    let mut seen = BTreeSet::from_iter(top.canonicalize().ok());
    for _ in 0..MAX_ENTRIES {
        let Some(path) = waiting.pop_front() else { break };
        if path.is_dir() && path.canonicalize().is_ok_and(|real| seen.insert(real)) {
            waiting.extend(entries(&path).take(MAX_ENTRIES));
        }
        if path.is_symlink() {
            links.push(path);
        }
    }
    links
}

/// An empty folder, or a file of ours that nothing was added to.
fn is_placeholder(path: &Path) -> bool {
    let mut text = String::new();
    match path.is_file() {
        true => File::open(path).and_then(|file| file.take(1024).read_to_string(&mut text)).is_ok() && is_ours(&text),
        false => fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()),
    }
}

fn is_ours(text: &str) -> bool {
    text.strip_suffix(MARK)
        .is_some_and(|rest| rest.is_empty() || routes::run_later().files_with.values().any(|it| it == rest))
}

/// The sandbox has its own of these, so what `/etc/mtab` or a hook linked to `/dev/null` leads to is not there.
fn is_replaced(path: &Path) -> bool {
    ["/dev", "/proc", "/sys"].iter().any(|folder| path.starts_with(folder))
}

/// This user can write to it or to a folder above it, or could give themselves that right.
fn can_be_changed(path: &Path) -> bool {
    let user = rustix::process::getuid().as_raw();
    path.ancestors().any(|it| access(it, Access::WRITE_OK).is_ok() || it.metadata().is_ok_and(|it| it.uid() == user))
}
