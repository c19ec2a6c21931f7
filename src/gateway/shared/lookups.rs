//! The gateway's own reads, made as a call's upstream identity.

use std::sync::OnceLock;

use crate::catalog::Op;
use crate::recipes::{ReadError, Reader};
use crate::shares::{OverShare, Share};
use crate::upstream::{Identity, LookUpError, Upstream};
use crate::wire::Params;

pub struct UpstreamReader<'a> {
    upstream: &'a Upstream,
    identity: &'a Identity,
    /// Whose they count against. A probe is nobody's: few run at a time.
    share: Option<&'a Share>,
    over_share: OnceLock<OverShare>,
}

impl<'a> UpstreamReader<'a> {
    pub fn new(upstream: &'a Upstream, identity: &'a Identity, share: Option<&'a Share>) -> Self {
        Self { upstream, identity, share, over_share: OnceLock::new() }
    }

    /// A fact that is missing only because its agent is too busy is no reason to ask a person.
    pub fn finish(self) -> Result<(), OverShare> {
        self.over_share.into_inner().map_or(Ok(()), Err)
    }
}

impl Reader for UpstreamReader<'_> {
    async fn read(&self, op: Op, region: &str, params: Params) -> Result<Params, ReadError> {
        let results = match self.over_share.get() {
            Some(over) => Err(over.clone().into()),
            None => Box::pin(self.upstream.look_up(self.identity, self.share, op, region, params)).await,
        };
        results.map_err(|error| match error {
            LookUpError::Aws(error) => ReadError::Aws(error),
            LookUpError::OverShare(over) => ReadError::Unanswered(self.over_share.get_or_init(|| over).to_string()),
            LookUpError::Failed(why) => ReadError::Unanswered(why),
        })
    }
}
