//! The gateway that `run` starts when none is running. It stays, for other `run`s and for the operator's commands, until
//! `countersign shutdown`.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::accounts::Line;
use super::agent::{are_named, shells_profile};
use super::client::{Client, NotRunning};
use super::common::{block_on, say};
use super::detach::{detached, own_program};
use super::last_start::{FOR_RUN, LastStart, shells_endpoint};
use super::{browser, routes};
use crate::gateway::ShownAccount;
use crate::store::{Addresses, Folder};
use crate::text::{counted, visible};

#[derive(Args)]
pub struct Start {
    /// The config file for the gateway, if one has to be started [default: the settings of its last start]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Do not open the console when a gateway is started
    #[arg(long)]
    no_browser: bool,
}

/// It is believed while its file is locked. That is the gateway's standard input, so the lock ends with the process.
#[derive(Serialize, Deserialize)]
struct Process {
    id: i32,
    /// Hashes of the variables that chose its credentials and its upstream.
    variables: BTreeMap<String, String>,
}

const PROCESS: &str = "background.json";
const MESSAGES: &str = "gateway.log";
const START_LOCK: &str = "start.lock";
const ENDPOINT: &str = "AWS_ENDPOINT_URL";
const PAUSE: Duration = Duration::from_millis(25);
/// Longer than a gateway waits for its calls in flight.
const SHUTDOWN_WAIT: Duration = Duration::from_secs(90);

impl Start {
    /// The running gateway's addresses, and whether it was started just now.
    pub fn find_or_start(&self, client: &Client, profiles: &[String]) -> Result<(Addresses, bool)> {
        // That variable names a gateway that is somebody else's to start.
        let is_ours = std::env::var_os("COUNTERSIGN_CONSOLE").is_none();
        let is_new = is_ours && !is_serving(client) && self.start(client, profiles)?;
        let addresses = client.addresses()?;
        if !is_new {
            self.refuse_another(client, &addresses, profiles)?;
        }
        Ok((addresses, is_new))
    }

    /// `false` if somebody else started one meanwhile.
    fn start(&self, client: &Client, profiles: &[String]) -> Result<bool> {
        let folder = &client.folder;
        let user = rustix::process::getuid().as_raw();
        ensure!(
            !folder.path().metadata().is_ok_and(|it| it.uid() != user),
            "no gateway is running for the state folder {}, which is another user's: start it as that user",
            folder.path().display()
        );
        DirBuilder::new().recursive(true).mode(0o700).create(folder.path())?;
        let turn = File::create(folder.path().join(START_LOCK))?;
        turn.lock()?;
        // One may be shutting down, or still starting.
        wait_until(|| is_serving(client) || Process::find(folder).is_none() && folder.addresses().is_none());
        if folder.addresses().is_some() {
            return Ok(false);
        }

        let kept = LastStart::for_next(folder, self.config.as_deref())?;
        let settings = kept.clone().with_choices(profiles)?;
        let mut gateway = spawn(folder, &settings).context("cannot start a gateway")?;
        let messages = folder.path().join(MESSAGES);
        while !is_serving(client) {
            if let Some(status) = gateway.try_wait()? {
                let said = fs::read_to_string(&messages).unwrap_or_default();
                let said = if said.is_empty() { status.to_string() } else { said.replacen("countersign: ", "", 1) };
                bail!("the gateway did not start (`{settings}`):\n{}", said.trim_end());
            }
            std::thread::sleep(PAUSE);
        }
        kept.record(folder)?;
        tell(&format!("started a gateway, as `{settings}`"));
        for mut shown in block_on(client.get::<Vec<ShownAccount>>("/accounts?describe=true"))? {
            // That is told when the command gets its key.
            shown.known.problem = None;
            tell(&format!("account {}", Line(&shown.known)));
        }
        tell(&format!("its messages go to {}", messages.display()));
        self.show_console(client).map(|()| true)
    }

    fn show_console(&self, client: &Client) -> Result<()> {
        let console = client.addresses()?.console;
        let opened = if self.no_browser { Ok(false) } else { block_on(browser::open_console(client)) };
        match opened {
            Ok(true) => tell(&format!("opening the console, {console}, in your browser")),
            Ok(false) => {}
            Err(error) => tell(&format!("cannot open the console: {error:#}")),
        }
        tell(
            "in another terminal, `countersign console` prints a link to sign in, and `countersign review` shows holds",
        );
        Ok(())
    }

    /// Going on would put the agent under other rules, or in another account, than was asked for.
    fn refuse_another(&self, client: &Client, addresses: &Addresses, profiles: &[String]) -> Result<()> {
        let process = Process::find(&client.folder);
        let remedy = if process.is_some() { "`countersign shutdown` ends it" } else { "end it first" };
        if let Some(config) = &self.config {
            let real = config.canonicalize().with_context(|| config.display().to_string())?;
            let mut its_files = addresses.read_only.iter().chain(&addresses.hidden);
            ensure!(
                its_files.any(|path| path.canonicalize().is_ok_and(|it| it == real)),
                "a gateway is running already, and not with {}: {remedy}",
                config.display()
            );
        }
        let Some(process) = process else { return Ok(()) };
        let shown: Vec<ShownAccount> = block_on(client.get("/accounts"))?;
        let accounts = Vec::from_iter(shown.into_iter().map(|it| it.known.account));
        for profile in profiles {
            ensure!(
                accounts.iter().any(|account| account.names().any(|name| name == profile)),
                "a gateway is running already, and not with --profile {profile}: {remedy}"
            );
        }
        let kept = LastStart::read(&client.folder)?.and_then(|last| last.aws_profile);
        let ours = choices(routes::variable("AWS_PROFILE").or(kept));
        // Named accounts have credentials of their own, and AWS_PROFILE only chooses among them.
        let matters = |name: &&String| *name == ENDPOINT || !are_named(&accounts);
        for name in ours.keys().chain(process.variables.keys()).filter(matters) {
            let how = if ours.contains_key(name) { "not with this" } else { "unlike this shell it has an" };
            ensure!(
                process.variables.get(name) == ours.get(name),
                "a gateway is running already, and {how} {name}: {remedy}"
            );
        }
        if are_named(&accounts) && profiles.is_empty() && shells_profile().is_none() {
            let names = Vec::from_iter(accounts.iter().map(|account| account.name.as_str())).join(", ");
            tell(&format!(
                "an earlier `run` started the gateway for {names}; with no --profile, calls go to the first"
            ));
        }
        Ok(())
    }
}

/// After the command, whose output will have buried what was said at the start.
pub fn remind(client: &Client, is_new: bool) {
    if Process::find(&client.folder).is_none() {
        return;
    }
    let Ok(holds) = block_on(client.get::<Vec<IgnoredAny>>("/holds")) else { return };
    if is_new || !holds.is_empty() {
        let waiting = if holds.is_empty() { String::new() } else { format!(", with {}", counted(holds.len(), "hold")) };
        tell(&format!(
            "the gateway is still running{waiting}, for `changes` and `undo`; `countersign shutdown` ends it"
        ));
    }
}

/// `countersign shutdown`.
pub fn shut_down(client: &Client) -> Result<()> {
    let folder = &client.folder;
    let Some(process) = Process::find(folder) else {
        ensure!(folder.addresses().is_none(), "`run` did not start this gateway: end it where it was started");
        return say("No gateway is running.");
    };
    kill(Pid::from_raw(process.id), Signal::SIGTERM).context("cannot signal the gateway")?;
    ensure!(wait_until(|| Process::find(folder).is_none()), "the gateway, process {}, has not ended", process.id);
    say("The gateway has ended. Its holds, grants and changes are kept for the next start.")
}

impl Process {
    fn find(folder: &Folder) -> Option<Self> {
        let file = File::open(folder.path().join(PROCESS)).ok()?;
        let is_live = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        serde_json::from_reader(file).ok().filter(|process: &Self| is_live && process.id > 1)
    }
}

fn spawn(folder: &Folder, settings: &LastStart) -> Result<Child> {
    let messages = fresh(&folder.path().join(MESSAGES))?;
    let mut record = fresh(&folder.path().join(PROCESS))?;
    record.lock()?;
    let mut command = detached(own_program()?)?;
    command.arg("--state").arg(folder.path()).arg("serve").arg(format!("--{FOR_RUN}")).args(settings.arguments());
    // Not the working folder, where the agent could leave something for a `credential_process` to load.
    command.current_dir(folder.path()).envs(routes::file_variables());
    command.envs(settings.aws_profile.iter().map(|profile| ("AWS_PROFILE", profile)));
    let gateway = command.stdin(record.try_clone()?).stdout(messages.try_clone()?).stderr(messages).spawn()?;
    let process = Process { id: gateway.id().try_into()?, variables: choices(settings.aws_profile.clone()) };
    record.write_all(&serde_json::to_vec(&process)?)?;
    Ok(gateway)
}

/// A new file, which no earlier process has open. The last one is kept beside it.
fn fresh(path: &Path) -> Result<File> {
    let _ = fs::rename(path, path.with_added_extension("old"));
    File::options().read(true).append(true).create_new(true).open(path).with_context(|| path.display().to_string())
}

fn choices(profile: Option<String>) -> BTreeMap<String, String> {
    let choosers = [
        ("AWS_ACCESS_KEY_ID", routes::variable("AWS_ACCESS_KEY_ID")),
        ("AWS_PROFILE", profile),
        (ENDPOINT, shells_endpoint()),
    ];
    choosers.into_iter().filter_map(|(name, value)| Some((name.into(), hex::encode(Sha256::digest(value?))))).collect()
}

/// A gateway publishes its addresses a moment before it answers. A refusal is an answer, for the next call to report.
fn is_serving(client: &Client) -> bool {
    !block_on(client.get::<IgnoredAny>("/stops")).is_err_and(|error| error.is::<NotRunning>())
}

fn wait_until(is_done: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !is_done() {
        if started.elapsed() > SHUTDOWN_WAIT {
            return false;
        }
        std::thread::sleep(PAUSE);
    }
    true
}

fn tell(text: &str) {
    eprintln!("countersign: {}", visible(text));
}
