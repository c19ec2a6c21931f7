//! Pointing an agent at the gateway: `countersign env`, and what `countersign run` shares with it.

use std::fs::{DirBuilder, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use clap::Args;
use futures_util::future::try_join_all;

use super::client::Client;
use super::common::{say, say_json};
use super::profiles::{self, Profile};
use super::routes::variable;
use super::{endpoints, proxies};
use crate::catalog;
use crate::console::api::KeyRequest;
use crate::gateway::{Lease, ShownAccount};
use crate::store::Addresses;
use crate::upstream::Account;
use crate::users::Name;

#[derive(Args)]
pub struct Env {
    #[command(flatten)]
    agent: Agent,
    /// Write an AWS config with a profile for each account into this folder, and print variables that point to it
    #[arg(long, value_name = "DIR")]
    config_dir: Option<PathBuf>,
    /// Print one JSON object, in place of shell commands
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Agent {
    /// The agent's name, as rules and the log know it. It is created on first use
    #[arg(long, value_name = "NAME", default_value = "agent")]
    agent: Name,
    /// The account for calls that name no profile. If repeated, the first counts, and a gateway that `run` starts serves them all [default: AWS_PROFILE, or the gateway's first]
    #[arg(long, value_name = "NAME")]
    pub profile: Vec<String>,
    /// The agent's default region [default: its profile's, yours, or us-east-1]
    #[arg(long)]
    region: Option<String>,
    /// What you asked the agent to do. The assessor, an optional model, checks its calls against this
    #[arg(long, value_name = "TEXT")]
    task: Option<String>,
    /// Use names under `localhost` for services that add a prefix to the host, such as S3 Control. Give false for a container [default: true if such names resolve]
    #[arg(long, value_name = "BOOL")]
    localhost_names: Option<bool>,
}

pub type Variables = Vec<(String, String)>;

/// Left over in a shell, these would send an SDK to other credentials or past the gateway. So would a service's own endpoint.
const UNSET: &str = "unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_SECURITY_TOKEN AWS_PROFILE \
                     AWS_DEFAULT_PROFILE AWS_IGNORE_CONFIGURED_ENDPOINT_URLS";

impl Env {
    pub async fn run(self, client: &Client) -> Result<()> {
        let addresses = client.addresses()?;
        let mut variables = self.agent.routes(&addresses, false)?;
        let mut accounts = self.agent.accounts(client).await?;
        if self.config_dir.is_some() {
            ensure!(are_named(&accounts), "--config-dir needs a gateway that was started with --profile or [accounts]");
        } else {
            accounts.truncate(1);
        }
        let profiles = self.agent.enrol(client, accounts, Lease::Permanent).await?;
        variables.extend(match &self.config_dir {
            Some(folder) => self.agent.with_files(&profiles, |name, text| write_private(folder, name, text))?,
            None => self.agent.with_key(&profiles),
        });
        if self.json {
            return say_json(&variables.into_iter().collect::<std::collections::BTreeMap<_, _>>());
        }
        let stale = endpoints::per_service().chain(proxies::left_over().map(str::to_owned));
        say(stale.fold(UNSET.to_owned(), |line, name| line + " " + &name))?;
        variables
            .iter()
            .try_for_each(|(name, value)| say(format_args!("export {name}='{}'", value.replace('\'', r"'\''"))))
    }
}

impl Agent {
    /// The variables that lead to the gateway. They use its names for host prefixes if the agent can resolve those.
    pub fn routes(&self, addresses: &Addresses, has_own_hosts: bool) -> Result<Variables> {
        let named = addresses.named_endpoint.as_deref();
        ensure!(
            named.is_some() || self.localhost_names != Some(true),
            "--localhost-names needs a gateway that listens on 127.0.0.1, without --tls-cert"
        );
        let wanted = match self.localhost_names {
            Some(wanted) => wanted,
            None => has_own_hosts || endpoints::names_resolve(addresses)?,
        };
        let mut variables = endpoints::variables(&addresses.endpoint, named.filter(|_| wanted), has_own_hosts);
        variables.push(("AWS_EC2_METADATA_DISABLED".into(), "true".into()));
        // The JavaScript SDK and rclone do not read the first.
        for name in ["AWS_CA_BUNDLE", "RCLONE_CA_CERT", "NODE_EXTRA_CA_CERTS"] {
            variables.extend(addresses.ca_bundle.iter().map(|path| (name.into(), path.display().to_string())));
        }
        Ok(variables)
    }

    /// Those that it may use, its default first.
    pub async fn accounts(&self, client: &Client) -> Result<Vec<Account>> {
        let shown: Vec<ShownAccount> = client.get("/accounts").await?;
        let (mut all, agent) = (Vec::from_iter(shown.into_iter().map(|it| it.known.account)), &self.agent);
        // A gateway with no names was probably started with the same variable.
        let inherited = shells_profile().filter(|_| self.profile.is_empty() && are_named(&all));
        for name in self.profile.iter().chain(&inherited).rev() {
            let asked =
                if inherited.is_some() { format!("AWS_PROFILE is `{name}`") } else { format!("--profile {name}") };
            ensure!(are_named(&all), "{asked}: the gateway that is running was started with no --profile");
            let Some(at) = all.iter().position(|it| it.names().any(|own| own == name)) else {
                let names = Vec::from_iter(all.iter().map(|it| it.name.as_str())).join(", ");
                bail!("{asked}: the gateway serves no such profile, only {names}");
            };
            let account = all.remove(at);
            ensure!(account.admits(agent), "{asked}: `{agent}` is not among the `agents` of that account");
            all.insert(0, account);
        }
        all.retain(|account| account.admits(agent));
        ensure!(!all.is_empty(), "`{agent}` is not among the `agents` of any account: give another with --agent");
        Ok(all)
    }

    /// Gets it a key for each.
    pub async fn enrol(&self, client: &Client, accounts: Vec<Account>, lease: Lease) -> Result<Vec<Profile>> {
        if let Some(region) = self.region.as_deref().filter(|_| are_named(&accounts)) {
            ensure!(catalog::partition(region).is_some(), "`{region}` is not the name of an AWS region");
        }
        let yours = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new());
        let yours = yours.or_else(ProfileFileRegionProvider::new()).region().await;
        let yours = yours.as_ref().map_or("us-east-1", AsRef::as_ref);
        let enrol = async |account: Account| {
            let name = Some(account.name.clone()).filter(|name| !name.is_empty());
            let request = KeyRequest { agent: self.agent.clone(), account: name, lease, task: self.task.clone() };
            let region = account.region.as_deref().unwrap_or(yours).to_owned();
            Ok(Profile { key: client.post("/keys", &request).await?, region, account })
        };
        try_join_all(accounts.into_iter().map(enrol)).await
    }

    /// As in any SDK, a region in a variable comes before a profile's.
    fn region_for_all(&self) -> Option<String> {
        self.region.clone().or_else(|| variable("AWS_REGION")).or_else(|| variable("AWS_DEFAULT_REGION"))
    }

    /// The variables for the first profile alone.
    pub fn with_key(&self, profiles: &[Profile]) -> Variables {
        let Some(Profile { key, region, .. }) = profiles.first() else { return Vec::new() };
        let region = &self.region_for_all().unwrap_or_else(|| region.clone());
        let keys = [("AWS_ACCESS_KEY_ID", &key.id), ("AWS_SECRET_ACCESS_KEY", &key.secret)];
        keys.into_iter().map(|(name, value)| (name.into(), value.clone())).chain(in_region(region)).collect()
    }

    /// The variables for all of them, once `write` has put each file somewhere. A key or a region in a variable would
    /// win over the profile that `AWS_PROFILE` names, so neither is set unasked.
    pub fn with_files(
        &self,
        profiles: &[Profile],
        mut write: impl FnMut(&str, &str) -> Result<PathBuf>,
    ) -> Result<Variables> {
        let mut variables = Vec::from_iter(self.region_for_all().iter().flat_map(|region| in_region(region)));
        for (variable, name, text) in profiles::files(profiles) {
            variables.push((variable.into(), write(name, &text)?.display().to_string()));
        }
        variables.extend(profiles.first().map(|it| ("AWS_PROFILE".into(), it.account.name.clone())));
        // Or the first SDKs for Go and JavaScript would read no region from the config.
        variables.push(("AWS_SDK_LOAD_CONFIG".into(), "1".into()));
        Ok(variables)
    }
}

pub fn are_named(accounts: &[Account]) -> bool {
    accounts.iter().any(|account| !account.name.is_empty())
}

pub fn shells_profile() -> Option<String> {
    variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE"))
}

fn in_region(region: &str) -> Variables {
    ["AWS_REGION", "AWS_DEFAULT_REGION"].map(|name| (name.into(), region.into())).into()
}

/// It replaces only a file of its own, so that `--config-dir ~/.aws` loses nothing.
fn write_private(folder: &Path, name: &str, text: &str) -> Result<PathBuf> {
    let path = std::path::absolute(folder.join(name))?;
    ensure!(!path.exists() || profiles::is_own(&path), "{} is there already, and is not Countersign's", path.display());
    let write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path)?.write_all(text.as_bytes())
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
