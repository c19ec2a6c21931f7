//! Trying to read the secrets from inside the sandbox. The command starts only if that fails.
//!
//! The files are listed outside, since a sandbox might hide a folder's names and still open what is in it.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::places::Places;
use super::startup::entries;
use crate::text::and_more;

/// The hidden subcommand that calls [`report`].
pub const PROBE: &str = "probe";
/// The report's last line. A sandbox that ran nothing would not print it.
const DONE: &str = "probed";
/// For each secret file or folder, the nearest first.
const MAX_TRIED: usize = 100;
/// macOS has each of a user's files here too, and that is no link.
const DATA_VOLUME: &str = "/System/Volumes/Data";

/// `sandbox` runs this program. `needed` says what it takes for that to work.
pub fn check(mut sandbox: Command, places: &Places, needed: &str) -> Result<()> {
    let files = places.secrets.iter().flat_map(|top| files_at(top)).filter(|file| !places.readable.contains(file));
    sandbox.args([PROBE, "--"]).args(files.flat_map(spellings)).stdin(Stdio::null());
    let output = sandbox.output().with_context(|| format!("{needed} is needed"))?;
    let (report, said) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let mut open = Vec::from_iter(report.lines());
    ensure!(output.status.success(), "{needed} is needed: {}", said.trim());
    ensure!(open.pop() == Some(DONE), "the sandbox did not run the check of what it hides");
    let first = open.first().unwrap_or(&"");
    ensure!(open.is_empty(), "the sandbox does not hide {}", and_more(first, open.len()));
    Ok(())
}

/// A line for each of the files that can be read here. Bubblewrap puts a device in the place of one that it hides.
pub fn report(files: &[PathBuf]) -> String {
    let is_open = |path: &&PathBuf| File::open(path).is_ok_and(|file| file.metadata().map_or(true, |it| it.is_file()));
    files.iter().filter(is_open).map(|path| format!("{path:?}\n")).chain([DONE.into()]).collect()
}

fn files_at(top: &Path) -> Vec<PathBuf> {
    let (mut files, mut waiting) = (Vec::new(), VecDeque::from([top.to_owned()]));
    while let Some(path) = waiting.pop_front().filter(|_| files.len() < MAX_TRIED) {
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => waiting.extend(entries(&path)),
            Ok(found) if found.is_file() => files.push(path),
            _ => {}
        }
    }
    files
}

/// Seatbelt goes by names, so the file is also tried by the others that it has on a Mac.
fn spellings(file: PathBuf) -> Vec<PathBuf> {
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let on_volume = Path::new(DATA_VOLUME).join(file.strip_prefix("/").unwrap_or(&file));
    let mut names = vec![file.as_os_str().to_ascii_uppercase().into(), on_volume];
    names.retain(|name| identity(name).is_some_and(|it| Some(it) == identity(&file)));
    names.push(file);
    names
}
