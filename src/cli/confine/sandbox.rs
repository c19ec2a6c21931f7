//! The bubblewrap command line: the machine as it is, less what would get an agent around the gateway.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::fs::{MemfdFlags, memfd_create};

use super::launch::{ENTER, HOSTS, Launch};
use super::startup::{Absent, Startup, entries, links_below};
use super::{git, seccomp};
use crate::cli::routes::{self, RunLater};

/// A user namespace of its own would let the command leave these mounts behind and rename what they pin.
const ISOLATION: &str = "--unshare-user --disable-userns --unshare-pid --cap-drop ALL --die-with-parent";
/// A new /dev has neither the disks nor the operator's other terminals.
const SYSTEM: &str = "--proc /proc --dev /dev --ro-bind-try /sys /sys";
/// Prefixes of the names in /dev that are passed through.
const DEVICES: [&str; 8] = ["dri", "dxg", "kfd", "kvm", "log", "nvidia", "shm", "snd"];

const PAUSE: Duration = Duration::from_millis(5);
const MAX_PAUSES: u32 = 1000;

/// What must be kept until the command has ended.
pub struct Sandbox {
    startup: Startup,
    /// The system call filter, and the file in which bubblewrap names the sandbox's first process.
    inherited: Option<[File; 2]>,
}

/// A command that runs `program` in the sandbox.
pub fn confined(launch: &Launch, program: &Path) -> Result<(Command, Sandbox)> {
    // Otherwise the command could make one, with a `credential_process` for the gateway to run.
    if let Some(home) = dirs::home_dir() {
        let _ = fs::DirBuilder::new().mode(0o700).create(home.join(".aws"));
    }
    let mut sandbox = Sandbox { startup: Startup::guard(run_later(), &launch.writable), inherited: None };
    // Afterwards, bubblewrap's failure could not be told from the command's.
    let (mut trial, inherited) = bubblewrap(launch, program, &sandbox.startup)?;
    let trial = trial.arg(ENTER).stdin(Stdio::null()).output().context("bubblewrap (bwrap) is not installed")?;
    let said = String::from_utf8_lossy(&trial.stderr);
    ensure!(trial.status.success(), "bubblewrap 0.8 or later, with user namespaces, is needed: {}", said.trim());
    drop(inherited);
    let (command, inherited) = bubblewrap(launch, program, &sandbox.startup)?;
    sandbox.inherited = Some(inherited);
    Ok((command, sandbox))
}

impl Drop for Sandbox {
    /// What the command left in the background dies a moment after it, and could take a placeholder's name meanwhile.
    fn drop(&mut self) {
        let first = self.inherited.as_mut().and_then(|[_, info]| first_process(info));
        for _ in 0..MAX_PAUSES {
            // The first process of a namespace becomes a zombie only once the others are gone.
            let state = first.and_then(|pid| fs::read_to_string(format!("/proc/{pid}/status")).ok());
            if state.is_none_or(|state| state.contains("\nState:\tZ")) {
                return std::mem::take(&mut self.startup).release();
            }
            std::thread::sleep(PAUSE);
        }
        eprintln!("countersign: the command's processes have not ended, so its links were not checked");
    }
}

fn first_process(info: &mut File) -> Option<u64> {
    let mut text = String::new();
    info.rewind().and_then(|()| info.read_to_string(&mut text)).ok()?;
    serde_json::from_str::<serde_json::Value>(&text).ok()?.get("child-pid")?.as_u64()
}

fn run_later() -> Vec<(PathBuf, Absent)> {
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

fn bubblewrap(launch: &Launch, program: &Path, startup: &Startup) -> Result<(Command, [File; 2])> {
    let secrets = resolve(launch.hidden.iter().cloned().chain(routes::files()));
    let mut read_only = resolve(launch.read_only.iter().cloned().chain([program.to_owned()]));
    read_only.extend(startup.read_only.iter().cloned());
    let sockets = routes::sockets().into_iter().filter_map(|path| path.canonicalize().ok());

    let mut command = Command::new("bwrap");
    command.args(ISOLATION.split(' ')).args(["--bind", "/", "/"]);
    // A mount point cannot be renamed, even once another mount covers it. Mounting the deepest first leaves only
    // the top folders showing, so files can still be moved between the others.
    let pinned = secrets.iter().chain(&read_only).chain(startup.watched());
    let parents: BTreeSet<_> = pinned.flat_map(|path| path.ancestors().skip(1)).collect();
    for parent in parents.into_iter().rev().filter(|parent| parent.parent().is_some() && parent.is_dir()) {
        command.arg("--bind").args([parent, parent]);
    }
    command.args(SYSTEM.split(' '));
    let is_passed =
        |device: &PathBuf| DEVICES.iter().any(|name| device.to_string_lossy().starts_with(&format!("/dev/{name}")));
    for device in entries(Path::new("/dev")).filter(is_passed) {
        command.arg("--dev-bind-try").args([&device, &device]);
    }
    for path in &read_only {
        command.arg("--ro-bind").args([path, path]);
    }
    let hidden: BTreeSet<_> = secrets.into_iter().chain(sockets).collect();
    for path in hidden.iter().filter(|path| !path.ancestors().skip(1).any(|parent| hidden.contains(parent))) {
        match path.is_dir() {
            true => command.arg("--tmpfs").arg(path),
            false => command.args(["--ro-bind", "/dev/null"]).arg(path),
        };
    }
    let bundle = std::env::var_os("AWS_CA_BUNDLE").map(PathBuf::from);
    for path in launch.readable.iter().chain(&bundle).filter_map(|path| path.canonicalize().ok()) {
        command.arg("--ro-bind").args([&path, &path]);
    }

    if let Some(hosts) = &launch.hosts {
        command.arg("--ro-bind").arg(hosts.canonicalize()?).arg(fs::canonicalize(HOSTS)?);
    }

    let filter = inheritable(&seccomp::filter()?)?;
    command.arg("--seccomp").arg(filter.as_raw_fd().to_string());
    let info = inheritable(&[])?;
    command.arg("--info-fd").arg(info.as_raw_fd().to_string());
    command.arg("--").arg(program);
    Ok((command, [filter, info]))
}

/// Where the paths that exist really are, and the files that links directly inside them lead to.
fn resolve(paths: impl Iterator<Item = PathBuf>) -> BTreeSet<PathBuf> {
    let with_links = |path: PathBuf| entries(&path).filter(|entry| entry.is_symlink()).chain([path]);
    // `AWS_CONFIG_FILE=/dev/null` is a common way to name no file.
    let is_device = |path: &PathBuf| path.metadata().is_ok_and(|file| file.file_type().is_char_device());
    paths.flat_map(with_links).filter_map(|path| path.canonicalize().ok()).filter(|path| !is_device(path)).collect()
}

fn inheritable(bytes: &[u8]) -> Result<File> {
    let mut file = File::from(memfd_create("countersign", MemfdFlags::empty())?);
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}
