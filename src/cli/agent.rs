//! Pointing an agent at the gateway: `countersign env`, and what `countersign run` shares with it.

use anyhow::{Result, ensure};
use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use clap::Args;

use super::client::Client;
use super::common::{say, say_json};
use super::{endpoints, proxies};
use crate::console::api::KeyRequest;
use crate::gateway::{AgentKey, Lease};
use crate::store::Addresses;
use crate::users::Name;

#[derive(Args)]
pub struct Env {
    #[command(flatten)]
    agent: Agent,
    /// Print one JSON object, in place of shell commands
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Agent {
    /// The agent's name, as rules and the log know it. It is created on first use
    #[arg(long, value_name = "NAME", default_value = "agent")]
    agent: Name,
    /// The agent's default region [default: yours, or us-east-1]
    #[arg(long)]
    region: Option<String>,
    /// What you asked the agent to do. The assessor judges its calls against this
    #[arg(long, value_name = "TEXT")]
    task: Option<String>,
    /// Whether to reach services that prefix the host by names under `localhost` [default: if those will resolve]
    #[arg(long, value_name = "BOOL")]
    localhost_names: Option<bool>,
}

/// Left over in a shell, these would send an SDK to other credentials or past the gateway. So would a service's own endpoint.
const UNSET: &str = "unset AWS_SESSION_TOKEN AWS_SECURITY_TOKEN AWS_PROFILE AWS_IGNORE_CONFIGURED_ENDPOINT_URLS";

impl Env {
    pub async fn run(self, client: &Client) -> Result<()> {
        let addresses = client.addresses()?;
        let routes = self.agent.routes(&addresses, false)?;
        let (_, variables) = self.agent.enrol(client, &addresses, routes, Lease::Permanent).await?;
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
    pub fn routes(&self, addresses: &Addresses, has_own_hosts: bool) -> Result<Vec<(String, String)>> {
        let named = addresses.named_endpoint.as_deref();
        ensure!(
            named.is_some() || self.localhost_names != Some(true),
            "--localhost-names needs a gateway that listens on 127.0.0.1, without --tls-cert"
        );
        let wanted = match self.localhost_names {
            Some(wanted) => wanted,
            None => has_own_hosts || endpoints::names_resolve(addresses)?,
        };
        Ok(endpoints::variables(&addresses.endpoint, named.filter(|_| wanted), has_own_hosts))
    }

    /// Returns a key, and the variables that make an SDK use it.
    pub async fn enrol(
        &self,
        client: &Client,
        addresses: &Addresses,
        routes: Vec<(String, String)>,
        lease: Lease,
    ) -> Result<(AgentKey, Vec<(String, String)>)> {
        let key: AgentKey =
            client.post("/keys", &KeyRequest { agent: self.agent.clone(), lease, task: self.task.clone() }).await?;
        let region = RegionProviderChain::first_try(self.region.clone().map(aws_config::Region::new))
            .or_else(EnvironmentVariableRegionProvider::new())
            .or_else(ProfileFileRegionProvider::new());
        let region = region.region().await.map_or("us-east-1".into(), |region| region.to_string());
        let ca = addresses.ca_bundle.as_ref().map(|path| path.display().to_string());
        let variables = [
            ("AWS_ACCESS_KEY_ID", Some(key.id.as_str())),
            ("AWS_SECRET_ACCESS_KEY", Some(&key.secret)),
            ("AWS_REGION", Some(&region)),
            ("AWS_DEFAULT_REGION", Some(&region)),
            ("AWS_EC2_METADATA_DISABLED", Some("true")),
            ("AWS_CA_BUNDLE", ca.as_deref()),
            // The JavaScript SDK and rclone do not read AWS_CA_BUNDLE.
            ("RCLONE_CA_CERT", ca.as_deref()),
            ("NODE_EXTRA_CA_CERTS", ca.as_deref()),
        ];
        let variables = variables.iter().filter_map(|(name, value)| Some((name.to_string(), (*value)?.to_owned())));
        let variables = variables.chain(routes).collect();
        Ok((key, variables))
    }
}
