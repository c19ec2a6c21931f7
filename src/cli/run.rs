//! `countersign run`: a command, pointed at the gateway and cut off from real credentials.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;

use super::agent::Agent;
use super::background::{self, Start};
use super::client::Client;
use super::common::block_on;
use super::confine::{self, Launch};
use super::lease::Leased;
use super::metadata;

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    agent: Agent,
    #[command(flatten)]
    start: Start,
    /// Use no sandbox, and only set the variables. The command can then read your credentials, and approve its own calls
    #[arg(long)]
    unconfined: bool,
    /// Start even though the command could get real credentials from the metadata service of this instance or container
    #[arg(long)]
    allow_credential_endpoints: bool,
    /// On macOS, let the command use the Keychain, and so any AWS keys that are kept there
    #[arg(long)]
    allow_keychain: bool,
    /// Let the command change a start-up file, a folder on the PATH, or Git's hooks or config. May be repeated
    #[arg(long, value_name = "PATH")]
    writable: Vec<PathBuf>,
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self, client: Client) -> Result<ExitCode> {
        if !(self.unconfined || self.allow_credential_endpoints) {
            block_on(refuse_near_credentials())?;
        }
        let (addresses, is_new) = self.start.find_or_start(&client, &self.agent.profile)?;
        let system_hosts = std::fs::read(confine::HOSTS).ok().filter(|_| confine::REPLACES_HOSTS && !self.unconfined);
        let routes = self.agent.routes(&addresses, system_hosts.is_some())?;
        let leased = Leased::new(&client, &self.agent, system_hosts.as_deref())?;
        let ended = confine::run(Launch {
            command: self.command,
            variables: [routes, leased.variables.clone()].concat(),
            hidden: addresses.hidden.into_iter().chain([client.folder.path().to_owned()]).collect(),
            read_only: addresses.read_only,
            readable: addresses.ca_bundle.into_iter().chain(leased.config_files()).collect(),
            hosts: leased.hosts(),
            writable: self.writable,
            keychain: self.allow_keychain,
            unconfined: self.unconfined,
        });
        drop(leased);
        background::remind(&client, is_new);
        ended
    }
}

/// The command shares this network, and without privileges no address on it can be closed to one process.
/// So this looks once, at the start, and does not see a role that is attached later.
async fn refuse_near_credentials() -> Result<()> {
    let open = metadata::within_reach().await;
    ensure!(
        open.is_empty(),
        "the command could get a real role from {}, and so go around the gateway.\n\
         Run it on a host or in a container that has no role, or block that address for this user with a firewall.\n\
         --allow-credential-endpoints starts it anyway, confined in every other way.",
        open.join(" and ")
    );
    ensure!(
        !(metadata::is_disabled() && metadata::seems_to_be_ec2()),
        "this is EC2, and AWS_EC2_METADATA_DISABLED forbids looking for its role, which the command could still get.\n\
         Unset that variable, so that the role is looked for.\n\
         --allow-credential-endpoints starts the command anyway, confined in every other way."
    );
    Ok(())
}
