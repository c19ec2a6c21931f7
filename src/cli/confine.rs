//! Running an agent's command cut off from real credentials and from the gateway's own files and process.

mod bubblewrap;
mod git;
mod job;
mod launch;
mod places;
mod probe;
mod sandbox;
mod seatbelt;
mod seccomp;
mod startup;

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, SigmaskHow};

use super::detach::own_program;
use super::{proxies, routes};
use job::Leader;
pub use launch::{ENTER, HOSTS, Launch};
pub use probe::{PROBE, report as probe};
use sandbox::{IS_BUBBLEWRAP, confined};

/// Whether a confined command can be given a hosts file of its own. That takes a mount.
pub const REPLACES_HOSTS: bool = IS_BUBBLEWRAP;

/// Runs the command to its end. It takes the signals, so other threads must come from [`spawn_without_signals`].
pub fn run(launch: Launch) -> Result<ExitCode> {
    let program = own_program()?;
    let (mut command, _sandbox) = match launch.unconfined {
        true => (Command::new(&program), None),
        false => confined(&launch, &program).map(|(command, sandbox)| (command, Some(sandbox))).context(
            "cannot confine the command (--unconfined runs it anyway, able to read your credentials and approve its own calls)",
        )?,
    };
    command.args([ENTER, "--"]).args(&launch.command);
    for name in routes::variable_names().filter(|name| routes::is_withheld(name)) {
        command.env_remove(name);
    }
    for name in proxies::left_over() {
        command.env_remove(name);
    }
    command.envs(launch.variables);
    let leader = match (launch.unconfined, IS_BUBBLEWRAP) {
        (true, _) => Leader::Command,
        (false, true) => Leader::Bubblewrap,
        (false, false) => Leader::ConfinedCommand,
    };
    job::supervise(command, leader)
}

pub fn spawn_without_signals(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    std::thread::spawn(work);
    Ok(mask.thread_set_mask()?)
}

/// Becomes the command. Signals were blocked so that bubblewrap outlives them, and the command must get them.
pub fn enter(program: &OsStr, arguments: &[OsString]) -> ExitCode {
    let error = match SigSet::empty().thread_set_mask() {
        Ok(()) => Command::new(program).args(arguments).exec(),
        Err(errno) => errno.into(),
    };
    eprintln!("countersign: cannot run {program:?}: {error}");
    // As a shell would.
    ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
}
