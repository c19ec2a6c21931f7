//! What would be sent for a call. Its parameters are final from before it is judged.

use std::sync::Arc;

use bytes::Bytes;

use crate::catalog::Protocol;
use crate::identity::{AuthError, Upload};
use crate::wire::{self, Call, Decoded, Outgoing, Params, WireError};

/// `S` is the identity that would sign it.
pub struct Request<S> {
    call: Arc<Call>,
    protocol: Protocol,
    outgoing: Outgoing,
    upload: Option<Upload>,
    signer: S,
    body: BodyState,
    /// The preconditions from the latest facts, and the request with them.
    conditional: Option<Box<(Params, Outgoing)>>,
}

/// A released request, taken apart to be signed.
pub struct Finished<S> {
    pub call: Arc<Call>,
    pub outgoing: Outgoing,
    pub upload: Option<Upload>,
    pub signer: S,
}

/// Whether the request's body is bound by a hash, and can still be sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BodyState {
    Bound,
    /// A streamed body that declared no hash.
    Unhashed,
    /// Such a body, after it was read for its hash.
    Spent,
}

impl<S> Request<S> {
    pub fn new(Decoded { mut call, protocol, outgoing }: Decoded, upload: Option<Upload>, signer: S) -> Box<Self> {
        call.payload = upload.as_ref().map(Upload::payload);
        let is_unhashed = upload.as_ref().is_some_and(|upload| upload.sha256().is_none());
        let body = if is_unhashed { BodyState::Unhashed } else { BodyState::Bound };
        Box::new(Self { call: Arc::new(call), protocol, outgoing, upload, signer, body, conditional: None })
    }

    pub fn call(&self) -> &Arc<Call> {
        &self.call
    }

    pub fn body(&self) -> BodyState {
        self.body
    }

    /// Replaces any earlier ones. A release logs them.
    pub fn set_conditions(&mut self, conditions: Params) -> Result<(), WireError> {
        self.conditional = None;
        if !conditions.is_empty() {
            let Call { op, params, .. } = &*self.call;
            let amended = params.clone().into_iter().chain(conditions.clone()).collect();
            let outgoing = wire::amend(&self.outgoing, *op, self.protocol, params, &amended)?;
            self.conditional = Some(Box::new((conditions, outgoing)));
        }
        Ok(())
    }

    /// Reads a body that declared no hash, so that an approval can be bound to it. This request is then never sent.
    pub async fn hash_upload(&mut self) -> Result<(), AuthError> {
        self.body = BodyState::Spent;
        if let Some(upload) = self.upload.take() {
            Arc::make_mut(&mut self.call).payload = Some(upload.hash_and_discard().await?);
        }
        Ok(())
    }

    /// Takes in the whole upload, which binds it by its hash. The caller limits its length.
    pub async fn read_upload(&mut self) -> Result<Option<Bytes>, AuthError> {
        let Some(upload) = &mut self.upload else { return Ok(None) };
        let content = upload.read_ahead().await?;
        (Arc::make_mut(&mut self.call).payload, self.body) = (Some(upload.payload()), BodyState::Bound);
        Ok(Some(content))
    }

    pub fn upload_mut(&mut self) -> Option<&mut Upload> {
        self.upload.as_mut()
    }

    /// Gives the request up, and returns what its client may still be sending.
    pub fn into_upload(self) -> Option<Upload> {
        self.upload
    }

    pub(super) fn conditions(&self) -> Params {
        self.conditional.as_deref().map(|(conditions, _)| conditions.clone()).unwrap_or_default()
    }

    pub(super) fn require_sha256(&mut self, hex: &str) -> Result<(), AuthError> {
        self.upload.as_mut().map_or(Ok(()), |upload| upload.require_sha256(hex))
    }

    pub(super) fn finish(self) -> Finished<S> {
        let Self { call, outgoing, upload, signer, conditional, .. } = self;
        Finished { call, outgoing: conditional.map_or(outgoing, |conditional| conditional.1), upload, signer }
    }
}
