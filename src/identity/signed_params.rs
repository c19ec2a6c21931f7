//! Reading a request whose signature is among its parameters, before it is known whose it is.

use bytes::Bytes;
use http_body::Body;

use super::AuthError;
use super::body::Checked;
use super::form::FIELDS_TIME;

/// SimpleDB takes 1 MB.
pub const MAX_SIGNED_PARAMS: usize = 1 << 20;

pub async fn read_signed_params<B: Body<Data = Bytes> + Unpin>(body: &mut B) -> Result<Bytes, AuthError> {
    let reading = Checked::plain(body, None, FIELDS_TIME).buffer(MAX_SIGNED_PARAMS);
    tokio::time::timeout(FIELDS_TIME, reading).await.unwrap_or(Err(AuthError::TooSlow))
}
