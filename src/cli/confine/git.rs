//! The files through which a Git repository runs commands.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::startup::{Absent, entries};

/// Each repository takes several mounts, and bubblewrap's time grows with the square of their number.
const MAX_REPOSITORIES: usize = 50;
const MAX_SEARCHED: usize = 5000;
const DEPTH: u8 = 3;

/// For the repositories around and below the working folder, and then those below the home folder.
pub fn command_files(working: &Path, home: Option<&Path>) -> Vec<(PathBuf, Absent)> {
    let mut trees: Vec<_> = working.ancestors().filter(|it| it.join(".git").exists()).map(Path::to_owned).collect();
    for tree in std::iter::once(working).chain(home).flat_map(trees_below) {
        if trees.len() < MAX_REPOSITORIES && !trees.contains(&tree) {
            trees.push(tree);
        }
    }
    let mut files = configured(working);
    for tree in trees {
        let mut folder = tree.join(".git");
        // In a linked worktree or a submodule it is a file that names the folder.
        if let Some(named) = named_in(&folder, "gitdir:") {
            files.push((std::mem::replace(&mut folder, tree.join(named)), Absent::Ignore));
        }
        if let Some(common) = named_in(&folder.join("commondir"), "") {
            folder.push(common);
        }
        add_repository(&folder, DEPTH, &mut files);
        if tree != working {
            files.extend(configured(&tree));
        }
    }
    files
}

fn add_repository(folder: &Path, depth: u8, files: &mut Vec<(PathBuf, Absent)>) {
    if folder.join("HEAD").is_file() {
        files.extend([(folder.join("hooks"), Absent::Folder), (folder.join("config"), Absent::File)]);
        // `commondir` would have Git take both from another folder, and no content makes it harmless.
        for own in entries(&folder.join("worktrees")).chain([folder.to_owned()]) {
            files.extend(["commondir", "config.worktree"].map(|name| (own.join(name), Absent::Watch)));
        }
    }
    let Some(depth) = depth.checked_sub(1) else { return };
    // A submodule's name may have slashes in it.
    let inner = if folder.join("HEAD").is_file() { folder.join("modules") } else { folder.to_owned() };
    entries(&inner).for_each(|module| add_repository(&module, depth, files));
}

fn trees_below(top: &Path) -> Vec<PathBuf> {
    let (mut trees, mut waiting) = (Vec::new(), VecDeque::from([(top.to_owned(), DEPTH)]));
    for _ in 0..MAX_SEARCHED {
        let Some((folder, depth)) = waiting.pop_front() else { break };
        if folder.join(".git").exists() {
            trees.push(folder.clone());
        }
        let Some(depth) = depth.checked_sub(1) else { continue };
        let is_searched = |entry: &fs::DirEntry| {
            let name = entry.file_name();
            entry.file_type().is_ok_and(|it| it.is_dir())
                && !name.as_encoded_bytes().starts_with(b".")
                && name != "node_modules"
                // Looking into other applications' data there has macOS ask the user.
                && !(cfg!(target_os = "macos") && name == "Library")
        };
        let inner = fs::read_dir(&folder).into_iter().flatten().flatten().take(MAX_SEARCHED).filter(is_searched);
        waiting.extend(inner.map(|entry| (entry.path(), depth)));
    }
    trees
}

/// Other folders of hooks, the one that new repositories copy theirs from, and the files that are included.
/// Reading the configuration runs none of its commands.
fn configured(tree: &Path) -> Vec<(PathBuf, Absent)> {
    let mut git = Command::new("git");
    // Not `current_dir`: with `.` on the PATH, that would run a `git` which the tree holds.
    git.arg("-C").arg(tree);
    git.args([
        "config",
        "--null",
        "--show-origin",
        "--type=path",
        "--get-regexp",
        r"^(core\.hookspath|init\.templatedir|include.*\.path)$",
    ]);
    let Ok(output) = git.stdin(Stdio::null()).output() else { return Vec::new() };
    let top = tree.ancestors().find(|it| it.join(".git").exists()).unwrap_or(tree);
    let text = String::from_utf8_lossy(&output.stdout);
    let (mut fields, mut files) = (text.split('\0'), Vec::new());
    while let (Some(origin), Some((key, value))) = (fields.next(), fields.next().and_then(|it| it.split_once('\n'))) {
        files.push(match key {
            _ if value.is_empty() => continue,
            // Husky's hooks are in `.husky/_`, and each runs the file of its name in `.husky`.
            "core.hookspath" if Path::new(value).ends_with(".husky/_") => {
                (top.join(value).with_file_name(""), Absent::Folder)
            }
            "core.hookspath" | "init.templatedir" => (top.join(value), Absent::Folder),
            _ => (top.join(origin.trim_start_matches("file:")).with_file_name("").join(value), Absent::File),
        });
    }
    files
}

fn named_in(file: &Path, label: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(Some(file).filter(|it| it.is_file())?).ok()?;
    Some(text.strip_prefix(label)?.trim().into())
}
