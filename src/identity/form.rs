//! A presigned form: its signature is of a policy, in one of the fields that come before its file.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::request::Parts;
use http_body::Body;
use http_body_util::Full;
use jiff::Timestamp;

use super::body::Checked;
use super::policy::Policy;
use super::{AuthError, Upload};
use crate::wire::sigv4::Hex;
use crate::wire::{self, FilePart, PostForm};

/// A form that has been read as far as its file.
pub struct Posted {
    pub form: PostForm,
    boundary: String,
    /// What has been read past the fields.
    start: Bytes,
}

/// A PutObject must say its length first, and a form does not say its file's. So a form up to this size is read whole,
/// and a larger one has to end with its file.
pub(super) const BUFFERED: usize = 16 << 20;
/// Nobody is known to be sending the fields, so they get as long as a request's headers do.
pub(super) const FIELDS_TIME: Duration = Duration::from_secs(30);

impl Posted {
    pub async fn read<B: Body<Data = Bytes> + Unpin>(
        parts: &Parts,
        body: &mut B,
        own_hosts: &[String],
    ) -> Result<Self, AuthError> {
        let boundary = wire::form_boundary(parts).ok_or(AuthError::Unsigned)?;
        let (mut input, mut body) = (BytesMut::new(), Checked::plain(body, None, FIELDS_TIME));
        let reading = async {
            while input.len() < wire::MAX_FORM_FIELDS
                && let Some(block) = body.next().await?
            {
                input.extend_from_slice(&block);
            }
            Ok(())
        };
        tokio::time::timeout(FIELDS_TIME, reading).await.unwrap_or(Err(AuthError::TooSlow))?;
        let (form, length) = PostForm::read(parts, own_hosts, &input)?;
        Ok(Self { form, boundary: boundary.to_owned(), start: input.freeze().split_off(length) })
    }

    /// The file, if the form keeps to its policy. `rest` is the body that is still unread.
    pub(super) async fn file<B>(
        &self,
        policy: &str,
        rest: B,
        idle: Duration,
        now: Timestamp,
    ) -> Result<Upload, AuthError>
    where
        B: Body<Data = Bytes> + Send + Sync + Unpin + 'static,
    {
        let (policy, part) = (Policy::parse(policy)?, FilePart::new(&self.boundary, &self.start));
        policy.check(&self.form, now)?;
        if let Some(unread) = rest.size_hint().exact().filter(|unread| is_streamed(Some(*unread))) {
            let length = part.length_if_last(unread);
            policy.check_length(length)?;
            return Ok(Upload::new(Checked::file(rest, part, Some(length), idle)));
        }
        let file = Checked::file(rest, part, None, idle).buffer(BUFFERED + self.start.len()).await?;
        policy.check_length(file.len() as u64)?;
        let hash = Hex::sha256(&file);
        Ok(Upload::new(Checked::plain(Full::new(file), Some(hash), idle)))
    }
}

/// Whether a form of which this much is unread is passed on as it comes.
pub(super) fn is_streamed(unread: Option<u64>) -> bool {
    unread.is_some_and(|unread| unread > BUFFERED as u64)
}
