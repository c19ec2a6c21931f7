//! Reading the log through the gateway while it runs, and from the store when it does not.

use std::io::{BufWriter, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use http::Method;
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::client::{Client, NotRunning};
use crate::console::api::{NEXT, PageQuery};
use crate::store::{self, Cursor, Embedded, Folder, Page, Seal, StoreError};

/// Wherever the log can be read right now.
pub struct LogSource {
    pub client: Client,
    /// While this is open no gateway can start, so it is not kept while idle.
    opened: Option<store::Log>,
    is_following: bool,
}

/// Where a snapshot comes from.
enum Snapshot {
    Gateway(Incoming),
    Store(store::Log),
}

pub const ARCHIVED_MEANWHILE: &str = "lines were archived while they were being read: run the command again";

/// A gateway that is starting or stopping has the store, and does not answer yet.
const HANDOVER_WAIT: Duration = Duration::from_secs(40);

impl LogSource {
    pub fn new(folder: &Folder) -> Result<Self> {
        Ok(Self { client: Client::new(folder)?, opened: None, is_following: false })
    }

    /// Visits the log from its start, or from a time, to where it ended when this began. Earlier lines may be among those.
    pub async fn each_page(
        mut self,
        since: Option<jiff::Timestamp>,
        visit: impl FnMut(&Page) -> Result<()>,
    ) -> Result<()> {
        let end = self.end().await?;
        self.each_page_before(end, since, visit).await
    }

    pub async fn each_page_before(
        mut self,
        end: Cursor,
        since: Option<jiff::Timestamp>,
        mut visit: impl FnMut(&Page) -> Result<()>,
    ) -> Result<()> {
        let from = |cursor| PageQuery { after: Some(cursor), before: Some(end), ..PageQuery::default() };
        let start = if let Some(since) = since { self.seek(since).await? } else { Cursor(0) };
        let mut page = self.page(from(start)).await?;
        loop {
            visit(&page)?;
            if page.next >= end {
                return Ok(());
            }
            page = self.page(from(page.next)).await?;
            // Only the start of the log begins with a seal.
            let goes_on = page.first_line().is_some_and(|line| Seal::parse(line).is_err());
            ensure!(goes_on, ARCHIVED_MEANWHILE);
        }
    }

    pub async fn end(&mut self) -> Result<Cursor> {
        self.seek(jiff::Timestamp::MAX).await
    }

    /// As [`store::Log::seek`]. A page that is kept empty has its own place as the next.
    pub async fn seek(&mut self, time: jiff::Timestamp) -> Result<Cursor> {
        Ok(self.page(PageQuery { since: Some(time), before: Some(Cursor(0)), ..PageQuery::default() }).await?.next)
    }

    /// As [`store::Log::seek_end`].
    pub async fn seek_end(&mut self, time: jiff::Timestamp) -> Result<Cursor> {
        Ok(self.page(PageQuery { until: Some(time), before: Some(Cursor(0)), ..PageQuery::default() }).await?.next)
    }

    pub async fn page(&mut self, query: PageQuery) -> Result<Page> {
        self.is_following = query.wait;
        self.read(async |source| source.ask_gateway(query).await, |log| query.read(log)).await
    }

    pub async fn write_snapshot(&mut self, out: &mut dyn Write) -> Result<()> {
        // Once a part is written, it is too late to turn to the store.
        let ask = async |source: &Self| {
            Ok(Snapshot::Gateway(source.client.stream(Method::GET, "/snapshot").await?.into_body()))
        };
        match self.read(ask, |log| Ok(Snapshot::Store(log.clone()))).await? {
            Snapshot::Store(log) => log.write_snapshot(BufWriter::with_capacity(1 << 16, out))?,
            Snapshot::Gateway(mut body) => {
                while let Some(frame) = body.frame().await {
                    out.write_all(&frame?.into_data().unwrap_or_default())?;
                }
            }
        }
        Ok(())
    }

    async fn read<T>(
        &mut self,
        from_gateway: impl AsyncFn(&Self) -> Result<T>,
        from_store: impl Fn(&store::Log) -> Result<T, StoreError>,
    ) -> Result<T> {
        let started = Instant::now();
        loop {
            if let Some(log) = &self.opened {
                return Ok(from_store(log)?);
            }
            match from_gateway(self).await {
                Err(error) if error.is::<NotRunning>() || error.is::<hyper::Error>() => {}
                read => return read,
            }
            if self.client.folder.is_shared() {
                ensure!(self.is_following, "the log is in PostgreSQL, and is read through a running gateway");
                tokio::time::sleep(Duration::from_millis(200)).await;
                continue;
            }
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
        let PageQuery { after, since, until, before, wait } = query;
        let cursors = [("after", after), ("before", before)].map(|(name, at)| (name, at.map(|at| at.0.to_string())));
        let times = [("since", since), ("until", until)].map(|(name, time)| (name, time.map(|time| time.to_string())));
        let fields = cursors.into_iter().chain(times).chain([("wait", Some(wait.to_string()))]);
        let fields = fields.filter_map(|(name, value)| Some((name, value?)));
        let path = format!("/log?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish());
        let response = self.client.request(Method::GET, &path, Vec::new()).await?;
        let next = response.headers().get(NEXT).context("the gateway's answer has no cursor")?.to_str()?.parse()?;
        Ok(Page { lines: response.into_body().into(), next: Cursor(next) })
    }
}
