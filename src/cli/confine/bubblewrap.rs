//! The bubblewrap command line: the machine as it is, less what would get an agent around the gateway.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::launch::HOSTS;
use super::places::{Places, parents};
use super::seccomp;
use super::startup::entries;

pub const NEEDED: &str = "bubblewrap (bwrap) 0.8 or later, with user namespaces,";

/// A user namespace of its own would let the command leave these mounts behind and rename what they pin.
/// `--disable-userns` is what takes bubblewrap 0.8.
const ISOLATION: &str = "--unshare-user --disable-userns --unshare-pid --cap-drop ALL --die-with-parent";
/// A new /dev has neither the disks nor the operator's other terminals.
const SYSTEM: &str = "--proc /proc --dev /dev --ro-bind-try /sys /sys";
/// Prefixes of the names in /dev that are passed through.
const DEVICES: [&str; 8] = ["dri", "dxg", "kfd", "kvm", "log", "nvidia", "shm", "snd"];

const PAUSE: Duration = Duration::from_millis(5);
const MAX_PAUSES: u32 = 1000;

/// The files that bubblewrap is handed, which must stay open until it has started.
pub struct Inherited {
    _filter: File,
    /// Here it names the sandbox's first process.
    info: File,
}

impl Inherited {
    /// What the command left in the background dies a moment after it, and could take a placeholder's name meanwhile.
    pub fn await_end(&mut self) -> bool {
        let first = self.first_process();
        for _ in 0..MAX_PAUSES {
            // The first process of a namespace becomes a zombie only once the others are gone.
            let state = first.and_then(|pid| fs::read_to_string(format!("/proc/{pid}/status")).ok());
            if state.is_none_or(|state| state.contains("\nState:\tZ")) {
                return true;
            }
            std::thread::sleep(PAUSE);
        }
        false
    }

    fn first_process(&mut self) -> Option<u64> {
        let mut text = String::new();
        self.info.rewind().and_then(|()| self.info.read_to_string(&mut text)).ok()?;
        serde_json::from_str::<serde_json::Value>(&text).ok()?.get("child-pid")?.as_u64()
    }
}

/// The program to run comes after it.
pub fn command(places: &Places, hosts: Option<&Path>) -> Result<(Command, Inherited)> {
    // Only what exists can be mounted over.
    let exists = |path: &&PathBuf| path.exists();
    let read_only = places.read_only.iter().filter(exists);

    let mut command = Command::new("bwrap");
    command.args(ISOLATION.split(' ')).args(["--bind", "/", "/"]);
    // A mount point cannot be renamed, even once another mount covers it. Mounting the deepest first leaves only
    // the top folders showing, so files can still be moved between the others.
    let pinned = places.hidden().filter(exists).chain(read_only.clone()).chain(&places.watched);
    for parent in parents(pinned).into_iter().rev().filter(|parent| parent.is_dir()) {
        command.arg("--bind").args([parent, parent]);
    }
    command.args(SYSTEM.split(' '));
    let is_passed =
        |device: &PathBuf| DEVICES.iter().any(|name| device.to_string_lossy().starts_with(&format!("/dev/{name}")));
    for device in entries(Path::new("/dev")).filter(is_passed) {
        command.arg("--dev-bind-try").args([&device, &device]);
    }
    for path in read_only {
        command.arg("--ro-bind").args([path, path]);
    }
    let hidden: BTreeSet<_> = places.hidden().chain(&places.sockets).filter(exists).map(PathBuf::as_path).collect();
    for path in hidden.iter().filter(|path| !path.ancestors().skip(1).any(|parent| hidden.contains(parent))) {
        match path.is_dir() {
            true => command.arg("--tmpfs").arg(path),
            false => command.args(["--ro-bind", "/dev/null"]).arg(path),
        };
    }
    for path in &places.readable {
        command.arg("--ro-bind").args([path, path]);
    }

    if let Some(hosts) = hosts {
        command.arg("--ro-bind").arg(hosts.canonicalize()?).arg(fs::canonicalize(HOSTS)?);
    }

    let filter = inheritable(&seccomp::filter()?)?;
    command.arg("--seccomp").arg(filter.as_raw_fd().to_string());
    let info = inheritable(&[])?;
    command.arg("--info-fd").arg(info.as_raw_fd().to_string());
    Ok((command, Inherited { _filter: filter, info }))
}

fn inheritable(bytes: &[u8]) -> Result<File> {
    let mut file = in_memory()?;
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}

#[cfg(target_os = "linux")]
fn in_memory() -> Result<File> {
    Ok(rustix::fs::memfd_create("countersign", rustix::fs::MemfdFlags::empty())?.into())
}

#[cfg(not(target_os = "linux"))]
fn in_memory() -> Result<File> {
    anyhow::bail!("that needs Linux or macOS; elsewhere, run the agent in a container")
}
