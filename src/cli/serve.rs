//! `countersign serve`: settings from flags and a config file, then both listeners until a signal.

use std::io::IsTerminal;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use clap::Args;
use futures_util::FutureExt;
use jiff::SignedDuration;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tower_service::Service;

use crate::assessor::{self, Assessor};
use crate::clock::Clock;
use crate::console::chat::{Chat, SlackSettings, WebhookSettings};
use crate::console::{Console, service};
use crate::evidence::{self, Destination, Keeper};
use crate::gateway::{self, Gateway, Settings, listener};
use crate::stacks::Guard;
use crate::store::{Addresses, Backend, Embedded, Folder, Log, Postgres, Store, StoreError};
use crate::tls;
use crate::upstream::{self, Upstream};

#[derive(Args)]
pub struct Serve {
    /// A TOML file with any of these settings, under the flags' names. Flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

#[derive(Args, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Options {
    /// Where agents connect [default: 127.0.0.1:4570]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// Where operators connect [default: 127.0.0.1:4571]
    #[arg(long, value_name = "ADDRESS")]
    console: Option<SocketAddr>,
    /// Cedar rules to use in place of the built-in set
    #[arg(long, value_name = "FILE|DIR")]
    rules: Option<PathBuf>,
    /// Send every call here, such as to an emulator, in place of AWS
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// The most that a held request waits for an approval [default: as long as its client can]
    #[arg(long, value_name = "MAX")]
    hold_wait: Option<Span>,
    /// How long a hold waits for a person, and an approval for its call [default: 1h]
    #[arg(long, value_name = "DURATION")]
    hold_expiry: Option<Span>,
    /// Keep state and log in PostgreSQL, to share them with other replicas [default: a file in the state folder]
    #[arg(long, value_name = "postgres://...")]
    store: Option<String>,
    /// Give each agent its own session of this role
    #[arg(long, value_name = "ARN")]
    role: Option<String>,
    /// More certificate authorities to trust upstream [default: AWS_CA_BUNDLE]
    #[arg(long, value_name = "FILE")]
    upstream_ca: Option<PathBuf>,
    /// Serve https, with a certificate from a CA that the gateway makes
    #[arg(long)]
    tls: bool,
    /// Serve https with this certificate chain
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The private key of --tls-cert
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// The CA of --tls-cert, if clients do not trust it already
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// A name or address that agents reach the gateway by; `env` gives them the first. May be repeated
    #[arg(long, value_name = "NAME")]
    host: Vec<String>,
    /// The console's address behind a proxy, for the links in notifications
    #[arg(long, value_name = "URL")]
    console_url: Option<String>,
    #[arg(skip)]
    slack: Option<SlackSettings>,
    #[arg(skip)]
    webhook: Option<WebhookSettings>,
    #[arg(skip)]
    guard: Option<Guard>,
    #[arg(skip)]
    assessor: assessor::Settings,
    /// The form of the gateway's own messages [default: text]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    /// How often the log gets a checkpoint, also while idle [default: 5m]
    #[arg(long, value_name = "DURATION")]
    checkpoint_every: Option<Span>,
    /// Copy each checkpoint to this folder, or to a bucket that has Object Lock
    #[arg(long, value_name = "DIR|s3://BUCKET/PREFIX")]
    anchor: Option<PathBuf>,
    /// How long nobody can delete an anchor from the bucket [default: 365d]
    #[arg(long, value_name = "DURATION")]
    anchor_lock: Option<Span>,
    /// Move old lines of the log to files in this folder
    #[arg(long, value_name = "DIR")]
    archive: Option<PathBuf>,
    /// How long lines stay in the store before they are archived [default: 30d]
    #[arg(long, value_name = "DURATION")]
    archive_after: Option<Span>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Span(SignedDuration);

const AGENTS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 4570);
const OPERATORS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 4571);

/// A `log` command may have the store open for a moment, or be repairing it after a crash.
const STORE_WAIT: Duration = Duration::from_secs(20);

impl Serve {
    pub fn run(self, folder: &Folder) -> Result<()> {
        let options = match &self.config {
            Some(path) => self.options.or(Options::read(path).with_context(|| path.display().to_string())?),
            None => self.options,
        };
        let leading_back = upstream::variables_leading_back(std::env::vars_os(), options.listen.unwrap_or(AGENTS));
        if !leading_back.is_empty() {
            let mut again = Command::new(std::env::current_exe()?);
            leading_back.iter().fold(&mut again, Command::env_remove);
            return Err(again.args(std::env::args_os().skip(1)).exec().into());
        }
        // A message that a full disk refuses is dropped. Reporting that on the same stream would panic.
        let messages =
            tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
        match options.log_format {
            Some(LogFormat::Json) => messages.json().flatten_event(true).init(),
            _ => messages.init(),
        }
        // Each waiting hold is an open socket, and the usual soft limit is 1,024.
        let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
        let _ = rustix::process::setrlimit(
            rustix::process::Resource::Nofile,
            rustix::process::Rlimit { current: files.maximum, ..files },
        );
        let mut runtime = match std::thread::available_parallelism().map_or(1, usize::from) {
            1 if options.store.is_none() => tokio::runtime::Builder::new_current_thread(),
            _ => tokio::runtime::Builder::new_multi_thread(),
        };
        runtime.enable_all().build()?.block_on(serve(options, self.config, folder))
    }
}

async fn serve(mut options: Options, config: Option<PathBuf>, folder: &Folder) -> Result<()> {
    let clock = Clock::default();
    let rules = super::rules::load(options.rules.as_deref())?;
    let summary = format!("{} rules, upstream {}", rules.len(), options.upstream.as_deref().unwrap_or("AWS"));
    let upstream = Upstream::new(upstream::Settings {
        url: options.upstream.clone(),
        role: options.role.clone(),
        ca_bundle: options.upstream_ca.clone(),
        clock: clock.clone(),
        ..upstream::Settings::default()
    })
    .await?;
    let secrets = options.secret_files().map(std::path::absolute).collect::<Result<Vec<_>, _>>()?;
    let chat = Chat::new(options.slack.take(), options.webhook.take())?;
    let public_name = options.console_url.as_deref().map(host_of).transpose()?;
    folder.prepare()?;
    let backend = open_store(folder, options.store.as_deref()).await?;
    let store = Store::open(backend.clone(), folder.settled_signer(&Log::new(backend))?, clock.clone())?;
    let keeper =
        Keeper::start(options.evidence()?, store.clone(), folder.clone(), upstream.clone(), clock.clone()).await?;

    let source = options.certificate(folder)?;
    let tls = source.as_ref().map(|source| tls::acceptor(source, clock.now())).transpose()?;
    let agents = bind(options.listen.unwrap_or(AGENTS), tls.is_some()).await?;
    let operators = bind(options.console.unwrap_or(OPERATORS), tls.is_some()).await?;
    let absolute = |paths: &[&Option<PathBuf>]| -> Vec<PathBuf> {
        paths.iter().filter_map(|path| std::path::absolute(path.as_ref()?).ok()).collect()
    };
    let (guard, guard_rules) = options.guard.clone().map(|Guard { program, rules }| (program, rules)).unzip();
    // A folder must exist for `run` to keep agents out of it. One that cannot be made is reported when it is needed.
    let made = |place: &Option<PathBuf>| {
        place.clone().filter(|it| !it.starts_with("s3:") && std::fs::create_dir_all(it).is_ok())
    };
    let addresses = Addresses {
        endpoint: url(tls.is_some(), options.host.first(), agents.local_addr()?),
        console: url(tls.is_some(), options.tls_cert.as_ref().and(options.host.first()), operators.local_addr()?),
        ca_bundle: match &source {
            Some(tls::Source::Local { dir, .. }) => Some(tls::ca_path(dir)),
            _ => options.tls_ca.as_ref().map(std::path::absolute).transpose()?,
        },
        read_only: absolute(&[
            &options.rules,
            &config,
            &options.tls_cert,
            &options.tls_ca,
            &options.upstream_ca,
            &guard,
            &guard_rules,
            &made(&options.anchor),
            &made(&options.archive),
        ]),
        hidden: [secrets, super::routes::files()].concat(),
    };

    let settings = Settings {
        // `run` can keep an agent from changing a file, but not from pointing a symbolic link elsewhere.
        rules_path: options.rules.map(std::fs::canonicalize).transpose()?,
        hold_wait: options.hold_wait.map(|Span(wait)| wait.unsigned_abs()),
        hold_expiry: options.hold_expiry.map_or(SignedDuration::from_hours(1), |Span(expiry)| expiry),
        host_names: options.host.iter().map(|host| host.to_ascii_lowercase()).chain(["localhost".into()]).collect(),
        is_tls: tls.is_some(),
        first_token: folder.operator_token()?,
        guard: options.guard,
        assessor: Assessor::new(options.assessor, |name| std::env::var(name).ok())?,
    };
    ensure!(settings.hold_expiry.is_positive(), "--hold-expiry must be more than zero");
    let (names, token) =
        (settings.host_names.iter().cloned().chain(public_name).collect(), settings.first_token.clone());
    let gateway = Gateway::start(settings, rules, store, folder.vault()?, upstream, clock).await?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let console = Console::new(gateway.clone(), names);
    let callbacks = chat.start(&gateway, options.console_url.as_ref().unwrap_or(&addresses.console));
    let (served, router) = (gateway.clone(), console.router(callbacks));
    let router = router.merge(service::routes(gateway.clone(), keeper.clone()));
    tokio::spawn(keeper.clone().keep(gateway.closing()));
    let listeners = [
        tokio::spawn(listener::listen(agents, tls.clone(), gateway.closing(), move |request| {
            gateway::serve(served.clone(), request)
        })),
        tokio::spawn(listener::listen(operators, tls, gateway.closing(), move |request| {
            // As a task, so that an operator who hangs up does not leave a decision half carried out.
            let handled = tokio::spawn(router.clone().call(request));
            handled.map(|done| {
                done.map_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response(), |Ok(answer)| answer)
            })
        })),
    ];
    let _published = folder.publish(&addresses)?;
    if options.log_format == Some(LogFormat::Json) {
        tracing::info!(agents = addresses.endpoint, console = addresses.console, "serving, with {summary}");
    } else {
        super::say(format_args!("Countersign is serving, with {summary}."))?;
        super::say(format_args!("  agents    {}\n  console   {}", addresses.endpoint, addresses.console))?;
        super::say(format_args!("  state     {}", folder.path().display()))?;
        // A file or a journal may be read by an agent.
        match console.sign_in_path(&token)?.filter(|_| std::io::stdout().is_terminal()) {
            Some(path) => super::say(format_args!("Sign in, once, at {}{path}", addresses.console))?,
            None => super::say("`countersign console` prints a link to sign in with.")?,
        }
    }

    tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    folder.withdraw();
    tokio::select! {
        _ = async { tokio::join!(keeper.finish(gateway.shut_down()), futures_util::future::join_all(listeners)) } => Ok(()),
        _ = interrupt.recv() => bail!("stopped without waiting: the next start reconciles the calls that were out"),
    }
}

/// Starting a second store beside the first would fork the log, and forget every stop.
async fn open_store(folder: &Folder, url: Option<&str>) -> Result<Arc<dyn Backend>> {
    if let Some(url) = url {
        ensure!(!folder.database().exists(), "this gateway has a store already: `countersign store move` moves it");
        let backend = Postgres::connect(url)?;
        folder.mark_shared()?;
        return Ok(Arc::new(backend));
    }
    ensure!(!folder.is_shared(), "this gateway's store is in PostgreSQL: give --store");
    let started = Instant::now();
    loop {
        match Embedded::open(&folder.database()) {
            Err(StoreError::InUse) if started.elapsed() < STORE_WAIT => {
                if super::client::Client::new(folder)?.get::<serde_json::Value>("/stops").await.is_ok() {
                    bail!("a gateway is already running for {}", folder.path().display());
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            opened => return Ok(Arc::new(opened.with_context(|| folder.database().display().to_string())?)),
        }
    }
}

async fn bind(address: SocketAddr, is_tls: bool) -> Result<TcpListener> {
    ensure!(is_tls || address.ip().is_loopback(), "listening on {address}, beyond loopback, requires TLS: add --tls");
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

fn host_of(url: &str) -> Result<String> {
    let url = url.parse::<http::Uri>().ok().filter(|url| url.scheme().is_some() && url.path() == "/");
    Ok(url.as_ref().and_then(http::Uri::host).context("--console-url must be like https://HOST, with no path")?.into())
}

fn url(is_tls: bool, host: Option<&String>, mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let authority = match host.map(|host| (host, host.parse::<IpAddr>())) {
        Some((_, Ok(ip))) => SocketAddr::new(ip, address.port()).to_string(),
        Some((name, Err(_))) => format!("{name}:{}", address.port()),
        None => address.to_string(),
    };
    format!("{}://{authority}", if is_tls { "https" } else { "http" })
}

impl Options {
    /// Paths in the file are relative to it.
    fn read(path: &Path) -> Result<Self> {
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

    fn secret_files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let slack = self.slack.iter_mut().flat_map(|slack| [&mut slack.token_file, &mut slack.signing_secret_file]);
        slack
            .chain(self.webhook.iter_mut().map(|webhook| &mut webhook.secret_file))
            .chain([&mut self.tls_key])
            .flatten()
    }

    fn or(self, file: Self) -> Self {
        Self {
            listen: self.listen.or(file.listen),
            console: self.console.or(file.console),
            rules: self.rules.or(file.rules),
            upstream: self.upstream.or(file.upstream),
            hold_wait: self.hold_wait.or(file.hold_wait),
            hold_expiry: self.hold_expiry.or(file.hold_expiry),
            store: self.store.or(file.store),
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

    fn evidence(&self) -> Result<evidence::Settings> {
        let span = |flag, given: Option<Span>, minutes| {
            let span = given.map_or(SignedDuration::from_mins(minutes), |Span(span)| span);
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

    fn certificate(&self, folder: &Folder) -> Result<Option<tls::Source>> {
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

impl std::str::FromStr for Span {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        super::duration(text).map(Self)
    }
}

impl TryFrom<String> for Span {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}
