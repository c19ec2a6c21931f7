//! Starting a program that outlives this one, apart from its terminal.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

/// The hidden subcommand that calls [`become_detached`].
pub const DETACH: &str = "detach";

pub fn own_program() -> Result<PathBuf> {
    std::env::current_exe().context("cannot find this program's own file")
}

/// A command for `program`, which neither Ctrl-C nor the closing of the terminal will reach.
pub fn detached(program: impl AsRef<OsStr>) -> Result<Command> {
    let mut command = Command::new(own_program()?);
    command.args([DETACH, "--"]).arg(program).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    Ok(command)
}

pub fn become_detached(program: &OsStr, arguments: &[OsString]) -> Result<Infallible> {
    nix::unistd::setsid()?;
    // Whoever gave `run` a pipe or a lock would otherwise wait for this program too.
    let open = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open = Vec::from_iter(open.filter_map(|entry| entry.file_name().to_str()?.parse::<RawFd>().ok()));
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        // One was the listing's own, and is closed already.
        let _ = nix::unistd::close(descriptor);
    }
    Err(Command::new(program).args(arguments).exec()).with_context(|| format!("cannot run {program:?}"))
}
