//! Tells from a file's first block whether it is a secret, whichever part of it a call asks for.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Response;
use http::header::{CONTENT_RANGE, ETAG};
use lru::LruCache;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};

use super::clients;
use super::proposal::Proposal;
use super::refusal::Refusal;
use crate::catalog::{self, Op};
use crate::recipes::{ReadError, Reader};
use crate::screen::Screen;
use crate::upstream::UpstreamBody;
use crate::upstream::UpstreamReader;
use crate::wire::{Call, Params};

pub struct Downloads {
    screen: Arc<Screen>,
    /// Versions of files that were looked up and are no secret, so that a download in parts needs one lookup.
    ordinary: Mutex<LruCache<[u8; 32], ()>>,
}

/// Room for a chain of certificates before its key.
const FIRST_BLOCK: usize = 8 << 10;
const MAX_WAIT: Duration = Duration::from_mins(1);
const MAX_ORDINARY: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
const COPY_SOURCE: &str = "CopySource";

pub fn is_download(op: Op) -> bool {
    op.output().iter().any(|member| member.streaming)
}

/// A download by a signed URL is a copy too, since the file does not pass through the gateway.
pub fn may_copy(op: Op) -> bool {
    copies(op, || op.input().iter().any(|member| member.name == COPY_SOURCE))
}

pub fn is_copy(call: &Call) -> bool {
    copies(call.op, || call.params.contains_key(COPY_SOURCE))
}

fn copies(op: Op, has_source: impl Fn() -> bool) -> bool {
    op.service.name == "s3" && has_source() || op.signs().is_some_and(is_download)
}

impl Downloads {
    pub fn new(screen: Arc<Screen>) -> Self {
        Self { screen, ordinary: Mutex::new(LruCache::sparse(MAX_ORDINARY)) }
    }

    /// Whether `answer` is, or is a part of, a secret file. None of its body is used up.
    pub async fn is_secret(&self, proposal: &Proposal, answer: &mut Response<UpstreamBody>) -> Result<bool, Refusal> {
        if answer.headers().get(CONTENT_RANGE).is_none_or(|range| has_first_block(clients::text(Some(range)))) {
            let block = tokio::time::timeout(MAX_WAIT, answer.body_mut().peek(FIRST_BLOCK)).await;
            let block = block.ok().and_then(Result::ok).ok_or_else(|| unread("it did not arrive"))?;
            return Ok(self.screen.is_secret_file(block));
        }
        let Call { op, params, .. } = &*proposal.call;
        let mut params = params.clone();
        params
            .retain(|name, _| !(name.eq_ignore_ascii_case("range") || name == "PartNumber" || name.starts_with("If")));
        // The block must be of the very version that this part is of.
        let etag = answer.headers().get(ETAG).filter(|_| op.input().iter().any(|member| member.name == "IfMatch"));
        params.extend(etag.map(|etag| ("IfMatch".to_owned(), clients::text(Some(etag)).into())));
        let version = etag.and_then(|_| serde_json::to_vec(&(proposal.identity.account(), op.id(), &params)).ok());
        let version = version.map(|version| <[u8; 32]>::from(Sha256::digest(version)));
        if version.is_some_and(|version| self.ordinary.lock().get(&version).is_some()) {
            return Ok(false);
        }
        let is_secret = self.look_up(proposal, *op, params).await.map_err(|error| unread(error.code()))?;
        if let Some(version) = version.filter(|_| !is_secret) {
            self.ordinary.lock().put(version, ());
        }
        Ok(is_secret)
    }

    /// A copy could put a secret where others read it, or behind a first block that says nothing.
    pub async fn copies_secret(&self, proposal: &Proposal) -> Result<bool, Refusal> {
        let Some((op, params)) = catalog::operation("s3:GetObject").zip(source(&proposal.call.params)) else {
            return Ok(false);
        };
        match self.look_up(proposal, op, params).await {
            // It is empty, or the copy will fail in the same way.
            Err(ReadError::Aws(error)) if matches!(error.status, 400 | 403..=405 | 416) => Ok(false),
            looked_up => looked_up.map_err(|error| unread(error.code())),
        }
    }

    async fn look_up(
        &self,
        Proposal { call, identity, share, .. }: &Proposal,
        op: Op,
        mut params: Params,
    ) -> Result<bool, ReadError> {
        let range = op.input().iter().find(|member| member.name.eq_ignore_ascii_case("range"));
        params.extend(range.map(|range| (range.name.clone(), format!("bytes=0-{}", FIRST_BLOCK - 1).into())));
        let results = UpstreamReader::new(identity, Some(share)).read(op, &call.region, params).await?;
        let body = op.output().iter().filter(|member| member.streaming).find_map(|it| results.get(&it.name)?.as_str());
        let block = BASE64_STANDARD.decode(body.unwrap_or_default()).unwrap_or_default();
        Ok(self.screen.is_secret_file(block.get(..FIRST_BLOCK).unwrap_or(&block)))
    }
}

/// `range` is such as `bytes 0-99/1000`.
fn has_first_block(range: &str) -> bool {
    let Some((last, length)) = range.strip_prefix("bytes 0-").and_then(|rest| rest.split_once('/')) else {
        return false;
    };
    last.parse::<usize>().is_ok_and(|last| last >= FIRST_BLOCK - 1 || length.parse() == Ok(last + 1))
}

/// The parameters that read what a copy reads.
fn source(copy: &Params) -> Option<Params> {
    let Some(source) = copy.get(COPY_SOURCE).and_then(|source| source.as_str()) else {
        return ["Bucket", "Key"].into_iter().map(|name| Some((name.to_owned(), copy.get(name)?.clone()))).collect();
    };
    let (path, version) = source.split_once("?versionId=").map_or((source, None), |(path, id)| (path, Some(id)));
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let path = decoded(path.strip_prefix('/').unwrap_or(path));
    let (bucket, key) = path.split_once(if path.starts_with("arn:") { "/object/" } else { "/" })?;
    let mut params = Params::from_iter([("Bucket".to_owned(), bucket.into()), ("Key".to_owned(), key.into())]);
    params.extend(version.map(|version| ("VersionId".to_owned(), decoded(version).into())));
    params.extend(copy.iter().filter_map(|(name, value)| {
        let name = name.strip_prefix(COPY_SOURCE).filter(|name| name.starts_with("SSE"));
        Some((name?.to_owned(), value.clone()))
    }));
    params.extend(copy.get("RequestPayer").map(|payer| ("RequestPayer".to_owned(), payer.clone())));
    Some(params)
}

fn unread(why: &str) -> Refusal {
    Refusal::Unavailable(
        format!("the start of the file, which shows whether it is a secret, could not be read: {why}").into(),
    )
}
