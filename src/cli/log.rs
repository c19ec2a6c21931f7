//! `countersign log`: reading the log through the gateway while it runs, and from the store when it does not.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use ed25519_dalek::VerifyingKey;
use http::Method;

use super::client::{Client, NotRunning};
use super::say;
use super::tail::Tail;
use crate::assessor;
use crate::console::api::{NEXT, PageQuery};
use crate::store::{self, Broken, Cursor, Embedded, Folder, Intact, Page, StoreError, Verifier};

#[derive(Subcommand)]
pub enum Log {
    /// Show the latest actions, one a line
    Tail(Tail),
    /// Print every stored line, for an auditor or `verify`
    Export,
    /// Compare the assessor's judgments with what people decided
    Assessor {
        #[arg(long)]
        json: bool,
    },
    /// Print the public key that verifies the log
    Key,
    /// Check the hash chain and its signatures. Exits with 1 if the log is not intact
    Verify {
        /// An exported log [default: the stored one]
        file: Option<PathBuf>,
        /// The key that `log key` printed, or a file that holds it [default: this state folder's]
        #[arg(long)]
        key: Option<String>,
    },
}

/// Wherever the log can be read right now.
pub struct Source {
    client: Client,
    /// While this is open no gateway can start, so it is not kept while idle.
    opened: Option<store::Log>,
}

/// A gateway that is starting or stopping has the store, and does not answer yet.
const HANDOVER_WAIT: Duration = Duration::from_secs(40);

impl Log {
    pub async fn run(self, folder: impl Fn() -> Result<Folder>) -> Result<ExitCode> {
        let source = || Source::new(&folder()?);
        let own_key = || Ok::<_, anyhow::Error>(source()?.client.folder.signer()?.key.verifying_key());
        match self {
            Self::Tail(tail) => tail.run(source()?).await?,
            Self::Export => source()?.each_page(None, |page| Ok(io::stdout().write_all(&page.lines)?)).await?,
            Self::Assessor { json } => {
                let mut report = assessor::Report::default();
                source()?.each_page(None, |page| Ok(page.lines().try_for_each(|line| report.push(line))?)).await?;
                if json { super::say_json(&report.summary())? } else { say(report.summary())? }
            }
            Self::Key => say(hex::encode(own_key()?.as_bytes()))?,
            Self::Verify { file, key } => {
                let mut verifier = Verifier::new(key.as_deref().map_or_else(own_key, public_key)?);
                let read = match &file {
                    Some(file) => feed(file, &mut verifier).with_context(|| file.display().to_string()),
                    None => {
                        source()?
                            .each_page(None, |page| Ok(page.lines().try_for_each(|line| verifier.push(line))?))
                            .await
                    }
                };
                return match read.and_then(|()| Ok(verifier.finish()?)).map_err(anyhow::Error::downcast::<Broken>) {
                    Ok(intact) => report(&intact).map(|()| ExitCode::SUCCESS),
                    Err(broken) => say(format_args!("NOT INTACT: {}", broken?)).map(|()| ExitCode::FAILURE),
                };
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Source {
    pub fn new(folder: &Folder) -> Result<Self> {
        Ok(Self { client: Client::new(folder)?, opened: None })
    }

    /// Visits the log from its start, or from a time, to where it ended when this began.
    pub async fn each_page(
        mut self,
        since: Option<jiff::Timestamp>,
        mut visit: impl FnMut(&Page) -> Result<()>,
    ) -> Result<()> {
        let end = self.end().await?;
        let mut query = PageQuery { after: since.is_none().then_some(Cursor(0)), since, ..PageQuery::default() };
        loop {
            let page = self.page(query).await?;
            visit(&page)?;
            if page.next >= end || page.lines.is_empty() {
                return Ok(());
            }
            query = PageQuery { after: Some(page.next), ..PageQuery::default() };
        }
    }

    pub async fn end(&mut self) -> Result<Cursor> {
        Ok(self.page(PageQuery { since: Some(jiff::Timestamp::MAX), ..PageQuery::default() }).await?.next)
    }

    pub async fn page(&mut self, query: PageQuery) -> Result<Page> {
        let started = Instant::now();
        loop {
            if let Some(log) = &self.opened {
                return Ok(query.read(log)?);
            }
            match self.ask_gateway(query).await {
                Err(error) if error.is::<NotRunning>() || error.is::<hyper::Error>() => {}
                page => return page,
            }
            ensure!(!self.client.folder.is_shared(), "the log is in PostgreSQL, and is read through a running gateway");
            let path = self.client.folder.database();
            ensure!(
                path.exists(),
                "{} holds no log: `countersign serve` starts one",
                self.client.folder.path().display()
            );
            match Embedded::open(&path) {
                Err(StoreError::InUse) if started.elapsed() < HANDOVER_WAIT => {
                    tokio::time::sleep(Duration::from_millis(50)).await
                }
                opened => self.opened = Some(store::Log::new(Arc::new(opened?))),
            }
        }
    }

    /// With no gateway running, waits until one has touched the store.
    pub async fn idle(&mut self) {
        if self.opened.take().is_some() {
            let modified = || self.client.folder.database().metadata().and_then(|file| file.modified()).ok();
            let seen = modified();
            while modified() == seen {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }

    async fn ask_gateway(&self, query: PageQuery) -> Result<Page> {
        let PageQuery { after, since, before, wait } = query;
        let fields = [("after", after.map(|at| at.0.to_string())), ("before", before.map(|at| at.0.to_string()))];
        let fields =
            fields.into_iter().chain([("since", since.map(|time| time.to_string())), ("wait", Some(wait.to_string()))]);
        let fields = fields.filter_map(|(name, value)| Some((name, value?)));
        let path = format!("/log?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish());
        let response = self.client.request(Method::GET, &path, Vec::new()).await?;
        let next = response.headers().get(NEXT).context("the gateway's answer has no cursor")?.to_str()?.parse()?;
        Ok(Page { lines: response.into_body().into(), next: Cursor(next) })
    }
}

/// An export that went through a Windows editor or shell has the same lines with other endings.
fn feed(file: &Path, verifier: &mut Verifier) -> Result<()> {
    for (at, line) in BufReader::with_capacity(1 << 20, File::open(file)?).split(b'\n').enumerate() {
        let line = line?;
        let line = line.strip_prefix("\u{feff}".as_bytes()).filter(|_| at == 0).unwrap_or(&line);
        verifier.push(line.strip_suffix(b"\r").unwrap_or(line))?;
    }
    Ok(())
}

fn public_key(key: &str) -> Result<VerifyingKey> {
    let text = if Path::new(key).exists() { std::fs::read_to_string(key)? } else { key.to_owned() };
    let mut bytes = [0; 32];
    hex::decode_to_slice(text.trim_start_matches('\u{feff}').trim(), &mut bytes)
        .context("--key is neither the 64 hex digits that `log key` prints, nor a file that holds them")?;
    VerifyingKey::from_bytes(&bytes).context("--key is not an Ed25519 public key")
}

fn report(Intact { lines, nodes }: &Intact) -> Result<()> {
    say(format_args!("Intact: {lines} lines from {nodes} node(s), chained and signed by this key."))?;
    say("Not established: that no whole commits were removed from the end.")
}
