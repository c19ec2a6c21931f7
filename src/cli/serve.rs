//! `countersign serve`: the gateway and both its listeners, until a signal.

use std::io::IsTerminal;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use clap::Args;
use futures_util::FutureExt;
use jiff::SignedDuration;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tower_service::Service;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::last_start::{FOR_RUN, LastStart, default_config};
use super::settings::{AGENTS, LogFormat, MemorySize, OPERATORS, Options, Period};
use crate::assessor::Assessor;
use crate::clock::Clock;
use crate::console::chat::Chat;
use crate::console::{Console, service};
use crate::evidence::Keeper;
use crate::gateway::{Gateway, Settings};
use crate::listener::listen;
use crate::prefixes::{self, HostsFolder};
use crate::shares::{DEFAULT_MEMORY, Limits};
use crate::stacks::Guard;
use crate::store::{Addresses, Backend, Embedded, Folder, Log, Postgres, PostgresAddress, Store, StoreError};
use crate::text::counted;
use crate::tls;
use crate::upstream::{self, Accounts};

#[derive(Args)]
pub struct Serve {
    /// A TOML file of settings, whose keys are the names of the other flags. A flag wins over the file [default: config.toml in the state folder]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// `run` tells its command where the gateway is, and itself records how it was started
    #[arg(long = FOR_RUN, hide = true)]
    for_run: bool,
    #[command(flatten)]
    options: Options,
}

/// A connection that finds the backlog full is tried again only a second later, whoever's it is.
const BACKLOG: u32 = 16_384;
const LEAST_FILES: usize = 128;
/// Its hard limit may be "unlimited", which the soft one cannot be.
const MOST_FILES_ON_MACOS: u64 = 10_240;
/// A `log` command may have the store open for a moment, or be repairing it after a crash.
const STORE_WAIT: Duration = Duration::from_secs(20);

impl Serve {
    pub fn run(self, folder: &Folder) -> Result<()> {
        let config = self.config.or_else(|| default_config(folder));
        let start = LastStart::of_this_process(Self::augment_args(clap::Command::new("serve")), config.as_deref())?;
        let start = Some(start).filter(|_| !self.for_run);
        let mut options = match &config {
            Some(path) => self.options.or(Options::read(path).with_context(|| path.display().to_string())?),
            None => self.options,
        };
        if self.for_run {
            options.avoid_taken_ports();
        }
        let leading_back = upstream::variables_leading_back(std::env::vars_os(), options.listen.unwrap_or(AGENTS));
        if !leading_back.is_empty() {
            let mut again = Command::new(std::env::current_exe()?);
            leading_back.iter().fold(&mut again, Command::env_remove);
            return Err(again.args(std::env::args_os().skip(1)).exec().into());
        }
        // A message that a full disk refuses is dropped. Reporting that on the same stream would panic.
        let messages =
            tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
        // AWS's SDK would tell of each step of each renewal, with the ids of real keys.
        let wanted = Targets::new().with_default(Level::WARN).with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
        match options.log_format {
            Some(LogFormat::Json) => messages.json().flatten_event(true).finish().with(wanted).init(),
            _ => messages.finish().with(wanted).init(),
        }
        // Each waiting hold is an open socket, and the usual soft limit is 1,024.
        let files = getrlimit(Resource::Nofile);
        let raise_to = |current| setrlimit(Resource::Nofile, Rlimit { current, ..files });
        let _ = raise_to(files.maximum).or_else(|_| raise_to(files.current.map(|it| it.max(MOST_FILES_ON_MACOS))));
        let files = getrlimit(Resource::Nofile).current.and_then(|files| files.try_into().ok()).unwrap_or(usize::MAX);
        ensure!(files >= LEAST_FILES, "the limit on open files is {files}, and must be at least {LEAST_FILES}");
        let limits = Limits::new(options.memory.map_or(DEFAULT_MEMORY, |MemorySize(bytes)| bytes), files);

        let mut runtime = match std::thread::available_parallelism().map_or(1, usize::from) {
            1 if options.store.is_none() => Builder::new_current_thread(),
            _ => Builder::new_multi_thread(),
        };
        // Operators have threads of their own, so neither they nor agents wait for the other's work.
        let for_operators =
            Builder::new_multi_thread().worker_threads(2).thread_name("operators").enable_all().build()?;
        runtime.enable_all().build()?.block_on(serve(options, config, start, folder, limits, for_operators.handle()))
    }
}

async fn serve(
    mut options: Options,
    mut config: Option<PathBuf>,
    start: Option<LastStart>,
    folder: &Folder,
    limits: Limits,
    for_operators: &Handle,
) -> Result<()> {
    let clock = Clock::default();
    let rules = super::common::load_rules(options.rules.as_deref())?;
    let (account, others) = options.accounts()?;
    let settings = upstream::Settings {
        account,
        ca_bundle: options.upstream_ca.clone(),
        clock: clock.clone(),
        limits,
        lookup_share: options.lookup_share,
        ..upstream::Settings::default()
    };
    let accounts = Accounts::new(settings, others).await?;
    let first = accounts.first().account();
    let summary = match first.name.is_empty() {
        true => format!("{}, upstream {}", counted(rules.len(), "rule"), first.upstream.as_deref().unwrap_or("AWS")),
        false => format!("{} and {}", counted(rules.len(), "rule"), counted(accounts.served().count(), "account")),
    };
    let mut secrets = options.secret_files().map(std::path::absolute).collect::<Result<Vec<_>, _>>()?;
    let database = options.store.as_deref().map(PostgresAddress::parse).transpose()?;
    let mut certificates = Vec::new();
    if let Some(database) = &database {
        // The config may hold the database's password.
        for path in database.secrets().chain(config.take()) {
            secrets.push(std::path::absolute(path)?);
        }
        certificates = database.certificates().map(std::path::absolute).collect::<Result<_, _>>()?;
        if database.is_open_to_impostors() {
            tracing::warn!("whoever passes for the database can approve calls: give sslmode=verify-full");
        }
    }
    let chat = Chat::new(options.slack.take(), options.webhook.take(), &accounts)?;
    let public_name = options.console_url.as_deref().map(host_of).transpose()?;
    folder.prepare()?;
    let backend = open_store(folder, database.as_ref()).await?;
    let store = Store::open(backend.clone(), folder.settled_signer(&Log::new(backend))?, clock.clone())?;
    let keeper =
        Keeper::start(options.evidence()?, store.clone(), folder.clone(), accounts.first().clone(), clock.clone())
            .await?;

    let source = options.certificate(folder)?;
    let tls = source.as_ref().map(|source| tls::acceptor(source, clock.now())).transpose()?;
    let agents = bind(options.listen.unwrap_or(AGENTS), tls.is_some())?;
    let operators = bind(options.console.unwrap_or(OPERATORS), tls.is_some())?;
    let absolute = |paths: &[&Option<PathBuf>]| -> Vec<PathBuf> {
        paths.iter().filter_map(|path| std::path::absolute(path.as_ref()?).ok()).collect()
    };
    let (guard, guard_rules) = options.guard.clone().map(|Guard { program, rules }| (program, rules)).unzip();
    // A folder must exist for `run` to keep agents out of it. One that cannot be made is reported when it is needed.
    let made = |place: &Option<PathBuf>| {
        place.clone().filter(|it| !it.starts_with("s3:") && std::fs::create_dir_all(it).is_ok())
    };
    let bound = agents.local_addr()?;
    let serves_names = (bound.ip() == Ipv4Addr::LOCALHOST || bound.ip().is_unspecified()) && options.tls_cert.is_none();
    let addresses = Addresses {
        endpoint: url(tls.is_some(), options.host.first(), bound),
        named_endpoint: serves_names.then(|| url(tls.is_some(), Some(&prefixes::BASE.into()), bound)),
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
        ])
        .into_iter()
        .chain(certificates)
        .collect(),
        hidden: [secrets, super::routes::files()].concat(),
        upstream_ca: options.upstream_ca.as_ref().map(std::path::absolute).transpose()?,
    };

    let settings = Settings {
        // `run` can keep an agent from changing a file, but not from pointing a symbolic link elsewhere.
        rules_path: options.rules.map(std::fs::canonicalize).transpose()?,
        hold_wait: options.hold_wait.map(|Period(wait)| wait.unsigned_abs()),
        keep_changes: options.keep_changes.map_or(SignedDuration::from_hours(30 * 24), |Period(time)| time),
        hold_expiry: options.hold_expiry.map_or(SignedDuration::from_hours(1), |Period(expiry)| expiry),
        host_names: options.host.iter().map(|host| host.to_ascii_lowercase()).chain(["localhost".into()]).collect(),
        hosts_files: Some(HostsFolder::within(folder.path())),
        is_tls: tls.is_some(),
        first_token: folder.operator_token()?,
        guard: options.guard,
        limits,
        folder: folder.clone(),
        assessor: Assessor::new(options.assessor, |name| std::env::var(name).ok())?,
    };
    ensure!(settings.hold_expiry.is_positive(), "--hold-expiry must be more than zero");
    let (names, token) =
        (settings.host_names.iter().cloned().chain(public_name).collect(), settings.first_token.clone());
    let gateway = Gateway::start(settings, rules, store, folder.vault()?, accounts.clone(), clock).await?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let console = Console::new(gateway.operators.clone(), names);
    let (served, upkeep) = (gateway.agents, gateway.upkeep);
    let callbacks = {
        let _on_their_threads = for_operators.enter();
        chat.start(&gateway.operators, options.console_url.as_ref().unwrap_or(&addresses.console))
    };
    let router = console.router(callbacks).merge(service::routes(gateway.operators, keeper.clone()));
    tokio::spawn(keeper.clone().keep(upkeep.closing()));
    let for_agent = move |request, connection| served.clone().serve(request, connection);
    let for_operator = move |mut request: http::Request<_>, connection| {
        request.extensions_mut().insert(connection);
        // As a task, so that an operator who hangs up does not leave a decision half carried out.
        let handled = tokio::spawn(router.clone().call(request));
        handled.map(|done| done.map_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response(), |Ok(answer)| answer))
    };
    // With no profile named, a service fetches no credentials until a call needs them.
    if !first.name.is_empty() || std::io::stdout().is_terminal() {
        super::accounts::announce(&accounts, options.log_format).await;
    }
    start.iter().try_for_each(|start| start.record(folder))?;
    // Scripts wait for a port and then run `env`, which needs the addresses and the console.
    let _published = folder.publish(&addresses)?;
    let operators = {
        let _on_their_threads = for_operators.enter();
        open_port(operators)?
    };
    let agents = open_port(agents)?;
    let listeners = [
        tokio::spawn(listen(agents, tls.clone(), limits.agent_connections, upkeep.closing(), for_agent)),
        for_operators.spawn(listen(operators, tls, limits.operator_connections, upkeep.closing(), for_operator)),
    ];
    if options.log_format == Some(LogFormat::Json) {
        tracing::info!(agents = addresses.endpoint, console = addresses.console, "serving, with {summary}");
    } else {
        super::common::say(format_args!("Countersign is serving, with {summary}."))?;
        super::common::say(format_args!("  agents    {}\n  console   {}", addresses.endpoint, addresses.console))?;
        super::common::say(format_args!("  state     {}", folder.path().display()))?;
        // A file or a journal may be read by an agent.
        let path = if std::io::stdout().is_terminal() { console.sign_in_path(&token).await? } else { None };
        match path {
            Some(path) => super::common::say(format_args!("Sign in, once, at {}{path}", addresses.console))?,
            None => super::common::say("`countersign console` prints a link to sign in with.")?,
        }
    }

    tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    folder.withdraw();
    tokio::select! {
        _ = async { tokio::join!(keeper.finish(upkeep.shut_down()), futures_util::future::join_all(listeners)) } => Ok(()),
        _ = interrupt.recv() => bail!("stopped without waiting: the next start reconciles the calls that were out"),
    }
}

/// Starting a second store beside the first would fork the log, and forget every stop.
async fn open_store(folder: &Folder, database: Option<&PostgresAddress>) -> Result<Arc<dyn Backend>> {
    if let Some(database) = database {
        ensure!(!folder.database().exists(), "this gateway has a store already: `countersign store move` moves it");
        let backend = Postgres::connect(database)?;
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

/// Takes the port, which refuses connections until it is opened.
fn bind(address: SocketAddr, is_tls: bool) -> Result<TcpSocket> {
    ensure!(is_tls || address.ip().is_loopback(), "listening on {address}, beyond loopback, requires TLS: add --tls");
    let bound = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address).map(|()| socket)
    };
    bound().with_context(|| format!("cannot listen on {address}"))
}

fn open_port(socket: TcpSocket) -> Result<TcpListener> {
    let address = socket.local_addr()?;
    socket.listen(BACKLOG).with_context(|| format!("cannot listen on {address}"))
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
