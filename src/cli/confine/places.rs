//! The files and folders that a sandbox closes, by their real paths, whichever system it is on.
//!
//! A hard link or a second mount is another real path, and stays open.

use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::git;
use super::launch::Launch;
use super::startup::{Absent, Startup, entries, links_below};
use crate::cli::routes::{self, RunLater};

/// Some of them may not exist.
#[derive(Default)]
pub struct Places {
    /// The gateway's files, and credentials.
    pub secrets: BTreeSet<PathBuf>,
    /// Browsers' profiles, which hold sessions of the console.
    pub browsers: BTreeSet<PathBuf>,
    pub sockets: BTreeSet<PathBuf>,
    pub read_only: BTreeSet<PathBuf>,
    /// Links, and names that nothing has yet, which must stay as they are.
    pub watched: BTreeSet<PathBuf>,
    /// Files that can be read, even inside a hidden folder.
    pub readable: BTreeSet<PathBuf>,
}

impl Places {
    pub fn new(launch: &Launch, program: &Path, startup: &Startup) -> Self {
        let existing = |paths: Vec<PathBuf>| paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let bundle = std::env::var_os("AWS_CA_BUNDLE").map(PathBuf::from);
        let mut read_only = with_links(launch.read_only.iter().cloned().chain([program.to_owned()]));
        read_only.extend(startup.read_only.iter().map(|path| real(path)));
        Self {
            secrets: with_links(launch.hidden.iter().cloned().chain(routes::files())),
            browsers: existing(routes::browsers()),
            sockets: routes::sockets().iter().map(|path| real(path)).collect(),
            read_only,
            watched: startup.watched().map(|path| in_real_folder(path)).collect(),
            readable: existing(launch.readable.iter().cloned().chain(bundle).collect()),
        }
    }

    pub fn hidden(&self) -> impl Iterator<Item = &PathBuf> {
        self.secrets.iter().chain(&self.browsers)
    }
}

/// The folders above these, short of the root. Renaming one would take what is inside from under its protection.
pub fn parents<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> BTreeSet<&'a Path> {
    paths.flat_map(|path| path.ancestors().skip(1)).filter(|parent| parent.parent().is_some()).collect()
}

pub fn run_later() -> Vec<(PathBuf, Absent)> {
    let RunLater { files, folders, programs, watched, if_present, files_with } = routes::run_later();
    let lists = [
        (files, Absent::File),
        (folders, Absent::Folder),
        (programs, Absent::Folder),
        (watched, Absent::Watch),
        (if_present, Absent::Ignore),
    ];
    let listed = lists.into_iter().flat_map(|(list, absent)| list.iter().map(move |template| (template, absent)));
    let listed = listed.chain(files_with.iter().map(|(template, text)| (template, Absent::FileWith(text))));
    let mut paths: Vec<_> = listed.filter_map(|(template, absent)| Some((routes::expand(template)?, absent))).collect();
    let links = folders.iter().filter_map(|template| routes::expand(template)).flat_map(|folder| links_below(&folder));
    paths.extend(links.map(|link| (link, Absent::Watch)));
    // A relative entry stands for whichever folder the operator will be in.
    let search = std::env::var_os("PATH").unwrap_or_default();
    paths.extend(std::env::split_paths(&search).filter(|it| it.is_absolute()).map(|it| (it, Absent::Folder)));
    if let Ok(working) = std::env::current_dir() {
        paths.extend(git::command_files(&working, dirs::home_dir().as_deref()));
    }
    paths
}

/// Where the paths really are, and the files that links directly inside them lead to.
fn with_links(paths: impl Iterator<Item = PathBuf>) -> BTreeSet<PathBuf> {
    let and_links = |path: PathBuf| entries(&path).filter(|entry| entry.is_symlink()).chain([path]);
    // `AWS_CONFIG_FILE=/dev/null` is a common way to name no file.
    let is_device = |path: &PathBuf| path.metadata().is_ok_and(|file| file.file_type().is_char_device());
    paths.flat_map(and_links).map(|path| real(&path)).filter(|path| !is_device(path)).collect()
}

/// Without links, such as macOS's `/tmp` and `/var`, and in the case that the disk has, as far as it exists.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| in_real_folder(path))
}

fn in_real_folder(path: &Path) -> PathBuf {
    path.parent().zip(path.file_name()).map_or_else(|| path.to_owned(), |(folder, name)| real(folder).join(name))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_path_through_a_link_is_named_by_where_it_leads_even_if_it_is_missing() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        fs::create_dir_all(top.join("private/var/state")).unwrap();
        symlink("private/var", top.join("var")).unwrap();
        let hidden = vec![top.join("var/state"), top.join("var/not/yet"), "/dev/null".into()];
        let places =
            Places::new(&Launch { hidden, ..Launch::default() }, &top.join("var/program"), &Startup::default());
        let ours = Vec::from_iter(places.secrets.iter().filter_map(|path| path.strip_prefix(&top).ok()));
        assert_eq!(ours, ["private/var/not/yet", "private/var/state"]);
        assert!(!places.secrets.contains(Path::new("/dev/null")));
        assert_eq!(places.read_only, [top.join("private/var/program")].into());
    }
}
