//! The settings of `countersign serve`, from flags and from a config file.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use jiff::SignedDuration;
use serde::Deserialize;

use super::account_options;
use crate::console::chat::{SlackSettings, WebhookSettings};
use crate::evidence::{self, Destination};
use crate::shares::LEAST_MEMORY;
use crate::stacks::Guard;
use crate::store::Folder;
use crate::upstream::Account;
use crate::{assessor, tls};

pub const AGENTS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 4570);
pub const OPERATORS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 4571);

#[derive(Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Options {
    /// Where agents connect. Any address but loopback needs TLS [default: 127.0.0.1:4570]
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Option<SocketAddr>,
    /// Where the web console and the operators' API are served. Any address but loopback needs TLS [default: 127.0.0.1:4571]
    #[arg(long, value_name = "ADDRESS")]
    pub console: Option<SocketAddr>,
    /// A file of Cedar rules, or a folder of them [default: the built-in rules]
    #[arg(long, value_name = "FILE|DIR")]
    pub rules: Option<PathBuf>,
    /// Serve the account of this AWS profile. May be repeated, and the first is the agents' default [default: your usual credentials]
    #[arg(long, value_name = "NAME")]
    pub profile: Vec<String>,
    #[arg(skip)]
    accounts: account_options::Tables,
    /// Send every call to this URL, such as an emulator's [default: AWS]
    #[arg(long, value_name = "URL")]
    pub upstream: Option<String>,
    /// The longest that a held request stays open before the agent is told that it is held [default: as long as its client can wait]
    #[arg(long, value_name = "DURATION")]
    pub hold_wait: Option<Period>,
    /// How long a held call waits for a decision, and then how long its approval can be used [default: 1h]
    #[arg(long, value_name = "DURATION")]
    pub hold_expiry: Option<Period>,
    /// How long a change can be listed and undone. 0s turns that off, and deletes what was kept [default: 30d]
    #[arg(long, value_name = "DURATION")]
    pub keep_changes: Option<Period>,
    /// Keep state and log in PostgreSQL, to share them with other replicas [default: a file in the state folder]
    #[arg(long, value_name = "postgres://...")]
    pub store: Option<String>,
    /// How much memory the gateway may use, whatever agents do [default: 512MiB]
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<MemorySize>,
    /// How much of each of AWS's request quotas the gateway may use for its own reads [default: 33]
    #[arg(long, value_name = "PERCENT")]
    pub lookup_share: Option<NonZeroU32>,
    /// Sign each agent's calls with its own session of this IAM role
    #[arg(long, value_name = "ARN")]
    pub role: Option<String>,
    /// Certificate authorities to trust on the way to AWS, beside the system's or those of AWS_CA_BUNDLE
    #[arg(long, value_name = "FILE")]
    pub upstream_ca: Option<PathBuf>,
    /// Serve https, with a certificate from an authority that the gateway makes
    #[arg(long)]
    pub tls: bool,
    /// Serve https with your own certificate chain, in PEM
    #[arg(long, value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The private key of --tls-cert
    #[arg(long, value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// The authority that signed --tls-cert, if clients do not trust it already
    #[arg(long, value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
    /// A name or address that agents reach the gateway by. May be repeated, and `env` prints the first
    #[arg(long, value_name = "NAME")]
    pub host: Vec<String>,
    /// The console's public address, if it is behind a proxy. Notifications link to it
    #[arg(long, value_name = "URL")]
    pub console_url: Option<String>,
    #[arg(skip)]
    pub slack: Option<SlackSettings>,
    #[arg(skip)]
    pub webhook: Option<WebhookSettings>,
    #[arg(skip)]
    pub guard: Option<Guard>,
    #[arg(skip)]
    pub assessor: assessor::Settings,
    /// The form of the gateway's own messages [default: text]
    #[arg(long, value_name = "FORMAT")]
    pub log_format: Option<LogFormat>,
    /// How often the log gets a signed checkpoint, even while nothing happens [default: 5m]
    #[arg(long, value_name = "DURATION")]
    pub checkpoint_every: Option<Period>,
    /// Copy each checkpoint to this folder, or to a bucket with Object Lock, so that a rewritten log can be detected
    #[arg(long, value_name = "DIR|s3://BUCKET/PREFIX")]
    pub anchor: Option<PathBuf>,
    /// How long a checkpoint in that bucket is locked against deletion [default: 365d]
    #[arg(long, value_name = "DURATION")]
    pub anchor_lock: Option<Period>,
    /// Move old lines of the log to files in this folder
    #[arg(long, value_name = "DIR")]
    pub archive: Option<PathBuf>,
    /// How long lines stay in the store before they are archived [default: 30d]
    #[arg(long, value_name = "DURATION")]
    pub archive_after: Option<Period>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Period(pub SignedDuration);

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct MemorySize(pub usize);

impl Options {
    /// Paths in the file are relative to it.
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path)?;
        let mut options: Self = toml::from_str(&text).map_err(|error| {
            // The error's own text quotes the line, which may hold a secret.
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            anyhow::anyhow!("line {}: {}", before.matches('\n').count() + 1, error.message())
        })?;
        let beside = |file: &mut PathBuf| *file = path.parent().unwrap_or(path).join(&file);
        options.secret_files().for_each(beside);
        let Self { rules, upstream_ca, tls_cert, tls_ca, archive, anchor, .. } = &mut options;
        let anchor = anchor.as_mut().filter(|place| !place.to_string_lossy().contains("://"));
        [rules, upstream_ca, tls_cert, tls_ca, archive].into_iter().flatten().chain(anchor).for_each(beside);
        for file in options.guard.iter_mut().flat_map(|Guard { program, rules }| [program, rules]) {
            beside(file);
            // So that a bare name is not looked for on a PATH.
            *file = std::path::absolute(&file)?;
        }
        Ok(options)
    }

    pub fn secret_files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let slack = self.slack.iter_mut().flat_map(|slack| [&mut slack.token_file, &mut slack.signing_secret_file]);
        slack
            .chain(self.webhook.iter_mut().map(|webhook| &mut webhook.secret_file))
            .chain([&mut self.tls_key])
            .flatten()
    }

    pub fn or(self, file: Self) -> Self {
        Self {
            listen: self.listen.or(file.listen),
            console: self.console.or(file.console),
            rules: self.rules.or(file.rules),
            profile: if self.profile.is_empty() { file.profile } else { self.profile },
            accounts: file.accounts,
            upstream: self.upstream.or(file.upstream),
            hold_wait: self.hold_wait.or(file.hold_wait),
            hold_expiry: self.hold_expiry.or(file.hold_expiry),
            keep_changes: self.keep_changes.or(file.keep_changes),
            store: self.store.or(file.store),
            memory: self.memory.or(file.memory),
            lookup_share: self.lookup_share.or(file.lookup_share),
            role: self.role.or(file.role),
            upstream_ca: self.upstream_ca.or(file.upstream_ca),
            tls: self.tls || file.tls,
            tls_cert: self.tls_cert.or(file.tls_cert),
            tls_key: self.tls_key.or(file.tls_key),
            tls_ca: self.tls_ca.or(file.tls_ca),
            host: if self.host.is_empty() { file.host } else { self.host },
            console_url: self.console_url.or(file.console_url),
            slack: file.slack,
            webhook: file.webhook,
            guard: file.guard,
            assessor: file.assessor,
            log_format: self.log_format.or(file.log_format),
            checkpoint_every: self.checkpoint_every.or(file.checkpoint_every),
            anchor: self.anchor.or(file.anchor),
            anchor_lock: self.anchor_lock.or(file.anchor_lock),
            archive: self.archive.or(file.archive),
            archive_after: self.archive_after.or(file.archive_after),
        }
    }

    /// The default, and the others.
    pub fn accounts(&self) -> Result<(Account, Vec<Account>)> {
        let shared = Account { role: self.role.clone(), upstream: self.upstream.clone(), ..Account::default() };
        account_options::accounts(&self.profile, &self.accounts, shared)
    }

    /// Where no address was asked for and the usual one is taken, any free port will do.
    pub fn avoid_taken_ports(&mut self) {
        for (address, usual) in [(&mut self.listen, AGENTS), (&mut self.console, OPERATORS)] {
            if address.is_none() && std::net::TcpListener::bind(usual).is_err() {
                *address = Some(SocketAddr::new(usual.ip(), 0));
            }
        }
    }

    pub fn evidence(&self) -> Result<evidence::Settings> {
        let span = |flag, given: Option<Period>, minutes| {
            let span = given.map_or(SignedDuration::from_mins(minutes), |Period(span)| span);
            ensure!(span.as_secs() >= 1, "--{flag} must be at least 1s");
            Ok(span)
        };
        ensure!(self.archive.is_some() || self.archive_after.is_none(), "--archive-after needs --archive");
        Ok(evidence::Settings {
            checkpoint_every: span("checkpoint-every", self.checkpoint_every, 5)?.unsigned_abs(),
            anchor: self.anchor.as_deref().map(Destination::new).transpose()?,
            anchor_lock: span("anchor-lock", self.anchor_lock, 365 * 24 * 60)?,
            archive: self.archive.clone(),
            archive_after: span("archive-after", self.archive_after, 30 * 24 * 60)?,
        })
    }

    pub fn certificate(&self, folder: &Folder) -> Result<Option<tls::Source>> {
        match (self.tls_cert.clone(), self.tls_key.clone()) {
            (Some(cert), Some(key)) => Ok(Some(tls::Source::Files { cert, key })),
            (None, None) => {
                let bound = self.listen.iter().chain(&self.console).map(SocketAddr::ip);
                let bound = bound.filter(|ip| !ip.is_unspecified() && !ip.is_loopback()).map(|ip| ip.to_string());
                let hosts = self.host.iter().cloned().chain(bound).collect();
                Ok(self.tls.then(|| tls::Source::Local { dir: folder.path().join("tls"), hosts }))
            }
            _ => bail!("--tls-cert and --tls-key go together"),
        }
    }
}

impl std::str::FromStr for Period {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        super::common::duration(text).map(Self)
    }
}

impl TryFrom<String> for Period {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl std::str::FromStr for MemorySize {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let in_unit =
            |(unit, bytes): (&str, usize)| text.strip_suffix(unit)?.trim().parse::<usize>().ok()?.checked_mul(bytes);
        let bytes = [("MiB", 1 << 20), ("GiB", 1 << 30)].into_iter().find_map(in_unit);
        let bytes = bytes.context("a size is a whole number of MiB or GiB, such as 512MiB")?;
        ensure!(bytes >= LEAST_MEMORY, "the gateway needs at least {}MiB", LEAST_MEMORY >> 20);
        Ok(Self(bytes))
    }
}

impl TryFrom<String> for MemorySize {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}
