//! Pointing an agent at the gateway: `countersign env` and `countersign run`.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use clap::Args;
use nix::sys::signal::{SigSet, SigmaskHow};

use super::client::Client;
use super::confine::{self, Launch};
use super::{block_on, say, say_json};
use crate::console::api::KeyRequest;
use crate::gateway::{AgentKey, Lease};
use crate::roster::Name;

#[derive(Args)]
pub struct Env {
    #[command(flatten)]
    agent: Agent,
    /// Print one JSON object, in place of shell commands
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    agent: Agent,
    /// Only set the environment. The command can then read your credentials, and approve its own calls
    #[arg(long)]
    unconfined: bool,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Args)]
struct Agent {
    /// The agent's name, as rules and the log know it. It is created on first use
    #[arg(long, value_name = "NAME", default_value = "agent")]
    agent: Name,
    /// The agent's default region [default: yours, or us-east-1]
    #[arg(long)]
    region: Option<String>,
    /// What you asked the agent to do. The assessor judges its calls against this
    #[arg(long, value_name = "TEXT")]
    task: Option<String>,
}

/// Left over in a shell, these would send an SDK to other credentials or past the gateway.
const UNSET: &str = "unset AWS_SESSION_TOKEN AWS_SECURITY_TOKEN AWS_PROFILE AWS_IGNORE_CONFIGURED_ENDPOINT_URLS";

const RENEW_EVERY: Duration = Duration::from_mins(1);

impl Env {
    pub async fn run(self, client: &Client) -> Result<()> {
        let (_, variables) = self.agent.enrol(client, Lease::Permanent).await?;
        if self.json {
            return say_json(&variables.into_iter().collect::<std::collections::BTreeMap<_, _>>());
        }
        say(UNSET)?;
        variables
            .iter()
            .try_for_each(|(name, value)| say(format_args!("export {name}='{}'", value.replace('\'', r"'\''"))))
    }
}

impl Run {
    pub fn run(self, client: Client) -> Result<ExitCode> {
        let addresses = client.addresses()?;
        let (key, variables) = block_on(self.agent.enrol(&client, Lease::Short))?;
        if key.account.is_none() {
            eprintln!(
                "countersign: the gateway cannot reach AWS with its credentials, so calls will fail until it can"
            );
        }
        let path = format!("/keys/{}", key.id);
        keep_renewing(client.clone(), format!("{path}/renew"))?;
        let ended = confine::run(Launch {
            command: self.command,
            variables,
            hidden: addresses.hidden.into_iter().chain([client.folder.path().to_owned()]).collect(),
            read_only: addresses.read_only,
            readable: addresses.ca_bundle.into_iter().collect(),
            loopback_names: key.account.iter().map(|account| format!("{account}.localhost")).collect(),
            unconfined: self.unconfined,
        });
        // If the gateway is down, the key lapses by itself.
        drop(block_on(client.delete::<Vec<String>>(&path)));
        ended
    }
}

/// On a thread that takes no signals, since they are all for the command.
fn keep_renewing(client: Client, path: String) -> Result<()> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(RENEW_EVERY);
            drop(block_on(client.post::<()>(&path, &())));
        }
    });
    Ok(mask.thread_set_mask()?)
}

impl Agent {
    /// Returns a key, and the variables that make an SDK use it.
    async fn enrol(&self, client: &Client, lease: Lease) -> Result<(AgentKey, Vec<(String, String)>)> {
        let addresses = client.addresses()?;
        let key: AgentKey =
            client.post("/keys", &KeyRequest { agent: self.agent.clone(), lease, task: self.task.clone() }).await?;
        let region = RegionProviderChain::first_try(self.region.clone().map(aws_config::Region::new))
            .or_else(EnvironmentVariableRegionProvider::new())
            .or_else(ProfileFileRegionProvider::new());
        let region = region.region().await.map_or("us-east-1".into(), |region| region.to_string());
        let ca = addresses.ca_bundle.map(|path| path.display().to_string());
        // S3 Control puts the account in front of the host, whatever it is told. In Python that lands in this user
        // name, which is ignored. Go drops the user name, and dials `<account>.localhost`.
        let s3_control =
            addresses.endpoint.replace("http://127.0.0.1:", "http://localhost:").replace("://", "://s3-control@");
        let variables = [
            ("AWS_ACCESS_KEY_ID", Some(key.id.as_str())),
            ("AWS_SECRET_ACCESS_KEY", Some(&key.secret)),
            ("AWS_ENDPOINT_URL", Some(&addresses.endpoint)),
            ("AWS_ENDPOINT_URL_S3_CONTROL", Some(&s3_control)),
            ("AWS_REGION", Some(&region)),
            ("AWS_DEFAULT_REGION", Some(&region)),
            ("AWS_EC2_METADATA_DISABLED", Some("true")),
            // Otherwise some calls go to hosts such as `sync-127.0.0.1`.
            ("AWS_DISABLE_HOST_PREFIX_INJECTION", Some("true")),
            ("AWS_CA_BUNDLE", ca.as_deref()),
            // The JavaScript SDK and rclone do not read AWS_CA_BUNDLE.
            ("RCLONE_CA_CERT", ca.as_deref()),
            ("NODE_EXTRA_CA_CERTS", ca.as_deref()),
        ];
        let variables =
            variables.iter().filter_map(|(name, value)| Some((name.to_string(), (*value)?.to_owned()))).collect();
        Ok((key, variables))
    }
}
