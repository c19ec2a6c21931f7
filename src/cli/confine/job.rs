//! Standing between a shell and the command, so that each sees the other as if nothing did.
//!
//! The command gets a process group of its own. In ours, `kill(0, ..)` would reach a gateway that the same script
//! started, and a signal sent to the group would reach the command twice: directly, and passed on.

use std::fs::{self, File};
use std::io::{IsTerminal, stdin, stdout};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::Signal::*;
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};
use tokio::signal::unix::SignalKind;

use crate::cli::common::block_on;

/// What the child process is.
#[derive(Clone, Copy, PartialEq)]
pub enum Leader {
    Command,
    /// `sandbox-exec` becomes the command, and nothing ends what that leaves behind.
    ConfinedCommand,
    Bubblewrap,
}

struct Job {
    /// Our child, and the group's id.
    leader: Pid,
    kind: Leader,
    terminal: Option<File>,
    wants_terminal: bool,
    has_terminal: bool,
}

/// A terminal sends these to a whole group. The rest are meant for one process.
const TO_GROUP: [Signal; 3] = [SIGINT, SIGQUIT, SIGWINCH];
const TO_COMMAND: [Signal; 5] = [SIGALRM, SIGHUP, SIGTERM, SIGUSR1, SIGUSR2];
const PAUSE: Duration = Duration::from_millis(20);

pub fn supervise(mut command: Command, kind: Leader) -> Result<ExitCode> {
    keep_from_being_dropped([SIGCHLD, SIGWINCH])?;
    let mut awaited: SigSet = TO_GROUP.into_iter().chain(TO_COMMAND).chain([SIGCHLD]).collect();
    awaited.thread_block()?;
    let child = command.process_group(0).spawn().context("cannot start the command")?;
    // Only now, since bubblewrap has to stop with its group: that is how we learn that the command has stopped.
    awaited.add(SIGTSTP);
    (awaited | SIGTTOU).thread_block()?;

    let mut job = Job {
        leader: Pid::from_raw(child.id().try_into()?),
        kind,
        terminal: File::open("/dev/tty").ok(),
        // In a pipeline the terminal may be a pager's, so the command gets it only once it tries to use it.
        wants_terminal: stdin().is_terminal() && stdout().is_terminal(),
        has_terminal: false,
    };
    job.lend_terminal();
    let status = loop {
        // A signal for a process that has just ended fails, and its end is the next thing seen.
        let _ = match awaited.wait()? {
            SIGCHLD => match waitpid(job.leader, Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED))? {
                WaitStatus::Exited(_, code) => break code,
                WaitStatus::Signaled(_, signal, _) => break 128 + signal as i32,
                WaitStatus::Stopped(_, signal) => job.follow_stop(signal),
                _ => Ok(()),
            },
            signal if TO_COMMAND.contains(&signal) => kill(job.command(), signal),
            signal => {
                // Sent before the command exists, it would be lost.
                job.command();
                killpg(job.leader, signal)
            }
        };
    };
    if kind == Leader::ConfinedCommand {
        let _ = killpg(job.leader, SIGKILL);
    }
    job.reclaim_terminal();
    Ok(ExitCode::from(status as u8))
}

/// macOS drops a signal whose default is to be ignored, even while it is awaited, unless it has a handler. Tokio's stay.
fn keep_from_being_dropped(signals: [Signal; 2]) -> Result<()> {
    let handle = |it| tokio::signal::unix::signal(SignalKind::from_raw(it as i32)).map(drop);
    block_on(async { Ok(signals.into_iter().try_for_each(handle)?) })
}

impl Job {
    /// The command's process, waiting for bubblewrap to start it. Failing that, its whole group.
    fn command(&self) -> Pid {
        let first_child = |pid: Pid| {
            let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).ok()?;
            children.split(' ').next()?.parse().ok().map(Pid::from_raw)
        };
        if self.kind != Leader::Bubblewrap {
            return self.leader;
        }
        for _ in 0..25 {
            // Between them is the first process of the sandbox.
            match first_child(self.leader).and_then(first_child) {
                Some(command) => return command,
                None => std::thread::sleep(PAUSE),
            }
        }
        Pid::from_raw(-self.leader.as_raw())
    }

    /// Stops along with the command, unless it only needs the terminal, and then lets it go on.
    fn follow_stop(&mut self, signal: Signal) -> nix::Result<()> {
        let needs_terminal = matches!(signal, SIGTTIN | SIGTTOU);
        self.wants_terminal |= needs_terminal;
        if !(needs_terminal && self.lend_terminal()) {
            self.reclaim_terminal();
            // A shell waits for the whole of a pipeline to stop. A group that we do not lead may hold the gateway.
            let stopping = if getpgrp() == Pid::this() { Pid::from_raw(0) } else { Pid::this() };
            kill(stopping, SIGTSTP)?;
            SigSet::from(SIGTSTP).thread_unblock()?;
            SigSet::from(SIGTSTP).thread_block()?;
            // Where no shell could continue us the kernel does not stop us, and this must not spin.
            std::thread::sleep(PAUSE);
            self.lend_terminal();
        }
        killpg(self.leader, SIGCONT)
    }

    /// Whether the command's group now has the terminal. It is ours to lend only in the foreground.
    fn lend_terminal(&mut self) -> bool {
        let Some(terminal) = self.terminal.as_ref().filter(|_| self.wants_terminal) else { return false };
        let is_ours = tcgetpgrp(terminal).is_ok_and(|owner| owner == getpgrp() || owner == self.leader);
        self.has_terminal = is_ours && tcsetpgrp(terminal, self.leader).is_ok();
        self.has_terminal
    }

    fn reclaim_terminal(&mut self) {
        if let Some(terminal) = &self.terminal
            && std::mem::take(&mut self.has_terminal)
        {
            // It fails only once the terminal has gone.
            let _ = tcsetpgrp(terminal, getpgrp());
        }
    }
}
