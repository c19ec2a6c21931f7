//! Setting up this system's sandbox, and showing that it works before the command is given to it.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::bubblewrap::{self, Inherited};
use super::launch::Launch;
use super::places::{self, Places};
use super::startup::Startup;
use super::{probe, seatbelt};

/// Both kinds are compiled on every system, so that each is checked wherever the tests run.
pub const IS_BUBBLEWRAP: bool = !cfg!(target_os = "macos");

/// What must be kept until the command has ended.
pub struct Sandbox {
    startup: Startup,
    inherited: Option<Inherited>,
}

/// A command that runs `program` in the sandbox.
pub fn confined(launch: &Launch, program: &Path) -> Result<(Command, Sandbox)> {
    // Otherwise the command could make one, with a `credential_process` for the gateway to run.
    if let Some(home) = dirs::home_dir() {
        let _ = fs::DirBuilder::new().mode(0o700).create(home.join(".aws"));
    }
    let mut sandbox = Sandbox { startup: Startup::guard(places::run_later(), &launch.writable), inherited: None };
    let places = Places::new(launch, program, &sandbox.startup);
    let wrapped = || -> Result<_> {
        let (mut command, inherited) = match IS_BUBBLEWRAP {
            true => bubblewrap::command(&places, launch.hosts.as_deref()).map(|(it, files)| (it, Some(files)))?,
            false => (seatbelt::command(&places, launch.keychain), None),
        };
        command.arg("--").arg(program);
        Ok((command, inherited))
    };
    // Afterwards, the sandbox's failure could not be told from the command's.
    let (trial, inherited) = wrapped()?;
    probe::check(trial, &places, if IS_BUBBLEWRAP { bubblewrap::NEEDED } else { seatbelt::NEEDED })?;
    drop(inherited);
    let (command, inherited) = wrapped()?;
    sandbox.inherited = inherited;
    Ok((command, sandbox))
}

impl Drop for Sandbox {
    /// Under Seatbelt nothing is waited for: a process that lives on is still refused a placeholder's name.
    fn drop(&mut self) {
        match self.inherited.as_mut().is_none_or(Inherited::await_end) {
            true => std::mem::take(&mut self.startup).release(),
            false => eprintln!("countersign: the command's processes have not ended, so its links were not checked"),
        }
    }
}
