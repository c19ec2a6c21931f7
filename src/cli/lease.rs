//! The keys that one `countersign run` holds for its command, and the files that lead the command to them.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use super::agent::{Agent, Variables, are_named};
use super::client::Client;
use super::common::block_on;
use super::confine;
use super::profiles::Profile;
use crate::gateway::Lease;
use crate::prefixes::{HostsFolder, RunFile};
use crate::text::visible;

/// The keys are renewed for as long as this process lives, and revoked when this is dropped.
pub struct Leased {
    pub variables: Variables,
    client: Client,
    /// Each key's path in the operator API.
    paths: Vec<String>,
    config: Vec<RunFile>,
    hosts: Option<RunFile>,
}

const RENEW_EVERY: Duration = Duration::from_mins(1);

impl Leased {
    /// A key for each account that the agent may use. With `system_hosts`, a hosts file that starts with those.
    pub fn new(client: &Client, agent: &Agent, system_hosts: Option<&[u8]>) -> Result<Self> {
        let accounts = block_on(agent.accounts(client))?;
        let has_profiles = are_named(&accounts);
        let profiles = block_on(agent.enrol(client, accounts, Lease::Short))?;
        let keys = Vec::from_iter(profiles.iter().map(|it| it.key.id.as_str()));
        let paths = keys.iter().map(|key| format!("/keys/{key}")).collect();
        let mut leased = Self { variables: Vec::new(), client: client.clone(), paths, config: Vec::new(), hosts: None };
        profiles.iter().for_each(warn_of_problem);

        let folder = HostsFolder::within(client.folder.path());
        let ids = Vec::from_iter(profiles.iter().filter_map(|it| it.key.account.as_deref()));
        let hosts = system_hosts.map(|system| folder.create(&keys, system, &ids));
        leased.hosts = hosts.transpose().context("cannot write the command's hosts file")?;
        let write = |name: &str, text: &str| {
            let name = format!("{}.{name}", keys.first().unwrap_or(&""));
            let file = folder.write(&[&name], text.as_bytes()).context("cannot write the command's AWS config")?;
            let path = file.path().to_owned();
            leased.config.push(file);
            Ok(path)
        };
        leased.variables = match has_profiles {
            true => agent.with_files(&profiles, write)?,
            false => agent.with_key(&profiles),
        };
        leased.keep_renewing().map(|()| leased)
    }

    pub fn hosts(&self) -> Option<PathBuf> {
        self.hosts.as_ref().map(|file| file.path().to_owned())
    }

    /// They are in the state folder, and the command must be let read them.
    pub fn config_files(&self) -> impl Iterator<Item = PathBuf> {
        self.config.iter().map(|file| file.path().to_owned())
    }

    fn keep_renewing(&self) -> Result<()> {
        let (client, paths) = (self.client.clone(), self.paths.clone());
        confine::spawn_without_signals(move || {
            loop {
                std::thread::sleep(RENEW_EVERY);
                paths.iter().for_each(|path| drop(block_on(client.post::<()>(&format!("{path}/renew"), &()))));
            }
        })
    }
}

impl Drop for Leased {
    /// If the gateway is down, the keys lapse by themselves.
    fn drop(&mut self) {
        self.paths.iter().for_each(|path| drop(block_on(self.client.delete::<Vec<String>>(path))));
    }
}

fn warn_of_problem(Profile { account, key, .. }: &Profile) {
    let Some(problem) = &key.problem else { return };
    let place = if account.name.is_empty() { "AWS".into() } else { format!("the account {}", account.name) };
    eprintln!(
        "countersign: the gateway cannot reach {place} with its credentials, so calls will fail until it can: {}",
        visible(problem)
    );
}
