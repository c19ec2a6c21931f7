//! The `/etc/hosts` of each confined agent. It has no wildcards, so it grows as the agent reaches other accounts.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, Mode, OFlags, linkat, open, openat, unlinkat};

use super::names::{account_name, fixed_names};

/// Holds the files of each running `countersign run`, named for its keys. No other agent can read them there.
#[derive(Clone, Debug)]
pub struct HostsFolder(PathBuf);

/// Locked while it is in use, and removed afterwards.
pub struct RunFile {
    path: PathBuf,
    /// Its other names.
    links: Vec<PathBuf>,
    _lock: File,
}

impl HostsFolder {
    pub fn within(state: &Path) -> Self {
        Self(state.join("hosts"))
    }

    /// The system's entries, and the gateway's names. Each of the keys leads to it.
    pub fn create(&self, keys: &[&str], system: &[u8], accounts: &[&str]) -> io::Result<RunFile> {
        // Where the endpoint has no name of its own, S3 Control's clients dial the account under `localhost` itself.
        let accounts = accounts.iter().flat_map(|id| Some([account_name(id)?, format!("{id}.localhost")])).flatten();
        let entries: String = fixed_names().chain(accounts).map(|name| entry(&name)).collect();
        self.write(keys, &[system, b"\n", entries.as_bytes()].concat())
    }

    /// One file, under each of the names.
    pub fn write(&self, names: &[&str], content: &[u8]) -> io::Result<RunFile> {
        let (name, links) = names.split_first().ok_or(ErrorKind::InvalidInput)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        // Root may be running this in another user's state folder, so no link there is followed.
        let folder = File::from(open(&self.0, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?);
        // Otherwise another `run` could sweep the new file away before it is locked.
        folder.lock()?;
        sweep(&folder)?;
        let new = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(openat(&folder, *name, new, Mode::from_raw_mode(0o644))?);
        file.lock()?;
        file.write_all(content)?;
        links.iter().try_for_each(|link| linkat(&folder, *name, &folder, *link, AtFlags::empty()))?;
        // The gateway adds to it.
        let owner = fs::metadata(self.0.join(".."))?.uid();
        [&folder, &file].into_iter().try_for_each(|file| fchown(file, Some(owner), None))?;
        Ok(RunFile {
            path: self.0.join(name),
            links: links.iter().map(|link| self.0.join(link)).collect(),
            _lock: file,
        })
    }

    /// Does nothing for a key that has no file. It writes in place, since a mount would not follow a rename.
    /// Go caches the hosts file for 5 s, so its calls to the new name may fail for that long.
    pub fn add_account(&self, key: &str, account: &str) -> io::Result<()> {
        let Some(entry) = account_name(account).map(|name| entry(&name)) else { return Ok(()) };
        let mut file = match File::options().read(true).append(true).open(self.0.join(key)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            opened => opened?,
        };
        let mut known = Vec::new();
        file.read_to_end(&mut known)?;
        if String::from_utf8_lossy(&known).contains(&entry) { Ok(()) } else { file.write_all(entry.as_bytes()) }
    }
}

impl RunFile {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for RunFile {
    fn drop(&mut self) {
        self.links.iter().chain([&self.path]).for_each(|path| drop(fs::remove_file(path)));
    }
}

/// Removes what a killed `run` left.
fn sweep(folder: &File) -> io::Result<()> {
    for found in Dir::read_from(folder)?.flatten() {
        let file = openat(folder, found.file_name(), OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()).map(File::from);
        if file.is_ok_and(|file| file.metadata().is_ok_and(|it| it.is_file()) && file.try_lock().is_ok()) {
            let _ = unlinkat(folder, found.file_name(), AtFlags::empty());
        }
    }
    Ok(())
}

fn entry(name: &str) -> String {
    format!("127.0.0.1 {name}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_is_added_once_and_only_to_its_keys_file() {
        let state = tempfile::tempdir().unwrap();
        let folder = HostsFolder::within(state.path());
        let [ours, theirs] = ["ours", "theirs"].map(|key| folder.create(&[key], b"192.0.2.1 kept", &[]).unwrap());
        let before = fs::read_to_string(theirs.path()).unwrap();
        assert!(before.starts_with("192.0.2.1 kept\n") && before.contains(" sync-countersign.localhost\n"));
        for (key, account) in
            [("ours", "111122223333"), ("ours", "111122223333"), ("ours", "1\n0.0.0.0 ab"), ("none", "444455556666")]
        {
            folder.add_account(key, account).unwrap();
        }
        let after = fs::read_to_string(ours.path()).unwrap();
        assert_eq!(after.strip_prefix(&before), Some("127.0.0.1 111122223333.countersign.localhost\n"));
        assert_eq!(fs::read_to_string(theirs.path()).unwrap(), before);
    }

    #[test]
    fn a_link_in_place_of_the_folder_is_not_followed() {
        let [state, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        fs::write(other.path().join("kept"), "").unwrap();
        std::os::unix::fs::symlink(other.path(), state.path().join("hosts")).unwrap();
        assert!(HostsFolder::within(state.path()).create(&["key"], b"", &[]).is_err());
        assert!(other.path().join("kept").exists());
    }

    #[test]
    fn no_file_outlives_its_run_for_long() {
        let state = tempfile::tempdir().unwrap();
        let folder = HostsFolder::within(state.path());
        let running = folder.create(&["running"], b"", &[]).unwrap();
        fs::write(folder.0.join("killed"), "").unwrap();
        drop(folder.create(&["ended"], b"", &[]).unwrap());
        let left: Vec<_> = fs::read_dir(&folder.0).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert_eq!(left, [running.path()]);
    }
}
