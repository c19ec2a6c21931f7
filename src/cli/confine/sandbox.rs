//! The bubblewrap command line: the machine as it is, less what would get an agent around the gateway.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::fs::{MemfdFlags, memfd_create};

use super::launch::{ENTER, HOSTS, Launch};
use super::seccomp;
use crate::cli::routes;

/// A user namespace of its own would let the command leave these mounts behind and rename what they pin.
const ISOLATION: &str = "--unshare-user --disable-userns --unshare-pid --cap-drop ALL --die-with-parent";
/// A new /dev has neither the disks nor the operator's other terminals.
const SYSTEM: &str = "--proc /proc --dev /dev --ro-bind-try /sys /sys";
/// Prefixes of the names in /dev that are passed through.
const DEVICES: [&str; 8] = ["dri", "dxg", "kfd", "kvm", "log", "nvidia", "shm", "snd"];

/// A command that runs `program` in the sandbox, with the file that it must inherit.
pub fn confined(launch: &Launch, program: &Path) -> Result<(Command, File)> {
    // Otherwise the command could make one, with a `credential_process` for the gateway to run.
    if let Some(home) = dirs::home_dir() {
        let _ = fs::DirBuilder::new().mode(0o700).create(home.join(".aws"));
    }
    // Afterwards, bubblewrap's failure could not be told from the command's.
    let (mut trial, inherited) = bubblewrap(launch, program)?;
    let trial = trial.arg(ENTER).stdin(Stdio::null()).output().context("bubblewrap (bwrap) is not installed")?;
    let said = String::from_utf8_lossy(&trial.stderr);
    ensure!(trial.status.success(), "bubblewrap 0.8 or later, with user namespaces, is needed: {}", said.trim());
    drop(inherited);
    bubblewrap(launch, program)
}

fn bubblewrap(launch: &Launch, program: &Path) -> Result<(Command, File)> {
    let secrets = resolve(launch.hidden.iter().cloned().chain(routes::files()));
    let read_only = resolve(launch.read_only.iter().cloned().chain([program.to_owned()]));
    let sockets = routes::sockets().into_iter().filter_map(|path| path.canonicalize().ok());

    let mut command = Command::new("bwrap");
    command.args(ISOLATION.split(' ')).args(["--bind", "/", "/"]);
    // A mount point cannot be renamed, even once another mount covers it. Mounting the deepest first leaves only
    // the top folders showing, so files can still be moved between the others.
    let parents: BTreeSet<_> = secrets.iter().chain(&read_only).flat_map(|path| path.ancestors().skip(1)).collect();
    for parent in parents.into_iter().rev().filter(|parent| parent.parent().is_some()) {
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
    command.arg("--").arg(program);
    Ok((command, filter))
}

/// Where the paths that exist really are, and the files that links directly inside them lead to.
fn resolve(paths: impl Iterator<Item = PathBuf>) -> BTreeSet<PathBuf> {
    let with_links = |path: PathBuf| entries(&path).filter(|entry| entry.is_symlink()).chain([path]);
    // `AWS_CONFIG_FILE=/dev/null` is a common way to name no file.
    let is_device = |path: &PathBuf| path.metadata().is_ok_and(|file| file.file_type().is_char_device());
    paths.flat_map(with_links).filter_map(|path| path.canonicalize().ok()).filter(|path| !is_device(path)).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn inheritable(bytes: &[u8]) -> Result<File> {
    let mut file = File::from(memfd_create("countersign", MemfdFlags::empty())?);
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}
