//! `token`: an agent has the gateway sign what the AWS CLI would sign for itself.

use std::io::{self, Write};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail};
use clap::{Args, Subcommand, ValueEnum};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::common::{say, say_json};
use super::propose::{BETWEEN_TRIES, PATIENCE};
use crate::catalog;
use crate::clock::{Clock, later};
use crate::mcp::{Client, IfHeld, Reply, Settings};
use crate::text::visible;
use crate::upstream::Keys;
use crate::value::Value;
use crate::wire::Params;

#[derive(Args)]
pub struct Token {
    #[command(subcommand)]
    kind: Kind,
    /// The region of the cluster, database or bucket [default: AWS_REGION, or the profile's]
    #[arg(long, global = true)]
    region: Option<String>,
    /// The profile that has the agent's key [default: the AWS_* variables, or AWS_PROFILE]
    #[arg(long, global = true, value_name = "NAME")]
    profile: Option<String>,
    /// Assume this role first, and sign as it
    #[arg(long, global = true, alias = "role", value_name = "ARN")]
    role_arn: Option<String>,
    /// Exit with 1 if the call is held, and do not wait for a decision
    #[arg(long, global = true)]
    no_wait: bool,
    /// As in the kubeconfig that `aws eks update-kubeconfig` writes. It changes nothing.
    #[arg(long, global = true, hide = true, value_parser = ["json"])]
    output: Option<String>,
}

#[derive(Subcommand)]
enum Kind {
    /// Print the ExecCredential that kubectl expects, as `aws eks get-token` does
    Eks {
        /// The cluster's name or, for a local cluster on Outposts, its id
        #[arg(long, visible_alias = "cluster-id", value_name = "NAME")]
        cluster_name: String,
    },
    /// Print a database password that works for 15 minutes, as `aws rds generate-db-auth-token` does
    Rds {
        /// The database's endpoint
        #[arg(long)]
        hostname: String,
        /// The database's port
        #[arg(long)]
        port: u16,
        /// The user in the database
        #[arg(long)]
        username: String,
    },
    /// Print a URL that reaches one object without the gateway, as `aws s3 presign` does
    S3Url {
        /// The object
        #[arg(value_name = "s3://BUCKET/KEY")]
        path: String,
        /// How long the URL works, up to 12 hours
        #[arg(long, value_name = "SECONDS", default_value_t = 3600)]
        expires_in: u32,
        /// Whether the URL is for a download or an upload
        #[arg(long, value_enum, ignore_case = true, default_value = "get")]
        method: Method,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Method {
    Get,
    Put,
}

/// The first is for a client that names none.
const EXEC_VERSIONS: [&str; 3] = [
    "client.authentication.k8s.io/v1beta1",
    "client.authentication.k8s.io/v1",
    "client.authentication.k8s.io/v1alpha1",
];
/// For clocks that differ, and a request that is on its way.
const MARGIN: SignedDuration = SignedDuration::from_mins(1);

impl Token {
    pub async fn run(self) -> Result<()> {
        let (operation, params) = self.kind.call()?;
        let mut settings = Settings::load(self.profile.as_deref()).await?;
        settings.region = self.region.clone().unwrap_or(settings.region);
        let mut client = Client::new(settings)?;
        if let Some(role) = self.role_arn.as_deref() {
            // A cluster's logs and mappings know the AWS CLI's sessions by this name.
            let session = if matches!(self.kind, Kind::Eks { .. }) { "EKSGetTokenAuth" } else { "countersign-token" };
            let params = params_of([("RoleArn", role.into()), ("RoleSessionName", session.into())]);
            let keys = Keys::of_assumed_role(&self.ask(&client, "sts:AssumeRole", params).await?);
            let Keys { id, secret, token, .. } = keys.context("the role's session has no credentials")?;
            client = client.with_key(id, secret, token);
        }
        let results = self.ask(&client, operation, params).await?;
        let text = |name| results.get(name).and_then(Value::as_str);
        let signed = text("Token").zip(text("Expiration").and_then(|time| time.parse().ok()));
        let (token, expires) = signed.context("AWS_ENDPOINT_URL is not a gateway that signs tokens")?;
        self.kind.print(token, expires)
    }

    /// A held call waits for as long as the gateway lets it, and through the gateway's restart.
    async fn ask(&self, client: &Client, operation: &str, params: Params) -> Result<Params> {
        let op = catalog::operation(operation).context("the catalog is damaged")?;
        let request = client.prepare(op, params, None, None)?;
        let reply = client.send(&request, IfHeld::Answer).await?;
        let Some(id) = reply.hold().filter(|_| !self.no_wait) else { return results(reply) };
        writeln!(io::stderr(), "countersign: {operation} is held for a person to review, as {id}. Waiting.")?;
        let mut away_since = None;
        loop {
            let sent = Instant::now();
            let reply = client.send(&request, IfHeld::Stay).await;
            let is_away = reply.as_ref().map_or(true, |reply| reply.own_code() == Some("CountersignUnavailable"));
            if sent.elapsed() > PATIENCE {
                away_since = None;
            }
            if !is_away || away_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                return results(reply?);
            }
            tokio::time::sleep(BETWEEN_TRIES).await;
        }
    }
}

impl Kind {
    fn call(&self) -> Result<(&'static str, Params)> {
        Ok(match self {
            Self::Eks { cluster_name } => {
                ("countersign:SignEksToken", params_of([("ClusterName", cluster_name.as_str().into())]))
            }
            Self::Rds { hostname, port, username } => {
                let (host, port) = (hostname.to_ascii_lowercase().into(), u32::from(*port).into());
                let params = [("Hostname", host), ("Port", port), ("Username", username.as_str().into())];
                ("countersign:SignRdsToken", params_of(params))
            }
            Self::S3Url { path, expires_in, method } => {
                let Some((bucket, key)) = path.strip_prefix("s3://").unwrap_or(path).split_once('/') else {
                    bail!("{path} names no object: write s3://BUCKET/KEY");
                };
                let operation = match method {
                    Method::Get => "countersign:SignDownloadUrl",
                    Method::Put => "countersign:SignUploadUrl",
                };
                let params = [("Bucket", bucket.into()), ("Key", key.into()), ("ExpiresIn", (*expires_in).into())];
                (operation, params_of(params))
            }
        })
    }

    fn print(&self, token: &str, expires: Timestamp) -> Result<()> {
        let ends_early = |seconds: u32| {
            Clock::default().now().duration_until(expires) < SignedDuration::from_secs(seconds.into()) - MARGIN
        };
        match self {
            Self::Eks { .. } => say_json(&json!({
                "kind": "ExecCredential",
                "apiVersion": exec_version()?,
                "spec": {},
                "status": { "expirationTimestamp": later(expires, -MARGIN), "token": token },
            })),
            Self::S3Url { expires_in, .. } if ends_early(*expires_in) => {
                writeln!(io::stderr(), "countersign: the URL ends at {expires}, with the session that signed it.")?;
                say(token)
            }
            Self::S3Url { .. } | Self::Rds { .. } => say(token),
        }
    }
}

/// kubectl refuses an answer in any version but the one that it asked for.
fn exec_version() -> Result<&'static str> {
    let [default, ..] = EXEC_VERSIONS;
    let Some(info) = std::env::var("KUBERNETES_EXEC_INFO").ok().filter(|it| !it.is_empty()) else { return Ok(default) };
    let info: serde_json::Value = serde_json::from_str(&info).unwrap_or_default();
    let asked = info.get("apiVersion").and_then(serde_json::Value::as_str).unwrap_or_default();
    if let Some(known) = EXEC_VERSIONS.into_iter().find(|known| *known == asked) {
        return Ok(known);
    }
    writeln!(io::stderr(), "countersign: KUBERNETES_EXEC_INFO asks for `{}`. This is {default}.", visible(asked))?;
    Ok(default)
}

fn params_of<const N: usize>(members: [(&str, Value); N]) -> Params {
    members.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn results(reply: Reply) -> Result<Params> {
    reply.results.map_err(|error| anyhow!("{}: {}", error.code, error.message))
}
